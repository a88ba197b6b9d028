"""Whether a step of a differential equation is accurate enough, and whether the whole solution is.

Each state is held to its own relative accuracy, down to its rounding, so units do not matter. More tangents
carry each step's error forward, as the equations would magnify it. If that estimate of the whole error is
too large where the solution is read, it starts again with a tighter tolerance for a step: `s.local`.
"""

from __future__ import annotations

from itertools import groupby
from operator import itemgetter

from revdiff.chain.equation import Problem
from revdiff.chain.op import Mask, Value
from revdiff.numerics.blocks import EPSILON, Block, State
from revdiff.numerics.tangents import Motion, extended

_TIGHTENING, _TIGHTEST = 0.001, 1e-15
# The estimate of the whole error must be this far within the tolerance, at first and at the last try.
# Errors of both signs may cancel in it, and not in the truth.
_CAUTION, _LAST_CAUTION = 0.03, 0.3
_STIFF_ROOM = 20.0  # An implicit step's own estimate is much the more cautious.
_ROUNDINGS = 24.0  # That a step's error may hold, since extrapolation magnifies them.
_SAMPLED = 20.0  # How many times the rounding in a step's estimate its result has.
# From a point where a rate is infinite the columns hardly converge, so that step is tiny and not trusted.
_SINGULAR_CAUTION = 100.0
_UNDERFLOW = 1e-290


class Accuracy:
    """The states of `problem` are the `count` that were asked for, and then the errors of the first few."""

    def __init__(self, m: Block, problem: Problem, watches_tangents: bool) -> None:
        self._m, self._tolerance, self.count = m, problem.tolerance, len(problem.lineage)
        watched = (problem if watches_tangents else problem.original).lineage
        self._watched, self.first_local = len(watched), max(_TIGHTENING * self._tolerance, _TIGHTEST)
        active = [[origin for _, origin in group] for _, group in groupby(watched, key=itemgetter(0))]
        self.problem, _ = extended(problem, [lambda *_: Motion({})] * len(active), False, active=active)

    def start(self, s: State) -> None:
        """`excess` is the whole error over what is allowed. A solution that `is_lost` has no digit left."""
        s.peaks = list(map(self._m.abs, s.states[: self._watched]))
        s.local, s.excess, s.is_lost = self.first_local, 0.0, False

    def measure(self, s: State, step: State, target: Value) -> None:
        """Gives the step its `square`: the sum of those of its errors, each over what is allowed.

        Its `bend` is the same for how far the states are from going straight, as parts of themselves.
        """
        m, count = self._m, self.count
        step.noises = [
            _ROUNDINGS * EPSILON * step.memories[origin] * m.finite_or_zero(size) + _UNDERFLOW
            for size, (_, origin) in zip(step.sizes[:count], self.problem.lineage, strict=False)
        ]
        allowed = self._allowed(s, step, target)
        allowed += [x + 0.01 * abs(error) for x, error in zip(allowed, s.states[count:], strict=False)]
        weights = [1.0 / x for x in allowed]
        errors = [*step.errors[:count], *map(m.finite_or_zero, step.errors[count:])]
        squares = [m.pow(error * weight, 2.0) for error, weight in zip(errors, weights, strict=True)]
        is_rash = step.is_singular & (abs(step.length) > 1e-150 * step.left + 16 * EPSILON * abs(s.time))
        step.square = m.select(is_rash, 1e100, m.total(squares)) + 0.0 * m.total(
            step.states[:count]
        )  # NaN after an overflow.
        bends = zip(step.changes[:count], step.rates, weights, strict=False)
        step.bend = m.total([m.pow((x - step.length * rate) * w, 2.0) for x, rate, w in bends]) * (
            s.local * s.local
        )

    def _allowed(self, s: State, step: State, target: Value) -> list[Value]:
        """A state that has just left 0 and grows as a high power of the time will soon dwarf its early
        errors, and could never meet a relative tolerance. So early on it gets room, though less on a retry.
        """
        m, age, local = (
            self._m,
            abs(step.end - s.since),
            self._m.select(step.is_stiff, _STIFF_ROOM, 1.0) * s.local,
        )
        youth = 1e-3 * abs(target - s.since) * m.pow(s.local / self.first_local, 4.0) / age
        room, cubed = (
            m.larger(local + 1e-12, local * m.pow(youth, 3.0)),
            m.pow(abs(s.time - s.since) / age, 3.0),
        )
        from_zero, growing = m.smaller(room, 2.0), m.smaller(room, 1e-3)
        return [
            m.select(old > 0.0, m.select(old < cubed * new, growing, local), from_zero) * m.larger(old, new)
            + noise
            for old, new, noise in zip(map(abs, s.states), map(abs, step.states), step.noises, strict=False)
        ]

    def carry_errors(self, s: State, step: State) -> None:
        m, excesses, are_lost, peaks = self._m, [], [], []
        # At tight tolerances rounding counts too. An estimate that is only rounding is a small sample of it.
        is_tight = m.select(self.is_tight(s), 1.0, 0.0)
        truncated, rounded = m.choose(step.is_stiff, [4.0 / _STIFF_ROOM, 0.0], [1.0, _SAMPLED * is_tight])
        for i, (state, peak, noise) in enumerate(zip(step.states, s.peaks, step.noises, strict=False)):
            own = m.select(abs(step.errors[i]) > noise, truncated, rounded) * step.errors[i]
            own = m.select(step.is_singular, _SINGULAR_CAUTION * step.changes[i], own)
            lost_digit = step.changes[i] - (state - s.states[i])
            error = m.finite_or_zero(step.states[self.count + i]) + own + is_tight * lost_digit
            step.states[self.count + i] = error
            peaks.append(peak := m.larger(peak, abs(state)) + noise / self._tolerance)
            # Where a state passes through 0, it is judged by its swing.
            swing = m.smaller(peak, 0.2 * s.longest * abs(step.rates[i])) + 1e-12 * peak
            excesses.append(
                error / (_CAUTION * self._tolerance * m.larger(abs(state), swing) + 100.0 * noise)
            )
            are_lost.append(abs(error) > 1e8 * peak)
        s.peaks = m.choose(step.is_taken, peaks, s.peaks)
        s.excess, s.is_lost = m.sqrt(m.total([x * x for x in excesses])), step.is_taken & m.any(are_lost)

    def is_tight(self, s: State) -> Mask:
        return self._m.is_less(s.local, 2e-14)

    def wants_retry(self, s: State, has_arrived: Mask) -> Mask:
        return (has_arrived & (s.excess > 1.0) | s.is_lost) & (s.local > _TIGHTEST)

    def tighter(self, s: State) -> Value:
        return self._m.larger(self._m.larger(_TIGHTENING, 0.1 / s.excess) * s.local, _TIGHTEST)

    def will_do(self, s: State) -> Mask:
        """At the last try, a state that has cancelled or died away need only be right beside its peak."""
        pairs = zip(s.states[self.count :], s.peaks, strict=True)
        return self._m.all([abs(error) <= _LAST_CAUTION * self._tolerance * peak for error, peak in pairs])
