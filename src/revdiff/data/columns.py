"""Which column each name in a formula stands for."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from unicodedata import normalize

from revdiff.errors import ArgumentError, DataError, suggestion

_MOST_LISTED = 30


def _plain(title: str) -> str:
    """One spelling for text that looks alike, such as the micro sign and the Greek mu."""
    return " ".join(normalize("NFKC", title).split())


def listing(titles: Sequence[str]) -> str:
    return ", ".join(repr(title[:40]) for title in titles[:_MOST_LISTED]) + ", …" * (
        len(titles) > _MOST_LISTED
    )


@dataclass(frozen=True)
class Wanted:
    """The names that need a column, and those that take one if it is there.

    `chosen` gives a name's column by its title, or by its position from 1, as 2 or "#2".
    """

    required: Sequence[str]
    optional: Sequence[str] = ()
    chosen: Mapping[str, str | int] = field(default_factory=dict)
    may_have_value: Collection[str] = ()  # Parameters, which a value in the header would spare a column.
    labels: Sequence[str] = ()  # They need a column too, which is read as text.

    def __post_init__(self) -> None:
        for name in self.chosen:
            if name not in self.names:
                hint = suggestion(name, self.names) or f"; the names that do are {listing(self.names)}"
                raise ArgumentError(f"a column is given for '{name}', which does not take one{hint}")

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys([*self.required, *self.optional, *self.labels]))

    def numeric(self, positions: Mapping[str, int]) -> dict[str, int]:
        return {name: i for name, i in positions.items() if name in self.required or name in self.optional}

    def _title(self, name: str) -> str:
        return _plain(str(self.chosen.get(name, name)))

    def by_title(self, titles: Sequence[str]) -> dict[str, list[int]]:
        """The columns that each name may mean. Another letter case counts only if no name has it exactly."""
        plain, claimed = list(map(_plain, titles)), {name: self._title(name) for name in self.names}
        found = {
            name: [i for i, title in enumerate(plain) if title == own]
            or [
                i for i, t in enumerate(plain) if t.casefold() == own.casefold() and t not in claimed.values()
            ]
            for name, own in claimed.items()
            if not self._position(name, titles)
        }
        return {name: positions for name, positions in found.items() if positions}

    def _position(self, name: str, titles: Sequence[str]) -> int:
        """From 1, or 0 if it is not chosen by position."""
        match = re.fullmatch(r"#?(\d{1,8})", title := self._title(name))
        is_title = not match or (title[0] == "#" and title in titles)
        return int(match[1]) if match and not is_title and int(match[1]) <= len(titles) else 0

    def matches(self, titles: Sequence[str]) -> dict[str, list[int]]:
        """The columns that each name may mean, by title or by position."""
        placed = {name: [position - 1] for name in self.names if (position := self._position(name, titles))}
        return placed | self.by_title(titles)

    def positions(self, titles: Sequence[str], source: str) -> dict[str, int]:
        """The column of each name that has one, counted from 0."""
        matches, titled = self.matches(titles), self.by_title(titles)
        for name in self.names:
            title, found = self._title(name), matches.get(name)
            if not found:
                if name in self.required or name in self.chosen or name in self.labels:
                    raise self.missing(name, titles, source)
            elif len(found) > 1 and len({titles[position] for position in found}) == 1:
                raise DataError(
                    f"{source}: columns {found[0] + 1} and {found[1] + 1} are both named {title!r}; "
                    f"choose one, as in --column {name}={found[0] + 1}"
                )
            elif name in titled:
                rivals = [other for other in titled if titled[other] == found]
                if len(found) > 1 or len(set(map(self._title, rivals))) > 1:
                    raise DataError(
                        f"{source}: the letter case leaves it unclear how to match {listing(rivals)} with "
                        f"{listing([titles[i] for i in found])}; choose with --column {name}={found[0] + 1}"
                    )
            elif self.chosen[name] in titles and titles[found[0]] != title:
                raise DataError(
                    f"{source}: '{title}' is both a title and another column's position; give "
                    f"--column '{name}=#{titles.index(title) + 1}' for the title, or '{name}=#{title}'"
                )
        return {name: matches[name][0] for name in self.names if name in matches}

    def case_notes(self, titles: Sequence[str]) -> list[str]:
        """On each name that has a value of its own, and loses it to a column in another letter case."""
        return [
            f"'{name}' takes the column {titles[found[0]]!r}, in another case; rename one if they differ"
            for name, found in self.by_title(titles).items()
            if name in self.optional and name not in self.chosen and _plain(titles[found[0]]) != _plain(name)
        ]

    def missing(self, name: str, titles: Sequence[str], source: str) -> DataError:
        found = (
            f"its columns are {listing(titles)}"
            if any(titles)
            else f"it has {len(titles)} column{'s' * (len(titles) != 1)} and no header"
        )
        return DataError(
            f"{source} has no column '{self._title(name)}'; {found}. "
            f"Choose one by its name or position, as in --column {name}=1"
            + f", or give '{name}' a value in the formula"
            * (name in self.may_have_value)
        )
