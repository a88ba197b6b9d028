"""Statements from standard input, as they arrive."""

from __future__ import annotations

import codecs
import io
import json
import sys
from collections.abc import Iterator
from queue import Empty, Queue
from threading import Thread

from revdiff.errors import Source
from revdiff.files import WINDOWS_ENCODING
from revdiff.syntax.lines import Splitter

# After this long with no further line, the writer is taken to be waiting for the answer.
_PATIENCE_SECONDS = 0.2


def _as_windows_text(error: UnicodeError) -> tuple[str, int]:
    """A stream cannot be tried whole as a file is, so each stretch that is not Unicode is read alone."""
    assert isinstance(error, UnicodeDecodeError)
    return error.object[error.start : error.end].decode(WINDOWS_ENCODING, "replace"), error.end


codecs.register_error("revdiff.windows", _as_windows_text)


def _read_lines(lines: Queue[str | OSError]) -> None:
    """Puts each line in the queue, and then "" for the end."""
    try:
        # A reader of its own: Python cannot exit while a thread waits inside sys.stdin's.
        with open(sys.stdin.fileno(), "rb", closefd=False) as stream:
            encoding = json.detect_encoding(stream.peek(4))
            for line in io.TextIOWrapper(stream, encoding, errors="revdiff.windows"):
                lines.put(line)
        lines.put("")
    except OSError as error:
        lines.put(error)


def piped_statements() -> Iterator[Source]:
    """A whole statement waits a moment for a line that continues it. If one comes later still, the
    longer statement is given too.
    """
    lines: Queue[str | OSError] = Queue(maxsize=10_000)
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
        if isinstance(line, OSError):
            raise line
        yield from fresh(splitter.feed(line) if line else splitter.pending)
        if not line:
            return
