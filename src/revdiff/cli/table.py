"""`revdiff table`: the value and partials for each row of a data file."""

from __future__ import annotations

import argparse
import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, closing
from itertools import chain
from typing import TYPE_CHECKING

from revdiff.cli import console, formats, lab_options
from revdiff.cli import options as shared
from revdiff.cli.progress import progress_bar
from revdiff.errors import ArgumentError, FormulaError
from revdiff.files import whole_file
from revdiff.syntax.definition import NamedValue
from revdiff.syntax.paper import check_no_lone_e

if TYPE_CHECKING:
    from collections.abc import Generator

    import polars as pl

    from revdiff.data.reader import DataFile
    from revdiff.data.table import Table

_NOT_WRITTEN = (".xlsx", ".xls", ".ods", ".json", ".gz", ".zip")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    lab_options.add_data(parser, "POINTS")
    parser.add_argument(
        "-o", "--output", metavar="OUT", help="a .csv, .tsv or .parquet file; default: print CSV"
    )
    shared.add_wrt(parser)
    shared.add_mode(parser)
    shared.add_correlation(parser)
    shared.add_digits(parser)


def _with_progress(table: Table, data: DataFile, shown: bool) -> Generator[pl.DataFrame]:
    with progress_bar(shown, is_prompt=True) as progress:
        for block in table:
            progress(f"{table.rows_written:,} rows", data.done, data.size)
            yield block


def run(options: argparse.Namespace) -> int:
    formula, (path, *others) = lab_options.formula_and_data(options, shared.workspace_for(options))
    if others:
        options.usage_error("table reads one data file")
    if not formula.parameters:
        raise FormulaError(
            "table needs parameters for the columns, as in area = x*y", formula.definition.span
        )
    output = None if options.output == "-" else options.output
    kind = os.path.splitext(output or "")[1].lower()
    if kind in _NOT_WRITTEN:
        raise ArgumentError(f"table does not write {kind}; name a .csv, .tsv or .parquet file")

    from revdiff.data.columns import Wanted
    from revdiff.data.output import rounded, write_parquet, write_text
    from revdiff.data.reader import open_data
    from revdiff.data.table import Table

    unset = [name for name in formula.parameters if name not in formula.point]
    wanted = Wanted(unset + formula.error_columns, list(formula.point), dict(options.column), unset)
    with ExitStack() as stack:
        draft = output is not None and stack.enter_context(
            whole_file(output, lab_options.input_files(options))
        )
        data = stack.enter_context(open_data(path, wanted, lab_options.spelling(options)))
        if not data.positions:
            raise wanted.missing(formula.parameters[0], data.titles, data.name)
        if "e" in data.titles:
            check_no_lone_e(formula.definition, "to use the column, add --at e=0 or write a header")
        for x in formula.definition.parameters:
            if isinstance(x, NamedValue) and x.name in data.positions:
                console.note(f"'{x.name}' takes its column, and not the value that it was given")
        for name, value in formula.point.items():
            if name not in data.positions:
                console.note(
                    f"there is no column '{name}', so {name} = {formats.numbers(value)} on every row"
                )
        table = Table(formula, data, options.wrt, options.mode, as_text=kind != ".parquet")
        has_bar = bool(draft or not sys.stdout.isatty())
        blocks: Iterator[pl.DataFrame] = stack.enter_context(closing(_with_progress(table, data, has_bar)))
        if options.digits is not None:
            blocks = (rounded(block, len(data.titles), options.digits) for block in blocks)
        blocks = chain([next(blocks)], blocks)  # Nothing is written until the first block has been read.
        if draft and kind == ".parquet":
            write_parquet(blocks, table.titles, draft)
        else:
            file = stack.enter_context(open(draft, "wb")) if draft else sys.stdout.buffer
            write_text(blocks, table.titles, file, "\t" if kind == ".tsv" else ",")
    for note in table.notes():
        console.note(*note)
    return 0
