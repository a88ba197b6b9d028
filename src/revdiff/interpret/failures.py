"""Puts into words why an equation has no answer."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from revdiff.chain.equation import STATUS, Failure, Problem
from revdiff.chain.nodes import Node
from revdiff.chain.op import Value

_CAUSES = {
    "root": {
        Failure.NO_ROOT: "no root was found; try another start, or a bracket",
        Failure.UNDEFINED: "the equation is NaN or flat at an end of the bracket, and no root was found",
        Failure.SAME_SIGN: "the two sides of the equation do not cross between the ends of the bracket",
        Failure.POLE: "the bracket holds a pole, a jump or a gap{near}, and no root was found in it",
    },
    "integral": {
        Failure.UNDEFINED: "the integrand is NaN or infinite{near}",
        Failure.DIVERGES: "the integral diverges{near}",
        Failure.INACCURATE: "the integral does not converge to a tolerance of {tolerance:g}{near}",
        Failure.TOO_LONG: "the integrand has too many jumps or kinks",
    },
    "solution": {
        Failure.UNDEFINED: "the rates are NaN or infinite{at}",
        Failure.NO_TIME: "a solution can be started and read only at a finite time",
        Failure.BLOWS_UP: "the solution blows up{at}",
        Failure.CHATTERS: "the solution sticks{at}, where a switch flips without end or a rate is undefined",
        Failure.TOO_LONG: "the solution takes too many steps, and stops{at}",
        Failure.INACCURATE: "the solution is too sensitive to reach a tolerance of {tolerance:g}{at}",
    },
}


def failure_at(
    node: Node, results: Sequence[Value], default_name: str = "x", point: int | None = None
) -> str:
    """Of the equation at a point, or at the first that has one. Empty if there is none."""
    problem: Problem = node.settings[0]
    failures, places = (np.ravel(x) for x in results[-STATUS:])
    point = int(np.argmax(failures != 0)) if point is None else point
    if not failures[point]:
        return ""
    name = problem.body.chain.parameters[0].name or default_name
    place = "" if math.isnan(places[point]) else f"{name} = {places[point] + 0.0:.6g}"
    return _CAUSES[node.op.symbol][Failure(int(failures[point]))].format(
        near=place and f" near {place}", at=place and f" at {place}", tolerance=problem.tolerance
    )
