"""Takes groups to their best fits: by least squares first, and from there by the loss that was asked for."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from revdiff.data.rows import Array
from revdiff.errors import ArgumentError, DataError, DomainError, Error, suggestion
from revdiff.fitting.best_fit import Candidate, best_fit, descended, is_settled
from revdiff.fitting.ensemble import Ensemble
from revdiff.fitting.fit_problem import Problem
from revdiff.fitting.least_squares import Linearized, Solution
from revdiff.fitting.request import Progress, Request
from revdiff.fitting.residuals import Pattern
from revdiff.fitting.stack import Descent, Stack

HUBER_BEND = 1.345  # In standard deviations. On normal errors it costs 5% of the efficiency.
_MEDIAN_DEVIATION = 0.6744897501960817  # Of a normal error.
_MOST_RESCALINGS = 100
SOFTNESS = 1e-6
_FEWEST_STACKED, _MOST_SURVEYED = 4, 12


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


def _by_poisson(ensemble: Ensemble, x: Array) -> tuple[Ensemble, Solution | None]:
    found = None
    for softness, floor in ((0.1, 0.03), (1e-3, 1e-4), (SOFTNESS, 0.0)):
        ensemble = ensemble.changed(softness=softness, floor=floor)
        found = ensemble.solved(found.at.x if found else x)
    return ensemble, found


def _by_huber(ensemble: Ensemble, x: Array) -> tuple[Ensemble, Solution | None]:
    """Without a sigma, the scale is the residuals' own, by their median. It settles along with the fit."""
    if ensemble.problems[0].sigmas is not None:
        return (bent := ensemble.changed(bend=HUBER_BEND)), bent.solved(x)
    bent, found, bend = ensemble, None, math.inf
    for _ in range(_MOST_RESCALINGS):
        scale = float(np.median(abs(ensemble.weighted_residuals(x)))) / _MEDIAN_DEVIATION
        if not abs((new := HUBER_BEND * max(scale, ensemble.noise)) / bend - 1) > 1e-9:
            break
        bent = ensemble.changed(bend=(bend := new))
        if not (found := bent.solved(x)):
            break
        x = found.at.x
    return bent, found


def _by_loss(
    ensemble: Ensemble, starts: Sequence[Array], request: Request
) -> tuple[Ensemble, Solution, bool]:
    """The best from any of the starts, and whether that is from the first."""
    method = {"poisson": _by_poisson, "huber": _by_huber}.get(request.loss, lambda e, x: (e, e.solved(x)))
    ends = [(under, found, x is starts[0]) for x in starts for under, found in [method(ensemble, x)] if found]
    if not ends:
        raise DomainError(
            "the model is not above 0 wherever there are counts; change it, or its starts"
            if request.loss == "poisson"
            else "the model or its slope is not finite on some row; leave that out with --where"
        )
    # Huber's losses are compared at one scale, the least.
    judge = min((under for under, _, _ in ends), key=lambda under: float(under.problems[0].points.bend or 0))
    misfits = np.nan_to_num(
        [np.hypot.reduce(judge.weighted_residuals(x.at.x)) for _, x, _ in ends], nan=np.inf
    )
    return ends[int((misfits <= misfits.min() * (1 + 1e-4)).argmax())]


def _stacked(problems: Sequence[Problem]) -> list[Candidate | None]:
    """Where all go at once: from the starts, and again from the middle of where that leads.

    A slight pattern is no ground for a search if most groups have none, and this one fits as well as they do.
    """
    unknowns, count = problems[0].unknowns, len(problems)
    descent = Descent(Stack(problems), np.arange(len(unknowns.start))[None])
    members, none = np.arange(count)[:, None], np.full(count, -1)
    first = descent(members, np.tile(unknowns.start, (count, 1)), none, 1e-4, 40, 1e-3)
    second = descent(members, np.tile(np.median(first.x, axis=0), (count, 1)), none, 1e-4, 40, 1e-3)
    nearer = np.where((second.misfit < 0.999 * first.misfit)[:, None], second.x, first.x)
    ends = descent(members, nearer, none, 1e-12, 40, 1e-6)
    found = [descended(problem, x, patience=0) for problem, x in zip(problems, ends.x, strict=True)]
    if 2 * len(scatters := [x.scatter for x in found if x and not x.is_in_doubt]) > count:
        for one in found:
            if one and one.is_slight and one.scatter < 2 * np.median(scatters):
                one.is_in_doubt = False
    return [one if one and one.converged else None for one in found]


def each_by_itself(problems: Sequence[Problem], request: Request, progress: Progress) -> list[Solved | Error]:
    squares = [_as_squares(problem, request) for problem in problems]
    is_stacked = len(problems) >= _FEWEST_STACKED and not request.local
    outcomes: list[Solved | Error] = []
    for problem, plain, reached in zip(
        problems, squares, _stacked(squares) if is_stacked else [None] * len(squares), strict=True
    ):
        progress("fitting", len(outcomes), len(problems))
        try:
            found, notes = best_fit(plain, request.local, reached)
            if not request.is_plain:
                plain = plain if request.loss == "poisson" else problem
                under, solution, is_kept = _by_loss(
                    Ensemble([plain]), [found.at.x, plain.unknowns.start], request
                )
                plain = under.problems[0]
                found, notes = (
                    Candidate(plain, solution),
                    [re.sub(r"rss = \S+,", "a poorer fit,", x) for x in notes] * is_kept,
                )
            outcomes.append(_alone(plain, found, notes))
        except Error as error:
            outcomes.append(error)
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
        ensemble, found, _ = _by_loss(weighted, [found.at.x], request)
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
