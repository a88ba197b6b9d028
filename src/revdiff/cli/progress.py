"""A progress bar on a terminal, for work that turns out to be long."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from time import monotonic
from typing import Any

QUIET_SECONDS = 0.5


@contextmanager
def progress_bar(
    is_wanted: bool = True, is_prompt: bool = False
) -> Iterator[Callable[[str, int, int], None]]:
    """Gives a function of what is being done, how much of it is done, and how much there is, or 0."""
    start, bar, is_shown = monotonic(), list[Any](), is_wanted and sys.stderr.isatty()

    def update(description: str, done: int, total: int) -> None:
        if is_shown and not bar and (is_prompt or monotonic() - start >= QUIET_SECONDS):
            from rich.console import Console
            from rich.progress import Progress

            progress = Progress(console=Console(stderr=True), transient=True, redirect_stdout=False)
            bar.extend([stack.enter_context(progress), progress.add_task("", total=None)])
        if bar:
            bar[0].update(bar[1], description=description, completed=done, total=total or None)

    with ExitStack() as stack:
        yield update
