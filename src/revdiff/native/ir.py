"""Writes LLVM IR as text: modules, functions and structured control flow."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

from revdiff.native.target import Target
from revdiff.native.values import BOOL, INT, POINTER, VOID, Operand, Type, Value

T = TypeVar("T")
Library = Callable[[Target, Callable[..., Value], tuple[Type, ...]], tuple[int, Type]]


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
        self, name: str, build: Callable[..., Value], parameters: Sequence[Type], prefix: str = ""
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


class Variable:
    """A value that changes. It lives on the stack until LLVM promotes it to a register."""

    def __init__(self, function: Function, initial: Value) -> None:
        self.type = initial.type
        self.address = function.stack(initial.type)
        self.address.store(initial)

    def get(self) -> Value:
        return self.address.load(self.type)

    def set(self, value: Operand) -> None:
        self.address.store(self.address.function.constant(self.type, 0).like(value))


class Function:
    def __init__(
        self, module: Module, name: str, result: Type, parameters: Sequence[Type], prefix: str
    ) -> None:
        self.module = module
        self.name = name
        self.result = result
        self.parameters = [Value(self, type_, f"%p{i}") for i, type_ in enumerate(parameters)]
        self._prefix = prefix
        self._slots: list[str] = []
        self._lines: list[str] = []
        self._count = 0
        self._known: dict[Hashable, Any] = {}  # What is already computed on every path to here.

    def __str__(self) -> str:
        parameters = ", ".join(map(str, self.parameters))
        head = f"define {self._prefix} {self.result} @{self.name}({parameters}) noinline nounwind {{"
        end = "ret void" if self.result == VOID else "unreachable"
        return "\n".join([head, *self._slots, *self._lines, end, "}"])

    def _fresh(self) -> str:
        self._count += 1
        return f"v{self._count}"

    def constant(self, type_: Type, number: float) -> Value:
        return Value(self, type_, type_.literal(number))

    def do(self, instruction: str) -> None:
        self._lines.append(instruction)

    def emit(self, type_: Type, instruction: str) -> Value:
        name = f"%{self._fresh()}"
        self._lines.append(f"{name} = {instruction}")
        return Value(self, type_, name)

    def once(self, key: Hashable, build: Callable[[], T]) -> T:
        """What `build` emits, unless something with this key is already computed here."""
        if key not in self._known:
            self._known[key] = build()
        known: T = self._known[key]
        return known

    def pure(self, type_: Type, instruction: str) -> Value:
        """Emits an instruction that has no effect but its result, so a repeat of it costs nothing."""
        known: Value | None = self._known.get(instruction)
        if known is None:
            known = self._known[instruction] = self.emit(type_, instruction)
        return known

    def call(self, callee: str | Value, result: Type, *arguments: Value, pure: bool = False) -> Value:
        """Calls a pointer, a function of this module, an intrinsic or a symbol of the process."""
        if isinstance(callee, str) and callee not in self.module.functions:
            types = ", ".join(str(argument.type) for argument in arguments)
            self.module.declarations[callee] = f"declare {result} @{callee}({types})"
        name = f"@{callee}" if isinstance(callee, str) else callee.name
        instruction = f"call {result} {name}({', '.join(map(str, arguments))})"
        if result == VOID:
            self.do(instruction)
            return Value(self, VOID, "")
        return self.pure(result, instruction) if pure else self.emit(result, instruction)

    def outlined(self, build: Callable[..., Value], *arguments: Value) -> Value:
        """Calls `build` as a function of its own, which is compiled once however often it is used."""
        module, types = self.module, tuple(argument.type for argument in arguments)
        if module.library:
            address, result = module.library(module.target, build, types)
            return self.call(self.constant(POINTER, address), result, *arguments, pure=True)
        name = ".".join([build.__name__, *(type_.suffix for type_ in types)])
        if name not in module.functions:
            module.define(name, build, types, "internal")
        return self.call(name, module.functions[name].result, *arguments, pure=True)

    def table(self, name: str, type_: Type, entries: Sequence[float]) -> Value:
        """The address of a constant array of 8-byte numbers."""
        items = ", ".join(f"{type_} {type_.literal(entry)}" for entry in entries)
        self.module.declarations[name] = f"@{name} = private constant [{len(entries)} x {type_}] [{items}]"
        return Value(self, POINTER, f"@{name}")

    def stack(self, type_: Type, count: int = 1) -> Value:
        name = f"%{self._fresh()}"
        self._slots.append(f"{name} = alloca {type_}, i32 {count}, align 8")
        return Value(self, POINTER, name)

    def variable(self, initial: Operand) -> Variable:
        """A Python number starts an integer variable."""
        return Variable(self, initial if isinstance(initial, Value) else self.constant(INT, initial))

    def give(self, result: Value | None = None) -> None:
        """Returns from the function."""
        self.do(f"ret {'void' if result is None else result}\n{self._fresh()}:")

    @contextmanager
    def _scope(self) -> Iterator[None]:
        size = len(self._known)
        yield
        while len(self._known) > size:
            self._known.popitem()

    def _branch(self, condition: Value, yes: str, no: str, rare: bool) -> None:
        weights = ', !prof !{!"branch_weights", i32 1, i32 2000}' if rare else ""
        self.do(f"br {condition}, label %{yes}, label %{no}{weights}")

    @contextmanager
    def _block(self, label: str, following: str) -> Iterator[None]:
        self.do(f"{label}:")
        with self._scope():
            yield
        self.do(f"br label %{following}")

    @contextmanager
    def when(self, condition: Value, rare: bool = False) -> Iterator[None]:
        body, after = self._fresh(), self._fresh()
        self._branch(condition, body, after, rare)
        with self._block(body, after):
            yield
        self.do(f"{after}:")

    def either(
        self,
        condition: Value,
        then: Callable[[], Sequence[Value]],
        otherwise: Callable[[], Sequence[Value]],
        rare: bool = False,
    ) -> list[Value]:
        """Runs one of two branches, and gives the values of the one that ran."""
        if condition.name in ("0", "1"):
            return list(then() if condition.name == "1" else otherwise())
        labels, after = (self._fresh(), self._fresh()), self._fresh()
        self._branch(condition, *labels, rare)
        sides = []
        for label, build in zip(labels, (then, otherwise), strict=True):
            with self._block(label, after):
                values = build()
                self.do(f"br label %{label}.end\n{label}.end:")
            sides.append([(value.type, f"[{value.name}, %{label}.end]") for value in values])
        self.do(f"{after}:")
        return [self.emit(type_, f"phi {type_} {a}, {b}") for (type_, a), (_, b) in zip(*sides, strict=True)]

    def end_block(self, never: Value) -> None:
        """A branch that is never taken. LLVM's time grows with the square of a block's loads and stores."""
        with self.when(never, rare=True):
            self.call("llvm.trap", VOID)

    def switch(self, selector: Value, cases: Mapping[int, Callable[[], None]]) -> None:
        labels, after = {number: self._fresh() for number in cases}, self._fresh()
        targets = " ".join(
            f"{selector.type} {int(number)}, label %{label}" for number, label in labels.items()
        )
        self.do(f"switch {selector}, label %{after} [{targets}]")
        for number, build in cases.items():
            with self._block(labels[number], after):
                build()
        self.do(f"{after}:")

    @contextmanager
    def repeat(self, condition: Callable[[], Value] | None = None) -> Iterator[None]:
        """A `while` loop; without a condition it ends only by `give`."""
        head, body, after = self._fresh(), self._fresh(), self._fresh()
        self.do(f"br label %{head}\n{head}:")
        self._branch(condition() if condition else self.constant(BOOL, 1), body, after, rare=False)
        with self._block(body, head):
            yield
        self.do(f"{after}:")

    @contextmanager
    def count(self, start: Operand, stop: Operand, step: Operand = 1) -> Iterator[Value]:
        """`for index in range(start, stop, step)`, with a positive step."""
        counter = self.variable(start)
        with self.repeat(lambda: counter.get() < stop):
            index = counter.get()
            yield index
            counter.set(index + step)
