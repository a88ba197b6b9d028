"""Each basic operation on scalars, as IR on vectors."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from math import frexp
from typing import Any

from revdiff.chain import ops
from revdiff.chain.nodes import Node
from revdiff.chain.op import CONSTANT, OPS
from revdiff.chain.ops.rare import FromScipy
from revdiff.native.codegen.ufuncs import call_ufunc
from revdiff.native.elementary import FUNCTIONS, constant_power
from revdiff.native.ir.builder import Function
from revdiff.native.ir.registers import DOUBLE, INT, Register, select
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


def literal_of(node: Node) -> Any:
    """Its table; or its last argument, if that is a constant."""
    if node.op is ops.LOOKUP:
        return node.setting("table")
    return node.args[-1].setting("value") if node.args[-1].op is CONSTANT else None


def _looked_up(function: Function, table: tuple[float, ...], index: Register) -> Register:
    """The lanes are nearly always in step, and one load is much quicker than a gather."""
    start = function.table(f"table{hash(table) % 2**64}", DOUBLE, table)
    places, lanes = index.convert("fptosi", "i64"), index.type.lanes

    def alike() -> list[Register]:
        return [start.at(places.lane(0)).load(DOUBLE).spread(lanes)]

    def each() -> list[Register]:
        entries = index
        for lane in range(lanes):
            entries = entries.with_lane(
                function.constant(INT, lane), start.at(places.lane(lane)).load(DOUBLE)
            )
        return [entries]

    if lanes == 1:
        return alike()[0]
    return function.either(index.differs(index.lane(0)).any(), each, alike, rare=True)[0]


def emit_operation(
    function: Function, name: str, operands: Sequence[Register], literal: Any, is_inlined: bool
) -> Register:
    if name == "lookup":
        return _looked_up(function, literal, operands[0])
    if name in _ON_MASKS:
        return _ON_MASKS[name](*map(_as_mask, operands))
    if name == "select":
        return select(_as_mask(operands[0]), operands[1], operands[2])
    if name == "div" and literal and abs(frexp(literal)[0]) == 0.5 and 1e-300 < abs(literal) < 1e300:
        return operands[0] * float(1 / literal)  # Exact, for a power of two.
    if name in _ON_NUMBERS:
        return _ON_NUMBERS[name](*operands)
    if isinstance(op := OPS.get(name), FromScipy):
        return call_ufunc(op, list(map(as_number, operands)))
    if name == "pow" and literal is not None and (is_inlined or literal in PLAIN_POWERS):
        return constant_power(operands[0], literal)
    return FUNCTIONS[name](*operands) if is_inlined else function.outlined(FUNCTIONS[name], *operands)
