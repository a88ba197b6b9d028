"""The signs and brackets of other notations, each with the rule that rewrites it in ours."""

from __future__ import annotations

import re
from collections.abc import Callable
from contextlib import suppress
from unicodedata import lookup, normalize

from revdiff.syntax.characters import SUPERSCRIPT_DIGITS
from revdiff.syntax.foreign import bracketed

_DEEPEST = 8  # Brackets within brackets.
_INSIDE = r"[^][(){}]*+"
for _ in range(_DEEPEST):
    _INSIDE = rf"(?:[^][(){{}}]++|[\[({{]{_INSIDE}[\])}}])*+"
ROUND, SQUARE, CURLY = rf"\({_INSIDE}\)", rf"\[{_INSIDE}\]", rf"\{{{_INSIDE}\}}"
START, NAME, NUMBER = r"(?<![^\W\d])(?<![^\W\d]\d)", r"[^\W\d²³¹⁰-⁹][^\W²³¹⁰-⁹]*+", r"\d+(?:\.\d+)?"
POWER = rf"(?:\^-?(?:[\w.]+|{ROUND})|[⁻²³¹⁰-⁹]+)"
BASE = rf"(?:{NUMBER}|{NAME}(?:{ROUND}|{SQUARE})?|{ROUND})"
FACTOR = rf"(?:{BASE}{POWER}?[!°]?)"
_TERM = rf"-?(?:{ROUND}|{SQUARE}|\^-|[^-+;,()[\]])+(?<! )"
COMMON = "(?:a|arc)?(?:sin|cos|tan|cot|sec|csc)h?|ln|log(?:10|2)?|exp|sqrt|abs|erf"

Rewrite = str | Callable[[re.Match[str]], str | None]
# The reason to give, a pattern, and what replaces a match. A function may decline with None.
Rule = tuple[str, str, Rewrite]


def split(text: str, separators: str) -> list[str]:
    """At the separators that are in no bracket."""
    return [x.strip() for x in re.findall(rf"(?:{ROUND}|{SQUARE}|{CURLY}|[^{separators}])+", text)]


def in_place(text: str, match: re.Match[str]) -> str:
    """In brackets, unless its neighbours cannot bind to a part of it."""
    before, after = match.string[: match.start()].rstrip(), match.string[match.end() :].lstrip()
    is_alone = before[-1:] in "(,=;" and after[:1] in "),;"
    return text if is_alone or re.fullmatch(rf"\w*{ROUND}|\w+", text) else f"({text})"


def _arguments(match: re.Match[str]) -> str | None:
    """Where semicolons part arguments, a comma is a decimal mark."""
    parts = split(match[2][1:-1], ";")
    return match[1] + re.sub(r"(?<=\d),(?=\d)", ".", f"({', '.join(parts)})") if parts[1:] else None


def _matrix(match: re.Match[str]) -> str | None:
    rows = [", ".join(split(row, r",\s")) for row in split(match[0][1:-1], ";")]
    if len(rows) < 2 or re.search(r"[-+*/^] ", match[0]):
        return None
    return f"[{', '.join(f'[{row}]' if ',' in match[0] or ',' in row else row for row in rows)}]"


def _magnitudes(match: re.Match[str]) -> str | None:
    """A bar closes the last one that is open, if it follows a value."""
    text, depth = "", 0
    for part in re.split(r"(\|)", match[0]):
        follows_value = bool(re.search(r"[\w)\]!°]\s*$", text))
        if part == "|":
            is_closing = depth > 0 and follows_value
            opening = " abs(" if re.search(r"[^\W\d]$", text) else "abs("
            part, depth = (")", depth - 1) if is_closing else (opening, depth + 1)
        text += part
    return None if depth else text


def _range(match: re.Match[str]) -> str | None:
    numbers = range(int(match[1]), int(match[3]) + 1, int(match[2] or 1) or 1)
    return str(list(numbers)) if 0 < len(numbers) <= 20 else None


def _derivative(match: re.Match[str]) -> str:
    order, body = (match[1] or "").lstrip("^").translate(SUPERSCRIPT_DIGITS), match[3].strip()
    body = body[1:-1] if re.fullmatch(f"{ROUND}|{SQUARE}", body) else body
    return f"diff({body}, {match[2]}{f', {order}' * bool(order)})"


def _command(match: re.Match[str]) -> str | None:
    """A function or a Greek letter loses its backslash. Any other command stays, and so gets no fix."""
    with suppress(KeyError):
        if not re.fullmatch(COMMON + "|max|min", match[2]):
            lookup(f"GREEK SMALL LETTER {match[2].upper().replace('LAMBDA', 'LAMDA')}")
        return f"{match[1]} {match[2]}".lstrip()
    return None


def _quotient(match: re.Match[str]) -> str | None:
    top, bottom = match[1][1:-1], match[2][1:-1]
    if re.fullmatch(r"d\w?", top) and re.fullmatch(r"d\w", bottom):
        return f"d/{bottom} " if top == "d" else None
    return in_place(f"{bracketed(top)}/{bracketed(bottom)}", match)


_LATEX = "formulas are plain text, not LaTeX"
NOTATION: list[Rule] = [
    ("a formula does not start with '='", r"^=\s*", ""),
    ("'$' has no meaning here", r"\$(?=[A-Z\d])|^\$+|\$+$", ""),
    (_LATEX, r"\\(?:left|right)\b|\\[,;! ]", ""),
    (_LATEX, r"\s*\\(cdot|times|div)\b\s*", lambda m: "/" if m[1] == "div" else "*"),
    (_LATEX, r"\^(?:\\circ|\{\\circ\})", "°"),
    (_LATEX, r"\s*\\[lr]?vert\b\s*", "|"),
    (_LATEX, r"\\(?:mathrm|operatorname)\{(\w+)\}", r"\1"),
    (
        _LATEX,
        rf"\\sqrt\[(\w+)\]({CURLY})",
        lambda m: f" cbrt{m[2]}" if m[1] == "3" else f"({m[2]}^(1/{m[1]}))",
    ),
    (_LATEX, rf"\\[dt]?frac\s*({CURLY})\s*({CURLY})", _quotient),
    (_LATEX, r"(\w?)\\([A-Za-z]+)(?![A-Za-z[])", _command),
    ("the sign for times is *", r"(?<=\d) ?x ?(?=10\^)", "*"),
    ("a number has no '_' in it", r"(?<![^\W\d])(\d)_(?=\d\d\d)", r"\1"),
    ("π stands by itself", r"π(?=[a-zA-Z][a-zA-Z]?(?![a-zA-Z]))", "π "),
    ("a function needs no prefix", r"\b(?:np|numpy|math|Math|sp|sympy|torch|jnp)\.(?=[A-Za-z])", ""),
    ("operators work element by element, with no dot", r"(?<!\.)\.(?=[*/^])", ""),
    ("logic is written in words", r"\s*&&\s*", " and "),
    ("a norm is a function", r"(?<![\w)|] )(?<![\w)|])\|\|([^|]+)\|\|", r"norm(\1)"),
    ("logic is written in words", r"^(?:[^|]++|\|\|)+$", lambda m: re.sub(r"\s*\|\|\s*", " or ", m[0])),
    ("a magnitude is abs", r"^.*\|.*$", _magnitudes),
    ("'not equal' is !=", r"<>|~=", "!="),
    ("the equals sign comes second", r"=([<>])", r"\1="),
    ("a floor is a function", r"⌊([^⌊⌋]*)⌋", r"floor(\1)"),
    ("a ceiling is a function", r"⌈([^⌈⌉]*)⌉", r"ceil(\1)"),
    ("a cube root is cbrt", rf"∛({ROUND}|{NUMBER}|{NAME})", lambda m: f" cbrt({m[1]})"),
    ("infinity is inf", "∞", "inf"),
    ("this is not the sign for degrees", r"(?<=\d)\s*º", "°"),
    (
        "a fraction is written with '/'",
        r"(\d*)([¼-¾⅐-⅞])",
        lambda m: f"({m[1] and m[1] + ' + '}{normalize('NFKC', m[2]).replace('⁄', '/')})",
    ),
    ("arguments are separated by commas", rf"(\w)({ROUND})", _arguments),
    ("a matrix is a list of rows", rf"(?<![\w)\]]){SQUARE}", _matrix),
    ("a range is no array", r"(?<![\w)\]])[\[(](-?\d{1,9}):(?:(\d{1,9}):)?(-?\d{1,9})[\])]", _range),
    ("there is no sign for per cent", rf"(?<![\w.])(?<!± )(?<!±)({NUMBER}) ?%(?!\s*[\w(])", r"(\1/100)"),
    (
        "a remainder is mod",
        rf"(?:^|(?<=[(,=])|(?<=[(,=] )|(?<=[\w)] [-+] ))(\d*{FACTOR})\s*(?:%| mod )\s*"
        rf"(?![a-z]{{3}}\w*\b(?!\())({FACTOR})(?![\w(])",
        r"mod(\1, \2)",
    ),
    ("a choice is where", r"^([^?:;]+?)\s*\?\s*([^?:;]+?)\s*:\s*([^?:;]+)$", r"where(\1, \2, \3)"),
    (
        "a derivative is diff",
        rf"(?:^|(?<=[-+=] ))\(?[d∂](\^\d|[²³])?\s*/\s*[d∂](\w)(?:\^\d|[²³])?(?:\)\s*|\s+|(?=[(\[]))({_TERM})",
        _derivative,
    ),
    ("a logarithm's base comes second", r"log([₀-₉]+)", lambda m: f"log_{normalize('NFKC', m[1])}"),
    (
        "a logarithm's base comes second",
        rf"\blog_({NUMBER}|[a-z])\s*({ROUND}|(?<= ){FACTOR})",
        lambda m: f"log({m[2][1:-1] if re.fullmatch(ROUND, m[2]) else m[2]}, {m[1]})",
    ),
]
BRACES: list[Rule] = [
    (
        "a list goes in square brackets",
        CURLY,
        lambda m: f"[{m[0][1:-1]}]" if split(m[0][1:-1], ",")[1:] else None,
    ),
    ("a subscript is part of the name", r"_\{(\w+)\}", r"_\1"),
    ("brackets are round", CURLY, lambda m: f"({m[0][1:-1]})"),
]
DECIMAL_COMMA = (
    "a decimal point is '.'",
    r"(?<![\w.,])(\d+),(\d{1,2}|\d{4,}|(?<=\b0,)\d+)(?![\d.,])",
    r"\1.\2",
)
