"""Every function of the formula language, for Python. Each takes numbers, arrays and traced values alike."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from math import e, inf, pi
from typing import Any

import numpy as np

from revdiff.chain.op import BUILTINS, Builtin, Value
from revdiff.errors import ArgumentError, suggestion
from revdiff.tracing.linear_systems import cho_factor, cho_solve, expm, solve_triangular
from revdiff.tracing.numpy import shapes
from revdiff.tracing.recorder import TRACED, operand

__all__ = ["cho_factor", "cho_solve", "e", "expm", "pi", "solve_triangular", "stack", "take"]
__all__ += [name for name in BUILTINS if name != "if"]
_LARGEST_EXPONENT = 700.0


def take(x: Any, indices: Any, axis: int = 0) -> Value:
    """`x[indices]` along an axis. It serves a plain array with traced indices too, as under `compile`."""
    return shapes.take(operand(x, "x"), indices, axis)


def logsumexp(x: Any, axis: Any = None, b: Any = None, keepdims: bool = False) -> Value:
    """ln(sum(b*exp(x))), with no overflow. The weights `b` are SciPy's, and may be 0 or negative."""
    if b is None:
        return _function(BUILTINS["logsumexp"])(x, axis=axis, keepdims=keepdims)
    x, b = np.broadcast_arrays(operand(x, "x"), operand(b, "b"))
    top = np.max(np.where(b != 0, TRACED.stop_gradient(x), -inf), axis, keepdims=True)
    top = np.where(np.isfinite(top), top, 0.0)
    exponents = np.where(b != 0, x - top, np.minimum(x - top, _LARGEST_EXPONENT))
    found = TRACED.ln(np.sum(b * np.exp(exponents), axis, keepdims=True)) + top
    return found if keepdims else np.squeeze(found, axis)[()]


def stack(items: Any, axis: int = 0) -> Value:
    """The language's `[a, b, ...]`: items of one shape, side by side along a new axis."""
    return shapes.stack(items, axis)


@cache
def _function(builtin: Builtin) -> Callable[..., Value]:
    role, most, build = f"the argument of {builtin.name}", builtin.most, builtin.build

    def function(*args: Any, **keywords: Any) -> Value:
        if most is not None and len(args) == most + 1 and builtin.keywords and "axis" not in keywords:
            args, keywords["axis"] = args[:most], args[most]
        if not builtin.fewest <= len(args) <= (most or len(args)) or (
            keywords and keywords.keys() - builtin.keywords
        ):
            raise ArgumentError(f"{builtin.name} is called as {builtin.signature}")
        if builtin.name == "concat" and len(args) == 1 and isinstance(args[0], tuple | list):
            args = tuple(args[0])
        values = [operand(x, role) for x in args[: builtin.values]]
        for numbers in args[len(values) :]:
            values += numbers if isinstance(numbers, tuple | list) else [numbers]
        result = build(TRACED, *values, **keywords)
        return TRACED.root(result) if result is values[0] else result

    function.__name__ = function.__qualname__ = builtin.name
    function.__doc__ = f"{builtin.signature}: {builtin.summary}."
    return function


# Looked up on demand, since `sum`, `len` and the like would hide Python's own in this module.
def __getattr__(name: str) -> Callable[..., Value]:
    if name not in BUILTINS:
        raise AttributeError(f"module 'revdiff.math' has no function {name!r}{suggestion(name, __all__)}")
    return _function(BUILTINS[name])


def __dir__() -> list[str]:
    return sorted(__all__)
