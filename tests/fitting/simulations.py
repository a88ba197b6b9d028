"""Many data sets from one known curve, and how often the limits of their fits hold it."""

import numpy as np

import revdiff

DECAY = "y = a*exp(-t/tau) + c"
TRUTH = {"a": 60.0, "tau": 3.0, "c": 5.0}
T = np.linspace(0, 12, 25)


def decay(t, a, tau, c):
    return a * np.exp(-t / tau) + c


def simulated(kind, random, shape):
    """The predictor and the response of many data sets, and the options for them."""
    t, curve = np.broadcast_to(T, shape), decay(T, **TRUTH)
    if kind == "poisson":
        return t, random.poisson(curve, shape), {"loss": "poisson"}
    y = curve + random.normal(0, 3, shape)
    if kind == "huber":
        return t, y + random.normal(0, 25, shape) * (random.random(shape) < 0.08), {"loss": "huber"}
    if kind == "sigma_x":
        return t + random.normal(0, 0.15, shape), y, {"sigma": 3, "sigma_x": 0.15}
    return t, y, {"sigma": 3} if kind == "sigma" else {}


def coverage(kind, count):
    """The shares of intervals, of confidence limits and of prediction limits that hold the truth."""
    random, rows = np.random.default_rng(0), [1, 8, 20]
    t, y, options = simulated(kind, random, (count, len(T)))
    data = {"t": t.ravel(), "y": y.ravel(), "run": np.repeat(np.arange(count), len(T))}
    fits = revdiff.fit(DECAY, data, at=TRUTH, by="run", ci=95, predict={"t": T[rows]}, **options).values()
    new_t, new_y, _ = simulated(kind, random, (count, len(T)))
    new_y = new_y + decay(2 * T - new_t, **TRUTH) - decay(T, **TRUTH)  # A row that was set at these places.
    limits = np.array(
        [
            [np.transpose([*x.intervals.values()]), x.predictions.confidence, x.predictions.prediction]
            for x in fits
        ]
    )
    truths = np.stack(np.broadcast_arrays([*TRUTH.values()], decay(T[rows], **TRUTH), new_y[:, rows]), axis=1)
    return ((limits[:, :, 0] <= truths) & (truths <= limits[:, :, 1])).mean(axis=(0, 2))
