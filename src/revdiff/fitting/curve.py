"""A model as a fit sees it, whatever the rows: its unknowns, its predictors, and its weighted residuals."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from revdiff.chain.op import Value
from revdiff.data.rows import Array
from revdiff.data.rowwise import Rowwise
from revdiff.errors import FormulaError
from revdiff.fitting.losses import Points, huber, poisson
from revdiff.fitting.roles import linear_unknowns, terms
from revdiff.fitting.unknowns import Unknowns
from revdiff.formula import Formula

_TYPICAL_EVALUATIONS = 20
_MOST_SHIFTS = 60


class Curve:
    """`rows` is about how many it will be fitted to."""

    def __init__(self, formula: Formula, unknowns: Unknowns, rows: int) -> None:
        self.formula, self.unknowns, self._work = formula, unknowns, rows * _TYPICAL_EVALUATIONS
        self.predictors = [name for name in formula.parameters if name not in formula.point]
        self.has_starts = not formula.guessed >= set(unknowns.names)  # Whether the user gave any.
        self.model = Rowwise(formula, self.predictors, unknowns.names, self._work)
        if self.model.outputs != [formula.name]:
            raise FormulaError("a model gives one number for each row", formula.definition.span)

    @cached_property
    def is_linear(self) -> NDArray[np.bool_]:
        """The unknowns that enter the model linearly."""
        linear = set(linear_unknowns(self.model.chain, self.model.varied_nodes))
        return np.array([node in linear for node in self.model.varied_nodes])

    @cached_property
    def terms(self) -> dict[int, list[int]]:
        """By position among the unknowns: each amplitude, and the unknowns of the shape that it scales."""
        return terms(self.model.chain, self.model.varied_nodes, self.is_linear.tolist())

    def weighed(self, points: Points, x: Sequence[Value], space: Array) -> Array:
        """The residuals' partials, and below them the residuals. `space` has one row more than those."""
        if points.x_sigmas is not None:
            points = self.nearest(points, x)
        self.model.into(space[:-1], points.columns, x)
        if points.softness:
            space[-1], slopes = poisson(space[0], points.observed, points.softness, points.floor)
            space[1:-1] *= slopes
            return space[1:]
        np.subtract(space[0], points.observed, out=space[-1])
        if points.sigmas is not None:
            space[1:] /= points.sigmas
        if points.bend is not None:
            space[-1], slopes = huber(space[-1], points.bend)
            space[1:-1] *= slopes
        return space[1:]

    @cached_property
    def _in_the_predictor(self) -> Rowwise:
        names = [*self.unknowns.names, *self.predictors]
        return Rowwise(self.formula, self.predictors, self.predictors, 5 * self._work, given=names)

    def along(self, places: Array, x: Sequence[Value]) -> Array:
        """The value, and its slope in the one predictor."""
        out = np.empty((2, *places.shape))
        self._in_the_predictor.into(out, {self.predictors[0]: places}, [*x, places])
        return out

    def nearest(self, points: Points, x: Sequence[Value]) -> Points:
        """Moves each row to the place on the curve that is nearest to it, in units of its two errors.

        Its error in y becomes that across the tangent there. The residual is then the row's distance from
        the curve, and has that distance's partials, since the place is at a minimum.
        """
        assert points.sigmas is not None and points.x_sigmas is not None
        ((name, places),), errors, x_errors = points.columns.items(), points.sigmas, points.x_sigmas
        shifts, share, here = np.zeros(places.shape), np.ones(places.shape), self.along(places, x)
        distances = abs(here[0] - points.observed) / errors  # `shifts` are in units of the errors in x.
        for _ in range(_MOST_SHIFTS):
            slopes, gaps = here[1] * x_errors / errors, (here[0] - points.observed) / errors
            steps = share * np.nan_to_num(-(slopes * gaps + shifts) / (1 + slopes * slopes))
            if (abs(steps) <= 1e-12 * distances / np.hypot(1, slopes) + 1e-15).all():
                break
            there = self.along(places + (shifts + steps) * x_errors, x)
            further = np.hypot((there[0] - points.observed) / errors, shifts + steps)
            new_slopes = there[1] * x_errors / errors
            left = new_slopes * (there[0] - points.observed) / errors + shifts + steps
            # Near its minimum the distance is flat, and only its slope can show progress.
            is_level = (further < distances * (1 + 1e-9)) & (abs(left) < abs(slopes * gaps + shifts))
            is_nearer = ((further < distances * (1 - 1e-9)) | is_level) & np.isfinite(new_slopes)
            # The secant corrects for the curvature, which the tangent leaves out.
            ratio = np.nan_to_num(1 / (1 - left / (slopes * gaps + shifts)), nan=1.0)
            share = np.where(is_nearer, np.clip(share * np.where(ratio > 0, ratio, 2), 1e-3, 8), share / 4)
            shifts, here = np.where(is_nearer, shifts + steps, shifts), np.where(is_nearer, there, here)
            distances = np.where(is_nearer, further, distances)
        moves = shifts * x_errors
        return points._replace(
            columns={name: places + moves},
            observed=points.observed + here[1] * moves,
            sigmas=np.hypot(errors, here[1] * x_errors),
            x_sigmas=None,
        )
