"""A determinant whose derivatives hold where the matrix is singular too.

Pivoting leaves all that is singular to a last block of 3 by 3, and that block's formula takes no division.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from revdiff.chain.op import ArrayOp, Value
from revdiff.tracing.numpy.shapes import concatenate, stack
from revdiff.tracing.recorder import TRACED, is_unknown

m = TRACED
_BLOCK = 3
_MOST_WRITTEN_OUT = 15  # Rows. So far, the steps of an elimination compile into the caller's loops.


def _by_formula(a: Value) -> Value:
    def minor(i: int, j: int) -> Value:
        return a[..., -2, i] * a[..., -1, j] - a[..., -2, j] * a[..., -1, i]

    if a.shape[-1] < 2:
        return np.prod(a, (-2, -1))
    if a.shape[-1] == 2:
        return minor(0, 1)
    return a[..., 0, 0] * minor(1, 2) + a[..., 0, 1] * minor(2, 0) + a[..., 0, 2] * minor(0, 1)


def _eliminated(a: Value, count: int) -> tuple[list[Value], Value, Value]:
    """Steps of Gaussian elimination with complete pivoting: the pivots, the sign of the permutations, and
    the block that is left. Once a pivot is 0, so is all the rest.
    """
    pivots, sign = [], 1.0
    for side in range(len(a), len(a) - count, -1):
        rest = np.arange(side - 1)
        for best in divmod(np.argmax(abs(a)), side):
            order = concatenate([best, rest + (rest >= best)])
            a, sign = m.take(a, order).T, sign * (1 - 2 * (best % 2))
        pivots.append(pivot := a[0, 0])
        a = a[1:, 1:] - a[1:, :1] / np.where(pivot == 0, 1.0, pivot) * a[0, 1:]
    return pivots, sign, a


def _pivoting(arrays: Any, matrix: Value) -> Value:
    """An order of the rows, one of the columns, and the sign of those times that of the leading block."""
    from scipy.linalg import lu, qr

    a = getattr(arrays, "asnumpy", np.asarray)(matrix)
    columns = qr(a, mode="r", pivoting=True, check_finite=False)[1]
    places, lower, upper = lu(a[:, columns], p_indices=True, check_finite=False)
    orders = np.argsort(places), columns
    swaps = sum(np.count_nonzero(np.triu(order[:, None] > order)) for order in orders)
    # A pivot that is only what rounding left of its terms might be 0 in another order of work.
    pivots, noise = np.diag(upper), 2e-15 * len(a) * np.sum(abs(lower * upper.T), 1) + 1e-290
    sign = (-1) ** swaps * np.prod((np.sign(pivots) * (abs(pivots) > noise))[:-_BLOCK])
    return arrays.asarray(np.hstack([*orders, sign]), float)


_PIVOTING = ArrayOp(
    "pivoting", lambda shape: (2 * shape[0] + 1,), lambda site, _: [], smooth_arguments=0, numpy=_pivoting
)


def _reduced(a: Value) -> tuple[Value, Value]:
    """The last block, and the factor by which the whole determinant differs from that block's."""
    side, lead = len(a), len(a) - _BLOCK
    if side == _BLOCK + 1 or (is_unknown(a) and side <= _MOST_WRITTEN_OUT):
        pivots, sign, block = _eliminated(a, lead)
        return block, sign * np.prod(stack(pivots))
    found = m[_PIVOTING](a)
    a, sign = m.take(m.take(a, found[:side]).T, found[side:-1]).T, found[-1]
    leading = np.where(sign == 0, np.eye(lead), a[:lead, :lead])
    block = a[lead:, lead:] - a[lead:, :lead] @ m.solve(leading, a[:lead, lead:])
    return block, sign * np.exp(m.log_abs_det(leading))


def determinant(a: Value) -> Value:
    if a.shape[-1] <= _BLOCK:
        return _by_formula(a)
    if a.ndim > 2:
        from revdiff.tracing.loops import vmap

        return vmap(determinant)(a)
    block, factor = _reduced(a)
    last, sign, _ = _eliminated(block, _BLOCK)  # Its pivots keep more digits than its formula does.
    return factor * np.where(last[1] == 0, _by_formula(block), sign * math.prod(last))
