"""gamma and lgamma: by recurrence from near 1 or 2 for small x, and by Stirling's series for large x.

Large negative x is reflected: gamma(x) = π / (-x sin(πx) gamma(-x)).
"""

from __future__ import annotations

import math
from collections.abc import Callable

from revdiff.native.elementary.arithmetic import (
    Pair,
    at_most,
    exact_product,
    fused,
    ordered_sum,
    polynomial,
)
from revdiff.native.elementary.coefficients import (
    INVERSE_GAMMA_NEAR_1,
    INVERSE_GAMMA_NEAR_2,
    STIRLING,
    STIRLING_CONSTANT,
)
from revdiff.native.elementary.exponential import exp_parts
from revdiff.native.elementary.logarithm import ln, log1p, precise_ln
from revdiff.native.elementary.rounding import is_odd, is_whole, nearest
from revdiff.native.elementary.scaling import scale
from revdiff.native.elementary.trigonometric import sin
from revdiff.native.ir.registers import Register, select

_LARGE = 8.0
_LAST_EXACT = 23.0  # 22! is the last factorial that a double holds exactly.
_SATURATED = 200.0  # Beyond ± this, gamma is infinite or zero.


def _recurrence(x: Register) -> tuple[Register, Register, Register]:
    """With x = n + t, gamma(x) is gamma(2 + t) times a product of steps, or if n < 2, gamma(1 + t) over one.

    Gives where n < 2, the product, and the inverse of that starting value, less 1.
    """
    function, n = x.function, nearest(x)
    t, below = x - n, n < 2
    step, stop = function.variable(select(below, n, 2)), select(below, 1, n)
    product = function.variable(x.like(1))
    with function.repeat(lambda: (step.get() < stop).any()):
        product.set(product.get() * select(step.get() < stop, t + step.get(), 1))
        step.set(step.get() + 1)
    slope = select(below, polynomial(t, INVERSE_GAMMA_NEAR_1), polynomial(t, INVERSE_GAMMA_NEAR_2))
    return below, product.get(), t * slope


def _stirling(x: Register) -> Pair:
    """lgamma(x) = (x - 1/2)(ln(x) - 1) + a constant + a series in 1/x."""
    ln_x = precise_ln(x)
    high, low = exact_product(x - 0.5, ln_x.high - 1)
    inverse = 1 / x
    series = fused(inverse, polynomial(inverse * inverse, STIRLING), STIRLING_CONSTANT[1])
    total = ordered_sum(high, STIRLING_CONSTANT[0])
    return ordered_sum(total.high, total.low + fused(x - 0.5, ln_x.low, low) + series)


def _reflection(x: Register) -> Register:
    """1/(gamma(x) gamma(-x))."""
    n = nearest(x)
    return select(is_odd(n), x, -x) * (1 / math.pi) * sin((x - n) * math.pi)


def _small_gamma(x: Register) -> Register:
    below, product, excess = _recurrence(x)
    result = select(below, 1, product) / select(below, fused(product, excess, product), 1 + excess)
    return select(x.equals(0), 1 / x, result)


def _large_gamma(x: Register) -> Register:
    k, p = exp_parts(_stirling(at_most(abs(x), _SATURATED)))
    mantissa = _where(x < 0, x, lambda x: 1 / fused(_reflection(x), p, _reflection(x)), p + 1)
    return scale(mantissa, select(x < 0, -k, k))


def _small_lgamma(x: Register) -> Register:
    below, product, excess = _recurrence(x)
    result = select(below, -ln(abs(product)), ln(abs(product))) - log1p(excess)
    return result + 0.0  # lgamma(1) is 0, not -0.


def _large_lgamma(x: Register) -> Register:
    result = _stirling(abs(x)).high
    result = select(result.is_nan(), abs(x) * math.inf, result)  # Overflow turns exact sums to NaN.
    return _where(x < 0, x, lambda x: -ln(abs(_reflection(x))) - result, result)


def _where(
    mask: Register, x: Register, build: Callable[[Register], Register], otherwise: Register
) -> Register:
    """build(x) where the mask is set. It is skipped if no lane wants it, and sees 1 in the other lanes."""

    def chosen() -> list[Register]:
        return [select(mask, build(select(mask, x, 1)), otherwise)]

    return x.function.either(mask.any(), chosen, lambda: [otherwise])[0]


def _gamma(x: Register) -> Register:
    small = (abs(x) < _LARGE) | (is_whole(x) & (abs(x) <= _LAST_EXACT))
    result = _where(small, x, _small_gamma, _where(~small, x, _large_gamma, x))
    return select((x < 0) & is_whole(x), math.nan, result)


def _lgamma(x: Register) -> Register:
    small = abs(x) < _LARGE
    result = _where(small, x, _small_lgamma, _where(~small, x, _large_lgamma, x))
    # SciPy has lgamma(-inf) = -inf.
    return select((x < 0) & is_whole(x), select(x > -math.inf, math.inf, x), result)


def gamma(x: Register) -> Register:
    return x.function.outlined(_gamma, x)


def lgamma(x: Register) -> Register:
    return x.function.outlined(_lgamma, x)
