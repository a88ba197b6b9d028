"""The syntax tree, and the callbacks with which Lark builds it while parsing."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from revdiff.syntax.characters import PRIMES, SUPERSCRIPT_DIGITS

if TYPE_CHECKING:
    from lark import Token


class Tree:
    """`kind` is the grammar's name for it, and `text` its name, digits or operator.

    It covers the source from `start` to `end`; `mark` is where its operator stands.
    """

    __slots__ = ("children", "end", "kind", "mark", "start", "text")

    def __init__(
        self, kind: str, text: str, children: Sequence[Tree], start: Any, end: Any, mark: Any = 0
    ) -> None:
        self.kind = kind
        self.text = text
        self.children = children
        self.start: int = start
        self.end: int = end
        self.mark: int = mark


def unprimed(name: str) -> tuple[str, int]:
    """The name without its primes, and their number."""
    stem = name.rstrip("'")
    return stem, len(name) - len(stem)


def _leaf(kind: str, token: Token) -> Tree:
    return Tree(kind, token.value, (), token.start_pos, token.end_pos)


def _bracketed(kind: str, parts: list[Any]) -> Tree:
    return Tree(kind, "", parts[1:-1], parts[0].start_pos, parts[-1].end_pos)


class Callbacks:
    """A method for each rule. Lark calls them bottom-up as it goes, so nesting needs no recursion."""

    def start(self, clauses: list[list[Any]]) -> list[list[Any]]:
        return clauses

    def clause(self, parts: list[Any]) -> list[Any]:
        return parts

    def number(self, parts: list[Any]) -> Tree:
        return _leaf("number", parts[0])

    def name(self, parts: list[Any]) -> Tree:
        tree = _leaf("name", parts[0])
        if not tree.text.isascii():
            tree.text = tree.text.translate(PRIMES)
        return tree

    def text(self, parts: list[Any]) -> Tree:
        return _leaf("text", parts[0])

    def measured(self, parts: list[Any]) -> Tree:
        """Its children are the value and the error. Its text is `%` if the error is relative."""
        value, sign, error, *percent = parts
        end = percent[0].end_pos if percent else error.end
        return Tree("measured", "%" * len(percent), (value, error), value.start, end, sign.start_pos)

    def radical(self, parts: list[Any]) -> Tree:
        return Tree("radical", "√", parts[1:], parts[0].start_pos, parts[1].end)

    def postfix(self, parts: list[Any]) -> Tree:
        return Tree("postfix", parts[1].value, parts[:1], parts[0].start, parts[1].end_pos)

    def unary(self, parts: list[Any]) -> Tree:
        operator, operand = parts
        return Tree("unary", operator.value, (operand,), operator.start_pos, operand.end, operator.start_pos)

    def binary(self, parts: list[Any]) -> Tree:
        left, operator, right = parts
        return Tree("binary", operator.value, (left, right), left.start, right.end, operator.start_pos)

    def juxtaposed(self, parts: list[Any]) -> Tree:
        return Tree("juxtaposed", "", parts, parts[0].start, parts[1].end)

    def comparison(self, parts: list[Any]) -> Tree:
        """Its children are operands and operators in turn."""
        parts[1::2] = [_leaf("operator", token) for token in parts[1::2]]
        return Tree("comparison", "", parts, parts[0].start, parts[-1].end)

    def raised(self, parts: list[Any]) -> Tree:
        exponent = _leaf("number", parts[1])
        exponent.text = exponent.text.translate(SUPERSCRIPT_DIGITS)
        return Tree("raised", "", (parts[0], exponent), parts[0].start, exponent.end)

    def call(self, parts: list[Any]) -> Tree:
        tree = _bracketed("call", parts)
        tree.text = parts[0].value.translate(PRIMES)
        return tree

    def group(self, parts: list[Any]) -> Tree:
        return _bracketed("group", parts)

    def tuple(self, parts: list[Any]) -> Tree:
        return _bracketed("tuple", parts)

    def literal(self, parts: list[Any]) -> Tree:
        return _bracketed("literal", parts)

    def keyword(self, parts: list[Any]) -> Tree:
        """Its children are the name and the value."""
        name = _leaf("name", parts[0])
        return Tree("keyword", name.text, [name, parts[2]], name.start, parts[-1].end)

    def counter(self, parts: list[Any]) -> Tree:
        """Its children are the two ends."""
        return Tree("counter", parts[0].value, parts[2::2], parts[0].start_pos, parts[-1].end)

    def index(self, parts: list[Any]) -> Tree:
        target, bracket, *items, close = parts
        return Tree("index", "", (target, *items), target.start, close.end_pos, bracket.start_pos)

    def slice(self, parts: list[Any]) -> Tree:
        """Its text has an `x` for each bound that is given: `x:`, `::x`."""
        pattern = "".join("x" if isinstance(part, Tree) else ":" for part in parts)
        return Tree("slice", pattern, [part for part in parts if isinstance(part, Tree)], 0, 0)
