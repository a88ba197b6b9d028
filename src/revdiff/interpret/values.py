"""Turns what users pass into floats and float64 arrays, or says why it cannot be used."""

from __future__ import annotations

import sys
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np

from revdiff.chain.op import Value
from revdiff.chain.shapes import MAX_AXES
from revdiff.errors import ArgumentError

_REFUSED = {"c": "complex numbers", "U": "text", "S": "text", "T": "text", "M": "dates", "m": "durations"}


def real_array(value: Any, name: str) -> np.ndarray:
    """An array of any real dtype, sharing the argument's memory where it can."""
    # Asking for `np.ma` would import it, which takes longer than many a whole job.
    if "numpy.ma" in sys.modules and isinstance(value, np.ma.MaskedArray):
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
    if array.dtype == np.float64 and array.flags.aligned:
        return array
    with np.errstate(over="ignore"):  # From a long double.
        return array.astype(np.float64)
