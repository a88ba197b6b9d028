"""Kernels for an NVIDIA GPU. A warp takes a tile, and its 32 threads stand for a vector's lanes."""

from __future__ import annotations

from collections.abc import Callable

from revdiff.native.codegen.tile import TileWriter
from revdiff.native.codegen.transfers import Cursor
from revdiff.native.ir.builder import Function, Module
from revdiff.native.ir.registers import DOUBLE, INT32, POINTER, VOID, Register, Type
from revdiff.native.plan.loops import NUMBER, Access, Loop
from revdiff.native.plan.tiling import Grain, Tiled

WARP = 32
BLOCK = 256
GRAIN = Grain(
    elements=2 * WARP,
    reduced_elements=16 * WARP,
    most_partials=2**22,
    rows_down=32,
    partials_combined=8 * WARP,
)


def _register(function: Function, name: str) -> Register:
    return function.call(f"llvm.nvvm.read.ptx.sreg.{name}.x", INT32, pure=True).convert("zext", "i64")


def _from_other_lane(value: Register, flip: int) -> Register:
    """The value in the lane whose number differs by these bits. A shuffle moves only 32 bits at a time."""
    function, bits = value.function, value.as_bits()
    everyone, partner, last = (function.constant(INT32, number) for number in (-1, flip, WARP - 1))
    low, high = (
        function.call(
            "llvm.nvvm.shfl.sync.bfly.i32", INT32, everyone, half.convert("trunc", "i32"), partner, last
        ).convert("zext", "i64")
        for half in (bits, bits >> 32)
    )
    return (low | high << 32).as_double()


class GpuKernel(TileWriter):
    """`void name(table, buffers…)`. The table goes by value; `buffers` has the access for each other."""

    def __init__(self, module: Module, name: str, loop: Loop) -> None:
        function = module.function(name, VOID, [POINTER], "ptx_kernel")
        super().__init__(function, loop, 1, WARP)
        self.buffers: list[Callable[[Tiled], Access]] = []
        (self._table,) = function.parameters
        thread = _register(function, "ctaid") * BLOCK + _register(function, "tid")
        self._lane, tile = thread % WARP, thread // WARP
        # A thread adds few terms, and compensation would take registers; only partial sums get it.
        self.is_compensated = len(loop.body.nodes) == len(loop.body.parameters)
        if self.body.scratch_size:
            self.around = self.around._replace(scratch=function.stack(DOUBLE, self.body.scratch_size))
        with function.when(tile < self.word(lambda t: t.tiles)):
            self.write_task(tile)
        function.parameters[0] = Register(
            function, Type(f"ptr byval([{len(self.words)} x i64]) align 8"), self._table.name
        )

    def load_word(self, slot: int) -> Register:
        return self._table.at(slot).load()

    def buffer_start(self, access: Callable[[Tiled], Access], element: str) -> Register:
        function = self.function
        self.buffers.append(access)
        function.parameters.append(
            Register(function, DOUBLE if element == NUMBER else POINTER, f"%p{len(self.buffers)}")
        )
        if element != NUMBER:
            return function.parameters[-1]
        slot = function.stack(DOUBLE)
        slot.store(function.parameters[-1])
        return slot

    def first_index(self, start: Register) -> Register:
        return start + self._lane

    def finish_row(
        self, target: Cursor, lanes: Register, combine: Callable[[Register, Register], Register]
    ) -> Register:
        for flip in (16, 8, 4, 2, 1):
            lanes = combine(lanes, _from_other_lane(lanes, flip))
        target.store(None, lanes, self._lane.equals(0))
        return lanes
