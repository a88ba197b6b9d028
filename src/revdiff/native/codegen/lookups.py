"""Reads from, and additions to, the rows of a table that indices name."""

from __future__ import annotations

from collections.abc import Sequence
from math import nan
from typing import NamedTuple

from revdiff.native.codegen.transfers import Cursor
from revdiff.native.ir.builder import Function
from revdiff.native.ir.registers import DOUBLE, INT, Register, select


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
    spilled: dict[str, Register] = {}

    def in_memory(vector: Register) -> Register:
        if vector.name not in spilled:
            spilled[vector.name] = function.stack(vector.type)
            spilled[vector.name].store(vector)
        return spilled[vector.name]

    by_lane, lanes = [], 0
    for table, (places, is_valid), value, mask in additions:
        value = select(is_valid, value, nan)
        if value.type.lanes == 1 or (places.type.lanes == 1 and table.pace == "dense"):
            row = table.moved(places)
            row.store(index, row.load(index, mask) + value, mask)
            continue
        offsets, lanes = table.offsets(index, places.spread(value.type.lanes)), value.type.lanes
        if mask is not None:
            offsets, value = select(mask, offsets, 0), select(mask, value, -0.0)
        by_lane.append((table.start, in_memory(offsets), in_memory(value)))
    if by_lane:
        with function.count(0, lanes) as lane:
            each = {x.name: x.at(lane).load(INT) for x in {x.name: x for _, x, _ in by_lane}.values()}
            for start, offsets, values in by_lane:
                address = start.at(each[offsets.name])
                address.store(address.load(DOUBLE) + values.at(lane).load(DOUBLE))
