"""The table of what NumPy's functions mean for traced values, and the calls that look things up in it."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from math import inf
from typing import Any, NamedTuple, TypeVar

import numpy as np

from revdiff.chain.op import Rule, Value
from revdiff.chain.shapes import shape_of, with_rank
from revdiff.errors import TracingError
from revdiff.tracing.assignment import as_view, overwrite
from revdiff.tracing.doubts import TINY, narrowed, raise_as_plain
from revdiff.tracing.kinds import NUMPY
from revdiff.tracing.recorder import (
    IDENTITY,
    apply,
    holds_traced,
    is_unknown,
    operand,
    traced_constant,
    value_of,
)
from revdiff.tracing.records import Handle
from revdiff.tracing.refusals import refusal
from revdiff.tracing.specimens import Trial, as_array, is_ordinary

R = TypeVar("R", bound=Rule)


class Meaning(NamedTuple):
    function: Rule
    arrays: int  # This many leading arguments are made into operands first.
    is_view: bool  # Whether NumPy's result can share memory with the first argument.


FUNCTIONS: dict[Any, Meaning] = {}
# By name, so that SciPy's are known without loading SciPy. A method has a name like `add.reduce`.
UFUNCS: dict[str, Rule] = {}
# Their results are whole numbers or booleans, so there is no derivative to lose.
DISCRETE: set[Any] = set()
# These reach a traced value only through `like=`.
CREATORS = {np.array, np.asarray, np.zeros, np.ones, np.empty, np.full, np.eye, np.identity, np.arange}

_REPLACEMENTS = {
    "copyto": "assign into a traced array, as in a[...] = x",
    **dict.fromkeys(("linalg.eig", "linalg.eigvals"), "np.linalg.eigh if the matrix is symmetric"),
    "piecewise": "np.where or np.select",
    "put": "assign into a traced array, as in a[indices] = x",
}


def covers(*functions: Any, arrays: int = 1, is_view: bool = False) -> Callable[[R], R]:
    def enter(function: R) -> R:
        FUNCTIONS.update(dict.fromkeys(functions, Meaning(function, arrays, is_view)))
        return function

    return enter


def name_of(function: Any) -> str:
    return f"{function.__module__}.{function.__name__}".replace("numpy.", "np.", 1)


def _unsupported(name: str) -> TracingError:
    replacement = _REPLACEMENTS.get(name.removeprefix("np."))
    return refusal(
        f"{name} cannot be differentiated; use "
        + (
            replacement
            or "the functions in revdiff.math, or add it with revdiff.primitive(forward, backward)"
        )
    )


def _without_defaults(name: str, options: Mapping[str, Any]) -> dict[str, Any]:
    """Drops the options that ask for what happens anyway."""
    options = dict(options)
    dtype = options.pop("dtype", None)
    if dtype is not None and np.dtype(dtype).kind != "f":
        raise refusal(
            f"{name} with dtype={np.dtype(dtype)} would lose the derivative; use np.floor or np.round"
        )
    for hint in ("casting", "optimize", "subok"):
        options.pop(hint, None)
    if options.get("where") is True:
        del options["where"]
    return options


def _stored(name: str, result: Value, out: Any) -> Value:
    if not isinstance(out, Handle):
        raise refusal(
            f"storing the result of {name} into a plain array, as `a += x` and `out=a` do, would lose its "
            "derivative; write a = a + x, or make the array with np.zeros_like(x) or np.zeros(shape, like=x)"
        )
    overwrite(out, result)
    return out


def _call(called: Any, function: Rule, args: Sequence[Any], options: Mapping[str, Any]) -> Value:
    try:
        return function(*args, **options)
    except TypeError:
        try:
            inspect.signature(function).bind(*args, **options)
        except TypeError as error:
            raise refusal(
                f"{called.__name__} on a traced value does not take these arguments: {error}"
            ) from None
        raise


def _values(x: Any, use: str) -> Any:
    return value_of(operand(x) if holds_traced(x) else x, use)


def call_function(
    function: Any, args: Sequence[Any], options: Mapping[str, Any], method: Any = None
) -> Value:
    """`method` is what the plain function would call, if that is not NumPy's `function`."""
    meaning = FUNCTIONS.get(function)
    is_usual = is_ordinary(args)
    if function in DISCRETE and not (meaning and any(map(is_unknown, args))):
        name = name_of(function)
        return function(
            *(_values(x, name) for x in args), **{key: _values(x, name) for key, x in options.items()}
        )
    if meaning is None:
        raise _unsupported(name_of(function))
    out = None
    if options:
        is_blank = function.__name__.endswith("_like")  # These may make integers and booleans.
        options = dict(options) if is_blank else _without_defaults(name_of(function), options)
        out = options.pop("out", None)
    given, args = args, [*map(operand, args[: meaning.arrays]), *args[meaning.arrays :]]
    result = _call(function, meaning.function, args if is_usual else list(map(as_array, args)), options)
    if isinstance(result, Handle) and result.latest.value is None and not meaning.is_view:
        raise_as_plain(function, (), result)
    if out is not None:
        return _stored(name_of(function), result, out)
    if isinstance(result, Handle) and id(result) in map(id, args):
        result = apply(IDENTITY, [result])  # An assignment into one must not change the other.
    if not is_usual or function in DISCRETE:
        result = Trial(method or function, given, options).applied_to(result, only_moves=meaning.is_view)
    if function is np.einsum and len(args) == 2 and isinstance(args[0], str) and shape_of(result):
        return as_view(result, args[1], partial(function, args[0]))
    if meaning.is_view and args and (shape_of(result) or function in (np.reshape, np.squeeze)):
        return as_view(result, args[0], lambda x: function(x, *args[1:], **options))
    return result


def create(function: Any, args: Sequence[Any], options: Mapping[str, Any], like: Handle) -> Value:
    """A new array that is traced, so that traced values can be stored into it."""
    options = _without_defaults(name_of(function), options)
    if function in (np.array, np.asarray):
        array = traced_constant(args[0], like)
        if function is np.asarray and isinstance(args[0], Handle) and args[0].kind is NUMPY:
            return args[0]
        return array.reshape(with_rank(array.shape, options.get("ndmin", 0))).copy()
    if function is np.full:
        return traced_constant(np.ones(args[0]) * operand(options.get("fill_value", args[-1])), like)
    return traced_constant((np.zeros if function is np.empty else function)(*args, **options), like)


def call_ufunc(ufunc: Any, method: str, inputs: Sequence[Any], options: Mapping[str, Any]) -> Value:
    name = ufunc.__name__ if method == "__call__" else f"{ufunc.__name__}.{method}"
    if method == "outer" and ufunc.__name__ in UFUNCS:
        a, b = map(operand, inputs)
        return ufunc(np.reshape(a, np.shape(a) + (1,) * np.ndim(b)), b, **options)
    if name not in UFUNCS:
        raise _unsupported(f"np.{name}" if hasattr(np, ufunc.__name__) else name)
    if not options and is_ordinary(inputs):
        result = UFUNCS[name](*inputs)
        if isinstance(result, Handle):
            value = result.latest.value
            if value is None or (type(value) is float and not TINY < abs(value) < inf):
                raise_as_plain(ufunc, inputs if method == "__call__" else (), result)
        return result
    options = _without_defaults(name, options)
    (out,) = options.pop("out", [None])
    where = options.pop("where", None) if method == "__call__" and out is not None else None
    if options and method == "__call__":
        raise refusal(f"np.{name} on a traced value does not take {', '.join(options)}=; use np.where")
    result = _call(ufunc, UFUNCS[name], list(map(as_array, narrowed(ufunc, inputs))), options)
    raise_as_plain(ufunc, inputs if method == "__call__" else (), result)
    if method != "at" and not is_ordinary(inputs):
        result = Trial(ufunc if method == "__call__" else getattr(ufunc, method), inputs, options).applied_to(
            result
        )
    if out is None:
        return result
    return _stored(f"np.{name}", result if where is None else np.where(where, result, out), out)
