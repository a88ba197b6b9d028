"""`table`: a formula's value and partials beside each row of a data file."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
import polars as pl

from revdiff.api.compiled import CompiledFunction
from revdiff.api.models import Model
from revdiff.api.notes import Note
from revdiff.calculus.correlation import in_independent_errors
from revdiff.calculus.derivatives import Mode
from revdiff.calculus.spread import spread
from revdiff.chain.masks import filled
from revdiff.chain.nodes import Chain, outputs_of
from revdiff.chain.op import Value
from revdiff.chain.shapes import shape_of
from revdiff.data.output import kept_as_text, would_run
from revdiff.data.reader import Block, DataFile
from revdiff.data.rows import Array, Rows, counted
from revdiff.data.rowwise import Rowwise, blame, wrt_names
from revdiff.errors import DataError
from revdiff.formula import Formula, Wrt
from revdiff.syntax.builder import build
from revdiff.transforms.simplify import SimplifiedChain


class _Trouble(NamedTuple):
    rows: int
    first: Note


def _sigma(formula: Formula, label: str, m: Chain, values: Mapping[str, Value]) -> Value:
    """One input's error on a row. It is NaN where a column makes it negative."""
    parameter = formula.uncertain[label]
    if not (parameter in formula.definition.parameters and parameter.sigma and parameter.sigma.parameters):
        return m.constant(formula.sigmas[label])
    inputs = [values[name] for name in parameter.sigma.names]
    (sigma,) = outputs_of(build(parameter.sigma, list(map(shape_of, inputs))), m, inputs)
    return m.select(m.is_less(sigma, 0.0), math.nan, sigma)


def _errors(formula: Formula, columns: list[str], is_native: bool) -> CompiledFunction:
    """A function of one row. It is NaN where slopes and curvatures miss how the value changes."""
    uncertain, m = formula.uncertain_chain(columns), SimplifiedChain(guards_digits=True)
    cells, nodes = [m.add_parameter((), name) for name in columns], uncertain.parameters[len(columns) :]
    values = {name: m.constant(x) for name, x in formula.point.items()} | dict(
        zip(columns, cells, strict=True)
    )
    sigmas = [filled(m, _sigma(formula, node.name, m, values), node.shape) for node in nodes]
    sigma: Value = 0.0
    if nodes:
        mixed, fixed, units = in_independent_errors(uncertain, m, cells, sigmas, formula.correlation)
        found = spread(mixed, m, [*fixed, *(m.mul(0.0, error) for error in units)], units)
        sigma = m.select(found.is_missed, math.nan, found.sigma(m))
    m.finish([filled(m, sigma, uncertain.outputs[0].shape)])
    return CompiledFunction(Model("sigma", columns, {}, lambda shapes: m), [], native=is_native)


class Table:
    """Iterating gives the output a block at a time, in columns that are named by position."""

    def __init__(self, formula: Formula, data: DataFile, wrt: Wrt, mode: Mode | None, as_text: bool) -> None:
        self._formula, self._data, self._mode, self._as_text = formula, data, mode, as_text
        self._wrt = wrt_names(formula, wrt)
        self._troubles: dict[str, _Trouble] = {}
        self._otherwise = "an error is negative, or it is not found to second order" * bool(formula.uncertain)
        self.rows_written = 0
        self.titles: list[str] = []  # Known once the first block is.

    def _name_columns(self, function: Rowwise) -> None:
        data = self._data
        bound = {position: name for name, position in data.positions.items()}
        titles = [title or bound.get(position, "") for position, title in enumerate(data.titles)]
        results = [
            title
            for output in function.outputs
            for title in [output, *(f"d{output}/d{name}" for name in function.varied)]
            + [f"sigma({output})"] * bool(self._formula.uncertain)
        ]
        if clash := next((title for title in results if title in titles), None):
            raise DataError(f"{data.name} already has a column '{clash}'; give the function another name")
        self.titles = titles + results

    def __iter__(self) -> Iterator[pl.DataFrame]:
        formula, data = self._formula, self._data
        function = errors = None
        for block in data.blocks():
            if function is None:
                blocks_expected = max(1, data.size // max(data.done, block.rows.size))
                function = Rowwise(
                    formula, data.positions, self._wrt, block.rows.size * blocks_expected, self._mode
                )
                errors = (
                    _errors(formula, list(data.positions), function.is_native) if formula.uncertain else None
                )
                self._name_columns(function)
            results = list(function(block.rows.columns))
            if errors:
                sigmas = errors.map(*block.rows.columns.values())[0].reshape(block.rows.size, -1).T
                results = [np.vstack(pair) for pair in zip(results, sigmas, strict=True)]
            self.rows_written += block.rows.size
            yield self._joined(block, [row for rows in results for row in rows])

    def _joined(self, block: Block, results: list[Array]) -> pl.DataFrame:
        gaps, is_finite = block.rows.has_gap(), np.isfinite(results[0])
        for result in results[1:]:
            is_finite &= np.isfinite(result)
        self._count("an empty cell, and no results", block.rows, gaps, explain=False)
        self._count("a NaN or infinite result", block.rows, ~is_finite & ~gaps, explain=True)
        # Adding 0 takes the sign off a zero.
        columns = [pl.Series(str(i), x + 0.0) for i, x in enumerate(results, block.cells.width)]
        if gaps.any():
            columns = [column.scatter(np.flatnonzero(gaps), None) for column in columns]
        return (self._without_formulas(block) if self._as_text else block.cells).hstack(columns)

    def _without_formulas(self, block: Block) -> pl.DataFrame:
        """The columns that were read as numbers hold none."""
        others = block.cells.drop(map(str, set(self._data.positions.values())))
        text = others.select(pl.col(pl.String, pl.Categorical, pl.Enum).cast(pl.String))
        if not text.width:
            return block.cells
        is_hit = text.select(pl.any_horizontal(would_run(pl.all())).fill_null(False)).to_series()
        kind = "text that a spreadsheet would run as a formula, which gains a leading '"
        self._count(kind, block.rows, is_hit.to_numpy(), explain=False)
        return block.cells.with_columns(text.select(kept_as_text(pl.all()))) if is_hit.any() else block.cells

    def _count(self, kind: str, rows: Rows, is_hit: np.ndarray, explain: bool) -> None:
        if not is_hit.any():
            return
        if kind not in self._troubles:
            index = int(is_hit.argmax())
            first = Note(f"the first is row {rows.numbers[index]}")
            if explain:
                cause = blame(self._formula, rows.cells(index), self._wrt, self._otherwise)
                first = Note(f"{first.message}, where {cause.message}", cause.span)
            self._troubles[kind] = _Trouble(0, first)
        count, first = self._troubles[kind]
        self._troubles[kind] = _Trouble(count + int(is_hit.sum()), first)

    def notes(self) -> list[Note]:
        """Once all the rows are read."""
        return [Note(note) for note in self._data.notes] + [
            Note(f"{counted(count, 'row')} with {kind}; {first.message}", first.span)
            for kind, (count, first) in self._troubles.items()
        ]
