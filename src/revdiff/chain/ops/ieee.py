"""Float functions that give NaN or infinity where Python's own raise."""

from __future__ import annotations

import math
from collections.abc import Callable
from math import copysign, inf, nan

OnFloats = Callable[..., float]


def total(function: OnFloats, on_error: OnFloats = lambda x: nan) -> Callable[[float], float]:
    """`function`, with `on_error` giving its value at poles, on overflow and outside its domain."""

    def evaluate(x: float) -> float:
        try:
            return function(x)
        except (ValueError, OverflowError):
            return on_error(x)

    return evaluate


def logarithm(function: OnFloats, pole: float = 0.0) -> OnFloats:
    return total(function, lambda x: -inf if x == pole else nan)


def rounding(function: Callable[[float], int]) -> OnFloats:
    return total(lambda x: copysign(function(x), x), lambda x: x)


def divide(x: float, y: float) -> float:
    try:
        return x / y
    except ZeroDivisionError:
        return x * copysign(inf, y)


def power(x: float, y: float) -> float:
    if y == 2:
        return x * x
    try:
        return math.pow(x, y)
    except (ValueError, OverflowError):
        if x < 0 and y % 1:
            return nan
        return copysign(inf, x) if y % 2 == 1 else inf


def cube_root(x: float) -> float:
    """The C library's can miss whole roots, so one Newton step follows it."""
    root = math.cbrt(x)
    return root - (root - x / (root * root)) / 3 if root and math.isfinite(root) else root


def modulo(x: float, y: float) -> float:
    return x % y if y else nan


def gamma_on_error(x: float) -> float:
    return nan if x <= -1 else copysign(inf, x)


def log_gamma(x: float) -> float:
    """Python's `lgamma` loses all relative accuracy near its roots at 1 and 2."""
    if not 0.5 < x < 2.5:
        return math.lgamma(x)
    # ln Γ(2 + t) = (1 - γ)t + Σ (ζ(k) - 1)(-t)^k / k, and ln Γ(1 + t) is that less ln(1 + t).
    from revdiff.chain.ops.series import log_gamma_near_two

    return log_gamma_near_two(x - 2) if x >= 1.5 else log_gamma_near_two(x - 1) - math.log1p(x - 1)
