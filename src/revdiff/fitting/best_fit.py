"""Descends from the starts, judges where that ends, and searches for a better minimum if it is in doubt."""

from __future__ import annotations

import math
import sys
from collections.abc import Callable

import numpy as np
from scipy import linalg

from revdiff.data.rows import Array
from revdiff.fitting.fit_problem import Problem
from revdiff.fitting.least_squares import Solution, lengths, solve
from revdiff.fitting.residuals import Pattern
from revdiff.fitting.search import nearer_the_starts, search, usual_rank
from revdiff.fitting.triangle import by_products, by_reflections

_ROUNDING = 4e-15  # Of a model's value, relative to the data.
_SOLVED = 1e-3  # The usual error of an equation's solution, as a part of its tolerance.
_MANY_ROWS = 20_000
# A fit has converged when a further step would move it by less than this many standard errors.
# The slope does not vanish at a kink, so a model that has one gets more room.
_SMOOTH_TOLERANCE, _KINKED_TOLERANCE = 1e-3, 1.0
# Evaluations for one descent. On many rows a search is cheaper than a long descent, and so comes first.
_PATIENCE, _SHORT_PATIENCE, _ROWS_BEFORE_SEARCH = 3000, 50, 1_000_000
_FAINT = 6.0  # Times the scatter of the residuals.
_FAR = 1e4  # Times the start.


def _triangles(problem: Problem) -> Callable[[Array], Array]:
    """The triangle of [J r] at a point: the quick way on many rows, until that first proves unsafe."""
    is_quick = problem.rows.size > _MANY_ROWS

    def triangle(x: Array) -> Array:
        nonlocal is_quick
        if is_quick and (factor := by_products(problem.blocks(x))) is not None:
            return factor
        factor = by_reflections(problem.blocks(x))
        is_quick = is_quick and not np.isfinite(factor).all()
        return factor

    return triangle


def _rounding_noise(problem: Problem) -> float:
    """The length that the residuals have by rounding alone, or by the errors of equations."""
    weighted = problem.observed if problem.sigmas is None else problem.observed / problem.sigmas
    return max(_ROUNDING, _SOLVED * problem.model.tolerance) * float(
        linalg.norm(weighted, check_finite=False)
    )


class Candidate:
    """Where one descent ended, and what to make of it."""

    def __init__(self, problem: Problem, solution: Solution, noise: float) -> None:
        self.at = at = solution.at
        self.residuals = problem.residuals(at.x)
        self.dof = problem.rows.size - at.rank
        self._noise, self._scatter = noise, at.misfit / math.sqrt(max(self.dof, 1))
        tolerance = _KINKED_TOLERANCE if problem.model.has_kinks else _SMOOTH_TOLERANCE
        is_exact = at.misfit <= 100 * noise
        self.is_settled = is_exact or solution.remaining <= tolerance * self._scatter + noise
        self.is_sliding = self._sliding(problem, is_exact)
        has_effects = is_exact or not at.is_idle.any()
        self.converged = bool(self.is_settled and has_effects and not self.is_sliding.any())
        pattern = None if is_exact else Pattern(problem, self.residuals)
        self.is_in_doubt = not self.converged or bool(pattern and self._is_suspect(problem, pattern))
        self.has_pattern = bool(pattern and pattern.is_plain)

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
        # A peak or a wave that hardly stands out of the noise may be in the wrong place.
        faint = np.flatnonzero(abs(self.at.x) * lengths(self.at.jacobian.T) < _FAINT * self._scatter)
        return pattern.is_suspect or any(position in problem.terms for position in faint)

    def beats(self, other: Candidate) -> bool:
        """It is lower by more than a standard error, or else no higher and the only one to converge."""
        if self.converged and not other.converged:
            return self.at.misfit <= other.at.misfit * (1 + 1e-9) + 100 * self._noise
        return math.hypot(self.at.misfit, self._scatter) + 100 * self._noise < other.at.misfit


def _is_worth_a_search(problem: Problem, first: Candidate | None) -> bool:
    if first is None:
        return True
    return first.is_in_doubt and not (first.converged and problem.is_linear.all())  # That has one minimum.


def best_fit(problem: Problem, local: bool) -> tuple[Candidate, list[str]]:
    """The outcome, and a note if it is not the one that the starts led to."""
    unknowns, noise = problem.unknowns, max(_rounding_noise(problem), sys.float_info.min)

    def descend(start: Array, patience: int) -> Candidate | None:
        solution = solve(_triangles(problem), unknowns, start, noise, patience)
        return Candidate(problem, solution, noise) if solution else None

    hurried = max(_SHORT_PATIENCE, _ROWS_BEFORE_SEARCH // problem.rows.size)
    first = descend(unknowns.start, patience := _PATIENCE if local else min(_PATIENCE, hurried))
    second = None
    if not local and _is_worth_a_search(problem, first):
        found = search(problem, first.at.x if first else unknowns.start)
        second = None if found is None else descend(found, min(patience, 4 * _SHORT_PATIENCE))
    was_cut_short = first and not first.is_settled and patience < _PATIENCE
    if first and was_cut_short and not (second and second.converged and second.beats(first)):
        first = descend(first.at.x, _PATIENCE - patience)
    if second and (first is None or second.beats(first)):
        fate = f"led to rss = {first.at.misfit * first.at.misfit:.6g}" if first else "gave no finite value"
        return second, [f"the starts {fate}, and a search found this better fit; --local turns it off"]
    if first is None:
        raise problem.bad_start()
    if not local and first.converged and (nearer := nearer_the_starts(problem, first.at.x)) is not None:
        same = descend(nearer, _SHORT_PATIENCE)
        if same and same.converged and not first.beats(same):
            return same, []
    return first, []
