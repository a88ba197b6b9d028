"""Builds `diff` and primes: the usual sweep, written into the formula's own chain."""

from __future__ import annotations

from collections.abc import Sequence

from revdiff.calculus.derivatives import jacobian, linearize, pushforward, with_same_parameters
from revdiff.calculus.sides import two_sided
from revdiff.chain import ops
from revdiff.chain.equation import EquationOp
from revdiff.chain.masks import filled
from revdiff.chain.nodes import Chain, Node, outputs_of, reachable
from revdiff.chain.op import CONSTANT, PARAMETER, RESULT, Elementwise, Value
from revdiff.chain.shapes import describe
from revdiff.errors import LimitError, ShapeError
from revdiff.syntax.constructs import made_from
from revdiff.syntax.definition import MAX_NODES
from revdiff.transforms.merge import merged

MAX_ORDER = 30


def _stretch(x: Node, result: Node) -> tuple[Chain, Sequence[Node]]:
    """The way from x to the result as a chain, and what its parameters stand for. The first is x."""
    while x.op is PARAMETER and made_from(x):
        (x,) = made_from(x)
    parts = reachable([result], lambda node: () if node is x else made_from(node))
    m, inputs = Chain(), [x]
    copies = {x: m.add_parameter(x.shape, x.name)}
    varying = {x}

    def copy_of(node: Node) -> Node:
        if node not in copies and node.op is CONSTANT:
            copies[node] = m.constant(node.setting("value"))
        elif node not in copies:
            inputs.append(node)
            copies[node] = m.add_parameter(node.shape, node.name)
        return copies[node]

    for node in sorted(parts - {x}, key=lambda node: (getattr(node.algebra, "depth", 0), node.number)):
        if not varying.isdisjoint(sources := made_from(node)):
            varying.add(node)
            args = list(map(copy_of, sources))
            copies[node] = (
                args[0] if node.op is PARAMETER else m.append(node.op, args, node.settings, node.shape)
            )
    return m.finish([copy_of(result)]), inputs


def _is_elementwise(chain: Chain) -> bool:
    def keeps_apart(node: Node) -> bool:
        if isinstance(node.op, EquationOp):  # Each point is a problem of its own.
            problem = node.settings[0]
            return bool(problem.is_on_scalars)
        return isinstance(node.op, Elementwise) or node.op in (ops.BROADCAST, ops.RESHAPE, RESULT)

    return all(keeps_apart(node) for node in chain.nodes if node.args)


def derivative(m: Chain, x: Node, result: Node, order: int) -> Value:
    """In an array: element by element, if the result is so made; or the gradient of a scalar."""
    if not 0 <= order <= MAX_ORDER:
        raise LimitError(f"the order of a derivative must be from 0 to {MAX_ORDER}, not {order}")
    chain, inputs = _stretch(x, result)
    is_gradient = bool(x.shape) and not result.shape and order == 1
    if x.shape and order and not is_gradient and not _is_elementwise(chain):
        raise ShapeError(
            f"a derivative in an array of {describe(x.shape)} needs a result that is made element by "
            "element, or a scalar one for the gradient"
        )
    chain = two_sided(chain, [0]) if order > 1 else chain
    for _ in range(order):
        swept, parameters = with_same_parameters(chain)
        at = linearize(chain, swept, parameters, [0], masked=True)
        ones = (at.wrt[0], (filled(swept, 1.0, x.shape), True), ())
        chain = merged(swept.finish(jacobian(at, "reverse")[0] if is_gradient else pushforward(at, [ones])))
        if len(chain.nodes) > MAX_NODES // 4:
            raise LimitError(f"this derivative expands to more than {MAX_NODES // 4:,} nodes")
    return m.node_for(outputs_of(chain, m, list(map(m.node_for, inputs)))[0])
