"""A function with its tangent and its derivative."""

from __future__ import annotations

from typing import Any

import numpy as np

from revdiff.data.rows import Array
from revdiff.data.rowwise import Rowwise, blame
from revdiff.errors import DomainError
from revdiff.formula import Formula
from revdiff.plots.picture import MOST_LISTED, SAMPLES, add_legend, add_title, broken_at_jumps, shortened


def _frame(axes: Any, curves: Array) -> None:
    """Fixes the vertical range, so that neither a pole nor the tangent flattens the curve."""
    if not (finite := curves[np.isfinite(curves)]).size:
        return
    low, high = np.percentile(finite, [8, 92])
    span, near = high - low, np.subtract(*np.percentile(finite, [99.7, 0.3]))
    has_pole = np.ptp(finite) > max(10 * span, 1.5 * near) and span > 1e-6 * near
    axes.set_ylim((low - span / 2, high + span / 2) if has_pole else axes.get_ylim())


def _colour(index: int) -> str:
    """Those that the legend leaves out are pale, and do not repeat a colour that it names."""
    return f"C{index}" if index < MOST_LISTED else "0.8"


def draw_function(figure: Any, formula: Formula, name: str, low: float, high: float) -> list[str]:
    """The function with its tangent, above its derivative. Gives notes on what could not be drawn."""
    function, x = Rowwise(formula, [name], [name], work=SAMPLES), np.linspace(low, high, SAMPLES)
    curves = function({name: x})
    if not np.isfinite(curves[:, 0]).any():
        cause = blame(formula, {name: float(x[SAMPLES // 2])}, [])
        raise DomainError(f"there is nothing to draw in this range: {cause.message}", cause.span)
    panels = figure.subplots(2, sharex=True, height_ratios=[3, 2])
    for order, axes in enumerate(panels):
        for index, (output, curve) in enumerate(zip(function.outputs, curves[:, order], strict=True)):
            axes.plot(*broken_at_jumps(x, curve), color=_colour(index), label=output)
        axes.set_ylabel(f"d{formula.name}/d{name}" if order else formula.name)
        _frame(axes, curves[:, order])
    panels[1].set(xlabel=name, xlim=(low, high))
    add_title(figure, formula.definition.span)

    notes = []
    if (at := formula.point.get(name)) is None or not low <= at <= high:
        notes.append(f"there is no tangent, since {name} has no value in the range")
    else:
        for index, (value, slope) in enumerate(function({name: np.array([at])})[:, :, 0]):
            if not np.isfinite([value, slope]).all():
                notes.append(f"there is no tangent, since {blame(formula, {}, [name]).message}")
                continue
            colour = _colour(index if len(curves) > 1 else 1)
            label: str | None = f"tangent at {name} = {at:.4g}: slope {slope + 0.0:.4g}"
            label = label if len(curves) <= MOST_LISTED // 2 else None
            panels[0].plot(x, value + slope * (x - at), "--", color=colour, linewidth=1.2, label=label)
            panels[0].plot(at, value, "o", color=colour)
            panels[1].plot(at, slope, "o", color=colour)
    lines = [line for line in panels[0].lines if not line.get_label().startswith("_child")]
    labels = shortened([line.get_label() for line in lines])
    marks = lines if len(labels) == len(lines) else [*lines[:MOST_LISTED], *panels[0].plot([], [], " ")]
    add_legend(panels[0], list(zip(marks, labels, strict=True)))
    return notes
