"""A compiled function follows what it reads from globals, closures and objects."""

import datetime
import itertools
import logging
import os
import random
import time
import uuid
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from types import ModuleType, SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import scipy.interpolate
import scipy.stats

import revdiff

# Each has the set-up, the body of f(x), and a change.
CHANGES = [
    ("k = 2", "k * x", "k = 10"),
    ("k = 2\ndef helper(x): return k * x", "helper(x)", "k = 10"),
    ("def helper(x): return 2 * x", "helper(x)", "def helper(x): return 3 * x"),
    ("def helper(x, k=2): return k * x", "helper(x)", "helper.__defaults__ = (5,)"),
    ("k = 2", "sum(k * x for _ in range(2))", "k = 10"),
    ("k = 2", "eval('k') * x", "k = 10"),
    ("", "abs(x)", "abs = lambda x: 7 * x"),
    ("a = np.ones(3)", "np.sum(a * x)", "a[1] = 5"),
    ("a = np.ones(3)", "a.mean() * x", "a += 1"),
    ("a = np.ones(4)", "a[-1] * len(a) * x if a.ndim == 1 else x", "a.shape = (2, 2)"),
    ("a = np.ones((50, 50), order='F')", "np.sum(a * x)", "a[49, 3] = 5"),
    ("whole = np.ones(2000); a = whole[::2]", "np.sum(a * x)", "whole[1998] = 5"),
    ("a = [1.0, 2.0]", "sum(a) * x", "a.append(3.0)"),
    ("a = [np.ones(2)]", "a[0][1] * x", "a[0][1] = 3"),
    ("a = {'k': {'j': 2}}", "a['k']['j'] * x", "a['k']['j'] = 3"),
    ("a = {}", "a.get('k', 2) * x", "a['k'] = 3"),
    ("a = {1}", "len(a) * x", "a.add(2)"),
    ("a = pd.DataFrame({'y': [1.0, 2.0]})", "a['y'].sum() * x", "a.loc[0, 'y'] = 5"),
    ("a = SimpleNamespace(k=2)", "a.k * x", "a.k = 3"),
    ("a = ModuleType('settings'); a.k = 2", "a.k * x", "a.k = 3"),
    ("class A: k = 2\na = A()", "a.k * x", "a.k = 3"),
    ("class A: k = 2\na = A()", "a.k * x", "A.k = 3"),
    ("class A: __slots__ = ['k']\na = A(); a.k = 2", "a.k * x", "a.k = 3"),
    ("class A:\n j = 2\n k = property(lambda self: self.j)\na = A()", "a.k * x", "a.j = 3"),
    ("class A:\n def __call__(self, x): return self.k * x\na = A(); a.k = 2", "a(x)", "a.k = 3"),
    ("class A: pass\na = A(); a.k1 = 2", "getattr(a, 'k' + str(1)) * x", "a.k1 = 3"),
    ("a = np.ones(2); g = partial(np.dot, a)", "g(np.ones(2)) * x", "a[0] = 3"),
    ("k = 2; g = revdiff.compile(lambda x: k * x * x)", "g(x) + g.grad(x)", "k = 3"),
    ("k = 2; g = revdiff.grad(lambda x: k * x * x)", "g(x)", "k = 3"),
    ("k = 2; g = revdiff.primitive(lambda x: k * x, lambda x, y, g: k * g)", "g(x)", "k = 3"),
    ("w = revdiff.Variable(2.0)", "w.data * x", "w.data += 1"),
    ("s = scipy.interpolate.CubicSpline([0, 1, 2], [0, 1, 4])", "s(1.5) * x", "s.c *= 2"),
    ("class A: k = 2\nclass B(A): pass\na = B()", "a.k * x", "B.k = 5"),
    ("class A: k = 2\nclass B: k = 3\na = A()", "a.k * x", "a.__class__ = B"),
    ("class A: k = 2\na = A(); a.j = 1", "a.k * x", "del a.j; a.k = 3"),
    ("class M(type): k = 2\nclass A(metaclass=M): pass", "A.k * x", "M.k = 3"),
    ("d = {'k': 2}; a = d.values()", "sum(a) * x", "d['k'] = 3"),
    ("a = {'k': 2, 'j': 3}", "[*a.values()][0] * x", "a['k'] = a.pop('k')"),
    ("import collections as c; a = c.OrderedDict(k=2, j=3)", "[*a.values()][0] * x", "a.move_to_end('k')"),
    ("import weakref\nclass A: k = 2\nb = A(); a = weakref.ref(b)", "a().k * x", "b.k = 3"),
    ("import weakref\nclass A: k = 2\nb = A(); a = weakref.proxy(b)", "a.k * x", "A.k = 3"),
    ("import contextvars; a = contextvars.ContextVar('a', default=2)", "a.get() * x", "a.set(3)"),
    ("a = pd.DataFrame({'y': [1.0]}); a.attrs['k'] = 2", "a.attrs['k'] * x", "a.attrs['k'] = 3"),
    ("rows = np.ones(2, [('k', float)]); a = rows[0]", "a['k'] * x", "rows['k'] = 3"),
    ("def g(): pass", "getattr(g, 'k', 2) * x", "g.k = 3"),
    (
        "import functools; k = 2; g = functools.singledispatch(abs); g.register(float, lambda x: k * x)",
        "g(x)",
        "k = 3",
    ),
]


@pytest.mark.parametrize(("setup", "body", "change"), CHANGES)
def test_a_change_is_followed(setup, body, change):
    names = {x.__name__: x for x in (SimpleNamespace, partial, revdiff, scipy)}
    exec(
        f"{setup}\ndef f(x): return {body}",
        names := names | {"np": np, "ModuleType": ModuleType, "pd": pd, "__name__": "script"},
    )
    plain, compiled = names["f"], revdiff.compile(names["f"])
    before = plain(3.0)
    assert compiled(3.0) == compiled(3.0) == before
    exec(change, names)
    assert compiled(3.0) == compiled(3.0) == plain(3.0) != before
    assert compiled.grad(3.0) == revdiff.grad(plain)(3.0)


@dataclass
class Model:
    k: float
    calls: int = 0

    @cached_property
    def table(self):
        return np.arange(3.0)

    def loss(self, x):
        self.calls += 1
        self.hidden = x * self.k
        logging.getLogger(__name__).debug("called")
        return self.hidden**2 * self.table[1]


def test_every_method_follows_an_attribute():
    f = revdiff.compile((model := Model(2.0)).loss)
    for model.k in (2.0, 2.0, 10.0, 10.0):
        k = model.k**2
        assert (f(3.0), f.grad(3.0), f.hessian(3.0), f.jvp(3.0, 1.0)[1]) == (9 * k, 6 * k, 2 * k, 6 * k)
        assert (
            f.map(np.ones(2))[1].tolist()
            == f.map(np.ones(2), out=np.empty((2, 2)))[1].tolist()
            == [2 * k] * 2
        )


def test_a_closure_a_default_and_a_function_among_the_arguments_are_followed():
    def f(x, then, j=1.0):
        return then(j * k * x)

    k, model, compiled = 1.0, Model(1.0), revdiff.compile(f, wrt="x")
    assert compiled(1.0, model.loss) == 1
    k = 2.0
    assert compiled(1.0, model.loss) == 4
    model.k = 3.0
    assert compiled(1.0, model.loss) == 36
    f.__defaults__ = (2.0,)
    assert compiled(1.0, model.loss) == 144


def test_only_a_change_to_what_it_reads_costs_a_trace():
    traces, settings = [], Model(2.0)

    def f(x):
        traces.append(1)
        return settings.k * x

    compiled = revdiff.compile(f)
    for settings.calls in range(3):
        settings.k, settings.other = float("2"), object()
        assert compiled(1.0) == 2
    assert len(traces) == 1


def stepping():
    state = {"t": 0.0}

    def f(x):
        state["t"] += 0.5
        return x if state["t"] < 100 else -x

    return f


GENERATOR, COUNTER = np.random.default_rng(0), itertools.count()


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x * np.random.normal(),
        lambda x: x * (np.random.random() < 2),
        lambda x: x * random.random(),
        lambda x: x * GENERATOR.integers(2),
        lambda x: x * np.random.default_rng().normal(),
        lambda x: x * scipy.stats.norm.rvs(),
        lambda x: x * time.perf_counter(),
        lambda x: x * next(COUNTER),
        stepping(),
    ],
)
def test_what_differs_at_every_call_is_refused(function):
    compiled = revdiff.compile(function)
    for _ in range(2):
        with pytest.raises(revdiff.TracingError, match="pass it as an argument"):
            compiled(1.0)


def test_the_environment_is_followed(monkeypatch):
    for f in (lambda x: x * int(os.environ.get("SCALE", "1")), lambda x: x * int(os.getenv("SCALE", "1"))):
        compiled = revdiff.compile(f)
        for scale in "23":
            monkeypatch.setenv("SCALE", scale)
            assert compiled(1.0) == compiled(1.0) == int(scale)


def through_a_list(x):
    times = []
    times.append(int(time.time()))
    return x * times[0]


def test_a_slow_clock_is_followed():
    clock = pd.Timestamp.now
    plain = [
        lambda x: x * int(time.time()),
        lambda x: x * datetime.datetime.now().second,
        lambda x: x * int(pd.Timestamp.now().timestamp()),
        lambda x: x * clock().second,
        lambda x: x * np.datetime64("now").astype(float),
        through_a_list,
    ]
    pairs = [(f, revdiff.compile(f)) for f in plain]
    for _ in range(2):
        time.sleep(1.01 - time.time() % 1)
        for f, compiled in pairs:
            with suppress(revdiff.TracingError):  # The second may end while it is first traced.
                before, found, after = f(1.0), compiled(1.0), f(1.0)
                assert found in (before, after)


@pytest.mark.parametrize("fresh", [np.random.default_rng, random.Random])
def test_a_rare_draw_is_followed(fresh):
    compiled, found = revdiff.compile(lambda x: x * (fresh().random() > 0.02)), set()
    for _ in range(2000):
        with suppress(revdiff.TracingError):
            found.add(compiled(1.0))
        if len(found) == 2:
            break
    assert found == {0, 1}


def test_a_function_that_times_itself_is_not_traced_again():
    durations, model, seed = [], Model(2.0), 0

    def f(x):
        start = time.perf_counter()
        y = model.k * x + 0 * np.random.default_rng(seed).random()
        logging.getLogger(__name__).warning("%s at %s", uuid.uuid4(), datetime.datetime.now())
        model.elapsed = time.perf_counter() - start
        print(f"{time.perf_counter() - start:.3f} s")
        durations.append(time.perf_counter() - start)
        return y

    compiled = revdiff.compile(f)
    assert compiled(1.0) == 2
    count = len(durations)
    assert (compiled(2.0), len(durations)) == (4, count)


def test_a_seeded_draw_is_a_constant():
    def f(x):
        random.seed(1)
        return x * np.random.default_rng(0).normal() * random.random()

    assert revdiff.compile(f)(2.0) == f(2.0)
