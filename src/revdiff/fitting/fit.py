"""`fit`: least squares with standard errors."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from revdiff.api.evaluation import evaluate_formula
from revdiff.chain.op import Value
from revdiff.data.columns import listing
from revdiff.data.expressions import Expression
from revdiff.data.rows import Array
from revdiff.data.rowwise import at_point
from revdiff.errors import ArgumentError, DomainError
from revdiff.fitting.best_fit import Candidate, best_fit
from revdiff.fitting.fit_problem import Problem
from revdiff.fitting.least_squares import Linearized, lengths
from revdiff.fitting.unknowns import Bounds
from revdiff.formula import Formula, Wrt
from revdiff.workspace import Workspace


class Estimate(NamedTuple):
    value: Value
    stderr: Value


@dataclass(frozen=True)
class Fit:
    """`covariance` and `correlation` have a row for each of `labels`, the parameters' elements.

    `rss` is the sum of the squared residuals, each over its sigma if there is one. Without a sigma,
    `errors_are_scaled` by rss/dof. A parameter that the data cannot determine has an infinite error.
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


def digits_for(value: float, error: float, fewest: int) -> int:
    """Enough significant digits of a value to reach the second digit of its error, up to a double's 15."""
    if not 0 < error < abs(value) < math.inf:
        return fewest
    return min(15, max(fewest, math.floor(math.log10(abs(value))) - math.floor(math.log10(error)) + 2))


class _Errors:
    """Standard errors at the solution, of the parameters and of any function of them."""

    def __init__(self, problem: Problem, at: Linearized, dof: int) -> None:
        self._at = at
        self.scatter = 1.0
        if problem.sigmas is None:
            self.scatter = at.misfit / math.sqrt(dof) if dof else math.nan
        identity = np.eye(len(at.x))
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
        return np.where(at.is_determined(gradients), self.scatter * lengths(at.spread(gradients)), math.inf)

    def estimate(self, formula: Formula, wrt: list[str]) -> Estimate:
        result = evaluate_formula(formula, wrt=wrt)
        shape = np.shape(result.value)
        error = self.of(np.concatenate([np.reshape(g, (*shape, -1)) for g in result.grad.values()], axis=-1))
        return Estimate(result.value, error if shape else float(error))


def _caveats(problem: Problem, outcome: Candidate, errors: _Errors) -> list[str]:
    at, labels = outcome.at, np.array(problem.unknowns.labels)
    notes = [f"{fact}, so the errors are only a guide" for fact in problem.unknowns.at_bounds(at.x)]
    if idle := labels[at.is_idle].tolist():
        notes.append(f"the model does not change with {listing(idle)} here; check it, or start elsewhere")
    if sliding := labels[outcome.is_sliding].tolist():
        notes.append(
            f"{listing(sliding)} slid along a valley with no lowest point in sight; "
            "the data may call for a simpler model, or give --bounds"
        )
    elif tangled := labels[~errors.is_known & ~at.is_idle].tolist():
        notes.append(
            f"the data cannot tell {listing(tangled)} apart; hold one fixed by leaving it out of --wrt"
        )
    if not outcome.is_settled and not sliding:
        notes.append("the sum of squares was still falling; try other starting values, or --bounds")
    if outcome.has_pattern:
        notes.append("the residuals follow a pattern and are not noise; check the model with --plot")
    if math.isnan(errors.scatter):
        notes.append("with no more rows than parameters, errors can come only from --sigma")
    return notes


@np.errstate(all="ignore")
def fit_problem(problem: Problem, report: str | Sequence[str] = (), local: bool = False) -> Fit:
    unknowns, point, notes = problem.unknowns, problem.formula.point, list(problem.notes)
    texts: Sequence[Any] = report if isinstance(report, list | tuple) else [report]
    reports = [Expression(text, "report", may_have_label=True) for text in texts]
    labels = {report.label for report in reports if report.names != [report.label]} - set(point)
    if chained := [name for report in reports for name in report.free_names if name in labels]:
        raise ArgumentError(f"a report may use only parameters, and '{chained[0]}' is a report; write it out")
    formulas = {report.label: report.formula(list(point)) for report in reports}
    if len(formulas.keys() - set(unknowns.names)) < len(reports):
        raise ArgumentError("each report needs a name of its own, as in half = tau*ln(2)")

    outcome, search_notes = best_fit(problem, local)
    at = outcome.at
    params, errors = unknowns.point(at.x), _Errors(problem, at, outcome.dof)

    derived = {}
    for label, formula in formulas.items():
        try:
            derived[label] = errors.estimate(at_point(formula, point | params), unknowns.names)
        except DomainError as error:  # It must not cost the user the fit.
            derived[label] = Estimate(math.nan, math.nan)
            notes.append(f"{label}: {error.message}")

    return Fit(
        params=params,
        stderr=unknowns.point(errors.of_parameters),
        rss=at.misfit * at.misfit,
        dof=outcome.dof,
        converged=outcome.converged,
        derived=derived,
        notes=notes + search_notes + _caveats(problem, outcome, errors),
        rows=problem.rows.size,
        skipped=problem.skipped,
        errors_are_scaled=problem.sigmas is None,
        labels=unknowns.labels,
        covariance=errors.correlation * np.outer(errors.of_parameters, errors.of_parameters),
        correlation=errors.correlation,
        residuals=outcome.residuals,
    )


def fit(
    model: str,
    data: Any,
    *,
    response: str | None = None,
    sigma: str | float | None = None,
    where: str | None = None,
    wrt: Wrt = None,
    bounds: Bounds | None = None,
    report: str | Sequence[str] = (),
    columns: Mapping[str, str | int] | None = None,
    local: bool = False,
    tolerance: float | None = None,
) -> Fit:
    """Fits the parameters that have a value to `data`: a mapping of columns, a data frame or a file's path.

    The model's name is the response column, and its parameters without a value are columns too.
    `response`, `sigma` and `where` are expressions of columns; each `report` is one of the parameters.
    The values are hints: if they lead to a doubtful fit, it searches from others, unless it is `local`.

    >>> fit("y(x, a=1): a*x", {"x": [1, 2, 3], "y": [2, 4, 6]}).params
    {'a': 2.0}
    """
    formula = Workspace(tolerance).read_all(model, last_definition=True)
    problem = Problem(
        formula, data, response=response, sigma=sigma, where=where, wrt=wrt, bounds=bounds, columns=columns
    )
    return fit_problem(problem, report, local)
