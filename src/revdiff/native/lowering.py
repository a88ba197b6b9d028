"""Rewrites a chain in the operations that loops are made of, and those that a library must do."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from itertools import pairwise, product
from math import inf, nan, prod
from typing import Any

import numpy as np

from revdiff.chain.lowering import LoweredChain
from revdiff.chain.masks import both, filled, is_nonzero
from revdiff.chain.op import Op, Value
from revdiff.chain.ops.layout import stack
from revdiff.chain.ops.linear_algebra import as_matrices
from revdiff.chain.shapes import Axes, Key, Shape, key_shape, shape_of, without_axes
from revdiff.chain.steps import reshaped
from revdiff.native.elementary import FUNCTIONS

IDENTITIES = {"sum": 0.0, "max_of": -inf, "min_of": inf}
LIBRARY_OPS = {"matmul", "masked_matmul", "solve", "cumsum", "take", "put", "position"}

# Up to this many terms, a loop beats the cost of a call to BLAS or NumPy.
_SMALL = 20_000
_THIN = 4


class NativeChain(LoweredChain):
    """A loop cannot raise, so a bad index gives NaN; if `strict`, indices are left to NumPy, which can."""

    def __init__(self, strict: bool) -> None:
        super().__init__(kept=FUNCTIONS)
        self._strict = strict
        self.positions: list[Value] = []  # Each is NaN for a bad index.

    def apply(self, op: Op, arguments: Sequence[Value], settings: tuple[Any, ...]) -> Value:
        lowered = None
        if op.name in IDENTITIES:
            lowered = self._reduction(op, *arguments, *settings)
        elif rewrite := getattr(NativeChain, f"_lower_{op.name}", None):
            lowered = rewrite(self, *arguments, *settings)
        return super().apply(op, arguments, settings) if lowered is None else lowered

    def _reduction(self, op: Op, x: Value, axes: Axes) -> Value | None:
        """One axis at a time, and only those longer than 1."""
        shape = shape_of(x)
        if 0 in shape:
            return filled(self, IDENTITIES[op.name], without_axes(shape, axes))
        if len(axes) == 1:
            return reshaped(self, x, without_axes(shape, axes)) if shape[axes[0]] == 1 else None
        for axis in sorted(axes, reverse=True):
            x = self[op](x, (axis,))
        return x

    def _lower_matmul(self, left: Value, right: Value, *uses: Value) -> Value | None:
        """A product with a vector reads each element once, so it too is best as a loop."""
        a, b = as_matrices(shape_of(left), shape_of(right))
        if not uses and len(shape_of(left)) == len(shape_of(right)) == 2 and 1 < min(*a, b[1]) <= _THIN:
            return self._thin_product(left, right)
        if min(a[-2], a[-1], b[-1]) > 1 and prod(a) * b[-1] > _SMALL:
            return None
        result = shape_of(left)[:-1] + shape_of(right)[-1:] * (len(shape_of(right)) > 1)
        # The axes of the terms are those of the result, with the summed one before the last.
        if len(shape_of(right)) == 1:
            shapes, axis = (shape_of(left), shape_of(right)), len(result)
        else:
            shapes, axis = ((*shape_of(left), 1), (*b[:-2], 1, *b[-2:]) if b[:-2] else b), len(result) - 1
        terms = self.mul(*(reshaped(self, x, shape) for x, shape in zip((left, right), shapes, strict=True)))
        if uses:
            masks = (
                is_nonzero(self, reshaped(self, x, shape)) for x, shape in zip(uses, shapes, strict=True)
            )
            terms = self.select(both(self, *masks), terms, 0.0)
        return self.sum(terms, (axis,))

    def _thin_product(self, left: Value, right: Value) -> Value:
        """With one short side, a product is a few products with vectors, which share one loop."""
        (rows, inner), columns = shape_of(left), shape_of(right)[1]
        if inner <= _THIN:
            terms = (
                self.index(left, (range(rows), range(k, k + 1))) * self.index(right, (k, range(columns)))
                for k in range(inner)
            )
            return reduce(self.add, terms)
        if rows <= columns:
            return stack(self, [self.matmul(self.index(left, (i, range(inner))), right) for i in range(rows)])
        vectors = [self.index(right, (range(inner), j)) for j in range(columns)]
        is_transposed = left.op.name == "transpose"  # Then the loop runs as the array itself does.
        return stack(
            self,
            [self.matmul(v, left.args[0]) if is_transposed else self.matmul(left, v) for v in vectors],
            1,
        )

    _lower_masked_matmul = _lower_matmul

    def _lower_scatter(self, *operands: Any) -> Value | None:
        """Blocks that cover an array, or can be made to, need no zeros under them."""
        *parts, keys, shape = operands
        if prod(shape) <= 4 * len(parts) + 16 and not any(map(key_shape, keys)):
            cells: dict[Key, list[Value]] = {key: [] for key in product(*map(range, shape))}
            for key, part in zip(keys, parts, strict=True):
                cells[key].append(part)
            sums = [reduce(self.add, terms) if terms else 0.0 for terms in cells.values()]
            return self.join(*sums, tuple(cells), shape)
        if all(key[1:] == tuple(map(range, shape[1:])) for key in keys):
            rows = [key[0] if isinstance(key[0], range) else range(key[0], key[0] + 1) for key in keys]
            edges = [range(0), *sorted(rows, key=lambda run: run.start), range(shape[0], shape[0])]
            if all(run.step == 1 and run.stop == following.start for run, following in pairwise(edges)):
                return self.join(*parts, keys, shape)
        return None

    def _lower_position(self, index: Value, length: int) -> Value | None:
        if self._strict:
            return None
        size = self.length(length)
        wrapped = self.select(self.is_less(index, 0.0), index + size, index)
        inside = both(self, self.is_at_most(0.0, wrapped), self.is_less(wrapped, size))
        position = self.select(both(self, inside, self.is_equal(self.floor(index), index)), wrapped, nan)
        self.positions.append(position)
        return position

    def _chosen_rows(self, values: Value, indices: Value, table: Shape) -> Value | None:
        """For each index and each row of the table: `values` at the row it names, and 0 at the others."""
        if self._strict or prod(shape_of(indices)) * prod(table) > _SMALL or not table[0]:
            return None
        position = reshaped(self, self.position(indices, table[0]), shape_of(indices) + (1,) * len(table))
        rows = self.constant(np.arange(float(table[0])).reshape(-1, *(1,) * len(table[1:])))
        elsewhere = self.select(self.is_nan(position), nan, 0.0)
        return self.select(self.is_equal(rows, position), values, elsewhere)

    def _lower_take(self, x: Value, indices: Value) -> Value | None:
        chosen = self._chosen_rows(x, indices, shape_of(x))
        return None if chosen is None else self.sum(chosen, (len(shape_of(indices)),))

    def _lower_put(self, rows: Value, indices: Value, shape: Shape) -> Value | None:
        chosen = self._chosen_rows(reshaped(self, rows, (*shape_of(indices), 1, *shape[1:])), indices, shape)
        return None if chosen is None else self.sum(chosen, tuple(range(len(shape_of(indices)))))
