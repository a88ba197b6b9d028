"""Lets a function's own `except ZeroDivisionError` and its like work, though traced arithmetic never raises.

Where values are known, the plain operation raises for the handler. Under `compile` it leaves a doubt.
"""

from __future__ import annotations

import dis
import sys
from collections.abc import Callable
from contextvars import ContextVar
from functools import lru_cache
from itertools import pairwise
from types import CodeType, FrameType
from typing import Any

from revdiff.tracing.reads import is_library

_is_unhandled = ContextVar("is_unhandled", default=False)


@lru_cache(1024)
def _guarded_spans(code: CodeType) -> list[range]:
    """The offsets that a `try` or a `with` covers, if the code may catch an error of arithmetic."""
    bytecode = dis.Bytecode(code)
    catches = "suppress" in code.co_names or any(
        second.opname == "CHECK_EXC_MATCH" or (first.opname, second.opname) == ("PUSH_EXC_INFO", "POP_TOP")
        for first, second in pairwise(bytecode)
    )
    return [range(x.start, x.end) for x in bytecode.exception_entries] if catches else []  # type: ignore[attr-defined]


def may_be_caught() -> bool:
    """Whether the traced function may catch what is raised here."""
    frame: FrameType | None = sys._getframe()
    is_guarded = False
    while frame and (module := frame.f_globals.get("__name__")) != "revdiff.tracing.calls":
        if not (is_guarded or is_library(module)):
            is_guarded = any(frame.f_lasti in span for span in _guarded_spans(frame.f_code))
        frame = frame.f_back
    return is_guarded and frame is not None and not _is_unhandled.get()


def offered(error: ArithmeticError) -> ArithmeticError:
    """Marks an error as raised only for the function to catch."""
    vars(error)["is_offered"] = True
    return error


def without_offers(error: ArithmeticError, run: Callable[..., Any], *args: Any) -> Any:
    """After an error that the function did not catch after all, runs it again with NaN and infinity."""
    if "is_offered" not in vars(error):
        raise error
    token = _is_unhandled.set(True)
    try:
        return run(*args)
    finally:
        _is_unhandled.reset(token)
