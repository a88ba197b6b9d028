"""Groups that are fitted together, with some unknowns in common. One group by itself is the simplest case."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from revdiff.data.rows import Array
from revdiff.errors import LimitError
from revdiff.fitting.best_fit import PATIENCE
from revdiff.fitting.fit_problem import Problem
from revdiff.fitting.least_squares import Solution, solve
from revdiff.fitting.stack import Descent, Stack
from revdiff.fitting.triangle import by_reflections
from revdiff.fitting.unknowns import MOST_UNKNOWNS

_JOINT_PATIENCE = 30  # The stack's descent comes first, and each of these steps factors all the unknowns.


class Ensemble:
    """`index` has, for each problem, the places of its unknowns in the one vector of `unknowns`."""

    def __init__(self, problems: Sequence[Problem], is_shared: np.ndarray | None = None) -> None:
        self.problems, self.is_shared, self.unknowns = problems, is_shared, problems[0].unknowns
        self.rows = sum(problem.rows.size for problem in problems)
        count = len(self.unknowns.start)
        self.index = np.arange(count * len(problems)).reshape(-1, count)
        if is_shared is not None and problems[1:]:
            self.index[:, is_shared] = self.index[0, is_shared]
            kept, places = np.unique(self.index, return_inverse=True)
            if len(kept) > MOST_UNKNOWNS:
                raise LimitError(
                    f"the groups have {len(kept):,} unknowns, and the limit is {MOST_UNKNOWNS:,}"
                )
            self.index = places.reshape(-1, count)
            self.unknowns = self.unknowns.repeated(kept % count)

    def changed(self, **changes: Any) -> Ensemble:
        return Ensemble([problem.changed(**changes) for problem in self.problems], self.is_shared)

    @cached_property
    def stack(self) -> Stack:
        return Stack(self.problems)

    @property
    def noise(self) -> float:
        return math.hypot(*(problem.noise for problem in self.problems))

    def weighted_residuals(self, x: Array) -> Array:
        return np.concatenate(
            [p.weighted_residuals(x[own]) for p, own in zip(self.problems, self.index, strict=True)]
        )

    def triangle(self, x: Array) -> Array:
        if not self.problems[1:]:
            return self.problems[0].triangle(x)
        groups = np.arange(len(self.problems))
        factors = self.stack.triangles(groups, x[self.index])
        columns = np.zeros((len(x) + 1, *factors.shape[:2]))
        columns[self.index, groups[:, None]], columns[-1] = factors[..., :-1].mT, factors[..., -1]
        return by_reflections([columns.reshape(len(columns), -1)])

    def solved(self, *starts: Array) -> Solution | None:
        """The minimum from the one start; or, for several groups, the lowest from any."""
        if not self.problems[1:]:
            return solve(self.triangle, self.unknowns, starts[0], self.noise, PATIENCE)
        members = np.tile(np.arange(len(self.problems)), (len(starts), 1))
        ends = Descent(self.stack, self.index)(members, np.array(starts), None, 1e-10, 200, 1e-3)
        best = ends.x[(ends.misfit <= ends.misfit.min() * (1 + 1e-6)).argmax()]
        return solve(self.triangle, self.unknowns, best, self.noise, _JOINT_PATIENCE)
