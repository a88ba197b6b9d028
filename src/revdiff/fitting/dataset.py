"""Reads and checks the rows of a fit, tells a bare formula's columns from its unknowns, and forms groups."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from revdiff.data.columns import Wanted, listing
from revdiff.data.expressions import Expression
from revdiff.data.rows import Array, Rows, counted, rows_in_memory
from revdiff.errors import ArgumentError, DataError, Error, FormulaError
from revdiff.fitting.curve import Curve
from revdiff.fitting.fit_problem import Problem
from revdiff.fitting.losses import Points
from revdiff.fitting.request import Request
from revdiff.fitting.unknowns import Unknowns
from revdiff.formula import Formula
from revdiff.syntax.paper import as_product, check_no_lone_e


class Group(NamedTuple):
    """Its `label` is None if it is all the data. `problem` is an error if it cannot be fitted."""

    label: str | None
    problem: Problem | Error
    skipped: int = 0


def _expression(text: str | float | None, role: str) -> Expression | None:
    return None if text is None else Expression(str(text) if isinstance(text, Real) else text, role)


class Dataset:
    """`titles` are those of the columns that names took. `notes` hold for all `groups`."""

    def __init__(self, formula: Formula, data: Any, request: Request) -> None:
        if not formula.parameters:
            raise FormulaError(
                "a model needs columns and parameters, as in y = a*x + b", formula.definition.span
            )
        self._formula, self._request = formula, request
        self.notes = ["fit does not use the ± on a parameter"] * bool(formula.uncertain)
        self.response = Expression(formula.name if request.response is None else request.response, "response")
        self._sigma, self._x_sigma = (
            _expression(request.sigma, "sigma"),
            _expression(request.sigma_x, "sigma_x"),
        )
        self._where = _expression(request.where, "where")
        self._is_bare, self.titles, self._titles_of = (
            formula.definition.is_bare,
            dict[str, str](),
            dict[str, list[str]](),
        )
        sources = data if isinstance(data, list | tuple) and data and all(map(_is_path, data)) else [data]
        names = [os.fsdecode(path) for path in sources] if sources[1:] else [None]
        if len(set(names)) < len(names):
            raise ArgumentError("a data file is given twice")
        self.is_grouped = bool(request.by or sources[1:])
        tables = [self._attempt(source, may_fail=bool(sources[1:])) for source in sources]
        if not (read := [table for table in tables if isinstance(table, Rows)]):
            raise next(table for table in tables if isinstance(table, Error))
        if self._is_bare:
            self._bind(read)
            tables = [self._complete(table) if isinstance(table, Rows) else table for table in tables]
        unknowns = Unknowns(self._formula, request.wrt, request.bounds)
        self.curve = Curve(self._formula, unknowns, sum(rows.size for rows in read))
        if self._x_sigma and len(self.curve.predictors) != 1:
            raise ArgumentError(f"--sigma-x needs a model of one column, not {len(self.curve.predictors)}")
        self.groups = [
            group
            for name, table in zip(names, tables, strict=True)
            for group in (self._groups(name, table) if isinstance(table, Rows) else [Group(name, table)])
        ]
        if not self.groups:
            raise DataError("; ".join(["there are no rows to fit", *self.notes[-2:]]))

    def _attempt(self, source: Any, may_fail: bool) -> Rows | Error:
        try:
            return self._read(source)
        except DataError as error:
            if not may_fail:
                raise
            return error

    def _wanted(self) -> Wanted:
        formula, request = self._formula, self._request
        if not isinstance(request.columns, Mapping | None):
            raise ArgumentError("columns maps names to titles or positions, as in {'t': 'Time (s)'}")
        unset = [name for name in formula.parameters if name not in formula.point]
        if request.response is None and formula.name in unset:
            raise FormulaError(f"'{formula.name}' names both the response and a parameter; rename one")
        predictors = [] if self._is_bare else unset
        required = predictors + [formula.name] * (request.response is None)
        expressions = [e for e in (self.response, self._sigma, self._x_sigma, self._where) if e]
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
        formula, where = self._formula, self._where
        source, start, _ = formula.definition.span
        is_named = any(part.split("=")[0].strip() == formula.name for part in source.text[start:].split(";"))
        if f"has no column '{formula.name}'" in message and self._is_bare and not is_named:
            return ". Or name the response before the formula, as in y = a*x + b"
        for name in where.free_names if where else ():
            if (
                where
                and f"has no column '{name}'" in message
                and re.search(rf"[=!]=\s*{name}\b", where.label)
            ):
                return f""". If it is text, quote it, as in --where '… == "{name}"'"""
        return ""

    def _check_namesakes(self, source: str, unused: list[str]) -> None:
        namesakes = Wanted([], list(self._formula.point)).by_title(unused)
        for parameter in self._formula.definition.parameters:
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
        for name in self._formula.parameters:
            if name not in self._formula.point and name not in rows.columns:
                return Wanted([name]).missing(name, self._titles_of[rows.source], rows.source)
        return rows

    def _bind(self, tables: Sequence[Rows]) -> None:
        """The free names that are not columns are to be fitted."""
        formula, rows, titles = self._formula, tables[0], self._titles_of[tables[0].source]
        check_no_lone_e(formula.definition, "to fit it, give it a start with --at e=1")
        unknown = [name for name in formula.parameters if all(name not in x.columns for x in tables)]
        if unknown == formula.parameters:
            pairs = [
                x for x in formula.definition.parameters if len(x.name) == 2 and set(x.name) & set(titles)
            ]
            product = as_product(pairs[0].span, pairs[0].name) if pairs else ""
            raise DataError(
                f"the model uses no column of {rows.source}, which has {listing(titles)}; "
                + (
                    f"for a product write {product}"
                    if product
                    else f"give one as in --column {unknown[-1]}=1"
                ),
                formula.definition.span,
            )
        self._formula = formula.started(unknown)

    def _groups(self, file: str | None, rows: Rows) -> Iterator[Group]:
        prefix, gaps, where = f"{file}: " * bool(file), rows.has_gap(), self._where
        is_wanted = np.ones(rows.size, bool)
        if gaps.any():
            self.notes.append(
                f"{prefix}skipped {counted(int(gaps.sum()), 'row')} with an empty cell; "
                f"the first is row {rows.numbers[gaps.argmax()]}"
            )
        if where and rows.size:
            values = where.on_rows(rows)
            where.check(rows.where(~gaps), values[~gaps])
            is_wanted = (values != 0) & ~np.isnan(values)
            left_out = counted(int((~is_wanted & ~gaps).sum()), "row")
            self.notes += [f"{prefix}skipped {left_out} where not {where.label}", *where.unmatched(rows)]
        used = rows.where(is_used := is_wanted & ~gaps)
        found = [
            e.on_rows(used) if e and used.size else None for e in (self.response, self._sigma, self._x_sigma)
        ]
        if not self._request.by:
            yield self._group(file, used, found, rows.size - used.size)
            return
        members: dict[tuple[str, ...], list[int]] = {}
        for index, key in enumerate(zip(*(rows.labels[name] for name in self._request.by), strict=True)):
            members.setdefault(key, []).append(index)
        places = np.cumsum(is_used) - 1
        for key, indices in members.items():
            if all(key) and is_wanted[indices].any():
                own = places[indices][is_used[indices]]
                parts = [None if x is None else x[own] for x in found]
                yield self._group(
                    prefix + ", ".join(f'"{x}"' if key[1:] and ", " in x else x for x in key),
                    used.part(own),
                    parts,
                    len(indices) - len(own),
                )

    def _group(self, label: str | None, rows: Rows, found: Sequence[Array | None], skipped: int) -> Group:
        try:
            return Group(label, self._problem(rows, found, skipped), skipped)
        except DataError as error:
            if not self.is_grouped:
                raise
            return Group(label, error, skipped)

    def _problem(self, rows: Rows, found: Sequence[Array | None], skipped: int) -> Problem:
        unknowns, (observed, sigmas, x_sigmas) = self.curve.unknowns, found
        count = sum(
            n
            for name, n in zip(unknowns.names, unknowns.sizes, strict=True)
            if name not in self._request.shared
        )
        if observed is None or rows.size < max(count, 1):
            after = f" (after skipping {skipped:,})" * bool(skipped)
            hints = "".join(f"; {note}" for note in self.notes if note.startswith("no row has"))
            raise DataError(
                f"cannot fit {counted(count, 'parameter')} to {counted(rows.size, 'row')}{after}{hints}"
            )
        for expression, values in zip((self.response, self._sigma, self._x_sigma), found, strict=True):
            if expression and values is not None:
                expression.check(rows, values)
        limits = [("sigma", sigmas, "be above 0"), ("sigma_x", x_sigmas, "not be negative")]
        limits.append(("the count", observed if self._request.loss == "poisson" else None, "not be negative"))
        for role, values, rule in limits:
            if values is not None and (is_bad := values <= 0 if role == "sigma" else values < 0).any():
                index = int(is_bad.argmax())
                raise DataError(f"{rows.place(index)}: {role} is {values[index]:g}, and must {rule}")
        columns = {name: rows.columns[name] for name in self.curve.predictors}
        return Problem(self.curve, rows, Points(columns, observed, sigmas, x_sigmas))


def _is_path(data: Any) -> bool:
    return isinstance(data, str | os.PathLike)
