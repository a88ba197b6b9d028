"""`primitive`: an operation whose value and derivative are a user's own functions."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import partial, reduce
from pathlib import Path as FilePath
from typing import Any

import numpy as np

from revdiff.chain.algebra import Algebra, Floats
from revdiff.chain.body import Body
from revdiff.chain.masks import both, either, filled
from revdiff.chain.op import JointOp, Mask, Value
from revdiff.chain.shapes import Shape, broadcast_shapes, describe, shape_of
from revdiff.chain.steps import Flow, Site, broadcasting, settled
from revdiff.errors import ArgumentError, ShapeError, TracingError
from revdiff.interpret.arrays import Arrays
from revdiff.tracing.backward import adjoints_of
from revdiff.tracing.callbacks import Callback, specimen
from revdiff.tracing.calls import Call, UserCode, closed, traced_chain
from revdiff.tracing.containers import flatten
from revdiff.tracing.packing import pack, unpack
from revdiff.tracing.recorder import (
    SCALARS,
    TRACED,
    holds_traced,
    is_boolean,
    is_unknown,
    operand,
    results_of,
)
from revdiff.tracing.records import Handle
from revdiff.tracing.refusals import refusal


def _lent(x: Value) -> Value:
    """A copy, since a user's function may write to what it is given."""
    return TRACED.root(x) if isinstance(x, Handle) else np.array(x) if shape_of(x) else np.float64(x)


def _kept(x: Any) -> Any:
    """A plain input as it is now, whatever its owner does to its arrays and containers later."""
    if type(x) is dict:
        return {key: _kept(item) for key, item in x.items()}
    if type(x) in (list, tuple):
        return type(x)(map(_kept, x))
    return x.copy("K") if isinstance(x, np.ndarray) else x


def _identity(x: Any) -> object:
    if type(x) is np.ndarray:
        return x.shape, x.dtype, x.tobytes()
    return (type(x), repr(x)) if isinstance(x, int | float | str | np.generic) else id(x)


def _in_algebra(m: Algebra, function: Callable[..., list[Value]], values: Sequence[Value]) -> list[Value]:
    """Calls Python code on values of any kind. For the nodes of a chain, that means tracing it."""
    if not (m is TRACED or m is SCALARS or isinstance(m, Floats | Arrays)):
        return Body(closed(traced_chain(function, list(map(shape_of, values)))))(m, values)
    return function(*values)


def _anywhere(m: Algebra, masks: Sequence[Mask]) -> Mask:
    """Any element may depend on any other."""
    return True if any(map(shape_of, masks)) else reduce(partial(either, m), masks)


class CustomOp(JointOp):
    """One call of a primitive. Its arguments are the traced inputs; it keeps the others as they were."""

    def __init__(self, primitive: Primitive, inputs: Sequence[Any], keywords: Mapping[str, Any]) -> None:
        super().__init__(
            f"primitive {primitive.__name__}",
            definition=lambda m, *values: tuple(_in_algebra(m, self.forward, values)),
            symbol=primitive.__name__,
        )
        self._primitive = primitive
        self._shapes: list[Shape] = []
        self.gives_tuple = False
        self.places = [place for place, x in enumerate(inputs) if isinstance(x, Handle)]
        self._booleans = {place for place in self.places if is_boolean(inputs[place])}
        self._inputs = [None if isinstance(x, Handle) else _kept(x) for x in inputs]
        self._keywords = {name: _kept(x) for name, x in keywords.items()}

    def shapes(self, shapes: Sequence[Shape], settings: tuple[Any, ...]) -> list[Shape]:
        if not self._shapes:  # Each run of `forward` notes them.
            traced_chain(self.forward, shapes)
        return self._shapes

    def _all_inputs(self, values: Sequence[Value]) -> list[Any]:
        inputs = list(self._inputs)
        for place, value in zip(self.places, values, strict=True):
            inputs[place] = value != 0 if place in self._booleans else _lent(value)
        return inputs

    def forward(self, *values: Value) -> list[Value]:
        if not any(map(is_unknown, values)) or _can_trace(self._forward, values):
            return self._forward(*values)
        try:
            self._forward(*(specimen(shape_of(x)) for x in values))
        except Exception as error:
            raise TracingError(
                f"{self.symbol} cannot be traced, so it was tried on sample numbers for its result's shape, "
                f"and there it raised {error!r}"
            ) from error
        self.needs_reverse = True  # Its `backward` is unlikely to be traceable either.
        return Callback(self.symbol, self._key(), tuple(self._shapes), self._forward)(*values)

    def backward(self, *operands: Value) -> list[Value]:
        """A gradient of the right shape for each argument, given those, the results and their adjoints."""
        if not any(map(is_unknown, operands)) or _can_trace(self._backward, operands):
            return self._backward(*operands)
        shapes = tuple(map(shape_of, operands[: len(self.places)]))
        return Callback(f"the backward of {self.symbol}", self._key(), shapes, self._backward)(*operands)

    def _key(self) -> Hashable:
        nesting = flatten([self._inputs, self._keywords], plain := list[Any]())
        return self._primitive, tuple(self.places), nesting, tuple(map(_identity, plain))

    def _forward(self, *values: Value) -> list[Value]:
        result = self._primitive.forward(*self._all_inputs(values), **self._keywords)
        if holds_traced(result) and not any(map(is_unknown, values)):
            raise refusal(f"{self.symbol} uses a traced value that is not one of its inputs; pass it as one")
        self.gives_tuple = issubclass(type(result), tuple)
        results = [
            operand(x, f"the result of {self.symbol}") for x in (result if self.gives_tuple else [result])
        ]
        self._shapes = list(map(shape_of, results))
        return list(map(_lent, results))

    def _backward(self, *operands: Value) -> list[Value]:
        values, others = operands[: len(self.places)], tuple(map(_lent, operands[len(self.places) :]))
        outs, adjoints = others[: len(others) // 2], others[len(others) // 2 :]
        given = (outs, adjoints) if self.gives_tuple else others
        found = self._primitive.backward(*self._all_inputs(values), *given, **self._keywords)
        count = len(self._inputs)
        if not isinstance(found, tuple | list) or (
            count == 1 and isinstance(found, list) and len(found) != 1
        ):
            found = [found]
        if len(found) != count:
            raise ArgumentError(
                f"the backward of {self.symbol} must return a gradient or None for each of its "
                f"{count} inputs, not {len(found)}"
            )
        return [
            self._fitted(found[i], shape_of(x), shape_of(outs[0]))
            for i, x in zip(self.places, values, strict=True)
        ]

    def _fitted(self, gradient: Any, shape: Shape, result: Shape) -> Value:
        if gradient is None:
            return filled(TRACED, 0.0, shape)
        gradient = operand(gradient, f"a gradient of {self.symbol}")
        if shape_of(gradient) == shape:
            return gradient
        if shape_of(gradient) == result and _broadcasts(shape, result):
            return broadcasting(shape, result).back(TRACED, gradient)
        raise ShapeError(
            f"the backward of {self.symbol} gave {describe(shape_of(gradient))} "
            f"for an input of {describe(shape)}"
        )

    def varying(self, site: Site, moving: Sequence[int]) -> list[Mask]:
        masks = [site.varies[i] for i in moving] if site.varies else [True]
        return [_anywhere(site.m, masks)] * len(self._shapes)

    def vjp(self, site: Site, moving: Sequence[int], adjoints: dict[int, Flow]) -> dict[int, Flow]:
        m, outs = site.m, self.results(site)
        given = [
            filled(m, settled(m, adjoints[i]) if i in adjoints else 0.0, shape_of(x))
            for i, x in enumerate(outs)
        ]
        operands, lives = [*site.args, *outs], [live for _, live in adjoints.values()]
        gradients = _in_algebra(m, self.backward, [*operands, *given])
        (adjoint, *_), (live, *_), places = given, lives, range(len(site.args))
        shape = shape_of(adjoint)
        if (
            not outs[1:]
            and shape_of(live)
            and (alike := [i for i in places if shape_of(operands[i]) == shape])
        ):
            # The rule makes NaN of a zero adjoint at an element that was left out. So it is also run with
            # harmless numbers there, and that counts if it shows that each element keeps to itself.
            axes = tuple(range(len(shape)))
            for i in (*alike, -1):
                operands[i] = m.select(
                    live, operands[i], m.max_of(m.select(live, operands[i], -math.inf), axes)
                )
            others = _in_algebra(m, self.backward, [*operands, adjoint])
            agrees = m.is_equal(others[alike[0]], m.select(live, gradients[alike[0]], 0.0))
            is_apart = m.is_equal(m.sum(m.select(agrees, 0.0, 1.0), axes), 0.0)
            gradients = [
                m.select(both(m, is_apart, m.is_nan(x)), y, x) for x, y in zip(gradients, others, strict=True)
            ]
        return {i: (gradients[i], _anywhere(m, lives)) for i in moving}

    def jvp(self, site: Site, tangents: dict[int, Flow]) -> dict[int, Flow]:
        """The user's rule is linear in the adjoint, so its own reverse sweep is the forward-mode rule."""
        m, outs = site.m, self.results(site)
        count = len(site.args) + len(outs)

        def row_by_row(*operands: Value) -> list[Value]:
            shapes, direction = list(map(shape_of, operands[len(site.args) : count])), pack(operands[count:])
            slopes = np.zeros(sum(map(math.prod, shapes)))
            for row in range(len(slopes)):
                gradients = self._backward(*operands[:count], *unpack(np.eye(1, len(slopes), row)[0], shapes))
                slopes[row] = pack([gradients[i] for i in tangents]) @ direction
            return unpack(slopes, shapes)

        def push(*operands: Value) -> list[Value]:
            point, results = operands[:count], operands[len(site.args) : count]
            if any(map(is_unknown, operands)) and not _can_trace(self._backward, [*point, *results]):
                key, shapes = (self._key(), tuple(tangents)), tuple(map(shape_of, results))
                return Callback(f"the backward of {self.symbol}", key, shapes, row_by_row)(*operands)
            call = Call(lambda g: [self.backward(*point, *g)[i] for i in tangents], 0, [results], {})
            found = adjoints_of(call.trace, call.inputs, call.outputs, operands[count:])
            return [filled(TRACED, x, shape_of(out)) for x, out in zip(found, results, strict=True)]

        found = _in_algebra(m, push, [*site.args, *outs, *(settled(m, x) for x in tangents.values())])
        live = _anywhere(m, [live for _, live in tangents.values()])
        return {position: (tangent, live) for position, tangent in enumerate(found)}


def _can_trace(function: Callable[..., list[Value]], values: Sequence[Value]) -> bool:
    """Foreign code fails on traced values in ways of its own. A true fault shows when it runs on numbers."""
    try:
        traced_chain(function, list(map(shape_of, values)))
    except Exception:
        return False
    return True


def _broadcasts(shape: Shape, result: Shape) -> bool:
    try:
        return broadcast_shapes([shape, result]) == result
    except ShapeError:
        return False


class Primitive:
    def __init__(self, forward: UserCode, backward: UserCode, name: str | None) -> None:
        self.forward, self.backward = forward, backward
        self.__name__ = name or getattr(forward, "__name__", "primitive")
        if self.__name__ == "<lambda>" and (code := getattr(forward, "__code__", None)):
            self.__name__ = f"<lambda> at {FilePath(code.co_filename).name}:{code.co_firstlineno}"
        self.__doc__ = forward.__doc__

    def __repr__(self) -> str:
        return f"<primitive {self.__name__}>"

    def __call__(self, /, *inputs: Any, **keywords: Any) -> Any:
        if any(map(holds_traced, keywords.values())):
            raise refusal(f"{self.__name__} has no gradient for a keyword argument; pass it by position")
        inputs = tuple(operand(x) if holds_traced(x) else x for x in inputs)
        traced = [x for x in inputs if isinstance(x, Handle)]
        if not traced:
            return self.forward(*inputs, **keywords)
        results = results_of(op := CustomOp(self, inputs, keywords), traced)
        return tuple(results) if op.gives_tuple else results[0]


def primitive(forward: UserCode, backward: UserCode, name: str | None = None) -> UserCode:
    """An operation that computes `forward(*inputs)`, which may be any code at all.

    `backward(*inputs, out, g)` is given the result and its gradient, and returns a gradient, or None, for
    each input. If `forward` returns a tuple, `out` and `g` are tuples. Higher derivatives and forward
    mode trace `backward`. `compile` traces both if it can, and else calls them.
    """
    if not callable(forward) or not callable(backward):
        raise ArgumentError("primitive takes two functions: forward(*inputs) and backward(*inputs, out, g)")
    return Primitive(forward, backward, name)
