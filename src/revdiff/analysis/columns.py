"""Which column each name in a formula stands for."""

from __future__ import annotations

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

    `chosen` gives a name's column by its title, or by its position from 1.
    """

    required: Sequence[str]
    optional: Sequence[str] = ()
    chosen: Mapping[str, str | int] = field(default_factory=dict)
    may_have_value: Collection[str] = ()  # Parameters, which a value in the header would spare a column.

    def __post_init__(self) -> None:
        for name in self.chosen:
            if name not in self.names:
                hint = suggestion(name, self.names) or f"; the names that do are {listing(self.names)}"
                raise ArgumentError(f"a column is given for '{name}', which does not take one{hint}")

    @property
    def names(self) -> list[str]:
        return [*self.required, *self.optional]

    def _title(self, name: str) -> str:
        return _plain(str(self.chosen.get(name, name)))

    def by_title(self, titles: Sequence[str]) -> dict[str, list[int]]:
        """The columns that each name may mean. Another letter case counts only if no name has it exactly."""
        exact: dict[str, list[int]] = {}
        loose: dict[str, list[int]] = {}
        claimed = set(map(self._title, self.names))
        for position, title in enumerate(map(_plain, titles)):
            exact.setdefault(title, []).append(position)
            if title not in claimed:
                loose.setdefault(title.casefold(), []).append(position)
        found = {
            name: exact.get(self._title(name)) or loose.get(self._title(name).casefold())
            for name in self.names
            if not self._position(name, len(titles))
        }
        return {name: positions for name, positions in found.items() if positions}

    def _position(self, name: str, width: int) -> int | None:
        title = self._title(name)
        return int(title) if title.isdecimal() and len(title) < 9 and 1 <= int(title) <= width else None

    def positions(self, titles: Sequence[str], source: str) -> dict[str, int]:
        """The column of each name that has one, counted from 0."""
        matches, bound = self.by_title(titles), {}
        for name in self.names:
            if position := self._position(name, len(titles)):
                bound[name] = position - 1
            elif name in matches:
                rivals = [other for other in matches if matches[other] == matches[name]]
                if len(matches[name]) > 1 or len(set(map(self._title, rivals))) > 1:
                    options = listing([titles[position] for position in matches[name]])
                    raise DataError(
                        f"{source}: the letter case leaves it unclear how to match {listing(rivals)} "
                        f"with {options}; choose with --column {name}={matches[name][0] + 1}"
                    )
                bound[name] = matches[name][0]
            elif name in self.required or name in self.chosen:
                raise self.missing(name, titles, source)
        return bound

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


def check_distinct(titles: Sequence[str], place: str) -> None:
    seen: dict[str, int] = {}
    for position, title in enumerate(titles, 1):
        if title and seen.setdefault(title, position) != position:
            raise DataError(
                f"{place}: columns {seen[title]} and {position} are both named {title!r}; rename one"
            )
