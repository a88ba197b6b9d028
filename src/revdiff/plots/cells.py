"""Many groups, with a cell each. All are in one pair of axes: a hundred take seconds to lay out."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.collections import LineCollection, PolyCollection

from revdiff.data.rows import Array
from revdiff.fitting.outcome import Fit
from revdiff.plots.picture import broken_at_jumps
from revdiff.plots.views import MANY_ROWS, View, heading

CELL_SAMPLES = 121
_INCHES, _MOST_INCHES = 1.15, 40
_CORNER, _SIZE = np.array([0.07, 0.08]), np.array([0.86, 0.62])  # Of the drawing, within its cell.


def _in_cell(view: View, span: Sequence[float], least: float) -> list[Array]:
    """The data, the curve and the band's two edges, as points in a square of side 1."""

    def stretched(x: Any, y: Any) -> Array:
        return np.column_stack([np.arcsinh(2 * np.asarray(x) / least) if least else x, y])

    observed = view.member.problem.observed
    low, high = stretched(span, [observed.min(), observed.max()])
    lines = [(view.x, observed), broken_at_jumps(view.grid, view.curve)]
    lines += [(view.grid, edge) for edge in view.limits("confidence")]
    shares = ((stretched(*line) - low) / np.where(high > low, high - low, 1) for line in lines)
    return [_CORNER + _SIZE * np.clip(x, -0.12, 1.12) for x in shares]


def draw_cells(figure: Any, fits: Sequence[Fit], views: Sequence[View], least: float, x_label: str) -> Any:
    """It gives the axes."""
    width = math.ceil(math.sqrt(1.5 * len(fits)))  # Twelve for a plate of 96, and 24 for one of 384.
    height, inches = math.ceil(len(fits) / width), min(max(_INCHES, 8 / width), _MOST_INCHES / width)
    figure.set_size_inches(width * inches + 0.4, height * inches + 0.8)
    axes, by_group = figure.subplots(), {view.fit.group: view for view in views}
    axes.set(xlim=(0, width), ylim=(-height, 0), xticks=[], yticks=[], frame_on=False)
    axes.vlines(range(width + 1), -height, 0, color="0.8", linewidth=0.6, clip_on=False)
    axes.hlines(range(-height, 1), 0, width, color="0.8", linewidth=0.6, clip_on=False)
    span = min(view.grid[0] for view in views), max(view.grid[-1] for view in views)
    is_common, size = len(views[0].member.problem.predictors) < 2, 6.5 * min(1.3, inches / _INCHES)
    dots, curves, bands = [], [], []
    for number, fit in enumerate(fits):
        left, bottom, lines = number % width, -1 - number // width, [heading(fit, 18 if fit.converged else 6)]
        if view := by_group.get(fit.group):
            lines.append("{:.3g} to {:.3g}".format(*np.sort(view.member.problem.observed)[[0, -1]]))
            parts = _in_cell(view, span if is_common else view.grid.tolist(), least)
            data, curve, lower, upper = (part + np.array([left, bottom]) for part in parts)
            dots.append(data)
            curves.append(curve)
            bands.append(np.vstack([lower, upper[::-1]]))
        colour = "black" if fit.converged else "C3"
        axes.text(
            left + 0.04, bottom + 0.96, "\n".join(lines), color=colour, size=size, va="top", in_layout=False
        )
    bands = [band for band in bands if np.isfinite(band).all()]
    axes.add_collection(PolyCollection(bands, color="C1", alpha=0.25, linewidth=0))
    axes.add_collection(LineCollection(curves, color="C1", linewidth=1))
    points = np.vstack(dots)
    axes.plot(*points.T, "o", color="C0", markersize=2, rasterized=len(points) > 5 * MANY_ROWS)
    extent = f", from {span[0]:.4g} to {span[1]:.4g} in each cell" + " on a log scale" * bool(least)
    axes.set_xlabel(x_label + extent * is_common)
    return axes
