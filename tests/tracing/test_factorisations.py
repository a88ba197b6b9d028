"""`solve`, `cholesky`, `slogdet` and `det`, at the sizes where what computes them differs."""

import autograd
import autograd.numpy as anp
import numpy as np
import pytest
import scipy.linalg
from numpy.testing import assert_allclose

import revdiff

PROGRAMS = {
    "solve": lambda np, a: np.linalg.solve(a, np.sin(a[..., :2])),
    "inv": lambda np, a: np.linalg.inv(a),
    "slogdet": lambda np, a: np.linalg.slogdet(a[..., ::-1, :])[1],
    "det": lambda np, a: np.linalg.det(a[..., ::-1, :]),
    "cholesky": lambda np, a: np.linalg.cholesky(a @ np.swapaxes(a, -1, -2)),
    "symmetric": lambda np, a: np.linalg.inv(a + np.swapaxes(a, -1, -2)),
    "triangular": lambda np, a: np.linalg.solve(np.linalg.cholesky(a @ np.swapaxes(a, -1, -2)), a**2),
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


def wide(a):
    return a[..., :-1, :]


def tall(a):
    return a[..., :-2]


def low_rank(a):
    return a[..., :2] @ a[..., :2, :-1]


def triangular(solve, a):
    return [solve(a + 3 * np.eye(5), a[..., :2], trans, lower, unit) for trans, lower, unit in CHOICES]


CHOICES = [(0, True, False), ("T", True, False), (0, False, True), (1, False, False)]
# Each is called with `revdiff.math` or `scipy.linalg`.
DECOMPOSITIONS = {
    "eigh": lambda lib, a: [*np.linalg.eigh(a), np.linalg.eigvalsh(a, "U")],
    "svd": lambda lib, a: [x for b in (a, tall(a), wide(a)) for x in np.linalg.svd(b, full_matrices=False)],
    "full svd": lambda lib, a: [np.linalg.svd(tall(a)).U[..., :3], np.linalg.svd(wide(a)).Vh[..., :4, :]],
    "qr": lambda lib, a: [
        *np.linalg.qr(tall(a)),
        *np.linalg.qr(wide(a)),
        np.linalg.qr(tall(a), "complete").R,
    ],
    "pinv": lambda lib, a: [np.linalg.pinv(x, 1e-9) for x in (tall(a), wide(a), low_rank(a))],
    "truncated pinv": lambda lib, a: [np.linalg.pinv(tall(a), 0.6)],
    "norms": lambda lib, a: [
        np.linalg.matrix_norm(tall(a), ord=x) for x in (2, -2, "nuc", -1, -np.inf, "fro")
    ],
    "others": lambda lib, a: [
        *(np.linalg.cond(a + 5 * np.eye(5), p) for p in (None, 1)),
        np.linalg.vector_norm(a, ord=3),
    ],
    "lstsq": lambda lib, a: [*np.linalg.lstsq(tall(a).reshape(-1, 3), a[..., 4].ravel())],
    "einsum": lambda lib, a: [
        np.einsum(a, [..., 0, 27], a, [..., 27, 1]),
        np.einsum(a, [..., 1, 1], [..., 1]),
    ],
    "expm": lambda lib, a: [lib.expm(a / 2)],
    "triangular": lambda lib, a: triangular(lib.solve_triangular, a),
    "cho_solve": lambda lib, a: [
        lib.cho_solve(lib.cho_factor(a @ a.mT + np.eye(5), x), a) for x in (True, False)
    ],
}


def differences(function, a, v, step=2e-4):
    return sum(k * function(a + s * step * v) for s, k in ((1, 8), (-1, -8), (2, -1), (-2, 1))) / (12 * step)


@pytest.mark.parametrize("stack", [(), (2,)], ids=str)
@pytest.mark.parametrize("name", DECOMPOSITIONS)
def test_decompositions_against_their_own_values(name, stack):
    a, v, w = np.random.default_rng(4).normal(size=(3, *stack, 5, 5))
    if stack and name in ("triangular", "cho_solve"):
        plain = lambda a: sum(total(scipy.linalg, x) for x in a)  # noqa: E731
    else:
        plain = lambda a: total(scipy.linalg, a)  # noqa: E731

    def total(lib, a):
        return sum(np.sum(np.sin(0.2 * x + 1)) for x in DECOMPOSITIONS[name](lib, a))

    ours = lambda a: total(revdiff.math, a)  # noqa: E731
    compiled, gradient = revdiff.compile(ours), revdiff.grad(ours)
    slope, curvature = differences(plain, a, v), differences(gradient, a, w)
    for value, slopes in (revdiff.value_and_grad(ours)(a), compiled.value_and_grad(a)):
        close(value, plain(a))
        assert np.sum(slopes * v) == pytest.approx(slope, 1e-6)
    assert [revdiff.jvp(ours)(a, v)[1], compiled.jvp(a, v)[1]] == pytest.approx([slope] * 2, 1e-6)
    for found in (compiled.hvp(a, w), revdiff.grad(lambda a: np.sum(gradient(a) * w))(a)):
        assert_allclose(found, curvature, 1e-5, 1e-6 * np.abs(curvature).max())


@pytest.mark.parametrize("gradient", [revdiff.grad, lambda f: revdiff.compile(f).grad])
def test_at_repeated_values_the_answer_is_right_or_nan(gradient):
    q = np.linalg.qr(np.random.default_rng(5).normal(size=(4, 4))).Q
    a, v = q @ np.diag([1.0, 1, 2, 5]) @ q.T, np.cos(np.arange(16.0)).reshape(4, 4)
    for f in (
        lambda a: np.sum(np.log(np.linalg.eigvalsh(a))),
        lambda a: np.linalg.norm(a, "nuc"),
        lambda a: np.sum(np.linalg.eigh(a).eigenvectors[:, -1] ** 4),
        lambda a: np.sum(np.linalg.svd(a).U[:, 0] ** 4),
        lambda a: np.sum(np.linalg.pinv(a) ** 3),
    ):
        assert np.sum(gradient(f)(a) * v) == pytest.approx(differences(f, a, v), 1e-7)

    def square_root(a):
        values, vectors = np.linalg.eigh(a)
        return np.sum(vectors * np.sqrt(values) @ vectors.T * v)

    assert np.isnan(gradient(square_root)(a)[np.tril_indices(4)]).all()
    assert np.isnan(gradient(lambda a: np.sum(np.linalg.svd(a).U))(a[:, :2] * [1, 2])).all()
    assert np.isnan(gradient(lambda a: np.sum(np.linalg.qr(a).Q))(np.outer([1.0, 2, 3], [1, 2]))).all()
    assert_allclose(gradient(lambda a: np.linalg.eigvalsh(a)[-1])(np.eye(2)), np.eye(2) / 2)


def test_a_triangle_is_all_that_is_read():
    a = np.where(np.tri(20), 1 + np.eye(20), np.nan)

    def f(a):
        return np.sum(revdiff.math.solve_triangular(a, np.ones(20), lower=True)) + np.linalg.eigvalsh(a)[-1]

    for slopes in (revdiff.grad(f)(a), revdiff.compile(f).grad(a)):
        assert np.array_equal(slopes == 0, np.isnan(a)) and np.isfinite(slopes).all()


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


def test_determinants_of_low_rank():
    random, compiled = np.random.default_rng(6), revdiff.compile(np.linalg.det)
    matrices = [random.integers(-4, 5, (n, 3)) @ random.integers(-4, 5, (3, n)) / 4 for n in [8, 20] * 20]
    for a in [*matrices, np.diag([1, *[1e-320] * 19])]:
        for value, slopes in (revdiff.value_and_grad(np.linalg.det)(a), compiled.value_and_grad(a)):
            assert abs(value) < 1e-40 and (abs(slopes) < 1e-30).all()


def test_a_decomposition_in_a_loop_and_under_vmap():
    stack = np.random.default_rng(7).normal(size=(4, 3, 3))

    def largest(a):
        return np.linalg.eigvalsh(a)[-1]

    expected = revdiff.grad(lambda s: sum(map(largest, s)))(stack)
    for f in (
        lambda s: revdiff.scan(lambda total, a: (total + largest(a * (1 + 0 * total)), None), 0.0, s)[0],
        lambda s: np.sum(revdiff.vmap(largest)(s)),
    ):
        close(revdiff.grad(f)(stack), expected)
        close(revdiff.compile(f).grad(stack), expected)


def test_a_singular_matrix_in_a_stack_costs_the_others_nothing():
    stack = np.stack([2 * np.eye(7), np.ones((7, 7))])
    found = revdiff.compile("f(a, b): solve(a, b)")(stack, np.ones((2, 7, 1)))
    assert (found[0] == 0.5).all() and np.isnan(found[1]).all()


def test_a_value_and_its_gradient_share_a_factorisation(monkeypatch, capsys):
    monkeypatch.setenv("REVDIFF_PRINT", "plan")
    f = revdiff.compile(lambda a: np.linalg.slogdet(a)[1] + np.linalg.solve(a, a[0]) @ a[1])
    f.value_and_grad(np.random.default_rng(3).normal(size=(30, 30)))
    assert capsys.readouterr().err.count("  lu of") == 1
