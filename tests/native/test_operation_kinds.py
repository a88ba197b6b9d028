"""Each kind of operation that has loops of its own, at the sizes where their code differs, against NumPy."""

import autograd
import autograd.numpy as anp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import revdiff
from tests.engines import NATIVE, GpuPlans, Masked

ENGINES = [
    *NATIVE,
    pytest.param(Masked("masked"), id="masked"),
    pytest.param(GpuPlans("plans"), id="gpu-plans"),
]
RANDOM = np.random.default_rng(5)


def check(engine, text, oracle, *args, wrt=1):
    """Of a formula in a, b and c, whose first few vary."""
    f = engine.compile(f"f({', '.join('abc'[: len(args)])}): {text}", wrt=list("abc"[:wrt]))
    value, partials = engine.call(f.value_and_grad, *args)
    expected = [oracle(*args), *autograd.grad(oracle, tuple(range(wrt)))(*args)]
    for ours, theirs in zip([value, *partials], expected, strict=True):
        assert_allclose(ours, theirs, 1e-10, 1e-11 * np.abs(theirs).max())


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize(
    ("table", "count"),
    [((5,), 3), ((7,), 9001), ((300, 3), 5003), ((40, 37), 901), ((30, 2, 9), 70), ((70_000, 9), 50)],
)
def test_indexed_reads_and_their_additions(engine, table, count):
    i, j = RANDOM.integers(-table[0], table[0], (2, count))
    oracle = lambda a, i, j: anp.sum(anp.sin(a[i] - 2 * a[j]))  # noqa: E731
    check(engine, "sum(sin(a[b] - 2*a[c]))", oracle, RANDOM.normal(size=table), i, j.astype(np.int32))


@pytest.mark.parametrize("engine", ENGINES)
def test_indices_in_a_window_and_in_a_table(engine):
    a, i = RANDOM.normal(size=50), RANDOM.integers(50, size=1001)
    check(engine, "sum((a[b][1:] - a[b][:-1])^2)", lambda a, i: anp.sum(anp.diff(a[i]) ** 2), a, i)
    corners = i[:999].reshape(-1, 3)
    check(engine, "sum(prod(a[b], axis=1))", lambda a, i: anp.sum(anp.prod(a[i], axis=1)), a, corners)
    check(engine, "sum(a[c[b]]^2)", lambda a, i, j: anp.sum(a[j[i]] ** 2), a, i, i[:50])


def test_a_large_table_in_a_loop_and_past_a_nan():
    a, i = np.ones(600_000), np.array([[5, 7, 7], [1, 5, 9]])
    f = revdiff.compile("f(a, i): iterate(s + sum(a[i[k]]^2), s=0, k=0..1)", wrt="a")
    assert np.array_equal(f.grad(a, i), 2 * np.bincount(i.ravel(), minlength=len(a)))
    a[7] = -1
    f = revdiff.compile("f(a, i): sum(where(a[i] > 0, sqrt(a[i]), 0))", wrt="a")
    assert f.grad(a, i[0])[5:8].tolist() == [0.5, 0, 0]


@pytest.mark.parametrize("bad", [50, -51, 1.5, np.nan, np.inf, 1e300])
@pytest.mark.parametrize("body", ["sum(a[b])", "sum(a[b] > 0)", "sum(where(b < 3, a[b], 0))"])
def test_a_bad_index_is_an_error_wherever_it_lies(body, bad):
    f, a = revdiff.compile(f"f(a, b): {body}", wrt="a"), np.ones(50)
    for place in (0, 4097, 9000):
        (indices := np.zeros(9001))[place] = bad
        for method in (f, f.grad):
            with pytest.raises(revdiff.Error, match="index"):
                method(a, indices)


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize(
    "sides", [(33, 41, 29), (7, 3000, 9), (200, 5, 130), (97, 600, 8), (3, 50, 17, 31), (2, 3, 24, 20, 16)]
)
def test_products(engine, sides):
    *stack, rows, terms, columns = sides
    a, b = RANDOM.normal(size=(*stack, rows, terms)), RANDOM.normal(size=(*stack, terms, columns))
    check(engine, "sum((a @ b)^2)", lambda a, b: anp.sum((a @ b) ** 2), a, b, wrt=2)


@pytest.mark.parametrize("layout", [np.asfortranarray, lambda x: x[::-1, ::-1], np.float32, np.int8])
def test_the_factors_of_a_product_may_lie_in_any_way(layout):
    a, b = (layout(np.round(9 * RANDOM.normal(size=shape))) for shape in ((45, 70), (70, 51)))
    assert np.array_equal(revdiff.compile("f(a, b): a @ b")(a, b), np.float64(a) @ np.float64(b))


def test_an_infinity_stays_in_its_own_row_of_a_product():
    (a := np.ones((45, 70)))[44, 69] = np.inf
    assert np.array_equal(revdiff.compile("f(a, b): a @ b")(a, np.ones((70, 51))), a @ np.ones((70, 51)))


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("width", [2, 3, 5, 7, 12])
def test_columns_of_short_rows(engine, width):
    a, b = RANDOM.normal(size=(2003, width)), RANDOM.normal(size=width)
    for rows in (a, a[::-1], a[3:, ::-1]):
        check(engine, "sum(sin(a @ b))", lambda a, b: anp.sum(anp.sin(a @ b)), rows, b, wrt=2)


def running_product(x, axis):
    return anp.exp(anp.cumsum(anp.log(x), axis))


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize(
    ("shape", "axis"),
    [((13,), 0), ((20_003,), 0), ((70, 45), 0), ((70, 45), 1), ((2100, 3), 1), ((4, 9, 11), 1)],
)
def test_running_sums_and_products(engine, shape, axis):
    a, b = np.exp(0.01 * RANDOM.normal(size=(2, *shape)))
    text = f"sum(b*cumsum(sin(a), axis={axis})) + sum(b*cumprod(a, axis={axis}))"
    oracle = lambda a, b: anp.sum(b * (anp.cumsum(anp.sin(a), axis) + running_product(a, axis)))  # noqa: E731
    check(engine, text, oracle, a, b)


@pytest.mark.parametrize("engine", ENGINES)
def test_a_running_product_has_slopes_at_zeros(engine):
    (a := np.full(20, 2.0))[[3, 11]] = 0
    (partials,) = engine.call(engine.compile("f(a): sum(cumprod(a))", wrt=["a"]).grad, a)
    assert partials.tolist() == [7, 6, 4, 8 * 255] + [0] * 16
