"""The innermost loop: loads vectors, runs the body on them, and stores or accumulates the results.

The body is written once. Only the loads and stores have a second, masked form, for a vector that hangs
over the end of the row or of a window.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from functools import partial

from revdiff.native.codegen.interleaving import Interleaved, load_columns, store_columns
from revdiff.native.codegen.kernel import KernelWriter
from revdiff.native.codegen.lookups import Addition, add_all, gathered
from revdiff.native.codegen.reducers import COMBINE, STRIP, Accumulator
from revdiff.native.codegen.running import along_lanes, continued
from revdiff.native.codegen.signature import is_across
from revdiff.native.codegen.transfers import Cursor, lane_numbers
from revdiff.native.ir.registers import BOOL, Register, select


class RowWriter:
    """`cursors` has one for each of the loop's accesses that has a buffer: the reads, then the writes."""

    def __init__(
        self,
        kernel: KernelWriter,
        cursors: Sequence[Cursor | None],
        stretches: Mapping[int, tuple[Register, Register]],
        start: Register,
        end: Register,
        is_first_row: Register | None,
    ) -> None:
        self._kernel, self._function, self._lanes = kernel, kernel.function, kernel.type.lanes
        self._cursors, self._reads = cursors, len(kernel.loop.reads)
        self._stretches = [None if owner is None else stretches[owner] for owner in kernel.owners]
        self._start, self._end, self._is_first_row = start, end, is_first_row
        self._writes = dict(enumerate(kernel.loop.writes, start=self._reads))
        self._indices = {access.lookup.read for access in kernel.accesses if access.lookup}
        self._fixed: dict[int, Register] = {}  # What is the same all along the row.
        for position, (cursor, stretch) in enumerate(
            zip(cursors[: self._reads], self._stretches, strict=False)
        ):
            lookup = kernel.accesses[position].lookup
            if cursor and cursor.pace == "fixed" and (not lookup or lookup.read in self._fixed):
                mask = stretch[0] < stretch[1] if stretch else None
                self._fixed[position] = self._read(position, None, mask, self._fixed)
        for position, access in enumerate(kernel.accesses):
            if access.lookup and access.lookup.read in self._fixed:
                kernel.rows(position, self._fixed)
        self._spread = {position: value.spread(self._lanes) for position, value in self._fixed.items()}
        self.row_above: Cursor | None = None  # Of a running result.
        self._before = self._function.variable(self._function.constant(kernel.type, 0.0))
        self._accumulators = {
            position: Accumulator(self._function, kernel.type, write.reducer, kernel.is_compensated)
            for position, write in self._writes.items()
            if write.reducer and is_across(write, kernel.rank)
        }
        self._is_streaming = kernel.is_streaming(
            [x for x in cursors[self._reads :] if x and x.pace == "dense"], start
        )
        # The vectors that start from `low` up to `high` lie wholly in every window.
        self._has_windows, self._low, high = bool(stretches), start, end
        for first, stop in stretches.values():
            self._low, high = self._low.intrinsic("smax", first), high.intrinsic("smin", stop)
        self._high = high - self._lanes

    def write(self) -> None:
        kernel, function = self._kernel, self._function
        first, step = kernel.first_index(self._start), kernel.step
        if self._accumulators and kernel.is_compensated:
            with function.count(first, self._end, STRIP * step) as strip:
                with function.count(
                    strip, (strip + STRIP * step).intrinsic("smin", self._end), step
                ) as index:
                    self._vector(index)
                for accumulator in self._accumulators.values():
                    accumulator.end_strip()
        else:
            with function.count(first, self._end, step) as index:
                self._vector(index)
        for position, accumulator in self._accumulators.items():
            target = self._cursors[position]
            assert target is not None
            result = kernel.finish_row(target, accumulator.lanes(), accumulator.combine)
            if self._writes[position].is_checked:
                kernel.check(result)

    def _is_edge(self, index: Register) -> Register:
        if self._has_windows:
            return (index > self._high) | (index < self._low)
        if self._lanes == 1 or self._kernel.masks_are_free:
            return self._function.constant(BOOL, self._lanes > 1)
        return index > self._high

    def _vector(self, index: Register) -> None:
        kernel, either, is_edge = self._kernel, self._function.either, self._is_edge(index)
        loaded = iter(
            either(is_edge, partial(self._load, index, True), partial(self._load, index, False), rare=True)
        )
        inputs = [self._spread[i] if i in self._fixed else next(loaded) for i in range(self._reads)]
        outputs = list(kernel.body.emit(self._function, kernel.type, inputs, kernel.around))
        if kernel.loop.running:
            outputs[0] = self._running(index, outputs)
        store = partial(self._store, index, outputs)
        self._add_to_tables(index, dict(enumerate(inputs)) | self._fixed, outputs, is_edge)

        def whole() -> list[Register]:
            if self._is_streaming is None:
                return store(is_masked=False)
            return either(self._is_streaming, partial(store, False, streams=True), partial(store, False))

        either(is_edge, partial(store, is_masked=True), whole, rare=True)

    def _mask(self, position: int, index: Register) -> Register:
        each, stretch = index + lane_numbers(index, self._lanes), self._stretches[position]
        return each < self._end if stretch is None else (each >= stretch[0]) & (each < stretch[1])

    def _read(
        self, position: int, index: Register | None, mask: Register | None, values: Mapping[int, Register]
    ) -> Register:
        cursor = self._cursors[position]
        if cursor is None:
            return self._function.constant(self._kernel.type.of("i1"), 1) if mask is None else mask
        if self._kernel.accesses[position].lookup:
            return gathered(cursor, self._kernel.rows(position, values), index, mask)
        return cursor.load(index, mask, int(position not in self._indices))

    def _load(self, index: Register, is_masked: bool) -> list[Register]:
        values = dict(self._fixed)
        for group, start in self._interleaved(index, is_masked, are_reads=True):
            values.update(zip(group.positions, load_columns(group, start, self._lanes), strict=True))
        for position in range(self._reads):
            if position not in values:
                mask = self._mask(position, index) if is_masked else None
                values[position] = self._read(position, index, mask, values)
        return [values[position] for position in range(self._reads) if position not in self._fixed]

    def _interleaved(
        self, index: Register, is_masked: bool, are_reads: bool
    ) -> Iterator[tuple[Interleaved, Register]]:
        """Each group with the address of its first element."""
        for group in () if is_masked else self._kernel.interleavings:
            if (group.positions[0] < self._reads) == are_reads and (
                first := self._cursors[group.positions[0]]
            ):
                yield group, first.start.at(index * group.width)

    def _running(self, index: Register, terms: Sequence[Register]) -> Register:
        loop = self._kernel.loop
        if loop.writes[0].axis == self._kernel.rank - 1:
            terms = along_lanes(loop.running, terms)
            value = continued(loop.running, self._before.get(), terms, index.equals(self._start))
            self._before.set(value.lane(self._lanes - 1))
            return value
        assert self.row_above and self._is_first_row is not None
        above = self.row_above.load(index, self._mask(self._reads, index))
        return continued(loop.running, above, terms, self._is_first_row)

    def _add_to_tables(
        self, index: Register, values: Mapping[int, Register], outputs: Sequence[Register], is_edge: Register
    ) -> None:
        adding = [
            (position, target, self._kernel.rows(position, values), value)
            for (position, write), value in zip(self._writes.items(), outputs, strict=True)
            if write.access.lookup and (target := self._cursors[position])
        ]

        def add(is_masked: bool) -> list[Register]:
            each = [
                Addition(x, rows, y, self._mask(i, index) if is_masked else None) for i, x, rows, y in adding
            ]
            add_all(self._function, each, index)
            return []

        if adding:
            self._function.either(is_edge, partial(add, True), partial(add, False), rare=True)

    def _store(
        self, index: Register, outputs: Sequence[Register], is_masked: bool, streams: bool = False
    ) -> list[Register]:
        stored: set[int] = set()
        for group, start in self._interleaved(index, is_masked, are_reads=False):
            store_columns(start, [outputs[position - self._reads] for position in group.positions])
            stored.update(group.positions)
        for (position, write), value in zip(self._writes.items(), outputs, strict=True):
            target, mask = self._cursors[position], self._mask(position, index) if is_masked else None
            if position in self._accumulators:
                self._accumulators[position].add(value, mask)
                continue
            if target and write.reducer and self._is_first_row is not None:
                value = select(
                    self._is_first_row, value, COMBINE[write.reducer.combine](target.load(index, mask), value)
                )
            if write.is_checked:
                self._kernel.check(value, mask)
            if write.access.lookup or position in stored:
                continue
            if target and streams and target.pace == "dense":
                target.stream(index, value)
            elif target:
                target.store(index, value, mask)
        return []
