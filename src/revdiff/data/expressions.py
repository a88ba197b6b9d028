"""The short expressions that options take: of columns, of fitted parameters, or constant."""

from __future__ import annotations

import numpy as np

from revdiff.chain.op import BUILTINS
from revdiff.data.rows import Array, Rows
from revdiff.data.rowwise import Rowwise, blame
from revdiff.errors import ArgumentError, DataError, FormulaError, Source, suggestion
from revdiff.formula import Formula
from revdiff.syntax.definition import Parameter
from revdiff.syntax.parser import parse
from revdiff.syntax.resolver import CONSTANTS, Resolver
from revdiff.syntax.scope import Scope
from revdiff.syntax.tree import Tree


class Expression:
    """`names` are all that it uses as values, constants included: a column may hide one.

    `labels` are the names that it compares with text in quotes.
    """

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
        self._matches: dict[str, tuple[str, str, str]] = {}  # By a name that stands for each such comparison.
        names, pending = [], [self._tree]
        while pending:
            if not self._take_match(tree := pending.pop()):
                names += [tree.text] * (tree.kind == "name")
                pending += reversed(tree.children[tree.kind == "keyword" :])
        self.names = list(dict.fromkeys(names))
        self.labels = list(dict.fromkeys(name for name, _, _ in self._matches.values()))

    def _take_match(self, tree: Tree) -> bool:
        """Turns `well == "A1"` into the name of a column of ones and zeros."""
        parts = {part.kind: part for part in tree.children} if len(tree.children) == 3 else {}
        if tree.kind != "comparison" or parts.keys() != {"name", "operator", "text"}:
            return False
        if parts["operator"].text not in ("==", "!=", "≠"):
            raise FormulaError("text is compared only with == or !=", (self._source, tree.start, tree.end))
        text = self._source.text[parts["text"].start + 1 : parts["text"].end - 1].strip()
        tree.kind, tree.text, tree.children = "name", f"match {len(self._matches)}", ()
        self._matches[tree.text] = parts["name"].text, parts["operator"].text, text
        return True

    @property
    def free_names(self) -> list[str]:
        return [name for name in self.names if name not in CONSTANTS]

    def formula(self, parameters: list[str], scope: Scope | None = None) -> Formula:
        span = (self._source, self._tree.start, self._tree.end)
        resolver = Resolver(
            self._source, scope or Scope(), self.role, [Parameter(x, span) for x in parameters]
        )
        return Formula(resolver.finish(self._tree, span))

    def _with_matches(self, rows: Rows) -> Rows:
        matches = {
            key: ((rows.labels[name] == text) == (operator == "==")).astype(float)
            for key, (name, operator, text) in self._matches.items()
        }
        return rows._replace(columns=rows.columns | matches)

    def unmatched(self, rows: Rows) -> list[str]:
        """A note on each text that no row has."""
        return [
            f"no row has {name} = {text!r}{suggestion(text, set(rows.labels[name]))}"
            for name, _, text in self._matches.values()
            if not (rows.labels[name] == text).any()
        ]

    def on_rows(self, rows: Rows) -> Array:
        columns = self._with_matches(rows).columns
        formula = self.formula(list(columns))
        if self._tree.kind == "name" and self._tree.text in columns:
            return columns[self._tree.text]
        function = Rowwise(formula, columns, [], work=0)
        if len(function.outputs) != 1:
            raise FormulaError(f"{self.role} must give one number a row", formula.definition.span)
        values: Array = function(columns)[0, 0]
        return values

    def check(self, rows: Rows, values: Array) -> None:
        """That its `values` on these rows are finite."""
        if not (is_finite := np.isfinite(values)).all():
            index, rows = int(is_finite.argmin()), self._with_matches(rows)
            cause = blame(self.formula(list(rows.columns)), rows.cells(index), [])
            hint = "; leave such rows out with --where" * (self.role != "where")
            raise DataError(f"{rows.place(index)}: {cause.message}{hint}", cause.span)
