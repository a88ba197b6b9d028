"""Sparse Jacobians and Hessians are the dense ones, at any point."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, optimize, sparse

import revdiff
from revdiff.calculus.programs import hessian_matrix
from tests.api.test_random_arrays import random_program
from tests.engines import MODES


def flat_jacobian(f, *args):
    rows = np.size(f(*args))
    return np.hstack([np.reshape(block, (rows, -1)) for block in f.grad(*args)])


@pytest.mark.parametrize("seed", range(40))
def test_random_programs(seed):
    shape = [(), (7,), (3, 4), (20,)][seed % 4]
    text, args, _, numbers = random_program(seed, shape, depth=3, lengths=[1, 2, 3, 5])
    names, mode = [f"p{i}" for i in range(len(args))], [None, *MODES][seed % 3]
    f, dense = revdiff.compile(text, sparse=True, mode=mode), revdiff.compile(text, wrt=names)
    for point in ([0 * x for x in args], args, [x + numbers.normal(size=np.shape(x)) for x in args]):
        if shape:
            found, expected = f.jacobian(*point), flat_jacobian(dense, *point)
        else:
            found, expected = (
                f.hessian(*point),
                hessian_matrix(dense.hessian(*point), (), list(map(np.size, point))),
            )
        assert type(found) is sparse.csr_array
        assert_allclose(found.toarray(), expected, 1e-9, 1e-11 * np.abs(expected).max(), err_msg=text)


LAPLACIAN = sparse.diags_array([1.0, -2, 1], offsets=[-1, 0, 1], shape=(30, 30), format="csr")
DENSE_LAPLACIAN = LAPLACIAN.toarray()
# Each with its number of entries.
STRUCTURES = {
    "banded": (lambda x: x[1:] ** 2 - np.sin(x[:-1]), 58),
    "a sparse product": (lambda x: LAPLACIAN @ np.exp(x), 88),
    "a constant with zeros": (lambda x: np.exp(x) @ DENSE_LAPLACIAN, 88),
    "arrow": (lambda x: np.append(x[1:] * x[0], np.sum(x**2)), 88),
    "blocks": (lambda x: np.linalg.solve(x[:24].reshape(6, 2, 2) + 3 * np.eye(2), np.ones((6, 2, 1))), 48),
    "rows": (lambda x: revdiff.math.softmax(x.reshape(10, 3), axis=1) + np.cumsum(x.reshape(10, 3), 1), 90),
    "steps": (lambda x: revdiff.scan(lambda u, _: (u + np.roll(u, 1) ** 2 / 9, u), x, None, length=2)[1], 90),
    "moving indices": (lambda x: x[np.argmax(x[:2])] * np.ones(2), 60),
    "roots": (lambda x: revdiff.vmap(lambda c: revdiff.root(lambda u: u**3 + u - c, 0.0))(x), 30),
    "nothing": (lambda x: np.floor(x), 0),
}


@pytest.mark.parametrize("name", STRUCTURES)
def test_patterns_are_tight(name):
    function, entries = STRUCTURES[name]
    f = revdiff.compile(function, sparse=True)
    for x in np.random.default_rng(0).uniform(-1, 1, (2, 30)):
        assert f.jacobian(x).nnz == entries
        assert_allclose(f.jacobian(x).toarray(), revdiff.jacobian(function)(x).reshape(-1, 30), 1e-8, 1e-13)


def test_a_dense_row_and_column_take_few_sweeps():
    x = np.linspace(1, 2, 300_000)
    hessian = revdiff.compile("f(x): sum(x[0]*x[1:]^3)", sparse=True).hessian(x)
    assert hessian.nnz == 3 * len(x) - 3
    assert_allclose(hessian @ np.ones(len(x)), [3 * x[1:] @ x[1:], *(3 * x[1:] ** 2 + 6 * x[1:])])


def test_the_pattern_follows_the_indices_among_the_arguments():
    f, x, i = (
        revdiff.compile(lambda x, i: x[i] ** 2, wrt="x", sparse=True),
        np.arange(1.0, 5),
        np.array([0, 2]),
    )
    assert f.jacobian(x, i).toarray().tolist() == [[2, 0, 0, 0], [0, 0, 6, 0]]
    f.jacobian(x, i).indices[:] = 0
    assert f.jacobian(x, i).indices.tolist() == [0, 2]
    i[1] = 3
    assert f.jacobian(x, i).toarray().tolist() == [[2, 0, 0, 0], [0, 0, 0, 8]]


@pytest.mark.parametrize("mode", MODES)
def test_a_nan_keeps_to_its_row(mode):
    f = revdiff.compile("f(x): ln(x[1:]) + sqrt(x[:-1])", sparse=True, mode=mode)
    found = f.jacobian(np.array([0.0, 1, 4, 1, 1, -1]))
    assert_allclose(found.data, [np.inf, 1, 0.5, 0.25, 0.25, 1, 0.5, 1, np.nan, np.nan])


def test_scipys_solvers_take_them():
    residuals = pickle.loads(pickle.dumps(revdiff.compile(broyden, sparse=True)))
    assert optimize.least_squares(residuals, -np.ones(500), residuals.jacobian).cost < 1e-12
    f = revdiff.compile("f(x): sum((x[1:] - x[:-1])^2) + sum((x - 2)^4 + (x - 2)^2)", sparse=True)
    assert_allclose(
        optimize.minimize(f, np.zeros(500), method="trust-constr", jac=f.grad, hess=f.hessian).x, 2
    )
    rates = revdiff.compile(lambda t, u: 1e4 * (LAPLACIAN @ u + 1), wrt="u", sparse=True)
    solution = integrate.solve_ivp(rates, (0, 1), np.zeros(30), "BDF", jac=rates.jacobian, rtol=1e-8)
    assert_allclose(solution.y[:, -1], np.arange(1, 31) * np.arange(30, 0, -1) / 2, 1e-6)


def broyden(x):
    padded = np.pad(x, 1)
    return (3 - 2 * x) * x - padded[:-2] - 2 * padded[2:] + 1


def test_what_cannot_be_sparse():
    with pytest.raises(revdiff.LimitError, match="not sparse"):
        revdiff.compile("f(x): x/sum(x)", sparse=True).jacobian(np.ones(100_000))
    with pytest.raises(revdiff.ShapeError, match="one number"):
        revdiff.compile("f(x): x^2", sparse=True).hessian(np.ones(3))


MANY = f"x=[{', '.join(['0'] * 2500)}]"


def test_minimize_with_many_unknowns():
    found = revdiff.minimize(f"f({MANY}): sum(100*(x[1:] - x[:-1])^2) + sum(cosh(x - 3))")
    assert found.converged and abs(found.point["x"] - 3).max() < 1e-12
    found = revdiff.minimize(f"f({MANY}): sum((x^2 - 1)^2)")
    assert found.converged and abs(abs(found.point["x"]) - 1).max() < 1e-12
    found = revdiff.minimize(f"f({MANY}, a=0): sum((x - a)^2) + (a - 5)^2", bounds={"a": (None, 2)})
    assert found.converged and found.point["a"] == 2 and abs(found.point["x"] - 2).max() < 1e-12


@pytest.mark.parametrize("body", ["sum(x)", "sum(exp(-x))", "sum(x^3)"])
def test_minimize_with_many_unknowns_and_no_minimum(body):
    assert not revdiff.minimize(f"f({MANY}): {body}").converged
