"""The loop emitter: writes the function that runs one tile of a loop, for a CPU or a GPU.

The code holds no length, stride or address. It reads those from a table of words, so it serves every
loop with the same `signature`.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from functools import partial, reduce
from typing import TypeAlias

from revdiff.native.body import Body
from revdiff.native.elementary import fused
from revdiff.native.ir import Function
from revdiff.native.loops import ELEMENTS, NUMBER, Access, Loop, Window, Write, body_key
from revdiff.native.reducers import COMBINE, STRIP, Accumulator
from revdiff.native.tiling import Tiled
from revdiff.native.transfers import Pace, Row, lane_numbers
from revdiff.native.values import Type, Value, select

# Gives one word of the table, for a loop.
Word: TypeAlias = Callable[[Tiled], int]


def _access(position: int, tiled: Tiled) -> Access:
    reads = tiled.loop.reads
    return reads[position] if position < len(reads) else tiled.loop.writes[position - len(reads)].access


def _is_across(write: Write, rank: int) -> bool:
    return write.reducer is not None and write.axis == rank - 1


def _paces(loop: Loop) -> list[Pace]:
    def pace(access: Access) -> Pace:
        stride = access.strides[-1] if access.strides else 0
        return "fixed" if stride == 0 else "dense" if stride == 1 else "strided"

    rank = len(loop.extents)
    return [
        *map(pace, loop.reads),
        *("fixed" if _is_across(w, rank) else pace(w.access) for w in loop.writes),
    ]


def _window_owners(loop: Loop) -> list[int | None]:
    """For each access with a window, the first access that has the same one."""
    first: dict[Window, int] = {}
    return [
        first.setdefault(access.window, i) if access.window else None
        for i, access in enumerate(loop.accesses)
    ]


def signature(loop: Loop) -> Hashable:
    kinds = tuple((access.buffer is None, access.element) for access in loop.accesses)
    writes = tuple(write[1:] for write in loop.writes)
    return (
        len(loop.extents),
        body_key(loop.body),
        kinds,
        writes,
        tuple(_paces(loop)),
        tuple(_window_owners(loop)),
    )


class KernelWriter:
    """What differs between processors is left to subclasses: the table, the lanes and how they combine."""

    def __init__(self, function: Function, loop: Loop, lanes: int, step: int) -> None:
        self.function = function
        self.loop = loop
        self.rank = len(loop.extents)
        self.type = Type("double", lanes if self.rank else 1)
        self.step = step  # From one of a thread's vectors to its next.
        self.words: list[Word] = []
        self.body = Body(loop.body)
        self._accesses = loop.accesses
        self._paces = _paces(loop)
        self._owners = _window_owners(loop)
        # Zero, until a checked value that is not finite makes it NaN.
        self.spoiled = function.variable(function.constant(self.type, 0.0))

    def load_word(self, slot: int) -> Value:
        raise NotImplementedError

    def buffer_start(self, access: Callable[[Tiled], Access], element: str) -> Value:
        raise NotImplementedError

    def own_offset(self) -> Value | int:
        """Where this thread starts within a segment."""
        raise NotImplementedError

    def finish_row(self, row: Row, lanes: Value, combine: Callable[[Value, Value], Value]) -> Value:
        """Combines a reduction's lanes, and stores and gives the result."""
        raise NotImplementedError

    def is_streaming(self, rows: Sequence[Row]) -> Value | None:
        return None

    def word(self, word: Word) -> Value:
        self.words.append(word)
        return self.load_word(len(self.words) - 1)

    def write_tile(self, tile: Value, scratch: Value | None) -> None:
        self._scratch = scratch
        if self.rank == 0:
            self._write_point()
            return
        segment_number, indices = tile, []
        if self.rank > 1:
            segments, groups = self.word(lambda t: t.segments), self.word(lambda t: t.row_groups)
            segment_number, group, rest = (
                tile % segments,
                tile // segments % groups,
                tile // segments // groups,
            )
            for axis in range(self.rank - 2):
                extent = self._extent(axis)
                indices.append(rest % extent)
                rest //= extent
        segment = self.word(lambda t: t.segment)
        start = segment_number * segment
        end = (start + segment).intrinsic("smin", self._extent(self.rank - 1))
        starts = [self._start(position, indices, segment_number) for position in range(len(self._accesses))]
        if self.rank == 1:
            self._write_row(starts, [], start, end, None)
            return
        rows = self.word(lambda t: t.rows)
        strides = [self._stride(position, self.rank - 2) for position in range(len(self._accesses))]
        is_down = [False] * len(self.loop.reads) + [
            bool(w.reducer) and w.axis == self.rank - 2 for w in self.loop.writes
        ]
        with self.function.count(
            group * rows, (group * rows + rows).intrinsic("smin", self._extent(self.rank - 2))
        ) as row:
            moved = [
                at
                if at is None or access.element == NUMBER
                else at.at(stride * (group if down else row), ELEMENTS[access.element][0])
                for at, stride, down, access in zip(starts, strides, is_down, self._accesses, strict=True)
            ]
            self._write_row(moved, [*indices, row], start, end, row.equals(group * rows))

    def _extent(self, axis: int) -> Value:
        return self.word(lambda t: t.loop.extents[axis])

    def _stride(self, position: int, axis: int) -> Value:
        return self.word(lambda t: _access(position, t).strides[axis])

    def _start(self, position: int, indices: Sequence[Value], segment_number: Value | None) -> Value | None:
        access, reads = self._accesses[position], len(self.loop.reads)
        if access.buffer is None:
            return None
        if access.element == NUMBER:
            return self.buffer_start(partial(_access, position), NUMBER)
        offset = self.word(lambda t: _access(position, t).offset)
        for axis, index in enumerate(indices):
            offset += index * self._stride(position, axis)
        if (
            segment_number is not None
            and position >= reads
            and _is_across(self.loop.writes[position - reads], self.rank)
        ):
            offset += segment_number * self._stride(position, self.rank - 1)
        return self.buffer_start(partial(_access, position), access.element).at(
            offset, ELEMENTS[access.element][0]
        )

    def _row(self, position: int, start: Value) -> Row:
        pace = self._paces[position]
        stride = self._stride(position, self.rank - 1) if pace == "strided" else None
        return Row(start, self._accesses[position].element, pace, stride, self.type.lanes)

    def _bounds(self, owner: int, indices: Sequence[Value], end: Value) -> tuple[Value, Value]:
        """The stretch of this row that lies in a window."""

        def edges(axis: int) -> tuple[Value, Value]:
            def run(tiled: Tiled) -> range:
                return (_access(owner, tiled).window or ())[axis]

            return self.word(lambda t: run(t).start), self.word(lambda t: run(t).stop)

        low, high = edges(self.rank - 1)
        for axis, index in enumerate(indices):
            first, stop = edges(axis)
            high = select((index >= first) & (index < stop), high, 0)
        return low, high.intrinsic("smin", end)

    def _check(self, value: Value, mask: Value | None = None) -> None:
        value = value.spread(self.type.lanes) if mask is None else select(mask, value, 0.0)
        self.spoiled.set(fused(value, value.like(0.0), self.spoiled.get()))

    def _write_point(self) -> None:
        reads = len(self.loop.reads)

        def row(position: int) -> Row | None:
            start = self._start(position, [], None)
            return None if start is None else self._row(position, start)

        inputs = [source.load() for source in map(row, range(reads)) if source]
        outputs = self.body.emit(self.function, self.type, inputs, self._scratch)
        for position, (write, value) in enumerate(zip(self.loop.writes, outputs, strict=True), start=reads):
            if write.is_checked:
                self._check(value)
            if target := row(position):
                target.store(None, value)

    def _write_row(
        self,
        starts: Sequence[Value | None],
        indices: Sequence[Value],
        start: Value,
        end: Value,
        is_first_row: Value | None,
    ) -> None:
        function, reads, lanes = self.function, len(self.loop.reads), self.type.lanes
        rows = [None if at is None else self._row(position, at) for position, at in enumerate(starts)]
        bounds = {
            owner: self._bounds(owner, indices, end)
            for owner in dict.fromkeys(self._owners)
            if owner is not None
        }
        fixed = {}
        for position, row in enumerate(rows[:reads]):
            if row and row.pace == "fixed":
                owner = self._owners[position]
                fixed[position] = row.load(
                    None, None if owner is None else bounds[owner][0] < bounds[owner][1]
                ).spread(lanes)
        across = {
            position: Accumulator(function, self.type, write.reducer)
            for position, write in enumerate(self.loop.writes, start=reads)
            if write.reducer and _is_across(write, self.rank)
        }
        is_streaming = self.is_streaming([row for row in rows[reads:] if row and row.pace == "dense"])
        # Vectors from `inside` to `last` lie wholly in every window, and need no masks.
        inside = reduce(lambda a, b: a.intrinsic("smax", b), [low for low, _ in bounds.values()], start)
        last = reduce(lambda a, b: a.intrinsic("smin", b), [high for _, high in bounds.values()], end) - lanes

        def mask(position: int, index: Value) -> Value:
            each, owner = index + lane_numbers(index, lanes), self._owners[position]
            return each < end if owner is None else (each >= bounds[owner][0]) & (each < bounds[owner][1])

        def load(index: Value, is_masked: bool) -> list[Value]:
            everywhere = function.constant(self.type.of("i1"), 1)
            masks = {i: mask(i, index) if is_masked else None for i in range(reads) if i not in fixed}
            return [
                row.load(index, where) if (row := rows[i]) else everywhere if where is None else where
                for i, where in masks.items()
            ]

        def store(
            index: Value, outputs: Sequence[Value], is_masked: bool, streams: bool = False
        ) -> list[Value]:
            for position, (write, value) in enumerate(
                zip(self.loop.writes, outputs, strict=True), start=reads
            ):
                row, where = rows[position], mask(position, index) if is_masked else None
                if position in across:
                    across[position].add(value, where)
                    continue
                if row and write.reducer and is_first_row is not None:
                    value = select(is_first_row, value, COMBINE[write.reducer](row.load(index, where), value))
                if write.is_checked:
                    self._check(value, where)
                if row and streams and row.pace == "dense":
                    row.stream(index, value)
                elif row:
                    row.store(index, value, where)
            return []

        def vector(index: Value) -> None:
            is_edge = (index > last) | (index < inside) if bounds else index > last
            if lanes == 1 and not bounds:
                is_edge = function.constant(is_edge.type, 0)
            loaded = iter(
                function.either(is_edge, partial(load, index, True), partial(load, index, False), rare=True)
            )
            inputs = [fixed[position] if position in fixed else next(loaded) for position in range(reads)]
            outputs = self.body.emit(function, self.type, inputs, self._scratch)
            plain = partial(store, index, outputs, False)
            whole = (
                plain
                if is_streaming is None
                else partial(function.either, is_streaming, partial(plain, True), plain)
            )
            function.either(is_edge, partial(store, index, outputs, True), whole, rare=True)

        first = start + self.own_offset()
        if not across:
            with function.count(first, end, self.step) as index:
                vector(index)
            return
        with function.count(first, end, STRIP * self.step) as strip:
            with function.count(
                strip, (strip + STRIP * self.step).intrinsic("smin", end), self.step
            ) as index:
                vector(index)
            for accumulator in across.values():
                accumulator.end_strip()
        for position, accumulator in across.items():
            row = rows[position]
            assert row is not None
            result = self.finish_row(row, accumulator.lanes(), accumulator.combine)
            if self.loop.writes[position - reads].is_checked:
                self._check(result)
