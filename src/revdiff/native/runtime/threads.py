"""A pool of native threads that share out a loop's tiles.

Waking a thread takes tens of microseconds, longer than many loops do. So a worker spins briefly after a
job in case another follows, and only then sleeps; and the caller works too, and never waits for a sleeper.
"""

from __future__ import annotations

import ctypes
import os
from functools import cache

from revdiff.native.codegen.interrupts import poll, was_interrupted
from revdiff.native.codegen.python_api import as_pointer, call_c, call_python, immortal
from revdiff.native.ir.builder import Function, Module
from revdiff.native.ir.registers import INT, INT32, POINTER, VOID, Register
from revdiff.native.ir.target import host
from revdiff.native.runtime.cores import MOST_THREADS
from revdiff.native.runtime.jit import MachineCode

_SPINS = 4000
_LINE = 16  # Words; what different threads write is kept in different cache lines.

# The pool's words. _OPEN holds the number of the job that may be joined, or 0.
_OPEN, _KERNEL, _TABLE, _BASES, _FIRST, _TILES, _THREADS = range(7)
_INSIDE, _NON_FINITE = _LINE, _LINE + 1
_TAKEN, _JOBS, _WORKERS = 2 * _LINE, 2 * _LINE + 1, 2 * _LINE + 2
# Then a line for each thread, with the next tile of its share.
_NEXT, _ASLEEP, _LOCK = range(3)
_POOL = immortal((ctypes.c_int64 * ((3 + MOST_THREADS) * _LINE))())

if hasattr(os, "register_at_fork"):  # A child has none of the threads, and starts its own.
    os.register_at_fork(after_in_child=lambda: ctypes.memset(_POOL, 0, ctypes.sizeof(_POOL)))


def _pool(function: Function) -> Register:
    return function.constant(POINTER, ctypes.addressof(_POOL))


def _line(thread: Register) -> Register:
    return _pool(thread.function).at((thread + 3) * _LINE)


def _peek(address: Register) -> Register:
    return address.function.emit(INT, f"load atomic i64, {address} seq_cst, align 8")


def _update(action: str, address: Register, operand: Register | int) -> Register:
    """An atomic `add`, `or` or `xchg`. It gives the word as it was."""
    value = address.function.constant(INT, 0).like(operand)
    return address.function.emit(INT, f"atomicrmw {action} {address}, {value} seq_cst")


def _pause(function: Function) -> None:
    if function.module.target.is_x86:
        function.call("llvm.x86.sse2.pause", VOID)


def _write_work(module: Module) -> None:
    """Each thread starts on its own share, which is then still in its cache, and goes on to the others'."""
    work = module.function("work", VOID, [INT], "internal")
    (me,), pool = work.parameters, _pool(work)
    kernel, table, bases = (pool.at(word).load(POINTER) for word in (_KERNEL, _TABLE, _BASES))
    first, tiles, threads = (pool.at(word).load() for word in (_FIRST, _TILES, _THREADS))
    with work.count(0, threads) as turn:
        share = (me + turn) % threads
        tile = work.variable(_update("add", _line(share).at(_NEXT), 1))
        with work.repeat(lambda: tile.get() < first + (share + 1) * tiles // threads):
            status = work.call(kernel, INT, table, bases, tile.get())
            with work.when(status.differs(0), rare=True):
                _update("or", pool.at(_NON_FINITE), status)
            tile.set(_update("add", _line(share).at(_NEXT), 1))


def _write_worker(module: Module) -> None:
    worker = module.function("worker", VOID, [INT], "internal")
    (me,), pool = worker.parameters, _pool(worker)
    done, spins = worker.variable(0), worker.variable(0)

    def has_job() -> Register:
        job = _peek(pool.at(_OPEN))
        return job.differs(0) & job.differs(done.get())

    with worker.repeat():
        with worker.when(has_job()):
            _update("add", pool.at(_INSIDE), 1)
            job = _peek(pool.at(_OPEN))  # Again: only a job that is open now will wait for this thread.
            done.set(job)
            with worker.when(job.differs(0)), worker.when(me < pool.at(_THREADS).load()):
                worker.call("work", VOID, me)
                spins.set(0)
            _update("add", pool.at(_INSIDE), -1)
        _pause(worker)
        spins.set(spins.get() + 1)
        with worker.when(spins.get() > _SPINS):
            spins.set(0)
            _update("xchg", _line(me).at(_ASLEEP), 1)
            # Whoever clears the flag owes the lock a release, unless it is this thread itself.
            (is_owed,) = worker.either(
                has_job(),
                lambda: [_update("xchg", _line(me).at(_ASLEEP), 0).equals(0)],
                lambda: [me.equals(me)],
            )
            with worker.when(is_owed):
                call_python(worker, "PyThread_acquire_lock", INT32, _line(me).at(_LOCK).load(), 1)


def _write_start_workers(module: Module) -> None:
    start = module.function("start_workers", VOID, [INT], "internal")
    (threads,), pool = start.parameters, _pool(start)
    with start.count(pool.at(_WORKERS).load() + 1, threads) as thread:
        lock = call_python(start, "PyThread_allocate_lock", INT)
        with start.when(lock.equals(0)):
            start.give()
        call_python(start, "PyThread_acquire_lock", INT32, lock, 1)
        _line(thread).at(_LOCK).store(lock)
        call_python(start, "PyThread_start_new_thread", INT, Register(start, POINTER, "@worker"), thread)
        pool.at(_WORKERS).store(thread)


def _write_run_tiles(module: Module) -> None:
    run = module.function("run_tiles", INT, [INT, POINTER, POINTER, INT, INT, INT], "internal")
    kernel, table, bases, first, tiles, threads = run.parameters
    pool = _pool(run)
    # A caller that finds the pool at work for another runs its loop alone.
    (is_alone,) = run.either(
        threads > 1,
        lambda: [_update("xchg", pool.at(_TAKEN), 1).differs(0)],
        lambda: [threads.equals(threads)],
    )
    with run.when(is_alone):
        non_finite = run.variable(0)
        with run.count(first, first + tiles) as tile:
            non_finite.set(non_finite.get() | run.call(as_pointer(kernel), INT, table, bases, tile))
        run.give(non_finite.get())
    for word, value in zip((_KERNEL, _TABLE, _BASES, _FIRST, _TILES, _THREADS), run.parameters, strict=True):
        pool.at(word).store(value)
    with run.count(0, threads) as thread:
        _line(thread).at(_NEXT).store(first + thread * tiles // threads)
    _update("xchg", pool.at(_OPEN), _update("add", pool.at(_JOBS), 1) + 1)
    with run.count(1, threads) as thread:
        asleep = _line(thread).at(_ASLEEP)
        with run.when(_peek(asleep).differs(0)), run.when(_update("xchg", asleep, 0).differs(0)):
            call_python(run, "PyThread_release_lock", VOID, _line(thread).at(_LOCK).load())
    run.call("work", VOID, run.constant(INT, 0))
    _update("xchg", pool.at(_OPEN), 0)
    spins = run.variable(0)
    with run.repeat(lambda: _peek(pool.at(_INSIDE)).differs(0)):
        _pause(run)
        spins.set(spins.get() + 1)
        with run.when((spins.get() % _SPINS).equals(0)):  # A worker may be in a loop of very many steps.
            poll(bases)
        if os.name == "posix":
            with run.when(spins.get() > _SPINS):  # The worker may be waiting for this very core.
                call_c(run, ctypes.CDLL(None), "sched_yield", INT32)
    result = _update("xchg", pool.at(_NON_FINITE), 0)
    _update("xchg", pool.at(_TAKEN), 0)
    run.give(result)


def _write_run_loop(module: Module) -> None:
    run = module.function("run_loop", INT, [INT, POINTER, POINTER, INT, INT, INT])
    kernel, table, bases, tiles, threads, batch = run.parameters
    run.call("start_workers", VOID, threads)
    status = run.variable(0)
    with run.count(0, tiles, batch) as first:
        state = call_python(run, "PyEval_SaveThread", INT)
        count = (tiles - first).intrinsic("smin", batch)
        status.set(status.get() | run.call("run_tiles", INT, kernel, table, bases, first, count, threads))
        call_python(run, "PyEval_RestoreThread", VOID, state)
        with run.when(was_interrupted(bases), rare=True):
            run.give(run.constant(INT, -1))
        with run.when(call_python(run, "PyErr_CheckSignals", INT32).differs(0), rare=True):
            run.give(run.constant(INT, -1))
    run.give(status.get())


@cache
def run_loop_address() -> int:
    """Of `run_loop(kernel, table, bases, tiles, threads, batch)`, for a caller that holds the GIL.

    It lets the GIL go, and takes it back after each batch of tiles to look for Ctrl-C. It gives the OR of
    what the tiles give, or -1 with an exception set.
    """
    module = Module(host())
    for write in (_write_work, _write_worker, _write_start_workers, _write_run_tiles, _write_run_loop):
        write(module)
    # It spends its time on waiting, so only the time to compile it counts.
    return immortal(MachineCode(module, effort=0)).addresses["run_loop"]
