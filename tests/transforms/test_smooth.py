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
