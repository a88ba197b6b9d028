"""Functions composed from other operations, once for every back end. These are never differentiated."""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import accumulate

from revdiff.chain.algebra import Algebra, is_number
from revdiff.chain.masks import both, either, negated
from revdiff.chain.op import Value

# B₂, B₄, … B₂₀: enough for digamma's asymptotic series from x = _ASYMPTOTIC on.
_BERNOULLI = (1/6, -1/30, 1/42, -1/30, 5/66, -691/2730, 7/6, -3617/510, 43867/798, -174611/330)  # fmt: skip
_ASYMPTOTIC = 8
_DIGAMMA_ROOT = (1.4616321449683622, 9.549995429965697e-17)  # As the sum of two doubles.


def sec(m: Algebra, x: Value) -> Value:
    return m.div(1.0, m.cos(x))


def csc(m: Algebra, x: Value) -> Value:
    return m.div(1.0, m.sin(x))


def cot(m: Algebra, x: Value) -> Value:
    return m.div(m.cos(x), m.sin(x))


def sigmoid(m: Algebra, x: Value) -> Value:
    small = m.exp(-m.abs(x))
    return m.div(m.select(m.is_less(x, 0.0), small, 1.0), 1.0 + small)


def sigmoid_slope(m: Algebra, x: Value) -> Value:
    small = m.exp(-m.abs(x))
    return m.div(small, 1.0 + small * (2.0 + small))


def sech_squared(m: Algebra, x: Value) -> Value:
    return 4.0 * sigmoid_slope(m, 2.0 * x)


def softplus(m: Algebra, x: Value) -> Value:
    return m.select(m.is_less(x, 0.0), 0.0, x) + m.log1p(m.exp(-m.abs(x)))


def logaddexp(m: Algebra, x: Value, y: Value) -> Value:
    """Where the two terms cancel, as when exp(x) + exp(y) is near 1, the error is in ULPs of the terms."""
    ascending = m.is_less(x, y)
    larger, smaller = m.select(ascending, y, x), m.select(ascending, x, y)
    gap = m.select(m.is_equal(x, y), 0.0, smaller - larger)  # Equal infinities have no difference.
    # exp would magnify the rounding of the gap, which shows when `larger` is too small to hide it.
    shows = both(m, m.is_less(m.abs(larger), 1.0), m.is_less(-math.inf, gap))
    lost = m.select(shows, (smaller - gap) - larger, 0.0)
    ratio = m.exp(gap)
    return larger + m.log1p(ratio + ratio * lost)


def xlogy(m: Algebra, x: Value, y: Value) -> Value:
    return m.select(both(m, m.is_equal(x, 0.0), negated(m, m.is_nan(y))), 0.0, x * m.ln(y))


def xlog1py(m: Algebra, x: Value, y: Value) -> Value:
    return m.select(both(m, m.is_equal(x, 0.0), negated(m, m.is_nan(y))), 0.0, x * m.log1p(y))


def pow_log(m: Algebra, scale: Value, x: Value, exponent: Value, logs: int) -> Value:
    is_reciprocal = is_number(exponent) and exponent == -1.0
    result = m.div(scale, x) if is_reciprocal else scale * m.pow(x, exponent)
    vanishes = m.is_equal(scale, 0.0)
    if logs:
        result = result * m.pow(m.ln(x), float(logs))
        # A power that goes to 0 beats any power of the logarithm.
        at_zero = both(m, m.is_equal(x, 0.0), m.is_less(0.0, exponent))
        at_infinity = both(m, m.is_equal(x, math.inf), m.is_less(exponent, 0.0))
        vanishes = either(m, vanishes, either(m, at_zero, at_infinity))
    return m.select(vanishes, 0.0, result)


def _polynomial(x: Value, coefficients: Sequence[float]) -> Value:
    """Horner's rule, with the lowest power's coefficient first."""
    total: Value = coefficients[-1]
    for coefficient in reversed(coefficients[:-1]):
        total = total * x + coefficient if coefficient else total * x
    return total


def _pi_to_the(n: int) -> float:
    """Allows for the rounding of math.pi, which a power multiplies. sin(math.pi) is that rounding."""
    return math.pi**n + n * math.pi ** (n - 1) * math.sin(math.pi)


def _sin_pi(m: Algebra, x: Value) -> Value:
    """sin(πx). Whole numbers come off before π is rounded in, so that the zeros are exact."""
    whole = m.round(x)
    return _alternating(m, whole) * m.sin(math.pi * (x - whole))


def _cos_pi(m: Algebra, x: Value) -> Value:
    whole = m.round(x)
    return _alternating(m, whole) * m.sin(math.pi * (0.5 - m.abs(x - whole)))


def _alternating(m: Algebra, whole: Value) -> Value:
    """(-1)^whole."""
    return m.select(m.is_equal(m.round(0.5 * whole), 0.5 * whole), 1.0, -1.0)


def sinc_n(m: Algebra, x: Value, n: int) -> Value:
    """Differentiating x·f = sin(πx)/π gives x·f⁽ᵏ⁾ + k·f⁽ᵏ⁻¹⁾ = π^(k-1)·sin(πx + kπ/2).

    Solved upwards in k, this damps errors where π|x| > k; solved downwards, where π|x| < k.
    """
    sine = _sin_pi(m, x)
    upwards = m.div(sine, math.pi * x)
    if n == 0:
        return m.select(m.is_equal(x, 0.0), 1.0, upwards + 0.0)  # Adding 0 turns -0 into 0.
    waves = sine, _cos_pi(m, x)

    def right_side(k: int) -> Value:
        return (-1) ** (k // 2) * _pi_to_the(k - 1) * waves[k % 2]

    for k in range(1, n + 1):
        upwards = m.div(right_side(k) - float(k) * upwards, x)

    # Start so far up that calling that derivative 0 does no harm.
    turning_point, start, damping = n + 0.5, n, 1.0
    while damping > 2.0**-54:
        start += 1
        damping *= turning_point / start
    downwards = right_side(start + 1) * (1 / (start + 1))
    for k in range(start, n, -1):
        downwards = (right_side(k) - x * downwards) * (1 / k)
    return m.select(m.is_less(m.abs(x), turning_point / math.pi), downwards + 0.0, upwards)


def _asymptotic_series(n: int) -> list[float]:
    """The coefficients of 1/x, 1/x², … in |polygamma(n, x)|·xⁿ - (n-1)!, or in ln(x) - digamma(x)."""
    series = [math.factorial(n) / 2]
    for k, bernoulli in enumerate(_BERNOULLI, start=1):
        series += [bernoulli * math.factorial(2 * k + n - 1) / math.factorial(2 * k), 0.0]
    return series[:-1]


def _positive_digamma(m: Algebra, x: Value) -> Value:
    """digamma(x) - digamma(root), with x - root taken out of each term so that nothing cancels."""
    distance = (x - _DIGAMMA_ROOT[0]) - _DIGAMMA_ROOT[1]
    far_root = _DIGAMMA_ROOT[0] + _ASYMPTOTIC
    # Synthetic division gives the slope of the asymptotic series between 1/far and 1/far_root.
    quotient = list(accumulate(reversed(_asymptotic_series(0)), lambda total, term: total / far_root + term))
    inverse = m.div(1.0, x + float(_ASYMPTOTIC))
    slope = inverse * _polynomial(inverse, [term / far_root for term in reversed(quotient)])
    for k in reversed(range(_ASYMPTOTIC)):
        slope = slope + m.div(1 / (_DIGAMMA_ROOT[0] + k), x + float(k) if k else x)
    result = m.log1p(m.div(distance, far_root)) + distance * slope
    return m.select(m.is_equal(x, math.inf), x, result)


def _positive_polygamma(m: Algebra, x: Value, n: int) -> Value:
    """±n! Σ (x + k)^-(n+1): the first terms one by one if x is small, and the rest asymptotically."""
    steps = _ASYMPTOTIC + 2 + n
    is_small = m.is_less(x, float(steps))
    far = m.select(is_small, x + float(steps), x)
    series = _polynomial(m.div(1.0, far), [float(math.factorial(n - 1)), *_asymptotic_series(n)])
    rest = m.div(series * m.pow(far, 1.0 - n), far)  # Dividing last keeps a subnormal result's digits.
    first_terms = sum(m.pow(x + float(k), -1.0 - n) for k in reversed(range(steps)))
    total = rest + m.select(is_small, float(math.factorial(n)) * first_terms, 0.0)
    return total if n % 2 else -total


def _cotangent_derivative(cotangent: Value, n: int) -> Value:
    """The n-th derivative of cot is a polynomial in cot, since cot' = -(1 + cot²)."""
    coefficients = [0, 1]
    for _ in range(n):
        slope = [power * coefficient for power, coefficient in enumerate(coefficients)][1:]
        coefficients = [-(a + b) for a, b in zip([*slope, 0, 0], [0, 0, *slope], strict=True)]
    return _polynomial(cotangent, list(map(float, coefficients)))


def polygamma_n(m: Algebra, x: Value, n: int) -> Value:
    """Negative x is reflected: digamma(x) = digamma(1 - x) - π·cot(πx), differentiated n times."""
    is_negative = m.is_less(x, 0.0)
    positive = m.select(is_negative, 1.0 - x, x)
    value = _positive_polygamma(m, positive, n) if n else _positive_digamma(m, positive)
    poles = _pi_to_the(n + 1) * _cotangent_derivative(m.div(_cos_pi(m, x), _sin_pi(m, x)), n)
    if n == 0:
        poles = m.select(m.is_equal(m.round(x), x), math.nan, poles)
    return m.select(is_negative, (-value if n % 2 else value) - poles, value)


def digamma_gap(m: Algebra, a: Value, b: Value) -> Value:
    """For a large `a`, the asymptotic series with b taken out of each term."""
    u, v = m.div(1.0, a), m.div(1.0, a + b)
    squares = u * u + v * v
    series = m.log1p(b * u) + b * u * v * (0.5 + (u + v) * (1 / 12 - squares * (1 / 120)))
    is_large = both(m, m.is_less(300.0, a), m.is_less(0.0, b))
    return m.select(is_large, series, m.polygamma_n(a + b, 0) - m.polygamma_n(a, 0))


def erfcx_n(m: Algebra, x: Value, n: int) -> Value:
    """f⁽ᵏ⁺¹⁾ = 2x·f⁽ᵏ⁾ + 2k·f⁽ᵏ⁻¹⁾. For large x that cancels upwards, and is stable downwards, in ratios."""
    value = m.erfcx(x)
    lower, upwards = value, 2.0 * x * value - 2 / math.sqrt(math.pi)
    for k in range(1, n):
        lower, upwards = upwards, 2.0 * x * upwards + 2.0 * k * lower
    ratio, downwards = 0.0, value
    for k in range(n + 40, 0, -1):
        ratio = m.div(2.0 * k, ratio - 2.0 * x)
        downwards = downwards * ratio if k <= n else downwards
    return m.select(m.is_less(x, 3.0), upwards, downwards)


def lambert_w(m: Algebra, x: Value) -> Value:
    """Halley's method, from the series at the branch point or from Winitzki's approximation."""
    p = m.sqrt(2 * math.e * ((x + 0.36787944117144233) - 1.2428753672788363e-17))  # 1/e, as two doubles.
    series = _polynomial(
        p, [-1.0, 1.0, -1 / 3, 11 / 72, -43 / 540, 769 / 17280, -221 / 8505, 680863 / 43545600]
    )
    logarithm = m.log1p(x)
    w = m.select(m.is_less(x, -0.25), series, logarithm * (1.0 - m.div(m.log1p(logarithm), 2.0 + logarithm)))
    for _ in range(3):
        misfit = w - x * m.exp(-w)
        w = w - m.div(misfit, (w + 1.0) - m.div((w + 2.0) * misfit, 2.0 * w + 2.0))
    at_ends = m.select(m.is_equal(x, math.inf), x, m.select(m.is_equal(x, -0.36787944117144233), -1.0, w))
    return m.select(m.is_less(p, 0.02), series, at_ends)


def voigt_n(m: Algebra, x: Value, sigma: Value, gamma: Value, n: int, turns: int) -> Value:
    """With u = x + i·gamma, σ²·F⁽ᵏ⁺¹⁾ = -u·F⁽ᵏ⁾ - k·F⁽ᵏ⁻¹⁾.

    That cancels in the wings, where F has a series in σ/u.
    """

    def times(a: tuple[Value, Value], b: tuple[Value, Value]) -> tuple[Value, Value]:
        return a[0] * b[0] - a[1] * b[1], a[0] * b[1] + a[1] * b[0]

    z, precision = [m.div(part, math.sqrt(2) * sigma) for part in (x, gamma)], m.div(1.0, sigma * sigma)
    near = m.voigt(x, sigma, gamma), m.div(m.wofz_imag(*z), math.sqrt(math.tau) * sigma)
    lower = 0.0, -1 / math.pi
    for k in range(n):
        (real, imaginary), weight = times((x, gamma), near), float(k or 1)
        lower, near = (
            near,
            (-precision * (real + weight * lower[0]), -precision * (imaginary + weight * lower[1])),
        )
    length = m.hypot(x, gamma)
    inverse = m.div(m.div(x, length), length), -m.div(m.div(gamma, length), length)
    ratio = times(*[(sigma * inverse[0], sigma * inverse[1])] * 2)
    far = 0.0, 0.0
    for k in range(28, -1, -1):
        real, imaginary = times(far, ratio)
        far = real + (-1) ** n * math.factorial(2 * k + n) / (2**k * math.factorial(k)) / math.pi, imaginary
    for _ in range(n + 1):
        far = times(far, inverse)
    # The series lacks the normal density itself, which shows only if gamma is tiny.
    before, core = 0.0, m.div(m.exp(-0.5 * precision * x * x), math.sqrt(math.tau) * sigma)
    for k in range(n):
        before, core = core, -precision * (x * core + float(k) * before)
    core = m.select(m.is_less(gamma, 0.1 * sigma), core, 0.0)
    parts = [(a, -b, -a, b)[turns] for a, b in (near, (core - far[1], far[0]))]
    return m.select(m.is_less(length, 8.5 * sigma), *parts)
