import pickle
from functools import partial

import numpy as np
import pytest
import scipy.optimize
from numpy.testing import assert_allclose, assert_array_equal

import revdiff
from examples import language_model, spiral

X = np.array([0.5, -1.0, 2.0])


def product(x, y=5.0):
    return x**2 * y


def test_flat_arguments():
    f = revdiff.compile(product)
    assert f(3, 5) == f(3.0, 5.0) == f(y=5, x=3) == f(3) == 45
    assert f.value_and_grad(3, 5) == (45, (30, 9))
    assert f.hessian(3, 5) == ((10, 6), (6, 0))
    assert_array_equal(f.map(X, 2.0)[1][0], 4 * X)
    assert_array_equal(f([1, 2], 2), [2, 8])
    assert pickle.loads(pickle.dumps(revdiff.compile(product, wrt="y"))).grad(3, 5) == 9
    assert revdiff.compile(np.sin).grad(0.0) == 1
    assert revdiff.compile(lambda *xs: xs[0] * xs[1]).grad(2, 3) == (3, 2)
    with pytest.raises(revdiff.ArgumentError, match="z"):
        f(1, z=2)


def test_it_traces_once_for_each_set_of_shapes():
    shapes = []

    def f(x):
        shapes.append(x.shape)
        return np.mean(x**2)

    compiled = revdiff.compile(f)
    for x in (X, 2 * X, X[:2], X):
        assert_allclose(compiled.grad(x), 2 * x / len(x))
        assert compiled(x) == pytest.approx(np.mean(x**2))
    assert shapes == [(3,), (2,)]


@pytest.mark.parametrize(
    ("loss", "weights", "data"),
    [
        (spiral.loss, spiral.initial_weights(8), [spiral.spiral(10, seed) for seed in (0, 1)]),
        (language_model.loss, language_model.initial_weights(5, 4), [([0, 3, 1],), (np.array([4, 4, 2]),)]),
    ],
)
def test_networks(loss, weights, data):
    compiled = revdiff.compile(loss, wrt="weights")
    for batch in data * 2:
        value, gradient = compiled.value_and_grad(weights, *batch)
        expected = revdiff.value_and_grad(loss)(weights, *batch)
        assert value == pytest.approx(expected[0])
        for name in weights:
            assert_allclose(gradient[name], expected[1][name], atol=1e-14)


def test_every_derivative_nests_as_its_argument():
    f = revdiff.compile(lambda p, k: k * p["a"] ** 2 * p["b"][0], wrt="p")
    p, v = {"a": 3.0, "b": (5.0,)}, {"b": (1.0,), "a": 0.0}
    assert f.grad(p, 1) == {"a": 30, "b": (9,)}
    assert f.hessian(p, 1) == {"a": {"a": 10, "b": (6,)}, "b": ({"a": 6, "b": (0,)},)}
    assert f.jvp(p, v, 1) == (45, 9)
    assert f.vjp(p, 2.0, 1) == (45, {"a": 60, "b": (18,)})
    assert f.hvp(p, v, 1) == {"a": 6, "b": (0,)}
    assert f.grad({"b": (5.0,), "a": 1.0}, 2) == {"a": 20, "b": (2,)}


def test_counts_and_options_are_fixed():
    def f(x, n, how="sum", *, activation=np.tanh):
        for _ in range(n):
            x = activation(x)
        return getattr(np, how)(x)

    compiled = revdiff.compile(f, wrt="x")
    for args, keywords in [((1,), {}), ((2,), {}), ((2, "max"), {}), ((2,), {"activation": np.sin})]:
        assert compiled(X, *args, **keywords) == pytest.approx(f(X, *args, **keywords))
    assert_allclose(revdiff.compile(partial(f, n=1)).grad(X), 1 / np.cosh(X) ** 2)


def test_indices_and_masks_as_arguments():
    table = np.array([10.0, 20.0, 30.0])
    assert revdiff.compile(lambda x, i: x * revdiff.math.take(table, i), wrt="x").grad(1.0, 2) == 30
    pick = revdiff.compile(lambda x, which: x[which].sum(), wrt="x")
    assert_array_equal(pick.grad(X, np.array([1, 1, 0])), [1, 2, 0])
    with pytest.raises(revdiff.ShapeError, match="index 3"):
        pick(X, np.array([1, 3, 0]))
    for mask in (np.array([True, True, False]), [True, True, False]):
        with pytest.raises(revdiff.TracingError, match=r"np\.where"):
            pick.grad(X, mask)
        masked = revdiff.compile(lambda x, mask: np.where(~mask, x, 0).sum(), wrt="x")
        assert_array_equal(masked.grad(X, mask), [0, 0, 1])


def test_refusals():
    with pytest.raises(revdiff.TracingError, match=r"branch.*np\.where"):
        revdiff.compile(lambda x: x if x > 0 else -x)(1)
    with pytest.raises(revdiff.TracingError, match=r"revdiff\.math\.take"):
        revdiff.compile(lambda i: X[i])(np.array([0]))
    w = revdiff.Variable(2.0)
    with pytest.raises(revdiff.TracingError, match="pass it as an argument"):
        revdiff.compile(lambda x: w * x)(1.0)
    with pytest.raises(revdiff.TracingError, match="pass it as an argument"):
        revdiff.grad(lambda y: revdiff.compile(lambda x: x * y)(1.0))(1.0)


def test_compiled_and_traced_functions_call_each_other():
    formula = revdiff.compile("f(x, y): sum(x^2) * y")
    assert_allclose(revdiff.grad(lambda x: formula(2 * x, 3))(X), 24 * X)
    assert_allclose(revdiff.grad(lambda y: formula.grad(X, y)[0] @ X)(1.0), 2 * X @ X)
    assert_allclose(revdiff.compile(lambda x: formula(x, x[0])).grad(X), X + np.array([X @ X, 0, 0]))
    assert revdiff.compile(revdiff.grad(product)).grad(3.0, 5.0) == (10, 6)
    nested = revdiff.compile(lambda p: p[0] * p[1])
    assert revdiff.grad(lambda x: nested((x, x)) + nested([x, 2]))(3.0) == 8
    w = revdiff.Variable(X)
    formula(w, 1).backward()
    assert_array_equal(w.grad, 2 * X)


def test_scipy_minimizes_it():
    f = revdiff.compile(lambda w, x, y: np.sum((y - w[0] * np.exp(-w[1] * x)) ** 2), wrt="w")
    data = X, 2 * np.exp(-0.5 * X)
    found = scipy.optimize.minimize(f.value_and_grad, [1, 1], data, "trust-ncg", jac=True, hessp=f.hvp)
    assert_allclose(found.x, [2, 0.5], rtol=1e-4)


@pytest.mark.parametrize(
    "expression",
    [
        "x * (n & 1) + (n ^ 1) + (n >> 1) + x[~n]",
        "x * (n in {1, 2}) + {2: 3.0}.get(n, 1)",
        "np.zeros(n) + np.tile(x, n)[:2]",
        "np.split(x, n + 1)[0] * np.linalg.norm(x, n)",
    ],
)
def test_an_int_is_fixed_wherever_it_is_needed_as_an_int(expression):
    f = eval(f"lambda x, n: {expression}")
    assert_allclose(revdiff.compile(f, wrt="x")(X, 2), f(X, 2))
    with pytest.raises((revdiff.Error, TypeError)):
        revdiff.compile(f)(X, 2)


def test_fixing_ints_for_one_call_does_not_fix_them_for_the_next():
    seen = []

    def f(x, n, how):
        seen.append(n)
        return x[n] if how == "pick" else sum(x[i] for i in range(n))

    compiled = revdiff.compile(f, wrt="x")
    assert compiled(X, 2, "add") == -0.5
    seen.clear()
    assert [compiled(X, n, "pick") for n in range(3)] == list(X)
    assert compiled(X, 2, "add") == -0.5
    assert len(seen) == 1


@pytest.mark.parametrize(
    "statements",
    [
        "y = np.diff(x > 0)",
        "y = (x > 0) + np.array([True, False, True])",
        "y = np.stack([x > 0, x]) * (x > 1)",
        "m = (x > 0).copy(); y = m + np.roll(m, 1) + np.where(x > 1, m, m)",
        "m = (x > 0).astype(float); y = m + m",
        "m = x > 0; y = ~np.pad(m, 1)[1:] | (m @ m)",
        "y = np.zeros_like(x); y[...] = x > 0; y = y + y",
        "m = x > 0; y = m; m &= x > 1",
        "m = x > 0; m[0] = False; m[1] = 5; y = m + m",
        "m = np.zeros_like(x > 0); m |= x > 1; y = ~m",
    ],
)
def test_booleans_behave_as_numpys(statements):
    def f(x):
        names = {"np": np, "x": x}
        exec(statements, names)
        return names["y"]

    assert_array_equal(revdiff.compile(f)(X), f(X).astype(float))


def test_a_copy_of_a_mask_is_no_list_of_indices():
    with pytest.raises(revdiff.TracingError, match=r"np\.where"):
        revdiff.compile(lambda x: x[(x > 0).copy()])(X)


def test_map_takes_every_form_of_call():
    assert_allclose(revdiff.compile(np.sin).map(X), (np.sin(X), np.cos(X)))
    series = revdiff.compile(lambda x, n, *, k=1.0: k * sum(x**i for i in range(n)), wrt="x")
    out = np.empty((2, 3))
    series.map(X, 3, k=2.0, out=out)
    assert_allclose(out, [2 + 2 * X + 2 * X**2, 2 + 4 * X])
    partials = revdiff.compile(lambda p: p["a"] * p["b"]).map({"a": X, "b": 2.0})[1]
    assert_array_equal([partials["a"], partials["b"]], [[2, 2, 2], X])


def test_a_comparison_does_not_hide_a_bad_index():
    f = revdiff.compile(lambda x, i: np.where(x[i] > 0, x[0], 2.0).sum(), wrt="x")
    with pytest.raises(revdiff.ShapeError, match="index 7"):
        f(X, np.array([0, 7]))


def test_a_call_of_another_form_is_not_answered_as_the_last_one():
    def f(p, how):
        return how(p["a"]) + 2 * p["b"][0] + len(p["b"]) + (p["c"] is None)

    compiled, base = revdiff.compile(f, wrt="p"), {"a": 1.0, "b": (2.0,), "c": None}
    others = [base | {"b": (2.0, 3.0)}, base | {"c": 1.0}, dict(reversed(base.items())), base | {"a": X}]
    for p, how in [(base, np.cos), *((other, np.sin) for other in others)]:
        for _ in range(2):
            assert compiled(base, np.sin) == pytest.approx(f(base, np.sin))
        assert_allclose(compiled(p, how), f(p, how))
