"""Decides which nodes are kept in memory, and in which pass each is computed.

Every other node is computed afresh inside each loop that needs it: arithmetic costs less than memory.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from math import prod

from revdiff.chain import ops
from revdiff.chain.nodes import Chain, Node
from revdiff.chain.op import Elementwise, Reduction, View
from revdiff.chain.shapes import Shape
from revdiff.native.plan.costs import is_elementary
from revdiff.native.plan.loop_ops import GATHER, PRODUCT, ROUTINE, RUNNING, SCATTER_ADD
from revdiff.native.plan.tiling import SHORTEST_VECTOR

# A node that more loops than this would compute, or one loop at more offsets, is kept.
_MOST_REPEATS = 3
_MOST_OVERLAID = 12
_LONGEST_FUSED_RUN = 10_000

# A loop's need of a node: its pass, its shape, and the views by which it gets there.
_Use = tuple[int, Shape, tuple[int, ...]]


def squeezed(shape: Shape) -> Shape:
    return tuple(length for length in shape if length != 1)


def is_view(node: Node) -> bool:
    """Whether each element is just an element of the argument, at an index that is linear in its own."""
    if node.op is ops.RESHAPE:
        return squeezed(node.shape) == squeezed(node.args[0].shape)
    return isinstance(node.op, View)


def is_overlay(node: Node) -> bool:
    """Whether a scatter is best computed element by element, as a sum over the blocks that hold each."""
    if node.op is not ops.SCATTER or len(node.args) > _MOST_OVERLAID:
        return False
    is_dense = all(isinstance(entry, int) or entry.step == 1 for key in node.setting("keys") for entry in key)
    return is_dense and all(not part.shape or 4 * prod(part.shape) >= prod(node.shape) for part in node.args)


def _is_column(node: Node) -> bool:
    """Whether a vector was cut across an array's rows. One that is read many times is first made dense."""
    if len(squeezed(node.shape)) != 1 or node.shape[-1] < SHORTEST_VECTOR:
        return False
    while node.op is ops.RESHAPE:
        node = node.args[0]
    if node.op is not ops.INDEX or len(node.args[0].shape) != 2:
        return False
    return isinstance(node.setting("key")[1], int) != (node.args[0].op is ops.TRANSPOSE)


def domain(node: Node) -> Shape:
    """The indices that the loop for a kept node runs over."""
    return (
        node.args[0].shape
        if isinstance(node.op, Reduction) or node.op in (SCATTER_ADD, ROUTINE)
        else node.shape
    )


def _in_step(node: Node) -> Sequence[Node]:
    """The arguments that it needs only at the index being computed."""
    if node.op in (SCATTER_ADD, ROUTINE):
        return node.args[::2]
    return node.args if isinstance(node.op, Elementwise | Reduction) else ()


def _in_memory(node: Node) -> Sequence[Node]:
    """The arguments that it takes as they lie."""
    if node.op in (SCATTER_ADD, ROUTINE):
        return node.args[1::2]
    return node.args if node.op.has_body or node.op in (GATHER, PRODUCT) else ()


class Storage:
    """`stages` gives the pass that computes each kept node; `wanted` are kept in any case.

    If it `keeps_arrays`, no loop computes more than one operation.
    """

    def __init__(self, chain: Chain, wanted: Collection[Node], keeps_arrays: bool = False) -> None:
        self._nodes, self._outputs, self._keeps_arrays = chain.nodes, chain.outputs, keeps_arrays
        self._kept = {node for node in wanted if node.args and not is_view(node)}
        self.ready: dict[Node, int] = {}  # The first pass that can use a node, at any index.
        self._in_step: dict[Node, int] = {}  # The same, at the index being computed.
        self.stages: dict[Node, int] = {}
        self.lodgings: dict[Node, Node] = {}  # The result whose memory a node borrows.
        for node in chain.nodes:
            is_inline = (
                isinstance(node.op, Elementwise)
                or is_overlay(node)
                or (node.op is GATHER and bool(node.shape))
            ) and not (keeps_arrays and node.shape)
            if node.args and not (is_inline or is_view(node)):
                self._kept.add(node)
        for node in chain.nodes:
            if node.shape and (isinstance(node.op, Elementwise) or node.op in (ops.BROADCAST, ops.SCATTER)):
                for arg in node.args:
                    is_repeated = (
                        not arg.shape if node.op is ops.SCATTER else prod(arg.shape) < prod(node.shape)
                    )
                    if is_repeated and (not self._is_in_memory(arg) or _is_column(arg)):
                        self._kept.add(arg)
        for node in chain.nodes:
            is_turned = node.op is GATHER and node.args[0].op is ops.TRANSPOSE
            if is_turned and prod(node.shape) > prod(node.args[0].shape):  # Its rows are worth making dense.
                self._kept.add(node.args[0])
            self._kept.update(x for x in map(self._source, _in_memory(node)) if x.args)
        for node in chain.nodes:
            # One thread takes all of a long running sum, so its terms are better made beforehand by all.
            if (
                node.op is RUNNING
                and prod(node.shape) == node.shape[node.setting("axis")] > _LONGEST_FUSED_RUN
            ):
                self._kept.update(x for x in map(self._source, node.args) if x.args)
        self._schedule()
        if not (chain.is_scalar or keeps_arrays):
            self._keep_repeated()
            self._schedule()
            self._lodge(wanted)

    def _source(self, node: Node) -> Node:
        while node not in self._kept and is_view(node):
            node = node.args[0]
        return node

    def _is_in_memory(self, node: Node) -> bool:
        node = self._source(node)
        return node in self._kept or not node.args

    def earliest(self, node: Node) -> int:
        """The first pass in which a loop over the node's own shape can have it."""
        return first_pass(self._in_step[node], node.shape)

    def _schedule(self) -> None:
        ready, in_step = self.ready, self._in_step
        for node in self._nodes:
            later = soon = max([ready[arg] for arg in node.args], default=0)
            is_elementwise = isinstance(node.op, Elementwise)
            if stepping := _in_step(node):
                shape, others = domain(node), _in_memory(node)
                soon = max(in_step[arg] if arg.shape == shape else ready[arg] for arg in stepping)
                soon = max([soon, *map(ready.__getitem__, others)])
            if node.op is ops.JOIN:  # Each block goes in as soon as it can.
                soon = max(map(self.earliest, node.args), default=0)
            elif node in self._kept:
                soon = first_pass(soon, domain(node))
            if node in self._kept:
                self.stages[node] = soon
                # A scatter starts from zeros, and then takes a turn for each block.
                is_gradual = node.op is ops.SCATTER and not is_overlay(node)
                later = soon + 1 + 2 * len(node.args) * is_gradual
            ready[node] = later
            in_step[node] = soon if is_elementwise and not (self._keeps_arrays and node.shape) else later

    def _uses(self) -> Iterator[tuple[Node, set[_Use]]]:
        """From the last node to the first, the ways in which loops need each. The caller may keep it."""
        uses: dict[Node, set[_Use]] = {node: set() for node in self._nodes}
        for output in self._outputs:
            if output not in self._kept:  # As a view is not. A loop copies or checks it.
                uses[output].add((self.earliest(output), output.shape, ()))
        for node in reversed(self._nodes):
            mine = uses.pop(node)
            yield node, mine
            if node in self._kept:
                mine = {(self.stages.get(node, self.ready[node]), domain(node), ())}
            is_in_step = bool(_in_step(node))
            for position, arg in enumerate(node.args):
                if node.op is ops.JOIN:
                    uses[arg].add((self.earliest(arg), arg.shape, ()))
                elif is_in_step:
                    uses[arg] |= mine
                else:
                    uses[arg] |= {
                        (stage, shape, (*route, node.number, position)) for stage, shape, route in mine
                    }

    def _keep_repeated(self) -> None:
        for node, uses in self._uses():
            if len(uses) > _MOST_REPEATS and node.args and not is_view(node):
                is_trivial = not is_elementary(node) and all(map(self._is_in_memory, node.args))
                if not is_trivial:
                    self._kept.add(node)

    def _lodge(self, results: Collection[Node]) -> None:
        """A costly node that two passes need waits in a result that is not yet written, as the
        exponentials of a softmax can. Each element is read just before the result replaces it.
        """
        vacant = [
            node
            for node in dict.fromkeys(results)
            if node in self.stages and isinstance(node.op, Elementwise) and len(node.shape) < 3
        ]
        for node, uses in self._uses() if vacant else ():
            is_plain = all(shape == node.shape and not route for _, shape, route in uses)
            if len(uses) > 1 and is_plain and is_elementary(node) and node not in self._kept:
                first, last = min(uses)[0], max(uses)[0]
                if host := next(
                    (x for x in vacant if x.shape == node.shape and self.stages[x] >= last), None
                ):
                    vacant.remove(host)
                    self._kept.add(node)
                    self.lodgings[node], self.stages[node], self.ready[node] = host, first, first + 1


def first_pass(earliest: int, shape: Shape) -> int:
    """Scalars take the even passes and arrays the odd, so a scalar factor never splits a loop in two."""
    return earliest + (earliest + bool(squeezed(shape))) % 2
