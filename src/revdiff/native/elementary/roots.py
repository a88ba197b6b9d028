"""The cube root, and the root of a sum of squares."""

from __future__ import annotations

import math

from revdiff.native.elementary.arithmetic import (
    ROUNDER,
    fused,
    is_finite_nonzero,
    patched,
    polynomial,
    residual,
    sqrt,
    with_sign_of,
)
from revdiff.native.elementary.coefficients import INVERSE_CBRT
from revdiff.native.elementary.scaling import decompose, power_of_two
from revdiff.native.ir.registers import Register, select

# The parabola through 2^(-j/3) at j = -1, 0 and 1.
_INVERSE_CBRT_OF_TWO_TO_THE = (1, -math.sinh(math.log(2) / 3), math.cosh(math.log(2) / 3) - 1)


def cbrt(x: Register) -> Register:
    mantissa, exponent = decompose(x)
    third = fused(exponent, 1 / 3, ROUNDER) - ROUNDER
    left_over = fused(third, -3, exponent)
    cube = mantissa * power_of_two(left_over)
    # Starting from the inverse root, good to half the digits, lets Newton's step do without a division.
    inverse = polynomial(mantissa - 1, INVERSE_CBRT) * polynomial(left_over, _INVERSE_CBRT_OF_TWO_TO_THE)
    inverse_square = inverse * inverse
    root = cube * inverse_square
    root = fused(residual(cube, root * root, root), inverse_square * (1 / 3), root)
    return select(is_finite_nonzero(x), with_sign_of(x, root * power_of_two(third)), x)


def _sum_of_squares(x: Register, y: Register) -> Register:
    return x * x + y * y  # Not fused, which would make hypot(x, y) differ from hypot(y, x).


def _rescaled_hypot(x: Register, y: Register) -> Register:
    factor = select(_sum_of_squares(x, y) > 1, 2.0**-600, 2.0**600)
    result = sqrt(_sum_of_squares(x * factor, y * factor)) / factor
    return select(abs(x).equals(math.inf) | abs(y).equals(math.inf), math.inf, result)


def hypot(x: Register, y: Register) -> Register:
    total = _sum_of_squares(x, y)
    return patched(sqrt(total), ~((total > 2.0**-960) & (total < math.inf)), _rescaled_hypot, x, y)
