"""Pictures of a function and of a fit. Every label is plain text, never TeX."""

from __future__ import annotations

import logging
import os
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import numpy as np

from revdiff.data.rows import Array
from revdiff.data.rowwise import Rowwise, blame
from revdiff.errors import ArgumentError, DomainError
from revdiff.files import whole_file
from revdiff.formula import Formula
from revdiff.writers.printable import printable_lines

if TYPE_CHECKING:
    from revdiff.fitting.fit import Fit
    from revdiff.fitting.fit_problem import Problem

_FORMATS = ("png", "svg", "pdf", "jpg", "jpeg", "eps")
_SAMPLES = 2001
_MANY_ROWS = 2000
_MOST_LISTED = 8
_STYLE = {
    "text.parse_math": False,
    "text.usetex": False,
    "axes.grid": True,
    "grid.alpha": 0.25,
    "axes.spines.top": False,
    "axes.spines.right": False,
}


@contextmanager
def picture(path: str, inputs: Iterable[str]) -> Iterator[Any]:
    """A figure, which is saved to `path` if the block ends well."""
    kind = os.path.splitext(path)[1][1:].lower()
    if kind not in _FORMATS:
        raise ArgumentError(
            f"cannot tell what kind of picture {path} is; end its name with .png, .svg or .pdf"
        )
    logging.getLogger("matplotlib").setLevel(logging.ERROR)  # It warns of a home that it cannot write to.
    from matplotlib import rc_context
    from matplotlib.figure import Figure
    from matplotlib.text import Text

    with whole_file(path, inputs) as draft, rc_context(_STYLE), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Such as for a letter that the font lacks.
        figure = Figure(figsize=(7.5, 6), dpi=130, layout="constrained")
        yield figure
        for label in figure.findobj(Text):
            label.set_text("\n".join(printable_lines(label.get_text())))
        try:
            figure.savefig(draft, format=kind)
        except (OverflowError, ValueError):
            raise DomainError("these numbers are too large to draw; scale them down") from None


def _broken_at_jumps(x: Array, y: Array) -> tuple[Array, Array]:
    """With a gap at each pole or jump, where a line would suggest values that the function never takes."""
    y = np.where(np.isfinite(y), y, np.nan)
    steps = np.pad(np.diff(y), 1)
    before, step, after = steps[:-2], steps[1:-1], steps[2:]
    is_jump = abs(step) > 20 * np.maximum(abs(before), abs(after))
    is_pole = (step * before < 0) & (step * after < 0) & (abs(step) > np.maximum(abs(before), abs(after)))
    is_visible = abs(step) > 0.02 * np.subtract(*np.nanpercentile(y, [95, 5]))
    gaps = np.flatnonzero((is_jump | is_pole) & is_visible) + 1
    return np.insert(x, gaps, x[gaps]), np.insert(y, gaps, np.nan)


def _frame(axes: Any, curves: Array) -> None:
    """Fixes the vertical range, so that neither a pole nor the tangent flattens the curve."""
    if not (finite := curves[np.isfinite(curves)]).size:
        return
    low, high = np.percentile(finite, [8, 92])
    span, near = high - low, np.subtract(*np.percentile(finite, [99.7, 0.3]))
    has_pole = np.ptp(finite) > max(10 * span, 1.5 * near) and span > 1e-6 * near
    axes.set_ylim((low - span / 2, high + span / 2) if has_pole else axes.get_ylim())


def _legend(axes: Any) -> None:
    # Given explicitly, since matplotlib leaves out a label that starts with an underscore.
    lines = [line for line in axes.lines if not line.get_label().startswith("_child")][:_MOST_LISTED]
    legend = axes.legend(lines, ["-"] * len(lines), fontsize="small")
    for text, line in zip(legend.get_texts(), lines, strict=True):
        text.set_text(line.get_label())


def draw_function(figure: Any, formula: Formula, name: str, low: float, high: float) -> list[str]:
    """The function with its tangent, above its derivative. Gives notes on what could not be drawn."""
    function, x = Rowwise(formula, [name], [name], work=_SAMPLES), np.linspace(low, high, _SAMPLES)
    curves = function({name: x})
    if not np.isfinite(curves[:, 0]).any():
        cause = blame(formula, {name: float(x[_SAMPLES // 2])}, [])
        raise DomainError(f"there is nothing to draw in this range: {cause.message}", cause.span)
    panels = figure.subplots(2, sharex=True, height_ratios=[3, 2])
    for order, axes in enumerate(panels):
        for output, curve in zip(function.outputs, curves[:, order], strict=True):
            axes.plot(*_broken_at_jumps(x, curve), label=f"d{output}/d{name}" if order else output)
        axes.set_ylabel(f"d{formula.name}/d{name}" if order else formula.name)
        _frame(axes, curves[:, order])
    panels[1].set(xlabel=name, xlim=(low, high))
    source, start, _ = formula.definition.span
    title = " ".join(source.text[start:].split())
    figure.suptitle(title if len(title) <= 80 else title[:79] + "…", fontsize="medium")

    notes = []
    if (at := formula.point.get(name)) is None or not low <= at <= high:
        notes.append(f"there is no tangent, since {name} has no value in the range")
    else:
        for index, (value, slope) in enumerate(function({name: np.array([at])})[:, :, 0]):
            if not np.isfinite([value, slope]).all():
                notes.append(f"there is no tangent, since {blame(formula, {}, [name]).message}")
                continue
            colour = f"C{index if len(curves) > 1 else 1}"
            label = f"tangent at {name} = {at:.4g}: slope {slope + 0.0:.4g}"
            panels[0].plot(x, value + slope * (x - at), "--", color=colour, linewidth=1.2, label=label)
            panels[0].plot(at, value, "o", color=colour)
            panels[1].plot(at, slope, "o", color=colour)
    _legend(panels[0])
    return notes


def _spanning(axes: Any, x: Array) -> Array:
    """Where to sample a curve. Data that crowds into the lowest decades, as doses do, gets a log axis."""
    if not x.size:
        raise DomainError("there is no finite value to draw")
    low, high = x[x > 0].min(initial=np.inf), x.max()
    if x.min() < 0 or not (high >= 1000 * low and np.median(x) < high / 20):
        return np.linspace(x.min(), high, _SAMPLES)
    grid = np.geomspace(low, high, _SAMPLES)
    if x.min() == 0:
        axes.set_xscale("symlog", linthresh=low)
        axes.set_xlim(-low / 4, 2 * high)
        grid = np.concatenate([np.linspace(0, low, _SAMPLES // 10, endpoint=False), grid])
    else:
        axes.set_xscale("log")
    axes.xaxis.set_major_formatter("{x:g}")  # The usual labels for powers of ten are TeX.
    return grid


def draw_fit(figure: Any, problem: Problem, fit: Fit) -> None:
    """The data and the curve, above the residuals. With several predictors, x is the model's value."""
    from revdiff.fitting.fit import digits_for  # Here, so that `plot` does not load SciPy.

    top, bottom = figure.subplots(2, sharex=True, height_ratios=[3, 1])
    if len(problem.predictors) == 1:
        (name,) = problem.predictors
        x, x_label = problem.rows.columns[name], problem.titles[name]
        grid = _spanning(bottom, x[np.isfinite(x)])
        curve = problem.model({name: grid}, fit.params)[0, 0]
    elif problem.predictors:
        x, x_label = problem.observed - fit.residuals, "fitted value"
        grid = curve = np.linspace(x.min(), x.max(), 2)
    else:
        x, x_label = problem.rows.numbers.astype(float), "row"
        grid, curve = x[[0, -1]], np.full(2, problem.observed[0] - fit.residuals[0])
    is_crowded = fit.rows > _MANY_ROWS
    dots = {"marker": "o", "linestyle": "", "markersize": 1 if is_crowded else 4, "rasterized": is_crowded}
    if problem.sigmas is not None and not is_crowded:
        top.errorbar(x, problem.observed, problem.sigmas, fmt="none", color="C0", linewidth=0.8)
    top.plot(x, problem.observed, color="C0", label="data", **dots)
    values, errors = (problem.unknowns.vector(list(part.values())) for part in (fit.params, fit.stderr))
    lines = [
        f"{name} = {v:.{digits_for(v, e, 5)}g} ± {e:.2g}"
        for name, v, e in zip(fit.labels, values, errors, strict=True)
    ]
    heading = "fit" if fit.converged else "fit (not converged)"
    top.plot(*_broken_at_jumps(grid, curve), color="C1", label="\n".join([heading, *lines[:_MOST_LISTED]]))
    top.set_ylabel(problem.titles.get(problem.response.label, problem.response.label))
    _legend(top)
    bottom.axhline(0, color="C1", linewidth=1)
    bottom.plot(x, fit.residuals if problem.sigmas is None else fit.residuals / problem.sigmas, **dots)
    bottom.set(xlabel=x_label, ylabel="residual" if problem.sigmas is None else "residual / sigma")
