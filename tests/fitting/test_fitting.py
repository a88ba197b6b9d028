import json
import math

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import curve_fit

import revdiff

X = np.linspace(0, 4, 21)
NOISE = np.random.default_rng(0).normal(0, 0.05, X.size)
LINE = {"x": X, "y": 2 * X + 1 + NOISE}
DECAY = {"x": X, "y": 3 * np.exp(-X / 1.5) + NOISE}


def values(mapping):
    return np.hstack(list(mapping.values()))


@pytest.mark.parametrize("start", ["start1", "start2"])
@pytest.mark.parametrize("index", range(27))
def test_nist_certified_values(reference_data, index, start):
    problem = json.loads((reference_data / "nist/problems.jsonl").read_text().splitlines()[index])
    starts = [f"{name}={x}" for name, x in zip(problem["parameters"], problem[start], strict=True)]
    model = f"m({', '.join(problem['predictors'] + starts)}): {problem['formula']}"
    fit = revdiff.fit(model, reference_data / f"nist/{problem['name']}.csv", response=problem["response"])
    assert fit.converged and not fit.notes
    assert_allclose(values(fit.params), problem["certified_values"], rtol=1e-9)
    if problem["name"] != "Lanczos1":  # Its residuals are rounding noise.
        assert_allclose(values(fit.stderr), problem["certified_std"], rtol=1e-8)
        assert_allclose(fit.rss, problem["certified_rss"], rtol=1e-8)


def test_a_nist_file_as_published(reference_data):
    fit = revdiff.fit("y(x, b1=500, b2=1e-4): b1*(1-exp(-b2*x))", reference_data / "nist/Misra1a.dat")
    assert_allclose(values(fit.params), [2.3894212918e02, 5.5015643181e-04], rtol=1e-9)


@pytest.mark.parametrize("sigma", [None, "0.1 + x/10"])
def test_estimates_and_covariance_match_scipy(sigma):
    fit = revdiff.fit("y(x, a=1, tau=1): a*exp(-x/tau)", DECAY, sigma=sigma, report="area = a*tau")
    weights = {"sigma": 0.1 + X / 10, "absolute_sigma": True} if sigma else {}
    (a, tau), covariance = curve_fit(lambda x, a, tau: a * np.exp(-x / tau), X, DECAY["y"], **weights)
    assert (fit.converged, fit.dof, fit.errors_are_scaled) == (True, 19, sigma is None)
    assert_allclose(values(fit.params), [a, tau], rtol=1e-5)
    assert_allclose(fit.covariance, covariance, rtol=1e-4)
    assert_allclose(fit.derived["area"], [a * tau, math.sqrt([tau, a] @ covariance @ [tau, a])], rtol=1e-4)
    assert_allclose(fit.residuals, DECAY["y"] - a * np.exp(-X / tau), atol=1e-5)


@pytest.mark.parametrize(("rows", "offset"), [(50, 0), (30_000, 0), (30_000, 300), (120_000, 0)])
def test_polynomials_match_linear_algebra(rows, offset):
    """Many rows go by products, unless the offset makes the problem ill-conditioned."""
    x = offset + np.linspace(0, 1, rows)
    y = np.sin(3 * x) + np.random.default_rng(1).normal(0, 0.1, rows)
    fit = revdiff.fit("y(x, c=[0, 0, 0]): sum(c * x^[2, 1, 0])", {"x": x, "y": y})
    inverse = np.linalg.pinv(np.vander(x, 3), rcond=0)
    assert fit.converged and fit.labels == ["c[0]", "c[1]", "c[2]"]
    assert_allclose(fit.params["c"], inverse @ y, rtol=1e-7)
    assert_allclose(
        fit.stderr["c"], np.linalg.norm(inverse, axis=1) * math.sqrt(fit.rss / fit.dof), rtol=1e-7
    )


@pytest.mark.parametrize(
    ("model", "y", "truth"),
    [
        ("y(x, a=1, b=1): a*x + b", 2 * X, [2, 0]),
        ("y(x, a=2, b=0): a*x + b", 2 * X, [2, 0]),
        ("y(x, a=1, b=1): a*x + b", 0 * X, [0, 0]),
        ("y(x, a=1): a", 0 * X + 7, [7]),
        ("y(x, a=1, n=1): a*x^n", 3 * X**0.7, [3, 0.7]),
        ("y(x, D=1): sqrt(D*x)", np.sqrt(5 * X), [5]),
        ("y(x, top=1, K=1, n=1): top/(1 + (K/x)^n)", 9 * X**2.5 / (X**2.5 + 1.7**2.5), [9, 1.7, 2.5]),
        ("y(x, a=1, k=1.5): a*relu(x - k)", 2 * np.maximum(X - 2.1, 0), [2, 2.1]),
        ("y(x, a=1, k=-1): a*ln(x - k)", 2 * np.log(X + 0.001), [2, -0.001]),
    ],
)
def test_exact_data_zeros_and_zero_doses(model, y, truth):
    fit = revdiff.fit(model, {"x": X, "y": y})
    assert fit.converged
    assert_allclose(values(fit.params), truth, rtol=1e-10, atol=1e-12)
    assert_allclose(values(fit.stderr), 0, atol=1e-10)


@pytest.mark.parametrize("scale", [1e-200, 1e-19, 1e25, 1e140])
def test_the_units_do_not_matter(scale):
    plain = revdiff.fit("y(x, a=1, tau=1): a*exp(-x/tau)", DECAY)
    fit = revdiff.fit(f"y(x, a={scale}, tau=1): a*exp(-x/tau)", {"x": X, "y": DECAY["y"] * scale})
    assert fit.converged
    assert_allclose(values(fit.params) / [scale, 1], values(plain.params), rtol=1e-9)
    assert_allclose(values(fit.stderr) / [scale, 1], values(plain.stderr), rtol=1e-9)


def test_parameters_that_the_data_cannot_tell_apart_are_named():
    fit = revdiff.fit("y(x, a=1, b=2, c=0): a*b*x + c", LINE, report="slope = a*b")
    line = revdiff.fit("y(x, slope=1, c=0): slope*x + c", LINE)
    assert fit.converged and "cannot tell 'a', 'b' apart" in fit.notes[0]
    assert_allclose(values(fit.stderr), [math.inf, math.inf, line.stderr["c"]])
    assert_allclose(fit.derived["slope"], [line.params["slope"], line.stderr["slope"]])


@pytest.mark.parametrize(
    "model", ["y(x, a=1, m=500): a*exp(-(x-m)^2)", "y(x, a=0, b=0): a*b*x", "y(x, a=1): -exp(a)"]
)
def test_a_plateau_a_saddle_and_a_runaway_do_not_converge(model):
    fit = revdiff.fit(model, LINE, local=True)
    assert not fit.converged and fit.notes


def test_a_bound_or_wrt_holds_a_parameter():
    slope = (LINE["y"] - 0.5) @ X / (X @ X)
    bounded = revdiff.fit("y(x, a=1, b=0): a*x + b", LINE, bounds={"b": (0, 0.5)})
    assert bounded.converged and bounded.params == {"a": pytest.approx(slope), "b": 0.5}
    assert "b is at its upper bound" in bounded.notes[0]
    assert revdiff.fit("y(x, a=1, b=0.5): a*x + b", LINE, wrt="a").params == {"a": pytest.approx(slope)}


def test_rows_are_selected_before_the_response_is_computed():
    data = {"x": [1, 2, math.nan, 4, 5], "y": [math.exp(2), math.exp(4), 1, -1, math.exp(10)]}
    fit = revdiff.fit("m(x, k=1): k*x", data, response="ln(y)", where="y > 0")
    assert (fit.params["k"], fit.rows, fit.skipped) == (pytest.approx(2), 3, 2)


def test_a_column_hides_a_constant():
    fit = revdiff.fit("y(a=0): a", {"y": [1.0, 3.0], "e": [1.0, 1.0]}, sigma="e")
    assert fit.stderr["a"] == pytest.approx(math.sqrt(0.5))


def test_with_no_spare_rows_errors_need_a_sigma():
    data = {"x": [0, 1], "y": [1, 3]}
    assert math.isnan(revdiff.fit("y(x, a=1, b=0): a*x + b", data).stderr["b"])
    assert revdiff.fit("y(x, a=1, b=0): a*x + b", data, sigma=0.25).stderr["b"] == pytest.approx(0.25)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, lambda d: pd.DataFrame(d).to_records()])
def test_data_frames(frame):
    data = frame({"Time": [1, 2, 3], "Y": [2.0, None, 6.0], "note": ["a", "b", "c"]})
    fit = revdiff.fit("y(t, a=1): a*t", data, columns={"t": "Time"})
    assert (fit.params["a"], fit.skipped) == (pytest.approx(2), 1)


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (
            "y(x, k=1): ln(k - x)",
            {"local": True},
            "row 5 (x = 1): at the start, y is infinite because of ln(0)",
        ),
        (
            "y(x, k=0): sqrt(k + x)",
            {"local": True},
            "row 0 (x = 0): at the start, dy/dk is infinite because sqrt(0)",
        ),
        ("y(x=1, a=1): a*x", {}, "'x' has a value, and is also a column"),
        ("y(x): x", {}, "nothing to vary"),
        ("z(x, a=1): a*x", {}, "no column 'z'; its columns are 'x', 'y'"),
        ("y(x, a=1): [a, x]", {}, "one number for each row"),
        ("y(x, a=1): a*(x - mean(x))", {}, "one row at a time"),
        ("y(x, a=1): a*x", {"sigma": "x"}, "row 0: sigma is 0"),
        ("y(x, a=1): a*x", {"sigma": "a"}, "only columns"),
        ("y(x, a=1): a*x", {"sigma": X}, "as text"),
        ("y(x, a=1): a*x", {"response": "ln(x)"}, "row 0: response is infinite because of ln(0)"),
        ("y(x, a=1): a*x", {"where": "x = 1"}, "write == to compare"),
        ("y(x, a=1): a*x", {"where": "x > 9"}, "cannot fit 1 parameter to 0 rows (after skipping 21)"),
        ("y(x, a=1): a*x", {"response": "Signal (V)"}, 'add --column v="Signal (V)"'),
        ("y(x, a=1): a*x", {"report": "a = 2*a"}, "a name of its own"),
        ("y(x, a=1, b=0): []", {}, "empty array"),
        ("y(x, a, b=0): a*x + b", {}, "or give 'a' a value"),
        ("y(x, a=1): a*x", {"wrt": "x"}, "give it a starting value"),
        ("y(x, a=1): a*x", {"bounds": {"a": (2, 3)}}, "outside its bounds"),
        ("y(x, a=1): a*x", {"bounds": {"x": (2, 3)}}, "not being varied"),
        ("y(x, a=1): a*x", {"bounds": {"a": 3}}, "must be (low, high)"),
        ("y(x, a=1): a*x", {"report": "b = 2*c"}, "unknown name 'c'"),
        ("y(x, a=1): a*x", {"columns": {"q": 1}}, "'q', which does not take one"),
        ("y(x, a=1): a*x", {"data": [1, 2]}, "not list"),
        ("y(x, a=1): a*x", {"data": {"x": [1, 2], "y": [1]}}, "equally long"),
        ("y(x, a=1): a*x", {"data": {"x": ["1"], "y": [1]}}, "not text"),
    ],
)
def test_errors_name_the_cause(model, options, message):
    with pytest.raises(revdiff.Error) as caught:
        revdiff.fit(model, **{"data": LINE, **options})
    assert message in str(caught.value)
