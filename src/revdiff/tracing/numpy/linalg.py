"""What NumPy's products and linear algebra mean for traced values."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np

from revdiff.chain.op import BUILTINS, Value
from revdiff.chain.shapes import broadcast_shapes, checked_axes, describe, shape_of
from revdiff.errors import ArgumentError, DomainError, ShapeError
from revdiff.tracing.dispatch import covers
from revdiff.tracing.numpy.determinant import determinant
from revdiff.tracing.numpy.einsum import contract, einsum
from revdiff.tracing.numpy.shapes import broadcast_to, ravel, reshape, stack
from revdiff.tracing.numpy.spectra import side_of, singular_values
from revdiff.tracing.recorder import TRACED, is_unknown, operand, value_of
from revdiff.tracing.specimens import doubt_if_nan

m = TRACED


@covers(np.dot, arrays=2)
def dot(a: Value, b: Value) -> Value:
    are_matrices = 0 < len(shape_of(a)) < 3 and 0 < len(shape_of(b)) < 3
    return m.matmul(a, b) if are_matrices else BUILTINS["dot"].build(m, a, b)


covers(np.vdot, arrays=2)(lambda a, b: dot(ravel(a), ravel(b)))
covers(np.outer, arrays=2)(lambda a, b: BUILTINS["outer"].build(m, a, b))
covers(np.linalg.multi_dot, arrays=0)(lambda arrays: reduce(dot, map(operand, arrays)))
covers(np.trace)(lambda a, offset=0, axis1=0, axis2=1: np.sum(np.diagonal(a, offset, axis1, axis2), -1))
covers(np.einsum, arrays=0)(einsum)


@covers(np.tensordot, arrays=2)
def tensordot(a: Value, b: Value, axes: Any = 2) -> Value:
    pairs: Any = axes if np.iterable(axes) else (range(-axes, 0), range(axes))
    mine, theirs = checked_axes(pairs[0], shape_of(a)), checked_axes(pairs[1], shape_of(b))
    if [shape_of(a)[axis] for axis in mine] != [shape_of(b)[axis] for axis in theirs]:
        raise ShapeError(
            f"axes {mine} of {describe(shape_of(a))} do not match {theirs} of {describe(shape_of(b))}"
        )
    left = list(range(np.ndim(a)))
    right = [mine[theirs.index(axis)] if axis in theirs else len(left) + axis for axis in range(np.ndim(b))]
    return contract([a, b], [left, right], [label for label in left + right if label not in mine])


@covers(np.inner, arrays=2)
def inner(a: Value, b: Value) -> Value:
    return tensordot(a, b, (-1, -1)) if shape_of(a) and shape_of(b) else a * b


@covers(np.kron, arrays=2)
def kron(a: Value, b: Value) -> Value:
    rank = max(np.ndim(a), np.ndim(b))
    left, right = ((1,) * (rank - np.ndim(x)) + shape_of(x) for x in (a, b))
    blocks = reshape(a, [n for i in left for n in (i, 1)]) * reshape(b, [n for j in right for n in (1, j)])
    return reshape(blocks, [i * j for i, j in zip(left, right, strict=True)])


@covers(np.cross, np.linalg.cross, arrays=2)
def cross(a: Value, b: Value) -> Value:
    if shape_of(a)[-1:] != (3,) or shape_of(b)[-1:] != (3,):
        raise ShapeError(
            f"cross needs vectors of length 3, not {describe(shape_of(a))} and {describe(shape_of(b))}"
        )
    return stack([a[..., i] * b[..., j] - a[..., j] * b[..., i] for i, j in ((1, 2), (2, 0), (0, 1))], -1)


@covers(np.linalg.norm)
def norm(x: Value, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Value:
    axes = checked_axes(axis, shape_of(x))
    if ord in (None, "fro") or (ord == 2 and len(axes) == 1):
        return BUILTINS["norm"].build(m, x, axis, keepdims)
    if len(axes) == 2 and ord in (1, -1, math.inf, -math.inf):
        sums = np.sum(abs(x), axes[abs(ord) != 1], keepdims=True)
        return (np.max if ord > 0 else np.min)(sums, axes, keepdims=keepdims)
    if len(axes) == 2 and ord in (2, -2, "nuc"):
        values = singular_values(np.moveaxis(x, axes, (-2, -1)))
        found = np.sum(values, -1) if ord == "nuc" else values[..., 0 if ord > 0 else -1]
        return np.expand_dims(found, axes) if keepdims else found
    if len(axes) != 1 or isinstance(ord, str):
        raise ArgumentError(f"there is no norm ord={ord!r} over {len(axes)} axes")
    if math.isinf(ord):
        return (np.max if ord > 0 else np.min)(abs(x), axes, keepdims=keepdims)
    if ord in (0, 1):
        return np.sum(abs(x) if ord else x != 0, axes, keepdims=keepdims)
    return np.sum(abs(x) ** ord, axes, keepdims=keepdims) ** (1 / ord)


covers(np.linalg.matrix_norm)(lambda x, keepdims=False, ord="fro": norm(x, ord, (-2, -1), keepdims))


@covers(np.linalg.vector_norm)
def vector_norm(x: Value, axis: Any = None, keepdims: bool = False, ord: Any = 2) -> Value:
    axes = checked_axes(axis, shape_of(x))
    moved = np.moveaxis(x, axes, range(len(axes)))
    found = norm(reshape(moved, (-1, *shape_of(moved)[len(axes) :])), ord, 0)
    return np.expand_dims(found, axes) if keepdims else found


class MatrixError(DomainError, np.linalg.LinAlgError):
    """The matrix is singular, or not positive definite."""


def _unless_singular(result: Value, factorise: Callable[[Any], Any], matrix: Value) -> Value:
    """Raises where NumPy does. Under `compile`, only the call can tell."""
    if is_unknown(matrix):
        doubt_if_nan(result)
    elif is_unknown(result) or np.isnan(value_of(result)).any():
        try:
            factorise(value_of(matrix))
        except np.linalg.LinAlgError as error:
            raise MatrixError(str(error)) from None
    return result


@covers(np.linalg.solve, arrays=2)
def solve(a: Value, b: Value) -> Value:
    if np.ndim(a) <= 2 and np.ndim(b) <= 2:
        return _unless_singular(m.solve(a, b), np.linalg.inv, a)
    if np.ndim(b) == 1:
        return solve(a, b[:, None])[..., 0]
    batch = broadcast_shapes([shape_of(a)[:-2], shape_of(b)[:-2]])
    a, b = (broadcast_to(x, batch + shape_of(x)[-2:]) for x in (a, b))
    return _unless_singular(m.solve(a, b), np.linalg.inv, a)


@covers(np.linalg.inv)
def inv(a: Value) -> Value:
    return solve(a, np.eye(side_of(a)))


@covers(np.linalg.matrix_power)
def matrix_power(a: Value, n: int) -> Value:
    if n == 0:
        return broadcast_to(np.eye(side_of(a)), shape_of(a)).copy()
    if abs(n) == 1:
        return a if n > 0 else inv(a)
    half = matrix_power(a if n > 0 else inv(a), abs(n) // 2)
    return half @ half @ matrix_power(a, 1 if n > 0 else -1) if n % 2 else half @ half


@covers(np.linalg.det)
def det(a: Value) -> Value:
    side_of(a)
    return determinant(a)


@covers(np.linalg.slogdet)
def slogdet(a: Value) -> Value:
    side_of(a)
    return type(np.linalg.slogdet(np.eye(1)))(m.det_sign(a), m.log_abs_det(a))


@covers(np.linalg.cholesky)
def cholesky(a: Value, upper: bool = False) -> Value:
    if upper:
        return cholesky(a.mT).mT
    side_of(a)
    return _unless_singular(m.cholesky(a), np.linalg.cholesky, a)
