"""A model with the rows that it is to fit: reads them, checks them, and gives residuals and slopes."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from functools import cached_property
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from revdiff.data.columns import Wanted
from revdiff.data.expressions import Expression
from revdiff.data.rows import Array, Rows, counted, rows_in_memory
from revdiff.data.rowwise import Rowwise, blame
from revdiff.errors import ArgumentError, DataError, DomainError, FormulaError
from revdiff.fitting.roles import linear_unknowns, terms
from revdiff.fitting.unknowns import Bounds, Unknowns
from revdiff.formula import Formula, Wrt

if TYPE_CHECKING:
    from revdiff.data.reader import Spelling

_TYPICAL_EVALUATIONS = 20
_NUMBERS_AT_ONCE = 2**17  # They stay in the cache from the model to the factorization.


class Problem:
    """`observed` is the response on the `rows` that are used, and `sigmas` its errors or None."""

    def __init__(
        self,
        formula: Formula,
        data: Any,
        *,
        response: str | None = None,
        sigma: str | float | None = None,
        where: str | None = None,
        wrt: Wrt = None,
        bounds: Bounds | None = None,
        columns: Mapping[str, str | int] | None = None,
        spelling: Spelling | None = None,
    ) -> None:
        if not formula.name:
            raise FormulaError("a model needs a header, as in y(x, a=1): a*x", formula.definition.span)
        self.formula = formula
        self.notes = ["fit does not use the ± on a parameter"] * bool(formula.sigmas)
        self.predictors = [name for name in formula.parameters if name not in formula.point]
        self.unknowns = Unknowns(formula, wrt, bounds)
        self.response = Expression(formula.name if response is None else response, "response")
        errors = (
            None if sigma is None else Expression(str(sigma) if isinstance(sigma, Real) else sigma, "sigma")
        )
        condition = None if where is None else Expression(where, "where")
        wanted = self._wanted([e for e in (self.response, errors, condition) if e], columns, response is None)
        self.rows = self._selected(self._read(data, wanted, spelling), condition)
        self.observed = self.response.on_rows(self.rows)
        self.sigmas = errors.on_rows(self.rows) if errors else None
        if self.sigmas is not None and not (is_positive := self.sigmas > 0).all():
            index = int(is_positive.argmin())
            raise DataError(f"{self.rows.place(index)}: sigma is {self.sigmas[index]:g}, and must be above 0")
        work = self.rows.size * _TYPICAL_EVALUATIONS
        self.model = Rowwise(formula, self.predictors, self.unknowns.names, work)
        if self.model.outputs != [formula.name]:
            raise FormulaError("a model gives one number for each row", formula.definition.span)

    def _wanted(self, expressions: list[Expression], columns: Any, name_is_response: bool) -> Wanted:
        if not isinstance(columns, Mapping | None):
            raise ArgumentError("columns maps names to titles or positions, as in {'t': 'Time (s)'}")
        if name_is_response and self.formula.name in self.predictors:
            raise FormulaError(f"'{self.formula.name}' names both the response and a parameter; rename one")
        required = self.predictors + [self.formula.name] * name_is_response
        for expression in expressions:
            required += expression.free_names
            if known := [name for name in expression.names if name in self.formula.point]:
                raise FormulaError(f"{expression.role} may use only columns, and '{known[0]}' is a parameter")
        optional = {name for e in expressions for name in e.names if name not in required}
        return Wanted(list(dict.fromkeys(required)), sorted(optional), columns or {}, self.predictors)

    def _read(self, data: Any, wanted: Wanted, spelling: Spelling | None) -> Rows:
        if isinstance(data, str | os.PathLike):
            from revdiff.data.reader import Spelling, open_data

            with open_data(data, wanted, spelling or Spelling()) as file:
                titles, rows = file.titles, file.all_rows()
            self.notes += file.notes
        else:
            titles, rows = rows_in_memory(data, wanted)
            self.notes += wanted.case_notes(titles)
        positions = wanted.positions(titles, rows.source)
        self.titles = {name: titles[position] or name for name, position in positions.items()}
        unused = [title for title in titles if title not in self.titles.values()]
        namesakes = Wanted([], list(self.formula.point)).by_title(unused)
        for parameter in self.formula.definition.parameters:
            if parameter.name not in namesakes:
                continue
            if parameter.name in unused:
                raise DataError(
                    f"'{parameter.name}' has a value, and is also a column of {rows.source}; "
                    "drop the value to use the column, or rename the parameter",
                    parameter.span,
                )
            title = unused[namesakes[parameter.name][0]]
            self.notes.append(f"'{parameter.name}' has a value, so it does not take the column {title!r}")
        return rows

    def _selected(self, rows: Rows, condition: Expression | None) -> Rows:
        total, gaps = rows.size, rows.has_gap()
        if gaps.any():
            self.notes.append(
                f"skipped {counted(int(gaps.sum()), 'row')} with an empty cell; "
                f"the first is row {rows.numbers[gaps.argmax()]}"
            )
        rows = rows.where(~gaps)
        if condition and rows.size:
            keep = condition.on_rows(rows) != 0
            self.notes.append(f"skipped {counted(int((~keep).sum()), 'row')} where not {condition.label}")
            rows = rows.where(keep)
        self.skipped = total - rows.size
        if rows.size < (count := len(self.unknowns.labels)):
            skipped = f" (after skipping {self.skipped:,})" * bool(self.skipped)
            raise DataError(
                f"cannot fit {counted(count, 'parameter')} to {counted(rows.size, 'row')}{skipped}"
            )
        return rows

    @cached_property
    def is_linear(self) -> NDArray[np.bool_]:
        """The unknowns that enter the model linearly."""
        linear = set(linear_unknowns(self.model.chain, self.model.varied_nodes))
        return np.array([node in linear for node in self.model.varied_nodes])

    @cached_property
    def terms(self) -> dict[int, list[int]]:
        """By position among the unknowns: each amplitude, and the unknowns of the shape that it scales."""
        return terms(self.model.chain, self.model.varied_nodes, self.is_linear.tolist())

    def sample(self, most: int) -> NDArray[np.int64]:
        """The positions of up to `most` rows: one at random from each stretch, so no wave hides between."""
        if self.rows.size <= most:
            return np.arange(self.rows.size)
        edges = np.arange(most + 1) * self.rows.size // most
        chosen = np.random.default_rng(0).integers(edges[:-1], edges[1:])
        if self._undefined_row is None:
            return chosen
        # The rows at the ends are the first to leave the domain.
        columns = [self.rows.columns[name] for name in self.predictors]
        return np.union1d(chosen, [self._undefined_row, *map(np.argmin, columns), *map(np.argmax, columns)])

    def blocks(self, x: Array) -> Iterator[Array]:
        """For some rows at a time, the partials and below them the model less the data, all over sigma.

        Each block overwrites the one before, so that the Jacobian is never whole in memory.
        """
        point, height = self.unknowns.point(x), len(x) + 2
        length = max(1024, _NUMBERS_AT_ONCE // height // 64 * 64)
        space = np.empty(height * length)
        for start in range(0, self.rows.size, length):
            part = slice(start, start + length)
            observed = self.observed[part]
            block = space[: height * len(observed)].reshape(height, -1)
            self.model(
                {name: self.rows.columns[name][part] for name in self.predictors}, point, block[None, :-1]
            )
            np.subtract(block[0], observed, out=block[-1])
            if self.sigmas is not None:
                block /= self.sigmas[part]
            yield block[1:]

    def residuals(self, x: Array) -> Array:
        """The data less the model."""
        weighted = np.concatenate([-block[-1] for block in self.blocks(x)])
        return weighted if self.sigmas is None else weighted * self.sigmas

    @cached_property
    def _undefined_row(self) -> int | None:
        """The first on which the model or a partial is not finite at the start."""
        is_finite = np.concatenate(
            [np.isfinite(block).all(axis=0) for block in self.blocks(self.unknowns.start)]
        )
        return None if is_finite.all() else int(is_finite.argmin())

    def bad_start(self) -> DomainError:
        """The error for a start at which the model or a partial is not finite."""
        if (index := self._undefined_row) is None:
            return DomainError("the residuals overflow at the start; give starting values nearer the data")
        cells = {name: self.rows.cells(index)[name] for name in self.predictors}
        cause = blame(self.formula, cells, self.unknowns.names)
        shown = ", ".join(f"{name} = {value:g}" for name, value in cells.items())
        return DomainError(
            f"{self.rows.place(index)}{f' ({shown})' * bool(shown)}: at the start, {cause.message}; "
            "change the starting values, or leave such rows out with --where",
            cause.span,
        )
