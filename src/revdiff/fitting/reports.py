"""Quantities that are derived from the fitted parameters, and may call the model."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from revdiff.api.evaluation import evaluate_formula
from revdiff.chain.nodes import outputs_of
from revdiff.chain.op import Value
from revdiff.data.expressions import Expression
from revdiff.data.rowwise import at_point
from revdiff.errors import ArgumentError, DomainError
from revdiff.fitting.curve import Curve
from revdiff.fitting.inference import Errors
from revdiff.formula import Formula
from revdiff.interpret.run import interpreter
from revdiff.syntax.scope import Scope

_TESTED = 8


class Estimate(NamedTuple):
    value: Value
    stderr: Value


def report_formulas(texts: Sequence[str], curve: Curve, scope: Scope) -> dict[str, Formula]:
    """By their labels. In them the model takes its columns first, and the rest by name."""
    model, point = curve.formula, curve.formula.point
    reports = [Expression(text, "report", may_have_label=True) for text in texts]
    labels = {report.label for report in reports if report.names != [report.label]} - set(point)
    if chained := [name for report in reports for name in report.free_names if name in labels]:
        raise ArgumentError(f"a report may use only parameters, and '{chained[0]}' is a report; write it out")
    scope, columns_first = (
        Scope(scope.tolerance, scope),
        sorted(model.definition.parameters, key=lambda x: x.name in point),
    )
    scope.define(model.name, model.definition.with_parameters(columns_first).replace(is_bare=True))
    formulas = {report.label: report.formula(list(point), scope) for report in reports}
    if len(formulas.keys() - set(curve.unknowns.names)) < len(reports):
        raise ArgumentError("each report needs a name of its own, as in half = tau*ln(2)")
    return formulas


class Report:
    """One quantity at the fitted `point`. `failure` says why it has no value, if it has none."""

    def __init__(
        self, formula: Formula, point: Mapping[str, Value], wrt: Sequence[str], errors: Errors
    ) -> None:
        self._formula, self._grad = at_point(formula, point), dict[str, Value]()
        self.estimate, self.failure = Estimate(math.nan, math.nan), ""
        try:
            result = evaluate_formula(self._formula, wrt=wrt)
        except DomainError as error:  # It must not cost the user the fit.
            self.failure = error.message
            return
        shape, self._grad = np.shape(result.value), result.grad
        stderr = errors.of(
            np.concatenate([np.reshape(g, (*shape, -1)) for g in result.grad.values()], axis=-1)
        )
        self.estimate = Estimate(result.value, stderr if shape else float(stderr))

    def profile_interval(self, intervals: Mapping[str, tuple[Value, Value]]) -> tuple[float, float] | None:
        """That of the one parameter that it rests on, carried over, if it only rises or only falls there."""
        moving = [name for name, slope in self._grad.items() if np.any(slope)]
        if len(moving) != 1 or np.shape(self._grad[moving[0]]):
            return None
        (name,), formula = moving, self._formula
        chain, (low, high), centre = formula.chain(formula.inputs()), intervals[name], formula.point[name]
        halves = np.linspace(low, centre, _TESTED), np.linspace(centre, high, _TESTED)
        places = [low, *(x for half in halves for x in half[1:-1].tolist() if math.isfinite(x)), high]
        with interpreter(chain) as m:
            values = [float(outputs_of(chain, m, at_point(formula, {name: x}).inputs())[0]) for x in places]
        steps = np.diff(values)
        return (min(values), max(values)) if (steps >= 0).all() or (steps <= 0).all() else None
