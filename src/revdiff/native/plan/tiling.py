"""Orders a loop's axes, and cuts it into tiles: the units of work that threads take.

Tiles depend on the loop alone, and partial results are combined in a fixed order. So a result does not
depend on the number of threads.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from math import prod
from typing import NamedTuple

from revdiff.chain.nodes import Chain
from revdiff.chain.shapes import Shape
from revdiff.native.plan.loops import Access, Loop, Plan, Role, Write

SHORTEST_VECTOR = 8


class Grain(NamedTuple):
    """What suits a kind of processor."""

    elements: int  # In a tile.
    reduced_elements: int  # In a tile that reduces along its rows.
    most_partials: int  # Of a reduction; beyond this, tiles grow.
    rows_down: int  # The fewest rows in a tile that reduces down its rows.
    partials_combined: int  # By one tile of the loop that combines them.


class Tiled(NamedTuple):
    """A loop whose last axis runs along vectors, and whose last but one counts rows.

    A tile is `rows` rows of one `segment`, at one index of the other axes. A reduction writes one result
    for each tile along its axis, and its stride on that axis is the distance between those.
    """

    loop: Loop
    segment: int
    rows: int

    @property
    def segments(self) -> int:
        return _parts(self.loop.extents[-1], self.segment) if self.loop.extents else 1

    @property
    def row_groups(self) -> int:
        return _parts(self.loop.extents[-2], self.rows) if len(self.loop.extents) > 1 else 1

    @property
    def tiles(self) -> int:
        return prod(self.loop.extents[:-2]) * self.row_groups * self.segments


def _parts(length: int, each: int) -> int:
    return -(-length // each)


def _with_axes(loop: Loop, extents: Shape, axes: Sequence[int]) -> Loop:
    """The loop over only these of its axes, in this order."""

    def moved(access: Access) -> Access:
        window = access.window and tuple(access.window[axis] for axis in axes)
        return Access(
            access.buffer, access.offset, tuple(access.strides[a] for a in axes), window, access.element
        )

    writes = [
        Write(moved(w.access), w.is_checked, w.reducer, axes.index(w.axis) if w.reducer else 0)
        for w in loop.writes
    ]
    return Loop(extents, loop.body, [moved(read) for read in loop.reads], writes, loop.is_short)


def _merged(loop: Loop) -> Loop:
    """Joins neighbouring axes that every access crosses at an even pace."""
    for axis in reversed(range(1, len(loop.extents))):
        extents, accesses = loop.extents, loop.accesses
        is_reduced = any(write.reducer and write.axis in (axis - 1, axis) for write in loop.writes)
        if not is_reduced and all(
            not a.window and a.strides[axis - 1] == a.strides[axis] * extents[axis] for a in accesses
        ):
            joined = (*extents[: axis - 1], extents[axis - 1] * extents[axis], *extents[axis + 1 :])
            loop = _with_axes(loop, joined, [other for other in range(len(extents)) if other != axis - 1])
    return loop


def _ordered(loop: Loop) -> Loop:
    if len(loop.extents) < 2:
        return loop
    extents, reduced = loop.extents, {write.axis for write in loop.writes if write.reducer}

    def drawbacks(axis: int) -> tuple[bool, int, bool, int]:
        scattered = sum(access.strides[axis] not in (0, 1) for access in loop.reads)
        scattered += sum(not write.reducer and write.access.strides[axis] > 1 for write in loop.writes)
        return extents[axis] < SHORTEST_VECTOR, scattered, axis not in reduced, -axis

    inner = min(range(len(extents)), key=drawbacks)
    others = sorted((a for a in range(len(extents)) if a != inner), key=lambda a: (a in reduced, extents[a]))
    axes = [*others, inner]
    return _with_axes(loop, tuple(extents[axis] for axis in axes), axes)


def _cut(loop: Loop, grain: Grain, elements: int) -> Tiled:
    if not loop.extents:
        return Tiled(loop, 1, 1)
    rank, length = len(loop.extents), max(loop.extents[-1], 1)
    reduced = {write.axis for write in loop.writes if write.reducer}
    segment = grain.elements * min(_parts(prod(loop.extents) or 1, grain.elements * grain.most_partials), 8)
    if rank - 1 in reduced:
        segment = elements or grain.reduced_elements
        segment *= _parts(length, segment * grain.most_partials)
    rows = max(1, segment // length)
    if rank - 2 in reduced:
        rows = max(rows, grain.rows_down, _parts(loop.extents[-2], grain.most_partials))
    return Tiled(loop, segment, rows)


def tiled(plan: Plan, loop: Loop, grain: Grain, elements: int = 0) -> Iterator[Tiled]:
    """The loop, and then any that combine its partial results. Buffers for those are added to the plan."""
    first = _cut(_ordered(_merged(loop)), grain, elements)
    loop, rank = first.loop, len(first.loop.extents)
    writes, combiners = list(loop.writes), []
    for axis, count in ((rank - 1, first.segments), (rank - 2, first.row_groups)):
        # A sum over data takes two steps at any length, so that a new length needs no new code.
        if count > 1 or (rank == 1 and not elements):
            extents = (*loop.extents[:axis], count, *loop.extents[axis + 1 :])
            combiners += _split(plan, writes, extents, axis)
    yield first._replace(loop=loop._replace(writes=writes))
    for combiner in combiners:
        yield from tiled(plan, combiner, grain, grain.partials_combined)


def _split(plan: Plan, writes: list[Write], extents: Shape, axis: int) -> list[Loop]:
    """Sends the reductions along an axis to buffers of partial results; gives the loop that finishes them."""
    body, reads, finals = Chain(), [], []
    for position, write in enumerate(writes):
        if write.reducer and write.axis == axis:
            partials = plan.add_buffer(Role.SCRATCH, extents)
            writes[position] = Write(
                partials._replace(window=write.access.window), False, write.reducer, write.axis
            )
            reads.append(partials)
            finals.append(write._replace(access=write.access._replace(window=None)))
            body.add_parameter()
    return [Loop(extents, body.finish(body.parameters), reads, finals)] if reads else []
