"""What earlier statements have defined, and how a bare formula comes to vary the values among them."""

from __future__ import annotations

from collections.abc import Sequence

from revdiff.chain.tolerance import DEFAULT_TOLERANCE
from revdiff.errors import Source
from revdiff.syntax.definition import Definition, Instruction, NamedValue, Parameter

ANSWER = "ans"


class Scope:
    """A name is among the `functions`, the `values` or the `failures`, or in none of them.

    `point` has the values of `--at`, which prevail over written ones. `last` gave the last result.
    """

    def __init__(self, tolerance: float = DEFAULT_TOLERANCE, earlier: Scope | None = None) -> None:
        self.tolerance = tolerance
        self.functions: dict[str, Definition] = dict(earlier.functions if earlier else ())
        self.values: dict[str, NamedValue] = dict(earlier.values if earlier else ())
        self.failures: dict[str, Source] = dict(earlier.failures if earlier else ())
        self.point: dict[str, NamedValue] = dict(earlier.point if earlier else ())
        self.last: Definition | None = earlier.last if earlier else None
        self._answer: tuple[Definition, NamedValue] | None = None

    def define(self, name: str, meaning: Definition | NamedValue | Source) -> None:
        """A source is that of a definition that failed."""
        for table in (self.functions, self.values, self.failures):
            table.pop(name, None)
        if isinstance(meaning, Definition):
            self.functions[name] = meaning
        elif isinstance(meaning, NamedValue):
            self.values[name] = meaning
        else:
            self.failures[name] = meaning

    def knows(self, name: str) -> bool:
        return name == ANSWER or name in self.functions or name in self.values or name in self.failures

    def value(self, name: str) -> NamedValue | None:
        if name != ANSWER or name in self.values or name in self.functions or self.last is None:
            return self.values.get(name)
        if self._answer is None or self._answer[0] is not self.last:
            self._answer = self.last, NamedValue(name, self.last.span, _at_own_point(self.last), None, False)
        return self._answer[1]

    def failure(self, name: str) -> str:
        if (source := self.failures.get(name)) is None:
            return ""
        place = f"line {source.line} of {source.file}" if source.file else f"line {source.line}"
        return (
            f"'{name}' is not defined, since its definition failed on {place}: {source.text.strip()[:60]!r}"
        )


def _at_own_point(definition: Definition) -> Definition:
    """As a call with no arguments, which inherits each ±."""
    code, inherited, span = list[Instruction](), dict(definition.inherited), definition.span
    for parameter in definition.parameters:
        assert parameter.value is not None
        inherited |= parameter.value.inherited
        if isinstance(parameter, NamedValue):
            code.append(("named", parameter, 0, span))
            inherited[parameter] = parameter.name
            continue
        code.append(("call", (parameter.value, []), 0, span))
        if parameter.sigma:
            code.append(("noise", parameter, 1, span))
            inherited[parameter] = f"{definition.name}.{parameter.name}"
    count = len(definition.parameters)
    code.append(("call", (definition, range(count)), count, span))
    return definition.replace(parameters=(), code=code, inherited=inherited)


def value_of(given: NamedValue) -> Definition:
    """What the line that gives a value shows."""
    assert given.value is not None
    return given.value.replace(
        name=given.name,
        code=[("named", given, 0, given.span)],
        span=given.span,
        inherited={given: given.name, **given.value.inherited},
        is_bare=True,
    )


def _renamed(given: NamedValue, name: str) -> NamedValue:
    """A relative error has the value for its parameter, by name."""
    assert given.value is not None
    sigma = given.sigma and given.sigma.replace(
        parameters=[Parameter(name, x.span) for x in given.sigma.parameters]
    )
    return type(given)(name, given.span, given.value, sigma, True)


def in_given_values(definition: Definition, parameters: Sequence[Parameter], scope: Scope) -> Definition:
    """With `parameters`: its own, and the given values that it rests on, by whatever way it reaches them."""
    given = {slot: x for slot, x in enumerate(parameters) if isinstance(x, NamedValue)}
    if not given:
        return definition
    span, renamed = definition.span, list(parameters)
    taken = {definition.name, *definition.names}
    code: list[Instruction] = [("forget", None, 0, span)]
    for slot, x in given.items():
        name = x.name
        while name in taken or scope.values.get(name, x) is not x:  # A name belongs to its latest value.
            name += "_old"
        taken.add(name)
        renamed[slot] = x if name == x.name else _renamed(x, name)
        code += [("load", slot, 0, span), ("keep", x, 1, span)]
    outer = definition.with_parameters(renamed)
    inherited = {x: label for x, label in definition.inherited.items() if not isinstance(x, NamedValue)}
    return outer.replace(code=[*code, *outer.code], inherited=inherited)
