"""The value and gradient of array formulas, against jax.jit."""

from functools import partial

import numpy as np

import revdiff
from benchmarks.harness import agree, best_times, report
from benchmarks.peers import jax_module, suit_jax_to

ROSENBROCK = "sum(100*(x[1:] - x[:-1]**2)**2 + (1 - x[:-1])**2)"
SPRINGS = "sum((x[2:] - 2*x[1:-1] + x[:-2])**2) + sum(cos(x[1:] - x[:-1]))"
DECAYS = "sum((y - w[0]*exp(-w[1]*x) - w[2]*exp(-w[3]*x) - w[4])**2)"
PEAKS = (
    "sum((y - w[0]*exp(-w[1]*x) - w[2]*exp(-(x - w[3])**2/w[4]**2) - w[5]*exp(-(x - w[6])**2/w[7]**2))**2)"
)
LOGISTIC = "mean(softplus(-y*(X @ w)))"
SMALL_NETWORK = "sum((V @ tanh(W @ x + b) + c - y)**2)"
WIDE_NETWORK = "mean((tanh(tanh(x @ W + b) @ V + c) @ U - y)**2)"


def workloads():
    """The label, the target, the body, the parameters that are differentiated, and the others."""
    generator = np.random.default_rng(0)
    normal, many = generator.standard_normal, 1_000_000
    data = {"x": generator.uniform(0, 8, many), "y": normal(many)}
    yield "least squares, 5 parameters, 1,000,000 rows", 5, DECAYS, {"w": generator.uniform(1, 2, 5)}, data
    yield "least squares, 8 parameters, 1,000,000 rows", 5, PEAKS, {"w": generator.uniform(1, 2, 8)}, data
    for size, target in ((many, 2), (100, 3)):
        for name, body in (
            ("Rosenbrock", ROSENBROCK),
            ("chain of springs", SPRINGS),
            ("logsumexp", "logsumexp(x)"),
        ):
            yield f"{name}, {size:,} variables", target, body, {"x": normal(size)}, {}
    weights = {"W": normal((32, 3)), "b": normal(32), "V": normal((3, 32)), "c": normal(3)}
    yield "3-32-3 network, one sample", 3, SMALL_NETWORK, weights, {"x": normal(3), "y": normal(3)}
    data = {"X": normal((100_000, 50)), "y": np.sign(normal(100_000))}
    yield "logistic regression, 100,000 × 50", 1, LOGISTIC, {"w": normal(50)}, data
    weights = {name: normal((256, 256)) / 16 for name in "WVU"} | {"b": normal(256), "c": normal(256)}
    yield (
        "256-wide network, batch of 256",
        1,
        WIDE_NETWORK,
        weights,
        {"x": normal((256, 256)), "y": normal((256, 256))},
    )


def main():
    jax = jax_module()
    scope = vars(jax.numpy) | {"logsumexp": jax.nn.logsumexp, "softplus": jax.nn.softplus}
    for label, target, body, varied, fixed in workloads():
        names, arguments = ", ".join(varied | fixed), list((varied | fixed).values())
        suit_jax_to(is_small=sum(x.size for x in arguments) < 10_000)
        ours = partial(revdiff.compile(f"f({names}): {body}", wrt=list(varied)).value_and_grad, *arguments)
        function = jax.jit(
            jax.value_and_grad(eval(f"lambda {names}: {body}", scope), tuple(range(len(varied))))
        )
        theirs = partial(function, *map(jax.device_put, arguments))
        agree(ours(), theirs())
        # One array being ready means that the whole call is done.
        times = best_times(
            {"ours": ours, "jax": lambda theirs=theirs: theirs()[0].block_until_ready()}, seconds=0.15
        )
        report(label, times["ours"], "jax.jit", times["jax"], target)
