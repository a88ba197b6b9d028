"""A Jacobian of many sweeps, as one sweep from a batch of seeds."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import accumulate
from math import prod

from revdiff.calculus.derivatives import Mode, cheaper_mode, jacobian, size, with_vectors
from revdiff.calculus.linearization import Linearization
from revdiff.chain.algebra import Algebra
from revdiff.chain.masks import as_numbers
from revdiff.chain.nodes import Chain, Node
from revdiff.chain.op import JointOp, Value
from revdiff.chain.ops.layout import transpose
from revdiff.chain.scan import ScanOp, all_nodes
from revdiff.chain.shapes import key_along
from revdiff.chain.steps import reshaped
from revdiff.transforms.merge import merged
from revdiff.transforms.scan_writer import ScanWriter

MOST_WRITTEN_OUT = (
    16  # Sweeps. So few are each written by itself, which leaves out what its seed cannot reach.
)
_BATCH_ELEMENTS = 2**21  # Of a batch's largest array.


def can_batch(chain: Chain) -> bool:
    """The sweeps of an equation share its solve as they are, and a user's own rule takes one at a time."""
    return not any(isinstance(x.op, JointOp) and not isinstance(x.op, ScanOp) for x in all_nodes(chain))


def _swept(m: Algebra, sweep: Chain, inputs: Sequence[Value], first: Value, count: int) -> list[Value]:
    """From `count` rows of the identity, which are the sweep's last parameters laid end to end."""
    import numpy as np

    from revdiff.transforms.batch import Item, batched

    items, start = [Item(x, False) for x in inputs], 0
    for node in sweep.parameters[len(inputs) :]:
        rows = m.constant(np.arange(float(count)).reshape(-1, *(1,) * len(node.shape)))
        places = np.arange(float(prod(node.shape))).reshape(1, *node.shape) + start
        is_seeded = m.is_equal(m.add(rows, first), m.constant(places))
        items.append(Item(as_numbers(m, is_seeded, (count, *node.shape)), True))
        start += places.size
    return batched(sweep, m, count, items)


def _stacks(m: Algebra, sweep: Chain, inputs: Sequence[Value], count: int) -> list[Value]:
    """Each of the sweep's outputs for every seed, and perhaps for a few of zeros after those."""
    moved = sweep.dependents(sweep.parameters[len(inputs) :])
    largest = max(prod(node.shape) for node in moved)
    batches = -(-count // max(1, _BATCH_ELEMENTS // max(largest, 1)))
    if batches == 1:
        return _swept(m, sweep, inputs, 0.0, count)
    each, writer = -(-count // batches), ScanWriter(m, [0.0, float(batches - 1)], batches)
    body, inner = writer.body, [writer.input("fixed", x) for x in inputs]
    for rows in _swept(body, sweep, inner, body.mul(writer.counter, float(each)), each):
        writer.output(rows, "row", rows.shape)
    return [reshaped(m, x, (batches * each, *x.shape[2:])) for x in writer.finish()]


def batched_jacobian(at: Linearization, mode: Mode | None = None) -> list[list[Value]]:
    """As `jacobian`, in some of the chain's parameters. Neither its work nor its code grows by the sweep."""
    m, chain, mode = at.m, at.chain, mode or cheaper_mode(at.chain.outputs, at.wrt)
    seeded = at.wrt if mode == "forward" else chain.outputs
    if size(seeded) <= MOST_WRITTEN_OUT or chain.is_scalar or not can_batch(chain):
        return jacobian(at, mode)
    places = {node: place for place, node in enumerate(chain.parameters)}
    sweep, _, parts = with_vectors(chain, [places[node] for node in at.wrt], mode, at.masked, is_unit=True)
    inputs = [at.values[node.number] for node in chain.parameters]
    stacks = _stacks(m, merged(sweep.finish(parts)), inputs, size(seeded))

    def block(stack: Value, node: Node, start: int) -> Value:
        rows, other = range(start, start + prod(node.shape)), stack.shape[1:]
        part = m.index(stack, key_along(stack.shape, 0, rows))
        if mode == "reverse":
            return reshaped(m, part, node.shape + other)
        return reshaped(m, transpose(m, part, *range(1, len(stack.shape)), 0), other + node.shape)

    starts = list(zip(seeded, accumulate((prod(node.shape) for node in seeded), initial=0), strict=False))
    if mode == "reverse":
        return [[block(stack, *each) for stack in stacks] for each in starts]
    return [[block(stack, *each) for each in starts] for stack in stacks]
