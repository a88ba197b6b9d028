"""Turns what a front end has written into an equation's node, in the form that is quickest to solve.

A small problem is written out on scalars. One that treats each element alike is a scalar problem at many
points. Any other keeps its arrays.
"""

from __future__ import annotations

from collections.abc import Sequence
from math import prod

from revdiff.chain import ops
from revdiff.chain.algebra import Algebra
from revdiff.chain.body import Body
from revdiff.chain.equation import Problem
from revdiff.chain.masks import as_numbers, filled, is_nonzero
from revdiff.chain.nodes import Chain, Node, outputs_of, reachable
from revdiff.chain.op import CONSTANT, RESULT, Elementwise, JointOp, Leaf, Value
from revdiff.chain.ops.layout import elements_of, from_elements
from revdiff.chain.scan import all_nodes, scan_of
from revdiff.chain.shapes import Shape, broadcast_shapes, describe, shape_of
from revdiff.chain.steps import reshaped
from revdiff.errors import LimitError, ShapeError
from revdiff.numerics.equation import Equation
from revdiff.numerics.flat import flattened, unflattened
from revdiff.numerics.integral import INTEGRAL
from revdiff.numerics.ode import SOLUTION
from revdiff.numerics.root import BRACKETED_ROOT, ROOT
from revdiff.numerics.switches import SWITCHES
from revdiff.transforms.lower import replayed
from revdiff.transforms.simplify import SimplifiedChain
from revdiff.transforms.unroll import unrolled

_MOST_ELEMENTS, _MOST_UNKNOWNS, _MOST_NODES = 32, 8, 600
_MOST_STEPS_OPENED = 500


class Draft:
    """A body whose first `own` parameters are its variable, unknowns or states. The others stand for
    `inputs`, which are values of the chain `m`.
    """

    def __init__(self, m: Chain, chain: Chain, own: int, inputs: Sequence[Value]) -> None:
        """What does not depend on the body's own parameters is found outside, if it is an array, is made from
        one, or may jump: a problem around this one must see its own switches.
        """
        self.m, self.own, self.inputs = m, own, list[Value]()
        body, varying = SimplifiedChain(m.guards_digits), chain.dependents(chain.parameters[:own])
        inside: dict[Node, Value] = {x: body.add_parameter(x.shape, x.name) for x in chain.parameters[:own]}
        outside = dict(zip(chain.parameters[own:], inputs, strict=True))
        fixed = [node for node in chain.nodes if node not in varying]
        lifted = reachable(
            x
            for x in fixed
            if x.op.name in SWITCHES or isinstance(x.op, JointOp) or x.shape or x.op is ops.REDUCED_SCALAR
        )
        lifted.update(x for x in fixed if x.op is RESULT or any(arg.shape for arg in x.args))
        known: dict[int, Node] = {}

        def outer(node: Node) -> Value:
            for x in sorted(
                reachable([node], lambda x: () if x in outside else x.args), key=lambda x: x.number
            ):
                if x not in outside:
                    outside[x] = m[x.op](*(outside[arg] for arg in x.args), *x.settings)
            return outside[node]

        def value_of(node: Node) -> Value:
            if node not in inside:
                value = as_numbers(m, outer(node), node.shape) if node.op.gives_mask else outer(node)
                if id(value) not in known:
                    known[id(value)] = body.add_parameter(node.shape, node.name)
                    self.inputs.append(value)
                inside[node] = is_nonzero(body, known[id(value)]) if node.op.gives_mask else known[id(value)]
            return inside[node]

        def is_inside(node: Node) -> bool:
            is_small_constant = (
                isinstance(node.op, Leaf) and node.settings and prod(node.shape) <= _MOST_ELEMENTS
            )
            return bool(node.args and node not in lifted) or bool(is_small_constant)

        needed = reachable(chain.outputs, lambda x: x.args if is_inside(x) else ())
        for node in filter(is_inside, chain.nodes):
            if node in needed:
                args = list(map(value_of, node.args))
                is_opened = node in varying and _has_switches(node)
                inside[node] = (
                    _opened(body, node, args) if is_opened else body[node.op](*args, *node.settings)
                )
        self.chain: Chain = body.finish([filled(body, value_of(x), x.shape) for x in chain.outputs])

    def on_scalars(self, most: int) -> Draft | None:
        """With a parameter, an input and an output for each element that is used; if there are few."""
        chain, m = self.chain, self.m
        own = sum(prod(x.shape) for x in chain.parameters[: self.own])
        if max(own, sum(prod(x.shape) for x in chain.outputs)) > most or _work(chain) > 4 * _MOST_NODES:
            return None
        try:
            scalars = unrolled(chain)
        except LimitError:
            return None
        if len(scalars.nodes) > _MOST_NODES and any(x.shape for x in chain.nodes):
            return None
        return Draft(m, scalars, own, [x for value in self.inputs for x in elements_of(m, value)])

    def is_elementwise(self) -> bool:
        return all(
            isinstance(x.op, Elementwise)
            or x.op is ops.BROADCAST
            or not (x.args and any(a.shape for a in (x, *x.args)))
            for x in self.chain.nodes
        )

    def for_one_element(self) -> Draft:
        """Of an elementwise body. Its inputs keep their shapes, which are now those of points."""
        draft, chain, body = Draft.__new__(Draft), self.chain, SimplifiedChain(self.m.guards_digits)
        values: dict[Node, Value] = {x: body.add_parameter((), x.name) for x in chain.parameters}
        draft.m, draft.own, draft.inputs = self.m, self.own, list(self.inputs)
        for node in chain.nodes:
            if node.op is CONSTANT and node.shape:
                values[node] = body.add_parameter()
                draft.inputs.append(self.m.constant(node.setting("value")))
            elif node not in values:
                args = [values[arg] for arg in node.args]
                values[node] = args[0] if node.op is ops.BROADCAST else body[node.op](*args, *node.settings)
        draft.chain = body.finish([values[x] for x in chain.outputs])
        return draft

    def problem(self, leading: Sequence[Shape], tolerance: float) -> Problem:
        """For a node whose arguments are some of these shapes, and then the inputs."""
        chain, m = self.chain, Chain()
        own = [m.add_parameter(x.shape, x.name) for x in chain.parameters[: self.own]]
        for shape in leading:
            m.add_parameter(shape)
        others = [m.add_parameter(x.shape, x.name) for x in chain.parameters[self.own :]]
        body = Body(m.finish(Body(chain)(m, own + others)))
        return Problem(body, tolerance, tuple(((), i) for i in range(len(chain.outputs))))


def _work(chain: Chain) -> int:
    return sum(
        prod(x.shape) * (x.args[0].shape[-1] if x.op is ops.MATMUL else 1) for x in chain.nodes if x.shape
    )


def _has_switches(node: Node) -> bool:
    scan = scan_of(node)
    return scan is not None and any(x.op.name in SWITCHES for x in all_nodes(scan.body.chain))


def _opened(m: Chain, loop: Node, args: Sequence[Value]) -> tuple[Value, ...]:
    """A loop's steps written out, so that each of their switches is a node."""
    scan = loop.settings[0]
    if scan.length is None or scan.length > _MOST_STEPS_OPENED or scan.has_rows:
        raise LimitError(
            "this loop has a comparison or a kink that must not be stepped over, so inside an equation it "
            f"must be a sum, prod or iterate of at most {_MOST_STEPS_OPENED} steps, with fixed ends",
            loop.span,
        )

    def step(inputs: list[Value]) -> list[Value]:
        values = dict(zip(scan.body.chain.parameters, inputs, strict=True))
        for x in scan.body.chain.nodes:
            if x not in values:
                operands = [values[arg] for arg in x.args]
                values[x] = _opened(m, x, operands) if _has_switches(x) else m[x.op](*operands, *x.settings)
        return [values[output] for output in scan.body.chain.outputs]

    results: tuple[Value, ...] = scan.run(step, args, lambda shape: filled(m, 0.0, shape))
    return results


def _at_points(
    m: Algebra, op: Equation, problem: Problem, args: Sequence[Value], points: Shape
) -> list[Value]:
    """Of a problem on scalars, whose arguments broadcast to the points."""
    rows = [reshaped(m, filled(m, x, points), (prod(points),)) if shape_of(x) else x for x in args]
    found = op.at(m, problem, rows)
    return [reshaped(m, x, points) if shape_of(x) else filled(m, x, points) for x in found]


def root_of(draft: Draft, starts: Sequence[Value], end: Value | None, tolerance: float) -> list[Value]:
    """The unknowns at which the outputs are all 0. With an `end`, the one start is the other of a bracket."""
    m, chain = draft.m, draft.chain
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
    residuals = flattened(body, Body(chain)(body, body.parameters_like(chain)))
    draft.chain = body.finish(unflattened(body, residuals, shapes))
    return op.at(m, draft.problem(list(map(shape_of, leading)), tolerance), leading + draft.inputs)


def _with_limits(draft: Draft, limits: Sequence[Node]) -> Draft | None:
    """With the limits as more outputs, if they and the integrand rest on the same values.

    A singular end, as in 1/sqrt(a^2 - x^2) up to a, has a finite slope only if both move together.
    """

    def parts(node: Node) -> Sequence[Node]:
        is_plain = isinstance(node.op, Elementwise) and node.op is not ops.ROOT  # `diff` must find that.
        return node.args if is_plain and node.algebra is draft.m else ()

    limits = list(map(draft.m.node_for, limits))
    of_limits, of_inputs = (reachable(values, parts) for values in (limits, draft.inputs))
    leaves = sorted((x for x in of_limits | of_inputs if x.op is not CONSTANT and not parts(x)), key=_number)
    if not any(x in of_limits and x in of_inputs for x in leaves) or len(leaves) > _MOST_UNKNOWNS:
        return None
    body, (own, *_) = Chain(), draft.chain.parameters
    variable, values = (
        body.add_parameter((), own.name),
        {x: body.add_parameter(x.shape, x.name) for x in leaves},
    )
    for x in sorted((of_limits | of_inputs).difference(leaves), key=_number):
        values[x] = body[x.op](*(values[arg] for arg in x.args), *x.settings)
    outputs = outputs_of(draft.chain, body, [variable, *(values[x] for x in draft.inputs)])
    joined = Draft(draft.m, body.finish([*outputs, *(values[x] for x in limits)]), 1, leaves)
    return joined if joined.is_elementwise() else None


def _number(node: Node) -> int:
    return node.number


def integral_of(draft: Draft, low: Value, high: Value, tolerance: float) -> Value:
    m, (output,) = draft.m, draft.chain.outputs
    limits = broadcast_shapes([shape_of(low), shape_of(high)])
    if draft.is_elementwise():
        points, joined = broadcast_shapes([output.shape, limits]), _with_limits(draft, [high, low])
        draft = (joined or draft).for_one_element()
        problem = draft.problem([(), ()], tolerance)
        if joined:
            body, both = (
                Body(replayed(problem.body.chain, Chain(), part)) for part in (slice(1), slice(1, 3))
            )
            problem, high, low = (
                problem._replace(body=body, lineage=problem.lineage[:1], limits=both),
                0.0,
                0.0,
            )
        return _at_points(m, INTEGRAL, problem, [high, low, *draft.inputs], points)[0]
    if limits and output.shape:
        raise ShapeError(
            f"with limits of {describe(limits)}, the integrand must be a scalar or work element by element"
        )
    scalars = draft.on_scalars(_MOST_ELEMENTS) or draft
    ends = [reshaped(m, filled(m, x, limits), (prod(limits),)) if shape_of(x) else x for x in (high, low)]
    found = INTEGRAL.at(m, scalars.problem([(), ()], tolerance), ends + scalars.inputs)
    return (
        reshaped(m, found[0], limits)
        if limits
        else found[0]
        if scalars is draft
        else from_elements(m, found, [output.shape])[0]
    )


class System:
    """Differential equations with their start, ready to be read at any time.

    The draft's own parameters are the variable and the states, and its outputs are the rates.
    """

    def __init__(self, draft: Draft, origin: Value, starts: Sequence[Value], tolerance: float) -> None:
        m, self._shapes = draft.m, [x.shape for x in draft.chain.outputs]
        if not all(map(prod, self._shapes)):
            raise ShapeError("a state of a differential equation cannot be an empty array")
        if shape_of(origin):
            raise ShapeError(f"the start must be at one time, not at {describe(shape_of(origin))}")
        starts = [filled(m, x, shape) for x, shape in zip(starts, self._shapes, strict=True)]
        if scalars := draft.on_scalars(_MOST_ELEMENTS + 1):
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
