"""erf is a polynomial near zero. Further out, erfc is exp(-x²)/(1 + 2x) times a factor close to 1."""

from __future__ import annotations

from revdiff.native.elementary.arithmetic import (
    at_most,
    exact_product,
    fused,
    polynomial,
    residual,
    with_sign_of,
)
from revdiff.native.elementary.coefficients import ERF, ERFC
from revdiff.native.elementary.exponential import exp_parts
from revdiff.native.elementary.scaling import scale
from revdiff.native.ir.registers import Register, select


def _central_erf(x: Register) -> Register:
    return fused(x, polynomial(x * x, ERF), x)


def _tail(x: Register) -> Register:
    """erfc|x|, for |x| ≥ 1/2."""
    size = at_most(abs(x), 28)
    # exp would magnify the rounding of x² up to 745 times, so the square is kept whole.
    k, p = exp_parts(exact_product(-size, size))
    excess = polynomial(size / (size + 4) - 0.5, ERFC)
    excess = fused(p, excess, excess) + p
    # (1 + excess)/(1 + 2x), corrected for the rounding of both sums.
    inverse = 1 / fused(size, 2, 1)
    quotient = fused(excess, inverse, inverse)
    shortfall = (residual(1, quotient, size + size) - quotient) + excess
    return scale(fused(shortfall, inverse, quotient), k)


def erf(x: Register) -> Register:
    return select(abs(x) < 1, _central_erf(x), with_sign_of(x, 1 - _tail(x)))


def erfc(x: Register) -> Register:
    return select(abs(x) < 0.5, 1 - _central_erf(x), select(x < 0, 2 - _tail(x), _tail(x)))
