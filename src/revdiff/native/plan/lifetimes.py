"""Lays the scratch arrays out in one block, where each may take the place of those no longer needed."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod

from revdiff.native.plan.loops import Again, Plan, Repeat, Role
from revdiff.native.plan.tiling import Tiled

_LINE, _PAGE = 8, 512  # In elements.


def _room(size: int) -> int:
    """Whole cache lines. Arrays that start alike within a page would compete for the same few of those."""
    lines = -(-size // _LINE)
    return _LINE * (lines + (7 - lines) % (_PAGE // _LINE) if size > 4 * _PAGE else lines)


def scratch_places(plan: Plan, tasks: Sequence[Tiled | Repeat | Again]) -> tuple[dict[int, int], int]:
    """Where each starts, and the size of the block. A repeat is one turn."""
    turns: list[list[int | None]] = []
    depth = 0
    for task in tasks:
        turns += [[]] * (not depth)
        depth += isinstance(task, Repeat) - isinstance(task, Again)
        if isinstance(task, Tiled):
            turns[-1] += [access.buffer for access in task.loop.accesses]
        elif isinstance(task, Repeat):
            turns[-1] += [task.steps.buffer, *(rows.buffer for _, rows in task.cursors)]
    sizes = {
        base: _room(prod(layout.shape))
        for base, (role, layout, _) in enumerate(plan.buffers)
        if role is Role.SCRATCH and layout.shape
    }
    # States trade addresses as the plan runs, so they keep their places to the end.
    turns.append([base for task in tasks if isinstance(task, Repeat) for pair in task.swaps for base in pair])
    used = [[base for base in dict.fromkeys(turn) if base is not None and base in sizes] for turn in turns]
    last = {base: number for number, bases in enumerate(used) for base in bases}
    starts, gaps, top = dict[int, int](), dict[int, int](), 0  # Each gap's end, and then its start.
    for number, bases in enumerate(used):
        for base in (base for base in bases if base not in starts):
            size = sizes[base]
            end = next((end for end in reversed(gaps) if end - gaps[end] >= size), top)  # The warmest.
            start = starts[base] = gaps.pop(end, top)
            top = max(top, start + size)
            if start + size < end:
                gaps[end] = start + size
        for base in (base for base in bases if last[base] == number and sizes[base]):
            start, end = starts[base], starts[base] + sizes[base]
            end = next((later for later, first in gaps.items() if first == end), end)
            gaps.pop(end, None)
            gaps[end] = gaps.pop(start, start)
    return dict.fromkeys(sizes, 0) | starts, top
