"""Chooses what runs a request: the interpreter or native code, with masks or without."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any

import numpy as np

from revdiff.calculus.derivatives import element_keys
from revdiff.chain.nodes import Chain, outputs_of
from revdiff.chain.op import Value
from revdiff.chain.shapes import shape_of
from revdiff.chain.structure import Runner, Structure, arranged, positions_in
from revdiff.engine.requests import Request
from revdiff.interpret.run import all_finite, interpreter

# Takes a chain, its structure, and what to call instead if an output is not finite.
Backend = Callable[[Chain, Structure, Runner | None], Runner]

# Masks that add no more than this to a scalar chain are always kept.
_CHEAP_MASKS = 1.25


def interpreted(chain: Chain, structure: Structure, redo: Runner | None) -> Runner:
    wanted = set(positions_in(structure))

    def run(*inputs: Value) -> Any:
        with interpreter(chain) as m:
            outputs = outputs_of(chain, m, inputs)
        if redo and not all_finite(outputs):
            return redo(*inputs)
        fresh = [(x.copy() if shape_of(x) else float(x)) if i in wanted else x for i, x in enumerate(outputs)]
        return arranged(structure, fresh)

    return run


def fast_then_careful(chain_of: Callable[[bool], Chain], structure: Structure, backend: Backend) -> Runner:
    """Runs `chain_of(careful=False)`, and the careful chain only after a result that is not finite."""
    fast = chain_of(False)
    careful = cache(partial(chain_of, True))
    if (
        fast.is_scalar
        and len(fast.nodes) < 1000
        and len(careful().nodes) <= _CHEAP_MASKS * len(fast.nodes) + 2 * len(fast.outputs)
    ):
        return backend(careful(), structure, None)
    second = cache(lambda: backend(careful(), structure, None))
    return backend(fast, structure, lambda *inputs: second()(*inputs))


def runner_for(request: Request, backend: Backend) -> Runner:
    if not request.is_piecemeal:
        return fast_then_careful(request.chain, request.structure, backend)
    outputs = [node.shape for node in request.subject(careful=False).outputs]
    varied = [node.shape for node in request.varied]
    count = len(outputs) + len(outputs if request.mode == "forward" else varied)
    sweep = fast_then_careful(request.chain, tuple(range(count)), backend)
    return partial(_sweep_by_sweep, sweep, outputs, varied, request.mode == "forward", request.structure)


def _sweep_by_sweep(
    sweep: Runner,
    outputs: Sequence[tuple[int, ...]],
    varied: Sequence[tuple[int, ...]],
    is_forward: bool,
    structure: Structure,
    *inputs: Value,
) -> Any:
    """Fills a Jacobian a column or a row at a time."""
    blocks = [[np.empty(output + parameter) for parameter in varied] for output in outputs]
    seeded = varied if is_forward else outputs
    vectors: list[Value] = [np.zeros(shape) if shape else 0.0 for shape in seeded]
    for position, shape in enumerate(seeded):
        zero = vectors[position]
        for key in element_keys(shape):
            vectors[position] = np.zeros(shape) if shape else 1.0
            if shape:
                vectors[position][key] = 1.0
            swept = sweep(*inputs, *vectors)
            for other, derivative in enumerate(swept[len(outputs) :]):
                if is_forward:
                    blocks[other][position][(..., *key)] = derivative
                else:
                    blocks[position][other][key] = derivative
        vectors[position] = zero
    flat = [block if block.ndim else float(block) for row in blocks for block in row]
    return arranged(structure, [*swept[: len(outputs)], *flat])
