"""Shares a long batch among processes. What is printed is the same as from one."""

from __future__ import annotations

import io
import multiprocessing
import signal
import sys
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from itertools import groupby
from multiprocessing.connection import Connection

from revdiff.cli.reporter import Reporter
from revdiff.errors import Source
from revdiff.syntax.lines import are_mentioned

_CHUNK = 100
_WORTH_A_FORK = 5 * _CHUNK


def _work(
    reporter: Reporter, chunks: Sequence[Sequence[Source]], pipe: Connection, inherited: Sequence[Connection]
) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the parent to act on.
    sys.stderr = io.StringIO()  # The parent does what fails here, and a broken pipe to it is no news.
    for reader in inherited:  # So that the pipes do break if the parent is killed.
        reader.close()
    for chunk in chunks:
        pipe.send([reporter.outcome(source) for source in chunk])


def _share(reporter: Reporter, sources: Sequence[Source], processes: int) -> None:
    """Each worker has its own pipe and shares no lock, so its death is just the end of that pipe. The
    standard pools can wait for ever on a worker that dies in the middle of a message.
    """
    chunks = [sources[start : start + _CHUNK] for start in range(0, len(sources), _CHUNK)]
    context, count = multiprocessing.get_context("fork"), min(processes, len(chunks))
    readers: list[Connection] = []
    sys.stdout.flush()
    with ExitStack() as cleanup:
        for first in range(count):
            reader, writer = context.Pipe(duplex=False)
            readers.append(cleanup.enter_context(reader))
            worker = context.Process(target=_work, args=(reporter, chunks[first::count], writer, readers))
            with writer, suppress(OSError):  # One that cannot start is like one that has died.
                worker.start()
                cleanup.callback(worker.join)
                cleanup.callback(worker.kill)
        for position, chunk in enumerate(chunks):
            try:
                outcomes = readers[position % count].recv()
            except (EOFError, OSError):
                outcomes = map(reporter.outcome, chunk)
            for outcome in outcomes:
                reporter.emit(outcome)


def run_in_parallel(reporter: Reporter, sources: Sequence[Source], processes: int) -> None:
    """A definition that another statement mentions is read here. The runs between those are shared out."""
    is_needed_here = [*are_mentioned(sources)[:-1], True]
    for is_needed, group in groupby(zip(is_needed_here, sources, strict=True), lambda pair: pair[0]):
        run = [source for _, source in group]
        if is_needed or len(run) < _WORTH_A_FORK:
            for source in run:
                reporter.run(source)
        else:
            _share(reporter, run, processes)
