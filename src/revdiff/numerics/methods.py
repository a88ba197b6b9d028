"""The pass that puts its method in the place of each equation, once all derivatives are taken."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import lru_cache, partial

from revdiff.chain.equation import STATUS, Problem, problem_of
from revdiff.chain.masks import is_nonzero, sum_of_all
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

__all__ = ["Effort", "method_chain", "roughened", "with_methods", "with_shared_solves"]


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


def _with_each(
    chain: Chain, results: Callable[[Chain, Node, list[Value]], tuple[list[Value], bool]]
) -> Chain:
    """With other results for each equation. Where it says that they are a gamble, and they have failed, the
    first output is NaN: a comparison might otherwise hide that the careful way is needed.
    """
    m, failures = SimplifiedChain(guards_digits=True), list[Value]()
    values: dict[Node, Value] = dict(zip(chain.parameters, m.parameters_like(chain), strict=True))
    for node in chain.nodes:
        args = [values[arg] for arg in node.args]
        if problem := problem_of(node):
            found, is_gamble = results(m, node, args)
            values[node] = (*found[: len(problem.lineage)], *found[-STATUS:])
            failures += [sum_of_all(m, found[-STATUS])] * is_gamble
        elif node.op is not PARAMETER:
            values[node] = m[node.op](*args, *node.settings)
    first, *others = (values[output] for output in chain.outputs)
    return m.finish([m.select(is_nonzero(m, sum(failures, 0.0)), math.nan, first), *others])


def _posed(m: Chain, node: Node, args: Sequence[Value], problem: Problem) -> list[Value]:
    assert isinstance(node.op, Equation)
    return node.op.at(m, problem, args, with_status=True)


def with_shared_solves(chain: Chain) -> Chain:
    """Each equation takes its results from its highest derivative, which has them but may fail sooner."""
    children = {(x.op, tuple(x.args), p.parent): p for x in chain.nodes if (p := problem_of(x))}

    def results(m: Chain, node: Node, args: list[Value]) -> tuple[list[Value], bool]:
        problem = own = node.settings[0]
        while child := children.get((node.op, tuple(node.args), problem)):
            problem = child
        return _posed(m, node, args, problem), problem is not own

    return _with_each(chain, results)


def with_methods(chain: Chain, effort: Effort) -> Chain:
    if not has_equations(chain):
        return chain

    def results(m: Chain, node: Node, args: list[Value]) -> tuple[list[Value], bool]:
        method = method_chain(node.op, node.settings[0], tuple(map(shape_of, args)), effort)
        return outputs_of(method, m, args), effort is Effort.HASTY and node.op is SOLUTION

    chain = with_bodies(chain, partial(with_methods, effort=Effort.PORTABLE))
    return _with_each(with_shared_solves(chain) if effort is Effort.HASTY else chain, results)


def roughened(chain: Chain, tolerance: float) -> Chain:
    """For trying many guesses: its equations are solved loosely, and give up early."""

    def results(m: Chain, node: Node, args: list[Value]) -> tuple[list[Value], bool]:
        return _posed(m, node, args, node.settings[0]._replace(tolerance=tolerance, is_rough=True)), False

    return _with_each(with_bodies(chain, partial(roughened, tolerance=tolerance)), results)
