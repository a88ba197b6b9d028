"""Where an integrand or a rate jumps, bends, or may peak. The chain says, so no sample has to find it.

A *switch* is a comparison, `abs`, `floor` or the like. It changes where its *gap* crosses a boundary, and
between those places its *mode* is constant.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import lru_cache
from itertools import accumulate
from typing import NamedTuple

from revdiff.chain.body import Body
from revdiff.chain.equation import Problem, problem_of
from revdiff.chain.masks import filled
from revdiff.chain.nodes import Chain, Node, forward_pass, reachable
from revdiff.chain.op import Elementwise, Value
from revdiff.numerics.landmarks import PERIODIC, STAIRS, bells, divisor, landmarks, may_leap, turning_gap
from revdiff.transforms.simplify import SimplifiedChain

COMPARISONS = ("less", "less_equal", "greater", "greater_equal", "is_less", "is_at_most")
_KINKS = ("abs", "relu", "maximum", "minimum")
_SIGNED = ("abs", "sign", "relu", "atan2")
_TESTS = ("equal", "not_equal", "is_equal", "logical_not", "logical_and", "logical_or", "where")
SWITCHES = {*COMPARISONS, *_SIGNED, *STAIRS, *_KINKS, "mod"}

# It changes exactly where `mod` wraps, which `floor(x/y)` may miss by a last digit.
_QUOTIENT = Elementwise(
    "quotient", [None, None], definition=lambda m, x, y: m.round(m.div(x - m.mod(x, y), y))
)


class Switch(NamedTuple):
    """Nodes of the chain of switches. It only follows, if one at an `inner` position changes too.

    One that `is_guess` stands for no operation, but for a place where a smooth formula may leap or peak.
    """

    gap: Node
    mode: Node
    inner: Sequence[int]
    uses_states: bool
    jumps: bool
    is_guess: bool = False


class Switches(NamedTuple):
    """`chain` has the parameters of a problem's body. In the variable alone, every node on the way to
    a switch or a landmark moves one way only, for as long as no mode or `turns` changes and no
    landmark or the variable changes sign. If it `is_opaque`, a loop or an equation may turn back.
    """

    chain: Chain
    switches: Sequence[Switch]
    turns: Sequence[Node]
    landmarks: Sequence[Node]
    is_opaque: bool

    @property
    def has_places(self) -> bool:
        return bool(self.landmarks) or any(not switch.uses_states for switch in self.switches)


def _gaps(m: Chain, node: Node) -> list[tuple[Value, Value]]:
    """With their modes."""
    name, args = node.op.name, node.args
    if name in STAIRS:
        return [(args[0], node)]
    if name == "mod":
        return [(m.div(*args), m[_QUOTIENT](*args))]
    if name in _SIGNED:
        gaps = [args[0]]
    elif name in COMPARISONS:
        gaps = [m.sub(*args)]
    else:
        gaps = [m.sub(best, x) for best, x in zip(accumulate(args, m[node.op]), args[1:], strict=False)]
    return [(gap, m.sign(gap)) for gap in gaps]


def _tested(node: Node) -> Sequence[Node]:
    """The arguments whose kinks it can make into jumps, as `abs(u)/u` and `max(u, 0) == 0` do."""
    if node.op.name in _TESTS:
        return node.args[:1] if node.op.name == "where" else node.args
    return [x for x in [divisor(node)] if x]


def _gaps_at_ends(m: Chain, node: Node) -> list[tuple[Node, Node]]:
    """An integral or a solution has a kink where one of its own switches passes an end, or 0."""
    problem: Problem = node.settings[0]
    original, args = problem.original, node.args
    if node.op.symbol == "root" or problem.points([x.shape for x in args]):
        return []
    found, limits = switches_of(problem), original.limits
    states = [filled(m, 0.0, shape) for shape in original.shapes[: original.state_count]]
    pairs = []
    for end in [0.0, *(limits(m, [0.0, *args][: len(limits.chain.parameters)]) if limits else args[:2])]:
        values = forward_pass(found.chain, m, [end, *states, *args][: len(found.chain.parameters)])
        own = (x for x in found.switches if not (x.uses_states or x.is_guess))
        pairs += [(m.node_for(values[x.gap.number]), m.node_for(values[x.mode.number])) for x in own]
    return list(dict.fromkeys(pairs))


@lru_cache(128)
def _switches(body: Body, states: int) -> Switches:
    m = SimplifiedChain(guards_digits=True)
    variable, *others = m.parameters_like(body.chain)
    forward_pass(body.chain, m, [variable, *others])
    nodes, varying = list(m.nodes), m.dependents([variable, *others[:states]])
    stateful = m.dependents(others[:states])
    sources = [(x, pair) for x in nodes if x in varying and x.op.name in SWITCHES for pair in _gaps(m, x)]
    tested, switches = reachable(arg for x in nodes for arg in _tested(x)), list[Switch]()
    for node, (gap, mode) in sources:
        parts, jumps = reachable([gap]), node.op.name not in _KINKS or node in tested
        inner = [i for i, (source, _) in enumerate(sources) if source in parts and source is not node]
        switches.append(Switch(gap, mode, inner, not stateful.isdisjoint(parts), jumps))

    def add(gap: Node, mode: Node, jumps: bool, is_guess: bool) -> None:
        parts = reachable([gap])
        if variable in parts or not stateful.isdisjoint(parts):
            switches.append(
                Switch(gap, mode, range(len(sources)), not stateful.isdisjoint(parts), jumps, is_guess)
            )

    marks = [node for node in landmarks(nodes, variable) if node not in stateful]
    for gap in may_leap(nodes, [x for x in marks if not m.dependents(others).isdisjoint([x])]):
        add(gap, m.sign(gap), jumps=True, is_guess=True)
    before_events = reachable(switch.gap for switch in switches if switch.uses_states)
    turning = [turning_gap(node) for node in nodes if node in before_events and not divisor(node)]
    for gap in dict.fromkeys(x for x in (*bells(nodes), *turning) if x and x in stateful):
        add(gap, m.sign(gap), jumps=False, is_guess=True)
    for node in filter(problem_of, nodes):
        for gap, mode in _gaps_at_ends(m, node):
            add(gap, mode, jumps=False, is_guess=False)
    needed = reachable([*marks, *(switch.gap for switch in switches if not switch.uses_states)])
    varying = m.dependents([variable])
    on_the_way = [node for node in m.nodes if node in needed and node in varying]
    turns = [
        m.floor(x.args[0] * (1 / math.pi) + PERIODIC[x.op.name]) for x in on_the_way if x.op.name in PERIODIC
    ]
    marks += [gap for gap in map(turning_gap, on_the_way) if gap in varying and gap is not variable]
    m.finish([*(x for switch in switches for x in switch[:2]), *turns, *marks])
    return Switches(m, switches, turns, marks, is_opaque=any(x.op.has_body for x in on_the_way))


def switches_of(problem: Problem) -> Switches:
    """A derivative has none that its original lacks."""
    original = problem.original
    return _switches(original.body, original.state_count)
