"""Lets all that a chain asks of one matrix share a factorisation."""

from __future__ import annotations

from functools import cached_property
from math import nan
from typing import Any

import numpy as np

from revdiff.chain import ops
from revdiff.chain.algebra import Algebra
from revdiff.chain.op import ArrayOp, Op, Value
from revdiff.chain.shapes import Shape

# A Cholesky factor whose diagonal keeps less of the matrix's than this may hide that it is singular.
_LEAST_KEPT = 1e-10


class Factors:
    """Its methods are named for the ops. LAPACK goes by columns, so what it sees is the transpose."""

    def __init__(self, matrix: np.ndarray, is_lower: bool) -> None:
        from scipy.linalg import blas, lapack

        self._blas, self._lapack = blas, lapack
        self._matrix, self._is_lower = matrix, is_lower

    @cached_property
    def _cholesky(self) -> Any:
        upper, failure = self._lapack.dpotrf(self._matrix.T)
        return np.full(upper.shape, nan) if failure else upper.T

    @cached_property
    def _is_definite(self) -> bool:
        a = self._matrix
        is_symmetric = np.array_equal(a[0], a[:, 0]) and np.array_equal(a, a.T)
        return is_symmetric and bool(np.all(self._cholesky.diagonal() ** 2 > _LEAST_KEPT * a.diagonal()))

    @cached_property
    def _lu(self) -> Any:
        return self._lapack.dgetrf(self._matrix)

    def cholesky(self, is_transposed: bool) -> Any:
        return self._cholesky

    def solve(self, is_transposed: bool, right: np.ndarray) -> Any:
        if self._is_lower:  # X = L⁻¹·B is Xᵀ = Bᵀ·L⁻ᵀ, which needs no copy into the other order.
            rows = np.atleast_2d(right.T)
            return self._blas.dtrsm(1.0, self._matrix.T, rows, side=1, trans_a=is_transposed).T
        if self._is_definite:
            return self._lapack.dpotrs(self._cholesky.T, right)[0]
        lu, swaps, is_singular = self._lu
        return (
            np.full(right.shape, nan)
            if is_singular
            else self._lapack.dgetrs(lu, swaps, right, is_transposed)[0]
        )

    def log_abs_det(self, is_transposed: bool) -> Any:
        if self._is_definite:
            return 2 * np.sum(np.log(self._cholesky.diagonal()))
        return np.sum(np.log(abs(self._lu[0].diagonal())))

    def det_sign(self, is_transposed: bool) -> Any:
        if self._is_definite:
            return 1.0
        lu, swaps, _ = self._lu
        return (-1) ** np.count_nonzero(swaps != np.arange(len(lu))) * np.prod(np.sign(lu.diagonal()))


def _no_paths(*_: Any) -> list[Any]:
    return []


def _asked(np: Any, factors: Factors, *operands: Any) -> Value:
    *right, name, is_transposed, _ = operands
    return getattr(factors, name)(is_transposed, *right)


# Its value is no array, and only `_FROM_FACTORS` takes it.
FACTORS = ArrayOp(
    "factors", lambda *_: (), _no_paths, settings=["is_lower"], numpy=lambda np, *x: Factors(*x)
)
_FROM_FACTORS = ArrayOp(
    "from_factors", lambda *x: x[-1], _no_paths, settings=["name", "is_transposed", "shape"], numpy=_asked
)


def from_factors(m: Algebra, op: Op, shape: Shape, matrix: Value, *right: Value) -> Value:
    """The op on one matrix, in a chain that shares equal nodes."""
    if is_transposed := matrix.op is ops.TRANSPOSE and op.name != "cholesky":
        matrix = matrix.args[0]
    is_lower = matrix.op is _FROM_FACTORS and matrix.setting("name") == "cholesky"
    return m[_FROM_FACTORS](m[FACTORS](matrix, is_lower), *right, op.name, is_transposed, shape)
