"""`revdiff minimize`: the local minimum from the given point."""

from __future__ import annotations

import argparse

from revdiff.cli import formats, lab_options
from revdiff.cli import options as shared


def add_arguments(parser: argparse.ArgumentParser) -> None:
    shared.add_formula(parser)
    shared.add_wrt(parser, "vary only these parameters, and hold the others at their values")
    lab_options.add_bounds(parser)
    shared.add_digits(parser)
    shared.add_format(parser, "text", "json")


def run(options: argparse.Namespace) -> int:
    formula = shared.subject(options)

    from revdiff.fitting.minimize import minimize_formula

    found = minimize_formula(formula, options.wrt, dict(options.bounds))
    if options.format == "json":
        print(formats.json_line({"name": formula.name, **vars(found)}, options.digits))
    else:
        for name, value in [(formula.name, found.value), *found.point.items()]:
            print(f"{name} = {formats.numbers(value, options.digits)}")
    return lab_options.finish(found.notes, found.converged)
