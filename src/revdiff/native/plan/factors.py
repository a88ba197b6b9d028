"""Factorisations as calls to LAPACK. All that a chain asks of one matrix shares a factor.

A routine works in place, on a copy of its first argument. It goes by columns, so it sees the transpose.
"""

from __future__ import annotations

from revdiff.chain import ops
from revdiff.chain.algebra import Algebra
from revdiff.chain.nodes import Node
from revdiff.chain.op import Value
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


def solve(m: Algebra, matrix: Node, right: Node) -> Value:
    matrix, is_swapped = _unswapped(m, matrix)
    ending, columns = (
        "_transposed" * is_swapped,
        reshaped(m, right, (*matrix.shape[:-1], right.shape[-1] if right.shape[1:] else 1)),
    )
    if (
        matrix.op is ops.SELECT
        and (raw := matrix.args[1]).op is ROUTINE
        and raw.setting("name") == "cholesky"
    ):
        return reshaped(m, m[ROUTINE](columns, raw, "solve_lower" + ending), right.shape)
    rows = m[ROUTINE](swapped(m, columns), _lu(m, matrix), "solve_lu" + ending)
    return reshaped(m, swapped(m, rows), right.shape)


def log_abs_det(m: Algebra, matrix: Node) -> Value:
    diagonal, axes = _diagonal(m, matrix)
    return m.sum(m.ln(m.abs(diagonal)), axes)


def det_sign(m: Algebra, matrix: Node) -> Value:
    diagonal, axes = _diagonal(m, matrix)
    negatives = m.sum(m.select(m.is_less(diagonal, 0.0), 1.0, 0.0), axes)
    return m.add(m.mul(1.0 - 2.0 * m.mod(negatives, 2.0), m.sign(m.min_of(m.abs(diagonal), axes))), 0.0)


BY_LAPACK = {"cholesky": cholesky, "solve": solve, "log_abs_det": log_abs_det, "det_sign": det_sign}
