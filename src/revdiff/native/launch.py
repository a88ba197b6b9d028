"""Runs plans on a GPU through CuPy, on the current device and stream, and never waits for them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import cupy
import numpy as np

from revdiff.chain.structure import Runner, Structure, arranged
from revdiff.native import gpu
from revdiff.native.ir import Module
from revdiff.native.jit import assembly
from revdiff.native.kernel import Word
from revdiff.native.loops import NUMBER, Access, Loop, Plan, Role, TooLargeError
from revdiff.native.processor import Processor
from revdiff.native.target import GPU
from revdiff.native.tiling import Tiled

_MOST_PARAMETER_WORDS = 512


class _Kernel(NamedTuple):
    function: Any
    words: Sequence[Word]
    buffers: Sequence[Callable[[Tiled], Access]]


class Gpu(Processor[_Kernel]):
    """The device that is current when it is made."""

    grain = gpu.GRAIN
    arrays = cupy
    can_raise = False

    def compile(self, loops: Sequence[Loop]) -> list[_Kernel]:
        module = Module(GPU)
        writers = [gpu.GpuKernel(module, f"loop{count}", loop) for count, loop in enumerate(loops)]
        if any(len(writer.words) + len(writer.buffers) > _MOST_PARAMETER_WORDS for writer in writers):
            raise TooLargeError
        code = cupy.cuda.function.Module()
        code.load(assembly(module).encode())
        return [_Kernel(code.get_function(w.function.name), w.words, w.buffers) for w in writers]

    def launcher(
        self, plan: Plan, steps: list[tuple[Tiled, _Kernel]], structure: Structure, redo: Runner | None
    ) -> Runner:
        assert redo is None  # Looking for a NaN would mean waiting for the device.
        return _Launcher(plan, steps, structure)


def _by_value(words: list[int]) -> Any:
    return np.array([(words,)], dtype=[("words", np.int64, (len(words),))])


class _Launcher:
    def __init__(self, plan: Plan, steps: list[tuple[Tiled, _Kernel]], structure: Structure) -> None:
        self._structure, self._outputs = structure, plan.outputs
        self._device = cupy.cuda.runtime.getDevice()
        self._expected: list[Any] = []
        self._makers: list[tuple[Any, Any]] = []
        for role, (shape, strides, element), contents in plan.buffers:
            if role is not Role.ARGUMENT:
                self._makers.append((shape, None if contents is None else cupy.asarray(contents)))
            elif element == NUMBER:
                self._expected.append(None)
            else:
                dtype = np.dtype(element)
                self._expected.append(
                    (shape, tuple(stride * dtype.itemsize for stride in strides), dtype, self._device)
                )
        if any(constant is not None for _, constant in self._makers):
            cupy.cuda.get_current_stream().synchronize()  # A later call may be on another stream.
        self._launches = [
            (
                kernel.function,
                (-(-tiled.tiles * gpu.WARP // gpu.BLOCK),),
                (gpu.BLOCK if tiled.loop.extents else 1,),
                _by_value([word(tiled) for word in kernel.words]),
                [access(tiled).buffer or 0 for access in kernel.buffers],
            )
            for tiled, kernel in steps
        ]

    def __call__(self, *arguments: Any) -> Any:
        if len(arguments) != len(self._expected) or cupy.cuda.runtime.getDevice() != self._device:
            return None
        for x, expected in zip(arguments, self._expected, strict=True):
            if expected is None:
                if type(x) is not float:
                    return None
            elif type(x) is not cupy.ndarray or (
                (x.shape, x.strides, x.dtype, x.data.device_id) != expected and not _is_alike(x, *expected)
            ):
                return None
        buffers = [
            *arguments,
            *[cupy.ndarray(shape) if constant is None else constant for shape, constant in self._makers],
        ]
        for function, grid, block, table, bases in self._launches:
            function(grid, block, (table, *[buffers[base] for base in bases]))
        return arranged(
            self._structure, {position: buffers[base] for position, base in self._outputs.items()}
        )


def _is_alike(x: Any, shape: tuple[int, ...], strides: tuple[int, ...], dtype: Any, device: int) -> bool:
    """The stride of an axis means nothing unless there are two elements to step between."""
    if (x.shape, x.dtype, x.data.device_id) != (shape, dtype, device):
        return False
    return not x.size or all(
        a == b or length == 1 for a, b, length in zip(x.strides, strides, shape, strict=True)
    )
