"""Intervals, bands and losses, against lmfit, iminuit and ODRPACK, and against the truth in simulations."""

import math

import lmfit
import numpy as np
import odrpack
import pytest
from iminuit import Minuit
from numpy.testing import assert_allclose
from scipy import optimize, special, stats

import revdiff
from tests.fitting.simulations import DECAY, TRUTH, T, coverage, decay

FEW_RATES = {"S": [0.5, 1, 2, 3, 4, 6], "v": [0.38184, 0.809062, 1.9471, 3.11205, 3.19286, 4.37856]}


def noisy(seed=0, sigma=3.0):
    return {"t": T, "y": decay(T, **TRUTH) + np.random.default_rng(seed).normal(0, sigma, len(T))}


def values(mapping):
    return list(mapping.values())


def minos(cost, start):
    minuit = Minuit(cost, **start)
    minuit.tol, minuit.strategy = 1e-6, 2
    minuit.migrad().hesse().minos(cl=0.95)
    assert all(error.is_valid for error in minuit.merrors.values())
    return minuit, [
        (minuit.values[x] + minuit.merrors[x].lower, minuit.values[x] + minuit.merrors[x].upper)
        for x in start
    ]


def test_intervals_bands_and_measures_are_lmfits():
    data, places = noisy(), np.array([0.0, 2.5, 20])
    ours = revdiff.fit(DECAY, data, ci=95, predict={"t": places})
    theirs = lmfit.Model(decay).fit(data["y"], t=T, **TRUTH)
    ends = theirs.conf_interval(sigmas=[0.95])
    assert_allclose(values(ours.intervals), [(ends[x][0][1], ends[x][-1][1]) for x in TRUTH], 1e-3)
    assert_allclose([ours.r2, ours.aic, ours.bic], [theirs.rsquared, theirs.aic, theirs.bic])
    value, reach = theirs.eval(t=places), theirs.eval_uncertainty(t=places, sigma=0.95)
    assert_allclose(ours.predictions.confidence, [value - reach, value + reach], 1e-4)
    assert_allclose(ours.predictions.prediction, value + np.outer([-1, 1], theirs.dely_predicted), 1e-4)


def test_with_a_sigma_they_are_minuits():
    data = noisy(1)
    _, ends = minos(lambda a, tau, c: np.sum((data["y"] - decay(T, a, tau, c)) ** 2) / 9, TRUTH)
    assert_allclose(values(revdiff.fit(DECAY, data, sigma=3, ci=95).intervals), ends, 1e-3)


def test_counts_with_zeros_are_fitted_as_minuit_does():
    counts = np.random.default_rng(1).poisson(decay(T, 30, 2, 2.5))
    ours = revdiff.fit(DECAY, {"t": T, "y": counts}, loss="poisson", ci=95)
    minuit, ends = minos(lambda a, tau, c: 2 * special.kl_div(counts, decay(T, a, tau, c)).sum(), ours.params)
    assert 0 in counts and ours.converged and ours.rss == pytest.approx(minuit.fval)
    assert_allclose(values(ours.params), minuit.values, 1e-4)
    assert_allclose(values(ours.intervals), ends, 2e-3)
    assert_allclose(values(ours.stderr), minuit.errors, 0.1)  # Its curvature is observed, and ours expected.


def test_a_profile_of_counts_keeps_the_model_from_going_negative():
    counts = np.random.default_rng(2).poisson(decay(T, 20, 2, 1.5))
    found = revdiff.fit(DECAY, {"t": T, "y": counts}, loss="poisson", ci=95)
    least = found.intervals["c"][0]
    there = optimize.minimize(
        lambda p: 2 * special.kl_div(counts, decay(T, *p, least)).sum(),
        [20, 6],
        method="Nelder-Mead",
        tol=1e-10,
    )
    assert there.fun - found.rss == pytest.approx(stats.chi2.ppf(0.95, 1), 1e-3)


def test_a_rate_of_counts_has_its_closed_form():
    found = revdiff.fit("n = rate*t", {"t": [1, 2, 3, 4], "n": [0, 3, 0, 6]}, loss="poisson")
    assert (found.params["rate"], found.stderr["rate"]) == pytest.approx((0.9, 0.3))


def test_a_background_of_no_counts_ends_at_zero():
    x = np.arange(-20.0, 21)
    counts = np.random.default_rng(0).poisson(30 * np.exp(-x * x / 8))
    found = revdiff.fit("n = a*exp(-(x - m)^2/(2 s^2)) + b", {"x": x, "n": counts}, loss="poisson", ci=95)
    mean = counts @ x / counts.sum()
    assert found.converged and abs(found.params["b"]) < 1e-4 and "only a guide" in found.notes[-1]
    assert (found.params["m"], found.params["s"] ** 2) == pytest.approx(
        (mean, counts @ (x - mean) ** 2 / counts.sum()), 1e-3
    )


def test_yorks_line():
    x = [
        0,
        0.9,
        1.8,
        2.6,
        3.3,
        4.4,
        5.2,
        6.1,
        6.5,
        7.4,
    ]  # Pearson's points (1901), with York's weights (1966).
    y = [5.9, 5.4, 4.4, 4.6, 3.5, 3.7, 2.8, 2.8, 2.4, 1.5]
    weights = {
        "wx": [1000, 1000, 500, 800, 200, 80, 60, 20, 1.8, 1],
        "wy": [1, 1.8, 4, 8, 20, 20, 70, 70, 100, 500],
    }
    found = revdiff.fit("y = a + b*x", {"x": x, "y": y, **weights}, sigma="1/√wy", sigma_x="1/√wx")
    assert_allclose(
        [*values(found.params), *values(found.stderr)], [5.47991, -0.48053, 0.29497, 0.05799], atol=1e-5
    )


def test_errors_in_both_variables_are_fitted_as_odrpack_does():
    data = noisy(3) | {"t": T + np.random.default_rng(4).normal(0, 0.3, len(T))}
    ours = revdiff.fit(DECAY, data, sigma=3, sigma_x=0.3)
    theirs = odrpack.odr_fit(
        lambda t, p: decay(t, *p),
        data["t"],
        data["y"],
        values(TRUTH),
        weight_x=1 / 0.09,
        weight_y=1 / 9,
        sstol=1e-15,
        partol=1e-15,
        diff_scheme="central",
    )
    assert ours.converged and ours.rss == pytest.approx(theirs.sum_square)
    assert_allclose(values(ours.params), theirs.beta, 1e-5)
    assert_allclose(ours.covariance, theirs.cov_beta, 1e-3)


@pytest.mark.parametrize("sigma", [None, 3])
def test_hubers_loss_is_scipys_at_the_scale_of_the_residuals(sigma):
    data = noisy(5)
    data["y"][[4, 17]] += [60, -45]
    ours = revdiff.fit(DECAY, data, loss="huber", sigma=sigma)
    bend = 1.345 * (
        sigma or stats.median_abs_deviation(ours.residuals, center=lambda x, axis: 0, scale="normal")
    )
    theirs = optimize.least_squares(
        lambda p: decay(T, *p) - data["y"],
        values(TRUTH),
        "3-point",
        loss="huber",
        f_scale=bend,
        ftol=1e-15,
        xtol=1e-15,
    )
    assert_allclose(values(ours.params), theirs.x, 1e-5)
    assert ours.stderr["tau"] < revdiff.fit(DECAY, data).stderr["tau"] / 2


def test_an_interval_may_be_endless_or_end_at_a_bound():
    found = revdiff.fit("v = V*S/(K + S)", FEW_RATES, ci=95, report=["p = -ln(K)", "ratio = V/K"])
    assert found.intervals["K"] == pytest.approx((3.557, math.inf), 1e-3)
    assert found.intervals["p"] == pytest.approx((-math.inf, -math.log(3.557)), 1e-3)
    value, error = found.derived["ratio"]
    assert found.intervals["ratio"] == pytest.approx(stats.t.interval(0.95, 4, value, error))
    assert revdiff.fit("v = V*S/(K + S)", FEW_RATES, ci=95, bounds={"K": (5, 40)}).intervals["K"] == (5, 40)


@pytest.mark.parametrize("seed", range(8))
def test_a_profile_follows_the_others_to_infinity(seed):
    x = np.geomspace(0.01, 10, 8)
    y = 100 / (1 + (3 / x) ** 1.2) + np.random.default_rng(seed).normal(0, 5, 8)
    found = revdiff.fit("y = lo + (hi - lo)/(1 + (c/x)^h)", {"x": x, "y": y}, at="lo=0, hi=100, c=3", ci=95)
    shapes = 1 / (
        1 + (np.geomspace(0.5, 1e20, 500)[:, None, None] / x) ** np.geomspace(0.05, 5, 800)[:, None]
    )
    rest = y - found.intervals["lo"][0]
    least = (rest @ rest - (shapes @ rest) ** 2 / (shapes * shapes).sum(axis=-1)).min()
    rise = (least / found.rss - 1) * found.dof / stats.f.ppf(0.95, 1, found.dof)
    assert rise == pytest.approx(1, abs=0.02) if found.converged else np.isnan(rise)


def test_a_profile_does_not_leap_to_a_mirror_image():
    data = {"S": [0.5, 1, 2, 3, 4, 6], "v": [0.3, 0.1, 0.9, 0.8, 1.5, 1.8]}
    free, held = (revdiff.fit("v = V*S/(K + S)", data, ci=95, bounds=x) for x in (None, {"K": (0, None)}))
    assert free.stderr["K"] > free.params["K"] and free.intervals["K"][0] > 0
    assert_allclose(values(free.intervals), values(held.intervals), 1e-5)


def test_a_step_may_be_sheer():
    x = np.geomspace(0.01, 10, 8)
    data = {"x": x, "y": [4, -3, 6, 1, -5, 2, 45, 80]}
    assert (
        revdiff.fit("y = hi/(1 + (c/x)^h)", data, at="hi=80, c=3, h=3", ci=95).intervals["h"][1] == math.inf
    )


def test_tied_readings_leave_huber_a_scale():
    found = revdiff.fit("y(b=1): b", {"y": [5, 5, 5, 6, 5, 5, 4, 5, 5, 7]}, loss="huber")
    assert 0.01 < found.stderr["b"] < 0.3


def test_limits_for_few_counts_hold_as_many_as_they_say():
    means = np.geomspace(0.05, 20, 50)
    found = revdiff.fit("n = k*t", {"t": [1e8], "n": [1e8]}, loss="poisson", predict={"t": means})
    low, high = found.predictions.prediction
    held = stats.poisson.cdf(np.floor(high), means) - stats.poisson.cdf(np.ceil(low) - 1, means)
    assert held.min() > 0.91 and held.mean() == pytest.approx(0.96, abs=0.015)


def test_an_interval_ends_where_the_model_does():
    found = revdiff.fit("y = sqrt(k)*x", {"x": [1, 2, 3], "y": [0.5, -0.4, 0.6]}, ci=95)
    slope = revdiff.fit("y = k*x", {"x": [1, 2, 3], "y": [0.5, -0.4, 0.6]}, ci=95).intervals["k"]
    assert slope[0] < 0 and found.intervals["k"] == pytest.approx((0, slope[1] ** 2), abs=1e-8)


@pytest.mark.parametrize("size", [1e-100, 1e100])
def test_intervals_scale_with_the_data(size):
    data = noisy()
    usual, scaled = (
        revdiff.fit(DECAY, data | {"y": data["y"] * k}, at={"a": k, "c": k}, ci=90) for k in (1, size)
    )
    assert_allclose(
        values(scaled.intervals), np.multiply(values(usual.intervals), [[size], [1], [size]]), 1e-6
    )


def test_an_equation_has_the_intervals_of_its_solution():
    solved = revdiff.fit("y' = (c - y)/tau; y(0) = a + c; y(t)", noisy(), ci=95).intervals
    assert_allclose([solved[x] for x in TRUTH], values(revdiff.fit(DECAY, noisy(), ci=95).intervals), 1e-5)


def test_a_report_may_call_the_model():
    reports = ["start = y(0)", "slope = y'(0)", "half = root(y(t) == c + a/2, t=1)", "bare = y(0, c=0)"]
    written = ["start = a + c", "slope = -a/tau", "half = tau*ln(2)", "bare = a"]
    found, expected = (revdiff.fit(DECAY, noisy(), report=x).derived for x in (reports, written))
    assert_allclose(values(found), values(expected))


@pytest.mark.parametrize(
    ("kind", "count"),
    [("squares", 1000), ("sigma", 1000), ("poisson", 400), ("huber", 400), ("sigma_x", 400)],
)
def test_limits_hold_the_truth_as_often_as_they_say(kind, count):
    shares = coverage(kind, count)[: 2 if kind == "huber" else 3]  # Its prediction leaves outliers out.
    assert ((shares >= 0.93) & (shares <= 0.97)).all(), shares
