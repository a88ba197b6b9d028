"""exp(x) = 2^k exp(r), where k is whole and r = x - k ln(2) is small enough for a polynomial."""

from __future__ import annotations

import math

from revdiff.native.elementary.arithmetic import (
    ROUNDER,
    Pair,
    at_least,
    at_most,
    fused,
    polynomial,
    with_sign_of,
)
from revdiff.native.elementary.coefficients import EXP, LN2
from revdiff.native.elementary.scaling import power_of_two, scale
from revdiff.native.ir.registers import Register, select

SATURATED = 1000.0  # Beyond ± this, exp is infinite or zero with room to spare.


def _doublings(x: Register) -> tuple[Register, Register]:
    """k, and x less k times the leading part of ln(2), which is exact."""
    k = fused(x, 1 / math.log(2), ROUNDER) - ROUNDER
    return k, fused(k, -LN2[0], x)


def reduce(x: Register) -> tuple[Register, Register]:
    """k and r, for |x| up to SATURATED."""
    k, rest = _doublings(x)
    return k, fused(k, -LN2[1], rest)


def exp_parts(x: Pair) -> tuple[Register, Register]:
    """k and p with exp(x) = 2^k (1 + p), for |x| up to SATURATED."""
    k, rest = _doublings(x.high)
    low = fused(k, -LN2[1], x.low)
    r = rest + low
    return k, rest + fused(r * r, polynomial(r, EXP), low)


def exp(x: Register) -> Register:
    k, r = reduce(at_most(at_least(x, -SATURATED), SATURATED))
    return scale(fused(r, fused(r, polynomial(r, EXP), 1), 1), k)


def expm1(x: Register) -> Register:
    k, r = reduce(at_most(at_least(x, -SATURATED), SATURATED))
    # 2^k (1 + p) - 1 = 2^k (p + (1 - 2^-k)), and the inner difference is exact whenever it matters.
    result = scale(fused(r * r, polynomial(r, EXP), r) + (1 - power_of_two(at_most(k, 64), -1)), k)
    return with_sign_of(x, select(x < -40, -1, result))
