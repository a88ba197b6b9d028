"""Calls from generated code into the Python interpreter, and the fields of its objects."""

from __future__ import annotations

import ctypes
from importlib import import_module
from typing import TypeVar

from revdiff.native.ir.builder import Function
from revdiff.native.ir.registers import INT, POINTER, Register, Type

T = TypeVar("T")

_HEAD = object.__basicsize__ // 8
# Words from the start of an object. NumPy's are those of PyArrayObject, which its ABI fixes.
TYPE = _HEAD - 1
FLOAT_VALUE = _HEAD
ARRAY_DATA, ARRAY_RANK, ARRAY_SHAPE, ARRAY_STRIDES, _, ARRAY_DTYPE, ARRAY_FLAGS = range(_HEAD, _HEAD + 7)
ALIGNED, WRITEABLE = 0x100, 0x400
NEW_FROM_DESCR, SET_BASE_OBJECT = 94, 282  # Places in NumPy's table of functions.


def immortal(thing: T) -> T:
    """Never freed: native threads run until the process ends, which is after Python frees its modules."""
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(thing))
    return thing


def _call(function: Function, address: int, result: Type, *arguments: Register | int) -> Register:
    """By address: a name that the JIT failed to find would crash the process."""
    values = [x if isinstance(x, Register) else function.constant(INT, x) for x in arguments]
    return function.call(function.constant(POINTER, address), result, *values)


def call_c(
    function: Function, library: ctypes.CDLL, name: str, result: Type, *arguments: Register | int
) -> Register:
    return _call(function, ctypes.cast(library[name], ctypes.c_void_p).value or 0, result, *arguments)


def call_python(function: Function, name: str, result: Type, *arguments: Register | int) -> Register:
    return call_c(function, ctypes.pythonapi, name, result, *arguments)


def call_numpy(function: Function, place: int, result: Type, *arguments: Register | int) -> Register:
    """Through the table that NumPy gives every extension module."""
    unwrap = ctypes.PYFUNCTYPE(ctypes.POINTER(ctypes.c_void_p), ctypes.py_object, ctypes.c_char_p)
    table = unwrap(("PyCapsule_GetPointer", ctypes.pythonapi))(
        import_module("numpy._core._multiarray_umath")._ARRAY_API, None
    )
    return _call(function, table[place], result, *arguments)


def as_pointer(word: Register) -> Register:
    return word.convert("inttoptr", "ptr")
