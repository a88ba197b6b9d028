"""Columns that lie side by side in short rows move as whole rows, and are sorted out in registers.

That is several times as quick as a gather or a scatter for each.
"""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import NamedTuple

from revdiff.native.ir.registers import Register, Type
from revdiff.native.plan.loops import Loop

_WIDEST = 16


class Interleaved(NamedTuple):
    """The positions of some of a loop's accesses, and the column of each in rows of this width."""

    positions: tuple[int, ...]
    columns: tuple[int, ...]
    width: int


def interleavings(loop: Loop) -> tuple[Interleaved, ...]:
    """Reads that use at least half of each row, and writes that fill it."""
    if not loop.extents or loop.panel or loop.routine or loop.running:
        return ()
    alike: dict[Hashable, list[tuple[int, int]]] = {}
    for position, (buffer, offset, strides, window, element, lookup) in enumerate(loop.accesses):
        is_write = position >= len(loop.reads)
        is_plain = buffer is not None and element == "float64" and not (window or lookup)
        if (
            is_plain
            and 1 < strides[-1] <= _WIDEST
            and not (is_write and loop.writes[position - len(loop.reads)].reducer)
        ):
            key = is_write, buffer, strides, offset // strides[-1]
            alike.setdefault(key, []).append((offset, position))
    groups = []
    for members in map(sorted, alike.values()):
        offsets, positions = zip(*members, strict=True)
        columns, width = tuple(x - offsets[0] for x in offsets), loop.accesses[positions[0]].strides[-1]
        if columns == tuple(range(width)) or (positions[0] < len(loop.reads) and 2 * len(columns) >= width):
            groups.append(Interleaved(positions, columns, width))
    return tuple(groups)


def load_columns(group: Interleaved, start: Register, lanes: int) -> list[Register]:
    rows = start.load(Type("double", (lanes - 1) * group.width + group.columns[-1] + 1))
    return [
        rows.shuffled(range(column, column + lanes * group.width, group.width)) for column in group.columns
    ]


def store_columns(start: Register, columns: Sequence[Register]) -> None:
    lanes, width, joined = columns[0].type.lanes, len(columns), list(columns)
    while len(joined) > 1:
        pairs = zip(joined[::2], [*joined[1::2], joined[-1]], strict=False)
        joined = [a.shuffled(range(2 * a.type.lanes), b) for a, b in pairs]
    start.store(joined[0].shuffled([column * lanes + row for row in range(lanes) for column in range(width)]))
