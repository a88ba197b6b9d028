"""The ± of a formula's value at its point, and what to say about it."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from random import Random
from typing import NamedTuple

from revdiff.api.notes import Note
from revdiff.calculus.correlation import in_independent_errors
from revdiff.calculus.spread import MOST_PROBED, shaped, spread, steps_in
from revdiff.chain.algebra import Algebra
from revdiff.chain.masks import both, filled, negated
from revdiff.chain.nodes import Chain, outputs_of
from revdiff.chain.op import Value
from revdiff.formula import Formula
from revdiff.interpret.blame import is_not_finite
from revdiff.interpret.run import anywhere, interpreter

CORRELATION = "the correlation"  # Among the shares. No parameter has this name.
_SAMPLED_STEPS, _FEWEST_SAMPLES, _MOST_SAMPLES = 400_000, 20, 4000


class Uncertainty(NamedTuple):
    sigma: Value
    shares: dict[str, Value]
    notes: list[Note]


def uncertainty(formula: Formula) -> Uncertainty:
    chain = formula.uncertain_chain()
    name = formula.name or "the value"
    with interpreter(chain) as m:
        errors = [filled(m, formula.sigma_of(node.name), node.shape) for node in chain.parameters]
        zeros = [0.0 * error for error in errors]
        alone, (value,) = spread(chain, m, zeros, errors), outputs_of(chain, m, zeros)
        mixed, fixed, units = in_independent_errors(chain, m, [], errors, formula.correlation)
        found = spread(mixed, m, [*fixed, *zeros], units) if formula.correlation else alone
        sigma, notes = found.sigma(m), []
        if anywhere(is_curved := both(m, found.is_curved, negated(m, found.is_missed))):
            first, second = (_shown(x, is_curved) for x in (found.first_order, found.second_order))
            notes.append(
                f"the error of {name} is {first} to first order, and {second} with second-order terms"
            )
        is_flat = m.is_equal(sigma, 0.0)
        for label, moved in _probes(chain, m, errors):
            if anywhere(is_not_finite(m, moved)):
                notes.append(f"{label} ± 2 errors leaves the domain of {name}, so its error is only a guide")
        shares = {
            node.name: m.select(is_flat, 0.0, m.pow(m.div(part, sigma), 2.0))
            for node, part in zip(chain.parameters, alone.parts, strict=True)
        }
        shares = {label: shares[label] for label in formula.uncertain}
        if formula.correlation:
            shares[CORRELATION] = m.select(is_flat, 0.0, 1.0 - sum(shares.values()))
        if anywhere(found.is_missed):
            sigma, shares = m.select(found.is_missed, _sampled(mixed, m, fixed, units, value), sigma), {}
            notes.append(
                f"slopes and curvatures miss how {name} changes here, so its error is from random samples"
            )
    return Uncertainty(sigma, shares, list(map(Note, dict.fromkeys(notes))))


def _shown(values: Value, mask: Value) -> str:
    return f"{values if isinstance(values, float) else values[mask].flat[0]:.3g}"


def _probes(chain: Chain, m: Algebra, errors: Sequence[Value]) -> Iterator[tuple[str, Value]]:
    """The value with an input moved by two errors each way; then with all of them moved."""
    nodes = chain.parameters
    moves = [(node.name, [node]) for node in nodes] if len(nodes) <= MOST_PROBED else []
    has_left = False
    for label, moved in [*moves, ("the point", nodes)]:
        for step in (2.0, -2.0) if moved is not nodes or not has_left else ():
            steps = [
                error * (step if moved is nodes or node in moved else 0.0)
                for node, error in zip(nodes, errors, strict=True)
            ]
            (value,) = outputs_of(chain, m, steps)
            has_left |= anywhere(is_not_finite(m, value))
            yield label, value


def _sampled(
    chain: Chain, m: Algebra, fixed: Sequence[Value], errors: Sequence[Value], centre: Value
) -> Value:
    """The standard deviation over normal errors, without the samples that have no value."""
    random, count, varied = Random(0), 0.0, chain.parameters[len(fixed) :]
    total = squares = filled(m, 0.0, chain.outputs[0].shape)
    for _ in range(min(_MOST_SAMPLES, max(_FEWEST_SAMPLES, _SAMPLED_STEPS // steps_in(chain)))):
        draws = [shaped([random.gauss() for _ in range(math.prod(x.shape))], x) for x in varied]
        change = outputs_of(chain, m, [*fixed, *map(m.mul, draws, errors)])[0] - centre
        is_undefined = is_not_finite(m, change)
        change = m.select(is_undefined, 0.0, change)
        count, total, squares = (
            count + m.select(is_undefined, 0.0, 1.0),
            total + change,
            squares + change * change,
        )
    return m.sqrt(m.abs(m.div(squares, count) - m.pow(m.div(total, count), 2.0)))
