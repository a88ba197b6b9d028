"""Writes out the short axes of large arrays, so that many rows of 3 numbers are 3 long columns.

A sum, a slice or a stack along such an axis is then plain arithmetic on columns. That fills the vector
lanes, and fuses into one loop where each of them would have ended one.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import reduce
from typing import TypeAlias

from revdiff.chain import ops
from revdiff.chain.masks import filled
from revdiff.chain.nodes import Chain, Node
from revdiff.chain.op import OPS, PARAMETER, Assembly, Reduction, Value
from revdiff.chain.shapes import Axes, Key, Shape, as_range, element_keys, key_shape, shape_of
from revdiff.chain.steps import reshaped
from revdiff.native.elementary import FUNCTIONS
from revdiff.native.plan.loop_ops import GATHER, RUNNING, SCATTER_ADD
from revdiff.native.plan.short_axes import chosen_axes, has_columns, kept_axes, long_axes, sources
from revdiff.transforms.lower import LoweredChain
from revdiff.transforms.simplify import SimplifiedChain

# Where a column is, along some of a node's axes. It has the other axes, but for those of length 1.
Place: TypeAlias = dict[int, int]


def in_columns(chain: Chain) -> Chain:
    """Of a lowered chain."""
    if not (chosen := chosen_axes(chain)):
        return chain
    writer = _Writer(chosen)
    for node in chain.nodes:
        writer.add(node)
    return writer.m.finish(list(map(writer.whole, chain.outputs)))


def _left(node: Node, at: Place) -> list[int]:
    return [axis for axis in long_axes(node) if axis not in at]


def _shape(node: Node, at: Place) -> Shape:
    return tuple(node.shape[axis] for axis in _left(node, at))


def _key(node: Node, at: Place) -> Key:
    return tuple(at.get(axis, range(length) if length != 1 else 0) for axis, length in enumerate(node.shape))


def _places(node: Node, axes: Axes) -> Iterator[Place]:
    for cell in element_keys(tuple(node.shape[axis] for axis in axes)):
        yield dict(zip(axes, cell, strict=True))


def _along(node: Node, position: int, at: Place) -> Place:
    """The same place in an argument."""
    return {its: at[mine] for mine, its in sources(node, position).items() if mine in at}


class _Writer:
    def __init__(self, chosen: dict[Node, Axes]) -> None:
        self.m, self._chosen = LoweredChain(kept=FUNCTIONS), chosen
        self._wholes: dict[Node, Value] = {}
        self._columns: dict[Node, dict[tuple[int, ...], Value]] = {}

    def _axes(self, node: Node) -> Axes:
        """The rows of a table that is added to are known only when it runs."""
        return tuple(axis for axis in self._chosen.get(node, ()) if axis or node.op is not SCATTER_ADD)

    def add(self, node: Node) -> None:
        m = self.m
        if node.op is PARAMETER:
            self._wholes[node] = m.add_parameter(node.shape, node.name)
        elif has_columns(node):
            self._columns[node] = {
                tuple(at.values()): filled(m, self._made(node, at), _shape(node, at))
                for at in _places(node, self._axes(node))
            }
        else:  # It is lowered already.
            self._wholes[node] = SimplifiedChain.apply(
                m, node.op, list(map(self.whole, node.args)), node.settings
            )

    def whole(self, node: Node) -> Value:
        if node not in self._wholes:
            parts, keys = (
                self._columns[node].values(),
                tuple(_key(node, at) for at in _places(node, self._axes(node))),
            )
            self._wholes[node] = (
                self.m.join(*parts, keys, node.shape)
                if keys[1:]
                else reshaped(self.m, next(iter(parts)), node.shape)
            )
        return self._wholes[node]

    def _column(self, node: Node, at: Place) -> Value:
        """At any place, whichever of its axes are written out."""
        axes = self._axes(node)
        if node in self._columns and at.keys() >= set(axes):
            value = self._columns[node][tuple(at[axis] for axis in axes)]
            key = tuple(_key(node, at)[axis] for axis in long_axes(node) if axis not in axes)
        else:
            value, key = self.whole(node), _key(node, at)
        return self._indexed(value, key)

    def _indexed(self, value: Value, key: Key) -> Value:
        return value if key == tuple(map(range, shape_of(value))) else self.m.index(value, key)

    def _aligned(self, node: Node, position: int, at: Place) -> Value:
        """An argument's column, so that it broadcasts against the node's."""
        value, own = self._column(node.args[position], _along(node, position, at)), sources(node, position)
        shape = tuple(node.shape[axis] if axis in own else 1 for axis in _left(node, at))
        return reshaped(self.m, value, shape) if shape_of(value) else value

    def _made(self, node: Node, at: Place) -> Value:
        m, op, first = self.m, node.op, node.args[0]
        if isinstance(op, Reduction):
            return self._reduced(node, op, _along(node, 0, at))
        if isinstance(op, Assembly):
            return self._assembled(node, at)
        if op is ops.INDEX:
            return self._sliced(first, node.setting("key"), at)
        if op is ops.TRANSPOSE:
            order = [node.setting("order")[axis] for axis in _left(node, at)]
            return m.transpose(
                self._column(first, _along(node, 0, at)), tuple(map(sorted(order).index, order))
            )
        if op is GATHER:
            table, indices = (self._column(node.args[i], _along(node, i, at)) for i in (0, 1))
            return m[GATHER](self._as_table(table, first), indices)
        if op is SCATTER_ADD:
            return self._added(node, at)
        if op is RUNNING:
            return self._running(node, at)
        args = [self._aligned(node, position, at) for position in range(len(node.args))]
        return args[0] if op in (ops.RESHAPE, ops.BROADCAST) else m[op](*args, *node.settings)

    def _as_table(self, column: Value, table: Node) -> Value:
        return column if table.shape[0] > 1 else reshaped(self.m, column, (1, *shape_of(column)))

    def _reduced(self, node: Node, op: Reduction, at: Place) -> Value:
        (x,), ((axis,),) = node.args, node.settings
        if axis in self._chosen.get(x, ()):
            return reduce(
                self.m[OPS[op.combine]], [self._column(x, at | more) for more in _places(x, (axis,))]
            )
        return self.m[op](self._column(x, at), (_left(x, at).index(axis),))

    def _sliced(self, x: Node, key: Key, at: Place) -> Value:
        runs = list(map(as_range, key))
        inside = {axis: run[0] for axis, run in enumerate(runs) if len(run) == 1}
        inside |= {axis: runs[axis][at[own]] for own, axis in enumerate(kept_axes(key)) if own in at}
        return self._indexed(self._column(x, inside), tuple(runs[axis] for axis in _left(x, inside)))

    def _assembled(self, node: Node, at: Place) -> Value:
        parts, keys, shape = [], list[Key](), _shape(node, at)
        for part, key in zip(node.args, node.setting("keys"), strict=True):
            runs = list(map(as_range, key))
            if all(place in runs[axis] for axis, place in at.items()):
                inside = {
                    own: runs[axis].index(at[axis]) for own, axis in enumerate(kept_axes(key)) if axis in at
                }
                parts.append(self._column(part, inside))
                keys.append(tuple(runs[x] if len(runs[x]) > 1 else runs[x][0] for x in _left(node, at)))
        if all(key == tuple(map(range, shape)) for key in keys):
            return reduce(self.m.add, parts) if parts else 0.0
        return self.m[node.op](
            *map(filled, [self.m] * len(parts), parts, map(key_shape, keys)), tuple(keys), shape
        )

    def _added(self, node: Node, at: Place) -> Value:
        """A short axis of the indices gives more pairs of rows and indices."""
        rows, indices, *_ = node.args
        axes, inside = (
            tuple(x for x in self._chosen.get(rows, ()) if x < len(indices.shape)),
            _along(node, 0, at),
        )
        pairs = [
            self._column(arg, more if position % 2 else more | inside)
            for more in _places(rows, axes)
            for position, arg in enumerate(node.args)
        ]
        shape = _shape(node, at)
        return reshaped(
            self.m, self.m[SCATTER_ADD](*pairs, shape if node.shape[0] > 1 else (1, *shape)), shape
        )

    def _running(self, node: Node, at: Place) -> Value:
        m, (axis, kind) = self.m, node.settings
        if axis not in at:
            return m[RUNNING](*(self._column(x, at) for x in node.args), _left(node, at).index(axis), kind)
        (value, *_), *later = (
            [self._column(x, at | {axis: k}) for x in node.args] for k in range(at[axis] + 1)
        )
        for term, *factors in later:
            value = m.mul(value, term) if kind == "cumprod" else m.add(reduce(m.mul, factors, value), term)
        return value
