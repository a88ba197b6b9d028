"""Equations in every engine and mode, and in compiled functions' other methods."""

import json
import pickle
from pathlib import Path
from unittest import mock

import numpy as np
import pytest

import revdiff
from revdiff.api import trajectories
from revdiff.interpret import equations
from tests.engines import ALL, MAIN, MODES, Masked, assert_matches

CASES = [json.loads(line) for line in (Path(__file__).parent / "models.jsonl").read_text().splitlines()]
ANSWERED = [case for case in CASES if "value" in case]
DECAY = "f(t, k): y' = -k*y; y(0) = 2; y(t)"


def check(engine, case, mode):
    value, partials, _ = engine.at_point(case["formula"], mode=mode)
    assert_matches([value, *partials], [case["value"], *case["grad"].values()], 1e-8, label=case["formula"])


@pytest.mark.parametrize("engine", MAIN)
@pytest.mark.parametrize("mode", MODES)
def test_certified_cases(engine, mode):
    for case in ANSWERED:
        check(engine, case, mode)


@pytest.mark.parametrize("engine", [*ALL, pytest.param(Masked("host"), id="masked")])
def test_each_kind_in_every_engine(engine):
    for position in (2, 4, 9):
        check(engine, ANSWERED[position], None)


@pytest.mark.parametrize(
    "case", [case for case in CASES if "error" in case], ids=lambda case: case["formula"]
)
def test_certified_errors_are_nan_when_compiled(case):
    with pytest.raises(revdiff.Error) as caught:
        revdiff.evaluate(case["formula"])
    if isinstance(caught.value, revdiff.DomainError):
        assert np.isnan(revdiff.compile(case["formula"]).value_and_grad()[0])


@pytest.mark.parametrize("position", [2, 4, 9])
def test_a_method_too_long_for_llvm_is_interpreted(monkeypatch, position):
    monkeypatch.setattr(equations, "native_runner", lambda *_: None)
    monkeypatch.setattr(equations, "_MOST_INTERPRETED", 0)
    equations._slot.cache_clear()
    case = ANSWERED[position]
    found = revdiff.evaluate(case["formula"])
    assert_matches([found.value, *found.grad.values()], [case["value"], *case["grad"].values()], 1e-8)


def test_products_and_second_partials():
    function = revdiff.compile("f(a, b): y' = -a*y; y(0) = 1; y(b) + integral(root(u^2 == a*x, u=1), x=1..b)")
    closed = revdiff.compile("f(a, b): exp(-a*b) + sqrt(a)*(b^1.5 - 1)/1.5")
    for method, vector in [("jvp", [(1.0, -2.0)]), ("vjp", [3.0]), ("hessian", [])]:
        found, expected = (getattr(f, method)(0.5, 2.0, *vector) for f in (function, closed))
        np.testing.assert_allclose(np.hstack(found), np.hstack(expected), rtol=1e-8)


def test_each_point_of_a_map_fails_or_turns_stiff_by_itself():
    function = revdiff.compile("f(k, a): y' = a*y^2 - k*(y - 1); y(0) = 2; y(1)")
    values, _ = function.map([1, 1e8, 0, 3], [0, 0, 1, 0])
    np.testing.assert_allclose(values, [1 + np.exp(-1), 1, np.nan, 1 + np.exp(-3)], rtol=1e-8)


def test_a_comparison_does_not_hide_that_a_system_is_stiff():
    def is_settled(k):
        y = revdiff.odeint(lambda y, t: k * (np.cos(t) - y), [0.0], [0, 1])[1, 0]
        return np.where(y > 0.5, k, -k)

    assert revdiff.compile(is_settled)(1e8) == 1e8
    assert revdiff.compile(is_settled).map([1e8])[0] == [1e8]


def test_map_reads_each_solution_at_several_times():
    rates = np.linspace(0.1, 2, 9)
    values, slopes = revdiff.compile("f(k): y' = -k*y; y(0) = 2; y([1, 3, 2])").map(rates)
    np.testing.assert_allclose(values, 2 * np.exp(-np.outer(rates, [1, 3, 2])), rtol=1e-8)
    np.testing.assert_allclose(slopes, -values * [1, 3, 2], rtol=1e-8)


@pytest.mark.parametrize("groups", [1, 3, 2000])
def test_points_that_differ_only_in_the_time_share_a_solve(groups):
    random = np.random.default_rng(0)
    times, rates = random.uniform(-2, 5, 2000), random.choice(np.linspace(0.5, 2, groups), 2000)
    with mock.patch.object(trajectories, "batched", wraps=trajectories.batched) as along:
        values, (_, slopes) = revdiff.compile(DECAY).map(times, rates)
    assert along.called == (groups < 2000)
    np.testing.assert_allclose(values, 2 * np.exp(-rates * times), rtol=1e-8)
    np.testing.assert_allclose(slopes, -times * values, rtol=1e-8)


def test_map_of_a_large_system():
    text = f"f(a, t): y' = -{list(range(40))}*y/40; y(0) = a; sum(y(t))"
    values, _ = revdiff.compile(text).map([1, 2], [[1], [3]])
    np.testing.assert_allclose(
        values, np.outer(np.exp(-np.outer([1, 3], range(40)) / 40).sum(1), [1, 2]), 1e-8
    )


def test_many_parameters_are_taken_one_at_a_time():
    weights = np.linspace(-1, 1, 300)
    gradient = revdiff.compile("f(w): y' = mean(w^2)*y; y(0) = 1; y(2)").grad(weights)
    np.testing.assert_allclose(gradient, np.exp(2 * np.mean(weights**2)) * 4 * weights / 300, rtol=1e-8)
    gradient = revdiff.compile("f(w): integral(sum(exp(w*x)), x=0..1)").grad(weights)
    np.testing.assert_allclose(gradient, (np.exp(weights) - np.expm1(weights) / weights) / weights, rtol=1e-8)


def test_a_tolerance_trades_digits_and_is_pickled():
    errors = [abs(revdiff.compile(DECAY, tolerance=x)(30, 1) / 2 * np.exp(30) - 1) for x in (1e-3, 1e-12)]
    assert 1e-9 < errors[0] < 1e-3 and errors[1] < 1e-12
    loose = revdiff.compile(DECAY, tolerance=1e-3)
    assert pickle.loads(pickle.dumps(loose))(30, 1) == loose(30, 1)


@pytest.mark.parametrize("tolerance", [0, 1, -1e-8, 1e-16, "1e-8", np.nan])
def test_a_bad_tolerance(tolerance):
    with pytest.raises(revdiff.ArgumentError, match="from 1e-13 to 0"):
        revdiff.evaluate("1", tolerance=tolerance)
