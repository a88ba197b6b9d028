"""Shares a long batch among processes. What is printed is the same as from one."""

from __future__ import annotations

import io
import multiprocessing
import signal
import sys
from collections.abc import Sequence
from itertools import groupby

from revdiff.cli.reporter import Outcome, Reporter
from revdiff.errors import Source
from revdiff.syntax.lines import are_mentioned

_CHUNK = 100
_WORTH_A_FORK = 5 * _CHUNK

# A worker's copy, as it was at the fork.
_inherited: tuple[Reporter, Sequence[Source]]


def _start_worker(reporter: Reporter, sources: Sequence[Source]) -> None:
    global _inherited
    _inherited = reporter, sources
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the parent to act on.
    sys.stderr = io.StringIO()  # If the parent is killed, the broken pipe to it is no news.


def _outcomes(start: int) -> list[Outcome]:
    reporter, sources = _inherited
    return [reporter.outcome(source) for source in sources[start : start + _CHUNK]]


def run_in_parallel(reporter: Reporter, sources: Sequence[Source], processes: int) -> None:
    """A definition that another statement mentions is read here. The runs between those are shared out."""
    is_needed_here = [*are_mentioned(sources)[:-1], True]
    for is_needed, group in groupby(zip(is_needed_here, sources, strict=True), lambda pair: pair[0]):
        run = [source for _, source in group]
        if is_needed or len(run) < _WORTH_A_FORK:
            for source in run:
                reporter.run(source)
            continue
        sys.stdout.flush()
        starts = range(0, len(run), _CHUNK)
        with multiprocessing.get_context("fork").Pool(
            min(processes, len(starts)), _start_worker, (reporter, run)
        ) as pool:
            for outcomes in pool.imap(_outcomes, starts):
                for outcome in outcomes:
                    reporter.emit(outcome)
