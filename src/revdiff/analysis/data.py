"""The one reader of data files: text or Parquet, from a path or standard input."""

from __future__ import annotations

import codecs
import csv
import io
import os
import re
import shutil
import sys
import tempfile
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import chain
from typing import IO, Any, NamedTuple

import numpy as np
import polars as pl

from revdiff.analysis.cells import ROW, Splitter
from revdiff.analysis.columns import Wanted, check_distinct
from revdiff.analysis.header import find_layout
from revdiff.analysis.numbers import NumberReader
from revdiff.analysis.rows import Rows
from revdiff.errors import ArgumentError, DataError
from revdiff.files import WINDOWS_ENCODING, encoding_of, reporting

_CHUNK_BYTES = 2**21
_LONGEST_LINE = 2**26
_HEAD_LINES = 1000
_PARQUET_CELLS = 2**20
_REFUSED = {
    (
        b"PK\x03\x04",
        b"\xd0\xcf\x11\xe0",
    ): "a spreadsheet or an archive; save the sheet as CSV (File, Save As)",
    (
        b"\x1f\x8b",
        b"\x28\xb5\x2f\xfd",
        b"\xfd7zXZ",
    ): "compressed; unpack it, or pipe it in as in zcat FILE | revdiff …",
}

_SUMMARY = re.compile(r"((grand )?totals?|sum|mean|average):?", re.IGNORECASE)


class Spelling(NamedTuple):
    """What a user may have to say about a file: its decimal mark, words for a missing value, encoding."""

    decimal: str | None = None
    missing: Collection[str] = ()
    encoding: str | None = None


class Block(NamedTuple):
    cells: pl.DataFrame  # Every column as it was given, named by its position.
    rows: Rows


class DataFile:
    """A file's `titles`, the `positions` of the wanted columns, and its rows as blocks."""

    is_text: bool

    def __init__(self, name: str, titles: list[str], wanted: Wanted, numbers: NumberReader) -> None:
        self.name = name
        self.titles = titles
        self.positions = wanted.positions(titles, name)
        self.notes = wanted.case_notes(titles)
        self.size = 0  # In the units of `done`, or 0 if it is not known.
        self.done = 0
        self._numbers = numbers

    def _frames(self) -> Iterator[pl.DataFrame]:
        raise NotImplementedError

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
        has_rows = False
        for frame in self._frames():
            if frame.height:
                has_rows = True
                columns = {name: self._column(frame, position) for name, position in self.positions.items()}
                rows = Rows(self.name, frame[ROW].to_numpy(), {n: c.to_numpy() for n, c in columns.items()})
                yield Block(frame.drop(ROW), rows)
        if not has_rows:
            raise DataError(f"{self.name} has no rows of data")

    def all_rows(self) -> Rows:
        """For work that combines the rows, and which a closing row of totals would therefore spoil."""
        parts = []
        for block in self.blocks():
            parts.append(block.rows)
            label = str(block.cells[-1, 0])
        if self.is_text and _SUMMARY.fullmatch(label):
            raise DataError(
                f"{self.name}, row {parts[-1].numbers[-1]}: '{label}' looks like a summary, not data; "
                "start the row with '# ' to leave it out, or rename it to keep it"
            )
        columns = {name: np.concatenate([part.columns[name] for part in parts]) for name in self.positions}
        return Rows(self.name, np.concatenate([part.numbers for part in parts]), columns)


class _TextFile(DataFile):
    is_text = True

    def __init__(self, name: str, head: bytes, stream: IO[bytes], wanted: Wanted, spelling: Spelling) -> None:
        try:
            encoding = spelling.encoding or encoding_of(head, name, is_whole=len(head) < _CHUNK_BYTES)
        except DataError as error:
            raise DataError(f"{error}, or name its encoding, as in --encoding shift_jis") from None
        pieces = _decoded(chain([head], iter(partial(self._read, stream), b"")), encoding, name)
        self.name, self.done = name, 0
        *lines, rest = next(pieces, "").removeprefix("\ufeff").split("\n", _HEAD_LINES)
        try:
            layout = find_layout(lines, wanted)
        except csv.Error:
            raise DataError(f"{name} is not a table: a cell near its top is too long") from None
        if not layout.titles:
            raise DataError(f"{name} has no rows of data")
        check_distinct(layout.titles, f"{name}, row {layout.start}")
        numbers = NumberReader(spelling.decimal, spelling.missing, assume_point=layout.separator == ",")
        super().__init__(name, layout.titles, wanted, numbers)
        self.size, self.done = os.fstat(stream.fileno()).st_size, len(head)
        if encoding == WINDOWS_ENCODING and not spelling.encoding:
            self.notes.append(f"{name} is not Unicode, and is read as Windows-1252; --encoding names another")
        body = filter(None, chain(["\n".join([*lines[layout.start :], rest])], pieces))
        self._splitter = Splitter(body, layout, name, starts_with_text=0 not in self.positions.values())

    def _read(self, stream: IO[bytes]) -> bytes:
        with reporting("read", self.name):
            data = stream.read(_CHUNK_BYTES)
        self.done += len(data)
        return data

    def _frames(self) -> Iterator[pl.DataFrame]:
        yield from self._splitter
        self.notes += self._splitter.notes()


def _decoded(chunks: Iterator[bytes], encoding: str, name: str) -> Iterator[str]:
    """Text in pieces of whole lines, each of which ends with \\n."""
    try:
        io.TextIOWrapper(io.BytesIO(), encoding)  # Unlike `codecs`, it refuses what is not for text.
    except LookupError:
        raise ArgumentError(f"there is no encoding '{encoding}'; try utf-8, cp1251 or shift_jis") from None
    decoder = io.IncrementalNewlineDecoder(codecs.getincrementaldecoder(encoding)(), translate=True)
    rest = ""
    for chunk in chain(chunks, [b""]):
        try:
            text = rest + decoder.decode(chunk, final=not chunk)
        except UnicodeError as error:
            around = getattr(error, "object", b"")[max(0, getattr(error, "start", 0) - 20) :][:30]
            raise DataError(
                f"{name} is not {encoding} near {around!r}; name its encoding, as in --encoding cp1252"
            ) from None
        if len(text) > _LONGEST_LINE:
            raise DataError(f"{name} has a line of more than {_LONGEST_LINE:,} characters")
        if len(chunk) < _CHUNK_BYTES and text and not text.endswith("\n"):
            text += "\n"
        end = text.rfind("\n") + 1
        rest = text[end:]
        if end:
            yield text[:end]


class _ParquetFile(DataFile):
    is_text = False

    def __init__(self, name: str, path: str, wanted: Wanted, spelling: Spelling) -> None:
        self._scan = pl.scan_parquet(os.path.abspath(path), glob=False, hive_partitioning=False)
        with _as_parquet(name):
            titles, size = self._scan.collect_schema().names(), self._scan.select(pl.len()).collect().item()
        super().__init__(name, titles, wanted, NumberReader(spelling.decimal, spelling.missing, True))
        self.size = size

    def _frames(self) -> Iterator[pl.DataFrame]:
        while self.done < self.size:
            with _as_parquet(self.name):
                frame = self._scan.slice(self.done, 1 + _PARQUET_CELLS // len(self.titles)).collect()
            frame.columns = [str(position) for position in range(frame.width)]
            yield frame.with_columns(pl.int_range(self.done + 1, self.done + frame.height + 1).alias(ROW))
            self.done += frame.height


@contextmanager
def _as_parquet(name: str) -> Iterator[None]:
    try:
        yield
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        raise DataError(f"cannot read {name} as Parquet: {str(error).splitlines()[0]}") from None


@contextmanager
def open_data(path: Any, wanted: Wanted, spelling: Spelling) -> Iterator[DataFile]:
    """The path "-" is standard input. The first bytes tell the format, and the name does not."""
    name = "standard input" if path == "-" else os.fsdecode(path)
    with ExitStack() as stack:
        with reporting("read", name):
            stream = sys.stdin.buffer if path == "-" else stack.enter_context(open(path, "rb"))
            head = stream.read(_CHUNK_BYTES)
        for signatures, kind in _REFUSED.items():
            if head.startswith(signatures):
                raise DataError(f"{name} is {kind}")
        if not head.startswith(b"PAR1\x15"):
            yield _TextFile(name, head, stream, wanted, spelling)
            return
        if path == "-" or not stream.seekable():  # Parquet is read from its end.
            path = os.path.join(stack.enter_context(tempfile.TemporaryDirectory()), "piped.parquet")
            with reporting("write", path), open(path, "wb") as copy:
                copy.write(head)
                shutil.copyfileobj(stream, copy)
        yield _ParquetFile(name, os.fsdecode(path), wanted, spelling)
