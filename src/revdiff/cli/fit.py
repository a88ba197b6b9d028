"""`revdiff fit`: a model's parameters from data, with errors, intervals and bands."""

from __future__ import annotations

import argparse
from contextlib import nullcontext

from revdiff.cli import console, lab_options
from revdiff.cli import options as shared
from revdiff.cli.progress import progress_bar
from revdiff.writers.printable import printable_line

_MOST_NAMED = 12


def _level(text: str) -> float:
    try:
        return float(text.strip().removesuffix("%"))
    except ValueError:
        raise argparse.ArgumentTypeError(f"expected a level such as 95, not {text.strip()!r}") from None


def add_arguments(parser: argparse.ArgumentParser) -> None:
    def repeatable(flag: str, metavar: str, meaning: str) -> None:
        parser.add_argument(flag, action="append", default=[], metavar=metavar, help=meaning)

    lab_options.add_data(parser, "DATA")
    parser.add_argument(
        "--response", metavar="EXPR", help="what to fit; default: the column named as the model"
    )
    parser.add_argument("--sigma", metavar="EXPR", help="each row's absolute error, such as dy or 0.05*y")
    parser.add_argument("--sigma-x", metavar="EXPR", help="each row's error in the predictor")
    parser.add_argument(
        "--loss",
        choices=["squares", "poisson", "huber"],
        default="squares",
        help="poisson is for counts, and huber for data with outliers",
    )
    parser.add_argument(
        "--where",
        action=shared.Joined,
        const="({}) and ({})",
        metavar="EXPR",
        help="use only the rows where this holds",
    )
    repeatable("--by", "COLUMN", "fit the rows of each label by themselves")
    repeatable("--shared", "A,B", "fit the groups together, with these parameters in common")
    parser.add_argument(
        "--ci", type=_level, metavar="LEVEL", help="add profile intervals, at a level such as 95"
    )
    repeatable("--predict", "X=LOW:HIGH:COUNT", "add the curve, with confidence and prediction limits")
    repeatable("--report", "NAME=EXPR", "add a derived value and its error; it may call the model")
    shared.add_wrt(parser, "fit only these parameters, and hold the others at their values")
    lab_options.add_bounds(parser)
    parser.add_argument("--local", action="store_true", help="keep to the minimum that the starts lead to")
    parser.add_argument("--plot", metavar="PICTURE", help="draw the data, the curve and its band")
    shared.add_digits(parser)
    shared.add_format(parser, "text", "json", "csv")


def _named(labels: list[str]) -> str:
    rest = f" and {len(labels) - _MOST_NAMED} more" * (len(labels) > _MOST_NAMED)
    return printable_line(", ".join(labels[:_MOST_NAMED])) + rest


def run(options: argparse.Namespace) -> int:
    workspace = shared.workspace_for(options)
    formula, paths = lab_options.formula_and_data(options, workspace)

    from revdiff.cli.fit_formats import WRITERS
    from revdiff.fitting.fit import fit_formula
    from revdiff.fitting.request import Request
    from revdiff.plots.picture import picture

    same = (
        "response",
        "sigma",
        "sigma_x",
        "loss",
        "where",
        "by",
        "shared",
        "wrt",
        "report",
        "ci",
        "predict",
        "local",
    )
    request = Request(
        **{name: getattr(options, name) for name in same},
        bounds=dict(options.bounds),
        columns=dict(options.column),
        spelling=lab_options.spelling(options),
    )
    canvas = picture(options.plot, lab_options.input_files(options)) if options.plot else nullcontext()
    with progress_bar() as progress, canvas as figure:
        fitted = fit_formula(formula, paths, request, workspace.scope, progress)
        if figure:
            from revdiff.plots.fits import draw_fits

            progress("drawing", 0, 0)
            draw_fits(figure, fitted, request)
    print(WRITERS[options.format](fitted, request, options.digits))
    if not fitted.dataset.is_grouped:
        return lab_options.finish(fitted.fits[0].notes, fitted.fits[0].converged)
    groups_of: dict[str, list[str]] = {}
    for fit in fitted.fits:
        for note in fit.notes:
            groups_of.setdefault(note, []).append(str(fit.group))
    for note, labels in groups_of.items():
        console.note(note if note in fitted.dataset.notes else f"{_named(labels)}: {note}")
    for fit in fitted.fits:
        if fit.error:
            console.error(f"{_named([str(fit.group)])}: {fit.error}")
    if stopped := [str(fit.group) for fit in fitted.fits if not (fit.converged or fit.error)]:
        console.error(f"{_named(stopped)}: {lab_options.NOT_CONVERGED}")
    return int(not all(fit.converged for fit in fitted.fits))
