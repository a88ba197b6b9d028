"""Matches what users pass with a function's parameters."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from revdiff.chain.op import Value
from revdiff.chain.shapes import Shape
from revdiff.errors import ArgumentError, suggestion
from revdiff.interpret.values import as_value, real_array
from revdiff.native.plan.loops import ELEMENTS, NUMBER

_READABLE = {np.dtype(name): np.dtype(name) for name in ELEMENTS if name != NUMBER}


def as_input(value: Any, name: str) -> Value:
    """Like `as_value`, but an array of a type that loops can read is not copied."""
    if type(value) is float:
        return value
    array = real_array(value, name)
    dtype = _READABLE.get(array.dtype)
    if dtype is None or not array.ndim or not array.flags.aligned:
        return as_value(array, name)
    return array if array.dtype is dtype else array.view(dtype)  # Native code compares dtypes by identity.


def shape_of_argument(value: Any, name: str) -> Shape:
    return tuple(value.shape) if hasattr(value, "shape") else real_array(value, name).shape


def bind(
    function: str,
    names: Sequence[str],
    defaults: Mapping[str, Value],
    args: Sequence[Any],
    keywords: Mapping[str, Any],
) -> list[Any]:
    """One argument for each parameter, by Python's rules."""
    if len(args) == len(names) and not keywords:
        return list(args)
    signature = f"{function}({', '.join(names[:12])}{', …' * (len(names) > 12)})"
    if len(args) > len(names):
        raise ArgumentError(f"{signature} cannot take {len(args)} arguments")
    rest = dict.fromkeys(names[len(args) :])
    for name in keywords:
        if name not in rest:
            problem = (
                f"got '{name}' twice"
                if name in names
                else f"has no parameter '{name}'{suggestion(name, names)}"
            )
            raise ArgumentError(f"{signature} {problem}")
    for name in rest:
        if name not in keywords and name not in defaults:
            raise ArgumentError(f"{signature} needs a value for '{name}'")
    return [*args, *(keywords[name] if name in keywords else defaults[name] for name in rest)]
