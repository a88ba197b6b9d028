"""What a fit gives, and how that is gathered for one group."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from revdiff.chain.op import Value
from revdiff.data.columns import listing
from revdiff.data.rows import Array
from revdiff.fitting.bands import Predictions, predicted
from revdiff.fitting.dataset import Dataset, Group
from revdiff.fitting.inference import Inference
from revdiff.fitting.intervals import Profile
from revdiff.fitting.reports import Estimate, Report
from revdiff.fitting.request import USUAL_LEVEL, Request
from revdiff.fitting.solving import Solved
from revdiff.formula import Formula


@dataclass(frozen=True)
class Fit:
    """`covariance` and `correlation` have a row for each of `labels`, the parameters' elements.

    `rss` is the loss: the sum of the squared residuals, each over its sigma if there is one. Without a
    sigma, `errors_are_scaled` by rss/dof. A parameter that the data cannot determine has an infinite error.
    A group that could not be fitted has NaN throughout, and an `error`.
    """

    params: dict[str, Value]
    stderr: dict[str, Value]
    rss: float
    dof: int
    converged: bool
    derived: dict[str, Estimate]
    notes: list[str]
    rows: int = field(repr=False)
    skipped: int = field(repr=False)
    errors_are_scaled: bool = field(repr=False)
    labels: list[str] = field(repr=False)
    covariance: Array = field(repr=False)
    correlation: Array = field(repr=False)
    residuals: Array = field(repr=False)  # The response less the model, on the rows used.
    r2: float = math.nan
    aic: float = field(default=math.nan, repr=False)
    bic: float = field(default=math.nan, repr=False)
    intervals: dict[str, tuple[Value, Value]] = field(default_factory=dict)
    predictions: Predictions | None = field(default=None, repr=False)
    group: str | None = field(default=None, repr=False)
    error: str | None = field(default=None, repr=False)


def digits_for(value: float, error: float, fewest: int) -> int:
    """Enough significant digits of a value to reach the second digit of its error, up to a double's 15."""
    if not 0 < error < abs(value) < math.inf:
        return fewest
    return min(15, max(fewest, math.floor(math.log10(abs(value))) - math.floor(math.log10(error)) + 2))


def failed(dataset: Dataset, group: Group, cause: str) -> Fit:
    unknowns = dataset.curve.unknowns
    nothing, square = unknowns.point(unknowns.start * math.nan), np.full([len(unknowns.labels)] * 2, math.nan)
    return Fit(
        *(nothing, nothing, math.nan, 0, False, {}, list(dataset.notes), 0, group.skipped, False),
        *(unknowns.labels, square, square, np.empty(0)),
        group=group.label,
        error=cause,
    )


class Member:
    """One group of an ensemble that is solved."""

    def __init__(self, solved: Solved, inference: Inference, number: int) -> None:
        self._solved, self._inference, self._number = solved, inference, number
        self.problem, self._own = solved.ensemble.problems[number], solved.ensemble.index[number]
        self.x, self._errors = solved.at.x[self._own], inference.errors(self._own)

    def predicted(self, places: dict[str, Array], level: float | None) -> Predictions:
        return predicted(self.problem, self.x, self._errors, self._inference, places, level or USUAL_LEVEL)

    def scatter(self) -> tuple[Array, str]:
        """The residuals, on the scale where they should look alike, and what to call that."""
        problem = self.problem.changed(bend=None)
        kind = (
            "deviance residual"
            if problem.points.softness
            else "residual" + " / sigma" * (problem.sigmas is not None)
        )
        return problem.weighted_residuals(self.x), kind

    def _caveats(self) -> list[str]:
        solved, unknowns, own = self._solved, self.problem.unknowns, self._own
        labels, is_idle = np.array(unknowns.labels), solved.at.is_idle[own]
        facts = unknowns.at_bounds(self.x) + ["the model is 0 on some row"] * self._inference.touches_zero
        notes = [f"{fact}, so the errors are only a guide" for fact in facts]
        if idle := labels[is_idle].tolist():
            notes.append(f"the model does not change with {listing(idle)} here; check it, or start elsewhere")
        if sliding := labels[solved.is_sliding[own]].tolist():
            notes.append(
                f"{listing(sliding)} slid along a valley with no lowest point in sight; "
                "the data may call for a simpler model, or give --bounds"
            )
        elif tangled := labels[~self._errors.is_known & ~is_idle].tolist():
            notes.append(
                f"the data cannot tell {listing(tangled)} apart; hold one fixed by leaving it out of --wrt"
            )
        if not solved.is_settled and not sliding:
            notes.append("the sum of squares was still falling; try other starting values, or --bounds")
        if solved.has_pattern[self._number]:
            notes.append("the residuals follow a pattern and are not noise; check the model with --plot")
        if math.isnan(self._inference.scatter):
            notes.append("with no more rows than parameters, errors can come only from --sigma")
        if (bend := self.problem.points.bend) and bend < 1e-4 * solved.at.misfit:
            notes.append("the curve meets most rows exactly, so the errors say nothing of the others")
        if self.problem.points.softness and (self.problem.observed % 1).any():
            notes.append("the errors hold for counts, and these are not all whole numbers")
        return notes

    def _r2(self, residuals: Array) -> float:
        points = self.problem.points
        weights = (
            np.ones_like(residuals)
            if points.sigmas is None or points.softness
            else points.sigmas.min() / points.sigmas
        )
        spread = points.observed - np.average(points.observed, weights=weights * weights)
        unit = abs(spread).max()
        share = np.linalg.norm(residuals * weights / unit) / np.linalg.norm(spread * weights / unit)
        return float(1 - share * share)

    def _intervals(
        self, profile: Profile, reports: Mapping[str, Report], level: float, notes: list[str]
    ) -> dict[str, Any]:
        lows, highs = map(self.problem.unknowns.point, profile.ends[self._own].T)
        intervals = {name: (lows[name], highs[name]) for name in lows}
        if self._solved.converged and self._inference.dof and np.isnan(profile.ends[self._own]).any():
            notes.append("a profile could not be followed to its end, which is given as NaN")
        if profile.has_met_lower:
            notes.append("a profile met a better fit than this one; try other starting values")
        for label, report in reports.items():
            value, stderr = report.estimate
            reach = stderr * (self._inference.multiple(level) if self._solved.converged else math.nan)
            if not (carried := report.profile_interval(intervals)) and np.isfinite(reach).any():
                notes.append(f"the interval of '{label}' is from its standard error, and is no profile")
            intervals[label] = carried or (value - reach, value + reach)
        return intervals

    def fit(
        self,
        dataset: Dataset,
        group: Group,
        request: Request,
        formulas: Mapping[str, Formula],
        profile: Profile | None,
        places: dict[str, Array] | None,
    ) -> Fit:
        problem, inference, errors, unknowns = (
            self.problem,
            self._inference,
            self._errors,
            self.problem.unknowns,
        )
        params, residuals = unknowns.point(self.x), problem.residuals(self.x)
        point = dataset.curve.formula.point | params
        reports = {
            label: Report(formula, point, unknowns.names, errors) for label, formula in formulas.items()
        }
        notes = dataset.notes + [f"{label}: {x.failure}" for label, x in reports.items() if x.failure]
        notes += self._solved.notes + self._caveats()
        return Fit(
            params=params,
            stderr=unknowns.point(errors.of_parameters),
            rss=inference.rss,
            dof=inference.dof,
            converged=self._solved.converged,
            derived={label: report.estimate for label, report in reports.items()},
            notes=notes,
            rows=problem.rows.size,
            skipped=group.skipped,
            errors_are_scaled=inference.are_scaled,
            labels=unknowns.labels,
            covariance=errors.correlation * np.outer(errors.of_parameters, errors.of_parameters),
            correlation=errors.correlation,
            residuals=residuals,
            r2=self._r2(residuals),
            aic=inference.aic,
            bic=inference.bic,
            intervals=self._intervals(profile, reports, request.ci, notes) if profile and request.ci else {},
            predictions=self.predicted(places, request.ci) if places else None,
            group=group.label,
        )
