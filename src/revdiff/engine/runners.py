"""Chooses what runs a chain: native code or the interpreter, with masks or without."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from revdiff.calculus.derivatives import element_keys
from revdiff.chain.nodes import Chain, outputs_of
from revdiff.chain.op import Value
from revdiff.chain.shapes import Shape, shape_of
from revdiff.chain.structure import Runner, Structure, arranged, positions_in
from revdiff.engine.devices import current_device
from revdiff.engine.requests import Request
from revdiff.errors import LimitError
from revdiff.interpret.run import all_finite, interpreter
from revdiff.native.loops import Layout, TooLargeError, dense_strides, layout_of

if TYPE_CHECKING:
    from revdiff.native.processor import Processor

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
                from revdiff.native.launch import Gpu

                self._processors[device] = Gpu()
            else:
                from revdiff.native.processor import Cpu

                self._processors[device] = Cpu()
        return self._processors[device]


def fast_then_careful(
    chain_of: Callable[[bool], Chain],
    structure: Structure,
    native: Backend | None,
    interpreted: Backend,
    on_gpu: bool,
    is_short: bool,
) -> tuple[Runner, bool]:
    """Runs `chain_of(careful=False)`, and the careful chain only after a result that is not finite.

    It also says whether the runner is native. It is if it can be, and LLVM would not take too long.
    """

    def make(chain: Chain, redo: Runner | None) -> tuple[Runner, bool]:
        try:
            if native:
                return native(chain, structure, redo), True
        except TooLargeError:
            if on_gpu:
                raise LimitError(
                    "this formula is too large for a GPU kernel; run it on NumPy arrays"
                ) from None
        return interpreted(chain, structure, redo), False

    if on_gpu:
        return make(chain_of(True), None)
    if is_short:
        careful = chain_of(True)
        masks = sum(node.op.gives_mask for node in careful.nodes)
        if masks <= 1 + _CHEAP_MASKS * len(careful.nodes):
            return make(careful, None)
    second = cache(lambda: make(chain_of(True), None)[0])
    return make(chain_of(False), lambda *inputs: second()(*inputs))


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


def runner_for(
    request: Request, inputs: Sequence[Value], processor: Processor[Any] | None, on_gpu: bool
) -> tuple[Runner, bool]:
    layouts, structure, native = list(map(layout_of, inputs)), request.structure, None
    if request.is_piecemeal:
        outputs = [node.shape for node in request.subject(careful=False).outputs]
        varied = [node.shape for node in request.varied]
        seeded, others = (varied, outputs) if request.mode == "forward" else (outputs, varied)
        layouts += [Layout(shape, dense_strides(shape)) if shape else layout_of(0.0) for shape in seeded]
        structure = tuple(range(len(outputs) + len(others)))
    if processor:
        from revdiff.native.program import array_program

        native = partial(array_program, processor, layouts)
    runner, is_native = fast_then_careful(
        request.chain, structure, native, _interpreted, on_gpu, request.is_short
    )
    if not request.is_piecemeal:
        return runner, is_native
    arrays = processor.arrays if processor else np
    return partial(
        _sweep_by_sweep, arrays, runner, outputs, varied, request.mode == "forward", request.structure
    ), False


def _sweep_by_sweep(
    arrays: Any,
    sweep: Runner,
    outputs: Sequence[Shape],
    varied: Sequence[Shape],
    is_forward: bool,
    structure: Structure,
    *inputs: Value,
) -> Any:
    """Fills a Jacobian a column or a row at a time."""
    blocks = [[arrays.empty(output + parameter) for parameter in varied] for output in outputs]
    seeded = varied if is_forward else outputs
    vectors: list[Value] = [arrays.zeros(shape) if shape else 0.0 for shape in seeded]
    for position, shape in enumerate(seeded):
        zero = vectors[position]
        for key in element_keys(shape):
            vectors[position] = arrays.zeros(shape) if shape else 1.0
            if shape:
                vectors[position][key] = 1.0
            swept = sweep(*inputs, *vectors)
            for other, derivative in enumerate(swept[len(outputs) :]):
                if is_forward:
                    blocks[other][position][(..., *key)] = derivative
                else:
                    blocks[position][other][key] = derivative
        vectors[position] = zero
    flat = [block if block.ndim or arrays is not np else float(block) for row in blocks for block in row]
    return arranged(structure, [*swept[: len(outputs)], *flat])
