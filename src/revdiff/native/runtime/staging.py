"""Runs a chain that needs BLAS or its like: stretches of fused loops, with library calls between them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np

from revdiff.chain import ops
from revdiff.chain.masks import as_numbers, is_nonzero
from revdiff.chain.nodes import Chain, Node, reachable
from revdiff.chain.op import PARAMETER, RESULT, Value
from revdiff.chain.scan import Scan, all_nodes
from revdiff.chain.structure import Runner, Structure, arranged, positions_in
from revdiff.native.plan.basics import STEPPED, is_library_call
from revdiff.native.plan.fusion import fuse
from revdiff.native.plan.loop_ops import GATHER, SCATTER_ADD
from revdiff.native.plan.loops import Buffer, Layout, Plan, Role, TooLargeError
from revdiff.native.plan.storage import is_view
from revdiff.native.runtime.processor import Job, Processor
from revdiff.transforms.simplify import SimplifiedChain


class _Stretch(NamedTuple):
    run: Callable[..., Sequence[Value]]
    sources: Sequence[Node]
    results: Sequence[Node | int]  # An int is the position of an output.


class _NotFiniteError(Exception):
    """A checked value is not finite, or an index is bad."""


def _give_up(*sources: Value) -> None:
    raise _NotFiniteError


def _is_free(node: Node) -> bool:
    """Whether a node costs so little that each stretch of loops that needs it makes its own."""
    return is_view(node) or (not node.args and node.op is not PARAMETER)


def _source(node: Node) -> Node:
    """A library takes a slice or a transpose as it lies, with no copy."""
    while node.op in (ops.INDEX, ops.TRANSPOSE) and node.shape:
        node = node.args[0]
    return node


def _rounds(chain: Chain) -> list[tuple[list[Node], list[Node]]]:
    """In each round, the nodes that loops must leave in memory, and then the library calls.

    Calls come as early as they can and all else as late, so that the most work shares a stretch of loops.
    """
    depth: dict[Node, int] = {}
    for node in chain.nodes:
        depth[node] = max((depth[arg] for arg in node.args), default=0) + is_library_call(node)
    count = max(depth.values())
    # The first and the last round that needs each node; the outputs are made after them all.
    first, last = dict.fromkeys(chain.nodes, count), dict.fromkeys(chain.outputs, count)
    for node in reversed(chain.nodes):
        if is_library_call(node):
            first[node] = depth[node] - 1
        for arg in node.args:
            first[arg] = min(first[arg], first[node])
            last[arg] = max(last.get(arg, 0), last[node] if _is_free(node) else first[node])
    rounds: list[tuple[list[Node], list[Node]]] = [([], []) for _ in range(count)]
    for node in chain.nodes:
        if node.op is RESULT and not is_library_call(node):  # A scan leaves all its results at once.
            first[node] = first[node.args[0]]
        if is_library_call(node):
            rounds[first[node]][0].extend(map(_source, node.args))
            rounds[first[node]][1].append(node)
        elif node.args and not (_is_free(node) or node.op.has_body) and last[node] > first[node]:
            rounds[first[node]][0].append(node)
    return rounds


def _call(processor: Processor[Any], call: Node, *sources: Value) -> tuple[Value]:
    arrays = processor.arrays
    if call.op is RESULT:
        return (processor.as_fresh(sources[0][call.setting("position")], call.shape),)

    def evaluated(node: Node, *operands: Value) -> Value:
        assert callable(node.op.numpy)
        return node.op.numpy(arrays, *operands, *node.settings)

    operands = []
    for arg, source in zip(call.args, sources, strict=True):
        views, operand, end = [], arrays.asarray(source, dtype=np.float64), _source(arg)
        while arg is not end:
            views.append(arg)
            arg = arg.args[0]
        for view in reversed(views):
            operand = evaluated(view, operand)
        operands.append(operand)
    if call.op is STEPPED:
        return (_stepped(processor, call.setting("scan"), operands),)
    if call.op is ops.MATMUL:
        return (arrays.matmul(*operands, out=processor.empty(call.shape)),)
    return (processor.as_fresh(evaluated(call, *operands), call.shape),)


@lru_cache(32)
def _step(processor: Processor[Any], scan: Scan) -> Runner:
    body = scan.body.chain
    layouts = [processor.fresh_layout(node.shape) for node in body.parameters]
    is_watched = processor.can_raise and any(node.op in (GATHER, SCATTER_ADD) for node in all_nodes(body))
    return lowered_runner(
        processor, layouts, body, tuple(range(len(body.outputs))), _give_up if is_watched else None
    )


def _stepped(processor: Processor[Any], scan: Scan, args: list[Value]) -> tuple[Value, ...]:
    step, shapes = _step(processor, scan), [node.shape for node in scan.body.chain.parameters]
    args = [
        x if role == "row" else processor.as_fresh(x, x.shape)
        for x, role in zip(args, scan.roles, strict=True)
    ]
    changing = [0, *(position for position, role in enumerate(scan.roles) if role == "row")]

    def run(inputs: list[Value]) -> Any:
        for position in changing:
            inputs[position] = processor.as_fresh(inputs[position], shapes[position])
        return step(*inputs)

    return scan.run(run, args, processor.empty)


def lowered_runner(
    processor: Processor[Any],
    layouts: Sequence[Layout],
    chain: Chain,
    structure: Structure,
    redo: Runner | None,
) -> Runner:
    """If the fused loops are too many kinds for LLVM, each operation gets its own, which are few kinds."""

    def made(is_fused: bool) -> Runner:
        if any(map(is_library_call, chain.nodes)):
            return Staged(processor, layouts, chain, structure, redo, is_fused)
        plan = fuse(chain, layouts, set(positions_in(structure)), redo is not None, is_fused)
        return processor.runner(plan, structure, redo)

    try:
        return made(is_fused=True)
    except TooLargeError:
        return made(is_fused=False)


def _run_job(runners: Sequence[Runner], position: int, *sources: Value) -> Any:
    return runners[position](*sources)


class Staged:
    def __init__(
        self,
        processor: Processor[Any],
        layouts: Sequence[Layout],
        chain: Chain,
        structure: Structure,
        redo: Runner | None,
        is_fused: bool,
    ) -> None:
        self._structure, self._redo, self._is_fused = structure, redo, is_fused
        self._parameters = chain.parameters
        # A plan with no loops only looks at the arguments.
        self._jobs: list[Job] = [(Plan([Buffer(Role.ARGUMENT, layout) for layout in layouts]), (), None)]
        self._known = dict(zip(chain.parameters, layouts, strict=True))  # What the stretches so far leave.
        self._stretches: list[_Stretch] = []
        self._runners: list[Runner] = []  # One for each job, once all are planned.
        for kept, calls in _rounds(chain):
            missing = [node for node in dict.fromkeys(kept) if node not in self._known]
            self._add_loops(missing, missing, [], is_checked=False)
            for call in calls:
                self._stretches.append(
                    _Stretch(partial(_call, processor, call), list(map(_source, call.args)), [call])
                )
            self._known.update((node, processor.fresh_layout(node.shape)) for node in missing + calls)

        # An output that is already an array of its own is handed back as it is; the rest are made now.
        self._outputs: list[Node | int] = list(chain.outputs)
        taken, positions = set(chain.parameters), []
        for position in positions_in(structure):
            node = chain.outputs[position]
            if node in taken or node not in self._known or not node.shape:
                self._outputs[position] = position
                positions.append(position)
            taken.add(node)
        made = [chain.outputs[position] for position in positions]
        watched = [node for node in chain.outputs if node not in made] if redo else []
        self._add_loops(made, positions, watched, is_checked=redo is not None)
        self._runners += processor.runners(self._jobs)

    def _add_loops(
        self, made: list[Node], results: Sequence[Node | int], watched: list[Node], is_checked: bool
    ) -> None:
        """A stretch that computes these nodes from those that are known."""
        if not (needed := reachable(made + watched, lambda node: () if node in self._known else node.args)):
            return
        m, sources, values = SimplifiedChain(), [], {}
        for node in sorted(needed, key=lambda node: node.number):
            if node in self._known:
                sources.append(node)
                parameter = m.add_parameter(node.shape)
                values[node] = is_nonzero(m, parameter) if node.op.gives_mask else parameter
            else:
                values[node] = m[node.op](*(values[arg] for arg in node.args), *node.settings)
        m.finish(
            [as_numbers(m, values[n], n.shape) if n.op.gives_mask else values[n] for n in made + watched]
        )
        plan = fuse(m, [self._known[node] for node in sources], range(len(made)), is_checked, self._is_fused)
        self._jobs.append((plan, tuple(range(len(made))), self._redo and _give_up))
        self._stretches.append(
            _Stretch(partial(_run_job, self._runners, len(self._jobs) - 1), sources, results)
        )

    def __call__(self, *inputs: Value) -> Any:
        if self._runners[0](*inputs) is None:
            return None
        values: dict[Node | int, Value] = dict(zip(self._parameters, inputs, strict=True))
        try:
            with np.errstate(all="ignore"):
                for run, sources, results in self._stretches:
                    values.update(zip(results, run(*[values[node] for node in sources]), strict=True))
        except _NotFiniteError:
            assert self._redo is not None
            return self._redo(*inputs)
        return arranged(self._structure, [values.get(output) for output in self._outputs])
