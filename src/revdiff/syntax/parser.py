"""Runs Lark on a statement, and turns its complaints into errors that name the cause."""

from __future__ import annotations

import re
from functools import cache
from itertools import accumulate
from typing import Any

from revdiff.errors import FormulaError, Source
from revdiff.syntax.characters import plain
from revdiff.syntax.generated import generated_parser
from revdiff.syntax.tree import Callbacks

_CLOSERS = {"(": ")", "[": "]"}
_HINTS = {
    "%": "write mod(a, b) for a remainder, and /100 for per cent",
    "&": "write 'and'",
    "|": "write abs(x) for a magnitude, and 'or' for logic",
    "∞": "write inf",
    "?": "write where(condition, a, b)",
    ".": "functions need no prefix, as in sin(x), and operators no dot",
    "'": "a prime follows a name, as in y' or g'(x); write diff(expr, x), or transpose(A)",
    ";": "arguments and items are separated by commas",
    ":": "a range belongs to a counter, as in sum(x^k, k=1..5), or to an index, as in x[1:5]",
    "∫": "write integral(integrand, x=a..b)",
    "∑": "write sum(term, k=a..b)",
    "{": "use round brackets",
    "\\": "write plain text, not LaTeX",
    "±": "an uncertainty follows a parameter's value, as in f(x=1 ± 0.1)",
    "=": "write == to compare",
    ",": "a decimal point is '.', an array is written [a, b], and named values go one to a line",
}
_HINTS[".."] = "a range follows a loop's counter, as in sum(x^k, k=0..5); a slice is written x[0:5]"
_HINTS["+/-"] = _HINTS["±"]


@cache
def _parser() -> tuple[Any, Any]:
    lark = generated_parser()
    return lark, lark.Lark_StandAlone(transformer=Callbacks())


def parse(source: Source) -> list[list[Any]]:
    """The statement's clauses. Each is trees, with a `:` or `=` token between one and the next."""
    (lark, parser), text = _parser(), plain(source.text)
    try:
        clauses: list[list[Any]] = parser.parse(text)
    except lark.UnexpectedCharacters as error:
        raise _unexpected(source, error.pos_in_stream, error.char) from None
    except lark.UnexpectedToken as error:
        raise _misplaced(source, text, error.token) from None
    return clauses


def _unexpected(source: Source, start: int, found: str) -> FormulaError:
    hint = f"; {_HINTS[found]}" if found in _HINTS else ""
    return FormulaError(f"unexpected {found[:20]!r}{hint}", (source, start, start + len(found)))


def _is_unclosed(text: str) -> bool:
    """Whether the bracket that the text starts with has no partner."""
    depths = accumulate(1 if bracket in _CLOSERS else -1 for bracket in re.findall(r"[][()]", text))
    return 0 not in depths


def _misplaced(source: Source, text: str, token: Any) -> FormulaError:
    at_end = token.type == "$END"
    position = len(text) if at_end else token.start_pos
    before = re.sub(r"#[^\n]*", lambda comment: " " * len(comment[0]), text[:position]).rstrip()
    opened = []
    for bracket in re.finditer(r"[][()]", before):
        if bracket[0] in _CLOSERS:
            opened.append(bracket.start())
        else:
            opened.pop()
    if at_end and not before:
        return FormulaError("there is no formula; try f(x=3): x^2")
    dangling = re.search(r"(?:[-+*/@^(,:=<>[≤≥≠±]|\b(?:and|or|not))$", before[-4:])
    if at_end and dangling:
        span = (source, len(before) - len(dangling[0]), len(before))
        return FormulaError(f"the formula ends too soon: a value must follow {dangling[0]!r}", span)
    is_unclosed = at_end or (token.value in ";:" and _is_unclosed(text[opened[-1] :] if opened else ""))
    if opened and is_unclosed and not dangling:
        bracket_text = text[opened[-1]]
        message = f"this {bracket_text!r} is never closed; add {_CLOSERS[bracket_text]!r}"
        return FormulaError(message, (source, opened[-1], opened[-1] + 1))
    if at_end:
        return FormulaError("the formula ends too soon", (source, len(before) - 1, len(before)))
    span = (source, position, token.end_pos)
    if token.value in ")]" and not opened:
        return FormulaError(f"this {token.value!r} closes nothing", span)
    if token.value in ")]" and token.value != (closer := _CLOSERS[text[opened[-1]]]):
        return FormulaError(f"expected {closer!r} here, to match the {text[opened[-1]]!r} before it", span)
    if token.type in ("AND", "OR", "NOT") and before[-1:] in "(,":
        return FormulaError(f"{token.value!r} is reserved, and cannot be a name", span)
    if token.value == "!":
        return FormulaError("a value is missing before '!'; write 'not' to negate", span)
    if dangling or not before:
        return FormulaError(f"a value is missing before {token.value!r}", span)
    return _unexpected(source, position, token.value)
