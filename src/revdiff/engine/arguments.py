"""Turns what users pass into floats and float64 arrays, or says why it cannot be used."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np

from revdiff.chain.op import Value
from revdiff.chain.shapes import MAX_AXES
from revdiff.errors import ArgumentError, suggestion

_REFUSED = {"c": "complex numbers", "U": "text", "S": "text", "T": "text", "M": "dates", "m": "durations"}


def real_array(value: Any, name: str) -> np.ndarray:
    """An array of any real dtype, sharing the argument's memory where it can."""
    if isinstance(value, np.ma.MaskedArray):
        raise ArgumentError(
            f"'{name}' is a masked array, whose mask would be lost; use .filled() or .compressed()"
        )
    try:
        array = np.asarray(value)
        if array.dtype == object and all(isinstance(item, Real | Decimal) for item in array.flat):
            array = array.astype(np.float64)
    except (TypeError, ValueError, OverflowError, RuntimeError) as error:
        raise ArgumentError(f"'{name}' is not a number or an array of numbers: {error}") from error
    if array.dtype.kind not in "biuf":
        odd = next((item for item in array.flat if not isinstance(item, Real)), value)
        found = _REFUSED.get(array.dtype.kind) or ("text" if isinstance(odd, str) else type(odd).__name__)
        raise ArgumentError(f"'{name}' must hold real numbers, not {found}")
    if array.ndim > MAX_AXES:
        raise ArgumentError(f"'{name}' has {array.ndim} axes, and the limit is {MAX_AXES}")
    return array


def as_value(value: Any, name: str) -> Value:
    """A float, or an aligned float64 array."""
    if type(value) is float:
        return value
    array = real_array(value, name)
    if not array.ndim:
        return float(array)
    return array if array.dtype == np.float64 and array.flags.aligned else array.astype(np.float64)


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
