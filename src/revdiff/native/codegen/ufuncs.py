"""Calls to SciPy's special functions. The inner loop of the ufunc runs along a vector's lanes."""

from __future__ import annotations

import ctypes
import inspect
from collections.abc import Sequence

from revdiff.chain.ops.rare import FromScipy
from revdiff.errors import LimitError
from revdiff.native.codegen.python_api import UFUNC_LOOPS
from revdiff.native.ir.registers import INT, POINTER, VOID, Register


def call_ufunc(op: FromScipy, operands: Sequence[Register]) -> Register:
    """A ufunc of one complex number takes two operands, and gives the imaginary part."""
    from scipy import special

    function, type_ = operands[0].function, operands[0].type
    if function.module.target.is_gpu:
        raise LimitError(f"{op.name} is SciPy's, and so cannot run on a GPU; use NumPy arrays")
    ufunc = inspect.unwrap(getattr(special, op.ufunc))
    is_complex = ufunc.nin < len(operands)
    which = ufunc.types.index("D->D" if is_complex else "d" * ufunc.nin + "->d")
    tables = ctypes.cast(id(ufunc), ctypes.POINTER(ctypes.POINTER(ctypes.c_int64)))
    loop, data = (tables[UFUNC_LOOPS + i][which] if tables[UFUNC_LOOPS + i] else 0 for i in range(2))
    lanes = type_.lanes
    if is_complex:
        operands = [_paired(*operands)]
    places = [function.stack(operands[0].type) for _ in range(ufunc.nargs)]
    for place, operand in zip(places, operands, strict=False):
        place.store(operand)

    def array(items: Sequence[Register]) -> Register:
        start = function.stack(items[0].type, len(items))
        for position, item in enumerate(items):
            start.at(position).store(item)
        return start

    count, step = (function.constant(INT, x) for x in (lanes, 16 if is_complex else 8))
    arguments = array(places), array([count]), array([step] * len(places))
    function.call(function.constant(POINTER, loop), VOID, *arguments, function.constant(INT, data))
    result = places[-1].load(operands[0].type)
    if is_complex:
        return result.shuffled(range(1, 2 * lanes, 2)) if lanes > 1 else result.lane(1)
    return result


def _paired(real: Register, imaginary: Register) -> Register:
    lanes = real.type.lanes
    if lanes == 1:
        return real.spread(2).with_lane(real.function.constant(INT, 1), imaginary)
    return real.shuffled([lane + part * lanes for lane in range(lanes) for part in range(2)], imaginary)
