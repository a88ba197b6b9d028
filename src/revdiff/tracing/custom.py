"""`primitive`: an operation whose value and derivative are a user's own functions."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path as FilePath
from typing import Any

import numpy as np

from revdiff.chain.algebra import Algebra
from revdiff.chain.masks import both, filled
from revdiff.chain.nodes import Chain, outputs_of
from revdiff.chain.op import ArrayOp, Mask, Value
from revdiff.chain.shapes import Shape, broadcast_shapes, describe, shape_of
from revdiff.chain.steps import Flow, Path, Site, Step, broadcasting, settled
from revdiff.errors import ArgumentError, ShapeError
from revdiff.tracing.backward import adjoints_of
from revdiff.tracing.calls import Call, chain_of
from revdiff.tracing.recorder import TRACED, apply, holds_traced, is_boolean, is_unknown, operand
from revdiff.tracing.records import Handle
from revdiff.tracing.refusals import refusal

Function = Callable[..., Any]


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


def _in_algebra(m: Algebra, function: Function, values: Sequence[Value]) -> Value:
    """Calls Python code on values of any kind. For the nodes of a chain, that means tracing it."""
    if isinstance(m, Chain):
        return outputs_of(chain_of(function, list(map(shape_of, values))), m, values)[0]
    return function(*values)


class CustomOp(ArrayOp):
    """One call of a primitive. Its arguments are the traced inputs; it keeps the others as they were."""

    def __init__(self, primitive: Primitive, inputs: Sequence[Any], keywords: Mapping[str, Any]) -> None:
        super().__init__(
            f"primitive {primitive.__name__}",
            lambda *shapes: chain_of(self.forward, shapes).outputs[0].shape,
            self._paths,
            definition=lambda m, *values: _in_algebra(m, self.forward, values),
            symbol=primitive.__name__,
        )
        self._primitive = primitive
        self.places = [place for place, x in enumerate(inputs) if isinstance(x, Handle)]
        self._booleans = {place for place in self.places if is_boolean(inputs[place])}
        self._inputs = [None if isinstance(x, Handle) else _kept(x) for x in inputs]
        self._keywords = {name: _kept(x) for name, x in keywords.items()}

    def _all_inputs(self, values: Sequence[Value]) -> list[Any]:
        inputs = list(self._inputs)
        for place, value in zip(self.places, values, strict=True):
            inputs[place] = value != 0 if place in self._booleans else _lent(value)
        return inputs

    def forward(self, *values: Value) -> Value:
        result = self._primitive.forward(*self._all_inputs(values), **self._keywords)
        if holds_traced(result) and not any(map(is_unknown, values)):
            raise refusal(f"{self.symbol} uses a traced value that is not one of its inputs; pass it as one")
        if isinstance(result, tuple):
            raise ArgumentError(f"{self.symbol} must return one number or array, not a tuple; use np.stack")
        return _lent(operand(result, f"the result of {self.symbol}"))

    def backward(self, *operands: Value) -> list[Value]:
        """A gradient of the right shape for each argument, given those, the result and its adjoint."""
        *values, out, adjoint = operands
        found = self._primitive.backward(
            *self._all_inputs(values), _lent(out), _lent(adjoint), **self._keywords
        )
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
            self._fitted(found[i], shape_of(x), shape_of(out))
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

    def _paths(self, site: Site, position: int) -> list[Path]:
        return [[_Backward(self, site, position).transposed()]]


def _broadcasts(shape: Shape, result: Shape) -> bool:
    try:
        return broadcast_shapes([shape, result]) == result
    except ShapeError:
        return False


class _Backward(Step):
    """From the result's adjoint to one argument's, by the user's rule."""

    def __init__(self, op: CustomOp, site: Site, position: int) -> None:
        self.op, self.site, self.position = op, site, position

    def pull(self, *operands: Value) -> Value:
        return self.op.backward(*operands)[self.position]

    def carry(self, m: Algebra, flow: Flow) -> Value:
        site, adjoint = self.site, settled(m, flow)
        if shape_of(flow[1]):
            return self._from_selected(m, adjoint, flow[1])
        if isinstance(m, Chain):
            return _in_algebra(m, self.pull, [*site.args, site.result, adjoint])
        # One call gives the gradients of all arguments, whose steps share this site.
        known = vars(site).get("gradients")
        if known is None or known[0] is not flow[0]:
            known = vars(site)["gradients"] = flow[0], self.op.backward(*site.args, site.result, adjoint)
        return known[1][self.position]

    def _from_selected(self, m: Algebra, adjoint: Value, live: Mask) -> Value:
        """The rule would make NaN of a zero adjoint at an element that was left out. So it is also run with
        harmless numbers there, and that counts if it shows that each element keeps to itself.
        """
        operands, shape = [*self.site.args, self.site.result], shape_of(self.site.result)
        axes, gradient = tuple(range(len(shape))), _in_algebra(m, self.pull, [*operands, adjoint])
        if (witness := next((i for i, x in enumerate(operands[:-1]) if shape_of(x) == shape), None)) is None:
            return gradient
        harmless = [
            m.select(live, x, m.max_of(m.select(live, x, -math.inf), axes)) if shape_of(x) == shape else x
            for x in operands
        ]
        pull = _Backward(self.op, self.site, witness).pull
        before, after = (_in_algebra(m, pull, [*values, adjoint]) for values in (operands, harmless))
        agrees = m.is_equal(after, m.select(live, before, 0.0))
        is_apart = m.is_equal(m.sum(m.select(agrees, 0.0, 1.0), axes), 0.0)
        return m.select(
            both(m, is_apart, m.is_nan(gradient)), _in_algebra(m, self.pull, [*harmless, adjoint]), gradient
        )

    def reach(self, m: Algebra, live: Mask) -> Mask:
        """Any element may depend on any other."""
        return live if not shape_of(live) else True

    def transposed(self) -> Step:
        return _Forward(self.op, self.site, self.position)


class _Forward(_Backward):
    """The user's rule is linear in the adjoint, so its own reverse sweep is the forward-mode rule."""

    def push(self, *operands: Value) -> Value:
        *values, out, tangent = operands
        call = Call(partial(self.pull, *values, out), 0, [out], {})
        return filled(TRACED, adjoints_of(call.trace, call.inputs, call.outputs, [tangent])[0], shape_of(out))

    def carry(self, m: Algebra, flow: Flow) -> Value:
        return _in_algebra(m, self.push, [*self.site.args, self.site.result, settled(m, flow)])

    def transposed(self) -> Step:
        return _Backward(self.op, self.site, self.position)


class Primitive:
    def __init__(self, forward: Function, backward: Function, name: str | None) -> None:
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
        return (
            apply(CustomOp(self, inputs, keywords), traced) if traced else self.forward(*inputs, **keywords)
        )


def primitive(forward: Function, backward: Function, name: str | None = None) -> Function:
    """An operation that computes `forward(*inputs)`, which may be any code at all.

    `backward(*inputs, out, g)` is given the result and its gradient, and returns a gradient, or None, for
    each input. Higher derivatives and forward mode trace `backward`; `compile` traces both.
    """
    if not callable(forward) or not callable(backward):
        raise ArgumentError("primitive takes two functions: forward(*inputs) and backward(*inputs, out, g)")
    return Primitive(forward, backward, name)
