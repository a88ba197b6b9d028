"""Chooses what runs a chain: native code or the interpreter, with masks or without."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from revdiff.api.devices import current_device
from revdiff.api.requests import Request
from revdiff.calculus.programs import Program, last_differentiated, named, one_sweep
from revdiff.chain.nodes import Chain, outputs_of
from revdiff.chain.op import Value
from revdiff.chain.shapes import Shape, element_keys, shape_of
from revdiff.chain.structure import Runner, Structure, arranged, positions_in
from revdiff.errors import LimitError
from revdiff.interpret.run import all_finite, interpreter
from revdiff.native.plan.loops import TooLargeError, layout_of

if TYPE_CHECKING:
    from revdiff.native.runtime.processor import Processor

# Takes a chain, its structure, and what to call instead if an output is not finite.
Backend: TypeAlias = Callable[[Chain, Structure, Runner | None], Runner]

# In a short chain on scalars, masks are always kept if they are at most this share of it.
_CHEAP_MASKS = 0.1


class Processors:
    """A compiled function's machine code, for each device. Without `native` there is none for the CPU."""

    def __init__(self, native: bool) -> None:
        self._native = native
        self._processors: dict[int | None, Processor[Any]] = {}

    def get(self, on_gpu: bool) -> Processor[Any] | None:
        if not (self._native or on_gpu):
            return None
        device = current_device() if on_gpu else None
        if device not in self._processors:
            if on_gpu:
                from revdiff.native.runtime.launch import Gpu

                self._processors[device] = Gpu()
            else:
                from revdiff.native.runtime.processor import Cpu

                self._processors[device] = Cpu()
        return self._processors[device]


def unmasked_first(
    program: Callable[[bool], Program],
    native: Backend | None,
    interpreted: Backend,
    on_gpu: bool,
    is_short: bool,
) -> tuple[Runner, bool]:
    """Runs `program(masked=False)`, and the masked one only after a result that is not finite.

    It also says whether the runner is native. It is if it can be, and LLVM would not take too long.
    """

    def make(chosen: Program, redo: Runner | None) -> tuple[Runner, bool]:
        try:
            if native:
                return native(*chosen, redo), True
        except TooLargeError:
            if on_gpu:
                raise LimitError(
                    "this formula is too large for a GPU kernel; run it on NumPy arrays"
                ) from None
        return interpreted(*chosen, redo), False

    if on_gpu:
        return make(program(True), None)
    if is_short:
        masked = program(True)
        masks = sum(node.op.gives_mask for node in masked.chain.nodes)
        if masks <= 1 + _CHEAP_MASKS * len(masked.chain.nodes):
            return make(masked, None)
    second = cache(lambda: make(program(True), None)[0])
    return make(program(False), lambda *inputs: second()(*inputs))


def _interpreted(chain: Chain, structure: Structure, redo: Runner | None) -> Runner:
    wanted = set(positions_in(structure))

    def run(*inputs: Value) -> Any:
        with interpreter(chain) as m:
            outputs = outputs_of(
                chain, m, [np.asarray(x, np.float64) if shape_of(x) else float(x) for x in inputs]
            )
        if redo and not all_finite(outputs):
            return redo(*inputs)
        fresh = [(x.copy() if shape_of(x) else float(x)) if i in wanted else x for i, x in enumerate(outputs)]
        return arranged(structure, fresh)

    return run


def runner_of(
    program: Callable[[bool], Program],
    inputs: Sequence[Value],
    processor: Processor[Any] | None,
    on_gpu: bool = False,
    is_short: bool = False,
) -> tuple[Runner, bool]:
    native = None
    if processor:
        from revdiff.native.program import array_runner

        native = partial(array_runner, processor, list(map(layout_of, inputs)))
    return unmasked_first(program, native, _interpreted, on_gpu, is_short)


def runner_for(
    request: Request, inputs: Sequence[Value], processor: Processor[Any] | None, on_gpu: bool
) -> tuple[Runner, bool]:
    if not request.is_piecemeal:
        return runner_of(request.program, inputs, processor, on_gpu, request.is_short)
    swept = cache(partial(last_differentiated, request.written, request.wrt, request.method))
    outputs, varied = ([node.shape for node in nodes] for nodes in (swept(False).outputs, request.varied))
    seeds = [
        np.empty(shape) if shape else 0.0 for shape in (varied if request.mode == "forward" else outputs)
    ]
    sweep, _ = runner_of(
        lambda masked: one_sweep(swept(masked), request.wrt, request.mode, masked),
        [*inputs, *seeds],
        processor,
        on_gpu,
        request.is_short,
    )
    return partial(
        _sweep_by_sweep, processor.arrays if processor else np, sweep, request, outputs, varied
    ), False


def _sweep_by_sweep(
    arrays: Any,
    sweep: Runner,
    request: Request,
    outputs: Sequence[Shape],
    varied: Sequence[Shape],
    *inputs: Value,
) -> Any:
    """Fills a Jacobian a column or a row at a time."""
    blocks = [[arrays.empty(output + parameter) for parameter in varied] for output in outputs]
    seeded = varied if request.mode == "forward" else outputs
    zeros: list[Value] = [arrays.zeros(shape) if shape else 0.0 for shape in seeded]
    for position, shape in enumerate(seeded):
        for key in element_keys(shape):
            (unit := arrays.zeros(shape))[key] = 1.0
            values, parts = sweep(*inputs, *zeros[:position], unit if shape else 1.0, *zeros[position + 1 :])
            for other, part in enumerate(parts):
                if request.mode == "forward":
                    blocks[other][position][(..., *key)] = part
                else:
                    blocks[position][other][key] = part
    rows = [[block if block.ndim or arrays is not np else float(block) for block in row] for row in blocks]
    return named(values, rows).answer(request.method, request.is_bare)
