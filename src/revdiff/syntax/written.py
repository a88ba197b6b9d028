"""The chain of a formula, with a node for each thing that its text says."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from revdiff.chain.nodes import Chain, Node
from revdiff.chain.op import Op, Value
from revdiff.transforms.stable import STABLE_FORMS


class WrittenChain(Chain):
    """As written, but for the textbook forms that need a stable operation in their place.

    A loop's body has an `outer` chain. `captures` has its parameter for each node that it uses from there.
    `named` has the node of each named value so far.
    `known` has the values of parameters that a loop's ends may use, and `counts` those that some did.
    """

    def __init__(self, outer: WrittenChain | None = None) -> None:
        super().__init__()
        self.outer = outer
        self.outermost: WrittenChain = self if outer is None else outer.outermost
        self.captures: dict[Node, Node] = {}
        self.sources: dict[Node, Node] = {}  # The same, from the parameter.
        self.known: dict[Node, float] = {} if outer is None else outer.known
        self.named: dict[object, Node] = {} if outer is None else dict(outer.named)
        self.counts: set[int] = set()
        self.ends: set[Node] = set()  # The parameters that cannot move without an end's ceasing to be whole.
        self.counter: Node | None = None  # Of a loop's body.
        self.depth: int = 0 if outer is None else outer.depth + 1

    def apply(self, op: Op, arguments: Sequence[Value], settings: tuple[Any, ...]) -> Value:
        stable = STABLE_FORMS[op](self, *arguments) if op in STABLE_FORMS else None
        return stable or super().apply(op, arguments, settings)

    def distinct(self, node: Node) -> Node:
        """The same value, which a derivative can tell from the node's other uses."""
        copy: Node = self.root(node)
        return copy

    def node_for(self, value: Value) -> Node:
        if self.outer is None or not isinstance(value, Node) or value.algebra is self:
            return super().node_for(value)
        if (source := self.outer.node_for(value)) not in self.captures:
            self.captures[source] = self.add_parameter(source.shape, source.name)
            self.sources[self.captures[source]] = source
        return self.captures[source]
