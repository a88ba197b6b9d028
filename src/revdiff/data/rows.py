"""Columns of numbers that remember where each row came from."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from revdiff.data.columns import Wanted
from revdiff.errors import ArgumentError, DataError
from revdiff.interpret.values import as_value

Array: TypeAlias = NDArray[np.float64]


class Rows(NamedTuple):
    """`numbers` are the rows' places in their source. An empty cell is NaN, or "" among the `labels`."""

    source: str
    numbers: NDArray[np.int64]
    columns: dict[str, Array]
    labels: Mapping[str, NDArray[Any]] = {}

    @property
    def size(self) -> int:
        return len(self.numbers)

    def place(self, index: int) -> str:
        return f"{self.source}, row {self.numbers[index]}"

    def cells(self, index: int) -> dict[str, float]:
        return {name: float(column[index]) for name, column in self.columns.items()}

    def has_gap(self) -> NDArray[np.bool_]:
        gaps = np.zeros(self.size, dtype=bool)
        for column in self.columns.values():
            gaps |= np.isnan(column)
        for texts in self.labels.values():
            gaps |= texts == ""
        return gaps

    def where(self, keep: NDArray[np.bool_]) -> Rows:
        return self if keep.all() else self.part(keep)

    def part(self, key: Any) -> Rows:
        columns, labels = ({name: x[key] for name, x in part.items()} for part in (self.columns, self.labels))
        return Rows(self.source, self.numbers[key], columns, labels)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def _label(cell: Any) -> str:
    """A whole number is one label held as an int or a float; and a day, with or without 0:00."""
    if cell is None or (text := str(cell).strip()) in ("nan", "<NA>", "NaT"):
        return ""
    is_whole = isinstance(cell, float | np.floating) and cell.is_integer()
    return str(int(cell)) if is_whole else text.removesuffix(" 00:00:00")


def as_labels(cells: Any) -> NDArray[Any]:
    is_narrow = str(getattr(cells, "dtype", "")).lower() == "float32"  # As a float64 it would gain digits.
    return np.array(list(map(_label, np.asarray(cells) if is_narrow else cells)), dtype=object)


def rows_in_memory(data: Any, wanted: Wanted) -> tuple[list[str], Rows]:
    """The titles and wanted columns of a mapping, a data frame or a record array. Rows count from 0."""
    keys = data.keys() if hasattr(data, "keys") else getattr(data, "columns", None)
    keys = getattr(getattr(data, "dtype", None), "names", None) if keys is None else keys
    if keys is None or hasattr(data, "collect"):
        raise ArgumentError(
            f"data is a mapping of columns, a data frame or a file's path, not {type(data).__name__}"
        )
    keys, source = list(keys), "the data"
    titles = [str(key).strip() for key in keys]
    positions = wanted.positions(titles, source)
    columns = {
        name: as_value(data[keys[position]], titles[position])
        for name, position in wanted.numeric(positions).items()
    }
    labels = {name: as_labels(data[keys[positions[name]]]) for name in wanted.labels}
    shapes = {name: np.shape(column) for name, column in (columns | labels).items()}
    if len(set(shapes.values())) != 1 or len(shape := next(iter(shapes.values()))) != 1:
        found = ", ".join(f"{name} has shape {shape}" for name, shape in shapes.items())
        raise DataError(f"the columns must be one-dimensional and equally long, but {found}")
    return titles, Rows(source, np.arange(shape[0]), columns, labels)
