"""Errors and notes, on standard error."""

from __future__ import annotations

import errno
import io
import os
import sys
from typing import TextIO

from revdiff.errors import Error, Span, located

_RED, _YELLOW = "1;31", "1;33"


def prepare_streams() -> None:
    """Any name can be printed whatever the locale, and a closed stream swallows what it is given."""
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        stream = getattr(sys, name)
        if stream is None:
            setattr(sys, name, open(os.devnull, mode))  # noqa: SIM115
        elif mode == "w" and isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")


def is_closed_pipe(error: OSError) -> bool:
    """Windows calls it an invalid argument, as it does a bad name for a file."""
    is_invalid_write = error.errno == errno.EINVAL and error.filename is None
    return isinstance(error, BrokenPipeError) or (is_invalid_write and sys.platform == "win32")


def has_colour(stream: TextIO) -> bool:
    return stream.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"


def _say(label: str, colour: str, text: str) -> None:
    sys.stdout.flush()  # So that the two streams keep their order when they go to one place.
    print(f"\x1b[{colour}m{label}:\x1b[0m" if has_colour(sys.stderr) else f"{label}:", text, file=sys.stderr)


def error(problem: Error | str) -> None:
    _say("error", _RED, str(problem))


def note(message: str, span: Span | None = None) -> None:
    _say("note", _YELLOW, located(message, span))
