"""The chain rule, in each direction. On numbers a sweep gives the derivative; on nodes it writes one."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import TypeAlias

from revdiff.calculus.linearization import Linearization
from revdiff.calculus.totals import Totals
from revdiff.chain.nodes import Node
from revdiff.chain.steps import Flow, Path

# Where a sweep starts: a flow, and the path that takes it into a node.
Seed: TypeAlias = tuple[Node, Flow, Path]


def reverse_sweep(at: Linearization, seeds: Iterable[Seed]) -> Iterator[tuple[Node, Flow]]:
    """From the last node to the first, each node that the seeds depend on, with its adjoint.

    A node comes before all that use it, so by the time the sweep reaches it, each of them has added its
    contribution and the adjoint is complete. It is then handed back along the node's own paths.
    """
    adjoints = Totals(at, seeds)
    for node in reversed(at.chain.nodes):
        adjoint = adjoints.take(node)
        if adjoint is not None:
            yield node, adjoint
            for argument, path in at.paths(node):
                adjoints.add(argument, adjoint, [step.transposed() for step in reversed(path)])


def forward_sweep(at: Linearization, seeds: Iterable[Seed]) -> dict[Node, Flow]:
    """The tangent of each node that depends on the seeds."""
    totals = Totals(at, seeds)
    tangents: dict[Node, Flow] = {}
    for node in at.chain.nodes:
        if not tangents.keys().isdisjoint(node.args):
            for argument, path in at.paths(node):
                if argument in tangents:
                    totals.add(node, tangents[argument], path)
        tangent = totals.take(node)
        if tangent is not None:
            tangents[node] = tangent
    return tangents
