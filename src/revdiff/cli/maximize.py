"""`revdiff maximize`: the local maximum from the given point."""

from __future__ import annotations

import argparse

from revdiff.cli import minimize

add_arguments = minimize.add_arguments


def run(options: argparse.Namespace) -> int:
    return minimize.run(options, sign=-1.0)
