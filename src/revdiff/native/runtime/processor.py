"""What runs a plan. It keeps the kernels that it has compiled, for other loops with the same signature."""

from __future__ import annotations

import os
import sys
from collections.abc import Hashable, Iterator, Sequence
from types import ModuleType
from typing import Any, Generic, TypeVar

import numpy as np

from revdiff.chain.scan import has_scans
from revdiff.chain.shapes import Shape
from revdiff.chain.structure import Runner, Structure
from revdiff.native.codegen import cpu
from revdiff.native.codegen.products import ProductKernel
from revdiff.native.codegen.routines import RoutineKernel
from revdiff.native.codegen.signature import signature
from revdiff.native.ir.builder import Module
from revdiff.native.ir.target import Target, host
from revdiff.native.plan.costs import code_size, weight
from revdiff.native.plan.listing import listing
from revdiff.native.plan.loops import NUMBER, Again, Layout, Loop, Plan, Repeat, TooLargeError, dense_strides
from revdiff.native.plan.tiling import Grain, Tiled, tiled
from revdiff.native.runtime import recycling
from revdiff.native.runtime.bytecode import Kernel, assembled
from revdiff.native.runtime.jit import MachineCode, shared_function

K = TypeVar("K")
Job = tuple[Plan, Structure, Runner | None]

# LLVM takes a few seconds for this much: a node counts 1, and a loop's skeleton and accesses more.
MOST_WORK = 60_000
_TAPE_WORK, _LEAST_TAPED = 500, 1500
_MOST_KEPT = 1000
_LOOP_WORK, _ACCESS_WORK, _SCALAR_ACCESS_WORK = 70, 15, 4


def _work(loop: Loop) -> int:
    count = len(loop.accesses)
    # A vector loop holds all its addresses at once, so their cost grows faster than their number.
    each = _ACCESS_WORK * (1 + count // 1000) if loop.extents else _SCALAR_ACCESS_WORK
    if loop.is_taped:
        return _TAPE_WORK + count * each * bool(loop.extents or loop.scan)
    return code_size(loop.body) + count * each + _LOOP_WORK


class Processor(Generic[K]):
    grain: Grain
    can_raise: bool  # Whether a bad index is worth the wait to look for it.
    can_repeat: bool  # Whether it runs a plan's repeats and tapes, and all the ops of `loop_ops.py`.
    arrays: ModuleType  # NumPy, or its like: for what is not done in loops.

    def __init__(self) -> None:
        self._kernels: dict[Hashable, K] = {}

    def compile(self, loops: Sequence[Loop]) -> list[K]:
        raise NotImplementedError

    def launcher(
        self, plan: Plan, launches: list[tuple[Any, K]], structure: Structure, redo: Runner | None
    ) -> Runner:
        raise NotImplementedError

    def empty(self, shape: Shape) -> Any:
        return self.arrays.empty(shape)

    def fresh_layout(self, shape: Shape) -> Layout:
        """How a result of this shape is laid out."""
        return Layout(shape, dense_strides(shape))

    def as_fresh(self, value: Any, shape: Shape) -> Any:
        """A library's result, laid out as one of a loop is."""
        return self.arrays.asarray(value, order="C").reshape(-1).reshape(shape)

    def runner(self, plan: Plan, structure: Structure, redo: Runner | None) -> Runner:
        return self.runners([(plan, structure, redo)])[0]

    def runners(self, jobs: Sequence[Job]) -> list[Runner]:
        """Compiles what they need together. Whether that is too much does not depend on earlier calls."""
        if "plan" in os.environ.get("REVDIFF_PRINT", ""):
            print(*(line for plan, _, _ in jobs for line in listing(plan)), sep="\n", file=sys.stderr)
        tasks = [list(self._tiled(plan)) for plan, _, _ in jobs]
        loops = {key: task.loop for some in tasks for task, key in some if isinstance(task, Tiled)}
        work = {key: _work(loop) for key, loop in loops.items()}
        for key in sorted(work, key=work.__getitem__, reverse=True) if self.can_repeat else ():
            if sum(work.values()) <= MOST_WORK or work[key] < _LEAST_TAPED:
                break
            is_looking_up = not loops[key].extents and any(x.lookup for x in loops[key].accesses)
            if not (has_scans(loops[key].body) or is_looking_up):
                loops[key] = loops[key]._replace(is_taped=True)
                work[key] = _work(loops[key])
        if sum(work.values()) > MOST_WORK:
            raise TooLargeError
        tasks = [[(task, key and (key, loops[key].is_taped)) for task, key in some] for some in tasks]
        loops = {(key, loop.is_taped): loop for key, loop in loops.items()}
        if missing := {key: loop for key, loop in loops.items() if key not in self._kernels}:
            if len(self._kernels) > _MOST_KEPT:  # As when a constant changes often. Runners keep their own.
                self._kernels = {key: self._kernels[key] for key in loops.keys() - missing}
            self._kernels.update(zip(missing, self.compile(list(missing.values())), strict=True))
        return [
            self.launcher(plan, [(task, key and self._kernels[key]) for task, key in some], structure, redo)
            for (plan, structure, redo), some in zip(jobs, tasks, strict=True)
        ]

    def _tiled(self, plan: Plan) -> Iterator[tuple[Tiled | Repeat | Again, Any]]:
        """Each loop comes with its signature."""
        for task in plan.tasks:
            if isinstance(task, Loop):
                yield from ((part, signature(part.loop)) for part in tiled(plan, task, self.grain))
            else:
                yield task, None


class Cpu(Processor[Kernel]):
    arrays = np
    can_raise = can_repeat = True

    def __init__(self, target: Target | None = None) -> None:
        super().__init__()
        self._target = target = target or host()
        widths = range(1, 5 if target.vector_registers > 16 else 3)
        self.grain = cpu.GRAIN._replace(panels=[target.register_lanes * width for width in widths])

    def compile(self, loops: Sequence[Loop]) -> list[Kernel]:
        module = Module(self._target, shared_function)
        writers = [
            (ProductKernel if loop.panel else RoutineKernel if loop.routine else cpu.CpuKernel)(
                module, f"loop{count}", loop
            )
            for count, loop in enumerate(loops)
        ]
        code = MachineCode(module)
        return [
            Kernel(code.addresses[w.function.name], w.words, weight(w.loop.body), (code, w.body.tape))
            for w in writers
        ]

    def launcher(
        self, plan: Plan, launches: list[tuple[Any, Kernel]], structure: Structure, redo: Runner | None
    ) -> Runner:
        return assembled(plan, launches, structure, redo)

    def empty(self, shape: Shape) -> Any:
        return recycling.allocator(shape)(shape)

    def fresh_layout(self, shape: Shape) -> Layout:
        return super().fresh_layout(shape) if shape else Layout((), (), NUMBER)

    def as_fresh(self, value: Any, shape: Shape) -> Any:
        return super().as_fresh(value, shape) if shape else float(value)
