"""x^y = exp(y ln(x)), and the shortcuts for exponents that are known when compiling."""

from __future__ import annotations

import math
from collections.abc import Callable

from revdiff.native.elementary.arithmetic import (
    Pair,
    at_least,
    at_most,
    exact_product,
    fused,
    is_negative,
    patched,
    sqrt,
    with_sign_of,
)
from revdiff.native.elementary.exponential import SATURATED, exp_parts
from revdiff.native.elementary.logarithm import precise_ln
from revdiff.native.elementary.rounding import is_odd, is_whole
from revdiff.native.elementary.scaling import WIDEST_SCALE, decompose, scale
from revdiff.native.ir.registers import Register, select


def _special_power(x: Register, y: Register, logarithm: Register, magnitude: Register) -> Register:
    """The rules of C99, given |x|^y for wherever its logarithm is in range."""
    limit = select((abs(x) > 1) ^ (y > 0), 0.0, math.inf)
    result = select(abs(x).equals(1), 1, select(abs(logarithm) < SATURATED, magnitude, limit))
    result = select(is_negative(x) & is_odd(y), -result, result)
    undefined = x.is_nan() | y.is_nan() | ((x < 0) & (x > -math.inf) & ~is_whole(y))
    return select(x.equals(1) | y.equals(0), 1, select(undefined, math.nan, result))


def power(x: Register, y: Register) -> Register:
    ln_x = precise_ln(x)
    logarithm, low = exact_product(y, ln_x.high)
    low = fused(y, ln_x.low, low)
    k, p = exp_parts(Pair(logarithm, low))
    magnitude = scale(p + 1, k)
    # Without a fused multiply-add, the low part overflows for the very largest y.
    ordinary = (x > 0) & (abs(logarithm + low) < SATURATED)
    result = patched(magnitude, ~ordinary, _special_power, x, y, logarithm, magnitude)
    return select(y.equals(2), x * x, result)


def _square(x: Register) -> Register:
    return x * x


def _cube(x: Register) -> Register:
    return x * x * x


# Each stays within 4 ULP, and no step leaves the range of doubles unless the result does.
_PLAIN_POWERS: dict[float, Callable[[Register], Register]] = {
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


def _times(a: Pair, b: Register) -> Pair:
    high, low = exact_product(a.high, b)
    return Pair(high, fused(a.low, b, low))


def _by_squaring(base: Register, count: int) -> Pair:
    """base^count, for count ≥ 2."""
    if count % 2:
        return _times(_by_squaring(base, count - 1), base)
    if count == 2:
        return exact_product(base, base)
    half = _by_squaring(base, count // 2)
    high, low = exact_product(half.high, half.high)
    return Pair(high, fused(half.low, half.high + half.high, low))


def _compensated_power(x: Register, exponent: float) -> Register:
    """Longer chains would pile up roundings and leave the range, so these run on pairs, from the mantissa."""
    count, fraction = divmod(abs(exponent), 1)
    mantissa, doublings = decompose(x)
    high, low = _by_squaring(mantissa, int(count))
    result = (high + low) * sqrt(x) if fraction else high + low
    doublings = at_most(at_least(doublings * math.copysign(count, exponent), -WIDEST_SCALE), WIDEST_SCALE)
    result = scale(result if exponent > 0 else 1 / result, doublings)
    return select(x.is_nan(), x, with_sign_of(x, result) if exponent % 2 == 1 else result)


def constant_power(x: Register, exponent: float) -> Register:
    if not (abs(exponent) <= _LONGEST_CHAIN and exponent % 0.5 == 0):
        return power(x, x.like(exponent))
    if exponent % 1:
        x = select(x.equals(-math.inf), math.inf, x + 0.0)  # Unlike sqrt, pow drops the sign of -inf and -0.
    return _PLAIN_POWERS[exponent](x) if exponent in _PLAIN_POWERS else _compensated_power(x, exponent)
