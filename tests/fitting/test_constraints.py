import json
import math

import numpy as np
import pytest
from numpy.testing import assert_allclose

import revdiff
from tests.commands import run

ROOT_HALF = math.sqrt(0.5)


@pytest.mark.parametrize("volume", [330, 3.3e-13, 3.3e11])
def test_the_can_at_any_scale(volume):
    found = revdiff.minimize("A(r=1, h=1): 2pi*r^2 + 2pi*r*h", subject_to=f"pi*r^2*h == {volume}")
    r = (volume / 2 / math.pi) ** (1 / 3)
    assert found.converged
    assert_allclose([*found.point.values(), *found.multipliers.values()], [r, 2 * r, 2 / r], 1e-10)


@pytest.mark.parametrize(
    ("solver", "formula", "constraints", "point", "multipliers"),
    [
        ("maximize", "x*y", ["2x + y = 8"], [2, 4], [2]),
        (
            "maximize",
            "3x + 2y",
            ["x + y <= 4", "x + 3y <= 9", "0 <= x <= 3", "y >= 0"],
            [3, 1],
            [2, 0, 0, 1, 0],
        ),
        ("minimize", "(x - 2)^2 + y^2", ["x + y >= 0"], [2, 0], [0]),
        ("minimize", "x^2 + y^2", ["x + y >= 2"], [1, 1], [2]),
        ("minimize", "f(x=0, y=0): x + y", ["x^2 + y^2 == 1"], [-ROOT_HALF] * 2, [-ROOT_HALF]),
        ("minimize", "x + y", ["x^2 + y^2 == 2"], [-1, -1], [-0.5]),  # It starts at the maximum.
        ("maximize", "f = x", ["x^2 + y^2 == 4"], [2, 0], [0.25]),
        ("minimize", "x^4 + y", ["y >= 1"], [0, 1], [1]),
        ("maximize", "H(p=[0.7, 0.2, 0.3]): -sum(p*ln(p))", ["sum(p) == 1"], [1 / 3] * 3, [math.log(3) - 1]),
        ("minimize", "f(w=[1, 1]): sum((w - [2, -1])^2)", ["w >= 0"], [2, 0], [0, 2]),
        ("minimize", "r = 1\nh = 1\nV = r*h\nP = r + h", ["V == 9"], [3, 3], [1 / 3]),
    ],
)
def test_points_and_multipliers(solver, formula, constraints, point, multipliers):
    found = getattr(revdiff, solver)(formula, subject_to=constraints)
    assert found.converged, found.notes
    assert_allclose(np.hstack(list(found.point.values())), point, atol=1e-6)
    assert_allclose(np.hstack(list(found.multipliers.values())), multipliers, atol=1e-7)


def test_hock_and_schittkowskis_problem_71():
    found = revdiff.minimize(
        "f(x=[1, 5, 5, 1]): x[0]*x[3]*sum(x[:3]) + x[2]",
        subject_to=["prod(x) >= 25", "sum(x^2) == 40"],
        bounds={"x": (1, 5)},
    )
    assert found.converged and found.value == pytest.approx(17.0140173)


@pytest.mark.parametrize(
    ("formula", "constraints", "value"),
    [
        ("abs(x - 3) + abs(y)", ["x + 2y == 1"], 1),
        ("x^2 + y^2", ["x + y == 2", "2x + 2y == 4"], 2),
        ("x + y", ["x + y >= 1"], 1),
    ],
)
def test_kinks_repeats_and_ties(formula, constraints, value):
    found = revdiff.minimize(formula, subject_to=constraints)
    assert found.converged and found.value == pytest.approx(value)


@pytest.mark.parametrize(
    ("formula", "constraints", "note"),
    [
        ("x^2", ["x^2 + 1 == 0"], "no point was found that meets x^2 + 1 == 0"),
        ("x + y", ["x >= 2", "x <= 1"], "no point"),
        ("f = x", ["x >= 2e-9", "x <= 1e-9"], "no point"),
        ("x*y", ["x + y == 1", "x + y == 2"], "no point"),
        ("f(x=1e6, y=1e6): x^2 + y^2", ["x - y >= 0.0001", "x - y <= 0", "x >= 1e6"], "no point"),
        ("abs(x) + 1/y", ["y >= 1"], ""),
        ("x - y", ["x + y == 1"], ""),
        ("exp(-x) + y", ["y >= 1"], ""),
        ("1/x", ["x >= 1"], ""),
        ("f(x=0, y=0): x^3 + y", ["y == 0"], ""),
    ],
)
def test_what_has_no_minimum_is_not_converged(formula, constraints, note):
    found = revdiff.minimize(formula, subject_to=constraints)
    assert not found.converged and note in found.notes[0]


def test_hard_places():
    flat = revdiff.minimize("f(x=-2.6, y=2, z=2): (x - y)^2 + (y - z)^4", subject_to="(1 + y^2)*x + z^4 == 3")
    assert flat.converged and flat.value < 1e-15
    bounds = dict.fromkeys("xy", (0, None))
    steep = revdiff.minimize("√x + √y", at="y=2", subject_to="x + y == 4", bounds=bounds)
    assert steep.converged and steep.value == pytest.approx(2)
    assert revdiff.maximize("y", at="x=0.6, y=0.8", subject_to="x^2 + y^2 == 1").value == pytest.approx(1)


def test_the_commands():
    assert run("maximize", "x*y", "--subject-to", "2x + y == 8", "--digits", 9) == (
        0,
        "f = 8\nx = 2\ny = 4\nmultiplier of (2x + y == 8) = 2\n",
        "",
    )
    status, out, err = run("maximize", "x^2", "--format", "json")
    assert (status, json.loads(out)["converged"]) == (1, False) and "keeps rising" in err
    assert run("maximize", "sin(x)", "--bounds", "x=7:9", "--digits", 4).out == "f = 1\nx = 7.854\n"
    assert "compares with" in run("minimize", "x^2", "--subject-to", "x != 1").err
    assert "unknown name 'y'" in run("minimize", "f(x=1): x^2", "--subject-to", "x == y").err
