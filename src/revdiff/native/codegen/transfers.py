"""Loads and stores of whole vectors, or of only the lanes in a mask."""

from __future__ import annotations

from typing import Literal, TypeAlias

from revdiff.native.ir.registers import INT, INT32, VOID, Operand, Register, Type
from revdiff.native.plan.loops import ELEMENTS, NUMBER

# How an access moves along a vector: not at all, to the next or the previous element, or by some stride.
Pace: TypeAlias = Literal["fixed", "dense", "backward", "strided"]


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

    def offsets(self, index: Register | None, first: Register) -> Register:
        """Of each lane's element, counted from `first` elements past the start."""
        if index is None or self.pace == "fixed":
            return first
        each = index + lane_numbers(index, self._type.lanes)
        return (
            first - each
            if self.pace == "backward"
            else first + (each if self._stride is None else each * self._stride)
        )

    def _address(self, index: Register | None) -> Register:
        """Of the lowest lane, or of each if they are strided."""
        if index is None or self.pace == "fixed":
            return self.start
        if self._stride is not None:
            index = (index + lane_numbers(index, self._type.lanes)) * self._stride
        elif self.pace == "backward":
            index = 1 - self._type.lanes - index
        return self.start.at(index, self._type.element)

    def _in_order(self, vector: Register) -> Register:
        """From the order of the lanes to that of memory, or back."""
        lanes = vector.type.lanes
        return vector.shuffled(range(lanes)[::-1]) if self.pace == "backward" and lanes > 1 else vector

    def _masked(
        self, action: str, result: Type, address: Register, mask: Register | None, value: Register
    ) -> Register:
        function, type_ = self._function, value.type
        mask = function.constant(type_.of("i1"), 1) if mask is None else mask
        where = (address, function.constant(INT32, self._size), mask)
        name = f"llvm.masked.{action}.{type_.suffix}.{address.type.suffix}"
        return function.call(name, result, *((value, *where) if result == VOID else (*where, value)))

    def _as_double(self, value: Register) -> Register:
        return value.convert(self._conversion, "double") if self._conversion else value

    def gather(self, offsets: Register, mask: Register | None) -> Register:
        ones = self._function.constant(offsets.type.of(self._type.element), 1)
        return self._as_double(
            self._masked("gather", ones.type, self.start.at(offsets, self._type.element), mask, ones)
        )

    def load(self, index: Register | None = None, mask: Register | None = None, other: int = 1) -> Register:
        """Lanes outside the mask get `other`. At 1, no function takes its slow path."""
        function, type_, address = self._function, self._type, self._address(index)
        others = function.constant(type_, other)

        def plain() -> list[Register]:
            return [function.emit(type_, f"load {type_}, {address}, align {self._size}")]

        if type_.lanes > 1 and (mask is not None or self.pace == "strided"):
            action = "gather" if self.pace == "strided" else "load"
            value = self._masked(
                action, type_, address, None if mask is None else self._in_order(mask), others
            )
        elif mask is None:
            (value,) = plain()
        else:
            (value,) = function.either(mask.any(), plain, lambda: [others])
        return self._as_double(self._in_order(value))

    def store(self, index: Register | None, value: Register, mask: Register | None = None) -> None:
        address, value = self._address(index), self._in_order(value)
        if self._type.lanes > 1 and (mask is not None or self.pace == "strided"):
            action = "scatter" if self.pace == "strided" else "store"
            self._masked(action, VOID, address, None if mask is None else self._in_order(mask), value)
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
