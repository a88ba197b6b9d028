"""Factorisations as calls to LAPACK. All that a chain asks of one matrix shares a factor.

A routine works in place, on a copy of its first argument. It goes by columns, so it sees the transpose.
"""

from __future__ import annotations

from revdiff.chain import ops
from revdiff.chain.algebra import Algebra
from revdiff.chain.nodes import Node
from revdiff.chain.op import Value
from revdiff.chain.ops.linear_algebra import as_matrices
from revdiff.chain.shapes import key_along
from revdiff.chain.steps import reshaped, swapped
from revdiff.native.plan.loop_ops import ROUTINE


def _unswapped(m: Algebra, matrix: Node) -> tuple[Node, bool]:
    is_swapped = matrix.op is ops.TRANSPOSE and swapped(m, matrix) is matrix.args[0]
    return matrix.args[0] if is_swapped else matrix, is_swapped


def _lu(m: Algebra, matrix: Node) -> Value:
    return m[ROUTINE](swapped(m, matrix), "lu")


def _diagonal(m: Algebra, matrix: Node) -> tuple[Value, tuple[int]]:
    """Numbers whose product is the determinant, and their axis."""
    factors, axis = _lu(m, _unswapped(m, matrix)[0]), len(matrix.shape) - 2
    return m.index(factors, key_along(factors.shape, axis, factors.shape[axis] - 1)), (axis,)


def cholesky(m: Algebra, matrix: Node) -> Value:
    import numpy as np

    places = np.arange(float(matrix.shape[-1]))
    return m.select(
        m.is_at_most(m.constant(places), m.constant(places[:, None])), m[ROUTINE](matrix, "cholesky"), 0.0
    )


def _as_columns(m: Algebra, right: Node) -> Value:
    return reshaped(m, right, as_matrices((), right.shape)[1])


def _unmasked_cholesky(matrix: Node) -> Node | None:
    raw = matrix.args[1] if matrix.op is ops.SELECT else matrix
    return raw if raw.op is ROUTINE and raw.setting("name") == "cholesky" else None


def solve_triangular(m: Algebra, matrix: Node, right: Node, is_lower: bool) -> Value:
    lower = matrix if is_lower else swapped(m, matrix)
    factor = _unmasked_cholesky(lower) or m[ROUTINE](lower, "copy")
    name = "solve_lower" if is_lower else "solve_lower_transposed"
    return reshaped(m, m[ROUTINE](_as_columns(m, right), factor, name), right.shape)


def solve(m: Algebra, matrix: Node, right: Node) -> Value:
    straight, is_swapped = _unswapped(m, matrix)
    if _unmasked_cholesky(straight):
        return solve_triangular(m, matrix, right, not is_swapped)
    name = "solve_lu_transposed" if is_swapped else "solve_lu"
    rows = m[ROUTINE](swapped(m, _as_columns(m, right)), _lu(m, straight), name)
    return reshaped(m, swapped(m, rows), right.shape)


def log_abs_det(m: Algebra, matrix: Node) -> Value:
    diagonal, axes = _diagonal(m, matrix)
    return m.sum(m.ln(m.abs(diagonal)), axes)


def det_sign(m: Algebra, matrix: Node) -> Value:
    diagonal, axes = _diagonal(m, matrix)
    negatives = m.sum(m.select(m.is_less(diagonal, 0.0), 1.0, 0.0), axes)
    return m.add(m.mul(1.0 - 2.0 * m.mod(negatives, 2.0), m.sign(m.min_of(m.abs(diagonal), axes))), 0.0)


BY_LAPACK = {x.__name__: x for x in (cholesky, solve, solve_triangular, log_abs_det, det_sign)}
