"""What there is to draw of one group's fit."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from revdiff.data.rows import Array
from revdiff.errors import DomainError
from revdiff.fitting.bands import Predictions
from revdiff.fitting.outcome import Fit, Member

MANY_ROWS = 2000


class View(NamedTuple):
    """With several predictors, `x` is the model's value, and the `curve` is the diagonal."""

    fit: Fit
    member: Member
    x: Array
    grid: Array
    curve: Array
    band: Predictions | None

    def limits(self, kind: str) -> list[Array]:
        """Those of "confidence" or "prediction" on the grid. They are NaN where there are none."""
        pair = getattr(self.band, kind, (math.nan, math.nan))
        return [np.broadcast_to(np.where(np.isfinite(x), x, np.nan), self.grid.shape) for x in pair]


def least_on_log_axis(x: Array) -> float:
    """Data that crowds into the lowest decades, as doses do, gets a log axis from here. Else it is 0."""
    low, high = x[x > 0].min(initial=np.inf), x.max(initial=0.0)
    return float(low) if high >= 1000 * low and x.min() >= 0 and np.median(x) < high / 20 else 0.0


def view_of(fit: Fit, member: Member, level: float, least: float, samples: int) -> View:
    problem = member.problem
    if problem.predictors[1:]:
        model = problem.observed - fit.residuals
        return View(fit, member, model, line := np.linspace(model.min(), model.max(), samples), line, None)
    x = next(iter(problem.points.columns.values()), problem.rows.numbers.astype(float))
    if not (finite := x[np.isfinite(x)]).size:
        raise DomainError("there is no finite value to draw")
    finite = np.concatenate([finite, *(fit.predictions.point.values() if fit.predictions else ())])
    grid = np.linspace(finite.min(), finite.max(), samples)
    if least and grid[-1] > least:
        below = np.linspace(0, least, samples // 10 * int(grid[0] == 0), endpoint=False)
        grid = np.concatenate([below, np.geomspace(max(least, grid[0]), grid[-1], samples)])
    band = member.predicted(dict.fromkeys(problem.predictors, grid), level)
    return View(
        fit, member, x, grid, np.broadcast_to(band.value, grid.shape), band if fit.converged else None
    )


def heading(fit: Fit, room: int) -> str:
    label = (
        "fit" if fit.group is None else fit.group if len(fit.group) <= room else f"…{fit.group[1 - room :]}"
    )
    return label + (" (failed)" if fit.error else " (not converged)" * (not fit.converged))
