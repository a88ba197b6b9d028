"""A formula with its point and its errors."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping, Sequence
from numbers import Real
from typing import Any, TypeAlias

from revdiff.calculus.derivatives import Mode
from revdiff.chain.nodes import Chain, outputs_of
from revdiff.chain.op import BUILTINS, Value
from revdiff.chain.shapes import describe, shape_of
from revdiff.errors import ArgumentError, FormulaError, Source, suggestion
from revdiff.interpret.run import all_finite, anywhere, interpreter
from revdiff.syntax.builder import build, build_uncertain
from revdiff.syntax.conditions import conditions_in
from revdiff.syntax.definition import Definition, NamedValue, Parameter

# Names of the parameters to differentiate in: a list, or one string with commas. None means all.
Wrt: TypeAlias = str | Sequence[str] | None
Correlation: TypeAlias = Mapping[tuple[str, str], float]

_NOWHERE = (Source(""), 0, 0)
_GUESS = Definition("", (), [("number", 1.0, 0, _NOWHERE)], 1, _NOWHERE, {})


def _is_condition(expression: Definition) -> bool:
    chain = build(expression, [])
    return chain.outputs[0] in conditions_in(chain)


def _constant_value(expression: Definition, arguments: Sequence[Value] = ()) -> Value:
    if len(expression.code) == 1 and expression.code[0][0] == "number":
        return expression.code[0][1]
    chain = build(expression, list(map(shape_of, arguments)))
    with interpreter(chain) as m:
        (value,) = outputs_of(chain, m, arguments)
        if anywhere(m.is_nan(value)):
            raise FormulaError("this value is undefined", expression.span)
    return value if shape_of(value) else float(value)


class Formula:
    """A definition with the values written in its header: `point`, and `sigmas` for those with a ±.

    `uncertain` has every parameter with a ±, those that it inherits too, with names like `area.r`. One whose
    error comes from a column is not in `sigmas`. `correlation` is that of pairs of them.
    """

    def __init__(self, definition: Definition, correlation: Correlation | None = None) -> None:
        self.definition = definition
        self.name = definition.name
        self.parameters = definition.names
        self.point: dict[str, Value] = {}
        self.uncertain: dict[str, Parameter] = {}
        self.sigmas: dict[str, Value] = {}
        self.conditions: list[str] = []  # The parameters whose values are arrays of conditions.
        for parameter in definition.parameters:
            if parameter.value:
                value = self.point[parameter.name] = _constant_value(parameter.value)
                if shape_of(value) and _is_condition(parameter.value):
                    self.conditions.append(parameter.name)
        for parameter in definition.parameters:
            if parameter.sigma:
                self._add_sigma(parameter, parameter.name, self.point)
        for part in (*(parameter.value for parameter in definition.parameters), definition):
            for parameter, label in part.inherited.items() if part else ():
                if parameter.value and parameter.sigma and parameter not in self.uncertain.values():
                    label = self._add_sigma(
                        parameter, label, {parameter.name: _constant_value(parameter.value)}
                    )
                    self.sigma_of(label)  # No column can give this one.
        self.correlation = {
            labels: r for pair, r in (correlation or {}).items() for labels in self.labelled(pair)
        }

    def labelled(self, pair: tuple[str, str]) -> list[tuple[str, str]]:
        """The errors that two names stand for. A function's own are the same where a call inherits them."""
        first, second = (
            name.removeprefix(f"{self.name}.") if name not in self.uncertain else name for name in pair
        )
        prefixes = dict.fromkeys(label[: label.find(".") + 1] for label in self.uncertain)
        pairs = [(prefix + first, prefix + second) for prefix in {"": None} | prefixes]
        return [both for both in pairs if self.uncertain.keys() >= set(both)]

    def _add_sigma(self, parameter: Parameter, label: str, values: Mapping[str, Value]) -> str:
        assert parameter.sigma is not None
        while label in self.uncertain:  # Of an earlier function with the same name.
            label += "'"
        self.uncertain[label], span = parameter, parameter.sigma.span
        if values.keys() >= set(names := parameter.sigma.names):
            sigma = self.sigmas[label] = _constant_value(parameter.sigma, [values[name] for name in names])
            if anywhere(sigma < 0) or not all_finite([sigma]):
                raise FormulaError("an uncertainty must be finite and not negative", span)
            if shape_of(sigma) not in ((), shape := shape_of(values.get(parameter.name))):
                shapes = f"{describe(shape_of(sigma))}, and its value {describe(shape)}"
                raise FormulaError(f"this uncertainty has {shapes}", span)
        return label

    def sigma_of(self, label: str) -> Value:
        if label not in self.sigmas:
            sigma = self.uncertain[label].sigma
            assert sigma is not None
            unknown = next((x for x in sigma.parameters if x.name not in self.point), sigma.parameters[0])
            message = f"'{unknown.name}' has no value; an error is a constant, or in table it may be a column"
            raise FormulaError(message, unknown.span)
        return self.sigmas[label]

    @property
    def error_columns(self) -> list[str]:
        """The names that only its errors use, as `dV` in `R(V ± dV)`."""
        names = [name for x in self.definition.parameters if x.sigma for name in x.sigma.names]
        return [name for name in dict.fromkeys(names) if name not in self.parameters]

    @property
    def line(self) -> int:
        return self.definition.span[0].line

    @property
    def only_defines(self) -> bool:
        """Whether a parameter has no value, so that there is no point to evaluate at."""
        return len(self.point) < len(self.parameters)

    @property
    def is_given(self) -> bool:
        """Whether it only names a value, as `r = 2` does."""
        return self.definition.is_bare and not self.parameters

    @property
    def guessed(self) -> set[str]:
        return {x.name for x in self.definition.parameters if x.value is _GUESS}

    @property
    def named(self) -> set[str]:
        """The parameters that are values from earlier lines."""
        definition = self.definition
        return {x.name for x in definition.parameters if type(x) is NamedValue and definition.is_bare}

    def started(self, unknown: Collection[str]) -> Formula:
        """A bare formula for a solver. The `unknown` names start from 1 if they have no value, and the
        others are columns.
        """
        if not self.definition.is_bare:
            return self
        parameters, unknown = list(self.definition.parameters), set(unknown)
        for slot, x in enumerate(parameters):
            if not (x.name in unknown and x.value):
                parameters[slot] = Parameter(x.name, x.span, _GUESS if x.name in unknown else None)
        return Formula(self.definition.replace(parameters=parameters))

    def inputs(self) -> list[Value]:
        """The point, in the parameters' order."""
        for parameter in self.definition.parameters:
            if parameter.name not in self.point:
                name = parameter.name
                example = f"--at {name}=1" if self.definition.is_bare else f"{self.name}({name}=1): …"
                if self.name in BUILTINS:
                    example += f"; but this defines {self.name} anew, and an equation is solved by root"
                raise FormulaError(f"'{name}' has no value; add one, as in {example}", parameter.span)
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
        """A function of these scalars, and then of the errors, which have the names in `uncertain`."""
        return build_uncertain(self.definition, columns, {x: label for label, x in self.uncertain.items()})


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
