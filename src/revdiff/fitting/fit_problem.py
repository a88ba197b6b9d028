"""A model with the rows that it is to fit. It gives residuals and slopes."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from revdiff.data.rows import Array, Rows
from revdiff.data.rowwise import blame
from revdiff.errors import DomainError
from revdiff.fitting.curve import Curve
from revdiff.fitting.losses import Points
from revdiff.fitting.triangle import by_products, by_reflections

_NUMBERS_AT_ONCE = 2**17  # They stay in the cache from the model to the factorization.
_ROUNDING = 4e-15  # Of a model's value, relative to the data.
_SOLVED = 1e-3  # The usual error of an equation's solution, as a part of its tolerance.
_MANY_ROWS = 20_000


class Problem:
    """`observed` is the response on the `rows` that are used, and `sigmas` its errors or None."""

    def __init__(self, curve: Curve, rows: Rows, points: Points) -> None:
        self.curve, self.rows, self.points = curve, rows, points
        self.observed, self.sigmas = points.observed, points.sigmas
        self.model, self.unknowns, self.predictors = curve.model, curve.unknowns, curve.predictors
        self._is_quick = rows.size > _MANY_ROWS

    def changed(self, **changes: Any) -> Problem:
        """With other weights, or another loss."""
        return Problem(self.curve, self.rows, self.points._replace(**changes))

    @property
    def is_linear(self) -> NDArray[np.bool_]:
        return self.curve.is_linear

    @property
    def terms(self) -> dict[int, list[int]]:
        return self.curve.terms

    @cached_property
    def noise(self) -> float:
        """The length that the residuals have by rounding alone, or by the errors of equations."""
        weighted = self.observed if self.sigmas is None else self.observed / self.sigmas
        unit = abs(weighted).max() or 1.0
        length = float(unit * np.linalg.norm(weighted / unit))
        return max(max(_ROUNDING, _SOLVED * self.model.tolerance) * length, sys.float_info.min)

    def sample(self, most: int) -> NDArray[np.int64]:
        """The positions of up to `most` rows: one at random from each stretch, so no wave hides between."""
        if self.rows.size <= most:
            return np.arange(self.rows.size)
        edges = np.arange(most + 1) * self.rows.size // most
        chosen = np.random.default_rng(0).integers(edges[:-1], edges[1:])
        if self._undefined_row is None:
            return chosen
        # The rows at the ends are the first to leave the domain.
        columns = [self.rows.columns[name] for name in self.predictors]
        return np.union1d(chosen, [self._undefined_row, *map(np.argmin, columns), *map(np.argmax, columns)])

    def blocks(self, x: Array) -> Iterator[Array]:
        """For some rows at a time, the residuals' partials and below them the residuals.

        Each block overwrites the one before, so that the Jacobian is never whole in memory.
        """
        height, values = len(x) + 2, x.tolist()
        length = min(max(1024, _NUMBERS_AT_ONCE // height // 64 * 64), self.rows.size)
        space = np.empty(height * length)
        for start in range(0, self.rows.size, length):
            points = self.points.part(slice(start, start + length))
            block = space[: height * len(points.observed)].reshape(height, -1)
            yield self.curve.weighed(points, values, block)

    def triangle(self, x: Array) -> Array:
        """Of [J r]: the quick way on many rows, until that first proves unsafe."""
        if self._is_quick and (factor := by_products(self.blocks(x))) is not None:
            return factor
        factor = by_reflections(self.blocks(x))
        self._is_quick = self._is_quick and not np.isfinite(factor).all()
        return factor

    def weighted_residuals(self, x: Array) -> Array:
        return np.concatenate([-block[-1] for block in self.blocks(x)])

    def residuals(self, x: Array) -> Array:
        """The data less the model."""
        return Problem(self.curve, self.rows, Points(self.points.columns, self.observed)).weighted_residuals(
            x
        )

    @cached_property
    def _undefined_row(self) -> int | None:
        """The first on which the model or a partial is not finite at the start."""
        is_finite = np.concatenate(
            [np.isfinite(block).all(axis=0) for block in self.blocks(self.unknowns.start)]
        )
        return None if is_finite.all() else int(is_finite.argmin())

    def bad_start(self) -> DomainError:
        """The error for a start at which the model or a partial is not finite."""
        if (index := self._undefined_row) is None:
            return DomainError("the residuals overflow at the start; give starting values nearer the data")
        cells = {name: self.rows.cells(index)[name] for name in self.predictors}
        cause = blame(self.curve.formula, cells, self.unknowns.names)
        shown = ", ".join(f"{name} = {value:g}" for name, value in cells.items())
        return DomainError(
            f"{self.rows.place(index)}{f' ({shown})' * bool(shown)}: at the start, {cause.message}; "
            "change the starting values, or leave such rows out with --where",
            cause.span,
        )
