"""Writes a table, block by block, as CSV or Parquet."""

from __future__ import annotations

import csv
import io
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from itertools import chain
from queue import SimpleQueue
from typing import IO, Any

import polars as pl
from polars.io.plugins import register_io_source

from revdiff.errors import DataError

_BLOCKS_AHEAD = 2
# A spreadsheet runs a cell that starts like this, unless it is a number.
_FORMULA_START = r"^\s*[=@+\-]."
_SIGNED_NUMBER = r"(?i)^\s*[+-]([\d.,:'\s]+([ed][-+−]?[0-9]+)?%?|inf|infinity|nan)\s*$"


def rounded(block: pl.DataFrame, first_result: int, digits: int) -> pl.DataFrame:
    """By way of text: rounding by arithmetic turns 6.626e-34 into 6.630000000000001e-34."""
    results = block[:, first_result:]
    # The titles are digits, so Polars cannot take the text for compressed data.
    text = results.write_csv(float_scientific=True, float_precision=max(digits, 1) - 1)
    return block.with_columns(pl.read_csv(text.encode(), schema=results.schema))


def would_run(cells: pl.Expr) -> pl.Expr:
    return cells.str.contains(_FORMULA_START) & ~cells.str.contains(_SIGNED_NUMBER)


def kept_as_text(cells: pl.Expr) -> pl.Expr:
    return pl.when(~would_run(cells)).then(cells).otherwise("'" + cells)


def write_text(
    blocks: Iterable[pl.DataFrame], titles: Sequence[str], file: IO[bytes], separator: str
) -> None:
    """The cells come as they are to be written. The titles are kept as text here."""
    titles = pl.DataFrame({"title": titles}).select(kept_as_text(pl.col("title"))).to_series().to_list()
    header = io.StringIO()
    csv.writer(header, delimiter=separator, lineterminator="\n").writerow(titles)
    pending = io.BytesIO()
    pending.write(header.getvalue().encode())
    for block in blocks:
        # Through a buffer, so that a closed pipe or a full disk raises Python's own error.
        try:
            block.write_csv(pending, include_header=False, separator=separator)
        except pl.exceptions.PolarsError as error:
            raise DataError(f"CSV cannot hold these columns ({error}); write a .parquet file") from None
        file.write(pending.getbuffer()[: pending.tell()])
        pending.seek(0)


def write_parquet(blocks: Iterator[pl.DataFrame], titles: Sequence[str], path: str) -> None:
    """Polars pulls its input, so it writes on a thread of its own. Errors and Ctrl-C stay on this one."""
    names = {str(i): title or f"column {i + 1}" for i, title in enumerate(titles)}
    for position, name in names.items():  # Parquet takes no title twice.
        if list(names.values()).index(name) != int(position):
            names[position] = f"{name} (column {int(position) + 1})"
    first = next(blocks)
    waiting: SimpleQueue[pl.DataFrame | None] = SimpleQueue()

    def source(*_: Any) -> Iterator[pl.DataFrame]:
        while (block := waiting.get()) is not None:
            yield block

    with ThreadPoolExecutor(1) as thread:
        writing = thread.submit(
            register_io_source(source, schema=first.schema).rename(names).sink_parquet, path
        )
        try:
            for block in chain([first], blocks):
                waiting.put(block)
                while waiting.qsize() > _BLOCKS_AHEAD and not writing.done():
                    wait([writing], timeout=0.005)
                if writing.done():
                    break
        finally:
            waiting.put(None)
    if error := writing.exception():
        raise DataError(f"cannot write Parquet: {str(error).splitlines()[0]}")
