"""Operations that only move elements about: views, joins, gathers and their transposes."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache, partial
from itertools import accumulate, islice
from math import nan, prod
from typing import Any

from revdiff.chain.algebra import Algebra
from revdiff.chain.masks import both, filled
from revdiff.chain.op import (
    ArrayOp,
    Assembly,
    Elementwise,
    Leaf,
    Rule,
    Value,
    View,
    builtin,
    elementwise,
    register,
)
from revdiff.chain.shapes import (
    Axes,
    Key,
    Shape,
    as_slices,
    checked_axes,
    describe,
    element_keys,
    key_along,
    key_shape,
    shape_of,
    without_axes,
)
from revdiff.chain.steps import Move, Path, Place, Site, Slice, broadcasting, reshaped, reshaping
from revdiff.errors import ShapeError


def last_setting(*operands: Any) -> Shape:
    shape: Shape = operands[-1]
    return shape


def _permuted(shape: Shape, order: Axes) -> Shape:
    return tuple(shape[axis] for axis in order)


def _transposing(shape: Shape, order: Axes) -> Move:
    undo = tuple(order.index(axis) for axis in range(len(order)))
    return Move(
        lambda m, x: m.transpose(x, order), lambda m, x: m.transpose(x, undo), shape, _permuted(shape, order)
    )


def _block_paths(site: Site, position: int) -> list[Path]:
    keys, whole = site.settings
    return [[Place(keys[position], whole)]]


def _assembled(np: Any, *operands: Any, adds: bool) -> Value:
    *parts, keys, shape = operands
    whole = np.zeros(shape)
    for block, part in zip(map(as_slices, keys), parts, strict=True):
        whole[block] = whole[block] + part if adds else part
    return whole


def _view(name: str, setting: str, shape: Rule, step: Rule, numpy: Rule) -> None:
    """`step(the argument's shape, the setting)` is its derivative."""
    register(
        View(
            name,
            shape,
            lambda site, _: [[step(site.shape(), *site.settings)]],
            settings=[setting],
            numpy=numpy,
        )
    )


def _broadcast(np: Any, x: Value, shape: Shape) -> Value:
    return np.full(shape, x) if prod(shape) < 2000 else np.broadcast_to(x, shape)


_view("broadcast", "shape", last_setting, broadcasting, _broadcast)
_view("reshape", "shape", last_setting, reshaping, lambda np, x, shape: np.asarray(x).reshape(shape))
_view("transpose", "order", _permuted, _transposing, lambda np, x, order: x.transpose(order))
_view("index", "key", lambda shape, key: key_shape(key), Slice, lambda np, x, key: x[as_slices(key)])
# Blocks that tile the result, as in an array literal; and blocks added into zeros, index's transpose.
for _name in ("join", "scatter"):
    _numpy = partial(_assembled, adds=_name == "scatter")
    register(Assembly(_name, last_setting, _block_paths, settings=["keys", "shape"], numpy=_numpy))


def integers(np: Any, indices: Value, length: int) -> Value:
    """The indices, checked and counted from the front."""
    if type(indices) is float and 0 <= indices < length and indices.is_integer():
        return int(indices)
    indices = np.asarray(indices)
    whole = indices.astype(np.uintp)  # Unsigned, a negative index is too large or comes back as another.
    if whole.ndim and whole.size and (whole == indices).all() and whole.max() < length:
        return whole.view(np.intp)
    valid = (indices == np.floor(indices)) & (indices >= -length) & (indices < length)
    if not valid.all():
        raise bad_index(indices[~valid].flat[0], length)
    return np.where(indices < 0, indices + length, indices).astype(np.intp)


def bad_index(index: float, length: int) -> ShapeError:
    if index % 1 != 0:
        return ShapeError(f"an index must be a whole number, not {index:g}")
    return ShapeError(f"index {index:g} is outside an axis of length {length}; indices start at 0")


def _put(np: Any, rows: Value, indices: Value, shape: Shape) -> Value:
    width = prod(shape[1:])
    places = (np.asarray(integers(np, indices, shape[0]))[..., None] * width + np.arange(width)).ravel()
    return np.bincount(places, np.ravel(rows), prod(shape)).reshape(shape) if places.size else np.zeros(shape)


def _position_or_nan(m: Algebra, index: Value, length: int) -> Value:
    size = m.length(length)
    wrapped = m.select(m.is_less(index, 0.0), m.add(index, size), index)
    inside = both(m, m.is_at_most(0.0, wrapped), m.is_less(wrapped, size))
    return m.select(both(m, inside, m.is_equal(m.floor(index), index)), wrapped, nan)


def _at_named_rows(m: Algebra, values: Value, indices: Value, table: Shape) -> Value:
    """For each index and each row of the table: `values` at the row it names, and 0 at the others."""
    import numpy as np

    position = m.position(indices, table[0])
    position = reshaped(m, position, shape_of(indices) + (1,) * len(table)) if shape_of(indices) else position
    rows = m.constant(np.arange(float(table[0])).reshape(-1, *(1,) * len(table[1:])))
    chosen = m.select(m.is_equal(rows, position), values, m.select(m.is_nan(position), nan, 0.0))
    return filled(m, chosen, shape_of(indices) + table)


def _take_by_selection(m: Algebra, x: Value, indices: Value) -> Value:
    return m.sum(_at_named_rows(m, x, indices, shape_of(x)), (len(shape_of(indices)),))


def _put_by_selection(m: Algebra, rows: Value, indices: Value, shape: Shape) -> Value:
    axes = tuple(range(len(shape_of(indices))))
    spaced = reshaped(m, rows, (*shape_of(indices), 1, *shape[1:])) if axes else rows
    chosen = _at_named_rows(m, spaced, indices, shape)
    return m.sum(chosen, axes) if axes else chosen


def _taking(indices: Value, whole: Shape) -> Move:
    taken = shape_of(indices) + whole[1:]
    return Move(lambda m, x: m.take(x, indices), lambda m, x: m.put(x, indices, whole), whole, taken, True)


elementwise(
    "position",
    "an index, checked and counted from the front",
    None,
    settings=["length"],
    numpy=lambda np, indices, length: np.asarray(integers(np, indices, length), float),
    expansion=_position_or_nan,
)
register(
    ArrayOp(
        "take",  # The rows at indices that are known only at run time.
        lambda shape, indices: indices + shape[1:],
        lambda site, _: [[_taking(site.args[1], site.shape())]],
        smooth_arguments=1,
        numpy=lambda np, x, indices: x[integers(np, indices, len(x))],
        expansion=_take_by_selection,
    )
)
register(
    ArrayOp(
        "put",
        last_setting,
        lambda site, _: [[_taking(site.args[1], *site.settings).transposed()]],
        smooth_arguments=1,
        settings=["shape"],
        numpy=_put,
        expansion=_put_by_selection,
    )
)
# A length is no constant: code that reads it at run time serves data of every length.
register(Leaf("length", settings=["value"], floats=float, numpy=lambda np, count: float(count)))

# An entry of a table of coefficients. The index is always inside it.
LOOKUP = Elementwise(
    "lookup",
    [None],
    settings=["table"],
    floats=lambda index, table: table[int(index)],
    numpy=lambda np, index, table: np.asarray(table)[np.asarray(index, int)],
)
# The positions that sort the rows of a matrix, by its first column, then its second, and so on.
ORDER = ArrayOp(
    "order",
    lambda shape: shape[:1],
    lambda site, _: [],
    smooth_arguments=0,
    numpy=lambda np, keys: np.lexsort(keys.T[::-1]).astype(float),
)


def stack(m: Algebra, parts: Sequence[Value], axis: int = 0) -> Value:
    """Parts of one shape, side by side along a new axis."""
    shape = shape_of(parts[0]) if parts else ()
    for part in parts:
        if shape_of(part) != shape:
            raise ShapeError(
                f"an array's items must be alike, not {describe(shape)} and {describe(shape_of(part))}"
            )
    (axis,) = checked_axes(axis, (len(parts), *shape))
    whole = (*shape[:axis], len(parts), *shape[axis:])
    return m.join(*parts, tuple(key_along(whole, axis, row) for row in range(len(parts))), whole)


def unstack(m: Algebra, x: Value) -> list[Value]:
    return [m.index(x, key_along(x.shape, 0, row)) for row in range(x.shape[0])]


def elements_of(m: Algebra, x: Value) -> list[Value]:
    return [m.index(x, key) if key else x for key in element_keys(shape_of(x))]


def from_elements(
    m: Algebra, elements: Sequence[Value], shapes: Sequence[Shape], points: Shape = ()
) -> list[Value]:
    """Arrays of these shapes, after the axes of the points."""
    remaining, whole, arrays = iter(elements), tuple(map(range, points)), []
    for shape in shapes:
        parts, keys = list(islice(remaining, prod(shape))), tuple(whole + key for key in element_keys(shape))
        arrays.append(m.join(*parts, keys, points + shape) if shape else parts[0])
    return arrays


@lru_cache(256)
def _side_by_side(given: tuple[Shape, ...], axis: int) -> tuple[tuple[Key, ...], Shape]:
    shapes = [shape or (1,) for shape in given]
    axes = (axis,)
    for shape in shapes:
        if len(shape) != len(shapes[0]) or without_axes(shape, axes) != without_axes(shapes[0], axes):
            raise ShapeError(f"shapes {shapes[0]} and {shape} do not join along axis {axis}")
    ends = list(accumulate(shape[axis] for shape in shapes))
    whole = (*shapes[0][:axis], ends[-1], *shapes[0][axis + 1 :])
    keys: list[Key] = [
        key_along(whole, axis, range(end - shape[axis], end)) if shape else (end - 1,)
        for shape, end in zip(given, ends, strict=True)
    ]
    return tuple(keys), whole


def concat(m: Algebra, *parts: Value, axis: int = 0) -> Value:
    shapes = tuple(map(shape_of, parts))
    return m.join(*parts, *_side_by_side(shapes, *checked_axes(axis, shapes[0] or (1,))))


def reshape(m: Algebra, x: Value, *lengths: int) -> Value:
    if not all(hasattr(length, "__index__") for length in lengths):
        raise ShapeError(f"the lengths of a shape must be integers, not {lengths}")
    size, known = prod(shape_of(x)), prod(length for length in lengths if length != -1)
    shape = tuple(size // known if length == -1 and known else length for length in lengths)
    if lengths.count(-1) > 1 or prod(shape) != size or any(length < 0 for length in shape):
        raise ShapeError(f"{describe(shape_of(x))} cannot be reshaped to {lengths}")
    return reshaped(m, x, shape)


def transpose(m: Algebra, x: Value, *axes: int) -> Value:
    shape = shape_of(x)
    order: Axes = checked_axes(axes, shape) if axes else tuple(reversed(range(len(shape))))
    if len(order) != len(shape):
        raise ShapeError(f"the order {list(axes)} does not name every axis of {describe(shape)}")
    return x if order == tuple(range(len(shape))) else m.transpose(x, order)


def _length(m: Algebra, x: Value) -> Value:
    if not shape_of(x):
        raise ShapeError("a scalar has no length")
    return m.length(shape_of(x)[0])


builtin("concat(a, ..., axis=0)", "arrays joined end to end", concat, aliases=["concatenate"])
builtin(
    "reshape(x, length, ...)", "the same elements in another shape; one length may be -1", reshape, values=1
)
builtin("transpose(x, ...)", "the axes reversed, or in the order given", transpose, values=1)
builtin("len(x)", "the length of the first axis", _length)
