"""Checks a result's partials against the other mode, and against finite differences."""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import partial
from itertools import islice
from typing import NamedTuple

from revdiff.calculus.derivatives import linearize, pullback, pushforward, size, unit_seed
from revdiff.calculus.differences import finite_difference
from revdiff.calculus.linearization import Linearization
from revdiff.calculus.sweeps import Seed, reverse_sweep
from revdiff.chain.algebra import Algebra
from revdiff.chain.nodes import Chain, Node, outputs_of
from revdiff.chain.op import Value
from revdiff.chain.scan import loosest_tolerance
from revdiff.chain.shapes import Key, element_keys
from revdiff.chain.steps import settled
from revdiff.formula import Formula, Wrt, wrt_positions
from revdiff.interpret.run import interpreter

# Each partial costs dozens of passes, so a large Jacobian is sampled evenly.
_MOST_INPUTS, _MOST_OUTPUTS = 24, 4
_MODE_TOLERANCE, _DIFFERENCE_TOLERANCE = 1e-9, 1e-6


class Verdict(NamedTuple):
    label: str
    reverse: float
    forward: float
    estimate: float
    estimate_error: float

    @property
    def modes_agree(self) -> bool:
        if not (math.isfinite(self.reverse) or math.isfinite(self.forward)):
            return True
        slack = self.estimate_error if math.isfinite(self.estimate_error) else 0.0
        return math.isclose(self.reverse, self.forward, rel_tol=_MODE_TOLERANCE, abs_tol=slack)

    @property
    def has_estimate(self) -> bool:
        return math.isfinite(self.reverse) and math.isfinite(self.estimate_error)

    @property
    def estimate_agrees(self) -> bool:
        return math.isclose(
            self.reverse, self.estimate, rel_tol=_DIFFERENCE_TOLERANCE, abs_tol=10 * self.estimate_error
        )


def _sample(nodes: list[Node], most: int) -> Iterator[tuple[Node, Key]]:
    elements = ((node, key) for node in nodes for key in element_keys(node.shape))
    return islice(elements, 0, None, max(1, math.ceil(size(nodes) / most)))


def _element(value: Value, key: Key) -> float:
    return float(value[key] if key else value)


def _value_at(
    m: Algebra, chain: Chain, inputs: list[Value], position: int, key: Key, row: Key, x: float
) -> float:
    moved: Value = x
    if key:
        moved = inputs[position].copy()
        moved[key] = x
    return _element(outputs_of(chain, m, [*inputs[:position], moved, *inputs[position + 1 :]])[0], row)


def _rounding(at: Linearization, seed: Seed) -> float:
    """How far the result may be off: each operation's last digit, times the result's slope in that.

    With an equation about, fewer digits are right.
    """
    total = 0.0
    for node, adjoint in reverse_sweep(at, [seed]):
        if node.args:
            effect = abs(settled(at.m, adjoint) * at.values[node.number])
            effect = at.m.select(at.m.is_less(effect, math.inf), effect, 0.0)
            total += float(effect.sum() if node.shape else effect)
    return total * max(2.0**-53, 1e-3 * loosest_tolerance(at.chain))


def compare(formula: Formula, wrt: Wrt = None) -> list[Verdict]:
    inputs = formula.inputs()
    chain = formula.chain(inputs)
    comparisons, ends = [], formula.loop_ends()
    with interpreter(chain) as m:
        at = linearize(chain, m, inputs, wrt_positions(wrt, formula.parameters, formula.name), True)
        for root, row in _sample(chain.outputs, _MOST_OUTPUTS):
            adjoints = dict(zip(at.wrt, pullback(at, [unit_seed(root, row)]), strict=True))
            rounding = _rounding(at, unit_seed(root, row))
            for node, key in _sample(list(at.wrt), _MOST_INPUTS):
                (tangent,) = pushforward(at, [unit_seed(node, key)])
                function = partial(_value_at, m, chain, inputs, node.number, key, row)
                label = f"d{formula.name}{list(row) if row else ''}/d{node.name}{list(key) if key else ''}"
                x = _element(inputs[node.number], key)
                estimate = (
                    (math.nan, math.inf) if node.name in ends else finite_difference(function, x, rounding)
                )
                comparisons.append(
                    Verdict(label, _element(adjoints[node], key), _element(tangent, row), *estimate)
                )
    return comparisons
