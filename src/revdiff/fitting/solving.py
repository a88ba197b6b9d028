"""Takes groups to their best fits: by least squares first, and from there by the loss that was asked for."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from revdiff.data.rows import Array
from revdiff.errors import ArgumentError, DataError, Error, suggestion
from revdiff.fitting.best_fit import Candidate, is_settled
from revdiff.fitting.ensemble import Ensemble
from revdiff.fitting.fit_problem import Problem
from revdiff.fitting.least_squares import Linearized
from revdiff.fitting.neighbours import best_fits
from revdiff.fitting.request import Progress, Request
from revdiff.fitting.residuals import Pattern
from revdiff.fitting.stages import Trial, finished, under_loss

_MOST_SURVEYED = 12


class Solved(NamedTuple):
    """An ensemble at its minimum. `is_sliding` is by unknown, and `has_pattern` by group."""

    ensemble: Ensemble
    at: Linearized
    converged: bool
    is_settled: bool
    is_sliding: np.ndarray
    has_pattern: Sequence[bool]
    notes: list[str]


def _alone(problem: Problem, found: Candidate, notes: list[str]) -> Solved:
    verdict = found.converged, found.is_settled, found.is_sliding
    return Solved(Ensemble([problem]), found.at, *verdict, [found.has_pattern], notes)


def _as_squares(problem: Problem, request: Request) -> Problem:
    """The least-squares problem that is most like the one asked for. The search can take only such a one."""
    if request.loss == "poisson":
        return problem.changed(sigmas=np.sqrt(problem.observed + 1))
    return problem if request.sigma_x is None else problem.changed(x_sigmas=None)


def each_by_itself(problems: Sequence[Problem], request: Request, progress: Progress) -> list[Solved | Error]:
    squares = [_as_squares(problem, request) for problem in problems]
    outcomes: list[Solved | Error] = [
        found if isinstance(found, Error) else _alone(problem, *found)
        for problem, found in zip(squares, best_fits(squares, request.local, progress), strict=True)
    ]
    if request.is_plain:
        return outcomes
    progress(f"fitting by the loss {request.loss}", 0, 0)
    weighted = squares if request.loss == "poisson" else problems
    solved = {i: x for i, x in enumerate(outcomes) if isinstance(x, Solved)}
    trials = [Trial(Ensemble([weighted[i]]), x.at.x) for i, x in solved.items()]
    starts = problems[0].unknowns.start if problems and problems[0].curve.has_starts else None
    for (i, plain), ends in zip(solved.items(), under_loss(request.loss, trials, starts), strict=True):
        try:
            ensemble, solution, is_from_squares = finished(ends)
            notes = [re.sub(r"rss = \S+,", "a poorer fit,", note) for note in plain.notes] * is_from_squares
            outcomes[i] = _alone(ensemble.problems[0], Candidate(ensemble.problems[0], solution), notes)
        except Error as error:
            outcomes[i] = error
    return outcomes


def shared_unknowns(problem: Problem, names: Sequence[str]) -> np.ndarray:
    unknowns = problem.unknowns
    for name in names:
        if name not in unknowns.names:
            hint = suggestion(name, unknowns.names) or f"; those are {', '.join(unknowns.names[:12])}"
            raise ArgumentError(f"'{name}' is to be shared, but is not a fitted parameter{hint}")
    return np.repeat([name in names for name in unknowns.names], unknowns.sizes)


def _joint_starts(ensemble: Ensemble, is_shared: np.ndarray, local: bool, progress: Progress) -> list[Array]:
    """Each group's own fit, with the shared unknowns as in a middling group or in one of a few others."""
    unknowns, index = ensemble.problems[0].unknowns, ensemble.index
    able = [i for i, problem in enumerate(ensemble.problems) if problem.rows.size > len(unknowns.start)]
    if local or not able:
        return [ensemble.unknowns.start]
    outcomes = each_by_itself([ensemble.problems[i] for i in able], Request(), progress)
    own = {i: x.at.x for i, x in zip(able, outcomes, strict=True) if isinstance(x, Solved) and x.converged}
    if not own:
        return [ensemble.unknowns.start]
    middle, starts = np.median(list(own.values()), axis=0), []
    each = np.array([own.get(i, middle) for i in range(len(index))])
    surveyed = list(own.values())[:: math.ceil(len(own) / _MOST_SURVEYED)]
    for points in [np.where(is_shared, x, each) for x in (middle, *surveyed)] + [middle, unknowns.start]:
        starts.append(start := np.empty(len(ensemble.unknowns.start)))
        start[index] = points
    return starts


def together(problems: Sequence[Problem], request: Request, progress: Progress) -> Solved:
    is_shared = shared_unknowns(problems[0], request.shared)
    ensemble = Ensemble([_as_squares(problem, request) for problem in problems], is_shared)
    if ensemble.rows < (count := len(ensemble.unknowns.start)):
        raise DataError(f"cannot fit {count:,} parameters to {ensemble.rows:,} rows")
    starts = _joint_starts(ensemble, is_shared, request.local, progress)
    progress("fitting the groups together", 0, 1)
    if not (found := ensemble.solved(*starts)):
        start = problems[0].unknowns.start
        raise next((p for p in problems if not np.isfinite(p.triangle(start)).all()), problems[0]).bad_start()
    if not request.is_plain:
        weighted = ensemble if request.loss == "poisson" else Ensemble(problems, is_shared)
        ensemble, found, _ = finished(*under_loss(request.loss, [Trial(weighted, found.at.x)], None))
    at, is_exact = found.at, found.at.misfit <= 100 * ensemble.noise
    settled = is_settled(
        problems[0], found, at.misfit / math.sqrt(max(ensemble.rows - at.rank, 1)), ensemble.noise
    )
    is_far = abs(at.x) > 1e4 * np.maximum(np.median(np.abs(starts), axis=0), 1.0)
    is_sliding = ~at.is_determined(np.eye(count)) & ~at.is_idle & is_far.any()
    patterns = [
        not is_exact and Pattern(problem, problem.residuals(at.x[own])).is_plain
        for problem, own in zip(ensemble.problems, ensemble.index, strict=True)
    ]
    converged = bool(settled and (is_exact or not at.is_idle.any()) and not is_sliding.any())
    return Solved(ensemble, at, converged, settled, is_sliding, patterns, [])
