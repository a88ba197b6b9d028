"""`revdiff fit`: least squares, with standard errors."""

from __future__ import annotations

import argparse
import math
from collections.abc import Sequence
from contextlib import nullcontext
from typing import TYPE_CHECKING, Any

from revdiff.cli import formats, lab_options
from revdiff.cli import options as shared

if TYPE_CHECKING:
    from revdiff.fitting.fit import Fit

_VALUE_DIGITS, _ERROR_DIGITS = 8, 4
_WIDEST_CORRELATIONS = 12


def add_arguments(parser: argparse.ArgumentParser) -> None:
    lab_options.add_data(parser, "DATA")
    parser.add_argument(
        "--response", metavar="EXPR", help="what to fit; default: the column named as the model"
    )
    parser.add_argument("--sigma", metavar="EXPR", help="each row's absolute error, such as dy or sqrt(y)")
    parser.add_argument(
        "--where",
        action=shared.Joined,
        const="({}) and ({})",
        metavar="EXPR",
        help="use only the rows where this holds",
    )
    parser.add_argument(
        "--report", action="append", default=[], metavar="NAME=EXPR", help="add a derived value and its error"
    )
    shared.add_wrt(parser, "fit only these parameters, and hold the others at their values")
    lab_options.add_bounds(parser)
    parser.add_argument("--local", action="store_true", help="keep to the minimum that the starts lead to")
    parser.add_argument("--plot", metavar="PICTURE", help="draw the data, the curve and the residuals")
    shared.add_digits(parser)
    shared.add_format(parser, "text", "json", "csv")


def _estimates(fit: Fit) -> list[tuple[str, float, float]]:
    import numpy as np

    from revdiff.data.rowwise import element_names

    named = [(name, (value, fit.stderr[name])) for name, value in fit.params.items()]
    return [
        estimate
        for name, (value, error) in [*named, *fit.derived.items()]
        for estimate in zip(
            element_names(name, np.shape(value)),
            np.ravel(value).tolist(),
            np.ravel(error).tolist(),
            strict=True,
        )
    ]


def _aligned(rows: Sequence[Sequence[str]], gap: str = " ") -> list[str]:
    widths = [max(len(row[i]) for row in rows if i < len(row)) for i in range(max(map(len, rows)))]
    return [
        gap.join(cell.ljust(width) for cell, width in zip(row, widths, strict=False)).rstrip() for row in rows
    ]


def _as_text(fit: Fit, digits: int | None) -> str:
    from revdiff.fitting.fit import digits_for

    value_digits, error_digits = (_VALUE_DIGITS, _ERROR_DIGITS) if digits is None else (digits, digits)
    estimates = []
    for name, value, error in _estimates(fit):
        shown = digits_for(value, error, value_digits) if digits is None else digits
        estimates.append((name, "=", formats.number(value, shown), "±", formats.number(error, error_digits)))
    lines = _aligned(estimates)
    is_complete = all(map(math.isfinite, fit.correlation.flat))
    if is_complete and 1 < len(fit.labels) <= _WIDEST_CORRELATIONS:
        rows = [
            [label, *(f"{round(r, 3) + 0.0: .3f}" for r in fit.correlation[row, :row])]
            for row, label in enumerate(fit.labels)
        ]
        lines += [
            "",
            *_aligned([["correlation", *(f" {label}" for label in fit.labels[:-1])], *rows[1:]], "  "),
        ]
    ratio = f", rss/dof = {formats.number(fit.rss / fit.dof, error_digits)}" if fit.dof else ""
    return "\n".join(
        [
            *lines,
            "",
            f"rss = {formats.number(fit.rss, value_digits)}, dof = {fit.dof}{ratio}",
            f"rows used = {fit.rows}" + f", skipped = {fit.skipped}" * bool(fit.skipped),
            "standard errors are "
            + ("scaled by rss/dof" if fit.errors_are_scaled else "absolute, from --sigma"),
        ]
    )


def _as_csv(fit: Fit, digits: int | None) -> str:
    def cell(name: str) -> str:
        # A report without a name is labelled by its text, which a spreadsheet must not run.
        name = f"'{name}" if name[0] in "+-" else name
        return f'"{name}"' if "," in name else name

    def shown(x: float) -> str:
        return repr(x) if digits is None else formats.number(x, digits)

    return "\n".join(
        ["name,value,stderr", *(f"{cell(n)},{shown(v)},{shown(e)}" for n, v, e in _estimates(fit))]
    )


def _as_json(fit: Fit, digits: int | None) -> str:
    keys = ("params", "stderr", "covariance", "correlation", "rss", "dof", "converged", "rows", "skipped")
    record: dict[str, Any] = {key: getattr(fit, key) for key in (*keys, "errors_are_scaled", "notes")}
    record["derived"] = {name: estimate._asdict() for name, estimate in fit.derived.items()}
    return formats.json_line(record, digits)


def run(options: argparse.Namespace) -> int:
    formula, path = lab_options.formula_and_data(options)

    from revdiff.fitting.fit import fit_problem
    from revdiff.fitting.fit_problem import Problem
    from revdiff.plots import draw_fit, picture

    with picture(options.plot, lab_options.input_files(options)) if options.plot else nullcontext() as figure:
        problem = Problem(
            formula,
            path,
            response=options.response,
            sigma=options.sigma,
            where=options.where,
            wrt=options.wrt,
            bounds=dict(options.bounds),
            columns=dict(options.column),
            spelling=lab_options.spelling(options),
        )
        fit = fit_problem(problem, options.report, options.local)
        if figure:
            draw_fit(figure, problem, fit)
    print({"text": _as_text, "json": _as_json, "csv": _as_csv}[options.format](fit, options.digits))
    return lab_options.finish(fit.notes, fit.converged)
