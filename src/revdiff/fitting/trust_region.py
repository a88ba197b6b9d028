"""Newton's method in a trust region, with steps that bend to follow a curved valley.

The region is a box along the axes of curvature, so each axis has its own step in closed form. The usual
ball needs an inner iteration, which SciPy before 1.17 never ends if the Hessian is singular.
"""

from __future__ import annotations

import numpy as np

from revdiff.data.rows import Array
from revdiff.fitting.landscape import RUNAWAY, Landscape, finite

_MOST_STEPS, _MOST_CORRECTIONS = 1000, 8
_FIRST_RADIUS = 0.25
_ROUNDING = float(np.finfo(float).eps)


class _Quadratic:
    """The slope and curvature along each axis of curvature at `x`, in units that make an unknown about 1."""

    def __init__(self, land: Landscape, x: Array, units: Array) -> None:
        gradient, hessian = finite(land.gradient(x) * units), finite(land.hessian(x) * np.outer(units, units))
        # An unknown that makes no difference stays where the user put it.
        free = land.free(x) & ((gradient != 0) | hessian.any(axis=0))
        self.curvatures, axes = np.linalg.eigh(hessian[np.ix_(free, free)])
        self.slopes = gradient[free] @ axes
        self._axes = np.zeros((len(x), len(axes)))
        self._axes[free] = axes * units[free, None]
        self._x, self._unknowns = x, land.unknowns

    def step(self, radius: float) -> Array:
        """To the lowest point in the box: Newton's step along an axis that curves up, else to the wall."""
        slopes, curvatures = self.slopes, self.curvatures
        lengths = np.where(curvatures > 0, np.minimum(abs(slopes / curvatures), radius), radius)
        is_level = (abs(slopes) <= _ROUNDING * abs(slopes).max(initial=0)) & (
            curvatures >= -_ROUNDING * abs(curvatures).max(initial=0)
        )
        return np.where(is_level, 0.0, np.where(slopes > 0, -lengths, lengths))

    def fall(self, step: Array) -> float:
        return -float(step @ (self.slopes + self.curvatures * step / 2))

    def moved(self, step: Array) -> Array:
        return self._unknowns.clipped(self._x + self._axes @ step)


def _back_to_the_floor(land: Landscape, x: Array, units: Array, reach: float) -> Array:
    """A straight step climbs the side of a curved valley. Newton's steps across the valley undo that."""
    height = land.value(x)
    for _ in range(_MOST_CORRECTIONS):
        if not np.isfinite(height) or land.is_out_of_work:
            break
        near = _Quadratic(land, x, units)
        step = near.step(reach)
        moved = near.moved(np.where(abs(step) < reach, step, 0.0))
        if not (lower := land.value(moved)) < height:
            break
        x, height = moved, lower
    return x


def trust_region_descent(land: Landscape, x: Array) -> Array:
    units, radius, height = land.units(x), _FIRST_RADIUS, land.value(x)
    near = _Quadratic(land, x, units)
    for _ in range(_MOST_STEPS):
        step = near.step(radius)
        promise, length = near.fall(step), abs(step).max(initial=0)
        if not height - promise < height or land.is_out_of_work:
            break
        if ((moved := near.moved(step)) == x).all():
            break
        if height - (lower := land.value(moved)) < 0.75 * promise:
            lower = land.value(moved := _back_to_the_floor(land, moved, units, length / 2))
        if height - lower < 0.25 * promise:
            radius = length / 4
        elif height - lower > 0.75 * promise:
            radius = min(max(radius, 2 * length), RUNAWAY)
        if lower < height:
            x, height = moved, lower
            if land.has_run_away(x):
                break
            near = _Quadratic(land, x, units)
    return x
