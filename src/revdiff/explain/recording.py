"""Runs the sweeps of a formula at its point, and keeps every step for `explain` and `graph`."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any

from revdiff.calculus.derivatives import Mode, size, unit_seed
from revdiff.calculus.linearization import Linearization
from revdiff.calculus.sweeps import forward_sweep, reverse_sweep
from revdiff.calculus.totals import Totals
from revdiff.chain.masks import filled
from revdiff.chain.nodes import Node, forward_pass
from revdiff.chain.op import RESULT, Elementwise, JointOp, Mask, Value
from revdiff.chain.shapes import element_keys
from revdiff.chain.steps import Flow, Path, Scale, settled
from revdiff.explain.derivation import check_sweeps
from revdiff.formula import Formula, Wrt, wrt_positions
from revdiff.interpret.run import all_finite, interpreter
from revdiff.writers.text import Text
from revdiff.writers.tidy import TidyChain
from revdiff.writers.working import Labels, Link, Sweep, Working

_LONGEST_RULE = 32


class _Unpinned(Linearization):
    """Keeps the masks of selection, but sweeps through a part that is constant at this point, as a
    student would.
    """

    def _where_varying(self, node: Node) -> Mask:
        return True


def record(formula: Formula, wrt: Wrt = None, mode: Mode | None = None) -> Working:
    """One sweep for each element of the result or, in forward mode, of the parameters."""
    inputs, is_forward = formula.inputs(), mode == "forward"
    chain = formula.chain(inputs)
    varied = [chain.parameters[i] for i in wrt_positions(wrt, formula.parameters, formula.name)]
    starts, ends = (varied, chain.outputs) if is_forward else (chain.outputs * bool(varied), varied)
    check_sweeps(chain, size(starts))
    dependent, labels = chain.dependents(varied), Labels(chain)
    # The sweep should arrive at a node with no slope, such as floor, though it goes no further.
    flat = [node for node in chain.nodes if node in dependent and _is_flat(node, dependent)]
    with interpreter(chain) as m:
        values = forward_pass(chain, m, inputs)
        for kind in (_Unpinned, Linearization):
            at = kind(chain, m, values, varied + flat, masked=True)
            sweeps = [
                _sweep(at, node, key, ends, is_forward, labels)
                for node in starts
                for key in element_keys(node.shape)
            ]
            if all_finite(sweep.totals[node] for sweep in sweeps for node in ends):
                break
    return Working(chain, values, dependent, is_forward, sweeps, labels)


def _is_flat(node: Node, dependent: set[Node]) -> bool:
    return bool(node.args) and not any(
        arg in dependent and node.op.has_slope(i) for i, arg in enumerate(node.args)
    )


def _sweep(
    at: Linearization, seed: Node, key: Any, ends: Sequence[Node], is_forward: bool, labels: Labels
) -> Sweep:
    seeds = [unit_seed(seed, key)]
    flows = forward_sweep(at, seeds) if is_forward else dict(reverse_sweep(at, seeds))
    links = [link for node in flows for link in _links(at, node, flows, is_forward, labels)]
    totals = dict.fromkeys(ends, (0.0, True)) | flows
    return Sweep(seed, key, {node: _numbers(at, node, flow) for node, flow in totals.items()}, links)


def _numbers(at: Linearization, node: Node, flow: Flow) -> Value:
    return filled(at.m, settled(at.m, flow), node.shape)


def _links(
    at: Linearization, node: Node, flows: dict[Node, Flow], is_forward: bool, labels: Labels
) -> Iterator[Link]:
    """The sweep keeps only totals, so each contribution is carried again by itself."""

    def carried(flow: Flow, path: Path, to: Node) -> Value | None:
        arrived = at.unless_pinned(to, Totals(at.m, at.masked, [(to, flow, path)]).take(to))
        return None if arrived is None else _numbers(at, to, arrived)

    if node.op is RESULT:
        yield from _links_through_loop(at, node, flows, is_forward)
    positions = iter(at.moving[node.number])
    for argument, path in at.paths(node):
        partial, rule = None, ""
        if isinstance(node.op, Elementwise) and isinstance(scale := path[-1], Scale):
            partial, position = scale.factor, next(positions)
            if not node.op.chooses and not node.settings:
                rule = _rule(node.op, position).format(*map(labels, [*node.args, node]))
        if not is_forward:
            amount = carried(flows[node], [step.transposed() for step in reversed(path)], argument)
            yield Link(node, argument, partial, rule, amount)
        elif argument in flows:
            yield Link(node, argument, partial, rule, carried(flows[argument], path, node))


def _links_through_loop(
    at: Linearization, result: Node, flows: dict[Node, Flow], is_forward: bool
) -> Iterator[Link]:
    """All the steps together, between a result and each of the loop's arguments."""
    (loop,), place = result.args, result.setting("position")
    op, site, moving = loop.op, at.site(loop), at.moving[loop.number]
    assert isinstance(op, JointOp)
    if is_forward:
        found = {
            i: op.jvp(site, {i: flows[loop.args[i]]}).get(place) for i in moving if loop.args[i] in flows
        }
    else:
        found = {**op.vjp(site, moving, {place: flows[result]})}
    for position, flow in found.items():
        if flow is not None:
            argument = loop.args[position]
            yield Link(result, argument, None, "", _numbers(at, result if is_forward else argument, flow))


@cache
def _rule(op: Elementwise, position: int) -> str:
    """The op's own rule, run on names: a template with a field for each argument, and then the result."""
    m = TidyChain()
    operands = [m.add_parameter((), f"{{{place}}}") for place in range(len(op.partials) + 1)]
    listing = Text().listing(m.finish(op.partials_at(m, operands, [position])))
    (text,) = listing.results
    return text if "{" in text and len(text) <= _LONGEST_RULE and not listing.locals else ""
