"""`scan` and `vmap` give what a Python loop gives, to second order, plainly, traced and compiled."""

import numpy as np
import pytest

import revdiff
from revdiff import compile, grad, hessian, jacobian, scan, vmap
from revdiff.math import cross_entropy, logsumexp, softmax, take


def python_scan(step, carry, xs=None, length=None, reverse=False):
    order = range(len(xs) if length is None else length)
    ys = {}
    for i in reversed(order) if reverse else order:
        carry, ys[i] = step(carry, None if xs is None else xs[i])
    return carry, np.stack([ys[i] for i in order]) if ys.get(0) is not None else None


def python_vmap(function, in_axes=0):
    def mapped(*args):
        axes = [in_axes] * len(args) if isinstance(in_axes, int) else in_axes
        pairs = list(zip(args, axes, strict=True))
        size = next(np.shape(x)[axis] for x, axis in pairs if axis is not None)
        return np.stack(
            [function(*(x if a is None else np.take(x, i, a) for x, a in pairs)) for i in range(size)]
        )

    return mapped


RNG = np.random.default_rng(0)
DATA, TOKENS = RNG.normal(size=(7, 3)), RNG.integers(0, 3, 7)
WIDE, MIXING = RNG.normal(size=(5, 48)), RNG.normal(size=(48, 48)) / 7


def garch(w, scan, vmap):
    def step(variance, x):
        variance = w[0] ** 2 + w[1] ** 2 * x**2 + w[2] ** 2 * variance
        return variance, np.log(variance) + (x - w[3] * w[4]) ** 2 / variance

    return np.sum(scan(step, 1.0 + w[5] ** 2, DATA[:, 0])[1])


def kalman(w, scan, vmap):
    move = np.reshape(w[:4], (2, 2))

    def step(state, y):
        mean, spread = move @ state["mean"], move @ state["spread"] @ move.T + np.eye(2)
        gain = np.linalg.solve(spread + (1 + w[4] ** 2) * np.eye(2), spread).T
        return {"spread": spread - gain @ spread, "mean": mean + gain @ (y - mean)}, (y - mean) ** 2

    return np.sum(scan(step, {"mean": w[4:], "spread": np.eye(2)}, DATA[:, :2])[1])


def recurrent(w, scan, vmap):
    weights = MIXING * w[0] + w[1] / 48

    def step(h, x):
        h = np.tanh(weights @ h + MIXING.T @ x * w[2] + w[3])
        return h, np.sum(h**2) * w[4]

    last, ys = scan(step, np.zeros(48), WIDE * w[5], reverse=True)
    return np.sum(np.sin(last)) + ys @ np.arange(5.0)


def large_products(w, scan, vmap):
    start = MIXING * w[0]
    return np.sum(scan(lambda s, x: (np.tanh(s @ start) + x * w[1], np.cumsum(s[0])), start, w[2:5])[1])


def stencil(w, scan, vmap):
    def step(u, _):
        flux = w[0] * np.diff(u) + w[1] * u[1:] ** 2
        return u + 0.1 * np.diff(np.concatenate([w[2:3], flux, w[3:4]])), None

    return np.sum(scan(step, WIDE[0] * w[4] + w[5], length=6)[0] ** 2)


def lookups(w, scan, vmap):
    table = np.reshape(w, (3, 2))

    def step(h, token):
        h = np.sin(h + take(table, token))
        return h, cross_entropy(table @ h, token) + take(w, np.floor(2 + 2 * h[0]))

    return np.sum(scan(step, np.zeros(2), TOKENS)[1])


def unselected(w, scan, vmap):
    def step(s, x):
        s = np.where(x > 0, np.sqrt(x * (1 + s**2)), np.where(x > 9, np.log(-1 - s**2), s * w[0] * w[4]))
        return s, np.log(s)

    return np.sum(
        np.where(DATA[:, 1] > 0, scan(step, -w[1] * w[3] * w[5], DATA[:, 1] * (1 + w[2] ** 2))[1], 0)
    )


def nested(w, scan, vmap):
    def step(s, row):
        s, ys = scan(lambda t, x: (np.cos(t * w[0] + x * s), t * w[1]), s, row * w[2:5])
        return s, ys * w[5]

    return np.sum(scan(step, 0.3, DATA)[1] ** 2)


def nested_on_arrays(w, scan, vmap):
    def step(s, row):
        return scan(lambda t, x: (np.cos(t * x + row), t[::-1]), s, w[:3])

    last, ys = scan(step, w[3] * WIDE[0], WIDE * w[4] + w[5])
    return np.sum(last) + np.sum(ys**2)


def gradient_in_a_step(w, scan, vmap):
    def step(x, _):
        return x - 0.1 * grad(lambda x: np.sum(np.cosh(x * w[:3] - w[3:])))(x), None

    return np.sum(scan(step, np.ones(3), length=3)[0])


def scan_in_vmap(w, scan, vmap):
    def series(start, xs):
        return scan(lambda s, x: (np.tanh(w[0] * s + x * w[1:4]), s * x), start * w[3:], xs)[1]

    return np.sum(vmap(series, in_axes=(0, 1))(DATA[0], DATA) ** 2)


def vmap_in_scan(w, scan, vmap):
    def step(s, x):
        return vmap(lambda a, b: np.sin(a * b + np.sum(s * w[:3])))(s, x * w[3:]), None

    return np.sum(scan(step, np.ones(3), DATA)[0])


def per_sample(w, scan, vmap):
    def loss(w, x, token):
        logits = np.reshape(w, (3, 2)) @ np.where(x[:2] > 0, np.log(x[:2]), x[2])
        return cross_entropy(logits, token) + np.max(logits) * take(w, token)

    return np.sum(vmap(grad(loss), in_axes=(None, 0, 0))(w, DATA, TOKENS) ** 2)


def every_rule(w, scan, vmap):
    def sample(x, token):
        a = np.outer(x, w[:3]) + 3 * np.eye(3)
        fixed = np.eye(3) * 2 + np.reshape(np.tile(w[3:], 3), (3, 3)) / 9
        parts = [np.linalg.solve(a, w[3:]), np.linalg.solve(fixed, a).T @ x, np.cumsum(a @ a, 1)[1]]
        parts += [softmax(a, axis=0)[token], fixed @ a @ w[:3], (a @ fixed)[:, ::-1][0], x[[2, 0, 0]]]
        return np.concatenate(parts) * logsumexp(x) + np.linalg.norm(a)

    return np.sum(np.sin(vmap(sample)(DATA * w[0], TOKENS)))


def vmap_in_vmap(w, scan, vmap):
    distance = vmap(vmap(lambda a, b: np.sum((a - b * w[:3]) ** 2), in_axes=(None, 0)), in_axes=(0, None))
    return np.sum(np.exp(-distance(DATA * w[3:], DATA[:4])))


def own_operation(w, scan, vmap):
    steep = revdiff.primitive(np.sin, lambda x, out, g: 2 * g * np.cos(x))  # Not its true slope.
    return np.sum(vmap(steep)(w)) + scan(lambda s, x: (steep(s * x), None), 1.0, w)[0]


PROGRAMS = [garch, kalman, recurrent, large_products, stencil, lookups, unselected, nested, nested_on_arrays]
PROGRAMS += [
    gradient_in_a_step,
    scan_in_vmap,
    vmap_in_scan,
    per_sample,
    every_rule,
    vmap_in_vmap,
    own_operation,
]
POINT = np.array([0.3, -0.5, 0.8, 0.2, -0.7, 0.45])


@pytest.mark.parametrize("program", PROGRAMS)
@pytest.mark.parametrize("how", ["traced", "traced natively", "compiled"])
def test_it_equals_a_python_loop(program, how, monkeypatch):
    def ours(w):
        return program(w, scan, vmap)

    def theirs(w):
        return program(w, python_scan, python_vmap)

    if how == "compiled":
        f = compile(ours)
        found = [f(POINT), f.grad(POINT), f.hessian(POINT)]
    else:
        monkeypatch.setattr("revdiff.interpret.scans._MOST_INTERPRETED", 0 if "native" in how else 10**9)
        found = [ours(POINT), grad(ours)(POINT), None if "native" in how else hessian(ours)(POINT)]
    with np.errstate(all="ignore"):
        expected = [theirs(POINT), grad(theirs)(POINT), hessian(theirs)(POINT)]
    for a, b in zip(found, expected, strict=True):
        assert np.isfinite(b).all()
        np.testing.assert_allclose(b if a is None else a, b, 1e-9, 1e-10)


def test_values_nest():
    carry, ys = scan(lambda c, x: ((c[0] + x["a"], {"n": c[1]["n"] + 1}), [c[0], x["b"] > 0]), (0, {"n": 0}),
                     {"a": [1, 2, 3], "b": np.array([1.0, -1, 1])})  # fmt: skip
    assert (carry, ys[0].tolist(), ys[1].tolist()) == ((6, {"n": 3}), [0, 1, 3], [True, False, True])
    assert ys[1].dtype == bool
    found = vmap(lambda p: {"y": p["a"] * p["b"]}, in_axes=({"a": 1, "b": None},), out_axes=-1)(
        {"a": DATA, "b": 2}
    )
    np.testing.assert_array_equal(found["y"], 2 * DATA)


def test_booleans_and_keywords():
    assert scan(lambda c, x: (c + x, c), False, [1, 2, 3])[1].tolist() == [0, 1, 3]
    assert scan(lambda c, x: (c ^ x, ~c), False, [True, True])[1].tolist() == [True, False]
    assert vmap(lambda x, y: ~x * y)([True, False], y=[10, 20]).tolist() == [0, 20]


@pytest.mark.parametrize("draw", [np.random.default_rng(0).normal, np.random.rand, iter(range(9)).__next__])
def test_what_differs_from_step_to_step_is_refused(draw):
    for call in (
        lambda: scan(lambda c, _: (c + draw(), c), 0.0, length=4),
        lambda: vmap(lambda x: x + draw())(POINT),
    ):
        with pytest.raises(revdiff.TracingError, match="draws a random number"):
            call()


def test_a_lookup_is_taken_out_of_the_loop():
    """Inside it, each step would make a whole array of zeros: a million squared in all."""
    count = 1_000_000
    slopes = grad(lambda d: scan(lambda c, i: (c / 2 + d[i], None), 0.0, np.arange(count))[0])(np.ones(count))
    assert slopes[-3:].tolist() == [0.25, 0.5, 1]


def test_no_steps_and_no_samples():
    carry, ys = scan(lambda s, x: (s * x, s), np.ones(3), np.ones((0, 3)))
    assert (carry.tolist(), ys.shape) == ([1, 1, 1], (0, 3))
    f = compile(lambda w, xs: np.sum(scan(lambda s, x: (s * x * w, s), w, xs)[0]), wrt="w")
    assert f.grad(np.ones(50), np.ones((0, 50))).tolist() == [1] * 50
    assert vmap(np.sum)(np.ones((0, 3))).shape == (0,)


def test_a_nan_stays_with_its_sample():
    slopes = vmap(grad(lambda w, x: np.sum(np.log(w * x))), in_axes=(None, 0))(
        2.0, np.array([[1.0], [-1], [3]])
    )
    np.testing.assert_array_equal(slopes, [0.5, np.nan, 0.5])


def test_results_share_no_memory():
    start = np.ones(3)
    scan(lambda s, x: (s, None), start, length=2)[0][:] = 5
    vmap(lambda x: x)(start)[:] = 5
    assert start.tolist() == [1, 1, 1]


def test_variables_and_jacobians():
    w = revdiff.Variable(2.0)
    scan(lambda s, x: (s * w, None), 1.0, length=5)[0].backward()
    assert w.grad == 80
    assert jacobian(lambda r: scan(lambda s, _: (s * r, s), 1.0, length=4)[1])(2.0).tolist() == [0, 1, 4, 12]


def test_a_new_length_needs_no_new_code(monkeypatch, capsys):
    f = compile(lambda w, xs: scan(lambda s, x: (np.sin(s * w[0] + x) * w[1], None), 0.0, xs)[0], wrt="w")
    f.value_and_grad(POINT, np.ones(5000))
    monkeypatch.setenv("REVDIFF_PRINT", "ir")
    f.value_and_grad(POINT, np.ones(7000))
    assert capsys.readouterr().err == ""


def test_a_bad_index_raises():
    def f(w, tokens):
        return scan(lambda s, _: (np.where(take(w, s) > 0, s + 1, s + 2), None), tokens[0], length=9)[0]

    for function in (f, compile(f, wrt="w")):
        with pytest.raises(revdiff.ShapeError, match="index 6 is outside"):
            function(POINT, np.zeros(1))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: scan(lambda s, x: (s, None), 0.0), "none is given"),
        (
            lambda: scan(lambda s, x: (s, None), 0.0, (np.ones(2), np.ones(3))),
            r"xs\[0\] has 2, xs\[1\] has 3",
        ),
        (lambda: scan(lambda s, x: (s, None), 0.0, 3.0), "xs is a scalar"),
        (lambda: scan(lambda s, x: (s, None), 0.0, length=2.5), "length"),
        (lambda: scan(lambda s, x: s + x, 0.0, DATA[0]), "must return a pair"),
        (lambda: scan(lambda s, x: (s + x, None), 0.0, DATA), r"carry .* a step makes it shape \(3,\)"),
        (lambda: scan(lambda s, x: (s[0], None), (0.0, 1.0), DATA), "a sequence of 2 items"),
        (lambda: scan(lambda s, x: (s if x > 0 else x, None), 0.0, DATA[0]), r"np\.where"),
        (lambda: vmap(np.add)(np.ones(2), np.ones(3)), r"args\[0\] has 2, args\[1\] has 3"),
        (lambda: vmap(np.add, in_axes=(0,))(DATA, DATA), "in_axes"),
        (lambda: vmap(np.sin, in_axes=2)(DATA), "no axis 2"),
        (lambda: vmap(np.sin, in_axes=None)(DATA), "none is given"),
        (lambda: vmap("f(x): x"), "takes a Python function"),
    ],
)
def test_what_is_refused(call, message):
    with pytest.raises(revdiff.Error, match=message):
        call()
