"""Parts of the language that need more than one operation, or whole numbers known at build time."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise

from revdiff.chain import ops
from revdiff.chain.algebra import FLOATS
from revdiff.chain.nodes import Chain, Node
from revdiff.chain.op import PARAMETER, Builtin, Op, Value
from revdiff.chain.ops.layout import bad_index
from revdiff.chain.subscript import subscript
from revdiff.errors import ShapeError, Span


def _fixed_value(node: Node) -> float | None:
    """The value of a scalar that depends on no parameter, though it may on their lengths."""
    needed, pending = {node}, [node]
    while pending:
        top = pending.pop()
        if top.shape or top.op is PARAMETER:
            return None
        pending += [arg for arg in top.args if arg not in needed]
        needed.update(top.args)
    values: dict[Node, float] = {}
    for part in sorted(needed, key=lambda part: part.number):
        values[part] = FLOATS[part.op](*(values[arg] for arg in part.args), *part.settings)
    return values[node]


def _whole_number(node: Node, role: str) -> int:
    value = _fixed_value(node)
    if value is None:
        raise ShapeError(f"{role} must be a whole number that does not depend on a parameter's value")
    if value % 1 != 0:
        raise ShapeError(f"{role} must be a whole number, not {value:g}")
    return int(value)


def compare(links: Sequence[tuple[Op, Span]], m: Chain, *operands: Node) -> Value:
    """`a < b < c` is `a < b and b < c`."""
    result = None
    for (op, span), (left, right) in zip(links, pairwise(operands), strict=True):
        m.span = span
        result = m[op](left, right) if result is None else m.logical_and(result, m[op](left, right))
    return result


def index(patterns: Sequence[str], m: Chain, target: Node, *operands: Node) -> Value:
    """Each pattern is `x` for an index, or a slice with an `x` for each bound that is given."""
    remaining = iter(operands)
    items: list[int | slice | Node] = []
    for pattern in patterns:
        if pattern != "x":
            bounds = [
                _whole_number(next(remaining), "a slice's bound") if x else None for x in pattern.split(":")
            ]
            items.append(slice(*bounds))
        elif (value := _fixed_value(operand := next(remaining))) is None:
            items.append(operand)
        elif value % 1 != 0:
            raise bad_index(value, 0)
        else:
            items.append(int(value))
    return subscript(m, target, items)


def call(builtin: Builtin, keywords: Sequence[str], m: Chain, *operands: Node) -> Value:
    """A built-in function, whose last operands are those of the `keywords`."""
    count = len(operands) - len(keywords)
    values = count if builtin.values is None else builtin.values
    numbers = [_whole_number(node, f"this argument of {builtin.name}") for node in operands[values:count]]
    options: dict[str, int | list[int]] = {}
    for name, node in zip(keywords, operands[count:], strict=True):
        is_list = node.op is ops.JOIN and name == "axis" and builtin.name not in ("concat", "cumsum")
        options[name] = (
            [_whole_number(item, name) for item in node.args] if is_list else _whole_number(node, name)
        )
    return builtin.build(m, *operands[:values], *numbers, **options)
