"""What the first release wrote still opens. These samples are never written again."""

import pickle
from pathlib import Path

import numpy as np
import pytest

import revdiff

STORED = Path(__file__).parent / "stored"


def test_a_pickled_formula():
    f = pickle.loads((STORED / "formula.pickle").read_bytes())
    assert f.value_and_grad(3) == (45, (30,))


def test_a_pickled_python_function():
    value, partial = pickle.loads((STORED / "function.pickle").read_bytes()).value_and_grad(np.diag([2, 3]))
    assert (value, partial.tolist()) == (6, [[3, 0], [0, 2]])


def test_a_pickled_derivative():
    """It names classes and functions of `tracing/transforms.py`, which therefore keep their places."""
    assert pickle.loads((STORED / "derivative.pickle").read_bytes())(0.0) == 1


def test_a_ufunc_pickled_under_numpy_2_2():
    assert pickle.loads((STORED / "ufunc.pickle").read_bytes()).value_and_grad(0.0) == (0, 1)


def test_a_saved_formula_file():
    text = (STORED / "formulas.txt").read_text(encoding="utf-8")
    period = revdiff.evaluate(text)
    assert period.value == pytest.approx(2 * np.pi * np.sqrt(1.2 / 9.81) * (1 + (np.pi / 6) ** 2 / 16))
    assert period.sigma == pytest.approx(period.value * 0.01 / 2.4)
    assert revdiff.evaluate(text + "loss()").grad["w"].tolist() == [12, 6]
