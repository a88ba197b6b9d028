"""Sparse Jacobians and Hessians, beside CasADi's SX functions through their buffer interface."""

import time
import tracemalloc
from functools import partial

import numpy as np
from scipy import sparse

import revdiff
from benchmarks.harness import agree, best_times, report

SIZES = (10_000, 100_000, 1_000_000)
LARGEST_FOR_CASADI = 100_000  # There its first result already takes up to 19 s.


def banded(lib, x):
    """Bratu's equation on a line."""
    return x[:-2] - 2 * x[1:-1] + x[2:] + 1e-3 * lib.exp(x[1:-1])


def grid(lib, x):
    """Bratu's equation on a square."""
    side, size = round(x.shape[0] ** 0.5), x.shape[0]
    middle = x[side : size - side]
    neighbours = (
        x[: size - 2 * side] + x[2 * side :] + x[side - 1 : -side - 1] + x[side + 1 : size - side + 1]
    )
    return neighbours - 4 * middle + 1e-3 * lib.exp(middle)


def arrow(lib, x):
    return lib.sum(lib.sin(x[0] * x[1:]) + x[1:] ** 4)


def mesh(lib, x):
    """Springs between points that are numbered at random, each with about six neighbours."""
    size, side = x.shape[0], round(x.shape[0] ** 0.5)
    order = np.random.default_rng(0).permutation(size)
    i, j = np.hstack([[order[:-step], order[step:]] for step in (1, side, side + 1)])
    return lib.sum(lib.sqrt(1 + (x[i] - x[j]) ** 2))


PROBLEMS = {banded: "jacobian", grid: "jacobian", arrow: "hessian", mesh: "hessian"}


def ours(problem, x):
    return partial(getattr(revdiff.compile(partial(problem, np), sparse=True), PROBLEMS[problem]), x)


def theirs(problem, x):
    import casadi

    casadi.sum = casadi.sum1
    unknowns = casadi.SX.sym("x", len(x))
    value = problem(casadi, unknowns)
    is_first = PROBLEMS[problem] == "jacobian"
    matrix = casadi.jacobian(value, unknowns) if is_first else casadi.hessian(value, unknowns)[0]
    buffer, evaluate = casadi.Function("f", [unknowns], [matrix]).buffer()
    pattern = matrix.sparsity()
    result = sparse.csc_array((np.zeros(matrix.nnz()), pattern.row(), pattern.colind()), matrix.shape)
    buffer.set_arg(0, memoryview(x))
    buffer.set_res(0, memoryview(result.data))

    def run(held=buffer):
        evaluate()
        return result

    return run


def first_result(make, *args):
    start = time.perf_counter()
    (run := make(*args))()
    return run, time.perf_counter() - start


def main():
    first_result(ours, banded, np.ones(100))  # It loads its libraries.
    for problem, method in PROBLEMS.items():
        for size in SIZES:
            x, name = np.cos(np.arange(size)), f"{problem.__name__} {method}, {size:,} unknowns"
            run, first = first_result(ours, problem, x)
            if size > LARGEST_FOR_CASADI:
                each = best_times({"ours": run})["ours"]
                tracemalloc.start()
                ours(problem, x)()
                peak = tracemalloc.get_traced_memory()[1] / 2**20
                tracemalloc.stop()
                print(f"{name}: {each * 1e3:.3g} ms; first result {first:.3g} s and {peak:.0f} MB")
                continue
            other, its_first = first_result(theirs, problem, x)
            agree(run() @ np.sin(x), other() @ np.sin(x))
            times = best_times({"ours": run, "casadi": other})
            report(name, times["ours"], "CasADi", times["casadi"], 2)
            report("  first result", first, "CasADi", its_first, 1)
