import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import revdiff
from revdiff.api.compiled import CompiledFunction
from tests.tracing.programs import slope_along

POINT, DIRECTION = np.random.default_rng(0).normal(size=(2, 3, 4))

STATEMENTS = [
    "B = np.zeros_like(A); B[0] = A[1] ** 2; B[1:, ::2] = A[0, 0]; B[-1, -1] = 7",
    "B = np.zeros((2, 4), like=A); B += A[0]; B *= A[1:]; B /= 2; B **= 2; B -= 1",
    "B = A * 1; C = B; C += A; B[1][2] = A[0, 0] * C[0, 1]",
    "B = A.copy(); C = +B; D = B.flatten(); E = np.clip(B, None, None); B[0] = 0; B = B + C + E + D[:4]",
    "B = A * 1; B[1:] += B[:-1] ** 2",
    "B = A * 1; row = B[1]; B *= A; B = B + row",
    "B = A * 1; T = B.T; T[0] = T[1] * T[2]; flat = B.ravel(); flat[5] = 0; B = B + T.T",
    "B = A * 1; copy = B.T.ravel(); copy[0] = 5; B[1] = 2; B = B + copy[:4]",
    "B = A * 1; copy = B[[0, 1]]; copy[0] = 5; B[1] = 2; B = B + copy.sum(0)",
    "B = A * 1; B[[0, 0, 2]] = A**2; B[[1, 1], [0, 0]] += A[0, :2]",
    "B = A * 1; B[B < 0] = 0; B[B[:, 0] > 0.2] = A[0, 0]",
    "B = A * 1; np.add.at(B, ([0, 0, 1], [1, 1, 2]), A[:, 0] ** 2)",
    "B = A * 1; np.multiply(B, A, out=B); np.sin(A, out=B, where=A > 0); np.sum(A, axis=0, out=B[0])",
    "B = A * 1; left, right = np.split(B, 2, axis=1); left *= right; B[...] = B * 2; right.fill(3)",
    "B = A * 1\nfor row in B: row /= np.linalg.norm(row)",
    "B = A * 1; first = B[0, 0]; first += 1; B[0], B[1] = B[1], B[0]",
    "A[0] = A[1] * A[2]; B = A",
    "B = A * 1; B[np.argmax(A[:, 0])] = A[0] ** 2; B[np.argmin(A, axis=0), np.arange(4)] = 1",
    "B = A[:, :3] * 1; np.fill_diagonal(B, A[0, 0])",
]


@pytest.mark.parametrize("statements", STATEMENTS)
def test_assignment_is_as_in_numpy(statements):
    def function(A):
        names = {"np": np, "A": A.copy()}
        exec(statements, names)
        return names["B"]

    value, tangent = revdiff.jvp(function)(POINT, DIRECTION)
    assert_allclose(value, function(POINT), rtol=1e-14)
    assert_allclose(tangent, slope_along(function, POINT, DIRECTION), rtol=1e-6, atol=1e-8)
    assert revdiff.grad(lambda A: function(A).sum())(POINT).ravel() @ DIRECTION.ravel() == pytest.approx(
        tangent.sum()
    )
    compiled = CompiledFunction(revdiff.compile(function).model, native=False)
    assert_allclose(compiled.jvp(POINT, DIRECTION), (value, tangent), rtol=1e-12)


@pytest.mark.parametrize("seed", range(60))
def test_random_writes_through_random_views(seed):
    views = [
        np.transpose,
        np.ravel,
        np.flip,
        np.copy,
        np.sin,
        lambda x: x[::2],
        lambda x: x[1:],
        lambda x: x[[0]],
    ]

    def function(A):
        random, arrays = np.random.default_rng(seed), [A.copy()]
        for _ in range(14):
            x, y = (arrays[i] for i in random.integers(len(arrays), size=2))
            element = y[tuple(random.integers(y.shape))]
            match random.integers(5):
                case 0 | 1 if len(x) > 1:
                    view = views[random.integers(len(views))]
                    arrays.append(view(x.copy() if view in (np.copy, np.sin) else x))
                case 2:
                    x[random.integers(len(x))] = np.sin(element)
                case 3:
                    x[tuple(random.integers(x.shape))] *= element
                case _:
                    x += element
        return np.concatenate(arrays, axis=None)

    value, tangent = revdiff.jvp(function)(POINT, DIRECTION)
    assert_allclose(value, function(POINT), rtol=1e-12)
    assert_allclose(tangent, slope_along(function, POINT, DIRECTION, 1e-6), rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("row", [(), (2,)])
def test_filling_an_array_takes_linear_memory(row):
    steps = 2000

    def decay(rate):
        y = np.ones((steps + 1, *row), like=rate)
        for i in range(steps):
            y[i + 1] = y[i] * rate
        return y.sum()

    tracemalloc.start()
    slope = revdiff.grad(decay)(1.0)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert slope == np.prod(row) * steps * (steps + 1) / 2
    assert peak < 5000 * steps


def test_a_variable_can_be_filled_in():
    w = revdiff.Variable([1.0, 2.0])
    y = np.zeros_like(w)
    y[0] = w[1] ** 2
    assert_array_equal(y.data, [4, 0])
    y.data[1] = 7
    y[0] += w[0]
    (y @ y).backward()
    assert_array_equal([y.data, y.grad, w.grad], [[5, 7], [10, 14], [10, 40]])


def test_the_callers_array_is_left_alone():
    def f(x):
        x *= 2
        return x.sum()

    x = np.ones(2)
    assert_array_equal([revdiff.grad(f)(x), x], [[2, 2], [1, 1]])


def test_an_overwritten_nan_contributes_nothing():
    def f(x):
        y = np.sqrt(x)
        y[x <= 0] = 0
        return y.sum()

    assert_array_equal(revdiff.grad(f)(np.array([4.0, 0.0, -1.0])), [0.25, 0, 0])


@pytest.mark.parametrize(
    "statements",
    ["np.broadcast_to(A, (2, 3, 4))[0] = 1", "B = A.T * 1; B.ravel()[0] = 1", "A[0] = A", "A[5] = 0"],
)
def test_refusals(statements):
    with pytest.raises(revdiff.Error, match=r"copy|shape"):
        revdiff.grad(lambda A: exec(statements, {"np": np, "A": A}) or A.sum())(POINT)
