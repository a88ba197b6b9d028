"""`fit`: from a model and data to each group's parameters, errors, intervals and bands."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from revdiff.errors import ArgumentError, Error
from revdiff.fitting.bands import places_for
from revdiff.fitting.dataset import Dataset
from revdiff.fitting.fit_problem import Problem
from revdiff.fitting.inference import Inference
from revdiff.fitting.intervals import profiles
from revdiff.fitting.outcome import Fit, Member, failed
from revdiff.fitting.reports import report_formulas
from revdiff.fitting.request import Progress, Request
from revdiff.fitting.solving import Solved, each_by_itself, together
from revdiff.fitting.unknowns import Bounds
from revdiff.formula import Formula, Wrt
from revdiff.syntax.scope import Scope
from revdiff.workspace import Point, Workspace


class Fitted(NamedTuple):
    """For each group, its fit; and its member, unless it failed."""

    dataset: Dataset
    fits: list[Fit]
    members: list[Member | None]


@np.errstate(all="ignore")
def fit_formula(
    formula: Formula, data: Any, request: Request, scope: Scope, progress: Progress = lambda *_: None
) -> Fitted:
    dataset = Dataset(formula, data, request)
    if request.shared and not dataset.is_grouped:
        raise ArgumentError("--shared needs groups, from --by or from several files")
    reports = report_formulas(request.report, dataset.curve, scope)
    places = places_for(request.predict, dataset.curve.predictors) if request.predict else None
    problems = [group.problem for group in dataset.groups if isinstance(group.problem, Problem)]
    outcomes: list[Solved | Error] = (
        [together(problems, request, progress)]
        if request.shared and problems
        else each_by_itself(problems, request, progress)
    )
    if not dataset.is_grouped and isinstance(outcomes[0], Error):
        raise outcomes[0]
    solved = [(outcome, Inference(outcome)) for outcome in outcomes if isinstance(outcome, Solved)]
    found = profiles(solved, request.ci, progress) if request.ci and solved else [None] * len(solved)
    members = (
        (Member(outcome, inference, number), profile)
        for (outcome, inference), profile in zip(solved, found, strict=True)
        for number in range(len(outcome.ensemble.problems))
    )
    fitted, remaining = Fitted(dataset, [], []), iter(outcomes * (len(problems) if request.shared else 1))
    for group in dataset.groups:
        outcome = group.problem if isinstance(group.problem, Error) else next(remaining)
        if isinstance(outcome, Error):
            fitted.fits.append(failed(dataset, group, outcome.message))
            fitted.members.append(None)
        else:
            member, profile = next(members)
            fitted.fits.append(member.fit(dataset, group, request, reports, profile, places))
            fitted.members.append(member)
    return fitted


def fit(
    model: str,
    data: Any,
    *,
    at: Point | None = None,
    response: str | None = None,
    sigma: str | float | None = None,
    sigma_x: str | float | None = None,
    loss: str = "squares",
    where: str | None = None,
    by: str | Sequence[str] = (),
    shared: str | Sequence[str] = (),
    wrt: Wrt = None,
    bounds: Bounds | None = None,
    report: str | Sequence[str] = (),
    ci: float | None = None,
    predict: Mapping[str, Any] | str | Sequence[str] = (),
    columns: Mapping[str, str | int] | None = None,
    local: bool = False,
    tolerance: float | None = None,
) -> Any:
    """Fits a model to `data`: a mapping of columns, a data frame, a file's path, or a list of paths.

    It gives a `Fit`; or, with `by` or several paths, a dict of them by group. The model's name is the
    response column. In a bare formula the names that are not columns are fitted; under a header, those
    that have a value are. The keywords are the options of `revdiff fit`.

    >>> fit("y = a*x", {"x": [1, 2, 3], "y": [2, 4, 6]}).params
    {'a': 2.0}
    """
    workspace = Workspace(tolerance, at)
    formula = workspace.read_only(model, last_definition=True)
    request = Request(
        response, sigma, sigma_x, loss, where, by, shared, wrt, bounds, report, ci, predict, columns, local
    )
    dataset, fits, _ = fit_formula(formula, data, request, workspace.scope)
    for one in fits:
        one.notes.extend(message for message, _ in formula.definition.notes)
    return {one.group: one for one in fits} if dataset.is_grouped else fits[0]
