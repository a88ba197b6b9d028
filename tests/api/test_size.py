"""Long formulas need no recursion, and explosive ones are refused before they expand."""

import subprocess
import sys

import numpy as np
import pytest

import revdiff


@pytest.mark.parametrize(("opening", "closing"), [("(", ")"), ("-abs(", ")"), ("1^", "")])
def test_a_hundred_thousand_levels(opening, closing):
    levels = 100_000 if opening == "(" else 20_000
    result = revdiff.evaluate(f"f(x=2): {opening * levels}x{closing * levels}")
    assert (result.value, result.grad["x"]) == {"(": (2, 1), "-abs(": (-2, -1), "1^": (1, 0)}[opening]


def test_many_parameters():
    count = 20_000
    text = f"f({', '.join(f'x{i}={i}' for i in range(count))}): {' + '.join(f'x{i}^2' for i in range(count))}"
    assert list(revdiff.evaluate(text).grad.values()) == list(range(0, 2 * count, 2))


def test_many_single_elements_of_an_array():
    count = 3000
    f = revdiff.compile("f(x): " + " + ".join(f"x[{i}]^2" for i in range(count)))
    np.testing.assert_array_equal(f.grad(np.arange(count)), 2 * np.arange(count))


def doubling(levels):
    return "\n".join(
        ["f0(x): x + 1/1024", *(f"f{i}(x): f{i - 1}(f{i - 1}(x))" for i in range(1, levels + 1))]
    )


def test_a_chain_too_long_for_llvm_runs_from_a_tape(monkeypatch, capsys):
    monkeypatch.setenv("REVDIFF_PRINT", "ir")
    f = revdiff.compile(doubling(16))
    assert f.value_and_grad(1) == (65, 1)
    np.testing.assert_array_equal(f.map([1, 2]), [[65, 66], [1, 1]])
    assert capsys.readouterr().err.count("define internal void @tape") == 2


def scalar_steps(w, x):
    state = total = 1.0
    for item in x:
        state = np.where(item > 0, np.sqrt(item) * w[0], np.sin(state * w[1])) + state**2 / 9
        total += np.log1p(abs(state) ** 1.5)
    return total


def array_steps(w, x):
    state = np.linspace(0, 1, 30)
    for item in x:
        state = np.tanh(state[::-1] * w[0] + item) / np.sum(state**2 + w[1] ** 2)
    return np.sum(state * np.linalg.solve(np.eye(2) + np.outer(w, w), w)[0])


@pytest.mark.parametrize("steps", [scalar_steps, array_steps])
@pytest.mark.parametrize("dtype", [float, np.int16])
def test_long_python_loops_stay_native(steps, dtype, monkeypatch):
    monkeypatch.setattr("revdiff.native.runtime.processor.MOST_WORK", 5500)
    monkeypatch.setattr("revdiff.api.runners._interpreted", None)
    w, x = np.array([0.4, -1.3]), (3 * np.sin(np.arange(150))).astype(dtype)
    value, gradient = revdiff.compile(steps, wrt="w").value_and_grad(w, x)
    expected = revdiff.value_and_grad(steps)(w, x.astype(float))
    np.testing.assert_allclose([value, *gradient], [expected[0], *expected[1]], 1e-10)


@pytest.mark.skipif(sys.platform != "linux", reason="caps memory with setrlimit")
@pytest.mark.parametrize(
    "text",
    [
        doubling(60),
        "f(x=[1, 2]): " + "x = outer(x, x); " * 6 + "sum(x)",
        "f(x=[1, 2]): " + "x = concat(x, x); " * 60 + "x",
    ],
    ids=["calls", "outer", "concat"],
)
def test_explosive_text_is_refused_within_a_cap(text):
    script = (
        "import resource, sys, revdiff\n"
        "resource.setrlimit(resource.RLIMIT_CPU, (5, 5))\n"
        "resource.setrlimit(resource.RLIMIT_DATA, (2**29, 2**29))\n"
        "try: revdiff.evaluate(sys.argv[1])\n"
        "except revdiff.LimitError as error: print(error)"
    )
    done = subprocess.run(
        [sys.executable, "-c", script, text], capture_output=True, text=True, env={"OMP_NUM_THREADS": "1"}
    )
    assert "limit is" in done.stdout, done.stderr
