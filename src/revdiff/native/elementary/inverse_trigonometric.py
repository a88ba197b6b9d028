"""Each function reflects its argument into a short interval, where an odd polynomial serves."""

from __future__ import annotations

from collections.abc import Sequence

from revdiff.native.elementary.arithmetic import fused, is_negative, polynomial, sqrt, with_sign_of
from revdiff.native.elementary.coefficients import ASIN, ATAN, HALF_PI
from revdiff.native.ir.registers import Register, select


def _odd_series(x: Register, square: Register, coefficients: Sequence[float]) -> Register:
    return fused(x * square, polynomial(square, coefficients), x)


def _short_of(quarter_turns: int, angle: Register) -> Register:
    """quarter_turns * π/2 - angle."""
    return quarter_turns * HALF_PI[0] - (angle - quarter_turns * HALF_PI[1])


def _arcsine_or_half_arccosine(x: Register) -> tuple[Register, Register]:
    """Where |x| > 1/2; there acos|x| / 2 = asin(sqrt((1 - |x|)/2)), and elsewhere asin|x|."""
    steep = abs(x) > 0.5
    square = select(steep, fused(abs(x), -0.5, 0.5), x * x)
    return steep, _odd_series(select(steep, sqrt(square), abs(x)), square, ASIN)


def asin(x: Register) -> Register:
    steep, angle = _arcsine_or_half_arccosine(x)
    return with_sign_of(x, select(steep, _short_of(1, angle + angle), angle))


def acos(x: Register) -> Register:
    steep, angle = _arcsine_or_half_arccosine(x)
    near_ends = select(x < 0, _short_of(2, angle + angle), angle + angle)
    return select(steep, near_ends, _short_of(1, with_sign_of(x, angle)))


def _first_quadrant(steep: Register, ratio: Register) -> Register:
    """The angle whose tangent is `ratio`, or where it is steep, whose cotangent is."""
    angle = _odd_series(ratio, ratio * ratio, ATAN)
    return select(steep, _short_of(1, angle), angle)


def atan(x: Register) -> Register:
    steep = abs(x) > 1
    return with_sign_of(x, _first_quadrant(steep, select(steep, 1 / abs(x), abs(x))))


def atan2(y: Register, x: Register) -> Register:
    steep = abs(y) > abs(x)
    ratio = select(steep, abs(x), abs(y)) / select(steep, abs(y), abs(x))
    ratio = select(abs(x).equals(abs(y)), select(y.equals(0), 0.0, 1.0), ratio)  # 0/0 and inf/inf.
    angle = _first_quadrant(steep, ratio)
    return with_sign_of(y, select(is_negative(x), _short_of(2, angle), angle))
