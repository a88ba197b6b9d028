"""Adds up the flows that arrive at each node, and keeps their masks."""

from __future__ import annotations

from collections.abc import Iterable

from revdiff.calculus.linearization import Linearization
from revdiff.chain.masks import both, either
from revdiff.chain.nodes import Node
from revdiff.chain.shapes import Key
from revdiff.chain.steps import Flow, Path, Place, scattered_mask, settled


class Totals:
    def __init__(self, at: Linearization, seeds: Iterable[tuple[Node, Flow, Path]]) -> None:
        self._m = at.m
        self._careful = at.careful
        self._unpinned = at.unpinned
        self._sums: dict[Node, Flow] = {}
        self._blocks: dict[Node, list[tuple[Key, Flow]]] = {}
        for seed in seeds:
            self.add(*seed)

    def add(self, node: Node, flow: Flow, path: Path = ()) -> None:
        """Carries a flow along a path, and adds what arrives to the node's total."""
        m = self._m
        for step in path:
            if type(step) is Place:
                self._blocks.setdefault(node, []).append((step.key, flow))
                return
            live = step.reach(m, flow[1]) if self._careful else True
            if live is False:
                return
            flow = step.carry(m, flow), live
        earlier = self._sums.get(node)
        if earlier is None:
            self._sums[node] = flow
        elif earlier[1] is flow[1]:
            self._sums[node] = earlier[0] + flow[0], flow[1]
        else:
            self._sums[node] = settled(m, earlier) + settled(m, flow), either(m, earlier[1], flow[1])

    def take(self, node: Node) -> Flow | None:
        """The node's total, live only where the node is not pinned; None if that is nowhere."""
        m = self._m
        if node in self._blocks:
            blocks = self._blocks.pop(node)
            whole = m.scatter(
                *(settled(m, flow) for _, flow in blocks), tuple(key for key, _ in blocks), node.shape
            )
            masks = [(key, flow[1]) for key, flow in blocks]
            self.add(node, (whole, scattered_mask(m, masks, node.shape) if self._careful else True))
        total, unpinned = self._sums.pop(node, None), self._unpinned[node.number]
        if total is None or unpinned is True:
            return total
        live = both(m, total[1], unpinned)
        return None if live is False else (total[0], live)
