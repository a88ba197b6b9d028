"""Writes a new scan: its inputs and outputs are declared as its body is written."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from revdiff.chain.algebra import Algebra
from revdiff.chain.body import Body
from revdiff.chain.masks import filled
from revdiff.chain.nodes import Chain, Node, forward_pass, outputs_of
from revdiff.chain.op import OPS, Op, Value
from revdiff.chain.scan import ENDS, Role, Scan, ScanOp, has_scans
from revdiff.chain.shapes import Shape, shape_of
from revdiff.transforms.simplify import SimplifiedChain, plain


class ScanWriter:
    """The scan is applied in the algebra `m`. `arguments` has the role and value of each parameter."""

    def __init__(
        self,
        m: Algebra,
        ends: Sequence[Value],
        length: int | None,
        is_reversed: bool = False,
        body: Chain | None = None,
    ) -> None:
        self.m, self.length, self.is_reversed = m, length, is_reversed
        self.body = SimplifiedChain(m.guards_digits) if body is None else body
        self.arguments: dict[Node, tuple[Role, Value]] = {}
        self.outputs: list[tuple[Value, Any]] = []
        self._shared: dict[tuple[Role, int], Node] = {}
        self.counter, self._last = (self.add("fixed", end, ()) for end in ends[:ENDS])

    def add(self, role: Role, value: Value, shape: Shape, name: str = "") -> Node:
        parameter = self.body.add_parameter(shape, name)
        self.arguments[parameter] = role, value
        return parameter

    def continuing(self, at_first: Value) -> Node:
        """Makes it a while loop. It gives the state that says whether to go on."""
        self.arguments[self._last] = "state", at_first
        return self._last

    def spread(self) -> None:
        """Says that the steps may be taken at once."""
        self.arguments[self.counter] = "spread", self.arguments[self.counter][1]

    def input(self, role: Role, value: Value, name: str = "") -> Value:
        """What the body gets of a value. A scalar constant of a chain goes in as it is."""
        if role == "fixed" and isinstance(self.m, Chain) and type(plain(value)) in (float, bool):
            return plain(value)
        if role == "state" or (role, id(value)) not in self._shared:
            self._shared[role, id(value)] = self.add(role, value, shape_of(value)[role == "row" :], name)
        return self._shared[role, id(value)]

    def inputs_like(self, scan: Scan, args: Sequence[Value]) -> list[Value]:
        """For the body of another scan, with these arguments."""
        names = [parameter.name for parameter in scan.body.chain.parameters]
        self.counter.name = names[0]
        if scan.roles[0] == "spread":
            self.spread()
        last = self.continuing(args[ENDS - 1]) if scan.is_while else 0.0
        return [self.counter, last, *map(self.input, scan.roles[ENDS:], args[ENDS:], names[ENDS:])]

    def output(self, value: Value, fate: Any, shape: Shape) -> int:
        """`fate` is a state's parameter, "total" or "row". It gives the result's position."""
        self.outputs.append((filled(self.body, value, shape), fate))
        return len(self.outputs) - 1

    def outputs_like(self, scan: Scan, inputs: Sequence[Value], values: Sequence[Value]) -> list[int]:
        return [
            self.output(value, inputs[fate] if isinstance(fate, int) else fate, node.shape)
            for value, fate, node in zip(values, scan.fates, scan.body.chain.outputs, strict=True)
        ]

    def finished(self, tidy: Callable[[Chain], Chain] | None = None) -> tuple[list[Value], Scan]:
        """The arguments that the body uses, and the setting. `tidy` has the last word on the body."""
        body = self.body.finish([value for value, _ in self.outputs])
        used = {*body.parameters[:ENDS], *body.outputs, *(fate for _, fate in self.outputs)}
        used.update(arg for node in body.nodes for arg in node.args)
        body.parameters = [parameter for parameter in body.parameters if parameter in used]
        places = {parameter: place for place, parameter in enumerate(body.parameters)}
        roles, args = zip(*map(self.arguments.__getitem__, places), strict=True)
        fates = tuple(places.get(fate, fate) for _, fate in self.outputs)
        body.finish(body.outputs)
        return list(args), Scan(
            Body(tidy(body) if tidy else body), roles, fates, self.length, self.is_reversed
        )

    def finish(self, tidy: Callable[[Chain], Chain] | None = None) -> list[Value]:
        return results_of(self.m, *self.finished(tidy)) if self.outputs else []


def results_of(m: Algebra, args: Sequence[Value], scan: Scan) -> list[Value]:
    op = OPS["scan"]
    assert isinstance(op, ScanOp)
    shapes, joint = op.shapes(list(map(shape_of, args)), (scan,)), m[op](*args, scan)
    return [m.result(joint, position, shape) for position, shape in enumerate(shapes)]


class _Rewriter(Chain):
    def __init__(self, rewrite: Callable[[Chain, Sequence[Value], Scan], Sequence[Value]]) -> None:
        super().__init__()
        self._rewrite, self._is_inside = rewrite, False

    def apply(self, op: Op, arguments: Sequence[Value], settings: tuple[Any, ...]) -> Value:
        if self._is_inside or not isinstance(op, ScanOp):
            return super().apply(op, arguments, settings)
        self._is_inside = True
        results = tuple(map(self.node_for, self._rewrite(self, arguments, *settings)))
        self._is_inside = False
        return results


def with_scans(chain: Chain, rewrite: Callable[[Chain, Sequence[Value], Scan], Sequence[Value]]) -> Chain:
    """The chain with `rewrite(m, args, scan)` for the results of each scan. All else stays as written."""
    if not has_scans(chain):
        return chain
    m = _Rewriter(rewrite)
    values = forward_pass(chain, m, m.parameters_like(chain))
    for node, value in zip(chain.nodes, values, strict=True):
        if isinstance(value, Node):
            value.name, value.span = value.name or node.name, value.span or node.span
    return m.finish([values[output.number] for output in chain.outputs])


def with_bodies(chain: Chain, rewrite: Callable[[Chain], Chain]) -> Chain:
    return with_scans(
        chain, lambda m, args, scan: results_of(m, args, scan._replace(body=Body(rewrite(scan.body.chain))))
    )


def storeless(chain: Chain) -> Chain:
    """With lengths forgotten where no rows need them, so that derivatives store no states."""

    def forgetful(m: Chain, args: Sequence[Value], scan: Scan) -> list[Value]:
        length = scan.length if scan.has_rows else None
        return results_of(m, args, scan._replace(body=Body(storeless(scan.body.chain)), length=length))

    return with_scans(chain, forgetful)


def with_only_states(m: Chain, args: Sequence[Value], scan: Scan, body: Chain) -> ScanWriter:
    """The form that code is written from: the counter and the totals are states, and the ends are 1 and the
    number of steps. The first results are the scan's own.
    """
    count = m.add(m.sub(args[1], args[0]), 1.0) if scan.length is None else m.length(scan.length)
    writer = ScanWriter(m, [1.0, count], scan.length if scan.has_rows else None, scan.is_reversed, body)
    inputs, old = writer.inputs_like(scan, args), scan.body.chain
    if is_counted := any(old.parameters[0] in nodes for nodes in (old.outputs, *(x.args for x in old.nodes))):
        inputs[0] = writer.input("state", args[scan.is_reversed])
    for value, fate, node in zip(outputs_of(old, body, inputs), scan.fates, old.outputs, strict=True):
        if fate == "total":
            total = writer.input("state", filled(m, 0.0, node.shape))
            writer.output(body.add(total, value), total, node.shape)
        else:
            writer.output(value, inputs[fate] if isinstance(fate, int) else fate, node.shape)
    if is_counted:
        writer.output(body.add(inputs[0], -1.0 if scan.is_reversed else 1.0), inputs[0], ())
    return writer
