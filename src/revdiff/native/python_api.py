"""Calls from generated code into the Python interpreter, and the fields of its objects."""

from __future__ import annotations

import ctypes
from typing import TypeVar

from revdiff.native.ir import Function
from revdiff.native.values import INT, POINTER, Type, Value

T = TypeVar("T")

_HEAD = object.__basicsize__ // 8
# Words from the start of an object. NumPy's are those of PyArrayObject, which its ABI fixes.
TYPE = _HEAD - 1
FLOAT_VALUE = _HEAD
ARRAY_DATA, ARRAY_RANK, ARRAY_SHAPE, ARRAY_STRIDES, _, ARRAY_DTYPE, ARRAY_FLAGS = range(_HEAD, _HEAD + 7)
ALIGNED, WRITEABLE = 0x100, 0x400


def immortal(thing: T) -> T:
    """Never freed: native threads run until the process ends, which is after Python frees its modules."""
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(thing))
    return thing


def call_c(
    function: Function, library: ctypes.CDLL, name: str, result: Type, *arguments: Value | int
) -> Value:
    """By address: a name that the JIT failed to find would crash the process."""
    address = ctypes.cast(library[name], ctypes.c_void_p).value or 0
    values = [x if isinstance(x, Value) else function.constant(INT, x) for x in arguments]
    return function.call(function.constant(POINTER, address), result, *values)


def call_python(function: Function, name: str, result: Type, *arguments: Value | int) -> Value:
    return call_c(function, ctypes.pythonapi, name, result, *arguments)


def as_pointer(word: Value) -> Value:
    return word.convert("inttoptr", "ptr")
