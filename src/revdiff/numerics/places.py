"""Finds the next place at which a switch or a landmark of the variable alone changes, by bisection."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from itertools import product

from revdiff.chain.equation import Problem
from revdiff.chain.nodes import Node, forward_pass
from revdiff.chain.op import CONSTANT, OPS, PARAMETER, Assembly, Elementwise, Value, View
from revdiff.numerics.blocks import Block, State
from revdiff.numerics.switches import Switches, switches_of

_FURTHEST = 1e100
_SAMPLES = 256


def _bounds(m: Block, found: Switches, inputs: Sequence[Value], end: Value) -> dict[Node, list[Value]]:
    """For each node that the variable moves, two values between which it stays as the variable goes from
    its input to `end`; if no mode changes on the way. Each operation then has its extremes at corners.
    """
    values, bounds = forward_pass(found.chain, m, inputs), {found.chain.parameters[0]: [inputs[0], end]}
    for node in found.chain.nodes:
        if node.op in (PARAMETER, CONSTANT) or bounds.keys().isdisjoint(node.args):
            continue
        distinct = list(dict.fromkeys(node.args))
        ends = [bounds.get(arg) or [values[arg.number]] for arg in distinct]
        is_in_step = not isinstance(node.op, Elementwise) or sum(len(x) > 1 for x in ends) > 3
        corners = [[x[side] for x in ends] for side in (0, -1)] if is_in_step else product(*ends)
        results = [
            m[node.op](*(corner[distinct.index(arg)] for arg in node.args), *node.settings)
            for corner in corners
        ]
        if node.op.gives_mask:
            continue  # Its own switch says when it changes.
        if results[2:] or isinstance(node.op, View | Assembly):
            results = [reduce(m[OPS[name]], results) for name in ("minimum", "maximum")]
        bounds[node] = results
    return bounds


def next_place(m: Block, problem: Problem, args: Sequence[Value], start: Value, limit: Value) -> State:
    """The first switch or landmark in the variable alone, from `start` towards `limit`: it lies between
    `before` and `after`, which are neighbouring floats. With none, both are the limit.
    """
    found, original = switches_of(problem), problem.original
    states = [m.broadcast(0.0, s) if s else 0.0 for s in original.shapes[: original.state_count]]
    start = m.larger(m.smaller(start, _FURTHEST), -_FURTHEST)
    inputs = [start, *states, *args[: len(found.chain.parameters) - 1 - len(states)]]
    modes = [*(switch.mode for switch in found.switches if not switch.uses_states), *found.turns]
    far = m.larger(m.smaller(limit, _FURTHEST), -_FURTHEST)
    s = State(goes_on=True, before=start, after=far, trial=far)

    def sampled(done: Value) -> Value:
        """With no bounds to trust, it looks ahead in steps: short ones near the start, and then even ones."""
        span = abs(far - start)
        step = m.smaller(0.2 * done + 1e-9 * m.smaller(span, 1.0 + abs(start)), span / _SAMPLES)
        step = m.larger(step, 1e-12 * abs(start))
        return m.select(done + step < span, start + m.sign(far - start) * (done + step), far)

    s.trial = sampled(0.0) if found.is_opaque else far
    with m.while_(s):
        bounds = _bounds(m, found, inputs, s.trial)
        changes = [abs(bounds[x][0] - bounds[x][1]) > 0.0 for x in modes if x in bounds]
        changes += [m.sign(bounds[x][0]) * m.sign(bounds[x][1]) < 0.0 for x in found.landmarks]
        has_changed = m.any(changes)
        s.before, s.after = m.choose(has_changed, [s.before, s.trial], [s.trial, s.after])
        s.trial = m.between(s.before, s.after)
        s.goes_on = (abs(s.trial - s.before) > 0.0) & (abs(s.trial - s.after) > 0.0)
        if found.is_opaque:
            is_looking = m.is_equal(s.after, far) & m.no(has_changed) & s.goes_on
            s.trial = m.select(is_looking, sampled(abs(s.before - start)), s.trial)
    s.before, s.after = m.choose(m.is_equal(s.before, far), [limit, limit], [s.before, s.after])
    values = forward_pass(found.chain, m, [s.before, *inputs[1:]])
    gaps = [*found.landmarks, *(switch.gap for switch in found.switches if not switch.uses_states)]
    s.is_exact = m.any([m.is_equal(values[gap.number], 0.0) for gap in gaps])
    return s
