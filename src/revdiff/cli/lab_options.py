"""Options that the commands on data files and the solvers share."""

from __future__ import annotations

import argparse
import re
import signal
import sys
from importlib import import_module
from typing import TYPE_CHECKING

from revdiff.api.evaluation import evaluate
from revdiff.cli import console
from revdiff.cli.options import add_formula, subject
from revdiff.errors import Error
from revdiff.formula import Formula
from revdiff.syntax.lines import split_settings
from revdiff.workspace import Workspace

if TYPE_CHECKING:
    from revdiff.data.reader import Spelling

NOT_CONVERGED = "not converged: these values are only where the search stopped"
Range = tuple[float | None, float | None]


def _binding(text: str) -> tuple[str, str]:
    name, equals, column = text.partition("=")
    if not (name.strip() and equals and column.strip()):
        raise argparse.ArgumentTypeError(f'expected t="Time (s)" or t=1, not {text!r}')
    return name.strip(), column.strip()


def _line_range(text: str) -> tuple[int, int]:
    match = re.fullmatch(r"(\d{0,15})[:-](\d{0,15})", text.strip())
    first, last = (int(match[1] or 1), int(match[2] or sys.maxsize)) if match else (0, 0)
    if not 1 <= first <= last:
        raise argparse.ArgumentTypeError(
            f"expected FIRST:LAST, counted from 1, as in 3:20 or 3:, not {text!r}"
        )
    return first, last


def _separator(text: str) -> str:
    separator = {"tab": "\t", r"\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}.get(text, text)
    if len(separator) != 1 or not separator.isascii() or separator.isalnum() or separator in '".\r\n':
        raise argparse.ArgumentTypeError(f"expected tab, space, or one mark such as ';', not {text!r}")
    return separator


def add_data(parser: argparse.ArgumentParser, metavar: str) -> None:
    """The formula, the data file, and how to read that."""
    add_formula(parser)
    parser.add_argument(
        "data", nargs="*", metavar=metavar, help="a text, spreadsheet or Parquet file; - is standard input"
    )
    group = parser.add_argument_group("reading the file")
    group.add_argument(
        "--column",
        type=_binding,
        action="append",
        default=[],
        metavar="NAME=COLUMN",
        help="bind a name to the column with this title, or at this position from 1",
    )
    group.add_argument(
        "--lines",
        type=_line_range,
        metavar="A:B",
        help="the table's lines; a header may be the first of them",
    )
    group.add_argument("--separator", type=_separator, help="tab, space, or a mark such as ';'")
    group.add_argument("--sheet", help="a workbook's sheet, by its name or its position from 1")
    group.add_argument(
        "--decimal", choices=["point", "comma"], help="the decimal mark, if 1,234 leaves it open"
    )
    group.add_argument(
        "--missing", action="append", default=[], metavar="TEXT", help="read this text, such as NA, as empty"
    )
    group.add_argument("--encoding", help="such as cp1251; Unicode and Windows-1252 need none")


def formula_and_data(options: argparse.Namespace, workspace: Workspace) -> tuple[Formula, list[str]]:
    if options.file is not None and options.formula is not None:
        options.formula, options.data = None, [options.formula, *options.data]
    if not options.data and sys.stdin.isatty():
        options.usage_error("give a formula and a data file, or pipe the data in")
    workspace.check_used(formula := subject(options, workspace))
    # Polars takes over Ctrl-C as it loads, and may answer it with a panic message.
    import_module("polars")
    signal.signal(signal.SIGINT, signal.getsignal(signal.SIGINT))
    return formula, options.data or ["-"]


def input_files(options: argparse.Namespace) -> list[str]:
    """What an output must not replace. Standard input may be a file too."""
    data = (options.data or ["-"]) if hasattr(options, "data") else []
    return [path for path in (options.file, *("/dev/stdin" if x == "-" else x for x in data)) if path]


def spelling(options: argparse.Namespace) -> Spelling:
    from revdiff.data.reader import Spelling

    decimal = {"point": ".", "comma": ","}.get(options.decimal)
    return Spelling(
        decimal, options.missing, options.encoding, options.lines, options.separator, options.sheet
    )


def _limit(text: str) -> float | None:
    text = text.strip()
    if not text or text.lstrip("+-") == "inf":
        return float(text) if text else None
    try:
        return float(evaluate(text).value)
    except (Error, TypeError):
        raise argparse.ArgumentTypeError(f"{text!r} is not a number") from None


def named_range(text: str) -> tuple[str, Range]:
    """`x=0:2*pi`. An end that is left out is None."""
    if not (match := re.fullmatch(r"([^=:]+)=([^:]*):([^:]*)", text)):
        raise argparse.ArgumentTypeError(f"expected NAME=LOW:HIGH, as in x=0:5, not {text.strip()!r}")
    return match[1].strip(), (_limit(match[2]), _limit(match[3]))


def add_bounds(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--bounds",
        type=lambda text: [named_range(part) for part in split_settings(text)],
        action="extend",
        default=[],
        metavar="A=LOW:HIGH",
        help="keep a parameter in this range; either end may be left out",
    )


def finish(notes: list[str], converged: bool) -> int:
    """Prints a solver's notes, and gives its exit status."""
    for note in notes:
        console.note(note)
    if not converged:
        console.error(NOT_CONVERGED)
    return int(not converged)
