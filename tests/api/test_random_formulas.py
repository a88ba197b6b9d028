"""Seeded random scalar formulas: engines and modes agree with mpmath, and with each other."""

import random

import numpy as np
import pytest

from tests import oracles
from tests.engines import COMPILED, MAIN, MODES, Engine, assert_matches

NAMES = ["x", "y", "z"]
# Defined and well conditioned for every real argument.
TOTAL = [
    *(
        f"{name}({{}})"
        for name in ("sin", "cos", "atan", "tanh", "asinh", "sigmoid", "softplus", "erf", "sinc", "abs")
    ),
    *(
        "({} + {})",
        "({} - {})",
        "({} * {})",
        "({} / (2 + cos({})))",
        "(-{})",
        "({})**2",
        "({})**3",
        "exp(sin({}))",
    ),
    *(
        "ln(1.5 + sin({}))",
        "sqrt(1 + ({})**2)",
        "(2 + tanh({}))**sin({})",
        "atan2({}, 2 + sin({}))",
        "hypot({}, 1 + exp(cos({})))",
    ),
    *(
        "max({}, {})",
        "min({}, {}, 0.7)",
        "where({} < 0.123, {}, {})",
        "logaddexp({}, {})",
        "lgamma(2 + sin({}))",
        "relu({} - 0.321)",
    ),
]
PARTIAL = [
    *(
        f"{name}({{}})"
        for name in ("sqrt", "ln", "abs", "relu", "exp", "asin", "cbrt", "sign", "floor", "tanh")
    ),
    *(
        "({} + {})",
        "({} - {})",
        "({} * {})",
        "({} / {})",
        "({})**({})",
        "({})**2",
        "({})**0.5",
        "(-{})",
        "hypot({}, {})",
    ),
    *("max({}, {})", "min({}, {})", "where({} < {}, {}, {})", "({} > 0 and {} > 0)", "xlogy({}, {})"),
]


def random_body(generator, forms, leaves, depth):
    if depth == 0 or generator.random() < 0.1:
        return generator.choice(leaves)
    form = generator.choice(forms)
    return form.format(*(random_body(generator, forms, leaves, depth - 1) for _ in range(form.count("{}"))))


@pytest.mark.parametrize("seed", range(40))
@pytest.mark.parametrize("engine", MAIN)
def test_engines_agree_with_mpmath(engine, seed):
    generator = random.Random(seed)
    body = random_body(generator, TOTAL, [*NAMES, *NAMES, "0.5", "3"], 4)
    point = [generator.uniform(-2, 2) for _ in NAMES]
    text = f"f({', '.join(f'{name}={x!r}' for name, x in zip(NAMES, point, strict=True))}): {body}"
    exact = oracles.function_of(NAMES, body)
    value, partials, hessian = engine.at_point(text, mode=MODES[seed % 2], hessian=True)
    assert_matches(value, oracles.derivative(exact, point), 1e-11, 1e-14, text)
    assert_matches(partials, [oracles.derivative(exact, point, i) for i in range(3)], 1e-10, 1e-13, text)
    if hessian is not None:
        expected = [[oracles.derivative(exact, point, i, j) for i in range(3)] for j in range(3)]
        assert_matches(hessian, expected, 1e-9, 1e-12, text)


@pytest.mark.parametrize("seed", range(25))
@pytest.mark.parametrize("engine", COMPILED)
def test_engines_and_modes_agree_at_special_points(engine, seed):
    """The same derivatives exist, and are equal, wherever the value is finite. z is not differentiated."""
    body = random_body(random.Random(seed), PARTIAL, [*NAMES, *NAMES, "0", "1", "2"], 3)
    text = f"f(x, y, z): {body}"
    grid = [axis.ravel() for axis in np.meshgrid(*[[0.0, 1.0, -1.0, 2.0, 0.375, -3.0]] * 3)]
    one_by_one = Engine("numpy").compile(text, wrt=["x", "y"])
    expected = np.array(
        [np.hstack(one_by_one.value_and_grad(*map(float, point))) for point in zip(*grid, strict=True)]
    ).T
    expected[~np.isfinite(expected)] = np.nan
    is_finite = ~np.isnan(expected[0])
    for mode in MODES:
        values, partials = engine.call(engine.compile(text, wrt=["x", "y"], mode=mode).map, *grid)
        assert_matches(values, expected[0], 1e-12, 1e-14, text)
        assert_matches(np.array(partials)[:, is_finite], expected[1:, is_finite], 1e-11, 1e-13, text)
