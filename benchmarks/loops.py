"""`scan` and `vmap` beside JAX's, and a long Python loop beside CasADi. Each gives a value and a gradient."""

import sys
import time
from functools import partial
from types import SimpleNamespace

import numpy as np

import revdiff
import revdiff.math
from benchmarks.harness import agree, best_times, process, report
from benchmarks.peers import jax_module

RNG = np.random.default_rng(0)


def garch(lib, w, returns):
    def step(variance, x):
        return w[0] + w[1] * x * x + w[2] * variance, lib.np.log(variance) + x * x / variance

    return lib.np.sum(lib.scan(step, 1.0, returns)[1])


def holt(lib, w, series):
    def step(state, y):
        level, trend = state
        error = y - level - w[2] * trend
        return (level + w[2] * trend + w[0] * error, w[2] * trend + w[1] * error), error**2

    return lib.np.mean(lib.scan(step, (w[3], w[4]), series)[1])


def kalman(lib, w, observations):
    np, (move, see) = lib.np, (w[:16].reshape(4, 4), w[16:].reshape(2, 4))

    def step(state, y):
        mean, spread = move @ state[0], move @ state[1] @ move.T + np.eye(4)
        error, total = y - see @ mean, see @ spread @ see.T + np.eye(2)
        gain = np.linalg.solve(total, see @ spread).T
        size = total[0, 0] * total[1, 1] - total[0, 1] * total[1, 0]
        loss = error @ np.linalg.solve(total, error) + np.log(size)
        return (mean + gain @ error, spread - gain @ see @ spread), loss

    return np.sum(lib.scan(step, (np.zeros(4), np.eye(4)), observations)[1])


def hidden_markov(lib, w, observations):
    moves = lib.softmax(w[:-1], axis=1)

    def step(belief, y):
        joint = (belief @ moves) * lib.np.exp(-0.5 * (y - w[-1]) ** 2)
        return joint / lib.np.sum(joint), lib.np.log(lib.np.sum(joint))

    return lib.np.sum(lib.scan(step, lib.np.ones(8) / 8, observations)[1])


def elman(lib, w, inputs):
    def step(h, x):
        h = lib.np.tanh(w["recurrent"] @ h + w["input"] @ x + w["bias"])
        return h, h

    return lib.np.mean(lib.scan(step, lib.np.zeros(len(w["bias"])), inputs)[1] ** 2)


def lstm(lib, w, inputs):
    def step(state, x):
        i, f, o, g = (w["recurrent"] @ state[0] + w["input"] @ x + w["bias"]).reshape(4, -1)
        cell = lib.sigmoid(f) * state[1] + lib.sigmoid(i) * lib.np.tanh(g)
        h = lib.sigmoid(o) * lib.np.tanh(cell)
        return (h, cell), lib.np.sum(h**2)

    return lib.np.mean(lib.scan(step, (lib.np.zeros(len(w["bias"]) // 4),) * 2, inputs)[1])


def pendulum(lib, w, observed):
    def step(state, y):
        speed = state[1] - 0.01 * (w[0] * lib.np.sin(state[0]) + w[1] * state[1])
        return (state[0] + 0.01 * speed, speed), (state[0] - y) ** 2

    return lib.np.sum(lib.scan(step, (w[2], w[3]), observed)[1])


def reaction(lib, start, rates):
    def slope(u, rate):
        padded = lib.np.concatenate([u[:1], u, u[-1:]])
        return padded[2:] - 2 * u + padded[:-2] + rate * u * (1 - u)

    def step(u, rate):
        return u + 0.1 * slope(u + 0.05 * slope(u, rate), rate), None

    return lib.np.sum(lib.scan(step, start, rates)[0] ** 2)


def _network(gates, width, inputs):
    shapes = {"recurrent": (gates * width, width), "input": (gates * width, inputs), "bias": (gates * width,)}
    return {name: RNG.normal(size=shape) / width**0.5 for name, shape in shapes.items()}


LOOPS = {
    "GARCH likelihood, 5,000 steps": (garch, np.array([0.1, 0.2, 0.7]), RNG.normal(size=5000)),
    "damped trend smoothing, 100 steps": (holt, np.array([0.4, 0.1, 0.9, 0, 0]), RNG.normal(size=100)),
    "pendulum, 10,000 steps": (pendulum, np.array([9.8, 0.1, 1, 0]), RNG.normal(size=10_000)),
    "Kalman filter, 4 states, 1,000 steps": (kalman, RNG.normal(size=24) / 3, RNG.normal(size=(1000, 2))),
    "hidden Markov model, 8 states, 2,000 steps": (
        hidden_markov,
        RNG.normal(size=(9, 8)),
        RNG.normal(size=2000),
    ),
    "Elman network, 64 wide, 500 steps": (elman, _network(1, 64, 16), RNG.normal(size=(500, 16))),
    "LSTM, 32 wide, 1,000 steps": (lstm, _network(4, 32, 8), RNG.normal(size=(1000, 8))),
    "reaction and diffusion, 1,000 wide, 200 steps": (
        reaction,
        RNG.uniform(size=1000),
        RNG.uniform(size=200),
    ),
}


def logistic(lib, w, x, y):
    return lib.np.logaddexp(0.0, -y * (x @ w))


def decay(lib, w, x, y):
    return (y - w[0] * lib.np.exp(-w[1] * x[0] ** 2) - w[2]) ** 2


def small_network(lib, w, x, y):
    return (lib.np.tanh(x @ w[:-1]) @ w[-1] - y) ** 2


def _samples(count, width):
    return RNG.normal(size=(count, width)), RNG.choice([-1.0, 1.0], count)


SAMPLES = {
    "a decay, 3 parameters, 100,000 samples": (decay, RNG.uniform(size=3), *_samples(100_000, 1)),
    "logistic regression, 20 parameters, 10,000 samples": (
        logistic,
        RNG.normal(size=20),
        *_samples(10_000, 20),
    ),
    "a 4-16-1 network, 1,000 samples": (small_network, RNG.normal(size=(5, 16)), *_samples(1000, 4)),
}


def ours(function):
    lib = SimpleNamespace(
        np=np, scan=revdiff.scan, sigmoid=revdiff.math.sigmoid, softmax=revdiff.math.softmax
    )
    each = partial(function, lib)
    if function in (logistic, decay, small_network):
        return revdiff.compile(lambda w, x, y: revdiff.vmap(revdiff.grad(each), (None, 0, 0))(w, x, y))
    return revdiff.compile(lambda w, data: each(w, data), wrt="w").value_and_grad


def jax_versions(function):
    """A scan is tried with each of several unrollings."""
    jax = jax_module()
    jax.config.update("jax_cpu_enable_async_dispatch", False)

    def each(unroll):
        scan = partial(jax.lax.scan, unroll=unroll)
        lib = SimpleNamespace(np=jax.numpy, scan=scan, sigmoid=jax.nn.sigmoid, softmax=jax.nn.softmax)
        return partial(function, lib)

    if function in (logistic, decay, small_network):
        return [jax.jit(jax.vmap(jax.grad(each(1)), (None, 0, 0)))]
    return [jax.jit(jax.value_and_grad(each(unroll))) for unroll in (1, 2, 8)]


def race(work, function, args, target):
    jax = jax_module()
    mine, placed = partial(ours(function), *args), jax.device_put(args)
    theirs = [lambda f=f: jax.block_until_ready(f(*placed)) for f in jax_versions(function)]
    agree(mine(), theirs[0](), 1e-7)
    times = best_times(dict(enumerate([mine, *theirs])))
    report(work, mine := times.pop(0), "jax.jit", best := min(times.values()), target)
    return mine, best


def first_result(library, work):
    """Prints the seconds from a fresh process, with its imports done, to a first gradient."""
    function, *args = LOOPS[work]
    if library == "jax":
        differentiate, args = jax_versions(function)[0], jax_module().device_put(args)
    else:
        import revdiff.api.python_model
        import revdiff.native.program  # noqa: F401

        differentiate = ours(function)
    start = time.perf_counter()
    float(differentiate(*args)[0])
    print(time.perf_counter() - start)


def long_python_loop(steps=20_000):
    import casadi

    def simulate(sin, w):
        angle, speed = w[2], w[3]
        for _ in range(steps):
            speed = speed - 0.001 * (w[0] * sin(angle) + w[1] * speed)
            angle = angle + 0.001 * speed
        return angle

    point, symbols = np.array([9.8, 0.1, 1, 0]), casadi.SX.sym("w", 4)
    value = simulate(casadi.sin, symbols)
    buffer, run = casadi.Function(
        "f", [symbols], [casadi.vertcat(value, casadi.gradient(value, symbols))]
    ).buffer()
    answer = np.empty(5)
    buffer.set_arg(0, memoryview(point))
    buffer.set_res(0, memoryview(answer))
    mine = partial(revdiff.compile(lambda w: simulate(np.sin, w)).value_and_grad, point)
    run()
    agree(mine(), answer, 1e-7)
    times = best_times({"ours": mine, "theirs": run})
    report(f"a Python loop of {steps:,} scalar steps", times["ours"], "CasADi SX", times["theirs"], 1)


def main():
    times = [race(work, function, args, 1.5) for work, (function, *args) in LOOPS.items()]
    mine, theirs = zip(*times, strict=True)
    report("the loops, as a geometric mean", mine, "jax.jit", theirs, 3)
    for work, (function, *args) in SAMPLES.items():
        race(work, function, args, 2)
    for work in LOOPS:
        command = "from benchmarks.loops import first_result; first_result({!r}, {!r})".format
        mine, theirs = (float(process(sys.executable, "-c", command(x, work))()) for x in ("revdiff", "jax"))
        report(f"first result: {work.partition(',')[0]}", mine, "jax.jit", theirs, 1)
    long_python_loop()
