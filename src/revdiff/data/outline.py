"""Where a table starts and ends. It is a run of lines that split alike, with numbers in the same places."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache, partial
from itertools import chain, dropwhile, takewhile
from typing import NamedTuple

from revdiff.data.cells import NUMBER, SHEET_ERROR, SPACES, Line
from revdiff.data.columns import Wanted

AHEAD = 200  # The lines that are in view below the one that is judged.
COMMENT = r"^ *[#%]"
FAILED_CELL = rf"^ *{SHEET_ERROR}(\W|$)"  # It starts as a comment does, and is none.
_LABEL = r'^[\s",;|]*(?i:{})[.:]?(?:[ "]*[,;|\t]|"? +"?[-+.\d])'
_SUMMARIES = r"(?:grand |sub)?totals?|sum|mean|median|average|avg|st(?:d|andard)?[. ]*dev(?:iation)?"
SUMMARY = _LABEL.format(_SUMMARIES)
# These may as well name a row: N is nitrogen too, and "Total protein" a sample.
MAYBE_SUMMARY = _LABEL.format(
    rf"(?:{_SUMMARIES})(?: \w+)*|n|count|r?sd|std|sem?|%?cv|var(?:iance)?|m(?:in|ax)(?:imum)?"
)
_STAMP = r"(?:\d{1,4}[-/.](?:\d\d?|[A-Za-z]{3})[-/.]\d{2,4}|\d+(?::\d\d)+)"
_COUNT = r"^\W*\d+ +[^\W\d]{3}\D*$"  # Such as "3 points".
FOOTER = rf"{_COUNT}|^\D*(?:{_STAMP}\D*)+$"  # Its only figures are a count, or dates and times.
_UNIT = r"[(\[].*[)\]]|[#%]|[pnuµμmckMG]?([smgLAVWKN]|Hz|Pa|eV)(/\w+)?|(?i:sec(ond)?|min|volt|ohm|°.|deg)s?"
_CUT_NUMBER = r"\d[,;|\t]|[,;|\t]-?\d|^[-+\d.eE]+ [-+\d.eE ]+$"  # What the wrong separator leaves in a cell.
# A title keeps a unit that follows it in brackets; or only several spaces part titles.
_SPACED_TITLES = (r'(?:"[^"]*"|\S+(?: [(\[][^)\]]*[)\]])?)\s', r"\S+(?: \S+)*\s")
MOST_CLOSING_ROWS = 20
_has_later_number = re.compile(r"[,;|\s]-?\d").search
_split = lru_cache(4 * AHEAD)(Line)


class Header(NamedTuple):
    """A line taken as titles. The better one compares greater."""

    names: int = 0  # How many of those wanted it has.
    fit: int = 0  # 2 if it is as wide as the row, 1 if it is wider.
    is_not_units: bool = False
    is_not_comment: bool = False
    line: int = -1
    titles: Sequence[str] = ()
    has_row_names: bool = False


class Outline(NamedTuple):
    separator: str
    header: Header
    start: int  # Like the header's line, an index among the lines that were searched.
    titles: list[str]  # All empty if there is no header.
    columns: list[str]  # The shape of each, down the first rows.
    numeric: list[int]  # The places where most rows have numbers.
    stamped: set[int]  # The places where the first rows have a date or a time.
    is_labelled: bool
    may_be_settings: bool  # It is short, each row starts with a word, and no title is wanted.


def _has_number(line: Line) -> bool:
    return "n" in line.shape or any(map(_has_later_number, line.words))


def _stamped(*lines: Line) -> set[int]:
    return {place for line in lines for place, cell in enumerate(line.cells) if re.match(_STAMP, cell)}


def _is_footer(line: Line, outline: Outline) -> bool:
    """Whether it has a date, a time or a count of things where the rows have plain numbers."""
    if re.match(_COUNT, line.text):  # In a row's width, only a plural tells "3 points" from "3 overflow".
        is_prose = line.width != len(outline.titles) or bool(re.search(r"\w\ws\b", line.text))
        return is_prose and "w" in map(line.at, outline.numeric)
    return bool(re.match(FOOTER, line.text) and (_stamped(line) - outline.stamped) & {*outline.numeric})


def _shows_row_names(line: Line, row: Line) -> bool:
    """R quotes them and the titles but no number, or prints them at the margin under a blank."""
    if line.text[0] == row.text[0] == '"':
        return bool(re.search(r"\d|NA|Inf", re.sub(r'"[^"]*"', "", row.text)))
    name = re.match(r"(\d+|[^-+.\d\s]\S*) ", row.text)
    return row.separator == SPACES and name is not None and line.text[: name.end()].isspace()


def _readings(line: Line, row: Line) -> Iterator[tuple[int, list[str], bool]]:
    """The ways to take a line as titles: the fit, the titles, and whether row names have none.

    A comment mark or "Data:" may come first.
    """
    separator, is_spaced = row.separator, row.separator == SPACES
    bare = re.sub(r"^\s*[#%]*\s*(?:\w+:\s+)?" if is_spaced else r"^ *(#+ *|%+ +)", "", line.text)
    is_like_r = _shows_row_names(line, row) and not re.match(COMMENT, line.text)
    for text, pattern in [(bare, p) for p in _SPACED_TITLES] if is_spaced else [(bare, ""), (line.text, "")]:
        titles = Line(text.replace("\r", "\n"), separator, pattern=pattern).cells
        if has_row_names := is_like_r and len(titles) == len(row.cells) - 1:
            titles = ["", *titles]
        while titles[-1:] == [""] and (separator == "," or len(titles) > len(row.shape.rstrip())):
            titles.pop()
            if separator != ",":  # More than a trailing separator shows columns with no title.
                break
        spare = len(titles) - row.width
        has_titles = any(titles[1:]) or (row.width == 1 and re.match(r"\w[^,;|]*$", "".join(titles)))
        yield (2 if spare == 0 else spare > 0 and not is_spaced) if has_titles else 0, titles, has_row_names


class Finder(NamedTuple):
    """The `wanted` names help only to tell titles from other lines."""

    wanted: Wanted
    missing: tuple[str, ...]
    separator: str | None
    lines: tuple[int, int] | None  # The table's, if the user gave them.
    decimal: str | None
    comment: str
    groups: set[str] | None = None  # If the first column's labels are asked for, those seen to repeat.

    def names_a_group(self, line: Line, near: Sequence[str]) -> bool:
        """A label such as Total marks no summary if several rows have it, and rows go by their labels."""
        if self.groups is None:
            return False
        alike = (_split(text, line.separator).cells[:1] == line.cells[:1] for text in near)
        if line.cells[0] not in self.groups and sum(alike) > 1:
            self.groups.add(line.cells[0])
        return line.cells[0] in self.groups

    def has_content(self, text: str) -> bool:
        is_comment = re.match(self.comment, text) and not re.match(FAILED_CELL, text)
        return bool(re.search(r"[^\W_]", text)) and not is_comment

    def may_be_one_number(self, text: str) -> bool:
        """Whether the line's commas, if it has any, may be inside a number and not between two."""
        has_decimal_comma = re.search(r",(?!\d{3}\b)", text)
        return bool(re.fullmatch(NUMBER, text.strip())) and not (has_decimal_comma and self.decimal == ".")

    def _header(self, above: Sequence[str], row: Line, first: int) -> Header:
        """Of the lines just above that split as the row does, the nearest that is not a row of units."""
        best, is_nearest, is_over_units = Header(), True, True
        for index in reversed(range(len(above))):
            line, is_content = _split(above[index], row.separator), self.has_content(above[index])
            is_row = line.shape[:1] == "n" and "w" not in line.shape
            if is_row and is_content and not self.lines:
                break
            is_unwanted_row = self.lines and index < first and line.shape == row.shape
            if is_row or is_unwanted_row or not re.search(r"[^\W_]", line.text):
                continue
            units = [bool(re.fullmatch(_UNIT, cell)) for cell in line.cells if cell]
            is_units = all(units) or 2 * sum(units) >= len(units) > 2
            upper = _split(above[index - 1] if index else "", row.separator)
            is_setting = "n" in line.shape and (upper.shape == line.shape or upper.width == line.width == 2)
            may_be_ragged = is_nearest and is_content and "n" not in line.shape
            if is_over_units or (is_content and not _has_later_number(line.text)):
                for fit, titles, has_row_names in _readings(line, row):
                    names = len(self.wanted.by_title(titles))
                    if (fit and (names or not is_setting)) or (names and may_be_ragged):
                        header = Header(names, fit, not is_units, is_content, index, titles, has_row_names)
                        best = header if header[:-2] > best[:-2] else best
            if is_content:
                if not is_units and (len(line.cells) < row.width or is_setting):
                    break
                is_nearest, is_over_units = False, is_over_units and is_units
        return best

    def _run(self, lines: Sequence[str], seed: int, first: int) -> tuple[Header, list[Line]] | None:
        """The rows from `seed` on, by the separator that cuts no number and that their titles share."""
        below, options = list(filter(self.has_content, lines[seed : seed + AHEAD])), []
        has_decimal_commas = re.search(r"\d -?[\d.]+,\d", lines[seed])
        in_order_of_choice = "\t;| ," if has_decimal_commas else "\t;|, "
        is_one_number = self.decimal == "," and self.may_be_one_number(lines[seed])
        for separator in self.separator or in_order_of_choice:
            split = map(partial(_split, separator=separator, missing=self.missing), below)
            row = next(split)
            if "n" not in row.shape:  # Under wanted titles, rows with no numbers are read, for the error.
                titles = _split(lines[seed - 1] if seed else "", separator).cells
                if not self.wanted.by_title(titles) or any(map(_has_number, chain([row], split))):
                    continue
            near = [row, *(_split(text, separator) for text in below[1:5] if len(row.cells) == 1)]
            is_clean = not any(re.search(_CUT_NUMBER, word) for line in near for word in line.words)
            is_clean &= len(row.cells) > 1 or " " not in row.text.strip()
            header = self._header(lines[:seed], row, first)
            is_split = len(row.cells) > 1
            fit = header.fit * bool(is_split or header.names)  # Any caption fits a single column.
            options.append(((is_clean, header.names, fit, is_split != is_one_number), header, row, split))
        if not options:
            return None
        _, header, row, split = max(options, key=lambda option: option[0])
        return header, [row, *takewhile(lambda line: "n" in line.shape, split)]

    def _is_above_table(self, header: Header, top: Line, rest: list[Line]) -> bool:
        """Whether `top`, for all its numbers, is a setting, or titles or units."""
        lead = min(len(line.shape) - len(line.shape.lstrip()) for line in (top, rest[0]))
        kinds = [(own, {line.at(i) for line in rest} - {" "}) for i, own in enumerate(top.shape)]
        is_unlike = top.shape.rfind("n") != rest[0].shape.rfind("n")
        is_unlike &= len(top.shape) != len(rest[0].shape) or (top.is_labelled and not header.titles)
        if top.at(lead) == "n":
            return is_unlike and not header.titles
        is_under_first_line = header.line == 0 and len(header.titles) > 2 and not is_unlike
        if header.names or is_under_first_line:
            return bool(top.words) and not any(own == "n" and "n" in others for own, others in kinds)
        if is_unlike or sum(line.at(lead) == "n" for line in rest) >= min(2, len(rest)):
            return True
        # Over labelled rows, titles have a gap or a word that no row has, or whole numbers over fractions.
        pairs = list(zip(top.cells, rest[0].cells, strict=False))[1:]
        is_whole = len(pairs) > 1 and all(own.isdecimal() and not other.isdecimal() for own, other in pairs)
        is_odd = top.at(lead) == " " or ("w", {"n"}) in kinds
        return not header.titles and (is_odd or is_whole or bool(self.wanted.by_title(top.cells)))

    def find(self, lines: Sequence[str], first: int, stop: int) -> Outline | None:
        """The first table that starts in this range of `lines`."""
        for seed in range(first, stop):
            if not (self.has_content(lines[seed]) and (run := self._run(lines, seed, first))):
                continue
            header, (top, *rest) = run
            if rest:
                is_above = (seed == first or not self.lines) and self._is_above_table(header, top, rest)
            else:  # A line alone is a table only for want of any other.
                is_above = not header.titles and bool(_has_later_number(" ".join(["", *lines[seed + 1 :]])))
            if is_above:
                continue
            rows = [top, *rest]
            while re.match(FOOTER, rows[-1].text) and not re.match(FOOTER, top.text):
                rows.pop()
            if not top.is_labelled and sum(not line.is_labelled for line in rows) > 1:
                rows = [*dropwhile(lambda line: line.is_labelled, rows[::-1])]  # Less any closing rows.
            titles = list(header.titles) or [""] * max(len(line.shape.rstrip()) for line in rows)
            columns = ["".join(line.at(i) for line in rows) for i in range(len(titles))]
            numeric = [i for i, column in enumerate(columns) if 2 * column.count("n") > len(rows)]
            numeric = [i for i in numeric if "w" not in columns[i]] or numeric or [0]
            for index in reversed(range(max(header.line + 1, first), seed if header.titles else 0)):
                if self.has_content(lines[index]):
                    if _split(lines[index], top.separator).shape[numeric[0] :].strip():
                        break
                    seed = index  # A row that has only its label.
            is_labelled = any("w" in column for column in columns[: numeric[0]])
            is_short = len(rows) < AHEAD // 4
            may_be_settings = is_short and not header.names and all(line.is_labelled for line in rows)
            return Outline(
                top.separator,
                header,
                seed,
                titles,
                columns,
                numeric,
                _stamped(top, *rest[:1]),
                is_labelled,
                may_be_settings,
            )
        return None

    def interruption(self, outline: Outline, lines: Sequence[str]) -> tuple[int, bool]:
        """`lines` are a row and what follows it. How many of those are rows too, and whether more follow.

        If the rows resume, all between are rows, so that text in their midst is an error and not an end.
        """
        key, width, before = outline.numeric[0], len(outline.titles), _split(lines[0], outline.separator)
        kept, even, strays, is_apart = 0, 0, 0, not before.width
        may_be_setup = len(outline.columns[0]) == 1 and not outline.header.names  # A lone row of values.
        for count, text in enumerate(lines[1:], 1):
            if not self.has_content(text):
                is_apart |= not re.match(self.comment, text)
                continue
            line = _split(text, outline.separator, self.missing)
            kinds = "".join(map(line.at, outline.numeric))
            words = {line.cells[i] for i in outline.numeric if line.at(i) == "w"}
            is_new = len(words) > 1 and (is_apart or line.width != width or may_be_setup)
            is_new |= outline.may_be_settings
            is_titles = is_new or words & set(outline.titles) or self.wanted.by_title(line.cells)
            if line.cells[:width] == outline.titles or (words and "n" not in kinds and is_titles):
                return kept, False
            if outline.may_be_settings and (strays > 1 or line.width > width or not line.is_labelled):
                return kept, False
            is_full, is_even = (
                len(line.cells) > outline.numeric[-1],
                outline.numeric[-1] < line.width <= width,
            )
            has_label = outline.is_labelled and line.shape[:key].strip()
            summary = MAYBE_SUMMARY if strays else SUMMARY
            is_summary = has_label and re.match(summary, text) and not self.names_a_group(line, lines)
            if is_summary or _is_footer(line, outline):
                is_row = False
            elif is_full and kinds[0] == "n" and (set(kinds) == {"n"} or not has_label):
                is_alike = line.width == width or (line.width < width and outline.separator != SPACES)
                if is_row := is_alike or not strays:
                    return count, True
            elif has_label or not kinds.strip():
                is_row = (is_even or (is_full and line.width <= key)) and not is_apart
            else:  # A label under the numbers closes the table, but a mistyped number does not.
                is_figure = re.match(r"[-+−]?\.?\d", line.cells[key])
                is_row = bool(is_figure) and (is_full or (kinds[0] == "n" and not is_apart))
            strays += not is_row
            is_apart |= line.width < 2
            kept, even = kept if strays else count, count if is_even and even == count - 1 else even
        # Many labels under the numbers, or more after them, are rows.
        is_under_label = before.at(key) == "w" and self.has_content(before.text)
        is_long = even > max(kept, 0 if is_under_label else MOST_CLOSING_ROWS)
        return (even, True) if is_long else (kept, kept == len(lines) - 1)
