"""Several scalars and arrays as one vector, for linear algebra. A lone scalar stays as it is."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import accumulate
from math import prod

from revdiff.chain.algebra import Algebra
from revdiff.chain.nodes import Chain, outputs_of
from revdiff.chain.op import Value
from revdiff.chain.ops.layout import concat
from revdiff.chain.shapes import Shape, shape_of
from revdiff.chain.steps import reshaped
from revdiff.transforms.simplify import SimplifiedChain


def flattened(m: Algebra, parts: Sequence[Value]) -> Value:
    rows = [reshaped(m, x, (prod(x.shape),)) if shape_of(x) else x for x in parts]
    return concat(m, *rows) if rows[1:] else rows[0]


def unflattened(m: Algebra, vector: Value, shapes: Sequence[Shape]) -> list[Value]:
    if len(shapes) == 1:
        return [reshaped(m, vector, shapes[0])]
    return [
        reshaped(m, m.index(vector, (range(end - prod(shape), end) if shape else end - 1,)), shape)
        for shape, end in zip(shapes, accumulate(map(prod, shapes)), strict=True)
    ]


def on_one_vector(chain: Chain, count: int, first: int = 0) -> Chain:
    """With one output, and with one parameter, which comes first, for `count` of them from `first` on."""
    m, parameters = SimplifiedChain(guards_digits=True), chain.parameters
    shapes = [node.shape for node in parameters[first : first + count]]
    vector = m.add_parameter(() if shapes == [()] else (sum(map(prod, shapes)),))
    others = [m.add_parameter(node.shape) for node in (*parameters[:first], *parameters[first + count :])]
    inputs = [*others[:first], *unflattened(m, vector, shapes), *others[first:]]
    return m.finish([flattened(m, outputs_of(chain, m, inputs))])
