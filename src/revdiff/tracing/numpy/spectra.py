"""What `np.linalg`'s decompositions, and the functions that rest on them, mean for traced values."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from revdiff.chain.op import Value
from revdiff.chain.shapes import describe, shape_of
from revdiff.errors import ArgumentError, ShapeError
from revdiff.tracing.dispatch import covers
from revdiff.tracing.numpy import decompositions as ops
from revdiff.tracing.recorder import TRACED, is_unknown

m = TRACED
_EPSILON, _ONLY_ROUNDING = float(np.finfo(float).eps), 1e-14
_Eigh, _Svd, _Qr = type(np.linalg.eigh([[1]])), type(np.linalg.svd([[1]])), type(np.linalg.qr([[1]]))


def sides_of(a: Value) -> tuple[int, int]:
    if np.ndim(a) < 2:
        raise ShapeError(f"this needs a matrix, not {describe(shape_of(a))}")
    return a.shape[-2], a.shape[-1]


def side_of(a: Value) -> int:
    shape = shape_of(a)
    if len(shape) < 2 or shape[-1] != shape[-2]:
        raise ShapeError(f"this needs a square matrix, not {describe(shape)}")
    return shape[-1]


def _symmetric(a: Value, triangle: str) -> list[Value]:
    if triangle.upper() not in ("L", "U"):
        raise ArgumentError(f"UPLO is 'L' or 'U', not {triangle!r}")
    side = side_of(a)
    a = a.mT if triangle.upper() == "U" else a
    a = np.tril(a)
    return [a, *ops.raw_parts(m, a, "eigh", (), (side,), (side, side))]


@covers(np.linalg.eigh)
def eigh(a: Value, UPLO: str = "L") -> Value:
    args = _symmetric(a, UPLO)
    return _Eigh(m[ops.EIGENVALUES](*args), m[ops.EIGENVECTORS](*args))


covers(np.linalg.eigvalsh)(lambda a, UPLO="L": m[ops.EIGENVALUES](*_symmetric(a, UPLO)))


def _completed(vectors: Value, raw: Value, a: Value) -> Value:
    count = vectors.shape[-1]
    if count == raw.shape[-1]:
        return vectors
    return np.concatenate([vectors, ops.arbitrary(m, raw[..., count:], a)], -1)


@covers(np.linalg.svd)
def svd(a: Value, full_matrices: bool = True, compute_uv: bool = True, hermitian: bool = False) -> Value:
    rows, columns = sides_of(a)
    if hermitian:
        raise ArgumentError("for a symmetric matrix use np.linalg.eigh, or leave out hermitian=")
    count, is_full = min(rows, columns), bool(full_matrices and compute_uv)
    shapes = (rows, rows if is_full else count), (count,), (columns if is_full else count, columns)
    left, values, right = ops.raw_parts(m, a, "svd", (is_full,), *shapes)
    args = a, left[..., :count], values, right.mT[..., :count]
    values = m[ops.SINGULAR_VALUES](*args)
    if not compute_uv:
        return values
    u, v = (
        _completed(m[ops.LEFT_VECTORS](*args), left, a),
        _completed(ops.right_vectors(m, *args), right.mT, a),
    )
    return _Svd(u, values, v.mT)


@covers(np.linalg.svdvals)
def singular_values(a: Value) -> Value:
    return svd(a, compute_uv=False)


@covers(np.linalg.qr)
def qr(a: Value, mode: str = "reduced") -> Value:
    if mode not in ("reduced", "complete", "r"):
        raise ArgumentError(
            f"the mode of qr is 'reduced', 'complete' or 'r' for a traced matrix, not {mode!r}"
        )
    rows, columns = sides_of(a)
    count, is_full = min(rows, columns), mode == "complete"
    width = rows if is_full else count
    raw, _ = ops.raw_parts(m, a, "qr", (mode if is_full else "reduced",), (rows, width), (width, columns))
    q = m[ops.ORTHOGONAL](a[..., :count], raw[..., :count])
    r = np.triu(q.mT @ a)
    if mode == "r":
        return r
    return _Qr(
        _completed(q, raw, a), np.concatenate([r, np.zeros((*a.shape[:-2], width - count, columns))], -2)
    )


@covers(np.linalg.pinv)
def pinv(a: Value, rcond: Any = None, hermitian: bool = False, *, rtol: Any = 1e-15) -> Value:
    """Its derivative is that with as many singular values kept."""
    rows, columns = sides_of(a)
    if hermitian:
        a = np.tril(a) + np.tril(a, -1).mT
    cutoff = rcond if rcond is not None else max(rows, columns) * _EPSILON if rtol is None else rtol
    if rows < columns:
        return pinv(np.matrix_transpose(a), cutoff).mT
    (raw,) = ops.raw_parts(m, a, "pinv", (float(cutoff),), (columns, rows))
    inverse = m[ops.PSEUDO_INVERSE](a, raw)
    if cutoff <= max(_ONLY_ROUNDING, rows * _EPSILON):
        return inverse
    # Its rule takes the values that are cut off as 0. Where they are not, the vectors give the derivative.
    u, values, vt = svd(a, full_matrices=False)
    is_kept = values > cutoff * values[..., :1]
    truncated = (vt.mT * np.where(is_kept, 1 / values, 0.0)[..., None, :]) @ u.mT
    are_lost = ~is_kept & (values > _ONLY_ROUNDING * values[..., :1])
    return np.where(np.any(are_lost, -1)[..., None, None], truncated, inverse)


@covers(np.linalg.lstsq, arrays=2)
def lstsq(a: Value, b: Value, rcond: float | None = None) -> Value:
    rows, columns = sides_of(a)
    if np.ndim(a) > 2 or np.ndim(b) > 2 or shape_of(b)[:1] != (rows,):
        raise ShapeError(f"lstsq cannot fit {describe(shape_of(b))} by {describe(shape_of(a))}")
    cutoff = _EPSILON * max(rows, columns) if rcond is None else rcond if 0 <= rcond < 1 else _EPSILON
    x, values = pinv(a, cutoff) @ b, singular_values(a)
    rank, residuals = (
        np.count_nonzero(values > cutoff * values[:1]),
        np.atleast_1d(np.sum((b - a @ x) ** 2, 0)),
    )
    if rows <= columns or not (is_unknown(rank) or rank == columns):
        residuals = np.empty(0)
    elif is_unknown(rank):  # NumPy's would have no elements.
        residuals = np.where(rank == columns, residuals, math.nan)
    return x, residuals, rank, values


@covers(np.linalg.cond)
def cond(x: Value, p: Any = None) -> Value:
    if p not in (None, 2, -2):
        return np.linalg.matrix_norm(x, ord=p) * np.linalg.matrix_norm(np.linalg.inv(x), ord=p)
    values = singular_values(x)
    return values[..., -1] / values[..., 0] if p == -2 else values[..., 0] / values[..., -1]
