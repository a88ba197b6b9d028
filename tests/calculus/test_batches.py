"""Jacobians and Hessians of many sweeps."""

import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose

import revdiff
from revdiff.calculus import batches
from tests.engines import MODES


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("elements", [100, 10**6])
def test_a_nan_keeps_to_its_row_in_any_batch(monkeypatch, mode, elements):
    monkeypatch.setattr(batches, "_BATCH_ELEMENTS", elements)
    (x := np.arange(1.0, 24))[7] = -1
    by_x, by_a = revdiff.compile("f(x, a): a*ln(x)", mode=mode).jacobian(x, 2.0)
    (expected := np.diag(2 / x))[7] = np.nan
    assert_allclose(by_x, expected)
    assert_allclose(by_a, np.log(np.where(x > 0, x, np.nan)))


def test_a_long_hessian_is_one_sweep(monkeypatch, capsys):
    monkeypatch.setenv("REVDIFF_PRINT", "plan")
    x, gradient = np.linspace(0, 1, 200), revdiff.grad(lambda x: np.sum(np.sin(x)) ** 2)
    found = revdiff.compile(revdiff.jacobian(gradient))(x)
    assert_allclose(found, 2 * np.outer(np.cos(x), np.cos(x)) - 2 * np.sin(x).sum() * np.diag(np.sin(x)))
    assert len(capsys.readouterr().err.splitlines()) < 300


def test_several_batches_in_a_fresh_process():
    script = "import numpy as np, revdiff; print(revdiff.jacobian(np.exp)(np.zeros(1500)).sum())"
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "1500.0\n"
