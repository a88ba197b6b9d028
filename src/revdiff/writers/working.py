"""The record of a sweep in plain numbers, which `explain` and `graph` both show."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from copy import copy
from typing import NamedTuple, TypeAlias

from revdiff.chain import ops
from revdiff.chain.equation import problem_of
from revdiff.chain.nodes import Chain, Node
from revdiff.chain.op import PARAMETER, RESULT, Value
from revdiff.chain.scan import scan_of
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


def _own_names(equation: Node) -> list[str]:
    """Of its variable, states or unknowns. The elements of an array are numbered."""
    parameters = equation.settings[0].body.chain.parameters
    names = [parameter.name or "x" for parameter in parameters[: len(parameters) - len(equation.args)]]
    return [f"{x}[{names[:i].count(x)}]" if names.count(x) > 1 else x for i, x in enumerate(names)]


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
        if problem_of(loop):
            return self._posed(node) if node is loop else self._solved(loop, node.setting("position"))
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

    def _posed(self, node: Node) -> str:
        names, args = _own_names(node), list(map(self, node.args))
        if problem := node.settings[0].start:
            starts = [
                args[output.number] if output.op is PARAMETER else "…" for output in problem.chain.outputs
            ]
            given = [f"{name}({args[1]})={start}" for name, start in zip(names[1:], starts, strict=True)]
            return f"solution({', '.join(given)}) at {names[0]}={args[0]}"
        ends = {"integral": args[1::-1], "root_within": args[:2]}.get(node.op.name)
        if node.settings[0].limits:
            return f"integral({', '.join(args[2:])}) over {names[0]}"
        given = [f"{names[0]}={'..'.join(ends)}"] if ends else list(map("{}={}".format, names, args))
        return f"{node.op.symbol}({', '.join(given)})"

    def _solved(self, node: Node, place: int) -> str:
        names, problem = _own_names(node), node.settings[0]
        what = "value" if node.op.name == "integral" else names[place + bool(problem.start)]
        return f"{what} of {self(node)}"

    def body(self, loop: Node) -> list[str]:
        """One step. Its own nodes are numbered after the loop, as v5.2 is."""
        scan, chain, inner = scan_of(loop), loop.settings[0].body.chain, copy(self)
        inner._prefix, inner._names = f"{self(loop)}.", {}
        names = [] if scan else _own_names(loop)
        inner._names.update(zip(chain.parameters, names, strict=False))
        for position, (parameter, arg) in enumerate(
            zip(chain.parameters[len(names) :], loop.args, strict=True)
        ):
            is_own = scan and (position == 0 or scan.roles[position] == "state")
            inner._names[parameter] = parameter.name or "product" if is_own else self(arg)
        lines = []
        for node in chain.nodes:
            if node.op is not PARAMETER:
                lines += (
                    [inner.equation(node), *(f"  {line}" for line in inner.body(node))]
                    if node.op.has_body
                    else [inner.equation(node)]
                )
        if scan is None:
            roles = {"root": "0 must equal", "integral": "the integrand is", "solution": "the rate of {} is"}
            ends = zip(names[-len(chain.outputs) :] * len(chain.outputs), chain.outputs, strict=False)
            return lines + [f"{roles[loop.op.symbol].format(name)} {inner(output)}" for name, output in ends]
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
