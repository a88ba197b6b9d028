"""The body of an equation as a front end has written it, and the simpler forms that it may have."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from functools import partial
from math import prod
from operator import attrgetter
from typing import NamedTuple

from revdiff.chain import ops
from revdiff.chain.body import Body
from revdiff.chain.equation import Problem
from revdiff.chain.masks import as_numbers, filled, is_nonzero
from revdiff.chain.nodes import Chain, Node, outputs_of, reachable
from revdiff.chain.op import CONSTANT, PARAMETER, RESULT, Elementwise, JointOp, Value
from revdiff.chain.ops.layout import elements_of
from revdiff.chain.scan import scan_of
from revdiff.chain.shapes import Shape
from revdiff.errors import LimitError
from revdiff.numerics.landmarks import SATURATING, bells
from revdiff.numerics.switches import SWITCHES
from revdiff.transforms.simplify import SimplifiedChain
from revdiff.transforms.unroll import unrolled

_MOST_ELEMENTS, _MOST_NODES, _MOST_STEPS_OPENED = 32, 600, 500


class Draft(NamedTuple):
    """The first `own` parameters of `chain` are its variable, unknowns or states. The others stand for
    `inputs`, which are values of the chain `m`.
    """

    m: Chain
    chain: Chain
    own: int
    inputs: list[Value]

    def tidied(self) -> Draft:
        """Without the inputs that it does not use. What does not depend on its own parameters is found
        outside, if it is an array, is made from one, or may jump: a problem around this one must see that.
        """
        m, chain, body = self.m, self.chain, SimplifiedChain(self.m.guards_digits)
        own, others = chain.parameters[: self.own], chain.parameters[self.own :]
        inside: dict[Node, Value] = {x: body.add_parameter(x.shape, x.name) for x in own}
        outside, varying = dict(zip(others, self.inputs, strict=True)), chain.dependents(own)
        lifted = reachable(x for x in chain.nodes if x not in varying and _belongs_outside(x))
        lifted -= {
            x for x in lifted if x.op is not PARAMETER and not x.args and prod(x.shape) <= _MOST_ELEMENTS
        }
        inputs: dict[int, tuple[Value, Node]] = {}

        def value_of(node: Node) -> Value:
            if node not in inside:
                for x in sorted(reachable([node]) - outside.keys(), key=attrgetter("number")):
                    outside[x] = m[x.op](*(outside[arg] for arg in x.args), *x.settings)
                value = as_numbers(m, outside[node], node.shape) if node.op.gives_mask else outside[node]
                if id(value) not in inputs:
                    inputs[id(value)] = value, body.add_parameter(node.shape, node.name)
                _, parameter = inputs[id(value)]
                inside[node] = is_nonzero(body, parameter) if node.op.gives_mask else parameter
            return inside[node]

        needed = reachable(chain.outputs, lambda x: () if x in lifted else x.args)
        for node in chain.nodes:
            if node in needed and node not in lifted and node.op is not PARAMETER:
                inside[node] = body[node.op](*map(value_of, node.args), *node.settings)
        body.finish([filled(body, value_of(x), x.shape) for x in chain.outputs])
        return Draft(m, body, self.own, [value for value, _ in inputs.values()])

    def with_open_switches(self) -> Draft:
        """With a loop's steps written out if it has switches or peaks that move, so that each is a node."""
        body = SimplifiedChain(self.m.guards_digits)
        outputs = _opened(body, self.chain, body.parameters_like(self.chain), range(self.own))
        return self._replace(chain=body.finish(outputs)).tidied()

    def on_scalars(self, most: int = _MOST_ELEMENTS + 1) -> Draft | None:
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
        return Draft(m, scalars, own, [x for value in self.inputs for x in elements_of(m, value)]).tidied()

    def is_elementwise(self) -> bool:
        others = (x for x in self.chain.nodes if x.args and not isinstance(x.op, Elementwise))
        return all(x.op is ops.BROADCAST or not any(y.shape for y in (x, *x.args)) for x in others)

    def for_one_element(self) -> Draft:
        """Of an elementwise body. Its inputs keep their shapes, which are now those of points."""
        chain, body, inputs = self.chain, SimplifiedChain(self.m.guards_digits), list(self.inputs)
        values: dict[Node, Value] = {x: body.add_parameter((), x.name) for x in chain.parameters}
        for node in chain.nodes:
            if node.op is CONSTANT and node.shape:
                values[node] = body.add_parameter()
                inputs.append(self.m.constant(node.setting("value")))
            elif node not in values:
                args = [values[arg] for arg in node.args]
                values[node] = args[0] if node.op is ops.BROADCAST else body[node.op](*args, *node.settings)
        return Draft(self.m, body.finish([values[x] for x in chain.outputs]), self.own, inputs)

    def problem(self, leading: Sequence[Shape], tolerance: float) -> Problem:
        """For a node whose arguments are some of these shapes, and then the inputs."""
        chain, m = self.chain, Chain()
        own = [m.add_parameter(x.shape, x.name) for x in chain.parameters[: self.own]]
        for shape in leading:
            m.add_parameter(shape)
        others = [m.add_parameter(x.shape, x.name) for x in chain.parameters[self.own :]]
        body = Body(m.finish(outputs_of(chain, m, own + others)))
        return Problem(body, tolerance, tuple(((), i) for i in range(len(chain.outputs))))


def _work(chain: Chain) -> int:
    return sum(
        prod(x.shape) * (x.args[0].shape[-1] if x.op is ops.MATMUL else 1) for x in chain.nodes if x.shape
    )


def _belongs_outside(node: Node) -> bool:
    is_special = isinstance(node.op, JointOp) or node.op in (RESULT, ops.REDUCED_SCALAR, *ops.CHECKS)
    return is_special or node.op.name in SWITCHES or any(x.shape for x in (node, *node.args))


def _moved_by(loop: Node, varying: Collection[Node]) -> list[int]:
    """The parameters of its body that these nodes may move, if they move any."""
    given = [position for position, arg in enumerate(loop.args) if arg in varying]
    return given and [*given, *(i for i, role in enumerate(loop.settings[0].roles) if role == "state")]


def _moving_in(loop: Node, varying: Collection[Node]) -> set[Node]:
    """The nodes that these may move, in its body and in the loops within that."""
    body = loop.settings[0].body.chain
    moved: set[Node] = body.dependents(body.parameters[position] for position in _moved_by(loop, varying))
    return moved.union(*(_moving_in(x, moved) for x in moved if scan_of(x)))


def _has_places(moved: Collection[Node]) -> bool:
    centres = reachable(gap for gap in bells(moved) if gap in moved)
    return any(x.op.name in SWITCHES or (x.op.name in ("add", "sub") and x in centres) for x in moved)


def _opened(m: Chain, chain: Chain, inputs: Sequence[Value], moving: Iterable[int]) -> list[Value]:
    values = dict(zip(chain.parameters, inputs, strict=True))
    varying = chain.dependents(chain.parameters[position] for position in moving)
    for node in filter(lambda node: node.op is not PARAMETER, chain.nodes):
        args, scan = [values[arg] for arg in node.args], scan_of(node)
        moved = _moving_in(node, varying) if scan else set()
        is_short = (
            scan and scan.length is not None and scan.length <= _MOST_STEPS_OPENED and not scan.has_rows
        )
        if not (scan and (_has_places(moved) or (is_short and any(x.op.name in SATURATING for x in moved)))):
            values[node] = m[node.op](*args, *node.settings)
        elif not is_short:
            raise LimitError(
                "this loop has a jump, a kink or a peak that must not be stepped over, so inside an equation "
                f"it must be a sum, prod or iterate of at most {_MOST_STEPS_OPENED} steps, with fixed ends",
                node.span,
            )
        else:
            step = partial(_opened, m, scan.body.chain, moving=_moved_by(node, varying))
            values[node] = scan.run(step, args, partial(filled, m, 0.0))
    return [values[output] for output in chain.outputs]
