"""Chooses the short axes of large arrays that `columns.py` writes out.

Axes that go along each other from node to node are one *family*, and are written out together or not at all.
"""

from __future__ import annotations

from collections.abc import Iterator
from math import prod
from typing import TypeAlias

from revdiff.chain import ops
from revdiff.chain.nodes import Chain, Node
from revdiff.chain.op import Assembly, Elementwise, Reduction
from revdiff.chain.shapes import Axes, Key, without_axes
from revdiff.native.plan.costs import instructions
from revdiff.native.plan.loop_ops import GATHER, RUNNING, SCATTER_ADD
from revdiff.native.plan.storage import is_view
from revdiff.native.plan.tiling import SHORTEST_VECTOR

_LONGEST, _LONGEST_LEADING = 16, 4  # A leading axis has a long one after it, which already fills the lanes.
_FEWEST_ROWS, _MANY_ROWS = 64, 2000
_MOST_INSTRUCTIONS = 5000

Axis: TypeAlias = tuple[Node, int]


def long_axes(node: Node) -> list[int]:
    return [axis for axis, length in enumerate(node.shape) if length != 1]


def kept_axes(key: Key) -> list[int]:
    return [axis for axis, entry in enumerate(key) if isinstance(entry, range)]


def has_columns(node: Node) -> bool:
    """Whether each of its columns can be made from those of its arguments."""
    is_known = isinstance(node.op, Elementwise | Reduction | Assembly) or node.op in (
        GATHER,
        SCATTER_ADD,
        RUNNING,
    )
    return (
        bool(node.args) and (is_known or is_view(node)) and not any(0 in x.shape for x in (node, *node.args))
    )


def sources(node: Node, position: int) -> dict[int, int]:
    """For each of its axes, the one of this argument that goes along it."""
    op, arg, rank = node.op, node.args[position], len(node.shape)
    if isinstance(op, Reduction):
        return dict(enumerate(without_axes(tuple(range(len(arg.shape))), node.setting("axes"))))
    if isinstance(op, Assembly):
        return {axis: its for its, axis in enumerate(kept_axes(node.setting("keys")[position]))}
    if op is ops.TRANSPOSE:
        return dict(enumerate(node.setting("order")))
    if op is ops.INDEX:
        return dict(enumerate(kept_axes(node.setting("key"))))
    if op is ops.RESHAPE:
        return dict(zip(long_axes(node), long_axes(arg), strict=True))
    if op is SCATTER_ADD:
        return {} if position % 2 else {axis: axis + len(arg.shape) - rank for axis in range(1, rank)}
    if op is GATHER:
        count = len(node.args[1].shape)
        return {x: x for x in range(count)} if position else {x: x - count + 1 for x in range(count, rank)}
    return {axis + rank - len(arg.shape): axis for axis in long_axes(arg)}


def _is_short(axis: Axis) -> bool:
    return 1 < axis[0].shape[axis[1]] <= _LONGEST


def _is_worthwhile(node: Node, axis: int) -> bool:
    length, rows = node.shape[axis], prod(node.shape) // node.shape[axis]
    if any(later >= SHORTEST_VECTOR for later in node.shape[axis + 1 :]):
        return length <= _LONGEST_LEADING and rows >= _MANY_ROWS and len(long_axes(node)) == 2
    return rows >= (_FEWEST_ROWS if length < SHORTEST_VECTOR else _MANY_ROWS)


def _ends(node: Node) -> Iterator[Axis]:
    """The axes that it sums, cuts or makes. One loop cannot follow an array through that."""
    if node.op is RUNNING:
        yield node, node.setting("axis")
    for position, arg in enumerate(node.args):
        whole = {a: b for a, b in sources(node, position).items() if node.shape[a] == arg.shape[b]}
        if node.op not in (GATHER, SCATTER_ADD):
            yield from ((arg, axis) for axis in long_axes(arg) if axis not in whole.values())
        if prod(arg.shape) > 1 or isinstance(node.op, Assembly):
            is_made = isinstance(node.op, Assembly) or node.shape[-1:] < (SHORTEST_VECTOR,)
            yield from ((node, axis) for axis in long_axes(node) if axis not in whole and is_made)


class _Families:
    def __init__(self, nodes: list[Node]) -> None:
        self._leaders: dict[Axis, Axis] = {}
        for node in nodes:
            for position, arg in enumerate(node.args):
                for mine, its in sources(node, position).items():
                    if _is_short((node, mine)) and _is_short((arg, its)):
                        self._leaders[self.leader((node, mine))] = self.leader((arg, its))

    def leader(self, axis: Axis) -> Axis:
        while (above := self._leaders.get(axis, axis)) != axis:
            self._leaders[axis] = self._leaders.get(above, above)
            axis = above
        return axis


def _cost(node: Node, axes: Axes) -> int:
    is_free = is_view(node) or isinstance(node.op, Assembly) or not has_columns(node)
    return prod(node.shape[axis] for axis in axes) * (not is_free) * instructions(node)


def chosen_axes(chain: Chain) -> dict[Node, Axes]:
    """The shortest families first, for as long as the code stays small."""
    if not any(len(node.shape) > 1 and prod(node.shape) > _FEWEST_ROWS for node in chain.nodes):
        return {}
    nodes = [
        node for node in chain.nodes if (node.shape or isinstance(node.op, Reduction)) and has_columns(node)
    ]
    families = _Families(nodes)
    ends = (axis for node in nodes for axis in _ends(node) if _is_short(axis) and _is_worthwhile(*axis))
    members: dict[Axis, list[Axis]] = {families.leader(axis): [] for axis in ends}
    for node in chain.nodes if members else ():
        for axis in long_axes(node):
            members.get(families.leader((node, axis)), []).append((node, axis))
    # To put columns together again costs more than rows do that fill a vector.
    wholes = {*chain.outputs, *(arg for node in chain.nodes if not has_columns(node) for arg in node.args)}
    wholes = {x for x in wholes if has_columns(x) and prod(x.shape) > _LONGEST * _MANY_ROWS // 4}
    chosen, total = dict[Node, Axes](), 0
    for family in sorted(members.values(), key=lambda axes: max(x.shape[i] for x, i in axes)):
        more: dict[Node, Axes] = {}
        for node, axis in family:
            more[node] = tuple(sorted({*more.get(node, chosen.get(node, ())), axis}))
        extra = sum(_cost(node, axes) - _cost(node, chosen.get(node, ())) for node, axes in more.items())
        is_rejoined = any(node in wholes and node.shape[axis] >= SHORTEST_VECTOR for node, axis in family)
        longest = max(prod(without_axes(node.shape, axes)) for node, axes in more.items())
        if total + extra <= _MOST_INSTRUCTIONS and longest >= _FEWEST_ROWS and not is_rejoined:
            chosen.update(more)
            total += extra
    return chosen
