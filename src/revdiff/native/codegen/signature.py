"""What about a loop is written into its code. All else is read from a table when the code runs."""

from __future__ import annotations

from collections.abc import Hashable

from revdiff.chain.body import Body
from revdiff.native.codegen.interleaving import interleavings
from revdiff.native.codegen.transfers import Pace
from revdiff.native.plan.loops import Access, Lookup, Loop, Window, Write


def is_across(write: Write, rank: int) -> bool:
    """Whether it reduces along a row, and so across the lanes of vectors."""
    return write.reducer is not None and write.axis == rank - 1


def is_down(write: Write, rank: int) -> bool:
    """Whether it reduces from row to row, each lane by itself."""
    return write.reducer is not None and write.axis == rank - 2


def paces(loop: Loop) -> list[Pace]:
    def pace(access: Access) -> Pace:
        stride = access.strides[-1] if access.strides else 0
        return (
            "fixed" if stride == 0 else "dense" if stride == 1 else "backward" if stride == -1 else "strided"
        )

    rank = len(loop.extents)
    found = [
        *map(pace, loop.reads),
        *("fixed" if is_across(w, rank) else pace(w.access) for w in loop.writes),
    ]
    return ["fixed", *found[1:]] if loop.panel else found


def window_owners(loop: Loop) -> list[int | None]:
    """For each access with a window, the first access that has the same one."""
    first: dict[Window, int] = {}
    return [
        first.setdefault(access.window, i) if access.window else None
        for i, access in enumerate(loop.accesses)
    ]


def lookup_owners(loop: Loop) -> list[int | None]:
    """For each access with a lookup, the first access that has the same one."""
    first: dict[Lookup, int] = {}
    return [first.setdefault(x.lookup, i) if x.lookup else None for i, x in enumerate(loop.accesses)]


def signature(loop: Loop) -> Hashable:
    """Equal for loops that one kernel serves."""
    kinds = tuple(
        (access.buffer is None, access.element, access.lookup and access.lookup.read)
        for access in loop.accesses
    )
    return (
        len(loop.extents),
        loop.is_short,
        loop.running,
        loop.panel,
        loop.routine,
        tuple(lookup_owners(loop)),
        loop.scan and (loop.scan.roles, loop.scan.fates),
        Body(loop.body),
        tuple(write[1:] for write in loop.writes),
        kinds,
        tuple(paces(loop)),
        interleavings(loop),
        tuple(window_owners(loop)),
    )
