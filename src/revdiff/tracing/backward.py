"""The reverse sweep over records.

Nearly always the numbers are plain and come out finite. Then masks change nothing, and the records can be
walked as they stand, which saves building a chain for a single use. All other cases go through a chain.
"""

from __future__ import annotations

from collections.abc import Container, Iterable, Iterator, Sequence
from functools import reduce
from heapq import heappop, heappush

from revdiff.calculus.derivatives import masked_if_needed, pullback, results, vector_seeds
from revdiff.calculus.sweeps import hand_back
from revdiff.calculus.totals import Totals
from revdiff.chain.masks import sum_of_all
from revdiff.chain.op import Elementwise, JointOp, Value
from revdiff.tracing.chains import RecordedChain
from revdiff.tracing.kernels import KERNELS
from revdiff.tracing.recorder import SCALARS, TRACED
from revdiff.tracing.records import Handle, Record, Trace


def sweep_records(
    seeds: Sequence[tuple[Record, Value]], wanted: Container[Record] = ()
) -> Iterator[tuple[Record, Value]]:
    """From the newest, each record that the seeds depend on, with its adjoint; or only the `wanted`."""
    adjoints = Totals(KERNELS, False, [(record, (seed, True), ()) for record, seed in seeds])
    waiting = {-record.number: record for record, _ in seeds}
    newest_first = sorted(waiting)
    while newest_first:
        record = waiting.pop(heappop(newest_first))
        if (adjoint := adjoints.take(record)) is None:
            continue
        op, trace, moving = record.op, record.trace, []
        if record in wanted if wanted else not isinstance(op, JointOp):
            yield record, adjoint[0]
        operands: list[Value] = []
        for arg in record.args:
            if type(arg) is not float and isinstance(arg, Record):
                if arg.trace is trace and op.has_slope(position := len(operands)):
                    moving.append(position)
                    if (key := -arg.number) not in waiting:
                        waiting[key] = arg
                        heappush(newest_first, key)
                arg = arg.value
            operands.append(arg)
        if moving and record.slopes is not None:
            is_one_a_row = record.shape not in ((), record.args[0].shape)
            adjoints.add(
                record.args[0], (record.slopes * (adjoint[0][:, None] if is_one_a_row else adjoint[0]), True)
            )
        elif moving:
            operands.append(record.value)
            operands += record.settings
            algebra = SCALARS if not record.shape and isinstance(op, Elementwise) else KERNELS
            hand_back(algebra, record, operands, moving, None, adjoint, adjoints)


def is_nested(trace: Trace, outputs: Iterable[Value], vectors: Iterable[Value]) -> bool:
    """Whether a trace around this one has a part in it, and so will want the derivatives traced."""
    is_inner = any(isinstance(x, Record) and x.trace is not trace for x in outputs)
    return is_inner or any(isinstance(vector, Handle) for vector in vectors)


def adjoints_of(
    trace: Trace, inputs: Sequence[Record], outputs: Sequence[Value], vectors: Sequence[Value]
) -> list[Value]:
    """A vector-Jacobian product. An input that nothing reached may get a scalar 0."""
    is_traced = is_nested(trace, outputs, vectors)
    seeds = [(x, vector) for x, vector in zip(outputs, vectors, strict=True) if isinstance(x, Record)]

    def sweep(masked: bool) -> list[Value]:
        if masked:
            at = RecordedChain(inputs, outputs, trace.start).linearization(is_traced)
            return pullback(at, vector_seeds(at.chain.outputs, vectors))
        wanted = dict.fromkeys(inputs, 0.0)
        wanted.update(sweep_records(seeds, wanted))
        return list(wanted.values())

    if not is_traced:
        return masked_if_needed(sweep, [output.value for output, _ in seeds])
    if all(output.value is not None for output, _ in seeds):
        return sweep(True)
    # Only compiled code will see whether masks are needed, so it is given both.
    at = RecordedChain(inputs, outputs, trace.start).linearization(is_traced=True, masked=False)
    total = reduce(TRACED.add, [sum_of_all(TRACED, x) for x in results(at)])
    unmasked = pullback(at, vector_seeds(at.chain.outputs, vectors))
    return [TRACED.masked_form(*forms, total) for forms in zip(sweep(True), unmasked, strict=True)]
