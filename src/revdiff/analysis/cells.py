"""Splits the rows of a text file into cells, a block at a time.

Polars splits a regular block. The csv module, which is slower, forgives and places irregularities.
"""

from __future__ import annotations

import csv
import re
from collections import deque
from collections.abc import Iterator
from itertools import zip_longest

import polars as pl

from revdiff.analysis.header import SPACED_CELL, SPACES, Layout
from revdiff.errors import DataError

ROW = "row"  # Beside it, the cells are in columns named by position: "0", "1", …
_EXTRA = "extra"
_SAMPLED_LINES = 1000
_COMMENT_IN_SPACES = r'^\s*#.*|\s#(\s[^"]*)?$'
# What a spreadsheet shows for a failed formula is a cell, although it starts as a comment does.
_SPREADSHEET_ERROR = r"^#(N/A|NV|[A-Z/0]+[!?])$"


class Splitter:
    """`chunks` is the text below the header, in pieces that end with a line."""

    def __init__(self, chunks: Iterator[str], layout: Layout, source: str, starts_with_text: bool) -> None:
        self._chunks = chunks
        self._separator = layout.separator
        self._source = source
        self._starts_with_text = starts_with_text
        self._names = [str(position) for position in range(len(layout.titles))]
        self._schema = dict.fromkeys([*self._names, _EXTRA], pl.String)
        self._lines_read = layout.start
        self._hash_is_label: bool | None = None  # Settled by the first block.
        self._first_hash_row: int | None = None

    def notes(self) -> list[str]:
        """How a full row that starts with '#' was taken, once all the rows are read."""
        if self._first_hash_row is None:
            return []
        fate = (
            "read as data, since most rows do; to leave it out, start it with '# '"
            if self._hash_is_label
            else "left out as a comment; to keep it, put its first cell in quotes"
        )
        return [f"row {self._first_hash_row} starts with '#' and is {fate}"]

    def __iter__(self) -> Iterator[pl.DataFrame]:
        for text in self._chunks:
            if self._separator == SPACES:
                yield self._tidy(self._on_spaces(text))
            else:
                if self._hash_is_label is None:
                    self._hash_is_label = "#" in text and self._most_rows_have_hash(text)
                cells = self._regular(text)
                yield self._tidy(self._irregular(text) if cells is None else cells)

    def _numbered(self, cells: pl.DataFrame) -> pl.DataFrame:
        self._lines_read += cells.height
        return cells.with_columns(
            pl.int_range(self._lines_read - cells.height + 1, self._lines_read + 1).alias(ROW)
        )

    def _on_spaces(self, text: str) -> pl.DataFrame:
        found = pl.col("line").str.replace(_COMMENT_IN_SPACES, "").str.extract_all(SPACED_CELL)
        rows = self._numbered(pl.read_lines(text.encode(), name="line").select(cells=found))
        count, width = pl.col("cells").list.len(), len(self._names)
        if (short := rows.filter(count > 0, count < width)).height:
            raise DataError(
                f"{self._source}, row {short[ROW][0]}: it has {len(short['cells'][0])} of {width} cells, "
                "and spaces do not show which is missing; write nan there"
            )
        return rows.select(
            ROW,
            *(
                pl.col("cells").list.get(position, null_on_oob=True).str.strip_chars('"').alias(name)
                for position, name in enumerate(self._schema)
            ),
        )

    def _regular(self, text: str) -> pl.DataFrame | None:
        """The cells, if each line is one row that Polars reads as the csv module would."""
        if '"' in text and (' "' in text or '"#' in text):
            return None
        try:
            cells = pl.read_csv(
                text.encode(),
                has_header=False,
                separator=self._separator,
                schema=self._schema,
                missing_columns="insert",
            )
        except pl.exceptions.PolarsError:
            return None
        if cells.height != text.count("\n"):
            return None
        return None if "#" in text and cells["0"].str.contains(r"^\s*#").any() else self._numbered(cells)

    def _may_be_labelled(self, line: str) -> bool:
        """Whether it may be a row that starts with a label, such as #12, as well as a comment."""
        is_full = line.count(self._separator) >= len(self._names) - 1
        return self._starts_with_text and is_full and bool(re.match(r" *#[^#\s]", line))

    def _most_rows_have_hash(self, text: str) -> bool:
        lines = text.split("\n", _SAMPLED_LINES)[:-1]
        plain = sum(bool(line.strip(f"{self._separator} ")) and line.lstrip()[:1] != "#" for line in lines)
        return sum(map(self._may_be_labelled, lines)) > plain

    def _is_comment(self, line: str) -> bool:
        line = line.lstrip(" ")
        if not line.startswith("#"):
            return False
        if re.match(_SPREADSHEET_ERROR, line.partition(self._separator)[0].rstrip()):
            return False
        if not self._may_be_labelled(line):
            return True
        self._first_hash_row = self._first_hash_row or self._lines_read + 1
        return not self._hash_is_label

    def _irregular(self, text: str) -> pl.DataFrame:
        lines = deque(text.split("\n")[:-1])
        width, rows, numbers = len(self._names), [], []
        padded_quote = re.compile(f'(?<!")" +(?={self._separator}|$)')

        def feed() -> Iterator[str]:
            while True:
                if not lines:  # A quoted cell goes on into the next chunk.
                    lines.extend(next(self._chunks, "").split("\n")[:-1])
                if not lines:
                    raise csv.Error
                self._lines_read += 1
                yield padded_quote.sub('"', lines.popleft()) + "\n"

        reader = csv.reader(feed(), delimiter=self._separator, skipinitialspace=True, strict=True)
        while lines:
            if self._is_comment(lines[0]):
                lines.popleft()
                self._lines_read += 1
                continue
            numbers.append(self._lines_read + 1)
            try:
                cells = next(reader)
            except csv.Error:
                raise DataError(
                    f"{self._source}, row {numbers[-1]}: a quotation mark opens a cell, and none ends it"
                ) from None
            rows.append(cells if len(cells) <= width else [*cells[:width], " ".join(cells[width:])])
        columns = [column[1:] for column in zip_longest(self._schema, *rows)]
        return pl.DataFrame(columns, self._schema, orient="col").with_columns(
            pl.Series(ROW, numbers, pl.Int64)
        )

    def _tidy(self, cells: pl.DataFrame) -> pl.DataFrame:
        """Without padding or empty rows, and with null for an empty cell."""
        text = pl.exclude(ROW)
        cells = cells.with_columns(text.str.strip_chars()).with_columns(pl.when(text != "").then(text))
        if cells[_EXTRA].count():
            row, extra = cells.drop_nulls(_EXTRA).select(ROW, _EXTRA).row(0)
            hint = "; a number with a comma in it needs quotes" * (self._separator == ",")
            raise DataError(
                f"{self._source}, row {row}: it has more than the {len(self._names)} cells expected "
                f"({extra[:40]!r} is extra){hint}"
            )
        return cells.drop(_EXTRA).filter(pl.any_horizontal(text.is_not_null()))
