"""Results and compiled functions as typeset maths, for `_repr_latex_`. None means "too large to show"."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from revdiff.chain.nodes import Chain
from revdiff.chain.op import Value
from revdiff.chain.shapes import shape_of
from revdiff.engine.derivation import partials
from revdiff.writers.latex import Latex, aligned
from revdiff.writers.phrases import Phrase
from revdiff.writers.tidy import TidyChain

if TYPE_CHECKING:
    from revdiff.engine.compiled import CompiledFunction
    from revdiff.engine.evaluation import Result

_MOST_NODES = 200
_MOST_NUMBERS = 100


def _displayed(equations: list[tuple[str, str]]) -> str:
    return f"$\\displaystyle {aligned(equations)}$"


def _definition(name: str, written: Chain, latex: Latex) -> list[tuple[str, str]]:
    listing = latex.listing(written)
    header = f"{latex.name(name)}({', '.join(latex.name(node.name) for node in written.parameters)})"
    return [*((local.name, local.text) for local in listing.locals), (header, listing.results[0])]


def _number(value: Value, latex: Latex) -> str:
    if shape_of(value):
        return latex.array([Phrase(_number(item, latex)) for item in value]).text
    size = latex.digits(float(f"{abs(value):.6g}"))
    return (latex.negative(size) if value < 0 else size).text


def result_latex(result: Result) -> str | None:
    name, latex = result.name or "f", Latex(result.formula.parameters)
    rows = [(latex.name(parameter), value) for parameter, value in result.point.items()]
    rows += [(latex.name(name), result.value)]
    rows += [(rf"\sigma_{{{latex.name(name)}}}", result.sigma)] * (result.sigma is not None)
    rows += [(latex.partial(name, parameter), partial) for parameter, partial in result.grad.items()]
    rows += [(rf"\nabla^2 {latex.name(name)}", result.hessian)] * (result.hessian is not None)
    if sum(math.prod(shape_of(value)) for _, value in rows) > _MOST_NUMBERS:
        return None
    written = result.formula.chain(result.formula.inputs())
    equations = _definition(name, written, latex) if result.name and len(written.nodes) <= _MOST_NODES else []
    equations += [(left, _number(value, latex)) for left, value in rows]
    return _displayed(equations) + "".join(f"\n\nNote: {note}" for note in result.notes)


def function_latex(function: CompiledFunction) -> str | None:
    model, name, latex = function.model, function.name or "f", Latex(function.parameters)
    try:
        written = model.chain([shape_of(model.defaults.get(parameter)) for parameter in model.parameters])
    except Exception:  # It needs arrays, and their shapes are not known until it is called.
        return None
    if len(written.nodes) > _MOST_NODES or any(
        math.prod(node.shape) > _MOST_NUMBERS for node in written.nodes
    ):
        return None
    for node, parameter in zip(written.parameters, model.parameters, strict=True):
        node.name = parameter
    if any(node.op.name == "reduced_scalar" for node in written.nodes):  # These scalars stand for arrays.
        return _displayed(_definition(name, written, latex))
    wrt = [function.parameters.index(parameter) for parameter in function.wrt]
    equations = _definition(name, written, latex)
    listing = latex.listing(partials(written, wrt, TidyChain()))
    equations += [(local.name, local.text) for local in listing.locals]
    lefts = [latex.partial(name, parameter) for parameter in function.wrt]
    return _displayed(equations + list(zip(lefts, listing.results, strict=True)))
