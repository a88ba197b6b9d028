"""Statements from standard input, as they arrive."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from queue import Empty, Queue
from threading import Thread
from time import monotonic

from revdiff.errors import Error, Source
from revdiff.files import DecodedText
from revdiff.syntax.lines import Splitter

# After this long with no further line, the writer is taken to be waiting for the answer.
_PATIENCE_SECONDS = 0.2
# A writer that keeps up this pace has its lines ready, and those of so long a stretch run as one batch.
_PACE_SECONDS, _LONGEST_SECONDS = 0.005, 0.5


def _read_blocks(blocks: Queue[str | OSError | Error]) -> None:
    """Puts whole lines in the queue, and then "" for the end."""
    try:
        # A reader of its own: Python cannot exit while a thread waits inside sys.stdin's.
        with open(sys.stdin.fileno(), "rb", closefd=False) as stream:
            for text in filter(None, DecodedText(iter(stream.read1, b""), "standard input")):
                blocks.put(text)
        blocks.put("")
    except (OSError, Error) as error:
        blocks.put(error)


def piped_statements() -> Iterator[tuple[list[Source], bool]]:
    """Those that have come, and whether they are the last.

    A whole statement waits a moment for a line that continues it. If one comes later still, the longer
    statement is given too.
    """
    blocks: Queue[str | OSError | Error] = Queue(maxsize=100)
    Thread(target=_read_blocks, args=(blocks,), daemon=True).start()
    splitter, ready, since = Splitter(), list[Source](), 0.0
    given: tuple[int, str] | None = None

    def add(source: Source | None) -> None:
        nonlocal given
        if source and (source.line, source.text) != given:
            given = source.line, source.text
            ready.append(source)

    while True:
        if not ready:
            sys.stdout.flush()
        try:
            block = blocks.get(timeout=_PACE_SECONDS if ready else _PATIENCE_SECONDS)
        except Empty:
            block = None
            add(None if ready or splitter.is_open else splitter.pending)
        if isinstance(block, str):
            since = since if ready else monotonic()
            for line in block.split("\n")[:-1]:
                add(splitter.feed(line))
            add(None if block else splitter.pending)
        if not (block and isinstance(block, str)) or monotonic() - since > _LONGEST_SECONDS:
            yield ready, block == ""
            ready = []
        if isinstance(block, Exception):
            raise block
        if block == "":
            return
