"""Loads and stores of whole vectors, or of only the lanes in a mask."""

from __future__ import annotations

from typing import Literal, TypeAlias

from revdiff.native.ir.registers import INT, INT32, VOID, Operand, Register, Type
from revdiff.native.plan.loops import ELEMENTS, NUMBER

# How an access moves along a vector: not at all, to the next element, or by some other stride.
Pace: TypeAlias = Literal["fixed", "dense", "strided"]


def lane_numbers(model: Register, lanes: int) -> Register:
    numbers = f"<{', '.join(f'i64 {lane}' for lane in range(lanes))}>" if lanes > 1 else "0"
    return Register(model.function, Type("i64", lanes), numbers)


class Cursor:
    """Where one access starts in a row, and how it moves along it."""

    def __init__(
        self, start: Register, element: str, pace: Pace, stride: Register | None, lanes: int
    ) -> None:
        self.start = start
        self.pace = pace
        self._stride = stride
        self._element = element
        name, self._size, self._conversion = ELEMENTS[element]
        self._type = Type(name, 1 if pace == "fixed" else lanes)
        self._function = start.function

    def moved(self, elements: Register) -> Cursor:
        if self._element == NUMBER:
            return self
        return Cursor(
            self.start.at(elements, self._type.element),
            self._element,
            self.pace,
            self._stride,
            self._type.lanes,
        )

    def _address(self, index: Register | None) -> Register:
        if index is None or self.pace == "fixed":
            return self.start
        if self._stride is not None:
            index = (index + lane_numbers(index, self._type.lanes)) * self._stride
        return self.start.at(index, self._type.element)

    def _masked(
        self, action: str, result: Type, address: Register, mask: Register | None, value: Register
    ) -> Register:
        function, lanes = self._function, self._type.lanes
        mask = function.constant(Type("i1", lanes), 1) if mask is None else mask
        where = (address, function.constant(INT32, self._size), mask)
        name = f"llvm.masked.{action}.{self._type.suffix}.{address.type.suffix}"
        return function.call(name, result, *((value, *where) if result == VOID else (*where, value)))

    def load(self, index: Register | None = None, mask: Register | None = None) -> Register:
        """Lanes outside the mask get 1, at which no function takes its slow path."""
        function, type_, address = self._function, self._type, self._address(index)
        ones = function.constant(type_, 1)

        def plain() -> list[Register]:
            return [function.emit(type_, f"load {type_}, {address}, align {self._size}")]

        if type_.lanes > 1 and (mask is not None or self.pace == "strided"):
            value = self._masked("gather" if self.pace == "strided" else "load", type_, address, mask, ones)
        else:
            (value,) = plain() if mask is None else function.either(mask, plain, lambda: [ones])
        return value.convert(self._conversion, "double") if self._conversion else value

    def store(self, index: Register | None, value: Register, mask: Register | None = None) -> None:
        address = self._address(index)
        if self._type.lanes > 1 and (mask is not None or self.pace == "strided"):
            self._masked("scatter" if self.pace == "strided" else "store", VOID, address, mask, value)
        elif mask is None:
            address.store(value)
        else:
            with self._function.when(mask):
                address.store(value)

    def misalignment(self, index: Operand) -> Register:
        """How many bytes into a cache line a double at this index lies."""
        return self._function.pure(INT, f"ptrtoint {self.start.at(index)} to i64") & 63

    def stream(self, index: Register, value: Register) -> None:
        """A store past the caches, which spares reading the memory that it replaces."""
        alignment = min(64, 8 * self._type.lanes)
        self._function.do(
            f"store {value}, {self._address(index)}, align {alignment}, !nontemporal !{{i32 1}}"
        )
