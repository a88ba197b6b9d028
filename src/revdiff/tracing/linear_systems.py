"""The functions of `scipy.linalg` that `revdiff.math` has, for plain and traced arrays alike.

They take SciPy's hints, such as `check_finite`, and have no use for them.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from revdiff.chain.op import Value
from revdiff.chain.shapes import broadcast_shapes, shape_of
from revdiff.errors import ArgumentError
from revdiff.tracing.numpy.decompositions import EXPONENTIAL
from revdiff.tracing.numpy.spectra import side_of
from revdiff.tracing.recorder import TRACED, operand


def solve_triangular(
    a: Any,
    b: Any,
    trans: int | str = 0,
    lower: bool = False,
    unit_diagonal: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
) -> Value:
    """The x for which `a @ x` is `b`, or `a.T @ x` with `trans="T"`. It reads only one triangle of `a`."""
    a, b = operand(a, "a"), operand(b, "b")
    if trans not in (0, 1, 2, "N", "T", "C"):
        raise ArgumentError(f"trans is 0 or 'N', or 1 or 'T', not {trans!r}")
    diagonal = np.eye(side_of(a), dtype=bool)
    a = np.where(diagonal, 1.0, a) if unit_diagonal else a
    if trans not in (0, "N"):
        a, lower = np.matrix_transpose(a), not lower
    if np.ndim(b) == 1 and np.ndim(a) > 2:
        return solve_triangular(a, b[:, None], lower=lower)[..., 0]
    if np.ndim(b) > 1:
        stack = broadcast_shapes([shape_of(a)[:-2], shape_of(b)[:-2]])
        a, b = (np.broadcast_to(x, stack + x.shape[-2:]) for x in (a, b))
    return TRACED.solve_triangular(a, b, bool(lower))


def cho_factor(
    a: Any, lower: bool = False, overwrite_a: bool = False, check_finite: bool = True
) -> tuple[Value, bool]:
    """A Cholesky factor, in the form that `cho_solve` takes."""
    return np.linalg.cholesky(operand(a, "a"), upper=not lower), lower


def cho_solve(
    c_and_lower: tuple[Any, bool], b: Any, overwrite_b: bool = False, check_finite: bool = True
) -> Value:
    """The x for which `A @ x` is `b`, from a Cholesky factor of A and whether that is the lower one."""
    factor, lower = c_and_lower
    is_vector = np.ndim(b := operand(b, "b")) == 1
    half = solve_triangular(factor, b[:, None] if is_vector else b, int(not lower), lower)
    x = solve_triangular(factor, half, int(lower), lower)
    return x[..., 0] if is_vector else x


def expm(A: Any) -> Value:
    """The matrix exponential."""
    side_of(A := operand(A, "A"))
    return TRACED[EXPONENTIAL](A)
