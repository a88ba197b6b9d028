"""Newton's method with a step that grows and shrinks, fresh starts, and for one unknown a bracket.

Each pass judges one `s.trial`. `s.x` is the best point since the last fresh start, `s.step` is Newton's step
from there, and the next trial goes `s.stretch` times that.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import count, islice

from revdiff.chain.equation import Failure, Problem
from revdiff.chain.masks import filled
from revdiff.chain.nodes import forward_pass, outputs_of
from revdiff.chain.op import Mask, Value
from revdiff.chain.shapes import shape_of
from revdiff.chain.steps import reshaped
from revdiff.numerics.blocks import EPSILON, Block, State
from revdiff.numerics.flat import flattened, on_one_vector
from revdiff.numerics.sweeps import dense_jacobian, magnitudes

_MOST_STARTS, _FEW_STARTS, _MOST_STEPS = 90, 3, 400  # The steps are from each start.
_MOST_PROBES = 120
_SHORTEST_STRETCH = 1e-30
_FUZZIEST = 1e-6  # How far rounding may leave a multiple root in doubt, as a part of it.
_UNDERFLOW = 1e-290


class Search:
    """For a vector of unknowns."""

    def __init__(self, m: Block, problem: Problem, args: Sequence[Value], start: Value) -> None:
        self.m, self.problem, self.args, self.start = m, problem, args, start
        unset = filled(m, math.nan, shape_of(start))
        self.s = State(goes_on=True, trial=start, x=start, step=unset, weights=unset, merit=math.inf)
        vars(self.s).update(stretch=1.0, steps=0.0, starts=0.0, is_found=False)

    def run(self) -> tuple[Value, Value, Value]:
        """The root, and the status."""
        m, s = self.m, self.s
        with m.while_(s):
            trial = self._evaluated()
            self._judge(trial)
            s.is_found = self._is_root(trial)
            is_stuck = self._choose_next(trial) | (s.steps > _MOST_STEPS)
            fuzzy = m.select(trial.is_zero, 0.0, m.select(trial.is_noise, trial.x, s.x))
            s.x = m.select(s.is_found, m.select(trial.is_small, trial.x + trial.step, fuzzy), s.x)
            s.goes_on = m.no(self._gives_up(is_stuck & m.no(s.is_found)) | s.is_found)
        return s.x, m.select(s.is_found, 0.0, self._failure()), 0.0 if shape_of(s.x) else s.trial

    def _evaluated(self) -> State:
        m, x = self.m, self.s.trial
        system = on_one_vector(self.problem.body.chain, len(self.problem.lineage))
        values = forward_pass(system, m, [x, *self.args])
        residual, size = values[system.outputs[0].number], magnitudes(m, system, values, 1)[0] + _UNDERFLOW
        trial = State(x=x, residual=residual, size=size, slope=dense_jacobian(m, system, [x, *self.args]))
        is_faint, is_tiny = m.all([abs(residual) <= _UNDERFLOW]), m.all([abs(x) <= 1e-30 * abs(self.start)])
        # A residual that is 0 all around has underflowed or saturated, and has no sign to go by.
        with m.when(is_faint & m.no(m.total([abs(x * trial.slope)]) > 1e-6 * m.total([size])), trial):
            reach = m.select(is_tiny, m.select(abs(self.start) > 0.0, 1e-3 * self.start, 1e-3), 1e-6 * x)
            beside = [outputs_of(system, m, [x + side * reach, *self.args])[0] for side in (-1.0, 1.0)]
            is_flat = m.any([m.all([abs(y) <= _UNDERFLOW]) for y in beside])
            trial.residual = m.select(is_flat, math.nan, residual)
        trial.is_first = m.is_equal(self.s.merit, math.inf)
        trial.is_noise = m.all([abs(trial.residual) <= 4 * EPSILON * size])
        trial.is_null = m.all([m.is_equal(trial.residual, 0.0)])
        trial.is_zero = m.all([abs(trial.residual) <= _UNDERFLOW]) & is_tiny
        return trial

    def _judge(self, trial: State) -> None:
        """Gives the trial its `step` and `merit`, and says whether it `is_better`.

        It `is_sharp` if rounding leaves its digits alone, and `is_rounded` if it is a root but for rounding.
        """
        m, s, x = self.m, self.s, trial.x
        # Each residual counts by the size of its own terms, so that units do not matter.
        weights = 1.0 / m.select(trial.size > _UNDERFLOW, trial.size, 1.0)
        step = -m.solve(trial.slope * reshaped(m, weights, (*x.shape, 1)), trial.residual * weights)
        trial.merit, judged = (m.total([m.pow(trial.residual * w, 2.0)]) for w in (weights, s.weights))
        trial.step, trial.is_better = step, m.select(trial.is_first, trial.merit, judged) < s.merit
        is_still = m.all([(abs(step) <= _FUZZIEST * abs(x)) | (abs(x) <= 4.0 * abs(step))])
        trial.is_sharp, trial.is_rounded = True, trial.is_noise & is_still & m.no(trial.is_first)
        s.weights = m.select(trial.is_better, weights, s.weights)

    def _is_root(self, trial: State) -> Mask:
        m, s, size = self.m, self.s, abs(trial.step)
        trial.is_small = m.all([size <= 0.01 * self.problem.tolerance * abs(trial.x)]) & trial.is_sharp
        # Beside a pole Newton's step is small too, but there it grows.
        is_closing = trial.is_better & (m.total([size]) < m.total([abs(s.step)])) & m.no(trial.is_first)
        is_given = trial.is_null & (s.steps + s.starts <= 0.0)
        return trial.is_small & (is_closing | trial.is_null) | trial.is_rounded | trial.is_zero | is_given

    def _choose_next(self, trial: State) -> Mask:
        """Gives whether no progress can be made. Steps that hardly shrink, as down an exponential, double."""
        m, s = self.m, self.s
        is_slow = m.total([trial.step * s.step]) > 0.4 * m.total([s.step * s.step])
        growth = m.smaller(m.select(is_slow, 2.0 * s.stretch, 1.0), 4.0 * s.stretch)
        s.stretch, s.steps = m.select(trial.is_better, growth, 0.25 * s.stretch), s.steps + 1.0
        s.x, s.step, s.merit = m.choose(
            trial.is_better, [trial.x, trial.step, trial.merit], [s.x, s.step, s.merit]
        )
        s.trial = s.x + s.stretch * s.step
        return (s.stretch < _SHORTEST_STRETCH) | m.no(m.all([m.is_finite(s.trial)]))

    def _gives_up(self, is_stuck: Mask) -> Mask:
        with self.m.when(is_stuck, self.s):
            self._start_afresh()
        return self.s.starts > (_FEW_STARTS if self.problem.is_rough else _MOST_STARTS)

    def _start_afresh(self) -> None:
        """Ever further beyond the first start, on its other side, and nearer to 0, in turn."""
        m, s, start, scatter = self.m, self.s, self.start, self._scatter()
        turn, rounds = m.mod(s.starts, 3.0), m.floor(s.starts / 3.0) + 1.0
        reach, unit = 0.37 * m.exp(0.08 * rounds * (rounds + 4.0)), m.select(abs(start) > 0.0, start, 1.0)
        away = start + m.select(turn < 1.0, reach, -reach) * scatter * unit
        s.trial = m.select(turn < 2.0, away, unit * abs(scatter) / (1.0 + reach))
        s.merit, s.stretch, s.steps, s.starts = math.inf, 1.0, 0.0, s.starts + 1.0

    def _scatter(self) -> Value:
        """Unknowns that start alike must part, for their Jacobian may be singular while they are."""
        primes = (n for n in count(2) if all(n % k for k in range(2, math.isqrt(n) + 1)))
        rates = flattened(self.m, [math.sqrt(n) for n in islice(primes, self.start.shape[0])])
        return 2.0 * self.m.sin((self.s.starts + 1.0) * rates)

    def _failure(self) -> Value:
        return float(Failure.NO_ROOT)


class ScalarSearch(Search):
    """The residual is negative at `s.below` and positive at `s.above`. Each is NaN until one is seen."""

    def __init__(self, m: Block, problem: Problem, args: Sequence[Value], start: Value) -> None:
        super().__init__(m, problem, args, start)
        del self.s.weights
        vars(self.s).update(slope=math.nan, below=math.nan, above=math.nan, is_noise=False)

    def _judge(self, trial: State) -> None:
        m, s, slope = self.m, self.s, trial.slope
        run = m.div(1.0, slope)
        trial.step, trial.merit = -m.mul(trial.residual, run), m.abs(trial.residual)
        # A long step must not leap a valley, which may hold the nearer root.
        is_suspect = (s.stretch > 1.0) & (slope * s.slope < 0.0) | m.is_nan(trial.step) & trial.is_null
        # A best point that the bracket has left behind was only on a tail. At a pole the slope is contrary.
        is_left = (abs(s.x - s.below) > 0.0) & (abs(s.x - s.above) > 0.0)
        is_nearer = is_left & (m.sign(slope) * (s.above - s.below) > 0.0) & m.is_finite(trial.merit)
        is_better = trial.is_better = (trial.merit < s.merit) & m.no(is_suspect) | is_nearer
        trial.doubt = 4 * EPSILON * trial.size * abs(run)
        trial.is_sharp = trial.doubt <= 4 * _FUZZIEST * abs(trial.x)
        # A residual that is lost in rounding marks a root if the slope holds far beyond the doubt.
        is_steady = (abs(slope - s.slope) < 0.1 * abs(slope)) & (abs(trial.x - s.x) > 1e3 * trial.doubt)
        trial.is_rounded = is_steady & (trial.is_noise | s.is_noise)
        s.is_noise = is_better & trial.is_noise | m.no(is_better) & s.is_noise
        s.slope = m.select(is_better, slope, s.slope)

    def _choose_next(self, trial: State) -> Mask:
        m, s, is_stuck = self.m, self.s, super()._choose_next(trial)
        # From a point that is all but right, a step must still go far enough to show the slope again.
        nudge = (
            max(min(1e-11, 0.003 * self.problem.tolerance), 4 * EPSILON) * abs(trial.x) + 4e3 * trial.doubt
        )
        is_nudged = trial.is_better & (trial.is_first | trial.is_noise) & (abs(trial.step) < nudge)
        s.trial = m.select(is_nudged, s.x + m.select(trial.step < 0.0, -nudge, nudge), s.trial)
        # Until there is a bracket, its one end is the best point, so that the nearest root is in it.
        is_kept = trial.is_better | (s.steps <= 1.0)
        s.below, s.above = (
            m.select((sign * trial.residual > 0.0) & (is_kept | m.no(m.is_nan(other))), trial.x, own)
            for sign, own, other in ((-1.0, s.below, s.above), (1.0, s.above, s.below))
        )
        is_halved = self._is_bracketed() & m.no(trial.is_better & self._is_inside(s.trial))
        with m.when(is_halved, s):
            s.trial, s.stretch = m.between(s.below, s.above), 1.0
        is_shut = is_halved & (m.no(self._is_inside(s.trial)) | m.is_equal(s.trial, trial.x))
        return is_shut | is_stuck & m.no(self._is_bracketed())

    def _is_bracketed(self) -> Mask:
        return self.m.no(self.m.is_nan(self.s.below + self.s.above))

    def _is_inside(self, x: Value) -> Mask:
        return (self.s.below < x) & (x < self.s.above) | (self.s.above < x) & (x < self.s.below)

    def _start_afresh(self) -> None:
        """A bracket that has shut holds a pole, and is dropped."""
        super()._start_afresh()
        s = self.s
        s.below, s.above = self.m.choose(self._is_bracketed(), [math.nan] * 2, [s.below, s.above])
        s.is_noise = False

    def _scatter(self) -> Value:
        return 1.0


class BracketedSearch(ScalarSearch):
    """Its first two trials are the ends, which are the first two arguments. It never starts afresh.

    If an end `has_no_sign`, it probes ever nearer to each end in turn, until it has a bracket.
    """

    def __init__(self, m: Block, problem: Problem, args: Sequence[Value], start: Value) -> None:
        super().__init__(m, problem, args, start)
        self.s.has_no_sign = False

    def _is_root(self, trial: State) -> Mask:
        return super()._is_root(trial) | trial.is_null

    def _choose_next(self, trial: State) -> Mask:
        m, s, is_stuck = self.m, self.s, super()._choose_next(trial)
        is_second, is_bracketed = s.steps <= 1.0, self._is_bracketed()
        s.has_no_sign = s.has_no_sign | m.is_nan(trial.residual) & (s.steps <= 2.0)
        is_probing = s.has_no_sign & m.no(is_bracketed) & (s.steps < _MOST_PROBES)
        with m.when(is_probing, s):
            near, far = m.choose(m.mod(s.steps, 2.0) < 1.0, self.args[:2], self.args[1::-1])
            s.trial = near + m.sub(far, near) * m.pow(0.5, m.ceil(0.5 * s.steps))
        s.trial = m.select(is_second, self.args[1], s.trial)
        return m.no(is_second | is_probing) & (is_stuck | m.no(is_bracketed))

    def _gives_up(self, is_stuck: Mask) -> Mask:
        return is_stuck

    def _failure(self) -> Value:
        otherwise = self.m.select(self.s.has_no_sign, float(Failure.UNDEFINED), float(Failure.SAME_SIGN))
        return self.m.select(self._is_bracketed(), float(Failure.POLE), otherwise)
