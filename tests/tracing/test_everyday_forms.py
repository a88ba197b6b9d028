"""What programs that were written for SciPy or JAX do: arrays of scalars, aux, records and foreign code."""

import math
import pickle
from dataclasses import dataclass

import numpy as np
import pytest
import scipy.integrate
import scipy.linalg
import scipy.optimize
import scipy.sparse
import scipy.special
import scipy.stats
from numpy.testing import assert_allclose
from scipy.sparse.linalg import spsolve

import revdiff
from examples import bratu, gaussian_process

X = np.array([0.3, 1.1, -0.7])
both_ways = pytest.mark.parametrize(
    "value_and_grad",
    [revdiff.value_and_grad, lambda f: revdiff.compile(f).value_and_grad],
    ids=["plain", "compiled"],
)


def agrees_with_differences(value_and_grad, f, x=X):
    value, slopes = value_and_grad(f)(x)
    assert value == pytest.approx(f(x), 1e-13)
    assert_allclose(slopes, [(f(x + h) - f(x - h)) / 2e-6 for h in 1e-6 * np.eye(len(x))], 1e-6, 1e-8)


@both_ways
@pytest.mark.parametrize(
    "body",
    [
        "np.sum(np.array([x[0], x[1] ** 2, 3.0]) * x)",
        "(np.array([[np.cos(x[0]), -np.sin(x[0])], [np.sin(x[0]), np.cos(x[0])]]) @ x[1:])[0]",
        "np.sum(np.exp(np.array([x[0], x[1]])) ** 2) + np.sum([x[0], x[2]])",
        "np.mean([x[0], 2.0]) + np.std([x[0], x[1], x[2]])",
        "np.linalg.norm(np.array([x[0], x[1]]) - np.ones(2))",
        "np.linalg.solve(np.array([[x[0], 1], [2, x[1]]]), x[:2])[0]",
        "np.mean(np.eye(2) @ np.asarray([x[0] * x[1], x[2]])) + np.asarray(x[0])",
        "revdiff.math.logsumexp(np.array([x[0], x[1]]))",
    ],
)
def test_arrays_of_traced_scalars(value_and_grad, body):
    agrees_with_differences(value_and_grad, eval(f"lambda x: {body}"))


def test_an_array_of_traced_scalars_as_a_result():
    rates = lambda y, t: np.array([y[1], -y[0] * y[1]])  # noqa: E731
    expected = [[0, 1], [-2, -1]]
    assert revdiff.jacobian(rates)(np.array([1.0, 2]), 0.0).tolist() == expected
    assert revdiff.compile(rates, wrt="y").jacobian(np.array([1.0, 2]), 0.0).tolist() == expected
    with pytest.raises(revdiff.TracingError, match=r"np\.stack"):
        revdiff.grad(lambda x: np.linalg.det(np.array([[x, 1], [2, x]])))(1.0)
    with pytest.raises(revdiff.TracingError, match=r"np\.stack"):
        revdiff.grad(lambda x: np.sin(np.array([x, 1]))[0])(1.0)


@both_ways
@pytest.mark.parametrize("kind", ["csr_array", "csc_matrix", "coo_array", "dia_array", "lil_matrix"])
def test_products_with_a_sparse_matrix(value_and_grad, kind):
    a = getattr(scipy.sparse, kind)(np.array([[1, 0, 2], [0, 0, 0], [0, 3, 4], [5, 0, 0]]))

    def f(x):
        return np.sum(np.sin(a @ x)) + np.sum((a.dot(np.outer(x, x[:2])).T @ a) ** 2) + (x @ a.T)[0]

    agrees_with_differences(value_and_grad, f)


def test_a_compiled_function_follows_its_sparse_matrix():
    a = scipy.sparse.eye_array(3, format="csr")
    f = revdiff.compile(lambda x: np.sum(a @ x))
    assert f.grad(X).tolist() == [1, 1, 1]
    a.data[1] = 5
    assert f.grad(X).tolist() == [1, 5, 1]


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("scipy.stats.norm.logpdf(x[0])", "scipy.stats.norm.logpdf .* revdiff.stats.norm.logpdf"),
        ("scipy.stats.gamma(2, scale=x[0]).cdf(1)", "scipy.stats.gamma.* revdiff.stats.gamma"),
        ("scipy.stats.multivariate_normal.logpdf(x)", "revdiff.stats.multivariate_normal.logpdf"),
        ("scipy.stats.cauchy.pdf(x).sum()", "scipy.stats.cauchy.pdf .* revdiff.primitive"),
        ("scipy.special.logsumexp(x)", "scipy.special.logsumexp .* revdiff.math.logsumexp"),
        ("scipy.special.polygamma(1, x[0])", "scipy.special.polygamma .* revdiff.math.polygamma"),
        (
            "scipy.integrate.odeint(lambda y, t: -y, x, [0, 1]).sum()",
            "scipy.integrate.odeint .* revdiff.odeint",
        ),
        ("scipy.integrate.quad(lambda t: t * x[0], 0, 1)[0]", "scipy.integrate.quad .* revdiff.quad"),
        ("scipy.optimize.brentq(lambda t: t - x[0], -5, 5)", "scipy.optimize.brentq .* revdiff.root"),
        ("scipy.linalg.expm(np.diag(x)).sum()", "scipy.linalg.expm .* revdiff.math.expm"),
        (
            "scipy.linalg.cho_solve((np.eye(3), True), x).sum()",
            "scipy.linalg.cho_solve .* revdiff.math.cho_solve",
        ),
        ("scipy.linalg.inv(np.diag(x)).sum()", "scipy.linalg.inv .* np.linalg.inv"),
    ],
)
@both_ways
def test_a_refusal_names_the_function_and_its_replacement(value_and_grad, body, message):
    with pytest.raises(revdiff.TracingError, match=message):
        value_and_grad(eval(f"lambda x: {body}"))(X)


@pytest.mark.parametrize("index", [np.array([0, 1]), np.array(1)])
def test_a_plain_array_with_a_traced_index(index):
    with pytest.raises(revdiff.TracingError, match=r"^plain\[index\].*revdiff\.math\.take"):
        revdiff.compile(lambda x, i: np.sum(X[i] * x[0]))(X, index)


@both_ways
def test_logsumexp_with_weights(value_and_grad):
    a = np.array([[1000.0, 1001, 2000], [-3, 0, 1]])
    assert_allclose(revdiff.math.logsumexp(a, 1, [2, 1, 0]), scipy.special.logsumexp(a, 1, [2, 1, 0]))
    agrees_with_differences(value_and_grad, lambda x: revdiff.math.logsumexp([x, 2 * x], b=x + 0.7))


def test_the_gaussian_process_learns_its_noise():
    (_, _, noise), slope = gaussian_process.main()
    assert (noise, slope) == pytest.approx((0.1, -1), 0.1)


def test_bratus_equation_reaches_its_known_peak():
    assert bratu.solve(side=63).max() == pytest.approx(0.7971, abs=2e-4)


def with_report(x):
    return np.sum(x**2), {"largest": np.max(x), "parts": (x**2, x[0])}


def is_report(aux):
    return (aux["largest"], aux["parts"][0].tolist(), aux["parts"][1]) == (1.1, (X**2).tolist(), 0.3)


def test_aux():
    compiled = pickle.loads(pickle.dumps(revdiff.compile(with_report, has_aux=True)))
    for name in ("grad", "jacobian", "hessian"):
        for f in (getattr(revdiff, name)(with_report, has_aux=True), getattr(compiled, name)):
            found, aux = f(X)
            assert is_report(aux) and np.array_equal(found, 2 * (np.eye(3) if name == "hessian" else X))
    for f in (revdiff.value_and_grad(with_report, has_aux=True), compiled.value_and_grad):
        (value, aux), slopes = f(X)
        assert is_report(aux) and type(aux["largest"]) is float and value == pytest.approx(slopes @ X / 2)
    for f in (revdiff.jvp(with_report, has_aux=True), compiled.jvp):
        value, slope, aux = f(X, X)
        assert is_report(aux) and slope == pytest.approx(2 * value)
    assert is_report(compiled(X)[1])
    assert revdiff.grad(lambda x: (x * x, "text"), has_aux=True)(3.0) == (6, "text")
    assert revdiff.grad(lambda x: revdiff.grad(lambda y: (y, x * y), has_aux=True)(x)[1])(3.0) == 6
    with pytest.raises(revdiff.ArgumentError, match="pair"):
        revdiff.grad(np.sum, has_aux=True)(X)


@both_ways
def test_stop_gradient(value_and_grad):
    def f(x):
        held = revdiff.stop_gradient({"x": x, "name": "a"})["x"]
        return np.sum(x * held + np.sqrt(held - held))

    assert value_and_grad(f)(X)[1].tolist() == X.tolist()
    assert not revdiff.hessian(f)(X).any() and not revdiff.compile(f).hessian(X).any()


@dataclass(frozen=True)
class Line:
    slopes: np.ndarray
    offset: float

    def __post_init__(self):
        assert self.offset > 0

    def at(self, x):
        return x @ self.slopes - self.offset


@both_ways
def test_dataclasses(value_and_grad):
    differentiate = value_and_grad(lambda p: p["line"].at(X))
    for offset in (1.0, 2.0):
        value, found = differentiate({"line": Line(np.zeros(3), offset)})
        assert (value, type(found["line"]), found["line"].offset) == (-offset, Line, -1)
        assert found["line"].slopes.tolist() == X.tolist()


def nested(x, p):
    return {"sum": np.sum(x) * p["a"], "rest": (x**2, [x[0], p["a"]])}


def test_nested_results():
    f, p = revdiff.compile(nested), {"a": 2.0}
    flat = revdiff.tracing.containers.flatten

    def same(ours, theirs):
        mine, others = [], []
        assert flat(ours, mine) == flat(theirs, others)
        for a, b in zip(mine, others, strict=True):
            assert np.shape(a) == np.shape(b)
            assert_allclose(a, b)

    same(f(X, p), nested(X, p))
    same(f.jacobian(X, p), revdiff.jacobian(nested, (0, 1))(X, p))
    same(f.value_and_grad(X, p), (nested(X, p), f.jacobian(X, p)))
    same(f.hessian(X, p), revdiff.jacobian(revdiff.jacobian(nested, (0, 1)), (0, 1))(X, p))
    same(f.jvp(X, p, (X, p)), revdiff.jvp(nested, (0, 1))(X, p, (X, p)))
    same(f.vjp(X, p, nested(X, p)), revdiff.vjp(nested, (0, 1))(X, p, nested(X, p)))
    same(revdiff.grad(lambda x: f(x, p)["sum"])(X), np.full(3, 2.0))
    same(revdiff.compile(lambda x: {"y": x * x}).map(X), ({"y": X**2}, {"y": 2 * X}))


def each(function):
    return lambda x: np.array([function(float(one)) for one in np.ravel(x)]).reshape(np.shape(x))


OPAQUE = revdiff.primitive(each(math.sin), lambda x, out, g: g * each(math.cos)(x), "opaque")
POLAR = revdiff.primitive(
    lambda x, y: (each(math.sqrt)(x * x + y * y), np.arctan2(y, x)),
    lambda x, y, out, g: (
        g[0] * x / out[0] - g[1] * y / out[0] ** 2,
        g[0] * y / out[0] + g[1] * x / out[0] ** 2,
    ),
)


@both_ways
def test_primitives_with_foreign_code_and_several_results(value_and_grad):
    agrees_with_differences(value_and_grad, lambda x: np.sum(OPAQUE(x * x) ** 2) + OPAQUE(x[0]))
    agrees_with_differences(
        value_and_grad, lambda x: np.sum(np.prod(POLAR(x, x[0])[0])) + POLAR(x[0], x[1])[1]
    )
    agrees_with_differences(value_and_grad, lambda x: np.sum(revdiff.vmap(OPAQUE)(x) ** 3))


def test_calls_of_a_primitive_that_print_alike_stay_apart():
    solve = revdiff.primitive(
        lambda x, a: spsolve(a, np.asarray(x)), lambda x, a, out, g: (spsolve(a.T, np.asarray(g)), None)
    )
    a, b = (scipy.sparse.csr_array(k * np.eye(3)) for k in (1, 5))
    agrees_with_differences(
        lambda f: revdiff.compile(f).value_and_grad, lambda x: np.sum(solve(x, a) + solve(x, b))
    )


@both_ways
def test_foreign_code_in_a_loop(value_and_grad):
    agrees_with_differences(
        value_and_grad, lambda x: revdiff.scan(lambda s, y: (OPAQUE(s * y), None), x[0], x)[0]
    )


def test_foreign_code_in_a_root_is_refused():
    with pytest.raises(revdiff.LimitError, match="cannot be traced"):
        revdiff.grad(lambda c: revdiff.root(lambda u: OPAQUE(u) - c, 0.0))(0.6)


def test_objects_hide_no_nan():
    def f(x):
        return np.nan_to_num(np.array([x, np.log(x - 2)])).sum()

    for way in (revdiff.grad(f), revdiff.compile(f)):
        with pytest.raises(revdiff.TracingError, match=r"np\.stack"):
            way(1.0)
    assert revdiff.grad(lambda x: (x, np.array([x, 2 * x])), has_aux=True)(1.0)[1].dtype == float


def test_higher_derivatives_of_primitives():
    exp = revdiff.primitive(np.exp, lambda x, out, g: g * out)
    assert revdiff.hessian(lambda x: exp(x) ** 2)(0.0) == 4
    f, plain = (
        (lambda x: math.prod(POLAR(x[0], x[1]))),
        lambda x: np.hypot(x[0], x[1]) * np.arctan2(x[1], x[0]),
    )
    for hessian in (revdiff.hessian(f), revdiff.compile(f).hessian):
        assert_allclose(hessian(X), revdiff.hessian(plain)(X), atol=1e-14)
    assert_allclose(revdiff.compile(revdiff.grad(lambda x: OPAQUE(x)))(0.3), math.cos(0.3))
    assert_allclose(revdiff.compile(lambda x: OPAQUE(x)).jacobian(X), np.diag(np.cos(X)))
    with pytest.raises(revdiff.TracingError, match="trace the backward of opaque"):
        revdiff.compile(lambda x: OPAQUE(x)).hessian(0.3)
    with pytest.raises(revdiff.LimitError, match="cannot be traced"):
        revdiff.compile(lambda x: OPAQUE(x)).map(X)
