"""How independent errors in a chain's inputs spread to its output, to first and to second order.

With slopes g and curvatures H in units of the errors, the variance is Σ gᵢ² + ½ Σ Hᵢⱼ². Each row of that
sum is its input's part.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from functools import reduce
from random import Random
from typing import NamedTuple

from revdiff.calculus.derivatives import (
    element_keys,
    jacobian,
    linearize,
    size,
)
from revdiff.calculus.programs import one_sweep
from revdiff.chain.algebra import Algebra
from revdiff.chain.masks import both, filled
from revdiff.chain.nodes import Chain, Node
from revdiff.chain.op import Mask, Value
from revdiff.chain.shapes import shape_of
from revdiff.transforms.smooth import smoothed

# H is found a column at a time while that takes about this many steps. Beyond it, H times a few vectors
# of random signs gives the same sums on average, and exactly if H is diagonal.
_MOST_STEPS = 200_000
_ALWAYS_EXACT, _FEWEST_DIRECTIONS = 16, 4


class Spread(NamedTuple):
    """Standard uncertainties, each with the output's shape. `parts` has one for each uncertain input."""

    first_order: Value
    second_order: Value
    is_curved: Mask  # Where the first-order figure is off by more than a quarter.
    parts: list[Value]

    def sigma(self, m: Algebra) -> Value:
        return m.select(self.is_curved, self.second_order, self.first_order)


def spread(chain: Chain, m: Algebra, inputs: Sequence[Value], sigmas: Sequence[Value]) -> Spread:
    """`sigmas` are the errors of the chain's last parameters."""
    wrt = range(len(inputs) - len(sigmas), len(inputs))
    slopes = _lengths(m, chain, inputs, wrt, sigmas)
    directions = list(_directions(chain, [chain.parameters[i] for i in wrt]))
    along = one_sweep(smoothed(chain), wrt, "forward", masked=True).chain
    along.finish(along.outputs[1:])
    curvatures: list[Value] = [0.0] * len(sigmas)
    for direction in directions:
        vectors = [m.mul(signs, sigma) for signs, sigma in zip(direction, sigmas, strict=True)]
        column = _lengths(m, along, [*inputs, *vectors], wrt, sigmas)
        curvatures = list(map(m.hypot, curvatures, column))
    both_orders = [m.hypot(g, m.mul(math.sqrt(0.5), h)) for g, h in zip(slopes, curvatures, strict=True)]
    first, second = reduce(m.hypot, slopes), reduce(m.hypot, both_orders)
    is_curved = both(m, m.is_less(first, m.mul(0.75, second)), m.is_less(second, math.inf))
    parts = [m.select(is_curved, b, a) for a, b in zip(slopes, both_orders, strict=True)]
    return Spread(first, second, is_curved, parts)


def has_changed(m: Algebra, value: Value, moved: Value) -> Mask:
    """By more than rounding."""
    return m.is_less(m.mul(1e-12, m.abs(value)), m.abs(m.sub(moved, value)))


def _lengths(
    m: Algebra, chain: Chain, inputs: Sequence[Value], wrt: Sequence[int], sigmas: Sequence[Value]
) -> list[Value]:
    """For each input, the length of its partials times its errors. An exact element adds nothing."""
    (partials,), rank = jacobian(linearize(chain, m, inputs, wrt, masked=True)), len(chain.outputs[0].shape)
    lengths = []
    for partial, sigma in zip(partials, sigmas, strict=True):
        terms = filled(m, m.select(m.is_equal(sigma, 0.0), 0.0, m.mul(partial, sigma)), shape_of(partial))
        axes = tuple(range(rank, len(shape_of(partial))))
        lengths.append(m.norm(terms, axes) if axes else m.abs(terms))
    return lengths


def steps_in(chain: Chain) -> int:
    """About how long a pass takes, with its inputs made one by one."""
    return len(chain.nodes) + size(chain.parameters) + size(chain.nodes) // 100


def _directions(chain: Chain, varied: Sequence[Node]) -> Iterator[list[Value]]:
    count, random = size(varied), Random(0)
    steps = steps_in(chain) * max(1, min(count, size(chain.outputs)))
    affordable = max(_FEWEST_DIRECTIONS, _MOST_STEPS // steps)
    if count <= max(_ALWAYS_EXACT, affordable):
        rows = [[float(i == j) for j in range(count)] for i in range(count)]
    else:
        rows = [
            [random.choice((-1, 1)) / math.sqrt(affordable) for _ in range(count)] for _ in range(affordable)
        ]
    for row in rows:
        elements = iter(row)
        yield [shaped([next(elements) for _ in element_keys(node.shape)], node) for node in varied]


def shaped(elements: list[float], node: Node) -> Value:
    if not node.shape:
        return elements[0]
    import numpy as np

    return np.reshape(elements, node.shape)
