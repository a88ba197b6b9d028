"""Finds the operation that made a NaN or an infinity, and the kinks that a result passed through."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from revdiff.chain.algebra import Algebra
from revdiff.chain.masks import both, either, negated
from revdiff.chain.nodes import Chain, Node
from revdiff.chain.op import PARAMETER, ArrayOp, Elementwise, Mask, Value
from revdiff.chain.shapes import describe, shape_of
from revdiff.chain.steps import Site, broadcasting
from revdiff.interpret.run import anywhere


class Spot(NamedTuple):
    """One element of one node; the index is empty for a scalar."""

    node: Node
    element: tuple[int, ...]


def first_spot(node: Node, mask: Mask) -> Spot:
    if not node.shape:
        return Spot(node, ())
    import numpy as np

    flat = np.argmax(np.broadcast_to(mask, node.shape))
    return Spot(node, tuple(map(int, np.unravel_index(flat, node.shape))))


def _needs(m: Algebra, values: Sequence[Value], node: Node, mask: Mask) -> Iterator[tuple[Node, Mask]]:
    """The elements of each argument that the masked elements of the node were computed from."""
    op, arguments = node.op, [values[arg.number] for arg in node.args]
    if isinstance(op, Elementwise):
        chosen = op.chooses(m, *arguments, values[node.number]) if op.chooses else [True] * len(arguments)
        for arg, value, is_chosen in zip(node.args, arguments, chosen, strict=True):
            if op.kink:  # A NaN wins every max and min.
                is_chosen = either(m, is_chosen, m.is_nan(value))
            needed = both(m, mask, is_chosen)
            spread = broadcasting(arg.shape, node.shape)
            yield arg, needed if arg.shape == node.shape else spread.transposed().reach(m, needed)
    elif isinstance(op, ArrayOp):
        site = Site(m, arguments, values[node.number], node.settings, None)
        for position, arg in enumerate(node.args):
            if not op.has_slope(position):
                yield arg, True
                continue
            for path in op.paths(site, position):
                needed = mask
                for step in (step.transposed() for step in reversed(path)):
                    needed = step.reach(m, needed)
                yield arg, either(m, needed, m.is_nan(arguments[position])) if op.kink else needed


def _trace(
    m: Algebra, values: Sequence[Value], node: Node, mask: Mask, is_bad: Callable[[Node], Mask]
) -> tuple[Node, Mask]:
    """Follows bad elements back to a node that needs no bad element of any argument."""
    while True:
        for arg, needed in _needs(m, values, node, mask):
            bad = both(m, needed, is_bad(arg))
            if anywhere(bad):
                node, mask = arg, bad
                break
        else:
            return node, mask


def is_not_finite(m: Algebra, value: Value) -> Mask:
    return negated(m, m.is_less(m.abs(value), math.inf))


def origin(m: Algebra, values: Sequence[Value], root: Node, suspects: Callable[[Node], Value]) -> Spot:
    """Where `suspects(node)`, a value or a tangent, first stopped being finite on the way to the root."""

    def is_bad(node: Node) -> Mask:
        return is_not_finite(m, suspects(node))

    return first_spot(*_trace(m, values, root, is_bad(root), is_bad))


def culprits(m: Algebra, values: Sequence[Value], root: Node) -> list[Spot]:
    """What made the root NaN, if it is; then what made the infinity behind it, if there is one."""
    mask = m.is_nan(values[root.number])
    if not anywhere(mask):
        return [origin(m, values, root, lambda node: values[node.number])]
    maker, mask = _trace(m, values, root, mask, lambda node: m.is_nan(values[node.number]))
    source = _trace(m, values, maker, mask, lambda node: is_not_finite(m, values[node.number]))
    return [first_spot(maker, mask)] if source[0] is maker else [first_spot(maker, mask), first_spot(*source)]


def kinks(m: Algebra, chain: Chain, values: Sequence[Value], varied: Sequence[Node]) -> list[Spot]:
    """The kinks, jumps and branch boundaries that lie between the varied parameters and the result."""
    found = {}
    for node in chain.nodes:
        if node.op.kink:
            operands = [values[arg.number] for arg in node.args]
            if anywhere(mask := node.op.kink(m, *operands, values[node.number], *node.settings)):
                found[node] = mask
    if not found:
        return []
    dependent = chain.dependents(varied)
    needed: dict[Node, Mask] = dict.fromkeys(chain.outputs, True)
    spots = []
    for node in reversed(chain.nodes[min(node.number for node in found) :]):
        if node in dependent and not node.op.gives_mask and anywhere(mask := needed.pop(node, False)):
            if anywhere(reached := both(m, mask, found.get(node, False))):
                spots.append(first_spot(node, reached))
            for arg, more in _needs(m, values, node, mask):
                needed[arg] = either(m, needed.get(arg, False), more)
    return spots[::-1]


def spelled(spot: Spot, values: Sequence[Value]) -> str:
    """The operation with its arguments' values, such as `ln(-1)` or `1 / 0`."""
    node, element = spot

    def shown(of: Node) -> str:
        value, shape = values[of.number], of.shape
        if shape and isinstance(node.op, ArrayOp):
            return f"an array of {describe(shape)}"
        if shape_of(value):
            value = value[
                tuple(i if n > 1 else 0 for i, n in zip(element[-len(shape) :], shape, strict=True))
            ]
        return f"{value:.15g}"

    where = f" at index {list(element)}" if element else ""
    if not node.args:
        return f"{node.name} = {shown(node)}{where}" if node.op is PARAMETER else shown(node) + where
    symbol, texts = node.op.symbol, [shown(arg) for arg in node.args[:6]]
    if len(texts) == 2 and not symbol[0].isalpha():
        return f" {symbol} ".join(f"({text})" if text[0] == "-" else text for text in texts) + where
    return f"{symbol}({', '.join(texts)}{', …' * (len(node.args) > 6)}){where}"
