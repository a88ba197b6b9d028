"""A plan as text."""

from collections.abc import Iterator

from revdiff.chain.op import CONSTANT
from revdiff.native.plan.loops import Access, Loop, Plan, Repeat


def _place(access: Access, loop: Loop | None = None) -> str:
    terms = [f"{stride}*i{axis}".removeprefix("1*") for axis, stride in enumerate(access.strides) if stride]
    element = " + ".join([str(access.offset)] * bool(access.offset or not terms) + terms)
    if lookup := access.lookup:
        element = (
            f"{lookup.pitch}*v{loop.body.parameters[lookup.read].number} + {element}" if loop else element
        )
    window = ", ".join(f"{run.start} <= i{axis} < {run.stop}" for axis, run in enumerate(access.window or ()))
    return ("_" if access.buffer is None else f"b{access.buffer}[{element}]") + f" if {window}" * bool(window)


def _repeat(repeat: Repeat) -> Iterator[str]:
    yield f"while {_place(repeat.steps)}" if repeat.is_while else f"repeat {_place(repeat.steps)} times"
    yield from (f"  b{cursor} goes along i0 of {_place(rows)}" for cursor, rows in repeat.cursors)
    yield from (f"  b{state} and b{following} take turns" for state, following in repeat.swaps)


def listing(plan: Plan) -> Iterator[str]:
    """A buffer is `b`, an index `i` and a value `v`. `_` is no buffer: a window's mask, or a mere check."""
    for number, (role, layout, _) in enumerate(plan.buffers):
        yield f"b{number}: {role.name.lower()} {layout.shape}"
    for loop in plan.tasks:
        if not isinstance(loop, Loop):
            yield from _repeat(loop) if isinstance(loop, Repeat) else ["again"]
            continue
        yield ", ".join(f"for i{axis} < {length}" for axis, length in enumerate(loop.extents)) or (
            f"scan {loop.scan.roles} {loop.scan.fates}" if loop.scan else "once"
        )
        if loop.routine:
            yield f"  {loop.routine} of {' by '.join(map(_place, loop.accesses[::-1]))}"
            continue
        reads = dict(zip(loop.body.parameters, (_place(x, loop) for x in loop.reads), strict=True))
        for node in loop.body.nodes:
            words = (
                node.settings if node.op is CONSTANT else [node.op.name, *(f"v{x.number}" for x in node.args)]
            )
            yield f"  v{node.number} = {reads.get(node) or ' '.join(map(str, words))}"
        for (access, is_checked, reducer, axis), node in zip(loop.writes, loop.body.outputs, strict=True):
            over = f"{reducer.symbol} over i{axis} of " if reducer else ""
            over = f"{loop.running} along i{axis} of " if loop.running else over
            yield (
                f"  {_place(access, loop)} {'+=' if access.lookup else '='} {over}v{node.number}"
                + ", checked" * is_checked
            )
