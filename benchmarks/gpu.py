"""`map` and a least-squares loss on an NVIDIA GPU, against jax.jit and a plain copy."""

import os

import numpy as np

import revdiff
from benchmarks.harness import agree, best_times, report
from benchmarks.peers import jax_map, jax_module
from tests.reference import Equation

MANY, FEW = 2**25, 65_536
SHORT = [
    Equation("product", "x*y", {"x": (1, 5), "y": (1, 5)}),
    Equation("readme", "x**2 + 2*sin(y)", {"x": (1, 5), "y": (1, 5)}),
    Equation("decay", "a*exp(-k*t)", {"a": (1, 5), "k": (0, 1), "t": (0, 5)}),
    Equation("logarithm", "3*x + ln(x)", {"x": (1, 5)}),
]
LOSS = "sum((y - w[0]*exp(-w[1]*x) - w[2]*exp(-(x - w[3])**2/w[4]**2) - w[5])**2)"


def waited(cupy, function, *arguments):
    stream = cupy.cuda.get_current_stream()

    def run():
        function(*arguments)
        stream.synchronize()

    return run


def time_map(cupy, jax, equation, sizes):
    """Each call is timed with the wait for its result."""
    ours, theirs, times = revdiff.compile(equation.text), jax_map(equation), []
    for size in sizes:
        columns = [cupy.random.uniform(low, high, size) for low, high in equation.ranges.values()]
        placed = [jax.numpy.array(jax.dlpack.from_dlpack(column)) for column in columns]
        agree(
            *(
                jax.tree.map(lambda row: row[-4099:], result)
                for result in (ours.map(*columns), theirs(*placed))
            )
        )
        contenders = {
            "ours": waited(cupy, ours.map, *columns),
            "jax": lambda placed=placed: theirs(*placed)[0].block_until_ready(),
        }
        times.append(best_times(contenders, rounds=3, seconds=0.01))
    return times


def main(equations):
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    import cupy

    jax = jax_module()
    print(cupy.cuda.runtime.getDeviceProperties(0)["name"].decode())
    for equation in SHORT:
        (times,) = time_map(cupy, jax, equation, [MANY])
        # The same bytes: half of them read, and half written.
        source = cupy.random.random(MANY * (2 * len(equation.ranges) + 1) // 2)
        copy = best_times({"copy": waited(cupy, cupy.copyto, cupy.empty_like(source), source)})["copy"]
        report(f"map of {equation.body}, 2^25 points", times["ours"], "a copy", copy, 0.9)
    many, few = zip(*(time_map(cupy, jax, equation, [MANY, FEW]) for equation in equations), strict=True)
    for label, times, target in (("2^25", many, 1.5), ("65,536", few, 4)):
        report(
            f"map, Feynman formulas, {label} points",
            [t["ours"] for t in times],
            "jax.jit",
            [t["jax"] for t in times],
            target,
        )
        ratios = [t["jax"] / t["ours"] for t in times]
        print(f"  from {min(ratios):.2f}× ({equations[np.argmin(ratios)].name}) to {max(ratios):.2f}×")

    arguments = (
        cupy.array([3, 0.5, 2, 4, 1.5, 0.1]),
        cupy.random.uniform(0, 8, MANY),
        cupy.random.uniform(0, 3, MANY),
    )
    placed = [jax.numpy.array(jax.dlpack.from_dlpack(array)) for array in arguments]
    ours = revdiff.compile(f"L(w, x, y): {LOSS}", wrt="w").value_and_grad
    theirs = jax.jit(jax.value_and_grad(eval(f"lambda w, x, y: {LOSS}", vars(jax.numpy).copy())))
    agree(ours(*arguments), theirs(*placed))
    times = best_times(
        {"ours": waited(cupy, ours, *arguments), "jax": lambda: theirs(*placed)[1].block_until_ready()}
    )
    report("least squares, 6 parameters, 2^25 rows", times["ours"], "jax.jit", times["jax"], 2)
