"""`map`: the value and partials at each of many points."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from revdiff.api.requests import Request
from revdiff.api.runners import unmasked_first
from revdiff.calculus.programs import Program
from revdiff.chain import ops
from revdiff.chain.nodes import Chain, outputs_of
from revdiff.chain.op import Value
from revdiff.chain.scan import all_nodes, has_equations
from revdiff.chain.shapes import Shape, broadcast_shapes, describe, element_keys, shape_of
from revdiff.chain.structure import Runner, Structure, arranged
from revdiff.errors import ArgumentError, ShapeError
from revdiff.interpret.run import all_finite, on_arrays
from revdiff.native.plan.loops import Layout, layout_of
from revdiff.numerics.solving import solved
from revdiff.transforms.unroll import unrolled

if TYPE_CHECKING:
    from revdiff.native.runtime.processor import Processor

# The interpreter holds every node's value, so it takes only so many points at a time.
_INTERPRETED_ELEMENTS = 8_000_000
_EACH_POINT = "in map each parameter is a scalar at each point"


class Mapper:
    """Makes the runners of `map`, from the request for the value and gradient at one point."""

    def __init__(self, request_at_point: Callable[[], Request]) -> None:
        try:
            request = request_at_point()
        except ShapeError as error:
            raise ShapeError(f"{error.message}; {_EACH_POINT}", error.span) from None
        for node in all_nodes(request.written):
            if node.op is ops.REDUCED_SCALAR:
                raise ShapeError(
                    f"{_EACH_POINT}, so this has nothing to reduce; for a sum over data use value_and_grad",
                    node.span,
                )
        self._written, self._count = request.written, len(request.written.parameters)
        self._is_short = request.is_short
        self._rows = 1 + len(request.wrt)
        self._each = request.written.outputs[0].shape
        self._program, self._body = cache(request.program), cache(self._on_scalars)
        self._lowered: dict[int, tuple[Chain, Chain]] = {}

    def _on_scalars(self, masked: bool) -> Program:
        chain, structure = self._program(masked)
        return Program(unrolled(solved(chain, is_hasty=not masked, may_sort=False)), structure)

    def checked_out(self, out: Any, inputs: Sequence[Value], processor: Processor[Any] | None) -> Any:
        arrays = processor.arrays if processor else np
        _check_out(
            out, (self._rows, *broadcast_shapes([shape_of(value) for value in inputs]), *self._each), arrays
        )
        check_apart(out, inputs)
        return out.view(np.ndarray).view(np.float64) if arrays is np else out

    def runner(
        self, arguments: Sequence[Value], processor: Processor[Any] | None, on_gpu: bool
    ) -> tuple[Runner, bool]:
        """If an `out` follows the inputs, the runner fills it and gives an empty tuple."""
        sizes = (
            self._rows,
            broadcast_shapes([shape_of(value) for value in arguments[: self._count]]),
            self._each,
        )
        in_lanes = cache(partial(self._in_lanes, list(map(layout_of, arguments)), sizes, processor, on_gpu))
        if has_equations(self._written) and not on_gpu:
            from revdiff.api.trajectories import along_solutions

            if shared := along_solutions(
                self._written, self._program, arguments, sizes[1], lambda: in_lanes()[0]
            ):
                return shared, False
        return in_lanes()

    def _in_lanes(
        self,
        layouts: Sequence[Layout],
        sizes: tuple[int, Shape, Shape],
        processor: Processor[Any] | None,
        on_gpu: bool,
    ) -> tuple[Runner, bool]:
        native = None
        if processor:
            from revdiff.native.program import map_runner

            native = partial(map_runner, processor, layouts, *sizes, self._lowered)

        def program(masked: bool) -> Program:
            body, structure = self._body(masked)
            return Program(body, () if layouts[self._count :] else structure)

        return unmasked_first(program, native, partial(_interpreted, *sizes), on_gpu, self._is_short)


def _check_out(out: Any, shape: Shape, arrays: Any) -> None:
    if not isinstance(out, arrays.ndarray) or isinstance(out, np.ma.MaskedArray) or out.dtype != np.float64:
        raise ArgumentError(f"out must be a {arrays.__name__} array of float64")
    if out.shape != shape:
        raise ShapeError(
            f"out needs a row for the value and one for each partial: {describe(shape)}, not {out.shape}"
        )
    if arrays is np and not (out.flags.writeable and out.flags.aligned):
        raise ArgumentError("out must be writable and aligned")
    if (
        any(stride == 0 and length > 1 for stride, length in zip(out.strides, shape, strict=True))
        and out.size
    ):
        raise ArgumentError("out must not be a broadcast array")


def check_apart(out: Any, inputs: Sequence[Any]) -> None:
    for value in inputs:
        if (
            hasattr(out, "strides")
            and isinstance(out, type(value))
            and np.may_share_memory(value, out)
            and np.shares_memory(value, out)
        ):
            raise ArgumentError("out shares memory with an argument, which it would overwrite")


def _interpreted(
    rows: int, points: Shape, each: Shape, body: Chain, structure: Structure, redo: Runner | None
) -> Runner:
    count = len(body.parameters)

    def run(*arguments: Value) -> Any:
        out: Any = arguments[count] if len(arguments) > count else np.empty((rows, *points, *each))
        columns = [out[(row, ..., *key)] for row in range(rows) for key in element_keys(each)]
        size = max(16, min(16_384, _INTERPRETED_ELEMENTS // len(body.nodes)))
        flat = [np.broadcast_to(value, points).flat for value in arguments[:count]]
        with on_arrays() as m:
            for start in range(0, columns[0].size if columns else 0, size):
                block = slice(start, start + size)
                results = outputs_of(body, m, [np.asarray(values[block], np.float64) for values in flat])
                if redo and not all_finite(results):
                    return redo(*arguments)
                for column, result in zip(columns, results, strict=True):
                    column.flat[block] = result
        return arranged(structure, list(out) if out.ndim > 1 else out.tolist())

    return run
