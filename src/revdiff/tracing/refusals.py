"""Refusals that a traced function cannot swallow. With `except TypeError` it would go on down a path that
the plain function never takes.
"""

from __future__ import annotations

from contextvars import ContextVar

from revdiff.errors import TracingError
from revdiff.tracing.foreign import complaint_about_scipy

_made: ContextVar[list[TracingError] | None] = ContextVar("refusals", default=None)


def refusal(message: str, may_blame_scipy: bool = True) -> TracingError:
    """The error for what the plain function can do, and tracing cannot."""
    error = TracingError((may_blame_scipy and complaint_about_scipy()) or message)
    if (made := _made.get()) is not None:
        made.append(error)
    return error


class RefusalsStand:
    """Raises the block's first refusal, whatever the block has made of it."""

    def __enter__(self) -> None:
        self._refusals: list[TracingError] = []
        self._token = _made.set(self._refusals)

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        _made.reset(self._token)
        if self._refusals and isinstance(error, Exception | None) and not isinstance(error, TracingError):
            raise self._refusals[0] from None
