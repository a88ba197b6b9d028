"""Reads columns of text as numbers, with a decimal point or a decimal comma."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence

import polars as pl

from revdiff.errors import DataError

_OTHER = {".": ",", ",": "."}
_WORDS = {".": "point", ",": "comma"}
_SIGN, _FIRST_GROUP = "^[-+−]?", "[1-9][0-9]{0,2}"
_LOOK_ALIKES = dict(zip("−－０１２３４５６７８９", "--0123456789", strict=True)) | {"．": "."}
_CLOCK = r"^([-+]?)([0-9]+):([0-5][0-9]):([0-5][0-9](?:\.[0-9]+)?)$"
_SAMPLED_ROWS = 1000


def _ambiguous(cells: pl.Series, mark: str) -> pl.Series:
    """Such as 1,234: the mark may as well separate thousands."""
    return cells.str.contains(f"{_SIGN}{_FIRST_GROUP}[{mark}][0-9]{{3}}$")


def _evident_mark(columns: Sequence[pl.Series]) -> str | None:
    """The decimal mark that most cells show beyond doubt."""
    votes = dict.fromkeys(_OTHER, 0)
    for cells in columns:
        for mark, other in _OTHER.items():
            has_mark = cells.str.contains(f"{_SIGN}[0-9:{other}\\s']*[{mark}][0-9]+([eEdD][-+−]?[0-9]+)?$")
            votes[mark] += int((has_mark & ~_ambiguous(cells, mark)).sum())
    return max(votes, key=lambda mark: votes[mark]) if any(votes.values()) else None


class NumberReader:
    """A column keeps one decimal mark: the one given, or that it shows, or that the other columns show."""

    def __init__(self, decimal: str | None, missing: Collection[str], assume_point: bool) -> None:
        self._decimal = decimal
        self._missing = list(missing)
        self._assume_point = assume_point
        self._marks: dict[str, str] = {}

    def _mark(self, block: pl.DataFrame, column: str) -> str:
        if self._decimal or column in self._marks:
            return self._decimal or self._marks[column]
        cells = block[column]
        if not cells.str.contains(r"[.,]").any():
            return "."
        mark = _evident_mark([cells.head(_SAMPLED_ROWS)]) or _evident_mark([cells])
        if not mark and (cells.str.contains(",").any() or not self._assume_point):
            mark = _evident_mark(block.head(_SAMPLED_ROWS).select(pl.col(pl.String)).get_columns())
        return self._marks.setdefault(column, mark or ".")

    def read(self, block: pl.DataFrame, column: str, place: Callable[[int], str]) -> pl.Series:
        """Null where a cell is empty. `place` names the cell at an index, for an error."""
        cells, mark = block[column], self._mark(block, column)
        if mark == "." and not self._missing:
            numbers = cells.cast(pl.Float64, strict=False)
            if numbers.count() == cells.count():
                return numbers
        cells = cells.str.strip_chars()
        cells = cells.set(cells.is_in(["", *self._missing]), None)
        plain = self._plain(cells, mark)
        numbers = plain.cast(pl.Float64, strict=False)
        if numbers.count() < cells.count():
            numbers = plain.str.replace("[dD]", "e").cast(pl.Float64, strict=False).fill_null(_seconds(plain))
        if numbers.count() < cells.count():
            index = (numbers.is_null() & cells.is_not_null()).arg_true()[0]
            raise DataError(f"{place(index)}: {_complaint(cells.slice(index, 1), mark)}")
        return numbers

    def _plain(self, cells: pl.Series, mark: str) -> pl.Series:
        """As Python writes numbers. What is in doubt is left unreadable."""
        other = _OTHER[mark]
        fraction = f"([{mark}][0-9]+)" + "?" * bool(self._decimal)
        is_grouped = cells.str.contains(f"{_SIGN}{_FIRST_GROUP}([{other}][0-9]{{3}})+{fraction}$")
        is_grouped |= cells.str.contains(f"{_SIGN}{_FIRST_GROUP}([\\s'][0-9]{{3}})+[{mark}][0-9]+$")
        if is_grouped.any():
            cells = cells.str.replace_all(f"[{other}\\s']", "").zip_with(is_grouped.fill_null(False), cells)
        return cells.str.replace_many({other: "?", mark: ".", **_LOOK_ALIKES})


def _seconds(cells: pl.Series) -> pl.Series:
    sign, *parts = cells.str.extract_groups(_CLOCK).struct.unnest()
    hours, minutes, seconds = (part.cast(pl.Float64) for part in parts)
    return (sign + "1").cast(pl.Float64) * (3600 * hours + 60 * minutes + seconds)


def _complaint(cell: pl.Series, mark: str) -> str:
    text, other = cell.item(), _OTHER[mark]
    if _ambiguous(cell, other).item():
        return (
            f"{text!r} may be {text.replace(other, '.')} or {text.replace(other, '')}; "
            "say which with --decimal comma or --decimal point"
        )
    if _evident_mark([cell]) == other:
        return f"{text!r} has a decimal {_WORDS[other]}, and this column's mark is the {_WORDS[mark]}"
    if len(text) > 10 or any(character.isdigit() for character in text.replace("/0!", "")):
        return f"{text[:40]!r} is not a number"
    return f"{text!r} is not a number; start the row with '# ' to leave it out, or give --missing {text!r}"
