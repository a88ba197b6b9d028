"""Spells the array operations that only derivatives use, in those that the language has."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from itertools import pairwise
from math import prod

from revdiff.chain.algebra import Algebra
from revdiff.chain.masks import filled
from revdiff.chain.op import Value
from revdiff.chain.ops.layout import concat, stack, transpose
from revdiff.chain.shapes import Key, Shape, as_range, divided_axis, key_along, shape_of
from revdiff.chain.steps import reshaped
from revdiff.chain.subscript import subscript


def is_literal(keys: Sequence[Key], shape: Shape) -> bool:
    """Whether the blocks are the rows in order, as in `[a, b]`."""
    return len(keys) == shape[0] and all(key == key_along(shape, 0, row) for row, key in enumerate(keys))


def concat_axis(keys: Sequence[Key], shape: Shape) -> int | None:
    """The axis along which the blocks lie end to end, as in `concat(a, b)`, if they do."""
    axis, end = divided_axis(keys, shape) or 0, 0
    for key in keys:
        run = range(end, end + len(as_range(key[axis])))
        if key != key_along(shape, axis, run) and key != (end,):
            return None
        end = run.stop
    return axis if end == shape[axis] else None


def _replaced(items: tuple[Value, ...], axis: int, *new: Value) -> tuple[Value, ...]:
    return (*items[:axis], *new, *items[axis + 1 :])


def assembled(m: Algebra, blocks: Sequence[tuple[Key, Value]], shape: Shape) -> Value:
    """Blocks added into zeros, as array literals, `concat` and sums. It settles one axis at a time."""
    blocks = [(key, part) for key, part in blocks if 0 not in shape_of(part)]
    axis = divided_axis([key for key, _ in blocks], shape)
    if axis is None:
        return reduce(m.add, [part for _, part in blocks]) if blocks else filled(m, 0.0, shape)
    groups: dict[int | range, list[tuple[Key, Value]]] = {}
    for key, part in blocks:
        whole = [] if isinstance(entry := key[axis], int) else [range(len(entry))]
        groups.setdefault(entry, []).append((_replaced(key, axis, *whole), part))
    pieces = {
        entry: assembled(m, group, _replaced(shape, axis, *[len(entry)] if isinstance(entry, range) else []))
        for entry, group in groups.items()
    }
    if all(isinstance(entry, int) for entry in pieces):
        zeros = filled(m, 0.0, _replaced(shape, axis))
        rows = stack(m, [pieces.get(row, zeros) for row in range(shape[axis])])
        return transpose(m, rows, *range(1, axis + 1), 0, *range(axis + 1, len(shape)))
    runs = [(as_range(entry), piece) for entry, piece in pieces.items()]
    if len(shape) > 1:
        runs = [(run, reshaped(m, piece, _replaced(shape, axis, len(run)))) for run, piece in runs]
    ordered = sorted(runs, key=lambda pair: pair[0].start)
    if all(run.step == 1 for run, _ in runs) and all(
        a.stop <= b.start for (a, _), (b, _) in pairwise(ordered)
    ):
        return _padded(m, ordered, axis, shape)
    return reduce(m.add, [_spread(m, run, piece, axis, shape) for run, piece in runs])


def _padded(m: Algebra, runs: Sequence[tuple[range, Value]], axis: int, shape: Shape) -> Value:
    """Runs in order, with zeros in the gaps."""
    parts, end = [], 0
    for run, piece in [*runs, (range(shape[axis], shape[axis]), None)]:
        if gap := run.start - end:
            parts.append(0.0 if gap == len(shape) == 1 else filled(m, 0.0, _replaced(shape, axis, gap)))
        if run:
            parts.append(piece)
        end = run.stop
    return concat(m, *parts, axis=axis) if len(parts) > 1 else reshaped(m, parts[0], shape)


def _spread(m: Algebra, run: range, piece: Value, axis: int, shape: Shape) -> Value:
    if run.step == -1:
        run, piece = run[::-1], m.index(piece, key_along(shape_of(piece), axis, range(len(run))[::-1]))
    if run.step == 1:
        return _padded(m, [(run, piece)], axis, shape)
    # Each place looks up its own element, or a zero put after the last.
    table = _padded(m, [(range(len(run)), piece)], axis, _replaced(shape, axis, len(run) + 1))
    places = [float(run.index(place) if place in run else len(run)) for place in range(shape[axis])]
    return subscript(m, table, [*[slice(None)] * axis, stack(m, places)])


def is_vector(shape: Shape) -> bool:
    """A row or a column: a matrix whose transpose only changes its shape."""
    return len(shape) == 2 and prod(shape) in shape
