"""A compiled function on a Dask cluster: mapped over an array, and as a loss summed over its blocks.

A compiled function pickles as its text, so each worker compiles it for its own processor. The cluster
here is two local processes; for a real one, give `Client` the scheduler's address.
"""

import dask
import dask.array as da
import numpy as np
from dask.distributed import Client, LocalCluster
from scipy.optimize import minimize

import revdiff

wave = revdiff.compile("f(x): x * sin(x)")
loss = revdiff.compile("L(w, x, y): sum((y - w[0]*exp(-w[1]*x))^2)", wrt="w")


def slopes(x):
    """The derivative at each point of a Dask array."""
    return x.map_blocks(lambda block: wave.map(block)[1], meta=np.empty(0))


def total_loss(w, x, y):
    """The loss is a sum over rows, so its value and gradient are the sums of those of the blocks."""
    blocks = zip(x.to_delayed(), y.to_delayed(), strict=True)
    parts = dask.compute(*(dask.delayed(loss.value_and_grad)(w, xs, ys) for xs, ys in blocks))
    values, gradients = zip(*parts, strict=True)
    return sum(values), sum(gradients)


def main():
    local = LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0")
    with local as cluster, Client(cluster):
        x = da.linspace(0, 4, 400_000, chunks=100_000)
        print(f"mean slope of x sin(x) on [0, 4]: {slopes(x).mean().compute():.4f}")

        noise = da.random.default_rng(0).normal(0, 0.05, x.shape, chunks=x.chunks)
        x, y = dask.persist(x, 2.5 * da.exp(-1.3 * x) + noise)
        best = minimize(total_loss, [1.0, 1.0], args=(x, y), jac=True, method="L-BFGS-B")
        print(f"fitted w: {best.x[0]:.2f}, {best.x[1]:.2f}")


if __name__ == "__main__":
    main()
