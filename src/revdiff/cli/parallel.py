"""Shares a long batch among processes. What is printed is the same as from one."""

from __future__ import annotations

import io
import multiprocessing
import signal
import sys
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack, suppress
from multiprocessing.connection import Connection

from revdiff.cli.reporter import Outcome
from revdiff.errors import Source

Chunk = Sequence[Source]
Job = Callable[[Chunk], Iterable[Outcome]]


def _work(job: Job, chunks: Sequence[Chunk], pipe: Connection, inherited: Sequence[Connection]) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the parent to act on.
    sys.stderr = io.StringIO()  # The parent does what fails here, and a broken pipe to it is no news.
    for reader in inherited:  # So that the pipes do break if the parent is killed.
        reader.close()
    for chunk in chunks:
        pipe.send(list(map(tuple, job(chunk))))


def share(
    job: Job, chunks: Sequence[Chunk], processes: int, emit: Callable[[Iterable[Outcome]], None]
) -> None:
    """Each worker has its own pipe and shares no lock, so its death is just the end of that pipe. The
    standard pools can wait for ever on a worker that dies in the middle of a message.
    """
    context, count = multiprocessing.get_context("fork"), min(processes, len(chunks))
    readers: list[Connection] = []
    sys.stdout.flush()
    with ExitStack() as cleanup:
        for first in range(count):
            reader, writer = context.Pipe(duplex=False)
            readers.append(cleanup.enter_context(reader))
            worker = context.Process(target=_work, args=(job, chunks[first::count], writer, readers))
            with writer, suppress(OSError):  # One that cannot start is like one that has died.
                worker.start()
                cleanup.callback(worker.join)
                cleanup.callback(worker.kill)
        for position, chunk in enumerate(chunks):
            try:
                outcomes = readers[position % count].recv()
            except (EOFError, OSError):
                outcomes = job(chunk)
            emit(outcomes)
