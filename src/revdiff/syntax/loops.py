"""Builds the language's loops: `sum` and `prod` over a counter, `iterate` and `scan`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import reduce

from revdiff.calculus.scan import SCAN
from revdiff.chain import ops
from revdiff.chain.body import Body
from revdiff.chain.masks import filled
from revdiff.chain.nodes import Node, reachable
from revdiff.chain.op import PARAMETER, Value
from revdiff.chain.ops.layout import stack, unstack
from revdiff.chain.ops.logic import LARGEST_END, not_whole
from revdiff.chain.scan import ENDS, Fate, Role, Scan
from revdiff.chain.shapes import broadcast_shapes, describe
from revdiff.errors import LimitError, ShapeError
from revdiff.syntax.conditions import check_captured_indices
from revdiff.syntax.constructs import fixed_value, made_from
from revdiff.syntax.definition import MAX_LOOP_DEPTH, Repetition
from revdiff.syntax.written import WrittenChain

_ROUNDING = {"floor", "ceil", "round"}
_KEEP_WHOLE = {"add", "sub", "mul", "neg"}


def _is_whole(end: Node) -> bool:
    """Whether it is made of outer counters and whole constants alone."""

    return all(
        x.op.name in _KEEP_WHOLE
        or x is getattr(x.algebra, "counter", None)
        or (x.op is PARAMETER and bool(made_from(x)))
        or (not x.args and x.op is not PARAMETER and x.setting("value") % 1 == 0)
        for x in reachable([end], made_from)
    )


def _length(m: WrittenChain, loop: Repetition, ends: list[Node]) -> int | None:
    """An end that is not known yet is replaced by its check.

    With arrays about, a chain is built for the ends' values, so that a reverse sweep can store its states.
    """
    known = m.known if loop.kind == "scan" or any(x.shape for x in m.outermost.nodes) else {}
    values = [fixed_value(end, known) for end in ends]
    for position, (end, value) in enumerate(zip(ends, values, strict=True)):
        if end.shape:
            raise ShapeError(f"an end of '{loop.counter}' must be a whole number, not {describe(end.shape)}")
        if value is not None and (value % 1 != 0 or abs(value) > LARGEST_END):
            raise not_whole(value)
        if value is None and loop.kind == "scan":
            raise ShapeError(
                "the ends of scan set the shape of its result, so here they must be fixed; use iterate or sum"
            )
        parts = reachable([end], lambda x: () if x.op.name in _ROUNDING else made_from(x))
        m.outermost.ends.update(x for x in m.outermost.parameters if x in parts and not x.shape)
        if value is None:
            ends[position] = end if _is_whole(end) else m.whole(end)
        elif fixed_value(end) is None:
            m.outermost.counts.update(x.number for x in reachable([end], made_from) if x in known)
            ends[position] = m.length(int(value))
    first, last = values
    return None if first is None or last is None else max(int(last - first) + 1, 0)


def repeated(
    m: WrittenChain,
    loop: Repetition,
    operands: Sequence[Node],
    step: Callable[[WrittenChain, list[Node]], list[Node]],
) -> Node:
    """`step(body, [counter, *states])` gives the first argument's value, or that of each item of its list."""
    if m.depth == MAX_LOOP_DEPTH:
        raise LimitError(f"loops nest deeper than the limit of {MAX_LOOP_DEPTH}")
    span, ends = m.span, list(operands[:ENDS])
    starts = [m.constant(1.0)] if loop.kind == "prod" else list(operands[ENDS:])
    length = _length(m, loop, ends)
    while True:  # A state that starts as 0 takes the shape that a step gives it.
        body = WrittenChain(m)
        counter, _ = body.add_parameter((), loop.counter), body.add_parameter()
        body.counter = counter
        states = [body.add_parameter(x.shape, name) for x, name in zip(starts, loop.states, strict=True)]
        outputs = step(body, [counter, *states] if loop.kind != "prod" else [counter])
        body.span = m.span = span
        if loop.kind == "prod":
            outputs = [body.mul(states[0], outputs[0])]
        elif len(outputs) < len(states):
            outputs = _items(body, outputs[0], loop)
        shapes = [broadcast_shapes([old.shape, new.shape]) for old, new in zip(states, outputs, strict=False)]
        if shapes == [state.shape for state in states]:
            break
        for name, state, shape in zip(loop.states, states, shapes, strict=True):
            if state.shape not in ((), shape):
                raise ShapeError(
                    f"'{name}' has {describe(state.shape)}, and a step gives it {describe(shape)}"
                )
        starts = [filled(m, start, shape) for start, shape in zip(starts, shapes, strict=True)]
    outputs = [
        filled(body, body.node_for(x), s) for x, s in zip(outputs, shapes or [outputs[0].shape], strict=True)
    ]
    fates: list[Fate] = list(range(ENDS, ENDS + len(states))) or ["total"]
    picked = list(range(len(outputs))) if loop.pick is None else [loop.pick]
    if loop.kind == "scan":
        fates, outputs, picked = (
            fates + ["row"] * len(picked),
            outputs + [outputs[place] for place in picked],
            [len(outputs) + place for place in range(len(picked))],
        )
    body.outputs = outputs
    args = [*ends, *starts, *body.captures]
    check_captured_indices(m, body, list(body.captures))
    roles: list[Role] = ["state" if ENDS <= i < ENDS + len(states) else "fixed" for i in range(len(args))]
    scan = Scan(Body(body), tuple(roles), tuple(fates), length, is_reversed=False)
    joint, shapes = m[SCAN](*args, scan), SCAN.shapes([arg.shape for arg in args], (scan,))
    results: list[Node] = [m.result(joint, place, shapes[place]) for place in picked]
    result: Node = stack(m, results, int(loop.kind == "scan")) if results[1:] else results[0]
    return reduce(m.if_whole, [end for end in ends if end.op in ops.CHECKS], result)


def _items(body: WrittenChain, array: Node, loop: Repetition) -> list[Value]:
    if array.shape[:1] != (len(loop.states),):
        raise ShapeError(
            f"a step must give an item for each of {', '.join(loop.states)}, as in "
            f"[{', '.join(loop.states)}], not {describe(array.shape)}"
        )
    return unstack(body, array)
