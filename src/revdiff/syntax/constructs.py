"""Parts of the language that need more than one operation, or whole numbers known at build time."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import pairwise

from revdiff.chain import ops
from revdiff.chain.algebra import FLOATS
from revdiff.chain.nodes import Chain, Node
from revdiff.chain.op import PARAMETER, Builtin, Op, Value
from revdiff.chain.ops.layout import bad_index
from revdiff.chain.subscript import subscript
from revdiff.errors import ShapeError, Span


def made_from(node: Node) -> Sequence[Node]:
    """Its arguments; or, for what a loop's body takes from outside, that."""
    captured = getattr(node.algebra, "sources", {})
    return [captured[node]] if node in captured else node.args


def fixed_value(node: Node, known: Mapping[Node, float] = {}) -> float | None:
    """The value of a scalar that depends on no parameter but the `known`, though it may on their lengths."""
    order, pending, values = [], [(node, False)], dict(known)
    seen = set(known)
    while pending:
        top, is_ready = pending.pop()
        if is_ready:
            order.append(top)
        elif top not in seen:
            if (
                top.shape
                or top.op.has_body
                or top.op in ops.CHECKS
                or (top.op is PARAMETER and not made_from(top))
            ):
                return None
            seen.add(top)
            pending += [(top, True), *((arg, False) for arg in made_from(top))]
    for part in order:
        operands = [values[arg] for arg in made_from(part)]
        is_passed = part.op is PARAMETER
        values[part] = operands[0] if is_passed else FLOATS[part.op](*operands, *part.settings)
    return values[node]


def whole_number(node: Node, role: str) -> int:
    value = fixed_value(node)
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
                whole_number(next(remaining), "a slice's bound") if x else None for x in pattern.split(":")
            ]
            items.append(slice(*bounds))
        elif (value := fixed_value(operand := next(remaining))) is None:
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
    numbers = [whole_number(node, f"this argument of {builtin.name}") for node in operands[values:count]]
    options: dict[str, int | list[int]] = {}
    for name, node in zip(keywords, operands[count:], strict=True):
        is_list = (
            node.op is ops.JOIN and name == "axis" and builtin.name not in ("concat", "cumsum", "cumprod")
        )
        options[name] = (
            [whole_number(item, name) for item in node.args] if is_list else whole_number(node, name)
        )
    return builtin.build(m, *operands[:values], *numbers, **options)
