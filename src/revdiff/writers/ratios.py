"""Finds the short way to write a float: 1/3 for 0.333…, and 0.3 for 0.30000000000000004."""

from __future__ import annotations

import math
from functools import lru_cache

_LARGEST_DENOMINATOR = 128


def _short(x: float) -> float | None:
    """The number of a few digits that x is, give or take the rounding of a few operations."""
    rounded = float(f"{x:.9g}")
    return rounded if abs(rounded - x) <= 2 * math.ulp(x) else None


@lru_cache(4096)
def as_ratio(x: float) -> tuple[float, float]:
    """A numerator and a denominator, whose quotient is x to within rounding."""
    if not 1e-300 < abs(x) < 1e300 or x.is_integer():
        return x, 1.0
    top, bottom = x.as_integer_ratio()
    if abs(top) < 16 and bottom <= 64:
        return float(top), float(bottom)
    if decimal := _short(x):
        return decimal, 1.0
    for whole in map(float, range(2, _LARGEST_DENOMINATOR)):
        if abs(x) < 1e6 and abs((near := round(x * whole)) / whole - x) <= 2 * math.ulp(x):
            return float(near), whole
    for whole in map(float, range(1, 13)):
        if decimal := _short(whole / abs(x)):
            return math.copysign(whole, x), decimal
    return x, 1.0


def rounded_off(x: float) -> float:
    top, bottom = as_ratio(x)
    return top / bottom


def shortest(x: float) -> str:
    """Digits that read back to exactly x."""
    return repr(x).removesuffix(".0").replace("e+", "e").replace("e-0", "e-")
