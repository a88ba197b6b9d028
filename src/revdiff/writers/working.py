"""The record of a sweep in plain numbers, which `explain` and `graph` both show."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

from revdiff.chain import ops
from revdiff.chain.nodes import Chain, Node
from revdiff.chain.op import PARAMETER, Value
from revdiff.writers.phrases import Phrase, free_prefix
from revdiff.writers.text import Text

# Writes a number or an array on one line.
Show: TypeAlias = Callable[[Value], str]


class Link(NamedTuple):
    """What a sweep carried between a node and one of its arguments."""

    node: Node
    argument: Node
    partial: Value | None  # None for an operation on whole arrays, whose partial is a matrix.
    rule: str  # The partial as a formula, if that says more than its value.
    amount: Value | None  # None if the argument was not selected, or the result is pinned.


class Sweep(NamedTuple):
    seed: Node
    element: tuple[int, ...]  # The one that starts at 1, if the seed is an array.
    totals: dict[Node, Value]  # The adjoint or tangent of each node reached.
    links: list[Link]  # In the order that the sweep took them.

    @property
    def subject(self) -> str:
        return (self.seed.name or "result") + (str(list(self.element)) if self.element else "")


class Labels:
    """Nodes are v0, v1, …; or n0, n1, … if the formula has such a name of its own, as a speed v0 is."""

    def __init__(self, chain: Chain) -> None:
        names = [node.name for node in chain.nodes]
        self._prefix = "v" if free_prefix(names, "v") == "v" else free_prefix(names, "n")
        self._text = Text()

    def __call__(self, node: Node) -> str:
        return f"{self._prefix}{node.number}"

    def equation(self, node: Node) -> str:
        """The node in terms of its arguments, such as `v3 = v0^v2`."""
        return f"{self(node)} = {self._text(node, [Phrase(self(arg)) for arg in node.args]).text}"


class Working(NamedTuple):
    chain: Chain
    values: Sequence[Value]
    dependent: set[Node]  # The varied parameters, and every node computed from one.
    is_forward: bool
    sweeps: list[Sweep]
    labels: Labels


def role(node: Node) -> str:
    """The name of the local or the function that the node stands for."""
    if node.op is ops.ROOT:
        return f"{node.name} (root)".lstrip()
    return "" if node.op is PARAMETER else node.name
