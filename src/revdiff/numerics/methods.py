"""The pass that puts its method in the place of each equation, once all derivatives are taken."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import lru_cache, partial

from revdiff.chain.equation import STATUS, Failure, Problem, problem_of
from revdiff.chain.masks import as_numbers, is_nonzero, sum_of_all
from revdiff.chain.nodes import Chain, Node, outputs_of
from revdiff.chain.op import PARAMETER, Value
from revdiff.chain.scan import has_equations
from revdiff.chain.shapes import Shape, shape_of
from revdiff.numerics.blocks import Block
from revdiff.numerics.equation import Effort, Equation
from revdiff.numerics.ode import SOLUTION
from revdiff.transforms.scan_writer import with_bodies
from revdiff.transforms.simplify import SimplifiedChain
from revdiff.transforms.unroll import unrolled

__all__ = ["Effort", "method_chain", "with_methods"]


@lru_cache(128)
def method_chain(op: Equation, problem: Problem, shapes: tuple[Shape, ...], effort: Effort) -> Chain:
    """From the node's arguments to its results. What is posed on scalars is solved on scalars."""
    m = Block()
    args, points = list(map(m.add_parameter, shapes)), problem.points(shapes)
    m.finish((op.solve_all if points else op.solve)(m, problem, args, effort))
    chain = with_methods(m, Effort.PORTABLE)
    return unrolled(chain) if problem.is_on_scalars and not points and _has_arrays(chain) else chain


def _has_arrays(chain: Chain) -> bool:
    return any(node.shape for node in chain.nodes)


def _largest(nodes: Sequence[Node]) -> dict[Node, Problem]:
    """For each equation, the highest derivative of it that the chain has too. That has its results."""
    problems = {node: problem for node in nodes if (problem := problem_of(node))}
    children = {(node.op, tuple(node.args), problem.parent): problem for node, problem in problems.items()}
    for node in problems:
        while child := children.get((node.op, tuple(node.args), problems[node])):
            problems[node] = child
    return problems


def with_methods(chain: Chain, effort: Effort) -> Chain:
    """A hasty chain's first output is NaN if a method gave up, though a comparison might have hidden that.

    A derivative that fails takes its parent with it, so only a hasty chain shares their work.
    """
    if not has_equations(chain):
        return chain
    chain = with_bodies(chain, partial(with_methods, effort=Effort.PORTABLE))
    m, largest = SimplifiedChain(guards_digits=True), _largest(chain.nodes) if effort is Effort.HASTY else {}
    values: dict[Node, Value] = dict(zip(chain.parameters, m.parameters_like(chain), strict=True))
    failures: list[Value] = []
    for node in chain.nodes:
        args = [values[arg] for arg in node.args]
        if isinstance(op := node.op, Equation):
            own: Problem = node.settings[0]
            method = method_chain(op, largest.get(node, own), tuple(map(shape_of, args)), effort)
            found = outputs_of(method, m, args)
            values[node] = (*found[: len(own.lineage)], *found[-STATUS:])
            if largest and (op is SOLUTION or largest[node] is not own):
                has_failed = m.is_less(float(Failure.NONE), found[-STATUS])
                failures.append(sum_of_all(m, as_numbers(m, has_failed, shape_of(found[-STATUS]))))
        elif op is not PARAMETER:
            values[node] = m[op](*args, *node.settings)
    first, *others = (values[output] for output in chain.outputs)
    return m.finish([m.select(is_nonzero(m, sum(failures, 0.0)), math.nan, first), *others])
