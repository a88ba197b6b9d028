"""The chain rule, in each direction. On numbers a sweep gives the derivative; on nodes it writes one."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from operator import methodcaller
from typing import Any, TypeAlias

from revdiff.calculus.linearization import Linearization, paths_of, site_of
from revdiff.calculus.totals import Totals
from revdiff.chain.algebra import Algebra
from revdiff.chain.nodes import Node
from revdiff.chain.op import RESULT, Elementwise, JointOp, Mask, Value
from revdiff.chain.steps import Flow, Path, broadcasting

# Where a sweep starts: a flow, and the path that takes it into a node.
Seed: TypeAlias = tuple[Node, Flow, Path]
_TRANSPOSED = methodcaller("transposed")


def reverse_sweep(at: Linearization, seeds: Iterable[Seed]) -> Iterator[tuple[Node, Flow]]:
    """From the last node to the first, each node that the seeds depend on, with its adjoint.

    A node comes before all that use it, so by the time the sweep reaches it, each of them has added its
    contribution and the adjoint is complete. It is then handed back along the node's own paths.
    """
    adjoints = Totals(at.m, at.masked, seeds)
    for node in reversed(at.chain.nodes):
        if (adjoint := at.unless_pinned(node, adjoints.take(node))) is not None:
            if not isinstance(node.op, JointOp):
                yield node, adjoint
            if moving := at.moving[node.number]:
                hand_back(at.m, node, at.operands(node), moving, at.variation(node), adjoint, adjoints)


def hand_back(
    m: Algebra,
    node: Any,
    operands: Sequence[Value],
    moving: Sequence[int],
    varies: Sequence[Mask] | None,
    adjoint: Any,
    adjoints: Totals,
) -> None:
    """Hands the adjoint of a node, or of a traced record, to its arguments at the `moving` positions."""
    op, args = node.op, node.args
    if isinstance(op, Elementwise) and not op.chooses:  # The usual path is one factor, so none is built.
        (value, live), shape, slopes = adjoint, node.shape, iter(op.partials_at(m, operands, moving))
        for position in moving:
            arg, slope = args[position], next(slopes)
            flow = adjoint if type(slope) is float and slope == 1.0 else (value * slope, live)
            adjoints.add(
                arg, flow, () if arg.shape == shape else [broadcasting(arg.shape, shape).transposed()]
            )
    elif op is RESULT:
        adjoints.add_result(args[0], node.setting("position"), adjoint)
    elif isinstance(op, JointOp):
        for position, flow in op.vjp(site_of(m, node, operands, varies), moving, adjoint).items():
            adjoints.add(args[position], flow)
    else:
        for argument, path in paths_of(m, node, operands, moving, varies):
            adjoints.add(argument, adjoint, map(_TRANSPOSED, reversed(path)))


def forward_sweep(at: Linearization, seeds: Iterable[Seed]) -> dict[Node, Flow]:
    """The tangent of each node that depends on the seeds."""
    totals = Totals(at.m, at.masked, seeds)
    tangents: dict[Node, Flow] = {}
    for node in at.chain.nodes:
        if isinstance(node.op, JointOp):
            if given := {
                i: tangents[node.args[i]] for i in at.moving[node.number] if node.args[i] in tangents
            }:
                for position, flow in node.op.jvp(at.site(node), given).items():
                    totals.add_result(node, position, flow)
            continue
        if node.op is RESULT:
            if passed := totals.take_result(node.args[0], node.setting("position")):
                totals.add(node, passed)
        elif not tangents.keys().isdisjoint(node.args):
            for argument, path in at.paths(node):
                if argument in tangents:
                    totals.add(node, tangents[argument], path)
        if (tangent := at.unless_pinned(node, totals.take(node))) is not None:
            tangents[node] = tangent
    return tangents
