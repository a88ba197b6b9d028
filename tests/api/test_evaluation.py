import numpy as np
import pytest

import revdiff
from revdiff.chain.op import OPS
from revdiff.explain.check import compare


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


@pytest.mark.parametrize(
    "body",
    ["x[x > 0]", "m = x > 0; x[m]", "x[(x > 0)*(x < 3)]", "x[not x[::-1]]", "x[[1 > 0, 1 < 0]]", "x[mask]"],
)
def test_conditions_are_no_indices(body):
    with pytest.raises(revdiff.ShapeError, match=r"where\(condition"):
        revdiff.evaluate(f"f(x=[1, -2, 5], mask=[1, 0, 1] > 0): {body}")


def test_a_boolean_argument_is_no_index_but_numbers_made_of_one_are():
    pick = revdiff.compile("f(x, i): sum(x[i])", wrt="x")
    assert pick([1, -2, 5], np.array([1, 0, 1])) == -3
    for mask in (np.array([True, False, True]), [True, False, True]):
        with pytest.raises(revdiff.ShapeError, match=r"where\(condition"):
            pick([1, -2, 5], mask)
    assert revdiff.evaluate("f(x=[1, -2, 5]): sum(x[1*(x > 0)]) + [10, 20][x[0] > 0]").value == 17


def test_the_hessian_of_an_array_counts_every_output():
    with pytest.raises(revdiff.LimitError, match="9,000,000 by 3,000"):
        revdiff.compile("f(x): sin(x)").hessian(np.ones(3000))
    with pytest.raises(revdiff.LimitError, match="250,000 by 500"):
        revdiff.evaluate(f"f(x={[1] * 500}): sin(x)", hessian=True)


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
    comparisons = compare(revdiff.evaluate(text).formula)
    assert comparisons
    assert all(one.modes_agree and one.has_estimate and one.estimate_agrees for one in comparisons)


def test_the_check_catches_a_planted_rule(monkeypatch):
    monkeypatch.setattr(OPS["sin"], "partials", (lambda m, x, out: 1.0001 * m.cos(x),))
    assert [one.estimate_agrees for one in compare(revdiff.evaluate("f(x=1, y=2): sin(x)*y").formula)] == [
        False,
        True,
    ]
