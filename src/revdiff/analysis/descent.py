"""Going downhill: SciPy's solvers on the exact gradient and Hessian, then Newton steps."""

from __future__ import annotations

import math
from contextlib import suppress

import numpy as np
from scipy import linalg, optimize

from revdiff.analysis.landscape import RUNAWAY, Landscape
from revdiff.analysis.rows import Array

_MOST_ITERATIONS, _MOST_CLOSING_STEPS = 2000, 100
FEW_UNKNOWNS = 30


def _run(land: Landscape, x: Array, method: str, free: np.ndarray, **options: float) -> Array:
    """One of SciPy's solvers, in units that make each unknown about 1. Gives the lowest point that it saw."""
    units, limits = land.units(x)[free], land.unknowns
    lowest, best = land.value(x), x

    def placed(u: Array) -> Array:
        moved = x.copy()
        moved[free] = u * units
        return moved if method == "trust-exact" else limits.clipped(moved)

    def value(u: Array) -> float:
        nonlocal lowest, best
        if (height := land.value(moved := placed(u))) < lowest:
            lowest, best = height, moved
            if land.has_run_away(moved):
                raise OverflowError
        return height

    def finite(array: Array) -> Array:
        return np.where(np.isfinite(array), array, 0.0)

    needs = {
        "jac": lambda u: finite(land.gradient(placed(u))[free] * units),
        "hess": lambda u: finite(land.hessian(placed(u))[np.ix_(free, free)] * np.outer(units, units)),
        "bounds": optimize.Bounds(limits.lower[free] / units, limits.upper[free] / units),
    }
    used = {"trust-exact": ("jac", "hess"), "L-BFGS-B": ("jac", "bounds"), "Nelder-Mead": ("bounds",)}[method]
    # Where the Hessian and the gradient both vanish, trust-exact fails in these ways.
    with suppress(OverflowError, ValueError, UnboundLocalError):
        optimize.minimize(
            value, x[free] / units, method=method, options=options, **{k: needs[k] for k in used}
        )
    # Scaling may have left a rounding error's distance to a bound.
    for bound in (limits.lower, limits.upper):
        best = np.where(abs(best - bound) <= 4 * np.spacing(abs(bound)), bound, best)
    return best


def newton_step(land: Landscape, x: Array) -> tuple[Array, float]:
    """The next point, and twice the fall that it promises: infinite unless the surface curves up."""
    free, moved = land.free(x), x.copy()
    slope = land.gradient(x)[free]
    try:
        step = linalg.cho_solve(linalg.cho_factor(land.hessian(x)[np.ix_(free, free)]), slope)
    except ValueError:
        return x, math.inf
    moved[free] -= step
    return land.unknowns.clipped(moved), float(slope @ step)


def descend(land: Landscape, x: Array) -> Array:
    everything, limits = np.ones(len(x), dtype=bool), land.unknowns
    if len(x) > FEW_UNKNOWNS or np.isfinite([limits.lower, limits.upper]).any():
        x = _run(land, x, "L-BFGS-B", everything, ftol=1e-15, gtol=0, maxiter=15_000)
    # An unknown that makes no difference stays where the user put it.
    if (free := land.free(x) & ((land.gradient(x) != 0) | land.hessian(x).any(axis=0))).any():
        radii = {"initial_trust_radius": 0.25, "max_trust_radius": RUNAWAY}
        x = _run(land, x, "trust-exact", free, gtol=1e-300, maxiter=_MOST_ITERATIONS, **radii)
    # The value goes flat at half the digits. Newton steps, while they shrink, win the rest.
    moved, promise = newton_step(land, x)
    for _ in range(_MOST_CLOSING_STEPS):
        further, left = newton_step(land, moved)
        if not left < promise or land.value(moved) > land.value(x) + land.noise(x):
            break
        x, moved, promise = moved, further, left
    if land.has_kinks and len(x) <= FEW_UNKNOWNS:  # Slopes stall a solver at a kink.
        other = _run(
            land,
            x,
            "Nelder-Mead",
            everything,
            xatol=1e-15,
            fatol=math.inf,
            maxfev=1000 * len(x),
            adaptive=len(x) > 2,
        )
        x = other if land.value(other) < land.value(x) - 1e-15 * abs(land.value(x)) else x
    tidy = np.where(abs(x) < 1e-15 * land.units(x), 0.0, x)
    return tidy if land.value(tidy) <= land.value(x) else x
