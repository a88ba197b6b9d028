"""The hyperbolic functions and their inverses, arranged so that nothing cancels near zero."""

from __future__ import annotations

import math

from revdiff.native.elementary.arithmetic import at_most, fused, polynomial, sqrt, with_sign_of
from revdiff.native.elementary.coefficients import EXP
from revdiff.native.elementary.exponential import SATURATED, expm1, reduce
from revdiff.native.elementary.logarithm import log1p
from revdiff.native.elementary.scaling import power_of_two, scale
from revdiff.native.ir.registers import Register, select

_TOO_LARGE_TO_SQUARE = 2.0**500


def _half_sum(x: Register, sign: int) -> Register:
    """(exp|x| + sign * exp(-|x|))/2, with no division.

    exp(±r) = cosh(r) ± sinh(r), and those are the even and odd terms of exp's own polynomial.
    """
    k, r = reduce(at_most(abs(x), SATURATED))
    square = r * r
    cosh_less_one = square * polynomial(square, EXP[::2])
    sinh_r = fused(r * square, polynomial(square, EXP[1::2]), r)
    decay = power_of_two(at_most(k, 64), -2)
    even, odd = fused(decay, sign, 1), fused(decay, -sign, 1)
    return scale(even + fused(odd, sinh_r, even * cosh_less_one), k - 1)


def sinh(x: Register) -> Register:
    return with_sign_of(x, _half_sum(x, -1))


def cosh(x: Register) -> Register:
    return _half_sum(x, 1)


def tanh(x: Register) -> Register:
    change = expm1(at_most(abs(x), 20) * 2)
    return with_sign_of(x, change / (change + 2))


def _ln_of_root_sum(x: Register, sum_less_one: Register) -> Register:
    """ln(x + sqrt(x² ± 1)), given its argument less 1. For large x that is ln(x) + ln(2)."""
    large = x > _TOO_LARGE_TO_SQUARE
    return log1p(select(large, x, sum_less_one)) + select(large, math.log(2), 0.0)


def asinh(x: Register) -> Register:
    return with_sign_of(x, _ln_of_root_sum(abs(x), abs(x) + x * x / (1 + sqrt(fused(x, x, 1)))))


def acosh(x: Register) -> Register:
    above = x - 1
    return select(x < 1, math.nan, _ln_of_root_sum(x, above + sqrt(fused(above, above, above + above))))


def atanh(x: Register) -> Register:
    size = abs(x)
    return with_sign_of(x, 0.5 * log1p((size + size) / (1 - size)))
