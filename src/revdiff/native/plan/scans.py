"""Plans a scan that is in the form of `with_only_states`.

A body on scalars runs inside one kernel, with its states in registers. One on arrays is a plan of its own,
which the bytecode repeats.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

from revdiff.chain.nodes import Chain
from revdiff.chain.scan import ENDS, Scan, has_scans
from revdiff.native.plan.costs import is_on_scalars
from revdiff.native.plan.loops import Access, Again, Loop, Plan, Repeat, Role, Task, Write

# Gives the tasks that compute a chain, from its parameters' places to its outputs'.
Planner = Callable[[Chain, Sequence[Access], dict[int, Access]], list[Task]]


def _in_step_order(rows: Access, scan: Scan) -> Access:
    if not scan.is_reversed:
        return rows
    stride, *others = rows.strides
    return rows._replace(offset=rows.offset + ((scan.length or 0) - 1) * stride, strides=(-stride, *others))


def scan_tasks(
    plan: Plan, scan: Scan, args: Sequence[Access], results: Sequence[Access], planner: Planner
) -> list[Task]:
    body = scan.body.chain
    reads = [
        _in_step_order(x, scan) if role == "row" else x for x, role in zip(args, scan.roles, strict=True)
    ]
    writes = [
        _in_step_order(x, scan) if fate == "row" else x for x, fate in zip(results, scan.fates, strict=True)
    ]
    if is_on_scalars(body) and has_scans(body) and scan.has_rows and "state" not in scan.roles:
        # No step waits for another, so each can take a lane.
        reads = [x._replace(strides=x.strides or (0,)) for x in reads]
        return [Loop((scan.length or 0,), body, reads, list(map(Write, writes)))] if scan.length else []
    if is_on_scalars(body):
        return [Loop((), body, reads, list(map(Write, writes)), scan=scan)]
    steps = results[scan.fates.index(ENDS - 1)] if scan.is_while else args[ENDS - 1]
    repeat = Repeat(steps, [], [], scan.is_while)

    def cursor(rows: Access) -> Access:
        place = plan.add_buffer(Role.CURSOR, ())
        assert place.buffer is not None
        repeat.cursors.append((place.buffer, rows))
        return place._replace(strides=rows.strides[1:], element=rows.element)

    inputs = [cursor(x) if role == "row" else x for x, role in zip(reads, scan.roles, strict=True)]
    homes, starts = {}, Chain()
    for place, (fate, result, output) in enumerate(zip(scan.fates, writes, body.outputs, strict=True)):
        homes[place] = (
            plan.add_buffer(Role.SCRATCH, output.shape) if isinstance(fate, int) else cursor(result)
        )
        if isinstance(fate, int):
            starts.add_parameter(output.shape)
            inputs[fate] = result
            repeat.swaps.append((result.buffer or 0, homes[place].buffer or 0))
    states = [fate for fate in scan.fates if isinstance(fate, int)]
    copies = planner(
        starts.finish(starts.parameters),
        [args[i] for i in states],
        dict(enumerate(inputs[i] for i in states)),
    )
    return [*copies, repeat, *planner(body, inputs, homes), Again(repeat)]
