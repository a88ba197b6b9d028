"""Running sums, products and linear recurrences in IR."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from revdiff.native.codegen.transfers import lane_numbers
from revdiff.native.ir.registers import Register, select

Terms = Sequence[Register]
# What two stretches give together, the earlier first. A stretch's first term is the value at its end.
JOINED: dict[str, Callable[[Terms, Terms], Terms]] = {
    "cumsum": lambda early, late: [early[0] + late[0]],
    "cumprod": lambda early, late: [early[0] * late[0]],
    "recurrence": lambda early, late: [early[0] * late[1] + late[0], early[-1] * late[1]],
}


def along_lanes(kind: str, terms: Terms) -> Terms:
    """Each lane joined with all those before it, by doubling."""
    lanes, reach = terms[0].type.lanes, 1
    while reach < lanes:
        earlier = [x.shuffled([max(lane - reach, 0) for lane in range(lanes)]) for x in terms]
        has_earlier = lane_numbers(terms[0], lanes) >= reach
        terms = [select(has_earlier, x, y) for x, y in zip(JOINED[kind](earlier, terms), terms, strict=True)]
        reach *= 2
    return terms


def continued(kind: str, before: Register, terms: Terms, is_first: Register) -> Register:
    return select(is_first, terms[0], JOINED[kind]([before], terms)[0])
