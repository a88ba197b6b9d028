"""Writes a chain on small arrays out in full, as a chain on scalars."""

from __future__ import annotations

from functools import partial, reduce
from math import nan, prod
from typing import Any

import numpy as np

from revdiff.chain.algebra import Algebra
from revdiff.chain.masks import both, is_nonzero
from revdiff.chain.nodes import Chain, outputs_of
from revdiff.chain.op import CONSTANT, Elementwise, Op, Rule, Value
from revdiff.chain.shapes import Axes, Key, Shape, as_slices
from revdiff.chain.simplify import SimplifiedChain
from revdiff.errors import LimitError

MAX_UNROLLED = 200_000


def unrolled(chain: Chain) -> Chain:
    """Each parameter and output becomes one for each of its elements, in row-major order."""
    if chain.is_scalar:
        return chain
    if sum(prod(node.shape) for node in chain.nodes) > MAX_UNROLLED:
        raise _too_large()
    scalars = SimplifiedChain()
    inputs = [
        _cells([scalars.add_parameter((), node.name) for _ in range(prod(node.shape))]).reshape(node.shape)[
            ()
        ]
        for node in chain.parameters
    ]
    with np.errstate(all="ignore"):
        outputs = outputs_of(chain, _Cells(scalars), inputs)
    return scalars.finish([cell for output in outputs for cell in _cells(output).flat])


def _too_large() -> LimitError:
    return LimitError(
        f"written out element by element, these arrays are over the limit of {MAX_UNROLLED:,} nodes"
    )


def _cells(value: Value) -> Any:
    return np.asarray(value, dtype=object)


class _Cells(Algebra):
    """Its values are NumPy arrays of objects, each a scalar of the chain being written."""

    def __init__(self, scalars: Chain) -> None:
        self._m = scalars

    def bind(self, op: Op) -> Rule:
        if op is CONSTANT:
            return lambda value: _cells(value)[()]
        if hasattr(_Cells, f"_{op.name}"):
            function: Rule = getattr(self, f"_{op.name}")
        elif isinstance(op, Elementwise):
            function = partial(self._each, op)
        elif op.definition:
            function = self.composed(op)
        else:  # A view, which NumPy makes of objects as it does of numbers.
            assert callable(op.numpy)
            function = partial(op.numpy, np)
        return partial(self._checked, function)

    def _checked(self, function: Rule, *operands: Any) -> Value:
        if len(self._m.nodes) > MAX_UNROLLED:
            raise _too_large()
        return function(*operands)

    def _each(self, op: Op, *operands: Any) -> Value:
        count = len(operands) - op.settings
        cells = np.broadcast_arrays(*map(_cells, operands[:count]))
        results = [self._m[op](*row, *operands[count:]) for row in zip(*(x.flat for x in cells), strict=True)]
        return _cells(results).reshape(cells[0].shape)[()]

    def _length(self, count: int) -> Value:
        return float(count)

    def _broadcast(self, x: Value, shape: Shape) -> Value:
        return np.broadcast_to(_cells(x), shape)

    def _reshape(self, x: Value, shape: Shape) -> Value:
        return _cells(x).reshape(shape)[()]

    def _scatter(self, *operands: Any) -> Value:
        *parts, keys, shape = operands
        whole, used = np.full(shape, 0.0, dtype=object), np.zeros(shape, dtype=bool)
        key: Key
        for key, part in zip(keys, parts, strict=True):
            block = as_slices(key)
            whole[block] = self.select(
                np.asarray(used[block]).astype(object), self.add(whole[block], part), part
            )
            used[block] = True
        return whole

    _join = _scatter

    def _fold(self, combine: Rule, empty: float, x: Value, axes: Axes) -> Value:
        rows = np.moveaxis(x, axes, range(len(axes)))
        kept = rows.shape[len(axes) :]
        return reduce(combine, rows.reshape(-1, *kept)) if x.size else self._broadcast(empty, kept)[()]

    def _sum(self, x: Value, axes: Axes) -> Value:
        return self._fold(self.add, 0.0, x, axes)

    def _max_of(self, x: Value, axes: Axes) -> Value:
        return self._fold(self.maximum, -np.inf, x, axes)

    def _min_of(self, x: Value, axes: Axes) -> Value:
        return self._fold(self.minimum, np.inf, x, axes)

    def _cumsum(self, x: Value, axis: int) -> Value:
        return np.cumsum(x, axis)

    def _matmul(self, left: Value, right: Value) -> Value:
        if left.size * right.shape[-1] ** (right.ndim > 1) > MAX_UNROLLED:
            raise _too_large()
        return left @ right + 0.0 if left.shape[-1] == 0 else left @ right

    def _masked_matmul(self, left: Value, right: Value, use_left: Value, use_right: Value) -> Value:
        used = both(self, is_nonzero(self, use_left[..., None]), is_nonzero(self, use_right[..., None, :, :]))
        terms = self.select(used, self.mul(left[..., None], right[..., None, :, :]), 0.0)
        return self._sum(terms, (terms.ndim - 2,))

    def _position(self, indices: Value, length: int) -> Value:
        result = nan
        for row in range(-length, length):
            result = self.select(self.is_equal(indices, float(row)), float(row % length), result)
        return result

    def _take(self, x: Value, indices: Value) -> Value:
        position = _cells(self._position(indices, len(x)))[(..., *[None] * (x.ndim - 1))]
        result = nan
        for row, values in enumerate(x):
            result = self.select(self.is_equal(position, float(row)), values, result)
        return result

    def _put(self, rows: Value, indices: Value, shape: Shape) -> Value:
        position = _cells(self._position(indices, shape[0]))
        axes, column = tuple(range(position.ndim)), position[(..., *[None] * (len(shape) - 1))]
        chosen = [
            _cells(self.select(self.is_equal(column, float(row)), rows, 0.0)) for row in range(shape[0])
        ]
        return _cells([self._sum(part, axes) for part in chosen])

    def _solve(self, matrix: Value, right: Value) -> Value:
        """Gauss-Jordan elimination, with each pivot chosen by selection."""
        size = len(matrix)
        rows = list(np.column_stack([matrix, right]))
        for k in range(size):
            for other in range(k + 1, size):
                swap = self.is_less(self.abs(rows[k][k]), self.abs(rows[other][k]))
                rows[k], rows[other] = (
                    self.select(swap, rows[other], rows[k]),
                    self.select(swap, rows[k], rows[other]),
                )
            rows[k] = pivot = self.div(rows[k], rows[k][k])
            rows = [row if row is pivot else self.sub(row, self.mul(row[k], pivot)) for row in rows]
        return np.array(rows)[:, size:].reshape(right.shape)
