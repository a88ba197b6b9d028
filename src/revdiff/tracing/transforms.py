"""`grad` and its kin: each takes a Python function, and gives one that computes a derivative of it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from math import prod
from numbers import Integral
from typing import Any

import numpy as np

from revdiff.calculus import derivatives
from revdiff.calculus.batches import batched_jacobian
from revdiff.calculus.linearization import Linearization
from revdiff.chain.op import Value
from revdiff.chain.shapes import Shape, describe, shape_of
from revdiff.errors import ArgumentError, ShapeError
from revdiff.tracing.backward import adjoints_of, is_nested
from revdiff.tracing.calls import Argnum, Call, UserCode, positions_of, unwrapped, warn_if_constant
from revdiff.tracing.chains import RecordedChain
from revdiff.tracing.containers import Nesting, flatten, leaves_like, rebuild
from revdiff.tracing.custom import CustomOp
from revdiff.tracing.handlers import without_offers
from revdiff.tracing.packing import with_aux
from revdiff.tracing.recorder import TRACED, holds_traced, operand
from revdiff.tracing.records import Handle, Record
from revdiff.tracing.specimens import with_kind


class Derivative:
    """A derivative of a function. It is called as the function is, and pickles as the function does."""

    _has_aux = False  # The first format of pickles has none.

    def __init__(self, compute: UserCode, function: UserCode, argnum: Argnum, has_aux: bool) -> None:
        if not callable(function):
            hint = "; for a formula, use revdiff.compile(text)" if isinstance(function, str) else ""
            raise ArgumentError(f"this takes a Python function, not {type(function).__name__}{hint}")
        given: list[Any] = list(argnum) if isinstance(argnum, list | tuple | range) else [argnum]
        if not all(isinstance(position, Integral) for position in given) or len(set(given)) < len(given):
            raise ArgumentError(
                f"argnum takes an argument's position, or a tuple of distinct ones, not {argnum!r}"
            )
        self._compute, self._has_aux = compute, has_aux
        self._argnum: Argnum = int(argnum) if isinstance(argnum, Integral) else tuple(given)
        self.__wrapped__ = function
        self.__name__ = f"{compute.__name__.lstrip('_')}({getattr(function, '__name__', 'function')})"

    def __repr__(self) -> str:
        return f"<{self.__name__}>"

    @np.errstate(all="ignore")
    def __call__(self, /, *args: Any, **keywords: Any) -> Any:
        function: Any = _SettingAside(self.__wrapped__) if self._has_aux else self.__wrapped__
        try:
            result = self._compute(function, self._argnum, args, keywords)
        except ArithmeticError as error:
            result = without_offers(error, self._compute, function, self._argnum, args, keywords)
        if not self._has_aux:
            return result
        aux = function.aux()
        if self._compute is _value_and_grad:
            return (result[0], aux), result[1]
        return (*result, aux) if self._compute in (_jvp, _vjp) else (result, aux)


class _SettingAside:
    """The first of the pair that a function returns. It keeps the second."""

    def __init__(self, function: UserCode) -> None:
        self._function, self.__name__ = function, getattr(function, "__name__", "the function")

    def __call__(self, /, *args: Any, **keywords: Any) -> Any:
        result, aux = with_aux(self._function(*args, **keywords))
        self._nesting = flatten(aux, leaves := list[Any]())
        leaves = [operand(x) if holds_traced(x) else x for x in leaves]
        self._leaves = [x.record if isinstance(x, Handle) else x for x in leaves]
        return result

    def aux(self) -> Any:
        return rebuild(self._nesting, map(unwrapped, self._leaves))


def _call(function: UserCode, argnum: Argnum, args: Any, keywords: Any) -> Call:
    call = Call(function, argnum, args, keywords)
    if not isinstance(function, Derivative):  # That of a linear function is constant.
        warn_if_constant(call.outputs, call.inputs, call.trace, getattr(function, "__name__", "the function"))
    return call


def _own(value: Value, shape: Shape) -> Value:
    """A derivative as the user gets it: a float, or an array that shares memory with nothing."""
    if isinstance(value, Handle):
        return TRACED.root(value)
    return (value.copy() if shape_of(value) else np.full(shape, value)) if shape else float(value)


def _adjoints(call: Call, vectors: Sequence[Value]) -> Any:
    adjoints = adjoints_of(call.trace, call.inputs, call.outputs, vectors)
    return rebuild(call.nesting, map(_own, adjoints, map(shape_of, call.inputs)))


def _value_and_grad(function: UserCode, argnum: Argnum, args: Any, keywords: Any) -> tuple[Any, Any]:
    call = _call(function, argnum, args, keywords)
    shape = shape_of(call.outputs[0]) if call.result_nesting is None else None
    if shape is None or prod(shape) != 1:
        found = "several values" if shape is None else describe(shape)
        raise ShapeError(f"grad needs a function that returns a scalar, not {found}; sum it, or use jacobian")
    return call.result(), _adjoints(call, [np.ones(shape) if shape else 1.0])


def _grad(function: UserCode, argnum: Argnum, args: Any, keywords: Any) -> Any:
    return _value_and_grad(function, argnum, args, keywords)[1]


def _swept(
    call: Call, sweep: Callable[[Linearization], list[Value]], vectors: Sequence[Value] = ()
) -> list[Value]:
    chain = RecordedChain(call.inputs, call.outputs, call.trace.start)
    if is_nested(call.trace, call.outputs, vectors):
        return sweep(chain.linearization(is_traced=True))
    values = [x.value if isinstance(x, Record) else x for x in call.outputs]
    return derivatives.masked_if_needed(lambda masked: sweep(chain.linearization(False, masked)), values)


def _blocks(at: Linearization) -> list[Value]:
    has_only_backward = any(isinstance(node.op, CustomOp) for node in at.chain.nodes)
    return [block for row in batched_jacobian(at, "reverse" if has_only_backward else None) for block in row]


def _jacobian(function: UserCode, argnum: Argnum, args: Any, keywords: Any) -> Any:
    call = _call(function, argnum, args, keywords)
    shapes = [shape_of(output) + x.shape for output in call.outputs for x in call.inputs]
    blocks = map(_own, _swept(call, _blocks), shapes)
    return rebuild(call.result_nesting, (rebuild(call.nesting, blocks) for _ in call.outputs))


def _hessian(function: UserCode, argnum: Argnum, args: Any, keywords: Any) -> Any:
    return _jacobian(grad(function, argnum), argnum, args, keywords)


def _vectors(nesting: Nesting, tree: Any, like: Sequence[Value]) -> list[Value]:
    vectors = [operand(leaf, "the vector") for leaf in leaves_like(nesting, tree, "the vector")]
    for vector, x in zip(vectors, like, strict=True):
        if shape_of(vector) != shape_of(x):
            raise ShapeError(
                f"the vector must have {describe(shape_of(x))}, not {describe(shape_of(vector))}"
            )
    return vectors


def _without_vector(function: UserCode, argnum: Argnum, args: Any, keywords: Any) -> tuple[Call, Any]:
    """The vector follows the last argument that is differentiated."""
    if len(args) < 2:
        raise ArgumentError("pass the point and then the vector, as in jvp(f)(x, v) or vjp(f)(x, g)")
    place = max(positions_of(argnum, len(args) - 1)) + 1
    return _call(function, argnum, (*args[:place], *args[place + 1 :]), keywords), args[place]


def _jvp(function: UserCode, argnum: Argnum, args: Any, keywords: Any) -> tuple[Any, Any]:
    call, tree = _without_vector(function, argnum, args, keywords)
    vectors = _vectors(call.nesting, tree, call.inputs)
    tangents = _swept(
        call, lambda at: derivatives.pushforward(at, derivatives.vector_seeds(at.wrt, vectors)), vectors
    )
    return call.result(), rebuild(call.result_nesting, map(_own, tangents, map(shape_of, call.outputs)))


def _vjp(function: UserCode, argnum: Argnum, args: Any, keywords: Any) -> tuple[Any, Any]:
    call, tree = _without_vector(function, argnum, args, keywords)
    return call.result(), _adjoints(call, _vectors(call.result_nesting, tree, call.outputs))


def grad(function: UserCode, argnum: Argnum = 0, has_aux: bool = False) -> UserCode:
    """The gradient of a scalar function in one argument, or a tuple of them if `argnum` is a tuple.

    An argument may be nested lists, tuples and dicts, and its gradient nests likewise. With
    `has_aux` the function returns a pair, and its second item comes back beside the derivative.
    """
    return Derivative(_grad, function, argnum, has_aux)


def value_and_grad(function: UserCode, argnum: Argnum = 0, has_aux: bool = False) -> UserCode:
    """Like `grad`, but the function that it gives returns the value too, first."""
    return Derivative(_value_and_grad, function, argnum, has_aux)


def jacobian(function: UserCode, argnum: Argnum = 0, has_aux: bool = False) -> UserCode:
    """Every partial of every output. Its shape is the result's, then the argument's."""
    return Derivative(_jacobian, function, argnum, has_aux)


def hessian(function: UserCode, argnum: Argnum = 0, has_aux: bool = False) -> UserCode:
    """The second partials of a scalar function: the Jacobian of its gradient."""
    return Derivative(_hessian, function, argnum, has_aux)


def jvp(function: UserCode, argnum: Argnum = 0, has_aux: bool = False) -> UserCode:
    """`jvp(f)(x, v)` is the value and the Jacobian times `v`, by forward mode."""
    return Derivative(_jvp, function, argnum, has_aux)


def vjp(function: UserCode, argnum: Argnum = 0, has_aux: bool = False) -> UserCode:
    """`vjp(f)(x, g)` is the value and `g` times the Jacobian, by one reverse sweep."""
    return Derivative(_vjp, function, argnum, has_aux)


def stop_gradient(x: Any) -> Any:
    """The same values, nested likewise, with no slope in anything."""
    nesting = flatten(x, leaves := list[Any]())
    return rebuild(nesting, (_stopped(operand(leaf)) if holds_traced(leaf) else leaf for leaf in leaves))


def _stopped(x: Value) -> Value:
    stopped = TRACED.stop_gradient(x)
    return with_kind(stopped, x.kind) if isinstance(x, Handle) else stopped
