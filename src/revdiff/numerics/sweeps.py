"""What the methods ask of a body besides its values: slopes, and how much of a value is rounding."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import reduce

from revdiff.calculus.linearization import Linearization
from revdiff.calculus.sweeps import forward_sweep
from revdiff.chain.algebra import Algebra
from revdiff.chain.masks import filled
from revdiff.chain.nodes import Chain, forward_pass
from revdiff.chain.op import Assembly, Elementwise, Value, View
from revdiff.chain.steps import settled
from revdiff.transforms.batch import Item, batched
from revdiff.transforms.simplify import SimplifiedChain

_LINEAR = ("sum", "matmul", "cumsum")


def tangents_of(
    m: Algebra, chain: Chain, values: Sequence[Value], seeds: Mapping[int, Value], masked: bool = False
) -> list[Value | None]:
    """Of the outputs, given those of the parameters at some positions; None where nothing arrives.

    `values` is the chain's forward pass in `m`.
    """
    nodes = [chain.parameters[position] for position in seeds]
    at = Linearization(chain, m, values, nodes, masked)
    flows = forward_sweep(at, [(node, (x, True), ()) for node, x in zip(nodes, seeds.values(), strict=True)])
    return [filled(m, settled(m, flows[x]), x.shape) if x in flows else None for x in chain.outputs]


def dense_jacobian(m: Algebra, chain: Chain, inputs: Sequence[Value]) -> Value:
    """Of the one output in the first parameter. Both are scalars, or both are vectors."""
    swept = SimplifiedChain(m.guards_digits)
    values = forward_pass(chain, swept, swept.parameters_like(chain))
    shape = chain.parameters[0].shape
    (column,) = tangents_of(swept, chain, values, {0: swept.add_parameter(shape) if shape else 1.0})
    swept.finish([filled(swept, 0.0, shape) if column is None else column])
    if not shape:
        return forward_pass(swept, m, inputs)[swept.outputs[0].number]
    import numpy as np

    items = [*(Item(x, False) for x in inputs), Item(m.constant(np.eye(shape[0])), True)]
    return m.transpose(batched(swept, m, shape[0], items)[0], (1, 0))


def magnitudes(m: Algebra, chain: Chain, values: Sequence[Value], inexact: int) -> list[Value]:
    """The size of each output had no terms cancelled. Its rounding error is a few last digits of that.

    The first `inexact` parameters are themselves rounded. What depends on none of them is the same at
    every evaluation, and so adds no noise.
    """
    sizes = {node: m.abs(values[node.number]) for node in chain.parameters[:inexact]}
    for node in chain.nodes:
        if not (moving := [i for i, x in enumerate(node.args) if x in sizes and node.op.has_slope(i)]):
            continue
        op, args, value = node.op, [values[arg.number] for arg in node.args], values[node.number]
        if isinstance(op, Elementwise):
            operands = [*args, value, *node.settings]
            chosen = op.chooses(m, *operands) if op.chooses else [True] * len(args)
            terms = [
                m.select(chosen[i], m.mul(m.abs(slope), sizes[node.args[i]]), 0.0)
                for i, slope in zip(moving, op.partials_at(m, operands, moving), strict=True)
            ]
            # A sum or a product of terms that all vary is no larger than they make it.
            is_bounded = op.name in ("mul", "neg") or (op.name in ("add", "sub") and len(moving) == 2)
            sizes[node] = filled(m, reduce(m.add, terms + [m.abs(value)] * (not is_bounded)), node.shape)
        elif isinstance(op, View | Assembly) or op.name in _LINEAR:
            parts = (sizes[arg] if arg in sizes else m.abs(x) for arg, x in zip(node.args, args, strict=True))
            sizes[node] = m[op](*parts, *node.settings)
        elif not op.has_body:
            sizes[node] = m.abs(value)
    return [sizes[x] if x in sizes else m.abs(values[x.number]) for x in chain.outputs]
