"""`revdiff derive`: each partial as a formula."""

from __future__ import annotations

import argparse

from revdiff.cli import console, formats
from revdiff.cli import options as shared
from revdiff.errors import FormulaError
from revdiff.explain.derivation import derive
from revdiff.formula import Formula, Wrt
from revdiff.syntax.derivatives import MAX_ORDER
from revdiff.writers.latex import Latex, aligned
from revdiff.writers.text import Text


def _order(text: str) -> int:
    if not (text.isascii() and text.isdigit() and 1 <= int(text) <= MAX_ORDER):
        raise argparse.ArgumentTypeError(
            f"expected a whole number from 1 to {MAX_ORDER}, not {text.strip()!r}"
        )
    return int(text)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    shared.add_formula(parser)
    shared.add_wrt(parser)
    parser.add_argument(
        "--guarded", action="store_true", help="do not tidy: keep the guards for singular points"
    )
    higher = parser.add_mutually_exclusive_group()
    higher.add_argument("--order", type=_order, default=1, metavar="N", help="the N-th partial in each")
    higher.add_argument("--hessian", action="store_true", help="add the second partials, mixed ones too")
    shared.add_format(parser, "text", "latex", "json")


def _label(function: str, names: tuple[str, ...], order: int) -> str:
    """`df/dx` and `d3f/dx3`; or `d2f/dx dy`, as the numbers of a Hessian are labelled."""
    if order > 1:
        return f"d{len(names)}{function}/d{names[0]}{len(names)}"
    return f"d{'2' * (len(names) - 1)}{function}/{' '.join(f'd{name}' for name in names)}"


def written_partials(
    formula: Formula, style: str, wrt: Wrt, guarded: bool = False, order: int = 1, hessian: bool = False
) -> tuple[str, list[str]]:
    """The text, and its notes."""
    partials, chain, notes = derive(formula, wrt, guarded, order, hessian)
    if not partials:
        raise FormulaError("there is no parameter to differentiate in; add one, as in f(x): x^2")
    notation = (Latex if style == "latex" else Text)([formula.name, *formula.parameters])
    listing = notation.listing(chain)
    results = dict(zip(partials, listing.results, strict=True))
    if isinstance(notation, Latex):
        rows = [(notation.partial(formula.name, *names), text) for names, text in results.items()]
        return aligned([(local.name, local.text) for local in listing.locals] + rows), notes
    if style == "text":
        lines = [f"{local.name} = {local.text};" for local in listing.locals]
        return "\n".join(
            lines + [f"{_label(formula.name, x, order)} = {text}" for x, text in results.items()]
        ), notes
    whole = {
        names: "".join(f"{local.name} = {local.text}; " for local in listing.locals_of(output)) + text
        for (names, text), output in zip(results.items(), chain.outputs, strict=True)
    }
    grad = {names[0]: text for names, text in whole.items() if len(names) == order}
    record = {"name": formula.name, "line": formula.line, "grad": grad, "notes": notes}
    if order > 1:
        record["order"] = order
    if hessian:
        record["hessian"] = [[whole.get((a, b)) or whole[b, a] for b in grad] for a in grad]
    return formats.json_line(record), notes


def show(formula: Formula, options: argparse.Namespace) -> None:
    text, notes = written_partials(
        formula, options.format, options.wrt, options.guarded, options.order, options.hessian
    )
    print(text)
    for note in notes:
        console.note(note)
