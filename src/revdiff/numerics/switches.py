"""Where an integrand or a rate jumps, bends, or may peak. The chain says, so no sample has to find it.

A *switch* is a comparison, `abs`, `floor` or the like. It changes where its *gap* crosses a boundary, and
between those places its *mode* is constant. A *landmark* is a gap such as `x - centre` in a smooth formula.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import lru_cache, reduce
from itertools import accumulate, product
from typing import NamedTuple

from revdiff.chain.body import Body
from revdiff.chain.equation import Problem
from revdiff.chain.nodes import Chain, Node, forward_pass, reachable
from revdiff.chain.op import CONSTANT, OPS, PARAMETER, Assembly, Elementwise, Value, View
from revdiff.numerics.blocks import Block, State
from revdiff.transforms.simplify import SimplifiedChain

_COMPARISONS = ("less", "less_equal", "greater", "greater_equal", "is_less", "is_at_most")
_KINKS = ("abs", "relu", "maximum", "minimum")
_SIGNED = ("abs", "sign", "relu", "atan2")
_FURTHEST = 1e100
_STEPS = ("floor", "ceil", "round")
SWITCHES = {*_COMPARISONS, *_SIGNED, *_STEPS, *_KINKS, "mod"}
# Each of these turns back, or has a pole, at this many half turns from a multiple of pi.
_PERIODIC = {"sin": 0.5, "tan": 0.5, "csc": 0.5, "cos": 0.0, "cot": 0.0, "sec": 0.0, "sinc": 0.5}
# And these where the argument at this position is 0.
_TURNS_AT_ZERO = {"pow": 0, "div": 1, "cosh": 0, "hypot": 0, "sech_squared": 0, "lorentzian": 0}

# It changes exactly where `mod` wraps, which `floor(x/y)` may miss by a last digit.
_QUOTIENT = Elementwise(
    "quotient", [None, None], definition=lambda m, x, y: m.round(m.div(x - m.mod(x, y), y))
)


class Switch(NamedTuple):
    """Nodes of the chain of switches. `inner` are the positions of the switches that its gap is made from."""

    gap: Node
    mode: Node
    inner: Sequence[int]
    uses_states: bool
    jumps: bool


class Switches(NamedTuple):
    """`chain` has the parameters of a problem's body. In the variable alone, every node on the way to
    a switch or a landmark moves one way only, for as long as no mode or `turns` changes and no
    landmark or the variable changes sign.
    """

    chain: Chain
    switches: Sequence[Switch]
    turns: Sequence[Node]
    landmarks: Sequence[Node]

    @property
    def has_places(self) -> bool:
        return bool(self.landmarks) or any(not switch.uses_states for switch in self.switches)


def _gaps(m: Chain, node: Node) -> list[tuple[Value, Value]]:
    """With their modes."""
    name, args = node.op.name, node.args
    if name in _STEPS:
        return [(args[0], node)]
    if name == "mod":
        return [(m.div(*args), m[_QUOTIENT](*args))]
    if name in _SIGNED:
        gaps = [args[0]]
    elif name in _COMPARISONS:
        gaps = [m.sub(*args)]
    else:
        gaps = [m.sub(best, x) for best, x in zip(accumulate(args, m[node.op]), args[1:], strict=False)]
    return [(gap, m.sign(gap)) for gap in gaps]


def _landmarks(nodes: Sequence[Node], variable: Node) -> list[Node]:
    """Offsets from something that uses the variable once and is not periodic, as `ln(x) - mu` is."""
    simple, varying, found = {variable}, {variable}, []
    for node in nodes:
        if used := [arg for arg in node.args if arg in varying]:
            varying.add(node)
            name = node.op.name
            is_plain = isinstance(node.op, Elementwise) and name not in _PERIODIC and name not in SWITCHES
            if is_plain and not node.op.gives_mask and len(set(used)) == 1 and used[0] in simple:
                simple.add(node)
                found += [node] * (name in ("add", "sub"))
    is_bent = {arg for x in nodes if x.op.name not in ("add", "sub", "neg", "mul") for arg in x.args}
    is_bent |= {x.args[0] for x in nodes if x.op.name == "mul" and x.args[0] is x.args[1]}
    inside = reachable(is_bent)
    return [node for node in found if node in inside]


def _turning_gap(node: Node) -> Node | None:
    name = node.op.name
    position = 0 if name == "mul" and node.args[0] is node.args[1] else _TURNS_AT_ZERO.get(name)
    return None if position is None else node.args[position]


@lru_cache(128)
def _switches(body: Body, states: int) -> Switches:
    m = SimplifiedChain(guards_digits=True)
    variable, *others = m.parameters_like(body.chain)
    forward_pass(body.chain, m, [variable, *others])
    nodes, varying = list(m.nodes), m.dependents([variable, *others[:states]])
    stateful = m.dependents(others[:states])
    sources = [(x, pair) for x in nodes if x in varying and x.op.name in SWITCHES for pair in _gaps(m, x)]
    switches = []
    for node, (gap, mode) in sources:
        parts = reachable([gap])
        inner = [i for i, (source, _) in enumerate(sources) if source in parts and source is not node]
        switches.append(Switch(gap, mode, inner, not stateful.isdisjoint(parts), node.op.name not in _KINKS))
    landmarks = [node for node in _landmarks(nodes, variable) if node not in stateful]
    needed = reachable([*landmarks, *(switch.gap for switch in switches if not switch.uses_states)])
    on_the_way = [node for node in nodes if node in needed and node in varying]
    turns = [
        m.floor(x.args[0] * (1 / math.pi) + _PERIODIC[x.op.name])
        for x in on_the_way
        if x.op.name in _PERIODIC
    ]
    landmarks += [gap for gap in map(_turning_gap, on_the_way) if gap in varying and gap is not variable]
    m.finish([*(x for switch in switches for x in switch[:2]), *turns, *landmarks])
    return Switches(m, switches, turns, landmarks)


def switches_of(problem: Problem) -> Switches:
    """A derivative has none that its original lacks."""
    original = problem.original
    return _switches(original.body, original.state_count)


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
    with m.while_(s):
        bounds = _bounds(m, found, inputs, s.trial)
        changes = [abs(bounds[x][0] - bounds[x][1]) > 0.0 for x in modes if x in bounds]
        changes += [m.sign(bounds[x][0]) * m.sign(bounds[x][1]) < 0.0 for x in found.landmarks]
        s.before, s.after = m.choose(m.any(changes), [s.before, s.trial], [s.trial, s.after])
        s.trial = m.between(s.before, s.after)
        s.goes_on = (abs(s.trial - s.before) > 0.0) & (abs(s.trial - s.after) > 0.0)
    s.before, s.after = m.choose(m.is_equal(s.before, far), [limit, limit], [s.before, s.after])
    values = forward_pass(found.chain, m, [s.before, *inputs[1:]])
    gaps = [*found.landmarks, *(switch.gap for switch in found.switches if not switch.uses_states)]
    s.is_exact = m.any([m.is_equal(values[gap.number], 0.0) for gap in gaps])
    return s
