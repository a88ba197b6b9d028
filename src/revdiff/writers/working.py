"""The record of a sweep in plain numbers, which `explain` and `graph` both show."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from copy import copy
from typing import NamedTuple, TypeAlias

from revdiff.chain import ops
from revdiff.chain.nodes import Chain, Node
from revdiff.chain.op import PARAMETER, RESULT, Value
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
        self._names: dict[Node, str] = {}

    def __call__(self, node: Node) -> str:
        return self._names.get(node) or f"{self._prefix}{node.number}"

    def equation(self, node: Node) -> str:
        """The node in terms of its arguments, such as `v3 = v0^v2`."""
        if node.op.has_body or node.op is RESULT:
            return f"{self(node)} = {self._loop(node)}"
        return f"{self(node)} = {self._text(node, [Phrase(self(arg)) for arg in node.args]).text}"

    def _loop(self, node: Node) -> str:
        loop = node.args[0] if node.op is RESULT else node
        scan = loop.setting("scan")
        names = [parameter.name for parameter in scan.body.chain.parameters]
        if node is loop:
            states = [
                f"{names[i] or 'product'}={self(loop.args[i])}" for i in scan.fates if isinstance(i, int)
            ]
            return f"loop({', '.join([*states, f'{names[0]}={self(loop.args[0])}..{self(loop.args[1])}'])})"
        fate = scan.fates[node.setting("position")]
        what = (
            f"last {names[fate] or 'product'}"
            if isinstance(fate, int)
            else {"total": "sum", "row": "states"}[fate]
        )
        return f"{what} of {self(loop)}"

    def body(self, loop: Node) -> list[str]:
        """One step. Its own nodes are numbered after the loop, as v5.2 is."""
        scan = loop.setting("scan")
        chain, inner = scan.body.chain, copy(self)
        inner._prefix, inner._names = f"{self(loop)}.", {}
        for position, (parameter, arg) in enumerate(zip(chain.parameters, loop.args, strict=True)):
            is_own = position == 0 or scan.roles[position] == "state"
            inner._names[parameter] = parameter.name or "product" if is_own else self(arg)
        lines = []
        for node in chain.nodes:
            if node.op is not PARAMETER:
                lines += (
                    [inner.equation(node), *(f"  {line}" for line in inner.body(node))]
                    if node.op.has_body
                    else [inner.equation(node)]
                )
        for fate, output in zip(scan.fates, chain.outputs, strict=True):
            if fate != "row":
                target = (
                    "the sum gains" if fate == "total" else f"the next {inner(chain.parameters[fate])} is"
                )
                lines.append(f"{target} {inner(output)}")
        return lines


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
