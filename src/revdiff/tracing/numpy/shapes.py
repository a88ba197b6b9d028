"""What NumPy's functions that rearrange, join and split arrays mean for traced values."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from math import prod
from typing import Any

import numpy as np

from revdiff.chain.masks import filled
from revdiff.chain.op import Value
from revdiff.chain.ops import layout
from revdiff.chain.shapes import Shape, broadcast_shapes, checked_axes, describe, numbering, shape_of
from revdiff.errors import ArgumentError, Error, ShapeError
from revdiff.tracing.assignment import set_item
from revdiff.tracing.dispatch import DISCRETE, covers, name_of
from revdiff.tracing.indexing import elements, get_item, items_of
from revdiff.tracing.recorder import TRACED, is_boolean, operand, traced_constant, value_of
from revdiff.tracing.records import Handle
from revdiff.tracing.refusals import refusal
from revdiff.tracing.specimens import specimen

m = TRACED

DISCRETE.update(
    (np.all, np.any, np.argmax, np.argmin, np.argsort, np.argpartition, np.argwhere, np.count_nonzero),
    (np.nonzero, np.flatnonzero, np.searchsorted, np.digitize, np.isin, np.isneginf, np.isposinf),
    (np.allclose, np.isclose, np.array_equal),
)
covers(np.shape)(shape_of)
covers(np.ndim)(lambda a: len(shape_of(a)))
covers(np.size)(lambda a, axis=None: prod(shape_of(a)) if axis is None else shape_of(a)[axis])
covers(np.iscomplexobj)(lambda x: False)
covers(np.isrealobj)(lambda x: True)
covers(np.result_type, arrays=0)(lambda *arrays: np.result_type(*map(specimen, arrays)))
covers(np.copy)(lambda a, order="K": m.root(a))
covers(np.real, is_view=True)(lambda val: val)


def _lengths(shape: Any) -> Shape:
    return tuple(map(int, shape)) if np.iterable(shape) else (int(shape),)


def _checked(function: Any, *args: Any, **options: Any) -> Any:
    """Calls NumPy on stand-ins for arrays, and raises its complaints as revdiff's."""
    try:
        return function(*args, **options)
    except Error:
        raise
    except (ValueError, IndexError) as error:
        raise ShapeError(f"{name_of(function)}: {error}") from None


def along(x: Value, axis: int, item: Any) -> Value:
    """x with an index on one axis."""
    return get_item(x, (*[slice(None)] * checked_axes(axis, shape_of(x))[0], item))


@covers(np.reshape, is_view=True)
def reshape(a: Value, shape: Any, order: str = "C") -> Value:
    if order == "F":
        return transpose(reshape(transpose(a), _lengths(shape)[::-1]))
    if order != "C":
        raise refusal(f"order={order!r} depends on the layout in memory; use 'C' or 'F'")
    return layout.reshape(m, a, *_lengths(shape))


@covers(np.ravel, is_view=True)
def ravel(a: Value, order: str = "C") -> Value:
    return reshape(a, prod(shape_of(a)), order)


@covers(np.transpose, is_view=True)
def transpose(a: Value, axes: Sequence[int] | None = None) -> Value:
    return layout.transpose(m, a, *(() if axes is None else axes))


@covers(np.broadcast_to, is_view=True)
def broadcast_to(array: Value, shape: Any) -> Value:
    shape = _lengths(shape)
    if broadcast_shapes([shape_of(array), shape]) != shape:
        raise ShapeError(f"{describe(shape_of(array))} cannot be broadcast to {shape}")
    return filled(m, array, shape)


def _reshaping(function: Any, a: Value, *args: Any, **options: Any) -> Value:
    """NumPy says what the new shape is."""
    return reshape(a, _checked(function, np.broadcast_to(0.0, shape_of(a)), *args, **options).shape)


def _permuting(function: Any, a: Value, *args: Any, **options: Any) -> Value:
    """NumPy says where the axes go: it is given an array whose n-th axis has length n."""
    return transpose(a, _checked(function, np.empty(range(len(shape_of(a)))), *args, **options).shape)


def _counts(x: Any, function: Any) -> Any:
    return items_of(value_of(x, name_of(function)))[0] if isinstance(x, Handle) else x


def _gathering(function: Any, a: Value, *args: Any, **options: Any) -> Value:
    """NumPy says where the elements go."""
    args = tuple(_counts(x, function) for x in args)
    return elements(a, _checked(function, numbering(shape_of(a)), *args, **options))


def _gathering_or_zero(function: Any, a: Value, *args: Any, **options: Any) -> Value:
    """The same, for a function that fills some places with zeros."""
    places = _checked(function, numbering(shape_of(a)) + 1, *args, **options)
    if places.shape == shape_of(a) and ((places == 0) | (places == numbering(places.shape) + 1)).all():
        return m.select(places != 0, a, 0.0)
    return elements(a, places - 1) if places.all() else elements(layout.concat(m, 0.0, ravel(a)), places)


def _at_least(function: Any, *arrays: Any) -> Value:
    return _reshaping(function, arrays[0]) if len(arrays) == 1 else tuple(map(function, arrays))


for _meaning, _is_view, _functions in (
    (_reshaping, True, (np.squeeze, np.expand_dims)),
    (_at_least, True, (np.atleast_1d, np.atleast_2d, np.atleast_3d)),
    (_permuting, True, (np.swapaxes, np.moveaxis, np.rollaxis, np.matrix_transpose)),
    (_gathering, True, (np.diagonal, np.rot90, np.lib.stride_tricks.sliding_window_view)),
    (_gathering, False, (np.repeat, np.tile, np.delete, np.resize)),
    (_gathering_or_zero, True, (np.diag,)),
    (_gathering_or_zero, False, (np.diagflat, np.tril, np.triu)),
):
    for _function in _functions:
        covers(_function, is_view=_is_view)(partial(_meaning, _function))


@covers(np.flip, is_view=True)
def flip(a: Value, axis: Any = None) -> Value:
    axes = checked_axes(axis, shape_of(a))
    return get_item(a, tuple(slice(None, None, -1 if i in axes else 1) for i in range(len(shape_of(a)))))


covers(np.flipud, is_view=True)(lambda a: flip(a, 0))
covers(np.fliplr, is_view=True)(lambda a: flip(a, 1))


@covers(np.roll)
def roll(a: Value, shift: Any, axis: Any = None) -> Value:
    if axis is None:
        return reshape(roll(ravel(a), shift, 0), shape_of(a))
    for steps, one in np.broadcast(shift, axis):
        (one,) = checked_axes(int(one), shape_of(a))
        cut = -int(steps) % (shape_of(a)[one] or 1)
        a = layout.concat(m, along(a, one, slice(cut, None)), along(a, one, slice(cut)), axis=one)
    return a


@covers(np.pad)
def pad(array: Value, pad_width: Any, mode: str = "constant", constant_values: Any = 0) -> Value:
    if mode in ("edge", "reflect", "symmetric", "wrap"):
        return _gathering(np.pad, array, pad_width, mode)
    if mode != "constant":
        raise refusal(f"np.pad cannot trace mode={mode!r}; use constant, edge, reflect, symmetric or wrap")
    rank = len(shape_of(array))
    widths, fills = np.broadcast_to(pad_width, (rank, 2)), broadcast_to(operand(constant_values), (rank, 2))
    for axis in range(rank):
        shape = shape_of(array)
        before, after = (
            broadcast_to(fills[axis, side], (*shape[:axis], widths[axis, side], *shape[axis + 1 :]))
            for side in (0, 1)
        )
        array = layout.concat(m, before, array, after, axis=axis)
    return array


@covers(np.take)
def take(a: Value, indices: Any, axis: int | None = None) -> Value:
    (item,) = items_of([*indices] if isinstance(indices, tuple) else indices)
    if type(item) is np.ndarray:
        item = item.astype(np.intp)
    return along(ravel(a), 0, item) if axis is None else along(a, axis, item)


@covers(np.take_along_axis)
def take_along_axis(arr: Value, indices: Any, axis: int | None = -1) -> Value:
    if axis is None:
        return take(arr, indices)
    key: list[Any] = list(np.indices(shape_of(arr), sparse=True))
    key[checked_axes(axis, shape_of(arr))[0]] = indices
    return get_item(arr, items_of(tuple(key)))


@covers(np.sort)
def sort(a: Value, axis: int | None = -1, kind: Any = None, stable: Any = None) -> Value:
    return take_along_axis(a, np.argsort(value_of(a, "np.sort"), axis, stable=True), axis)


@covers(np.fill_diagonal)
def fill_diagonal(a: Value, val: Any) -> None:
    if not isinstance(a, Handle):
        raise refusal("storing into a plain array would lose the derivative; use np.zeros(shape, like=x)")
    set_item(a, (np.arange(min(a.shape)),) * len(a.shape), val)


@covers(np.stack, arrays=0)
def stack(arrays: Any, axis: int = 0) -> Value:
    if not np.iterable(arrays):
        raise ArgumentError(f"stack takes a sequence of arrays, not {type(arrays).__name__}")
    return layout.stack(m, list(map(operand, arrays)), axis)


@covers(np.concatenate, arrays=0)
def concatenate(arrays: Any, axis: int | None = 0) -> Value:
    parts = list(map(operand, arrays))
    return layout.concat(m, *(map(ravel, parts) if axis is None else parts), axis=axis or 0)


@covers(np.hstack, arrays=0)
def hstack(tup: Any) -> Value:
    parts = list(map(operand, tup))
    return concatenate(parts, 1 if len(shape_of(parts[0])) > 1 else 0)


@covers(np.column_stack, arrays=0)
def column_stack(tup: Any) -> Value:
    return concatenate([x if len(shape_of(x)) > 1 else reshape(x, (-1, 1)) for x in map(operand, tup)], 1)


@covers(np.block, arrays=0)
def block(arrays: Any) -> Value:
    if not isinstance(arrays[0], list):
        return concatenate(arrays, -1)
    if isinstance(arrays[0][0], list):
        raise refusal("np.block on traced values takes at most two levels of lists; use np.concatenate")
    return concatenate([concatenate([np.atleast_2d(x) for x in row], -1) for row in arrays], -2)


covers(np.vstack, arrays=0)(lambda tup: concatenate([np.atleast_2d(operand(x)) for x in tup]))
covers(np.dstack, arrays=0)(lambda tup: concatenate([np.atleast_3d(operand(x)) for x in tup], 2))
covers(np.append, arrays=0)(lambda arr, values, axis=None: concatenate([arr, values], axis))


@covers(np.insert)
def insert(arr: Value, obj: Any, values: Any, axis: int | None = None) -> Value:
    values, old = operand(values), numbering(shape_of(arr))
    places = _checked(np.insert, old, obj, old.size + numbering(shape_of(values)), axis)
    return elements(concatenate([arr, values], None), places)


@covers(np.apply_along_axis, arrays=0)
def apply_along_axis(func1d: Any, axis: int, arr: Value, *args: Any, **options: Any) -> Value:
    (axis,) = checked_axes(axis, shape_of(arr))
    lines = np.moveaxis(arr, axis, -1)
    results = stack([func1d(lines[key], *args, **options) for key in np.ndindex(lines.shape[:-1])])
    results, rank = reshape(results, lines.shape[:-1] + results.shape[1:]), results.ndim - 1
    return np.moveaxis(results, range(-rank, 0), range(axis, axis + rank))


def _split(function: Any, ary: Value, indices_or_sections: Any, axis: int = 0) -> list[Value]:
    (axis,) = checked_axes(axis, shape_of(ary))
    pieces = _checked(function, np.arange(shape_of(ary)[axis]), _counts(indices_or_sections, function))
    cuts = [slice(piece[0], piece[-1] + 1) if piece.size else slice(0) for piece in pieces]
    return [ary[(*[slice(None)] * axis, cut)] for cut in cuts]


covers(np.split)(partial(_split, np.split))
covers(np.array_split)(partial(_split, np.array_split))
covers(np.vsplit)(lambda ary, sections: _split(np.split, ary, sections, 0))
covers(np.hsplit)(lambda ary, sections: _split(np.split, ary, sections, min(1, ary.ndim - 1)))
covers(np.unstack)(lambda x, axis=0: tuple(np.moveaxis(x, axis, 0)))


@covers(np.broadcast_arrays, arrays=0)
def broadcast_arrays(*args: Any) -> tuple[Value, ...]:
    shape = broadcast_shapes([np.shape(x) for x in args])
    return tuple(np.broadcast_to(x, shape) for x in args)


@covers(np.meshgrid, arrays=0)
def meshgrid(*xi: Any, indexing: str = "xy") -> tuple[Value, ...]:
    lines = [ravel(operand(x)) for x in xi]
    grids = np.meshgrid(*(np.arange(len(line)) for line in lines), indexing=indexing)  # type: ignore[call-overload]
    return tuple(map(m.take, lines, grids))


def _full_like(a: Value, fill_value: Any, dtype: Any = None, shape: Any = None) -> Value:
    """Traced, so that traced values can be stored into it; but counters and masks are plain."""
    shape = shape_of(a) if shape is None else _lengths(shape)
    if isinstance(a, Handle) and is_boolean(a) and dtype is None:
        unknown_false = ravel(a)[:0].any()
        return np.logical_or(unknown_false, broadcast_to(operand(fill_value), shape))
    if isinstance(a, Handle) and (dtype is None or np.dtype(dtype).kind == "f"):
        return traced_constant(broadcast_to(operand(fill_value), shape), a)
    return np.full(shape, fill_value, dtype)


covers(np.full_like)(_full_like)
covers(np.zeros_like, np.empty_like)(lambda a, dtype=None, shape=None: _full_like(a, 0, dtype, shape))
covers(np.ones_like)(lambda a, dtype=None, shape=None: _full_like(a, 1, dtype, shape))
