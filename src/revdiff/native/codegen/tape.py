"""A body that is too long for LLVM, as instructions for a small interpreter in native code.

An instruction is four 32-bit words: its result's slot and its operation in one, then its operands' slots.
A constant's bits stand in place of the last two.
"""

from __future__ import annotations

import struct
from array import array
from functools import partial

from revdiff.chain import ops
from revdiff.chain.nodes import Chain, Node
from revdiff.chain.op import CONSTANT, PARAMETER
from revdiff.native.codegen.operations import as_number, emit_operation, literal_of
from revdiff.native.ir.builder import Function
from revdiff.native.ir.registers import DOUBLE, INT32, POINTER, VOID, Register, Type
from revdiff.native.plan.costs import PLAIN_POWERS

_OPERATION_BITS = 9


class Tape:
    """Parameters have the first slots. Any other is used again once its value is dead, to stay in cache."""

    def __init__(self, chain: Chain) -> None:
        last_use = {arg: node for node in chain.nodes for arg in node.args}
        last_use.update((output, output) for output in chain.outputs)
        self.slots = {parameter: slot for slot, parameter in enumerate(chain.parameters)}
        self.size, self.code, free = len(self.slots), array("I"), list[int]()
        self._operations: dict[tuple[str, tuple[bool, ...], float | None], int] = {}
        previous = None
        for node in chain.nodes:
            if node.op is PARAMETER:
                continue
            operands = [self.slots[arg] for arg in node.args]
            free += [self.slots[arg] for arg in dict.fromkeys(node.args) if last_use[arg] is node]
            self.slots[node] = free.pop() if free else self.size
            self.size = max(self.size, self.slots[node] + 1)
            if node.op is CONSTANT:
                operands = [0, *struct.unpack("II", struct.pack("d", node.setting("value")))]
            head = self.slots[node] << _OPERATION_BITS | self._operation(node, previous)
            previous = node
            self.code.extend([head, *operands, 0, 0][:4])

    def _operation(self, node: Node, previous: Node | None) -> int:
        """An operand that is the previous result stays in a register, for memory would delay it."""
        literal = literal_of(node) if node.op in (ops.POW, ops.LOOKUP) else None
        key = (
            node.op.name,
            tuple(arg is previous for arg in node.args),
            literal if literal in PLAIN_POWERS or node.op is ops.LOOKUP else None,
        )
        return self._operations.setdefault(key, len(self._operations))

    def run(self, caller: Function, type_: Type, scratch: Register) -> None:
        """The code is read from where it lies, so the tape must outlive the machine code."""
        f = caller.module.function(f"tape{len(caller.module.functions)}", VOID, [POINTER], "internal")
        (memory,), (address, words) = f.parameters, self.code.buffer_info()

        def word(position: int) -> Register:
            return instruction.at(position, "i32").load(INT32).convert("zext", "i64")

        def perform(name: str, is_latest: tuple[bool, ...], literal: float | None) -> None:
            operands = [
                latest.get() if is_held else memory.at(word(1 + i) * type_.lanes).load(type_)
                for i, is_held in enumerate(is_latest)
            ]
            if operands:
                result = as_number(emit_operation(f, name, operands, literal, is_inlined=True))
            else:
                result = f.emit(DOUBLE, f"load double, {instruction.at(1)}, align 4").spread(type_.lanes)
            memory.at((head >> _OPERATION_BITS) * type_.lanes).store(result)
            latest.set(result)

        latest = f.variable(f.constant(type_, 0.0))
        with f.count(0, words, 4) as position:
            instruction = f.constant(POINTER, address).at(position, "i32")
            head = word(0)
            cases = {number: partial(perform, *key) for key, number in self._operations.items()}
            f.switch(head & 2**_OPERATION_BITS - 1, cases)
        caller.call(f.name, VOID, scratch)
