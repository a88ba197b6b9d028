import csv
import json
import math
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from tests.commands import run

EXAMPLES = Path(__file__).parents[2] / "examples"
LINE = "y(x, a=1, b=0): a*x + b"
FAR_PEAK = "y(x, a=1, m=500): a*exp(-(x-m)^2)"


@pytest.fixture(autouse=True)
def data(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("line.csv").write_text("x,y\n0,1\n1,2\n2,\n2,5\n3,6\n")


def test_the_report_of_a_line_that_can_be_checked_by_hand():
    assert run("fit", LINE, "line.csv", "--report", "middle = 1.5a + b") == (
        0,
        "a      = 1.8 ± 0.2828\n"
        "b      = 0.8 ± 0.5292\n"
        "middle = 3.5 ± 0.3162\n"
        "\n"
        "correlation   a\n"
        "b            -0.802\n"
        "\n"
        "rss = 0.8, dof = 2, rss/dof = 0.4\n"
        "R² = 0.9529, AIC = -2.44, BIC = -3.67\n"
        "rows used = 4, skipped = 1\n"
        "standard errors are scaled by rss/dof\n",
        "note: skipped 1 row with an empty cell; the first is row 4\n",
    )


def test_json_and_csv():
    record = json.loads(run("fit", LINE, "line.csv", "--sigma", "2", "--format", "json").out)
    assert record["params"] == pytest.approx({"a": 1.8, "b": 0.8})
    assert record["stderr"] == pytest.approx({"a": math.sqrt(0.8), "b": math.sqrt(2.8)})
    assert np.allclose(record["covariance"], [[0.8, -1.2], [-1.2, 2.8]])
    assert (record["rss"], record["dof"], record["converged"]) == (pytest.approx(0.2), 2, True)
    out = run("fit", LINE, "line.csv", "--format=csv", "--digits=2", "--report=-max(a, b)").out
    assert list(csv.reader(out.splitlines()))[2:] == [["b", "0.8", "0.53"], ["'-max(a, b)", "-1.8", "0.28"]]


def test_bounds_and_where():
    out = run(
        "fit", LINE, "line.csv", "--bounds", "a=:1,b=-inf:2*pi", "--where", "x < 3", "--format=json"
    ).out
    assert json.loads(out)["params"] == pytest.approx({"a": 1, "b": 5 / 3})


def test_not_converging_is_exit_1_with_the_results_shown():
    status, out, err = run("fit", FAR_PEAK, "line.csv", "--format", "json", "--local")
    assert status == 1 and "not converged" in err
    assert (json.loads(out)["converged"], json.loads(out)["stderr"]["m"]) == (False, "inf")


def test_a_search_says_that_it_left_the_starts():
    status, out, err = run("fit", FAR_PEAK, "line.csv", "--format", "json")
    assert status == 0 and 2 < json.loads(out)["params"]["m"] < 3
    assert "note: the starts led to rss = 66, and a search found this better fit" in err


def test_a_bad_start_points_at_the_operation_and_the_row():
    status, out, err = run("fit", "y(x, k=1.5): sqrt(k - x)", "line.csv", "--local", "--plot", "p.png")
    assert (status, out, Path("p.png").exists()) == (1, "", False)
    assert "line.csv, row 5 (x = 2): at the start, y is NaN because of sqrt(-0.5)" in err and "^^^^" in err


def test_the_decay_example_finds_its_half_life():
    files = ["-f", EXAMPLES / "decay.txt", EXAMPLES / "decay.csv"]
    out = run("fit", *files, "--sigma", "sqrt(counts)", "--report", "half = tau*ln(2)", "--format=json").out
    half = json.loads(out)["derived"]["half"]
    assert abs(half["value"] - 62 * math.log(2)) < 2 * half["stderr"] < 3


def test_the_pendulum_example_matches_the_textbook_budget():
    first = json.loads(run(EXAMPLES / "pendulum.txt", "--format", "json").out.splitlines()[0])
    relative = math.hypot(0.002 / 0.995, 2 * 0.2 / 20.05, 0.17 * 0.02 / 4 / (1 + 0.17**2 / 16))
    assert first["sigma"] / first["value"] == pytest.approx(relative)


def test_plot_labels_stay_text():
    Path("odd.csv").write_text("cost in $\\oops{ or $,z,y\n1,1,2\n2,0,4.1\n3,1,6\n")
    assert run("fit", LINE, "odd.csv", "--column", "x=1", "--plot", "p.svg").status == 0
    assert "cost in $\\oops{ or $" in Path("p.svg").read_text()
    assert run("fit", "y(x, z, a=1): a*x + z", "odd.csv", "--column", "x=1", "--plot", "p.svg").status == 0
    assert "fitted value" in Path("p.svg").read_text()


def test_a_small_fit_loads_neither_llvm_nor_matplotlib():
    script = (
        f"import sys; from revdiff.cli.main import main; main(['fit', '{LINE}', 'line.csv']);"
        "print({'llvmlite', 'matplotlib', 'rich'} & set(sys.modules))"
    )
    out = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout
    assert out.endswith("rss/dof\nset()\n")


def test_a_repeated_where_needs_both_conditions():
    conditions = ["--where", "x > 0 or y > 9", "--where", "x < 3"]
    record = json.loads(run("fit", LINE, "line.csv", *conditions, "--format", "json").out)
    assert record["rows"] == 2 and record["params"] == pytest.approx({"a": 3, "b": -1})


def test_a_value_is_printed_as_far_as_its_error():
    Path("clock.csv").write_text("f\n9192631770.125\n9192631770.375\n")
    assert run("fit", "f(mean=1): mean", "clock.csv").out.startswith("mean = 9192631770.25 ± 0.125\n")


def test_a_column_that_differs_only_in_letter_case_is_noted():
    Path("cases.csv").write_text("x,y,A,E\n0,1,7,1\n1,2,7,1\n2,4,7,1\n")
    err = run("fit", LINE, "cases.csv", "--response", "e^y").err
    assert "'a' has a value, so it does not take the column 'A'" in err and "'e' takes the column 'E'" in err


def test_a_report_that_uses_another_is_told_to_write_it_out():
    status, _, err = run("fit", LINE, "line.csv", "--report", "k = 1/a", "--report", "h = 2*k")
    assert status == 1 and "'k' is a report; write it out" in err
