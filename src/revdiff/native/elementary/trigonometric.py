"""x = k π/2 + r with |r| ≤ π/4. sin(x) and cos(x) are then ±sin(r) and ±cos(r), as k's last two bits say."""

from __future__ import annotations

import math

from revdiff.native.elementary.arithmetic import ROUNDER, SIGN_BIT, fused, polynomial, residual
from revdiff.native.elementary.coefficients import COS, HALF_PI, SIN
from revdiff.native.elementary.huge_angles import HUGE, reduce_huge
from revdiff.native.ir.registers import Register, select


def _reduce(x: Register) -> list[Register]:
    """An integer that ends in k's bits, r as a double, and how much too large that double is."""
    shifted = fused(x, 2 / math.pi, ROUNDER)
    k = shifted - ROUNDER
    rest = residual(x, k, HALF_PI[0])
    r = fused(k, -HALF_PI[1], rest)
    excess = fused(k, HALF_PI[2], fused(k, HALF_PI[1], r - rest))
    parts = [shifted.as_bits(), r, excess]
    return x.function.either((abs(x) >= HUGE).any(), lambda: reduce_huge(x, parts), lambda: parts, rare=True)


def _sine_ahead(x: Register, quarter_turns: int) -> Register:
    """sin(x + quarter_turns * π/2)."""
    quadrant, r, excess = x.function.once(("quadrant", str(x)), lambda: _reduce(x))
    square = r * r
    sine = r - fused(r * square, polynomial(square, SIN), excess)
    cosine = fused(square, polynomial(square, COS), 1)
    choices = (cosine, sine) if quarter_turns % 2 else (sine, cosine)
    unsigned = select((quadrant & 1).equals(0), *choices)
    return (unsigned.as_bits() ^ (((quadrant + quarter_turns) << 62) & SIGN_BIT)).as_double()


def sin(x: Register) -> Register:
    return _sine_ahead(x, 0)


def cos(x: Register) -> Register:
    return _sine_ahead(x, 1)


def tan(x: Register) -> Register:
    return sin(x) / cos(x)
