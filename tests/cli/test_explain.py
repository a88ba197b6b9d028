import json
import subprocess
import sys

import numpy as np
import pytest

from revdiff.cli.main import main
from tests.writers.corpus import assert_same, each_example, expected, output, run_on

FIRST = "f(x=3,y=5): x^2+2*sin(y)"


def nodes_of(*arguments):
    return json.loads(output("explain", *arguments, "--format", "json"))["nodes"]


def words_of(*arguments):
    return " ".join(output("explain", *arguments).split())


def test_nodes_are_numbered_as_they_are_read():
    nodes = nodes_of(FIRST)
    assert [node["id"] for node in nodes] == list(range(9))
    assert [node["op"] for node in nodes[2:]] == ["constant", "^", "constant", "sin", "*", "+", "root"]
    assert [node["name"] for node in nodes[:2]] == ["x", "y"]
    assert [node["args"] for node in nodes[3:]] == [[0, 2], [], [1], [4, 5], [3, 6], [7]]
    assert [node["adjoint"] for node in nodes] == [6, pytest.approx(2 * np.cos(5)), None, 1, None, 2, 1, 1, 1]


@each_example
def test_the_sweep_shown_ends_in_the_partials(case):
    result = expected(case)
    nodes = json.loads(run_on(case, "explain", "--format", "json"))["nodes"]
    for node in nodes[: len(result.point)]:
        if node["name"] in result.grad:
            assert_same(np.array(node["adjoint"], dtype=float), result.grad[node["name"]])
    for mode in ("reverse", "forward") if case.get("kind") != "size" else ():
        assert max(map(len, run_on(case, "explain", "--mode", mode).splitlines())) <= 80


def test_paths_into_a_shared_node_add_up():
    words = words_of("f(x=2, y=5): a = x*y; ln(x) + a")
    assert "v2 = v0*v1 10 a" in words
    assert "to v0 1 × 0.5 = 0.5 ∂v3/∂v0 = 1/v0" in words
    assert "v0 = x adjoint 0.5 + 5 = 5.5" in words


def test_forward_mode_shows_tangents():
    assert "v2 = v0*v1 tangent 5 from v0 1 × 5 = 5" in words_of("f(x=2, y=5): x*y", "--mode", "forward")
    assert nodes_of("f(x=2, y=5): x*y", "--mode", "forward")[-1]["tangent"] == {"x": 5, "y": 2}


def test_a_branch_not_taken_gets_nothing():
    words = words_of("f(x=-3): where(x > 0, sqrt(x), 0)")
    assert "to v3 nothing: not selected v0 = x adjoint 0" in words


def test_the_sweep_arrives_at_a_node_with_no_slope():
    assert [node["adjoint"] for node in nodes_of("f(x=2, y=3.5): x*floor(y)")] == [3, 0, 2, 1, 1]


def test_a_large_array_is_abridged():
    assert "[0, 1, 2, …] of shape (30,)" in words_of(f"f(x={list(range(30))}): sum(x)")


@pytest.mark.parametrize(
    ("formula", "message"),
    [("f(x=-1): ln(x)", "ln(-1)"), ("f(x): x", "has no value"), ("f(x=1): x +", "too soon")],
)
def test_errors(formula, message, capsys):
    assert main(["explain", formula]) == 1
    assert message in capsys.readouterr().err


@pytest.mark.parametrize("command", [["explain"], ["derive"], ["graph"], ["export", "--lang", "c"]])
def test_a_scalar_formula_loads_neither_numpy_nor_llvm(command):
    script = "import sys, runpy; sys.modules.update(numpy=None, llvmlite=None); "
    script += "runpy.run_module('revdiff', run_name='__main__')"
    ran = subprocess.run([sys.executable, "-c", script, *command, FIRST], capture_output=True)
    assert (ran.returncode, ran.stderr) == (0, b"")


def test_nodes_do_not_share_a_name_with_a_parameter():
    formula = "x(t=2, v0=3): v0*t"
    words = words_of(formula)
    assert "n0 = t 2 n1 = v0 3 n2 = n1*n0 6" in words and "∂n2/∂n1 = n0" in words
    assert 'n1("n1 = v0' in output("graph", formula)
