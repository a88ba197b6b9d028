"""Higher derivatives at the kink of `abs`, as the mean of those on its two sides.

On either side of the point, along a line in no special direction, each abs(u) is u or -u, and the formula
is smooth. If it is smooth at the point too, both sides have its true derivatives, however it is written.
"""

from __future__ import annotations

from collections.abc import Sequence
from random import Random

from revdiff.calculus.derivatives import linearize, pushforward
from revdiff.chain.masks import both, filled
from revdiff.chain.nodes import Chain, Node, outputs_of
from revdiff.chain.op import OPS, PARAMETER, JointOp, Value
from revdiff.chain.scan import all_nodes
from revdiff.transforms.scan_writer import with_bodies
from revdiff.transforms.simplify import SimplifiedChain
from revdiff.transforms.smooth import MAGNITUDES, smoothed

_ABS, _RELU, _MAX, _MIN = (OPS[name] for name in ("abs", "relu", "maximum", "minimum"))
_DEEPEST = 3  # Each level of kinks inside kinks costs sweeps of its own.


def two_sided(chain: Chain, wrt: Sequence[int] | None = None) -> Chain:
    """The chain to take higher derivatives of. It is the same one, unless it has a magnitude."""
    chain = smoothed(chain)
    if any(node.op in MAGNITUDES for node in all_nodes(chain)):
        chain = with_bodies(chain, two_sided)
    if not any(node.op is _ABS for node in chain.nodes):
        return chain
    wrt = range(len(chain.parameters)) if wrt is None else wrt
    varying = chain.dependents(chain.parameters[i] for i in wrt)
    if not (kinked := chain.dependents(node for node in varying if node.op is _ABS)):
        return chain
    depths: dict[Node, int] = {}  # How many kinks lie one inside another, down from each node.
    for node in chain.nodes:
        depths[node] = max((depths[arg] for arg in node.args), default=0) + (
            node in kinked and _is_kink(node)
        )
    kinks = [node for node in chain.nodes if node in kinked and _is_kink(node) and depths[node] <= _DEEPEST]
    opaque = chain.dependents(n for n in varying if isinstance(n.op, JointOp) or n.op.name not in OPS)
    m = SimplifiedChain(guards_digits=True)
    inputs = m.parameters_like(chain)
    ahead: dict[Node, Value] = {node: 1.0 for node in kinks if depths[node] == 1}
    behind: dict[Node, Value] = dict.fromkeys(ahead, -1.0)
    for depth in range(1, _DEEPEST + 1):  # The signs inside a kink decide its own.
        if group := [node for node in kinks if depths[node] == depth and node not in opaque]:
            found = [*_along(m, chain, wrt, ahead, group), *_along(m, chain, wrt, behind, group)]
            for node, slope, bend, back_slope, back_bend in zip(group, *found, strict=True):
                # Where the sides are not alike there is a true kink, which must keep its usual slope.
                is_alike = depth == 1 or m.is_equal(m.abs(slope), m.abs(back_slope))
                ahead[node] = m.select(is_alike, _sign(m, slope, _sign(m, bend, 1.0)), 0.0)
                behind[node] = m.select(is_alike, _sign(m, m.neg(back_slope), _sign(m, back_bend, -1.0)), 0.0)
    sides = [_one_side(m, chain, inputs, signs) for signs in (ahead, behind)]
    # Halving a subnormal number first would round it, and adding huge ones first would overflow.
    return m.finish(
        [
            a if a is b else m.select(m.is_less(m.abs(a), 1.0), 0.5 * (a + b), 0.5 * a + 0.5 * b)
            for a, b in ([values[output] for values in sides] for output in chain.outputs)
        ]
    )


def _is_kink(node: Node) -> bool:
    return node.op in (_ABS, _RELU) or (node.op in (_MAX, _MIN) and len(node.args) == 2)


def _gap(m: Chain, args: Sequence[Value]) -> Value:
    """What is 0 at the kink."""
    return m.sub(*args) if args[1:] else args[0]


def _sign(m: Chain, x: Value, otherwise: Value) -> Value:
    return m.select(m.is_less(0.0, x), 1.0, m.select(m.is_less(x, 0.0), -1.0, otherwise))


def _one_side(m: Chain, chain: Chain, inputs: Sequence[Value], signs: dict[Node, Value]) -> dict[Node, Value]:
    """Each node's value, with a kink's gap taken to have its sign in `signs` where it is 0."""
    values = dict(zip(chain.parameters, inputs, strict=True))
    for node in chain.nodes:
        if node.op is PARAMETER:
            continue
        m.span, args = node.span, [values[arg] for arg in node.args]
        value = m[node.op](*args, *node.settings)
        if node.op is _ABS and node in signs:
            value = m.add(m.mul(_sign(m, args[0], signs[node]), args[0]), 0.0)  # Never -0.
        elif node in signs:
            is_tied = m.is_equal(_gap(m, args), 0.0)
            lead = m.neg(signs[node]) if node.op is _MIN else signs[node]
            value = m.select(both(m, is_tied, m.is_less(0.0, lead)), args[0], value)
            value = m.select(both(m, is_tied, m.is_less(lead, 0.0)), args[1] if args[1:] else 0.0, value)
        values[node] = filled(m, value, node.shape) if node in signs else value
    return values


def _along(
    m: Chain, chain: Chain, wrt: Sequence[int], signs: dict[Node, Value], kinks: Sequence[Node]
) -> list[list[Value]]:
    """The first and the second derivative of each kink's gap along the line. The latter is for abs(x^2)."""
    gaps, random = SimplifiedChain(guards_digits=True), Random(0)
    inputs = gaps.parameters_like(chain)
    held = {node: gaps.add_parameter(node.shape) for node in signs}
    values = _one_side(gaps, chain, inputs, held)
    gaps.finish([_gap(gaps, [values[arg] for arg in node.args]) for node in kinks])
    line = [_direction(inputs[i], random) for i in wrt]
    point = [*m.parameters, *(filled(m, sign, node.shape) for node, sign in signs.items())]
    found = []
    last: Chain = gaps
    for _ in range(2):
        slopes = SimplifiedChain(guards_digits=True)
        at = linearize(last, slopes, slopes.parameters_like(last), wrt, masked=True)
        seeds = [(node, (slopes.constant(step), True), ()) for node, step in zip(at.wrt, line, strict=True)]
        last = slopes.finish(pushforward(at, seeds))
        found.append(outputs_of(last, m, point))
    return found


def _direction(node: Node, random: Random) -> Value:
    if not node.shape:
        return random.uniform(1, 2)
    import numpy as np

    return np.random.default_rng(random.getrandbits(32)).uniform(1, 2, node.shape)
