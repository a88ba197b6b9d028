"""Gradients of Python functions: uncompiled beside HIPS autograd, and compiled beside `jax.jit`."""

import sys
import time
from functools import partial
from itertools import pairwise
from types import SimpleNamespace

import numpy as np

import revdiff
from benchmarks.harness import agree, best_times, duration, process, report
from benchmarks.peers import jax_module
from examples import language_model, spiral


def scalar_function(lib, x):
    np = lib.np
    return np.exp(-(x**2) / 2) * np.sin(3 * x) / (1 + x * x) + np.log(1 + x**2) * np.tanh(x)


def network(lib, weights, points, labels):
    hidden = lib.sigmoid(lib.np.dot(points, weights["W1"]) + weights["b1"])
    return lib.np.mean(lib.cross_entropy(lib.np.dot(hidden, weights["W2"]) + weights["b2"], labels))


def recurrent_step(lib, weights, state, token, target):
    state = lib.np.tanh(weights["embedding"][token] + weights["recurrent"] @ state + weights["bias"])
    return state, lib.cross_entropy(weights["output"] @ state, target)


def recurrent(lib, weights, tokens):
    state, total = np.zeros(32), 0.0
    for step in range(20):
        state, loss = recurrent_step(lib, weights, state, tokens[step], tokens[step + 1])
        total = total + loss
    return total / 20


def batched_recurrent(lib, weights, inputs):
    state, total = np.zeros((inputs.shape[1], 16)), 0.0
    for now, following in pairwise(inputs):
        state = lib.np.tanh(lib.np.dot(lib.np.concatenate([now, state], axis=1), weights["W"]) + weights["b"])
        total = total + lib.np.mean((lib.np.dot(state, weights["V"]) - following) ** 2)
    return total


def scanned(lib, weights, tokens):
    """The same, as JAX's manual has it."""
    import jax

    pairs = tokens[:-1], tokens[1:]
    _, losses = jax.lax.scan(
        lambda state, pair: recurrent_step(lib, weights, state, *pair), np.zeros(32), pairs
    )
    return losses.mean()


_NORMAL = np.random.default_rng(0).standard_normal
WORKLOADS = {
    "scalar function": (scalar_function, (0.7,)),
    "spiral network": (network, (spiral.initial_weights(), *spiral.spiral())),
    "20-step RNN": (
        recurrent,
        (language_model.initial_weights(50), np.random.default_rng(0).integers(50, size=21)),
    ),
    "RNN on batches": (
        batched_recurrent,
        ({"W": _NORMAL((20, 16)) / 4, "b": _NORMAL(16), "V": _NORMAL((16, 4))}, _NORMAL((21, 8, 4))),
    ),
}


def ours(function):
    lib = SimpleNamespace(np=np, sigmoid=revdiff.math.sigmoid, cross_entropy=revdiff.math.cross_entropy)
    return partial(function, lib)


def compiled(function):
    return revdiff.compile(
        ours(function), wrt="x" if function is scalar_function else "weights"
    ).value_and_grad


def _picked(logits, index):
    return logits[index] if logits.ndim == 1 else logits[np.arange(len(logits)), index]


def autograd_versions(function):
    """With each usual spelling of the sigmoid. Its logsumexp is slow, so the softmax is left unguarded."""
    import autograd
    import autograd.numpy as anp
    from autograd.scipy.special import expit

    def cross_entropy(logits, index):
        return anp.log(anp.sum(anp.exp(logits), axis=-1)) - _picked(logits, index)

    sigmoids = [expit, lambda x: 1 / (1 + anp.exp(-x)), lambda x: 0.5 * anp.tanh(0.5 * x) + 0.5]
    return [
        autograd.value_and_grad(
            partial(function, SimpleNamespace(np=anp, sigmoid=s, cross_entropy=cross_entropy))
        )
        for s in sigmoids[: 3 if function is network else 1]
    ]


def jax_versions(function):
    jax = jax_module()
    jax.config.update("jax_cpu_enable_async_dispatch", False)  # Quicker, for work this small.
    lib = SimpleNamespace(
        np=jax.numpy,
        sigmoid=jax.nn.sigmoid,
        cross_entropy=lambda logits, index: jax.nn.logsumexp(logits, axis=-1) - _picked(logits, index),
    )
    forms = [function, scanned] if function is recurrent else [function]
    return [jax.jit(jax.value_and_grad(partial(form, lib))) for form in forms]


def race(work, mine, peer, theirs):
    for version in theirs:
        agree(mine(), version())
    times = best_times(dict(enumerate([mine, *theirs])))
    report(work, times.pop(0), peer, min(times.values()), target=2)


def first_result(library, work, version):
    """Prints the seconds from a fresh process, with its imports done, to a compiled gradient."""
    function, args = WORKLOADS[work]
    if library == "jax":
        import jax

        differentiate = jax_versions(function)[version]
        args = jax.device_put(args)
        start = time.perf_counter()
        jax.block_until_ready(differentiate(*args))
    else:
        import revdiff.api.python_model
        import revdiff.native.codegen.cpu  # noqa: F401

        start = time.perf_counter()
        compiled(function)(*args)
    print(time.perf_counter() - start)


def seconds_to_first_result(*which):
    run = process(sys.executable, "-c", f"from benchmarks.tracing import first_result; first_result{which!r}")
    return min(float(run()) for _ in range(2))


def long_loop(steps):
    """Prints the seconds and the peak memory of a gradient through a long Python loop."""
    import resource

    def function(rate):
        x = 0.5
        for _ in range(steps):
            x = np.sin(x) + rate
        return x

    differentiate = revdiff.grad(function)
    before, start = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, time.process_time()
    differentiate(0.3)
    seconds, peak = time.process_time() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    print(
        f"{steps:,}-step loop: {duration(seconds / steps)} and {(peak - before) * 1024 // steps} bytes a step"
    )


def uncompiled():
    for work, (function, args) in WORKLOADS.items():
        theirs = [partial(version, *args) for version in autograd_versions(function)]
        race(
            f"{work}, uncompiled", partial(revdiff.value_and_grad(ours(function)), *args), "autograd", theirs
        )


def main():
    for steps in (250_000, 1_000_000):
        print(
            process(sys.executable, "-c", f"from benchmarks.tracing import long_loop; long_loop({steps})")(),
            end="",
        )
    uncompiled()
    import jax

    for work, (function, args) in WORKLOADS.items():
        versions = jax_versions(function)
        on_device = jax.device_put(args)
        theirs = [partial(_finished, version, on_device) for version in versions]
        race(f"{work}, compiled", partial(compiled(function), *args), "jax.jit", theirs)
        quickest = min(seconds_to_first_result("jax", work, version) for version in range(len(versions)))
        report(
            f"{work}, first result",
            seconds_to_first_result("revdiff", work, 0),
            "jax.jit",
            quickest,
            target=5,
        )


def _finished(function, args):
    result = function(*args)
    result[0].block_until_ready()
    return result


if __name__ == "__main__":
    main()
