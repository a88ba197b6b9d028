"""Operations that only move elements about: views, joins, gathers and their transposes."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from itertools import accumulate
from math import prod
from typing import Any

from revdiff.chain.algebra import Algebra
from revdiff.chain.op import ArrayOp, Value, builtin, elementwise, register
from revdiff.chain.shapes import (
    Axes,
    Key,
    Shape,
    as_slices,
    checked_axes,
    describe,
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


def _transpose_paths(site: Site, position: int) -> list[Path]:
    (order,) = site.settings
    undo = tuple(order.index(axis) for axis in range(len(order)))
    shapes = site.shape(), shape_of(site.result)
    return [[Move(lambda m, x: m.transpose(x, order), lambda m, x: m.transpose(x, undo), *shapes)]]


def _block_paths(site: Site, position: int) -> list[Path]:
    keys, whole = site.settings
    return [[Place(keys[position], whole)]]


def _assembled(np: Any, *operands: Any, adds: bool) -> Value:
    *parts, keys, shape = operands
    whole = np.zeros(shape)
    for block, part in zip(map(as_slices, keys), parts, strict=True):
        whole[block] = whole[block] + part if adds else part
    return whole


register(
    ArrayOp(
        "broadcast",
        last_setting,
        lambda site, _: [[broadcasting(site.shape(), *site.settings)]],
        settings=1,
        numpy=lambda np, x, shape: np.full(shape, x) if prod(shape) < 2000 else np.broadcast_to(x, shape),
    )
)
register(
    ArrayOp(
        "reshape",
        last_setting,
        lambda site, _: [[reshaping(site.shape(), *site.settings)]],
        settings=1,
        numpy=lambda np, x, shape: np.asarray(x).reshape(shape),
    )
)
register(
    ArrayOp(
        "transpose",
        lambda shape, order: tuple(shape[axis] for axis in order),
        _transpose_paths,
        settings=1,
        numpy=lambda np, x, order: x.transpose(order),
    )
)
register(
    ArrayOp(
        "index",
        lambda shape, key: key_shape(key),
        lambda site, _: [[Slice(site.settings[0], site.shape())]],
        settings=1,
        numpy=lambda np, x, key: x[as_slices(key)],
    )
)
# Blocks that tile the result, as in an array literal; and blocks added into zeros, index's transpose.
register(ArrayOp("join", last_setting, _block_paths, settings=2, numpy=partial(_assembled, adds=False)))
register(ArrayOp("scatter", last_setting, _block_paths, settings=2, numpy=partial(_assembled, adds=True)))


def _positions(np: Any, indices: Value, length: int) -> Value:
    indices = np.asarray(indices)
    valid = (indices == np.floor(indices)) & (indices >= -length) & (indices < length)
    if not valid.all():
        raise bad_index(indices[~valid].flat[0], length)
    return np.where(indices < 0, indices + length, indices)


def bad_index(index: float, length: int) -> ShapeError:
    if index % 1 != 0:
        return ShapeError(f"an index must be a whole number, not {index:g}")
    return ShapeError(f"index {index:g} is outside an axis of length {length}; indices start at 0")


def _put(np: Any, rows: Value, indices: Value, shape: Shape) -> Value:
    whole = np.zeros(shape)
    np.add.at(whole, _positions(np, indices, shape[0]).astype(np.intp), rows)
    return whole


def _taking(indices: Value, whole: Shape) -> Move:
    taken = shape_of(indices) + whole[1:]
    return Move(lambda m, x: m.take(x, indices), lambda m, x: m.put(x, indices, whole), whole, taken, True)


elementwise("position", "an index, checked and counted from the front", None, settings=1, numpy=_positions)
register(
    ArrayOp(
        "take",  # The rows at indices that are known only at run time.
        lambda shape, indices: indices + shape[1:],
        lambda site, _: [[_taking(site.args[1], site.shape())]],
        smooth_arguments=1,
        numpy=lambda np, x, indices: x[_positions(np, indices, len(x)).astype(np.intp)],
    )
)
register(
    ArrayOp(
        "put",
        last_setting,
        lambda site, _: [[_taking(site.args[1], *site.settings).transposed()]],
        smooth_arguments=1,
        settings=1,
        numpy=_put,
    )
)
# A length is no constant: code that reads it at run time serves data of every length.
register(
    ArrayOp(
        "length", lambda count: (), lambda site, _: [], settings=1, floats=float, numpy=lambda np, n: float(n)
    )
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


def concat(m: Algebra, *parts: Value, axis: int = 0) -> Value:
    shapes = [shape_of(part) or (1,) for part in parts]
    axes = (axis,) = checked_axes(axis, shapes[0])
    for shape in shapes:
        if len(shape) != len(shapes[0]) or without_axes(shape, axes) != without_axes(shapes[0], axes):
            raise ShapeError(f"shapes {shapes[0]} and {shape} do not join along axis {axis}")
    ends = list(accumulate(shape[axis] for shape in shapes))
    whole = (*shapes[0][:axis], ends[-1], *shapes[0][axis + 1 :])
    keys: list[Key] = [
        key_along(whole, axis, range(end - shape[axis], end)) if shape_of(part) else (end - 1,)
        for part, shape, end in zip(parts, shapes, ends, strict=True)
    ]
    return m.join(*parts, tuple(keys), whole)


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
