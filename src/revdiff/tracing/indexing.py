"""`x[key]` on traced arrays, for every kind of key that NumPy takes."""

from __future__ import annotations

from math import prod
from typing import Any

import numpy as np

from revdiff.chain import ops
from revdiff.chain.masks import filled
from revdiff.chain.op import Value
from revdiff.chain.shapes import describe, numbering, shape_of
from revdiff.chain.steps import reshaped
from revdiff.chain.subscript import subscript
from revdiff.errors import ShapeError, TracingError
from revdiff.tracing.kinds import NUMPY
from revdiff.tracing.recorder import TRACED, apply, is_boolean, is_unknown, operand
from revdiff.tracing.records import Handle
from revdiff.tracing.refusals import refusal
from revdiff.tracing.specimens import with_kind


def _item(item: Any) -> Any:
    if item is None or item is ... or type(item) in (int, slice):
        return item
    if issubclass(type(item), np.integer):
        return int(item)
    if isinstance(item, Handle) or (isinstance(item, list | tuple) and any(map(is_unknown, item))):
        item = operand(item)
        if is_boolean(item):
            raise refusal(
                "under compile a shape cannot depend on a value, as that of x[condition] does; "
                "use np.where(condition, x, 0)"
            )
        if is_unknown(item):
            return with_kind(item, NUMPY)
        item = item.record.value if isinstance(item, Handle) else item
    indices = np.asarray(item)
    if indices.dtype.kind == "f" and (indices % 1 == 0).all():
        return indices.astype(np.intp)
    if indices.dtype.kind not in "biu":
        raise ShapeError(f"an index must be whole numbers, booleans or a slice, not {item!r}")
    return indices


def items_of(key: Any) -> tuple[Any, ...]:
    """Each is None, `...`, an int, a slice, an array of ints or of booleans, or indices that are unknown."""
    return tuple(map(_item, key)) if isinstance(key, tuple) else (_item(key),)


def is_basic(items: tuple[Any, ...]) -> bool:
    """Whether NumPy gives a view."""
    return not any(isinstance(item, np.ndarray | Handle) for item in items)


def picked(numbers: np.ndarray, items: tuple[Any, ...]) -> Any:
    try:
        return numbers[items]
    except (IndexError, TypeError, ValueError) as error:
        if isinstance(error, TracingError):
            raise
        raise ShapeError(f"this index does not fit {describe(numbers.shape)}: {error}") from None


def elements(x: Value, places: Any) -> Value:
    """The elements of x at these places in its `numbering`. A slice or a broadcast needs no indices."""
    flat, shape = reshaped(TRACED, x, (prod(shape_of(x)),)), np.shape(places)
    if prod(shape) < 2:
        return TRACED.take(flat, places)
    for axis in range(len(shape)):
        if (places == (first := np.take(places, [0], axis))).all():
            places = first
    start, *rest = places.flat[:2].tolist()
    step = rest[0] - start if rest else 1
    if step and (np.diff(places.ravel()) == step).all():
        picked = TRACED.index(flat, (range(start, start + step * places.size, step),))
        return filled(TRACED, reshaped(TRACED, picked, places.shape), shape)
    return filled(TRACED, TRACED.take(flat, places), shape)


def get_item(x: Value, items: tuple[Any, ...]) -> Value:
    shape = shape_of(x)
    if len(items) == 1 and type(items[0]) is int and shape and 0 <= items[0] < shape[0]:
        return apply(ops.INDEX, (x,), ((items[0], *map(range, shape[1:])),))
    arrays = [item for item in items if type(item) is np.ndarray]
    gaps = [place for place, item in enumerate(items) if item is ...]
    is_odd = len(gaps) > 1 or (gaps and arrays) or any(array.dtype == bool for array in arrays)
    if is_odd and not any(map(is_unknown, items)):
        return elements(x, picked(numbering(shape), items))
    if len(gaps) > 1 or any(array.dtype == bool for array in arrays):
        raise refusal("this mixture of indices cannot be compiled; index in two steps")
    if gaps:
        skipped = len(shape) - sum(item is not None for item in items) + 1
        items = (*items[: gaps[0]], *[slice(None)] * skipped, *items[gaps[0] + 1 :])
    # A new axis is one of length 1 that the key then keeps whole.
    for place, item in enumerate(items):
        if item is None:
            shape = (*shape[:place], 1, *shape[place:])
    return subscript(
        TRACED, reshaped(TRACED, x, shape), [slice(None) if item is None else item for item in items]
    )
