"""Each loss as a sum of squares: of what, and with which slopes. So one solver serves them all."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from revdiff.data.rows import Array

LOSSES = ("squares", "poisson", "huber")


class Points(NamedTuple):
    """Rows of data, and how they count.

    With a `bend`, the loss is Huber's. With a `softness`, it is Poisson's deviance; and below `floor` times
    a count, that goes on as a parabola, so that a descent can start where the model is not positive.
    """

    columns: dict[str, Array]
    observed: Array
    sigmas: Array | None = None
    x_sigmas: Array | None = None
    bend: Array | float | None = None
    softness: float = 0.0
    floor: float = 0.0

    @property
    def is_plain(self) -> bool:
        return self.x_sigmas is None and self.bend is None and not self.softness

    def part(self, key: Any) -> Points:
        others: Any = [x[key] if isinstance(x, np.ndarray) else x for x in self[1:]]
        return Points({name: x[key] for name, x in self.columns.items()}, *others)


def huber(residuals: Array, bend: Array | float) -> tuple[Array, Array]:
    """The signed root of a loss that is r² up to the bend and straight beyond it, and its slope in r."""
    is_far = abs(residuals) > bend
    stretch = np.sqrt(2 * abs(residuals) / bend - 1, where=is_far, out=np.ones_like(residuals))
    return np.where(is_far, np.copysign(bend * stretch, residuals), residuals), 1 / stretch


def poisson(model: Array, counts: Array, softness: float, floor: float) -> tuple[Array, Array]:
    """The signed root of each row's deviance, and its slope in the model.

    Where the count is 0, the deviance is twice the model, and the best fit may have the model at 0 too. A
    wall there would stall the solver, so the deviance gains `softness`, and goes on below 0 as a parabola.
    """
    mean = np.maximum(model, floor * counts)
    excess = (mean - counts) / counts
    logarithm = np.where(excess > -0.5, np.log1p(excess), np.log(mean / counts))
    series = 1 - excess * (2 / 3 - excess * (1 / 2 - excess * (2 / 5 - excess / 3)))
    ratio = np.where(abs(excess) < 1e-3, series, 2 * (excess - logarithm) / excess / excess)
    at_zero = np.sqrt(2 * mean + softness)
    roots = np.where(counts > 0, excess * np.sqrt(counts * ratio), at_zero)
    slopes = np.where(counts > 0, np.sqrt(counts / ratio) / mean, 1 / at_zero)
    return roots + slopes * (model - mean), slopes
