"""The chain: numbered nodes, each after its arguments, and the forward pass over them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from operator import attrgetter
from typing import Any, TypeVar

from revdiff.chain.algebra import Algebra, Operators
from revdiff.chain.op import CONSTANT, PARAMETER, RESULT, Op, Rule, Value
from revdiff.chain.shapes import Shape, shape_of
from revdiff.errors import Error, Span

T = TypeVar("T")


class Use:
    """One use of an operation: a node of a chain, or a record of a trace."""

    __slots__ = ("args", "number", "op", "settings", "shape")
    op: Op
    settings: tuple[Any, ...]

    def setting(self, name: str) -> Any:
        return self.settings[self.op.settings.index(name)]


class Node(Use, Operators):
    __slots__ = ("algebra", "name", "span")

    def __init__(
        self, chain: Chain, op: Op, args: Sequence[Node], settings: tuple[Any, ...], shape: Shape
    ) -> None:
        self.algebra = chain
        self.number = len(chain.nodes)
        self.op = op
        self.args = args
        self.settings = settings
        self.shape = shape
        self.span = chain.span
        self.name = ""  # Of the parameter or local that stands for it.

    def __repr__(self) -> str:
        return f"<node {self.number}: {self.op.name} {[arg.number for arg in self.args]}>"


class Chain(Algebra):
    """A computation as numbered nodes. As an algebra, it appends a node for each operation."""

    def __init__(self) -> None:
        self.nodes: list[Node] = []
        self.parameters: list[Node] = []
        self.outputs: list[Node] = []
        self.span: Span | None = None  # The text that new nodes come from.

    def __repr__(self) -> str:
        return f"<chain of {len(self.nodes)} nodes>"

    def bind(self, op: Op) -> Rule:
        apply, count = self.apply, len(op.settings)
        if count:
            return lambda *operands: apply(op, operands[:-count], operands[-count:])
        return lambda *arguments: apply(op, arguments, ())

    def apply(self, op: Op, arguments: Sequence[Value], settings: tuple[Any, ...]) -> Value:
        if op is CONSTANT:
            return self.node_for(settings[0])
        if op is RESULT and type(arguments[0]) is tuple:  # The operation was written out.
            return arguments[0][settings[0]]
        args = [self.node_for(argument) for argument in arguments]
        return self.append(op, args, settings, op.shape([arg.shape for arg in args], settings))

    def append(self, op: Op, args: Sequence[Node], settings: tuple[Any, ...], shape: Shape) -> Node:
        node = Node(self, op, args, settings, shape)
        self.nodes.append(node)
        return node

    def node_for(self, value: Value) -> Node:
        """A node as it is; a number or an array as a constant node."""
        return value if isinstance(value, Node) else self.append(CONSTANT, (), (value,), shape_of(value))

    def add_parameter(self, shape: Shape = (), name: str = "") -> Node:
        node = self.append(PARAMETER, (), (), shape)
        node.name = name
        self.parameters.append(node)
        return node

    def parameters_like(self, other: Chain) -> list[Node]:
        return [self.add_parameter(node.shape, node.name) for node in other.parameters]

    def dependents(self, nodes: Iterable[Node]) -> set[Node]:
        """These nodes, and all that are made from them."""
        found = set(nodes)
        found.update(node for node in self.nodes if not found.isdisjoint(node.args))
        return found

    def finish(self, outputs: Sequence[Value]) -> Chain:
        """Sets the outputs, and drops the nodes that none of them needs."""
        self.outputs = [self.node_for(output) for output in outputs]
        needed = set(self.outputs + self.parameters)
        for node in reversed(self.nodes):
            if node in needed:
                needed.update(node.args)
        self.nodes = [node for node in self.nodes if node in needed]
        for number, node in enumerate(self.nodes):
            node.number = number
        return self

    @property
    def is_scalar(self) -> bool:
        """Whether plain floats can run it: it has no array, and no loop."""
        return not any(node.shape or node.op.has_body for node in self.nodes)


def reachable(starts: Iterable[T], neighbours: Callable[[T], Iterable[T]] = attrgetter("args")) -> set[T]:
    """By default, these nodes and all that they are made from."""
    pending = list(found := set(starts))
    while pending:
        for item in neighbours(pending.pop()):
            if item not in found:
                found.add(item)
                pending.append(item)
    return found


def forward_pass(chain: Chain, m: Algebra, inputs: Sequence[Value]) -> list[Value]:
    """The value of every node, in the algebra `m`, given the values of the parameters."""
    values: list[Value] = []
    remaining = iter(inputs)
    try:
        for node in chain.nodes:
            if node.op is PARAMETER:
                values.append(next(remaining))
            else:
                values.append(m[node.op](*[values[arg.number] for arg in node.args], *node.settings))
    except Error as error:
        error.span = error.span or chain.nodes[len(values)].span
        raise
    return values


def outputs_of(chain: Chain, m: Algebra, inputs: Sequence[Value]) -> list[Value]:
    values = forward_pass(chain, m, inputs)
    return [values[output.number] for output in chain.outputs]
