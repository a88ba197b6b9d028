"""One traced call of a Python function."""

from __future__ import annotations

import math
import re
import sys
import traceback
import warnings
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import reduce
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from revdiff.chain.nodes import Chain
from revdiff.chain.op import PARAMETER, Value
from revdiff.chain.shapes import Shape, shape_of
from revdiff.errors import ArgumentError, TracingError
from revdiff.tracing.chains import PortableChain
from revdiff.tracing.containers import flatten, rebuild
from revdiff.tracing.kinds import FLOAT, NUMPY, Kind, is_frame, kind_of
from revdiff.tracing.packing import Packing, packed, with_aux
from revdiff.tracing.reads import package_of
from revdiff.tracing.recorder import IDENTITY, TRACED, operand
from revdiff.tracing.records import Handle, Record, Trace
from revdiff.tracing.refusals import RefusalsStand
from revdiff.tracing.traced import TracedList, disguise, traced_value
from revdiff.transforms.lower import replayed

UserCode = Callable[..., Any]
# Which arguments to differentiate in: one position, or several.
Argnum = int | Sequence[int]
_OURS = ("revdiff", "numpy")
_ON_OBJECTS = r"dtype\('O'\)|ufunc .* not supported for the input types|loop of ufunc does not support"


def _input(leaf: Any, trace: Trace) -> Handle:
    """With a record of its own. Nested calls on one value would else confuse their perturbations."""
    x = operand(leaf, "the argument")
    if x is leaf and type(x) is np.ndarray and x.flags.c_contiguous:  # The usual case has no kind to keep.
        return trace.handle(Record(PARAMETER, (), (), x.copy(), x.shape, trace))
    if isinstance(x, Handle):
        outer, kind = x.record, x.kind
        record = Record(IDENTITY, (outer,), (), outer.value, outer.shape, outer.trace)
    else:
        kind = NUMPY if isinstance(leaf, Handle) else kind_of(leaf)
        record = Record(PARAMETER, (), (), x if type(x) is float else x.copy("K"), shape_of(x), trace)
        if not is_row_major(leaf):
            trace.scattered.add(record)
        if kind.is_given and record.shape and (np.asarray(x, kind.dtype) != np.asarray(leaf)).any():
            raise ArgumentError(
                "the argument has whole numbers too long for float64; subtract an offset first"
            )
    handle = record.trace.handle(record)
    # What is differentiated is float64, whatever its dtype.
    if kind.holder is not np.generic or not record.shape:
        handle.kind = kind if kind.dtype.kind == "f" or kind.holder is int else _as_floats(kind)
    disguise(handle)
    return handle


def _as_floats(kind: Kind) -> Kind:
    return {bool: FLOAT, np.generic: NUMPY}.get(kind.holder) or Kind(kind.holder, NUMPY.dtype, kind.labels)


def is_row_major(leaf: Any) -> bool:
    return leaf.flags.c_contiguous if issubclass(type(leaf), np.ndarray) else not is_frame(leaf)


def _checked(result: Any) -> Any:
    if result is None:
        raise ArgumentError("the function returned None; it must return a number or an array")
    return result


def _run(trace: Trace, function: Callable[[], Any]) -> tuple[Any, list[Value]]:
    """The nesting of the function's result, and its leaves as records or constants. It closes the trace."""
    try:
        leaves: list[Any] = []
        with RefusalsStand():
            nesting = flatten(_checked(function()), leaves)
        operands = [operand(leaf, "the result") for leaf in leaves]
        return nesting, [x.record if isinstance(x, Handle) else x for x in operands]
    except TypeError as error:
        if isinstance(error, TracingError) or not re.search(_ON_OBJECTS, str(error)):
            raise
        raise TracingError(
            "np.array([a, b]) of traced values holds objects, which NumPy refuses here; use np.stack([a, b])"
        ) from error
    finally:
        trace.is_open = False


def positions_of(argnum: Argnum, count: int) -> list[int]:
    positions = list(argnum) if isinstance(argnum, Iterable) else [argnum]
    for position in positions:
        if not isinstance(position, Integral) or not -count <= position < count:
            raise ArgumentError(f"argnum is {position!r}, but the call has {count} positional arguments")
    return [position % count for position in positions]


class Call:
    """Runs the function. `inputs` and `outputs` are the leaves of its traced arguments and of its result."""

    def __init__(
        self, function: UserCode, argnum: Argnum, args: Sequence[Any], keywords: Mapping[str, Any]
    ) -> None:
        positions = positions_of(argnum, len(args))
        is_bare = isinstance(argnum, int)
        leaves: list[Any] = []
        self.nesting = flatten(args[positions[0]] if is_bare else tuple(args[i] for i in positions), leaves)
        self.trace = trace = Trace(traced_value)
        handles = [_input(leaf, trace) for leaf in leaves]
        self.inputs = [handle.latest for handle in handles]
        traced = rebuild(self.nesting, iter(handles), TracedList)
        args = list(args)
        for position, arg in zip(positions, [traced] if is_bare else traced, strict=True):
            args[position] = arg
        self.result_nesting, self.outputs = _run(trace, lambda: function(*args, **keywords))

    def result(self) -> Any:
        """What the function returned, traced only by the traces around this one."""
        return rebuild(self.result_nesting, map(unwrapped, self.outputs))


def unwrapped(output: Value) -> Value:
    if isinstance(output, Record):
        if output.trace.is_open:
            return output.trace.handle(output)
        output = output.value
    return output.copy() if isinstance(output, np.ndarray) else output


def warn_if_constant(outputs: Sequence[Value], inputs: Sequence[Record], trace: Trace, name: str) -> None:
    """A derivative of 0 more often means that the argument got lost on the way."""
    pending = [x for x in outputs if isinstance(x, Record)]
    if pending and pending[0].trace is trace and not trace.has_constants:
        return
    seen, wanted = set(pending), set(inputs)
    while pending:
        if (record := pending.pop()) in wanted:
            return
        for arg in record.args:
            if isinstance(arg, Record) and arg not in seen:
                seen.add(arg)
                pending.append(arg)
    if inputs:
        warn_constant(name)


def warn_constant(name: str) -> None:
    frames = enumerate(traceback.walk_stack(sys._getframe()), start=1)
    level = next(
        (n for n, (frame, _) in frames if package_of(frame.f_globals.get("__name__")) not in _OURS), 1
    )
    warnings.warn(
        f"the result of {name} does not depend on its argument, so its derivative is 0", stacklevel=level
    )


class Transcript(NamedTuple):
    """What a function does to any arguments of some shapes and kinds.

    `misfits` counts the whole numbers that float64 does not mimic. If there are any, or if the result has a
    NaN and it `doubts_nan`, the plain function may give something else.
    """

    chain: Chain
    misfits: Chain | None
    doubts_nan: bool
    packing: Packing | None
    aux: tuple[Chain, Packing | None] | None


def traced_chain(
    function: Callable[..., Sequence[Any]], shapes: Sequence[Shape], trace: Trace | None = None
) -> PortableChain:
    """The function, which gives a list, on any arguments of these shapes."""
    trace = trace or Trace(traced_value)
    inputs = [Record(PARAMETER, (), (), None, shape, trace) for shape in shapes]
    with np.errstate(all="ignore"):
        _, outputs = _run(
            trace, lambda: [operand(x, "the result") for x in function(*map(traced_value, inputs))]
        )
    return PortableChain(inputs, outputs, trace.start)


def closed(chain: PortableChain) -> PortableChain:
    if chain.captures:
        raise TracingError(
            "a compiled function uses a Variable or a traced value that is not one of its arguments, "
            "and would miss its changes; pass it as an argument"
        )
    return chain


def transcript_of(
    function: UserCode,
    shapes: Sequence[Shape],
    kinds: Sequence[Kind] = (),
    scattered: Collection[int] = (),
    has_aux: bool = False,
) -> Transcript:
    """A list or tuple that it returns is stacked, if it can be. The arguments at `scattered` are not held
    row by row.
    """
    trace, packings = Trace(traced_value), list[Packing | None]()

    def run(*handles: Handle) -> list[Value]:
        trace.scattered.update(handles[position].latest for position in scattered)
        for handle, kind in zip(handles, kinds, strict=False):
            handle.kind = kind
        returned = _checked(function(*handles))
        returned, rest = with_aux(returned) if has_aux else (returned, 0.0)
        (result, packing), (aux, aux_packing) = (
            packed(returned, "the result"),
            packed(rest, "aux", not has_aux),
        )
        packings[:] = packing, aux_packing
        if trace.nans:
            result = TRACED.add(result, TRACED.select(TRACED.is_equal(sum(trace.nans), 0.0), -0.0, math.nan))
        return [result, aux, reduce(TRACED.add, trace.misfits or [0.0])]

    chain = closed(traced_chain(run, shapes, trace))
    aux = (replayed(chain, Chain(), slice(1, 2)), packings[1]) if has_aux else None
    misfits = replayed(chain, Chain(), slice(2, 3)) if trace.misfits else None
    return Transcript(
        chain.finish([chain.root(chain.outputs[0])]), misfits, bool(trace.nans), packings[0], aux
    )
