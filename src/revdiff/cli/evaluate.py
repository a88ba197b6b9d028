"""The plain command: the value and every partial of formulas, files or piped input."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING

from revdiff.cli import console
from revdiff.cli.reporter import Reporter, Settings
from revdiff.errors import DataError, Error, FormulaError, Source, suggestion
from revdiff.syntax.characters import plain
from revdiff.syntax.lines import defined_name, split_text
from revdiff.syntax.paper import RUN_ON
from revdiff.syntax.resolver import CONSTANTS
from revdiff.syntax.scope import ANSWER

if TYPE_CHECKING:
    import argparse

_LONG_BATCH = 100
# A name with an extension; or a start such as C:\, \\server or .\ with none of LaTeX's braces after it.
_FILE_NAME = r"[\w\-./\\~ ]*[\w-]\.[A-Za-z]{2,}\w*|(?:[A-Za-z]:[\\/]|[.\\]\\|\.\.\\)[^{}]*"
_DESCRIPTION = """The value and every partial derivative of a formula:

  revdiff "x^2*sin(x)"                      the partials as formulas
  revdiff "x^2*sin(y)" --at x=3,y=30°       the value and partials at a point
  revdiff "f(x=3, y=5): x^2 + 2*sin(y)"     the same, with a header

A file or piped input is a batch, with one definition a line. With no input, a REPL starts."""


def _add_arguments(parser: argparse.ArgumentParser) -> None:
    from revdiff.cli import options

    parser.add_argument("inputs", nargs="*", metavar="FORMULA|FILE", help="- stands for standard input")
    parser.add_argument(
        "-f", "--file", action="append", default=[], help="a batch file, read before any formula"
    )
    options.add_at(parser)
    options.add_wrt(parser)
    options.add_mode(parser)
    parser.add_argument("--hessian", action="store_true", help="add the second partials")
    parser.add_argument(
        "--check", action="store_true", help="compare with the other mode and finite differences"
    )
    options.add_correlation(parser)
    options.add_tolerance(parser)
    options.add_digits(parser)
    options.add_format(parser, "text", "json", "csv", "classic")


def _refuse_stray_words(inputs: Sequence[str], commands: Mapping[str, str]) -> bool:
    """A bare word that is no file and no constant was meant as a command, so the value of a formula beside
    it would look like that command's answer.
    """
    for position, item in enumerate(inputs):
        words = plain(item).split("-")
        if not all(map(str.isidentifier, words)) or words[0] in (*CONSTANTS, "not") or os.path.exists(item):
            continue
        is_defined = item not in commands and position > 0 and item in (ANSWER, *map(defined_name, inputs))
        is_difference = words[1:] and (
            min(map(len, words)) == 1 or max(map(len, words)) == 2
        )  # Not find-root.
        if is_defined or is_difference or re.fullmatch(RUN_ON, item):
            continue
        if item in commands:
            console.error(f"the command comes first, as in revdiff {item} FORMULA, and options follow it")
        else:
            hint = suggestion(item, commands) or f"; the commands are {', '.join(commands)}"
            console.error(f"'{item}' is not a command, a file or a formula{hint}")
        return True
    return False


def main(arguments: Sequence[str], commands: Mapping[str, str]) -> int:
    if _refuse_stray_words(arguments[:1], commands):  # Before its options are called unknown.
        return 2
    if any(argument.startswith("-") for argument in arguments):
        from revdiff.cli.options import parse_arguments

        listing = "".join(f"\n  {name:10}{summary}" for name, summary in commands.items())
        options = parse_arguments("revdiff", _DESCRIPTION, _add_arguments, arguments, f"commands:{listing}")
        reporter, files, inputs = Reporter(options), options.file, options.inputs
    else:  # Loading argparse would take longer than the work.
        reporter, files, inputs = Reporter(Settings()), [], arguments
    if _refuse_stray_words(inputs, commands):
        return 2
    if not files and not inputs and sys.stdin.isatty():
        from revdiff.cli.repl import run_repl

        return run_repl(reporter)
    items = [*files, *inputs] or ["-"]
    for position, item in enumerate(items):
        try:
            for sources, is_end in _statements(item, position < len(files)):
                reporter.is_alone = is_end and len(items) == len(sources) == 1 and not reporter.last
                _run(reporter, sources, is_end and position == len(items) - 1)
        except Error as error:
            reporter.emit(reporter.failure(error))
    if reporter.last and not reporter.failures:
        reporter.workspace.check_used()
    if not reporter.printed and not reporter.failures:
        if reporter.last:
            try:
                reporter.last.inputs()
            except FormulaError as error:  # It says which value to add.
                error.message += "; or, for the partials as formulas, use revdiff derive"
                raise
        raise FormulaError('there is no formula; try revdiff "f(x=3): x^2"')
    return int(reporter.failures > 0)


def _run(reporter: Reporter, sources: Sequence[Source], is_last: bool) -> None:
    if len(sources) < _LONG_BATCH or reporter.settings.at or reporter.settings.correlation:
        reporter.emit_all(map(reporter.outcome, sources))
    else:
        from revdiff.cli.batch import run_batch

        run_batch(reporter, sources, is_last)


def _statements(item: str, is_file: bool) -> Iterable[tuple[list[Source], bool]]:
    """Those that are at hand together, and whether they are the last."""
    if item == "-":
        from revdiff.cli.streaming import piped_statements

        return piped_statements()
    if is_file or (os.path.exists(item) and item.strip(". ")):
        from revdiff.files import read_text

        return [(list(split_text(read_text(item), item)), True)]
    if re.fullmatch(_FILE_NAME, item):
        raise DataError(f"cannot read {item}: there is no such file")
    return [(list(split_text(item)), True)]
