"""Writes a loop's body, a chain on scalars, as IR on vectors."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from math import frexp

from revdiff.chain.nodes import Chain, Node
from revdiff.chain.op import CONSTANT
from revdiff.native.elementary import FUNCTIONS, constant_power
from revdiff.native.ir.builder import Function
from revdiff.native.ir.registers import POINTER, VOID, Register, Type, select
from revdiff.native.plan.costs import MOST_INLINED, elementary_count, is_elementary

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

# LLVM's time grows faster than a function does, so a long body is cut into functions of this many nodes.
_PIECE = 400


def _as_mask(value: Register) -> Register:
    return value if value.type.element == "i1" else value.differs(0.0)


def as_number(value: Register) -> Register:
    """A mask is kept in memory as ones and zeros."""
    return select(value, 1.0, 0.0) if value.type.element == "i1" else value


def _emit(function: Function, node: Node, operands: Sequence[Register], is_inlined: bool) -> Register:
    name, last = node.op.name, node.args[-1]
    if name in _ON_MASKS:
        return _ON_MASKS[name](*map(_as_mask, operands))
    if name == "select":
        return select(_as_mask(operands[0]), operands[1], operands[2])
    literal: float | None = last.setting("value") if last.op is CONSTANT else None
    if name == "div" and literal and abs(frexp(literal)[0]) == 0.5 and 1e-300 < abs(literal) < 1e300:
        return operands[0] * (1 / literal)  # Exact, for a power of two.
    if name in _ON_NUMBERS:
        return _ON_NUMBERS[name](*operands)
    if name == "pow" and literal is not None and (is_inlined or not is_elementary(node)):
        return constant_power(operands[0], literal)
    return FUNCTIONS[name](*operands) if is_inlined else function.outlined(FUNCTIONS[name], *operands)


def _emit_nodes(
    function: Function,
    type_: Type,
    nodes: Sequence[Node],
    fetch: Callable[[Node], Register],
    is_inlined: bool,
) -> Callable[[Node], Register]:
    """Emits the nodes, and gives a function for the value of any node. `fetch` gets those made elsewhere."""
    values: dict[Node, Register] = {}

    def value_of(node: Node) -> Register:
        if node not in values:
            values[node] = (
                function.constant(type_, node.setting("value")) if node.op is CONSTANT else fetch(node)
            )
        return values[node]

    for node in nodes:
        values[node] = _emit(function, node, [value_of(arg) for arg in node.args], is_inlined)
    return value_of


class BodyWriter:
    """`slots` numbers the values that pass between the pieces of a long body, through scratch memory."""

    def __init__(self, chain: Chain) -> None:
        self._chain = chain
        self._is_inlined = elementary_count(chain) <= MOST_INLINED
        work = [node for node in chain.nodes if node.args]
        self._pieces = [work[start : start + _PIECE] for start in range(0, len(work), _PIECE)]
        self.slots: dict[Node, int] = {}
        if len(work) + len(chain.parameters) + len(chain.outputs) > _PIECE:
            shared = dict.fromkeys([*chain.parameters, *chain.outputs])
            for piece in self._pieces:
                shared.update(
                    (arg, None) for node in piece for arg in node.args if arg.number < piece[0].number
                )
            self.slots = {node: slot for slot, node in enumerate(n for n in shared if n.op is not CONSTANT)}

    def emit(
        self, function: Function, type_: Type, inputs: Iterable[Register], scratch: Register | None
    ) -> Iterator[Register]:
        """It takes each input, and gives each output, only when it must, so that few are held at once."""
        chain = self._chain
        given = zip(chain.parameters, inputs, strict=True)
        if scratch is None:
            nodes = [node for piece in self._pieces for node in piece]
            value_of = _emit_nodes(function, type_, nodes, dict(given).__getitem__, self._is_inlined)
            return map(as_number, map(value_of, chain.outputs))

        def slot(memory: Register, node: Node) -> Register:
            return memory.at(self.slots[node] * type_.lanes)

        def fetch(memory: Register, node: Node) -> Register:
            return slot(memory, node).load(type_)

        for node, value in given:
            slot(scratch, node).store(as_number(value))
        for count, nodes in enumerate(self._pieces):
            piece = function.module.function(f"{function.name}_piece{count}", VOID, [POINTER], "internal")
            (memory,) = piece.parameters
            value_of = _emit_nodes(piece, type_, nodes, partial(fetch, memory), self._is_inlined)
            for node in nodes:
                if node in self.slots:
                    slot(memory, node).store(as_number(value_of(node)))
            function.call(piece.name, VOID, scratch)
        return map(_emit_nodes(function, type_, [], partial(fetch, scratch), False), chain.outputs)
