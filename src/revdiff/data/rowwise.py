"""A formula as a function of one row of data, run on all the rows at once."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from copy import copy

import numpy as np

from revdiff.api.compiled import CompiledFunction
from revdiff.api.evaluation import evaluate_formula
from revdiff.api.models import Model
from revdiff.api.notes import Note
from revdiff.calculus.derivatives import Mode
from revdiff.chain import ops
from revdiff.chain.nodes import Chain, outputs_of
from revdiff.chain.op import Value
from revdiff.chain.ops.layout import elements_of, from_elements
from revdiff.chain.scan import all_nodes, has_equations, loosest_tolerance
from revdiff.chain.shapes import element_keys, shape_of
from revdiff.data.rows import Array
from revdiff.errors import DomainError, FormulaError, LimitError, ShapeError
from revdiff.formula import Formula, Wrt, numbers_among, wrt_positions
from revdiff.syntax.builder import build
from revdiff.transforms.lower import replayed
from revdiff.transforms.simplify import SimplifiedChain
from revdiff.transforms.unroll import unrolled

# With fewer nodes than this to evaluate, the interpreter is done before LLVM has loaded.
_NATIVE_WORK = 10_000_000


def element_names(name: str, shape: Sequence[int]) -> list[str]:
    return [name + "".join(f"[{i}]" for i in key) for key in element_keys(tuple(shape))]


def wrt_names(formula: Formula, wrt: Wrt) -> list[str]:
    return [formula.parameters[i] for i in wrt_positions(wrt, formula.parameters, formula.name)]


def at_point(formula: Formula, point: Mapping[str, Value]) -> Formula:
    moved = copy(formula)
    moved.point, moved.uncertain = {**formula.point, **point}, {}
    return moved


def blame(formula: Formula, point: Mapping[str, Value], wrt: Sequence[str], otherwise: str = "") -> Note:
    """Why the value or a partial is not finite at this point."""
    try:
        notes = evaluate_formula(at_point(formula, point), wrt=wrt).located_notes
    except (DomainError, ShapeError) as error:
        return Note(error.message, error.span)
    return next(
        (note for note in notes if " because " in note.message), Note(otherwise or "the result overflows")
    )


def has_kinks(chain: Chain) -> bool:
    return any(node.op.kink for node in all_nodes(chain))


def _on_elements(written: Chain) -> Chain:
    """With scalars for parameters and outputs. Inside, an equation on arrays keeps them."""
    try:
        return unrolled(written)
    except LimitError:
        if not has_equations(written):
            raise
    m = SimplifiedChain(guards_digits=True)
    shapes = [node.shape for node in written.parameters]
    inputs = from_elements(m, [m.add_parameter() for shape in shapes for _ in element_keys(shape)], shapes)
    return m.finish(elements_of(m, outputs_of(written, m, inputs)[0]))


class Rowwise:
    """The parameters in `columns` change from row to row, and the others keep their written values.

    Arrays are written out, so `outputs` and `varied` name single elements, as in `c[0]`. `work` is
    about how many rows will be evaluated in all. `given` are those whose elements `inputs` takes, if they
    are not just the varied ones.
    """

    def __init__(
        self,
        formula: Formula,
        columns: Collection[str],
        wrt: Sequence[str],
        work: int,
        mode: Mode | None = None,
        given: Sequence[str] | None = None,
    ) -> None:
        shapes = {
            name: () if name in columns else shape_of(formula.point[name]) for name in formula.parameters
        }
        fixed = [None if name in columns else formula.point[name] for name in formula.parameters]
        written = build(formula.definition, list(shapes.values()), (), numbers_among(fixed))
        for node in all_nodes(written):
            if node.op is ops.REDUCED_SCALAR:  # On one row mean(x) is just x, which nobody means.
                raise FormulaError(
                    "this needs a whole column, but the formula sees one row at a time", node.span
                )
        self.elements = {name: element_names(name, shape) for name, shape in shapes.items()}
        self.outputs = element_names(formula.name, written.outputs[0].shape)
        if not self.outputs:
            raise FormulaError("the result is an empty array", formula.definition.span)
        self.varied = [element for name in wrt for element in self.elements[name]]
        self.has_kinks = has_kinks(written)
        self.tolerance = loosest_tolerance(written)
        self._point = formula.point
        self.chain = scalars = _on_elements(written)
        names = [element for elements in self.elements.values() for element in elements]
        positions = {name: position for position, name in enumerate(names)}
        self.varied_positions = [positions[name] for name in self.varied]
        self._given = [
            positions[x] for name in (wrt if given is None else given) for x in self.elements[name]
        ]
        self.varied_nodes = [scalars.parameters[position] for position in self.varied_positions]
        self.is_native = work * len(scalars.nodes) * len(self.outputs) > _NATIVE_WORK or any(
            node.op.has_body for node in scalars.nodes
        )
        self._functions = [
            CompiledFunction(_one_output(scalars, position, output, names), self.varied, mode, self.is_native)
            for position, output in enumerate(self.outputs)
        ]

    def _arguments(self, columns: Mapping[str, Value], values: Mapping[str, Value]) -> list[Value]:
        return [
            argument
            for name in self.elements
            for argument in ([columns[name]] if name in columns else np.ravel(values[name]).tolist())
        ]

    def inputs(self, columns: Mapping[str, Value], varied: Sequence[Value]) -> list[Value]:
        """For the parameters of `chain`, given a value for each varied element."""
        inputs = self._arguments(columns, self._point)
        for position, value in zip(self._given, varied, strict=True):
            inputs[position] = value
        return inputs

    def into(self, out: Array, columns: Mapping[str, Array], varied: Sequence[Value]) -> None:
        """The rows of the one output. The varied elements may change from row to row too."""
        if not columns:
            varied = [np.broadcast_to(varied[0], out.shape[1:]), *varied[1:]]
        self._functions[0].map(*self.inputs(columns, varied), out=out)

    def __call__(
        self, columns: Mapping[str, Array], point: Mapping[str, Value] | None = None, out: Array | None = None
    ) -> Array:
        """For each output, a row of values and one for each partial. `point` replaces written values."""
        arguments = self._arguments(columns, {**self._point, **(point or {})})
        if out is None:
            out = np.empty((len(self.outputs), 1 + len(self.varied), len(next(iter(columns.values())))))
        for function, rows in zip(self._functions, out, strict=True):
            if columns.keys().isdisjoint(self.elements):  # Every row is the same.
                rows[:] = np.hstack(function.value_and_grad(*arguments))[:, None]
            else:
                function.map(*arguments, out=rows)
        return out


def _one_output(scalars: Chain, position: int, name: str, parameters: Sequence[str]) -> Model:
    chain = (
        replayed(scalars, SimplifiedChain(), slice(position, position + 1))
        if scalars.outputs[1:]
        else scalars
    )
    return Model(name, parameters, {}, lambda shapes: chain)
