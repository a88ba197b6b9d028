"""Each basic operation on scalars, as IR on vectors."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from math import frexp

from revdiff.chain.nodes import Node
from revdiff.chain.op import CONSTANT
from revdiff.native.elementary import FUNCTIONS, constant_power
from revdiff.native.ir.builder import Function
from revdiff.native.ir.registers import Register, select
from revdiff.native.plan.costs import PLAIN_POWERS

_ON_NUMBERS: dict[str, Callable[..., Register]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "div": operator.truediv,
    "neg": operator.neg,
    "abs": abs,
    "sqrt": lambda x: x.intrinsic("sqrt"),
    "is_nan": Register.is_nan,
    "is_less": operator.lt,
    "is_at_most": operator.le,
    "is_equal": Register.equals,
}
_ON_MASKS: dict[str, Callable[..., Register]] = {
    "mask_and": operator.and_,
    "mask_or": operator.or_,
    "mask_not": operator.invert,
}


def _as_mask(value: Register) -> Register:
    return value if value.type.element == "i1" else value.differs(0.0)


def as_number(value: Register) -> Register:
    """A mask is kept in memory as ones and zeros."""
    return select(value, 1.0, 0.0) if value.type.element == "i1" else value


def literal_of(node: Node) -> float | None:
    """Its last argument, if that is a constant."""
    literal: float | None = node.args[-1].setting("value") if node.args[-1].op is CONSTANT else None
    return literal


def emit_operation(
    function: Function, name: str, operands: Sequence[Register], literal: float | None, is_inlined: bool
) -> Register:
    if name in _ON_MASKS:
        return _ON_MASKS[name](*map(_as_mask, operands))
    if name == "select":
        return select(_as_mask(operands[0]), operands[1], operands[2])
    if name == "div" and literal and abs(frexp(literal)[0]) == 0.5 and 1e-300 < abs(literal) < 1e300:
        return operands[0] * (1 / literal)  # Exact, for a power of two.
    if name in _ON_NUMBERS:
        return _ON_NUMBERS[name](*operands)
    if name == "pow" and literal is not None and (is_inlined or literal in PLAIN_POWERS):
        return constant_power(operands[0], literal)
    return FUNCTIONS[name](*operands) if is_inlined else function.outlined(FUNCTIONS[name], *operands)
