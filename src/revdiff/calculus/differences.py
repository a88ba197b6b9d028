"""Finite differences: an estimate of a slope that shares nothing with the rules it is to check."""

from __future__ import annotations

import math
from collections.abc import Callable
from itertools import pairwise

_ROUNDING = 2.0**-52


def finite_difference(
    function: Callable[[float], float], x: float, rounding: float = 0.0
) -> tuple[float, float]:
    """The slope at x, and a bound on that estimate's error, which is infinite if there is no estimate.

    Central differences over shrinking steps are extrapolated to a step of 0 (Richardson). Large steps
    err by truncation and small ones by rounding, so the best is where neighbouring steps agree best.
    `rounding` is the error in a value, if cancellation makes that more than its last digit.
    """
    slopes, noises = [], []
    step = max(abs(x), 1.0) / 23  # No round fraction of a likely period.
    while step > max(64 * math.ulp(x), 1e-40 if x else 1e-20):
        above, below = function(x + step), function(x - step)
        slopes.append((above - below) / ((x + step) - (x - step)))
        noises.append((rounding + _ROUNDING * (abs(above) + abs(below))) / step)
        step /= 4
    refined = [(16 * fine - coarse) / 15 for coarse, fine in pairwise(slopes)]
    best, least = math.nan, math.inf
    for before, slope, after, noise in zip(refined, refined[1:], refined[2:], noises[3:], strict=False):
        error = abs(slope - before) + abs(slope - after) + 4 * noise
        # A later estimate also wins if it shows that the steps so far were too long to see the slope.
        if error < least or (error < 1e-4 * abs(slope) and abs(slope - best) > 10 * (error + least)):
            best, least = slope, error
    return best, least
