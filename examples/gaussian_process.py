"""A Gaussian process with a Matérn kernel chooses its own scales, by the marginal likelihood."""

import numpy as np
from scipy.optimize import minimize

import revdiff
from revdiff.math import cho_factor, cho_solve
from revdiff.stats import multivariate_normal, norm


def kernel(scales, a, b):
    height, length, _ = scales
    r = np.sqrt(3) * np.abs(a[:, None] - b) / length
    return height**2 * (1 + r) * np.exp(-r)


def covariance(scales, x):
    return kernel(scales, x, x) + scales[2] ** 2 * np.eye(len(x))


def surprise(logs, x, y):
    """Minus the log of the posterior density, with a wide prior on the logarithm of each scale."""
    return -multivariate_normal.logpdf(y, cov=covariance(np.exp(logs), x)) - norm.logpdf(logs, scale=3).sum()


def predict(scales, x, y, where):
    return kernel(scales, where, x) @ cho_solve(cho_factor(covariance(scales, x)), y)


def main():
    random = np.random.default_rng(0)
    x = np.sort(random.uniform(0, 10, 120))
    y = np.sin(x) + random.normal(0, 0.1, len(x))
    f = revdiff.compile(surprise, wrt="logs")
    best = minimize(
        f.value_and_grad, np.zeros(3), args=(x, y), jac=True, hess=f.hessian, method="trust-exact"
    )
    scales = np.exp(best.x)
    print("height {:.2f}, length {:.2f}, noise {:.3f}".format(*scales))
    # The prediction is differentiable too, here in the place.
    slope = revdiff.grad(lambda t: predict(scales, x, y, np.atleast_1d(t))[0])(np.pi)
    print(f"slope at pi: {slope:.2f}, where that of the sine is -1")
    return scales, slope


if __name__ == "__main__":
    main()
