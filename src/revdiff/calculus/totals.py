"""Adds up the flows that arrive at each node, and keeps their masks."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from revdiff.chain.algebra import Algebra
from revdiff.chain.masks import either
from revdiff.chain.shapes import Key
from revdiff.chain.steps import Flow, Path, Place, Step, scattered_mask, settled


class Totals:
    """A node here is anything with a shape. The total of one with several results is a dict of flows."""

    def __init__(self, m: Algebra, masked: bool, seeds: Iterable[tuple[Any, Flow, Path]]) -> None:
        self._m = m
        self._masked = masked
        self._sums: dict[Any, Any] = {}
        self._blocks: dict[Any, list[tuple[Key, Flow]]] = {}
        for seed in seeds:
            self.add(*seed)

    def add(self, node: Any, flow: Flow, path: Iterable[Step] = ()) -> None:
        """Carries a flow along a path, and adds what arrives to the node's total."""
        m = self._m
        for step in path:
            if type(step) is Place:
                self._blocks.setdefault(node, []).append((step.key, flow))
                return
            live = step.reach(m, flow[1]) if self._masked else True
            if live is False:
                return
            flow = step.carry(m, flow), live
        earlier = self._sums.get(node)
        self._sums[node] = flow if earlier is None else self._sum(earlier, flow)

    def _sum(self, earlier: Flow, flow: Flow) -> Flow:
        if earlier[1] is flow[1]:
            return earlier[0] + flow[0], flow[1]
        return settled(self._m, earlier) + settled(self._m, flow), either(self._m, earlier[1], flow[1])

    def add_result(self, node: Any, position: int, flow: Flow) -> None:
        """Several nodes may pick the same result, as when a rule has used it."""
        flows = self._sums.setdefault(node, {})
        flows[position] = self._sum(flows[position], flow) if position in flows else flow

    def take_result(self, node: Any, position: int) -> Any:
        return self._sums.get(node, {}).get(position)

    def take(self, node: Any) -> Any:
        """The node's total, or None if nothing arrived."""
        if node in self._blocks:
            m, blocks = self._m, self._blocks.pop(node)
            whole = m.scatter(
                *(settled(m, flow) for _, flow in blocks), tuple(key for key, _ in blocks), node.shape
            )
            masks = [(key, flow[1]) for key, flow in blocks]
            self.add(node, (whole, scattered_mask(m, masks, node.shape) if self._masked else True))
        return self._sums.pop(node, None)
