import math

import numpy as np
import pytest
from numpy.testing import assert_allclose

import revdiff

ROSENBROCK = "f(x=-1.2, y=1): 100(y - x^2)^2 + (1 - x)^2"
# The first five are from Moré, Garbow and Hillstrom, "Testing Unconstrained Optimization Software" (1981).
KNOWN = {
    "Rosenbrock": (ROSENBROCK, [1, 1]),
    "Beale": ("f(x=1, y=1): (1.5 - x + x*y)^2 + (2.25 - x + x*y^2)^2 + (2.625 - x + x*y^3)^2", [3, 0.5]),
    "Wood": (
        "f(a=-3, b=-1, c=-3, d=-1): 100(b - a^2)^2 + (1 - a)^2 + 90(d - c^2)^2 + (1 - c)^2"
        " + 10(b + d - 2)^2 + 0.1(b - d)^2",
        [1, 1, 1, 1],
    ),
    "Powell": ("f(a=3, b=-1, c=0, d=1): (a + 10b)^2 + 5(c - d)^2 + (b - 2c)^4 + 10(a - d)^4", [0, 0, 0, 0]),
    "Brown": ("f(x=1, y=1): (x - 1e6)^2 + (y - 2e-6)^2 + (x*y - 2)^2", [1e6, 2e-6]),
    "40 unknowns": (f"f(x={[0] * 40}): sum(100(x[1:] - x[:-1]^2)^2 + (1 - x[:-1])^2)", [1] * 40),
    "a flat bottom": ("f(x=1): 1 + x^4", [0]),
    "near an undefined region": ("f(x=3): x*ln(x)", [1 / math.e]),
    "a tiny scale": ("f(x=1e-9): (x - 3e-9)^2", [3e-9]),
    "a tiny start": ("f(x=1e-20): (x - 1)^2", [1]),
    "a large offset": ("f(x=1): 1e20 + (x - 3)^2", [3]),
    "a kink": ("f(x=3, y=5): abs(x - 1) + (y - 2)^2", [1, 2]),
    "an unused parameter": ("f(x=1, y=2): (x - 4)^2", [4, 2]),
    "a matrix": ("f(A=[[1, 2], [3, 4]], b=0): sum((A - b)^2) + (b - 5)^2", [5] * 5),
}


@pytest.mark.parametrize("name", KNOWN)
def test_known_minima(name):
    text, truth = KNOWN[name]
    found = revdiff.minimize(text)
    assert found.converged
    point = np.concatenate([np.ravel(x) for x in found.point.values()])
    assert_allclose(point, truth, rtol=1e-10, atol=0 if any(truth) else 1e-6)


@pytest.mark.parametrize(
    ("text", "lowest"),
    [("f(x=0): cos(x)", -1), ("f(x=1, y=0): x^2 + (y^2 - 1)^2", 0), ("f(x=0): x^2 - abs(x)", -0.25)],
)
def test_it_leaves_a_maximum_or_a_saddle(text, lowest):
    found = revdiff.minimize(text)
    assert found.converged and found.value == pytest.approx(lowest)


@pytest.mark.parametrize(
    "text",
    [
        "f(x=0): -x^2",
        "f(x=0): -x^4",
        "f(x=1): x^3",
        "f(x=1, y=0): x^2 - y^2",
        "f(x=0, y=0): 1 + x^2 - y^6",
        "f(x=0, y=0, z=0): x*y*z",
        "f(x=0, y=0): (y - x^2)*(y - 2x^2)",  # Peano's saddle rises along every line through the origin.
        "f(x=1): 1 + exp(-x)",
        "f(x=1, y=1): exp(-x) + y^2",
        "f(x=1): 1/x",
        "f(x=1): ln(x)",
        "f(x=1): 5",
    ],
)
def test_what_has_no_minimum_does_not_converge(text):
    found = revdiff.minimize(text)
    assert not found.converged and found.notes


def test_a_valley_floor_is_a_minimum_with_a_note():
    found = revdiff.minimize("f(x=1, y=3): (x - y)^2")
    assert found.converged and found.value == 0 and "just as low" in found.notes[0]


@pytest.mark.parametrize(
    ("text", "bounds", "point"),
    [
        (ROSENBROCK, {"x": (None, 0.3)}, {"x": 0.3, "y": 0.09}),
        (ROSENBROCK, {"x": (-5, 5)}, {"x": 1, "y": 1}),
        ("f(x=0): -x^2", {"x": (0, 5)}, {"x": 5}),
        ("f(x=3): sqrt(x)", {"x": (0, None)}, {"x": 0}),
        ("f(x=3, y=7): x*ln(x) + y", {"x": (-4, 5), "y": (0.1, 9)}, {"x": 1 / math.e, "y": 0.1}),
    ],
)
def test_bounds(text, bounds, point):
    found = revdiff.minimize(text, bounds=bounds)
    assert found.converged and found.point == pytest.approx(point, rel=1e-12)


@pytest.mark.parametrize("bounds", [None, {"r": (0, None), "h": (0, None)}])
@pytest.mark.parametrize("penalty", [1e6, 1e8, 1e10, 1e11])
def test_it_follows_a_narrow_curved_valley(penalty, bounds):
    """The can of least area for its volume is as high as it is wide."""
    can = f"a(r=1, h=1): 2pi*r^2 + 2pi*r*h + {penalty}*(pi*r^2*h - 330)^2"
    found, radius = revdiff.minimize(can, bounds=bounds), (330 / 2 / math.pi) ** (1 / 3)
    assert found.converged and found.value == pytest.approx(6 * math.pi * radius**2, rel=1e-9)
    assert found.point == pytest.approx({"r": radius, "h": 2 * radius}, rel=1e-7)


def test_it_follows_a_valley_with_several_steep_sides():
    found = revdiff.minimize("f(x=1, y=0, z=0): x + 2y + 1e10*((x^2 + y^2 + z^2 - 1)^2 + (z - x)^2)")
    assert found.converged and found.value == pytest.approx(-math.sqrt(4.5))


def test_it_gives_up_on_a_valley_that_winds_for_too_long():
    found = revdiff.minimize("f(x=0, y=0): 1e6*(y - sin(100x))^2 + (x - 1e4)^2/1e4")
    assert not found.converged and "still falling" in found.notes[0]


def test_wrt_holds_the_others():
    assert revdiff.minimize(ROSENBROCK, wrt="y").point == pytest.approx({"x": -1.2, "y": 1.44})


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("f(x=1): ln(x - 3)", r"ln\(-2\)"),
        ("f(x=1): [x, x]", "needs one number"),
        ("f(x, y=1): x*y", "'x' has no value"),
        ("2 + 2", "nothing to vary"),
        ("f(x=inf): x", "not finite"),
        (f"f(x={[0] * 2001}): sum(x)^2", "limit is 2,000"),
    ],
    ids=lambda text: text[:20],
)
def test_errors_name_the_cause(text, message):
    with pytest.raises(revdiff.Error, match=message):
        revdiff.minimize(text)
