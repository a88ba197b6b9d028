"""Eigenvalues, singular values, QR, the pseudo-inverse and the matrix exponential, of matrices or stacks.

A library call with no slope finds all of a decomposition. Each part is then an op that takes the matrix and
those raw parts, gives one of them as it is, and holds the rule. So a part that is not used costs nothing.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import accumulate
from math import inf, nan, prod
from typing import Any

import numpy as np

from revdiff.chain.algebra import Algebra
from revdiff.chain.masks import filled
from revdiff.chain.op import ArrayOp, Elementwise, Mask, Value
from revdiff.chain.ops.factorisations import triangle
from revdiff.chain.shapes import Shape, key_along, shape_of
from revdiff.chain.steps import (
    Flow,
    Path,
    Product,
    Scale,
    Site,
    Solve,
    Step,
    mixed,
    plus_transpose,
    reshaped,
    reshaping,
    settled,
    summing,
    swapped,
    swapping,
)

# Of the largest value. Across a narrower gap, rounding would leave the slopes of vectors under 7 digits.
_NARROWEST_GAP = 1e-9
_TIE = 1e-14  # Of the values themselves.
Parts = Sequence[Shape]


def _packed(arrays: Any, matrix: Value, name: str, options: tuple[Any, ...], shapes: Parts) -> Value:
    """The parts that NumPy gives, end to end; or NaN, for a matrix that is not finite."""
    is_finite = arrays.isfinite(matrix).all((-2, -1))[..., None]
    found = getattr(arrays.linalg, name)(arrays.where(is_finite[..., None], matrix, 0.0), *options)
    parts = zip(found if len(shapes) > 1 else [found], shapes, strict=True)
    rows = [part.reshape(*matrix.shape[:-2], prod(shape)) for part, shape in parts]
    return arrays.where(is_finite, arrays.concatenate(rows, -1), nan)


_DECOMPOSITION = ArrayOp(
    "decomposition",
    lambda shape, name, options, shapes: (*shape[:-2], sum(map(prod, shapes))),
    lambda site, _: [],
    smooth_arguments=0,
    settings=["name", "options", "shapes"],
    numpy=_packed,
)


def raw_parts(m: Algebra, matrix: Value, name: str, options: tuple[Any, ...], *shapes: Shape) -> list[Value]:
    packed, stack = m[_DECOMPOSITION](matrix, name, options, shapes), matrix.shape[:-2]
    return [
        reshaped(
            m, m.index(packed, key_along(packed.shape, len(stack), range(end - prod(x), end))), stack + x
        )
        for x, end in zip(shapes, accumulate(map(prod, shapes)), strict=True)
    ]


def _part(name: str, position: int, paths: Callable[[Site], list[Path]]) -> ArrayOp:
    return ArrayOp(
        name,
        lambda *shapes: shapes[position],
        lambda site, _: paths(site),
        smooth_arguments=1,
        definition=lambda m, *args: args[position],
    )


def _left(site: Site, factor: Value, columns: int) -> Product:
    return Product(site.m, factor, None, on_left=True, other=columns)


def _right(site: Site, factor: Value, rows: int) -> Product:
    return Product(site.m, factor, None, on_left=False, other=rows)


def _crossed(m: Algebra, values: Value) -> tuple[Value, Value]:
    """As a column, and as a row."""
    *stack, count = values.shape
    return reshaped(m, values, (*stack, count, 1)), reshaped(m, values, (*stack, 1, count))


def _over_gaps(site: Site, values: Value, signed_sum: Value = None) -> Scale:
    """Divides the entry (i, j) by values[j] - values[i], and by `signed_sum`; and drops the diagonal."""
    m, (column, row) = site.m, _crossed(site.m, values)
    is_off = m.is_equal(m.constant(np.eye(values.shape[-1])), 0.0)
    gaps, largest = m.select(is_off, m.sub(row, column), 1.0), m.max_of(m.abs(row), (len(values.shape),))
    is_wide = m.is_less(_NARROWEST_GAP * reshaped(m, largest, (*largest.shape, 1)), m.abs(gaps))
    # A NaN that is added, and not selected, is in the higher derivatives too.
    divisors = m.add(
        gaps if signed_sum is None else gaps * m.select(is_off, signed_sum, 1.0), m.select(is_wide, 0.0, nan)
    )
    return Scale(m.select(is_off, m.div(1.0, divisors), 0.0), is_off)


def _paired(site: Site, left: Value, right: Value, values: Value) -> Path:
    """The diagonal of leftᵀ·dA·right. Tied values share their slopes, as at any kink."""
    m, (column, row), shape = site.m, _crossed(site.m, values), left.shape
    is_tied = m.is_at_most(m.abs(m.sub(row, column)), _TIE * m.abs(row))
    ties, rank = m.select(is_tied, 1.0, 0.0), len(shape)
    shares = m.div(ties, reshaped(m, m.sum(ties, (rank - 2,)), row.shape))
    diagonal = [_right(site, right, shape[-2]), Scale(left), summing(shape, (rank - 2,))]
    as_row = reshaping(values.shape, row.shape)
    return [*diagonal, as_row, _right(site, shares, 1), as_row.transposed()]


def _from_lower(site: Site) -> Path:
    return [triangle(site, on_diagonal=0.5), plus_transpose(site.shape())]


def _eigenvalue_paths(site: Site) -> list[Path]:
    vectors = site.m[EIGENVECTORS](*site.args)
    return [[*_from_lower(site), *_paired(site, vectors, vectors, site.args[1])]]


def _eigenvector_paths(site: Site) -> list[Path]:
    """dV = V·(Vᵀ·dA·V / gaps)"""
    m, vectors, side = site.m, site.result, site.shape()[-1]
    rotated = [_right(site, vectors, side), _left(site, swapped(m, vectors), side)]
    return [
        [
            *_from_lower(site),
            *rotated,
            _over_gaps(site, m[EIGENVALUES](*site.args)),
            _left(site, vectors, side),
        ]
    ]


# Of the matrix, its values and its vectors.
EIGENVALUES, EIGENVECTORS = _part("eigvalsh", 1, _eigenvalue_paths), _part("eigh", 2, _eigenvector_paths)


def right_vectors(m: Algebra, matrix: Value, left: Value, values: Value, right: Value) -> Value:
    return m[LEFT_VECTORS](swapped(m, matrix), right, values, left)


def _singular_value_paths(site: Site) -> list[Path]:
    return [_paired(site, site.m[LEFT_VECTORS](*site.args), right_vectors(site.m, *site.args), site.args[2])]


def _singular_vector_paths(site: Site) -> list[Path]:
    """With P = Uᵀ·dA·V, dU = U·((P·S + S·Pᵀ) / gaps of S²) + (I - U·Uᵀ)·dA·V/S."""
    m, left, values = site.m, site.result, site.m[SINGULAR_VALUES](*site.args)
    (*stack, rows, count), (column, row) = left.shape, _crossed(m, values)
    turned = _right(site, right_vectors(m, *site.args), rows)
    into, back = _left(site, swapped(m, left), count), _left(site, left, count)
    gaps = _over_gaps(site, values, m.add(column, row))
    within: Path = [turned, into, Scale(row), plus_transpose((*stack, count, count)), gaps, back]
    if rows == count:
        return [within]
    largest = reshaped(m, m.max_of(values, (len(stack),)), (*stack, 1, 1))
    inverse = m.div(1.0, m.add(row, m.select(m.is_less(_NARROWEST_GAP * largest, row), 0.0, nan)))
    return [within, [turned, Scale(inverse)], [turned, Scale(m.neg(inverse)), into, back]]


# Of the matrix, its left vectors, its values and its right vectors, all as columns.
SINGULAR_VALUES, LEFT_VECTORS = (
    _part("svdvals", 2, _singular_value_paths),
    _part("svd", 1, _singular_vector_paths),
)


def _orthogonal_paths(site: Site) -> list[Path]:
    """With X = dA·R⁻¹ and C = Qᵀ·X, dQ = X - Q·(C's upper triangle, and the transpose of the rest)."""
    m, (matrix, q) = site.m, (site.args[0], site.result)
    *stack, _, side = shape = site.shape()
    r, square, turn = m.matmul(swapped(m, q), matrix), (*stack, side, side), swapping(shape)
    lengths = reshaped(m, m.norm(matrix, (len(stack),)), (*stack, 1, side))
    is_lost = m.mask_and(
        m.is_at_most(m.abs(r), _NARROWEST_GAP * lengths), m.is_less(0.0, m.constant(np.eye(side)))
    )
    # A column that rests on those before has no direction of its own.
    r = m.add(r, m.select(is_lost, nan, 0.0))
    divided = [turn, Solve(m, swapped(m, r), turn.after, is_lower=True), turn.transposed()]
    folded = [plus_transpose(square), Scale(m.constant(np.eye(side) / 2 - np.tri(side).T))]
    return [divided, [*divided, _left(site, swapped(m, q), side), *folded, _left(site, q, side)]]


ORTHOGONAL = _part("qr", 1, _orthogonal_paths)  # Of a matrix that is not wide, and its Q.


def _pseudo_inverse_paths(site: Site) -> list[Path]:
    """dX = -X·dA·X + X·Xᵀ·dAᵀ·(I - A·X) + (I - X·A)·dAᵀ·Xᵀ·X, for a matrix that is not wide."""
    m, a, x, (rows, columns) = site.m, site.args[0], site.result, site.shape()[-2:]
    turn, minus, gram = swapping(site.shape()), Scale(-1.0), m.matmul(x, swapped(m, x))
    by_gram, by_x = [turn, _left(site, gram, rows)], _right(site, x, columns)
    null = m.sub(m.constant(np.eye(columns)), m.matmul(x, a))
    return [
        [_left(site, x, columns), minus, by_x],
        by_gram,
        [*by_gram, _right(site, a, columns), minus, by_x],
        [turn, _right(site, swapped(m, x), columns), _left(site, null, columns), by_x],
    ]


PSEUDO_INVERSE = _part("pinv", 1, _pseudo_inverse_paths)  # Of the matrix and its raw pseudo-inverse.


class _Frechet(Step):
    """The exponential of [[A, E], [0, A]] has the derivative along E as its upper right block."""

    def __init__(self, m: Algebra, matrix: Value) -> None:
        self._m, self._matrix = m, matrix

    def carry(self, m: Algebra, flow: Flow) -> Value:
        *stack, side, _ = shape = self._matrix.shape
        direction, whole = filled(m, settled(m, flow), shape), tuple(map(range, stack))
        size = m.max_of(m.abs(m.stop_gradient(direction)), (len(stack), len(stack) + 1))
        scale = reshaped(m, m.select(m.is_less(0.0, size), size, 1.0), (*stack, 1, 1))
        first, second = range(side), range(side, 2 * side)
        keys = (*whole, first, first), (*whole, second, second), (*whole, first, second)
        block = m.scatter(
            self._matrix, self._matrix, m.div(direction, scale), keys, (*stack, 2 * side, 2 * side)
        )
        return m.mul(m.index(m[EXPONENTIAL](block), keys[2]), scale)

    def reach(self, m: Algebra, live: Mask) -> Mask:
        shape = self._matrix.shape
        return mixed(m, live, shape, (len(shape) - 2, len(shape) - 1))

    def transposed(self) -> Step:
        return _Frechet(self._m, swapped(self._m, self._matrix))


def _exponential(arrays: Any, matrix: Value) -> Value:
    from scipy.linalg import expm

    is_finite = (abs(matrix) < inf).all((-2, -1), keepdims=True)
    host = getattr(arrays, "asnumpy", np.asarray)(arrays.where(is_finite, matrix, 0.0))
    return arrays.where(is_finite, arrays.asarray(expm(host)), nan)


EXPONENTIAL = ArrayOp(
    "expm", lambda shape: shape, lambda site, _: [[_Frechet(site.m, site.args[0])]], numpy=_exponential
)
# Zero, with a slope of NaN: for vectors that complete a basis, of which any choice would do.
_ARBITRARY = Elementwise(
    "arbitrary", [lambda m, x, out: nan], definition=lambda m, x: filled(m, 0.0, shape_of(x))
)


def arbitrary(m: Algebra, vectors: Value, matrix: Value) -> Value:
    rank = len(matrix.shape)
    total = reshaped(m, m.sum(matrix, (rank - 2, rank - 1)), (*matrix.shape[:-2], 1, 1))
    return m.add(vectors, m[_ARBITRARY](total))
