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
    jacobian,
    linearize,
    size,
)
from revdiff.calculus.programs import one_sweep
from revdiff.calculus.sides import two_sided
from revdiff.chain.algebra import Algebra
from revdiff.chain.masks import both, either, filled, negated
from revdiff.chain.nodes import Chain, Node, outputs_of
from revdiff.chain.op import Mask, Value
from revdiff.chain.shapes import element_keys, shape_of

# H is found a column at a time while that takes about this many steps. Beyond it, H times a few vectors
# of random signs gives the same sums on average, and exactly if H is diagonal.
_MOST_STEPS = 200_000
_ALWAYS_EXACT, _FEWEST_DIRECTIONS = 16, 4
MOST_PROBED = 20  # Inputs that are moved one at a time.
_NEAR = 1e-3  # Of a step: so short that only a kink bends it.


class Spread(NamedTuple):
    """Standard uncertainties, each with the output's shape. `parts` has one for each uncertain input."""

    first_order: Value
    second_order: Value
    is_curved: Mask  # Where the first-order figure is off by more than a quarter.
    parts: list[Value]
    is_missed: Mask  # Where an input moves the value in a way that neither figure sees.

    def sigma(self, m: Algebra) -> Value:
        return m.select(self.is_curved, self.second_order, self.first_order)


def spread(chain: Chain, m: Algebra, inputs: Sequence[Value], sigmas: Sequence[Value]) -> Spread:
    """`sigmas` are the errors of the chain's last parameters."""
    wrt = range(len(inputs) - len(sigmas), len(inputs))
    slopes, reach = _lengths(m, chain, inputs, wrt, sigmas)
    directions = list(_directions(chain, [chain.parameters[i] for i in wrt]))
    along = one_sweep(two_sided(chain, wrt), wrt, "forward", masked=True).chain
    along.finish(along.outputs[1:])
    curvatures: list[Value] = [0.0] * len(sigmas)
    for direction in directions:
        vectors = [m.mul(signs, sigma) for signs, sigma in zip(direction, sigmas, strict=True)]
        column, more = _lengths(m, along, [*inputs, *vectors], wrt, sigmas)
        curvatures = list(map(m.hypot, curvatures, column))
        reach = list(map(m.add, reach, more))
    both_orders = [m.hypot(g, m.mul(math.sqrt(0.5), h)) for g, h in zip(slopes, curvatures, strict=True)]
    first, second = reduce(m.hypot, slopes), reduce(m.hypot, both_orders)
    is_curved = both(m, m.is_less(first, m.mul(0.75, second)), m.is_less(second, math.inf))
    parts = [m.select(is_curved, b, a) for a, b in zip(slopes, both_orders, strict=True)]
    is_missed = _is_missed(chain, m, inputs, sigmas, both_orders, reach)
    return Spread(first, second, is_curved, parts, is_missed)


def _is_missed(
    chain: Chain,
    m: Algebra,
    inputs: Sequence[Value],
    sigmas: Sequence[Value],
    parts: Sequence[Value],
    reach: Sequence[Value],
) -> Mask:
    """Moves inputs by about two errors, and seeks a change that no part has, over a tenth of the total."""
    fixed, centre = inputs[: -len(sigmas)], inputs[-len(sigmas) :]
    random, total = Random(0), reduce(m.hypot, parts)
    steps = [  # Unequal, or x - y would not move.
        m.mul(sigma, shaped([random.uniform(2, 2.2) for _ in element_keys(node.shape)], node))
        for sigma, node in zip(sigmas, chain.parameters[len(fixed) :], strict=True)
    ]

    def value(moved: Sequence[Mask], share: float) -> Value:
        moves = zip(moved, centre, steps, strict=True)
        return outputs_of(chain, m, [*fixed, *(m.select(k, x + share * step, x) for k, x, step in moves)])[0]

    def matters(before: Value, after: Value, least: Value, share: float = 1.0) -> Mask:
        least = m.maximum(m.mul(1e-12, m.abs(before)), m.mul(0.1 * share, total), m.mul(share, least))
        return m.is_less(least, m.abs(m.sub(after, before)))

    count, found = len(sigmas), []
    here, is_idle = value([False] * count, 0.0), [m.is_equal(x, 0.0) for x in reach]
    for side in (1.0, -1.0):  # Idle elements may act only together, or only once the others have moved.
        others_moved = value([negated(m, mask) for mask in is_idle], side)
        found += [
            matters(here, value(is_idle, side), 0.0),
            matters(others_moved, value([True] * count, side), 0.0),
        ]
    for i, part in enumerate(parts if count <= MOST_PROBED else ()):
        alone = [i == j for j in range(count)]
        # A part that is a millionth of the change is only rounding.
        found += [matters(here, value(alone, side), m.mul(1e6, part)) for side in (1.0, -1.0)]
        # At a kink the slopes on the two sides cancel. Up to the size of relu's, the part is still fair.
        mean = 0.5 * (value(alone, _NEAR) + value(alone, -_NEAR))
        found.append(matters(here, mean, m.mul(2.5, part), _NEAR))
    return reduce(lambda a, b: either(m, a, b), found)


def _lengths(
    m: Algebra, chain: Chain, inputs: Sequence[Value], wrt: Sequence[int], sigmas: Sequence[Value]
) -> tuple[list[Value], list[Value]]:
    """For each input, the length of its partials times its errors: by output, and by its own element.

    An exact element adds nothing.
    """
    (partials,), rank = jacobian(linearize(chain, m, inputs, wrt, masked=True)), len(chain.outputs[0].shape)
    lengths, reach = [], []
    for partial, sigma in zip(partials, sigmas, strict=True):
        terms = filled(m, m.select(m.is_equal(sigma, 0.0), 0.0, m.mul(partial, sigma)), shape_of(partial))
        axes = tuple(range(rank, len(shape_of(partial))))
        lengths.append(m.norm(terms, axes) if axes else m.abs(terms))
        reach.append(m.sum(m.abs(terms), tuple(range(rank))) if rank else m.abs(terms))
    return lengths, reach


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
