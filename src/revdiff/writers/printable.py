"""A user's text, made fit for a comment or a picture."""

from __future__ import annotations


def printable_lines(text: str) -> list[str]:
    """With a space for each control character, which neither source code nor XML can hold."""
    return ["".join(c if c.isprintable() else " " for c in line).rstrip() for line in text.split("\n")]


def printable_line(text: str) -> str:
    return " ".join(printable_lines(text))
