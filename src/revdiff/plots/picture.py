"""A figure that is saved whole, and what all pictures do with curves and legends."""

from __future__ import annotations

import logging
import os
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from revdiff.data.rows import Array
from revdiff.errors import ArgumentError, DomainError, Span
from revdiff.files import whole_file
from revdiff.writers.printable import printable_lines

_FORMATS = ("png", "svg", "pdf", "jpg", "jpeg", "eps")
SAMPLES = 2001
MOST_LISTED = 10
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


def broken_at_jumps(x: Array, y: Array) -> tuple[Array, Array]:
    """With a gap at each pole or jump, where a line would suggest values that the function never takes."""
    y = np.where(np.isfinite(y), y, np.nan)
    steps = np.pad(np.diff(y), 1)
    before, step, after = steps[:-2], steps[1:-1], steps[2:]
    is_jump = abs(step) > 20 * np.maximum(abs(before), abs(after))
    is_pole = (step * before < 0) & (step * after < 0) & (abs(step) > np.maximum(abs(before), abs(after)))
    is_visible = abs(step) > 0.02 * np.subtract(*np.nanpercentile(y, [95, 5]))
    gaps = np.flatnonzero((is_jump | is_pole) & is_visible) + 1
    return np.insert(x, gaps, x[gaps]), np.insert(y, gaps, np.nan)


def shortened(lines: Sequence[str]) -> list[str]:
    """As many as a legend has room for."""
    return (
        list(lines)
        if len(lines) <= MOST_LISTED + 1
        else [*lines[:MOST_LISTED], f"and {len(lines) - MOST_LISTED} more"]
    )


def add_legend(axes: Any, entries: Sequence[tuple[Any, str]], **options: Any) -> None:
    # The texts come afterwards, since matplotlib leaves out a label that starts with an underscore.
    legend = axes.legend([mark for mark, _ in entries], ["-"] * len(entries), fontsize="small", **options)
    for text, (_, label) in zip(legend.get_texts(), entries, strict=True):
        text.set_text(label)


def add_title(figure: Any, span: Span) -> None:
    title = " ".join(span[0].text[span[1] :].split())
    figure.suptitle(title if len(title) <= 80 else title[:79] + "…", fontsize="medium")
