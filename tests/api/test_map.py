"""`map` on any length, stride and type, on every processor."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest

import revdiff
from tests import accuracy
from tests.engines import COMPILED, NATIVE, assert_matches

TEXT = "f(x, y): x^2 + 2*sin(y)"


def check(result, x, y):
    x, y = np.broadcast_arrays(np.asarray(x, dtype=float), np.asarray(y, dtype=float))
    values, (dx, dy) = result
    for actual, expected in ((values, x * x + 2 * np.sin(y)), (dx, 2 * x), (dy, 2 * np.cos(y))):
        assert_matches(actual, expected, 1e-14, 1e-15)


def points(*shape):
    return np.random.default_rng(0).uniform(0, 100, (2, *shape))


@pytest.mark.parametrize("engine", COMPILED)
def test_any_length(engine):
    f = engine.compile(TEXT)
    for length in [*range(35), 127, 129, 255, 257, 2047, 2049, 70_001, 1_200_008]:
        x, y = points(length)
        check(engine.call(f.map, x, y), x, y)


@pytest.mark.parametrize("engine", COMPILED)
def test_any_strides_and_broadcasting(engine):
    f, (x, y) = engine.compile(TEXT), points(45, 70)
    views = [
        lambda x, y: (x[0, ::2], y[0, 35:]),
        lambda x, y: (x[:, 3], y[::-1, 5]),
        lambda x, y: (x.T, y.T),
        lambda x, y: (x[:, :45].T, y[:, 2:47]),
        lambda x, y: (x[:, :1], y[0]),
        lambda x, y: (x[:, :3], 2.5),
        lambda x, y: (3, y.reshape(5, 9, 7, 10)[:, ::2, :, 1:]),
    ]
    for view in views:
        check(engine.fetch(f.map(*view(engine.place(x), engine.place(y)))), *view(x, y))


@pytest.mark.parametrize("engine", COMPILED)
def test_any_real_type(engine):
    f, (x, y) = engine.compile(TEXT), points(50)
    types = ["?", "i1", "u1", "i2", "u4", "i8", "u8", "f4"] + ["f2", ">f8", "g", "O"] * (engine.name != "gpu")
    for dtype in types:
        check(engine.call(f.map, x.astype(dtype), (-y).astype("i4")), x.astype(dtype), (-y).astype("i4"))


def test_lists_columns_and_packed_records():
    import polars as pl

    f, (x, y) = revdiff.compile(TEXT), points(20)
    records = np.zeros(20, dtype=[("flag", "i1"), ("x", "f8")])
    records["x"] = x
    for wrap in (list, tuple, pd.Series, pl.Series, lambda _: records["x"]):
        check(f.map(wrap(x), y=y), x, y)
    assert f.map(3, 0) == (9.0, (6.0, 2.0))


@pytest.mark.parametrize("engine", COMPILED)
def test_out_is_filled_and_nothing_beside_it(engine):
    f, (x, y) = engine.compile(TEXT), points(101)
    for rows in (lambda a: a[1:4, 1:102], lambda a: a.T[1:4, 2:204:2]):
        whole = engine.place(np.full((205, 205), -7.0))
        for _ in range(2):
            check(engine.fetch(f.map(engine.place(x), engine.place(y), out=rows(whole))), x, y)
        assert (engine.fetch(whole) != -7).sum() == 3 * 101
        check((engine.fetch(rows(whole))[0], engine.fetch(rows(whole))[1:]), x, y)


@pytest.mark.parametrize("length", [6144, 6147, 1_200_000])
def test_out_at_any_alignment(length):
    f, (x, y) = revdiff.compile(TEXT), points(length)
    for shift in (0, 1, 4, 7):
        whole = np.full(3 * length + 8, np.nan)
        check(f.map(x, y, out=whole[shift : shift + 3 * length].reshape(3, length)), x, y)
        assert np.isnan(whole).sum() == 8


def test_a_wrong_out_is_refused():
    f, block = revdiff.compile(TEXT), np.ones((3, 10))
    f.map(np.ones(10), np.ones(10), out=block)
    frozen = np.ones((3, 10))
    frozen.flags.writeable = False
    for out in (np.ones((2, 10)), np.ones((3, 10), "f4"), block.tolist(), frozen, block):
        with pytest.raises(revdiff.Error, match="out"):
            f.map(block[0], np.ones(10), out=out)


@pytest.mark.parametrize(
    "body", ["sum((y - x)^2)", "x[0]*y", "mean(x) + y", "max(x)*y", "norm(x)", "dot(x, y)", "x @ y", "len(x)"]
)
def test_a_body_that_reduces_or_indexes_a_parameter_is_refused(body):
    with pytest.raises(revdiff.ShapeError, match="scalar at each point"):
        revdiff.compile(f"f(x, y): {body}").map(*points(5))


@pytest.mark.parametrize("engine", COMPILED)
def test_several_outputs_at_each_point(engine):
    r, t = points(21)
    values, (dr, dt) = engine.call(engine.compile("g(r, t): [r*cos(t), r*sin(t)]").map, r, t)
    assert_matches(dr, np.column_stack([np.cos(t), np.sin(t)]))
    assert_matches(values, r[:, None] * dr)
    assert_matches(dt, values @ [[0, 1], [-1, 0]])


def test_memory_does_not_grow_with_the_points():
    f, (x, y) = revdiff.compile(TEXT), points(2_000_000)
    x, y, out = x.astype("f4"), y[::-1], np.empty((3, 2_000_000))
    f.map(x, y, out=out)
    tracemalloc.start()
    f.map(x, y, out=out)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 100_000


def test_results_that_are_held_are_never_recycled():
    f, (x, y) = revdiff.compile(TEXT), points(50_000)
    held = [f.map(x, y)[0][::2], memoryview(f.map(x, y)[1][0])]
    copies = [np.array(view) for view in held]
    for _ in range(10):
        f.map(y, x)
    for view, copy in zip(held, copies, strict=True):
        np.testing.assert_array_equal(view, copy)


@pytest.mark.parametrize("name", [name for name in accuracy.CASES if name in revdiff.chain.op.BUILTINS])
@pytest.mark.parametrize("engine", [engine for engine in NATIVE if engine.id in ("host", "gpu")])
def test_values_keep_their_ulp_bounds(engine, name):
    sample, special = (
        accuracy.sample(name, 3000 if engine.name == "gpu" else 300),
        accuracy.special_sample(name),
    )
    names = ", ".join("xy"[: len(sample.arguments)])
    f = engine.compile(f"f({names}): {name}({names})")
    assert sample.worst(engine.call(f.map, *sample.arguments)[0])[0] <= sample.bound
    assert special.failures(engine.call(f.map, *special.arguments)[0]) == []
