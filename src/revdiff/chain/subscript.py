"""NumPy's indexing rules, in terms of the operations `index` and `take`."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod

from revdiff.chain.algebra import Algebra
from revdiff.chain.op import Value
from revdiff.chain.ops.layout import bad_index, transpose
from revdiff.chain.shapes import broadcast_shapes, describe, shape_of
from revdiff.chain.steps import reshaped
from revdiff.errors import ShapeError


def subscript(m: Algebra, x: Value, items: Sequence[int | slice | Value]) -> Value:
    """`x[items]`. Each item is an int, a slice, or a value that holds indices."""
    shape = shape_of(x)
    if len(items) > len(shape):
        count = f"{len(items)} indices are" if len(items) > 1 else "an index is"
        raise ShapeError(f"{count} too many for {describe(shape)}")
    items = [*items, *[slice(None)] * (len(shape) - len(items))]
    key = tuple(_entry(item, length) for item, length in zip(items, shape, strict=True))
    if key != tuple(map(range, shape)):
        x = m.index(x, key)
    kept = [item for item in items if not isinstance(item, int)]
    lists = {axis: item for axis, item in enumerate(kept) if not isinstance(item, slice)}
    if not lists:
        return x
    # The lists' axes take the place of the items that are not slices; if slices part those, they go first.
    places = [place for place, item in enumerate(items) if not isinstance(item, slice)]
    return _gather(m, x, lists, places[0] if places[-1] - places[0] < len(places) else 0)


def _entry(item: int | slice | Value, length: int) -> int | range:
    if isinstance(item, int):
        if not -length <= item < length:
            raise bad_index(item, length)
        return item % length
    if not isinstance(item, slice):
        return range(length)
    if item.step == 0:
        raise ShapeError("a slice's step cannot be 0")
    entry = range(length)[item]
    return entry if len(entry) > 1 else range(entry.start, entry.start + 1) if entry else range(0)


def _gather(m: Algebra, x: Value, lists: dict[int, Value], place: int) -> Value:
    shape = shape_of(x)
    others = [axis for axis in range(len(shape)) if axis not in lists]
    rank = len(broadcast_shapes([shape_of(indices) for indices in lists.values()]))
    rows_shape = (prod(shape[axis] for axis in lists), *(shape[axis] for axis in others))
    rows = reshaped(m, transpose(m, x, *lists, *others), rows_shape)
    (first_axis, flat), *rest = lists.items()
    if rest:
        flat = m.position(flat, shape[first_axis])
    for axis, indices in rest:
        flat = flat * m.length(shape[axis]) + m.position(indices, shape[axis])
    order = [*range(rank, rank + place), *range(rank), *range(rank + place, rank + len(others))]
    return transpose(m, m.take(rows, flat), *order)
