"""Orders a loop's axes, and cuts it into tiles: the units of work that threads take.

Tiles depend on the loop alone, and partial results are combined in a fixed order. So a result does not
depend on the number of threads.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from math import prod
from typing import NamedTuple

from revdiff.chain import ops
from revdiff.chain.nodes import Chain
from revdiff.chain.shapes import Shape
from revdiff.native.plan.loops import Access, Loop, Plan, Role, Write

SHORTEST_VECTOR = 8
_MOST_TABLES, _LARGEST_COPIED_TABLE = 16, 500_000
_LARGEST_SERIAL_MATRIX = 1000  # Elements.
_PRODUCT_TASKS, _PRODUCT_TERMS = 16, 50_000  # The fewest that it aims for; and the terms in each.


class Grain(NamedTuple):
    """What suits a kind of processor."""

    elements: int  # In a tile.
    reduced_elements: int  # In a tile that reduces along its rows.
    most_partials: int  # Of a reduction; beyond this, tiles grow.
    rows_down: int  # The fewest rows in a tile that reduces down its rows.
    partials_combined: int  # By one tile of the loop that combines them.
    task_elements: int = 0  # Smaller tiles of a stack go several to a task.
    panels: Sequence[int] = ()  # The widths that a matrix product's kernel may have.


class Tiled(NamedTuple):
    """A loop whose last axis runs along vectors, and whose last but one counts rows.

    A tile is `rows` rows of one `segment`, at one index of the other axes. A reduction writes one result
    for each tile along its axis, and its stride on that axis is the distance between those.
    """

    loop: Loop
    segment: int
    rows: int
    depth: int = 0  # Of a matrix product: how many of its terms a tile adds up.
    span: int = 1  # How many tiles make a task, which one thread takes in order.

    @property
    def segments(self) -> int:
        return _parts(self.loop.extents[-1], self.segment) if self.loop.extents else 1

    @property
    def row_groups(self) -> int:
        return _parts(self.loop.extents[-2], self.rows) if len(self.loop.extents) > 1 else 1

    @property
    def depths(self) -> int:
        return _parts(self.loop.extents[-3], self.depth) if self.depth else 1

    @property
    def tiles(self) -> int:
        outer = self.loop.extents[: -3 if self.depth else -2]
        return prod(outer) * self.depths * self.row_groups * self.segments

    @property
    def tasks(self) -> int:
        return _parts(self.tiles, self.span)


def has_spans(loop: Loop) -> bool:
    return len(loop.extents) > 2 or any(write.access.lookup for write in loop.writes)


def starts_threads(loop: Loop) -> bool:
    """Whether LAPACK may share out one matrix among threads of its own."""
    return bool(loop.routine) and prod(loop.extents[-2:]) > _LARGEST_SERIAL_MATRIX


def _parts(length: int, each: int) -> int:
    return -(-length // each)


def _with_axes(loop: Loop, extents: Shape, axes: Sequence[int]) -> Loop:
    """The loop over only these of its axes, in this order."""

    def moved(access: Access) -> Access:
        window = access.window and tuple(access.window[axis] for axis in axes)
        return access._replace(strides=tuple(access.strides[a] for a in axes), window=window)

    writes = [
        w._replace(access=moved(w.access), axis=axes.index(w.axis) if w.reducer or loop.running else 0)
        for w in loop.writes
    ]
    return loop._replace(extents=extents, reads=list(map(moved, loop.reads)), writes=writes)


def _in_order(loop: Loop) -> set[int]:
    """The axes along which a result needs those before it."""
    return {write.axis for write in loop.writes if write.reducer or loop.running}


def _merged(loop: Loop) -> Loop:
    """Joins neighbouring axes that every access crosses at an even pace."""
    for axis in reversed(range(1, len(loop.extents))):
        extents, accesses = loop.extents, loop.accesses
        if _in_order(loop).isdisjoint((axis - 1, axis)) and all(
            not a.window and a.strides[axis - 1] == a.strides[axis] * extents[axis] for a in accesses
        ):
            joined = (*extents[: axis - 1], extents[axis - 1] * extents[axis], *extents[axis + 1 :])
            loop = _with_axes(loop, joined, [other for other in range(len(extents)) if other != axis - 1])
    return loop


def _ordered(loop: Loop) -> Loop:
    if len(loop.extents) < 2:
        return loop
    extents, reduced = loop.extents, _in_order(loop)

    def drawbacks(axis: int) -> tuple[bool, int, int, bool, int]:
        def is_scattered(access: Access) -> bool:
            is_looked_up = access.lookup and loop.reads[access.lookup.read].strides[axis]
            return bool(is_looked_up) or abs(access.strides[axis]) > 1

        scattered = sum(map(is_scattered, [*loop.reads, *(w.access for w in loop.writes if not w.reducer)]))
        length = extents[axis]
        return (
            length < SHORTEST_VECTOR,
            scattered,
            -length * bool(scattered),
            (axis in reduced) == bool(loop.running),
            -axis,
        )

    inner = min(range(len(extents)), key=drawbacks)
    others = sorted((a for a in range(len(extents)) if a != inner), key=lambda a: (a in reduced, extents[a]))
    axes = [*others, inner]
    return _with_axes(loop, tuple(extents[axis] for axis in axes), axes)


def _cut(loop: Loop, grain: Grain, elements: int) -> Tiled:
    if not loop.extents:
        return Tiled(loop, 1, 1)
    rank, length = len(loop.extents), max(loop.extents[-1], 1)
    if loop.running:  # A tile has all of that axis.
        is_along = loop.writes[0].axis == rank - 1
        if is_along:
            return Tiled(loop, length, max(1, grain.elements // length))
        return Tiled(loop, max(256, grain.elements // loop.extents[-2] // 64 * 64), loop.extents[-2])
    reduced = _in_order(loop)
    segment = grain.elements * min(_parts(prod(loop.extents) or 1, grain.elements * grain.most_partials), 8)
    if rank - 1 in reduced:
        segment = elements or grain.reduced_elements
        segment *= _parts(length, segment * grain.most_partials)
    rows = max(1, segment // length)
    if rank - 2 in reduced:
        rows = max(rows, grain.rows_down, _parts(loop.extents[-2], grain.most_partials))
    size = min(segment, length) * min(rows, loop.extents[-2]) if rank > 2 else 0
    return Tiled(loop, segment, rows, span=max(1, grain.task_elements // size) if size else 1)


def _cut_product(loop: Loop, grain: Grain) -> Tiled:
    """Narrow panels read more for each sum. A small result with many terms is cut along those too."""
    *stack, terms, rows, columns = loop.extents
    panel = min(grain.panels, key=lambda width: _parts(columns, width) * (width + 0.4 * grain.panels[0]))
    others = prod(stack) * _parts(columns, panel)
    groups = min(max(_parts(_PRODUCT_TASKS, others), rows // 192), max(1, rows // 48))
    height = _parts(rows, 24 * groups) * 24
    depths = max(1, min(_PRODUCT_TASKS // (others * groups), terms // 256))
    depth = _parts(terms, depths)
    span = max(1, _PRODUCT_TERMS // (panel * min(height, rows) * depth))
    return Tiled(loop._replace(panel=panel), panel, height, depth, span)


def _with_own_tables(plan: Plan, tiled: Tiled) -> tuple[Tiled, list[Loop]]:
    """Each task adds into tables of its own, so that threads never meet. It gives the loops that sum those.

    Tables of one length lie side by side, so that what one index adds shares a line of the cache.
    """
    loop, tables = tiled.loop, dict[int, dict[Access, bool]]()
    for access, is_checked, *_ in loop.writes:
        if lookup := access.lookup:
            whole = Access(access.buffer, 0, (0, lookup.pitch, 1))
            tables.setdefault(lookup.length, {})[whole] = is_checked
    size = sum(length * x.strides[1] for length, group in tables.items() for x in group)
    if not size:
        return tiled, []
    worth = prod(loop.extents) * (len(loop.body.nodes) + 4 * len(loop.writes)) // (24 * size + 50_000)
    tiled = tiled._replace(span=_parts(tiled.tiles, min(1 << max(worth.bit_length() - 1, 0), _MOST_TABLES)))
    if tiled.tasks == 1 and size > _LARGEST_COPIED_TABLE:  # The tables themselves will do.
        return tiled, []
    own, homes, combiners = plan.add_buffer(Role.SCRATCH, (tiled.tasks * size,)), {}, []
    start = 0
    for length, group in tables.items():
        pitch, column = sum(x.strides[1] for x in group), 0
        for whole, is_checked in group.items():
            homes[whole.buffer] = start + column, pitch
            parts = own._replace(offset=start + column, strides=(size, pitch, 1))
            total = Write(whole, is_checked, ops.SUM, 0)
            combiners.append(Loop((tiled.tasks, length, whole.strides[1]), _copying(1), [parts], [total]))
            column += whole.strides[1]
        start += length * pitch

    def moved(write: Write) -> Write:
        if not (lookup := (access := write.access).lookup):
            return write
        offset, pitch = homes[access.buffer]
        lookup = lookup._replace(pitch=pitch, apart=size)
        return Write(access._replace(buffer=own.buffer, offset=access.offset + offset, lookup=lookup))

    return tiled._replace(loop=loop._replace(writes=list(map(moved, loop.writes)))), combiners


def _copying(count: int) -> Chain:
    body = Chain()
    return body.finish([body.add_parameter() for _ in range(count)])


def _cleared(first: Tiled) -> list[Loop]:
    """The loops that fill its tables with zeros, if it has any."""
    sizes = {
        write.access.buffer: lookup.apart * first.tasks or lookup.length * lookup.pitch
        for write in first.loop.writes
        if (lookup := write.access.lookup)
    }
    return [Loop((n,), Chain().finish([0.0]), [], [Write(Access(x, 0, (1,)))]) for x, n in sizes.items()]


def tiled(plan: Plan, loop: Loop, grain: Grain, elements: int = 0) -> Iterator[Tiled]:
    """The loop, and then any that combine its partial results. Buffers for those are added to the plan."""
    if loop.routine:
        *stack, rows, columns = loop.extents
        span = prod(stack) if starts_threads(loop) else _parts(grain.elements, rows * columns)
        yield Tiled(loop, columns, rows, span=span)
        return
    first = _cut_product(loop, grain) if loop.panel else _cut(_ordered(_merged(loop)), grain, elements)
    first, combiners = _with_own_tables(plan, first)
    loop, rank = first.loop, len(first.loop.extents)
    writes = list(loop.writes)
    for axis, count in ((rank - 1, first.segments), (rank - 2, first.row_groups), (rank - 3, first.depths)):
        # A sum over data takes two steps at any length, so that a new length needs no new code.
        if count > 1 or (rank == 1 and not elements):
            extents = (*loop.extents[:axis], count, *loop.extents[axis + 1 :])
            combiners += _split(plan, writes, extents, axis)
    for clearing in _cleared(first):
        yield from tiled(plan, clearing, grain)
    yield first._replace(loop=loop._replace(writes=writes))
    for combiner in combiners:
        yield from tiled(plan, combiner, grain, grain.partials_combined)


def _split(plan: Plan, writes: list[Write], extents: Shape, axis: int) -> list[Loop]:
    """Sends the reductions along an axis to buffers of partial results; gives the loop that finishes them."""
    reads, finals = [], []
    for position, write in enumerate(writes):
        if write.reducer and write.axis == axis:
            partials = plan.add_buffer(Role.SCRATCH, extents)
            writes[position] = Write(
                partials._replace(window=write.access.window), False, write.reducer, write.axis
            )
            reads.append(partials)
            finals.append(write._replace(access=write.access._replace(window=None)))
    return [Loop(extents, _copying(len(reads)), reads, finals)] if reads else []
