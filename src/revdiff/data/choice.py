"""Chooses, of the tables in a file, the one that has the wanted columns, and gives its cells."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice

import polars as pl

from revdiff.data.cells import LINE, NUMBER, ROW, split_block
from revdiff.data.outline import FOOTER, MAYBE_SUMMARY, MOST_CLOSING_ROWS
from revdiff.data.scanning import Scanner, TextTable
from revdiff.errors import DataError

_MOST_RIVALS, _MOST_LISTED = 100, 10
_MOST_PASSED = 2000  # Tables, in search of one that has the columns. A misspelt title must not take long.


def _standing(table: TextTable) -> tuple[bool, bool]:
    """Whether it is surely more than settings, and whether it has rows under titles."""
    outline, has_rows = table.outline, table.size > 1
    return bool(outline.header.names) or (has_rows and not outline.may_be_settings), has_rows and any(
        outline.titles
    )


def _closes(table: TextTable, other: TextTable) -> bool:
    """Whether it is only the statistics or the footer below the other."""
    is_below = table.scanner is other.scanner and other.first < table.first and other.size > 1
    is_slight = table.size <= MOST_CLOSING_ROWS and not table.outline.header.names
    return is_below and is_slight and table.top[LINE].str.contains(f"{MAYBE_SUMMARY}|{FOOTER}").all()


def _gives_way(table: TextTable, other: TextTable) -> bool:
    if _closes(table, other) and table.merit <= other.merit:
        return True
    (is_sure, is_titled), theirs = _standing(table), _standing(other)
    is_slight = table.size <= other.size or (theirs[0] and not (is_titled and len(table.outline.titles) > 2))
    return table.merit < other.merit or (not is_sure and (False, is_titled) < theirs and is_slight)


class Choice:
    """Short tables are weighed before `table` is chosen, and what follows a long one once it is read."""

    def __init__(self, name: str, scanners: Iterable[Scanner]) -> None:
        self._name, self._tables = name, chain.from_iterable(scanners)
        self._rivals, self._sheets = list[TextTable](), set[str]()
        self._weigh(stop_at_long=True)
        if not self._rivals:
            raise DataError(f"{name} has no rows of data: no line that is read has a cell with a number")
        self.table = max(self._rivals, key=lambda table: table.size)
        if self.table.fits and len(self._rivals) > 1:
            self._refuse_rivals()

    def _weigh(self, stop_at_long: bool) -> None:
        for table in islice(self._tables, _MOST_PASSED if stop_at_long else None):
            self._sheets.add(table.scanner.sheet)
            if not any(_gives_way(table, rival) for rival in self._rivals):
                self._rivals = [r for r in self._rivals[:_MOST_RIVALS] if not _gives_way(r, table)] + [table]
                if table.fits and (
                    len(self._rivals) > _MOST_RIVALS or (stop_at_long and not table.has_ended)
                ):
                    break

    def _refuse_rivals(self) -> None:
        self._weigh(stop_at_long=False)
        if len(tables := [self.table] * (self.table not in self._rivals) + self._rivals) > 1:
            *places, last = map(str, tables[:_MOST_LISTED])
            count = "two" if len(tables) == 2 else "several"
            option = "--sheet" if len({table.scanner for table in tables}) == len(tables) else "--lines"
            raise DataError(
                f"{self._name}: the data is ambiguous, as {count} tables have it: "
                f"lines {', '.join(places)} and {last}; choose with {option}"
            )

    def cells(self, notes: list[str]) -> Iterator[pl.DataFrame]:
        """After the last block, `notes` say what was left out."""
        table, outline, source = self.table, self.table.outline, self.table.scanner.source
        width, has_settings = len(outline.titles), False
        for lines in chain([table.top], table.blocks):
            if table.ambiguity:
                raise DataError(f"{source}, {table.ambiguity}")
            if lines.is_empty():
                continue
            cells = split_block(lines, outline.separator, width, source)
            extra = cells.drop(ROW)[:, width:]
            if any(column.count() for column in extra):
                # Settings beside the table are past an empty column, and start with a word.
                text = extra.select(pl.coalesce(pl.all())).to_series()
                has_settings |= not re.fullmatch(NUMBER, text.drop_nulls()[0])
                if len(wrong := (extra[:, 0] if has_settings else text).is_not_null().arg_true()):
                    hint = "; a number with a comma in it needs quotes" * (outline.separator == ",")
                    if cells[ROW][wrong[0]] == table.first:
                        hint += "; if the header lacks a title, give --column with each position"
                    raise DataError(
                        f"{source}, row {cells[ROW][wrong[0]]}: it has more than the {width} cells expected "
                        f"({text[wrong[0]][:40]!r} is extra){hint}"
                    )
            yield cells.drop(extra.columns)
        self._refuse_rivals()
        # A line of titles that are numbers might be a setting, or a row.
        is_doubtful = width < 3 or outline.is_labelled or not outline.titles[0]
        is_doubtful &= any(re.fullmatch(NUMBER, title) for title in outline.titles)
        if table.scanner.parts > 1 or len(self._sheets) > 1 or has_settings or is_doubtful:
            notes.append(f"{source}: the table is taken from lines {table.first}-{table.last}")
        if outline.header.has_row_names:
            notes.append(f"{source}: the header is one title short, so column 1 is taken as R's row names")
        if table.hash_note:
            notes.append(table.hash_note)
