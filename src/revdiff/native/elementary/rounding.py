"""Whole parts and remainders. All are exact."""

from __future__ import annotations

import math

from revdiff.native.elementary.arithmetic import patched, residual, with_sign_of
from revdiff.native.elementary.scaling import decompose, scale
from revdiff.native.ir.registers import Register, select

_ALL_WHOLE = 2.0**52  # No double from here up has a fraction.


def _has_rounding_instructions(x: Register) -> bool:
    target = x.function.module.target
    return not target.is_x86 or target.has("sse4.1")


def nearest(x: Register) -> Register:
    """Halves go to the even neighbour."""
    if _has_rounding_instructions(x):
        return x.intrinsic("roundeven")
    return select(abs(x) < _ALL_WHOLE, with_sign_of(x, (abs(x) + _ALL_WHOLE) - _ALL_WHOLE), x)


def floor(x: Register) -> Register:
    if _has_rounding_instructions(x):
        return x.intrinsic("floor")
    return select(nearest(x) > x, nearest(x) - 1, nearest(x))


def ceil(x: Register) -> Register:
    return x.intrinsic("ceil") if _has_rounding_instructions(x) else -floor(-x)


def is_whole(x: Register) -> Register:
    """Infinities count as whole, and as even."""
    return nearest(x).equals(x)


def is_odd(x: Register) -> Register:
    return is_whole(x) & ~is_whole(x * 0.5)


def _long_division(dividend: Register, divisor: Register) -> Register:
    """The remainder, one bit of the quotient at a time."""
    function = dividend.function
    rest = function.variable(select((dividend < math.inf) & (divisor > 0), dividend, math.nan))
    mantissa, _ = decompose(divisor)
    with function.repeat(lambda: (rest.get() >= divisor).any()):
        current = rest.get()
        current_mantissa, exponent = decompose(current)
        multiple = scale(mantissa, select(mantissa > current_mantissa, exponent - 1, exponent))
        # The multiple is within a factor of two of what is left, so the difference is exact.
        rest.set(select(current >= divisor, current - multiple, current))
    return rest.get()


def mod(x: Register, y: Register) -> Register:
    """The remainder with the sign of y."""
    dividend, divisor = abs(x), abs(y)
    quotient = floor(dividend / divisor)
    rest = residual(dividend, quotient, divisor)
    rest = select(rest < 0, rest + divisor, rest)  # The division rounded up to a whole number.
    ordinary = (quotient < _ALL_WHOLE) & (dividend + divisor < 2.0**1023)
    rest = patched(rest, ~ordinary, _long_division, dividend, divisor)
    opposite = (x < 0) ^ (y < 0)
    return with_sign_of(y, select(opposite & (rest > 0), divisor - rest, rest))
