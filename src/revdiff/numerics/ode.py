"""The solution of differential equations, read at a time. Over points that differ only in that, one solve."""

from __future__ import annotations

import math
from collections.abc import Sequence
from math import prod

from revdiff.chain import ops
from revdiff.chain.equation import Failure, Problem
from revdiff.chain.masks import both, filled, negated, sum_of_all
from revdiff.chain.nodes import Chain, forward_pass
from revdiff.chain.op import Mask, Value
from revdiff.chain.ops.layout import concat, stack, transpose, unstack
from revdiff.chain.shapes import shape_of
from revdiff.chain.steps import reshaped
from revdiff.numerics.accumulation import Accumulation
from revdiff.numerics.blocks import Block
from revdiff.numerics.equation import Effort, Point
from revdiff.numerics.stepping import Stepper
from revdiff.numerics.sweeps import magnitudes, tangents_of
from revdiff.numerics.tangents import Motion, rates_at

_FEW_TIMES, _MOST_STEPS_BACK = 1000, 3
_MOST_CANCELLED = 30.0


def _is_smooth_at_start(m: Chain, problem: Problem, args: Sequence[Value]) -> Mask:
    assert problem.start is not None
    chain, args = problem.body.chain, args[: len(problem.start.chain.parameters)]
    values = forward_pass(chain, m, [args[1], *problem.start(m, args), *args])
    parts = [*(values[x.number] for x in chain.outputs), *tangents_of(m, chain, values, {0: 1.0})]
    return m.is_less(sum((sum_of_all(m, m.abs(x)) for x in parts if x is not None), 0.0), math.inf)


class _Solution(Accumulation):
    """The slope in the time is the rate. But near a steady state that is a difference of large terms, so
    it is also found as a tangent, which keeps its digits: the solution moved along itself.
    """

    def motion(
        self, m: Chain, at: Point, variable: Value, args: Sequence[Value], seeds: dict[int, Value]
    ) -> Motion:
        origin, others = m.neg(seeds[1]) if 1 in seeds else None, {i: x for i, x in seeds.items() if i}
        if list(seeds) != [0] or not m.guards_digits:
            return Motion(others, origin=origin)
        is_smooth = _is_smooth_at_start(m, at.problem, args)
        speed = m.select(is_smooth, 1.0, 0.0)
        return Motion({}, speed, None, speed, negated(m, is_smooth))

    def with_ends(self, at: Point, seeds: dict[int, Value], found: dict[int, Value]) -> dict[int, Value]:
        if 0 not in seeds:
            return found
        m, chain = at.m, at.problem.body.chain
        rates = rates_at(m, at.problem, at.args[0], at.results, at.args)
        if list(seeds) != [0] or not m.guards_digits:
            terms = (
                filled(m, m.mul(x, seeds[0]), shape)
                for x, shape in zip(rates, at.problem.shapes, strict=True)
            )
            return {i: m.add(found[i], x) if i in found else x for i, x in enumerate(terms)}
        values = forward_pass(chain, m, [at.args[0], *at.results, *at.args])
        is_smooth = _is_smooth_at_start(m, at.problem, at.args)
        return {
            i: seeds[0]
            * m.select(both(m, is_smooth, m.is_less(_MOST_CANCELLED * m.abs(rate), size)), found[i], rate)
            for i, (rate, size) in enumerate(
                zip(rates, magnitudes(m, chain, values, 1 + len(rates)), strict=True)
            )
        }

    def solve(self, m: Block, problem: Problem, args: Sequence[Value], effort: Effort) -> list[Value]:
        stepper = Stepper(m, problem, effort is Effort.HASTY)
        stepper.start(s := stepper.unstarted(), args)
        return stepper.advance(s, args)

    def solve_all(self, m: Block, problem: Problem, args: Sequence[Value], effort: Effort) -> list[Value]:
        """Each point goes on from the one before, if it has the same system and lies further on."""
        places = [i for i, has in enumerate(problem.have_points(list(map(shape_of, args)))) if has]
        if places[0]:
            return super().solve_all(m, problem, args, effort)
        args, (length,), is_hasty = list(args), shape_of(args[0]), effort is Effort.HASTY
        if is_sorted := effort is Effort.THOROUGH or (is_hasty and length > _FEW_TIMES):
            elapsed = args[0] - args[1]
            keys = [*(args[i] for i in places[1:]), m.sign(elapsed), abs(elapsed)]
            order = m[ops.ORDER](
                concat(m, *(reshaped(m, x, (length, prod(x.shape[1:]))) for x in keys), axis=1)
            )
            for i in places:
                args[i] = m.take(args[i], order)
        stepper = Stepper(m, problem, is_hasty)
        s = stepper.unstarted()
        s.system, s.steps_back = [filled(m, 0.0, args[i].shape[1:]) for i in places[1:]], 0.0
        with m.each_row([args[i] for i in places], s) as (row, results):
            for i, cell in zip(places, row, strict=True):
                args[i] = cell
            is_same = m.all([m.is_equal(a, b) for a, b in zip(s.system, row[1:], strict=True)])
            side = m.sign(s.time - args[1])
            is_further = (side * (args[0] - s.time) >= 0.0) & (
                (side * side > 0.0) | m.is_equal(s.failure, 0.0)
            )
            s.steps_back = s.steps_back + m.select(is_same & m.no(is_further), 1.0, 0.0)
            with m.when(m.no(is_same & is_further), s):
                stepper.start(s, args)
            if is_hasty and not is_sorted:
                s.failure = m.select(s.steps_back > _MOST_STEPS_BACK, float(Failure.GAVE_UP), s.failure)
            s.system = row[1:]
            results += stepper.advance(s, args)
        if not is_sorted:
            return results
        undo = m[ops.ORDER](reshaped(m, order, (length, 1)))
        if any(problem.shapes):
            return [m.take(x, undo) for x in results]
        return unstack(m, transpose(m, m.take(stack(m, results, 1), undo)))  # One call to the library.


SOLUTION = _Solution("solution", "solution")
