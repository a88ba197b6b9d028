"""Builds the numbered chain of a definition, for arguments of given shapes."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from math import prod
from typing import Any

from revdiff.chain.nodes import Chain, Node
from revdiff.chain.op import CONSTANT, OPS, Op, Value
from revdiff.chain.shapes import MAX_AXES, MAX_ELEMENTS, Shape
from revdiff.errors import Error, LimitError
from revdiff.syntax.conditions import check_indices
from revdiff.syntax.definition import MAX_NODES, Definition, Instruction, Parameter
from revdiff.transforms.stable import STABLE_FORMS


class _WrittenChain(Chain):
    """The chain as written, but for the textbook forms that need a stable operation in their place."""

    def apply(self, op: Op, arguments: Sequence[Value], settings: tuple[Any, ...]) -> Value:
        stable = STABLE_FORMS[op](self, *arguments) if op in STABLE_FORMS else None
        return stable or super().apply(op, arguments, settings)


def build(definition: Definition, shapes: Sequence[Shape], conditions: Collection[int] = ()) -> Chain:
    """Parameters come first and are shared; each number and operation gets a node; the root is last.

    `conditions` are the positions of the arguments that are true or false.
    """
    chain = _WrittenChain()
    for parameter, shape in zip(definition.parameters, shapes, strict=True):
        chain.span = parameter.span
        chain.add_parameter(shape, parameter.name)
    with _placed(chain):
        result = _expand(chain, definition, chain.parameters, max([MAX_ELEMENTS, *map(prod, shapes)]), None)
    check_indices(chain, conditions)
    return _rooted(chain, definition, result)


def build_uncertain(
    definition: Definition, columns: Collection[str], labels: Mapping[Parameter, str]
) -> Chain:
    """The formula as a function of the scalars in `columns`, and then of the error in each parameter of
    `labels`, which is added to its value wherever that is used.
    """
    chain = _WrittenChain()
    given = {name: chain.add_parameter((), name) for name in columns}
    errors: dict[Parameter, Node] = {}

    def with_error(parameter: Parameter, value: Node) -> Node:
        if parameter not in errors:
            errors[parameter] = chain.add_parameter(value.shape, labels[parameter])
        disturbed: Node = chain.add(value, errors[parameter])
        return disturbed

    with _placed(chain):
        values = []
        for parameter in definition.parameters:
            value = given.get(parameter.name)
            if value is None:
                assert parameter.value is not None
                value = _expand(chain, parameter.value, [], MAX_ELEMENTS, with_error)
            values.append(with_error(parameter, value) if parameter.sigma else value)
        return _rooted(chain, definition, _expand(chain, definition, values, MAX_ELEMENTS, with_error))


@contextmanager
def _placed(chain: Chain) -> Iterator[None]:
    try:
        yield
    except Error as error:
        error.span = error.span or chain.span
        raise


def _rooted(chain: Chain, definition: Definition, result: Node) -> Chain:
    chain.span = definition.span
    root = chain.append(OPS["root"], (result,), (), result.shape)
    root.name = definition.name
    chain.outputs = [root]
    return chain


def _expand(
    chain: Chain,
    definition: Definition,
    arguments: Sequence[Node],
    most_elements: int,
    with_error: Callable[[Parameter, Node], Node] | None,
) -> Node:
    stack: list[Node] = []
    # For each call under way: the rest of its code, and its parameters and locals.
    frames: list[tuple[Iterator[Instruction], list[Node]]] = [(iter(definition.code), list(arguments))]
    while frames:
        code, slots = frames[-1]
        for action, subject, count, span in code:
            if action == "load":
                stack.append(slots[subject])
                continue
            chain.span = span
            if action == "number":
                stack.append(chain.append(CONSTANT, (), (subject,), ()))
                continue
            operands = stack[len(stack) - count :]
            del stack[len(stack) - count :]
            if action == "apply":
                node = chain.apply(subject, operands, ())
            elif action == "build":
                first = len(chain.nodes)
                node = subject(chain, *operands)
                for part in chain.nodes[first:]:
                    _check_size(part, most_elements)
            elif action == "store":
                operands[0].name = operands[0].name or subject
                slots.append(operands[0])
                continue
            elif action == "noise":
                node = with_error(subject, operands[0]) if with_error else operands[0]
            else:
                callee, order = subject
                passed = dict(zip(order, operands, strict=True))
                frames.append((iter(callee.code), [passed[slot] for slot in range(count)]))
                break
            if node.shape:
                _check_size(node, most_elements)
            stack.append(node)
        else:
            frames.pop()
    return stack[0]


def _check_size(node: Node, most_elements: int) -> None:
    if node.number > MAX_NODES:
        raise LimitError(f"this expands to more than the limit of {MAX_NODES:,} nodes")
    if len(node.shape) > MAX_AXES:
        raise LimitError(f"this array has more than the limit of {MAX_AXES} axes")
    if (elements := prod(length or 1 for length in node.shape)) > most_elements:
        raise LimitError(f"this array would have {elements:,} elements, and the limit is {MAX_ELEMENTS:,}")
