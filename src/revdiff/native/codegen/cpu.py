"""Kernels for the CPU: vectors as wide as it has, and a tile at a time."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import reduce
from math import prod
from operator import or_

from revdiff.chain.scan import all_nodes, has_scans
from revdiff.native.codegen.interrupts import new_timer
from revdiff.native.codegen.kernel import access_of
from revdiff.native.codegen.python_api import as_pointer, call_python
from revdiff.native.codegen.tape import Tape
from revdiff.native.codegen.tile import TileWriter
from revdiff.native.codegen.transfers import Cursor
from revdiff.native.ir.builder import Module
from revdiff.native.ir.registers import INT, POINTER, VOID, Register
from revdiff.native.plan.costs import elementary_count
from revdiff.native.plan.loops import ELEMENTS, Access, Loop
from revdiff.native.plan.tiling import Grain, Tiled, has_spans

GRAIN = Grain(
    elements=2048,
    reduced_elements=2048,
    most_partials=256,
    rows_down=32,
    partials_combined=2048,
    task_elements=2048,
)

# A loop that moves more bytes than a cache holds is faster if its results bypass the cache.
_STREAMED_BYTES = 44 * 2**20
_FILLS_THE_REGISTERS = 600  # Nodes.
# A kernel gives 0; or 1 if a checked value was not finite; or this.
OUT_OF_MEMORY = 2


def _is_large(loop: Loop) -> bool:
    return 8 * prod(loop.extents) * sum(any(access.strides) for access in loop.accesses) > _STREAMED_BYTES


def _registers(loop: Loop) -> int:
    """How many a vector takes. A polynomial or a reduction is a chain of steps that each wait for the
    last, and working on several at once keeps the processor busy meanwhile.
    """
    if loop.running or loop.panel:
        return 1
    if (
        len(loop.extents) == 1
        and len(loop.body.nodes) < 4
        and (reducer := loop.writes[0].reducer)
        and reducer.identity
    ):
        return 4
    if len(list(all_nodes(loop.body))) > _FILLS_THE_REGISTERS:
        return 1
    return 2 if has_scans(loop.body) or 0 < elementary_count(loop.body) <= 8 else 1


class CpuKernel(TileWriter):
    """`i64 name(table, bases, tile)`, where `bases` holds the address of each buffer."""

    def __init__(self, module: Module, name: str, loop: Loop) -> None:
        function = module.function(name, INT, [POINTER, POINTER, INT])
        self._table, self._bases, tile = function.parameters
        lanes = module.target.register_lanes * _registers(loop)
        super().__init__(function, loop, lanes, lanes)
        self.masks_are_free = loop.is_short and module.target.has("avx512f")
        self._streaming: Register | None = None
        memory = None
        if loop.scan or has_scans(loop.body):
            self.around = self.around._replace(timer=new_timer(function, self._bases))
        if size := self.scratch_size():
            memory = call_python(function, "PyMem_RawMalloc", INT, 8 * self.type.lanes * size + 64)
            with function.when(memory.equals(0), rare=True):
                function.give(function.constant(INT, OUT_OF_MEMORY))
            self.around = self.around._replace(scratch=as_pointer((memory + 63) & -64))
        if self.body.tape and not (self.rank or loop.scan):
            self._write_taped_point(self.body.tape)
        else:
            self.write_task(tile)
        if memory is not None:
            call_python(function, "PyMem_RawFree", VOID, memory)
        if self._streaming is not None:
            with function.when(self._streaming):
                function.call("llvm.x86.sse.sfence", VOID)
        function.give(self.non_finite.get().is_nan().any().convert("zext", "i64"))

    def scratch_size(self) -> int:
        """In vectors."""
        return self.body.scratch_size

    def _write_taped_point(self, tape: Tape) -> None:
        """Its reads and writes are too many to write out, so loops go through them."""
        loop, scratch = self.loop, self.around.scratch
        assert scratch is not None
        for element in dict.fromkeys(read.element for read in loop.reads):
            reads = {i: i for i, read in enumerate(loop.reads) if read.element == element}
            for address, slot in self._each_access(reads, element):
                scratch.at(slot).store(Cursor(address, element, "fixed", None, 1).load())
        tape.run(self.function, self.type, scratch)
        writes = list(enumerate(zip(loop.writes, loop.body.outputs, strict=True), len(loop.reads)))
        for _, slot in self._each_access(
            {i: tape.slots[x] for i, (w, x) in writes if w.is_checked}, "float64"
        ):
            self.check(scratch.at(slot).load(self.type))
        stored = {i: tape.slots[x] for i, (w, x) in writes if w.access.buffer is not None}
        for address, slot in self._each_access(stored, "float64"):
            address.store(scratch.at(slot).load(self.type))

    def _each_access(self, slots: dict[int, int], element: str) -> Iterator[tuple[Register, Register]]:
        """Gives an address and a slot once, inside a loop over the accesses at these positions."""
        first = len(self.words)
        for position, slot in slots.items():
            self.words += [
                lambda t, i=position: access_of(i, t).buffer or 0,
                lambda t, i=position: access_of(i, t).offset,
                lambda t, slot=slot: slot,
            ]
        with self.function.count(first, len(self.words), 3) as word:
            base, offset, place = (self._table.at(word + i).load() for i in range(3))
            yield self._bases.at(base).load(POINTER).at(offset, ELEMENTS[element][0]), place

    def load_word(self, slot: int) -> Register:
        return self._table.at(slot).load()

    def buffer_start(self, access: Callable[[Tiled], Access], element: str) -> Register:
        return self._bases.at(self.word(lambda t: access(t).buffer or 0)).load(POINTER)

    def finish_row(
        self, target: Cursor, lanes: Register, combine: Callable[[Register, Register], Register]
    ) -> Register:
        target.store(None, result := lanes.across(combine))
        return result

    def lead(self, targets: Sequence[Cursor | None]) -> Register | None:
        # An address must never decide the order of a sum.
        if (
            self.loop.is_short
            or self.loop.running
            or any(w.reducer or w.access.lookup for w in self.loop.writes)
        ):
            return None
        return next((-target.misalignment(0) >> 3 & 7 for target in targets if target), None)

    def is_streaming(self, targets: Sequence[Cursor], start: Register) -> Register | None:
        if (
            targets
            and self.rank == 1
            and not (self.loop.is_short or self.loop.running or has_spans(self.loop))
            and self.function.module.target.is_x86
        ):
            is_aligned = reduce(or_, [target.misalignment(start) for target in targets]).equals(0)
            self._streaming = is_aligned & self.word(lambda t: _is_large(t.loop)).differs(0)
        return self._streaming
