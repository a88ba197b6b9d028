"""A compiled function's interface."""

import math
import pickle
import tracemalloc

import numpy as np
import pytest
from scipy import optimize

import revdiff
from revdiff.native.runtime import processor
from tests.engines import NATIVE, assert_matches

LOSS = "L(w, x, y): sum((y - w[0]*exp(-w[1]*x))^2)"
ROSENBROCK = "f(x): sum(100*(x[1:] - x[:-1]^2)^2 + (1 - x[:-1])^2)"


def decay(rows):
    x = np.linspace(0, 4, rows)
    return x, 3 * np.exp(-0.7 * x)


def test_arguments_go_by_position_name_or_default():
    f = revdiff.compile("sq(u): u*u\nf(x, self=5): sq(x)*self")
    assert f(3, 5) == f(3) == f(x=3) == f(self=5, x=3) == f(np.int8(3), np.array(5.0)) == 45
    assert f(3, True) == f(3.0, np.float64(1)) == 9
    assert f(10**30, 1) == 1e30 * 1e30
    assert f.value_and_grad(3, 5) == (45, (30, 9))
    assert f.hessian(3, 5) == ((10, 6), (6, 0))
    assert f.jvp(3, 5, (1, 2)) == (45, 48)
    assert f.vjp(3, 5, 2) == (45, (60, 18))
    assert f.hvp(3, 5, [1, 2]) == f.hvp(3, np.array([1, 2])) == (22, 6)
    assert type(f(3)) is float


def test_one_parameter_gives_a_bare_partial_unless_wrt_is_a_list():
    assert revdiff.compile("f(x): x^2").grad(3) == 6
    assert revdiff.compile("f(x, y): x*y", wrt="y").grad(3, 5) == 3
    assert revdiff.compile("f(x, y): x*y", wrt=["y"]).grad(3, 5) == (3,)
    assert revdiff.compile("f(x, y): x*y", wrt="y,x").grad(3, 5) == (3, 5)
    assert revdiff.compile("2 + 3").value_and_grad() == (5, ())


class Hostile:
    def __array__(self, *args, **options):
        raise RuntimeError("no")


@pytest.mark.parametrize(
    "odd",
    [
        *(
            "3",
            b"3",
            None,
            1j,
            np.array([1j]),
            np.array(["1"]),
            np.ma.array([1.0], mask=[True]),
            [1, [2]],
            [1, None],
            {},
            {1},
        ),
        *(
            object(),
            float,
            np.ndarray,
            10**400,
            np.datetime64(1, "s"),
            np.zeros(2, "f8,f8"),
            Hostile(),
            np.ones((1,) * 40),
        ),
    ],
    ids=lambda odd: type(odd).__name__,
)
def test_odd_arguments_are_refused(odd):
    f = revdiff.compile("f(x): x^2")
    for method in (f, f.value_and_grad, f.hessian, f.map):
        for warm in (1.0, np.ones(1)):
            method(warm)
            with pytest.raises(revdiff.ArgumentError, match="'x'"):
                method(odd)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda f: f(1), "needs a value for 'y'"),
        (lambda f: f(1, 2, 3), "cannot take 3"),
        (lambda f: f(1, 2, x=1), "'x' twice"),
        (lambda f: f(1, yy=2), "did you mean 'y'"),
        (lambda f: f([1, 2], [1, 2, 3]), r"\(2,\) and \(3,\)"),
        (lambda f: f.map([1, 2], [1, 2, 3]), r"\(2,\) and \(3,\)"),
        (lambda f: f.hvp(1, 2), "needs a vector"),
        (lambda f: f.jvp(1, 2, 3), "an item for each"),
        (lambda f: f.jvp(1, 2, ([1, 2], 3)), "must be a scalar"),
        (lambda f: f.grad(np.ones(20_000), 1), "limit"),
        (lambda f: revdiff.compile("f(x): x", wrt="z"), "no parameter 'z'"),
        (lambda f: revdiff.compile("f(x): x", mode="up"), "mode"),
        (lambda f: revdiff.compile(3), "is text"),
        (lambda f: revdiff.compile("f(x, i): x[i]")([1, 2], 2), "index 2 is outside"),
        (lambda f: revdiff.compile("f(z, i): cross_entropy(z, i)").grad([1, 2], 0.5), "whole number"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises(revdiff.Error, match=message):
        call(revdiff.compile("f(x, y): x*y"))


def test_results_are_fresh_and_arguments_untouched():
    for body in ("x", "x[::-1]", "[1, 2]", "cumsum(x)"):
        f, x = revdiff.compile(f"f(x): {body}"), np.array([1.0, 2.0])
        x.flags.writeable = False
        first = f(x)
        expected = first.copy()
        first[:] = -1
        np.testing.assert_array_equal(f(x), expected)
    _, (dx, dy) = revdiff.compile("f(x, y): sum(cumsum(x + y))").value_and_grad(x, x)
    assert not np.shares_memory(dx, dy)


def test_a_pickle_holds_only_the_text_and_public_names():
    f = revdiff.compile("sq(u): u*u\nf(x, y=2): sq(x)*y", wrt=["x"])
    f(1.0)
    assert pickle.loads(pickle.dumps(f)).value_and_grad(3) == (18, (12,))
    assert b"revdiff." not in pickle.dumps(f)


def test_a_pickle_of_format_1_opens():
    stored = b"cfunctools\npartial\n(crevdiff\ncompile\ntR(crevdiff\ncompile\n"
    stored += b"(t(dVwrt\nVx\nsVmode\nNsNtb(Vf(x, y): x^2*y\ntR."
    assert pickle.loads(stored).value_and_grad(3, 5) == (45, 30)


@pytest.mark.parametrize(
    "text", [LOSS, "L(w, x, y): sqrt(mean((y[1:] - w[0]*x[:-1])^2)) + logsumexp(w[1]*x)"]
)
def test_a_new_length_does_not_recompile(monkeypatch, text):
    f, w = revdiff.compile(text, wrt="w"), np.ones(2)
    f.value_and_grad(w, *decay(100))
    monkeypatch.setattr(processor, "MachineCode", None)
    plain = revdiff.CompiledFunction(f.model, "w", native=False)
    for rows in (101, 64, 5000, 1_000_003):
        assert_matches(
            np.hstack(f.value_and_grad(w, *decay(rows))), np.hstack(plain.value_and_grad(w, *decay(rows)))
        )


@pytest.mark.parametrize("text", [LOSS, "L(w, x, y): sqrt(mean((y - w[0]*exp(-w[1]*x))^2))"])
def test_a_loss_over_data_needs_no_memory_for_its_rows(text):
    f, data = revdiff.compile(text, wrt="w"), decay(2_000_000)
    f.value_and_grad(np.ones(2), *decay(100))
    tracemalloc.start()
    f.value_and_grad(np.ones(2), *data)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 500_000


@pytest.mark.parametrize("engine", NATIVE)
def test_sums_are_as_accurate_as_numpys(engine):
    f, generator = engine.compile("f(x): sum(x)"), np.random.default_rng(1)
    ours, numpys = [], []
    for x in (np.full(3_000_001, 0.1), np.full((1500, 1100), 0.7), *generator.lognormal(0, 2, (20, 100_003))):
        exact = math.fsum(x.flat)
        ours.append(abs(engine.call(f, x) - exact) / math.ulp(exact))
        numpys.append(abs(x.sum() - exact) / math.ulp(exact))
    assert max(ours) <= max(numpys)
    assert engine.call(f, np.array([1.0] * 5000 + [np.inf])) == np.inf


@pytest.mark.parametrize("engine", NATIVE)
def test_rosenbrock_matches_scipy_at_every_order(engine):
    f = engine.compile(ROSENBROCK)
    for length in (2, 3, 9, 40, 4097):
        x, v = np.random.default_rng(length).normal(size=(2, length))
        assert_matches(
            np.hstack(engine.call(f.value_and_grad, x)), [optimize.rosen(x), *optimize.rosen_der(x)], 1e-10
        )
        assert_matches(engine.call(f.hvp, x, v), optimize.rosen_hess_prod(x, v), 1e-9)
        if length < 100:
            assert_matches(engine.call(f.hessian, x), optimize.rosen_hess(x), 1e-10)


@pytest.mark.parametrize("engine", NATIVE)
def test_large_products_go_through_a_library(engine):
    x, w, v = np.random.default_rng(2).normal(size=(3, 60, 60)) / 4
    f = engine.compile("f(W, V, X): sum(relu(X @ W) @ transpose(V[:, ::-1]))", wrt="W,V")
    hidden, flipped = np.maximum(x @ w, 0), v[:, ::-1].T
    value, (dw, dv) = engine.call(f.value_and_grad, w, v, x)
    assert_matches(value, (hidden @ flipped).sum(), 1e-11)
    assert_matches(dw, x.T @ ((hidden > 0) * flipped.sum(axis=1)), 1e-11, 1e-13)
    assert_matches(dv, np.tile(hidden.sum(axis=0)[::-1], (60, 1)), 1e-11)
    x[0] = np.inf  # Rows that an index skips spoil nothing, through BLAS too.
    skipping = engine.compile("f(W, X): sum((X @ W)[1:])", wrt="W")
    assert_matches(engine.call(skipping.grad, w, x), np.tile(x[1:].sum(axis=0)[:, None], 60), 1e-11)


def test_it_plugs_into_scipy():
    loss, data = revdiff.compile(LOSS, wrt="w"), decay(50)
    for options in (
        {"hessp": loss.hvp, "method": "trust-ncg"},
        {"hess": loss.hessian, "method": "trust-exact"},
        {},
    ):
        found = optimize.minimize(loss.value_and_grad, [1, 1], args=data, jac=True, tol=1e-10, **options)
        assert_matches(found.x, [3, 0.7], 1e-6)
    residuals = revdiff.compile("r(w, x, y): y - w[0]*exp(-w[1]*x)", wrt="w")
    assert_matches(optimize.least_squares(residuals, [1, 1], residuals.jacobian, args=data).x, [3, 0.7], 1e-8)
