"""What a minimum says of the truth, under its loss: standard errors, levels, and measures of the fit."""

from __future__ import annotations

import math

import numpy as np

from revdiff.data.rows import Array
from revdiff.fitting.ensemble import Ensemble
from revdiff.fitting.least_squares import Linearized, lengths
from revdiff.fitting.solving import Solved
from revdiff.fitting.stages import HUBER_BEND


class Errors:
    """Standard errors of the unknowns and of any function of them, if the residuals have this `scatter`."""

    def __init__(self, at: Linearized, scatter: float) -> None:
        self._at, self._scatter, identity = at, scatter, np.eye(len(at.x))
        self.is_known = at.is_determined(identity)
        self.of_parameters = self.of(identity)
        spread = at.spread(identity)
        directions = spread / lengths(spread)[:, None]
        self.correlation = np.where(
            np.outer(self.is_known, self.is_known), directions @ directions.T, math.nan
        )
        np.fill_diagonal(self.correlation, 1.0)

    def of(self, gradients: Array) -> Array:
        at = self._at
        return np.where(at.is_determined(gradients), self._scatter * lengths(at.spread(gradients)), math.inf)


class Inference:
    """The errors `are_scaled` if the residuals gave their size. `scatter` is that of a weighted residual.
    The loss rises by `unit` squared where an unknown is one error away.
    """

    def __init__(self, solved: Solved) -> None:
        ensemble, at = solved.ensemble, solved.at
        points, rows = ensemble.problems[0].points, ensemble.rows
        self.dof, self.rss, self._at = rows - at.rank, at.misfit * at.misfit, at
        self.are_scaled = points.sigmas is None or points.bend is not None
        self.scatter = (
            1.0 if not self.are_scaled else at.misfit / math.sqrt(self.dof) if self.dof else math.nan
        )
        self.unit = self.scatter
        self.touches_zero = False
        # Minus twice the log-likelihood, but for a constant that no model changes.
        deviance = 2 * rows * float(np.log(at.misfit / math.sqrt(rows))) if self.are_scaled else self.rss
        if points.softness:
            deviance = self._poisson(ensemble, at.x)
        elif points.bend is not None:
            deviance = self._huber(ensemble, at.x, float(points.bend))
        self.aic, self.bic = deviance + 2 * at.rank, deviance + math.log(rows) * at.rank

    def _poisson(self, ensemble: Ensemble, x: Array) -> float:
        """Fisher's information is that of least squares with the model for each row's variance."""
        problems, softness = [], ensemble.problems[0].points.softness
        for problem, own in zip(ensemble.problems, ensemble.index, strict=True):
            means, is_zero = problem.observed - problem.residuals(x[own]), problem.observed == 0
            self.rss -= softness * int(is_zero.sum())
            self.touches_zero |= bool((means < -1e-3 * softness).any())
            variances = np.maximum(means, np.where(is_zero, softness, 0.0))
            problems.append(problem.changed(sigmas=np.sqrt(variances), softness=0.0))
        self._at, self.rss = (
            Linearized(x, Ensemble(problems, ensemble.is_shared).triangle(x)),
            max(self.rss, 0.0),
        )
        return self.rss

    def _huber(self, ensemble: Ensemble, x: Array, bend: float) -> float:
        """Huber's own estimate, with his correction for few rows."""
        plain = ensemble.changed(bend=None)
        residuals, self._at = plain.weighted_residuals(x) / bend, Linearized(x, plain.triangle(x))
        inside = np.mean(abs(residuals) <= 1)
        correction = 1 + (1 - self.dof / ensemble.rows) * (1 - inside) / inside
        pulls = bend * lengths(np.clip(residuals, -1, 1)) / np.sqrt(self.dof or math.nan)
        self.scatter = float(correction * pulls / inside)
        self.unit = float(self.scatter * np.sqrt(inside))
        scale = bend / HUBER_BEND
        return 2 * ensemble.rows * math.log(scale) + self.rss / scale / scale

    def errors(self, positions: np.ndarray | None = None) -> Errors:
        return Errors(self._at if positions is None else self._at.restricted(positions), self.scatter)

    def multiple(self, level: float) -> float:
        """How many errors reach to the limits: Student's t, whose square is F; or the normal's."""
        from scipy.special import ndtri, stdtrit

        tail = (100 - level) / 200
        return -float(stdtrit(self.dof, tail) if self.are_scaled else ndtri(tail))
