"""Writes the bytecode with which the native entry runs a plan."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import accumulate
from math import prod
from typing import Any, NamedTuple

import numpy as np

from revdiff.chain.shapes import Shape
from revdiff.chain.structure import Runner, Structure
from revdiff.native.codegen.kernel import Word
from revdiff.native.codegen.python_api import ALIGNED, WRITEABLE
from revdiff.native.plan.lifetimes import scratch_places
from revdiff.native.plan.loops import ELEMENTS, NUMBER, Access, Again, Buffer, Loop, Plan, Repeat, Role
from revdiff.native.plan.tiling import Tiled, starts_threads
from revdiff.native.runtime import recycling
from revdiff.native.runtime.cores import thread_limit
from revdiff.native.runtime.entry import ANY_STRIDE, Do, native_function
from revdiff.native.runtime.threads import run_loop_address

# Rough costs in nanoseconds. They decide only who does the work, and never the result.
_PER_INSTRUCTION, _PER_ACCESS, _PER_ROW = 0.015, 0.07, 5.0
_PER_LOOKUP, _PER_TERM, _PER_CALL = 0.3, 0.025, 200.0
_WITHOUT_LANES = 16
_WORTH_A_THREAD = 3_000
_WORTH_A_CONTESTED_THREAD = 200_000  # LAPACK's threads go on spinning between its calls.
_BETWEEN_SIGNALS = 30_000_000

_MOST_CARVED = 65_536  # Elements.


class Kernel(NamedTuple):
    address: int
    words: Sequence[Word]
    weight: int
    code: Any  # What keeps the address valid.


def _cost(loop: Loop, kernel: Kernel) -> float:
    each = kernel.weight * _PER_INSTRUCTION + (len(loop.reads) + len(loop.writes)) * _PER_ACCESS
    each += _PER_LOOKUP * sum(bool(access.lookup) for access in loop.accesses)
    if loop.panel:
        return prod(loop.extents) * _PER_TERM
    if loop.routine:
        return prod(loop.extents[:-2]) * _PER_CALL + prod(loop.extents) * max(loop.extents[-2:]) * _PER_TERM
    if loop.scan:
        return (loop.scan.length or 1) * each * _WITHOUT_LANES
    return prod(loop.extents) * each + prod(loop.extents[:-1]) * _PER_ROW


def _run(tiled: Tiled, kernel: Kernel, most_threads: int, worth: int) -> list[int]:
    cost, tiles = _cost(tiled.loop, kernel), tiled.tasks
    threads = max(1, min(most_threads, tiles, int(cost / worth)))
    batch = max(threads, int(tiles * threads * _BETWEEN_SIGNALS / max(cost, 1)))
    pool = run_loop_address() if cost > 2 * _WORTH_A_THREAD else 0
    table = [word(tiled) for word in kernel.words]
    return [Do.RUN, kernel.address, tiles, pool, threads, batch, len(table), *table]


class _Assembler:
    def __init__(
        self, plan: Plan, structure: Structure, written: set[int | None], scratch: tuple[dict[int, int], int]
    ) -> None:
        self.words: list[int] = []
        self.allocators: list[Any] = []
        self._plan = plan
        self._places: dict[int, int] = {}  # Of each buffer's array, or of its slot if it has no array.
        self.first_object = self.next_object = len(plan.buffers) + 1  # The last base is the scratch block's.
        self.frame_size = 2 * self.first_object + 1 + _tuples_in(structure)
        small = {
            base: buffer.layout.shape
            for base, buffer in enumerate(plan.buffers)
            if buffer.role is Role.RESULT
            and buffer.layout.shape
            and prod(buffer.layout.shape) <= _MOST_CARVED
        }
        if len(small) > 1:
            self._carve(small)
        starts, size = scratch
        for base, buffer in enumerate(plan.buffers):
            if base not in self._places and base not in starts:
                self._provide(base, buffer, base in written)
        if starts:
            block = len(plan.buffers)
            if size < recycling.SMALLEST:
                self.words += [Do.POINT_AT_SLOT, block, self._slot(block, size)]
            else:
                self._allocate(block, (size,))
            self.words += [word for base, x in starts.items() for word in (Do.POINT_INTO, base, block, 8 * x)]

    def _allocate(self, base: int, shape: Shape) -> int:
        allocator, place = recycling.allocator(shape), self._object()
        self.allocators.append((allocator, shape))
        self.words += [Do.ALLOCATE, base, place, id(allocator), id(shape)]
        return place

    def _carve(self, shapes: dict[int, Shape]) -> None:
        """Small results share one block, since an allocation for each would cost more than filling it."""
        offsets = list(accumulate((-(-prod(shape) // 8) * 8 for shape in shapes.values()), initial=0))
        block = self._allocate(min(shapes), (offsets[-1] + 8,))
        for (base, shape), offset in zip(shapes.items(), offsets, strict=False):
            self._places[base] = self._object()
            self.words += [Do.CARVE, base, self._places[base], block, offset, len(shape), *shape]

    def _slot(self, base: int, size: int) -> int:
        start = self.frame_size if size < 8 else -(-self.frame_size // 8) * 8
        self._places[base], self.frame_size = start, start + size
        return start

    def _object(self) -> int:
        self.next_object += 1
        return self.next_object - 1

    def _provide(self, base: int, buffer: Buffer, is_written: bool) -> None:
        role, (shape, strides, element), contents = buffer
        size = prod(shape)
        if element == NUMBER:
            self.words += [Do.TAKE_NUMBER, base, self._slot(base, 1)]
        elif role is Role.ARGUMENT:
            dtype = np.dtype(element)
            self.words += [Do.TAKE_ARRAY, base, id(dtype), ALIGNED | WRITEABLE * is_written, len(shape)]
            for length, stride in zip(shape, strides, strict=True):
                self.words += [length, stride * dtype.itemsize if length > 1 and size else ANY_STRIDE]
        elif role is Role.CURSOR:
            return
        elif role is Role.CONSTANT:
            self.words += [Do.POINT_AT, base, contents.ctypes.data]
        elif not shape:
            self.words += [Do.POINT_AT_SLOT, base, self._slot(base, size)]
        else:
            self._places[base] = self._allocate(base, shape)

    def add_launches(self, launches: Sequence[tuple[Tiled | Repeat | Again, Kernel]]) -> None:
        most_threads, open_repeats, cost = thread_limit(), [], 0.0
        has_rivals = any(isinstance(task, Tiled) and starts_threads(task.loop) for task, _ in launches)
        worth = _WORTH_A_CONTESTED_THREAD if has_rivals else _WORTH_A_THREAD
        for task, kernel in launches:
            if isinstance(task, Tiled):
                self.words += _run(task, kernel, most_threads, worth)
                cost += _cost(task.loop, kernel)
            elif isinstance(task, Repeat):
                for cursor, rows in task.cursors:
                    self.words += [Do.POINT_INTO, cursor, rows.buffer or 0, _bytes(rows, rows.offset)]
                counter, self.frame_size = self.frame_size, self.frame_size + 1
                self.words += [Do.REPEAT, counter, task.steps.buffer or 0, task.steps.offset, 0]
                open_repeats.append((counter, len(self.words), cost))
            else:
                (counter, start, before), (steps, cursors, swaps, is_while) = open_repeats.pop(), task.repeat
                moves = [word for base, rows in cursors for word in (base, _bytes(rows, rows.strides[0]))]
                self.words += [
                    Do.AGAIN,
                    len(cursors),
                    *moves,
                    len(swaps),
                    *(x for pair in swaps for x in pair),
                ]
                self.words += [int(cost - before + _PER_ROW), counter, start - len(self.words) - 4]
                self.words.append(steps.buffer or 0 if is_while else -1)
                self.words[start - 1] = len(self.words) - start

    def result(self, structure: Structure) -> int:
        """Adds the commands that make the result, and gives its place."""
        if isinstance(structure, tuple):
            items = [self.result(part) for part in structure]
            self.words += [Do.MAKE_TUPLE, place := self._object(), len(items), *items]
            return place
        base = self._plan.outputs[structure]
        if self._plan.buffers[base].layout.shape:
            return self._places[base]
        self.words += [Do.MAKE_FLOAT, place := self._object(), self._places[base]]
        return place


def _bytes(access: Access, elements: int) -> int:
    return elements * ELEMENTS[access.element][1]


def _tuples_in(structure: Structure) -> int:
    return 0 if isinstance(structure, int) else 1 + sum(map(_tuples_in, structure))


def assembled(
    plan: Plan, launches: Sequence[tuple[Any, Kernel]], structure: Structure, redo: Runner | None
) -> Runner:
    """The native function for a plan. It calls `redo` instead if a checked value is not finite."""
    written = {write.access.buffer for task in plan.tasks if isinstance(task, Loop) for write in task.writes}
    assembler = _Assembler(plan, structure, written, scratch_places(plan, [task for task, _ in launches]))
    assembler.add_launches(launches)
    if redo:
        assembler.words += [Do.REDO_IF_NON_FINITE, id(redo)]
    place = assembler.result(structure)
    arguments = sum(buffer.role is Role.ARGUMENT for buffer in plan.buffers)
    head = [arguments, assembler.first_object, assembler.next_object, assembler.frame_size]
    # The bytecode holds bare addresses, of code and of objects.
    keep_alive = (plan.buffers, assembler.allocators, [kernel.code for _, kernel in launches if kernel], redo)
    return native_function([*head, *assembler.words, Do.RETURN, place], keep_alive)
