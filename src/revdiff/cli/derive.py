"""`revdiff derive`: each partial as a formula."""

from __future__ import annotations

import argparse

from revdiff.cli import console, formats
from revdiff.cli import options as shared
from revdiff.errors import FormulaError
from revdiff.explain.derivation import derive
from revdiff.formula import Formula
from revdiff.writers.latex import Latex, aligned
from revdiff.writers.text import Text


def add_arguments(parser: argparse.ArgumentParser) -> None:
    shared.add_formula(parser)
    shared.add_wrt(parser)
    parser.add_argument(
        "--guarded", action="store_true", help="do not tidy: keep the guards for singular points"
    )
    shared.add_format(parser, "text", "latex", "json")


def show(formula: Formula, options: argparse.Namespace) -> None:
    names, chain, notes = derive(formula, options.wrt, options.guarded)
    if not names:
        raise FormulaError("there is no parameter to differentiate in; add one, as in f(x): x^2")
    notation = (Latex if options.format == "latex" else Text)([formula.name, *formula.parameters])
    listing = notation.listing(chain)
    results = dict(zip(names, listing.results, strict=True))
    if isinstance(notation, Latex):
        partials = [(notation.partial(formula.name, name), text) for name, text in results.items()]
        print(aligned([(local.name, local.text) for local in listing.locals] + partials))
    elif options.format == "json":
        grad = {
            name: "".join(f"{local.name} = {local.text}; " for local in listing.locals_of(output)) + text
            for (name, text), output in zip(results.items(), chain.outputs, strict=True)
        }
        print(formats.json_line({"name": formula.name, "line": formula.line, "grad": grad, "notes": notes}))
    else:
        lines = [f"{local.name} = {local.text};" for local in listing.locals]
        print("\n".join(lines + [f"d{formula.name}/d{name} = {text}" for name, text in results.items()]))
    for note in notes:
        console.note(note)
