"""Even functions of abs, norm and hypot have their true derivatives at 0."""

import math

import mpmath as mp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import revdiff
from revdiff.chain.op import OPS
from tests import engines
from tests.oracles import FUNCTIONS

# Each is g(r), with g''(0).
EVEN = {
    "R^2": 2,
    "R*R": 2,
    "R^4 + (R/2)^2": 0.5,
    "cos(R)": -1,
    "cosh(3R)": 9,
    "sinc(R)": -(math.pi**2) / 3,
    "exp(-(R/2)^2)": -0.5,
    "R*sin(R)": 2,
    "tanh(-R)^2": 2,
    "(R - 3R^3 + R)^2": 8,
    "hypot(R, 2)": 0.5,
    "hypot(R, R)^2": 4,
    "(R*abs(1 + R^2))^2": 2,
    "R^(4/2)": 2,
}


@pytest.mark.parametrize("engine", engines.CALLED[:3])
@pytest.mark.parametrize("magnitude", ["norm(x)", "hypot(x[0], x[1])", "abs(x)[0]"])
@pytest.mark.parametrize("body", EVEN)
def test_the_hessian_at_zero(engine, magnitude, body):
    _, _, hessian = engine.at_point(f"f(x=[0, 0]): {body.replace('R', magnitude)}", hessian=True)
    assert_allclose(hessian, EVEN[body] * np.diag([1, "abs" not in magnitude]), 1e-14)


@pytest.mark.parametrize("engine", engines.CALLED)
@pytest.mark.parametrize("mode", engines.MODES)
def test_an_exact_fit(engine, mode):
    text = "f(w=[1, 1], B=[[1, 2], [3, 4]], y=[3, 7], p=2): norm(B@w - y)^2 + sum(abs(w - 1)^p)"
    assert_allclose(engine.at_point(text, "w", mode, hessian=True)[2], [[22, 28], [28, 42]])


def test_traced_functions():
    formula = revdiff.compile("f(x): cos(norm(x))")
    for function, curvature in [
        (lambda x: np.linalg.norm(x) ** 2, 2 * np.eye(2)),
        (lambda x: np.sum(np.cos(abs(x))), -np.eye(2)),
        (lambda x: abs(x) @ abs(x), 2 * np.eye(2)),
        (lambda x: np.std(x) ** 2, [[0.5, -0.5], [-0.5, 0.5]]),
        (lambda x: np.std(x[:1]), np.zeros((2, 2))),
        (lambda x: formula(x), -np.eye(2)),
    ]:
        assert_allclose(revdiff.hessian(function)(np.zeros(2)), curvature, atol=1e-15)
        assert_allclose(revdiff.compile(function).hessian(np.zeros(2)), curvature, atol=1e-15)
        assert_allclose(revdiff.compile(revdiff.grad(function)).jacobian(np.zeros(2)), curvature, atol=1e-15)


def test_higher_orders():
    derivative, found = lambda x: np.cos(abs(x)), []
    for _ in range(4):
        derivative = revdiff.grad(derivative)
        found.append(derivative(0.0))
    assert found == pytest.approx([0, -1, 0, 1], 1e-15)


@pytest.mark.parametrize("name", [name for name, op in OPS.items() if op.even_series or op.odd_series])
def test_series_agree_with_mpmath(name):
    op = OPS[name]
    taylor = mp.taylor(FUNCTIONS[name], 0, 7)
    assert_allclose(op.even_series or op.odd_series, np.array(taylor[bool(op.odd_series) :: 2], float), 1e-13)


def test_only_a_true_kink_gets_a_note():
    assert revdiff.evaluate("f(x=0, v=[0, 0]): cos(abs(x)) + norm(v)^2").notes == []
    assert len(revdiff.evaluate("f(x=0): abs(x)^2 + abs(x)").notes) == 1


# Each is smooth at 0, and mpmath finds its curvature from values alone.
SMOOTH = [
    "exp(abs(x)) + exp(-abs(x))",
    "(1 + abs(x))*(1 - abs(x))",
    "abs(x)*abs(2*x)",
    "abs(-x)*abs(sin(1e9*x))",
    "abs(x**2)",
    "abs(cos(x) - 1)",
    "(1 + sqrt(3)*abs(x))*exp(-sqrt(3)*abs(x))",
    "abs(x) - ln(1 + abs(x))",
    "max(abs(x), 0)*min(abs(x), 1)",
    "abs(abs(x) - 3*abs(x))*abs(x)",
]


@pytest.mark.parametrize("body", SMOOTH)
def test_any_smooth_function_of_abs(body):
    with mp.workdps(80):
        expected = float(mp.diff(lambda x: eval(body, {**vars(mp), "x": x}), 0, 2, h=mp.mpf("1e-30")))
    for engine in engines.CALLED[:3]:
        for mode in engines.MODES:
            _, slopes, hessian = engine.values[0].at_point(f"f(x=0): {body}", mode=mode, hessian=True)
            assert list(slopes) == [0] and hessian == pytest.approx(expected, 1e-14)
    names = {**vars(np), "ln": np.log, "max": np.maximum, "min": np.minimum}
    function = eval(f"lambda x: {body}", names)
    assert revdiff.grad(revdiff.grad(function))(0.0) == pytest.approx(expected, 1e-14)
    assert revdiff.hessian(function)(0.0) == pytest.approx(expected, 1e-14)
    assert revdiff.compile(revdiff.grad(function)).jacobian(0.0) == pytest.approx(expected, 1e-14)


@pytest.mark.parametrize("engine", engines.CALLED)
@pytest.mark.parametrize("mode", engines.MODES)
@pytest.mark.parametrize(
    "loss", ["dot(abs(r), abs(r))", "sum(min(abs(r), 1)^2)", "sum(clip(abs(r), 0, 1)^2)"]
)
def test_losses_at_an_exact_fit(engine, mode, loss):
    text = f"f(w=[1, 1], X=[[1, 2], [3, -4], [1, -1]], y=[3, -1, 0]): r = X@w - y; {loss}"
    assert_allclose(engine.at_point(text, "w", mode, hessian=True)[2], [[22, -22], [-22, 42]])


def test_a_true_kink_keeps_its_slope():
    result = revdiff.evaluate("f(x=0, y=0): exp(abs(x)) + 3*abs(x - y) + y", hessian=True)
    assert result.grad == {"x": 0, "y": 1}


@pytest.mark.parametrize("body", ["max(abs(x), x)", "abs(x + abs(x)/2)", "relu(abs(x) - x)"])
def test_a_kink_inside_a_kink_keeps_its_slope(body):
    assert revdiff.evaluate(f"f(x=0): {body}", hessian=True).grad == revdiff.evaluate(f"f(x=0): {body}").grad


@pytest.mark.parametrize("magnitude", ["norm(x)", "hypot(x[0], x[1])"])
def test_a_smooth_form_that_is_not_found_gives_no_number(magnitude):
    result = revdiff.evaluate(f"f(x=[0, 0]): r = {magnitude}; (1 + r)*exp(-r)", hessian=True)
    assert np.isnan(np.diag(result.hessian)).all()


def test_a_primitive_on_either_side_of_the_kink():
    exp = revdiff.primitive(np.exp, lambda x, out, g: g * out)
    for function in (lambda x: exp(abs(x)) + exp(-abs(x)), lambda x: 2 * np.cosh(abs(exp(x) - 1))):
        assert revdiff.hessian(function)(0.0) == pytest.approx(2, 1e-15)
        assert revdiff.compile(function).hessian(0.0) == pytest.approx(2, 1e-15)
