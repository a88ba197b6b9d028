"""The rarer special functions. Most take their values from SciPy, so only their rules are here."""

from __future__ import annotations

import math
from functools import partial
from importlib import import_module
from typing import Any

from revdiff.chain.algebra import Algebra
from revdiff.chain.op import CONSTANT, OPS, Elementwise, Rule, Value, builtin, elementwise, register
from revdiff.chain.ops import composed
from revdiff.chain.ops.arithmetic import POSITIVE, scaled_power
from revdiff.errors import ArgumentError, DomainError

_ANY, _UNIT = (-3.0, 3.0), (0.05, 0.95)
_ROOT_PI, _ROOT_HALF, _ROOT_TAU = math.sqrt(math.pi), math.sqrt(0.5), math.sqrt(math.tau)


class FromScipy(Elementwise):
    """Its values are those of a ufunc in `scipy.special`, on every back end that can call one."""

    def __init__(self, name: str, partials: Any, ufunc: str, **options: Any) -> None:
        options.setdefault("numpy", f"special.{ufunc}")
        super().__init__(name, partials, floats=self._on_floats, **options)
        self.ufunc = ufunc

    def _on_floats(self, *numbers: float) -> float:
        if callable(self.numpy):
            return float(self.numpy(import_module("numpy"), *numbers))
        return float(getattr(import_module("scipy.special"), self.ufunc)(*numbers))


class NotOffered:
    """A partial that has no rule."""

    def __init__(self, function: str, argument: str) -> None:
        self._message = (
            f"{function} has no partial in {argument}; write a number there, or leave it out of wrt"
        )

    def __call__(self, *operands: Any) -> Value:
        raise DomainError(self._message)


def _from_scipy(signature: str, summary: str, *partials: Rule | str, ufunc: str = "", **options: Any) -> None:
    """A partial that is not offered is given as the name of its argument."""
    name = signature.partition("(")[0]
    rules = [NotOffered(name, rule) if isinstance(rule, str) else rule for rule in partials]
    register(FromScipy(name, rules, ufunc or name, **options), signature, summary, [ufunc] * bool(ufunc))


def _normal_density(m: Algebra, x: Value, *_: Value) -> Value:
    return m.exp(-0.5 * x * x) * (1 / _ROOT_TAU)


def _mills_ratio(m: Algebra, x: Value, out: Value) -> Value:
    """Each side has the form in which nothing overflows or cancels."""
    is_left = m.is_less(x, 0.0)
    left, right = m.select(is_left, x, 0.0), m.select(is_left, 0.0, x)
    in_tail = m.div(2 / _ROOT_TAU, m.erfcx(-_ROOT_HALF * left))
    return m.select(is_left, in_tail, m.div(_normal_density(m, right), m.normcdf(right)))


elementwise(
    "normcdf(x)",
    "the standard normal distribution function",
    _normal_density,
    definition=lambda m, x: 0.5 * m.erfc(-_ROOT_HALF * x),
    numpy="special.ndtr",
    aliases=["ndtr"],
)
_from_scipy("log_ndtr(x)", "ln(normcdf(x)), accurate in both tails", _mills_ratio)
_from_scipy(
    "ndtri(p)", "the inverse of normcdf", lambda m, p, out: _ROOT_TAU * m.exp(0.5 * out * out), domain=[_UNIT]
)
_from_scipy(
    "erfinv(y)", "the inverse of erf", lambda m, y, out: _ROOT_PI / 2 * m.exp(out * out), domain=[(-0.9, 0.9)]
)
_from_scipy(
    "erfcinv(y)",
    "the inverse of erfc",
    lambda m, y, out: -_ROOT_PI / 2 * m.exp(out * out),
    domain=[(0.1, 1.9)],
)
_from_scipy(
    "erfcx(x)",
    "exp(x^2)*erfc(x), which does not overflow",
    lambda m, x, out: m.erfcx_n(x, 1) if m.guards_digits else 2.0 * x * out - 2 / _ROOT_PI,
)
elementwise(
    "erfcx_n",
    "the n-th derivative of erfcx",
    lambda m, x, out, n: m.erfcx_n(x, n + 1),
    settings=["n"],
    definition=composed.erfcx_n,
)


def _rgamma_slope(m: Algebra, x: Value, out: Value) -> Value:
    """On the left by reflection, for there digamma has poles where 1/gamma has zeros."""
    is_left = m.is_less(x, 0.5)
    left, right = m.select(is_left, x, 0.0), m.select(is_left, 1.0, x)
    reflected = m.gamma(1.0 - left) * (m.cos(math.pi * left) - m.digamma(1.0 - left) * left * m.sinc(left))
    return m.select(is_left, reflected, -m.digamma(right) * m.rgamma(right))


def _gap(m: Algebra, a: Value, b: Value) -> Value:
    return m.digamma_gap(a, b) if m.guards_digits else m.digamma(a + b) - m.digamma(a)


def _gamma_density(m: Algebra, a: Value, x: Value, out: Value) -> Value:
    return m.exp(m.xlogy(a - 1.0, x) - x - m.lgamma(a))


_from_scipy("rgamma(x)", "1/gamma(x), and 0 at its poles", _rgamma_slope)
_from_scipy(
    "betaln(a, b)",
    "ln(abs(beta(a, b)))",
    lambda m, a, b, out: -_gap(m, a, b),
    lambda m, a, b, out: -_gap(m, b, a),
    domain=[POSITIVE] * 2,
)
_from_scipy(
    "beta(a, b)",
    "beta function",
    lambda m, a, b, out: -out * _gap(m, a, b),
    lambda m, a, b, out: -out * _gap(m, b, a),
    domain=[POSITIVE] * 2,
)
elementwise(
    "digamma_gap",
    "digamma(a + b) - digamma(a), accurate for a much larger than b",
    lambda m, a, b, out: m.polygamma_n(a + b, 1) - m.polygamma_n(a, 1),
    lambda m, a, b, out: m.polygamma_n(a + b, 1),
    definition=composed.digamma_gap,
    domain=[POSITIVE] * 2,
)
_from_scipy(
    "gammainc(a, x)",
    "the regularised lower incomplete gamma function",
    "a",
    _gamma_density,
    domain=[POSITIVE] * 2,
)
_from_scipy(
    "gammaincc(a, x)",
    "1 - gammainc(a, x), accurate for large x",
    "a",
    lambda *x: -_gamma_density(*x),
    domain=[POSITIVE] * 2,
)


def _beta_density(m: Algebra, a: Value, b: Value, x: Value, out: Value) -> Value:
    return m.exp(m.xlogy(a - 1.0, x) + m.xlog1py(b - 1.0, -x) - m.betaln(a, b))


_from_scipy(
    "betainc(a, b, x)",
    "the regularised incomplete beta function",
    "a",
    "b",
    _beta_density,
    domain=[POSITIVE, POSITIVE, _UNIT],
)
_from_scipy(
    "betaincc(a, b, x)",
    "1 - betainc(a, b, x), accurate where it is small",
    "a",
    "b",
    lambda *x: -_beta_density(*x),
    domain=[POSITIVE, POSITIVE, _UNIT],
)
_from_scipy(
    "stdtr(df, t)",
    "the distribution function of Student's t",
    "df",
    lambda m, df, t, out: m.div(
        m.exp(-0.5 * (df + 1.0) * m.log1p(m.div(t * t, df)) - m.betaln(0.5 * df, 0.5)), m.sqrt(df)
    ),
    domain=[POSITIVE, _ANY],
)


def _polygamma(m: Algebra, order: Value, x: Value) -> Value:
    n = order.settings[0] if getattr(order, "op", None) is CONSTANT else order
    if not (type(n) is float and n.is_integer() and 0 <= n <= 100):
        raise ArgumentError("the order of polygamma must be a whole number from 0 to 100, written as such")
    return m.polygamma_n(x, int(n))


def _multigammaln(m: Algebra, a: Value, dimension: int) -> Value:
    total = dimension * (dimension - 1) / 4 * math.log(math.pi)
    for j in range(dimension):
        total = m.add(total, m.lgamma(m.sub(a, j / 2)))
    return m.add(total, m.select(m.is_less((dimension - 1) / 2, a), 0.0, math.nan))


builtin("polygamma(n, x)", "the n-th derivative of digamma", _polygamma)
builtin(
    "multigammaln(a, d)", "ln of the multivariate gamma function in d dimensions", _multigammaln, values=1
)
elementwise(
    "xlog1py(x, y)",
    "x * ln(1 + y), and 0 where x is 0",
    lambda m, x, y, out: m.log1p(y),
    lambda m, x, y, out: scaled_power(m, x, 1.0 + y, -1.0),
    definition=composed.xlog1py,
    numpy="special.xlog1py",
    pins=lambda m, x, y, out: (m.is_equal(x, 0.0), m.is_equal(y, 0.0)),
    domain=[_ANY, POSITIVE],
)
elementwise(
    "sech(x)",
    "1 / cosh(x)",
    lambda m, x, out: -(out * m.tanh(x)),
    definition=lambda m, x: m.div(1.0, m.cosh(x)),
    even_series=(1, -1 / 2, 5 / 24, -61 / 720),
)
elementwise(
    "csch(x)",
    "1 / sinh(x)",
    lambda m, x, out: -(out * m.coth(x)),
    definition=lambda m, x: m.div(1.0, m.sinh(x)),
)
elementwise(
    "coth(x)",
    "1 / tanh(x)",
    lambda m, x, out: -m.pow(m.csch(x), 2.0),
    definition=lambda m, x: m.div(1.0, m.tanh(x)),
)
elementwise(
    "lambertw(x)",
    "the w >= -1 for which w*exp(w) is x",
    lambda m, x, out: m.div(m.exp(-out), 1.0 + out),
    definition=composed.lambert_w,
    domain=[(-0.3, 3.0)],
)


def _neighbours(name: str, below: float, above: float, m: Algebra, n: Value, x: Value, out: Value) -> Value:
    return below * m[OPS[name]](n - 1.0, x) + above * m[OPS[name]](n + 1.0, x)


def _bessel(letter: str, summary: str, below: float, above: float, domain: tuple[float, float]) -> None:
    """The slope at each order is `below` and `above` times the function at the two orders beside it."""
    name, zeroth, first = f"bessel{letter}", f"{letter}0", f"{letter}1"
    rule = partial(_neighbours, name, below, above)
    _from_scipy(
        f"{name}(n, x)", summary, "its order", rule, ufunc=f"{letter}v", domain=[(0.0, 8.0), POSITIVE]
    )
    _from_scipy(
        f"{zeroth}(x)",
        f"{name}(0, x), but quicker",
        lambda m, x, out: 2 * above * m[OPS[first]](x),
        domain=[domain],
    )
    _from_scipy(
        f"{first}(x)",
        f"{name}(1, x), but quicker",
        lambda m, x, out: below * m[OPS[zeroth]](x) + above * m[OPS[name]](2.0, x),
        domain=[domain],
    )


_bessel("j", "Bessel function of the first kind", 0.5, -0.5, _ANY)
_bessel("y", "Bessel function of the second kind", 0.5, -0.5, POSITIVE)
_bessel("i", "modified Bessel function of the first kind", 0.5, 0.5, _ANY)
_bessel("k", "modified Bessel function of the second kind", -0.5, -0.5, POSITIVE)


def _voigt_slope(m: Algebra, position: int, point: tuple[Value, ...], n: int, turns: int) -> Value:
    """The complex profile is analytic in x + i·gamma, and spreads in sigma as heat does."""
    if position == 1:
        return point[1] * m.voigt_n(*point, n + 2, turns)
    return m.voigt_n(*point, n + 1, (turns + (position == 2)) % 4)


_VOIGT_RULES = [
    lambda m, x, sigma, gamma, out, n=0, turns=0, i=i: _voigt_slope(m, i, (x, sigma, gamma), n, turns)
    for i in range(3)
]
_from_scipy(
    "voigt(x, sigma, gamma)",
    "a normal density of deviation sigma, convolved with a Cauchy one of half-width gamma",
    *_VOIGT_RULES,
    ufunc="voigt_profile",
    domain=[_ANY, POSITIVE, POSITIVE],
)
elementwise(
    "voigt_n",
    "the real part of i^turns times the n-th derivative of the complex Voigt profile",
    *_VOIGT_RULES,
    settings=["n", "turns"],
    definition=composed.voigt_n,
    domain=[_ANY, POSITIVE, POSITIVE],
)
register(
    FromScipy(
        "wofz_imag",
        [
            lambda m, x, y, out, turns=turns: _ROOT_PI * m.voigt_n(x, _ROOT_HALF, y, 1, turns)
            for turns in (3, 0)
        ],
        "wofz",
        numpy=lambda np, x, y: import_module("scipy.special").wofz(x + 1j * y).imag,
        domain=[_ANY, POSITIVE],
    ),
    "wofz_imag(x, y)",
    "the imaginary part of the Faddeeva function at x + iy, for y >= 0: the dispersion that goes with voigt",
)
