"""`revdiff minimize`: the local minimum from the given point."""

from __future__ import annotations

import argparse

from revdiff.cli import formats, lab_options
from revdiff.cli import options as shared


def add_arguments(parser: argparse.ArgumentParser) -> None:
    shared.add_formula(parser)
    shared.add_wrt(parser, "vary only these parameters, and hold the others at their values")
    lab_options.add_bounds(parser)
    parser.add_argument(
        "--subject-to",
        action="append",
        default=[],
        metavar="EQUATION",
        help="a constraint, with ==, <= or >=; repeatable",
    )
    shared.add_digits(parser)
    shared.add_format(parser, "text", "json")


def run(options: argparse.Namespace, sign: float = 1.0) -> int:
    workspace = shared.workspace_for(options)
    formula = shared.subject(options, workspace)

    from revdiff.fitting.minimize import extremum

    found = extremum(formula, workspace, sign, options.wrt, dict(options.bounds), options.subject_to)
    if options.format == "json":
        print(formats.json_line({"name": formula.name, **vars(found)}, options.digits))
    else:
        multipliers = [
            (f"multiplier of ({x})", value) for x, value in found.multipliers.items() if found.converged
        ]
        for name, value in [(formula.name, found.value), *found.point.items(), *multipliers]:
            print(f"{name} = {formats.numbers(value, options.digits)}")
    return lab_options.finish(found.notes, found.converged)
