"""Runs a chain that needs BLAS or its like: stretches of fused loops, with library calls between them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from revdiff.chain.masks import as_numbers, is_nonzero
from revdiff.chain.nodes import Chain, Node
from revdiff.chain.op import Value
from revdiff.chain.simplify import SimplifiedChain
from revdiff.chain.structure import Runner, Structure, arranged, positions_in
from revdiff.native.fusion import fuse
from revdiff.native.loops import Buffer, Layout, Plan, Role
from revdiff.native.lowering import LIBRARY_OPS
from revdiff.native.processor import Processor
from revdiff.native.storage import is_view


def _is_free(node: Node) -> bool:
    """Whether a node costs so little that each stretch of loops that needs it makes its own."""
    return is_view(node) or (not node.args and node.op.name != "parameter")


class Staged:
    """Alternates between stretches of loops and library calls. Loops run as late as they can, and so fuse."""

    def __init__(
        self,
        processor: Processor[Any],
        layouts: Sequence[Layout],
        chain: Chain,
        structure: Structure,
        redo: Runner | None,
    ) -> None:
        self._processor, self._structure, self._redo = processor, structure, redo
        # A plan with no loops, which only looks at the arguments.
        empty = Plan([Buffer(Role.ARGUMENT, layout) for layout in layouts])
        self._accepts = processor.runner(empty, (), None)
        self._steps: list[tuple[Callable[..., Sequence[Value] | None], list[Node], list[Node]]] = []
        self._parameters = chain.parameters
        self._known = dict(zip(chain.parameters, layouts, strict=True))
        depth: dict[Node, int] = {}
        for node in chain.nodes:
            depth[node] = max((depth[arg] for arg in node.args), default=0) + (node.op.name in LIBRARY_OPS)
        last = max(depth.values())
        calls: list[list[Node]] = [[] for _ in range(last)]
        # The first and the last stretch that needs each node.
        first, final = dict.fromkeys(chain.nodes, last), dict.fromkeys(chain.outputs, last)
        for node in reversed(chain.nodes):
            if node.op.name in LIBRARY_OPS:
                first[node] = depth[node] - 1
                calls[first[node]].append(node)
            for arg in node.args:
                first[arg] = min(first[arg], first[node])
                final[arg] = max(final.get(arg, 0), final[node] if _is_free(node) else first[node])
        crossing: list[list[Node]] = [[] for _ in range(last + 1)]
        for node in chain.nodes:
            if (
                node.args
                and not _is_free(node)
                and node.op.name not in LIBRARY_OPS
                and final[node] > first[node]
            ):
                crossing[first[node]].append(node)
        for stretch in range(last):
            sources = [_source(arg) for call in calls[stretch] for arg in call.args]
            self._add_loops(
                [node for node in dict.fromkeys(crossing[stretch] + sources) if node not in self._known]
            )
            for call in reversed(calls[stretch]):
                self._add_call(call)
        self._add_ending(chain.outputs)

    def _add_ending(self, outputs: list[Node]) -> None:
        """An output that is already an array of its own is handed back as it is; the rest are made here."""
        taken, made = set(self._parameters), []
        self._results: list[Node] = list(outputs)
        for position in positions_in(self._structure):
            node = outputs[position]
            if node in taken or node not in self._known or not node.shape:
                self._results[position] = Node(Chain(), node.op, (), (), node.shape)
                made.append(position)
            taken.add(node)
        copied = [outputs[position] for position in made]
        watched = [node for node in outputs if node not in copied] if self._redo else []
        if copied or watched:
            self._add_loops(copied, watched, [self._results[position] for position in made])

    def _add_loops(
        self, nodes: list[Node], watched: list[Node] | None = None, results: list[Node] | None = None
    ) -> None:
        if not nodes and not watched:
            return
        m, inputs = SimplifiedChain(), []
        needed, pending = set(), [*nodes, *(watched or [])]
        while pending:
            if (node := pending.pop()) not in needed:
                needed.add(node)
                pending += () if node in self._known else node.args
        values: dict[Node, Value] = {}
        for node in sorted(needed, key=lambda node: node.number):
            if node in self._known:
                inputs.append(node)
                parameter = m.add_parameter(self._known[node].shape)
                values[node] = is_nonzero(m, parameter) if node.op.gives_mask else parameter
            else:
                values[node] = m[node.op](*(values[arg] for arg in node.args), *node.settings)
        outputs = [
            as_numbers(m, values[n], n.shape) if n.op.gives_mask else values[n]
            for n in (*nodes, *(watched or []))
        ]
        is_checked = watched is not None and self._redo is not None
        plan = fuse(m.finish(outputs), [self._known[node] for node in inputs], range(len(nodes)), is_checked)
        runner = self._processor.runner(
            plan, tuple(range(len(nodes))), (lambda *_: None) if is_checked else None
        )
        self._steps.append((runner, inputs, results or nodes))
        self._known.update((node, self._processor.fresh_layout(node.shape)) for node in nodes)

    def _add_call(self, call: Node) -> None:
        sources = list(dict.fromkeys(map(_source, call.args)))
        self._steps.append((partial(self._call, call, sources), sources, [call]))
        self._known[call] = self._processor.fresh_layout(call.shape)

    def _call(self, call: Node, sources: list[Node], *inputs: Value) -> tuple[Value]:
        xp, values = self._processor.arrays, dict(zip(sources, inputs, strict=True))
        operands = []
        for arg in call.args:
            views = []
            while arg not in values:
                views.append(arg)
                arg = arg.args[0]
            operand = xp.asarray(values[arg], dtype=np.float64)
            for view in reversed(views):
                operand = _evaluated(xp, view, [operand])
            operands.append(operand)
        if call.op.name == "matmul":
            return (xp.matmul(*operands, out=self._processor.empty(call.shape)),)
        return (self._processor.as_fresh(_evaluated(xp, call, operands), call.shape),)

    def __call__(self, *inputs: Value) -> Any:
        if self._accepts(*inputs) is None:
            return None
        values = dict(zip(self._parameters, inputs, strict=True))
        with np.errstate(all="ignore"):
            for step, sources, results in self._steps:
                made = step(*[values[node] for node in sources])
                if made is None:
                    assert self._redo is not None
                    return self._redo(*inputs)
                values.update(zip(results, made, strict=True))
        return arranged(self._structure, [values.get(node) for node in self._results])


def _source(node: Node) -> Node:
    """A library takes a slice or a transpose as it lies, with no copy."""
    while node.op.name in ("index", "transpose") and node.shape:
        node = node.args[0]
    return node


def _evaluated(xp: Any, node: Node, operands: Sequence[Value]) -> Value:
    assert callable(node.op.numpy)
    return node.op.numpy(xp, *operands, *node.settings)
