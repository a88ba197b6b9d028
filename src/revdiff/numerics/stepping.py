"""Follows the solution of differential equations to a time: the step, its order, switches and stiffness.

Each state is held to its own relative accuracy, down to its rounding, so units do not matter. One more
tangent carries each step's error forward, as the equations would magnify it. If that estimate of the whole
error is too large at the end, the solution starts again with shorter steps.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import groupby
from operator import itemgetter

from revdiff.chain.equation import Failure, Problem
from revdiff.chain.masks import filled
from revdiff.chain.nodes import forward_pass
from revdiff.chain.op import Mask, Value
from revdiff.numerics.blocks import EPSILON, Block, State
from revdiff.numerics.extrapolation import IMPLICIT_EULER, MIDPOINT, extrapolated, implicit_euler, midpoint
from revdiff.numerics.stiff import Jacobian
from revdiff.numerics.sweeps import magnitudes
from revdiff.numerics.switches import next_place, state_modes, switches_of
from revdiff.numerics.tangents import Motion, extended

_FIRST_MARGIN, _TIGHTENING, _TIGHTEST = 0.001, 0.001, 1e-15  # Of a step's tolerance.
_CAUTION = 0.03  # Errors of both signs may cancel in the estimate of the whole, and not in the truth.
_STIFF_ROOM = 20.0  # An implicit step's estimate is much the more cautious.
_UNDERFLOW = 1e-290
_MOST_STEPS, _FEW_STEPS, _MOST_STALLED = 2e6, 400.0, 5000  # The steps are besides one for each time read.
_ROUNDINGS = 24.0  # That a step's error may hold, since extrapolation magnifies them.
_COLUMNS_A_DIGIT = 0.75
_SUSPICIOUS_STEPS, _STIFF_GAIN = 8.0, 3.0


class Stepper:
    """`s.states` ends with the estimated errors of the first few. `s.reach` is the length over which
    the solution changes; times a factor for each order, it gives the longest step.
    """

    def __init__(self, m: Block, problem: Problem, is_hasty: bool) -> None:
        self.m, self.is_hasty, self.tolerance = m, is_hasty, problem.tolerance
        self.count, self.own = len(problem.lineage), len(problem.original.lineage)
        # A hasty solution trusts its tangents as far as it does the states.
        self.watched = self.own if is_hasty else self.count
        groups = groupby(problem.lineage[: self.watched], key=itemgetter(0))
        active = [[origin for _, origin in group] for _, group in groups]
        self.problem, _ = extended(problem, [lambda *_: Motion({})] * len(active), False, active=active)
        chain = problem.original.body.chain
        self.uses_time = not chain.dependents(chain.parameters[:1]).isdisjoint(chain.outputs)
        self.switches = switches_of(problem)
        self.has_events = any(switch.uses_states for switch in self.switches.switches)
        local = self.first_local = max(_FIRST_MARGIN * self.tolerance, _TIGHTEST)
        self.columns = min(round(-_COLUMNS_A_DIGIT * math.log10(local)), len(MIDPOINT.parts))
        self.factors = [
            (local * math.factorial(k) ** 2) ** (1 / (2 * k - 1)) for k in range(self.columns + 1)
        ]

    def unstarted(self) -> State:
        zeros = [filled(self.m, 0.0, shape) for shape in self.problem.shapes]
        s = State(
            goes_on=True, time=math.nan, states=zeros, peaks=zeros[: self.watched], reach=0.0, failure=0.0
        )
        vars(s).update(since=0.0, local=0.0, steps=0.0, stalled=0.0, suspicion=0.0, is_lost=False, excess=0.0)
        vars(s).update({} if self.is_hasty else {"explicit_step": 0.0, "patience": 0.0})
        vars(s).update({"stop": 0.0, "beyond": 0.0} if self.switches.has_places else {})
        vars(s).update({"is_blocked": False} if self.has_events else {})
        return s

    def start(self, s: State, args: Sequence[Value], local: Value | None = None) -> None:
        assert self.problem.start is not None
        local = self.first_local if local is None else local
        vars(s).update(
            vars(self.unstarted()),
            time=args[1],
            since=args[1],
            states=self.problem.start(self.m, args),
            local=local,
        )
        s.peaks = [self.m.abs(x) for x in s.states[: self.watched]]

    def advance(self, s: State, args: Sequence[Value]) -> list[Value]:
        """To the time `args[0]`. It gives the results and the status."""
        m, target = self.m, args[0]
        s.failure = m.select(m.is_finite(target - args[1]), s.failure, float(Failure.UNDEFINED))
        s.goes_on, s.steps = m.is_equal(s.failure, 0.0) & (abs(target - s.time) > 0.0), s.steps - 1.0
        if self.switches.has_places:
            s.beyond = s.time
        with m.while_(s):
            self._step(s, args)
            has_arrived = m.is_equal(s.time, target)
            with m.when((has_arrived & (s.excess > 1.0) | s.is_lost) & (s.local > _TIGHTEST), s):
                self.start(s, args, m.larger(m.larger(_TIGHTENING, 0.1 / s.excess) * s.local, _TIGHTEST))
                if self.switches.has_places:
                    s.beyond = s.time
            s.failure = m.select(s.is_lost, float(Failure.INACCURATE), s.failure)
            s.goes_on = m.is_equal(s.failure, 0.0) & m.no(m.is_equal(s.time, target))
        # At its best effort, a state that has died away need only be right beside its peak.
        errors = s.states[self.count :]
        is_close = m.all(
            [abs(e) <= 0.1 * self.tolerance * peak for e, peak in zip(errors, s.peaks, strict=True)]
        )
        failure = m.select(m.is_equal(s.failure, 0.0) & m.no(is_close), float(Failure.INACCURATE), s.failure)
        spoiler = m.select(m.is_equal(failure, 0.0), -0.0, math.nan)
        return [*(x + spoiler for x in s.states[: self.count]), failure, s.time]

    def _rates(
        self, time: Value, states: Sequence[Value], args: Sequence[Value], modes: Sequence[Value]
    ) -> list[Value]:
        """NaN beyond a switch in the states, which rejects the step."""
        rates = self.problem.body(self.m, [time, *states, *args])
        if modes:
            rates[0] = self.m.select(self._has_switched(time, states, args, modes), math.nan, rates[0])
        return rates

    def _modes(self, time: Value, states: Sequence[Value], args: Sequence[Value]) -> list[Value]:
        inputs = [time, *states[: self.own], *args][: len(self.switches.chain.parameters)]
        return state_modes(self.m, self.problem, inputs)

    def _has_switched(
        self, time: Value, states: Sequence[Value], args: Sequence[Value], modes: Sequence[Value]
    ) -> Mask:
        return self.m.any(
            [abs(a - b) > 0.0 for a, b in zip(self._modes(time, states, args), modes, strict=True)]
        )

    def _stop(self, s: State, args: Sequence[Value]) -> Value:
        """The furthest that this step may go. From a switch, the next goes on to `s.beyond`."""
        m, target = self.m, args[0]
        limit = m.select(s.time * m.sign(target) < 0.0, 0.0, target) if self.uses_time else target
        if not self.switches.has_places:
            return limit
        with m.when(m.is_equal(s.time, s.beyond), s):
            place = next_place(m, self.problem, args, s.time, limit)
            s.stop, s.beyond = place.before, place.after
        return s.stop

    def _length(self, s: State, args: Sequence[Value], stop: Value) -> tuple[Value, Value, Value]:
        """The end of the step to try, its signed length, and the number of columns that it needs."""
        m, left = self.m, abs(stop - s.time)
        # What drives a system may be brief, and leave no trace at first. An odd fraction meets no period.
        s.reach = m.select(s.reach > 0.0, s.reach, (1.37e-8 if self.uses_time else 0.0637) * left)
        longest = self.factors[-1] * s.reach
        size = m.select(left <= longest, left, m.smaller(longest, 0.5 * left))
        if self.switches.landmarks:  # A narrow peak may be 0 at its very centre, so the steps close in on it.
            is_far = left > 1e-7 * (abs(stop) + abs(stop - args[1]))
            size = m.select(is_far & (abs(stop - args[0]) > 0.0), m.smaller(size, 0.9 * left), size)
        signed = m.select(stop < s.time, -size, size)
        end = m.select(size < left, s.time + signed, stop)
        columns = 2.0 + m.total([m.select(size > x * s.reach, 1.0, 0.0) for x in self.factors[2:-1]])
        # A step may be shorter than the time can show, as when a state leaves 0.
        return end, m.select(m.is_equal(end, s.time), signed, end - s.time), columns

    def _step(self, s: State, args: Sequence[Value]) -> None:
        m, chain, time, states = self.m, self.problem.body.chain, s.time, s.states
        stop = self._stop(s, args)
        end, step, columns = self._length(s, args, stop)
        values, modes = forward_pass(chain, m, [time, *states, *args]), self._modes(time, states, args)
        # A single point has no weight, so 0/0 at the start does no harm.
        first_rates = [m.finite_or_zero(values[output.number]) for output in chain.outputs]
        sizes = magnitudes(m, chain, values, 1 + len(states))
        crosses, end, step = self._crossing(s, args, first_rates, end, step)

        def rates(elapsed: Value, changes: Sequence[Value]) -> list[Value]:
            now = m.select(m.is_equal(elapsed, step), end, time + elapsed) if self.uses_time else time
            return self._rates(now, list(map(m.add, states, changes)), args, modes)

        is_stiff = False if self.is_hasty else s.explicit_step > 0.0
        rule = midpoint(m, rates, first_rates, step)
        trial = extrapolated(m, MIDPOINT, m.select(m.mask_or(is_stiff, crosses), 0.0, columns), rule, states)
        trial.spans = [abs(step) + filled(m, 0.0, shape) for shape in self.problem.shapes[: self.own]]
        trial.stiffness = math.inf
        if not self.is_hasty:
            with m.when(is_stiff & m.no(crosses), trial):
                jacobian = Jacobian(m, self.problem, time, states, args)
                rule = implicit_euler(m, rates, jacobian.solver, step, states)
                vars(trial).update(
                    vars(extrapolated(m, IMPLICIT_EULER, float(len(IMPLICIT_EULER.parts)), rule, states))
                )
                trial.stiffness = abs(step) * jacobian.radius
                # A stiff state forgets its rounding errors in less than a step.
                trial.spans = [20.0 * abs(step) / (1.0 + abs(step * x)) for x in jacobian.diagonal]
        if crosses is not False:
            with m.when(crosses, trial):
                trial.changes = self._across(time, states, end, [step * x for x in first_rates], args)
        news = list(map(m.add, states, trial.changes))
        noises = [
            _ROUNDINGS * EPSILON * trial.spans[origin] * m.finite_or_zero(size) + _UNDERFLOW
            for size, (_, origin) in zip(sizes[: self.count], self.problem.lineage, strict=False)
        ]
        scales = self._allowed(s, args[0], end, news, noises, m.select(is_stiff, _STIFF_ROOM, 1.0) * s.local)
        scales += [scale + 0.01 * abs(e) for scale, e in zip(scales, states[self.count :], strict=False)]
        weights = [1.0 / scale for scale in scales]
        # Only a NaN in the solution itself spoils a step.
        errors = trial.errors[: self.count] + list(map(m.finite_or_zero, trial.errors[self.count :]))
        square = m.total([m.pow(e * w, 2.0) for e, w in zip(errors, weights, strict=True)]) + 0.0 * m.total(
            news[: self.count]
        )
        if modes:
            square = m.select(self._has_switched(end, news, args, modes) & m.no(crosses), math.nan, square)
            s.is_blocked = m.is_nan(square)
        is_taken = square <= 1.0
        bends = [
            (x - step * rate) * w
            for x, rate, w in zip(trial.changes[: self.count], first_rates, weights, strict=False)
        ]
        self._resize(s, step, m.select(is_stiff, float(self.columns), columns), is_stiff, square, crosses)
        self._watch_stiffness(
            s, step, stop, is_taken & m.no(crosses), m.total([x * x for x in bends]), trial.stiffness
        )
        self._keep(s, is_taken, end, news, trial.errors, noises, first_rates)
        self._watch_progress(s, step, first_rates)
        s.since = m.select(crosses, end, s.since)

    def _allowed(
        self,
        s: State,
        target: Value,
        end: Value,
        news: Sequence[Value],
        noises: Sequence[Value],
        local: Value,
    ) -> list[Value]:
        """The error that a step may make in each state.

        One that has just left 0 and grows as a high power of the time will soon dwarf its early errors, and
        could never meet a relative tolerance. So early on it gets more room, though less at a second try.
        """
        m, age, retried = self.m, abs(end - s.since), s.local / self.first_local
        youth = 1e-3 * abs(target - s.since) * m.pow(retried, 4.0) / age
        room = m.larger(local + 1e-12, local * m.pow(youth, 3.0))
        cubed = m.pow(abs(s.time - s.since) / age, 3.0)
        from_zero, growing = m.smaller(room, 2.0), m.smaller(room, 1e-3)
        scales = []
        for old, new, noise in zip(map(abs, s.states), map(abs, news), noises, strict=False):
            share = m.select(old > 0.0, m.select(old < cubed * new, growing, local), from_zero)
            scales.append(share * m.larger(old, new) + noise)
        return scales

    def _crossing(
        self, s: State, args: Sequence[Value], rates: Sequence[Value], end: Value, step: Value
    ) -> tuple[Mask, Value, Value]:
        """Whether the step is so short that Euler's rule takes it, across a switch."""
        m, crosses = self.m, False
        if self.has_events:
            span, size = abs(args[0] - args[1]), abs(step)
            is_slight = m.all(
                [
                    (abs(step * rate) < 1e-13 * peak) | m.is_equal(peak, 0.0) & (size <= 1e-15 * span)
                    for rate, peak in zip(rates[: self.own], s.peaks, strict=False)
                ]
            )
            crosses = s.is_blocked & (is_slight & (size <= 1e-9 * span) | (size <= 4 * EPSILON * abs(s.time)))
        if self.switches.has_places:
            is_due = m.is_equal(s.time, s.stop)
            end, step = m.choose(is_due, [s.beyond, s.beyond - s.time], [end, step])
            s.reach = m.select(is_due, 0.0, s.reach)
            return is_due | crosses, end, step
        return crosses, end, step

    def _across(
        self, time: Value, states: Sequence[Value], end: Value, changes: list[Value], args: Sequence[Value]
    ) -> list[Value]:
        if self.problem.jump is None:
            return changes
        gains = self.problem.jump(self.m, [time, *states, end, *map(self.m.add, states, changes), *args])
        return list(map(self.m.add, changes, gains))

    def _resize(
        self, s: State, step: Value, columns: Value, is_stiff: Mask, square: Value, crosses: Mask
    ) -> None:
        m = self.m
        order = m.select(is_stiff, float(len(IMPLICIT_EULER.parts)), 2.0 * columns - 1.0)
        growth = 0.88 * m.exp(m.ln(square + 1e-60) * (-0.5 / order))
        growth = m.select(growth > 0.1, m.smaller(growth, 10.0), m.select(m.is_nan(square), 0.25, 0.1))
        # An error that is only rounding says nothing of how long a step could be.
        is_rounding = (square < 1e-4) & (square * s.local * s.local < (100 * EPSILON) ** 2)
        growth = m.select(is_rounding, m.larger(growth, 4.0), growth)
        reach = growth * abs(step) / m.lookup(self.factors, columns)
        # A step that was cut short, and did well, says nothing against a longer one.
        reach = m.select(growth > 1.5, m.larger(m.smaller(reach, 10.0 * s.reach), s.reach), reach)
        s.reach = m.select(crosses, 16.0 * s.reach, m.larger(reach, 1e-305))

    def _watch_stiffness(
        self, s: State, step: Value, stop: Value, is_taken: Mask, bend: Value, stiffness: Value
    ) -> None:
        """Accuracy limits a step where the solution bends. If it is all but straight, stability must be
        the limit. Then implicit steps are tried, and kept for as long as they are much the longer.
        """
        m, size = self.m, abs(step)
        is_straight = bend * s.local * s.local < max(1e-3, 100 * self.tolerance) ** 2
        is_held = (self.factors[-1] * s.reach < 2.0 * size) & (abs(stop - s.time) > 30.0 * size)
        s.suspicion = m.select(
            is_taken, m.select(is_straight & is_held, s.suspicion + 1.0, 0.8 * s.suspicion), s.suspicion
        )
        if self.is_hasty:
            s.failure = m.select(s.suspicion > _SUSPICIOUS_STEPS, float(Failure.GAVE_UP), s.failure)
            return
        is_stiff = s.explicit_step > 0.0
        s.patience = s.patience + m.select(is_stiff, 0.0, 1.0)
        begins = m.no(is_stiff) & (s.suspicion > _SUSPICIOUS_STEPS) & (s.patience > 0.0)
        is_slow = (self.factors[-1] * s.reach < _STIFF_GAIN * s.explicit_step) & (s.reach > 0.0)
        ends = is_stiff & (is_slow | (stiffness < 1.0))
        s.reach = m.select(
            begins,
            3 * _STIFF_GAIN * s.reach,
            s.reach,
        )
        s.explicit_step = m.select(begins, size, m.select(ends, 0.0, s.explicit_step))
        s.suspicion, s.patience = m.choose(is_stiff, [0.0, -30.0], [s.suspicion, s.patience])

    def _keep(
        self,
        s: State,
        is_taken: Mask,
        end: Value,
        news: list[Value],
        errors: Sequence[Value],
        noises: Sequence[Value],
        rates: Sequence[Value],
    ) -> None:
        m, count, close, lost, peaks = self.m, self.count, [], [], []
        # At tight tolerances rounding counts too. An estimate that is only rounding is a small sample of it.
        rounding = m.select(s.local < 1e-12, 1.0, 0.0)
        for i, (new, peak) in enumerate(zip(news, s.peaks, strict=False)):
            own = m.select(abs(errors[i]) > noises[i], errors[i], 30.0 * rounding * errors[i])
            own = own + 0.3 * EPSILON * rounding * new
            news[count + i] = carried = m.finite_or_zero(news[count + i]) + own
            peaks.append(peak := m.larger(peak, abs(new)) + noises[i] / self.tolerance)
            # Where a state passes through 0, it is judged by its swing.
            swing = m.smaller(peak, 0.2 * self.factors[-1] * s.reach * abs(rates[i]))
            close.append(
                abs(carried)
                / (_CAUTION * self.tolerance * m.larger(abs(new), swing + 1e-12 * peak) + 100.0 * noises[i])
            )
            lost.append(abs(carried) > 1e8 * peak)
        s.time, s.states, s.peaks = (
            m.select(is_taken, end, s.time),
            m.choose(is_taken, news, s.states),
            m.choose(is_taken, peaks, s.peaks),
        )
        s.excess, s.is_lost = m.sqrt(m.total([x * x for x in close])), is_taken & m.any(lost)

    def _watch_progress(self, s: State, step: Value, rates: Sequence[Value]) -> None:
        m, size = self.m, abs(step)
        s.steps, s.stalled = (
            s.steps + 1.0,
            m.select(size <= 1e-10 * abs(s.time) + 1e-300, s.stalled + 1.0, 0.0),
        )
        is_rising = m.any(
            [
                (abs(x) >= 0.99 * peak) & (abs(rate * s.time) > 1e6 * abs(x)) | (abs(x) > 1e300)
                for x, peak, rate in zip(s.states, s.peaks, rates, strict=False)
            ]
        )
        stuck = m.select(
            is_rising,
            float(Failure.BLOWS_UP),
            float(Failure.CHATTERS if self.has_events else Failure.UNDEFINED),
        )
        s.failure = m.select(
            s.stalled > _MOST_STALLED,
            stuck,
            m.select(
                s.steps > (_FEW_STEPS if self.problem.is_rough else _MOST_STEPS),
                float(Failure.TOO_LONG),
                s.failure,
            ),
        )
        # Near a pole every error is magnified, but the pole is the cause.
        s.is_lost = s.is_lost & (s.stalled < 1.0)
