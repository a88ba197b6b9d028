"""Pasted characters and the plain ones they stand for. One replaces one, so that positions hold."""

from __future__ import annotations

_FULL_WIDTH = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)}
_LOOK_ALIKES = {"-": "−–‐‑", "*": "×·⋅∙∗", "/": "÷∕⁄", "'": "′’‘", "°": "˚", " ": "\u200b\u2060\ufeff"}
_PLAIN = _FULL_WIDTH | {ord(pasted): ord(plain) for plain, group in _LOOK_ALIKES.items() for pasted in group}

SUPERSCRIPT_DIGITS = str.maketrans("⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻", "0123456789+-")
PRIMES = str.maketrans({"″": "''", "‴": "'''"})


def plain(text: str) -> str:
    return text if text.isascii() else text.translate(_PLAIN)
