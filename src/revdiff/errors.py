"""Every error that revdiff raises, and how one shows its place in the text."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import count
from typing import TypeAlias

_EXCERPT_WIDTH = 76
_SERIALS = count()


class Source:
    """The text of one statement, and where it came from. A later one has a higher `serial`."""

    __slots__ = ("file", "line", "serial", "text")

    def __init__(self, text: str, file: str | None = None, line: int = 1) -> None:
        self.text = text
        self.file = file
        self.line = line
        self.serial = next(_SERIALS)


# A source, and where a stretch of its text starts and ends.
Span: TypeAlias = tuple[Source, int, int]


def quote(span: Span, limit: int = 40) -> str:
    """A span's text on one line, shortened in the middle if it is long."""
    source, start, end = span
    text = " ".join(source.text[start:end].split())
    return text if len(text) <= limit else f"{text[: limit // 2]}…{text[-limit // 2 :]}"


def line_of(span: Span) -> int:
    source, start, _ = span
    return source.line + source.text.count("\n", 0, start)


def _columns(text: str) -> int:
    from unicodedata import combining, east_asian_width

    return sum(0 if combining(c) else 2 if east_asian_width(c) in "WF" else 1 for c in text)


def excerpt(span: Span) -> str:
    """The span's line with carets under the span. A long line is cut to the part around it."""
    source, start, end = span
    head = source.text[:start].rpartition("\n")[2].lstrip()
    line = source.text[start:].partition("\n")[0].rstrip()
    if len(head) + len(line) > _EXCERPT_WIDTH:
        keep = max(_EXCERPT_WIDTH // 2, _EXCERPT_WIDTH - len(line))
        head = head if len(head) <= keep else "…" + head[1 - keep :]
        room = _EXCERPT_WIDTH - len(head)
        line = line if len(line) <= room else line[: room - 1] + "…"
    # Control characters in a user's text must not reach the terminal.
    head, line = ("".join(c if c.isprintable() else " " for c in part) for part in (head, line))
    return f"  {head}{line}\n  {' ' * _columns(head)}{'^' * max(1, _columns(line[: end - start]))}"


def located(message: str, span: Span | None) -> str:
    """The message, after its file and line, and above its excerpt."""
    if span is None:
        return message
    file, line = span[0].file, line_of(span)
    place = f"{file}:{line}: " if file else f"line {line}: " if line > 1 else ""
    return f"{place}{message}\n{excerpt(span)}"


def suggestion(name: str, known: Iterable[str]) -> str:
    """A "did you mean" to end a message with, or nothing."""
    from difflib import get_close_matches

    by_lower_case = {candidate.lower(): candidate for candidate in known}
    matches = get_close_matches(name.lower()[:100], by_lower_case, n=1)
    return f"; did you mean '{by_lower_case[matches[0]]}'?" if matches else ""


class Error(Exception):
    """The base of everything that revdiff raises."""

    def __init__(self, message: str, span: Span | None = None) -> None:
        super().__init__(message)
        self.message = message
        self.span = span

    def __str__(self) -> str:
        return located(self.message, self.span)


class FormulaError(Error):
    """The text is not a formula, or names something unknown."""


class ShapeError(Error, ValueError):
    """Arrays do not fit together, or an index is outside one."""


class DomainError(Error):
    """The value is NaN or infinite."""


class LimitError(Error):
    """The work is larger than revdiff takes on."""


class ArgumentError(Error, TypeError, ValueError):
    """An argument or option is missing, unknown or of the wrong kind."""


class DataError(Error):
    """A file cannot be read or written, or its data cannot be used."""


class GradientError(Error, AssertionError):
    """A gradient disagrees with finite differences. `operation` names the operation to blame, if any is."""

    def __init__(self, message: str, operation: str | None = None) -> None:
        super().__init__(message)
        self.operation = operation


class TracingError(Error, TypeError):
    """Traced Python code did something that would lose a derivative."""
