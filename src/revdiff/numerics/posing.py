"""Turns what a front end has written into an equation's node, in the form that is quickest to solve.

A small problem is written out on scalars. One that treats each element alike is a scalar problem at many
points. Any other keeps its arrays.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from math import prod
from operator import attrgetter

from revdiff.chain import ops
from revdiff.chain.algebra import Algebra
from revdiff.chain.body import Body
from revdiff.chain.equation import Problem
from revdiff.chain.masks import filled
from revdiff.chain.nodes import Chain, Node, outputs_of, reachable
from revdiff.chain.op import CONSTANT, Elementwise, Value
from revdiff.chain.ops.layout import elements_of, from_elements
from revdiff.chain.shapes import Shape, broadcast_shapes, describe, shape_of
from revdiff.chain.steps import reshaped
from revdiff.errors import ShapeError
from revdiff.numerics.draft import Draft
from revdiff.numerics.equation import Equation
from revdiff.numerics.flat import flattened, unflattened
from revdiff.numerics.integral import INTEGRAL
from revdiff.numerics.ode import SOLUTION
from revdiff.numerics.root import BRACKETED_ROOT, ROOT
from revdiff.transforms.lower import replayed
from revdiff.transforms.simplify import SimplifiedChain

_MOST_UNKNOWNS = 8  # That are written out on scalars.
_MOST_SHARED = 8


def _rows(m: Algebra, args: Sequence[Value], points: Shape) -> list[Value]:
    """Each array, with a row for each of the points."""
    return [reshaped(m, filled(m, x, points), (prod(points),)) if shape_of(x) else x for x in args]


def _at_points(
    m: Algebra, op: Equation, problem: Problem, args: Sequence[Value], points: Shape
) -> list[Value]:
    """Of a problem on scalars, whose arguments broadcast to the points."""
    found = op.at(m, problem, _rows(m, args, points))
    return [reshaped(m, x, points) if shape_of(x) else filled(m, x, points) for x in found]


def root_of(draft: Draft, starts: Sequence[Value], end: Value | None, tolerance: float) -> list[Value]:
    """The unknowns at which the outputs are all 0. With an `end`, the one start is the other of a bracket."""
    m, chain, _, _ = draft = draft.tidied()
    shapes = [x.shape for x in chain.parameters[: draft.own]]
    unknowns, equations = sum(map(prod, shapes)), sum(prod(x.shape) for x in chain.outputs)
    if unknowns != equations or not unknowns:
        raise ShapeError(f"root needs as many equations as unknowns, not {equations} for {unknowns}")
    op, leading = (ROOT, list(starts)) if end is None else (BRACKETED_ROOT, [*starts, end])
    if [x.shape for x in chain.outputs] == shapes == shapes[:1] and draft.is_elementwise():
        draft = draft.for_one_element()
        return _at_points(
            m, op, draft.problem([()] * len(leading), tolerance), leading + draft.inputs, shapes[0]
        )
    if end is not None and shapes != [()]:
        raise ShapeError(
            "a bracket is for one unknown, or for an array of them that each have their own equation"
        )
    leading = [
        filled(m, x, shape) for x, shape in zip(leading, shapes * (len(leading) // len(shapes)), strict=True)
    ]
    if scalars := draft.on_scalars(_MOST_UNKNOWNS):
        leading = [x for value in leading for x in elements_of(m, value)]
        return from_elements(
            m, op.at(m, scalars.problem([()] * len(leading), tolerance), leading + scalars.inputs), shapes
        )
    body = SimplifiedChain(m.guards_digits)  # With residuals of the unknowns' shapes.
    residuals = flattened(body, outputs_of(chain, body, body.parameters_like(chain)))
    draft = draft._replace(chain=body.finish(unflattened(body, residuals, shapes)))
    return op.at(m, draft.problem(list(map(shape_of, leading)), tolerance), leading + draft.inputs)


def _with_limits(draft: Draft, limits: Sequence[Node]) -> Draft | None:
    """With the limits as more outputs, if they and the integrand rest on the same values.

    A singular end, as in 1/sqrt(a^2 - x^2) up to a, has a finite slope only if both move together.
    """

    def parts(node: Node) -> Sequence[Node]:
        is_plain = isinstance(node.op, Elementwise) and node.op is not ops.ROOT  # `diff` must find that.
        return node.args if is_plain and node.algebra is draft.m else ()

    ends, in_order = list(map(draft.m.node_for, limits)), partial(sorted, key=attrgetter("number"))
    of_limits, of_inputs = reachable(ends, parts), reachable(draft.inputs, parts)
    leaves = in_order(x for x in of_limits | of_inputs if x.op is not CONSTANT and not parts(x))
    if (of_limits & of_inputs).isdisjoint(leaves) or len(leaves) > _MOST_SHARED:
        return None
    body = Chain()
    variable = body.add_parameter((), draft.chain.parameters[0].name)
    values = {x: body.add_parameter(x.shape, x.name) for x in leaves}
    for x in in_order((of_limits | of_inputs).difference(leaves)):
        values[x] = body[x.op](*(values[arg] for arg in x.args), *x.settings)
    outputs = outputs_of(draft.chain, body, [variable, *(values[x] for x in draft.inputs)])
    joined = Draft(draft.m, body.finish([*outputs, *(values[x] for x in ends)]), 1, leaves).tidied()
    return joined if joined.is_elementwise() else None


def integral_of(draft: Draft, low: Value, high: Value, tolerance: float) -> Value:
    m, chain, _, _ = draft = draft.tidied().with_open_switches()
    shape, limits = chain.outputs[0].shape, broadcast_shapes([shape_of(low), shape_of(high)])
    if draft.is_elementwise():
        joined = _with_limits(draft, [high, low])
        draft = (joined or draft).for_one_element()
        problem, ends = draft.problem([(), ()], tolerance), [0.0, 0.0] if joined else [high, low]
        if joined:
            body, both = (Body(replayed(problem.body.chain, Chain(), x)) for x in (slice(1), slice(1, 3)))
            problem = problem._replace(body=body, lineage=problem.lineage[:1], limits=both)
        return _at_points(m, INTEGRAL, problem, ends + draft.inputs, broadcast_shapes([shape, limits]))[0]
    if limits and shape:
        raise ShapeError(f"with limits of {describe(limits)}, the integrand must be a scalar or elementwise")
    draft = draft.on_scalars() or draft
    found = INTEGRAL.at(
        m, draft.problem([(), ()], tolerance), [*_rows(m, [high, low], limits), *draft.inputs]
    )
    return reshaped(m, flattened(m, found), limits or shape)


class System:
    """Differential equations with their start, ready to be read at any time.

    The draft's own parameters are the variable and the states, and its outputs are the rates.
    """

    def __init__(self, draft: Draft, origin: Value, starts: Sequence[Value], tolerance: float) -> None:
        draft = draft.tidied().with_open_switches()
        m, self._shapes = draft.m, [x.shape for x in draft.chain.outputs]
        if not all(map(prod, self._shapes)):
            raise ShapeError("a state of a differential equation cannot be an empty array")
        if shape_of(origin):
            raise ShapeError(f"the start must be at one time, not at {describe(shape_of(origin))}")
        starts = [filled(m, x, shape) for x, shape in zip(starts, self._shapes, strict=True)]
        if scalars := draft.on_scalars():
            draft, starts = scalars, [x for value in starts for x in elements_of(m, value)]
        # A start that the rates use too is one argument, and so one tangent.
        places = {id(x): place for place, x in enumerate(draft.inputs)}
        own = list({id(x): x for x in starts if id(x) not in places}.values())
        self._args = [origin, *own, *draft.inputs]
        problem = draft.problem([(), (), *map(shape_of, own)], tolerance)
        first = Chain()
        parameters = [first.add_parameter(), *(first.add_parameter(shape_of(x)) for x in self._args)]
        by_identity = {id(x): parameter for x, parameter in zip(self._args[1:], parameters[2:], strict=True)}
        self._problem = problem._replace(start=Body(first.finish([by_identity[id(x)] for x in starts])))

    def at(self, m: Algebra, time: Value) -> list[Value]:
        """Each state, with the axes of the times before its own."""
        times = shape_of(time)
        if not prod(times):
            return [filled(m, 0.0, times + shape) for shape in self._shapes]
        points = (prod(times),) if times else ()
        found = SOLUTION.at(m, self._problem, [reshaped(m, time, points), *self._args])
        if self._problem.shapes != self._shapes:
            found = from_elements(m, found, self._shapes, points)
        return [reshaped(m, x, times + shape) for x, shape in zip(found, self._shapes, strict=True)]
