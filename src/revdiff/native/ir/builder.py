"""Writes LLVM IR as text: modules, functions and structured control flow."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple, TypeVar

from revdiff.native.ir.registers import BOOL, INT, POINTER, VOID, Operand, Register, Type
from revdiff.native.ir.target import Target

T = TypeVar("T")
Library = Callable[[Target, Callable[..., Register], tuple[Type, ...]], tuple[int, Type]]


class Module:
    """`library` gives the address and result type of an outlined function that is compiled elsewhere."""

    def __init__(self, target: Target, library: Library | None = None) -> None:
        self.target = target
        self.library = library
        self.functions: dict[str, Function] = {}
        self.declarations: dict[str, str] = {}

    def function(self, name: str, result: Type, parameters: Sequence[Type], prefix: str = "") -> Function:
        """Starts a function. `prefix` is its linkage or calling convention."""
        self.functions[name] = Function(self, name, result, parameters, prefix)
        return self.functions[name]

    def define(
        self, name: str, build: Callable[..., Register], parameters: Sequence[Type], prefix: str = ""
    ) -> Type:
        """Adds the function that returns `build` of its parameters, and gives its result's type."""
        function = self.function(name, VOID, parameters, prefix)
        result = build(*function.parameters)
        function.result = result.type
        function.give(result)
        return result.type

    def __str__(self) -> str:
        parts = [*self.declarations.values(), *map(str, self.functions.values())]
        return "\n".join([f'target triple = "{self.target.triple}"', *parts, ""])


class Mutable:
    """A value that changes. LLVM's never do, so where paths meet, a `phi` picks the one that was set last."""

    def __init__(self, held: dict[Mutable, Register], initial: Register) -> None:
        self._held = held
        held[self] = initial

    def get(self) -> Register:
        return self._held[self]

    def set(self, value: Operand) -> None:
        self._held[self] = self._held[self].like(value)


class _Arrival(NamedTuple):
    """One way into a block: where from, and with what in each variable."""

    label: str
    held: dict[Mutable, Register]


class Function:
    def __init__(
        self, module: Module, name: str, result: Type, parameters: Sequence[Type], prefix: str
    ) -> None:
        self.module = module
        self.name = name
        self.result = result
        self.parameters = [Register(self, type_, f"%p{i}") for i, type_ in enumerate(parameters)]
        self._prefix = prefix
        self._slots: list[str] = []
        self._lines: list[str] = []
        self._count = 0
        self._label = "entry"
        self._held: dict[Mutable, Register] = {}
        self._known: dict[Hashable, Any] = {}  # What is already computed on every path to here.

    def __str__(self) -> str:
        parameters = ", ".join(map(str, self.parameters))
        head = f"define {self._prefix} {self.result} @{self.name}({parameters}) noinline nounwind {{"
        end = "ret void" if self.result == VOID else "unreachable"
        return "\n".join([head, "entry:", *self._slots, *self._lines, end, "}"])

    def _fresh(self) -> str:
        self._count += 1
        return f"v{self._count}"

    def constant(self, type_: Type, number: float) -> Register:
        return Register(self, type_, type_.literal(number))

    def do(self, instruction: str) -> None:
        self._lines.append(instruction)

    def emit(self, type_: Type, instruction: str) -> Register:
        name = f"%{self._fresh()}"
        self._lines.append(f"{name} = {instruction}")
        return Register(self, type_, name)

    def once(self, key: Hashable, build: Callable[[], T]) -> T:
        """What `build` emits, unless something with this key is already computed here."""
        if key not in self._known:
            self._known[key] = build()
        known: T = self._known[key]
        return known

    def pure(self, type_: Type, instruction: str) -> Register:
        """Emits an instruction that has no effect but its result, so a repeat of it costs nothing."""
        known: Register | None = self._known.get(instruction)
        if known is None:
            known = self._known[instruction] = self.emit(type_, instruction)
        return known

    def call(
        self, callee: str | Register, result: Type, *arguments: Register, pure: bool = False
    ) -> Register:
        """Calls a pointer, a function of this module, an intrinsic or a symbol of the process."""
        if isinstance(callee, str) and callee not in self.module.functions:
            types = ", ".join(str(argument.type) for argument in arguments)
            self.module.declarations[callee] = f"declare {result} @{callee}({types})"
        name = f"@{callee}" if isinstance(callee, str) else callee.name
        instruction = f"call {result} {name}({', '.join(map(str, arguments))})"
        if result == VOID:
            self.do(instruction)
            return Register(self, VOID, "")
        return self.pure(result, instruction) if pure else self.emit(result, instruction)

    def outlined(self, build: Callable[..., Register], *arguments: Register) -> Register:
        """Calls `build` as a function of its own, which is compiled once however often it is used."""
        module, types = self.module, tuple(argument.type for argument in arguments)
        if module.library:
            address, result = module.library(module.target, build, types)
            return self.call(self.constant(POINTER, address), result, *arguments, pure=True)
        name = ".".join([build.__name__, *(type_.suffix for type_ in types)])
        if name not in module.functions:
            module.define(name, build, types, "internal")
        return self.call(name, module.functions[name].result, *arguments, pure=True)

    def table(self, name: str, type_: Type, entries: Sequence[float]) -> Register:
        """The address of a constant array of 8-byte numbers."""
        items = ", ".join(f"{type_} {type_.literal(entry)}" for entry in entries)
        self.module.declarations[name] = f"@{name} = private constant [{len(entries)} x {type_}] [{items}]"
        return Register(self, POINTER, f"@{name}")

    def stack(self, type_: Type, count: int = 1) -> Register:
        name = f"%{self._fresh()}"
        self._slots.append(f"{name} = alloca {type_}, i32 {count}, align 8")
        return Register(self, POINTER, name)

    def variable(self, initial: Operand) -> Mutable:
        """A Python number starts an integer variable."""
        return Mutable(self._held, initial if isinstance(initial, Register) else self.constant(INT, initial))

    def give(self, result: Register | None = None) -> None:
        """Returns from the function."""
        self.do(f"ret {'void' if result is None else result}")
        self._begin(self._fresh())

    def _begin(self, label: str) -> None:
        self._label = label
        self.do(f"{label}:")

    def _branch(self, condition: Register, yes: str, no: str, rare: bool) -> None:
        weights = ', !prof !{!"branch_weights", i32 1, i32 2000}' if rare else ""
        self.do(f"br {condition}, label %{yes}, label %{no}{weights}")

    def _here(self) -> _Arrival:
        return _Arrival(self._label, self._held.copy())

    @contextmanager
    def _block(self, label: str, following: str, arrivals: list[_Arrival]) -> Iterator[None]:
        """What is computed or set inside is forgotten afterwards, but for what it adds to `arrivals`."""
        known, held = len(self._known), self._held.copy()
        self._begin(label)
        yield
        self.do(f"br label %{following}")
        arrivals.append(self._here())
        while len(self._known) > known:
            self._known.popitem()
        self._held.clear()
        self._held.update(held)

    @staticmethod
    def _phi(arrivals: Sequence[_Arrival], values: Sequence[Register]) -> str:
        pairs = (f"[{value.name}, %{arrival.label}]" for value, arrival in zip(values, arrivals, strict=True))
        return f"phi {values[0].type} {', '.join(pairs)}"

    def _meet(self, label: str, arrivals: Sequence[_Arrival]) -> None:
        self._begin(label)
        for variable, before in self._held.items():
            values = [arrival.held[variable] for arrival in arrivals]
            if any(value is not before for value in values):
                self._held[variable] = self.emit(before.type, self._phi(arrivals, values))

    @contextmanager
    def when(self, condition: Register, rare: bool = False) -> Iterator[None]:
        body, after, arrivals = self._fresh(), self._fresh(), [self._here()]
        self._branch(condition, body, after, rare)
        with self._block(body, after, arrivals):
            yield
        self._meet(after, arrivals)

    def either(
        self,
        condition: Register,
        then: Callable[[], Sequence[Register]],
        otherwise: Callable[[], Sequence[Register]],
        rare: bool = False,
    ) -> list[Register]:
        """Runs one of two branches, and gives the values of the one that ran."""
        if condition.name in ("0", "1"):
            return list(then() if condition.name == "1" else otherwise())
        labels, after, sides = (self._fresh(), self._fresh()), self._fresh(), []
        arrivals: list[_Arrival] = []
        self._branch(condition, *labels, rare)
        for label, build in zip(labels, (then, otherwise), strict=True):
            with self._block(label, after, arrivals):
                sides.append(build())
        self._meet(after, arrivals)
        return [self.emit(pair[0].type, self._phi(arrivals, pair)) for pair in zip(*sides, strict=True)]

    def end_block(self, never: Register) -> None:
        """A branch that is never taken. LLVM's time grows with the square of a block's loads and stores."""
        with self.when(never, rare=True):
            self.call("llvm.trap", VOID)

    def switch(self, selector: Register, cases: Mapping[int, Callable[[], None]]) -> None:
        labels, after, arrivals = {number: self._fresh() for number in cases}, self._fresh(), [self._here()]
        targets = " ".join(
            f"{selector.type} {int(number)}, label %{label}" for number, label in labels.items()
        )
        self.do(f"switch {selector}, label %{after} [{targets}]")
        for number, build in cases.items():
            with self._block(labels[number], after, arrivals):
                build()
        self._meet(after, arrivals)

    @contextmanager
    def repeat(self, condition: Callable[[], Register] | None = None) -> Iterator[None]:
        """A `while` loop; without a condition it ends only by `give`."""
        head, body, after, arrivals = self._fresh(), self._fresh(), self._fresh(), [self._here()]
        self.do(f"br label %{head}")
        self._begin(head)
        # Each variable's phi is finished below, when it is known what the body leaves in it.
        first_phi = len(self._lines)
        self._held.update({variable: self.emit(value.type, "") for variable, value in self._held.items()})
        self._branch(condition() if condition else self.constant(BOOL, 1), body, after, rare=False)
        with self._block(body, head, arrivals):
            yield
        for line, variable in enumerate(arrivals[0].held, start=first_phi):
            self._lines[line] += self._phi(arrivals, [arrival.held[variable] for arrival in arrivals])
        self._begin(after)

    @contextmanager
    def apart(self) -> Iterator[None]:
        """For code with variables of its own, that uses no others. Each costs a `phi` in every loop."""
        others = self._held.copy()
        self._held.clear()
        yield
        self._held.clear()
        self._held.update(others)

    @contextmanager
    def count(self, start: Operand, stop: Operand, step: Operand = 1) -> Iterator[Register]:
        """`for index in range(start, stop, step)`, with a positive step."""
        counter = self.variable(start)
        with self.repeat(lambda: counter.get() < stop):
            index = counter.get()
            yield index
            counter.set(index + step)
        del self._held[counter]
