"""Correlated errors as mixtures of independent ones, so that `spread` serves for both."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from functools import reduce

from revdiff.chain.algebra import Algebra
from revdiff.chain.masks import filled
from revdiff.chain.nodes import Chain, outputs_of
from revdiff.chain.op import Value
from revdiff.errors import ArgumentError

_ROUNDING = 1e-12


def _mixing(names: Sequence[str], correlation: Mapping[tuple[str, str], float]) -> list[list[float]]:
    """Cholesky's factor, by rows. Libraries refuse the singular matrix that a correlation of 1 makes."""
    rows: list[list[float]] = []
    for name in names:
        row: list[float] = []
        for other, above in zip(names, rows, strict=False):
            wanted = correlation.get((name, other), correlation.get((other, name), 0.0))
            rest = wanted - math.fsum(a * b for a, b in zip(row, above, strict=False))
            row.append(rest / above[-1] if above[-1] else 0.0 if abs(rest) < _ROUNDING**0.5 else math.inf)
        own = 1.0 - math.fsum(x * x for x in row)
        if not own > -_ROUNDING:
            raise ArgumentError(f"no errors can have all these correlations at once; check those of '{name}'")
        rows.append([*row, math.sqrt(own) if own > _ROUNDING else 0.0])
    return rows


def in_independent_errors(
    chain: Chain,
    m: Algebra,
    fixed: Sequence[Value],
    sigmas: Sequence[Value],
    correlation: Mapping[tuple[str, str], float],
) -> tuple[Chain, Sequence[Value], Sequence[Value]]:
    """`chain` takes `fixed`, and then errors of these sizes. This gives another such three, of which the
    errors are independent.
    """
    if not correlation:
        return chain, fixed, sigmas
    errors, mixed = chain.parameters[len(fixed) :], Chain()
    leading = [mixed.add_parameter(node.shape, node.name) for node in chain.parameters]
    units = {node.name: mixed.add_parameter(node.shape, node.name) for node in errors}
    names = [name for name in units if any(name in pair for pair in correlation)]
    if len({units[name].shape for name in names}) > 1:
        raise ArgumentError("correlated values must have one shape; their elements are then paired")
    moves: dict[str, Value] = dict(units)
    for name, row in zip(names, _mixing(names, correlation), strict=True):
        moves[name] = reduce(
            mixed.add, (mixed.mul(x, units[other]) for x, other in zip(row, names, strict=False))
        )
    scaled = map(mixed.mul, leading[len(fixed) :], moves.values())
    mixed.finish(outputs_of(chain, mixed, [*leading[: len(fixed)], *scaled]))
    return mixed, [*fixed, *sigmas], [filled(m, m.constant(1.0), node.shape) for node in errors]
