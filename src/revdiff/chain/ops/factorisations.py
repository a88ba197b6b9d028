"""Linear systems, Cholesky factors and determinants, each of one matrix or of a stack.

LAPACK gives their values. Their expansions eliminate entry by entry, where an entry has the stack's shape.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import reduce
from math import nan
from typing import Any

from revdiff.chain.algebra import Algebra
from revdiff.chain.masks import filled, is_nonzero
from revdiff.chain.op import ArrayOp, Value, register
from revdiff.chain.ops.layout import from_elements
from revdiff.chain.ops.linear_algebra import as_matrices
from revdiff.chain.shapes import Shape, describe, shape_of
from revdiff.chain.steps import (
    Path,
    Product,
    Scale,
    Site,
    Solve,
    plus_transpose,
    reshaped,
    reshaping,
    summing,
    swapped,
    swapping,
)
from revdiff.errors import ShapeError

Entries = list[list[Value]]


def _entries(m: Algebra, x: Value) -> Entries:
    *stack, rows, columns = x.shape
    return [[m.index(x, (*map(range, stack), i, j)) for j in range(columns)] for i in range(rows)]


def _from_entries(m: Algebra, entries: Entries, shape: Shape) -> Value:
    elements = [filled(m, x, shape[:-2]) for row in entries for x in row]
    return from_elements(m, elements, [shape[-2:]], shape[:-2])[0]


def _eliminate(m: Algebra, rows: Entries, for_zero: float) -> tuple[list[Value], Value]:
    """Gauss-Jordan elimination, with each pivot chosen by selection. It leaves the columns past the square
    ones in `rows`, and gives the pivots and the sign of the swaps.
    """
    pivots, sign = [], 1.0
    for k in range(len(rows)):
        for other in range(k + 1, len(rows)):
            swap, pairs = (
                m.is_less(m.abs(rows[k][0]), m.abs(rows[other][0])),
                [*zip(rows[k], rows[other], strict=True)],
            )
            rows[k], rows[other] = (
                [m.select(swap, b, a) for a, b in pairs],
                [m.select(swap, a, b) for a, b in pairs],
            )
            sign = m.select(swap, m.neg(sign), sign)
        pivots.append(pivot := rows[k][0])
        divisor = m.select(m.is_equal(pivot, 0.0), for_zero, pivot)
        scaled = [m.div(x, divisor) for x in rows[k][1:]]
        rows[:] = [
            scaled if i == k else [m.sub(x, m.mul(first, y)) for x, y in zip(rest, scaled, strict=True)]
            for i, (first, *rest) in enumerate(rows)
        ]
    return pivots, sign


def _or_nan(np: Any, function: Callable[..., Value], *arrays: Value) -> Value:
    """A matrix that NumPy refuses costs the others in its stack nothing."""
    try:
        return function(*arrays)
    except np.linalg.LinAlgError:
        if arrays[0].ndim == 2:
            return np.full(arrays[-1].shape, nan)
    return np.stack([_or_nan(np, function, *each) for each in zip(*arrays, strict=True)])


def _solve_shape(matrix: Shape, right: Shape, *_: bool) -> Shape:
    rows = right if len(right) == 1 else right[:-1]
    if not rows or matrix != (*rows, rows[-1]):
        raise ShapeError(
            f"solve needs a square matrix and a vector or matrix with as many rows, "
            f"not {describe(matrix)} and {describe(right)}"
        )
    return right


def _solve_by_entries(m: Algebra, matrix: Value, right: Value) -> Value:
    columns = reshaped(m, right, as_matrices(matrix.shape, right.shape)[1])
    rows = [a + b for a, b in zip(_entries(m, matrix), _entries(m, columns), strict=True)]
    _eliminate(m, rows, for_zero=nan)
    return reshaped(m, _from_entries(m, rows, columns.shape), right.shape)


def triangle(site: Site, is_lower: bool = True, on_diagonal: float = 1.0) -> Scale:
    """Keeps one triangle of a matrix like the first argument."""
    import numpy as np

    side = site.shape()[-1]
    lower = np.tri(side) + (on_diagonal - 1) * np.eye(side)
    weights = site.m.constant(lower if is_lower else lower.T)
    return Scale(weights, site.varies is None or is_nonzero(site.m, weights))


def _solve_paths(site: Site, position: int) -> list[Path]:
    m, shape = site.m, site.shape(1)
    inverse = Solve(m, site.args[0], shape, *site.settings)
    if position == 1:
        return [[inverse]]
    columns = as_matrices(site.shape(0), shape)[1]
    times_solution = Product(m, reshaped(m, site.result, columns), None, on_left=False, other=columns[-2])
    is_free = inverse.reach(m, site.unpinned(1))  # A right side of fixed zeros pins the solution.
    read = [triangle(site, *site.settings)] if site.settings else []
    return [[*read, times_solution, reshaping(columns, shape), Scale(-1.0, is_free), inverse]]


register(
    ArrayOp(
        "solve",
        _solve_shape,
        _solve_paths,
        numpy=lambda np, matrix, right: _or_nan(np, np.linalg.solve, matrix, right),
        expansion=_solve_by_entries,
    ),
    "solve(A, b)",
    "the x for which A @ x is b",
)


def _substitution(m: Algebra, matrix: Value, right: Value, is_lower: bool) -> Value:
    columns = reshaped(m, right, as_matrices(matrix.shape, right.shape)[1])
    entries, rows, done = _entries(m, matrix), _entries(m, columns), list[int]()
    for i in range(len(rows))[:: 1 if is_lower else -1]:
        for j, start in enumerate(rows[i]):
            rest = reduce(m.sub, (m.mul(entries[i][k], rows[k][j]) for k in done), start)
            rows[i][j] = m.div(rest, entries[i][i])
        done.append(i)
    return reshaped(m, _from_entries(m, rows, columns.shape), right.shape)


def _solve_triangular(np: Any, matrix: Value, right: Value, is_lower: bool) -> Value:
    if matrix.ndim > 2 or np.__name__ != "numpy" or not right.size:  # Of an upper triangle, LU moves no row.
        both, rows = ((-2, -1), (matrix.ndim - 2,)) if is_lower else ((), ())
        return np.flip(
            _or_nan(np, np.linalg.solve, np.triu(np.flip(matrix, both)), np.flip(right, rows)), rows
        )
    from scipy.linalg.blas import dtrsm

    # X = L⁻¹·B is Xᵀ = Bᵀ·L⁻ᵀ, which BLAS can take as it lies.
    return dtrsm(1.0, matrix.T, np.atleast_2d(right.T), side=1, lower=not is_lower).T.reshape(right.shape)


register(
    ArrayOp(
        "solve_triangular",
        _solve_shape,
        _solve_paths,
        settings=["is_lower"],
        numpy=_solve_triangular,
        expansion=_substitution,
    )
)


def _cholesky(np: Any, matrix: Value) -> Value:
    factor = _or_nan(np, np.linalg.cholesky, matrix)
    if np.__name__ == "numpy":
        return factor
    # CuPy does not wait to see whether it failed. The diagonal of L·Lᵀ tells.
    roots, wanted = (np.diagonal(x, 0, -2, -1) for x in (factor, matrix))
    is_right = (roots > 0) & (abs(np.sum(factor * factor, -1) - wanted) <= 1e-9 * wanted)
    return np.where(is_right.all(-1)[..., None, None], factor, nan)


def _cholesky_by_entries(m: Algebra, matrix: Value) -> Value:
    rows = _entries(m, matrix)
    for i, row in enumerate(rows):
        for j, above in enumerate(rows[: i + 1]):
            rest = reduce(m.sub, map(m.mul, row[:j], above), row[j])
            row[j] = m.div(rest, above[j]) if j < i else m.sqrt(m.select(m.is_less(0.0, rest), rest, nan))
        row[i + 1 :] = [0.0] * len(row[i + 1 :])
    return _from_entries(m, rows, matrix.shape)


def _cholesky_paths(site: Site, position: int) -> list[Path]:
    """dL = L·Φ(L⁻¹·dA·L⁻ᵀ), where Φ keeps the lower triangle and halves the diagonal."""
    m, shape, factor = site.m, site.shape(), site.result
    lower, inverse = triangle(site, on_diagonal=0.5), Solve(m, factor, shape, is_lower=True)
    times_factor = Product(m, factor, None, on_left=True, other=shape[-1])
    return [[lower, plus_transpose(shape), inverse, swapping(shape), inverse, lower, times_factor]]


register(
    ArrayOp(
        "cholesky",  # Like NumPy's it reads only the lower triangle.
        lambda shape: shape,
        _cholesky_paths,
        numpy=_cholesky,
        expansion=_cholesky_by_entries,
    )
)


def _log_abs_det_paths(site: Site, position: int) -> list[Path]:
    import numpy as np

    m, shape = site.m, site.shape()
    inverse = m.solve(swapped(m, site.args[0]), filled(m, m.constant(np.eye(shape[-1])), shape))
    return [[Scale(inverse), summing(shape, (len(shape) - 2, len(shape) - 1))]]


def _log_abs_det_by_entries(m: Algebra, matrix: Value) -> Value:
    pivots, _ = _eliminate(m, _entries(m, matrix), for_zero=1.0)
    return reduce(m.add, [m.ln(m.abs(pivot)) for pivot in pivots], filled(m, 0.0, matrix.shape[:-2]))


def _det_sign_by_entries(m: Algebra, matrix: Value) -> Value:
    pivots, sign = _eliminate(m, _entries(m, matrix), for_zero=1.0)
    return reduce(m.mul, map(m.sign, pivots), filled(m, sign, shape_of(matrix)[:-2]))


register(
    ArrayOp(
        "log_abs_det",
        lambda shape: shape[:-2],
        _log_abs_det_paths,
        numpy=lambda np, matrix: np.linalg.slogdet(matrix)[1],
        expansion=_log_abs_det_by_entries,
    )
)
register(
    ArrayOp(
        "det_sign",
        lambda shape: shape[:-2],
        lambda site, _: [],
        smooth_arguments=0,
        numpy=lambda np, matrix: np.linalg.slogdet(matrix)[0],
        expansion=_det_sign_by_entries,
    )
)
FACTORISING = ("solve", "solve_triangular", "cholesky", "log_abs_det", "det_sign")
