"""What a model's chain says about its unknowns: which enter linearly, and which may trade places."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from itertools import combinations

from revdiff.chain.nodes import Chain, Node

PERIODIC = {"sin", "cos", "tan", "sec", "csc", "cot"}
SUMS = {"add", "sub", "neg", "root"}
PRODUCTS = {"mul", "div"}
_NONLINEAR = 2


def _is_linear_in(chain: Chain, unknowns: Collection[Node]) -> bool:
    """Whether the output is a polynomial of degree at most 1 in these together."""
    degrees: list[int] = []
    for node in chain.nodes:
        of_args, name = [degrees[arg.number] for arg in node.args], node.op.name
        if not any(of_args):
            degree = int(node in unknowns)
        elif name == "mul":
            degree = sum(of_args)
        elif name in SUMS or (name == "div" and not of_args[1]) or (name == "where" and not of_args[0]):
            degree = max(of_args)
        else:
            degree = _NONLINEAR
        degrees.append(min(degree, _NONLINEAR))
    return degrees[chain.outputs[0].number] < _NONLINEAR


def linear_unknowns(chain: Chain, unknowns: Sequence[Node]) -> list[Node]:
    """As many as are linear together. Of `a` and `m` in a*(x - m) it takes the outer one, `a`."""
    if _is_linear_in(chain, set(unknowns)):
        return list(unknowns)
    last_use = {arg: node.number for node in chain.nodes for arg in node.args}
    linear: set[Node] = set()
    for unknown in sorted(unknowns, key=lambda node: -last_use.get(node, 0)):
        if _is_linear_in(chain, {*linear, unknown}):
            linear.add(unknown)
    return [unknown for unknown in unknowns if unknown in linear]


def unknowns_below(chain: Chain, unknowns: Sequence[Node]) -> list[tuple[int, ...]]:
    """For each node, the positions in `unknowns` of those that it depends on, in the order written."""
    positions = {node: (position,) for position, node in enumerate(unknowns)}
    below: list[tuple[int, ...]] = []
    for node in chain.nodes:
        inherited = (position for arg in node.args for position in below[arg.number])
        below.append(positions.get(node) or tuple(dict.fromkeys(inherited)))
    return below


def groups(chain: Chain, unknowns: Sequence[Node]) -> list[tuple[int, ...]]:
    """The unknowns that act together in some part of the model, such as one peak's place and width."""
    return list(dict.fromkeys(filter(None, unknowns_below(chain, unknowns))))


def terms(chain: Chain, unknowns: Sequence[Node], is_linear: Sequence[bool]) -> dict[int, list[int]]:
    """For each linear unknown that is the amplitude of some shape, the unknowns of that shape."""
    shapes = {}
    for node, below in zip(chain.nodes, unknowns_below(chain, unknowns), strict=True):
        amplitudes, shape = [i for i in below if is_linear[i]], [i for i in below if not is_linear[i]]
        if node.op.name in PRODUCTS and len(amplitudes) == 1 and shape:
            shapes[amplitudes[0]] = shape
    return shapes


def exchanges(chain: Chain, unknowns: Sequence[Node]) -> list[tuple[list[int], list[int]]]:
    """Pairs of groups that might trade values and leave the curve as it is, as two peaks do."""
    pairs = (
        (tuple(i for i in one if i not in other), tuple(i for i in other if i not in one))
        for one, other in combinations(groups(chain, unknowns), 2)
        if len(one) == len(other)
    )
    return [(list(one), list(other)) for one, other in dict.fromkeys(pairs) if one]
