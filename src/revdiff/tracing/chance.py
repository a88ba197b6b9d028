"""Finds whether a clock or fresh randomness can reach a function's result, or is only printed or logged."""

from __future__ import annotations

import dis
import os
import random
import sys
import time
from collections.abc import Callable, Collection
from types import CodeType, FrameType
from typing import Any

from revdiff.tracing.reads import is_library, package_of, start_of

CALENDAR_WORDS = frozenset({"now", "utcnow", "today"})
_CLOCKS = {"time", "perf_counter", "monotonic", "process_time", "thread_time", "clock_gettime", "times"}
_CLOCKS |= {"localtime", "gmtime", "ctime", "asctime", "strftime", "urandom", "getrandom"}
_SINKS = {"print", "debug", "info", "warning", "warn", "error", "log", "write", "append"}
_COMPUTING = ("LOAD", "BINARY", "UNARY", "BUILD", "CALL", "PRECALL", "KW_NAMES", "PUSH_NULL", "FORMAT")
_COMPUTING_TOO = ("CONVERT_VALUE", "COMPARE_OP", "NOP", "EXTENDED_ARG")

Reading = tuple[CodeType, int]  # The offset of an instruction that gives such a value.


def is_clock(x: Any) -> bool:
    """Whether a library's callable reads a clock, or the system's randomness."""
    name = str(getattr(x, "__name__", ""))
    is_systems = getattr(x, "__module__", None) in (time.__name__, os.name)
    return name in CALENDAR_WORDS or (is_systems and name.removesuffix("_ns") in _CLOCKS)


def readings_in(run: Callable[[], Any], has_iterators: bool) -> set[Reading] | None:
    """Where the user's code asks for such values during the run. None if a profiler is in the way."""
    if sys.getprofile() is not None:
        return None
    found: set[Reading] = set()

    def observe(frame: FrameType | None, event: str, called: Any) -> None:
        assert frame is not None
        if event == "call":
            if frame.f_code is not random.Random.seed.__code__ or frame.f_locals["a"] is not None:
                return
        elif event != "c_call" or not (
            is_clock(called) or (has_iterators and called is next and not is_library(_module(frame)))
        ):
            return
        while frame and is_library(module := _module(frame)):
            if package_of(module) in ("logging", "revdiff"):
                return
            frame = frame.f_back
        if frame:
            found.add((frame.f_code, frame.f_lasti))

    sys.setprofile(observe)
    try:
        run()
    finally:
        sys.setprofile(None)
    return found


def _module(frame: FrameType) -> Any:
    return frame.f_globals.get("__name__")


def readings_named(code: CodeType, words: Collection[str]) -> set[Reading]:
    """For the clocks of NumPy and pandas, whose calls cannot be observed."""
    found: set[Reading] = set()
    for one in dis.get_instructions(code):
        if isinstance(one.argval, CodeType):
            found |= readings_named(one.argval, words)
        is_word = type(one.argval) is str and one.opname.startswith("LOAD") and "FAST" not in one.opname
        if is_word and one.argval in (CALENDAR_WORDS if one.opname == "LOAD_CONST" else words):
            found.add((code, one.offset))
    return found


def is_only_reported(reading: Reading, names_read: Collection[str]) -> bool:
    """Whether all that is made of the value goes to a log, or to a name that nothing reads. No, if unsure."""
    code, offset = reading
    instructions = list(dis.get_instructions(code))
    source = [one for one in instructions if one.offset <= offset][-1]
    holders: set[str] = set()  # The local variables that it reaches.
    count = -1
    while count < len(holders):
        count = len(holders)
        above = None  # How much lies on the stack over the lowest value that it reaches.
        for place, one in enumerate(instructions):
            name = one.opname
            if above is not None:
                above += dis.stack_effect(one.opcode, one.arg, jump=False)
                if name == "STORE_FAST":
                    holders.add(one.argval)
                elif name == "POP_TOP":
                    statement = [x for x in instructions[:place] if start_of(x) == start_of(one)]
                    called = [x.argval for x in statement if x.opname.startswith("LOAD")]
                    if not (start_of(one) and called and called[-1] in _SINKS):
                        return False
                    if len(called) == 2 and called[0] in code.co_varnames:  # A list of its own.
                        holders.add(called[0])
                elif name.startswith(_COMPUTING + _COMPUTING_TOO):
                    above = max(above, 0)
                elif name not in ("STORE_ATTR", "STORE_GLOBAL") or one.argval in names_read:
                    return False
                above = None if above < 0 else above
            elif one is source:
                above = 0
            elif "LOAD_FAST" in name:  # From Python 3.13, one instruction may load two.
                names = one.argval if type(one.argval) is tuple else [one.argval]
                above = None if holders.isdisjoint(names) else len(names) - 1
    return holders.isdisjoint(code.co_cellvars) and not (holders and "locals" in code.co_names)
