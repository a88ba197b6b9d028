"""Random values for a model's unknowns, at the scales where the data can feel them.

An unknown matters where it balances what it is added to, or brings a function's argument near 1: in
exp(-(x - m)^2/s^2), m is one of the x, and s is as large as x - m. So a guess picks a row, follows the
chain down from such a place to the unknown, and undoes each operation on the way. No units are assumed.
"""

from __future__ import annotations

import math
from collections.abc import Collection

import numpy as np

from revdiff.chain.nodes import Node, forward_pass
from revdiff.chain.op import Value
from revdiff.data.rows import Array
from revdiff.fitting.projection import CALL_OVERHEAD, Projection, cost_of
from revdiff.fitting.roles import PERIODIC, PRODUCTS, SUMS, unknowns_below
from revdiff.interpret.arrays import ARRAYS

_BALANCES = {
    "add",
    "sub",
    "maximum",
    "minimum",
    "hypot",
    "atan2",
    "less",
    "less_equal",
    "greater",
    "greater_equal",
}
_ROOTS = {"sqrt": 2.0, "cbrt": 3.0}
_SAME_SIZE = {*SUMS, "abs", "relu", "where"}
_ROWS_SEEN = 6  # By each guess: enough to judge how far a value ranges.
_MOST_HALF_TURNS = 2000
_SHARE_NEAR_START = 0.1


class Guesses:
    def __init__(self, sample: Projection, random: np.random.Generator) -> None:
        self._sample, self._random = sample, random
        self._model, self._unknowns = sample.problem.model, sample.problem.unknowns
        self._chain = sample.chain
        self._varied = [sample.chain.parameters[position] for position in self._model.varied_positions]
        self._below = unknowns_below(self._chain, self._varied)
        self._uses: dict[Node, list[tuple[Node, int]]] = {node: [] for node in self._chain.nodes}
        for node in self._chain.nodes:
            for side, arg in enumerate(node.args):
                self._uses[arg].append((node, side))

    def redrawn(self, x: Array, positions: Collection[int]) -> Array:
        """The trials `x`, with fresh guesses at these positions."""
        x, pending = x.copy(), set(positions)
        linear = set(np.flatnonzero(self._sample.is_linear).tolist())
        while pending:
            # The unknown that needs the fewest assumptions about the others goes first.
            paths = {i: self._path(self._varied[i], pending | linear) for i in sorted(pending)}
            position = min(paths, key=lambda i: paths[i][0] + self._random.random())
            rows = self._random.integers(len(self._sample.observed), size=(_ROWS_SEEN, len(x)))
            columns = {name: column[rows] for name, column in self._sample.columns.items()}
            values = forward_pass(self._chain, ARRAYS, self._model.inputs(columns, list(x.T)))
            self._sample.work += 3 * cost_of(self._chain) * (rows.size + CALL_OVERHEAD)
            wanted = self._sample.observed[rows[0]]
            for node, side, other in reversed(paths[position][1]):
                known = None if other is None else np.broadcast_to(values[other.number], rows.shape)
                wanted = self._argument(node, side, known, wanted)
            x[:, position] = self._allowed(position, wanted)
            pending.remove(position)
        return x

    def _path(self, node: Node, unsettled: set[int]) -> tuple[int, list[tuple[Node, int, Node | None]]]:
        """From an unknown up to a place that sets its scale, and how many assumptions that takes.

        Each step is a node, the side by which the path enters it, and the other side if that is settled.
        """
        assumptions, steps = 0, []
        while uses := self._uses[node]:
            node, side = uses[self._random.integers(len(uses))]
            name, other = node.op.name, node.args[1 - side] if len(node.args) == 2 else None
            if other is not None and (
                self._is_phase(node) or not unsettled.isdisjoint(self._below[other.number])
            ):
                other = None
            steps.append((node, side, node.args[0] if name == "solution" and side else other))
            if name in _BALANCES and other is not None:
                break
            if name in _BALANCES or name in PRODUCTS or (name == "pow" and side == 0):
                assumptions += other is None
            elif name not in _SAME_SIZE and name not in _ROOTS:
                break
        return assumptions, steps

    def _is_phase(self, node: Node) -> bool:
        """In cos(w*t + phi), the size of phi says nothing about w."""
        return node.op.name in SUMS and any(user.op.name in PERIODIC for user, _ in self._uses[node])

    def _argument(self, node: Node, side: int, other: Array | None, result: Array) -> Array:
        """A value for one argument that gives about this result, or else that makes the argument matter."""
        name, count = node.op.name, len(result)
        if name in _BALANCES and other is not None:
            cancels = -other[0] if name == "add" else other[0]
            return self._either(
                cancels, self._size(other) * self._near_one(count), 0.7 if name != "add" else 0.3
            )
        if name == "mul" and other is not None:
            return result / self._size(other)
        if name == "div" and other is not None:
            return result / self._size(1 / other) if side == 0 else self._size(other) / result
        if name == "solution" and other is not None:  # A rate, a time or an amount, or a mix of them.
            of_time, of_value = (
                self._random.choice([-1, -1, 0, 1], count),
                self._random.choice([-1, 0, 0, 1], count),
            )
            return np.asarray(
                abs(self._size(other)) ** of_time * abs(result) ** of_value * self._near_one(count)
            )
        if name in _ROOTS or (name == "pow" and side == 0):
            power = _ROOTS.get(name) or (1.0 if other is None else 1 / other[0])
            return np.copysign(abs(result) ** power, result)
        if name in PERIODIC:  # Up to the fastest wave that the rows could show.
            half_turns = min(self._sample.problem.rows.size, _MOST_HALF_TURNS)
            return np.exp(self._random.uniform(0, math.log(math.pi * half_turns), count))
        if name in _BALANCES or name in _SAME_SIZE:
            return -result if name == "neg" or (name, side) == ("sub", 1) else result
        return self._near_one(count)

    def _either(self, one: Value, other: Array, chance: float = 0.5) -> Array:
        return np.where(self._random.random(len(other)) < chance, one, other)

    def _size(self, values: Array) -> Array:
        """The value on one row, or its range over the rows: years near 2000 may span only ten."""
        extent = np.ptp(values, axis=0)
        return self._either(values[0], np.where(extent > 0, extent, values[0]))

    def _near_one(self, count: int) -> Array:
        return self._either(-1.0, np.ones(count)) * 10 ** self._random.normal(0, 0.6, count)

    def _allowed(self, position: int, wanted: Array) -> Array:
        """Within the bounds, and leaning to the start's sign. A few guesses stay near the start."""
        unknowns = self._unknowns
        start, low, high = unknowns.start[position], unknowns.lower[position], unknowns.upper[position]
        near = (start or 1.0) * abs(self._near_one(len(wanted)))
        guess = self._either(np.copysign(wanted, start), np.where(np.isfinite(wanted), wanted, near))
        guess = self._either(near, guess, _SHARE_NEAR_START)
        mirrored = np.where(guess < low, 2 * low - guess, np.where(guess > high, 2 * high - guess, guess))
        anywhere = self._random.uniform(low, high, len(guess)) if math.isfinite(high - low) else start
        return np.where((low <= mirrored) & (mirrored <= high) & np.isfinite(mirrored), mirrored, anywhere)
