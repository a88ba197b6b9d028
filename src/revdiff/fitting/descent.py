"""Going downhill: L-BFGS-B for bounds or many unknowns, then Newton's method, and a simplex for kinks."""

from __future__ import annotations

import math
from contextlib import suppress

import numpy as np
from scipy import linalg, optimize

from revdiff.data.rows import Array
from revdiff.fitting.landscape import FEW_UNKNOWNS, Landscape, finite
from revdiff.fitting.trust_region import trust_region_descent

_MOST_CLOSING_STEPS = 100


class _Halt(Exception):
    """Ends one of SciPy's solvers from inside."""


def _run(land: Landscape, x: Array, method: str, **options: float) -> Array:
    """One of SciPy's solvers, in units that make each unknown about 1. Gives the lowest point that it saw."""
    units, limits = land.units(x), land.unknowns
    lowest, best = land.value(x), x

    def value(u: Array) -> float:
        nonlocal lowest, best
        if (height := land.value(moved := limits.clipped(u * units))) < lowest:
            lowest, best = height, moved
            if land.has_run_away(moved):
                raise _Halt
        if land.is_out_of_work:
            raise _Halt
        return height

    def slope(u: Array) -> Array:
        return finite(land.gradient(limits.clipped(u * units)) * units)

    with suppress(_Halt):
        optimize.minimize(
            value,
            x / units,
            method=method,
            jac=None if method == "Nelder-Mead" else slope,
            bounds=optimize.Bounds(limits.lower / units, limits.upper / units),
            options=options,
        )
    # Scaling may have left a rounding error's distance to a bound.
    for bound in (limits.lower, limits.upper):
        best = np.where(abs(best - bound) <= 4 * np.spacing(abs(bound)), bound, best)
    return best


def quasi_newton_descent(land: Landscape, x: Array, evaluations: int = 15_000) -> Array:
    return _run(land, x, "L-BFGS-B", ftol=1e-15, gtol=0, maxfun=min(200 * len(x), evaluations))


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
    if len(x) > FEW_UNKNOWNS or np.isfinite([land.unknowns.lower, land.unknowns.upper]).any():
        x = quasi_newton_descent(land, x)
    x = trust_region_descent(land, x)
    # The value goes flat at half the digits. Newton steps, while they shrink, win the rest.
    moved, promise = newton_step(land, x)
    for _ in range(_MOST_CLOSING_STEPS):
        further, left = newton_step(land, moved)
        if not left < promise or land.is_out_of_work or land.value(moved) > land.value(x) + land.noise(x):
            break
        x, moved, promise = moved, further, left
    if land.has_kinks and len(x) <= FEW_UNKNOWNS:  # Slopes stall a solver at a kink.
        other = _run(
            land, x, "Nelder-Mead", xatol=1e-15, fatol=math.inf, maxfev=1000 * len(x), adaptive=len(x) > 2
        )
        x = other if land.value(other) < land.value(x) - 1e-15 * abs(land.value(x)) else x
    tidy = np.where(abs(x) < 1e-15 * land.units(x), 0.0, x)
    return tidy if land.value(tidy) <= land.value(x) else x
