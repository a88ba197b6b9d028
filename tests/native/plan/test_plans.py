"""What is kept in memory, and how many passes fill it. The plans are read as they print."""

import re

import numpy as np
import pytest

import revdiff

X = np.linspace(1, 2, 1000)


@pytest.fixture
def plan_of(monkeypatch, capsys):
    def printed(formula, *args, method="value_and_grad", **options):
        monkeypatch.setenv("REVDIFF_PRINT", "plan")
        getattr(revdiff.compile(formula, **options), method)(*args)
        return capsys.readouterr().err

    return printed


def loops(plan):
    return re.findall(r"(?m)^for .*", plan)


def scratch_arrays(plan):
    return re.findall(r"scratch (\(\d.*)", plan)


def test_a_whole_plan(plan_of):
    assert plan_of("f(w, x): sum(w*x)", 2.0, X, wrt="w").splitlines() == [
        "b0: argument ()",
        "b1: argument (1000,)",
        "b2: result ()",
        "b3: result ()",
        "for i0 < 1000",
        "  v0 = b0[0]",
        "  v1 = b1[i0]",
        "  v2 = mul v0 v1",
        "  b2[0] = sum over i0 of v2, checked",
        "  b3[0] = sum over i0 of v1, checked",
    ]


def test_a_stencil_and_its_gradient_take_one_pass(plan_of):
    plan = plan_of("f(x): sum((x[1:] - x[:-1])^2)", X)
    assert (loops(plan), scratch_arrays(plan)) == (["for i0 < 1000"], [])
    assert "b0[-1 + i0] if 1 <= i0 < 1000" in plan


def test_the_exponentials_of_a_softmax_wait_in_its_result(plan_of):
    plan = plan_of("f(x): softmax(x)", X, method="__call__")
    assert (plan.count("= exp"), scratch_arrays(plan), len(loops(plan))) == (1, [], 3)


def test_no_result_takes_the_place_of_what_a_later_copy_needs():
    f = revdiff.compile("f(x, y): max(sin(reshape(x, 1000))) * sum(y^2)")
    partials, _ = f.grad(X[:, None], X)
    assert np.flatnonzero(partials).tolist() == [np.argmax(np.sin(X))]


def test_cheap_work_is_repeated_and_not_stored(plan_of):
    plan = plan_of("f(x): y = x + 1; sum(y / sum(y))", X, method="__call__")
    assert (plan.count("= add"), scratch_arrays(plan)) == (2, [])


def test_what_a_broadcast_would_repeat_is_stored(plan_of):
    plan = plan_of("f(x, a): sum(sin(x) * a)", X, np.ones((50, 1000)), method="__call__")
    assert scratch_arrays(plan)[0] == "(1000,)"
    assert "= sin" not in plan.partition("for i0 < 50")[2]


def test_the_ir_prints(monkeypatch, capsys):
    monkeypatch.setenv("REVDIFF_PRINT", "ir")
    assert revdiff.compile("f(x, y): x / y")(1.0, 4.0) == 0.25
    assert re.search(r"(?s)define .*@loop0.*fdiv double", capsys.readouterr().err)
