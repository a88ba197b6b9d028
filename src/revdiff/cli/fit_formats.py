"""Fits as text, JSON or CSV."""

from __future__ import annotations

import csv
import io
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from revdiff.cli import formats
from revdiff.data.rowwise import element_names
from revdiff.fitting.fit import Fitted
from revdiff.fitting.outcome import Fit, digits_for
from revdiff.fitting.request import USUAL_LEVEL, Request
from revdiff.writers.printable import printable_line

_VALUE_DIGITS, _ERROR_DIGITS, _BRIEF_DIGITS = 8, 4, 5
_WIDEST_CORRELATIONS = 12


class _Row(NamedTuple):
    name: str
    value: float
    stderr: float
    limits: Sequence[float] = ()  # Low and high; for a prediction, those of a new row follow.


def _estimates(fit: Fit) -> Iterator[_Row]:
    named = [(name, (value, fit.stderr[name])) for name, value in fit.params.items()]
    for name, (value, error) in [*named, *fit.derived.items()]:
        columns = [np.ravel(x).tolist() for x in (value, error, *fit.intervals.get(name, ()))]
        for label, x, stderr, *limits in zip(element_names(name, np.shape(value)), *columns, strict=True):
            yield _Row(label, x, stderr, limits)


def _predictions(fit: Fit) -> Iterator[tuple[dict[str, float], _Row]]:
    if found := fit.predictions:
        columns = [found.value, found.stderr, *found.confidence, *found.prediction]
        for index, (value, stderr, *limits) in enumerate(np.transpose(columns).tolist()):
            yield {name: float(x[index]) for name, x in found.point.items()}, _Row("", value, stderr, limits)


def _aligned(rows: Sequence[Sequence[str]], gap: str = " ") -> list[str]:
    widths = [max(len(row[i]) for row in rows if i < len(row)) for i in range(max(map(len, rows)))]
    return [
        gap.join(cell.ljust(width) for cell, width in zip(row, widths, strict=False)).rstrip() for row in rows
    ]


class _Text:
    def __init__(self, fitted: Fitted, request: Request, digits: int | None) -> None:
        self._fitted, self._request, self._digits = fitted, request, digits
        self._level = f"{request.ci or USUAL_LEVEL:g}%"
        self._loss = {"squares": "rss", "poisson": "deviance", "huber": "Huber's rss"}[request.loss]

    def _number(self, x: float, usual: int) -> str:
        return formats.number(x, usual if self._digits is None else self._digits)

    def _value(self, row: _Row, fewest: int) -> str:
        return self._number(row.value, digits_for(row.value, row.stderr, fewest))

    def _range(self, row: _Row, first: int = 0) -> str:
        ends = row.limits[first : first + 2]
        return " to ".join(self._number(x, digits_for(x, row.stderr, _ERROR_DIGITS)) for x in ends)

    def _listed(self, rows: Sequence[_Row]) -> list[str]:
        return _aligned(
            [
                [row.name, "=", self._value(row, _VALUE_DIGITS), "±", self._number(row.stderr, _ERROR_DIGITS)]
                + [f"  {self._level}: {self._range(row)}"] * bool(row.limits)
                for row in rows
            ]
        )

    @staticmethod
    def _correlations(fit: Fit) -> list[str]:
        if not (1 < len(fit.labels) <= _WIDEST_CORRELATIONS and np.isfinite(fit.correlation).all()):
            return []
        rows = [
            [label, *(f"{round(r, 3) + 0.0: .3f}" for r in fit.correlation[row, :row])]
            for row, label in enumerate(fit.labels)
        ]
        return _aligned([["correlation", *(f" {label}" for label in fit.labels[:-1])], *rows[1:]], "  ")

    def _measures(self, fit: Fit, with_r2: bool) -> list[str]:
        total = f"{self._loss} = {self._number(fit.rss, _VALUE_DIGITS)}, dof = {fit.dof}"
        ratio = f", {self._loss}/dof = {self._number(fit.rss / fit.dof, _ERROR_DIGITS)}" if fit.dof else ""
        criteria = [f"R² = {self._r2(fit)}"] * with_r2
        criteria += [
            f"{name} = {x:.2f}" if self._digits is None else f"{name} = {self._number(x, 0)}"
            for name, x in (("AIC", fit.aic), ("BIC", fit.bic))
        ]
        return [total + ratio, ", ".join(criteria)]

    def _r2(self, fit: Fit) -> str:
        return self._number(
            fit.r2, digits_for(fit.r2, 1 - fit.r2, _ERROR_DIGITS) if fit.r2 < 1 - 1e-9 else _ERROR_DIGITS
        )

    def _footing(self) -> list[str]:
        request, fits = self._request, self._fitted.fits
        rows, skipped = sum(fit.rows for fit in fits), sum(fit.skipped for fit in fits)
        kind = {"poisson": "those of counts", "huber": "Huber's, from the residuals"}.get(request.loss)
        absolute = "absolute, from --sigma" + " and --sigma-x" * (request.sigma_x is not None)
        return [
            f"rows used = {rows}" + f", skipped = {skipped}" * bool(skipped),
            f"standard errors are {kind or ('scaled by rss/dof' if request.sigma is None else absolute)}",
        ]

    def _curves(self) -> list[str]:
        dataset = self._fitted.dataset
        rows = [
            [printable_line(fit.group or "")] * dataset.is_grouped
            + [self._number(x, _VALUE_DIGITS) for x in point.values()]
            + [self._value(row, _BRIEF_DIGITS), self._range(row), self._range(row, 2)]
            for fit in self._fitted.fits
            for point, row in _predictions(fit)
        ]
        names = next((list(fit.predictions.point) for fit in self._fitted.fits if fit.predictions), [])
        titles = [*[self._group_title] * dataset.is_grouped, *names, dataset.response.label]
        limits = [f"{self._level} confidence", f"{self._level} prediction"]
        return _aligned([titles + limits, *rows], "  ") if rows else []

    @property
    def _group_title(self) -> str:
        titles = self._fitted.dataset.titles
        return printable_line(", ".join(titles[name] for name in self._request.by) or "file")

    def _table(self, shared: Sequence[str]) -> list[str]:
        titles, rows = [], []
        for fit in self._fitted.fits:
            cells = {}
            for row in () if fit.error else _estimates(fit):
                if row.name not in shared:
                    cells[row.name] = f"{self._value(row, _BRIEF_DIGITS)} ± {self._number(row.stderr, 3)}"
                    cells |= {f"{self._level} of {row.name}": self._range(row)} if row.limits else {}
            if not fit.error:
                cells |= {} if shared else {f"{self._loss} ": self._number(fit.rss, _ERROR_DIGITS)}
                cells |= {"R² ": self._r2(fit), "rows ": str(fit.rows)}
                titles = list(cells)
            verdict = ["failed"] if fit.error else ["not converged"] * (not fit.converged)
            rows.append([printable_line(fit.group or ""), *cells.values(), *verdict])
        return _aligned([[self._group_title, *titles], *rows], "  ")

    def sections(self) -> list[list[str]]:
        fits = self._fitted.fits
        first = next((fit for fit in fits if not fit.error), fits[0])
        if not self._fitted.dataset.is_grouped:
            head = [self._listed(list(_estimates(first))), self._correlations(first)]
            return [*head, self._measures(first, with_r2=True) + self._footing(), self._curves()]
        shared = [row for row in _estimates(first) if row.name.partition("[")[0] in self._request.shared]
        if not shared or first.error:
            return [self._table([]), self._footing(), self._curves()]
        table = self._table([row.name for row in shared])
        return [
            self._listed(shared),
            table,
            self._measures(first, with_r2=False) + self._footing(),
            self._curves(),
        ]


def _as_text(fitted: Fitted, request: Request, digits: int | None) -> str:
    return "\n\n".join("\n".join(lines) for lines in _Text(fitted, request, digits).sections() if lines)


def _as_csv(fitted: Fitted, request: Request, digits: int | None) -> str:
    import polars as pl

    from revdiff.data.output import kept_as_text

    limits = ["low", "high"] * bool(request.ci or request.predict) + [
        "prediction_low",
        "prediction_high",
    ] * bool(request.predict)
    model, texts, numbers = fitted.dataset.curve.formula.name, [], []
    for fit in fitted.fits:
        curve = [
            row._replace(
                name=f"{model}({', '.join(f'{name}={formats.number(x)}' for name, x in point.items())})"
            )
            for point, row in _predictions(fit)
        ]
        for row in [*_estimates(fit), *curve]:
            texts.append((fit.group or "", row.name))
            cells = [
                repr(x) if digits is None else formats.number(x, digits)
                for x in (row.value, row.stderr, *row.limits)
            ]
            numbers.append(
                [
                    *cells,
                    *[""] * (len(limits) - len(row.limits)),
                    *[str(fit.converged).lower()] * fitted.dataset.is_grouped,
                ]
            )
    # A label, or a report that is named by its text, must not run in a spreadsheet.
    names = pl.DataFrame(texts, ["group", "name"], orient="row").select(kept_as_text(pl.all()))
    names = names if fitted.dataset.is_grouped else names.drop("group")
    writer = csv.writer(out := io.StringIO(), lineterminator="\n")
    writer.writerow([*names.columns, "value", "stderr", *limits, *["converged"] * fitted.dataset.is_grouped])
    writer.writerows([*start, *rest] for start, rest in zip(names.rows(), numbers, strict=True))
    return out.getvalue().removesuffix("\n")


def _record(fit: Fit, request: Request) -> dict[str, Any]:
    record: dict[str, Any] = {} if fit.group is None else {"group": fit.group}
    if fit.error:
        return record | {"converged": False, "error": fit.error}
    keys = ("params", "stderr", "covariance", "correlation", "rss", "dof", "converged", "rows", "skipped")
    record |= {key: getattr(fit, key) for key in (*keys, "errors_are_scaled", "notes", "r2", "aic", "bic")}
    record["derived"] = {name: estimate._asdict() for name, estimate in fit.derived.items()}
    if request.ci:
        record["intervals"] = fit.intervals
    if request.predict:
        record["predictions"] = [
            {
                "point": point,
                "value": row.value,
                "stderr": row.stderr,
                "confidence": row.limits[:2],
                "prediction": row.limits[2:],
            }
            for point, row in _predictions(fit)
        ]
    return record


def _as_json(fitted: Fitted, request: Request, digits: int | None) -> str:
    return "\n".join(formats.json_line(_record(fit, request), digits) for fit in fitted.fits)


WRITERS = {"text": _as_text, "json": _as_json, "csv": _as_csv}
