"""Takes the solution of differential equations across its switches, so that no step has one inside it.

A switch in the time alone is found beforehand. An *event* is one in the states: steps that meet it are
rejected, until one is too short to matter. Euler's rule then takes that one across.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import reduce

from revdiff.chain.equation import Problem
from revdiff.chain.nodes import forward_pass
from revdiff.chain.op import Mask, Value
from revdiff.numerics.blocks import EPSILON, Block, State
from revdiff.numerics.places import next_place
from revdiff.numerics.switches import switches_of


class Crossings:
    """The next switch in the time is between `s.stop` and `s.beyond`. The last was at `s.since`.

    A jump that has no slope in some direction makes that one of `s.spoilers` NaN, and the rest go on.
    """

    def __init__(self, m: Block, problem: Problem) -> None:
        self._m, self._problem, self._switches = m, problem, switches_of(problem)
        chain = problem.original.body.chain
        self.uses_time = not chain.dependents(chain.parameters[:1]).isdisjoint(chain.outputs)
        self._events = [switch.mode for switch in self._switches.switches if switch.uses_states]
        self.has_events = bool(self._events)
        self._paths = sorted({path for path, _ in problem.lineage}) if problem.jump else []

    def start(self, s: State) -> None:
        s.since, s.spoilers = s.time, [-0.0] * len(self._paths)
        if self._switches.has_places:
            s.stop = s.beyond = s.time
        if self.has_events:
            s.is_blocked = False

    def look_again(self, s: State) -> None:
        if self._switches.has_places:
            s.beyond = s.time

    def stop(self, s: State, args: Sequence[Value]) -> Value:
        """The furthest that this step may go."""
        m, target = self._m, args[0]
        limit = m.select(s.time * m.sign(target) < 0.0, 0.0, target) if self.uses_time else target
        if not self._switches.has_places:
            return limit
        with m.when(m.is_equal(s.time, s.beyond), s):
            place = next_place(m, self._problem, args, s.time, limit)
            s.stop, s.beyond = place.before, place.after
        return s.stop

    def closing_in(self, size: Value, left: Value, stop: Value, args: Sequence[Value]) -> Value:
        """A narrow peak may be 0 at its very centre, so the steps close in on a landmark."""
        if not self._switches.landmarks:
            return size
        is_far = (left > 1e-7 * (abs(stop) + abs(stop - args[1]))) & (abs(stop - args[0]) > 0.0)
        return self._m.select(is_far, self._m.smaller(size, 0.9 * left), size)

    def prepare(self, s: State, step: State, args: Sequence[Value]) -> None:
        """Says whether the step `crosses`, and notes the `modes` at its start."""
        m, step.crosses, step.modes = self._m, False, self._modes([s.time, *s.states, *args])
        if self.has_events:
            span, size = abs(args[0] - args[1]), abs(step.length)
            are_still = [
                (abs(size * rate) < 1e-13 * peak) | m.is_equal(peak, 0.0) & (size <= 1e-15 * span)
                for rate, peak, _ in zip(step.rates, s.peaks, self._problem.original.lineage, strict=False)
            ]
            is_slight = m.all(are_still) & (size <= 1e-9 * span) | (size <= 4 * EPSILON * abs(s.time))
            step.crosses = s.is_blocked & is_slight
        if self._switches.has_places:
            is_due = m.is_equal(s.time, s.stop)
            step.end, step.length = m.choose(is_due, [s.beyond, s.beyond - s.time], [step.end, step.length])
            step.crosses, s.longest = is_due | step.crosses, m.select(is_due, 0.0, s.longest)

    def across(self, s: State, step: State, args: Sequence[Value], found: State) -> None:
        """Finds the `changes` in the states, with the jumps of their tangents, and the `spoilers`."""
        m, jump = self._m, self._problem.jump
        found.changes = [step.length * rate for rate in step.rates]
        if jump:
            gains = jump(m, [s.time, *s.states, step.end, *map(m.add, s.states, found.changes), *args])
            found.changes = list(map(m.add, found.changes, map(m.finite_or_zero, gains)))
            for (path, _), gain in zip(self._problem.lineage, gains, strict=True):
                found.spoilers[self._paths.index(path)] += 0.0 * m.total([gain])

    def spoiled(self, s: State) -> list[Value]:
        """The states. A tangent is spoiled with any that it is a derivative of."""
        pairs = list(zip(self._paths, s.spoilers, strict=True))
        return [
            reduce(self._m.add, [x for other, x in pairs if set(other) <= set(path)], state)
            for state, (path, _) in zip(s.states, self._problem.lineage, strict=True)
        ]

    def check(self, s: State, step: State, args: Sequence[Value]) -> None:
        """Rejects a step that ends beyond an event."""
        m, s.since = self._m, self._m.select(step.crosses, step.end, s.since)
        if self.has_events:
            has_met = self.has_switched(step, [step.end, *step.states, *args]) & m.no(step.crosses)
            step.square = m.select(has_met, math.nan, step.square)
            s.is_blocked = m.is_nan(step.square)

    def has_switched(self, step: State, inputs: Sequence[Value]) -> Mask:
        """Whether an event lies between the step's start and these inputs of the problem's body."""
        return self._m.any([abs(a - b) > 0.0 for a, b in zip(self._modes(inputs), step.modes, strict=True)])

    def _modes(self, inputs: Sequence[Value]) -> list[Value]:
        if not self.has_events:
            return []
        chain, own, count = (
            self._switches.chain,
            self._problem.original.state_count,
            self._problem.state_count,
        )
        values = forward_pass(
            chain, self._m, [*inputs[: 1 + own], *inputs[1 + count :]][: len(chain.parameters)]
        )
        return [values[mode.number] for mode in self._events]
