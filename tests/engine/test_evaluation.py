import math

import numpy as np
import pytest

import revdiff
from revdiff.chain.op import OPS
from revdiff.engine.check import compare


@pytest.mark.parametrize(
    ("text", "notes"),
    [
        ("f(x=0): abs(x)", ["abs(0) is at a kink"]),
        ("f(x=[1, 0]): sum(relu(x))", ["relu(0) at index [1] is at a kink"]),
        ("f(x=2): floor(x)", ["floor(2) is at a jump"]),
        ("f(x=1): where(x < 1, x, 1)", ["1 < 1 is at a branch boundary"]),
        ("f(x=0): x + sqrt(x)", ["df/dx is infinite because sqrt(0)"]),
        ("f(x=[4, 0]): sum(cbrt(x))", ["df/dx[1] is infinite because cbrt(0) at index [1]"]),
        # These kinks are not on the way from a parameter to the result.
        ("f(x=0): where(x > 1, abs(x), x) + abs(0)", []),
        ("f(x=[1, 0]): abs(x)[0]", []),
        ("f(x=0): a = abs(x); x", []),
        ("f(x=0): max(abs(x), 1)", []),
    ],
)
def test_notes(text, notes):
    found = revdiff.evaluate(text).notes
    assert len(found) == len(notes)
    assert all(note.startswith(start) for note, start in zip(found, notes, strict=True))


@pytest.mark.parametrize("text", ["f(x=0): sin(x) + x^1.5", "f(x=[1, 0]): sum(x^1.5)"])
def test_a_second_partial_that_is_not_finite_gets_a_note(text):
    (note,) = revdiff.evaluate(text, hessian=True).notes
    assert "because 0 ^ 1.5" in note


def test_uncertainty_of_a_pendulum():
    result = revdiff.evaluate("T(L=1.20 ± 0.01, g=9.81 +/- 0.02, k=1): 2*pi*k*sqrt(L/g)", wrt="k")
    parts = 0.01 / 1.2 / 2, 0.02 / 9.81 / 2
    assert result.sigma == pytest.approx(result.value * math.hypot(*parts), rel=1e-14)
    assert result.shares["L"] == pytest.approx(parts[0] ** 2 / math.hypot(*parts) ** 2, rel=1e-14)


def test_uncertainty_of_arrays():
    result = revdiff.evaluate("f(x=[1, 2] ± [0.3, 0.4], a=0 ± 0): [sum(x) + sqrt(a), 2x[0]]")
    np.testing.assert_allclose(result.sigma, [0.5, 0.6])


@pytest.mark.parametrize(
    "text",
    [
        "f(x=1e-7): ln(x)",
        "f(x=1e10): sin(x)",
        "f(x=1e6): sin(x)",
        "f(t=1.7e9): exp(-(t - 1.7e9 - 1)^2)",
        "f(x=0): sin(1e12*x)",
        "f(x=1): (x + 1e15) - 1e15",
        "f(x=1e-9): 1 + x",
        "f(x=20): tanh(x)",
        "f(x=2): sin(1000x)",
        "f(x=[1, 2]): x^3/sum(x)",
    ],
)
def test_the_check_confirms_right_partials_at_any_scale(text):
    comparisons = compare(revdiff.evaluate(text))
    assert comparisons
    assert all(one.modes_agree and one.has_estimate and one.estimate_agrees for one in comparisons)


def test_the_check_catches_a_planted_rule(monkeypatch):
    monkeypatch.setattr(OPS["sin"], "partials", (lambda m, x, out: 1.0001 * m.cos(x),))
    assert [one.estimate_agrees for one in compare(revdiff.evaluate("f(x=1, y=2): sin(x)*y"))] == [
        False,
        True,
    ]
