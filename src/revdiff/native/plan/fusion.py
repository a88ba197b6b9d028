"""Turns a lowered chain into a plan, with as few passes over memory as it can."""

from __future__ import annotations

from collections.abc import Collection, Hashable, Iterator, Sequence
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from revdiff.chain import ops
from revdiff.chain.nodes import Chain, Node
from revdiff.chain.op import CONSTANT, RESULT, Assembly, Elementwise, Reduction, Value
from revdiff.chain.scan import Scan, scan_of
from revdiff.chain.shapes import Shape
from revdiff.native.plan.indexing import (
    FIRST,
    Coordinate,
    Index,
    access_at,
    argument_index,
    block_index,
    broadcast_index,
    inside_block,
    own_index,
)
from revdiff.native.plan.loop_ops import GATHER, PRODUCT, ROUTINE, RUNNING, SCATTER_ADD
from revdiff.native.plan.loops import (
    Access,
    Layout,
    Lookup,
    Loop,
    Plan,
    Role,
    Task,
    Window,
    Write,
    dense_strides,
)
from revdiff.native.plan.scans import scan_tasks
from revdiff.native.plan.storage import Storage, is_overlay, is_view, squeezed
from revdiff.native.plan.tiling import SHORTEST_VECTOR
from revdiff.transforms.simplify import SimplifiedChain

# Vectors whose lengths differ by no more than this, as x and x[1:] do, share a loop.
_SLACK = 16


class Store(NamedTuple):
    """In one pass: each element of `source` goes to `write`, which runs along the source's long axes."""

    stage: int
    source: Node | None  # None stands for zeros.
    shape: Shape
    write: Write
    adds: bool = False  # Whether it adds to what is there.
    computes: bool = False  # Whether the source is the very node being stored.
    indices: Node | None = None  # Of the rows of a table that it adds to.
    running: Node | None = None  # The running op whose argument it is.


def fuse(
    chain: Chain,
    layouts: Sequence[Layout],
    returned: Collection[int],
    is_checked: bool,
    is_fused: bool = True,
) -> Plan:
    """The outputs at the `returned` positions get buffers. With `is_checked`, all are watched for NaN."""
    plan, homes = Plan(), {}
    inputs = list(map(plan.add_argument, layouts))
    for position in sorted(returned):
        homes[position] = plan.add_buffer(Role.RESULT, chain.outputs[position].shape)
        plan.outputs[position] = len(plan.buffers) - 1
    plan.tasks = _Planner(plan, chain, inputs, homes, is_checked, is_fused).tasks
    return plan


class _Planner:
    """`places` are where outputs go, by their positions."""

    def __init__(
        self,
        plan: Plan,
        chain: Chain,
        inputs: Sequence[Access],
        places: dict[int, Access],
        is_checked: bool,
        is_fused: bool,
    ) -> None:
        self.plan, self._is_fused = plan, is_fused
        self.memory = dict(zip(chain.parameters, inputs, strict=True))
        wanted = [chain.outputs[position] for position in places]
        self.storage = Storage(chain, wanted, keeps_arrays=not is_fused)
        self._stores: list[Store] = []
        self._checked = set(chain.outputs) if is_checked else set()
        self._results: dict[Node, list[Access]] = {}  # Of each scan.
        self._apart: list[tuple[int, list[Task]]] = []  # Scans and products, which share no loop.
        homes: dict[Node, Access] = {}
        for position, output in enumerate(chain.outputs):
            home = places.get(position)
            is_housed = output.op is not SCATTER_ADD or not home or _is_whole(home, output.shape)
            if (
                output in self.storage.stages
                and output not in homes
                and output.op not in (RESULT, ROUTINE)
                and is_housed
            ):
                homes[output] = home or self.plan.add_buffer(Role.SCRATCH, output.shape)
                continue
            if home and output.op is RESULT and output not in homes and _is_rows(output):
                homes[output], home = home, None
            if home or is_checked:
                nowhere = Access(None, 0, (0,) * len(output.shape))
                self._add(self.storage.earliest(output), output, output.shape, home or nowhere, is_checked)
        self._rows = {(x.args[0], x.setting("position")): home for x, home in homes.items() if x.op is RESULT}
        for node in chain.nodes:
            self._place(node, homes.get(self.storage.lodgings.get(node, node)))
        loops: list[tuple[int, list[Task]]] = [
            (group[0], [_LoopBuilder(self, *group).loop()]) for group in self._groups()
        ]
        in_order = sorted([*loops, *self._apart], key=lambda tasks: tasks[0])
        self.tasks: list[Task] = [task for _, tasks in in_order for task in tasks]

    def _place(self, node: Node, home: Access | None) -> None:
        """Gives the node its memory, if it has any, and the stores that fill it."""
        if node.op is ops.LENGTH or (node.op is CONSTANT and node.shape):
            contents = np.array(node.setting("value"), dtype=np.float64, order="C")
            self.memory[node] = self.plan.add_buffer(Role.CONSTANT, node.shape, contents)
        elif scan := scan_of(node):
            self._place_scan(node, scan)
        elif node.op is RESULT:
            self.memory[node] = self._results[node.args[0]][node.setting("position")]
        elif node in self.storage.stages:
            source = self.memory.get(node.args[0])
            if (
                node.op is ops.RESHAPE
                and not (home or is_view(node))
                and source
                and _is_dense(source, node.args[0].shape)
            ):
                self.memory[node] = source._replace(strides=dense_strides(node.shape))
            else:
                self.memory[node] = home or self._scratch(node)
                self._fill(node, self.memory[node], self.storage.stages[node])
        elif is_view(node) and node.args[0] in self.memory:
            every_axis = tuple(Coordinate(0, 1, axis) for axis in range(len(node.shape)))
            index = argument_index(node, every_axis)
            self.memory[node] = access_at(self.memory[node.args[0]], index, len(node.shape))

    def _place_scan(self, node: Node, scan: Scan) -> None:
        def planned(body: Chain, inputs: Sequence[Access], places: dict[int, Access]) -> list[Task]:
            return _Planner(self.plan, body, inputs, places, False, self._is_fused).tasks

        results = self._results[node] = [
            self._rows.get((node, position)) or self.plan.add_buffer(Role.SCRATCH, shape)
            for position, shape in enumerate(scan.shapes)
        ]
        tasks = scan_tasks(self.plan, scan, list(map(self.access, node.args)), results, planned)
        self._apart.append((self.storage.stages[node], tasks))

    def access(self, node: Node) -> Access:
        """Of a node that is in memory; or of a scalar constant, or a view of one."""
        if node in self.memory:
            return self.memory[node]
        constant = node
        while constant.args:
            constant = constant.args[0]
        place = self.plan.add_buffer(Role.CONSTANT, (), np.array(constant.setting("value"), dtype=np.float64))
        return place._replace(strides=(0,) * len(node.shape))

    def _inner_axis(self, node: Node) -> int:
        """The axis that the loops for a node will run along: where its source is dense, if that is long."""
        shape, source = node.shape, node
        if len(shape) == 2 and shape[1] < SHORTEST_VECTOR <= shape[0]:
            return 0
        while source not in self.memory and isinstance(source.op, Elementwise):
            source = max(source.args, key=lambda arg: (arg.shape == shape, arg in self.memory))
        strides = self.memory[source].strides if source in self.memory and source.shape == shape else ()
        dense = (
            axis for axis, stride in enumerate(strides) if stride == 1 and shape[axis] >= SHORTEST_VECTOR
        )
        return max(dense, default=len(shape) - 1)

    def _scratch(self, node: Node) -> Access:
        shape = node.shape
        if len(shape) < 2 or node.op in (ops.RESHAPE, SCATTER_ADD, PRODUCT, ROUTINE):
            return self.plan.add_buffer(Role.SCRATCH, shape)
        inner = self._inner_axis(node)
        place = self.plan.add_buffer(Role.SCRATCH, (*shape[:inner], *shape[inner + 1 :], shape[inner]))
        return place._replace(strides=(*place.strides[:inner], 1, *place.strides[inner:-1]))

    def _add(
        self, stage: int, source: Node | None, shape: Shape, to: Access, is_checked: bool, **how: Any
    ) -> None:
        write = Write(access_at(to, own_index(shape), len(squeezed(shape))), is_checked)
        self._stores.append(Store(stage, source, shape, write, **how))

    def _fill(self, node: Node, home: Access, stage: int) -> None:
        op, first, is_checked = node.op, node.args[0], node in self._checked
        if isinstance(op, Reduction):
            ((axis,),), index = node.settings, own_index(first.shape)
            access = access_at(home, index[:axis] + index[axis + 1 :], len(squeezed(first.shape)))
            self._stores.append(
                Store(stage, first, first.shape, Write(access, is_checked, op, index[axis].axis))
            )
        elif op is PRODUCT:
            self._apart.append(
                (stage, [_product(node, self.access(first), self.access(node.args[1]), home, is_checked)])
            )
        elif op is ROUTINE:
            self._add(stage, first, first.shape, home, False)
            factors, name = list(map(self.access, node.args[1:])), node.setting("name")
            call = Loop(first.shape, Chain().finish([]), factors, [Write(home)], routine=name)
            self._apart.append((stage, [] if name == "copy" else [call]))
        elif op is SCATTER_ADD:
            spread = (0,) * len(node.args[1].shape) + home.strides[1:]
            for rows, indices in zip(node.args[::2], node.args[1::2], strict=True):
                access = access_at(
                    home._replace(strides=spread), own_index(rows.shape), len(squeezed(rows.shape))
                )
                write = Write(access._replace(lookup=Lookup(0, node.shape[0], home.strides[0])), is_checked)
                self._stores.append(Store(stage, rows, rows.shape, write, indices=indices))
        elif op is RUNNING:
            index = own_index(node.shape)
            places = [home, *[Access(None, 0, (0,) * len(index))] * len(node.args[1:])]
            for arg, place in zip(node.args, places, strict=True):
                access = access_at(place, index, len(squeezed(node.shape)))
                write = Write(access, is_checked and place is home, None, index[node.setting("axis")].axis)
                self._stores.append(Store(stage, arg, node.shape, write, running=node))
        elif op is ops.RESHAPE and not is_view(node):
            self._add(
                stage, first, first.shape, home._replace(strides=dense_strides(first.shape)), is_checked
            )
        elif isinstance(op, Assembly) and not is_overlay(node):
            if adds := op is ops.SCATTER:
                self._add(stage, None, node.shape, home, False)
            for count, (part, key) in enumerate(zip(node.args, node.setting("keys"), strict=True), start=1):
                every_axis = tuple(Coordinate(0, 1, axis) for axis in range(len(part.shape)))
                block = access_at(home, block_index(every_axis, key), len(part.shape))
                turn = stage + 2 * count if adds else self.storage.earliest(part)
                self._add(turn, part, part.shape, block, is_checked, adds=adds)
        else:
            self._add(stage, node, node.shape, home, is_checked, computes=True)

    def _groups(self) -> Iterator[tuple[int, Shape, list[Store]]]:
        groups: dict[Hashable, tuple[int, Shape, list[Store]]] = {}
        longest = 0
        for store in sorted(self._stores, key=lambda one: (one.stage, [-n for n in squeezed(one.shape)])):
            stage, extents, write = store.stage, squeezed(store.shape), store.write
            if 0 in extents:
                continue
            if store.running:
                groups.setdefault(store.running, (stage, extents, []))[2].append(store)
                continue
            if len(extents) == 1:
                is_near = (stage, (longest,), None) in groups and 0 <= longest - extents[0] <= min(
                    _SLACK, longest // 4
                )
                longest = longest if is_near else extents[0]
                extents = (longest,)
            # A loop can reduce along two of its axes, so with more it takes one kind of reduction.
            key = (stage, extents, write.axis if write.reducer and len(extents) > 2 else None)
            group = key if self._is_fused or not extents or store.indices else len(groups)
            groups.setdefault(group, (stage, extents, []))[2].append(store)
        return iter(groups.values())


def _product(node: Node, left: Access, right: Access, result: Access, is_checked: bool) -> Loop:
    def along(access: Access, order: str) -> Access:
        strides = dict(zip(order, access.strides[-2:], strict=True))
        return access._replace(strides=(*access.strides[:-2], *(strides.get(axis, 0) for axis in "kij")))

    body, (*stack, rows, columns) = Chain(), node.shape
    body.finish([body.mul(body.add_parameter(), body.add_parameter())])
    write = Write(along(result, "ij"), is_checked, ops.SUM, len(stack))
    extents = (*stack, node.args[0].shape[-1], rows, columns)
    return Loop(extents, body, [along(left, "ik"), along(right, "kj")], [write], panel=1)


def _is_whole(memory: Access, shape: Shape) -> bool:
    return not memory.offset and memory.strides == dense_strides(shape)


def _is_rows(result: Node) -> bool:
    return bool(result.args[0].setting("scan").fates[result.setting("position")] == "row")


def _is_dense(memory: Access, shape: Shape) -> bool:
    pairs = zip(memory.strides, dense_strides(shape), shape, strict=True)
    return all(stride == dense or length == 1 for stride, dense, length in pairs)


# An element of a node, wanted within a window.
_Need = tuple[Node, Index, Window]


class _LoopBuilder:
    """Writes the body of one loop, by following each store back to memory that is already filled."""

    def __init__(self, planner: _Planner, stage: int, extents: Shape, stores: list[Store]) -> None:
        self._planner = planner
        self._stage = stage
        self._extents = extents
        self._stores = stores
        self._whole: Window = tuple(map(range, extents))
        self._computed = {store.source for store in stores if store.computes}
        self._body = SimplifiedChain()
        self._reads: dict[Access, Node] = {}
        self._positions: dict[Access, int] = {}
        self._values: dict[_Need, Value] = {}

    def loop(self) -> Loop:
        outputs, writes = [], []
        for _, source, shape, write, adds, _, indices, _ in self._stores:
            window = tuple(map(range, squeezed(shape)))
            access = write.access._replace(window=self._partial(window))
            if indices and access.lookup:
                position = self._index_read(indices, own_index(shape), window)
                access = access._replace(lookup=access.lookup._replace(read=position))
            value = 0.0 if source is None else self._value((source, own_index(shape), window))
            outputs.append(self._body.add(self._read(access), value) if adds else value)
            writes.append(write._replace(access=access))
        running = node.setting("kind") if (node := self._stores[0].running) else ""
        return Loop(self._extents, self._body.finish(outputs), list(self._reads), writes, running=running)

    def _index_read(self, indices: Node, index: Index, window: Window) -> int:
        """The position of the read of the indices that lead this index."""
        memory, own = self._planner.access(indices), index[: len(indices.shape)]
        access = access_at(memory, own, len(self._extents), self._partial(window) if own else None)
        self._read(access)
        return self._positions[access]

    def _gathered(self, node: Node, index: Index, window: Window) -> Node:
        (table, indices), memory = node.args, self._planner.access(node.args[0])
        within = (FIRST, *index[len(indices.shape) :])
        lookup = Lookup(self._index_read(indices, index, window), table.shape[0], memory.strides[0])
        access = access_at(memory, within, len(self._extents), self._partial(window))
        return self._read(access._replace(lookup=lookup))

    def _partial(self, window: Window) -> Window | None:
        return None if window == self._whole else window

    def _read(self, access: Access) -> Node:
        if access not in self._reads:
            self._positions[access], self._reads[access] = len(self._reads), self._body.add_parameter()
        return self._reads[access]

    def _is_filled(self, node: Node) -> bool:
        is_pending = node in self._computed or self._planner.storage.ready[node] > self._stage
        return node in self._planner.memory and not is_pending

    def _needs(self, node: Node, index: Index, window: Window) -> list[_Need]:
        if not node.args or node.op is GATHER or self._is_filled(node):
            return []
        if is_view(node):
            return [(node.args[0], argument_index(node, index), window)]
        if node.op is ops.SCATTER:
            blocks = [inside_block(index, key, window) for key in node.setting("keys")]
            return [(part, *block) for part, block in zip(node.args, blocks, strict=True) if block]
        return [(arg, broadcast_index(index, arg.shape) if arg.shape else (), window) for arg in node.args]

    def _value(self, wanted: _Need) -> Value:
        values, pending = self._values, [(wanted, self._needs(*wanted))]
        while pending:
            need, needs = pending[-1]
            missing = next((other for other in needs if other not in values), None)
            if missing:
                pending.append((missing, self._needs(*missing)))
            else:
                values[need] = self._compute(*need, needs)
                pending.pop()
        return values[wanted]

    def _compute(self, node: Node, index: Index, window: Window, needs: list[_Need]) -> Value:
        m, rank, operands = self._body, len(self._extents), [self._values[need] for need in needs]
        if self._is_filled(node):
            access = access_at(self._planner.memory[node], index, rank, self._partial(window))
            return self._read(access if node.shape else access._replace(window=None))
        if is_view(node):
            return operands[0]
        if node.op is GATHER:
            return self._gathered(node, index, window)
        if node.op is not ops.SCATTER:
            return m[node.op](*operands, *node.settings)
        terms = [
            value
            if inner == window
            else m.select(self._read(Access(None, 0, (0,) * rank, inner)), value, 0.0)
            for value, (_, _, inner) in zip(operands, needs, strict=True)
        ]
        return reduce(m.add, terms) if terms else 0.0
