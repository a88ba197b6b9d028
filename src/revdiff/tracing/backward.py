"""The reverse sweep over records.

Nearly always the numbers are plain and come out finite. Then masks change nothing, and the rules can be
applied to the records as they stand, which saves building a chain for a single use. All other cases go
through a chain, to the sweep in `calculus`.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from heapq import heappop, heappush

import numpy as np

from revdiff.calculus.derivatives import pullback, vector_seeds
from revdiff.chain.op import ArrayOp, Elementwise, Value
from revdiff.chain.shapes import Key
from revdiff.chain.steps import Place, Site, broadcasting
from revdiff.tracing.chains import RecordedChain
from revdiff.tracing.kernels import KERNELS
from revdiff.tracing.recorder import SCALARS
from revdiff.tracing.records import Handle, Record, Trace


def _known_shares(record: Record, adjoint: Value) -> list[tuple[Record, Value]]:
    arg = record.args[0]
    if not isinstance(arg, Record) or arg.trace is not record.trace:
        return []
    is_one_a_row = record.shape not in ((), arg.shape)
    return [(arg, record.slopes * (adjoint[:, None] if is_one_a_row else adjoint))]


def _elementwise_shares(record: Record, op: Elementwise, adjoint: Value) -> list[tuple[Record, Value]]:
    trace, shape = record.trace, record.shape
    m = KERNELS if shape else SCALARS
    operands: list[Value] = []
    positions = []
    for arg in record.args:
        if isinstance(arg, Record):
            if arg.trace is trace and op.has_slope(len(operands)):
                positions.append(len(operands))
            arg = arg.value
        operands.append(arg)
    operands += record.value, *record.settings
    chosen = op.chooses(m, *operands) if op.chooses else None
    shares = []
    for number, slope in enumerate(op.partials_at(m, operands, positions)):
        position = positions[number]
        arg = record.args[position]
        share = adjoint if type(slope) is float and slope == 1.0 else adjoint * slope
        if chosen:
            share = share * chosen[position]
        if arg.shape != shape:
            share = broadcasting(arg.shape, shape).back(m, share)
        shares.append((arg, share))
    return shares


def _array_shares(
    record: Record, op: ArrayOp, adjoint: Value, blocks: dict[Record, list[tuple[Key, Value]]]
) -> list[tuple[Record, Value]]:
    values = [arg.value if isinstance(arg, Record) else arg for arg in record.args]
    site = Site(KERNELS, values, record.value, record.settings, None)
    shares = []
    for position, arg in enumerate(record.args):
        if isinstance(arg, Record) and arg.trace is record.trace and op.has_slope(position):
            for path in op.paths(site, position):
                share = adjoint
                for step in reversed(path):
                    step = step.transposed()
                    if type(step) is Place:
                        blocks.setdefault(arg, []).append((step.key, share))
                        share = None
                    else:
                        share = step.carry(KERNELS, (share, True))
                shares.append((arg, share))
    return shares


def quick_sweep(seeds: Iterable[tuple[Record, Value]]) -> Iterator[tuple[Record, Value]]:
    """From the newest record to the oldest, each that the seeds depend on, with its adjoint."""
    adjoints: dict[Record, Value] = {}
    blocks: dict[Record, list[tuple[Key, Value]]] = {}  # Shares in part of an array, added up at the end.
    newest_first: list[tuple[int, Record]] = []
    shares = seeds
    while True:
        for record, share in shares:
            if record not in adjoints:
                adjoints[record] = share
                heappush(newest_first, (-record.number, record))
            elif share is not None:
                total = adjoints[record]
                adjoints[record] = share if total is None else total + share
        if not newest_first:
            return
        record = heappop(newest_first)[1]
        adjoint, op = adjoints.pop(record), record.op
        if record in blocks:
            keys, parts = zip(*blocks.pop(record), strict=True)
            whole = KERNELS.scatter(*parts, keys, record.shape)
            adjoint = whole if adjoint is None else whole + adjoint
        yield record, adjoint
        if record.slopes is not None:
            shares = _known_shares(record, adjoint)
        elif isinstance(op, Elementwise):
            shares = _elementwise_shares(record, op, adjoint)
        else:
            shares = _array_shares(record, op, adjoint, blocks) if isinstance(op, ArrayOp) else ()


def are_finite(values: Iterable[Value]) -> bool:
    """It errs towards no, for numbers whose squares overflow."""
    total = 0.0
    for value in values:
        total += (flat := value.ravel()).dot(flat) if type(value) is np.ndarray else value
    return math.isfinite(total)


def is_nested(trace: Trace, outputs: Iterable[Value]) -> bool:
    """Whether the outputs depend on a trace around this one, which will want their derivatives traced."""
    return any(isinstance(x, Record) and x.trace is not trace for x in outputs)


def adjoints_of(
    trace: Trace, inputs: Sequence[Record], outputs: Sequence[Value], vectors: Sequence[Value]
) -> list[Value]:
    """A vector-Jacobian product. An input that nothing reached may get a scalar 0."""
    is_traced = is_nested(trace, outputs) or any(isinstance(vector, Handle) for vector in vectors)
    if not is_traced:
        seeds = [(x, vector) for x, vector in zip(outputs, vectors, strict=True) if isinstance(x, Record)]
        wanted = dict.fromkeys(inputs, 0.0)
        for record, adjoint in quick_sweep(seeds):
            if record in wanted:
                wanted[record] = adjoint
        if are_finite([*wanted.values(), *[output.value for output, _ in seeds]]):
            return list(wanted.values())
    chain = RecordedChain(inputs, outputs, trace.start)
    at = chain.linearization(is_traced)
    return pullback(at, vector_seeds(at.chain.outputs, vectors))
