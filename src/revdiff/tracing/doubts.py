"""The points at which plain arithmetic does something else: it raises, or it rounds otherwise."""

from __future__ import annotations

import math
import operator
import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from revdiff.chain.masks import sum_of_all
from revdiff.chain.op import Value
from revdiff.tracing.handlers import may_be_caught, offered
from revdiff.tracing.recorder import TRACED, is_unknown
from revdiff.tracing.records import IN_BODY, Handle

m = TRACED
TINY = sys.float_info.min
_RAISING = (operator.truediv, operator.floordiv, operator.mod, operator.pow, divmod)  # On Python's numbers.
_COMPARING = {"lt", "le", "eq", "ne", "less", "less_equal", "greater", "greater_equal", "equal", "not_equal"}
_UNDERFLOWING = {"mul", "multiply", "truediv", "divide", "pow", "power", "square", "exp", "exp2", "prod"}


def _leave_to_plain(mask: Handle) -> None:
    """Has the call ask the plain function if any is true. A NaN tells this from a misfit of integers."""
    if IN_BODY.get():
        return
    marks = m.select(mask, math.nan, 0.0)
    mask.latest.trace.misfits.append(sum_of_all(m, marks))


def _plain(x: Any) -> Any:
    return x.kind.holding(x.record.value) if isinstance(x, Handle) else x


def raise_as_plain(function: Callable[..., Any], operands: Sequence[Any], result: Value) -> None:
    """Gives a handler in the traced function what the plain operation would raise."""
    result = result[0] if type(result) is tuple else result
    if not isinstance(result, Handle):
        return
    value, may_underflow = result.latest.value, function.__name__ in _UNDERFLOWING
    if value is not None and (
        type(value) is not float or (math.isfinite(value) and (abs(value) >= TINY or not may_underflow))
    ):
        return  # NumPy itself has seen to an array.
    modes = np.geterr()
    is_strict = "raise" in modes.values()
    is_pythons = function in _RAISING and all(
        (x.kind.holder if isinstance(x, Handle) else type(x)) in (float, int, bool) for x in operands
    )
    if not ((is_strict or is_pythons) and may_be_caught()):
        return
    if value is None:
        size = m.abs(result)
        is_odd = m.mask_not(m.is_less(size, math.inf))
        if may_underflow and modes["under"] == "raise":
            is_odd = m.mask_or(is_odd, m.is_less(size, TINY))
        _leave_to_plain(is_odd)
    elif operands:
        try:
            function(*map(_plain, operands))
        except ArithmeticError as error:
            raise offered(error) from None


def narrowed(function: Callable[..., Any], operands: Sequence[Any]) -> Sequence[Any]:
    """Beside float32, NumPy takes a Python float as float32 too, so that `x > 0.1` is false at 0.1."""
    narrow = [x.kind.dtype for x in operands if isinstance(x, Handle) and x.kind.dtype.char in "ef"]
    if not narrow:
        return operands
    with np.errstate(all="ignore"):
        operands = [float(narrow[0].type(x)) if type(x) is float else x for x in operands]
    if function.__name__ in _COMPARING and any(map(is_unknown, operands)):
        # What is computed has more digits here, which may decide a near tie the other way.
        gap, limit = m.abs(m.sub(*operands)), m.mul(m.abs(operands[0]), 2 * float(np.finfo(narrow[0]).eps))
        _leave_to_plain(m.mask_and(m.is_less(0.0, gap), m.is_less(gap, limit)))
    return operands


def rounded_in_decimal(x: Handle, digits: int, result: Value) -> Value:
    """Python rounds a float's exact value. NumPy's `result` scales it first, which can make a false tie."""
    if (value := x.record.value) is None:
        scaled = m.mul(x, 10.0**digits) if digits > 0 else m.div(x, 10.0**-digits)
        is_tie = m.is_equal(m.sub(scaled, m.floor(scaled)), 0.5)
        _leave_to_plain(m.mask_or(is_tie, m.is_equal(m.abs(scaled), math.inf)))
        return result
    exact = round(value, digits)
    return m.add(m.mul(m.sign(x), 0.0), exact) if exact != result.record.value else result
