"""Goes through a text once, a block at a time, and gives its tables."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator

import polars as pl

from revdiff.data.cells import LINE, NUMBER, ROW, SPACES, cell_pattern, numbered_lines
from revdiff.data.outline import AHEAD, COMMENT, FAILED_CELL, SUMMARY, Finder, Outline

_BLANK = r'^[\s,;|"]*$'
_HASH_LABEL = r"^ *[#%][^#%\s].*[,;|\t]"  # Such as #12, in what may be a row as well as a comment.
_COMMENT_AMONG_LABELS = r"^ *[#%]([#%\s]|[^,;|\t]*$)"


class Scanner:
    """Iterating gives each table, and passes over any rows of the one before that were not read."""

    def __init__(self, name: str, sheet: str, pieces: Iterable[str], finder: Finder) -> None:
        self.sheet, self.source, self.finder = sheet, f"{name}, sheet {sheet!r}" if sheet else name, finder
        self.parts = 0  # Tables, and lines that are neither their rows nor their titles.
        self._blocks = numbered_lines(pieces)
        self._view, self._is_last = next(self._blocks), False
        self.above: list[str] = []

    def ahead(self) -> tuple[pl.Series, int]:
        """The lines in view, and how many of them have enough in view below to be judged."""
        while self._view.height < 3 * AHEAD and not self._is_last:
            block = next(self._blocks, None)
            self._view, self._is_last = (
                self._view if block is None else self._view.vstack(block),
                block is None,
            )
        if self.finder.lines and (is_past := self._view[ROW] > self.finder.lines[1]).any():
            self._view, self._is_last = self._view.filter(~is_past), True
        return self._view[LINE], self._view.height - AHEAD * (not self._is_last)

    def take(self, count: int) -> pl.DataFrame:
        taken, self._view = self._view[:count], self._view[count:]
        self.above = (self.above + taken[LINE].tail(AHEAD).to_list())[-AHEAD:]
        return taken

    def __iter__(self) -> Iterator[TextTable]:
        first, wordy, previous = (self.finder.lines or [1])[0], list[str](), None
        while self.ahead()[1] and self._view[ROW][0] < first:  # The titles may be far above the lines given.
            passed = self.take(int((self._view[ROW] < first).sum()))[LINE]
            wordy = [*wordy, *passed.filter(~passed.str.contains(r"[,;|\s]-?\d[^,;|\s]*$"))][-AHEAD:]
            self.above = wordy + self.above[-2:]
        top = self.ahead()[0].head(5 * AHEAD).to_list()
        plain = [index for index, line in enumerate(top) if self.finder.has_content(line)]
        if plain and sum(bool(re.match(_HASH_LABEL, line)) for line in top[plain[0] :]) >= len(plain):
            self.finder = self.finder._replace(comment=_COMMENT_AMONG_LABELS)
        while count := min(self.ahead()[1], AHEAD):
            first, lines = len(self.above), [*self.above, *self._view[LINE].head(2 * AHEAD)]
            outline = self.finder.find(lines, first, first + count)
            header = outline.header.line if outline else -1
            for index, line in enumerate(self.take(outline.start - first if outline else count)[LINE], first):
                self.parts += index != header and not re.match(f"{_BLANK}|{COMMENT}", line)
            if outline:
                if (
                    previous
                    and header < 0
                    and not outline.is_labelled
                    and previous.numeric == outline.numeric
                ):
                    outline.titles[: len(previous.titles)] = previous.titles[
                        : len(outline.titles)
                    ]  # It resumes.
                self.parts, previous = self.parts + 1, outline
                yield (table := TextTable(self, outline, lines[header] if header >= 0 else None))
                for _ in table.blocks:
                    pass


class TextTable:
    """`top` is the first block of its lines, and `blocks` gives the others. `used` are the wanted places."""

    def __init__(self, scanner: Scanner, outline: Outline, header: str | None) -> None:
        self.scanner, self.outline, self._header = scanner, outline, header
        wanted = scanner.finder.wanted
        found = wanted.matches(outline.titles)
        self.used = {options[0] for options in found.values()}
        self.fits = {*wanted.required, *wanted.chosen} <= set(found) and bool(found or not wanted.names)
        self.merit = (
            self.fits,
            len(found) * (not self.fits),
            all("n" in outline.columns[i] for i in self.used),
        )
        self.has_hash_labels = scanner.finder.comment != COMMENT and 0 not in self.used
        self.first = self.last = self.size = self.first_hash_row = 0
        self.has_ended, self.blocks = False, self._blocks()
        self.top = next(self.blocks)

    def __str__(self) -> str:
        return f"{self.first}-{self.last}" + f" of sheet {self.scanner.sheet!r}" * bool(self.scanner.sheet)

    def _doubts(self, lines: pl.Series, is_skipped: pl.Series) -> pl.Series:
        """The indices of the lines that may end the table, which are all but the plainest rows."""
        outline, separator = self.outline, self.outline.separator
        gap = r"\s" if separator == SPACES else pl.escape_regex(separator)
        number = "|".join([NUMBER, *map(pl.escape_regex, self.scanner.finder.missing)])
        before = f"(?:{cell_pattern(separator)}){{{outline.numeric[0]}}}"
        is_odd = ~lines.str.contains(rf'^{before}[{gap}\s"]*(?:(?:{number})[\s"]*(?:{gap}|$)|$)')
        if outline.is_labelled:
            is_odd |= lines.str.contains(SUMMARY + r"|^\W*\d" * outline.may_be_settings)
        is_odd = (is_odd | lines.eq_missing(self._header)) & ~is_skipped
        if is_skipped.any():  # So may a gap, if the lines around it differ.
            filled = lines.str.count_matches(rf"[^{gap}\s][^{gap}]*").set(is_skipped, None)
            is_odd |= filled.fill_null(strategy="forward").ne_missing(filled.fill_null(strategy="backward"))
        return is_odd.arg_true()

    def _blocks(self) -> Iterator[pl.DataFrame]:
        scanner, finder, outline = self.scanner, self.scanner.finder, self.outline
        while not self.has_ended:
            lines, end = scanner.ahead()
            is_skipped = lines.str.contains(f"{_BLANK}|{finder.comment if self.has_hash_labels else COMMENT}")
            if is_skipped.any():
                is_skipped &= ~lines.str.contains(FAILED_CELL)
            self.has_ended, settled, text = end == len(lines), int(not self.size), list[str]()
            for index in [] if finder.lines else self._doubts(lines, is_skipped):
                if settled <= index < end:
                    text = text or ["", *scanner.above][-1:] + lines.to_list()
                    count, goes_on = finder.interruption(outline, text[index : index + AHEAD])
                    settled = index + count
                    if not goes_on:
                        self.has_ended, end = True, settled
                        break
            taken = scanner.take(end := max(end, settled))
            rows = taken.filter(~is_skipped[:end])
            if 0 not in self.used and not self.first_hash_row and (self.has_hash_labels or rows.height < end):
                gaps = pl.col(LINE).str.count_matches(outline.separator, literal=True)
                hashed = taken.filter(pl.col(LINE).str.contains(_HASH_LABEL), gaps >= len(outline.titles) - 1)
                self.first_hash_row = next(iter(hashed[ROW]), 0)
            if rows.height:
                self.first, self.last = self.first or rows[ROW][0], rows[ROW][-1]
                self.size += rows.height
            yield rows
