"""Statements from standard input, as they arrive."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from queue import Empty, Queue
from threading import Thread

from revdiff.errors import Error, Source
from revdiff.files import DecodedText
from revdiff.syntax.lines import Splitter

# After this long with no further line, the writer is taken to be waiting for the answer.
_PATIENCE_SECONDS = 0.2


def _read_lines(lines: Queue[str | OSError | Error]) -> None:
    """Puts each line in the queue, and then "" for the end."""
    try:
        # A reader of its own: Python cannot exit while a thread waits inside sys.stdin's.
        with open(sys.stdin.fileno(), "rb", closefd=False) as stream:
            for text in DecodedText(iter(stream.read1, b""), "standard input"):
                for line in text.split("\n")[:-1]:
                    lines.put(line + "\n")
        lines.put("")
    except (OSError, Error) as error:
        lines.put(error)


def piped_statements() -> Iterator[Source]:
    """A whole statement waits a moment for a line that continues it. If one comes later still, the
    longer statement is given too.
    """
    lines: Queue[str | OSError | Error] = Queue(maxsize=10_000)
    Thread(target=_read_lines, args=(lines,), daemon=True).start()
    splitter = Splitter()
    given: tuple[int, str] | None = None

    def fresh(source: Source | None) -> Iterator[Source]:
        nonlocal given
        if source and (source.line, source.text) != given:
            given = source.line, source.text
            yield source

    while True:
        if lines.empty():
            sys.stdout.flush()
        try:
            line = lines.get(timeout=_PATIENCE_SECONDS)
        except Empty:
            yield from fresh(None if splitter.is_open else splitter.pending)
            continue
        if not isinstance(line, str):
            raise line
        yield from fresh(splitter.feed(line) if line else splitter.pending)
        if not line:
            return
