"""Assignment into traced arrays. Records never change: a handle, and each view of it, gets a new one."""

from __future__ import annotations

from collections.abc import Callable
from math import prod
from typing import Any
from weakref import ref

import numpy as np

from revdiff.chain import ops
from revdiff.chain.masks import filled, is_nonzero
from revdiff.chain.op import PARAMETER, Value
from revdiff.chain.shapes import Shape, broadcast_shapes, describe, numbering, shape_of
from revdiff.chain.steps import reshaped
from revdiff.errors import ShapeError
from revdiff.tracing.drafts import Draft
from revdiff.tracing.indexing import elements, get_item, items_of, picked
from revdiff.tracing.recorder import (
    TRACED,
    as_boolean,
    is_boolean,
    is_unknown,
    operand,
    traced_constant,
    value_of,
)
from revdiff.tracing.records import Handle, Record
from revdiff.tracing.refusals import refusal
from revdiff.tracing.specimens import doubt_unless_whole


class _Reference(ref[Handle]):
    """Hashed by its own identity, since a value that `compile` traces has no hash."""

    __slots__ = ()
    __hash__ = object.__hash__


def as_view(view: Value, base: Value, derive: Callable[[Any], Any]) -> Value:
    """Notes that NumPy would share memory here. `derive` takes the same view of any array."""
    if (
        isinstance(view, Handle)
        and isinstance(base, Handle)
        and (base.shape or base.kind.holder is np.ndarray)
    ):
        if not view.shape:
            view.kind = view.kind._replace(holder=np.ndarray)
        view.source = base, derive
        if base.views is None:
            base.views = set()
        base.views.add(_Reference(view, base.views.discard))
    return view


def _is_row_major(x: Handle) -> bool:
    """Whether NumPy is sure to hold it row by row. A result takes after its operands."""
    if not hasattr(x, "is_row_major"):
        seen, pending, x.is_row_major = {x.latest}, [x.latest], True
        while pending and x.is_row_major:
            record = pending.pop()
            x.is_row_major = record.op is not ops.TRANSPOSE and record not in record.trace.scattered
            for arg in record.args if len(record.shape) > 1 and record.op is not ops.MATMUL else ():
                if type(arg) is np.ndarray:
                    x.is_row_major &= arg.flags.c_contiguous
                elif isinstance(arg, Record) and len(arg.shape) > 1 and arg not in seen:
                    seen.add(arg)
                    pending.append(arg)
    return x.is_row_major


def _shared_view(view: Handle, places: np.ndarray) -> np.ndarray | None:
    """The view taken of its base's `places`, or None if NumPy would have made a copy."""
    base, derive = view.source
    derived: np.ndarray = derive(places)
    is_shared = np.may_share_memory(derived, places)
    # A reshape shares or copies according to the layout in memory, which only NumPy's own run would show.
    if base.source is None and not _is_row_major(base):
        spaced = np.repeat(places[..., None], 2, -1)[..., 0]
        for other in (np.asfortranarray(places), spaced):
            if np.may_share_memory(derive(other), other) != is_shared:
                raise refusal("this array may share memory with a reshaped one; assign into x.copy()")
    return derived if is_shared else None


def _numbering(x: Handle) -> np.ndarray:
    return numbering(x.shape) if x.draft is None else x.draft.numbering


def _owner(x: Handle) -> tuple[Handle, np.ndarray]:
    """The array that owns x's memory, and the places of x's elements in it."""
    line = [x]
    while line[-1].source is not None:
        line.append(line[-1].source[0])
    owner = line.pop()
    places = _numbering(owner)
    for view in reversed(line):
        shared = _shared_view(view, places)
        owner, places = (view, _numbering(view)) if shared is None else (owner, shared)
    if not places.flags.writeable:
        raise refusal("a broadcast array or a diagonal is read-only, as in NumPy; assign into x.copy()")
    return owner, places


def _views(owner: Handle) -> list[tuple[Handle, np.ndarray]]:
    """The views that an assignment into the owner will change, each with the places of its elements."""
    if owner.latest.op is PARAMETER and owner.latest.trace.is_lasting:
        raise refusal("a leaf Variable cannot be changed in place; change x.data, or assign into x.copy()")
    if not owner.latest.trace.is_open:
        raise refusal("this array is left over from a finished call of grad; assign into np.array(x)")
    found = [(owner, _numbering(owner))] if owner.views else []
    for base, places in found:
        for reference in list(base.views or ()):
            if (view := reference()) is not None and (shared := _shared_view(view, places)) is not None:
                found.append((view, shared))
    return found[1:]


def _fitted(value: Any, x: Handle, shape: Shape) -> Value:
    """The value as x would hold it, in a part of this shape."""
    value = as_boolean(operand(value)) if is_boolean(x) else operand(value)
    if x.kind.dtype.kind in "iu" and x.kind.holder is not list:
        if not is_unknown(value):
            value = np.asarray(value_of(value)).astype(x.kind.dtype).astype(float)[()]
        doubt_unless_whole(value, x.kind.dtype)
    given = shape_of(value)
    while len(given) > len(shape) and given[0] == 1:
        given = given[1:]
    if given != shape and broadcast_shapes([given, shape]) != shape:
        raise ShapeError(f"{describe(shape_of(value))} cannot be stored into {describe(shape)}")
    return filled(TRACED, reshaped(TRACED, value, given), shape)


def overwrite(x: Handle, value: Any) -> None:
    """`x[...] = value`."""
    if x.source is not None:
        set_item(x, ..., value)
        return
    views, value = _views(x), _fitted(value, x, x.shape)
    x.point_at((value if isinstance(value, Handle) else traced_constant(value, x)).record)
    for view, places in views:
        view.point_at(elements(x, places).record)


def set_item(x: Handle, key: Any, value: Any) -> None:
    if is_unknown(key) and is_boolean(key) and not shape_of(operand(value)):
        mask = reshaped(TRACED, key, key.shape + (1,) * (len(x.shape) - key.ndim))
        overwrite(x, TRACED.select(is_nonzero(TRACED, mask), value, x))
        return
    items = items_of(key)
    if any(map(is_unknown, items)):
        _set_unknown_places(x, items, value)
        return
    owner, places = _owner(x)
    places = picked(places, items)
    views, value = _views(owner), _fitted(value, x, places.shape)
    if owner.draft is None:
        owner.point_at(owner.record)
        owner.draft = Draft(owner.latest)
    owner.draft.write(places, value)
    for view, shared in views:
        view.point_at(owner.draft.read(shared).latest)


def _set_unknown_places(x: Handle, items: tuple[Any, ...], value: Any) -> None:
    """Under `compile` there is no telling which write to a place is the last, unless all are alike."""
    value = operand(value)
    if shape_of(value) and any(shape_of(item) for item in items):
        raise refusal(
            "compile cannot store an array at several traced indices; use np.add.at(a, indices, values)"
        )
    new = spread(x, items, value) if shape_of(value) else value
    overwrite(x, TRACED.select(is_nonzero(TRACED, spread(x, items, 1.0)), new, x))


def spread(x: Handle, items: tuple[Any, ...], value: Any) -> Value:
    """Zeros of x's shape, with the value added at the items' places."""
    shape = x.shape
    places = get_item(numbering(shape).astype(float), items)
    return reshaped(TRACED, TRACED.put(_fitted(value, x, shape_of(places)), places, (prod(shape),)), shape)
