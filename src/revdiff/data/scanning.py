"""Goes through a text once, a block at a time, and gives its tables."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from itertools import takewhile

import polars as pl

from revdiff.data.cells import LINE, NUMBER, ROW, SPACES, Line, cell_pattern, numbered_lines
from revdiff.data.outline import (
    AHEAD,
    COMMENT,
    FAILED_CELL,
    FOOTER,
    MAYBE_SUMMARY,
    MOST_CLOSING_ROWS,
    SUMMARY,
    Finder,
    Outline,
)

_BLANK = r'^[\s,;|"]*$'
_HASH_LABEL = r"^ *[#%][^#%\s].*[,;|\t]"  # Such as #a, in what may be a row as well as a comment.
_NUMBERED_LABEL = r"^ *#\d+([,;|\t]| +-?\d)"
_COMMENT_AMONG_LABELS = r"^ *[#%]([#%\s]|(\D|\d+ +[^-\d\s])[^,;|\t]*$|\d*$)"


def _has_hash_labels(lines: list[str], finder: Finder) -> bool:
    """Whether most rows start as #a does, or some as #12 and none with a number, as one put aside would."""
    plain = list(filter(finder.has_content, lines))
    below = lines[lines.index(plain[0]) :] if plain else []
    if sum(bool(re.match(_HASH_LABEL, line)) for line in below) >= len(plain) > 0:
        return True
    has_numbered = any(re.match(_NUMBERED_LABEL, line) for line in lines)
    return has_numbered and not any(re.match(r"\W*\d", line) for line in plain)


def _starts_with_labels(lines: list[str], finder: Finder) -> bool:
    """Whether the first column is one whose text is asked for."""
    if not (wanted := finder.wanted).labels:
        return False
    firsts = {Line(line, mark).cells[0] for line in lines[:AHEAD] if line.strip() for mark in ",;|\t "}
    matches = (wanted.matches([first]) for first in firsts)
    return any(
        name in wanted.labels and wanted.numeric({name: 0}) == {} for found in matches for name in found
    )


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
        if is_grouped := _starts_with_labels(top, self.finder):
            self.finder = self.finder._replace(groups=set())
        if self.finder.comment == COMMENT and (is_grouped or _has_hash_labels(top, self.finder)):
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
        self.used = {*wanted.numeric({name: options[0] for name, options in found.items()}).values()}
        self.fits = {*wanted.required, *wanted.chosen, *wanted.labels} <= set(found) and bool(
            found or not wanted.names
        )
        self.merit = (
            self.fits,
            len(found) * (not self.fits),
            all("n" in outline.columns[i] for i in self.used),
        )
        self.has_hash_labels = scanner.finder.comment != COMMENT and 0 not in self.used
        self.first = self.last = self.size = 0
        self.ambiguity = self.hash_note = ""  # They matter only if this table is chosen.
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
        is_odd |= lines.str.contains(FOOTER)
        if outline.is_labelled:
            is_odd |= lines.str.contains(SUMMARY + r"|^\W*\d" * outline.may_be_settings)
        is_odd = (is_odd | lines.eq_missing(self._header)) & ~is_skipped
        if is_skipped.any():  # So may a gap, if the lines around it differ.
            filled = lines.str.count_matches(rf"[^{gap}\s][^{gap}]*").set(is_skipped, None)
            is_odd |= filled.fill_null(strategy="forward").ne_missing(filled.fill_null(strategy="backward"))
        return is_odd.arg_true()

    def _ambiguity(self, rows: pl.DataFrame, is_first: bool) -> str:
        """Why the rows just taken may be read in two ways, and what settles it."""
        outline, finder, lines = self.outline, self.scanner.finder, rows[LINE]
        is_unsettled = outline.separator == "," and not (finder.separator or any(outline.titles))
        if is_first and is_unsettled and self.used == {0} and all(map(finder.may_be_one_number, lines)):
            whole = "--separator tab" if "." in lines[0] or finder.decimal else "--decimal comma"
            return (
                f"row {self.first}: {lines[0].strip()!r} may be one number or several; "
                f"give {whole} for one, or --separator , for several"
            )
        if outline.is_labelled and not finder.lines:
            is_last = (rows[ROW] == self.last) & self.has_ended
            is_summary = lines.str.contains(SUMMARY) | (is_last & bool(re.match(MAYBE_SUMMARY, lines[-1])))
            for index in is_summary.arg_true():
                near = lines.slice(max(index - AHEAD, 0), 2 * AHEAD).to_list()
                if finder.names_a_group(Line(lines[index], outline.separator), near):
                    continue
                return (
                    f"row {rows[ROW][index]}: its label may mark a summary of other rows; "
                    f"start it with '# ' to leave it out, or give --lines {self.first}: to keep it"
                )
        return ""

    def _setting_apart(self, head: list[str]) -> str:
        """Settings may look just like rows: a first line of values, or last lines of a name and a value."""
        outline, finder = self.outline, self.scanner.finder

        def kind(line: str) -> str:
            """A row is r, a comment #, and a gap or a heading is a space."""
            if finder.has_content(line):
                return " " if Line(line, outline.separator).shape == "w" else "r"
            return " " if re.match(_BLANK, line) else "#"

        if not outline.header.names and (gap := re.match("r +(?=rr)", "".join(map(kind, head)))):
            self.scanner.parts += 1  # Even if it is kept, a note gives the lines.
            form, *others = (re.sub(r"[-+]?\d+|[^\W\d]+", "0", line) for line in head)
            has_fraction = any(
                re.search(r"\d[.,]\d", cell) for cell in Line(head[0], outline.separator).cells
            )
            if not (has_fraction and form in others):  # Whole numbers alone show no likeness to the rows.
                return (
                    f"row {self.first}: it stands apart, and may be settings; give --lines "
                    f"{self.first + gap.end()}: to leave it out, or --lines {self.first}: to keep it"
                )
        last = next(filter(finder.has_content, reversed(self.scanner.above)), "")
        if self.has_ended and outline.is_labelled and Line(last, outline.separator).width == 2:
            tail = "".join(map(kind, self.scanner.above)).rstrip(" #")[self.first - self.last - 1 :]
            if gap := re.search(f"(?<=rr) [ #r]{{1,{MOST_CLOSING_ROWS}}}$", tail):
                end = self.last - len(gap[0])
                return (
                    f"row {end + 1}: the lines after this gap may be settings; give --lines "
                    f"{self.first}:{end} to leave them out, or --lines {self.first}:{self.last} to keep them"
                )
        return ""

    def _hash_note(self, lines: pl.Series, first: int) -> str:
        """On the first of these lines that starts as a comment does, and is otherwise a row."""
        outline = self.outline
        for index in (lines.str.contains(rf"{COMMENT}.*\d") & (0 not in self.used)).arg_true().head(AHEAD):
            line = Line(lines[index], outline.separator)
            has_numbers = all(line.at(place) == "n" for place in outline.numeric if place)
            if has_numbers and 1 < line.width <= len(outline.titles) and not re.match(FAILED_CELL, line.text):
                fate = (
                    "read as data; to leave it out, start it with '# '"
                    if self.has_hash_labels and self.scanner.finder.has_content(line.text)
                    else "left out as a comment; to keep it, put its first cell in quotes"
                )
                row = first + index + lines[:index].str.count_matches("\r").sum()
                return f"row {row} starts with {line.text.lstrip()[0]!r} and is {fate}"
        return ""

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
            end, is_first = max(end, settled), not self.size
            # The comments that adjoin the table may be its first or last rows.
            above = scanner.above if is_first else []
            before = [*takewhile(lambda t: t != self._header and not finder.has_content(t), above[::-1])][
                ::-1
            ]
            after = (~is_skipped[end:]).extend_constant(True, 1).arg_max() if self.has_ended else 0
            taken = scanner.take(end)
            rows = taken.filter(~is_skipped[:end])
            if taken.height and not self.hash_note:
                nearby = pl.concat([pl.Series(LINE, before, pl.String), lines[: end + (after or 0)]])
                self.hash_note = self._hash_note(nearby, taken[ROW][0] - len(before))
            if rows.height:
                self.first, self.last = self.first or rows[ROW][0], rows[ROW][-1]
                self.size += rows.height
                self.ambiguity = self.ambiguity or self._ambiguity(rows, is_first)
            if not (self.ambiguity or finder.lines):
                self.ambiguity = self._setting_apart(taken[LINE].head(MOST_CLOSING_ROWS * is_first).to_list())
            yield rows
