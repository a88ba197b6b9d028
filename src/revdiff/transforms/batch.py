"""Runs a chain that is written for one sample on many at once. The samples lie along a new first axis."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from math import prod
from typing import NamedTuple

import numpy as np

from revdiff.chain.algebra import Algebra
from revdiff.chain.equation import EquationOp
from revdiff.chain.masks import filled
from revdiff.chain.nodes import Chain, Node
from revdiff.chain.op import RESULT, Assembly, Elementwise, JointOp, Value
from revdiff.chain.ops.factorisations import FACTORISING
from revdiff.chain.ops.layout import transpose
from revdiff.chain.ops.linear_algebra import as_matrices
from revdiff.chain.scan import ENDS, Scan
from revdiff.chain.shapes import Shape, shape_of, with_rank
from revdiff.chain.steps import reshaped, swapped
from revdiff.transforms.scan_writer import ScanWriter


class Item(NamedTuple):
    """A value, which has the new axis if it `is_batched`, and else is the same for every sample."""

    value: Value
    is_batched: bool


def batched(chain: Chain, m: Algebra, size: int, inputs: Sequence[Item]) -> list[Value]:
    """The outputs, each with the new axis."""
    batcher, items = Batcher(m, size), dict(zip(chain.parameters, inputs, strict=True))
    for node in chain.nodes:
        if node not in items:
            items[node] = batcher.apply(node, [items[arg] for arg in node.args])
    return [batcher.whole(items[output], output.shape) for output in chain.outputs]


def _leading_swapped(m: Algebra, x: Value) -> Value:
    """With its first two axes exchanged."""
    return transpose(m, x, 1, 0, *range(2, len(x.shape)))


class Batcher:
    """A rule gives the result with the new axis, or None if the samples must go one by one."""

    def __init__(self, m: Algebra, size: int) -> None:
        self.m, self.size = m, size

    def apply(self, node: Node, args: Sequence[Item]) -> Item:
        op = node.op
        if not any(arg.is_batched for arg in args):
            return Item(self.m[op](*(arg.value for arg in args), *node.settings), False)
        if op is RESULT:
            return Item(args[0].value[node.setting("position")], True)
        result = None
        if isinstance(op, Elementwise):
            result = self.m[op](*(self._aligned(arg, len(node.shape)) for arg in args), *node.settings)
        elif isinstance(op, Assembly):
            keys = tuple((range(self.size), *key) for key in node.setting("keys"))
            result = self.m[op](*self._wholes(node, args), keys, (self.size, *node.shape))
        elif isinstance(op, EquationOp):
            result = self._equation(node, op, args)
        elif list(op.settings) == ["axes"]:
            result = self.m[op](args[0].value, tuple(axis + 1 for axis in node.setting("axes")))
        elif list(op.settings) == ["axis"]:
            result = self.m[op](*self._wholes(node, args), node.setting("axis") + 1)
        elif op.name in _RULES:
            result = _RULES[op.name](self, node, *args)
        return Item(self._one_by_one(node, args) if result is None else result, True)

    def _aligned(self, item: Item, rank: int) -> Value:
        """So that it broadcasts against samples of this rank."""
        if not item.is_batched:
            return item.value
        return reshaped(self.m, item.value, (self.size, *with_rank(item.value.shape[1:], rank)))

    def whole(self, item: Item, shape: Shape) -> Value:
        return filled(self.m, self._aligned(item, len(shape)), (self.size, *shape))

    def _wholes(self, node: Node, args: Sequence[Item]) -> list[Value]:
        return [self.whole(item, arg.shape) for item, arg in zip(args, node.args, strict=True)]

    def _one_by_one(self, node: Node, args: Sequence[Item]) -> Value:
        writer = ScanWriter(self.m, [1.0, self.m.length(self.size)], self.size)
        body, op = writer.body, node.op
        inputs = [writer.input("row" if arg.is_batched else "fixed", arg.value) for arg in args]
        result = body[op](*inputs, *node.settings)
        if not isinstance(op, JointOp):
            writer.output(result, "row", node.shape)
            return writer.finish()[0]
        for position, shape in enumerate(op.shapes([arg.shape for arg in node.args], node.settings)):
            writer.output(body.result(result, position, shape), "row", shape)
        return writer.finish()

    def _places(self, indices: Item, shape: Shape, length: int) -> Value:
        """Indices into the samples' tables, laid end to end."""
        starts = np.arange(float(self.size)).reshape(-1, *(1,) * len(shape)) * length
        return self.m.add(self.m.position(self.whole(indices, shape), length), starts)

    def _take(self, node: Node, table: Item, indices: Item) -> Value:
        m, (length, *rest) = self.m, node.args[0].shape
        if not table.is_batched:
            return m.take(table.value, indices.value)
        if not indices.is_batched:  # The samples lie side by side in each row, and so fill a vector.
            count = len(node.args[1].shape)
            taken = m.take(_leading_swapped(m, table.value), indices.value)
            return transpose(m, taken, count, *range(count), *range(count + 1, len(node.shape) + 1))
        rows = reshaped(m, table.value, (self.size * length, *rest))
        return m.take(rows, self._places(indices, node.args[1].shape, length))

    def _put(self, node: Node, rows: Item, indices: Item) -> Value:
        length, *rest = node.shape
        if not indices.is_batched:
            count, rank = len(node.args[1].shape), len(rows.value.shape)
            moved = transpose(self.m, rows.value, *range(1, count + 1), 0, *range(count + 1, rank))
            return _leading_swapped(self.m, self.m.put(moved, indices.value, (length, self.size, *rest)))
        places = self._places(indices, node.args[1].shape, length)
        table = self.m.put(self.whole(rows, node.args[0].shape), places, (self.size * length, *rest))
        return reshaped(self.m, table, (self.size, *node.shape))

    def _product(self, node: Node, *args: Item) -> Value:
        """With a factor in common, it is one larger product. Any masks follow the factors, in their order."""
        m, size, shape = self.m, self.size, (self.size, *node.shape)
        shapes = as_matrices(node.args[0].shape, node.args[1].shape)
        shared = [not any(x.is_batched for x in args[side::2]) and len(shapes[0]) == 2 for side in (0, 1)]

        def operand(position: int) -> Value:
            side = position % 2
            if shared[side]:
                x = reshaped(m, args[position].value, shapes[side])
                return x if side else swapped(m, x)
            x = reshaped(m, self.whole(args[position], node.args[position].shape), (size, *shapes[side]))
            x = swapped(m, x) if shared[0] else x
            return reshaped(m, x, (size * x.shape[1], x.shape[2])) if any(shared) else x

        # A·B is the transpose of Bᵀ·Aᵀ, where the samples' rows can be laid end to end.
        product = m[node.op](*(operand(position ^ shared[0]) for position in range(len(args))))
        if shared[0]:
            product = swapped(m, reshaped(m, product, (size, shapes[1][1], shapes[0][0])))
        return reshaped(m, product, shape)

    def _solve(self, node: Node, matrix: Item, right: Item) -> Value:
        if matrix.is_batched or len(node.shape) > 2:
            matrices, rights = self._wholes(node, [matrix, right])
            columns = reshaped(self.m, rights, (self.size, *as_matrices((), node.shape)[1]))
            return reshaped(self.m, self.m[node.op](matrices, columns, *node.settings), rights.shape)
        m, rows = self.m, _leading_swapped(self.m, right.value)
        columns = reshaped(m, rows, (rows.shape[0], prod(rows.shape[1:])))
        return _leading_swapped(m, reshaped(m, m[node.op](matrix.value, columns, *node.settings), rows.shape))

    def _cross_entropy(self, node: Node, logits: Item, index: Item) -> Value:
        return self.m[node.op](self.whole(logits, node.args[0].shape), self.whole(index, node.shape))

    def _equation(self, node: Node, op: EquationOp, args: Sequence[Item]) -> list[Value]:
        """The samples are points. If it has points already, each sample's lie end to end."""
        m, problem, shapes = self.m, node.settings[0], [arg.shape for arg in node.args]
        points, rows = problem.points(shapes), []
        for item, shape, has_points in zip(args, shapes, problem.have_points(shapes), strict=True):
            if item.is_batched or has_points:
                own = shape[has_points:]
                whole = self.whole(item, points + own)
                rows.append(reshaped(m, whole, (self.size * prod(points), *own)))
            else:
                rows.append(item.value)
        joint, flat = m[op](*rows, problem), op.shapes(list(map(shape_of, rows)), node.settings)
        return [
            reshaped(m, m.result(joint, place, shape), (self.size, *points, *shape[1:]))
            for place, shape in enumerate(flat)
        ]

    def _scan(self, node: Node, *args: Item) -> Value | None:
        """All the samples take each step together, if they take as many."""
        if args[0].is_batched or args[1].is_batched:
            return None
        m, scan = self.m, node.settings[0]
        assert isinstance(scan, Scan)
        writer = ScanWriter(m, [args[0].value, args[1].value], scan.length, scan.is_reversed)
        inputs = [Item(writer.counter, False), Item(0.0, False)]
        for role, item, arg in zip(scan.roles[ENDS:], args[ENDS:], node.args[ENDS:], strict=True):
            if role == "state":
                item = Item(self.whole(item, arg.shape), True)
            value = _leading_swapped(m, item.value) if role == "row" and item.is_batched else item.value
            inputs.append(Item(writer.input(role, value), item.is_batched))
        for value, fate in zip(
            batched(scan.body.chain, writer.body, self.size, inputs), scan.fates, strict=True
        ):
            writer.output(value, inputs[fate].value if isinstance(fate, int) else fate, shape_of(value))
        return [
            _leading_swapped(m, x) if fate == "row" else x
            for x, fate in zip(writer.finish(), scan.fates, strict=True)
        ]


_RULES: dict[str, Callable[..., Value | None]] = {
    "broadcast": lambda b, node, x: b.whole(x, node.shape),
    "reshape": lambda b, node, x: reshaped(b.m, x.value, (b.size, *node.shape)),
    "transpose": lambda b, node, x: b.m.transpose(x.value, (0, *(axis + 1 for axis in node.settings[0]))),
    "index": lambda b, node, x: b.m.index(x.value, (range(b.size), *node.setting("key"))),
    "take": Batcher._take,
    "put": Batcher._put,
    "matmul": Batcher._product,
    "masked_matmul": Batcher._product,
    **dict.fromkeys(FACTORISING, lambda b, node, x: b.m[node.op](x.value)),
    **dict.fromkeys(("solve", "solve_triangular"), Batcher._solve),
    "cross_entropy": Batcher._cross_entropy,
    "scan": Batcher._scan,
}
