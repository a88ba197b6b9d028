"""From a least-squares fit to the minimum of another loss, for all groups at once."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from revdiff.data.rows import Array
from revdiff.errors import DomainError
from revdiff.fitting.ensemble import Ensemble
from revdiff.fitting.least_squares import Solution, lengths
from revdiff.fitting.stack import Descent, Stack

HUBER_BEND = 1.345  # In standard deviations. On normal errors it costs 5% of the efficiency.
_MEDIAN_DEVIATION = 0.6744897501960817  # Of a normal error.
_MOST_RESCALINGS = 100
_SOFTENINGS = ((0.1, 0.03), (1e-3, 1e-4), (1e-6, 0.0))  # The last has the true deviance, to a millionth.


class Trial(NamedTuple):
    ensemble: Ensemble
    x: Array


def _descended(trials: Sequence[Trial], steps: int = 100) -> list[Trial]:
    ensembles = [trial.ensemble for trial in trials]
    descent = Descent(Stack([problem for one in ensembles for problem in one.problems]), ensembles[0].index)
    members = np.arange(len(trials) * len(ensembles[0].problems)).reshape(len(trials), -1)
    ends = descent(members, np.array([trial.x for trial in trials]), None, 1e-10, steps, 1e-6)
    return list(map(Trial, ensembles, ends.x))


def _by_poisson(trials: list[Trial]) -> list[Trial]:
    for softness, floor in _SOFTENINGS:
        trials = _descended([Trial(one.changed(softness=softness, floor=floor), x) for one, x in trials])
    return trials


def _by_huber(trials: list[Trial]) -> list[Trial]:
    """Without a sigma, the scale is the residuals' own, by their median. It settles along with the fit."""
    if trials[0].ensemble.problems[0].sigmas is not None:
        return _descended([Trial(one.changed(bend=HUBER_BEND), x) for one, x in trials])
    bent, bends, going = list(trials), np.full(len(trials), np.inf), list(range(len(trials)))
    for _ in range(_MOST_RESCALINGS):
        earlier = bends.copy()
        for i in going:
            plain, x = trials[i].ensemble, bent[i].x
            # The median falls to 0 if half the rows can be met exactly, as few rows or tied ones can.
            median, quartile = np.percentile(abs(plain.weighted_residuals(x)), [50, 75])
            bends[i] = HUBER_BEND * np.fmax(max(median, quartile / 8) / _MEDIAN_DEVIATION, plain.noise)
            bent[i] = Trial(plain.changed(bend=float(bends[i])), x)
        if not (going := np.flatnonzero(abs(bends / earlier - 1) > 1e-8).tolist()):
            break
        for i, trial in zip(going, _descended([bent[i] for i in going], steps=8), strict=True):
            bent[i] = trial
    return bent


_METHODS: dict[str, Callable[[list[Trial]], list[Trial]]] = {
    "squares": _descended,  # With errors in the predictor.
    "poisson": _by_poisson,
    "huber": _by_huber,
}


def under_loss(loss: str, trials: Sequence[Trial], starts: Array | None) -> list[list[Trial]]:
    """For each trial, where it leads. Outliers may have misled least squares, so where `starts` lead too."""
    others = [] if starts is None else [Trial(trial.ensemble, starts) for trial in trials]
    ends = _METHODS[loss]([*trials, *others]) if trials else []
    return [ends[i :: len(trials)] for i in range(len(trials))]


def finished(ends: Sequence[Trial]) -> tuple[Ensemble, Solution, bool]:
    """The lowest at its minimum, and whether that is the first. Huber's losses are compared at one scale."""
    judge = min((end.ensemble for end in ends), key=lambda one: float(one.problems[0].points.bend or 0))
    misfits = np.nan_to_num([lengths(judge.weighted_residuals(end.x)) for end in ends], nan=np.inf)
    ensemble, x = ends[best := int((misfits <= misfits.min() * (1 + 1e-4)).argmax())]
    if solution := ensemble.solved(x):
        return ensemble, solution, not best
    if ensemble.problems[0].points.softness:
        raise DomainError("the model is not above 0 wherever there are counts; change it, or its starts")
    raise DomainError("the model or its slope is not finite on some row; leave that out with --where")
