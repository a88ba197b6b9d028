import json

import pytest

from tests.commands import run


def test_text_and_json():
    formula = "f(x=0, w=[0, 0]): (x - 3)^2 + sum((w - [1, 2])^2) + 7"
    assert run("minimize", formula) == (0, "f = 7\nx = 3\nw = [1, 2]\n", "")
    record = json.loads(run("minimize", formula, "--wrt", "x", "--format", "json").out)
    assert (record["point"], record["value"], record["converged"]) == ({"x": 3, "w": [0, 0]}, 12, True)


def test_a_bound_is_noted():
    assert run("minimize", "f(x=1): x", "--bounds", "x=-2:") == (
        0,
        "f = -2\nx = -2\n",
        "note: x is at its lower bound\n",
    )


def test_not_converging_is_exit_1():
    status, out, err = run("minimize", "f(x=0, y=0): x*y", "--format", "json")
    assert (status, json.loads(out)["converged"]) == (1, False) and "keeps falling" in err


@pytest.mark.parametrize("bounds", ["x=1", "0:5", "x=a:b", "x=[1, 2]:3"])
def test_malformed_bounds_are_wrong_usage(bounds):
    assert run("minimize", "f(x=1): x^2", "--bounds", bounds).status == 2


def test_a_pole_is_not_said_to_run_away():
    status, _, err = run("minimize", "f(x=1): ln(x)")
    assert status == 1 and "falls without limit towards this point" in err
