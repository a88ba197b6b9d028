"""The best fits of many groups. They descend together, and one group's minimum is a start for the others."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeAlias

import numpy as np

from revdiff.data.rows import Array
from revdiff.errors import Error
from revdiff.fitting.best_fit import Candidate, best_fit
from revdiff.fitting.fit_problem import Problem
from revdiff.fitting.least_squares import solve
from revdiff.fitting.request import Progress
from revdiff.fitting.stack import Descent, Stack

Found: TypeAlias = tuple[Candidate, list[str]] | Error

_FEWEST_STACKED, _STEPS, _MOST_VAIN_SEEDS = 4, 40, 3
_BORROWED = "the starts did not lead to this fit, but another group's did; --local turns that off"


class _Crowd:
    """`reached` has the lowest converged end of each group so far, or None."""

    def __init__(self, problems: Sequence[Problem]) -> None:
        self._problems, unknowns = problems, problems[0].unknowns
        self._descent = Descent(Stack(problems), np.arange(len(unknowns.start))[None])
        self._ends = np.tile(unknowns.start, (len(problems), 1))
        self._misfits = np.full(len(problems), np.inf)
        self.reached: list[Candidate | None] = [None] * len(problems)
        self.is_borrowed = np.zeros(len(problems), bool)
        if problems[0].model.tolerance and not problems[0].curve.has_starts:
            return  # Far from its data an equation is slow to solve, so the first group goes ahead alone.
        everyone = np.arange(len(problems))
        self._move(everyone, unknowns.start)
        self.is_borrowed[self._move(everyone, np.median(self._ends, axis=0))] = True
        self._judge(everyone)

    def _move(self, members: np.ndarray, start: Array) -> np.ndarray:
        """It gives those that this start takes lower."""
        ends = self._descent(members[:, None], np.tile(start, (len(members), 1)), None, 1e-4, _STEPS, 1e-3)
        is_lower = ends.misfit < 0.999 * self._misfits[members]
        moved: np.ndarray = members[is_lower]
        self._ends[moved], self._misfits[moved] = ends.x[is_lower], ends.misfit[is_lower]
        return moved

    def _judge(self, members: np.ndarray) -> None:
        """A slight pattern is no ground for a search if most groups have none, and it fits as they do."""
        ends = self._descent(members[:, None], self._ends[members], None, 1e-12, _STEPS, 1e-6)
        for member, x in zip(members, ends.x, strict=True):
            problem = self._problems[member]
            solution = solve(problem.triangle, problem.unknowns, x, problem.noise, patience=0)
            # Where some unknown is not fixed, a verdict costs as much as a fit, and is seldom good.
            found = Candidate(problem, solution) if solution and solution.at.rank == len(x) else None
            self.reached[member] = found if found and found.converged else None
        scatters = [x.scatter for x in self.reached if x and not x.is_in_doubt]
        usual = np.median(scatters) if 2 * len(scatters) > len(self.reached) else 0.0
        for one in self.reached:
            if one and one.is_slight and one.scatter < 2 * usual:
                one.is_in_doubt = False

    def doubted(self, first: int) -> list[int]:
        return [i for i, x in enumerate(self.reached) if i >= first and (not x or x.is_in_doubt)]

    def follow(self, member: int, x: Array) -> bool:
        """Starts the doubtful groups after this one at its minimum, and says whether that helps any."""
        doubted = self.doubted(member + 1)
        if doubted and (moved := self._move(np.array(doubted), x)).size:
            self.is_borrowed[moved] = True
            self._judge(moved)
        return len(self.doubted(member + 1)) < len(doubted)


def best_fits(problems: Sequence[Problem], local: bool, progress: Progress) -> list[Found]:
    crowd = _Crowd(problems) if len(problems) >= _FEWEST_STACKED and not local else None
    outcomes, vain_seeds = list[Found](), 0
    for member, problem in enumerate(problems):
        progress("fitting", member, len(problems))
        reached = crowd.reached[member] if crowd else None
        try:
            found, notes = best_fit(problem, local, reached)
        except Error as error:
            outcomes.append(error)
            continue
        if crowd and found is reached:
            notes += [_BORROWED] * bool(crowd.is_borrowed[member] and problem.curve.has_starts)
        elif crowd and found.converged and not found.is_in_doubt and vain_seeds < _MOST_VAIN_SEEDS:
            vain_seeds += not crowd.follow(member, found.at.x)
        outcomes.append((found, notes))
    return outcomes
