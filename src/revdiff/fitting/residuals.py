"""Whether a fit's residuals look like noise. If they do not, the minimum or the model is the wrong one."""

from __future__ import annotations

import math

import numpy as np

from revdiff.data.rows import Array
from revdiff.fitting.fit_problem import Problem

_MOST_ROWS = 4096  # A plain pattern shows on this many, so a million cost no more.
_LAGS = 4  # A fast wave can leave neighbours uncorrelated, but not at all of these distances.
_VISIBLE = 0.01  # Of the data's spread.


class Pattern:
    """The serial correlation of the residuals, in the order of each predictor.

    `is_suspect` is reason enough to search for a better minimum. `is_plain` is enough to tell the user.
    If it `is_flat`, the curve is no better than a constant, and has probably missed the data.
    """

    def __init__(self, problem: Problem, residuals: Array) -> None:
        rows = problem.sample(_MOST_ROWS)
        weights = (
            np.ones(len(rows))
            if problem.sigmas is None
            else problem.sigmas[rows].min() / problem.sigmas[rows]
        )
        observed = problem.observed[rows]
        unit = abs(observed).max() or 1.0
        errors = residuals[rows] * weights / unit
        spread = (observed - np.average(observed, weights=weights**2)) * weights / unit
        self.is_visible = bool(errors @ errors > _VISIBLE**2 * (spread @ spread))
        gain = (spread @ spread / (errors @ errors) - 1) * len(rows)
        self.is_suspect = self.is_flat = bool(problem.predictors and gain < 5 * len(problem.unknowns.labels))
        self.is_plain = False
        for name in problem.predictors:
            places = problem.rows.columns[name][rows]
            order = np.argsort(places, kind="stable")
            self._look_along(places[order], errors[order])

    def _look_along(self, places: Array, errors: Array) -> None:
        for lag in range(1, min(_LAGS + 1, len(errors) // 2)):
            products = errors[lag:] * errors[:-lag]
            correlation = float(2 * products.sum() / (errors[lag:] ** 2 + errors[:-lag] ** 2).sum())
            # In standard deviations of chance, even where the noise is larger on some rows than on others.
            # Replicates often share an error that is no fault of the model, so their pairs do not count.
            apart = products[places[lag:] != places[:-lag]]
            score = float(abs(apart.sum()) / np.sqrt(apart @ apart))
            if lag == 1:
                is_smooth = correlation > max(0.6, 2.5 / math.sqrt(1 + len(apart)))
                # A few rows cannot show a high correlation, but they can lie on a smooth curve.
                roughness = float(np.mean(np.diff(errors, 2) ** 2) / np.mean(errors**2))  # 6 for noise.
                is_smooth |= len(apart) > 6 and roughness < 0.3
                self.is_suspect |= correlation > 0.4 or (correlation > 0.1 and score > 3)
                self.is_plain |= (is_smooth and self.is_visible) or (correlation > 0.25 and score > 7)
            self.is_suspect |= abs(correlation) > 0.25 and score > 3
            self.is_plain |= self.is_visible and abs(correlation) > 0.25 and score > 4
        self.is_suspect |= self.is_plain
