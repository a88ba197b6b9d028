"""The loop emitter: writes the function that runs one tile of a loop, for a CPU or a GPU.

This file finds the tile's rows; `row.py` runs along each. The code holds no length, stride or address:
it reads those from a table of words, and so serves every loop with the same signature.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeAlias

from revdiff.native.body import Body
from revdiff.native.elementary import fused
from revdiff.native.ir import Function
from revdiff.native.loops import ELEMENTS, NUMBER, Access, Loop
from revdiff.native.row import RowWriter
from revdiff.native.signature import is_across, is_down, paces, window_owners
from revdiff.native.tiling import Tiled
from revdiff.native.transfers import Cursor
from revdiff.native.values import Type, Value, select

# Gives one word of the table, for a loop.
Word: TypeAlias = Callable[[Tiled], int]


_ACCESSES_IN_A_BLOCK = 32


def _access(position: int, tiled: Tiled) -> Access:
    reads = tiled.loop.reads
    return reads[position] if position < len(reads) else tiled.loop.writes[position - len(reads)].access


class KernelWriter:
    """What differs between processors is left to subclasses: the table, the lanes and how they combine."""

    is_compensated = True  # Whether sums keep what their additions round away.
    masks_are_free = False  # Whether a masked load or store is as quick as a whole one.

    def __init__(self, function: Function, loop: Loop, lanes: int, step: int) -> None:
        self.function = function
        self.loop = loop
        self.rank = len(loop.extents)
        self.type = Type("double", lanes if self.rank else 1)
        self.step = step  # From one of a thread's vectors to its next.
        self.words: list[Word] = []
        self.body = Body(loop.body)
        self.scratch: Value | None = None  # For a body in pieces.
        self.owners = window_owners(loop)
        self._accesses = loop.accesses
        self._paces = paces(loop)
        # Zero, until a checked value that is not finite makes it NaN.
        self.spoiled = function.variable(function.constant(self.type, 0.0))

    def load_word(self, slot: int) -> Value:
        raise NotImplementedError

    def buffer_start(self, access: Callable[[Tiled], Access], element: str) -> Value:
        raise NotImplementedError

    def first_index(self, start: Value) -> Value:
        """Where this thread begins, in a segment that begins at `start`."""
        return start

    def finish_row(self, target: Cursor, lanes: Value, combine: Callable[[Value, Value], Value]) -> Value:
        """Combines a reduction's lanes, and stores and gives the result."""
        raise NotImplementedError

    def lead(self, targets: Sequence[Cursor | None]) -> Value | None:
        """How much longer to make the first tile, so that the others store to whole cache lines."""
        return None

    def is_streaming(self, targets: Sequence[Cursor], start: Value) -> Value | None:
        """Whether to store past the caches; None for never."""
        return None

    def word(self, word: Word) -> Value:
        self.words.append(word)
        return self.load_word(len(self.words) - 1)

    def check(self, value: Value, mask: Value | None = None) -> None:
        value = value.spread(self.type.lanes) if mask is None else select(mask, value, 0.0)
        self.spoiled.set(fused(value, value.like(0.0), self.spoiled.get()))

    def write_tile(self, tile: Value) -> None:
        if self.rank == 0:
            self._write_point()
        elif self.rank == 1:
            cursors = [self._cursor(position, [], tile) for position in range(len(self._accesses))]
            start, end = self._part(tile, lambda t: t.segment, 0, self.lead(cursors[len(self.loop.reads) :]))
            RowWriter(self, cursors, self._stretches([], end), start, end, None).write()
        else:
            self._write_rows(tile)

    def _write_point(self) -> None:
        reads = len(self.loop.reads)
        sources = (self._cursor(position, [], None) for position in range(reads))
        outputs = self.body.emit(self.function, self.type, (x.load() for x in sources if x), self.scratch)
        for position, (write, value) in enumerate(zip(self.loop.writes, outputs, strict=True), start=reads):
            if write.is_checked:
                self.check(value)
            if target := self._cursor(position, [], None):
                target.store(None, value)

    def _write_rows(self, tile: Value) -> None:
        segments, groups = self.word(lambda t: t.segments), self.word(lambda t: t.row_groups)
        segment, group, rest = tile % segments, tile // segments % groups, tile // segments // groups
        outer = []
        for extent in map(self._extent, range(self.rank - 2)):
            outer.append(rest % extent)
            rest //= extent
        start, end = self._part(segment, lambda t: t.segment, self.rank - 1)
        first_row, last_row = self._part(group, lambda t: t.rows, self.rank - 2)
        cursors = [self._cursor(position, outer, segment) for position in range(len(self._accesses))]
        strides = [self._stride(position, self.rank - 2) for position in range(len(self._accesses))]
        downs = [False] * len(self.loop.reads) + [is_down(write, self.rank) for write in self.loop.writes]
        with self.function.count(first_row, last_row) as row:
            moved = [
                cursor and cursor.moved(stride * (group if down else row))
                for cursor, stride, down in zip(cursors, strides, downs, strict=True)
            ]
            RowWriter(
                self, moved, self._stretches([*outer, row], end), start, end, row.equals(first_row)
            ).write()

    def _extent(self, axis: int) -> Value:
        return self.word(lambda t: t.loop.extents[axis])

    def _stride(self, position: int, axis: int) -> Value:
        return self.word(lambda t: _access(position, t).strides[axis])

    def _part(self, number: Value, length: Word, axis: int, lead: Value | None = None) -> tuple[Value, Value]:
        """Where one of the equal parts of an axis starts and ends."""
        each = self.word(length)
        start = number * each if lead is None else number * each + lead
        end = (start + each).intrinsic("smin", self._extent(axis))
        return start if lead is None else select(number.equals(0), 0, start), end

    def _cursor(self, position: int, outer: Sequence[Value], segment: Value | None) -> Cursor | None:
        access, pace, write = self._accesses[position], self._paces[position], position - len(self.loop.reads)
        if access.buffer is None:
            return None
        if position % _ACCESSES_IN_A_BLOCK == _ACCESSES_IN_A_BLOCK - 1:
            self.function.end_block(self.word(lambda t: 0).differs(0))
        start = self.buffer_start(partial(_access, position), access.element)
        if access.element != NUMBER:
            offset = self.word(lambda t: _access(position, t).offset)
            for axis, index in enumerate(outer):
                offset += index * self._stride(position, axis)
            if segment is not None and write >= 0 and is_across(self.loop.writes[write], self.rank):
                offset += segment * self._stride(position, self.rank - 1)
            start = start.at(offset, ELEMENTS[access.element][0])
        stride = self._stride(position, self.rank - 1) if pace == "strided" else None
        return Cursor(start, access.element, pace, stride, self.type.lanes)

    def _stretches(self, outer: Sequence[Value], end: Value) -> dict[int, tuple[Value, Value]]:
        """For the owner of each window, the stretch of this row that lies in it."""
        stretches = {}
        for owner in dict.fromkeys(owner for owner in self.owners if owner is not None):
            low, high = self._edges(owner, self.rank - 1)
            for axis, index in enumerate(outer):
                first, stop = self._edges(owner, axis)
                high = select((index >= first) & (index < stop), high, 0)
            stretches[owner] = low, high.intrinsic("smin", end)
        return stretches

    def _edges(self, owner: int, axis: int) -> tuple[Value, Value]:
        def run(tiled: Tiled) -> range:
            return (_access(owner, tiled).window or ())[axis]

        return self.word(lambda t: run(t).start), self.word(lambda t: run(t).stop)
