import numpy as np
import pytest
from scipy import integrate, optimize

import revdiff


def pendulum(y, t, b, c):
    angle, speed = y
    return [speed, -b * speed - c * np.sin(angle)]


def test_they_take_scipys_arguments():
    arguments = pendulum, [3.0, 0.0], np.linspace(1, 9, 17), (0.25, 5.0)
    expected = integrate.odeint(*arguments, rtol=1e-13, atol=1e-13)
    np.testing.assert_allclose(revdiff.odeint(*arguments), expected, rtol=1e-8, atol=1e-10)
    decay = revdiff.odeint(lambda t, y, k: -k * y, 2, [0, 1], args=3, tfirst=True)
    np.testing.assert_allclose(decay, [[2], [2 * np.exp(-3)]], rtol=1e-8)
    arguments = (lambda x, a: np.exp(-a * x) / np.sqrt(x)), 0, np.inf, (2.0,)
    assert revdiff.quad(*arguments) == pytest.approx(integrate.quad(*arguments)[0], rel=1e-8)
    arguments = (lambda x, a: [x[0] * np.cos(x[1]) - a, x[1] * x[0] - x[1] - 5]), [1, 1], (4,)
    np.testing.assert_allclose(revdiff.root(*arguments), optimize.fsolve(*arguments, xtol=1e-13), rtol=1e-8)
    assert type(revdiff.root(np.cos, 1)) is type(revdiff.quad(np.cos, 0, 1)) is float


PAIRS = {
    "odeint": (
        lambda a: revdiff.odeint(lambda y, t: -a * t * y, [a], [0, 1, a])[2, 0],
        lambda a: a * np.exp(-(a**3) / 2),
    ),
    "quad": (
        lambda a: revdiff.quad(lambda x, p: np.where(x < p, x, 0.0), 0, a * a, (a,)),
        lambda a: a * a / 2,
    ),
    "root": (lambda a: revdiff.root(lambda x: x**3 - a, 1.0), np.cbrt),
    "singular": (lambda a: revdiff.quad(lambda x: x / np.sqrt(a * a - x * x), 0, a) * a, lambda a: a * a),
    "nested": (lambda a: revdiff.root(lambda b: revdiff.quad(np.exp, 0, b) - a, 1.0), np.log1p),
    "in scan": (
        lambda a: revdiff.scan(lambda s, _: (revdiff.root(lambda x: x * x - s, 1.0), None), a, length=2)[0],
        lambda a: a**0.25,
    ),
    "of a gradient": (
        lambda a: revdiff.root(revdiff.grad(lambda x: np.exp(x) - a * x), 0.0),
        np.log,
    ),
}


@pytest.mark.parametrize("name", PAIRS)
def test_under_each_transform(name):
    def results(f):
        found = [f(1.5), revdiff.grad(f)(1.5), *revdiff.jvp(f)(1.5, 2.0)]
        found += [
            *revdiff.compile(f).value_and_grad(1.5),
            *revdiff.vmap(revdiff.grad(f))(np.array([1.2, 2.0])),
        ]
        return found + [revdiff.grad(revdiff.grad(f))(1.5)] * (name != "singular")

    np.testing.assert_allclose(*map(results, PAIRS[name]), rtol=1e-8)


def test_a_compiled_function_sees_what_its_rates_read_now():
    settings = {"k": 1.0}
    function = revdiff.compile(lambda a: revdiff.odeint(lambda y, t: -settings["k"] * y, [a], [0, 1])[1, 0])
    assert function(1.0) == pytest.approx(np.exp(-1))
    settings["k"] = 2.0
    assert function(1.0) == pytest.approx(np.exp(-2))


def test_a_heat_equation_is_stiff_and_large():
    x = np.linspace(0, 1, 62)[1:-1]

    def middle(diffusivity):
        def rates(u, t):
            padded = np.concatenate([[0.0], u, [0.0]])
            return diffusivity * 61**2 * (padded[2:] - 2 * u + padded[:-2])

        return revdiff.odeint(rates, np.sin(np.pi * x) + np.sin(9 * np.pi * x), [0, 1])[1, 30]

    rate = 4 * 61**2 * np.sin(np.pi / 122) ** 2
    value = np.sin(np.pi * x[30]) * np.exp(-0.5 * rate)
    np.testing.assert_allclose(revdiff.value_and_grad(middle)(0.5), [value, -rate * value], rtol=1e-8)


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: revdiff.root(lambda x: x * x + 1, 1.0), revdiff.DomainError, "no root was found"),
        (lambda: revdiff.quad(lambda x: 1 / x, 0, 1), revdiff.DomainError, "diverges near x = 0"),
        (lambda: revdiff.odeint(lambda y, t: y * y, [1], [0, 2]), revdiff.DomainError, "blows up at t = 1$"),
        (
            lambda: revdiff.odeint(lambda y, t: y[:1], [1, 2], [0, 2]),
            revdiff.ShapeError,
            r"y0 has shape \(2,\)",
        ),
        (lambda: revdiff.odeint(lambda y, t: y, [1], 2), revdiff.ShapeError, "a list of times"),
        (lambda: revdiff.odeint(lambda y, t: None, [1], [0, 2]), revdiff.ArgumentError, "returned None"),
        (lambda: revdiff.root(lambda x: x[0], [1, 2]), revdiff.ShapeError, "not 1 for 2"),
        (lambda: revdiff.quad("x", 0, 1), revdiff.ArgumentError, "takes a Python function"),
        (lambda: revdiff.quad(lambda x: x if x > 0 else 0, 0, 1), revdiff.TracingError, "np.where"),
        (lambda: revdiff.quad(lambda x: np.random.rand(), 0, 1), revdiff.TracingError, "random"),
        (lambda: revdiff.compile(np.sin, tolerance=1e-3), revdiff.ArgumentError, "to its odeint"),
    ],
)
def test_errors(call, error, words):
    with pytest.raises(error, match=words):
        call()


def test_a_second_derivative_that_uses_the_root_again():
    square = lambda c: revdiff.root(lambda u: u**3 + u - c, 0.0) ** 2  # noqa: E731
    assert revdiff.hessian(square)(2.0) == pytest.approx(-1 / 16)
