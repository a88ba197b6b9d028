"""Numbers the lines of a text, and splits them into cells: one line in Python, or a block in Polars."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from itertools import chain

import polars as pl

from revdiff.errors import DataError

ROW, LINE = "row", "line"  # Cells are in columns named by position: "0", "1", …
SPACES = " "
SHEET_ERROR = r"#(?:N/A|NV|[A-Z/0]+[!?])"
# With what takes a number's place: a time, a date, a failed formula.
NUMBER = (
    r"[-+−－]?(?:(?:\d+(?::\d\d)*|[1-9]\d{0,2}(?:[.,'\s]\d{3})+)(?:[.．]\d*|,\d+)?|[.,]\d+)(?:[eEdD][-+−]?\d+)?"
    rf"|[-+]?(?i:nan|inf|infinity)|\d+[-/.]\d+[-/.]\d+(?:[ T][-+\d:.Z]+(?: [AP]M)?)?|{SHEET_ERROR}"
)
_is_number = re.compile(NUMBER).fullmatch
_QUOTED = r'"(?:[^"]|"")*"'
# With a comment, whose quotation marks open nothing, and a cell that is still open where the text ends.
_QUOTED_CELL = rf'(?m)^ *[#%].*|(?<![^,;|\t\n]) *(?:{_QUOTED}(?= *[,;|\t\n])|(?P<open>"(?:[^"]|"")*+\Z))'
_COMMENT_IN_SPACES = r'\s[#%](\s[^"]*)?$'
_LONGEST_CELL = 2**17


def numbered_lines(pieces: Iterable[str]) -> Iterator[pl.DataFrame]:
    """A row is one line: a line break in a quoted cell becomes \\r, which the text is otherwise without."""
    first, rest = 1, ""

    def joined(cell: re.Match[str]) -> str:
        is_open = cell["open"] and not (piece and len(cell[0]) < _LONGEST_CELL)
        return cell[0] if is_open else cell[0].replace("\n", "\r")

    for piece in chain(pieces, [""]):
        text, rest = rest + piece, ""
        lines = pl.Series(LINE, [text]).str.split("\n").explode()[:-1]
        rows = pl.int_range(first, first + len(lines), eager=True)
        height = len(lines)
        if '"' in text and (lines.str.count_matches('"', literal=True) % 2 == 1).any():
            *whole, rest = re.sub(_QUOTED_CELL, joined, text).split("\n")
            lines, rest = pl.Series(LINE, whole, pl.String), rest.replace("\r", "\n")
            rows = rows[: len(lines)] + lines.str.count_matches("\r").cum_sum().shift(fill_value=0)
        first += height - rest.count("\n")
        yield pl.DataFrame({ROW: rows, LINE: lines})


def cell_pattern(separator: str) -> str:
    """A cell with the separator after it."""
    if separator == SPACES:
        return r'\s*(?:"[^"]*"|\S+)\s'
    return rf" *{_QUOTED} *{re.escape(separator)}|[^{re.escape(separator)}]*{re.escape(separator)}"


class Line:
    """Its `shape` has a letter for each cell: n for a number, w for a word, and a space for an empty one."""

    def __init__(self, text: str, separator: str, missing: Collection[str] = (), pattern: str = "") -> None:
        self.text, self.separator = text, separator
        text = re.sub(_COMMENT_IN_SPACES, "", text) if separator == SPACES else text
        cells = [
            cell[:-1].strip() for cell in re.findall(pattern or cell_pattern(separator), text + separator)
        ]
        self.cells = [c[1:-1].replace('""', '"').strip() if c[:1] == '"' == c[1:][-1:] else c for c in cells]
        self.shape = "".join("n" if c in missing or _is_number(c) else "w" if c else " " for c in self.cells)
        self.words = [cell for cell, kind in zip(self.cells, self.shape, strict=True) if kind == "w"]
        self.is_labelled = self.shape.lstrip().startswith("w")
        # Without settings beside the row, which start with a word after a gap.
        self.width = len(re.split(r"(?<=n) +w", self.shape)[0].rstrip())

    def at(self, place: int) -> str:
        return self.shape[place : place + 1] or " "


def _trimmed(cells: pl.DataFrame) -> pl.DataFrame:
    return cells.select(pl.all().str.strip_chars()).select(pl.when(pl.all() != "").then(pl.all()))


def _regular(lines: pl.Series, separator: str, width: int) -> pl.DataFrame | None:
    """The cells, if Polars' CSV reader, which is the fastest, splits them as `Line` does."""
    text = lines.str.join("\n").cast(pl.Binary).item() if separator != SPACES else b"\r"
    if b"\r" not in text and not (b'"' in text and b' "' in text):
        schema = dict.fromkeys(map(str, range(width)), pl.String)
        with suppress(pl.exceptions.PolarsError):
            # The empty line keeps Polars from taking a start such as x^ for that of compressed data.
            cells = pl.read_csv(
                b"\n%b\n" % text,
                has_header=False,
                separator=separator,
                schema=schema,
                missing_columns="insert",
            )[1:]
            is_bare = text.isascii() and not any(mark in text for mark in b' \t"' if mark != ord(separator))
            return None if cells.height != len(lines) else cells if is_bare else _trimmed(cells)
    return None


def split_block(lines: pl.DataFrame, separator: str, width: int, source: str) -> pl.DataFrame:
    """At least `width` + 1 columns beside ROW, without padding, and with null for an empty cell."""
    text, cell = lines[LINE], pl.all()
    cells = _regular(text, separator, width + 1)
    if cells is None:
        text = text.str.replace(_COMMENT_IN_SPACES, "") if separator == SPACES else text
        found = (text + separator).str.extract_all(cell_pattern(separator))
        if separator == SPACES and (short := (found.list.len() < width).arg_true()).len():
            raise DataError(
                f"{source}, row {lines[ROW][short[0]]}: it has {len(found[short[0]])} of {width} cells, "
                "and spaces do not show which is missing; write nan there"
            )
        names = list(map(str, range(max(width + 1, found.list.len().to_numpy().max()))))
        cells = found.list.to_struct(fields=names).struct.unnest().select(cell.str.strip_suffix(separator))
        if text.str.contains('["\r]').any():
            cells = cells.select(cell.str.strip_chars())
            is_open = pl.any_horizontal(cell.str.starts_with('"') & ~cell.str.contains(f"^{_QUOTED}$"))
            if (unclosed := cells.select(is_open).to_series().arg_true()).len():
                row = lines[ROW][unclosed[0]]
                raise DataError(f"{source}, row {row}: a quotation mark opens a cell, and none ends it")
            inner = cell.str.slice(1).str.head(-1).str.replace_many({'""': '"', "\r": "\n"})
            cells = cells.select(pl.when(cell.str.starts_with('"')).then(inner).otherwise(cell).name.keep())
        cells = _trimmed(cells)
    return cells.with_columns(lines[ROW])
