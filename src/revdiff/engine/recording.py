"""Runs the sweeps of a formula at its point, and keeps every step for `explain` and `graph`."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cache
from typing import Any

from revdiff.calculus.derivatives import Mode, element_keys, linearize, size, unit_seed
from revdiff.calculus.linearization import Linearization
from revdiff.calculus.sweeps import forward_sweep, reverse_sweep
from revdiff.calculus.totals import Totals
from revdiff.chain.masks import filled
from revdiff.chain.nodes import Node
from revdiff.chain.op import Elementwise, Value
from revdiff.chain.steps import Flow, Path, Scale, settled
from revdiff.engine.derivation import check_sweeps
from revdiff.engine.formula import Formula, Wrt, wrt_positions
from revdiff.interpret.run import interpreter
from revdiff.writers.text import Text
from revdiff.writers.tidy import TidyChain
from revdiff.writers.working import Link, Sweep, Working, label

_LONGEST_RULE = 32


def record(formula: Formula, wrt: Wrt = None, mode: Mode | None = None) -> Working:
    """One sweep for each element of the result or, in forward mode, of the parameters."""
    inputs, is_forward = formula.inputs(), mode == "forward"
    chain = formula.chain(inputs)
    with interpreter(chain) as m:
        at = linearize(chain, m, inputs, wrt_positions(wrt, formula.parameters, formula.name), careful=True)
        seeded = at.wrt if is_forward else chain.outputs if at.wrt else []
        check_sweeps(chain, size(seeded))
        sweeps = [_sweep(at, node, key, is_forward) for node in seeded for key in element_keys(node.shape)]
    return Working(chain, at.values, is_forward, sweeps)


def _sweep(at: Linearization, seed: Node, key: Any, is_forward: bool) -> Sweep:
    seeds = [unit_seed(seed, key)]
    flows = forward_sweep(at, seeds) if is_forward else dict(reverse_sweep(at, seeds))
    links = [link for node in flows for link in _links(at, node, flows, is_forward)]
    return Sweep(seed, key, {node: _numbers(at, node, flow) for node, flow in flows.items()}, links)


def _numbers(at: Linearization, node: Node, flow: Flow) -> Value:
    return filled(at.m, settled(at.m, flow), node.shape)


def _links(at: Linearization, node: Node, flows: dict[Node, Flow], is_forward: bool) -> Iterator[Link]:
    """The sweep keeps only totals, so each contribution is carried again by itself."""

    def carried(flow: Flow, path: Path, to: Node) -> Value | None:
        arrived = Totals(at, [(to, flow, path)]).take(to)
        return None if arrived is None else _numbers(at, to, arrived)

    positions = iter(at.moving[node.number])
    for argument, path in at.paths(node):
        partial, rule = None, ""
        if isinstance(node.op, Elementwise) and isinstance(scale := path[-1], Scale):
            partial, position = scale.factor, next(positions)
            if not node.op.chooses and not node.settings:
                rule = _rule(node.op, position).format(*map(label, [*node.args, node]))
        if not is_forward:
            amount = carried(flows[node], [step.transposed() for step in reversed(path)], argument)
            yield Link(node, argument, partial, rule, amount)
        elif argument in flows:
            yield Link(node, argument, partial, rule, carried(flows[argument], path, node))


@cache
def _rule(op: Elementwise, position: int) -> str:
    """The op's own rule, run on names: a template with a field for each argument, and then the result."""
    m = TidyChain()
    operands = [m.add_parameter((), f"{{{place}}}") for place in range(len(op.partials) + 1)]
    listing = Text().listing(m.finish(op.partials_at(m, operands, [position])))
    (text,) = listing.results
    return text if "{" in text and len(text) <= _LONGEST_RULE and not listing.locals else ""
