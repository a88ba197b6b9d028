"""Follows a loop's index through views, down to an access to memory."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple, TypeAlias

from revdiff.chain import ops
from revdiff.chain.nodes import Node
from revdiff.chain.shapes import Key, Shape
from revdiff.native.plan.loops import Access, Window


class Coordinate(NamedTuple):
    """`start + step * i[axis]` at the loop's index i; with a step of 0 it is fixed."""

    start: int = 0
    step: int = 0
    axis: int = 0


# Which element of an array a loop wants: a coordinate for each of the array's axes.
Index: TypeAlias = tuple[Coordinate, ...]

FIRST = Coordinate()


def own_index(shape: Shape) -> Index:
    """The index of a loop over this shape. Axes of length 1 are left out of the loop."""
    axes = iter(range(len(shape)))
    return tuple(FIRST if length == 1 else Coordinate(0, 1, next(axes)) for length in shape)


def broadcast_index(index: Index, shape: Shape) -> Index:
    trailing = index[len(index) - len(shape) :]
    return tuple(FIRST if length == 1 else at for at, length in zip(trailing, shape, strict=True))


def block_index(index: Index, key: Key) -> Index:
    """From an index in a block to that in the whole array."""
    remaining = iter(index)

    def coordinates() -> Iterator[Coordinate]:
        for entry in key:
            if isinstance(entry, int):
                yield Coordinate(entry)
            else:
                start, step, axis = next(remaining)
                yield Coordinate(entry.start + entry.step * start, entry.step * step, axis)

    return tuple(coordinates())


def argument_index(view: Node, index: Index) -> Index:
    """From an index in a view to that in its argument."""
    shape = view.args[0].shape
    if view.op is ops.INDEX:
        return block_index(index, view.setting("key"))
    if view.op is ops.TRANSPOSE:
        return tuple(index[view.setting("order").index(axis)] for axis in range(len(shape)))
    if view.op is ops.RESHAPE:
        long = (at for at, length in zip(index, view.shape, strict=True) if length != 1)
        return tuple(FIRST if length == 1 else next(long) for length in shape)
    return broadcast_index(index, shape)


def inside_block(index: Index, key: Key, window: Window) -> tuple[Index, Window] | None:
    """From an index in the whole array to that in a block without gaps, and the part of the window
    where it falls inside the block; None if it never does.
    """
    narrowed, inner = list(window), []
    for (start, step, axis), entry in zip(index, key, strict=True):
        low, high = (entry, entry + 1) if isinstance(entry, int) else (entry.start, entry.stop)
        if isinstance(entry, range):
            inner.append(Coordinate(start - low, step, axis) if len(entry) > 1 else FIRST)
        if step:
            first, stop = (-((start - low) // step), -((start - high) // step))
            if step < 0:
                first, stop = (high - start) // step + 1, (low - start) // step + 1
            narrowed[axis] = range(max(first, narrowed[axis].start), min(stop, narrowed[axis].stop))
        elif not low <= start < high:
            return None
    return (tuple(inner), tuple(narrowed)) if all(narrowed) else None


def access_at(memory: Access, index: Index, rank: int, window: Window | None = None) -> Access:
    """`memory` runs along an array's own axes; the result runs along those of a loop with this rank."""
    offset, strides = memory.offset, [0] * rank
    for (start, step, axis), stride in zip(index, memory.strides, strict=True):
        offset += start * stride
        if step:
            strides[axis] += step * stride
    return Access(memory.buffer, offset, tuple(strides), window, memory.element)
