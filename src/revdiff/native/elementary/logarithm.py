"""ln(x) = e ln(2) + ln(1 + f), where x = 2^e (1 + f) and f is small.

With u = f/(1 + f/2), ln(1 + f) = 2 atanh(u/2) = u + u³/12 + u⁵/80 + …, which needs a third of the terms
that a series in f would.
"""

from __future__ import annotations

import math

from revdiff.native.elementary.arithmetic import (
    Pair,
    exact_product,
    fused,
    ordered_sum,
    polynomial,
    residual,
    with_sign_of,
)
from revdiff.native.elementary.coefficients import LN, LN2, LOG10_2
from revdiff.native.elementary.scaling import decompose, power_of_two
from revdiff.native.ir.registers import Register, select


class _Series:
    """The start of ln(1 + f), common to both precisions so that a formula with ln and pow has it once."""

    def __init__(self, f: Register) -> None:
        self.half_f = f * 0.5
        self.inverse = 1 / fused(f, 0.5, 1)
        self.u = f * self.inverse
        self.square = self.u * self.u
        self.tail = polynomial(self.square, LN[1:])


def _ln_near_one(f: Register) -> Register:
    series = _Series(f)
    # u = f - u f/2 leads with the exact f, so that u's rounding only touches smaller terms.
    cubic = fused(series.square, series.tail, 1 / 12)
    return fused(series.u, fused(series.square, cubic, -series.half_f), f)


def _plus_multiple(small: Register, exponent: Register, constant: tuple[float, float]) -> Register:
    return fused(exponent, constant[0], fused(exponent, constant[1], small))


def _parts(x: Register) -> tuple[Register, Register]:
    """e and ln(1 + f). e alone carries the infinite and NaN results."""
    mantissa, exponent = decompose(x)
    return select(x < 0, math.nan, exponent), _ln_near_one(mantissa - 1)


def ln(x: Register) -> Register:
    exponent, small = _parts(x)
    return _plus_multiple(small, exponent, LN2)


def log2(x: Register) -> Register:
    exponent, small = _parts(x)
    return fused(small, math.log2(math.e), exponent)


def log10(x: Register) -> Register:
    exponent, small = _parts(x)
    return _plus_multiple(small * math.log10(math.e), exponent, LOG10_2)


def log1p(x: Register) -> Register:
    total = x + 1
    mantissa, exponent = decompose(total)
    lost = select(abs(exponent) < 64, (x - (total - 1)) * power_of_two(exponent, -1), 0)
    result = _plus_multiple(_ln_near_one((mantissa - 1) + lost), exponent, LN2)
    return select(x < -1, math.nan, with_sign_of(x, result))


def precise_ln(x: Register) -> Pair:
    """ln|x| to 63 bits, for finite x other than 0. exp magnifies its error up to 745 times."""
    mantissa, exponent = decompose(x)
    f = mantissa - 1
    series = _Series(f)
    u = series.u
    u_low = residual(f - u, u, series.half_f) * series.inverse

    square = exact_product(u, u)
    cube = exact_product(square.high, u)
    cubic = exact_product(cube.high, 1 / 12)
    low = fused(fused(square.low, u, cube.low), 1 / 12, cubic.low)
    low = fused(u_low, polynomial(square.high, (1, 1 / 4, 1 / 16)), low)  # The series' slope at u.
    low = fused(cube.high, fused(square.high, series.tail, LN[0]), low)

    first = ordered_sum(exponent * LN2[0], u)
    second = ordered_sum(first.high, cubic.high)
    return ordered_sum(second.high, fused(exponent, LN2[1], first.low + second.low) + low)
