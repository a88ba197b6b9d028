"""Reads statements one after another, and remembers what they define."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from numbers import Real
from typing import Any, TypeAlias

from revdiff.chain.tolerance import checked_tolerance
from revdiff.errors import ArgumentError, Error, FormulaError, Source, suggestion
from revdiff.formula import Correlation, Formula
from revdiff.syntax.definition import Definition, NamedValue, Parameter
from revdiff.syntax.header import read_point
from revdiff.syntax.lines import defined_name, split_text
from revdiff.syntax.scope import Scope
from revdiff.syntax.statement import Statement, read_statement

# Values by name: numbers, arrays or text such as "3 ± 0.1". Or all as text, "x=3, y=5".
Point: TypeAlias = Mapping[str, Any] | str


def _as_text(point: Point) -> str:
    if isinstance(point, str):
        return point
    if not isinstance(point, Mapping):
        raise ArgumentError(f"at maps names to values, as in {{'x': 3}}, not {type(point).__name__}")

    def written(name: str, value: Any) -> str:
        if isinstance(value, str | Real):
            return value if isinstance(value, str) else repr(float(value)).replace("nan", "0/0")
        if not hasattr(value, "__len__") and not hasattr(value, "tolist"):
            raise ArgumentError(
                f"the value of '{name}' must be a number or an array, not {type(value).__name__}"
            )
        items = value.tolist() if hasattr(value, "tolist") else value
        if isinstance(items, Real):
            return written(name, items)
        return f"[{', '.join(written(name, x) for x in items)}]"

    return ", ".join(f"{name}={written(name, value)}" for name, value in point.items())


def _checked(correlation: Correlation) -> Correlation:
    for pair, r in correlation.items() if isinstance(correlation, Mapping) else [(None, None)]:
        if not (isinstance(pair, tuple) and len(pair) == len(set(pair)) == 2 and isinstance(r, Real)):
            raise ArgumentError("a correlation is a number for two different names, as in {('x', 'y'): 0.5}")
        if not -1 <= r <= 1:
            raise ArgumentError(f"the correlation of {pair[0]} and {pair[1]} must be from -1 to 1, not {r:g}")
        if correlation.get((pair[1], pair[0]), r) != r:
            raise ArgumentError(f"{pair[0]} and {pair[1]} are given two correlations")
    return correlation


class Workspace:
    """The definitions so far, of a batch or a REPL. It starts with a copy of those in `earlier`."""

    def __init__(
        self,
        tolerance: float | None = None,
        at: Point | None = None,
        correlation: Correlation | None = None,
        earlier: Scope | None = None,
    ) -> None:
        self.scope = scope = Scope(checked_tolerance(tolerance), earlier)
        self._correlation = _checked(correlation or {})
        if at is not None:
            scope.point = scope.point | read_point(_as_text(at), scope)
        for name, value in scope.point.items():
            scope.define(name, value)
        self._unused = {*scope.point} - {*(earlier.point if earlier else ())}
        self._uncorrelated = {name for pair in self._correlation for name in pair}
        self._statement: Statement | None = None

    def formula(self, definition: Definition) -> Formula:
        """At the point, as far as that goes."""
        if point := self.scope.point:
            parameters = [self._at_point(x, point.get(x.name)) for x in definition.parameters]
            definition = definition.replace(parameters=parameters)
            parts = [definition, *(part for x in parameters for part in (x.value, x.sigma) if part)]
            self._unused -= {x.name for x in parameters} | {x.name for part in parts for x in part.inherited}
        formula = Formula(definition, self._correlation)
        self._uncorrelated -= formula.uncertain.keys()
        self._uncorrelated -= {name for pair in self._correlation if formula.labelled(pair) for name in pair}
        return formula

    @staticmethod
    def _at_point(written: Parameter, given: NamedValue | None) -> Parameter:
        """An error that was written without a value, as in `V ± dV`, stays."""
        if given is None or given.sigma or written.value or not written.sigma:
            return given or written
        return Parameter(given.name, given.span, given.value, written.sigma)

    def read(self, source: Source) -> Formula:
        """Reads one statement. A definition that fails leaves its name undefined."""
        try:
            statement = self._statement = self._advised(source)
            formula = self.formula(statement.definition)
        except Error:
            if name := defined_name(source.text):
                self.scope.define(name, source)
            raise
        is_headed = not formula.definition.is_bare  # Then the point holds for its calls too.
        if meaning := statement.meaning:
            self.scope.define(meaning.name, formula.definition if is_headed else meaning)
        if formula.only_defines and formula.definition.is_bare:
            self.scope.last = None  # What it shows are formulas.
        if statement.result is statement.definition:
            self._statement = statement._replace(result=formula.definition)
        return formula

    def _advised(self, source: Source) -> Statement:
        try:
            return read_statement(source, self.scope)
        except FormulaError as error:
            from revdiff.syntax.respelling import advised

            raise advised(error, source, self.scope) from None

    @contextmanager
    def evaluating(self) -> Iterator[None]:
        """Around the evaluation of what was read last. That becomes `ans`, unless it fails."""
        assert self._statement is not None
        _, result, meaning = self._statement
        try:
            yield
        except Error:
            if isinstance(meaning, NamedValue):
                self.scope.define(meaning.name, meaning.span[0])
            raise
        self.scope.last = result

    def read_all(self, text: str, file: str | None = None, last_definition: bool = False) -> Formula:
        """Reads every statement of a text. Gives the last, or the last that has a name. Any bad one is an
        error, for the last may have been meant to use it.
        """
        if not isinstance(text, str):
            raise ArgumentError(f"a formula is text, such as 'f(x=3): x^2', not {type(text).__name__}")
        formulas = []
        for source in list(split_text(text, file)) or [Source(text, file)]:
            formulas.append(formula := self.read(source))
            if self._statement and not formula.only_defines:
                self.scope.last = self._statement.result
        return ([x for x in formulas if x.name and not x.is_given and last_definition] or formulas)[-1]

    def read_only(self, text: str, last_definition: bool = False) -> Formula:
        """`read_all`, of a text that is all there will be."""
        formula = self.read_all(text, None, last_definition)
        self.check_used(formula)
        return formula

    def check_used(self, formula: Formula | None = None) -> None:
        """A name in the point or in a correlation that nothing had is a slip."""
        names = formula.parameters if formula else []
        if name := min(self._unused, default=""):
            hint = suggestion(name, names) or f"; the parameters are {', '.join(names[:12])}" * bool(names)
            raise ArgumentError(f"a value is given for '{name}', which is not used{hint}")
        if name := min(self._uncorrelated, default=""):
            raise ArgumentError(f"a correlation is given for '{name}', which has no ±")
