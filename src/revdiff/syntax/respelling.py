"""Advice on a statement that is spelt as in a textbook, a spreadsheet or another language.

Each rule rewrites one habit. A rewritten formula is offered only once it has been read, and is never run.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from unicodedata import normalize

from revdiff.chain.op import BUILTINS
from revdiff.errors import Error, FormulaError, Source
from revdiff.syntax import paper
from revdiff.syntax.characters import SUPERSCRIPT_DIGITS, plain
from revdiff.syntax.foreign import FUNCTIONS, bracketed, translation
from revdiff.syntax.lines import header_end
from revdiff.syntax.resolver import CONSTANTS, FORMS
from revdiff.syntax.scope import Scope
from revdiff.syntax.statement import read_statement

_LONGEST, _MOST_ROUNDS, _DEEPEST = 1000, 8, 8

_INSIDE = r"[^][(){}]*+"
for _ in range(_DEEPEST):
    _INSIDE = rf"(?:[^][(){{}}]++|[\[({{]{_INSIDE}[\])}}])*+"
_ROUND, _SQUARE, _CURLY = rf"\({_INSIDE}\)", rf"\[{_INSIDE}\]", rf"\{{{_INSIDE}\}}"
_START, _NAME, _NUMBER = r"(?<![^\W\d])(?<![^\W\d]\d)", r"[^\W\d²³¹⁰-⁹][^\W²³¹⁰-⁹]*+", r"\d+(?:\.\d+)?"
_POWER = rf"(?:\^-?(?:[\w.]+|{_ROUND})|[⁻²³¹⁰-⁹]+)"
_FACTOR = rf"(?:(?:{_NUMBER}|{_NAME}(?:{_ROUND}|{_SQUARE})?|{_ROUND}){_POWER}?[!°]?)"
_COMMON = "(?:a|arc)?(?:sin|cos|tan|cot|sec|csc)h?|ln|log(?:10|2)?|exp|sqrt|abs|erf"

Rewrite = str | Callable[[re.Match[str]], str | None]


def _split(text: str, separators: str) -> list[str]:
    """At the separators that are in no bracket."""
    return [x.strip() for x in re.findall(rf"(?:{_ROUND}|{_SQUARE}|{_CURLY}|[^{separators}])+", text)]


def _in_place(text: str, match: re.Match[str]) -> str:
    """In brackets, unless its neighbours cannot bind to a part of it."""
    before, after = match.string[: match.start()].rstrip(), match.string[match.end() :].lstrip()
    is_alone = before[-1:] in "(,=;" and after[:1] in "),;"
    return text if is_alone or re.fullmatch(rf"\w*{_ROUND}|\w+", text) else f"({text})"


def _arguments(match: re.Match[str]) -> str | None:
    """Where semicolons part arguments, a comma is a decimal mark."""
    parts = _split(match[2][1:-1], ";")
    return match[1] + re.sub(r"(?<=\d),(?=\d)", ".", f"({', '.join(parts)})") if parts[1:] else None


def _matrix(match: re.Match[str]) -> str | None:
    rows = [", ".join(_split(row, r",\s")) for row in _split(match[0][1:-1], ";")]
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
            part, depth = (
                (")", depth - 1)
                if is_closing
                else (" " * bool(re.search(r"[^\W\d]$", text)) + "abs(", depth + 1)
            )
        text += part
    return None if depth else text


def _range(match: re.Match[str]) -> str | None:
    numbers = range(int(match[1]), int(match[3]) + 1, int(match[2] or 1) or 1)
    return str(list(numbers)) if 0 < len(numbers) <= 20 else None


def _derivative(match: re.Match[str]) -> str:
    order, body = (match[1] or "").lstrip("^").translate(SUPERSCRIPT_DIGITS), match[3].strip()
    body = body[1:-1] if re.fullmatch(f"{_ROUND}|{_SQUARE}", body) else body
    return f"diff({body}, {match[2]}{f', {order}' * bool(order)})"


_NOTATION: list[tuple[str, str, Rewrite]] = [
    ("a formula does not start with '='", r"^=\s*", ""),
    ("a cell's name has no '$'", r"\$(?=[A-Z\d])|^\$+|\$+$", ""),
    ("formulas are plain text, not LaTeX", r"\\(?:left|right)\b|\\[,;! ]", ""),
    ("formulas are plain text, not LaTeX", r"\s*\\(?:cdot|times)\b\s*", "*"),
    (
        "formulas are plain text, not LaTeX",
        rf"\\[dt]?frac\s*({_CURLY})\s*({_CURLY})",
        lambda m: _in_place(f"{bracketed(m[1][1:-1])}/{bracketed(m[2][1:-1])}", m),
    ),
    (
        "formulas are plain text, not LaTeX",
        r"(\w?)\\(?![dt]?frac|sqrt\[)(?=[a-z]{2})",
        lambda m: m[1] and f"{m[1]} ",
    ),
    ("a function needs no prefix", r"\b(?:np|numpy|math|Math|sp|sympy|torch|jnp)\.(?=[A-Za-z])", ""),
    (
        "operators work element by element, with no dot",
        r"(?<!\.)\.(?=[*/^])",
        "",
    ),
    ("logic is written in words", r"\s*&&\s*", " and "),
    ("a norm is a function", r"(?<![\w)|] )(?<![\w)|])\|\|([^|]+)\|\|", r"norm(\1)"),
    ("logic is written in words", r"^(?:[^|]++|\|\|)+$", lambda m: re.sub(r"\s*\|\|\s*", " or ", m[0])),
    ("a magnitude is abs", r"^.*\|.*$", _magnitudes),
    ("'not equal' is !=", r"<>|~=", "!="),
    ("the equals sign comes second", r"=([<>])", r"\1="),
    ("a floor is a function", r"⌊([^⌊⌋]*)⌋", r"floor(\1)"),
    ("a ceiling is a function", r"⌈([^⌈⌉]*)⌉", r"ceil(\1)"),
    ("a cube root is cbrt", rf"∛({_ROUND}|{_NUMBER}|{_NAME})", lambda m: f" cbrt({m[1]})"),
    ("infinity is inf", "∞", "inf"),
    ("this is not the sign for degrees", r"(?<=\d)\s*º", "°"),
    (
        "a fraction is written with '/'",
        r"(\d*)([¼-¾⅐-⅞])",
        lambda m: f"({m[1] and m[1] + ' + '}{normalize('NFKC', m[2]).replace('⁄', '/')})",
    ),
    ("arguments are separated by commas", rf"(\w)({_ROUND})", _arguments),
    ("a matrix is a list of rows", rf"(?<![\w)\]]){_SQUARE}", _matrix),
    ("a range is no array", r"(?<![\w)\]])[\[(](-?\d{1,9}):(?:(\d{1,9}):)?(-?\d{1,9})[\])]", _range),
    ("there is no sign for per cent", rf"(?<![\w.])(?<!± )(?<!±)({_NUMBER}) ?%(?!\s*[\w(])", r"(\1/100)"),
    (
        "a remainder is mod",
        rf"(?:^|(?<=[(,=])|(?<=[(,=] )|(?<=[\w)] [-+] ))({_FACTOR})\s*(?:%| mod )\s*({_FACTOR})(?![\w(])",
        r"mod(\1, \2)",
    ),
    ("a choice is where", r"^([^?:;]+?)\s*\?\s*([^?:;]+?)\s*:\s*([^?:;]+)$", r"where(\1, \2, \3)"),
    (
        "a derivative is diff",
        r"(?:^|(?<== ))\(?[d∂](\^\d|[²³])?\s*/\s*[d∂](\w)(?:\^\d|[²³])?(?:\)\s*|\s+|(?=[(\[]))([^;]+)$",
        _derivative,
    ),
    (
        "a logarithm's base comes second",
        rf"\blog_({_NUMBER}|[a-z])\s*({_ROUND}|(?<= ){_FACTOR})",
        lambda m: f"log({m[2][1:-1] if re.fullmatch(_ROUND, m[2]) else m[2]}, {m[1]})",
    ),
]
_LAST: list[tuple[str, str, Rewrite]] = [
    (
        "a list goes in square brackets",
        _CURLY,
        lambda m: f"[{m[0][1:-1]}]" if _split(m[0][1:-1], ",")[1:] else None,
    ),
    ("a subscript is part of the name", r"_\{(\w+)\}", r"_\1"),
    ("brackets are round", _CURLY, lambda m: f"({m[0][1:-1]})"),
]
_DECIMAL_COMMA = (
    "a decimal point is '.'",
    r"(?<![\w.,])(\d+),(\d{1,2}|\d{4,}|(?<=\b0,)\d+)(?![\d.,])",
    r"\1.\2",
)


class _Words:
    """The rules that depend on what a name means. `own` are the user's values, and `called` the functions."""

    def __init__(self, own: Collection[str], called: Collection[str], text: str) -> None:
        self._own, self._called = own, called
        uncalled = re.findall(rf"{_START}{_NAME}(?!\s*[(\['])", text)
        self._as_values = {name for name in uncalled if paper.may_be_variable(name) and name not in FUNCTIONS}
        self._is_wolfram = bool(re.search(r"\b[A-Z]\w+\[", text))

    def rules(self) -> Iterator[tuple[str, str, Rewrite]]:
        named = rf"{_START}({_NAME}(?:\.[A-Za-z]+)*)"
        yield "a function takes round brackets", rf"{named}({_SQUARE})", self._call
        yield "'{}' is written otherwise here", rf"{named}\s*({_ROUND})", self._call
        yield "'{}' is written otherwise here", rf"{_START}({_NAME})(?!\s*[(\[=])", self._constant
        yield from _LAST
        operand = rf"(?:(?!{_COMMON}){_FACTOR} ?)*(?!{_COMMON}){_FACTOR}|(?:{_COMMON}){_ROUND}"
        yield (
            "'{}' needs its argument in round brackets, just after it",
            rf"{_START}({_NAME})(\^\(-1\)|\^\(\d+\)|\^-?[\d.]+|\^[a-z]|[⁻²³¹⁰-⁹]+)?(?:\s*({_ROUND})|(?(2)\s*|\s+)({operand})(/\d)?)",
            self._applied,
        )
        yield (
            "'{}' is not a function here, and a product needs a sign",
            rf"{named}\s*({_ROUND}{_POWER}?)",
            self._product,
        )

    def _is_foreign(self, name: str) -> bool:
        return name not in self._own and name not in self._called

    def _call(self, match: re.Match[str]) -> str | None:
        name, is_square = match[1], match[2][0] == "["
        arguments = _split(match[2][1:-1], ",")
        if not self._is_foreign(name) or (is_square and not name[0].isupper() and name not in BUILTINS):
            return None
        if text := translation(name, arguments, is_square):
            return _in_place(text, match)
        return f"{name.lower()}({', '.join(arguments)})" if is_square and name.lower() in BUILTINS else None

    def _constant(self, match: re.Match[str]) -> str | None:
        words = {"Pi": "pi", "PI": "pi", "Inf": "inf", "Infinity": "inf", "Degree": "(pi/180)"}
        words |= {"TRUE": "1", "FALSE": "0"} | ({"E": "e"} if self._is_wolfram else {})
        if not self._is_foreign(name := match[1]):
            return None
        run_on = re.fullmatch(rf"({_COMMON})(\d*[xθ])", name)
        return f"{run_on[1]} {run_on[2]}" if run_on else words.get(name)

    def _applied(self, match: re.Match[str]) -> str | None:
        """`sin x`, `sin^2 x` and `sin^-1(x)`. In `sin x/2` it is unclear where the argument ends."""
        name, power = match[1], (match[2] or "").translate(SUPERSCRIPT_DIGITS).strip("^()")
        is_built_in = name.lower() in BUILTINS and not paper.may_be_variable(name)
        is_function = name in self._called or is_built_in or name in FUNCTIONS.keys() - CONSTANTS
        if name in self._own or not is_function or match[5] or re.match(r"(and|or)\b", match[4] or ""):
            return None
        if match[3] and (not power or (is_built_in and power.isdigit() and "(" not in match[2])):
            return None
        call = name + (match[3] or f"({match[4]})")
        if power == "-1":
            return f"a{call}" if f"a{name}" in {*BUILTINS, *FUNCTIONS} else None
        return call + f"^{bracketed(power)}" * bool(power)

    def _product(self, match: re.Match[str]) -> str | None:
        name, lower = match[1], match[1].lower()
        if name in self._called or _split(match[2][1:], ",")[1:] or re.fullmatch(r"\(\d*\)", match[2]):
            return None
        is_value = name in self._own or name in CONSTANTS or name in self._as_values
        if not is_value and (
            lower in BUILTINS or lower in FORMS or lower in FUNCTIONS or name in ("or", "not")
        ):
            return None
        if is_value or re.fullmatch(r"[^fgh][\d_]*", name):
            text = f"{name}*{match[2]}"
        elif run_on := re.fullmatch(r"([^\W\d])((?:sin|cos|tan)h?|exp|ln|sqrt)", name):
            text = f"{run_on[1]}*{run_on[2]}{match[2]}"
        else:
            return None
        before = match.string[: match.start()].rstrip()
        return None if before[-1:] == "^" else f"({text})" if before[-1:] == "/" else text


def _rewritten(text: str, pattern: str, rewrite: Rewrite) -> tuple[str, re.Match[str] | None]:
    """At every match, those inside others too. It also gives the first that changed."""
    first, position, search = None, 0, re.compile(pattern).search
    while len(text) < 4 * _LONGEST and position < len(text) and (match := search(text, position)):
        new = match.expand(rewrite) if isinstance(rewrite, str) else rewrite(match)
        if new is not None and new != match[0]:
            text, first = text[: match.start()] + new + text[match.end() :], first or match
        position = match.start() + 1
    return text, first


def _readings(head: str, body: str, scope: Scope) -> Iterator[tuple[str, re.Match[str], str]]:
    """The body rewritten, with the first rule's reason and match. A bolder reading follows."""
    own = {*scope.values, *re.findall(rf"({_NAME})\s*=(?!=)", f"{head[:-1]} {body}")}
    own.update(re.findall(_NAME, head.partition("(")[2]))
    called = {
        *scope.functions,
        *scope.failures,
        *re.findall(rf"({_NAME})'", body),
        *re.findall(_NAME, head)[:1],
    }
    rules, cause = [*_NOTATION, *_Words(own, called, body).rules()], None
    for more in ([], [_DECIMAL_COMMA]):
        for _ in range(_MOST_ROUNDS):
            before = body
            for reason, pattern, rewrite in rules + more:
                body, match = _rewritten(body, pattern, rewrite)
                if match and not cause:
                    cause = reason.format(*match.groups()), match
            if body == before:
                break
        if cause:
            yield *cause, body.strip()


def _reads(text: str, scope: Scope) -> bool:
    with suppress(Error):
        return bool(read_statement(Source(text), scope))
    return False


def advised(error: FormulaError, source: Source, scope: Scope) -> FormulaError:
    """An error that offers the statement in our spelling, or else the one that there was."""
    text = re.sub(r"#.*", lambda comment: " " * len(comment[0]), plain(source.text)).replace("\n", " ")
    if len(text) > _LONGEST:
        return error
    start = len(text) - len(text[header_end(text) or 0 :].lstrip())
    head, body = text[:start], text[start:].rstrip()
    for reason, match, fixed in _readings(head, body, scope):
        if body.startswith("=") and re.search(r"(?:^|[(,*/])-\s*[\w.]+\^", fixed):
            message = f"{reason}; and -x^2 is -(x^2) here, where a spreadsheet takes it for (-x)^2"
            return FormulaError(message, error.span)
        if _reads(head + fixed, scope):
            first, last = start + match.start(), start + match.end()
            is_marked = match.string != body or (error.span and first <= error.span[1] < last)
            span = error.span if is_marked else (source, first, last)
            return FormulaError(f"{reason}; write {fixed}", span)
    return error
