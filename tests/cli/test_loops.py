"""Loops in each command."""

import json
from pathlib import Path

import numpy as np
import pytest
from scipy.optimize import curve_fit

from tests.commands import run

EXAMPLES = Path(__file__).parents[2] / "examples"
LOAN = "owed(r=0.004, pay=900): iterate(b*(1 + r) - pay, b=200000, month=1..360)"


@pytest.mark.parametrize(
    ("formula", "cause"),
    [
        ("f(x=1): iterate(s - 0.2 + 0*ln(s), s=x*3.1, month=1..1000000)", "at month = 17"),
        ("f(x=1): sum(sum(sqrt(x*(3 - i - j)), j=0..i), i=0..5)", "sqrt(-1) at i = 2, j = 2"),
        ("f(x=1): scan(1/(s - 1), s=2*x, k=1..4)", "1 / 0 at k = 2"),
        ("f(x=-1): iterate(s, s=ln(x), k=1..4)", "because of ln(-1)\n"),
        ("f(x=1): iterate([b, sqrt(x - k)], a=0, b=0, k=0..6)[0]", "sqrt(-1) at k = 2"),
        ("f(x=2): 0*iterate(s^2, s=x, k=1..20)", "^ 2 at k = 10"),
        ("f(x=1): sum(sqrt(x*k - 3), k=3..5)", "sqrt(0) at k = 3 has an infinite slope"),
        ("f(x=1): iterate(abs(s) - 1, s=3*x, k=1..6)", "abs(0) at k = 4 is at a kink"),
    ],
)
def test_blame_gives_the_step(formula, cause):
    assert cause in run(formula).err


def test_a_condition_on_the_counter_is_no_kink():
    assert run("f(x=2): sum(where(k > 1, x, 0), k=1..3)").err == ""


@pytest.mark.parametrize("command", [["explain"], ["explain", "--mode", "forward"], ["graph"], ["derive"]])
def test_the_body_is_shown_once(command):
    short, long = (run(*command, LOAN.replace("360", count)).out for count in ("3", "3000"))
    assert short.count("\n") == long.count("\n") > 1
    assert "month=" in long


def test_explain_as_json():
    nodes = json.loads(run("explain", LOAN, "--format", "json").out)["nodes"]
    (loop,) = [node for node in nodes if node["op"] == "loop"]
    assert loop["body"][-1].startswith("the next b is")


def test_check_and_minimize():
    assert "finite differences confirm 2" in run(LOAN, "--check").err
    found = json.loads(run("minimize", "f(x=0): sum((x - k)^2, k=1..9)", "--format", "json").out)
    assert found["point"]["x"] == pytest.approx(5)


def test_an_end_is_never_moved():
    formula = "f(x=1, n=5): sum((x - k)^2, k=1..n)"
    assert run(formula, "--check").status == 0
    assert json.loads(run("minimize", formula, "--format", "json").out)["point"] == {
        "x": pytest.approx(3),
        "n": 5,
    }
    assert "cannot be varied" in run("minimize", formula, "--wrt", "x,n").err


def test_a_column_may_be_an_end(tmp_path):
    (path := tmp_path / "terms.csv").write_text("n\n0\n3\n2.5\n")
    done = run(
        "table", "f(n, x=2, d=[1, 2]): iterate(s*x, s=1, k=1..n) + sum(d[k], k=0..1)", path, "--wrt", "x"
    )
    assert done.out.splitlines()[1:] == ["0,4.0,0.0", "3,11.0,12.0", "2.5,NaN,NaN"]
    assert "row 4, where an end of a loop must be a whole number" in done.err


def test_a_time_series_is_fitted():
    def model(hours, size, rate, capacity):
        sizes = [size]
        for _ in hours[1:]:
            sizes.append(sizes[-1] + rate * sizes[-1] * (1 - sizes[-1] / capacity))
        return sizes

    hours, cells = np.loadtxt(EXAMPLES / "yeast.csv", delimiter=",", skiprows=1).T
    best, covariance = curve_fit(model, hours, cells, [9, 0.5, 600])
    fit = json.loads(run("fit", "-f", EXAMPLES / "yeast.txt", EXAMPLES / "yeast.csv", "--format", "json").out)
    np.testing.assert_allclose(list(fit["params"].values()), best, 1e-5)
    np.testing.assert_allclose(list(fit["stderr"].values()), np.diag(covariance) ** 0.5, 1e-4)
