"""Values in LLVM IR. Python's operators on them emit instructions, so that formulas read as formulas."""

from __future__ import annotations

import struct
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

if TYPE_CHECKING:
    from revdiff.native.ir.builder import Function


class Type(NamedTuple):
    element: str
    lanes: int = 1

    def __str__(self) -> str:
        return self.element if self.lanes == 1 else f"<{self.lanes} x {self.element}>"

    def of(self, element: str) -> Type:
        return Type(element, self.lanes)

    @property
    def suffix(self) -> str:
        """How the name of an overloaded intrinsic spells this type."""
        element = {"double": "f64", "float": "f32", "ptr": "p0"}.get(self.element, self.element)
        return element if self.lanes == 1 else f"v{self.lanes}{element}"

    def literal(self, number: float) -> str:
        if self.element in ("double", "float"):
            text = "0x" + struct.pack(">d", number).hex().upper()
        elif self.element == "ptr":
            text = f"inttoptr (i64 {number} to ptr)"
        else:
            text = str(int(number))
        return text if self.lanes == 1 else f"splat ({self.element} {text})"


DOUBLE, INT, INT32, BOOL, POINTER, VOID = map(Type, ("double", "i64", "i32", "i1", "ptr", "void"))

Operand: TypeAlias = "Register | float"


class Register:
    """A double, integer, mask or pointer, in one lane or several. Arithmetic rounds as written."""

    __slots__ = ("function", "name", "type")

    def __init__(self, function: Function, type_: Type, name: str) -> None:
        self.function = function
        self.type = type_
        self.name = name

    def __str__(self) -> str:
        return f"{self.type} {self.name}"

    def __bool__(self) -> bool:
        raise TypeError("an IR value is known only at run time: use select() or Function.when()")

    def like(self, other: Operand) -> Register:
        """`other` with this value's lanes; a Python number also takes its type."""
        if isinstance(other, Register):
            return other.spread(self.type.lanes)
        return self.function.constant(self.type, other)

    def spread(self, lanes: int) -> Register:
        """The same value in each of `lanes` lanes."""
        if self.type.lanes == lanes:
            return self
        wide, emit = Type(self.type.element, lanes), self.function.pure
        first = emit(wide, f"insertelement {wide} poison, {self}, i32 0")
        return emit(wide, f"shufflevector {first}, {wide} poison, {wide.of('i32')} zeroinitializer")

    def lane(self, index: Operand) -> Register:
        if self.type.lanes == 1:
            return self
        position = index if isinstance(index, Register) else f"i32 {index}"
        return self.function.pure(Type(self.type.element), f"extractelement {self}, {position}")

    def with_lane(self, index: Register, value: Register) -> Register:
        if self.type.lanes == 1:
            return value
        return self.function.pure(self.type, f"insertelement {self}, {value}, {index}")

    def _binary(self, on_doubles: str, on_integers: str, other: Operand, result: str = "") -> Register:
        left = self.spread(other.type.lanes) if isinstance(other, Register) and self.type.lanes == 1 else self
        opcode = on_doubles if self.type.element == "double" else on_integers
        type_ = left.type.of(result) if result else left.type
        return self.function.pure(type_, f"{opcode} {left}, {left.like(other).name}")

    def __add__(self, other: Operand) -> Register:
        return self._binary("fadd", "add", other)

    def __sub__(self, other: Operand) -> Register:
        return self._binary("fsub", "sub", other)

    def __mul__(self, other: Operand) -> Register:
        return self._binary("fmul", "mul", other)

    def __truediv__(self, other: Operand) -> Register:
        return self._binary("fdiv", "", other)

    def __floordiv__(self, other: Operand) -> Register:
        return self._binary("", "udiv", other)

    def __mod__(self, other: Operand) -> Register:
        return self._binary("", "urem", other)

    def __and__(self, other: Operand) -> Register:
        return self._binary("", "and", other)

    def __or__(self, other: Operand) -> Register:
        return self._binary("", "or", other)

    def __xor__(self, other: Operand) -> Register:
        return self._binary("", "xor", other)

    def __lshift__(self, other: Operand) -> Register:
        return self._binary("", "shl", other)

    def __rshift__(self, other: Operand) -> Register:
        """Shifts zeros in."""
        return self._binary("", "lshr", other)

    __radd__ = __add__
    __rmul__ = __mul__

    def __rsub__(self, other: float) -> Register:
        return self.like(other) - self

    def __rtruediv__(self, other: float) -> Register:
        return self.like(other) / self

    def __neg__(self) -> Register:
        return self.function.pure(self.type, f"fneg {self}") if self.type.element == "double" else 0 - self

    def __invert__(self) -> Register:
        return self ^ -1

    def __abs__(self) -> Register:
        return self.intrinsic("fabs")

    def __lt__(self, other: Operand) -> Register:
        return self._binary("fcmp olt", "icmp slt", other, "i1")

    def __le__(self, other: Operand) -> Register:
        return self._binary("fcmp ole", "icmp sle", other, "i1")

    def __gt__(self, other: Operand) -> Register:
        return self._binary("fcmp ogt", "icmp sgt", other, "i1")

    def __ge__(self, other: Operand) -> Register:
        return self._binary("fcmp oge", "icmp sge", other, "i1")

    def equals(self, other: Operand) -> Register:
        return self._binary("fcmp oeq", "icmp eq", other, "i1")

    def differs(self, other: Operand) -> Register:
        return self._binary("fcmp une", "icmp ne", other, "i1")

    def is_nan(self) -> Register:
        return self._binary("fcmp uno", "", 0.0, "i1")

    def convert(self, opcode: str, element: str) -> Register:
        type_ = self.type.of(element)
        return self.function.pure(type_, f"{opcode} {self} to {type_}")

    def as_bits(self) -> Register:
        return self.convert("bitcast", "i64")

    def as_double(self) -> Register:
        return self.convert("bitcast", "double")

    def intrinsic(self, name: str, *others: Operand) -> Register:
        """An LLVM intrinsic whose arguments and result all have this value's type."""
        arguments = [self, *map(self.like, others)]
        return self.function.call(f"llvm.{name}.{self.type.suffix}", self.type, *arguments, pure=True)

    def across(self, combine: Callable[[Register, Register], Register]) -> Register:
        """Combines the lanes, a half with a half."""
        half = Type(self.type.element, self.type.lanes // 2)
        if half.lanes < 2:
            return combine(self.lane(0), self.lane(1)) if half.lanes else self
        return combine(*(self.shuffled(range(x, x + half.lanes)) for x in (0, half.lanes))).across(combine)

    def shuffled(self, lanes: Sequence[int], following: Register | None = None) -> Register:
        """A vector of these of its lanes, after which come those of a `following` one."""
        type_, picks = Type(self.type.element, len(lanes)), ", ".join(f"i32 {lane}" for lane in lanes)
        second = f"{self.type} poison" if following is None else following
        return self.function.pure(type_, f"shufflevector {self}, {second}, {type_.of('i32')} <{picks}>")

    def any(self) -> Register:
        """Whether a mask is set in some lane."""
        if self.type.lanes == 1:
            return self
        packed = Type(f"i{self.type.lanes}")
        return self.function.pure(packed, f"bitcast {self} to {packed}").differs(0)

    def at(self, index: Operand, element: str = "i64") -> Register:
        """The address `index` elements past this pointer; a vector of indices gives a vector."""
        offset = index if isinstance(index, Register) else self.function.constant(INT, index)
        return self.function.pure(offset.type.of("ptr"), f"getelementptr {element}, {self}, {offset}")

    def load(self, type_: Type = INT) -> Register:
        return self.function.emit(type_, f"load {type_}, {self}, align {4 if type_ == INT32 else 8}")

    def store(self, value: Register) -> None:
        self.function.do(f"store {value}, {self}, align 8")


def select(mask: Register, chosen: Operand, otherwise: Operand) -> Register:
    """`chosen` where the mask is set. Two Python numbers are taken as doubles."""
    values = [value for value in (chosen, otherwise) if isinstance(value, Register)]
    element = values[0].type.element if values else "double"
    type_ = Type(element, max(value.type.lanes for value in (mask, *values)))
    model = mask.function.constant(type_, 0)
    return mask.function.pure(type_, f"select {mask}, {model.like(chosen)}, {model.like(otherwise)}")
