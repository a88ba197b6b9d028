"""Calls from generated code into the Python interpreter, and the fields of its objects."""

from __future__ import annotations

import ctypes
from importlib import import_module
from typing import TypeVar

from revdiff.native.ir.builder import Function
from revdiff.native.ir.registers import INT, POINTER, VOID, Register, Type

T = TypeVar("T")

_HEAD = object.__basicsize__ // 8
# Words from the start of an object. NumPy's are those of PyArrayObject, which its ABI fixes.
TYPE = _HEAD - 1
FLOAT_VALUE = _HEAD
ARRAY_DATA, ARRAY_RANK, ARRAY_SHAPE, ARRAY_STRIDES, _, ARRAY_DTYPE, ARRAY_FLAGS = range(_HEAD, _HEAD + 7)
UFUNC_LOOPS = _HEAD + 2  # In PyUFuncObject: its inner loops, and then the data of each.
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


def _unwrapped(capsule: object) -> int:
    name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))
    unwrap = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    return int(unwrap(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, name(capsule)))


def call_numpy(function: Function, place: int, result: Type, *arguments: Register | int) -> Register:
    """Through the table that NumPy gives every extension module."""
    table = _unwrapped(import_module("numpy._core._multiarray_umath")._ARRAY_API)
    return _call(function, ctypes.cast(table, ctypes.POINTER(ctypes.c_void_p))[place], result, *arguments)


def call_scipy(function: Function, library: str, name: str, *arguments: Register) -> None:
    """A routine of "blas" or "lapack", through the table that SciPy gives Cython."""
    routines = import_module(f"scipy.linalg.cython_{library}").__pyx_capi__
    _call(function, _unwrapped(routines[name]), VOID, *arguments)


def as_pointer(word: Register) -> Register:
    return word.convert("inttoptr", "ptr")
