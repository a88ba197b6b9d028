"""`map`, where its points lie along a few solutions of differential equations, which are then solved once.

The points become an axis of the chain, so each equation sees them all. So too for an equation on large
arrays, which one kernel cannot hold.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache
from math import prod
from typing import Any

import numpy as np

from revdiff.calculus.programs import Program
from revdiff.chain.equation import problem_of
from revdiff.chain.nodes import Chain, reachable
from revdiff.chain.op import Value
from revdiff.chain.scan import all_nodes
from revdiff.chain.shapes import Shape, shape_of
from revdiff.chain.structure import Runner, arranged
from revdiff.interpret.run import all_finite, on_arrays
from revdiff.numerics.methods import with_shared_solves
from revdiff.transforms.batch import Item, batched

_POINTS_FOR_A_SOLVE = 16  # With fewer, it is quicker to solve for each in a lane of its own.


def has_large_equations(chain: Chain) -> bool:
    return any(not problem.is_on_scalars for problem in filter(None, map(problem_of, all_nodes(chain))))


def _systems_of(chain: Chain, arrays: Sequence[int]) -> list[int] | None:
    """Which of these parameters set the systems that are read at a time that they move. None if none is."""
    moving = chain.dependents(chain.parameters[i] for i in arrays)
    solutions = [node for node in chain.nodes if node.op.name == "solution" and node.args[0] in moving]
    setting = reachable(arg for node in solutions for arg in node.args[1:])
    return [i for i in arrays if chain.parameters[i] in setting] if solutions else None


def along_solutions(
    written: Chain,
    program: Callable[[bool], Program],
    arguments: Sequence[Value],
    points: Shape,
    lanes: Callable[[], Runner],
) -> Runner | None:
    """None if the points have nothing to share. `lanes` gives the runner that solves for each."""
    count, size, is_large = len(written.parameters), prod(points), has_large_equations(written)
    systems = _systems_of(written, [i for i in range(count) if shape_of(arguments[i])])
    if not is_large and (systems is None or not size):
        return None
    chains = cache(lambda masked: program(True).chain if masked else with_shared_solves(program(False).chain))

    def run(*given: Value) -> Any:
        inputs = [
            np.broadcast_to(x, points).astype(float).ravel() if shape_of(x) else float(x)
            for x in given[:count]
        ]
        if systems and not is_large:
            distinct = np.unique(np.column_stack([inputs[i] for i in systems]), axis=0)
            if len(distinct) * _POINTS_FOR_A_SOLVE > max(size, _POINTS_FOR_A_SOLVE**2):
                return lanes()(*given)
        items = [Item(x, bool(shape_of(x))) for x in inputs]
        with on_arrays() as m:
            if not all_finite(outputs := batched(chains(False), m, size, items)):
                outputs = batched(chains(True), m, size, items)
        rows = np.stack(outputs).reshape(len(outputs), *points, *outputs[0].shape[1:])
        if given[count:]:
            given[count][...] = rows
            return ()
        return arranged(program(False).structure, list(rows) if rows.ndim > 1 else rows.tolist())

    return run
