"""Results and compiled functions as typeset maths, for `_repr_latex_`. None leaves the plain repr."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Sequence
from typing import Any

from revdiff.chain import ops
from revdiff.chain.nodes import Chain
from revdiff.chain.op import OPS, Value
from revdiff.chain.shapes import Shape, shape_of
from revdiff.explain.derivation import partials
from revdiff.formula import Formula
from revdiff.writers.latex import Latex, aligned
from revdiff.writers.names import identifiers
from revdiff.writers.phrases import Phrase
from revdiff.writers.tidy import TidyChain

_MOST_NODES = 200
_MOST_NUMBERS = 100


def _displayed(equations: list[tuple[str, str]]) -> str:
    return f"$\\displaystyle {aligned(equations)}$"


def _unused(name: str, names: Collection[str]) -> str:
    return identifiers([*names, name], str, lambda _: False)[-1]


def _definition(name: str, written: Chain, latex: Latex) -> list[tuple[str, str]]:
    listing = latex.listing(written)
    header = f"{latex.name(name)}({', '.join(latex.name(node.name) for node in written.parameters)})"
    return [*((local.name, local.text) for local in listing.locals), (header, listing.results[0])]


def _number(value: Value, latex: Latex) -> str:
    if shape_of(value):
        return latex.array([Phrase(_number(item, latex)) for item in value]).text
    size = latex.digits(float(f"{abs(value):.6g}"))
    return (latex.negative(size) if value < 0 else size).text


def result_latex(formula: Formula, result: Any) -> str | None:
    """`result` is the formula's, from `evaluate`."""
    name = formula.name or "f"
    latex = Latex([name, *formula.parameters])
    rows = [(latex.name(parameter), value) for parameter, value in formula.point.items()]
    rows += [(latex.name(name), result.value)]
    rows += [(latex.uncertainty(name), result.sigma)] * (result.sigma is not None)
    rows += [(latex.partial(name, parameter), partial) for parameter, partial in result.grad.items()]
    rows += [(rf"\nabla^2 {latex.name(name)}", result.hessian)] * (result.hessian is not None)
    if sum(math.prod(shape_of(value)) for _, value in rows) > _MOST_NUMBERS:
        return None
    written = formula.chain(formula.inputs())
    equations = (
        _definition(name, written, latex) if formula.name and len(written.nodes) <= _MOST_NODES else []
    )
    equations += [(left, _number(value, latex)) for left, value in rows]
    return _displayed(equations) + "".join(f"\n\nNote: {note}" for note in result.notes)


def function_latex(
    name: str, parameters: Sequence[str], wrt: Sequence[str], chain_for: Callable[[Shape], Chain]
) -> str | None:
    """With its partials, if its parameters are scalars or have values; else the definition alone.

    `chain_for` takes the shape of each parameter that has no value.
    """
    name = name if name.isidentifier() else _unused("f", parameters)
    names, written = [name, *parameters], _small_chain(chain_for, ())
    if written is not None and not any(node.op is ops.REDUCED_SCALAR for node in written.nodes):
        latex = Latex(names)
        equations = _definition(name, written, latex)
        if all(OPS.get(node.op.name) is node.op for node in written.nodes):  # A user's own op has no formula.
            listing = latex.listing(partials(written, list(map(parameters.index, wrt)), TidyChain()))
            equations += [(local.name, local.text) for local in listing.locals]
            equations += zip([latex.partial(name, x) for x in wrt], listing.results, strict=True)
        return _displayed(equations)
    # Shapes are not known until a call. What reads the same for two lengths does not depend on them.
    trials = [_small_chain(chain_for, (length,)) for length in (_MOST_NUMBERS - 1, _MOST_NUMBERS)]
    texts = {
        None if trial is None else _displayed(_definition(name, trial, _AnyLength(names))) for trial in trials
    }
    return texts.pop() if len(texts) == 1 else None


class _AnyLength(Latex):
    def length(self, value: int) -> Phrase:
        return Phrase(self.name(_unused("length", self._hidden)))


def _small_chain(chain_for: Callable[[Shape], Chain], shape: Shape) -> Chain | None:
    try:
        chain = chain_for(shape)
    except Exception:  # Whatever a Python function raises on arguments that it was not meant for.
        return None
    sizes = [math.prod(node.shape) for node in chain.nodes]
    return chain if len(sizes) <= _MOST_NODES and max(sizes) <= _MOST_NUMBERS else None
