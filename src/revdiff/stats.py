"""Distributions with the names and signatures of `scipy.stats`, on numbers, arrays and traced values alike.

>>> float(norm.logpdf(40.0, loc=0, scale=1).round(3))
-800.919
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial, reduce
from inspect import Parameter, Signature
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from revdiff.chain.op import Mask, Rule, Value
from revdiff.errors import ArgumentError, ShapeError
from revdiff.tracing.linear_systems import solve_triangular
from revdiff.tracing.recorder import TRACED, operand
from revdiff.tracing.records import Handle

__all__ = [
    "beta",
    "binom",
    "chi2",
    "dirichlet",
    "expon",
    "gamma",
    "lognorm",
    "multivariate_normal",
    "norm",
    "poisson",
    "t",
]

m = TRACED
_LOG_ROOT_TAU = math.log(math.tau) / 2


class _Standard(NamedTuple):
    """A distribution with no offset and unit scale. Its functions take a point and then its `shapes`.

    They get a point within `support`. `tails` gives the chances of lying below it and of lying above.
    """

    shapes: Sequence[str]
    support: tuple[float, float]
    log_density: Rule
    tails: Rule
    log_cdf: Rule | None = None
    is_discrete: bool = False
    is_valid: Rule = lambda *shapes: _all(*map(partial(m.is_less, 0.0), shapes))


def _all(*masks: Mask) -> Mask:
    return reduce(m.mask_and, masks, True)


def _published(x: Value) -> Value:
    return x if isinstance(x, Handle) or np.ndim(x) else np.float64(x)


def _log_of(chance: Value, rest: Value) -> Value:
    is_small = m.is_less(chance, 0.5)
    return m.select(
        is_small, m.ln(m.select(is_small, chance, 1.0)), m.log1p(m.neg(m.select(is_small, 0.0, rest)))
    )


class Distribution:
    """Calling it fixes its parameters, as in `norm(2, 3).logpdf(x)`."""

    def __init__(self, name: str, standard: _Standard) -> None:
        self._name, self._standard = name, standard
        kind, optional = (
            Parameter.POSITIONAL_OR_KEYWORD,
            {"loc": 0.0} | ({} if standard.is_discrete else {"scale": 1.0}),
        )
        required = ["k" if standard.is_discrete else "x", *standard.shapes]
        self._signature = Signature(
            [
                *(Parameter(x, kind) for x in required),
                *(Parameter(x, kind, default=y) for x, y in optional.items()),
            ]
        )
        density = "pmf" if standard.is_discrete else "pdf"
        self._methods = density, f"log{density}", "cdf", "logcdf", "sf", "logsf"
        for method in self._methods:
            setattr(self, method, partial(self._evaluate, method))

    def __repr__(self) -> str:
        return f"<revdiff.stats.{self._name}>"

    def __getattr__(self, name: str) -> Callable[..., Value]:
        raise AttributeError(f"revdiff.stats has no {name}; for plain numbers use scipy.stats")

    def __call__(self, *args: Any, **keywords: Any) -> Any:
        return _frozen(self, self._methods, args, keywords)

    @np.errstate(all="ignore")
    def _evaluate(self, method: str, /, *args: Any, **keywords: Any) -> Value:
        try:
            bound = self._signature.bind(*args, **keywords)
        except TypeError as error:
            raise ArgumentError(f"{self._name}.{method}{self._signature}: {error}") from None
        bound.apply_defaults()
        standard, given = self._standard, {name: operand(x, name) for name, x in bound.arguments.items()}
        scale, shapes = given.get("scale", 1.0), [given[name] for name in standard.shapes]
        z = m.div(m.sub(next(iter(given.values())), given["loc"]), scale)
        is_density = method[-3:] in ("pdf", "pmf")
        result = self._log_density(z, shapes) if is_density else self._chance(method, z, shapes)
        if is_density:
            result = m.sub(result, m.ln(scale))
            result = result if method.startswith("log") else m.exp(result)
        is_valid = _all(m.is_less(0.0, scale), standard.is_valid(*shapes), m.mask_not(m.is_nan(z)))
        return _published(m.select(is_valid, result, math.nan))

    def _log_density(self, z: Value, shapes: Sequence[Value]) -> Value:
        standard, (low, high) = self._standard, self._standard.support
        if low == -math.inf:
            return standard.log_density(z, *shapes)
        is_inside = _all(m.is_at_most(low, z), m.is_at_most(z, high), m.is_less(z, math.inf))
        if standard.is_discrete:
            z = m.stop_gradient(z)
            is_inside = _all(is_inside, m.is_equal(m.floor(z), z))
        inside = standard.log_density(m.select(is_inside, z, float(standard.is_discrete) or 0.5), *shapes)
        return m.select(is_inside, inside, -math.inf)

    def _chance(self, method: str, z: Value, shapes: Sequence[Value]) -> Value:
        standard, (low, high), is_upper = self._standard, self._standard.support, method.endswith("sf")
        is_below = m.is_less(z, low) if standard.is_discrete else m.is_at_most(z, low)
        is_above = m.is_at_most(high, z)
        z = m.select(m.mask_or(is_below, is_above), 0.5, m.floor(z) if standard.is_discrete else z)
        ends = (1.0, 0.0) if is_upper else (0.0, 1.0)
        if method.startswith("log") and standard.log_cdf:
            inside = standard.log_cdf(z, *shapes, -1.0 if is_upper else 1.0)
        else:
            tails = standard.tails(z, *shapes)[:: -1 if is_upper else 1]
            inside = _log_of(*tails) if method.startswith("log") else tails[0]
        below, above = map(m.ln, ends) if method.startswith("log") else ends
        return m.select(is_below, below, m.select(is_above, above, inside))


def _frozen(distribution: Any, methods: Sequence[str], args: Sequence[Any], keywords: dict[str, Any]) -> Any:
    def fixed(method: str, x: Any) -> Value:
        return getattr(distribution, method)(x, *args, **keywords)

    return SimpleNamespace(**{method: partial(fixed, method) for method in methods})


def _normal_tails(z: Value) -> tuple[Value, Value]:
    return m.normcdf(z), m.normcdf(-z)


def _lognormal_log_density(z: Value, s: Value) -> Value:
    is_positive = m.is_less(0.0, z)
    log = m.ln(m.select(is_positive, z, 1.0))
    return m.select(is_positive, -0.5 * m.pow(m.div(log, s), 2.0) - log - m.ln(s) - _LOG_ROOT_TAU, -math.inf)


def _student_log_density(z: Value, df: Value) -> Value:
    u = m.div(z, m.sqrt(df))
    is_far = m.is_less(1e8, m.abs(u))  # There the square may overflow, and 1 adds nothing to it.
    log = m.select(
        is_far, 2.0 * m.ln(m.abs(m.select(is_far, u, 1.0))), m.log1p(m.pow(m.select(is_far, 0.0, u), 2.0))
    )
    return -0.5 * (df + 1.0) * log - m.betaln(0.5 * df, 0.5) - 0.5 * m.ln(df)


def _gamma_log_density(z: Value, a: Value) -> Value:
    return m.xlogy(a - 1.0, z) - z - m.lgamma(a)


def _gamma_tails(z: Value, a: Value) -> tuple[Value, Value]:
    return m.gammainc(a, z), m.gammaincc(a, z)


def _beta_tails(z: Value, a: Value, b: Value) -> tuple[Value, Value]:
    return m.betainc(a, b, z), m.betaincc(a, b, z)


def _binomial_log_density(k: Value, n: Value, p: Value) -> Value:
    n = m.stop_gradient(n)
    is_possible = m.is_at_most(k, n)
    k = m.select(is_possible, k, 0.0)
    ways = -m.log1p(n) - m.betaln(k + 1.0, n - k + 1.0)
    return m.select(is_possible, ways + m.xlogy(k, p) + m.xlog1py(n - k, -p), -math.inf)


def _binomial_tails(k: Value, n: Value, p: Value) -> tuple[Value, Value]:
    k, n = m.floor(k), m.stop_gradient(n)
    is_short = m.is_less(k, n)
    above, below = _beta_tails(p, k + 1.0, m.select(is_short, n - k, 1.0))
    return m.select(is_short, below, 1.0), m.select(is_short, above, 0.0)


_LINE, _HALF_LINE = (-math.inf, math.inf), (0.0, math.inf)
norm = Distribution(
    "norm",
    _Standard(
        (), _LINE, lambda z: -0.5 * z * z - _LOG_ROOT_TAU, _normal_tails, lambda z, side: m.log_ndtr(side * z)
    ),
)
lognorm = Distribution(
    "lognorm",
    _Standard(
        ["s"],
        _HALF_LINE,
        _lognormal_log_density,
        lambda z, s: _normal_tails(m.div(m.ln(z), s)),
        lambda z, s, side: m.log_ndtr(side * m.div(m.ln(z), s)),
    ),
)
t = Distribution(
    "t", _Standard(["df"], _LINE, _student_log_density, lambda z, df: (m.stdtr(df, z), m.stdtr(df, -z)))
)
gamma = Distribution("gamma", _Standard(["a"], _HALF_LINE, _gamma_log_density, _gamma_tails))
chi2 = Distribution(
    "chi2",
    _Standard(
        ["df"],
        _HALF_LINE,
        lambda z, df: _gamma_log_density(0.5 * z, 0.5 * df) - math.log(2),
        lambda z, df: _gamma_tails(0.5 * z, 0.5 * df),
    ),
)
expon = Distribution(
    "expon",
    _Standard(
        (),
        _HALF_LINE,
        m.neg,
        lambda z: (-m.expm1(-z), m.exp(-z)),
        lambda z, side: -z if side < 0 else _log_of(-m.expm1(-z), m.exp(-z)),
    ),
)
beta = Distribution(
    "beta",
    _Standard(
        ["a", "b"],
        (0.0, 1.0),
        lambda z, a, b: m.xlogy(a - 1.0, z) + m.xlog1py(b - 1.0, -z) - m.betaln(a, b),
        _beta_tails,
    ),
)
poisson = Distribution(
    "poisson",
    _Standard(
        ["mu"],
        _HALF_LINE,
        lambda k, mu: _gamma_log_density(mu, k + 1.0),
        lambda k, mu: _gamma_tails(mu, m.floor(k) + 1.0)[::-1],
        is_discrete=True,
        is_valid=lambda mu: m.is_at_most(0.0, mu),
    ),
)
binom = Distribution(
    "binom",
    _Standard(
        ["n", "p"],
        _HALF_LINE,
        _binomial_log_density,
        _binomial_tails,
        is_discrete=True,
        is_valid=lambda n, p: _all(
            m.is_equal(m.floor(m.abs(n)), n), m.is_at_most(0.0, p), m.is_at_most(p, 1.0)
        ),
    ),
)


class _Multivariate:
    logpdf: Rule

    def pdf(self, *args: Any, **keywords: Any) -> Value:
        return np.exp(self.logpdf(*args, **keywords))

    def __call__(self, *args: Any, **keywords: Any) -> Any:
        return _frozen(self, ("pdf", "logpdf"), args, keywords)


class _MultivariateNormal(_Multivariate):
    def logpdf(self, x: Any, mean: Any = None, cov: Any = 1, allow_singular: bool = False) -> Value:
        """Points lie along the last axis of x. `cov` is a variance, a vector of them, or a lower triangle."""
        if allow_singular:
            raise ArgumentError(
                "a singular covariance has no derivative; add a small multiple of np.eye to it"
            )
        x, cov = operand(x, "x"), operand(cov, "cov")
        mean = np.zeros(np.shape(cov)[:1] or 1) if mean is None else np.atleast_1d(operand(mean, "mean"))
        count = len(mean)
        if np.ndim(mean) != 1 or np.shape(cov) not in ((), (1,), (count,), (count, count)):
            raise ShapeError(
                f"a mean of shape {np.shape(mean)} and a cov of shape {np.shape(cov)} do not fit"
            )
        offsets = (np.expand_dims(x, -1) if count == 1 and np.ndim(x) < 2 else x) - mean
        if offsets.shape[-1] != count:
            raise ShapeError(f"points of shape {np.shape(x)} do not fit a mean of length {count}")
        if np.ndim(cov) == 2:
            factor, rows = np.linalg.cholesky(cov), np.reshape(offsets, (-1, count))
            whitened = np.reshape(solve_triangular(factor, rows.T, lower=True).T, np.shape(offsets))
            deviations = np.diagonal(factor)
        else:
            whitened = offsets / (deviations := np.sqrt(cov) * np.ones(count))
        found = -0.5 * np.sum(whitened**2, -1) - np.sum(np.log(deviations)) - count * _LOG_ROOT_TAU
        return np.squeeze(found)[()]


class _Dirichlet(_Multivariate):
    def logpdf(self, x: Any, alpha: Any) -> Value:
        """The parts of a point lie along the first axis of x, and the last may be left out."""
        x, alpha = operand(x, "x"), operand(alpha, "alpha")
        if np.ndim(alpha) != 1 or not np.ndim(x) or len(alpha) - len(x) not in (0, 1):
            raise ShapeError(f"x of shape {np.shape(x)} and alpha of shape {np.shape(alpha)} do not fit")
        if len(x) < len(alpha):
            x = np.concatenate([x, 1 - np.sum(x, 0, keepdims=True)])
        found = np.sum(m.xlogy(alpha - 1.0, x.T).T, 0) + m.lgamma(np.sum(alpha)) - np.sum(m.lgamma(alpha))
        is_valid = _all(
            m.is_less(0.0, np.min(alpha)),
            m.is_at_most(0.0, np.min(x, 0)),
            m.is_less(abs(np.sum(x, 0) - 1), 1e-9),
        )
        return _published(m.select(is_valid, found, math.nan))


multivariate_normal, dirichlet = _MultivariateNormal(), _Dirichlet()
