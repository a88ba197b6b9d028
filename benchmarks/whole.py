"""Value and gradient of whole programs, compiled, beside `jax.jit`."""

import inspect
import sys
import time
from functools import partial
from timeit import timeit

import numpy as np

import revdiff
from benchmarks import further_programs  # noqa: F401
from benchmarks.harness import agree, best_times, process, report
from benchmarks.peers import jax_module
from benchmarks.programs import PROGRAMS


def ours(name):
    function, *args = PROGRAMS[name](np, np.random.default_rng(0))
    first = next(iter(inspect.signature(function).parameters))
    return partial(revdiff.compile(function, wrt=first).value_and_grad, *args)


def theirs(name):
    jax = jax_module()
    function, *args = PROGRAMS[name](jax.numpy, np.random.default_rng(0))
    differentiate, args = jax.jit(jax.value_and_grad(function)), jax.block_until_ready(jax.device_put(args))
    return lambda: jax.block_until_ready(differentiate(*args))


def first_result(library, name):
    """Prints the seconds from a fresh process, with its imports done, to a compiled gradient."""
    import revdiff.api.python_model
    import revdiff.native.program  # noqa: F401

    run = (theirs if library == "jax" else ours)(name)
    start = time.perf_counter()
    run()
    print(time.perf_counter() - start)


def seconds_to_first_result(*which):
    return float(process(sys.executable, "-c", f"from benchmarks.whole import *; first_result{which!r}")())


def summary(work, pairs, target):
    report(f"{work}, geometric mean", [x for x, _ in pairs], "jax.jit", [x for _, x in pairs], target)
    mine, other = min(pairs, key=lambda pair: pair[1] / pair[0])
    report(f"{work}, worst", mine, "jax.jit", other, 1)


def hessians():
    jax, x, data = (
        jax_module(),
        3 * np.cos(1.7 * np.arange(200.0)),
        np.random.default_rng(0).normal(size=(5000, 200)),
    )
    functions = {
        "Rosenbrock": lambda np, x, data: np.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2),
        "logistic regression": lambda np, x, data: np.sum(np.logaddexp(0, data @ x / 10)),
    }
    placed = jax.device_put((x, data))
    for name, function in functions.items():
        other = jax.jit(jax.hessian(partial(function, jax.numpy)))
        contenders = {
            "ours": partial(revdiff.compile(partial(function, np), wrt="x").hessian, x, data),
            "jax": lambda other=other: other(*placed).block_until_ready(),
        }
        mine, its = (timeit(run, number=1) for run in contenders.values())
        agree(*(run() for run in contenders.values()))
        times = best_times(contenders)
        report(f"Hessian in 200 variables: {name}", times["ours"], "jax.jit", times["jax"])
        report("  first result", mine, "jax.jit", its)


def main(names=PROGRAMS, times_first_results=True):
    calls, firsts = [], []
    for name in names:
        contenders = {"ours": ours(name), "jax": theirs(name)}
        agree(*(run() for run in contenders.values()))
        calls.append(tuple(best_times(contenders).values()))
        report(name, calls[-1][0], "jax.jit", calls[-1][1])
        if times_first_results:
            firsts.append(tuple(seconds_to_first_result(library, name) for library in contenders))
            report("  first result", firsts[-1][0], "jax.jit", firsts[-1][1])
    summary("whole programs", calls, 3)
    if firsts:
        summary("first result", firsts, 1.5)
    hessians()
