"""What the elementary functions are built from: polynomials, exact sums and products, and rare paths."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from revdiff.native.ir.registers import Operand, Register, select

SIGN_BIT = -(2**63)
FRACTION_BITS = 52
EXPONENT_BIAS = 1023
SMALLEST_NORMAL = 2.0**-1022

# Adding this rounds a smaller number to a whole one, which the sum's low bits then hold as an integer.
ROUNDER = 1.5 * 2.0**52


class Pair(NamedTuple):
    """A number held to about twice the precision of a double, as the sum of two."""

    high: Register
    low: Register


def fused(a: Register, b: Operand, c: Operand) -> Register:
    """a*b + c, rounded once where the processor can and twice where it cannot."""
    return a.intrinsic("fmuladd", b, c)


def sqrt(x: Register) -> Register:
    return x.intrinsic("sqrt")


def with_sign_of(sign: Register, magnitude: Operand) -> Register:
    return sign.like(magnitude).intrinsic("copysign", sign)


def is_negative(x: Register) -> Register:
    """Unlike x < 0, this holds for -0."""
    return x.as_bits() < 0


def is_finite_nonzero(x: Register) -> Register:
    return (abs(x) > 0) & (abs(x) < math.inf)


def at_most(x: Register, limit: float) -> Register:
    """NaN stays NaN."""
    return select(x > limit, limit, x)


def at_least(x: Register, limit: float) -> Register:
    """NaN stays NaN."""
    return select(x < limit, limit, x)


def polynomial(x: Register, coefficients: Sequence[float]) -> Register:
    """Horner's rule, with the lowest power's coefficient first."""
    constant, *rest = coefficients
    if not rest:
        return x.like(constant)
    if len(rest) < 8:
        return fused(x, polynomial(x, rest), constant)
    # Even and odd powers make two chains that the processor can run side by side.
    return fused(x, fused(x, polynomial(x * x, rest[1::2]), polynomial(x * x, rest[::2])), constant)


def ordered_sum(larger: Register, smaller: Operand) -> Pair:
    """The exact sum, given which term is larger in magnitude (Dekker)."""
    high = larger + smaller
    return Pair(high, (larger - high) + smaller)


def exact_sum(a: Register, b: Register) -> Pair:
    """The exact sum of any two terms (Knuth)."""
    high = a + b
    from_b = high - a
    return Pair(high, (a - (high - from_b)) + (b - from_b))


def _halves(x: Register) -> Pair:
    """Two parts of 26 bits, whose products are exact."""
    high = ((x.as_bits() + 2**26) & -(2**27)).as_double()
    return Pair(high, x - high)


def exact_product(a: Register, b: Operand) -> Pair:
    high = a * b
    if a.function.module.target.has_fma:
        return Pair(high, a.intrinsic("fma", b, -high))
    (a_high, a_low), (b_high, b_low) = _halves(a), _halves(a.like(b))
    return Pair(high, -(high - a_high * b_high - a_high * b_low - a_low * b_high - a_low * b_low))


def residual(target: Operand, a: Register, b: Operand) -> Register:
    """target - a*b without rounding the product, for when the two nearly cancel."""
    if a.function.module.target.has_fma:
        return (-a).intrinsic("fma", b, target)
    high, low = exact_product(-a, b)
    return (high + target) + low


def patched(
    usual: Register, unusual: Register, repair: Callable[..., Register], *arguments: Register
) -> Register:
    """`usual`, but `repair(*arguments)` in the `unusual` lanes. The repair is kept off the common path."""
    function = usual.function

    def repaired() -> list[Register]:
        return [select(unusual, function.outlined(repair, *arguments), usual)]

    key = (repair, *map(str, (usual, *arguments)))
    return function.once(key, lambda: function.either(unusual.any(), repaired, lambda: [usual], rare=True))[0]
