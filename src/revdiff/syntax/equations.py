"""Builds the language's `root`, `integral` and differential equations."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from revdiff.chain.masks import filled
from revdiff.chain.nodes import Node
from revdiff.chain.ops.layout import stack
from revdiff.chain.shapes import Shape, broadcast_shapes, describe
from revdiff.errors import LimitError, ShapeError
from revdiff.numerics.draft import Draft
from revdiff.numerics.posing import System, integral_of, root_of
from revdiff.syntax.conditions import check_captured_indices
from revdiff.syntax.definition import MAX_LOOP_DEPTH, Posed
from revdiff.syntax.written import WrittenChain

Step = Callable[[WrittenChain, list[Node]], list[Node]]


def _written(m: WrittenChain, posed: Posed, shapes: Sequence[Shape], step: Step) -> WrittenChain:
    if m.depth == MAX_LOOP_DEPTH:
        raise LimitError(f"loops and equations nest deeper than the limit of {MAX_LOOP_DEPTH}")
    span, body = m.span, WrittenChain(m)
    own = list(map(body.add_parameter, shapes, posed.names))
    body.outputs = list(map(body.node_for, step(body, own)))
    check_captured_indices(m, body, list(body.captures))
    m.span = span
    return body


def _draft(m: WrittenChain, posed: Posed, body: WrittenChain) -> Draft:
    return Draft(m, body, len(posed.names), list(body.captures))


def _root(m: WrittenChain, posed: Posed, starts: Sequence[Node], step: Step) -> Any:
    is_bracket = len(starts) > len(posed.names)
    shapes = [broadcast_shapes([x.shape for x in starts])] if is_bracket else [x.shape for x in starts]
    body = _written(m, posed, shapes, step)
    if shapes == [()] and len(body.outputs) == 1 and body.outputs[0].shape:  # An unknown for each element.
        body = _written(m, posed, [body.outputs[0].shape], step)
    end = starts[1] if is_bracket else None
    found = root_of(_draft(m, posed, body), starts[: len(shapes)], end, posed.tolerance)
    return stack(m, found) if found[1:] else found[0]


def _integral(m: WrittenChain, posed: Posed, limits: Sequence[Node], step: Step) -> Any:
    return integral_of(
        _draft(m, posed, _written(m, posed, [()], step)), limits[0], limits[1], posed.tolerance
    )


def _system(m: WrittenChain, posed: Posed, operands: Sequence[Node], step: Step) -> Any:
    (origin, *starts), shapes = operands, [x.shape for x in operands[1:]]
    while True:  # A state that starts as a scalar takes the shape of its rate.
        body = _written(m, posed, [(), *shapes], step)
        grown = [own or rate.shape for own, rate in zip(shapes, body.outputs, strict=True)]
        if grown == shapes:
            break
        shapes = grown
    for name, shape, rate in zip(posed.names[1:], shapes, body.outputs, strict=True):
        if rate.shape not in ((), shape):
            raise ShapeError(f"'{name}' has {describe(shape)}, and its rate {describe(rate.shape)}")
    body.outputs = [filled(body, rate, shape) for rate, shape in zip(body.outputs, shapes, strict=True)]
    return System(_draft(m, posed, body), origin, starts, posed.tolerance)


BUILDERS = {"root": _root, "integral": _integral, "system": _system}
