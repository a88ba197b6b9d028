"""The kernel of a matrix product, for the CPU.

A tile is some rows of one *panel* of columns. The right factor's panel is copied to where it lies densely in
the nearest cache, and then a few rows at a time add up their sums in registers.
"""

from __future__ import annotations

from revdiff.native.codegen.cpu import CpuKernel
from revdiff.native.codegen.transfers import Cursor, lane_numbers
from revdiff.native.elementary import fused
from revdiff.native.ir.builder import Module
from revdiff.native.ir.registers import Register, select
from revdiff.native.plan.loops import Loop

_PACKED = 4096  # Elements of the right factor.
_LEFT, _RIGHT, _RESULT = range(3)


class ProductKernel(CpuKernel):
    """The loop's last axes are the summed one, the rows and the columns."""

    def __init__(self, module: Module, name: str, loop: Loop) -> None:
        self._vectors = loop.panel // module.target.register_lanes
        super().__init__(module, name, loop)

    def scratch_size(self) -> int:
        return _PACKED // self.type.lanes

    def write_tile(self, tile: Register) -> None:
        rank, rest = self.rank, tile
        parts = []
        for word in (lambda t: t.segments, lambda t: t.row_groups, lambda t: t.depths):
            parts.append(rest % (divisor := self.word(word)))
            rest //= divisor
        outer = self.outer_indices(rest, rank - 3)
        columns = self.part(parts[0], lambda t: t.segment, rank - 1)
        rows = self.part(parts[1], lambda t: t.rows, rank - 2)
        first, last = self.part(parts[2], lambda t: t.depth, rank - 3)
        left, right, result = (self.cursor(position, outer, None) for position in range(3))
        assert left and right and result
        result = result.moved(parts[2] * self.stride(_RESULT, rank - 3))
        lanes, depth = self.type.lanes, _PACKED // self.loop.panel
        starts = [columns[0] + lanes * vector for vector in range(self._vectors)]
        masks = [start + lane_numbers(start, lanes) < columns[1] for start in starts]
        with self.function.count(first, last, depth) as k:
            count = (last - k).intrinsic("smin", depth)
            self._pack(right, k, count, starts, masks)
            moved = left.moved(k * self.stride(_LEFT, rank - 3))
            self._multiply(moved, result, rows, count, k.equals(first), list(zip(starts, masks, strict=True)))

    def _packed(self, k: Register, vector: int) -> Register:
        assert self.around.scratch is not None
        return self.around.scratch.at(k * self.loop.panel).at(vector * self.type.lanes)

    def _pack(
        self, right: Cursor, first: Register, count: Register, starts: list[Register], masks: list[Register]
    ) -> None:
        stride = self.stride(_RIGHT, self.rank - 3)
        with self.function.count(0, count) as k:
            row = right.moved((first + k) * stride)
            for vector, (start, mask) in enumerate(zip(starts, masks, strict=True)):
                value = row.load() if row.pace == "fixed" else row.load(start, mask)
                self._packed(k, vector).store(value.spread(self.type.lanes))

    def _multiply(
        self,
        left: Cursor,
        result: Cursor,
        rows: tuple[Register, Register],
        count: Register,
        is_first: Register,
        vectors: list[tuple[Register, Register]],
    ) -> None:
        """Past the last row, it does that row again."""
        function, rank = self.function, self.rank
        height = 6 if self._vectors > 3 or function.module.target.vector_registers < 32 else 8
        along, down = self.stride(_LEFT, rank - 3), self.stride(_LEFT, rank - 2)
        result_down = self.stride(_RESULT, rank - 2)
        with function.count(*rows, height) as top:
            numbers = [(top + row).intrinsic("smin", rows[1] - 1) for row in range(height)]
            sources, targets = (
                [left.moved(x * down) for x in numbers],
                [result.moved(x * result_down) for x in numbers],
            )
            zeros = [function.constant(self.type, 0.0)] * (height * len(vectors))
            places = [(target, *vector) for target in targets for vector in vectors]
            starts = function.either(
                is_first, lambda: zeros, lambda: [x.load(start, mask) for x, start, mask in places]
            )
            with function.apart():
                sums = list(map(function.variable, starts))
                with function.count(0, count) as k:
                    packed = [self._packed(k, vector).load(self.type) for vector in range(len(vectors))]
                    totals = iter(sums)
                    for source in sources:
                        factor = source.moved(k * along).load().spread(self.type.lanes)
                        for value, total in zip(packed, totals, strict=False):
                            total.set(fused(factor, value, total.get()))
                found = [total.get() for total in sums]
            for (target, start, mask), value in zip(places, found, strict=True):
                target.store(start, value, mask)
                if self.loop.writes[0].is_checked:
                    self.check(select(mask, value, 0.0))
