"""Builds the numbered chain of a definition, for arguments of given shapes."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from math import prod
from typing import Any

from revdiff.chain.nodes import Chain, Node
from revdiff.chain.op import CONSTANT, OPS
from revdiff.chain.shapes import MAX_AXES, MAX_ELEMENTS, Shape, shape_of
from revdiff.errors import Error, FormulaError, LimitError, Span
from revdiff.syntax.conditions import check_indices
from revdiff.syntax.definition import MAX_NODES, Definition, Instruction, Parameter
from revdiff.syntax.written import WrittenChain


def build(
    definition: Definition,
    shapes: Sequence[Shape],
    conditions: Collection[int] = (),
    numbers: Mapping[int, float] = {},
) -> WrittenChain:
    """Parameters come first and are shared; each number and operation gets a node; the root is last.

    `conditions` are the positions of the arguments that are true or false. `numbers` are the values of
    scalar arguments, for the ends of loops; the chain's `counts` are those that it then holds only for.
    """
    chain = WrittenChain()
    for parameter, shape in zip(definition.parameters, shapes, strict=True):
        chain.span = parameter.span
        chain.add_parameter(shape, parameter.name)
    chain.known.update((chain.parameters[position], x) for position, x in numbers.items())
    with _placed(chain):
        (result,) = _expand(
            chain, definition.code, chain.parameters, max([MAX_ELEMENTS, *map(prod, shapes)]), None
        )
    check_indices(chain, conditions)
    return _rooted(chain, definition, result)


def build_uncertain(
    definition: Definition, columns: Collection[str], labels: Mapping[Parameter, str]
) -> Chain:
    """The formula as a function of the scalars in `columns`, and then of the error in each parameter of
    `labels`, which is added to its value wherever that is used.
    """
    chain = WrittenChain()
    given = {name: chain.add_parameter((), name) for name in columns}
    errors: dict[Parameter, Node] = {}

    def with_error(parameter: Parameter, value: Node) -> Node:
        if parameter not in errors:
            errors[parameter] = chain.add_parameter(value.shape, labels[parameter])
        disturbed: Node = value.algebra.add(value, errors[parameter])
        return disturbed

    with _placed(chain):
        values = []
        for parameter in definition.parameters:
            value = given.get(parameter.name)
            if value is None:
                assert parameter.value is not None
                (value,) = _expand(chain, parameter.value.code, [], MAX_ELEMENTS, with_error)
            values.append(with_error(parameter, value) if parameter.sigma else value)
        (result,) = _expand(chain, definition.code, values, MAX_ELEMENTS, with_error)
    for parameter, error in errors.items():
        if error in chain.ends:
            raise FormulaError("this sets an end of a loop, so it must be exact; drop its ±", parameter.span)
    return _rooted(chain, definition, result)


@contextmanager
def _placed(chain: Chain) -> Iterator[None]:
    try:
        yield
    except Error as error:
        error.span = error.span or chain.span
        raise


def _rooted(chain: WrittenChain, definition: Definition, result: Node) -> WrittenChain:
    chain.span = definition.span
    root = chain.append(OPS["root"], (result,), (), result.shape)
    root.name = definition.name
    chain.outputs = [root]
    return chain


def _expand(
    chain: WrittenChain,
    instructions: Sequence[Instruction],
    arguments: Sequence[Node],
    most_elements: int,
    with_error: Callable[[Parameter, Node], Node] | None,
) -> list[Node]:
    stack: list[Node] = []
    # For each call under way: the rest of its code, and its parameters and locals.
    frames: list[tuple[Iterator[Instruction], list[Node]]] = [(iter(instructions), list(arguments))]
    while frames:
        code, slots = frames[-1]
        for action, payload, count, span in code:
            if action == "load":
                held = slots[payload]  # Differential equations are held as they are, and are no node.
                stack.append(chain.node_for(held) if chain.outer and isinstance(held, Node) else held)
                continue
            chain.span = span
            if action == "number":
                stack.append(chain.append(CONSTANT, (), (payload,), ()))
                continue
            operands = stack[len(stack) - count :]
            del stack[len(stack) - count :]
            if action == "apply":
                node = chain.apply(payload, operands, ())
            elif action == "build":
                first = len(chain.nodes)
                node = payload(chain, *operands)
                for part in chain.nodes[first:]:
                    _check_size(part, most_elements)
            elif action == "store":
                if isinstance(operands[0], Node):
                    operands[0].name = operands[0].name or payload
                slots.append(operands[0])
                continue
            elif action == "repeat":
                from revdiff.syntax.loops import repeated

                step = partial(_step, payload.code, slots, most_elements, with_error)
                node = repeated(chain, payload, operands, step)
            elif action == "solve":
                from revdiff.syntax.equations import BUILDERS

                step = partial(_step, payload.code, slots, most_elements, with_error)
                node = BUILDERS[payload.kind](chain, payload, operands, step)
            elif action == "distinguish":
                slots[payload] = chain.distinct(slots[payload])
                continue
            elif action == "mark":
                stack.append(node := chain.distinct(operands[0]))
            elif action == "named":
                if payload not in chain.named:
                    frames.append((_working_out(payload, span), []))
                    break
                node = chain.node_for(chain.named[payload])
            elif action == "keep":
                node = operands[0]
                # Two names for one node could not be told apart by `diff`.
                is_shared = node.name and not payload.is_given
                chain.named[payload] = node = chain.distinct(node) if is_shared else node
                node.name = node.name or payload.name
                _check_size(node, most_elements)
                continue
            elif action == "forget":
                chain.named.clear()
                continue
            elif action == "noise":
                node = with_error(payload, operands[0]) if with_error else operands[0]
            else:
                callee, order = payload
                passed = dict(zip(order, operands, strict=True))
                frames.append((iter(callee.code), [passed[slot] for slot in range(count)]))
                break
            if shape_of(node):
                _check_size(node, most_elements)
            stack.append(node)
        else:
            frames.pop()
    return stack


def _working_out(named: Parameter, span: Span) -> Iterator[Instruction]:
    assert named.value is not None
    yield from named.value.code
    if named.sigma:
        yield "noise", named, 1, span
    yield "keep", named, 1, span
    yield "named", named, 0, span


def _step(
    code: Sequence[Instruction],
    slots: list[Node],
    most: int,
    with_error: Any,
    body: WrittenChain,
    own: list[Node],
) -> list[Node]:
    with _placed(body):
        return _expand(body, code, slots + own, most, with_error)


def _check_size(node: Node, most_elements: int) -> None:
    if node.number > MAX_NODES:
        raise LimitError(f"this expands to more than the limit of {MAX_NODES:,} nodes")
    if len(node.shape) > MAX_AXES:
        raise LimitError(f"this array has more than the limit of {MAX_AXES} axes")
    if (elements := prod(length or 1 for length in node.shape)) > most_elements:
        raise LimitError(f"this array would have {elements:,} elements, and the limit is {MAX_ELEMENTS:,}")
