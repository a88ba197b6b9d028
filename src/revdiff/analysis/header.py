"""Finds, in the first lines of a text file, the header and what separates the cells."""

from __future__ import annotations

import csv
import re
from collections.abc import Iterator, Sequence
from statistics import mean, mode
from typing import NamedTuple

from revdiff.analysis.columns import Wanted

SPACES = " "
SPACED_CELL = r'"[^"]*"|\S+'
# Of those that do equally well, the first is taken.
_SEPARATORS = ("\t", ";", ",", SPACES)
# A title keeps a unit that follows it in brackets.
_SPACED_TITLE = r'"[^"]*"|\S+(?: [(\[][^)\]]*[)\]])?'
_NUMBER = re.compile(r"[-+−]?(?:[.,]?\d[\d.,]*(?:e[-+−]?\d+)?|nan|inf)", re.IGNORECASE)
_SAMPLED_LINES = 50


class Layout(NamedTuple):
    separator: str
    titles: list[str]  # All empty if there is no header.
    start: int  # The number of lines above the data, which is also the header's row.


def _split(line: str, separator: str, spaced: str = SPACED_CELL) -> list[str]:
    if separator == SPACES:
        return [cell.strip('"') for cell in re.findall(spaced, re.sub(r"\s#(\s.*|$)", "", line))]
    cells = [cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True))]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _titles(line: str, separator: str) -> list[str]:
    # NumPy writes its header as a comment, and NIST puts "Data:" before it.
    label = r"^\s*(?:#\s*)?(?:\w+:\s+)?" if separator == SPACES else r"^ *#+ *"
    return _split(re.sub(label, "", line), separator, _SPACED_TITLE)


def _is_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell))


def _has_content(line: str) -> bool:
    return bool(line.strip('\t;,"\xa0 ')) and not line.lstrip().startswith("#")


def _named_layouts(lines: Sequence[str], wanted: Wanted) -> Iterator[tuple[tuple[int, ...], Layout]]:
    """Each way to read a line as a header that has a wanted name, with how well it does."""
    below = ""
    for row in range(len(lines), 0, -1):
        line = lines[row - 1]
        for separator in reversed(_SEPARATORS if re.search(r"[^-+\d.,;\s]", line) else ()):
            titles = _titles(line, separator)
            if matches := wanted.by_title(titles):
                cells = _split(below, separator)
                used = [cells[found[0]] for found in matches.values() if found[0] < len(cells)]
                fits = len(cells) == len(titles) or (separator != SPACES and len(cells) < len(titles))
                has_numbers = any(map(_is_number, used))
                merit = (has_numbers and fits, len(matches), has_numbers, _has_content(line), fits)
                yield merit, Layout(separator, titles, row)
        below = line if _has_content(line) else below


def _layout_of_numbers(lines: Sequence[str]) -> Layout:
    """With no name to go by, the data starts where the numbers do, and a header may be just above."""
    content = {row: line for row, line in enumerate(lines, 1) if _has_content(line)}
    sample = list(content.values())[-_SAMPLED_LINES:]
    if not sample:
        return Layout(",", [], 0)

    def share_of_numbers(separator: str) -> tuple[float, int]:
        rows = [_split(line, separator) or [""] for line in sample]
        return mean(mean(map(_is_number, cells)) for cells in rows), mode(map(len, rows))

    separator = max(_SEPARATORS, key=share_of_numbers)
    rows = {row: _split(line, separator) for row, line in content.items()}
    last = list(rows.values())[-_SAMPLED_LINES:]
    width = mode(len(cells) for cells in reversed(last))
    numeric = [
        i
        for i in range(width)
        if 2 * sum(any(map(_is_number, cells[i : i + 1])) for cells in last) >= len(last)
    ]
    above = None
    for row, cells in rows.items():
        filled = [cells[i] for i in numeric if i < len(cells) and cells[i]]
        numbers = sum(map(_is_number, filled))
        # A row with a stray word must be refused as data, and not pass for the header.
        if numbers and (numbers == len(filled) or len(cells) == width):
            width = max(width, len(cells))
            titles = _titles(content[above], separator) if above else []
            if above and (len(titles) == width or (separator != SPACES and len(titles) > 1)):
                return Layout(separator, titles, above)
            return Layout(separator, [""] * width, row - 1)
        above = row
    first = min(rows)
    return Layout(separator, _titles(content[first], separator), first)


def find_layout(lines: Sequence[str], wanted: Wanted) -> Layout:
    """The header is the line with the most wanted names that has numbers under them."""
    candidates = list(_named_layouts(lines, wanted))[::-1]
    merit, best = max(candidates, key=lambda candidate: candidate[0], default=((False,), None))
    # A name in a title line proves nothing, if the real header lacks it.
    is_prose = best is not None and not merit[0] and (best.separator == SPACES or len(best.titles) == 1)
    if best is None or (is_prose and merit[1] < len(wanted.required)):
        return _layout_of_numbers(lines)
    # Where the header comes again, the rows between must not pass for a title.
    return next(
        layout
        for _, layout in candidates
        if layout[:2] == best[:2] and (layout is best or _has_content(lines[layout.start - 1]))
    )
