"""One traced call of a Python function."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from numbers import Integral
from typing import Any

import numpy as np

from revdiff.chain.op import PARAMETER, Value
from revdiff.chain.shapes import Shape, shape_of
from revdiff.errors import ArgumentError, TracingError
from revdiff.tracing.chains import CompiledChain
from revdiff.tracing.containers import flatten, rebuild
from revdiff.tracing.recorder import IDENTITY, operand
from revdiff.tracing.records import Handle, Record, Trace
from revdiff.tracing.traced import Traced, TracedList

# Which arguments to differentiate in: one position, or several.
Argnum = int | Sequence[int]


def _identity(x: Any, trace: Trace) -> Record:
    """A record of the input's own. Nested calls on one value would else confuse their perturbations."""
    x = operand(x, "the argument")
    if isinstance(x, Handle):
        outer = x.record
        return Record(IDENTITY, (outer,), (), outer.value, outer.shape, outer.trace)
    return Record(PARAMETER, (), (), x if type(x) is float else x.copy("K"), shape_of(x), trace)


def _run(trace: Trace, function: Callable[[], Any], is_leaf: Any) -> tuple[Any, list[Value]]:
    """The layout of the function's result, and its leaves as records or constants. It closes the trace."""
    try:
        leaves: list[Any] = []
        result = function()
        if result is None:
            raise ArgumentError("the function returned None; it must return a number or an array")
        layout = flatten(result, leaves, is_leaf)
        operands = [operand(leaf, "the result") for leaf in leaves]
        return layout, [x.record if isinstance(x, Handle) else x for x in operands]
    except ValueError as error:
        # For `plain[i] = x`, NumPy puts "setting an array element with a sequence" over the real reason.
        if isinstance(error.__cause__, TracingError):
            raise error.__cause__.with_traceback(error.__traceback__) from None
        raise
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
        self, function: Callable[..., Any], argnum: Argnum, args: Sequence[Any], keywords: Mapping[str, Any]
    ) -> None:
        positions = positions_of(argnum, len(args))
        is_bare = isinstance(argnum, int)
        leaves: list[Any] = []
        self.layout = flatten(args[positions[0]] if is_bare else tuple(args[i] for i in positions), leaves)
        self.trace = trace = Trace(Traced)
        self.inputs = [_identity(leaf, trace) for leaf in leaves]
        traced = rebuild(
            self.layout, iter([record.trace.handle(record) for record in self.inputs]), TracedList
        )
        args = list(args)
        for position, arg in zip(positions, [traced] if is_bare else traced, strict=True):
            args[position] = arg
        self.result_layout, self.outputs = _run(trace, lambda: function(*args, **keywords), None)

    def result(self) -> Any:
        """What the function returned, traced only by the traces around this one."""
        return rebuild(self.result_layout, map(_unwrapped, self.outputs))


def _unwrapped(output: Value) -> Value:
    if isinstance(output, Record):
        if output.trace.is_open:
            return output.trace.handle(output)
        output = output.value
    return output.copy() if isinstance(output, np.ndarray) else output


def chain_of(function: Callable[..., Any], shapes: Sequence[Shape]) -> CompiledChain:
    """What the function does to any arguments of these shapes. A list or tuple that it returns is stacked."""
    trace = Trace(Traced)
    inputs = [Record(PARAMETER, (), (), None, shape, trace) for shape in shapes]
    with np.errstate(all="ignore"):
        _, outputs = _run(trace, lambda: function(*map(Traced, inputs)), lambda x: True)
    chain = CompiledChain(inputs, outputs, trace.start)
    if len(chain.parameters) > len(inputs):
        raise TracingError(
            "a compiled function uses a Variable or a traced value that is not one of its arguments, "
            "and would miss its changes; pass it as an argument"
        )
    chain.outputs = [chain.root(*chain.outputs)]
    return chain
