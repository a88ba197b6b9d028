"""The derivative of an integral is an integral, and that of a solution solves the sensitivity equations.

So a derivative is a larger problem of the same kind, with a tangent beside each result, and higher orders
follow. Where a switch moves with a parameter, the tangent jumps by what the rate gains or loses there,
times how far the switch moves.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import NamedTuple

from revdiff.chain.body import Body
from revdiff.chain.equation import Problem
from revdiff.chain.masks import as_numbers, both, filled, is_nonzero, negated, sum_of_all
from revdiff.chain.nodes import Chain, Node, forward_pass, outputs_of
from revdiff.chain.op import Mask, Value
from revdiff.chain.shapes import Shape
from revdiff.numerics.sweeps import tangents_of
from revdiff.numerics.switches import switches_of
from revdiff.transforms.simplify import SimplifiedChain


class Motion(NamedTuple):
    """`seeds` are the tangents of arguments, by position. The variable may move too, at `speed`, which
    then changes along it at the rate `stretch`. `origin` is the speed of the start along the solution.
    Where it `is_still`, the variable has no tangent at all, which differs from one of 0.
    """

    seeds: dict[int, Value]
    speed: Value | None = None
    stretch: Value | None = None
    origin: Value | None = None
    is_still: Mask = False


# From a chain that is being written, the variable, and all the arguments.
Direction = Callable[[Chain, Value, Sequence[Value]], Motion]
Tangents = list[Value | None]


def _sum(m: Chain, *terms: Value | None) -> Value | None:
    present = [term for term in terms if term is not None]
    return reduce(m.add, present) if present else None


def _times(m: Chain, x: Value | None, y: Value | None) -> Value | None:
    return None if x is None or y is None else m.mul(x, y)


class _Extension:
    """Writes the bodies of the larger problem. `active` has the results that each direction moves."""

    def __init__(
        self,
        problem: Problem,
        directions: Sequence[Direction],
        active: Sequence[Sequence[int]],
        extra: Sequence[Shape],
        is_masked: bool,
    ) -> None:
        self.problem, self.directions, self.active = problem, directions, active
        self.extra, self.is_masked, self.states = extra, is_masked, problem.state_count
        self.variable, *parameters = problem.body.chain.parameters
        self.are_shifts: list[bool] = []  # Which directions move a solution along itself.
        self.old_states, self.old_args = parameters[: self.states], parameters[self.states :]

    def _side(self, m: Chain) -> tuple[Node, list[Node], list[dict[int, Node]]]:
        """Parameters for the variable, the states, and the states' tangents in each direction."""
        variable, old = m.add_parameter((), self.variable.name), self.old_states
        states = [m.add_parameter(x.shape, x.name) for x in old]
        groups = [
            {i: m.add_parameter(old[i].shape, f"d{old[i].name}") for i in places if old}
            for places in self.active
        ]
        return variable, states, groups

    def _arguments(self, m: Chain) -> list[Node]:
        return [*(m.add_parameter(x.shape, x.name) for x in self.old_args), *map(m.add_parameter, self.extra)]

    def _pushed(
        self, m: Chain, chain: Chain, inputs: Sequence[Value], leading: Tangents, motion: Motion
    ) -> Tangents:
        """`leading` are the tangents of the parameters before the arguments."""
        seeds = {i: x for i, x in enumerate(leading) if x is not None}
        seeds |= {
            len(leading) + i: x for i, x in motion.seeds.items() if len(leading) + i < len(chain.parameters)
        }
        values = forward_pass(chain, m, inputs[: len(chain.parameters)])
        return tangents_of(m, chain, values, seeds, self.is_masked)

    def _finished(self, m: Chain, own: Tangents, groups: Sequence[Tangents]) -> Body:
        shapes = self.problem.shapes
        found = [
            *enumerate(own),
            *((i, x[i]) for x, places in zip(groups, self.active, strict=True) for i in places),
        ]
        return Body(m.finish([filled(m, 0.0 if x is None else x, shapes[i]) for i, x in found]))

    def _rates(
        self, m: Chain, variable: Value, states: Sequence[Value], args: Sequence[Value]
    ) -> list[Value]:
        return self.problem.body(m, [variable, *states, *args[: len(self.old_args)]])

    def body(self, m: Chain) -> Body:
        (variable, states, tangents), args = self._side(m), self._arguments(m)
        rates, groups = self._rates(m, variable, states, args), []
        for direction, own in zip(self.directions, tangents, strict=True):
            motion = direction(m, variable, args)
            self.are_shifts.append(motion.speed is not None and motion.origin is not None)
            push = partial(self._pushed, m, self.problem.body.chain, [variable, *states, *args])
            group = push([None, *map(own.get, range(self.states))], motion)
            if motion.speed is not None:
                for i, x in enumerate(push([motion.speed, *[None] * self.states], Motion({}))):
                    if (term := _sum(m, x, _times(m, rates[i], motion.stretch))) is not None:
                        group[i] = _sum(m, group[i], m.select(motion.is_still, 0.0, term))
            groups.append(group)
        return self._finished(m, rates, groups)

    def start(self, m: Chain, start: Body) -> Body:
        args, groups = self._arguments(m), []
        states = start(m, args[: len(self.old_args)])
        rates = self._rates(m, args[1], states, args)
        for direction in self.directions:
            motion = direction(m, args[1], args)
            pushed = self._pushed(m, start.chain, args, [], motion)
            groups.append(
                [
                    _sum(m, x, _times(m, m.select(motion.is_still, 0.0, rate), motion.origin))
                    for x, rate in zip(pushed, rates, strict=True)
                ]
            )
        return self._finished(m, states, groups)

    def jump(self, m: Chain) -> Body | None:
        (early, before, tangents), (late, after, _), args = self._side(m), self._side(m), self._arguments(m)
        inputs, jump = [early, *before, late, *after, *args], self.problem.jump
        gains: Tangents = (
            [*jump(m, inputs[: len(jump.chain.parameters)])] if jump else [None] * len(self.problem.lineage)
        )
        landed = [_sum(m, x, gain) for x, gain in zip(after, gains, strict=False)]
        # Exactly at a switch a rate may be 0/0. Any value will do, for the two halves of the jump cancel it.
        old_rates, new_rates = (
            [m.select(m.is_less(m.abs(x), math.inf), x, 0.0) for x in self._rates(m, variable, states, args)]
            for variable, states in ((early, before), (late, landed))
        )
        groups, is_needed = [], jump is not None
        for direction, own in zip(self.directions, tangents, strict=True):
            motion = direction(m, early, args)
            moves: Tangents = [motion.speed, *map(own.get, range(self.states))]
            delay = self._delay(m, [early, *before], [late, *after], args, [1.0, *old_rates], moves, motion)
            group = [_times(m, m.sub(x, y), delay) for x, y in zip(old_rates, new_rates, strict=True)]
            if jump:
                moves = [
                    _sum(m, x, _times(m, rate, delay))
                    for x, rate in zip(moves, [1.0, *old_rates], strict=False)
                ]
                pushed = self._pushed(m, jump.chain, inputs, moves * 2, motion)
                group = [_sum(m, x, y) for x, y in zip(group, pushed, strict=True)]
            groups.append(group)
            is_needed |= delay is not None
        return self._finished(m, gains, groups) if is_needed else None

    def _delay(
        self,
        m: Chain,
        before: Sequence[Value],
        after: Sequence[Value],
        args: Sequence[Value],
        rates: Tangents,
        moves: Tangents,
        motion: Motion,
    ) -> Value | None:
        """How much later the switch comes that changes here. NaN if several do, and would part."""
        found, own = switches_of(self.problem), 1 + self.problem.original.state_count
        chain = found.chain
        early, late = (
            forward_pass(chain, m, [*x[:own], *args][: len(chain.parameters)]) for x in (before, after)
        )
        shifts, speeds, late_shifts, late_speeds = (
            self._pushed(m, chain, [*x[:own], *args], leading[:own], how)[::2]
            for x in (before, after)
            for leading, how in ((moves, motion), (rates, Motion({})))
        )
        # A formula that is written out for people is taken to be as smooth as it looks.
        places = [i for i, x in enumerate(found.switches) if m.guards_digits or not x.is_guess]
        if all(shifts[i] is None for i in places):
            return None
        flips = [
            m.is_less(0.0, m.abs(m.sub(*(x[one.mode.number] for x in (early, late)))))
            for one in found.switches
        ]
        counts = [
            sum_of_all(m, as_numbers(m, x, one.mode.shape))
            for x, one in zip(flips, found.switches, strict=True)
        ]
        delays = []
        for i in places:
            if speeds[i] is None:  # What only follows another switch has no time of its own.
                continue
            switch = found.switches[i]
            follows = is_nonzero(m, sum((counts[k] for k in switch.inner), 0.0))
            first, second = (
                0.0 if shift is None else -m.div(shift, speed)
                for shift, speed in ((shifts[i], speeds[i]), (late_shifts[i], late_speeds[i]))
            )
            # A gap such as u³ has no speed at its zero, but has one beside it.
            first, second = (
                m.select(is_nonzero(m, speed), a, b)
                for speed, a, b in ((speeds[i], first, second), (late_speeds[i], second, first))
            )
            is_moving = m.mask_or(is_nonzero(m, speeds[i]), is_nonzero(m, late_speeds[i]))
            leads = both(m, both(m, flips[i], negated(m, follows)), is_moving)
            delays.append((leads, first, m.abs(m.sub(first, second)), switch.mode.shape))

        def total(term: Callable[[Value, Value], Value]) -> Value:
            terms = (filled(m, m.select(x, term(delay, blur), 0.0), s) for x, delay, blur, s in delays)
            return sum((sum_of_all(m, x) for x in terms), 0.0)

        mean = m.div(total(lambda delay, _: delay), m.maximum(total(lambda *_: 1.0), 1.0))
        spread = total(lambda delay, blur: m.abs(m.sub(delay, mean)) - 4.0 * blur)
        return m.mul(mean, m.select(m.is_at_most(spread, 1e-9 * m.abs(mean)), 1.0, math.nan))


def _moved(problem: Problem, direction: Direction, extra: Sequence[Shape], guards_digits: bool) -> list[int]:
    """The results that may have a tangent. It only asks what depends on what."""
    if not problem.is_on_scalars and problem.start:
        return list(range(len(problem.lineage)))
    m, count = SimplifiedChain(guards_digits), problem.state_count
    shapes = [node.shape for node in problem.body.chain.parameters[1 + count :]]
    motion = direction(m, m.add_parameter(), [*map(m.add_parameter, [*shapes, *extra])])
    if motion.origin is not None or motion.speed is not None:
        return list(range(len(problem.lineage)))
    moved: set[int] = set()
    while True:
        known = len(moved)
        for body, sides in ((problem.start, 0), (problem.body, 1), (problem.jump, 2)):
            if body:
                parameters, first = body.chain.parameters, sides * (1 + count)
                seeds = [first + i for i in motion.seeds if i < len(shapes)]
                seeds += [side * (1 + count) + 1 + i for side in range(sides) for i in moved if count]
                reached = body.chain.dependents(parameters[i] for i in seeds)
                moved.update(i for i, output in enumerate(body.chain.outputs) if output in reached)
        if len(moved) == known:
            return sorted(moved)


def _may_jump(problem: Problem) -> bool:
    """At a kink, only the rates of derivatives jump."""
    return any(switch.jumps or problem.parent for switch in switches_of(problem).switches)


def extended(
    problem: Problem,
    directions: Sequence[Direction],
    is_masked: bool,
    extra: Sequence[Shape] = (),
    active: Sequence[Sequence[int]] = (),
    guards_digits: bool = True,
) -> tuple[Problem, list[dict[int, int]]]:
    """The problem with tangents in each direction, and for each where the tangent of each result is.

    It takes `extra` arguments after the problem's own.
    """
    active = active or [_moved(problem, direction, extra, guards_digits) for direction in directions]
    writer = _Extension(problem, directions, active, extra, is_masked)
    lineage, places = list(problem.lineage), []
    first = 1 + max((step for path, _ in lineage for step in path), default=-1)
    for number, moved in enumerate(active, first):
        places.append({i: len(lineage) + k for k, i in enumerate(moved)})
        lineage += [((*problem.lineage[i][0], number), problem.lineage[i][1]) for i in moved]
    body = writer.body(SimplifiedChain(guards_digits))
    start = problem.start and writer.start(SimplifiedChain(guards_digits), problem.start)
    jump = writer.jump(SimplifiedChain(guards_digits)) if _may_jump(problem) else None
    shifts = list(problem.shifts)
    for own, is_shift in zip(places, writer.are_shifts, strict=True):
        shifts += [(own[i], own[j]) for i, j in problem.shifts if i in own and j in own and not is_shift]
        shifts += [(place, i) for i, place in own.items() if is_shift]
    larger = Problem(body, problem.tolerance, tuple(lineage), start, jump, problem, problem.is_rough)
    return larger._replace(shifts=tuple(shifts)), places


def rates_at(
    m: Chain, problem: Problem, variable: Value, states: Sequence[Value], args: Sequence[Value]
) -> list[Value]:
    return outputs_of(problem.body.chain, m, [variable, *states[: problem.state_count], *args])
