"""The entry point: picks the command, and makes sure that no failure shows a traceback."""

from __future__ import annotations

import gc
import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from importlib import import_module
from typing import NoReturn

from revdiff.cli import console
from revdiff.errors import Error

# Each is a module of this package, with `add_arguments(parser)`, and `run(options)` for the exit status;
# or, if it needs only the formula, `show(formula, options)`.
COMMANDS = {
    "explain": "show the numbered chain, the forward pass and the reverse sweep",
    "graph": "draw the chain, with values and adjoints",
    "derive": "write each partial as a formula",
    "export": "write a stand-alone value-and-gradient function in C or Python",
    "table": "add the value and partials to each row of a data file",
    "fit": "fit a model to data, with errors, intervals and bands",
    "minimize": "find the local minimum from the given point",
    "maximize": "find the local maximum from the given point",
    "plot": "draw the function, its derivative and the tangent at the point",
}
_POOL_SETTINGS = {"numpy": "OMP_NUM_THREADS", "polars": "POLARS_MAX_THREADS"}
_SIGNALLED = 128  # A shell reports death by a signal as this plus its number.
_INTERRUPTED, _PIPE_CLOSED = _SIGNALLED + 2, _SIGNALLED + 13


def _dispatch(arguments: Sequence[str]) -> int:
    if arguments and arguments[0] in COMMANDS:
        from revdiff.cli.options import parse_arguments, run_command

        name, command = arguments[0], import_module(f"revdiff.cli.{arguments[0]}")
        options = parse_arguments(f"revdiff {name}", COMMANDS[name], command.add_arguments, arguments[1:])
        return run_command(command, options)
    from revdiff.cli import evaluate

    return evaluate.main(arguments, COMMANDS)


def _unwind_when_terminated() -> None:
    """As after Ctrl-C, no draft or temporary file stays behind. What `nohup` ignores stays ignored."""
    import signal

    for name in ("SIGTERM", "SIGHUP"):
        if (ending := getattr(signal, name, None)) and signal.getsignal(ending) == signal.SIG_DFL:
            signal.signal(ending, lambda number, _: sys.exit(_SIGNALLED + number))


class _PoolCapper:
    """Holds the pools of BLAS and Polars to revdiff's own limit. They read theirs as they load, so this
    watches the imports, and a job that needs neither does not pay to look for a quota.
    """

    @staticmethod
    def find_spec(module: str, path: object = None, target: object = None) -> None:
        if module not in _POOL_SETTINGS:
            return
        from revdiff.native.runtime.cores import thread_limit, visible_cores

        with suppress(Error):  # A bad REVDIFF_THREADS is reported by the work that it is meant for.
            if (limit := thread_limit()) < visible_cores():
                os.environ.setdefault(_POOL_SETTINGS[module], str(limit))


def command() -> NoReturn:
    """`main`, for a process that does nothing else."""
    gc.set_threshold(200_000)  # A chain is many small objects that all live on, so a search finds little.
    sys.meta_path.insert(0, _PoolCapper)
    if not COMMANDS.keys().isdisjoint(sys.argv[1:2]):
        _unwind_when_terminated()
    status = main()
    if "numpy" in sys.modules or "multiprocessing" in sys.modules or sys.gettrace() or sys.getprofile():
        sys.exit(status)
    # Nothing is left open, and taking every module apart would cost more than a formula does.
    sys.stderr.flush()
    os._exit(status)


def main(arguments: Sequence[str] | None = None) -> int:
    console.prepare_streams()
    try:
        try:
            return _dispatch(sys.argv[1:] if arguments is None else arguments)
        finally:
            sys.stdout.flush()
    except Error as error:
        console.error(error)
    except MemoryError:
        console.error("there is not enough memory for this")
    except KeyboardInterrupt:
        return _INTERRUPTED
    except OSError as error:
        # Python flushes once more as it exits, and would complain a second time.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if console.is_closed_pipe(error):
            return _PIPE_CLOSED
        console.error(f"input or output failed: {error.strerror or error}")
    return 1
