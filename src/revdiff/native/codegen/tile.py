"""The outer loops: finds the rows of a tile, and where each lies in memory. `row.py` runs along them."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

from revdiff.chain.scan import Scan
from revdiff.native.codegen.kernel import KernelWriter, Word, access_of, lookup_of
from revdiff.native.codegen.lookups import Addition, add_all, gathered
from revdiff.native.codegen.row import RowWriter
from revdiff.native.codegen.signature import is_across, is_down
from revdiff.native.codegen.transfers import Cursor
from revdiff.native.ir.registers import Register, select
from revdiff.native.plan.loops import ELEMENTS, NUMBER
from revdiff.native.plan.tiling import Tiled, has_spans

_ACCESSES_IN_A_BLOCK = 32


class TileWriter(KernelWriter):
    def write_task(self, task: Register) -> None:
        """A task is one tile, unless those of this loop go in spans."""
        self._task = task
        self.load_tables()
        if not has_spans(self.loop):
            self.write_tile(task)
            return
        span = self.word(lambda t: t.span)
        with self.function.count(
            task * span, (task * span + span).intrinsic("smin", self.word(lambda t: t.tiles))
        ) as tile:
            self.write_tile(tile)

    def write_tile(self, tile: Register) -> None:
        if self.loop.scan:
            self._write_scan(self.loop.scan)
        elif self.rank == 0:
            self._write_point()
        elif self.rank == 1:
            cursors = [self.cursor(position, [], tile) for position in range(len(self.accesses))]
            start, end = self.part(tile, lambda t: t.segment, 0, self.lead(cursors[len(self.loop.reads) :]))
            RowWriter(self, cursors, self._stretches([], end), start, end, None).write()
        else:
            self._write_rows(tile)

    def _write_point(self) -> None:
        reads, values = len(self.loop.reads), dict[int, Register]()

        def loaded(position: int) -> Register:
            source = self.cursor(position, [], None)
            assert source is not None
            is_plain = self.lookups[position] is None
            values[position] = (
                source.load() if is_plain else gathered(source, self.rows(position, values), None, None)
            )
            return values[position]

        outputs = self.body.emit(self.function, self.type, map(loaded, range(reads)), self.around)
        for position, (write, value) in enumerate(zip(self.loop.writes, outputs, strict=True), start=reads):
            if write.is_checked:
                self.check(value)
            target = self.cursor(position, [], None)
            if target and write.access.lookup:
                add_all(self.function, [Addition(target, self.rows(position, values), value, None)], None)
            elif target:
                target.store(None, value)

    def _write_scan(self, scan: Scan) -> None:
        cursors: list[Any] = [self.cursor(position, [], None) for position in range(len(self.accesses))]
        args = [x if role == "row" else x.load() for x, role in zip(cursors, scan.roles, strict=False)]
        targets = cursors[len(args) :]
        for place, state in self.body.emit_steps(
            self.function, self.type, scan, args, targets, self.around
        ).items():
            targets[place].store(None, state)

    def _write_rows(self, tile: Register) -> None:
        segments, groups = self.word(lambda t: t.segments), self.word(lambda t: t.row_groups)
        segment, group, rest = tile % segments, tile // segments % groups, tile // segments // groups
        outer = self.outer_indices(rest, self.rank - 2)
        start, end = self.part(segment, lambda t: t.segment, self.rank - 1)
        first_row, last_row = self.part(group, lambda t: t.rows, self.rank - 2)
        cursors = [self.cursor(position, outer, segment) for position in range(len(self.accesses))]
        strides = [self.stride(position, self.rank - 2) for position in range(len(self.accesses))]
        downs = [False] * len(self.loop.reads) + [is_down(write, self.rank) for write in self.loop.writes]
        with self.function.count(first_row, last_row) as row:
            moved = [
                cursor and cursor.moved(stride * (group if down else row))
                for cursor, stride, down in zip(cursors, strides, downs, strict=True)
            ]
            writer = RowWriter(
                self, moved, self._stretches([*outer, row], end), start, end, row.equals(first_row)
            )
            if self.loop.running and (target := moved[len(self.loop.reads)]):
                writer.row_above = target.moved(
                    select(row.equals(first_row), 0, -strides[len(self.loop.reads)])
                )
            writer.write()

    def outer_indices(self, number: Register, count: int) -> list[Register]:
        """Along the first few axes."""
        outer = []
        for extent in map(self._extent, range(count)):
            outer.append(number % extent)
            number //= extent
        return outer

    def _extent(self, axis: int) -> Register:
        return self.word(lambda t: t.loop.extents[axis])

    def stride(self, position: int, axis: int) -> Register:
        return self.word(lambda t: access_of(position, t).strides[axis])

    def part(
        self, number: Register, length: Word, axis: int, lead: Register | None = None
    ) -> tuple[Register, Register]:
        """Where one of the equal parts of an axis starts and ends."""
        each = self.word(length)
        start = number * each if lead is None else number * each + lead
        end = (start + each).intrinsic("smin", self._extent(axis))
        return start if lead is None else select(number.equals(0), 0, start), end

    def cursor(self, position: int, outer: Sequence[Register], segment: Register | None) -> Cursor | None:
        access, pace, write = self.accesses[position], self.paces[position], position - len(self.loop.reads)
        if access.buffer is None:
            return None
        if position % _ACCESSES_IN_A_BLOCK == _ACCESSES_IN_A_BLOCK - 1:
            self.function.end_block(self.word(lambda t: 0).differs(0))
        start = self.buffer_start(partial(access_of, position), access.element)
        if access.element != NUMBER:
            offset = self.word(lambda t: access_of(position, t).offset)
            for axis, index in enumerate(outer):
                offset += index * self.stride(position, axis)
            if segment is not None and write >= 0 and is_across(self.loop.writes[write], self.rank):
                offset += segment * self.stride(position, self.rank - 1)
            if access.lookup and write >= 0:
                offset += self._task * self.word(lambda t: lookup_of(position, t).apart)
            start = start.at(offset, ELEMENTS[access.element][0])
        stride = self.stride(position, self.rank - 1) if pace == "strided" else None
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
