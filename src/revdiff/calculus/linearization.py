"""A chain at a point: which nodes vary there, and the linear path from each argument to its node."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from revdiff.chain import ops
from revdiff.chain.algebra import Algebra
from revdiff.chain.masks import both, either, negated
from revdiff.chain.nodes import Chain, Node
from revdiff.chain.op import RESULT, Elementwise, JointOp, Mask, Value
from revdiff.chain.shapes import Key
from revdiff.chain.steps import Flow, Path, Place, Scale, Site, broadcasting, scattered_mask


def site_of(m: Algebra, node: Any, operands: Sequence[Value], varies: Sequence[Mask] | None) -> Site:
    count = len(node.args)
    return Site(m, operands[:count], operands[count], node.settings, varies)


def paths_of(
    m: Algebra, node: Any, operands: Sequence[Value], moving: Sequence[int], varies: Sequence[Mask] | None
) -> list[tuple[Any, Path]]:
    """The node's derivative: the sum, over these pairs, of the argument's carried along the path."""
    op, args = node.op, node.args
    if not isinstance(op, Elementwise):
        site = site_of(m, node, operands, varies)
        return [(args[i], path) for i in moving for path in op.paths(site, i)]
    chosen = op.chooses(m, *operands) if op.chooses else None
    paths: list[tuple[Any, Path]] = []
    for position, partial in zip(moving, op.partials_at(m, operands, moving), strict=True):
        arg, scale = args[position], Scale(partial, chosen[position] if chosen else True)
        paths.append(
            (arg, (scale,) if arg.shape == node.shape else (broadcasting(arg.shape, node.shape), scale))
        )
    return paths


class Linearization:
    """`values` is the forward pass in the algebra `m`, and `wrt` holds the nodes being varied: in every
    element, unless `where` has their masks.

    Masks change a derivative only where it would otherwise be NaN or infinite. So without `masked`
    none are kept, and a caller that then sees such a result must start again with it.
    """

    def __init__(
        self,
        chain: Chain,
        m: Algebra,
        values: Sequence[Value],
        wrt: Sequence[Node],
        masked: bool,
        where: Mapping[Node, Mask] | None = None,
    ) -> None:
        self.chain = chain
        self.m = m
        self.values = values
        self.wrt = wrt
        self.masked = masked
        self.varies: list[Mask] = [False] * len(values)
        self.unpinned: list[Mask] = [True] * len(values)
        self.moving: list[Sequence[int]] = [()] * len(values)  # The positions of the arguments that vary.
        varies = self.varies
        for node in wrt:
            varies[node.number] = where[node] if where else True
        for node in chain.nodes:
            if node.args and varies[node.number] is False:
                has_slope = node.op.has_slope
                moving = [
                    i for i, arg in enumerate(node.args) if varies[arg.number] is not False and has_slope(i)
                ]
                if moving:
                    self.moving[node.number] = moving
                    varies[node.number] = self._where_varying(node) if masked else True

    def operands(self, node: Node) -> list[Value]:
        """What the node's rules are called with."""
        values = self.values
        return [*[values[arg.number] for arg in node.args], values[node.number], *node.settings]

    def variation(self, node: Node) -> list[Mask] | None:
        """Where each argument varies, if masks are kept."""
        return [self.varies[arg.number] for arg in node.args] if self.masked else None

    def site(self, node: Node) -> Site:
        site = site_of(self.m, node, self.operands(node), self.variation(node))
        site.moving = self.moving[node.number]
        return site

    def paths(self, node: Node) -> list[tuple[Node, Path]]:
        moving = self.moving[node.number]
        return paths_of(self.m, node, self.operands(node), moving, self.variation(node)) if moving else []

    def unless_pinned(self, node: Node, flow: Flow | None) -> Flow | None:
        """The flow, live only where the node is not pinned; None if that is nowhere."""
        if flow is None or (unpinned := self.unpinned[node.number]) is True:
            return flow
        return None if (live := both(self.m, flow[1], unpinned)) is False else (flow[0], live)

    def _where_varying(self, node: Node) -> Mask:
        """Where a varying argument was chosen, and no fixed one pins the result."""
        m, op = self.m, node.op
        if isinstance(op, JointOp):
            return tuple(op.varying(self.site(node), self.moving[node.number]))
        if op is RESULT:
            results = self.varies[node.args[0].number]
            return results is True or results[node.setting("position")]
        if not isinstance(op, Elementwise):
            return self._where_reached(node)
        varies = [self.varies[arg.number] for arg in node.args]
        chosen = op.chooses(m, *self.operands(node)) if op.chooses else [True] * len(varies)
        result: Mask = False
        for position in self.moving[node.number]:
            result = either(m, result, both(m, varies[position], chosen[position]))
        if op.pins and any(mask is not True for mask in varies):
            free: Mask = True
            for position, pins in enumerate(op.pins(m, *self.operands(node))):
                if varies[position] is not True and self.moving[node.number] != [position]:
                    free = both(m, free, either(m, varies[position], negated(m, pins)))
            self.unpinned[node.number] = free
        return both(m, result, self.unpinned[node.number])

    def _where_reached(self, node: Node) -> Mask:
        m = self.m
        result: Mask = False
        blocks: list[tuple[Key, Mask]] = []
        for arg, path in self.paths(node):
            live = self.varies[arg.number]
            for step in path:
                if isinstance(step, Place):
                    blocks.append((step.key, live))
                    live = False
                else:
                    live = step.reach(m, live)
            result = either(m, result, live)
        if node.op is ops.JOIN and sum(live is True for _, live in blocks) == len(node.args):
            return True
        return scattered_mask(m, blocks, node.shape) if blocks else result
