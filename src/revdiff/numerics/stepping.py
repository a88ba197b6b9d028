"""Follows the solution of differential equations to a time, a step at a time.

`s` is what lasts from step to step, and `step` is what is known of the one being tried. `accuracy.py` judges
it, `crossings.py` takes it across switches, and `stiffness.py` says when it should be implicit.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial

from revdiff.chain.equation import Failure, Problem
from revdiff.chain.masks import filled
from revdiff.chain.nodes import forward_pass
from revdiff.chain.op import Value
from revdiff.numerics.accuracy import Accuracy
from revdiff.numerics.blocks import EPSILON, Block, State
from revdiff.numerics.crossings import Crossings
from revdiff.numerics.extrapolation import IMPLICIT_EULER, MIDPOINT, extrapolated, implicit_euler, midpoint
from revdiff.numerics.implicit import Jacobian
from revdiff.numerics.shifts import Shifts
from revdiff.numerics.stiffness import Stiffness
from revdiff.numerics.sweeps import magnitudes

_MOST_STEPS, _FEW_STEPS, _MOST_STALLED = 2e6, 400.0, 5000  # The steps are besides one for each time read.
_COLUMNS_A_DIGIT, _TIGHT_COLUMNS = 0.75, 5
_IMPLICIT_ROUNDING = 20.0  # How much more its extrapolation magnifies rounding than the explicit one does.


class Stepper:
    """`s.longest` is the longest step that the highest order should manage. A shorter one, as up to a time
    that is read, takes fewer columns: `lengths` has how far each number of them can go, in proportion.
    """

    def __init__(self, m: Block, problem: Problem, is_hasty: bool) -> None:
        self._m, self._accuracy = m, Accuracy(m, problem, watches_tangents=not is_hasty)
        self._problem = self._accuracy.problem
        self._crossings, self._stiffness = Crossings(m, self._problem), Stiffness(m, problem, is_hasty)
        self._shifts = Shifts(m, problem, self._accuracy.count, is_hasty)
        local = self._accuracy.first_local
        self._columns = min(round(-_COLUMNS_A_DIGIT * math.log10(local)), len(MIDPOINT.parts))
        self._lengths = [
            (local * math.factorial(k) ** 2) ** (1 / (2 * k - 1)) for k in range(self._columns + 1)
        ]

    def unstarted(self) -> State:
        states = [filled(self._m, 0.0, shape) for shape in self._problem.shapes]
        s = State(
            goes_on=True, time=math.nan, states=states, longest=0.0, failure=0.0, steps=0.0, stalled=0.0
        )
        for part in (self._accuracy, self._crossings, self._stiffness, self._shifts):
            part.start(s)
        return s

    def start(self, s: State, args: Sequence[Value]) -> None:
        assert self._problem.start is not None
        vars(s).update(vars(self.unstarted()), time=args[1], states=self._problem.start(self._m, args))
        self._accuracy.start(s)
        self._crossings.start(s)

    def advance(self, s: State, args: Sequence[Value]) -> list[Value]:
        """To the time `args[0]`. It gives the results and the status."""
        m, target = self._m, args[0]
        s.failure = m.select(m.is_finite(target - args[1]), s.failure, float(Failure.NO_TIME))
        s.goes_on, s.steps = m.is_equal(s.failure, 0.0) & (abs(target - s.time) > 0.0), s.steps - 1.0
        self._crossings.look_again(s)
        with m.while_(s):
            self._step(s, args)
            with m.when(self._accuracy.wants_retry(s, m.is_equal(s.time, target)), s):
                tighter = self._accuracy.tighter(s)
                self.start(s, args)
                s.local = tighter
            s.failure = m.select(s.is_lost, float(Failure.INACCURATE), s.failure)
            s.goes_on = m.is_equal(s.failure, 0.0) & m.no(m.is_equal(s.time, target))
        is_inaccurate = m.is_equal(s.failure, 0.0) & m.no(self._accuracy.will_do(s))
        failure = m.select(is_inaccurate, float(Failure.INACCURATE), s.failure)
        spoiler = m.select(m.is_equal(failure, 0.0), -0.0, math.nan)
        return [*(x + spoiler for x in self._crossings.spoiled(s)[: self._accuracy.count]), failure, s.time]

    def _step(self, s: State, args: Sequence[Value]) -> None:
        m, chain = self._m, self._problem.body.chain
        step = self._planned(s, args)
        values = forward_pass(chain, m, [s.time, *s.states, *args])
        # A single point has no weight, so 0/0 at the start does no harm.
        step.rates = [m.finite_or_zero(values[output.number]) for output in chain.outputs]
        step.is_singular = self._crossings.uses_time and m.any(
            [m.is_equal(m.abs(values[x.number]), math.inf) for x in chain.outputs]
        )
        step.sizes = magnitudes(m, chain, values, 1 + len(s.states))
        self._crossings.prepare(s, step, args)
        vars(step).update(vars(self._attempt(s, step, args)))
        step.states, s.spoilers = list(map(m.add, s.states, step.changes)), step.spoilers
        self._accuracy.measure(s, step, args[0])
        self._crossings.check(s, step, args)
        step.is_taken = step.square <= 1.0
        self._resize(s, step)
        self._stiffness.watch(s, step)
        self._shifts.renew(s, step)
        self._accuracy.carry_errors(s, step)
        s.time, s.states = (
            m.select(step.is_taken, step.end, s.time),
            m.choose(step.is_taken, step.states, s.states),
        )
        self._watch_progress(s, step)

    def _planned(self, s: State, args: Sequence[Value]) -> State:
        """The step's `end`, signed `length`, `columns` and their `share`; and how far is `left`."""
        m, stop = self._m, self._crossings.stop(s, args)
        left = abs(stop - s.time)
        # What drives a system may be brief, and leave no trace at first. An odd fraction meets no period.
        s.longest = m.select(
            s.longest > 0.0, s.longest, (1.37e-8 if self._crossings.uses_time else 0.0637) * left
        )
        size = m.select(left <= s.longest, left, m.smaller(s.longest, 0.5 * left))
        size = self._crossings.closing_in(size, left, stop, args)
        signed = m.select(stop < s.time, -size, size)
        end = m.select(size < left, s.time + signed, stop)
        is_stiff = self._stiffness.is_stiff(s)
        # The highest orders magnify rounding the most, so a tight tolerance does without them.
        most = m.select(
            self._accuracy.is_tight(s), float(min(_TIGHT_COLUMNS, self._columns)), float(self._columns)
        )
        unit = 1.0 / m.lookup(self._lengths, most)
        columns = 2.0 + m.total(
            [m.select(size > x * unit * s.longest, 1.0, 0.0) for x in self._lengths[2:-1]]
        )
        columns = m.select(is_stiff, most, m.smaller(columns, most))
        # A step may be shorter than the time can show, as when a state leaves 0.
        length = m.select(m.is_equal(end, s.time), signed, end - s.time)
        return State(
            end=end,
            length=length,
            columns=columns,
            share=unit * m.lookup(self._lengths, columns),
            left=left,
            is_stiff=is_stiff,
        )

    def _rates(
        self, s: State, step: State, args: Sequence[Value], elapsed: Value, changes: Sequence[Value]
    ) -> list[Value]:
        m = self._m
        time = m.select(m.is_equal(elapsed, step.length), step.end, s.time + elapsed)
        inputs = [time, *map(m.add, s.states, changes), *args]
        first, *others = self._problem.body(m, inputs)
        return [m.select(self._crossings.has_switched(step, inputs), math.nan, first), *others]

    def _attempt(self, s: State, step: State, args: Sequence[Value]) -> State:
        """The `changes` and their `errors`. `memories` says for how long each state keeps its rounding."""
        m, rates, size = self._m, partial(self._rates, s, step, args), abs(step.length)
        columns = m.select(m.mask_or(step.is_stiff, step.crosses), 0.0, step.columns)
        found = extrapolated(m, MIDPOINT, columns, midpoint(m, rates, step.rates, step.length), s.states)
        found.memories = [filled(m, size, shape) for shape in self._problem.original.shapes]
        found.stiffness, found.spoilers = math.inf, list(s.spoilers)
        if step.is_stiff is not False:
            with m.when(step.is_stiff & m.no(step.crosses), found):
                jacobian = Jacobian(m, self._problem, s.time, s.states, args)
                rule = implicit_euler(m, rates, jacobian.solver, step.length, s.states)
                implicit = extrapolated(m, IMPLICIT_EULER, float(len(IMPLICIT_EULER.parts)), rule, s.states)
                vars(found).update(vars(implicit), stiffness=size * jacobian.radius)
                found.memories = [
                    _IMPLICIT_ROUNDING * size / (1.0 + abs(size * x)) for x in jacobian.diagonal
                ]
        if step.crosses is not False:
            with m.when(step.crosses, found):
                self._crossings.across(s, step, args, found)
        return found

    def _resize(self, s: State, step: State) -> None:
        m, square = self._m, step.square
        order = m.select(step.is_stiff, float(len(IMPLICIT_EULER.parts)), 2.0 * step.columns - 1.0)
        growth = 0.88 * m.exp(m.ln(square + 1e-60) * (-0.5 / order))
        growth = m.select(growth > 0.1, m.smaller(growth, 10.0), m.select(m.is_nan(square), 0.25, 0.1))
        # An error that is only rounding says nothing of how long a step could be.
        is_rounding = (square < 1e-4) & (square * s.local * s.local < (100 * EPSILON) ** 2)
        growth = m.select(is_rounding, m.larger(growth, 4.0), growth)
        longest = growth * abs(step.length) / step.share
        # A step that was cut short, and did well, says nothing against a longer one.
        longest = m.select(growth > 1.5, m.larger(m.smaller(longest, 10.0 * s.longest), s.longest), longest)
        s.longest = m.select(step.crosses, 16.0 * s.longest, m.larger(longest, 1e-305))

    def _watch_progress(self, s: State, step: State) -> None:
        m, is_stalled = self._m, abs(step.length) <= 1e-10 * abs(s.time) + 1e-300
        s.steps, s.stalled = s.steps + 1.0, m.select(is_stalled, s.stalled + 1.0, 0.0)
        s.is_lost = s.is_lost & m.no(
            is_stalled
        )  # Near a pole every error is magnified, but that is no cause.
        is_endless = s.steps > (_FEW_STEPS if self._problem.is_rough else _MOST_STEPS)
        s.failure = m.select(is_endless, float(Failure.TOO_LONG), s.failure)
        with m.when(s.stalled > _MOST_STALLED, s):
            rises = [
                (abs(x) >= 0.99 * peak) & (abs(rate * s.time) > 1e6 * abs(x)) | (abs(x) > 1e300)
                for x, peak, rate in zip(s.states, s.peaks, step.rates, strict=False)
            ]
            otherwise = Failure.CHATTERS if self._crossings.has_events else Failure.UNDEFINED
            s.failure = m.select(m.any(rises), float(Failure.BLOWS_UP), float(otherwise))
