"""Runs a long batch. What is printed is the same as if each statement ran by itself, in turn."""

from __future__ import annotations

import re
import sys
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import groupby

from revdiff.api.evaluation import Result
from revdiff.api.templates import evaluate_alike
from revdiff.cli.reporter import Outcome, Reporter
from revdiff.errors import Source
from revdiff.native.runtime.cores import thread_limit
from revdiff.syntax.lines import NUMBERS, are_needed

_WORTH_A_TEMPLATE, _WORTH_A_FORK, _MOST_AT_ONCE = 8, 500, 1000


def _alike(
    reporter: Reporter, sources: Sequence[Source], splits: Sequence[list[str]]
) -> Iterator[Outcome | None]:
    """Of statements whose texts, split at their numbers, differ only in those."""
    settings, columns = reporter.settings, list(zip(*splits, strict=True))
    blanks = {place: columns[place] for place in range(1, len(columns), 2) if len(set(columns[place])) > 1}
    if found := evaluate_alike(reporter.workspace, splits[0], blanks, settings.wrt, settings.mode):
        formula, wrt, rows = found
        result = Result(formula, 0.0, {}, [])
        for source, row in zip(sources, rows, strict=True):
            if row:
                result.line, result.value, result.grad = (
                    source.line,
                    row[0],
                    dict(zip(wrt, row[1:], strict=False)),
                )
                if settings.format == "json":
                    result.point = dict(zip(formula.parameters, row[1 + len(wrt) :], strict=True))
            yield Outcome(reporter.written(result)) if row else None


def _outcomes(reporter: Reporter, sources: Sequence[Source]) -> Iterator[Outcome]:
    """Of statements that do not need each other."""
    known: dict[int, Outcome | None] = {}
    if not (reporter.settings.hessian or reporter.settings.check):
        splits, groups = (
            [re.split(NUMBERS, source.text) for source in sources],
            dict[tuple[str, ...], list[int]](),
        )
        for position, pieces in enumerate(splits):
            groups.setdefault(tuple(pieces[::2]), []).append(position)
        for group in groups.values():
            if len(group) >= _WORTH_A_TEMPLATE:
                found = _alike(reporter, [sources[i] for i in group], [splits[i] for i in group])
                known.update(zip(group, found, strict=False))
    return (known.get(position) or reporter.outcome(source) for position, source in enumerate(sources))


def run_batch(reporter: Reporter, sources: Sequence[Source], is_last: bool) -> None:
    """A definition that another statement may need is read here and now. The runs between those are not."""
    processes = thread_limit() if sys.platform == "linux" else 1
    needed = [*are_needed(sources, is_last)[:-1], True]
    for is_needed, group in groupby(zip(needed, sources, strict=True), lambda pair: pair[0]):
        run = [source for _, source in group]
        size = min(max(len(run) // (8 * processes), 100), _MOST_AT_ONCE)
        chunks = [run[start : start + size] for start in range(0, len(run), size)]
        if is_needed:
            reporter.emit_all(map(reporter.outcome, run))
            continue
        if processes > 1 and len(run) >= _WORTH_A_FORK:
            from revdiff.cli.parallel import share

            share(partial(_outcomes, reporter), chunks, processes, reporter.emit_all)
        else:
            for chunk in chunks:
                reporter.emit_all(_outcomes(reporter, chunk))
        reporter.workspace.scope.last = None  # Which of them gave the last result is not known here.
