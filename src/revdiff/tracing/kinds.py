"""What a traced value stands for in the plain function: a float, an int, a list, a pandas Series and so on.

Every traced value is float64. Its kind says where the plain value would behave otherwise.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from revdiff.chain.shapes import Shape
from revdiff.tracing.refusals import refusal

_FLOAT64 = np.dtype(float)
_PYTHON_TYPES = {"f": float, "i": int, "u": int, "b": bool}


class AxisLabels:
    """One of pandas' indexes, which can be compared and hashed."""

    def __init__(self, index: Any) -> None:
        self.index = index

    def __eq__(self, other: object) -> bool:
        return isinstance(other, AxisLabels) and bool(self.index.equals(other.index))

    def __hash__(self) -> int:
        return len(self.index)


class Kind(NamedTuple):
    """`holder` is `np.generic` for NumPy's arrays and scalars, and `np.ndarray` for an array of no axes."""

    holder: type
    dtype: np.dtype[Any]
    labels: Sequence[AxisLabels] = ()
    is_given: bool = False  # Whole numbers that stem from an argument, and so may be of any size.

    @property
    def is_frame(self) -> bool:
        return _is_frame_type(self.holder)

    def python_type(self, shape: Shape) -> type:
        if self.holder is not np.generic:
            return self.holder
        return np.ndarray if shape else self.dtype.type

    def holding(self, values: Any) -> Any:
        """A plain value of this kind."""
        array = np.asarray(values, self.dtype)
        if self.is_frame:
            return self.holder(array, *(axis.index for axis in self.labels))
        return (
            array[()] if self.holder is np.generic else array if self.holder is np.ndarray else array.tolist()
        )

    def of_part(self, shape: Shape) -> Kind:
        """The kind of an element or a slice."""
        if self.holder is list and not shape:
            return FLOAT if self.dtype.kind == "f" else self._replace(holder=_PYTHON_TYPES[self.dtype.kind])
        return self if self.holder is list else self.as_array()

    def as_array(self) -> Kind:
        return NUMPY if self.dtype == _FLOAT64 else Kind(np.generic, self.dtype, (), self.is_given)


NUMPY = Kind(np.generic, _FLOAT64)
FLOAT = Kind(float, _FLOAT64)
BOOLEANS = Kind(np.generic, np.dtype(bool))
_INT = Kind(int, np.dtype(np.int64), (), True)


@lru_cache(256)
def _is_frame_type(kind: type) -> bool:
    return any(
        base.__name__ in ("Series", "DataFrame") and base.__module__.startswith(("pandas", "polars"))
        for base in kind.__mro__[:-1]
    )


def is_frame(x: Any) -> bool:
    """Whether it is a Series or a DataFrame, of pandas or Polars."""
    kind: type = type(x)
    return _is_frame_type(kind)


def _dtype_of(x: Any) -> np.dtype[Any]:
    if hasattr(type(x), "__dlpack_device__") and not isinstance(
        x, np.ndarray | np.generic
    ):  # Perhaps on a GPU.
        name = str(x.dtype).rpartition(".")[2]
        dtype = _FLOAT64 if "float" in name else np.dtype(name)
    else:
        try:
            dtype = np.asarray(x).dtype
        except (TypeError, ValueError, RuntimeError):  # Its refusal comes later, with its name.
            return _FLOAT64
    return dtype if dtype.kind in "biuf" else _FLOAT64


def check_not_matrix(x: Any) -> None:
    if isinstance(x, np.matrix):
        raise refusal("np.matrix has its own meaning for * and for indices; use np.asarray(matrix) and @")


@lru_cache(32)
def _of_arrays(dtype: np.dtype[Any]) -> Kind:
    is_usual = dtype == _FLOAT64 or dtype.kind not in "biuf"
    return NUMPY if is_usual else Kind(np.generic, dtype, (), dtype.kind in "iu")


def kind_of(x: Any) -> Kind:
    """Of a plain value that holds numbers."""
    holder = type(x)
    if holder is float or holder is int:
        return FLOAT if holder is float else _INT
    if holder is np.ndarray and x.ndim:
        return NUMPY if x.dtype is _FLOAT64 else _of_arrays(x.dtype)
    check_not_matrix(x)
    dtype = _dtype_of(x)
    if holder is range or isinstance(x, list):
        holder = list
    elif isinstance(x, np.ndarray) and not x.ndim:
        holder = np.ndarray
    elif holder is not bool and not is_frame(x):
        holder = np.generic
    labels = tuple(map(AxisLabels, getattr(x, "axes", ()))) if is_frame(x) else ()
    kind = Kind(holder, dtype, labels, dtype.kind in "iu")
    return NUMPY if kind == NUMPY else kind
