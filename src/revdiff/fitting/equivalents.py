"""Of the points that give the same curve, by an alias, a sign or an exchange, the nearest to the starts."""

from __future__ import annotations

import math
from collections.abc import Iterator
from itertools import combinations, cycle, islice

import numpy as np

from revdiff.calculus.derivatives import gradient_chain, with_same_parameters
from revdiff.chain.nodes import forward_pass, outputs_of
from revdiff.data.rows import Array
from revdiff.fitting.fit_problem import Problem
from revdiff.fitting.projection import Projection
from revdiff.fitting.roles import PERIODIC, exchanges, groups
from revdiff.interpret.arrays import ARRAYS

_MOST_VARIANTS, _MOST_MOVES, _POLISHING_STEPS = 200, 20, 10


class _Waves:
    """The unknowns inside periodic functions. A phase turns the angle alike on all rows; a rate does not."""

    def __init__(self, sample: Projection, x: Array) -> None:
        model = sample.problem.model
        m, inputs = with_same_parameters(model.chain)
        values = forward_pass(model.chain, m, inputs)
        angles = [values[node.args[0].number] for node in model.chain.nodes if node.op.name in PERIODIC]
        self.half_turns: dict[int, float] = {}  # For each phase, the change that turns the angle by pi.
        self.gaps: dict[int, float] = {}  # For each rate, the least difference between two rows' slopes.
        if not angles:
            return
        chain = gradient_chain(m.finish(angles), model.varied_positions, mode="reverse")
        partials = outputs_of(chain, ARRAYS, model.inputs(sample.columns, list(x)))[len(angles) :]
        for position, slopes in zip(cycle(range(len(x))), map(np.unique, partials)):
            if len(slopes) > 1:
                self.gaps.setdefault(position, np.diff(slopes).min())
            elif slopes[0]:
                self.half_turns.setdefault(position, math.pi / abs(slopes[0]))


def _aliases(sample: Projection, x: Array, rate: int) -> list[Array]:
    """On evenly spaced rows, a wave looks the same with whole turns added between one row and the next."""
    start, moved = sample.problem.unknowns.start[rate], x.copy()
    moved[rate] *= 2
    gap, gap_at_double = (_Waves(sample, point).gaps.get(rate, np.nan) for point in (x, moved))
    power = -1 if gap_at_double < gap / 2 else 1  # A period, or a frequency.
    frequency, spacing = x[rate] ** power, 2 * math.pi / gap * x[rate] ** (power - 1)
    # A start of 1 is only a placeholder, and may be far too fast for the rows. It asks for the slowest wave.
    aim = 0.0 if start in (0, 1) else abs(start) ** power
    nearest = [frequency + np.round((side * aim - frequency) / spacing) * spacing for side in (1, -1)]
    alias = min(nearest, key=lambda other: abs(abs(other) - aim))
    if alias == frequency:
        return []
    moved[rate] = alias**power
    shifts = np.zeros_like(x)
    for phase, half_turn in _Waves(sample, moved).half_turns.items():
        shifts[phase] = half_turn
    return [moved + share * shifts for share in np.arange(0, 2, 0.25)]


def _variants(sample: Projection, x: Array) -> Iterator[Array]:
    """Points that may give the same curve, once the linear unknowns have followed."""
    model, start = sample.problem.model, sample.problem.unknowns.start
    moving = np.flatnonzero(~sample.is_linear)
    nodes, everything = [model.varied_nodes[i] for i in moving], np.arange(len(x))
    for phase, half_turn in _Waves(sample, x).half_turns.items():
        nearest = np.round((start[phase] - x[phase]) / half_turn)
        yield from (x + (everything == phase) * (nearest + more) * half_turn for more in (-1, 0, 1))
    for one, other in exchanges(model.chain, nodes):
        exchanged = x.copy()
        exchanged[moving[one + other]] = x[moving[other + one]]
        yield from (exchanged, np.copysign(exchanged, x))
    for flipped in dict.fromkeys([*groups(model.chain, nodes), *combinations(range(len(nodes)), 2)]):
        yield np.where(np.isin(everything, moving[list(flipped)]), -x, x)


def _remoteness(sample: Projection, x: Array, other: Array, phases: list[int]) -> tuple[int, int, float]:
    """Orders points by how far they are from the starts: first by their signs, then beside `other`."""
    start, is_linear = sample.problem.unknowns.start, sample.is_linear
    is_opposed = (x < 0) != (start < 0)
    is_opposed[phases] = False
    # Each unknown has one vote, whatever its units.
    mine, theirs = abs(x - start), abs(other - start)
    votes = np.nan_to_num((mine - theirs) / (mine + theirs))[~is_linear].sum()
    # Only a phase can trade an amplitude's sign. In an exchange, signs must not outvote places.
    return is_opposed[~is_linear].sum(), is_opposed[is_linear & (start != 0)].sum() * bool(phases), votes


def has_strayed(problem: Problem, x: Array) -> bool:
    """Whether a descent changed a sign, or took a periodic model far enough to reach an alias."""
    start = problem.unknowns.start
    strays = x * start < 0
    if any(node.op.name in PERIODIC for node in problem.model.chain.nodes):
        strays |= np.where(start == 0, abs(x) > math.pi, abs(np.log2(abs(x / start))) > 1)
    return bool(strays.any() and (strays & ~problem.is_linear).any())


def nearest_equivalent(sample: Projection, x: Array) -> Array:
    unknowns, lowest = sample.problem.unknowns, sample.tried(x[None]).rss[0]
    # Less than one standard error apart, or than rounding.
    as_good = lowest * (1 + 1 / max(len(sample.observed), 100)) + 1e-22
    for rate in _Waves(sample, x).gaps:
        if aliases := _aliases(sample, x, rate):
            found = sample.descended(unknowns.clipped(np.array(aliases)), _POLISHING_STEPS).best(1)
            x = found.x[0] if (found.rss <= as_good).any() else x
    phases = list(_Waves(sample, x).half_turns)
    for _ in range(_MOST_MOVES):
        trials = sample.tried(unknowns.clipped(np.array([x, *islice(_variants(sample, x), _MOST_VARIANTS)])))
        equals = [x, *trials.x[trials.rss <= as_good]]
        ranks = [_remoteness(sample, point, x, phases) for point in equals]
        if not (nearest := ranks.index(min(ranks))):
            break
        x = equals[nearest]
    return x
