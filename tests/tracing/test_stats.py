"""`revdiff.stats`, against SciPy's values and their differences."""

from functools import partial

import mpmath as mp
import numpy as np
import pytest
import scipy.stats
from numpy.testing import assert_allclose

import revdiff
from tests.tracing.test_factorisations import differences

# The shapes of each, and a point.
SAMPLES = {
    "norm": ([], 0.7),
    "lognorm": ([0.8], 1.9),
    "t": ([4.5], 0.2),
    "gamma": ([2.5], 1.9),
    "beta": ([2.5, 1.5], 0.9),
    "chi2": ([3.5], 2.9),
    "expon": ([], 1.1),
    "poisson": ([3.5], 2),
    "binom": ([9, 0.3], 2),
}
DISCRETE = ("poisson", "binom")
CASES = [
    (name, log + method)
    for name in SAMPLES
    for method in ("pmf" if name in DISCRETE else "pdf", "cdf", "sf")
    for log in ("", "log")
]


def method_of(library, name, method):
    return getattr(getattr(library, name), method)


@pytest.mark.parametrize(("name", "method"), CASES)
def test_values_inside_and_outside_the_support(name, method):
    x = np.array([-np.inf, -3, -0.5, 0, 1e-9, 0.3, 1, 1.5, 2, 9, 10, 30, np.nan])
    ours, theirs = (method_of(library, name, method) for library in (revdiff.stats, scipy.stats))
    shapes = SAMPLES[name][0]
    for args, options in [(shapes, {}), (shapes, {"loc": -1})]:
        options = options if name in DISCRETE or not options else options | {"scale": 2.5}
        with np.errstate(all="ignore"):
            expected = theirs(x, *args, **options)
        assert_allclose(ours(x, *args, **options), expected, 1e-11, 1e-15)
        assert_allclose(
            getattr(getattr(revdiff.stats, name)(*args, **options), method)(2), expected[8], 1e-11
        )
    assert np.isnan(ours(x, *(-shape for shape in shapes)) if shapes else ours(x, scale=-1)).all()
    assert_allclose(revdiff.compile(lambda x: ours(x, *shapes))(x), ours(x, *shapes), 1e-12, 1e-15)


def to_second_order(ours, theirs, p):
    v, gradient, compiled = np.cos(np.arange(len(p))), revdiff.grad(ours), revdiff.compile(ours)
    slope, curvature = differences(theirs, p, v), differences(gradient, p, v)
    assert [ours(p), compiled(p)] == pytest.approx([theirs(p)] * 2, 1e-12)
    slopes = [gradient(p) @ v, compiled.grad(p) @ v, revdiff.jvp(ours)(p, v)[1], compiled.jvp(p, v)[1]]
    assert slopes == pytest.approx([slope] * 4, 1e-7)
    for found in (compiled.hvp(p, v), revdiff.hessian(ours)(p) @ v):
        assert_allclose(found, curvature, 1e-6, 1e-9)


@pytest.mark.parametrize(("name", "method"), [case for case in CASES if case[1] not in ("sf", "pdf", "pmf")])
def test_derivatives(name, method):
    shapes, x = SAMPLES[name]
    if name in DISCRETE:
        fixed, varied = [x, *shapes[:-1]], shapes[-1:]
    else:
        fixed, varied = [], [x, *shapes, 0.1, 1.3]
    is_held = method[-3:] != "pdf" and name in ("t", "gamma", "beta", "chi2")

    def function(library):
        each = method_of(library, name, method)
        return lambda p: each(*fixed, *([p[0], *shapes, *p[-2:]] if is_held else p))

    to_second_order(function(revdiff.stats), function(scipy.stats), np.array(varied))


def test_a_partial_that_is_not_offered():
    with pytest.raises(revdiff.DomainError, match="gammainc has no partial in a"):
        revdiff.grad(lambda a: revdiff.stats.gamma.cdf(1.0, a))(2.0)


def test_the_tails_keep_their_digits():
    stats = revdiff.stats
    with mp.workdps(60):
        for ours, exact, x in [
            (stats.norm.logcdf, lambda x: mp.log(mp.ncdf(x)), -1e4),
            (stats.norm.logcdf, lambda x: mp.log1p(-mp.ncdf(-x)), 9.0),
            (stats.expon.logcdf, lambda x: mp.log(-mp.expm1(-x)), 50.0),
            (lambda x: stats.gamma.logcdf(x, 1), lambda x: mp.log(-mp.expm1(-x)), 50.0),
            (lambda x: stats.t.logpdf(x, 1), lambda x: -mp.log(mp.pi * (1 + x * x)), 1e200),
            (
                lambda n: stats.t.logpdf(3, n),
                lambda n: -(n + 1) / 2 * mp.log1p(9 / n) - mp.log(mp.beta(n / 2, 0.5) * mp.sqrt(n)),
                1e4,
            ),
            (lambda x: stats.beta.sf(x, 0.01, 1), lambda x: 1 - x ** mp.mpf(0.01), 1e-20),
            (lambda p: stats.binom.logpmf(0, 10, p), lambda p: 10 * mp.log1p(-p), 1e-3),
        ]:
            slope = mp.diff(exact, mp.mpf(x), h=abs(x) * mp.mpf(10) ** -20)
            assert_allclose(revdiff.value_and_grad(ours)(x), [float(exact(mp.mpf(x))), float(slope)], 1e-11)


def test_several_variables():
    x = np.random.default_rng(0).normal(size=(5, 3))
    for case in (
        lambda s, p: np.sum(s.multivariate_normal.logpdf(x, p[:3], np.outer(p[1:], p[1:]) + np.eye(3))),
        lambda s, p: s.multivariate_normal(p[:3], p[1:]).pdf(x[0] * p[0]),
        lambda s, p: np.sum(s.multivariate_normal.logpdf(x[:, 0], p[0], p[1])),
        lambda s, p: s.multivariate_normal.logpdf(p, cov=np.eye(4)),
        lambda s, p: s.dirichlet.logpdf(p[:3] / np.sum(p[:3]), p[1:]),
        lambda s, p: np.sum(s.dirichlet(p[1:]).pdf(np.outer(p[:2], [0.1, 0.2]))),
    ):
        ours, theirs = (partial(case, s) for s in (revdiff.stats, scipy.stats))
        to_second_order(ours, theirs, np.array([0.5, 1.2, 0.8, 2.0]))
