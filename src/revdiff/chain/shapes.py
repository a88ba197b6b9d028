"""Shapes, axes and the keys that pick a block out of an array."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from itertools import accumulate, product
from math import prod
from typing import TYPE_CHECKING, Any, TypeAlias

from revdiff.errors import ShapeError

if TYPE_CHECKING:
    import numpy as np

Shape: TypeAlias = tuple[int, ...]
Axes: TypeAlias = tuple[int, ...]
# One entry for each axis, already inside its bounds: an int drops the axis and a range keeps it.
Key: TypeAlias = tuple[int | range, ...]

MAX_AXES = 16
MAX_ELEMENTS = 100_000_000


def shape_of(value: Any) -> Shape:
    return getattr(value, "shape", ())


def describe(shape: Shape) -> str:
    return f"shape {shape}" if shape else "a scalar"


def broadcast_shapes(shapes: Sequence[Shape]) -> Shape:
    result: Shape = ()
    for shape in shapes:
        if shape and shape != result:
            rank = max(len(shape), len(result))
            pairs = list(zip(with_rank(result, rank), with_rank(shape, rank), strict=True))
            if any(a != b and 1 not in (a, b) for a, b in pairs):
                raise ShapeError(f"shapes {result} and {shape} do not broadcast together")
            result = tuple(a if b == 1 else b for a, b in pairs)
    return result


def with_rank(shape: Shape, rank: int) -> Shape:
    return (1,) * (rank - len(shape)) + shape


def checked_axes(axis: int | Sequence[int] | None, shape: Shape) -> Axes:
    """Counted from the front, in the order given; None means all."""
    if axis is None:
        return tuple(range(len(shape)))
    given = tuple(axis) if isinstance(axis, Sequence) else (axis,)
    for one in given:
        if not hasattr(one, "__index__"):
            raise ShapeError(f"an axis must be an integer, not {one!r}")
        if not -len(shape) <= one < len(shape):
            raise ShapeError(f"there is no axis {one} in {describe(shape)}")
    axes = tuple(int(one) % len(shape) for one in given)
    if len(set(axes)) < len(axes):
        raise ShapeError(f"an axis is repeated in {list(given)}")
    return axes


def without_axes(shape: Shape, axes: Axes) -> Shape:
    return tuple(length for axis, length in enumerate(shape) if axis not in axes)


def with_unit_axes(shape: Shape, axes: Axes) -> Shape:
    return tuple(1 if axis in axes else length for axis, length in enumerate(shape))


def element_keys(shape: Shape) -> Iterator[tuple[int, ...]]:
    return product(*map(range, shape))


def numbering(shape: Shape) -> np.ndarray:
    """Each element's place in the flattened array. A rearrangement of this says where elements go."""
    import numpy as np

    return np.arange(prod(shape)).reshape(shape)


def as_range(entry: int | range) -> range:
    return range(entry, entry + 1) if isinstance(entry, int) else entry


def divided_axis(keys: Sequence[Key], shape: Shape) -> int | None:
    """The first axis that some block covers only a part of."""
    return next((axis for axis, n in enumerate(shape) if any(key[axis] != range(n) for key in keys)), None)


def key_along(shape: Shape, axis: int, entry: int | range) -> Key:
    """The key that applies `entry` to one axis and keeps the others whole."""
    return tuple(entry if other == axis else range(length) for other, length in enumerate(shape))


def key_shape(key: Key) -> Shape:
    return tuple(len(entry) for entry in key if isinstance(entry, range))


def as_slices(key: Key) -> tuple[int | slice, ...]:
    """The key as NumPy takes it."""
    return tuple(entry if isinstance(entry, int) else _as_slice(entry) for entry in key)


def _as_slice(entry: range) -> slice:
    return slice(entry.start, entry.stop if entry.stop >= 0 else None, entry.step) if entry else slice(0, 0)


def cut_into(vector: np.ndarray, shapes: Collection[Shape]) -> list[Any]:
    """Copies of the floats and arrays that lie end to end in a vector."""
    return [
        vector[end - prod(shape) : end].reshape(shape).astype(float) if shape else float(vector[end - 1])
        for shape, end in zip(shapes, accumulate(map(prod, shapes)), strict=True)
    ]
