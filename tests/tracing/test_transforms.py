import json
import math
import pickle
import tracemalloc
from collections import OrderedDict, namedtuple
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
import scipy.optimize
import scipy.special
from numpy.testing import assert_allclose, assert_array_equal

import revdiff
from revdiff import grad, hessian, jacobian, jvp, value_and_grad, vjp

X = np.array([0.5, -1.0, 2.0])


def rosenbrock(x):
    return np.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)


def test_first_examples():
    assert grad(lambda x: x * x)(3.0) == 6
    assert type(grad(lambda x: x * x)(3)) is float
    assert grad(lambda x: np.exp(x**2) ** 2)(2.0) == pytest.approx(23847.663896333823, rel=1e-15)


def test_control_flow():
    def root(a):
        x = a
        while abs(x * x - a) > 1e-14:
            x = (x + a / x) / 2
        return x

    def power(x, n):
        return 1.0 if n == 0 else x * power(x, n - 1)

    assert grad(root)(2.0) == pytest.approx(0.5 / math.sqrt(2))
    assert grad(power)(2.0, n=5) == 80
    assert grad(power)(2.0, 0) == 0


def test_derivatives_of_rosenbrock():
    assert_allclose(grad(rosenbrock)(X), scipy.optimize.rosen_der(X))
    assert_allclose(hessian(rosenbrock)(X), scipy.optimize.rosen_hess(X))
    assert_allclose(jvp(grad(rosenbrock))(X, X + 1)[1], scipy.optimize.rosen_hess_prod(X, X + 1))
    assert_allclose(hessian(lambda v: rosenbrock(np.stack(v)))(list(X)), scipy.optimize.rosen_hess(X))


def test_jacobian_has_the_shape_of_the_result_then_of_the_argument():
    A = np.arange(6.0).reshape(2, 3)
    assert_array_equal(jacobian(lambda x: A @ x)(X), A)
    assert_array_equal(jacobian(lambda x: A.T @ x)(X[:2]), A.T)
    assert_array_equal(jacobian(lambda A: A @ X)(A), np.einsum("ij,k->ijk", np.eye(2), X))
    assert_array_equal(jacobian(lambda x: [x[0] * x[1], 3.0])(X), [[-1, 0.5, 0], [0, 0, 0]])
    assert hessian(lambda x, y: x * x * y, (0, 1))(3.0, 5.0) == ((10, 6), (6, 0))


def test_containers():
    Pair = namedtuple("Pair", "a b")

    def f(p, scale):
        return scale * (p["pair"].a * p["pair"].b + np.sum(p["list"]) + p["ordered"]["k"] ** 2)

    point = {"pair": Pair(2, 3), "list": [1.0, 2.0], "ordered": OrderedDict(k=4), "unused": (5.0, None)}
    point["list"] = np.array(point["list"])
    found, by_scale = grad(f, (0, 1))(point, 2.0)
    assert (found["pair"].a, found["ordered"], found["unused"], by_scale) == (6, {"k": 16}, (0, None), 25)
    assert grad(lambda x: np.sum(np.sin(x)) + X[:2] @ x)([0, 0]) == [1.5, 0]
    assert grad(lambda x: np.sum(x[0] ** 2 - 0.5 * x[1]) + sum(x[0] + x[1]))([[1, 2], [3, 4]]) == [
        [3, 5],
        [0.5, 0.5],
    ]
    assert jvp(lambda p: p["a"] * p["b"])({"a": 2, "b": 3}, {"b": 1, "a": 0}) == (6, 2)
    assert vjp(lambda x, k: {"y": k * x, "z": x * x})(3.0, {"y": 1, "z": 10}, 2) == ({"y": 6, "z": 9}, 62)


def test_nesting_does_not_confuse_perturbations():
    assert grad(lambda x: x * grad(lambda y: x + y)(1.0))(1.0) == 1
    assert grad(lambda x: x * grad(lambda y: x + y)(x))(1.0) == 1
    assert grad(lambda x: x * grad(lambda y: x * y)(x))(2.0) == 4
    assert grad(lambda x: x * grad(lambda y: x)(x))(2.0) == 0
    assert grad(lambda x: jvp(lambda y: y * y)(3.0, x)[1])(2.0) == 6
    assert grad(lambda x: vjp(lambda y: y * y)(3.0, x)[1])(2.0) == 6
    assert grad(lambda x: grad(lambda y: grad(lambda z: x * y**2 * z**3)(y))(x))(2.0) == 384
    assert grad(lambda x: x * value_and_grad(np.sin)(x)[0])(2.0) == pytest.approx(
        math.sin(2) + 2 * math.cos(2)
    )
    derivative = np.sin
    for order in range(1, 7):
        derivative = grad(derivative)
        assert derivative(0.3) == pytest.approx(math.sin(0.3 + order * math.pi / 2))


def test_what_is_not_selected_contributes_nothing():
    def safe(x):
        return np.sum(np.where(x > 0, np.sqrt(x), 0))

    x = np.array([4.0, 0.0, -1.0])
    assert_array_equal(grad(safe)(x), [0.25, 0, 0])
    assert_array_equal(np.diag(hessian(safe)(x)), [-1 / 32, 0, 0])
    assert_array_equal(grad(lambda x: np.log(x)[0])(x), [0.25, 0, 0])
    assert_array_equal(jacobian(np.sqrt)(x[:2]), [[0.25, 0], [0, np.inf]])
    assert grad(lambda d: np.sum(np.sqrt(d * np.array([0.0, 4.0]))))(1.0) == 1
    assert math.isnan(grad(lambda x: np.cos(np.sqrt(x)))(0.0))
    assert math.isnan(grad(np.log)(-1.0))
    assert grad(lambda x: np.maximum(x, 0) + abs(x))(0.0) == 0.5


def test_textbook_forms_are_stable():
    assert value_and_grad(lambda x: np.log(1 + np.exp(x)))(1000.0) == (1000, 1)
    assert value_and_grad(lambda x: 1 / (1 + np.exp(-x)))(-1000.0) == (0, 0)
    value, slopes = value_and_grad(lambda x: -np.log(np.exp(x) / np.exp(x).sum())[0])(np.array([0.0, 1000.0]))
    assert (value, *slopes) == (1000, -1, 1)


@pytest.mark.parametrize("size", [3, 5000])
def test_changing_an_array_after_its_use_changes_nothing(size):
    def f(x):
        buffer, indices, total = np.zeros(size), np.array([0]), 0.0
        for step in range(3):
            buffer[0], indices[0] = step, step
            total += np.sum(x * buffer) + np.sum(buffer * x) + np.sum(x[indices]) + np.where(buffer, x, 0)[0]
        buffer[:] = 99
        return total

    assert_array_equal(grad(f)(np.ones(size))[:3], [9, 1, 1])


def test_results_share_no_memory():
    x = X.copy()
    value, (a, b) = vjp(lambda a, b: a + b, (0, 1))(x, x, x)
    assert not any(np.shares_memory(p, q) for p, q in [(a, b), (a, x), (value, x)])
    assert grad(np.sum)(np.ones(5000)).flags.writeable


def test_kinds_of_argument():
    for x in (np.array([1, 2], np.int8), np.array([1, 0, 2], np.float32)[::2], pd.Series([1, 2])):
        assert_array_equal(grad(lambda x: np.sum(x**2 * pd.Series([1, 10])))(x), [2.0, 40.0], strict=True)
    for x in (1j, "2", np.ma.array([1.0])):
        with pytest.raises(revdiff.ArgumentError):
            grad(np.sum)(x)


def store_one(x):
    np.zeros(3)[0] = x[0]


def store_all(x):
    np.zeros(3)[:] = x


def store_as_int(x):
    np.zeros(3, int)[0] = x[0]


def accumulate(x):
    total = np.zeros(3)
    total += x


@pytest.mark.parametrize(
    ("function", "replacement"),
    [
        (lambda x: float(x[0]), "np.sin"),
        (lambda x: math.sin(x[0]), "np.sin"),
        (lambda x: np.float64(x[0]), "np.s"),
        (lambda x: int(x[0]), "math.floor"),
        (np.asarray, "np.stack"),
        (lambda x: np.array([x, x]), "np.stack"),
        (lambda x: np.array([x[0], 1.0], dtype=float), "np.s"),
        (scipy.special.logsumexp, "revdiff.math"),
        (scipy.special.dawsn, "revdiff.primitive"),
        (np.fft.fft, "revdiff.primitive"),
        (lambda x: np.sum(x, dtype=int), "np.floor"),
        (lambda x: np.mean(x, where=x > 0), "where"),
        (lambda x: x.partition(1), "np.sort|revdiff.primitive"),
        (pickle.dumps, "threads"),
        (store_one, "zeros_like"),
        (store_all, "zeros_like"),
        (store_as_int, "zeros_like|math.floor"),
        (accumulate, r"a = a \+ x"),
    ],
)
def test_what_would_lose_a_derivative_is_refused(function, replacement):
    with pytest.raises(revdiff.TracingError, match=replacement):
        grad(function)(X)


@pytest.mark.parametrize(
    "call",
    [
        lambda: grad(np.sin)(X),
        lambda: grad(lambda x: None)(X),
        lambda: grad(np.sin, 1)(1.0),
        lambda: grad(np.sin, "x"),
        lambda: grad("x^2"),
        lambda: grad(lambda x: x + X[:2])(X),
        lambda: grad(lambda x: x @ X[:2])(X),
        lambda: grad(lambda x: x[3])(X),
        lambda: grad(lambda x: x[[3]])(X),
        lambda: grad(lambda x: x[0.5])(X),
        lambda: grad(lambda x: x * 1j)(X),
        lambda: grad(lambda x: np.squeeze(x, 0))(X),
        lambda: jvp(np.sin)(X, X[:2]),
        lambda: vjp(np.sin)(X),
    ],
)
def test_mistakes_raise_our_errors(call):
    with pytest.raises(revdiff.Error):
        call()


def test_values_that_outlive_their_call_are_constants():
    log = []

    def f(x):
        log.append(x * log[-1] if log else x)
        return log[-1]

    assert [grad(f)(x) for x in (2.0, 3.0, 5.0)] == [1, 2, 6]
    assert json.dumps([float(x) for x in log]) == "[2.0, 6.0, 30.0]"


def test_threads():
    with ThreadPoolExecutor(4) as pool:
        points = [X * k for k in range(40)]
        assert_allclose(
            list(pool.map(hessian(rosenbrock), points)), list(map(scipy.optimize.rosen_hess, points))
        )
        assert grad(lambda x: sum(pool.map(lambda k: k * x * x, range(100))))(1.0) == 9900


def test_a_derivative_pickles():
    assert_array_equal(pickle.loads(pickle.dumps(grad(rosenbrock)))(X), grad(rosenbrock)(X))


def loop(rate, steps):
    x = 0.0
    for _ in range(steps):
        x = x + rate
    return x


def test_a_long_loop_needs_no_recursion():
    assert grad(loop)(0.5, 200_000) == 200_000
    assert grad(grad(lambda rate: loop(rate, 5000) ** 2))(0.5) == 2 * 5000**2


def test_a_long_line_of_views_needs_no_recursion():
    def f(x):
        for _ in range(20_000):
            x = x[::-1].T
        x[0] = 0
        return x.sum()

    assert_array_equal(grad(f)(X), [0, 1, 1])


def test_memory_is_linear_when_a_loop_reads_a_large_array():
    table = np.ones((300, 300))

    def f(x):
        return sum(x[i] * (table @ x[:300])[0] for i in range(300))

    tracemalloc.start()
    slopes = grad(f)(np.ones(100_000))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert slopes.sum() == 2 * 300 * 300
    assert peak < 15e6


def test_textbook_forms_are_stable_where_the_exponent_holds_plain_arrays():
    data = np.array([[900.0], [-900.0], [0.0]])
    value, slope = value_and_grad(lambda w: np.sum(np.exp(data @ w) / (1 + np.exp(data @ w))))(np.ones(1))
    assert (value, slope.tolist()) == (1.5, [0])
    rows = jvp(lambda z: np.exp(z) / np.exp(z).sum(1)[:, None])(np.full((1, 2), 900.0), np.eye(2)[:1])
    assert_allclose(rows, [[[0.5, 0.5]], [[0.25, -0.25]]])


@pytest.mark.parametrize("divisor", [0.0, math.inf, -math.inf])
def test_floor_division_at_the_extremes(divisor):
    with np.errstate(all="ignore"):
        assert_array_equal(jvp(lambda x: x // divisor)(X, X), (X // divisor, np.zeros(3)))


@pytest.mark.parametrize(
    "misuse",
    [
        lambda x: revdiff.math.softmax(x, axis="a"),
        lambda x: revdiff.math.reshape(x, 3.0),
        lambda x: revdiff.math.stack(3),
        lambda x: x.cumprod(3),
        lambda x: np.where(x > 0, x),
        lambda x: np.where(np.ma.array(X > 0, mask=X > 1), x, 0),
        lambda x: revdiff.check_grad(np.sum, X, argnum="a"),
    ],
)
def test_misuse_raises_revdiffs_errors(misuse):
    with pytest.raises(revdiff.Error):
        jacobian(misuse)(X)


@pytest.mark.parametrize("scale", [1, 40, 400, 900])
@pytest.mark.parametrize(
    "body", ["sum(sigmoid(z) * z)", "dot(cross_entropy(z, [2, 0]), [1, 3])", "cross_entropy(z[1], -1)"]
)
def test_slopes_found_with_the_value_are_those_of_the_rules(body, scale):
    z = scale * np.array([X, X[::-1]])
    expected = revdiff.evaluate(f"f(z={z.tolist()}): {body}")
    functions = {name: getattr(revdiff.math, name) for name in ("sum", "sigmoid", "dot", "cross_entropy")}
    f, variable = eval(f"lambda z: {body}", functions), revdiff.Variable(z)
    f(variable).backward()
    value, gradient = value_and_grad(f)(z)
    assert_allclose(value, expected.value, 1e-13)
    assert_allclose([gradient, variable.grad], [expected.grad["z"]] * 2, 1e-13, 1e-300)
