"""Fits: the data with each curve and its band, above the residuals."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from revdiff.errors import DomainError
from revdiff.fitting.fit import Fitted
from revdiff.fitting.outcome import digits_for
from revdiff.fitting.request import USUAL_LEVEL, Request
from revdiff.plots.cells import CELL_SAMPLES, draw_cells
from revdiff.plots.picture import MOST_LISTED, SAMPLES, add_legend, add_title, broken_at_jumps, shortened
from revdiff.plots.views import MANY_ROWS, View, heading, least_on_log_axis, view_of

_LONGEST_LABEL = 30
Entry = tuple[Any, str]


def _words(axes: Any, text: str) -> Entry:
    """A legend's entry with no mark."""
    return axes.plot([], [], " ")[0], text


def _draw_group(top: Any, bottom: Any, view: View, colours: Sequence[str], is_crowded: bool) -> list[Any]:
    """It gives the marks of the data and of the curve."""
    points, (scatter, name) = view.member.problem.points, view.member.scatter()
    dots = {"color": colours[0], "markersize": 1 if is_crowded else 4, "rasterized": is_crowded}
    if points.sigmas is not None and not (is_crowded or points.softness):
        errors = points.sigmas, points.x_sigmas
        top.errorbar(view.x, points.observed, *errors, fmt="none", color=colours[0], linewidth=0.8)
    bottom.plot(view.x, scatter, "o", **dots)
    bottom.set_ylabel(name)
    marks = top.plot(view.x, points.observed, "o", **dots)
    return [*marks, *top.plot(*broken_at_jumps(view.grid, view.curve), color=colours[1])]


def _draw_band(axes: Any, view: View, colour: str) -> Any:
    axes.set_ylim(axes.get_ylim())  # A wide band must not flatten the data.
    return axes.fill_between(view.grid, *view.limits("confidence"), color=colour, alpha=0.22, linewidth=0)


def _draw_one(top: Any, bottom: Any, view: View, level: float) -> None:
    fit, problem = view.fit, view.member.problem
    data, curve = _draw_group(top, bottom, view, ("C0", "C1"), fit.rows > MANY_ROWS)
    name = "data = fitted value" + " (not converged)" * (not fit.converged)
    entries = [(data, "data"), (curve, name if problem.predictors[1:] else heading(fit, _LONGEST_LABEL))]
    if np.isfinite(limits := view.limits("prediction")).any():
        band, (low, high) = _draw_band(top, view, "C1"), top.get_ylim()
        dashes = top.plot(view.grid, np.transpose(limits), ":", color="C1", linewidth=1)
        entries += [(band, f"{level:g}% confidence"), (dashes[0], f"{level:g}% prediction")]
        room, least, most = 0.3 * (high - low), np.nanmin(limits), np.nanmax(limits)
        top.set_ylim(np.clip(least, low - room, low), np.clip(most, high, high + room))
    values, errors = (problem.unknowns.vector(list(part.values())) for part in (fit.params, fit.stderr))
    lines = [
        f"{label} = {v:.{digits_for(v, e, 5)}g} ± {e:.2g}"
        for label, v, e in zip(fit.labels, values, errors, strict=True)
    ]
    add_legend(top, [*entries, _words(top, "\n".join(shortened(lines)))])


def _draw_several(top: Any, bottom: Any, fitted: Fitted, views: Sequence[View], level: float) -> None:
    is_crowded, entries = sum(view.fit.rows for view in views) > MANY_ROWS, list[Entry]()
    for number, view in enumerate(views):
        marks = _draw_group(top, bottom, view, [f"C{number}"] * 2, is_crowded)
        entries.append((tuple(marks), heading(view.fit, _LONGEST_LABEL)))
    for number, view in enumerate(views):
        _draw_band(top, view, f"C{number}")
    entries += [_words(top, heading(fit, _LONGEST_LABEL)) for fit in fitted.fits if fit.error]
    title = f"with {level:g}% bands" if any(view.band for view in views) else None
    beside = {"loc": "upper left", "bbox_to_anchor": (1, 1)} if len(entries) > 4 else {}
    add_legend(top, entries, title=title, title_fontsize="small", **beside)


def _make_logarithmic(axes: Any, views: Sequence[View], least: float) -> None:
    if min(view.grid[0] for view in views) == 0:
        axes.set_xscale("symlog", linthresh=least)
        axes.set_xlim(-least / 4, 2 * max(view.grid[-1] for view in views))
    else:
        axes.set_xscale("log")
    axes.xaxis.set_major_formatter("{x:g}")  # The usual labels for powers of ten are TeX.


@np.errstate(all="ignore")
def draw_fits(figure: Any, fitted: Fitted, request: Request) -> None:
    dataset, level = fitted.dataset, request.ci or USUAL_LEVEL
    predictors, has_cells = dataset.curve.predictors, len(fitted.fits) > MOST_LISTED
    pairs = [(fit, member) for fit, member in zip(fitted.fits, fitted.members, strict=True) if member]
    if not pairs:
        raise DomainError(
            f"there is nothing to draw, as every group failed; the first: {fitted.fits[0].error}"
        )
    least = 0.0
    if len(predictors) == 1:
        x = np.concatenate([member.problem.rows.columns[predictors[0]] for _, member in pairs])
        is_negative = any(
            (fit.predictions.point[predictors[0]] < 0).any() for fit, _ in pairs if fit.predictions
        )
        least = 0.0 if is_negative else least_on_log_axis(x[np.isfinite(x)])
    views = [view_of(*pair, level, least, CELL_SAMPLES if has_cells else SAMPLES) for pair in pairs]
    x_label = "fitted value" if predictors[1:] else dataset.titles[predictors[0]] if predictors else "row"
    y_label = dataset.titles.get(dataset.response.label, dataset.response.label)
    add_title(figure, dataset.curve.formula.definition.span)
    if has_cells:
        bands = f", with {level:g}% bands" * any(view.band for view in views)
        axes = draw_cells(figure, fitted.fits, views, least, x_label)
        axes.set_ylabel(f"{y_label}, over the range given in each cell{bands}")
        return
    top, bottom = figure.subplots(2, sharex=True, height_ratios=[3, 1])
    if least:
        _make_logarithmic(bottom, views, least)
    if dataset.is_grouped:
        _draw_several(top, bottom, fitted, views, level)
    else:
        _draw_one(top, bottom, views[0], level)
    bottom.axhline(0, color="0.4", linewidth=1)
    top.set_ylabel(y_label)
    bottom.set_xlabel(x_label)
