"""A Jacobian of many sweeps, as one sweep from a batch of seeds."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import accumulate
from math import prod
from typing import Any

from revdiff.calculus.derivatives import Mode, cheaper_mode, jacobian, size, with_vectors
from revdiff.calculus.linearization import Linearization
from revdiff.calculus.scan import SCAN
from revdiff.chain.algebra import Algebra
from revdiff.chain.masks import as_numbers
from revdiff.chain.nodes import Chain, Node
from revdiff.chain.op import JointOp, Value
from revdiff.chain.ops.layout import transpose
from revdiff.chain.scan import all_nodes
from revdiff.chain.shapes import cut_into, key_along
from revdiff.chain.steps import reshaped
from revdiff.transforms.merge import merged
from revdiff.transforms.scan_writer import ScanWriter

# Sweeps. So few are each written by itself, which leaves out what its seed cannot reach.
MOST_WRITTEN_OUT = 16
_BATCH_ELEMENTS = 2**21  # Of a batch's largest array.


def can_batch(chain: Chain) -> bool:
    """The sweeps of an equation share its solve as they are, and a user's own rule takes one at a time."""
    return not any(isinstance(x.op, JointOp) and x.op is not SCAN for x in all_nodes(chain))


def by_node(numbers: Any, nodes: Sequence[Node]) -> list[Value]:
    """A vector with a number for each element of these nodes, cut into their shapes."""
    return cut_into(numbers, [node.shape for node in nodes])


def _swept(
    m: Algebra, sweep: Chain, inputs: Sequence[Value], numbers: Sequence[Value], first: Value, count: int
) -> list[Value]:
    import numpy as np

    from revdiff.transforms.batch import Item, batched

    items = [Item(x, False) for x in inputs]
    for node, own in zip(sweep.parameters[len(inputs) :], numbers, strict=True):
        rows = m.constant(np.arange(float(count)).reshape(-1, *(1,) * len(node.shape)))
        items.append(Item(as_numbers(m, m.is_equal(m.add(rows, first), own), (count, *node.shape)), True))
    return batched(sweep, m, count, items)


def swept_by_number(
    m: Algebra, sweep: Chain, inputs: Sequence[Value], numbers: Sequence[Value], count: int, fewest: int = 1
) -> list[Value]:
    """The outputs of `count` sweeps, stacked; and perhaps of a few more, from seeds of zeros.

    The seeds are the last parameters. `numbers` has, for each of their elements, the sweep in which it is 1.
    """
    moved = sweep.dependents(sweep.parameters[len(inputs) :])
    largest = max(prod(node.shape) for node in moved)
    batches = -(-count // max(fewest, _BATCH_ELEMENTS // max(largest, 1)))
    if batches == 1:
        return _swept(m, sweep, inputs, numbers, 0.0, count)
    each, writer = -(-count // batches), ScanWriter(m, [0.0, float(batches - 1)], batches)
    body, (inner, own) = (
        writer.body,
        ([writer.input("fixed", x) for x in group] for group in (inputs, numbers)),
    )
    for rows in _swept(body, sweep, inner, own, body.mul(writer.counter, float(each)), each):
        writer.output(rows, "row", rows.shape)
    return [reshaped(m, x, (batches * each, *x.shape[2:])) for x in writer.finish()]


def batched_jacobian(at: Linearization, mode: Mode | None = None) -> list[list[Value]]:
    """As `jacobian`, in some of the chain's parameters. Neither its work nor its code grows by the sweep."""
    m, chain, mode = at.m, at.chain, mode or cheaper_mode(at.chain.outputs, at.wrt)
    seeded = at.wrt if mode == "forward" else chain.outputs
    if size(seeded) <= MOST_WRITTEN_OUT or chain.is_scalar or not can_batch(chain):
        return jacobian(at, mode)
    import numpy as np

    places = {node: place for place, node in enumerate(chain.parameters)}
    sweep, _, parts = with_vectors(chain, [places[node] for node in at.wrt], mode, at.masked, is_unit=True)
    inputs = [at.values[node.number] for node in chain.parameters]
    starts = list(zip(seeded, accumulate((prod(node.shape) for node in seeded), initial=0), strict=False))
    numbers = list(map(m.constant, by_node(np.arange(size(seeded)), seeded)))
    stacks = swept_by_number(m, merged(sweep.finish(parts)), inputs, numbers, size(seeded))

    def block(stack: Value, node: Node, start: int) -> Value:
        rows, other = range(start, start + prod(node.shape)), stack.shape[1:]
        part = m.index(stack, key_along(stack.shape, 0, rows))
        if mode == "reverse":
            return reshaped(m, part, node.shape + other)
        return reshaped(m, transpose(m, part, *range(1, len(stack.shape)), 0), other + node.shape)

    if mode == "reverse":
        return [[block(stack, *each) for stack in stacks] for each in starts]
    return [[block(stack, *each) for each in starts] for stack in stacks]
