"""The one reader of data files: text, a workbook or Parquet, from a path or standard input."""

from __future__ import annotations

import os
import shutil
import sys
import tempfile
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import IO, Any, NamedTuple

import numpy as np
import polars as pl

from revdiff.data.cells import ROW
from revdiff.data.choice import Choice
from revdiff.data.columns import Wanted
from revdiff.data.numbers import NumberReader
from revdiff.data.outline import COMMENT, Finder
from revdiff.data.rows import Rows, as_labels
from revdiff.data.scanning import Scanner
from revdiff.data.sheets import SHEET_COMMENT, sheets_as_text
from revdiff.errors import ArgumentError, DataError
from revdiff.files import WINDOWS_ENCODING, DecodedText, reporting

_CHUNK_BYTES = 2**21
_PARQUET_CELLS = 2**20
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_COMPRESSED = (b"\x1f\x8b", b"\x28\xb5\x2f\xfd", b"\xfd7zXZ")
_ENCODING_ADVICE = "name its encoding, as in --encoding shift_jis or --encoding utf-16-le"


class Spelling(NamedTuple):
    """What a user may have to say about a file. `missing` are words for a missing value."""

    decimal: str | None = None
    missing: Collection[str] = ()
    encoding: str | None = None
    lines: tuple[int, int] | None = None
    separator: str | None = None
    sheet: str | None = None


class Block(NamedTuple):
    cells: pl.DataFrame  # Every column as it was given, named by its position.
    rows: Rows


class DataFile:
    """A file's `titles`, the `positions` of the wanted columns, and its rows as blocks.

    The first bytes tell the format, and the name does not. `notes` are whole once the rows are read.
    """

    def __init__(self, path: Any, wanted: Wanted, spelling: Spelling, stack: ExitStack) -> None:
        self.name = "standard input" if path == "-" else os.fsdecode(path)
        self.size, self.done = 0, 0  # In the same units. A size of 0 is not known.
        self.notes: list[str] = []
        self._text, has_points = None, True
        with reporting("read", self.name):
            stream = sys.stdin.buffer if path == "-" else stack.enter_context(open(path, "rb"))  # noqa: SIM115
            head = stream.read(_CHUNK_BYTES)
            workbook = head + stream.read() if head.startswith(_WORKBOOKS) else None
        if head.startswith(_COMPRESSED):
            raise DataError(
                f"{self.name} is compressed; unpack it, or pipe it in as in zcat FILE | revdiff …"
            )
        if spelling.sheet and not workbook:
            raise ArgumentError(f"{self.name} is not a workbook, so it has no sheets; leave out --sheet")
        if head.startswith(b"PAR1\x15"):
            if spelling.lines or spelling.separator:
                raise ArgumentError(f"{self.name} is Parquet, which takes no --lines or --separator")
            if path == "-" or not stream.seekable():  # Parquet is read from its end.
                path = os.path.join(stack.enter_context(tempfile.TemporaryDirectory()), "piped.parquet")
                with reporting("write", path), open(path, "wb") as copy:
                    copy.write(head)
                    shutil.copyfileobj(stream, copy)
            scan = pl.scan_parquet(os.path.abspath(os.fsdecode(path)), glob=False, hive_partitioning=False)
            with _as_parquet(self.name):
                self.titles, self.size = scan.collect_schema().names(), scan.select(pl.len()).collect().item()
            self._frames = self._parquet_frames(scan)
        else:
            separator = spelling.separator or ("\t" if workbook else None)
            comment = SHEET_COMMENT if workbook else COMMENT
            finder = Finder(
                wanted, tuple(spelling.missing), separator, spelling.lines, spelling.decimal, comment
            )
            if workbook:
                sheets = sheets_as_text(workbook, self.name, spelling.sheet, spelling.decimal or ".")
                choice = Choice(self.name, (Scanner(self.name, *sheet, finder) for sheet in sheets))
            else:
                self.size = os.fstat(stream.fileno()).st_size
                self._text = DecodedText(
                    self._chunks(head, stream), self.name, spelling.encoding, _ENCODING_ADVICE
                )
                choice = Choice(self.name, [Scanner(self.name, "", self._text, finder)])
                has_points = choice.table.outline.separator == ","
            self.name, self.titles = choice.table.scanner.source, choice.table.outline.titles
            self._frames = choice.cells(self.notes)
        self.positions = wanted.positions(self.titles, self.name)
        self.notes += wanted.case_notes(self.titles)
        self._numbers = NumberReader(spelling.decimal, spelling.missing, has_points)
        self._spelling, self._wanted = spelling, wanted

    def _chunks(self, chunk: bytes, stream: IO[bytes]) -> Iterator[bytes]:
        while chunk:
            self.done += len(chunk)
            yield chunk
            with reporting("read", self.name):
                chunk = stream.read(_CHUNK_BYTES)

    def _parquet_frames(self, scan: pl.LazyFrame) -> Iterator[pl.DataFrame]:
        while self.done < self.size:
            with _as_parquet(self.name):
                frame = scan.slice(self.done, 1 + _PARQUET_CELLS // len(self.titles)).collect()
            frame.columns = [str(position) for position in range(frame.width)]
            yield frame.with_columns(pl.int_range(self.done + 1, self.done + frame.height + 1).alias(ROW))
            self.done += frame.height

    def _place(self, frame: pl.DataFrame, position: int, index: int) -> str:
        title = self.titles[position]
        return f"{self.name}, row {frame[ROW][index]}, column {repr(title) if title else position + 1}"

    def _column(self, frame: pl.DataFrame, position: int) -> pl.Series:
        cells, place = frame[str(position)], partial(self._place, frame, position)
        if cells.dtype == pl.String:
            return self._numbers.read(frame, cells.name, place)
        if not (cells.dtype.is_numeric() or cells.dtype in (pl.Boolean, pl.Null)):
            raise DataError(f"{place(0)}: it holds {cells.dtype}, not numbers")
        return cells.cast(pl.Float64)

    def blocks(self) -> Iterator[Block]:
        frame, numeric = None, self._wanted.numeric(self.positions)
        for frame in self._frames:
            columns = {name: self._column(frame, i).to_numpy() for name, i in numeric.items()}
            labels = {name: as_labels(frame[str(self.positions[name])]) for name in self._wanted.labels}
            yield Block(frame.drop(ROW), Rows(self.name, frame[ROW].to_numpy(), columns, labels))
        if frame is None:
            raise DataError(f"{self.name} has no rows of data")
        if self._text and self._text.encoding == WINDOWS_ENCODING != self._spelling.encoding:
            self.notes.append(
                f"{self.name} is not Unicode, and is read as Windows-1252; --encoding names another"
            )

    def all_rows(self) -> Rows:
        parts = [block.rows for block in self.blocks()]
        columns = {name: np.concatenate([part.columns[name] for part in parts]) for name in parts[0].columns}
        labels = {name: np.concatenate([part.labels[name] for part in parts]) for name in parts[0].labels}
        return Rows(self.name, np.concatenate([part.numbers for part in parts]), columns, labels)


@contextmanager
def _as_parquet(name: str) -> Iterator[None]:
    try:
        yield
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        raise DataError(f"cannot read {name} as Parquet: {str(error).splitlines()[0]}") from None


@contextmanager
def open_data(path: Any, wanted: Wanted, spelling: Spelling) -> Iterator[DataFile]:
    """The path "-" is standard input."""
    with ExitStack() as stack:
        yield DataFile(path, wanted, spelling, stack)
