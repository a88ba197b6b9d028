"""Reads from, and additions to, the rows of a table that indices name."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from math import nan
from operator import methodcaller
from typing import NamedTuple

from revdiff.native.codegen.transfers import Cursor
from revdiff.native.ir.builder import Function
from revdiff.native.ir.registers import DOUBLE, Register, Type, select

_MOST_UNROLLED = 64  # Additions.


class Rows(NamedTuple):
    """How many elements into the table each row starts. A bad index names the first, and is not valid."""

    places: Register
    is_valid: Register


def rows_at(index: Register, length: Register, pitch: Register) -> Rows:
    length, pitch = (x.convert("sitofp", "double") for x in (length, pitch))
    wrapped = select(index < 0.0, index + length, index)
    is_valid = (wrapped >= 0.0) & (wrapped < length) & index.intrinsic("floor").equals(index)
    return Rows((select(is_valid, wrapped, 0.0) * pitch).convert("fptosi", "i64"), is_valid)


def gathered(table: Cursor, rows: Rows, index: Register | None, mask: Register | None) -> Register:
    if rows.places.type.lanes == 1:
        value = table.moved(rows.places).load(index, mask)
    else:
        value = table.gather(table.offsets(index, rows.places), mask)
    return select(rows.is_valid, value, nan)


class Addition(NamedTuple):
    table: Cursor
    rows: Rows
    value: Register
    mask: Register | None


def add_all(function: Function, additions: Sequence[Addition], index: Register | None) -> None:
    """Lanes may name the same element, so they take turns; unless they lie side by side in one row."""
    by_lane = []
    for table, (places, is_valid), value, mask in additions:
        value = select(is_valid, value, nan)
        if value.type.lanes == 1 or (places.type.lanes == 1 and table.pace == "dense"):
            row = table.moved(places)
            row.store(index, row.load(index, mask) + value, mask)
            continue
        offsets = table.offsets(index, places.spread(value.type.lanes))
        if mask is not None:
            offsets, value = select(mask, offsets, 0), select(mask, value, -0.0)
        by_lane.append((table.start, offsets, value))
    if by_lane:
        _add_by_lanes(function, by_lane)


def _add_by_lanes(function: Function, additions: Sequence[tuple[Register, Register, Register]]) -> None:
    """A loop over lanes is less code. But it reads them back from memory, and so waits for every addition
    before: in a table larger than the cache, that takes five times as long.
    """

    def add(lane_of: Callable[[Register], Register]) -> None:
        for start, offsets, values in additions:
            address = start.at(lane_of(offsets))
            address.store(address.load(DOUBLE) + lane_of(values))

    lanes = additions[0][1].type.lanes
    if len(additions) * lanes <= _MOST_UNROLLED:
        for lane in range(lanes):
            add(methodcaller("lane", lane))
        return
    vectors = {x.name: x for _, *pair in additions for x in pair}
    spilled = {name: function.stack(x.type) for name, x in vectors.items()}
    for name, place in spilled.items():
        place.store(vectors[name])
    with function.count(0, lanes) as turn:
        add(lambda x: spilled[x.name].at(turn).load(Type(x.type.element)))
