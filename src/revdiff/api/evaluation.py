"""`evaluate`: a formula's value and partials at its own point, on the interpreter."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial

from revdiff.api.notes import Note, hessian_note, kink_notes, partial_notes, undefined_value
from revdiff.calculus.batches import batched_jacobian
from revdiff.calculus.derivatives import (
    Mode,
    cheaper_mode,
    linearize,
    masked_if_needed,
    results,
)
from revdiff.calculus.linearization import Linearization
from revdiff.calculus.programs import check_size, hessian_matrix, last_differentiated, named
from revdiff.chain.nodes import Chain, forward_pass
from revdiff.chain.op import Value
from revdiff.chain.shapes import shape_of
from revdiff.formula import Correlation, Formula, Wrt, check_mode, wrt_positions
from revdiff.interpret.run import all_finite, interpreter
from revdiff.transforms.hoist import hoisted
from revdiff.workspace import Point, Workspace


class Result:
    """`grad` maps each parameter's name to its partial: the value's shape, then the parameter's.

    `hessian`, if asked for, has rows over the flattened parameters. If parameters have a ±, `sigma` is
    the value's standard uncertainty, and `shares` is each one's part of its variance.
    """

    def __init__(self, formula: Formula, value: Value, grad: dict[str, Value], notes: list[Note]) -> None:
        self.formula = formula
        self.name = formula.name
        self.line = formula.line
        self.point = formula.point
        self.value = value
        self.grad = grad
        self.located_notes = notes
        self.hessian: Value | None = None
        self.sigma: Value | None = None
        self.shares: dict[str, Value] = {}

    @property
    def notes(self) -> list[str]:
        return [note.message for note in self.located_notes]

    def with_notes_on_the_text(self) -> Result:
        self.located_notes[:0] = (Note(*note) for note in self.formula.definition.notes)
        return self

    def _repr_latex_(self) -> str | None:
        from revdiff.explain.notebook import result_latex

        return result_latex(self.formula, self)

    def __repr__(self) -> str:
        fields = {name: getattr(self, name) for name in ("value", "grad", "hessian", "sigma")}
        shown = [f"{name}={value!r}" for name, value in fields.items() if value is not None]
        return f"Result({', '.join(shown + [f'notes={self.notes}'] * bool(self.notes))})"


def evaluate(
    text: str,
    *,
    at: Point | None = None,
    wrt: Wrt = None,
    mode: Mode | None = None,
    hessian: bool = False,
    correlation: Correlation | None = None,
    tolerance: float | None = None,
) -> Result:
    """The value and partials of the text's last statement, at the point in its header, or `at`.

    >>> evaluate("f(x=3, y=5): x^2 * y").grad
    {'x': 30.0, 'y': 9.0}
    """
    formula = Workspace(tolerance, at, correlation).read_only(text)
    return evaluate_formula(formula, wrt=wrt, mode=mode, hessian=hessian).with_notes_on_the_text()


def evaluate_formula(
    formula: Formula, *, wrt: Wrt = None, mode: Mode | None = None, hessian: bool = False
) -> Result:
    """Without a `mode`, it takes the one that needs fewer sweeps."""
    check_mode(mode)
    inputs = formula.inputs()
    positions = wrt_positions(wrt, formula.parameters, formula.name)
    chain = formula.chain(inputs)
    varied = [chain.parameters[position] for position in positions]
    cheaper = cheaper_mode(chain.outputs, varied)
    with interpreter(chain) as m:
        values = forward_pass(chain, m, inputs)
        if not all_finite(values[-1:]):
            raise undefined_value(m, chain, values)
        notes = kink_notes(m, chain, values, varied)
        at = swept = partial(Linearization, chain, m, values, varied)
        if (quicker := hoisted(chain)) is not chain:
            swept = partial(linearize, quicker, m, inputs, positions)
        partials = masked_if_needed(lambda masked: batched_jacobian(swept(masked), mode or cheaper)[0])
        if not all_finite(partials):
            notes += partial_notes(at(True), partials)
    grad = {node.name: _published(x) for node, x in zip(varied, partials, strict=True)}
    result = Result(formula, _published(values[-1]), grad, notes)
    if hessian:
        result.hessian = _hessian(chain, inputs, positions, mode)
        if not all_finite([result.hessian]) and all_finite(partials):
            with interpreter(chain):
                notes.append(hessian_note(at(True)))
    if formula.uncertain:
        from revdiff.api.uncertainty import uncertainty

        sigma, shares, remarks = uncertainty(formula)
        result.sigma, result.shares = _published(sigma), {name: _published(x) for name, x in shares.items()}
        notes += remarks
    return result


def _published(value: Value) -> Value:
    """A float, or an array that nothing else holds."""
    return value.copy() if shape_of(value) else float(value)


def _hessian(chain: Chain, inputs: Sequence[Value], positions: Sequence[int], mode: Mode | None) -> Value:
    check_size(chain, positions, "hessian")
    gradient = last_differentiated(chain, positions, "hessian", masked=True)
    with interpreter(gradient) as m:
        at = linearize(gradient, m, inputs, positions, masked=True)
        blocks = named(results(at), batched_jacobian(at, mode)).hessian
    return hessian_matrix(blocks, chain.outputs[0].shape, [math.prod(node.shape) for node in at.wrt])
