"""The short expressions that options take: of columns, of fitted parameters, or constant."""

from __future__ import annotations

import numpy as np

from revdiff.chain.op import BUILTINS
from revdiff.data.rows import Array, Rows
from revdiff.data.rowwise import Rowwise, blame
from revdiff.errors import ArgumentError, DataError, FormulaError, Source
from revdiff.formula import Formula
from revdiff.syntax.definition import Parameter
from revdiff.syntax.parser import parse
from revdiff.syntax.resolver import CONSTANTS, Resolver


class Expression:
    """`names` are all that it uses as values, constants included: a column may hide one."""

    def __init__(self, text: object, role: str, may_have_label: bool = False) -> None:
        if not isinstance(text, str):
            raise ArgumentError(f"{role} is an expression as text, not {type(text).__name__}")
        self.role, self._source = role, Source(text)
        self.label = " ".join(text.split())
        if not self.label:
            raise ArgumentError(f"{role} is empty")
        clause, *others = parse(self._source)
        if may_have_label and len(clause) == 3 and clause[0].kind == "name":
            self.label, clause = clause[0].text, clause[2:]
        if others or len(clause) > 1:
            hint = "; write == to compare" * (clause[1:2] == ["="])
            raise FormulaError(f"{role} takes one expression{hint}", (self._source, 0, len(text)))
        (self._tree,) = clause
        if self._tree.kind == "call" and self._tree.text.lower() not in BUILTINS and not may_have_label:
            raise FormulaError(
                f"unknown function '{self._tree.text}'; "
                f'if this is a column, write v here and add --column v="{self.label}"',
                (self._source, 0, len(text)),
            )
        names, pending = [], [self._tree]
        while pending:
            tree = pending.pop()
            names += [tree.text] * (tree.kind == "name")
            pending += reversed(tree.children[tree.kind == "keyword" :])
        self.names = list(dict.fromkeys(names))

    @property
    def free_names(self) -> list[str]:
        return [name for name in self.names if name not in CONSTANTS]

    def formula(self, parameters: list[str]) -> Formula:
        span = (self._source, self._tree.start, self._tree.end)
        resolver = Resolver(self._source, {}, self.role, [Parameter(name, span) for name in parameters])
        return Formula(resolver.finish(self._tree, span))

    def on_rows(self, rows: Rows) -> Array:
        """Its value on each row, which must be finite."""
        formula = self.formula(list(rows.columns))
        if self._tree.kind == "name" and self._tree.text in rows.columns:
            values = rows.columns[self._tree.text]
        else:
            function = Rowwise(formula, rows.columns, [], work=0)
            if len(function.outputs) != 1:
                raise FormulaError(f"{self.role} must give one number a row", formula.definition.span)
            values = function(rows.columns)[0, 0]
        if not (is_finite := np.isfinite(values)).all():
            index = int(is_finite.argmin())
            cause = blame(formula, rows.cells(index), [])
            hint = "; leave such rows out with --where" * (self.role != "where")
            raise DataError(f"{rows.place(index)}: {cause.message}{hint}", cause.span)
        return values
