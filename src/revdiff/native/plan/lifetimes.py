"""Lets a scratch buffer take over the memory of one that is no longer needed."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod

from revdiff.native.plan.loops import Again, Plan, Repeat, Role
from revdiff.native.plan.tiling import Tiled


def heirs_of(plan: Plan, tasks: Sequence[Tiled | Repeat | Again]) -> dict[int, int]:
    """For each buffer that needs no memory of its own, the one whose it uses. A repeat is one turn."""
    turns: list[list[int | None]] = []
    depth = 0
    for task in tasks:
        turns += [[]] * (not depth)
        depth += isinstance(task, Repeat) - isinstance(task, Again)
        if isinstance(task, Tiled):
            turns[-1] += [access.buffer for access in task.loop.accesses]
        elif isinstance(task, Repeat):
            turns[-1] += [task.steps.buffer, *(rows.buffer for _, rows in task.cursors)]
    # States trade addresses as the plan runs, so theirs are not known here.
    traded = {base for task in tasks if isinstance(task, Repeat) for pair in task.swaps for base in pair}
    sizes = {
        base: prod(layout.shape)
        for base, (role, layout, _) in enumerate(plan.buffers)
        if role is Role.SCRATCH and layout.shape and base not in traded
    }
    used = [[base for base in dict.fromkeys(turn) if base is not None and base in sizes] for turn in turns]
    last = {base: number for number, bases in enumerate(used) for base in bases}
    owners, free = dict[int, int](), dict[int, list[int]]()
    for number, bases in enumerate(used):
        for base in bases:
            if base not in owners:
                owners[base] = spare.pop() if (spare := free.get(sizes[base])) else base
        for base in bases:
            if last[base] == number:
                free.setdefault(sizes[base], []).append(owners[base])
    return {base: owner for base, owner in owners.items() if owner != base}
