"""`revdiff plot`: the function, its derivative and the tangent at the point."""

from __future__ import annotations

import argparse
import math

from revdiff.cli import console, lab_options
from revdiff.cli import options as shared
from revdiff.errors import ArgumentError
from revdiff.formula import wrt_positions


def _finite_range(text: str) -> tuple[str, float, float]:
    name, (low, high) = lab_options.named_range(text)
    if low is None or high is None or not 0 < high - low < math.inf:
        raise argparse.ArgumentTypeError(
            f"the range needs two finite ends, the lower first, as in {name}=0:5"
        )
    return name, low, high


def add_arguments(parser: argparse.ArgumentParser) -> None:
    shared.add_formula(parser)
    parser.add_argument(
        "--over",
        type=_finite_range,
        required=True,
        metavar="X=LOW:HIGH",
        help="the parameter to vary, and its range",
    )
    parser.add_argument("-o", "--output", required=True, metavar="PICTURE", help="a .png, .svg or .pdf file")


def run(options: argparse.Namespace) -> int:
    formula, (name, low, high) = shared.subject(options), options.over

    from revdiff.data.rowwise import at_point
    from revdiff.plots.function import draw_function
    from revdiff.plots.picture import picture

    wrt_positions([name], formula.parameters, formula.name)
    if not isinstance(formula.point.get(name, 0.0), float):
        raise ArgumentError(f"'{name}' is an array; plot over a parameter that is one number")
    at_point(formula, {name: low}).inputs()  # Raises if another parameter has no value.
    with picture(options.output, lab_options.input_files(options)) as figure:
        notes = draw_function(figure, formula, name, low, high)
    for note in notes:
        console.note(note)
    return 0
