"""`solve`, `cholesky`, `slogdet` and `det`, at the sizes where what computes them differs."""

import autograd
import autograd.numpy as anp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import revdiff

PROGRAMS = {
    "solve": lambda np, a: np.linalg.solve(a, np.sin(a[..., :2])),
    "inv": lambda np, a: np.linalg.inv(a),
    "slogdet": lambda np, a: np.linalg.slogdet(a[..., ::-1, :])[1],
    "det": lambda np, a: np.linalg.det(a[..., ::-1, :]),
    "cholesky": lambda np, a: np.linalg.cholesky(a @ np.swapaxes(a, -1, -2)),
    "symmetric": lambda np, a: np.linalg.inv(a + np.swapaxes(a, -1, -2)),
    "triangular": lambda np, a: np.linalg.solve(np.linalg.cholesky(a @ np.swapaxes(a, -1, -2)), a),
}


def close(ours, theirs):
    assert_allclose(ours, theirs, 1e-9, 1e-11 * np.abs(theirs).max())


@pytest.mark.parametrize("shape", [(1, 1), (3, 3), (5, 5), (17, 17), (210, 2, 2), (2, 3, 7, 7)], ids=str)
@pytest.mark.parametrize("name", PROGRAMS)
def test_to_second_order(name, shape):
    a, v, w = np.random.default_rng(1).normal(size=(3, *shape))
    a = np.eye(shape[-1]) + 0.3 * np.tanh(a) / shape[-1] ** 0.5
    ours, theirs = (lambda a, np=np: np.sum(np.sin(PROGRAMS[name](np, a)) + 2) for np in (np, anp))
    gradient = autograd.grad(theirs)
    curvature = sum(k * gradient(a + s * 1e-4 * v) for s, k in ((1, 8), (-1, -8), (2, -1), (-2, 1))) / 12e-4
    compiled = revdiff.compile(lambda a: ours(a))
    for value, slopes in (revdiff.value_and_grad(ours)(a), compiled.value_and_grad(a)):
        close(value, ours(a))
        close(slopes, gradient(a))
    close(compiled.jvp(a, w)[1], np.sum(gradient(a) * w))
    for found in (compiled.hvp(a, v), revdiff.grad(lambda a: np.sum(revdiff.grad(ours)(a) * v))(a)):
        assert_allclose(found, curvature, 1e-7, 1e-8 * np.abs(curvature).max() + 1e-11)


@pytest.mark.parametrize("side", [0, 2, 4, 20])
def test_signs_of_determinants(side):
    f = revdiff.compile(lambda a: np.linalg.slogdet(a).sign)
    for a in np.random.default_rng(2).normal(size=(6, side, side)):
        assert f(a) == np.linalg.slogdet(a).sign
    assert f(np.full((side, side), 2.0)) == (side == 0)


@pytest.mark.parametrize("side", [3, 20])
def test_cholesky_reads_one_triangle(side):
    a = np.where(np.tri(side), 1 + np.eye(side), np.nan)
    for upper, matrix in ((False, a), (True, a.T)):
        f = lambda a, upper=upper: np.sum(np.linalg.cholesky(a, upper=upper))  # noqa: E731
        for value, slopes in (revdiff.value_and_grad(f)(matrix), revdiff.compile(f).value_and_grad(matrix)):
            close(value, f(matrix))
            assert np.array_equal(slopes == 0, np.isnan(matrix)) and np.isfinite(slopes).all()


@pytest.mark.parametrize("side", [2, 20])
def test_a_singular_matrix_that_rounding_would_let_cholesky_factor(side):
    a = np.eye(side)
    a[:2, :2] = 2
    with pytest.raises(np.linalg.LinAlgError):
        revdiff.compile(np.linalg.inv)(a)


def test_a_singular_matrix_in_a_stack_costs_the_others_nothing():
    stack = np.stack([2 * np.eye(7), np.ones((7, 7))])
    found = revdiff.compile("f(a, b): solve(a, b)")(stack, np.ones((2, 7, 1)))
    assert (found[0] == 0.5).all() and np.isnan(found[1]).all()


def test_a_value_and_its_gradient_share_a_factorisation(monkeypatch, capsys):
    monkeypatch.setenv("REVDIFF_PRINT", "plan")
    f = revdiff.compile(lambda a: np.linalg.slogdet(a)[1] + np.linalg.solve(a, a[0]) @ a[1])
    f.value_and_grad(np.random.default_rng(3).normal(size=(30, 30)))
    assert capsys.readouterr().err.count("  lu of") == 1
