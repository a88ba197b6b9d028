import csv
import json
import math
import os
from pathlib import Path

import lmfit
import numpy as np
import pandas as pd
import pexpect
import pytest
from numpy.testing import assert_allclose

import revdiff
from tests.commands import AS_PROCESS, run

MODEL = "v = V*S/(K + S)"
S = np.array([0.5, 1, 2, 4, 8, 16, 32, 64])


def plate(labels, spread=0.0):
    random = np.random.default_rng(0)
    rates = [random.uniform(5, 20) * S / (6 + spread * random.random() + S) for _ in labels]
    v = np.ravel(rates) + random.normal(0, 0.2, len(labels) * len(S))
    return pd.DataFrame({"well": np.repeat(labels, len(S)), "S": np.tile(S, len(labels)), "v": v})


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def records(*arguments):
    return [json.loads(line) for line in run("fit", MODEL, *arguments, "--format=json").out.splitlines()]


@pytest.mark.parametrize(
    "options", [{}, {"loss": "huber"}, {"sigma": 0.2, "sigma_x": "S/20"}, {"bounds": {"K": (7, 9)}}]
)
def test_each_label_is_fitted_as_if_alone(options):
    labels = ["B2", "A10", "007", "7", "é, 1"]
    data = plate(labels, 8).sample(frac=0.9, random_state=0)
    fits = revdiff.fit(MODEL, data, by="well", ci=95, **options)
    assert list(fits) == list(data["well"].unique())
    for label in labels:
        alone = revdiff.fit(MODEL, data, where=f'well == "{label}"', ci=95, **options)
        assert fits[label].params == pytest.approx(alone.params) and fits[label].rows == alone.rows
        assert_allclose(list(fits[label].intervals.values()), list(alone.intervals.values()), 1e-5)


def test_a_group_that_is_unlike_the_others_gets_its_search():
    x, places = np.linspace(0, 100, 80), [20, 21, 19, 20, 22, 85]
    y = [5 * np.exp(-((x - m) ** 2) / 8) + np.random.default_rng(m).normal(0, 0.1, 80) for m in places]
    data = {"x": np.tile(x, 6), "y": np.ravel(y), "g": np.repeat(range(6), 80)}
    fits = revdiff.fit("y = a*exp(-(x - m)^2/w)", data, at="m=20, w=5", by="g")
    assert_allclose([fit.params["m"] for fit in fits.values()], places, atol=0.2)


def test_a_group_that_fails_costs_no_other():
    data = plate(["good", "short", "line", "empty", "bad", "fine"]).drop(range(9, 16)).assign(dv=0.2)
    data.loc[data["well"] == "line", "v"] = S * (1 + S / 1000)
    data.loc[data["well"] == "empty", "v"] = math.nan
    data.loc[33, "dv"] = 0
    data.to_csv("plate.csv", index=False)
    arguments = ["plate.csv", "--by", "well", "--sigma", "dv", "--bounds", "K=0:", "--ci", 95]
    found = records(*arguments)
    assert [one["converged"] for one in found] == [True, False, False, False, False, True]
    assert "to 1 row" in found[1]["error"] and "sigma is 0" in found[4]["error"]
    status, out, err = run("fit", MODEL, *arguments, "--plot", "p.svg")
    assert (
        status == 1 and out.count("failed") == 3 and "line: not converged" in err and Path("p.svg").exists()
    )


def test_shared_parameters_are_fitted_together_as_lmfit_does():
    data, start = plate(list("abc")), lmfit.create_params(K=5, a=10, b=10, c=10)
    minimizer = lmfit.Minimizer(
        lambda p: (
            data["well"].map(p.valuesdict()) * data["S"] / (p["K"].value + data["S"]) - data["v"]
        ).to_numpy(),
        start,
    )
    theirs = minimizer.minimize()
    ends = lmfit.conf_interval(minimizer, theirs, sigmas=[0.95])
    for label, fit in revdiff.fit(MODEL, data, by="well", shared="K", ci=95).items():
        assert (fit.rss, fit.dof, fit.converged) == (pytest.approx(theirs.chisqr), 20, True)
        for ours, name in (("V", label), ("K", "K")):
            expected = (
                theirs.params[name].value,
                theirs.params[name].stderr,
                ends[name][0][1],
                ends[name][-1][1],
            )
            assert_allclose([fit.params[ours], fit.stderr[ours], *fit.intervals[ours]], expected, 1e-3)


@pytest.mark.parametrize("loss", ["squares", "poisson", "huber"])
def test_sharing_everything_is_one_fit(loss):
    data = plate(list("abcd")).assign(v=lambda rows: (5 * rows["v"]).abs().round())
    one = revdiff.fit(MODEL, data, loss=loss, ci=95)
    part = revdiff.fit(MODEL, data, loss=loss, ci=95, by="well", shared=["V", "K"])["c"]
    assert part.stderr == pytest.approx(one.stderr, 1e-5) and part.aic == pytest.approx(one.aic)
    assert_allclose(list(part.intervals.values()), list(one.intervals.values()), 1e-5)


def test_several_files_are_groups_and_a_missing_one_costs_no_other():
    for label, rows in plate(list("ab")).groupby("well"):
        rows.to_csv(f"{label}.csv", index=False)
    first, missing, second = records("a.csv", "none.csv", "b.csv")
    assert (first["group"], second["group"]) == ("a.csv", "b.csv") and "none.csv" in missing["error"]
    assert second["params"] == records("b.csv")[0]["params"]


@pytest.mark.parametrize(
    "labels", [["A", "#2", "%a"], ["#1", "#2"], ["Nonspecific", "Total"], ["Total", "Max"]]
)
@pytest.mark.parametrize("order", ["well", "S"])
def test_no_label_is_taken_for_a_comment_or_a_summary(labels, order):
    rows = plate(labels).sort_values(order, kind="stable")
    Path("plate.csv").write_text(rows.to_csv(index=False) + "# a comment\nMean,16,7\n")
    assert {one["group"]: one["rows"] for one in records("plate.csv", "--by", "well")} == dict.fromkeys(
        labels, 8
    )


def test_the_file_that_lacks_a_column_is_the_one_to_fail():
    plate(["a"]).to_csv("whole.csv", index=False)
    plate(["a"]).rename(columns={"S": "other"}).to_csv("part.csv", index=False)
    part, whole = records("part.csv", "whole.csv")
    assert "no column 'S'" in part["error"] and list(whole["params"]) == ["V", "K"]


def test_labels_stay_text_in_every_format():
    Path("plate.csv").write_text(plate(["=1+1", 'a,"b"', "x\x1b[2J"]).to_csv(index=False))
    rows = list(
        csv.reader(run("fit", MODEL, "plate.csv", "--by=well", "--ci=95", "--format=csv").out.splitlines())
    )
    assert rows[0] == ["group", "name", "value", "stderr", "low", "high", "converged"]
    assert [row[0] for row in rows[1:5:2]] == ["'=1+1", 'a,"b"']
    assert "\x1b" not in "".join(run("fit", MODEL, "plate.csv", "--by=well", "--where=S < 1")[1:])


def test_predictions_in_json():
    plate(["a"]).to_csv("one.csv", index=False)
    (record,) = records("one.csv", "--predict", "S=0:10:50")
    V, K = record["params"].values()
    last = record["predictions"][-1]
    assert len(record["predictions"]) == 50 and last["value"] == pytest.approx(V * 10 / (K + 10))
    assert last["prediction"][0] < last["confidence"][0] < last["value"] and last["point"] == {"S": 10}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["v = a*x + b"], "uses no column"),
        (["v = mS + b"], "m*S"),
        (["a*S + b"], "name the response"),
        (["v = d*S + e"], "--at e=1"),
        ([MODEL, "--by", "wells"], "no column 'wells'"),
        ([MODEL, "--shared", "K"], "needs groups"),
        ([MODEL, "--by", "well", "--shared", "k"], "did you mean 'K'"),
        ([MODEL, "--where", "well == a"], "quote it"),
        ([MODEL, "--where", 'well == "A"'], "did you mean 'a'"),
        ([MODEL, "--where", 'well < "a"'], "only with =="),
        ([MODEL, "--ci", "100"], "level"),
        ([MODEL, "--predict", "x=0:1"], "columns"),
        ([MODEL, "--predict", "S=0:1:0.5"], "COUNT"),
        ([MODEL, "--sigma-x", "1"], "needs --sigma"),
        ([MODEL, "--loss", "poisson", "--sigma", "1"], "takes no --sigma"),
        ([MODEL, "--loss", "poisson", "--response", "v - 3"], "row 2: the count is"),
        ([MODEL, "--at", "k=2"], "did you mean 'K'"),
    ],
)
def test_refusals(arguments, message):
    plate(list("ab")).to_csv("plate.csv", index=False)
    status, out, err = run("fit", arguments[0], "plate.csv", *arguments[1:])
    assert (status, out) == (1, "") and message in err


@pytest.mark.skipif(os.name != "posix", reason="needs a pseudo-terminal")
def test_long_work_shows_progress_on_a_terminal_only():
    plate(list("abcde")).to_csv("plate.csv", index=False)
    script = "import revdiff.cli.progress as p, revdiff.cli.main as m; p.QUIET_SECONDS = 0; m.command()"
    arguments = ["fit", MODEL, "plate.csv", "--by", "well", "--ci", "95"]
    shown = pexpect.spawn(
        AS_PROCESS[0], ["-c", script, *arguments], env=os.environ | {"TERM": "xterm"}
    ).read()
    assert b"intervals" in shown and b"rows used = 40" in shown and run(*arguments).err == ""
