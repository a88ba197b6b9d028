"""Reads the constraints of `minimize`, and gives their values, slopes and curvatures over its one vector."""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from revdiff.api.compiled import CompiledFunction
from revdiff.api.evaluation import evaluate_formula
from revdiff.api.models import Model
from revdiff.calculus.compressed import end_to_end
from revdiff.calculus.programs import hessian_matrix
from revdiff.chain.nodes import Chain, outputs_of
from revdiff.chain.op import Value
from revdiff.chain.scan import loosest_tolerance
from revdiff.chain.shapes import Shape, cut_into
from revdiff.data.rows import Array
from revdiff.data.rowwise import at_point, has_kinks
from revdiff.errors import FormulaError, Source, quote, suggestion
from revdiff.fitting.unknowns import Unknowns
from revdiff.formula import Formula
from revdiff.syntax.definition import Definition, NamedValue
from revdiff.syntax.parser import parse
from revdiff.syntax.scope import Scope
from revdiff.syntax.statement import read_bare
from revdiff.syntax.tree import Tree
from revdiff.workspace import Workspace

_SIDES = {"==": 0, "=": 0, ">=": 1, "≥": 1, ">": 1, "<=": -1, "≤": -1, "<": -1}


class Constraint(NamedTuple):
    """`difference` is the left side less the right. It must be 0, or not on the other `side` of 0."""

    label: str
    difference: Definition
    side: int


def _read(text: str, scope: Scope) -> list[Constraint]:
    source = Source(text)
    clause, *others = parse(source)
    parts = list(clause[0].children) if len(clause) == 1 and clause[0].kind == "comparison" else clause
    signs = [getattr(part, "text", part) for part in parts[1::2]]
    if others or not signs or not _SIDES.keys() >= set(signs):
        raise FormulaError(
            "a constraint compares with ==, <= or >=, as in x + y <= 1", (source, 0, len(text))
        )
    constraints = []
    for (left, right), sign in zip(pairwise(parts[::2]), signs, strict=True):
        tree = Tree("binary", "-", (left, right), left.start, right.end, left.end)
        difference = read_bare(source, [[tree]], scope).definition
        constraints.append(
            Constraint(quote((source, left.start, right.end), len(text)), difference, _SIDES[sign])
        )
    return constraints


def constrained(
    formula: Formula, texts: Sequence[str], workspace: Workspace
) -> tuple[Formula, list[Constraint]]:
    """A bare formula gains the names that only its constraints have, if they are free or in the point."""
    scope = Scope(workspace.scope.tolerance, workspace.scope)
    for x in formula.definition.parameters:
        assert x.value is not None
        scope.define(
            x.name, x if isinstance(x, NamedValue) else NamedValue(x.name, x.span, x.value, None, True)
        )
    constraints = [constraint for text in texts for constraint in _read(text, scope)]
    parameters = {x.name: x for x in formula.definition.parameters}
    for constraint in constraints:
        workspace.formula(constraint.difference)
        for x in constraint.difference.parameters:
            if (
                x.name not in parameters
                and formula.definition.is_bare
                and (not x.value or x.name in scope.point)
            ):
                parameters[x.name] = x
            elif not x.value:
                hint = suggestion(x.name, parameters) or "; make it a parameter in the header"
                raise FormulaError(f"unknown name '{x.name}'{hint}", x.span)
    widened = Formula(formula.definition.with_parameters(list(parameters.values())))
    return widened.started(parameters), constraints


class Constraints:
    """Each element is a row, whose value must be 0 where it `is_equality`, and else not negative."""

    def __init__(self, constraints: Sequence[Constraint], formula: Formula, unknowns: Unknowns) -> None:
        self._constraints, self._unknowns, self._formula = constraints, unknowns, formula
        self._parts = [at_point(Formula(constraint.difference), formula.point) for constraint in constraints]
        for part in self._parts:
            evaluate_formula(part, wrt=[])  # A start with no value is an error that names the operation.
        self._chains = [part.chain(part.inputs()) for part in self._parts]
        self._shapes = [chain.outputs[0].shape for chain in self._chains]
        sides = np.repeat([x.side for x in constraints], list(map(math.prod, self._shapes)))
        self.is_equality, self._signs = sides == 0, np.where(sides < 0, -1.0, 1.0)
        self.has_kinks = any(map(has_kinks, self._chains))
        self.tolerance = max(map(loosest_tolerance, self._chains))
        self._rows, self._weighted = (
            CompiledFunction(
                Model("constraints", names, formula.point, self._chain), unknowns.names, native=False
            )
            for names in (formula.parameters, [*formula.parameters, "the weights"])
        )

    def _chain(self, shapes: Sequence[Shape]) -> Chain:
        """With a parameter more than the formula has, it gives the rows' sum with those weights."""
        m = Chain()
        inputs = [m.add_parameter(shape) for shape in shapes]
        values: dict[str, Value] = dict(zip(self._formula.parameters, inputs, strict=False))
        pieces = []
        for part, chain in zip(self._parts, self._chains, strict=True):
            arguments = [values[x] if x in values else m.constant(part.point[x]) for x in part.parameters]
            pieces.append(outputs_of(chain, m, arguments)[0])
        rows = m.mul(end_to_end(m, pieces), m.constant(self._signs))
        return m.finish([m.sum(m.mul(rows, inputs[-1]), (0,)) if len(inputs) > len(values) else rows])

    def values(self, x: Array) -> Array:
        return np.asarray(self._rows(**self._unknowns.point(x)))

    def jacobian(self, x: Array) -> Array:
        blocks = self._rows.jacobian(**self._unknowns.point(x))
        return np.hstack([np.reshape(block, (len(self._signs), -1)) for block in blocks])

    def hessian(self, x: Array, weights: Array) -> Array:
        blocks = self._weighted.hessian(**self._unknowns.point(x), **{"the weights": weights})
        return np.asarray(hessian_matrix(blocks, (), self._unknowns.sizes))

    def by_label(self, weights: Array) -> dict[str, Value]:
        """As multipliers of the constraints as they were written."""
        parts = cut_into(weights * self._signs + 0.0, self._shapes)
        return {constraint.label: part for constraint, part in zip(self._constraints, parts, strict=True)}
