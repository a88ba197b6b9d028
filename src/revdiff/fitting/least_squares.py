"""Least squares: SciPy's solver on a small problem that is equivalent to the tall one.

If [J r] = Q [R c] with orthonormal Q, then |J step + r| = |R step + c| for every step. So the solver
sees n + 1 rows, however many the data has.
"""

from __future__ import annotations

from collections.abc import Callable
from copy import copy
from typing import NamedTuple

import numpy as np

from revdiff.data.rows import Array
from revdiff.fitting.unknowns import Unknowns

# With J's columns scaled to length 1, a singular value this small is rounding.
_RANK_TOLERANCE = 1e-12
_MOST_CLOSING_STEPS = 100
_CLOSE = 1e-9  # Of the residuals' length: what a further step may promise at the end.


def lengths(vectors: Array) -> Array:
    """Along the last axis, with no square to overflow."""
    return np.asarray(np.hypot.reduce(vectors, axis=-1, initial=0.0))


class Linearized:
    """The problem near `x`, from the triangle of [J r]."""

    def __init__(self, x: Array, factor: Array) -> None:
        self.x = x
        self.jacobian, self.residuals = factor[:, :-1], factor[:, -1]
        self.misfit = float(lengths(self.residuals))
        scales = lengths(self.jacobian.T)
        self.is_idle = scales < np.finfo(float).tiny
        self._scales = np.where(self.is_idle, 1.0, scales)
        left, values, right = np.linalg.svd(self.jacobian / self._scales, full_matrices=False)
        self.rank = rank = int((values > _RANK_TOLERANCE).sum())
        self._left, self._values, self._right, self._null = (
            left[:, :rank],
            values[:rank],
            right[:rank],
            right[rank:],
        )

    def gauss_newton(self, unknowns: Unknowns) -> tuple[Array, float]:
        """Where the linear problem has its minimum, and the length of the residual that this removes."""
        if not self.rank:
            return self.x, 0.0
        size = self.misfit or 1.0
        scales = self._scales / size
        matrix, target = self._values[:, None] * self._right, -self._left.T @ self.residuals / size
        limits = ((unknowns.lower - self.x) * scales, (unknowns.upper - self.x) * scales)
        free = target / self._values @ self._right
        if ((limits[0] < free) & (free < limits[1])).all():
            return unknowns.clipped(self.x + free / scales), size * float(lengths(target))
        from scipy import optimize

        step = optimize.lsq_linear(matrix, target, limits, method="bvls")
        sides = [step.active_mask < 0, step.active_mask > 0]
        moved = np.select(sides, [unknowns.lower, unknowns.upper], unknowns.clipped(self.x + step.x / scales))
        return moved, size * float(lengths(matrix @ step.x))

    def restricted(self, positions: np.ndarray) -> Linearized:
        """For `spread` and `is_determined` of quantities that depend on only these unknowns."""
        part = copy(self)
        part.x, part.is_idle, part._scales = (
            self.x[positions],
            self.is_idle[positions],
            self._scales[positions],
        )
        part._right, part._null = self._right[:, positions], self._null[:, positions]
        return part

    def spread(self, gradients: Array) -> Array:
        """S S' is the covariance of quantities with these gradients, if the residuals have variance 1."""
        spread: Array = (gradients / self._scales) @ self._right.T / self._values
        return spread

    def is_determined(self, gradients: Array) -> np.ndarray:
        """Whether each quantity stays put as the parameters move in ways that the data cannot see."""
        scaled = gradients / self._scales
        return ~(lengths(scaled @ self._null.T) > 1e-7 * lengths(scaled))


class Solution(NamedTuple):
    at: Linearized
    remaining: float  # The length of the residual that a further step promises to remove.


def _descend(
    factor_at: Callable[[Array], Array],
    start: Linearized,
    unknowns: Unknowns,
    tolerance: float,
    patience: int,
) -> Array:
    from scipy import optimize  # It takes as long to load as a plate of curves to fit.

    # In these units the solver's tolerances mean the same for data of any size.
    units, size = np.where(start.x == 0, 1.0, abs(start.x)), start.misfit
    result = optimize.least_squares(
        lambda u: factor_at(u * units)[:, -1] / size,
        start.x / units,
        lambda u: factor_at(u * units)[:, :-1] * units / size,
        bounds=(unknowns.lower / units, unknowns.upper / units),
        x_scale="jac",
        ftol=tolerance,
        xtol=1e-15,
        gtol=None,
        max_nfev=patience,
    )
    return unknowns.clipped(result.x * units)


def _off_the_bounds(factor_at: Callable[[Array], Array], at: Linearized, unknowns: Unknowns) -> Linearized:
    """SciPy would start a hair inside a bound, where an amplitude near 0 makes other slopes misleading."""
    aim = np.where(unknowns.is_at_bound(at.x), at.gauss_newton(unknowns)[0], at.x)
    for share in 0.25 ** np.arange(8):
        if lengths((factor := factor_at(x := at.x + share * (aim - at.x)))[:, -1]) < at.misfit:
            return Linearized(x, factor)
    return at


def _close_in(
    factor_at: Callable[[Array], Array], at: Linearized, unknowns: Unknowns, noise: float
) -> Solution:
    """The rss goes flat at half the digits. Gauss-Newton steps, while they shrink, win the rest."""
    x, remaining = at.gauss_newton(unknowns)
    for _ in range(_MOST_CLOSING_STEPS):
        meets_bound = (unknowns.is_at_bound(x) & (x != at.x)).any()
        is_negligible = (abs(x - at.x) <= 1e-12 * abs(x)).all()
        if (is_negligible and not meets_bound) or not np.isfinite(factor := factor_at(x)).all():
            break
        there = Linearized(x, factor)
        further, left = there.gauss_newton(unknowns)
        is_worse = there.misfit > at.misfit * (1 + 1e-12) + noise or there.rank < at.rank
        if is_worse or (left >= remaining and not meets_bound):
            break
        at, x, remaining = there, further, left
    return Solution(at, remaining)


def solve(
    evaluate: Callable[[Array], Array], unknowns: Unknowns, start: Array, noise: float, patience: int
) -> Solution | None:
    """The local minimum, or None if the model is not finite at the start.

    `evaluate(x)` is the triangle of [J r], `noise` is the rounding in r, and `patience` is the most
    evaluations for one descent.
    """
    known: dict[bytes, Array] = {}

    def factor_at(x: Array) -> Array:
        if x.tobytes() not in known:
            if len(known) > 8:
                del known[next(iter(known))]
            factor = evaluate(x)
            # An infinite residual makes the solver step back, as it must from a slope that is not finite.
            known[x.tobytes()] = factor if np.isfinite(factor).all() else np.full_like(factor, np.inf)
        return known[x.tobytes()]

    if not np.isfinite(factor_at(start)).all():
        return None
    at = Linearized(start, factor_at(start))
    if unknowns.is_at_bound(start).any():
        at = _off_the_bounds(factor_at, at, unknowns)
    # A loose tolerance saves passes over the data. The tight one is for when the closing steps fail.
    for tolerance in (1e-8, 1e-15, 1e-15):
        if patience and at.gauss_newton(unknowns)[1] > _CLOSE * at.misfit + noise:
            try:
                x = _descend(factor_at, at, unknowns, tolerance, patience)
                at = Linearized(x, factor_at(x))
            except ValueError:  # SciPy moves a start off its bound, and the model may be undefined there.
                pass
        at, remaining = _close_in(factor_at, at, unknowns, noise)
        if remaining <= _CLOSE * at.misfit + noise:
            break
    return Solution(at, remaining)
