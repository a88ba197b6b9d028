"""Seeded noisy curves at the scales of real units, to be fitted from starts of 1.

A family gives its formula, and draws the true parameters for x up to about X and y of about Y.
"""

import warnings
import zlib
from typing import NamedTuple

import numpy as np
from scipy import optimize, special

import revdiff


class Family(NamedTuple):
    formula: str
    truth: object  # (u, X, Y) -> parameters, where u(low, high) is a uniform draw.
    span: tuple = (0, 1)  # Of x, over X.


FAMILIES = {
    "decay": Family("a*exp(-x/t) + c", lambda u, X, Y: {"a": Y, "t": X * u(0.05, 0.5), "c": Y * u(-0.5, 2)}),
    "growth": Family("a*exp(k*x)", lambda u, X, Y: {"a": Y, "k": u(1, 5) / X}),
    "stretched decay": Family(
        "a*exp(-(x/t)^b)", lambda u, X, Y: {"a": Y, "t": X * u(0.1, 0.4), "b": u(0.4, 2)}, (0.001, 1)
    ),
    "two decays": Family(
        "a*exp(-k*x) + b*exp(-q*x)",
        lambda u, X, Y: {"a": Y, "k": u(15, 40) / X, "b": Y * u(0.4, 2), "q": u(1, 4) / X},
    ),
    "saturation": Family("v*x/(K + x)", lambda u, X, Y: {"v": Y, "K": X * u(0.03, 0.6)}),
    "rise": Family("a*(1 - exp(-k*x)) + c", lambda u, X, Y: {"a": Y, "k": u(2, 15) / X, "c": Y * u(0, 1)}),
    "logistic": Family(
        "a/(1 + exp(-k*(x - m))) + c",
        lambda u, X, Y: {"a": Y, "k": u(10, 60) / X, "m": X * u(0.25, 0.75), "c": Y * u(-1, 1)},
    ),
    "Hill": Family(
        "c + (a - c)*x^n/(K^n + x^n)",
        lambda u, X, Y: {"c": Y * u(0, 0.3), "a": Y, "n": u(1, 4), "K": X * u(0.1, 0.5)},
        (0.002, 1),
    ),
    "Gompertz": Family("a*exp(-b*exp(-k*x))", lambda u, X, Y: {"a": Y, "b": u(3, 20), "k": u(5, 12) / X}),
    "Gaussian": Family(
        "a*exp(-(x - m)^2/(2*s^2)) + c",
        lambda u, X, Y: {"a": Y, "m": X * u(5.2, 5.8), "s": X * u(0.02, 0.12), "c": Y * u(0, 1)},
        (5, 6),
    ),
    "Lorentzian on a slope": Family(
        "a/(1 + ((x - m)/g)^2) + b*x + c",
        lambda u, X, Y: {
            "a": -Y,
            "m": X * u(0.2, 0.8),
            "g": X * u(0.02, 0.1),
            "b": u(-1, 1) * Y / X,
            "c": 2 * Y,
        },
    ),
    "two peaks": Family(
        "a*exp(-((x - m)/s)^2) + b*exp(-((x - n)/t)^2) + c",
        lambda u, X, Y: {
            "a": Y,
            "m": X * u(0.2, 0.4),
            "s": X * u(0.03, 0.1),
            "b": Y * u(0.3, 2),
            "n": X * u(0.55, 0.8),
            "t": X * u(0.03, 0.1),
            "c": Y * u(0, 1),
        },
    ),
    "four peaks": Family(
        "a*exp(-((x-m)/s)^2) + b*exp(-((x-n)/t)^2) + c*exp(-((x-p)/v)^2) + d*exp(-((x-q)/w)^2) + h",
        lambda u, X, Y: {
            **{name: Y * u(0.3, 2) for name in "abcdh"},
            **{name: X * (4.2 + 0.2 * i + u(-0.05, 0.05)) for i, name in enumerate("mnpq")},
            **{name: X * u(0.02, 0.06) for name in "stvw"},
        },
        (4, 5),
    ),
    "sine on a decay": Family(
        "a*exp(-x/t) + b*sin(w*x + p) + c",
        lambda u, X, Y: {
            "a": Y,
            "t": X * u(0.1, 0.5),
            "b": Y * u(0.05, 0.3),
            "w": u(20, 110) / X,
            "p": u(-3, 3),
            "c": Y,
        },
    ),
    "two steps": Family(
        "a*tanh((x - m)/s) + b*tanh((x - n)/t) + c",
        lambda u, X, Y: {
            "a": Y,
            "m": X * u(0.2, 0.4),
            "s": X * u(0.02, 0.08),
            "b": Y * u(0.3, 2),
            "n": X * u(0.6, 0.8),
            "t": X * u(0.02, 0.08),
            "c": Y,
        },
    ),
    "peak on a decay": Family(
        "a*exp(-x/t) + b*exp(-((x - m)/s)^2)",
        lambda u, X, Y: {
            "a": Y,
            "t": X * u(0.2, 0.8),
            "b": Y * u(0.2, 1),
            "m": X * u(0.3, 0.8),
            "s": X * u(0.02, 0.08),
        },
    ),
    "power law": Family(
        "a*x^n + c", lambda u, X, Y: {"n": (n := u(0.3, 3)), "a": Y / X**n, "c": Y * u(0, 1)}, (0.02, 1)
    ),
    "inverse power": Family("a*x^(-n)", lambda u, X, Y: {"n": (n := u(0.5, 2.5)), "a": Y * X**n}, (0.1, 1)),
    "sine": Family(
        "a*sin(w*x + p) + c", lambda u, X, Y: {"a": Y, "w": u(8, 100) / X, "p": u(-3, 3), "c": Y * u(-2, 2)}
    ),
    "ringing": Family(
        "a*exp(-x/t)*cos(2*pi*x/T + p) + c",
        lambda u, X, Y: {"a": Y, "t": X * u(0.15, 0.8), "T": X / u(3, 15), "p": u(-3, 3), "c": Y * u(-1, 1)},
    ),
    "two sines": Family(
        "a*sin(w*x + p) + b*sin(v*x + q)",
        lambda u, X, Y: {
            "a": Y,
            "w": u(10, 40) / X,
            "p": u(-3, 3),
            "b": Y * u(0.3, 1),
            "v": u(55, 110) / X,
            "q": u(-3, 3),
        },
    ),
}

# These played no part in developing the search.
FRESH_FAMILIES = {
    "Planck": Family(
        "a/(x^5*(exp(b/x) - 1)) + c",
        lambda u, X, Y: {"b": (b := X * u(0.8, 2)), "a": Y * b**5 / 20, "c": Y * u(0, 0.3)},
        (0.05, 1),
    ),
    "chirp": Family(
        "a*sin(w*x + r*x^2 + p)",
        lambda u, X, Y: {"a": Y, "w": u(5, 30) / X, "r": u(5, 40) / X**2, "p": u(-3, 3)},
    ),
    "broken line": Family(
        "c + a*x + b*max(x - k, 0)",
        lambda u, X, Y: {
            "c": Y * u(-1, 1),
            "a": u(-1, 1) * Y / X,
            "b": u(1, 4) * Y / X,
            "k": X * u(0.2, 0.8),
        },
    ),
    "Fano": Family(
        "a*(q + (x - m)/g)^2/(1 + ((x - m)/g)^2) + c",
        lambda u, X, Y: {
            "a": Y,
            "q": u(0.5, 3),
            "m": X * u(2.3, 2.7),
            "g": X * u(0.02, 0.08),
            "c": Y * u(0, 1),
        },
        (2, 3),
    ),
    "tailing peak": Family(
        "a*exp((m - x)/t)*erfc((m - x)/s) + c",
        lambda u, X, Y: {
            "a": Y,
            "m": X * u(0.2, 0.5),
            "t": X * u(0.05, 0.2),
            "s": X * u(0.02, 0.06),
            "c": Y * u(0, 0.5),
        },
    ),
}


class Curve:
    """`lowest` is the rss at the true minimum, which SciPy finds from the true parameters."""

    def __init__(self, name, family, seed, rows=None):
        random = np.random.default_rng([zlib.crc32(name.encode()), seed])
        x_scale, y_scale = 10 ** random.uniform(-6, 8, 2)
        self.truth = family.truth(random.uniform, x_scale, y_scale)
        self._formula = family.formula
        self._code = compile(family.formula.replace("^", "**"), name, "eval")
        rows = rows or random.choice([60, 200, 1000])
        is_even = random.random() < 0.7
        places = np.linspace(*family.span, rows) if is_even else random.uniform(*family.span, rows)
        self.x, truth = x_scale * places, np.array(list(self.truth.values()))
        clean = self.function(self.x, *truth)
        noise = np.ptp(clean) * 10 ** random.uniform(-2.7, -1.3)
        self.y = clean + random.normal(0, noise, rows)
        found = optimize.least_squares(
            lambda u: (self.function(self.x, *(u * truth)) - self.y) / noise, np.ones(len(truth)), method="lm"
        )
        self.lowest = 2 * found.cost * noise**2

    def function(self, x, *values):
        names = {**vars(np), "erfc": special.erfc, "max": np.maximum}
        with np.errstate(all="ignore"):
            return eval(self._code, names, {"x": x, **dict(zip(self.truth, values, strict=True))})

    def fit(self, starts=None, **options):
        header = ", ".join(
            f"{name}={value}" for name, value in (starts or dict.fromkeys(self.truth, 1)).items()
        )
        return revdiff.fit(f"y(x, {header}): {self._formula}", {"x": self.x, "y": self.y}, **options)

    def by_revdiff(self, **options):
        """The rss over the lowest, and whether the result was given as converged with no word of doubt."""
        try:
            fit = self.fit(**options)
        except revdiff.Error:
            return np.inf, False
        return fit.rss / self.lowest, fit.converged and not any("not noise" in note for note in fit.notes)

    def by_curve_fit(self):
        with warnings.catch_warnings(record=True) as doubts, np.errstate(all="ignore"):
            warnings.simplefilter("always")
            try:
                values, _ = optimize.curve_fit(self.function, self.x, self.y, np.ones(len(self.truth)))
            except RuntimeError:
                return np.inf, False
            return np.sum((self.function(self.x, *values) - self.y) ** 2) / self.lowest, not doubts
