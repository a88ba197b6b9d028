"""Keeps the digits of a stiff solution's slopes in the time.

Such a slope is a tangent that starts as the rate. In a fast transient that is huge, and its rounding would
stay in the slow part that is left. So once the transient is over, the tangent starts again from the rate.
"""

from __future__ import annotations

from revdiff.chain.equation import Problem
from revdiff.chain.masks import filled
from revdiff.chain.op import Mask
from revdiff.numerics.blocks import Block, State

_DAMPED = 100.0  # A step this many times the fastest time scale wipes out the new start's own rounding.


class Shifts:
    """One order is renewed at a time, the lowest first. Then the states `are_fresh` until a step is taken."""

    def __init__(self, m: Block, problem: Problem, count: int, is_hasty: bool) -> None:
        self._m, self._count, orders = m, count, dict[int, int]()
        self._groups: dict[int, list[tuple[int, int]]] = {}
        for place, source in () if is_hasty else sorted(problem.shifts):
            orders[place] = orders.get(source, 0) + 1
            self._groups.setdefault(orders[place], []).append((place, source))

    def start(self, s: State) -> None:
        if self._groups:
            s.are_fresh = False

    def renew(self, s: State, step: State) -> None:
        """In place of taking the step, if that is due."""
        if not self._groups:
            return
        m, is_due = self._m, self._is_calm(s, step)
        s.are_fresh, elapsed = s.are_fresh & m.no(step.is_taken), abs(s.time - s.since)
        for _, pairs in sorted(self._groups.items()):
            sizes = [(abs(s.states[i]), s.peaks[i], s.peaks[source]) for i, source in pairs]
            has_fallen = m.any([(peak > 1e3 * x) & (peak * elapsed > 300.0 * of) for x, peak, of in sizes])
            # At a steady state the rate is only rounding, and the tangent is the better.
            is_renewed = is_due & has_fallen & m.any([x * elapsed > 1e-14 * of for x, _, of in sizes])
            with m.when(is_renewed, s):
                for i, source in pairs:
                    s.states[i], s.peaks[i] = step.rates[source], m.abs(step.rates[source])
                    s.states[self._count + i] = filled(m, 0.0, s.states[i].shape)
            is_due, step.is_taken = is_due & m.no(is_renewed), step.is_taken & m.no(is_renewed)
            s.are_fresh = s.are_fresh | is_renewed

    def _is_calm(self, s: State, step: State) -> Mask:
        is_damped = step.is_stiff & (step.stiffness > _DAMPED) & (step.left > 3.0 * abs(step.length))
        return is_damped & step.is_taken & self._m.no(step.crosses) & self._m.no(s.are_fresh)
