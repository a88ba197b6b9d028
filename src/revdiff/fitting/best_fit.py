"""Descends from the starts, judges where that ends, and searches for a better minimum if it is in doubt."""

from __future__ import annotations

import math
from functools import partial

import numpy as np

from revdiff.data.rows import Array
from revdiff.fitting.fit_problem import Problem
from revdiff.fitting.least_squares import Solution, lengths, solve
from revdiff.fitting.residuals import Pattern
from revdiff.fitting.search import nearer_the_starts, search, usual_rank

# A fit has converged when a further step would move it by less than this many standard errors.
# The slope does not vanish at a kink, so a model that has one gets more room.
_SMOOTH_TOLERANCE, _KINKED_TOLERANCE = 1e-3, 1.0
# Evaluations for one descent. On many rows a search is cheaper than a long descent, and so comes first.
PATIENCE, _SHORT_PATIENCE, _ROWS_BEFORE_SEARCH = 3000, 50, 1_000_000
_FAINT = 6.0  # Times the scatter of the residuals.
_FAR = 1e4  # Times the start.


def is_settled(problem: Problem, solution: Solution, scatter: float, noise: float) -> bool:
    tolerance = _KINKED_TOLERANCE if problem.model.has_kinks else _SMOOTH_TOLERANCE
    return solution.at.misfit <= 100 * noise or solution.remaining <= tolerance * scatter + noise


class Candidate:
    """Where one descent ended, and what to make of it. A doubt `is_slight` if chance may be its cause."""

    def __init__(self, problem: Problem, solution: Solution) -> None:
        noise = problem.noise
        self.at = at = solution.at
        self.residuals = problem.residuals(at.x)
        self.dof = problem.rows.size - at.rank
        self._noise, self.scatter = noise, at.misfit / math.sqrt(max(self.dof, 1))
        is_exact = at.misfit <= 100 * noise
        self.is_settled = is_settled(problem, solution, self.scatter, noise)
        self.is_sliding = self._sliding(problem, is_exact)
        has_effects = is_exact or not at.is_idle.any()
        self.converged = bool(self.is_settled and has_effects and not self.is_sliding.any())
        pattern = None if is_exact else Pattern(problem, self.residuals)
        self.is_in_doubt = not self.converged or bool(pattern and self._is_suspect(problem, pattern))
        self.has_pattern = bool(pattern and pattern.is_plain)
        self.is_slight = self.converged and not (
            self.has_pattern or (pattern and pattern.is_flat) or self._has_faint_term(problem)
        )

    def _sliding(self, problem: Problem, is_exact: bool) -> np.ndarray:
        """The unknowns that went down a valley until its slope was lost in rounding.

        There, unknowns that the data can usually tell apart act only together.
        """
        at, identity = self.at, np.eye(len(self.at.x))
        is_sliding: np.ndarray = ~at.is_determined(identity) & ~at.is_idle
        if is_sliding.any() and at.rank + at.is_idle.sum() >= usual_rank(problem):
            is_sliding[:] = False
        if is_exact:  # Nothing is lower, so only an unknown that ran far, and could run further, counts.
            is_loose = (100 * self._noise * lengths(at.spread(identity)) > abs(at.x)) & ~problem.is_linear
            is_far = abs(at.x) > _FAR * np.maximum(abs(problem.unknowns.start), 1.0)
            is_sliding = (is_sliding | is_loose) & is_far
        return is_sliding

    def _is_suspect(self, problem: Problem, pattern: Pattern) -> bool:
        start = problem.unknowns.start
        # Precise data shows a slight pattern under any model. That is no reason to doubt good starts.
        if not pattern.is_visible and (abs(self.at.x - start) <= abs(start) / 2).all():
            return pattern.is_plain
        return pattern.is_suspect or self._has_faint_term(problem)

    def _has_faint_term(self, problem: Problem) -> bool:
        """A peak or a wave that hardly stands out of the noise may be in the wrong place."""
        faint = np.flatnonzero(abs(self.at.x) * lengths(self.at.jacobian.T) < _FAINT * self.scatter)
        return any(position in problem.terms for position in faint)

    def beats(self, other: Candidate) -> bool:
        """It is lower by more than a standard error, or else no higher and the only one to converge."""
        if self.converged and not other.converged:
            return self.at.misfit <= other.at.misfit * (1 + 1e-9) + 100 * self._noise
        return math.hypot(self.at.misfit, self.scatter) + 100 * self._noise < other.at.misfit


def _is_worth_a_search(problem: Problem, first: Candidate | None) -> bool:
    if first is None:
        return True
    return first.is_in_doubt and not (first.converged and problem.is_linear.all())  # That has one minimum.


def _descended(problem: Problem, start: Array, patience: int) -> Candidate | None:
    solution = solve(problem.triangle, problem.unknowns, start, problem.noise, patience)
    return Candidate(problem, solution) if solution else None


def best_fit(problem: Problem, local: bool, reached: Candidate | None = None) -> tuple[Candidate, list[str]]:
    """The outcome, and a note if it is not the one that the starts led to. That may be `reached` already."""
    unknowns, descend = problem.unknowns, partial(_descended, problem)
    hurried = max(_SHORT_PATIENCE, _ROWS_BEFORE_SEARCH // problem.rows.size)
    patience = PATIENCE if local else min(PATIENCE, hurried)
    first = reached or descend(unknowns.start, patience)
    second = None
    if not local and _is_worth_a_search(problem, first):
        found = search(problem, first.at.x if first else unknowns.start)
        second = None if found is None else descend(found, min(patience, 4 * _SHORT_PATIENCE))
    was_cut_short = first and not first.is_settled and patience < PATIENCE
    if first and was_cut_short and not (second and second.converged and second.beats(first)):
        first = descend(first.at.x, PATIENCE - patience)
    if second and (first is None or second.beats(first)):
        if not problem.curve.has_starts:
            return second, []
        fate = f"led to rss = {first.at.misfit * first.at.misfit:.6g}" if first else "gave no finite value"
        return second, [f"the starts {fate}, and a search found this better fit; --local turns it off"]
    if first is None:
        raise problem.bad_start()
    if not local and first.converged and (nearer := nearer_the_starts(problem, first.at.x)) is not None:
        same = descend(nearer, _SHORT_PATIENCE)
        if same and same.converged and not first.beats(same):
            return same, []
    return first, []
