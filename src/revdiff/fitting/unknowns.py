"""The parameters that a solver may move, as one vector with bounds."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from copy import copy
from typing import TypeAlias

import numpy as np

from revdiff.chain.op import Value
from revdiff.chain.shapes import cut_into
from revdiff.data.rows import Array
from revdiff.data.rowwise import element_names, wrt_names
from revdiff.errors import ArgumentError, LimitError, suggestion
from revdiff.formula import Formula, Wrt

# For a parameter's name, its lowest and highest value. None is no limit.
Bounds: TypeAlias = Mapping[str, tuple[float | None, float | None]]

MOST_UNKNOWNS = 2000  # The solvers hold a dense square matrix of this size.


def _start_between(low: float, high: float) -> float:
    """1, or else a place that is well inside, on the side nearer to 1."""
    if low < 1 < high:
        return 1.0
    middle = low / 2 + high / 2
    return min(2 * low, middle) if low >= 1 else max(high - (abs(high) / 2 or 1.0), middle)


class Unknowns:
    def __init__(self, formula: Formula, wrt: Wrt, bounds: Bounds | None, may_be_many: bool = False) -> None:
        """Without `wrt`, they are all the parameters that have a value, but for the ends of loops; and
        for named values, if there are free names to vary.
        """
        ends, guessed = formula.loop_ends(), formula.guessed
        held = ends | (formula.named if guessed else set())
        self.names = names = (
            [x for x in formula.point if x not in held] if wrt is None else wrt_names(formula, wrt)
        )
        for name in names:
            if name in ends:
                raise ArgumentError(f"'{name}' sets an end of a loop, so it stays whole and cannot be varied")
            if name not in formula.point:
                raise ArgumentError(f"to vary '{name}', give it a starting value, as in {name}=1")
        self._shapes = {name: np.shape(formula.point[name]) for name in names}
        self.sizes = [math.prod(shape) for shape in self._shapes.values()]
        if not sum(self.sizes):
            raise ArgumentError(
                "there is nothing to vary; give a parameter a starting value, as in f(…, a=1): …"
            )
        self.are_many = sum(self.sizes) > MOST_UNKNOWNS
        if self.are_many and not may_be_many:
            raise LimitError(
                f"there are {sum(self.sizes):,} unknowns, and the limit is {MOST_UNKNOWNS:,}; "
                "for more, pass revdiff.compile's sparse jacobian to scipy.optimize.least_squares"
            )
        self.labels = [label for name, shape in self._shapes.items() for label in element_names(name, shape)]
        self.start = self.vector([formula.point[name] for name in names])
        if not np.isfinite(self.start).all():
            raise ArgumentError(
                f"the start of '{self.labels[np.isfinite(self.start).argmin()]}' is not finite"
            )
        limits = self._limits({} if bounds is None else bounds)
        self.lower, self.upper = np.repeat(limits, self.sizes, axis=0).T
        # A start that nobody gave must not clash with the bounds.
        for position, label in enumerate(self.labels):
            if label in guessed:
                self.start[position] = _start_between(self.lower[position], self.upper[position])
        for label, x, low, high in zip(self.labels, self.start, self.lower, self.upper, strict=True):
            if not low <= x <= high:
                raise ArgumentError(f"{label} starts at {x:g}, outside its bounds {low:g}:{high:g}")

    def _limits(self, bounds: Bounds) -> list[tuple[float, float]]:
        if not isinstance(bounds, Mapping):
            raise ArgumentError("bounds maps names to (low, high), as in {'a': (0, None)}")
        limits = dict.fromkeys(self.names, (-math.inf, math.inf))
        for name, pair in bounds.items():
            if name not in limits:
                hint = suggestion(str(name), self.names)
                raise ArgumentError(f"there are bounds for '{name}', which is not being varied{hint}")
            try:
                low, high = pair
                low, high = (
                    -math.inf if low is None else float(low),
                    math.inf if high is None else float(high),
                )
            except (TypeError, ValueError):
                raise ArgumentError(f"the bounds of '{name}' must be (low, high), not {pair!r}") from None
            if not low < high:
                raise ArgumentError(f"the bounds of '{name}' must rise, and {low:g}:{high:g} do not")
            limits[name] = low, high
        return list(limits.values())

    def repeated(self, origins: np.ndarray) -> Unknowns:
        """A longer vector, for a solver only. Each element is like the one at its origin."""
        longer = copy(self)
        longer.start, longer.lower, longer.upper = (
            self.start[origins],
            self.lower[origins],
            self.upper[origins],
        )
        longer.labels = [self.labels[origin] for origin in origins]
        return longer

    @staticmethod
    def vector(values: Sequence[Value]) -> Array:
        return np.concatenate([np.ravel(value) for value in values])

    def point(self, vector: Array) -> dict[str, Value]:
        return dict(zip(self._shapes, cut_into(vector, self._shapes.values()), strict=True))

    def clipped(self, vector: Array) -> Array:
        return np.clip(vector, self.lower, self.upper)

    def is_at_bound(self, vector: Array) -> np.ndarray:
        return np.asarray((vector == self.lower) | (vector == self.upper))

    def at_bounds(self, vector: Array) -> list[str]:
        return [
            f"{label} is at its {'lower' if x == low else 'upper'} bound"
            for label, x, low, high in zip(self.labels, vector, self.lower, self.upper, strict=True)
            if x in (low, high)
        ]
