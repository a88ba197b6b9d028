"""The native back end's two doors: a chain on arrays, and a chain on scalars at many points."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache, partial
from math import prod
from typing import Any

from revdiff.chain.nodes import Chain, outputs_of
from revdiff.chain.scan import all_nodes
from revdiff.chain.shapes import Shape, element_keys
from revdiff.chain.structure import Runner, Structure
from revdiff.errors import LimitError
from revdiff.native.plan.basics import NativeChain, is_library_call
from revdiff.native.plan.columns import in_columns
from revdiff.native.plan.indexing import Coordinate, access_at, broadcast_index, own_index
from revdiff.native.plan.loops import Layout, Loop, Plan, Role, TooLargeError, Write
from revdiff.native.plan.storage import squeezed
from revdiff.native.runtime.processor import MOST_WORK, Processor
from revdiff.native.runtime.staging import lowered_runner
from revdiff.numerics.solving import solved
from revdiff.transforms.hoist import hoisted
from revdiff.transforms.merge import merged

_FEW_POINTS = 4096
_CHECKED = ("take", "put", "position", "whole", "cross_entropy")


def _lowered(
    chain: Chain,
    strict: bool = False,
    is_watched: bool = False,
    can_repeat: bool = True,
    is_masked: bool = False,
) -> Chain:
    """A comparison would hide the NaN of a bad index, so indices may be extra outputs, to be checked."""
    if len(chain.nodes) > MOST_WORK and not can_repeat:
        raise TooLargeError
    m = NativeChain(strict, can_repeat, is_watched and not is_masked)
    outputs = outputs_of(chain, m, m.parameters_like(chain))
    watched = dict.fromkeys(m.node_for(x) for x in m.watched if is_watched and x not in outputs)
    return in_columns(m.finish([*outputs, *watched]))


def array_runner(
    processor: Processor[Any],
    layouts: Sequence[Layout],
    chain: Chain,
    structure: Structure,
    redo: Runner | None,
) -> Runner:
    """A function of arguments with these layouts, which gives None for any others.

    If there is a `redo`, it gives what that gives whenever some output is not finite or an index is bad.
    Without one, a bad index calls for a program that leaves indices to NumPy, which raises.
    """
    chain = solved(merged(hoisted(chain)), is_hasty=redo is not None)
    lowered = partial(_lowered, chain, can_repeat=processor.can_repeat)
    if redo is None and processor.can_raise and any(x.op.name in _CHECKED for x in all_nodes(chain)):
        strict = cache(lambda: lowered_runner(processor, layouts, lowered(strict=True), structure, None))
        return lowered_runner(
            processor,
            layouts,
            lowered(is_watched=True, is_masked=True),
            structure,
            lambda *args: strict()(*args),
        )
    return lowered_runner(processor, layouts, lowered(is_watched=redo is not None), structure, redo)


def map_runner(
    processor: Processor[Any],
    layouts: Sequence[Layout],
    rows: int,
    points: Shape,
    each: Shape,
    bodies: dict[int, tuple[Chain, Chain]],
    chain: Chain,
    structure: Structure,
    redo: Runner | None,
) -> Runner:
    """Like `array_runner`, for one loop of a chain on scalars over the points. `bodies` keeps it lowered.

    The body's outputs are the elements of results that have the shape `each` at a point. If there is one
    layout more than the body has parameters, it is of an array that takes the results as its rows.
    """
    if id(chain) not in bodies:
        bodies[id(chain)] = chain, _lowered(chain, can_repeat=processor.can_repeat)
    _, body = bodies[id(chain)]
    if any(map(is_library_call, body.nodes)):
        raise LimitError("map cannot run a primitive whose code cannot be traced; use revdiff.vmap")
    plan, index, extents = Plan(), own_index(points), squeezed(points)
    arguments = [plan.add_argument(layout) for layout in layouts]
    count = len(body.parameters)
    reads = [
        access_at(argument, broadcast_index(index, layout.shape), len(extents))
        for argument, layout in zip(arguments[:count], layouts, strict=False)
    ]
    writes = []
    for row in range(rows):
        if arguments[count:]:
            memory, first = arguments[count], [Coordinate(row)]
        else:
            memory, first = plan.add_buffer(Role.RESULT, points + each), []
            plan.outputs[row] = len(plan.buffers) - 1
        for key in element_keys(each):
            place = (*first, *index, *map(Coordinate, key))
            writes.append(Write(access_at(memory, place, len(extents)), redo is not None))
    plan.tasks = (
        [Loop(extents, body, reads, writes, prod(points) <= _FEW_POINTS)] if prod(points + each) else []
    )
    return processor.runner(plan, structure, redo)
