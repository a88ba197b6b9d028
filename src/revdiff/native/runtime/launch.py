"""Runs plans on a GPU through CuPy, on the current device and stream, and never waits for them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from math import prod
from typing import Any, NamedTuple

import cupy
import numpy as np

from revdiff.chain.structure import Runner, Structure, arranged
from revdiff.native.codegen import gpu
from revdiff.native.codegen.kernel import Word
from revdiff.native.ir.builder import Module
from revdiff.native.ir.target import GPU
from revdiff.native.plan.loops import NUMBER, Access, Loop, Plan, Role, TooLargeError
from revdiff.native.plan.tiling import Tiled
from revdiff.native.runtime.jit import assembly
from revdiff.native.runtime.processor import Processor

_MOST_PARAMETER_WORDS = 512
_ALIGNMENT = 256
_FLOAT64 = np.dtype(np.float64)


class _Kernel(NamedTuple):
    function: Any
    words: Sequence[Word]
    buffers: Sequence[Callable[[Tiled], Access]]


class Gpu(Processor[_Kernel]):
    """The device that is current when it is made."""

    grain = gpu.GRAIN
    arrays = cupy
    can_raise = can_repeat = False

    def compile(self, loops: Sequence[Loop]) -> list[_Kernel]:
        module = Module(GPU)
        writers = [gpu.GpuKernel(module, f"loop{count}", loop) for count, loop in enumerate(loops)]
        if any(len(writer.words) + len(writer.buffers) > _MOST_PARAMETER_WORDS for writer in writers):
            raise TooLargeError
        code = cupy.cuda.function.Module()
        code.load(assembly(module).encode())
        return [_Kernel(code.get_function(w.function.name), w.words, w.buffers) for w in writers]

    def launcher(
        self, plan: Plan, launches: list[tuple[Tiled, _Kernel]], structure: Structure, redo: Runner | None
    ) -> Runner:
        assert redo is None  # Looking for a NaN would mean waiting for the device.
        return _Launcher(plan, launches, structure)


def _by_value(words: list[int]) -> Any:
    return np.array([(words,)], dtype=[("words", np.int64, (len(words),))])


class _Launcher:
    def __init__(self, plan: Plan, launches: list[tuple[Tiled, _Kernel]], structure: Structure) -> None:
        self._structure = structure
        self._device = cupy.cuda.runtime.getDevice()
        self._expected: list[Any] = []
        self._constants: list[Any] = []
        # A run takes two blocks of memory, for scratch and for results. Each of the plan's own buffers
        # lies at an offset in one of those, or (a constant) at a fixed address.
        sizes = dict.fromkeys((Role.SCRATCH, Role.RESULT), 0)
        self._places: list[tuple[int, int]] = []
        for role, (shape, strides, element), contents in plan.buffers:
            if element == NUMBER:
                self._expected.append(None)
            elif role is Role.ARGUMENT:
                dtype = np.dtype(element)
                self._expected.append(
                    (shape, tuple(stride * dtype.itemsize for stride in strides), dtype, self._device)
                )
            elif role is Role.CONSTANT:
                self._constants.append(cupy.asarray(contents))
                self._places.append((2, self._constants[-1].data.ptr))
            else:
                self._places.append((role is Role.RESULT, sizes[role]))
                sizes[role] += -(-8 * prod(shape) // _ALIGNMENT) * _ALIGNMENT
        if self._constants:
            cupy.cuda.get_current_stream().synchronize()  # A later call may be on another stream.
        self._scratch_size, self._results_size = sizes.values()
        self._results = [
            (position, plan.buffers[base].layout.shape, self._places[base - len(self._expected)][1])
            for position, base in plan.outputs.items()
        ]
        self._launches = [
            (
                kernel.function,
                (-(-tiled.tiles * gpu.WARP // gpu.BLOCK),),
                (gpu.BLOCK if tiled.loop.extents else 1,),
                _by_value([word(tiled) for word in kernel.words]),
                [access(tiled).buffer or 0 for access in kernel.buffers],
            )
            for tiled, kernel in launches
        ]

    def _addresses(self, arguments: Sequence[Any]) -> list[float] | None:
        """Each array's address, and each float itself; None if they are not as this plan expects."""
        if len(arguments) != len(self._expected) or cupy.cuda.runtime.getDevice() != self._device:
            return None
        addresses = []
        for x, expected in zip(arguments, self._expected, strict=True):
            wanted: Any = float if expected is None else cupy.ndarray
            if type(x) is not wanted:
                return None
            if (
                expected
                and (x.shape, x.strides, x.dtype, x.data.device_id) != expected
                and not _is_alike(x, *expected)
            ):
                return None
            addresses.append(x.data.ptr if expected else x)
        return addresses

    def __call__(self, *arguments: Any) -> Any:
        addresses = self._addresses(arguments)
        if addresses is None:
            return None
        scratch, results = cupy.cuda.alloc(self._scratch_size), cupy.cuda.alloc(self._results_size)
        starts = scratch.ptr, results.ptr, 0
        addresses += [starts[block] + offset for block, offset in self._places]
        for function, grid, block, table, bases in self._launches:
            function(grid, block, (table, *[addresses[base] for base in bases]))
        # The device is already at work while the results get their Python objects.
        arrays = {
            position: cupy.ndarray(shape, _FLOAT64, results + offset)
            for position, shape, offset in self._results
        }
        return arranged(self._structure, arrays)


def _is_alike(x: Any, shape: tuple[int, ...], strides: tuple[int, ...], dtype: Any, device: int) -> bool:
    """The stride of an axis means nothing unless there are two elements to step between."""
    if (x.shape, x.dtype, x.data.device_id) != (shape, dtype, device):
        return False
    return not x.size or all(
        a == b or length == 1 for a, b, length in zip(x.strides, strides, shape, strict=True)
    )
