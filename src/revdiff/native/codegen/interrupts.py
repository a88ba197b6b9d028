"""Lets Ctrl-C stop a loop whose steps are all inside one call of a kernel.

The word before a call's buffer addresses says that it was interrupted. Python's own thread sets it, and
every thread of the call reads it.
"""

from __future__ import annotations

from revdiff.native.codegen.python_api import call_python
from revdiff.native.ir.builder import Function
from revdiff.native.ir.registers import INT, INT32, POINTER, VOID, Register, select

INTERRUPTED = -1
_BETWEEN_POLLS = 2**22  # Nodes: a few milliseconds.


def was_interrupted(bases: Register) -> Register:
    return bases.function.emit(INT, f"load atomic i64, {bases.at(INTERRUPTED)} monotonic, align 8").differs(0)


def poll(bases: Register) -> None:
    """With the GIL or without. If a handler raises, the exception stays set."""
    module = bases.function.module
    if "poll" not in module.functions:
        f = module.function("poll", VOID, [POINTER], "internal")
        (frame,) = f.parameters
        with f.when(
            call_python(f, "PyGILState_GetThisThreadState", INT).differs(0) & ~was_interrupted(frame)
        ):
            state = call_python(f, "PyGILState_Ensure", INT32)
            call_python(f, "PyEval_RestoreThread", VOID, call_python(f, "PyEval_SaveThread", INT))
            frame.at(INTERRUPTED).store(call_python(f, "PyErr_CheckSignals", INT32).convert("zext", "i64"))
            call_python(f, "PyGILState_Release", VOID, state)
    bases.function.call("poll", VOID, bases)


def new_timer(function: Function, bases: Register) -> Register:
    """Two words: the work that is left before the next poll, and `bases`."""
    timer = function.stack(INT, 2)
    timer.store(select(was_interrupted(bases), 0, function.constant(INT, _BETWEEN_POLLS)))
    timer.at(1).store(bases)
    return timer


def must_stop(timer: Register, work: int) -> Register:
    """Counts the work of a step."""
    left = timer.load() - work
    timer.store(left)

    def polled() -> list[Register]:
        poll(bases := timer.at(1).load(POINTER))
        timer.store(select(stops := was_interrupted(bases), 0, left.like(_BETWEEN_POLLS)))
        return [stops]

    return timer.function.either(left < 0, polled, lambda: [left < 0], rare=True)[0]
