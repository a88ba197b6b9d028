"""Advice on a statement that is spelt as in a textbook, a spreadsheet or another language.

Each rule rewrites one habit. A rewritten formula is offered only once it has been read, and is never run.
"""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator

from revdiff.chain.op import BUILTINS
from revdiff.errors import Error, FormulaError, Source
from revdiff.syntax import paper
from revdiff.syntax.characters import SUPERSCRIPT_DIGITS, plain
from revdiff.syntax.foreign import FUNCTIONS, bracketed, translation
from revdiff.syntax.habits import (
    BASE,
    BRACES,
    COMMON,
    DECIMAL_COMMA,
    FACTOR,
    NAME,
    NOTATION,
    NUMBER,
    POWER,
    ROUND,
    SQUARE,
    START,
    Rewrite,
    Rule,
    in_place,
    split,
)
from revdiff.syntax.lines import header_end
from revdiff.syntax.resolver import CONSTANTS, FORMS
from revdiff.syntax.scope import Scope
from revdiff.syntax.statement import read_statement

_LONGEST, _MOST_ROUNDS = 1000, 8


class _Words:
    """The rules that depend on what a name means. `own` are the user's values, and `called` the functions."""

    def __init__(self, own: Collection[str], called: Collection[str], text: str) -> None:
        self._own, self._called = own, called
        uncalled = re.findall(rf"{START}{NAME}(?!\s*[(\['])", text)
        self._as_values = {name for name in uncalled if paper.may_be_variable(name) and name not in FUNCTIONS}
        self._is_wolfram = bool(re.search(r"\b[A-Z]\w+\[", text))

    def rules(self) -> Iterator[Rule]:
        named = rf"{START}({NAME}(?:\.[A-Za-z]+)*)"
        yield "a function takes round brackets", rf"{named}({SQUARE})", self._call
        yield "'{}' is written otherwise here", rf"{named}\s*({ROUND})", self._call
        yield "'{}' is written otherwise here", rf"{START}({NAME})(?!\s*[(\[=])", self._constant
        yield from BRACES
        operand = rf"(?>(?:(?:{NUMBER}|pi|π) )*(?:(?!{COMMON}){FACTOR})+|(?:{COMMON}){ROUND})"
        power, goes_on = (
            r"\^\(-1\)|\^\(\d+\)|\^-?[\d.]+|\^[a-z]|[⁻²³¹⁰-⁹]+",
            rf"/\d| +(?!{COMMON}|and\b|or\b)[\w(]",
        )
        yield (
            "'{}' takes its argument right after its name, in round brackets",
            rf"{START}({NAME})({power})?(?:\s*({ROUND})|(?(2)\s*|\s+)({operand})({goes_on})?)",
            self._applied,
        )
        yield (
            "'{}' is not a function here, and a product needs a sign",
            rf"{named}\s*({ROUND}{POWER}?)",
            self._product,
        )

    def _is_foreign(self, name: str) -> bool:
        return name not in self._own and name not in self._called

    def _call(self, match: re.Match[str]) -> str | None:
        name, is_square = match[1], match[2][0] == "["
        arguments = split(match[2][1:-1], ",")
        if not self._is_foreign(name) or (
            is_square and not name[0].isupper() and (name not in BUILTINS or name == "log")
        ):
            return None
        if text := translation(name, arguments, is_square):
            return in_place(text, match)
        return f"{name.lower()}({', '.join(arguments)})" if is_square and name.lower() in BUILTINS else None

    def _constant(self, match: re.Match[str]) -> str | None:
        words = {"Pi": "pi", "PI": "pi", "Inf": "inf", "Infinity": "inf", "Degree": "(pi/180)"}
        words |= {"TRUE": "1", "FALSE": "0"} | ({"E": "e"} if self._is_wolfram else {})
        if not self._is_foreign(name := match[1]):
            return None
        run_on = re.fullmatch(paper.RUN_ON, name)
        return f"{run_on[1]} {run_on[2]}" if run_on else words.get(name)

    def _applied(self, match: re.Match[str]) -> str | None:
        """`sin x`, `sin^2 x` and `sin^-1(x)`. In `sin x/2` and `sin x y` the argument's end is unclear."""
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
        if name in self._called or split(match[2][1:], ",")[1:] or re.match(r"\(\d*\)", match[2]):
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
    own = {*scope.values, *re.findall(rf"({NAME})\s*=(?!=)", f"{head[:-1]} {body}")}
    own.update(re.findall(NAME, head.partition("(")[2]))
    called = {
        *scope.functions,
        *scope.failures,
        *re.findall(rf"({NAME})'", body),
        *re.findall(NAME, head)[:1],
    }
    rules, cause = [*NOTATION, *_Words(own, called, body).rules()], None
    for more in ([], [DECIMAL_COMMA]):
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


def _failure(text: str, scope: Scope) -> Error | None:
    try:
        read_statement(Source(text), scope)
    except Error as error:
        return error
    return None


def advised(error: FormulaError, source: Source, scope: Scope) -> FormulaError:
    """An error that offers the statement in our spelling, or else the one that there was."""
    text = re.sub(r"#.*", lambda comment: " " * len(comment[0]), plain(source.text)).replace("\n", " ")
    if len(text) > _LONGEST:
        return error
    start = len(text) - len(text[header_end(text) or 0 :].lstrip())
    head, body = text[:start], text[start:].rstrip()
    if is_from_spreadsheet := body.startswith("="):
        body = "=" + re.sub(r"(?<![<>=!])=(?!=)", "==", body[1:])
    for reason, match, fixed in _readings(head, body, scope):
        if is_from_spreadsheet and re.search(rf"(?:^|[-+(,*/<>=])\s*-\s*(?=[\w.(]){BASE}\s*\^", fixed):
            return FormulaError(
                f"{reason}; and -x^2 is -(x^2) here, where a spreadsheet's is (-x)^2", error.span
            )
        if (is_from_spreadsheet or ".^" in body) and re.search(rf"\^\s*-?{BASE}\s*\^", fixed):
            return FormulaError(f"{reason}; and a^b^c is a^(b^c) here, and not (a^b)^c", error.span)
        if not _failure(head + fixed, scope):
            first, last = start + match.start(), start + match.end()
            is_marked = match.string != body or (error.span and first <= error.span[1] < last)
            return FormulaError(
                f"{reason}; write {fixed}", error.span if is_marked else (source, first, last)
            )
    if is_from_spreadsheet and (rest := _failure(head + " " + text[start + 1 :], scope)):
        return FormulaError(f"a formula does not start with '='; and then: {rest.message}", error.span)
    return error
