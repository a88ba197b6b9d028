"""Reads the data of a fit, and tells a bare formula's columns from its unknowns."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any

from revdiff.data.columns import Wanted, listing
from revdiff.data.expressions import Expression
from revdiff.data.rows import Rows, rows_in_memory
from revdiff.errors import ArgumentError, DataError, Error, FormulaError
from revdiff.fitting.request import Request
from revdiff.formula import Formula
from revdiff.syntax.paper import as_product, check_no_lone_e


def _is_path(data: Any) -> bool:
    return isinstance(data, str | os.PathLike)


def _expression(text: str | float | None, role: str) -> Expression | None:
    return None if text is None else Expression(str(text) if isinstance(text, Real) else text, role)


class Sources:
    """`tables` has each source's rows, or why it has none, by its path; a lone one's key is None.

    `formula` has a value for each parameter that is no column. `titles` are those of the columns in use.
    """

    def __init__(self, formula: Formula, data: Any, request: Request) -> None:
        if not formula.parameters:
            raise FormulaError(
                "a model needs columns and parameters, as in y = a*x + b", formula.definition.span
            )
        self.formula, self._request, self._is_bare = formula, request, formula.definition.is_bare
        self.notes = ["fit does not use the ± on a parameter"] * bool(formula.uncertain)
        self.response = Expression(formula.name if request.response is None else request.response, "response")
        self.sigma = _expression(request.sigma, "sigma")
        self.x_sigma = _expression(request.sigma_x, "sigma_x")
        self.where = _expression(request.where, "where")
        self.titles: dict[str, str] = {}
        self._titles_of: dict[str, list[str]] = {}
        sources = data if isinstance(data, list | tuple) and data and all(map(_is_path, data)) else [data]
        self.tables: dict[str | None, Rows | Error] = {}
        for source in sources:
            if (name := os.fsdecode(source) if sources[1:] else None) in self.tables:
                raise ArgumentError(f"{name} is given twice")
            try:
                self.tables[name] = self._read(source)
            except DataError as error:
                self.tables[name] = error
        read = {name: table for name, table in self.tables.items() if isinstance(table, Rows)}
        if not read:
            raise next(table for table in self.tables.values() if isinstance(table, Error))
        if self._is_bare:
            self._bind(list(read.values()))
            self.tables |= {name: self._complete(rows) for name, rows in read.items()}

    def _wanted(self) -> Wanted:
        formula, request = self.formula, self._request
        if not isinstance(request.columns, Mapping | None):
            raise ArgumentError("columns maps names to titles or positions, as in {'t': 'Time (s)'}")
        unset = [name for name in formula.parameters if name not in formula.point]
        if request.response is None and formula.name in unset:
            raise FormulaError(f"'{formula.name}' names both the response and a parameter; rename one")
        predictors = [] if self._is_bare else unset
        required = predictors + [formula.name] * (request.response is None)
        expressions = [e for e in (self.response, self.sigma, self.x_sigma, self.where) if e]
        for expression in expressions:
            required += expression.free_names
            if known := [name for name in expression.names if name in formula.point.keys() - formula.named]:
                raise FormulaError(f"{expression.role} may use only columns, and '{known[0]}' is a parameter")
        optional = {*unset, *formula.named, *(name for e in expressions for name in e.names)} - {*required}
        labels = [*request.by, *(name for e in expressions for name in e.labels)]
        return Wanted(
            list(dict.fromkeys(required)), sorted(optional), request.columns or {}, predictors, labels
        )

    def _read(self, data: Any) -> Rows:
        wanted = self._wanted()
        try:
            if _is_path(data):
                from revdiff.data.reader import Spelling, open_data

                with open_data(data, wanted, self._request.spelling or Spelling()) as file:
                    titles, rows = file.titles, file.all_rows()
                self.notes += file.notes
            else:
                titles, rows = rows_in_memory(data, wanted)
                self.notes += wanted.case_notes(titles)
        except DataError as error:
            error.message += self._advice(error.message)
            raise
        positions = wanted.positions(titles, rows.source)
        taken = {name: titles[position] or name for name, position in positions.items()}
        self.titles, self._titles_of[rows.source] = self.titles | taken, titles
        self._check_namesakes(rows.source, [title for title in titles if title not in taken.values()])
        return rows

    def _advice(self, message: str) -> str:
        formula, where = self.formula, self.where
        source, start, _ = formula.definition.span
        is_named = any(part.split("=")[0].strip() == formula.name for part in source.text[start:].split(";"))
        if f"has no column '{formula.name}'" in message and self._is_bare and not is_named:
            return ". Or name the response before the formula, as in y = a*x + b"
        for name in re.findall(r"[=!]=\s*(\w+)", where.label if where else ""):
            if f"has no column '{name}'" in message:
                return f""". If it is text, quote it, as in --where '… == "{name}"'"""
        return ""

    def _check_namesakes(self, source: str, unused: list[str]) -> None:
        namesakes = Wanted([], list(self.formula.point)).by_title(unused)
        for parameter in self.formula.definition.parameters:
            if parameter.name not in namesakes:
                continue
            if parameter.name in unused:
                raise DataError(
                    f"'{parameter.name}' has a value, and is also a column of {source}; "
                    "drop the value to use the column, or rename the parameter",
                    parameter.span,
                )
            title = unused[namesakes[parameter.name][0]]
            self.notes.append(f"'{parameter.name}' has a value, so it does not take the column {title!r}")

    def _complete(self, rows: Rows) -> Rows | Error:
        """An error, if it lacks a column that another file has."""
        for name in self.formula.parameters:
            if name not in self.formula.point and name not in rows.columns:
                return Wanted([name]).missing(name, self._titles_of[rows.source], rows.source)
        return rows

    def _bind(self, tables: Sequence[Rows]) -> None:
        """The free names that are not columns are to be fitted."""
        formula, rows, titles = self.formula, tables[0], self._titles_of[tables[0].source]
        check_no_lone_e(formula.definition, "to fit it, give it a start with --at e=1")
        unknown = [name for name in formula.parameters if all(name not in x.columns for x in tables)]
        if unknown == formula.parameters:
            pairs = [
                x for x in formula.definition.parameters if len(x.name) == 2 and set(x.name) & set(titles)
            ]
            product = as_product(pairs[0].span, pairs[0].name) if pairs else ""
            fix = f"for a product write {product}" if product else f"give one as in --column {unknown[-1]}=1"
            message = f"the model uses no column of {rows.source}, which has {listing(titles)}; {fix}"
            raise DataError(message, formula.definition.span)
        self.formula = formula.started(unknown)
