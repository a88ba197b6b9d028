"""`fit`: least squares with standard errors."""

from __future__ import annotations

import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from revdiff.analysis.columns import Wanted, listing
from revdiff.analysis.expressions import Expression
from revdiff.analysis.least_squares import Linearized, solve, triangle
from revdiff.analysis.rows import Array, Rows, counted, rows_in_memory
from revdiff.analysis.rowwise import Rowwise, at_point, blame
from revdiff.analysis.unknowns import Bounds, Unknowns
from revdiff.chain.op import Value
from revdiff.engine.evaluation import evaluate_formula
from revdiff.engine.formula import Formula, Workspace, Wrt, wrt_positions
from revdiff.errors import ArgumentError, DataError, DomainError, FormulaError

_ROUNDING = 4e-15  # Of a model's value, relative to the data.
_TYPICAL_EVALUATIONS = 20
_ROWS_AT_ONCE = 2**15
# A fit has converged when a further step would move it by less than this many standard errors.
# The slope does not vanish at a kink, so a model that has one gets more room.
_SMOOTH_TOLERANCE, _KINKED_TOLERANCE = 1e-3, 1.0


class Estimate(NamedTuple):
    value: Value
    stderr: Value


@dataclass(frozen=True)
class Fit:
    """`covariance` and `correlation` have a row for each of `labels`, the parameters' elements.

    `rss` is the sum of the squared residuals, each over its sigma if there is one. Without a sigma,
    `errors_are_scaled` by rss/dof. A parameter that the data cannot determine has an infinite error.
    """

    params: dict[str, Value]
    stderr: dict[str, Value]
    rss: float
    dof: int
    converged: bool
    derived: dict[str, Estimate]
    notes: list[str]
    rows: int = field(repr=False)
    skipped: int = field(repr=False)
    errors_are_scaled: bool = field(repr=False)
    labels: list[str] = field(repr=False)
    covariance: Array = field(repr=False)
    correlation: Array = field(repr=False)
    residuals: Array = field(repr=False)  # The response less the model, on the rows used.


class Problem:
    """A model with the rows that it is to fit. Making one reads the data and checks it."""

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
        spelling: Any = None,
    ) -> None:
        if not formula.name:
            raise FormulaError("a model needs a header, as in y(x, a=1): a*x", formula.definition.span)
        self.formula = formula
        self.notes = ["fit does not use the ± on a parameter"] * bool(formula.sigmas)
        self.predictors = [name for name in formula.parameters if name not in formula.point]
        self.unknowns = Unknowns(formula, _free_names(formula, wrt), bounds)
        self.response = Expression(formula.name if response is None else response, "response")
        errors = None if sigma is None else Expression(str(sigma) if np.isscalar(sigma) else sigma, "sigma")  # type: ignore[arg-type]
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
        return Wanted(list(dict.fromkeys(required)), sorted(optional), columns or {})

    def _read(self, data: Any, wanted: Wanted, spelling: Any) -> Rows:
        if isinstance(data, str | os.PathLike):
            from revdiff.analysis.data import Spelling, open_data

            with open_data(data, wanted, spelling or Spelling()) as file:
                titles, rows = file.titles, file.all_rows()
            self.notes += file.notes
        else:
            titles, rows = rows_in_memory(data, wanted)
        positions = wanted.positions(titles, rows.source)
        self.titles = {name: titles[position] or name for name, position in positions.items()}
        for parameter in self.formula.definition.parameters:
            if parameter.value and parameter.name in set(titles) - set(self.titles.values()):
                raise DataError(
                    f"'{parameter.name}' has a value, and is also a column of {rows.source}; "
                    "drop the value to use the column, or rename the parameter",
                    parameter.span,
                )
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

    def _triangle(self, x: Array) -> Array:
        """Of the weighted Jacobian with the residuals beside it. Neither is ever whole in memory."""
        point, factors = self.unknowns.point(x), []
        space = np.empty((len(x) + 2) * min(_ROWS_AT_ONCE, self.rows.size))
        for start in range(0, self.rows.size, _ROWS_AT_ONCE):
            part = slice(start, start + _ROWS_AT_ONCE)
            observed = self.observed[part]
            block = space[: (len(x) + 2) * len(observed)].reshape(len(x) + 2, -1)
            self.model(
                {name: self.rows.columns[name][part] for name in self.predictors}, point, block[None, :-1]
            )
            np.subtract(block[0], observed, out=block[-1])
            if self.sigmas is not None:
                block /= self.sigmas[part]
            factors.append(triangle(block[1:]).T)
        return triangle(np.hstack(factors))

    def predicted(self, point: Mapping[str, Value]) -> Array:
        """The model's values and partials on every row."""
        out = np.empty((1, 1 + len(self.unknowns.labels), self.rows.size))
        return self.model({name: self.rows.columns[name] for name in self.predictors}, point, out)[0]

    def _bad_start(self) -> DomainError:
        is_finite = np.isfinite(self.predicted({})).all(axis=0)
        if is_finite.all():
            return DomainError("the residuals overflow at the start; give starting values nearer the data")
        index = int(is_finite.argmin())
        cells = {name: self.rows.cells(index)[name] for name in self.predictors}
        cause = blame(self.formula, cells, self.unknowns.names)
        shown = ", ".join(f"{name} = {value:g}" for name, value in cells.items())
        return DomainError(
            f"{self.rows.place(index)}{f' ({shown})' * bool(shown)}: at the start, {cause.message}; "
            "change the starting values, or leave such rows out with --where",
            cause.span,
        )

    def solve(self, report: str | Sequence[str] = ()) -> Fit:
        reports = [
            Expression(text, "report", may_have_label=True)
            for text in (report if isinstance(report, list | tuple) else [report])
        ]
        formulas = {report.label: report.formula(list(self.formula.point)) for report in reports}
        with np.errstate(all="ignore"):
            if not np.isfinite(start := self._triangle(self.unknowns.start)).all():
                raise self._bad_start()
            weighted = self.observed if self.sigmas is None else self.observed / self.sigmas
            largest = abs(weighted).max() or 1.0
            noise = _ROUNDING * largest * math.sqrt(np.square(weighted / largest).sum())
            at, remaining = solve(self._triangle, self.unknowns, start, noise)
            return self._summary(at, remaining, noise, formulas)

    def _summary(self, at: Linearized, remaining: float, noise: float, reports: dict[str, Formula]) -> Fit:
        unknowns, notes = self.unknowns, list(self.notes)
        params, dof = unknowns.point(at.x), self.rows.size - at.rank
        scatter = 1.0 if self.sigmas is not None else at.misfit / math.sqrt(dof) if dof else math.nan

        def stderr(gradients: Array) -> Array:
            lengths = np.hypot.reduce(at.spread(gradients), axis=-1, initial=0.0)
            return np.where(at.is_determined(gradients), scatter * lengths, math.inf)

        identity = np.eye(len(at.x))
        errors, spread, is_known = stderr(identity), at.spread(identity), at.is_determined(identity)
        directions = spread / np.hypot.reduce(spread, axis=-1, initial=0.0, keepdims=True)
        correlation = np.where(np.outer(is_known, is_known), directions @ directions.T, math.nan)
        np.fill_diagonal(correlation, 1.0)

        derived = {}
        for label, formula in reports.items():
            try:
                result = evaluate_formula(at_point(formula, self.formula.point | params), wrt=unknowns.names)
            except DomainError as error:  # It must not cost the user the fit.
                derived[label] = Estimate(math.nan, math.nan)
                notes.append(f"{label}: {error.message}")
                continue
            shape = np.shape(result.value)
            gradients = np.concatenate([np.reshape(g, (*shape, -1)) for g in result.grad.values()], axis=-1)
            derived[label] = Estimate(result.value, stderr(gradients) if shape else float(stderr(gradients)))

        tolerance = _KINKED_TOLERANCE if self.model.has_kinks else _SMOOTH_TOLERANCE
        is_exact = at.misfit <= 100 * noise
        is_settled = is_exact or remaining <= tolerance * at.misfit / math.sqrt(max(dof, 1)) + noise
        return Fit(
            params=params,
            stderr=unknowns.point(errors),
            rss=at.misfit * at.misfit,
            dof=dof,
            converged=bool(is_settled and (is_exact or not at.is_idle.any())),
            derived=derived,
            notes=notes + self._caveats(at, is_known, is_settled, math.isnan(scatter)),
            rows=self.rows.size,
            skipped=self.skipped,
            errors_are_scaled=self.sigmas is None,
            labels=unknowns.labels,
            covariance=correlation * np.outer(errors, errors),
            correlation=correlation,
            residuals=self._residuals(params),
        )

    def _residuals(self, params: Mapping[str, Value]) -> Array:
        residuals: Array = self.observed - self.predicted(params)[0]
        return residuals

    def _caveats(self, at: Linearized, is_known: np.ndarray, is_settled: bool, lacks_dof: bool) -> list[str]:
        labels = np.array(self.unknowns.labels)
        notes = [f"{fact}, so the errors are only a guide" for fact in self.unknowns.at_bounds(at.x)]
        if idle := labels[at.is_idle].tolist():
            notes.append(f"the model does not change with {listing(idle)} here; check it, or start elsewhere")
        if tangled := labels[~is_known & ~at.is_idle].tolist():
            notes.append(
                f"the data cannot tell {listing(tangled)} apart; leave one out of --wrt to hold it fixed"
            )
        if not is_settled:
            notes.append("the sum of squares was still falling; try other starting values, or --bounds")
        if lacks_dof:
            notes.append("with no more rows than parameters, errors can come only from --sigma")
        return notes


def _free_names(formula: Formula, wrt: Wrt) -> list[str]:
    if wrt is None:
        return list(formula.point)
    names = [formula.parameters[i] for i in wrt_positions(wrt, formula.parameters, formula.name)]
    for name in names:
        if name not in formula.point:
            raise ArgumentError(f"'{name}' is a column; to fit it, give it a starting value, as in {name}=1")
    return names


def fit(
    model: str,
    data: Any,
    *,
    response: str | None = None,
    sigma: str | float | None = None,
    where: str | None = None,
    wrt: Wrt = None,
    bounds: Bounds | None = None,
    report: str | Sequence[str] = (),
    columns: Mapping[str, str | int] | None = None,
) -> Fit:
    """Fits the parameters that have a value to `data`: a mapping of columns, a data frame or a file's path.

    The model's name is the response column, and its parameters without a value are columns too.
    `response`, `sigma` and `where` are expressions of columns; each `report` is one of the parameters.

    >>> fit("y(x, a=1): a*x", {"x": [1, 2, 3], "y": [2, 4, 6]}).params
    {'a': 2.0}
    """
    formula = Workspace().read_all(model, last_definition=True)
    return Problem(
        formula, data, response=response, sigma=sigma, where=where, wrt=wrt, bounds=bounds, columns=columns
    ).solve(report)
