"""The sheets of an .xlsx, .xls or .ods workbook as tab-separated text."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

import polars as pl

from revdiff.data.columns import listing
from revdiff.errors import DataError

SHEET_COMMENT = r"^ *(# |[#%][^\t]*\t*$)"  # Beside other cells, #1 and "% ctrl" are labels.
_ROWS_AT_ONCE = 50_000


def _cells(decimal: str, text: pl.Series, number: pl.Series, time: pl.Series) -> pl.Series:
    """The engine rounds a number that it gives as text, and gives a time of day as a date in 1899."""
    is_inexact = (text.cast(pl.Float64, strict=False) != number) | (text.str.len_bytes() > 17) & (number != 0)
    seconds = (time.dt.total_milliseconds() / 1000).set(~text.str.contains("^1(899|900)-"), None)
    exact = number.set(~is_inexact.fill_null(False), None).fill_null(seconds).cast(pl.String).fill_null(text)
    is_number = number.is_not_null() | seconds.is_not_null()
    return exact.str.replace(r"\.", decimal).zip_with(is_number, exact).str.replace_all("\r?\n", "\r")


def sheets_as_text(
    data: bytes, name: str, chosen: str | None, decimal: str
) -> Iterator[tuple[str, list[str]]]:
    """Each sheet's name and text. A line's number is the row's, and a cell's position is the column's."""
    import fastexcel

    try:
        book = fastexcel.read_excel(data)
        names = book.sheet_names
        if chosen and chosen not in [*names, *map(str, range(1, len(names) + 1))]:
            raise DataError(f"{name} has no sheet '{chosen}'; its sheets are {listing(names)}")
        for sheet in [chosen if chosen in names else names[int(chosen) - 1]] if chosen else names:
            load = partial(book.load_sheet, sheet, header_row=None, skip_rows=0)
            if (text := load(dtypes="string")).width and (chosen or text.visible == "visible"):
                views = map(pl.DataFrame, [text, load(dtypes="float"), load(dtypes="duration")])
                columns = [_cells(decimal, *three) for three in zip(*views, strict=True)]
                left = [pl.lit(None).alias(str(i)) for i in range(text.available_columns()[0].absolute_index)]
                parts = pl.select(*left, *columns, trailing_separator=None).iter_slices(_ROWS_AT_ONCE)
                yield sheet, [part.write_csv(include_header=False, separator="\t") for part in parts]
    except fastexcel.FastExcelError as error:
        raise DataError(f"cannot read {name} as .xlsx, .xls or .ods: {str(error).splitlines()[0]}") from None
