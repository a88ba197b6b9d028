"""Makes a formula's names into identifiers of another language."""

from __future__ import annotations

import unicodedata
from collections.abc import Callable, Sequence


def _spelt_out(letter: str) -> str:
    word = unicodedata.name(letter).split()[-1].lower().replace("lamda", "lambda")
    return word.capitalize() if letter.isupper() else word


# The letters that have a command in LaTeX.
GREEK = {letter: _spelt_out(letter) for letter in "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΦΨΩ"}


def in_ascii(name: str) -> str:
    return "".join(c if c.isascii() else GREEK.get(c, f"u{ord(c):04x}") for c in name)


def identifiers(
    names: Sequence[str], spelling: Callable[[str], str], is_reserved: Callable[[str], bool]
) -> list[str]:
    """All different. A name that can stay as it is does so; one that clashes gains `_`."""
    untouched = {name for name in names if spelling(name) == name and not is_reserved(name)}
    chosen: dict[str, None] = {}
    for name in names:
        identifier = spelling(name)
        if identifier in chosen or name not in untouched:
            identifier += "_" * is_reserved(identifier)
            while identifier in chosen or identifier in untouched:
                identifier += "_"
        chosen[identifier] = None
    return list(chosen)
