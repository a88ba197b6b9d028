"""The outer loops: finds the rows of a tile, and where each lies in memory. `row.py` runs along them."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

from revdiff.chain.scan import Scan
from revdiff.native.codegen.kernel import KernelWriter, Word
from revdiff.native.codegen.row import RowWriter
from revdiff.native.codegen.signature import is_across, is_down
from revdiff.native.codegen.transfers import Cursor
from revdiff.native.ir.registers import Register, select
from revdiff.native.plan.loops import ELEMENTS, NUMBER, Access
from revdiff.native.plan.tiling import Tiled

_ACCESSES_IN_A_BLOCK = 32


def access_of(position: int, tiled: Tiled) -> Access:
    reads = tiled.loop.reads
    return reads[position] if position < len(reads) else tiled.loop.writes[position - len(reads)].access


class TileWriter(KernelWriter):
    def write_tile(self, tile: Register) -> None:
        if self.loop.scan:
            self._write_scan(self.loop.scan)
        elif self.rank == 0:
            self._write_point()
        elif self.rank == 1:
            cursors = [self._cursor(position, [], tile) for position in range(len(self.accesses))]
            start, end = self._part(tile, lambda t: t.segment, 0, self.lead(cursors[len(self.loop.reads) :]))
            RowWriter(self, cursors, self._stretches([], end), start, end, None).write()
        else:
            self._write_rows(tile)

    def _write_point(self) -> None:
        reads = len(self.loop.reads)
        sources = (self._cursor(position, [], None) for position in range(reads))
        outputs = self.body.emit(self.function, self.type, (x.load() for x in sources if x), self.around)
        for position, (write, value) in enumerate(zip(self.loop.writes, outputs, strict=True), start=reads):
            if write.is_checked:
                self.check(value)
            if target := self._cursor(position, [], None):
                target.store(None, value)

    def _write_scan(self, scan: Scan) -> None:
        cursors: list[Any] = [self._cursor(position, [], None) for position in range(len(self.accesses))]
        args = [x if role == "row" else x.load() for x, role in zip(cursors, scan.roles, strict=False)]
        targets = cursors[len(args) :]
        for place, state in self.body.emit_steps(
            self.function, self.type, scan, args, targets, self.around
        ).items():
            targets[place].store(None, state)

    def _write_rows(self, tile: Register) -> None:
        segments, groups = self.word(lambda t: t.segments), self.word(lambda t: t.row_groups)
        segment, group, rest = tile % segments, tile // segments % groups, tile // segments // groups
        outer = []
        for extent in map(self._extent, range(self.rank - 2)):
            outer.append(rest % extent)
            rest //= extent
        start, end = self._part(segment, lambda t: t.segment, self.rank - 1)
        first_row, last_row = self._part(group, lambda t: t.rows, self.rank - 2)
        cursors = [self._cursor(position, outer, segment) for position in range(len(self.accesses))]
        strides = [self._stride(position, self.rank - 2) for position in range(len(self.accesses))]
        downs = [False] * len(self.loop.reads) + [is_down(write, self.rank) for write in self.loop.writes]
        with self.function.count(first_row, last_row) as row:
            moved = [
                cursor and cursor.moved(stride * (group if down else row))
                for cursor, stride, down in zip(cursors, strides, downs, strict=True)
            ]
            RowWriter(
                self, moved, self._stretches([*outer, row], end), start, end, row.equals(first_row)
            ).write()

    def _extent(self, axis: int) -> Register:
        return self.word(lambda t: t.loop.extents[axis])

    def _stride(self, position: int, axis: int) -> Register:
        return self.word(lambda t: access_of(position, t).strides[axis])

    def _part(
        self, number: Register, length: Word, axis: int, lead: Register | None = None
    ) -> tuple[Register, Register]:
        """Where one of the equal parts of an axis starts and ends."""
        each = self.word(length)
        start = number * each if lead is None else number * each + lead
        end = (start + each).intrinsic("smin", self._extent(axis))
        return start if lead is None else select(number.equals(0), 0, start), end

    def _cursor(self, position: int, outer: Sequence[Register], segment: Register | None) -> Cursor | None:
        access, pace, write = self.accesses[position], self.paces[position], position - len(self.loop.reads)
        if access.buffer is None:
            return None
        if position % _ACCESSES_IN_A_BLOCK == _ACCESSES_IN_A_BLOCK - 1:
            self.function.end_block(self.word(lambda t: 0).differs(0))
        start = self.buffer_start(partial(access_of, position), access.element)
        if access.element != NUMBER:
            offset = self.word(lambda t: access_of(position, t).offset)
            for axis, index in enumerate(outer):
                offset += index * self._stride(position, axis)
            if segment is not None and write >= 0 and is_across(self.loop.writes[write], self.rank):
                offset += segment * self._stride(position, self.rank - 1)
            start = start.at(offset, ELEMENTS[access.element][0])
        stride = self._stride(position, self.rank - 1) if pace == "strided" else None
        return Cursor(start, access.element, pace, stride, self.type.lanes)

    def _stretches(self, outer: Sequence[Register], end: Register) -> dict[int, tuple[Register, Register]]:
        """For the owner of each window, the stretch of this row that lies in it."""
        stretches = {}
        for owner in dict.fromkeys(owner for owner in self.owners if owner is not None):
            low, high = self._edges(owner, self.rank - 1)
            for axis, index in enumerate(outer):
                first, stop = self._edges(owner, axis)
                high = select((index >= first) & (index < stop), high, 0)
            stretches[owner] = low, high.intrinsic("smin", end)
        return stretches

    def _edges(self, owner: int, axis: int) -> tuple[Register, Register]:
        def run(tiled: Tiled) -> range:
            return (access_of(owner, tiled).window or ())[axis]

        return self.word(lambda t: run(t).start), self.word(lambda t: run(t).stop)
