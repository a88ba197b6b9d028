"""The one native function that Python calls. It checks the arguments, makes the results and runs the loops.

It follows bytecode, a list of words, so it is compiled once for all plans. A call through ctypes would
take longer than most of them do.
"""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Sequence
from enum import IntEnum
from functools import cache
from typing import Any

import numpy as np

from revdiff.chain.structure import Runner
from revdiff.native.codegen import python_api as api
from revdiff.native.codegen.cpu import OUT_OF_MEMORY
from revdiff.native.codegen.interrupts import INTERRUPTED, poll, was_interrupted
from revdiff.native.codegen.python_api import as_pointer, call_python
from revdiff.native.ir.builder import Module
from revdiff.native.ir.registers import DOUBLE, INT, INT32, POINTER, VOID, Operand, Register, select
from revdiff.native.ir.target import host
from revdiff.native.runtime.jit import MachineCode

ANY_STRIDE = -(2**63)
_BETWEEN_POLLS = 1_000_000  # Nanoseconds, as estimated.


class Do(IntEnum):
    """The commands of the bytecode, each followed by its operands.

    A call's frame holds each buffer's address, then the objects that the call owns, then small buffers;
    `base`, `object` and `slot` are places in it. Before the commands come four words: the number of
    arguments, where the objects start and end, and the frame's size.
    """

    TAKE_NUMBER = 0  # base, slot. The argument's position is its base.
    TAKE_ARRAY = 1  # base, dtype, flags, rank, then each axis's length and stride
    POINT_AT_SLOT = 2  # base, slot
    POINT_AT = 3  # base, address
    ALLOCATE = 4  # base, object, function, its argument
    CARVE = 5  # base, object, the block's object, offset, rank, then each axis's length
    RUN = 6  # kernel, tiles, the pool's run_loop (0 for a short loop), threads, batch, table size, table
    REDO_IF_NON_FINITE = 7  # function
    MAKE_FLOAT = 8  # object, slot
    MAKE_TUPLE = 9  # object, count, then that many objects
    RETURN = 10  # object
    POINT_INTO = 11  # base, another base, bytes
    REPEAT = 12  # the counter's slot, the base and offset of the step count, the words to skip if it is 0
    AGAIN = 13  # count, that many (base, bytes); count, that many (base, base); cost, counter, the words back


class _EntryWriter:
    def __init__(self, module: Module) -> None:
        self.f = f = module.function("entry", INT, [POINTER, POINTER, INT])
        holder, self.args, self.count = f.parameters
        bytecode = self.python("PyTuple_GetItem", holder, 0)
        self.cursor = f.variable(as_pointer(bytecode).at(api.ARRAY_DATA).load(POINTER))
        self.result, self.non_finite, self.is_running = f.variable(0), f.variable(0), f.variable(1)
        with f.when(self.next().differs(self.count)):
            f.give(self.new_reference(f.constant(INT, id(None))))
        first_object, last_object = self.next(), self.next()
        memory = self.python("PyMem_Malloc", self.next() * 8 + 72)
        with f.when(memory.equals(0), rare=True):
            f.give(self.python("PyErr_NoMemory"))
        self.frame = as_pointer((memory + 71) & -64)
        self.frame.at(INTERRUPTED).store(f.constant(INT, 0))
        self.since_poll = f.variable(0)
        with f.count(first_object, last_object) as place:
            self.frame.at(place).store(f.constant(INT, 0))
        with f.repeat(lambda: self.is_running.get().differs(0)):
            f.switch(self.next(), {command: getattr(self, command.name.lower() + "_") for command in Do})
        with f.count(first_object, last_object) as place:
            call_python(f, "Py_DecRef", VOID, self.frame.at(place).load())
        call_python(f, "PyMem_Free", VOID, memory)
        f.give(self.result.get())

    def python(self, name: str, *arguments: Register | int) -> Register:
        return call_python(self.f, name, INT, *arguments)

    def next(self) -> Register:
        cursor = self.cursor.get()
        self.cursor.set(cursor.at(1))
        return cursor.load()

    def new_reference(self, obj: Register) -> Register:
        call_python(self.f, "Py_IncRef", VOID, obj)
        return obj

    def stop(self, result: Operand) -> None:
        """A result of 0 is Python's sign that an exception is set."""
        self.result.set(result)
        self.is_running.set(0)

    def decline_unless(self, fits: Register) -> None:
        with self.f.when(~fits, rare=True):
            self.stop(self.new_reference(self.f.constant(INT, id(None))))

    def keep(self, place: Register, obj: Register, then: Callable[[], object] = lambda: None) -> None:
        self.frame.at(place).store(obj)
        self.is_running.set(select(obj.equals(0), 0, self.is_running.get()))
        with self.f.when(obj.differs(0)):
            then()

    def take_number_(self) -> None:
        f, base, slot = self.f, self.next(), self.frame.at(self.next())
        argument = self.args.at(base).load(POINTER)
        type_ = argument.at(api.TYPE).load()
        self.frame.at(base).store(slot)

        def from_float() -> list[Register]:
            slot.store(argument.at(api.FLOAT_VALUE).load(DOUBLE))
            return [type_.equals(type_)]

        def from_int() -> list[Register]:
            overflow = f.stack(INT32)
            slot.store(
                self.python("PyLong_AsLongLongAndOverflow", argument, overflow).convert("sitofp", "double")
            )
            return [overflow.load(INT32).equals(0)]

        def from_other() -> list[Register]:
            return f.either(type_.equals(id(int)), from_int, lambda: [type_.differs(type_)])

        self.decline_unless(
            *f.either(type_.equals(id(float)) | type_.equals(id(np.float64)), from_float, from_other)
        )

    def take_array_(self) -> None:
        f = self.f
        base, dtype, flags, rank = (self.next() for _ in range(4))
        array = self.args.at(base).load(POINTER)
        fits = f.variable(array.at(api.TYPE).load().equals(id(np.ndarray)))
        with f.when(fits.get()):
            its_rank, its_flags = (
                array.at(at).load(INT32).convert("zext", "i64") for at in (api.ARRAY_RANK, api.ARRAY_FLAGS)
            )
            fits.set(
                array.at(api.ARRAY_DTYPE).load().equals(dtype)
                & its_rank.equals(rank)
                & (its_flags & flags).equals(flags)
            )
            self.frame.at(base).store(array.at(api.ARRAY_DATA).load())
        with f.when(fits.get()), f.count(0, rank) as axis:
            length, stride = (
                array.at(at).load(POINTER).at(axis).load() for at in (api.ARRAY_SHAPE, api.ARRAY_STRIDES)
            )
            has_length, expected = length.equals(self.next()), self.next()
            fits.set(fits.get() & has_length & (stride.equals(expected) | expected.equals(ANY_STRIDE)))
        self.decline_unless(fits.get())

    def point_at_slot_(self) -> None:
        self.frame.at(self.next()).store(self.frame.at(self.next()))

    def point_at_(self) -> None:
        self.frame.at(self.next()).store(self.next())

    def allocate_(self) -> None:
        base, place = self.next(), self.next()
        array = self.python("PyObject_CallOneArg", self.next(), self.next())
        self.keep(
            place, array, lambda: self.frame.at(base).store(as_pointer(array).at(api.ARRAY_DATA).load())
        )

    def carve_(self) -> None:
        """Makes an array of part of a block, counting from the block's first whole cache line."""
        f, dtype = self.f, self.f.constant(INT, id(np.dtype(np.float64)))
        base, place, block, offset, rank = (self.next() for _ in range(5))
        block, shape = self.frame.at(block).load(), self.cursor.get()
        self.cursor.set(shape.at(rank))
        data = as_pointer((as_pointer(block).at(api.ARRAY_DATA).load() + 63) & -64).at(offset)
        self.frame.at(base).store(data)
        details = (id(np.ndarray), self.new_reference(dtype), rank, shape, 0, data, api.WRITEABLE, 0)
        array = api.call_numpy(f, api.NEW_FROM_DESCR, INT, *details)
        self.keep(
            place,
            array,
            lambda: api.call_numpy(f, api.SET_BASE_OBJECT, INT32, array, self.new_reference(block)),
        )

    def run_(self) -> None:
        f = self.f
        kernel, tiles, pool, threads, batch, size = (self.next() for _ in range(6))
        table = self.cursor.get()
        self.cursor.set(table.at(size))

        def holding_the_gil() -> list[Register]:
            with f.count(0, tiles) as tile:
                self.non_finite.set(
                    self.non_finite.get() | f.call(as_pointer(kernel), INT, table, self.frame, tile)
                )
            return []

        def on_the_pool() -> list[Register]:
            status = f.call(as_pointer(pool), INT, kernel, table, self.frame, tiles, threads, batch)
            self.non_finite.set(self.non_finite.get() | status)
            with f.when(status < 0, rare=True):
                self.stop(0)
            return []

        f.either(pool.equals(0), holding_the_gil, on_the_pool)
        with f.when(self.non_finite.get() >= OUT_OF_MEMORY, rare=True):
            self.stop(self.python("PyErr_NoMemory"))
        with f.when(was_interrupted(self.frame), rare=True):
            self.stop(0)

    def point_into_(self) -> None:
        self.frame.at(self.next()).store(self.frame.at(self.next()).load() + self.next())

    def repeat_(self) -> None:
        counter, start = self.frame.at(self.next()), self.frame.at(self.next()).load(POINTER)
        steps, skipped = start.at(self.next()).load(DOUBLE), self.next()
        counter.store(select(steps >= 1, steps, 0.0).convert("fptosi", "i64"))
        self.cursor.set(self.cursor.get().at(select(steps >= 1, 0, skipped)))

    def again_(self) -> None:
        f = self.f
        with f.count(0, self.next()):
            base = self.frame.at(self.next())
            base.store(base.load() + self.next())
        with f.count(0, self.next()):
            first, second = self.frame.at(self.next()), self.frame.at(self.next())
            held = first.load()
            first.store(second.load())
            second.store(held)
        self.since_poll.set(self.since_poll.get() + self.next())
        with f.when(self.since_poll.get() > _BETWEEN_POLLS, rare=True):
            self.since_poll.set(0)
            poll(self.frame)
            with f.when(was_interrupted(self.frame)):
                self.stop(0)
        counter, back, condition = self.frame.at(self.next()), self.next(), self.next()
        (left,) = f.either(
            condition < 0,
            lambda: [counter.load() - 1],
            lambda: [self.frame.at(condition).load(POINTER).load(DOUBLE).convert("fptosi", "i64")],
        )
        counter.store(left)
        self.cursor.set(self.cursor.get().at(select(left > 0, back, 0)))

    def redo_if_non_finite_(self) -> None:
        redo = self.next()
        with self.f.when(self.non_finite.get().differs(0), rare=True):
            self.stop(self.python("PyObject_Vectorcall", redo, self.args, self.count, 0))

    def make_float_(self) -> None:
        self.keep(self.next(), self.python("PyFloat_FromDouble", self.frame.at(self.next()).load(DOUBLE)))

    def make_tuple_(self) -> None:
        place, count = self.next(), self.next()
        items = self.python("PyTuple_New", count)

        def fill() -> None:
            with self.f.count(0, count) as position:
                self.python(
                    "PyTuple_SetItem", items, position, self.new_reference(self.frame.at(self.next()).load())
                )

        self.keep(place, items, fill)

    def return_(self) -> None:
        self.stop(self.new_reference(self.frame.at(self.next()).load()))


class _MethodDefinition(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char_p),
        ("code", ctypes.c_void_p),
        ("flags", ctypes.c_int),
        ("doc", ctypes.c_char_p),
    )


_FASTCALL = 0x80
_new_function = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.py_object, ctypes.c_void_p)(
    ("PyCFunction_NewEx", ctypes.pythonapi)
)


@cache
def _method() -> _MethodDefinition:
    module = Module(host())
    _EntryWriter(module)
    address = api.immortal(MachineCode(module)).addresses["entry"]
    return api.immortal(_MethodDefinition(b"native", address, _FASTCALL, None))


def native_function(bytecode: Sequence[int], keep_alive: Any) -> Runner:
    """A function that follows the bytecode, or gives None for arguments that are laid out otherwise."""
    runner: Runner = _new_function(
        ctypes.addressof(_method()), (np.array(bytecode, dtype=np.int64), keep_alive), None
    )
    return runner
