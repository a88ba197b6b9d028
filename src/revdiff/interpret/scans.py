"""Runs a scan on numbers: step by step while that is quicker than loading LLVM, and else as native code."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from functools import cache, lru_cache, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from revdiff.calculus.scan import SCAN
from revdiff.chain.algebra import FLOATS, Algebra
from revdiff.chain.nodes import Chain
from revdiff.chain.op import CONSTANT, JointOp, Value
from revdiff.chain.scan import Scan, work
from revdiff.chain.shapes import Shape, broadcast_shapes, shape_of
from revdiff.chain.structure import Runner
from revdiff.native.plan.loops import Layout, TooLargeError, layout_of
from revdiff.numerics.solving import solved
from revdiff.transforms.scan_writer import ScanWriter

if TYPE_CHECKING:
    from revdiff.native.runtime.processor import Cpu

_MOST_INTERPRETED = 10_000  # Nodes, counted at every step.


def run_scan(m: Algebra, *operands: Any) -> tuple[Value, ...]:
    """A scan on scalars also takes arrays, of which each element is a point, as under `map`."""
    *args, scan = operands
    args = [np.asarray(x, float) if shape_of(x) else float(x) for x in args]
    body = scan.body.chain
    is_mapped = not scan.has_rows and any(
        shape_of(x) != node.shape for x, node in zip(args, body.parameters, strict=True)
    )
    if is_mapped:
        return tuple(_mapped(scan, tuple(map(layout_of, args)))(*args))
    if (args[1] - args[0] + 1) * work(body) > _MOST_INTERPRETED:
        lifted, general = _with_constants_lifted(m, args, scan)
        if runner := native_runner(SCAN, general, tuple(map(layout_of, lifted))):
            return tuple(runner(*lifted))
    results = scan.run(partial(scan.body, FLOATS if body.is_scalar else m), _as_floats(args, scan), np.zeros)
    return tuple(x if shape_of(x) else float(x) for x in results)


def _as_floats(args: Sequence[Value], scan: Scan) -> list[Value]:
    """Python's own floats follow the rules of `FLOATS`, and NumPy's do not."""
    return [
        x.tolist() if role == "row" and x.ndim == 1 else x for x, role in zip(args, scan.roles, strict=True)
    ]


def _with_constants_lifted(m: Algebra, args: Sequence[Value], scan: Scan) -> tuple[list[Value], Scan]:
    """A number that a step closes over may differ in the next call, and should not cost new code."""
    writer = ScanWriter(m, args, scan.length, scan.is_reversed)
    inputs, old = writer.inputs_like(scan, args), scan.body.chain
    values = dict(zip(old.parameters, inputs, strict=True))
    for node in old.nodes:
        if node.op is CONSTANT and (node.shape or 2 * float(node.setting("value")) % 1):
            values[node] = writer.input("fixed", np.asarray(node.setting("value"), float)[()])
        elif node not in values:
            values[node] = writer.body[node.op](*(values[arg] for arg in node.args), *node.settings)
    writer.outputs_like(scan, inputs, [values[output] for output in old.outputs])
    return writer.finished()


@cache
def _processor() -> Cpu:
    from revdiff.native.runtime.processor import Cpu

    return Cpu()


def _alone(op: JointOp, setting: Hashable, shapes: Sequence[Shape]) -> tuple[Chain, tuple[int, ...]]:
    m, found = Chain(), op.shapes(shapes, (setting,))
    joint = m[op](*map(m.add_parameter, shapes), setting)
    return m.finish([m.result(joint, *result) for result in enumerate(found)]), tuple(range(len(found)))


@lru_cache(64)
def native_runner(op: JointOp, setting: Hashable, layouts: tuple[Layout, ...]) -> Runner | None:
    """The second program, for a result that is not finite, raises for a bad index and spares no effort."""
    from revdiff.native.program import array_runner

    program = partial(array_runner, _processor(), layouts, *_alone(op, setting, [x.shape for x in layouts]))
    strict = cache(lambda: program(None))
    try:
        return program(lambda *args: strict()(*args))
    except TooLargeError:
        return None


@lru_cache(64)
def _mapped(scan: Scan, layouts: tuple[Layout, ...]) -> Runner:
    from revdiff.native.program import map_runner

    chain, structure = _alone(SCAN, scan, [()] * len(layouts))
    chain = solved(chain, is_hasty=False, may_sort=False)
    points = broadcast_shapes([layout.shape for layout in layouts])
    return map_runner(_processor(), layouts, len(structure), points, (), {}, chain, structure, None)
