"""x^y = exp(y ln(x)), and the shortcuts for exponents that are known when compiling."""

from __future__ import annotations

import math
from collections.abc import Callable

from revdiff.native.elementary.arithmetic import (
    Pair,
    exact_product,
    fused,
    is_finite_nonzero,
    is_negative,
    patched,
    residual,
    sqrt,
)
from revdiff.native.elementary.exponential import SATURATED, exp_parts
from revdiff.native.elementary.logarithm import precise_ln
from revdiff.native.elementary.rounding import is_odd, is_whole
from revdiff.native.elementary.scaling import scale
from revdiff.native.values import Value, select


def _special_power(x: Value, y: Value, logarithm: Value, magnitude: Value) -> Value:
    """The rules of C99, given |x|^y for wherever its logarithm is in range."""
    limit = select((abs(x) > 1) ^ (y > 0), 0.0, math.inf)
    limit = select(x.is_nan() | y.is_nan(), math.nan, select(abs(x).equals(1), 1, limit))
    result = select(abs(logarithm) < SATURATED, magnitude, limit)
    result = select(is_negative(x) & is_odd(y), -result, result)
    result = select((x < 0) & (x > -math.inf) & ~is_whole(y), math.nan, result)
    return select(x.equals(1) | y.equals(0), 1, result)


def power(x: Value, y: Value) -> Value:
    ln_x = precise_ln(x)
    logarithm, low = exact_product(y, ln_x.high)
    k, p = exp_parts(Pair(logarithm, fused(y, ln_x.low, low)))
    magnitude = scale(p + 1, k)
    ordinary = (x > 0) & (abs(logarithm) < SATURATED)
    result = patched(magnitude, ~ordinary, _special_power, x, y, logarithm, magnitude)
    return select(y.equals(2), x * x, result)


def _square(x: Value) -> Value:
    return x * x


def _cube(x: Value) -> Value:
    return x * x * x


# Each stays within 4 ULP, and no step leaves the range of doubles unless the result does.
_PLAIN_POWERS: dict[float, Callable[[Value], Value]] = {
    0: lambda x: x.like(1),
    1: lambda x: x,
    2: _square,
    3: _cube,
    4: lambda x: _square(x * x),
    5: lambda x: _square(x * x) * x,
    6: lambda x: _square(_cube(x)),
    -1: lambda x: 1 / x,
    -2: lambda x: _square(1 / x),
    -3: lambda x: _cube(1 / x),
    -4: lambda x: _square(1 / (x * x)),
    0.5: sqrt,
    1.5: lambda x: x * sqrt(x),
    2.5: lambda x: x * x * sqrt(x),
    3.5: lambda x: _cube(x) * sqrt(x),
    -0.5: lambda x: 1 / sqrt(x),
    -1.5: lambda x: (1 / x) * sqrt(1 / x),
    -2.5: lambda x: sqrt(1 / x) / (x * x),
}

_LONGEST_CHAIN = 64


def _times(a: Value | Pair, b: Value | Pair) -> Pair:
    a_high, b_high = (factor.high if isinstance(factor, Pair) else factor for factor in (a, b))
    high, low = exact_product(a_high, b_high)
    for factor, other in ((a, b_high), (b, a_high)):
        if isinstance(factor, Pair):
            low = fused(factor.low, other, low)
    return Pair(high, low)


def _by_squaring(base: Value | Pair, count: int) -> Value | Pair:
    if count == 1:
        return base
    half = _by_squaring(base, count // 2)
    return _times(_times(half, half), base) if count % 2 else _times(half, half)


def _compensated_power(x: Value, exponent: float) -> Value:
    """Longer chains of products would pile up roundings, so these carry their errors along."""
    base: Value | Pair = x
    if exponent < 0:
        base = Pair(1 / x, residual(1, 1 / x, x) * (1 / x))
    count, fraction = divmod(abs(exponent), 1)
    result = _by_squaring(base, int(count))
    high, low = _times(result, sqrt(x if exponent > 0 else 1 / x)) if fraction else _as_pair(result)
    return select(is_finite_nonzero(high) & ~low.is_nan(), high + low, high)


def _as_pair(x: Value | Pair) -> Pair:
    return x if isinstance(x, Pair) else Pair(x, x.like(0))


def constant_power(x: Value, exponent: float) -> Value:
    if not (abs(exponent) <= _LONGEST_CHAIN and exponent % 0.5 == 0):
        return power(x, x.like(exponent))
    if exponent % 1:
        x = select(x.equals(-math.inf), math.inf, x + 0.0)  # Unlike sqrt, pow drops the sign of -inf and -0.
    return _PLAIN_POWERS[exponent](x) if exponent in _PLAIN_POWERS else _compensated_power(x, exponent)
