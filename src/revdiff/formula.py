"""Formulas with their points, and the workspace that remembers them."""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence
from numbers import Real
from typing import Any, TypeAlias

from revdiff.calculus.derivatives import Mode
from revdiff.chain.nodes import Chain, outputs_of
from revdiff.chain.op import Value
from revdiff.chain.shapes import describe, shape_of
from revdiff.chain.tolerance import checked_tolerance
from revdiff.errors import ArgumentError, Error, FormulaError, Source, suggestion
from revdiff.interpret.run import all_finite, anywhere, interpreter
from revdiff.syntax.builder import build, build_uncertain
from revdiff.syntax.conditions import conditions_in
from revdiff.syntax.definition import Definition, Parameter
from revdiff.syntax.lines import defined_name, split_text
from revdiff.syntax.statement import read_statement

# Names of the parameters to differentiate in: a list, or one string with commas. None means all.
Wrt: TypeAlias = str | Sequence[str] | None


def _is_condition(expression: Definition) -> bool:
    chain = build(expression, [])
    return chain.outputs[0] in conditions_in(chain)


def _constant_value(expression: Definition) -> Value:
    if len(expression.code) == 1 and expression.code[0][0] == "number":
        return expression.code[0][1]
    chain = build(expression, [])
    with interpreter(chain) as m:
        (value,) = outputs_of(chain, m, [])
        if anywhere(m.is_nan(value)):
            raise FormulaError("this value is undefined", expression.span)
    return value if shape_of(value) else float(value)


class Formula:
    """A definition with the values written in its header: `point`, and `sigmas` for those with a ±.

    `sigmas` also has those that it inherits through calls, with names like `area.r`.
    """

    def __init__(self, definition: Definition) -> None:
        self.definition = definition
        self.name = definition.name
        self.parameters = definition.names
        self.point: dict[str, Value] = {}
        self.sigmas: dict[str, Value] = {}
        self._labels: dict[Parameter, str] = {}
        self.conditions: list[str] = []  # The parameters whose values are arrays of conditions.
        for parameter in definition.parameters:
            if parameter.value:
                value = self.point[parameter.name] = _constant_value(parameter.value)
                if shape_of(value) and _is_condition(parameter.value):
                    self.conditions.append(parameter.name)
            if parameter.sigma:
                sigma = self._add_sigma(parameter, parameter.name)
                if anywhere(sigma < 0) or not all_finite([sigma]):
                    raise FormulaError("an uncertainty must be finite and not negative", parameter.sigma.span)
                if shape_of(sigma) not in ((), shape_of(value)):
                    shapes = f"{describe(shape_of(sigma))}, and its value {describe(shape_of(value))}"
                    raise FormulaError(f"this uncertainty has {shapes}", parameter.sigma.span)

        for part in (*(parameter.value for parameter in definition.parameters), definition):
            for parameter, label in part.inherited.items() if part else ():
                self._add_sigma(parameter, label)

    def _add_sigma(self, parameter: Parameter, label: str) -> Value:
        assert parameter.sigma is not None
        if parameter not in self._labels:
            while label in self.sigmas:  # Of an earlier function with the same name.
                label += "'"
            self._labels[parameter], self.sigmas[label] = label, _constant_value(parameter.sigma)
        return self.sigmas[self._labels[parameter]]

    @property
    def line(self) -> int:
        return self.definition.span[0].line

    @property
    def only_defines(self) -> bool:
        """Whether a parameter has no value, so that there is no point to evaluate at."""
        return len(self.point) < len(self.parameters)

    def inputs(self) -> list[Value]:
        """The point, in the parameters' order."""
        for parameter in self.definition.parameters:
            if parameter.name not in self.point:
                name = parameter.name
                raise FormulaError(
                    f"'{name}' has no value; add one, as in {self.name}({name}=1): …", parameter.span
                )
        return [self.point[name] for name in self.parameters]

    def chain(self, inputs: Sequence[Value], is_general: bool = False) -> Chain:
        """For these values; or, if it `is_general`, for any of their shapes."""
        conditions = list(map(self.parameters.index, self.conditions))
        numbers = numbers_among(inputs) if self.definition.has_loops and not is_general else {}
        return build(self.definition, list(map(shape_of, inputs)), conditions, numbers)

    def loop_ends(self) -> set[str]:
        """The parameters that must stay whole."""
        if not self.definition.has_loops:
            return set()
        inputs = [self.point.get(name) for name in self.parameters]
        return {
            x.name
            for x in build(self.definition, list(map(shape_of, inputs)), (), numbers_among(inputs)).ends
        }

    def uncertain_chain(self, columns: Collection[str] = ()) -> Chain:
        """A function of these scalars, and then of the errors, which have the names in `sigmas`."""
        return build_uncertain(self.definition, columns, self._labels)


def numbers_among(values: Sequence[Any]) -> dict[int, float]:
    """The plain scalars, by position."""
    return {i: float(x) for i, x in enumerate(values) if issubclass(type(x), Real)}


def check_mode(mode: Mode | None) -> Mode | None:
    if not (mode is None or (isinstance(mode, str) and mode in ("reverse", "forward"))):
        raise ArgumentError(f"mode is 'reverse' or 'forward', not {mode!r}")
    return mode


def wrt_positions(wrt: Wrt, parameters: Sequence[str], function: str) -> list[int]:
    if wrt is None:
        return list(range(len(parameters)))
    names = re.findall(r"[^,\s]+", wrt) if isinstance(wrt, str) else wrt
    if not isinstance(names, Sequence) or not all(isinstance(name, str) for name in names):
        raise ArgumentError(f"wrt takes a parameter's name or a list of names, not {wrt!r}")
    positions = {name: position for position, name in enumerate(parameters)}
    for name in names:
        if name not in positions:
            hint = suggestion(name, parameters) or f"; it has {', '.join(parameters[:12]) or 'none'}"
            raise ArgumentError(f"{function or 'the expression'} has no parameter '{name}'{hint}")
    if len(set(names)) < len(names):
        raise ArgumentError(f"wrt names a parameter twice: {', '.join(names)}")
    return [positions[name] for name in names]


class Workspace:
    """The definitions so far, of a batch or a REPL."""

    def __init__(self, tolerance: float | None = None) -> None:
        self.tolerance = checked_tolerance(tolerance)
        self.functions: dict[str, Definition] = {}

    def read(self, source: Source) -> Formula:
        """Reads one statement. A definition that fails leaves its name undefined."""
        try:
            definition, defines = read_statement(source, self.functions, self.tolerance)
            formula = Formula(definition)
        except Error:
            self.functions.pop(defined_name(source.text) or "", None)
            raise
        if defines:
            self.functions[definition.name] = definition
        return formula

    def read_all(self, text: str, file: str | None = None, last_definition: bool = False) -> Formula:
        """Reads every statement of a text. Gives the last, or the last that has a name. Any bad one is an
        error, for the last may have been meant to use it.
        """
        if not isinstance(text, str):
            raise ArgumentError(f"a formula is text, such as 'f(x=3): x^2', not {type(text).__name__}")
        formulas = [self.read(source) for source in list(split_text(text, file)) or [Source(text, file)]]
        return ([formula for formula in formulas if formula.name and last_definition] or formulas)[-1]
