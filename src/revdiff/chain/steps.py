"""Derivatives in transit, and the linear steps that the rules of array operations are made of."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any, TypeAlias

from revdiff.chain.algebra import Algebra
from revdiff.chain.masks import as_numbers, both, either, filled, is_nonzero, negated
from revdiff.chain.op import Mask, Value
from revdiff.chain.shapes import (
    Axes,
    Key,
    Shape,
    key_shape,
    shape_of,
    with_rank,
    with_unit_axes,
    without_axes,
)

# An adjoint or a tangent: a value, and the mask of where it is live. What is not live was not
# selected. That differs from being zero, for it stays nothing when multiplied by NaN or infinity.
Flow: TypeAlias = tuple[Value, Mask]


def settled(m: Algebra, flow: Flow) -> Value:
    """The flow as plain numbers, with zero wherever it is not live."""
    value, live = flow
    return value if live is True else m.select(live, value, 0.0)


class Site:
    """One use of an array operation, as its rule sees it."""

    def __init__(
        self,
        m: Algebra,
        args: Sequence[Value],
        result: Value,
        settings: tuple[Any, ...],
        varies: Sequence[Mask] | None,
        moving: Sequence[int] = (),
    ) -> None:
        self.m = m
        self.args = args
        self.result = result
        self.settings = settings
        self.varies = varies  # None when no masks are kept.
        self.moving = moving  # The positions of all the arguments that vary, if they are known.

    def shape(self, position: int = 0) -> Shape:
        return getattr(self.args[position], "shape", ())

    def unpinned(self, position: int, pin: float = 0.0) -> Mask:
        """Where an argument is anything but a fixed `pin`, as a zero pins each product with it."""
        if self.varies is None or self.varies[position] is True:
            return True
        return either(
            self.m, self.varies[position], negated(self.m, self.m.is_equal(self.args[position], pin))
        )


class Step:
    """A linear map. It says what becomes of a flow's value and of its mask, and what its transpose is."""

    def carry(self, m: Algebra, flow: Flow) -> Value:
        raise NotImplementedError

    def reach(self, m: Algebra, live: Mask) -> Mask:
        raise NotImplementedError

    def transposed(self) -> Step:
        raise NotImplementedError


Path: TypeAlias = Sequence[Step]


class Scale(Step):
    """Multiplies each element by a factor, where it was `chosen`."""

    def __init__(self, factor: Value, chosen: Mask = True) -> None:
        self.factor = factor
        self.chosen = chosen

    def carry(self, m: Algebra, flow: Flow) -> Value:
        factor = self.factor
        product = flow[0] if type(factor) is float and factor == 1.0 else flow[0] * factor
        return product if self.chosen is True else m.select(self.chosen, product, 0.0)

    def reach(self, m: Algebra, live: Mask) -> Mask:
        return both(m, live, self.chosen)

    def transposed(self) -> Step:
        return self


Mover: TypeAlias = Callable[[Algebra, Value], Value]


class Move(Step):
    """Copies elements and adds them up. A mask goes the same way, as ones and zeros."""

    def __init__(self, there: Mover, back: Mover, before: Shape, after: Shape, sparse: bool = False) -> None:
        self.there, self.back = there, back
        self.before, self.after = before, after
        self.sparse = sparse  # Whether it can leave some elements untouched.
        self._transposed: Move | None = None

    def carry(self, m: Algebra, flow: Flow) -> Value:
        return self.there(m, flow[0] if flow[1] is True else settled(m, flow))

    def reach(self, m: Algebra, live: Mask) -> Mask:
        if not shape_of(live) and not self.sparse and 0 not in self.before:
            return live
        return is_nonzero(m, self.there(m, as_numbers(m, live, self.before)))

    def transposed(self) -> Step:
        if self._transposed is None:
            self._transposed = Move(self.back, self.there, self.after, self.before, self.sparse)
        return self._transposed


def reshaped(m: Algebra, value: Value, shape: Shape) -> Value:
    return value if getattr(value, "shape", ()) == shape else m.reshape(value, shape)


# A step that depends only on shapes is made once.
_remembered = lru_cache(1024)


@_remembered
def reshaping(before: Shape, after: Shape) -> Move:
    return Move(lambda m, x: reshaped(m, x, after), lambda m, x: reshaped(m, x, before), before, after)


@_remembered
def summing(shape: Shape, axes: Axes) -> Move:
    aligned = with_unit_axes(shape, axes)

    def spread(m: Algebra, total: Value) -> Value:
        return filled(m, reshaped(m, total, aligned) if shape_of(total) else total, shape)

    return Move(lambda m, x: m.sum(x, axes), spread, shape, without_axes(shape, axes))


@_remembered
def broadcasting(before: Shape, after: Shape) -> Move:
    extra, padded = len(after) - len(before), with_rank(before, len(after))
    axes = tuple(axis for axis, length in enumerate(after) if axis < extra or length != padded[axis])
    return Move(
        lambda m, x: filled(m, x, after), lambda m, x: reshaped(m, m.sum(x, axes), before), before, after
    )


class Slice(Move):
    """Picks a block out of an array."""

    def __init__(self, whole: Shape, key: Key) -> None:
        super().__init__(
            lambda m, x: m.index(x, key), lambda m, x: m.scatter(x, (key,), whole), whole, key_shape(key)
        )
        self.key = key

    def transposed(self) -> Step:
        return Place(self.key, self.before)


class Place(Step):
    """Puts a block into an array. It ends a path, and is carried out together with all the
    other blocks for that array: n blocks then cost O(n), where one by one they would cost O(n²).
    """

    def __init__(self, key: Key, whole: Shape) -> None:
        self.key = key
        self.whole = whole

    def reach(self, m: Algebra, live: Mask) -> Mask:
        return scattered_mask(m, [(self.key, live)], self.whole)

    def transposed(self) -> Step:
        return Slice(self.whole, self.key)


def scattered_mask(m: Algebra, blocks: Sequence[tuple[Key, Mask]], whole: Shape) -> Mask:
    parts = [as_numbers(m, live, key_shape(key)) for key, live in blocks]
    return is_nonzero(m, m.scatter(*parts, tuple(key for key, _ in blocks), whole))


def swapped(m: Algebra, matrix: Value) -> Value:
    """With its last two axes exchanged."""
    rank = len(matrix.shape)
    return m.transpose(matrix, (1, 0) if rank == 2 else (*range(rank - 2), rank - 1, rank - 2))


class Product(Step):
    """A matrix product with a factor, of which only the `used` elements take part."""

    def __init__(self, m: Algebra, factor: Value, used: Value | None, on_left: bool, other: int) -> None:
        self.m = m
        self.factor = factor
        self.used = used  # Ones and zeros, or None for all.
        self.on_left = on_left
        self.other = other  # The length of the flow's axis that the product leaves alone.

    def _ordered(self, flow_side: Value, factor_side: Value) -> tuple[Value, Value]:
        return (factor_side, flow_side) if self.on_left else (flow_side, factor_side)

    def _numbers(self, m: Algebra, live: Mask) -> tuple[Value, Value]:
        *batch, rows, columns = shape = shape_of(self.factor)
        flow_shape = (*batch, columns, self.other) if self.on_left else (*batch, self.other, rows)
        used = as_numbers(m, True, shape) if self.used is None else self.used
        return self._ordered(as_numbers(m, live, flow_shape), used)

    def carry(self, m: Algebra, flow: Flow) -> Value:
        value, live = flow
        if live is True and self.used is None:
            return m.matmul(self.factor, value) if self.on_left else m.matmul(value, self.factor)
        return m.masked_matmul(*self._ordered(value, self.factor), *self._numbers(m, live))

    def reach(self, m: Algebra, live: Mask) -> Mask:
        if not shape_of(live) and self.used is None:
            return live
        return is_nonzero(m, m.matmul(*self._numbers(m, live)))

    def transposed(self) -> Step:
        used = None if self.used is None else swapped(self.m, self.used)
        return Product(self.m, swapped(self.m, self.factor), used, self.on_left, self.other)


def mixed(m: Algebra, live: Mask, shape: Shape, axes: Axes) -> Mask:
    """What is live after a step that mixes all the elements along these axes."""
    total = summing(shape, axes)
    return total.transposed().reach(m, total.reach(m, live))


class Solve(Step):
    """Multiplies by the inverse of a matrix, which mixes all the rows of each column.

    Unless `is_lower` is None, the matrix is one triangle of the given one.
    """

    def __init__(self, m: Algebra, matrix: Value, shape: Shape, is_lower: bool | None = None) -> None:
        self.m = m
        self.matrix = matrix
        self.shape = shape
        self.is_lower = is_lower

    def carry(self, m: Algebra, flow: Flow) -> Value:
        if self.is_lower is None:
            return m.solve(self.matrix, settled(m, flow))
        return m.solve_triangular(self.matrix, settled(m, flow), self.is_lower)

    def reach(self, m: Algebra, live: Mask) -> Mask:
        return mixed(m, live, self.shape, (len(self.matrix.shape) - 2,))

    def transposed(self) -> Step:
        is_lower = None if self.is_lower is None else not self.is_lower
        return Solve(self.m, swapped(self.m, self.matrix), self.shape, is_lower)


def swapping(shape: Shape) -> Move:
    return Move(swapped, swapped, shape, (*shape[:-2], shape[-1], shape[-2]))


def plus_transpose(shape: Shape) -> Move:
    def add(m: Algebra, x: Value) -> Value:
        return m.add(x, swapped(m, x))

    return Move(add, add, shape, shape)
