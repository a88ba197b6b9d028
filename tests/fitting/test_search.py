import json
import math
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import curve_fit

import revdiff
from revdiff.fitting import best_fit
from revdiff.fitting.dataset import Dataset
from revdiff.fitting.request import Request
from revdiff.workspace import Workspace
from tests.commands import run
from tests.fitting.curves import FAMILIES, Curve

FITS = Path(__file__).parent / "fits"
CASES = [json.loads(line) for line in (FITS / "fits.jsonl").read_text().splitlines()]
X = np.linspace(0, 10, 201)
NOISE = np.random.default_rng(0).normal(0, 0.02, X.size)
DECAY = {"x": 1e5 * X, "y": 3 * np.exp(-X / 2) + 0.5 + NOISE}
PEAKS = {"x": X, "y": np.exp(-(((X - 3) / 0.3) ** 2)) + 2 * np.exp(-(((X - 7) / 0.5) ** 2)) + NOISE}


def says(fit, words):
    return any(words in note for note in fit.notes)


@pytest.fixture
def no_search(monkeypatch):
    monkeypatch.setattr(best_fit, "search", lambda *_: pytest.fail("it searched"))


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["file"])
def test_files_reach_their_true_minimum(case):
    status, out, err = run("fit", case["model"], FITS / case["file"], *case["options"], "--format=json")
    record = json.loads(out)
    assert status == 0 and "not noise" not in err
    assert record["rss"] == pytest.approx(case["rss"], rel=1e-5)
    assert {name: record["params"][name] for name in case["params"]} == pytest.approx(
        case["params"], rel=1e-5
    )


@pytest.mark.parametrize("case", [case for case in CASES if case["options"]], ids=lambda case: case["file"])
def test_a_start_on_a_bound_needs_no_search(case):
    out = run("fit", case["model"], FITS / case["file"], *case["options"], "--format=json", "--local").out
    assert json.loads(out)["params"] == pytest.approx(case["params"], rel=1e-5)


@pytest.mark.parametrize("name", FAMILIES)
def test_ordinary_curves_need_no_starts(name):
    ratio, is_trusted = Curve(name, FAMILIES[name], seed=0, rows=1000).by_revdiff()
    assert ratio < 1.001 and is_trusted


@pytest.mark.parametrize("name", FAMILIES)
def test_a_good_start_sets_off_no_search(name, no_search):
    curve = Curve(name, FAMILIES[name], seed=1)
    fit = curve.fit(starts=curve.truth)
    assert fit.converged and not fit.notes and fit.rss == pytest.approx(curve.lowest)


def test_uneven_noise_is_still_noise(no_search):
    random = np.random.default_rng(1)
    x = np.repeat(X, 50)
    counts = random.poisson(1e4 * np.exp(-x))
    assert not revdiff.fit("y(x, a=9000, k=1.1): a*exp(-k*x)", {"x": x, "y": counts}).notes


@pytest.mark.parametrize(
    ("model", "linear"),
    [
        ("y(x, a=1, t=1, c=1): a*exp(-x/t) + c", "a c"),
        ("y(x, m=1, a=1): a*(x - m)", "a"),
        ("y(x, low=1, top=1, K=1): low + (top - low)*x/(K + x)", "low top"),
        ("y(x, a=1, b=1, c=1): (a + b*x)/(1 + c*x)", "a b"),
        ("y(x, a=1, b=1, k=1): where(x < k, a, b*x)", "a b"),
        ("y(x, a=[1, 1], k=[1, 1]): sum(a*exp(k*x))", "a[0] a[1]"),
        ("y(x, a=1): a*a*x", ""),
    ],
)
def test_the_chain_shows_what_enters_linearly(model, linear):
    curve = Dataset(Workspace().read_all(model, last_definition=True), DECAY, Request()).curve
    assert np.array(curve.unknowns.labels)[curve.is_linear].tolist() == linear.split()


def test_a_search_repeats_exactly_and_local_turns_it_off():
    model = "y(x, a=1, k=1, c=1): a*exp(-k*x) + c"
    fit = revdiff.fit(model, DECAY)
    assert fit.params == revdiff.fit(model, DECAY).params and says(fit, "a search found")
    local = revdiff.fit(model, DECAY, local=True)
    assert local.rss > 100 * fit.rss and not local.converged and says(local, "not noise")


def test_a_search_honours_sigma_wrt_and_bounds():
    fit = revdiff.fit(
        "y(x, a=1, k=1, c=0.4): a*exp(-k*x) + c",
        DECAY,
        sigma="1 + x/1e5",
        wrt=["a", "k"],
        bounds={"a": (0, 2.5)},
    )
    (k,), _ = curve_fit(lambda x, k: 2.5 * np.exp(-k * x) + 0.4, X, DECAY["y"], sigma=1 + X, ftol=1e-14)
    assert fit.converged and fit.params == pytest.approx({"a": 2.5, "k": k / 1e5})


def test_bounds_keep_a_search_from_a_better_minimum():
    model = "y(x, a=1, m=1, s=0.01): a*exp(-((x - m)/s)^2)"
    assert revdiff.fit(model, PEAKS).params["m"] == pytest.approx(7, abs=0.01)
    bounded = revdiff.fit(model, PEAKS, bounds={"m": (0, 5), "s": (0, 1)})
    assert bounded.params["m"] == pytest.approx(3, abs=0.01) and says(bounded, "not noise")


@pytest.mark.parametrize(
    ("model", "bounds"),
    [
        ("y(x, a=1, k=1, c=1): a*exp(k*x) + c", None),
        ("y(x, a=1, t=0, c=1): a*exp(-x/t) + c", {"t": (0, None)}),
    ],
)
def test_a_start_that_overflows_or_is_undefined_on_a_bound_is_only_a_hint(model, bounds):
    assert revdiff.fit(model, DECAY, bounds=bounds).params["a"] == pytest.approx(3, rel=0.01)
    with pytest.raises(revdiff.Error, match="at the start"):
        revdiff.fit(model, DECAY, bounds=bounds, local=True)


@pytest.mark.parametrize(("starts", "places"), [([-50, 60], [3, 7]), ([60, -50], [7, 3])])
@pytest.mark.parametrize("sign", [1, -1])
def test_exchanges_and_signs_follow_the_starts(starts, places, sign):
    fit = revdiff.fit(f"y(x, a=[1, 1], m={starts}, s=[{sign}, 1]): sum(a*exp(-((x - m)/s)^2))", PEAKS)
    assert_allclose(fit.params["m"], places, atol=0.01)
    assert np.sign(fit.params["s"]).tolist() == [sign, 1]


@pytest.mark.parametrize(
    ("scale", "start", "w", "p"),
    [(1, 1, 21, -0.4), (1, -2, -21, math.pi + 0.4), (1, 140, 40 * math.pi + 21, -0.4), (1e6, 1, 21e-6, -0.4)],
)
def test_aliases_follow_the_start_unless_it_is_1(scale, start, w, p):
    data = {"x": scale * X, "y": 2 * np.sin(21 * X - 0.4) + NOISE}
    fit = revdiff.fit(f"y(x, a=1, w={start}, p=1): a*sin(w*x + p)", data)
    assert fit.params == pytest.approx({"a": 2, "w": w, "p": p}, rel=0.02)


def test_a_search_on_many_rows():
    x = np.linspace(0, 1e4, 50_000)
    y = np.exp(-(((x - 7e3) / 300) ** 2)) + np.random.default_rng(0).normal(0, 0.1, x.size)
    fit = revdiff.fit("y(x, a=1, m=1, s=1): a*exp(-((x - m)/s)^2)", {"x": x, "y": y})
    assert fit.converged and fit.params == pytest.approx({"a": 1, "m": 7e3, "s": 300}, rel=0.02)


@pytest.mark.parametrize(
    ("x", "y"),
    [
        (X, X**2),
        (X[::20], X[::20] ** 2),
        (X, X + np.sin(30 * X)),
        (X[np.argsort(NOISE)], X[np.argsort(NOISE)] ** 2),
    ],
    ids=["a bend", "few rows", "a fast wave", "shuffled"],
)
def test_residuals_that_are_not_noise_get_a_note(x, y):
    fit = revdiff.fit("y(x, a=1, b=1): a*x + b", {"x": x, "y": y})
    assert fit.converged and says(fit, "not noise")


@pytest.mark.parametrize("local", [False, True])
@pytest.mark.parametrize("y", [2 * X, 2 * X + X**2 / 100 + NOISE], ids=["exact", "noisy"])
@pytest.mark.parametrize("model", ["y(x, v=1, K=1): v*x/(K + x)", "y(x, v=1, K=1, c=1): c - v*exp(-x/K)"])
def test_a_valley_towards_infinity_has_not_converged(model, y, local):
    fit = revdiff.fit(model, {"x": X, "y": y}, bounds={"K": (0, None)}, local=local)
    assert not fit.converged and (says(fit, "valley") or says(fit, "still falling"))


@pytest.mark.parametrize(
    ("model", "y"),
    [("y(x, a=1, t=1): a*exp(-x/t)", 1 + 0 * X), ("y(x, v=1, K=1, c=1): v*x/(K + x) + c", 2 * X + 1e6)],
)
def test_a_curve_that_is_exact_only_at_infinity_has_not_converged(model, y):
    assert not revdiff.fit(model, {"x": X, "y": y}).converged


def test_an_exact_fit_with_a_spare_term_has_converged():
    fit = revdiff.fit(
        "y(x, a=1, k=1, b=1, q=2): a*exp(-k*x) + b*exp(-q*x)", {"x": X, "y": 3 * np.exp(-X / 2)}
    )
    assert fit.converged and fit.rss < 1e-25


# The model, as text and for SciPy, and its parameters for x from `low` to `low + 9` units.
DOMAINS = {
    "a*sqrt(1 - x/k)": (lambda x, a, k: a * np.sqrt(1 - x / k), lambda low, u: [3, (low + 9.4) * u]),
    "a*(k - x)^b": (lambda x, a, k, b: a * (k - x) ** b, lambda low, u: [3 / u**0.35, (low + 9.4) * u, 0.35]),
    "a*ln(x - k) + b": (lambda x, a, k, b: a * np.log(x - k) + b, lambda low, u: [2, (low - 0.5) * u, 5]),
    "a*sqrt(x - k)": (lambda x, a, k: a * np.sqrt(x - k), lambda low, u: [2 / u**0.5, (low - 0.05) * u]),
    "a*(x - k)^b": (lambda x, a, k, b: a * (x - k) ** b, lambda low, u: [1 / u**1.5, (low - 0.5) * u, 1.5]),
}


@pytest.mark.parametrize("body", DOMAINS)
@pytest.mark.parametrize(
    ("low", "unit", "rows"),
    [
        (1, 1e-6, 60),
        (0, 1, 60),
        (-20, 1e3, 60),
        (1, 1e8, 60),
        (300, 1, 60),
        (2000, 1e-6, 60),
        (1, 0.5, 30_000),
    ],
)
def test_a_start_outside_the_domain_goes_to_the_search(body, low, unit, rows):
    model, truth = DOMAINS[body][0], np.array(DOMAINS[body][1](low, unit))
    if low < 0 and "x/k" in body:
        low, truth = 20, np.array(DOMAINS[body][1](20, unit))
    x = np.linspace(low, low + 9, rows) * unit
    y = model(x, *truth) + np.random.default_rng(0).normal(0, 0.01 * np.ptp(model(x, *truth)), rows)
    with np.errstate(invalid="ignore"):
        scales, _ = curve_fit(lambda x, *p: model(x, *truth * p), x, y, np.ones(len(truth)))
    fit = revdiff.fit(f"y(x, a=1, k=1{', b=1' * ('b' in body)}): {body}", {"x": x, "y": y})
    assert fit.converged and fit.rss < 1.001 * np.sum((y - model(x, *truth * scales)) ** 2)


@pytest.mark.parametrize(("body", "local"), [("a*sqrt(x - k)", True), ("a*sqrt(-1 - (x - k)^2)", False)])
def test_a_start_outside_the_domain_is_an_error_if_no_search_mends_it(body, local):
    with pytest.raises(revdiff.DomainError, match="at the start"):
        revdiff.fit(f"y(x, a=1, k=1): {body}", {"x": X, "y": np.sqrt(X + 1)}, local=local)
