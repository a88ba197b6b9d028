"""`root`: Newton's method with a step that grows and shrinks, a bracket once there is one, and fresh starts.

Its derivative comes from the implicit function theorem, never from the iterations.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import islice

from revdiff.calculus.derivatives import linearize, vector_seeds
from revdiff.calculus.sweeps import reverse_sweep
from revdiff.chain.algebra import Algebra
from revdiff.chain.equation import Failure, Problem
from revdiff.chain.masks import filled
from revdiff.chain.nodes import Chain, forward_pass
from revdiff.chain.op import Value
from revdiff.chain.shapes import shape_of
from revdiff.chain.steps import reshaped, settled
from revdiff.numerics.blocks import EPSILON, Block, State
from revdiff.numerics.equation import Effort, Equation, Point
from revdiff.numerics.flat import flattened, on_one_vector, unflattened
from revdiff.numerics.sweeps import dense_jacobian, magnitudes, tangents_of
from revdiff.transforms.unroll import unrolled

_MOST_STARTS, _FEW_STARTS, _MOST_STEPS = 90, 3, 400  # The steps are from each start.
_SHORTEST_STEP = 1e-30  # As a part of Newton's.
_FUZZIEST = 1e-6  # How far rounding may leave a multiple root in doubt, as a part of it.


def _divided(m: Algebra, right: Value, jacobian: Value) -> Value:
    return m.solve(jacobian, right) if shape_of(right) else m.div(right, jacobian)


class _Root(Equation):
    """The arguments are a start for each unknown or the ends of a bracket, and then what the body uses."""

    def has_slope(self, position: int) -> bool:
        return position >= self.ends  # Any further starts are unused by the body, and so get none either.

    def __init__(self, name: str, ends: int) -> None:
        super().__init__(name, "root")
        self.ends = ends

    def _corrections(self, at: Point, residuals: Sequence[Value | None], transposed: bool) -> list[Value]:
        """The changes in the unknowns that would cancel these residuals."""
        system, m = on_one_vector(at.problem.body.chain, len(at.results)), Chain()
        unknowns, *args = m.parameters_like(system)
        right = m.add_parameter(unknowns.shape)
        jacobian = dense_jacobian(m, system, [unknowns, *args])
        m.finish(
            [_divided(m, right, m.transpose(jacobian, (1, 0)) if transposed and right.shape else jacobian)]
        )
        given = [
            filled(at.m, 0.0, s) if x is None else x
            for x, s in zip(residuals, at.problem.shapes, strict=True)
        ]
        if at.problem.is_on_scalars:
            scalars = unrolled(m)
            values = forward_pass(scalars, at.m, [*at.results, *at.args, *given])
            return [-values[output.number] for output in scalars.outputs]
        found = forward_pass(m, at.m, [flattened(at.m, at.results), *at.args, flattened(at.m, given)])
        return unflattened(at.m, -found[m.outputs[0].number], at.problem.shapes)

    def push(self, at: Point, tangents: dict[int, Value]) -> dict[int, Value]:
        chain, count = at.problem.body.chain, len(at.results)
        values = forward_pass(chain, at.m, [*at.results, *at.args])
        changes = tangents_of(at.m, chain, values, {count + i: x for i, x in tangents.items()}, at.is_masked)
        return dict(enumerate(self._corrections(at, changes, False))) if any(changes) else {}

    def pull(self, at: Point, adjoints: dict[int, Value]) -> dict[int, Value]:
        chain, count = at.problem.body.chain, len(at.results)
        weights = self._corrections(at, list(map(adjoints.get, range(count))), True)
        swept = linearize(chain, at.m, [*at.results, *at.args], [count + i for i in at.moving], at.is_masked)
        flows = dict(reverse_sweep(swept, vector_seeds(chain.outputs, weights)))
        pairs = zip(at.moving, swept.wrt, strict=True)
        return {i: filled(at.m, settled(at.m, flows[x]), x.shape) for i, x in pairs if x in flows}

    def solve(self, m: Block, problem: Problem, args: Sequence[Value], effort: Effort) -> list[Value]:
        count = len(problem.lineage)
        system = on_one_vector(problem.body.chain, count)
        start, end = (args[0], args[1]) if self.ends == 2 else (flattened(m, args[:count]), None)
        x, failure, place = _Search(m, system, args, start, end, problem).run()
        found = unflattened(m, m.select(m.is_equal(failure, 0.0), x, math.nan), problem.shapes)
        return [*found, failure, place]


class _Search:
    """Each pass judges one `trial`. `x` is the best point since the last fresh start, and `step` is
    Newton's from there. With one unknown, the residual is negative at `below` and positive at `above`.
    """

    def __init__(
        self,
        m: Block,
        system: Chain,
        args: Sequence[Value],
        start: Value,
        end: Value | None,
        problem: Problem,
    ) -> None:
        self.m, self.system, self.args, self.tolerance = m, system, args, problem.tolerance
        self.most_starts = _FEW_STARTS if problem.is_rough else _MOST_STARTS
        self.start, self.end, self.is_scalar = start, end, not shape_of(start)
        unset = filled(m, math.nan, shape_of(start))
        self.s = State(goes_on=True, trial=start, x=start, step=unset, weights=unset, merit=math.inf)
        vars(self.s).update(stretch=1.0, steps=0.0, starts=0.0, is_found=False)
        if self.is_scalar:
            vars(self.s).update(slope=math.nan, below=math.nan, above=math.nan, is_noise=False)

    def run(self) -> tuple[Value, Value, Value]:
        m, s = self.m, self.s
        with m.while_(s):
            is_stuck = self._judge() & m.no(s.is_found)
            if self.end is None:
                with m.when(is_stuck, s):
                    self._start_afresh()
                is_stuck = s.starts > self.most_starts
            s.goes_on = m.no(s.is_found | is_stuck)
        failure: Value = float(Failure.NO_ROOT)
        if self.end is not None:
            failure = m.select(m.is_nan(s.below + s.above), float(Failure.SAME_SIGN), float(Failure.POLE))
        return s.x, m.select(s.is_found, 0.0, failure), s.trial if self.is_scalar else 0.0

    def _judge(self) -> Value:
        """Takes the trial if it is better, and chooses the next. Gives whether no progress can be made."""
        m, s, x = self.m, self.s, self.s.trial
        values = forward_pass(self.system, m, [x, *self.args])
        residual, (size,) = values[self.system.outputs[0].number], magnitudes(m, self.system, values, 1)
        slope, size = dense_jacobian(m, self.system, [x, *self.args]), size + 1e-290
        is_first, is_noise = m.is_equal(s.merit, math.inf), m.all([abs(residual) <= 4 * EPSILON * size])
        is_null = m.all([m.is_equal(residual, 0.0)])
        if self.is_scalar:
            run = m.div(1.0, slope)
            step, weights, merit = -m.mul(residual, run), 1.0, m.abs(residual)
            # A long step must not leap a valley, which may hold the nearer root.
            is_better = (merit < s.merit) & m.no(
                (s.stretch > 1.0) & (slope * s.slope < 0.0) | m.is_nan(step) & is_null
            )
            is_sharp = EPSILON * size <= _FUZZIEST * abs(x * slope)
            # A residual that is lost in rounding marks a root if the slope holds for further than that.
            doubt = 4 * EPSILON * size * abs(run)
            is_steady = (abs(slope - s.slope) < 0.1 * abs(slope)) & (abs(x - s.x) > doubt)
            is_rounded = is_steady & (is_noise | s.is_noise)
            s.is_noise = is_better & is_noise | m.no(is_better) & s.is_noise
        else:
            # Each residual counts by the size of its own terms, so that units do not matter.
            weights = 1.0 / m.select(size > 1e-290, size, 1.0)
            step = -m.solve(slope * reshaped(m, weights, (*shape_of(x), 1)), residual * weights)
            merit, judged = (m.total([m.pow(residual * w, 2.0)]) for w in (weights, s.weights))
            is_better = m.select(is_first, merit, judged) < s.merit
            is_still = (abs(step) <= _FUZZIEST * abs(x)) | (abs(x) <= 4.0 * abs(step))
            is_sharp, is_rounded, doubt = True, is_noise & m.all([is_still]) & m.no(is_first), 0.0
        is_small = m.all([abs(step) <= 0.01 * self.tolerance * abs(x)]) & is_sharp
        # Beside a pole Newton's step is small too; but there it grows, and the slope is far from steady.
        is_closing = is_better & (m.total([abs(step)]) < m.total([abs(s.step)])) & m.no(is_first)
        is_zero = m.all([abs(residual) <= 1e-290, abs(x) <= 1e-30 * abs(self.start)])
        is_given = is_null & (s.steps + s.starts <= 0.0)
        s.is_found = is_small & (is_closing | is_null) | is_rounded | is_zero | is_given
        is_slow = m.total([abs(step * s.step)]) > 0.4 * m.total([s.step * s.step])
        growth = m.select(is_slow & (m.total([step * s.step]) > 0.0), 2.0 * s.stretch, 1.0)
        s.stretch = m.select(is_better, m.smaller(growth, 4.0 * s.stretch), 0.25 * s.stretch)
        s.x, s.step, s.merit = m.choose(is_better, [x, step, merit], [s.x, s.step, s.merit])
        s.weights, s.steps = m.select(is_better, weights, s.weights), s.steps + 1.0
        # From a point that is all but right, a step must still go far enough to show the slope again.
        nudge = max(min(1e-11, 0.003 * self.tolerance), 4 * EPSILON) * abs(x) + 100.0 * doubt
        is_nudged = is_better & (is_first | is_noise) & m.all([abs(step) < nudge]) & self.is_scalar
        s.trial = s.x + m.select(is_nudged, m.select(step < 0.0, -nudge, nudge), s.stretch * s.step)
        is_stuck = (s.stretch < _SHORTEST_STEP) | m.no(m.all([m.is_finite(s.trial)]))
        if self.is_scalar:
            s.slope = m.select(is_better, slope, s.slope)
            is_stuck = self._keep_in_bracket(x, residual, is_better, is_stuck)
        last = m.select(is_zero, 0.0, m.select(is_small, x + step, m.select(is_noise, x, s.x)))
        s.x = m.select(s.is_found, last, s.x)
        return is_stuck | (s.steps > _MOST_STEPS)

    def _keep_in_bracket(self, x: Value, residual: Value, is_better: Value, is_stuck: Value) -> Value:
        m, s = self.m, self.s
        # Until there is a bracket, its one end is the best point, so that the nearest root is in it.
        is_kept = is_better | (s.steps <= 1.0)
        below = m.select((residual < 0.0) & (is_kept | m.no(m.is_nan(s.above))), x, s.below)
        s.above = m.select((residual > 0.0) & (is_kept | m.no(m.is_nan(s.below))), x, s.above)
        s.below = below
        is_bracketed = m.no(m.is_nan(s.below + s.above))

        def is_inside(point: Value) -> Value:
            return (s.below < point) & (point < s.above) | (s.above < point) & (point < s.below)

        is_halved = is_bracketed & m.no(is_better & is_inside(s.trial))
        with m.when(is_halved, s):
            s.trial, s.stretch = m.between(s.below, s.above), 1.0
        is_shut = is_halved & (m.no(is_inside(s.trial)) | m.is_equal(s.trial, x))
        if self.end is None:
            return is_shut | is_stuck & m.no(is_bracketed)
        is_second = s.steps <= 1.0
        s.trial = m.select(is_second, self.end, s.trial)
        s.is_found = s.is_found | m.is_equal(residual, 0.0)
        return m.no(is_second) & (is_shut | m.no(is_bracketed))

    def _start_afresh(self) -> None:
        """Ever further above the first start, below it, and nearer to 0, in turn."""
        m, s, start = self.m, self.s, self.start
        turn, rounds = m.mod(s.starts, 3.0), m.floor(s.starts / 3.0) + 1.0
        reach, unit = 0.37 * m.exp(0.08 * rounds * (rounds + 4.0)), m.select(abs(start) > 0.0, start, 1.0)
        scatter: Value = 1.0
        if (
            not self.is_scalar
        ):  # Unknowns that start alike must part, for a symmetric Jacobian may be singular.
            primes = (n for n in range(2, 2**31) if all(n % k for k in range(2, math.isqrt(n) + 1)))
            rates = flattened(m, [math.sqrt(n) for n in islice(primes, shape_of(start)[0])])
            scatter = 2.0 * m.sin((s.starts + 1.0) * rates)
        away = start + m.select(turn < 1.0, reach, -reach) * scatter * unit
        s.trial = m.select(turn < 2.0, away, unit * abs(scatter) / (1.0 + reach))
        s.merit, s.stretch, s.steps, s.starts = math.inf, 1.0, 0.0, s.starts + 1.0
        if self.is_scalar:  # A bracket that has shut holds a pole.
            is_shut, s.is_noise = m.no(m.is_nan(s.below + s.above)), False
            s.below, s.above = m.choose(is_shut, [math.nan] * 2, [s.below, s.above])


ROOT, BRACKETED_ROOT = _Root("root_from", ends=1), _Root("root_within", ends=2)
