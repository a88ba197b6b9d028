"""Options that several commands share."""

from __future__ import annotations

import argparse
import os
import re
from collections.abc import Callable, Sequence
from typing import Any

from revdiff import __version__
from revdiff.chain.tolerance import checked_tolerance
from revdiff.cli import console
from revdiff.errors import ArgumentError
from revdiff.files import read_text
from revdiff.formula import Formula
from revdiff.workspace import Workspace

_OPTION = re.compile(r"--?$|-[A-Za-z]$|--[a-z][a-z-]*(=|$)")


def parse_arguments(
    program: str,
    description: str,
    add_arguments: Callable[[argparse.ArgumentParser], None],
    arguments: Sequence[str],
    epilog: str | None = None,
) -> argparse.Namespace:
    """The options also hold `usage_error(message)`, which exits with status 2."""
    parser = argparse.ArgumentParser(
        program, description=description, epilog=epilog, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add_arguments(parser)
    parser.add_argument("--version", action="version", version=f"revdiff {__version__}")
    parser.set_defaults(usage_error=parser.error)
    # A space keeps argparse from taking a formula such as -2^2 for an option.
    return parser.parse_intermixed_args(
        [f" {a}" if a[:1] == "-" and not _OPTION.match(a) else a for a in arguments]
    )


def _digits(text: str) -> int:
    if not (text.isascii() and text.isdigit() and int(text) <= 99):
        raise argparse.ArgumentTypeError(f"expected a whole number from 0 to 99, not {text.strip()!r}")
    return int(text)


class Joined(argparse.Action):
    """An option that adds to its earlier text when it is repeated, by the pattern in `const`."""

    def __call__(self, parser: Any, options: Any, text: Any, flag: str | None = None) -> None:
        earlier = getattr(options, self.dest)
        setattr(options, self.dest, text if earlier is None else self.const.format(earlier, text))


def add_wrt(parser: argparse.ArgumentParser, meaning: str = "differentiate in these parameters only") -> None:
    parser.add_argument("--wrt", action=Joined, const="{},{}", metavar="X,Y", help=meaning)


def add_mode(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--mode", choices=["reverse", "forward"], help="the direction of the sweep")


def add_digits(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--digits", type=_digits, metavar="N", help="significant digits to print")


def add_format(parser: argparse.ArgumentParser, *formats: str) -> None:
    parser.add_argument("--format", choices=formats, default=formats[0], help=f"default: {formats[0]}")


def _tolerance(text: str) -> float:
    try:
        return checked_tolerance(float(text))
    except (ValueError, ArgumentError):
        raise argparse.ArgumentTypeError(
            f"expected a number from 1e-13 to 0.01, not {text.strip()!r}"
        ) from None


def add_tolerance(parser: argparse.ArgumentParser) -> None:
    meaning = "the relative accuracy of roots, integrals and differential equations; default: 1e-8"
    parser.add_argument("--tolerance", type=_tolerance, metavar="X", help=meaning)


def add_at(parser: argparse.ArgumentParser) -> None:
    meaning = "give or override values, as in x=3,y=30°"
    parser.add_argument("--at", action=Joined, const="{},{}", metavar="X=VALUE", help=meaning)


def _correlated(text: str) -> tuple[tuple[str, str], float]:
    match = re.fullmatch(r"([^,=]+),([^,=]+)=\s*([-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?)\s*", text)
    if not match:
        raise argparse.ArgumentTypeError(f"expected two names and a number, as in x,y=0.5, not {text!r}")
    return (match[1].strip(), match[2].strip()), float(match[3])


def add_correlation(parser: argparse.ArgumentParser) -> None:
    meaning = "the correlation of two errors; repeatable"
    parser.add_argument("--correlation", type=_correlated, action="append", metavar="X,Y=R", help=meaning)


def add_formula(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("formula", nargs="?", metavar="FORMULA")
    parser.add_argument("-f", "--file", help="take the formula from this file: its last definition")
    add_at(parser)
    add_tolerance(parser)


def run_command(command: Any, options: argparse.Namespace) -> int:
    return (command.run(options) if hasattr(command, "run") else command.show(subject(options), options)) or 0


def workspace_for(options: Any) -> Workspace:
    """The REPL passes its own on, for a formula to use what is defined there."""
    correlation = dict(getattr(options, "correlation", None) or ())
    return Workspace(options.tolerance, options.at, correlation, getattr(options, "scope", None))


def subject(options: argparse.Namespace, workspace: Workspace | None = None) -> Formula:
    """The formula that `add_formula` asked for. With a `workspace`, the caller checks that it is all used."""
    if (options.formula is None) == (options.file is None) and not hasattr(options, "definition"):
        options.usage_error("give one formula, or -f FILE")
    if options.formula and os.path.isfile(options.formula):
        options.usage_error(f"the formula comes first; if {options.formula} holds it, write -f before it")
    reader = workspace or workspace_for(options)
    if options.formula is None and options.file is None:
        formula = reader.formula(options.definition)
    else:
        text = options.formula if options.file is None else read_text(options.file)
        formula = reader.read_all(text, options.file, last_definition=True)
    if not workspace:
        reader.check_used(formula)
    for note in formula.definition.notes:
        console.note(*note)
    return formula
