"""Selects and checks the rows of a fit, and parts them into groups."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from revdiff.data.rows import Array, Rows, counted
from revdiff.errors import ArgumentError, DataError, Error
from revdiff.fitting.curve import Curve
from revdiff.fitting.fit_problem import Problem
from revdiff.fitting.losses import Points
from revdiff.fitting.request import Request
from revdiff.fitting.sources import Sources
from revdiff.fitting.unknowns import Unknowns
from revdiff.formula import Formula


class Group(NamedTuple):
    """Its `label` is None if it is all the data. `problem` is an error if it cannot be fitted."""

    label: str | None
    problem: Problem | Error
    skipped: int = 0


class Dataset:
    """`titles` are those of the columns that names took. `notes` hold for all `groups`."""

    def __init__(self, formula: Formula, data: Any, request: Request) -> None:
        self._sources = sources = Sources(formula, data, request)
        self._request, self._expressions = request, (sources.response, sources.sigma, sources.x_sigma)
        self.response, self.titles, self.notes = sources.response, sources.titles, sources.notes
        self.is_grouped = bool(request.by) or len(sources.tables) > 1
        rows = sum(table.size for table in sources.tables.values() if isinstance(table, Rows))
        self.curve = Curve(sources.formula, Unknowns(sources.formula, request.wrt, request.bounds), rows)
        if sources.x_sigma and len(self.curve.predictors) != 1:
            raise ArgumentError(f"--sigma-x needs a model of one column, not {len(self.curve.predictors)}")
        self.groups = [
            group
            for name, table in sources.tables.items()
            for group in (self._groups(name, table) if isinstance(table, Rows) else [Group(name, table)])
        ]
        if not self.groups:
            raise DataError("; ".join(["there are no rows to fit", *self.notes[-2:]]))

    def _groups(self, file: str | None, rows: Rows) -> Iterator[Group]:
        prefix, gaps, where = f"{file}: " * bool(file), rows.has_gap(), self._sources.where
        is_wanted = np.ones(rows.size, bool)
        if gaps.any():
            self.notes.append(
                f"{prefix}skipped {counted(int(gaps.sum()), 'row')} with an empty cell; "
                f"the first is row {rows.numbers[gaps.argmax()]}"
            )
        if where and rows.size:
            values = where.on_rows(rows)
            where.check(rows.where(~gaps), values[~gaps])
            is_wanted = (values != 0) & ~np.isnan(values)
            left_out = counted(int((~is_wanted & ~gaps).sum()), "row")
            self.notes += [f"{prefix}skipped {left_out} where not {where.label}", *where.unmatched(rows)]
        used = rows.where(is_used := is_wanted & ~gaps)
        found = [e.on_rows(used) if e and used.size else None for e in self._expressions]
        if not self._request.by:
            yield self._group(file, used, found, rows.size - used.size)
            return
        members: dict[tuple[str, ...], list[int]] = {}
        for index, key in enumerate(zip(*(rows.labels[name] for name in self._request.by), strict=True)):
            members.setdefault(key, []).append(index)
        places = np.cumsum(is_used) - 1
        for key, indices in members.items():
            if all(key) and is_wanted[indices].any():
                own = places[indices][is_used[indices]]
                parts = [None if x is None else x[own] for x in found]
                label = ", ".join(f'"{x}"' if key[1:] and ", " in x else x for x in key)
                yield self._group(prefix + label, used.part(own), parts, len(indices) - len(own))

    def _group(self, label: str | None, rows: Rows, found: Sequence[Array | None], skipped: int) -> Group:
        try:
            return Group(label, self._problem(rows, found, skipped), skipped)
        except DataError as error:
            if not self.is_grouped:
                raise
            return Group(label, error, skipped)

    def _problem(self, rows: Rows, found: Sequence[Array | None], skipped: int) -> Problem:
        unknowns, (observed, sigmas, x_sigmas) = self.curve.unknowns, found
        sizes = zip(unknowns.names, unknowns.sizes, strict=True)
        count = sum(size for name, size in sizes if name not in self._request.shared)
        if observed is None or rows.size < max(count, 1):
            after = f" (after skipping {skipped:,})" * bool(skipped)
            hints = "".join(f"; {note}" for note in self.notes if note.startswith("no row has"))
            raise DataError(
                f"cannot fit {counted(count, 'parameter')} to {counted(rows.size, 'row')}{after}{hints}"
            )
        for expression, values in zip(self._expressions, found, strict=True):
            if expression and values is not None:
                expression.check(rows, values)
        limits = [("sigma", sigmas, "be above 0"), ("sigma_x", x_sigmas, "not be negative")]
        limits.append(("the count", observed if self._request.loss == "poisson" else None, "not be negative"))
        for role, values, rule in limits:
            if values is not None and (is_bad := values <= 0 if role == "sigma" else values < 0).any():
                index = int(is_bad.argmax())
                raise DataError(f"{rows.place(index)}: {role} is {values[index]:g}, and must {rule}")
        columns = {name: rows.columns[name] for name in self.curve.predictors}
        return Problem(self.curve, rows, Points(columns, observed, sigmas, x_sigmas))
