"""Refuses what people read in two ways, and shows both spellings."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from revdiff.errors import FormulaError, Source, quote
from revdiff.syntax.tree import Tree

_LONGEST_SPELLING = 200


def _unsigned(tree: Tree) -> Tree:
    while tree.kind == "unary":
        tree = tree.children[0]
    return tree


def is_power(tree: Tree) -> bool:
    return tree.kind == "binary" and tree.text in ("^", "**")


def last_factor(tree: Tree) -> Tree:
    return tree.children[1] if tree.kind == "juxtaposed" else tree


def _factors(tree: Tree) -> list[Tree]:
    factors = []
    while tree.kind == "juxtaposed":
        tree, last = tree.children
        factors.append(last)
    return [tree, *reversed(factors)]


def _first_atom(tree: Tree) -> Tree:
    while is_power(tree) or tree.kind in ("raised", "index", "postfix"):
        tree = tree.children[0]
    return tree


def _is_plain_product(left: Tree, right: Tree) -> bool:
    """Such as `2 x` and `(a) (b)`, which even a list takes for products."""
    atom = _first_atom(right).kind
    return (atom != "number" and left.kind in ("number", "raised")) or left.kind == atom == "group"


def _gaps(item: Tree) -> Iterator[tuple[int, int]]:
    """The spaces in a list's item that may be meant to part two items."""
    pending = [item]
    while pending:
        tree = pending.pop()
        if tree.kind in ("binary", "unary", "juxtaposed", "comparison"):
            pending += tree.children
        if tree.kind == "juxtaposed":
            left, right = last_factor(tree.children[0]), tree.children[1]
            if left.end < right.start and not _is_plain_product(left, right):
                yield left.end, right.start


class Ambiguities:
    def __init__(self, source: Source) -> None:
        self._source = source

    def _text(self, start: int, end: int) -> str:
        return quote((self._source, start, end), _LONGEST_SPELLING)

    def _refuse(self, start: int, end: int, first: str, second: str) -> FormulaError:
        message = f"'{self._text(start, end)}' can be read in two ways; write {first} or {second}"
        return FormulaError(message, (self._source, start, end))

    def check_product(self, tree: Tree, is_function: Callable[[str], bool]) -> None:
        """Allows `2x`, `x y`, `2(x+1)`, `sin(x)cos(y)`, `x²y`, `x^2 y` and `e^x sin(x)`."""
        left, right = last_factor(tree.children[0]), tree.children[1]
        atom, is_spaced = _first_atom(right), left.end < right.start
        if _is_plain_product(left, right) or is_function(_first_atom(left).text):  # That has its own error.
            return
        first, second = self._text(left.start, left.end), self._text(right.start, right.end)
        if is_power(left) or left.kind == "radical":
            inner = left.children[-1]
            if is_function(_first_atom(inner).text):
                return
            is_whole = inner.kind == "number" and left.children[0].text != "e"
            if inner.kind != "group" and not (is_spaced and (is_whole or atom.kind == "call")):
                within = (
                    f"{self._text(left.start, inner.start)}({self._text(inner.start, inner.end)}*{second})"
                )
                raise self._refuse(left.start, right.end, f"{first}*{second}", within)
        span = (self._source, left.start, right.end)
        if left.text == "°" and second in ("C", "F", "K"):
            raise FormulaError("° is an angle, and numbers have no units; leave the unit out", span)
        if atom.kind == "number":
            message = f"an operator is missing between '{first}' and '{second}'"
            if left.kind == "number" and second.isdigit() and len(second) == 3:
                raise FormulaError(f"{message}; a number has no spaces in it", span)
            raise FormulaError(f"{message}; for a product write {first}*{second}", span)

    def check_radical(self, tree: Tree) -> None:
        (operand,) = tree.children
        if is_power(operand) or operand.kind == "raised":
            base = operand.children[0]
            under, power = self._text(base.start, base.end), self._text(base.end, operand.end)
            raise self._refuse(tree.start, tree.end, f"√({under}{power})", f"(√{under}){power}")

    def check_quotient(self, tree: Tree) -> None:
        if _unsigned(tree.children[1]).kind != "juxtaposed":
            return
        earlier = tree.children[0]
        while earlier.kind == "binary":  # The first is refused first, or it would be in both spellings.
            if earlier.text == "/" and _unsigned(earlier.children[1]).kind == "juxtaposed":
                tree = earlier
            earlier = earlier.children[0]
        top, bottom = tree.children
        first, *others = _factors(_unsigned(bottom))
        if others[1:] and others[0].kind == "group" and is_power(first):  # As in 1/sin^2(x) y.
            first, *others = others
        over, under = self._text(top.start, top.end), self._text(bottom.start, first.end)
        rest = self._text(others[0].start, bottom.end)
        raise self._refuse(tree.start, tree.end, f"{over}/({under}*{rest})", f"({over}/{under})*{rest}")

    def check_list(self, tree: Tree) -> None:
        if gaps := sorted(gap for item in tree.children for gap in _gaps(item)):
            edges = [tree.start, *(edge for gap in gaps for edge in gap), tree.end]
            parts = [self._text(start, end) for start, end in zip(edges[::2], edges[1::2], strict=True)]
            raise self._refuse(tree.start, tree.end, ", ".join(parts), "*".join(parts))
        for item in tree.children:
            self._check_sign(item)

    def _check_sign(self, item: Tree) -> None:
        """In `[1 -2]`, the sign hugs the 2 as if it began a new item."""
        while item.kind == "binary" and item.text in "+-":
            left, right = item.children
            if left.end < item.mark and item.mark + 1 == right.start:
                first, second = self._text(left.start, left.end), self._text(right.start, right.end)
                raise self._refuse(
                    item.start, item.end, f"[{first}, {item.text}{second}]", f"[{first} {item.text} {second}]"
                )
            item = left

    def check_value(self, value: Tree) -> None:
        """As a parameter's value, `9.81+-0.02` and `9.81(2)` look like uncertainties."""
        core = _unsigned(value)
        if (
            value.kind == "binary"
            and value.text == "+"
            and self._source.text[value.children[1].start] in "-−"
        ):
            left, right = value.children
            number, error = self._text(left.start, left.end), self._text(right.start + 1, right.end)
            raise self._refuse(value.start, value.end, f"{number} ± {error}", f"{number} - {error}")
        if core.kind == "juxtaposed" and [part.kind for part in core.children] == ["number", "group"]:
            left, (inside,) = core.children[0], core.children[1].children
            if inside.kind == "number":
                number = self._text(value.start, left.end)
                places = len(left.text.partition(".")[2]) if inside.text.isdigit() else 0
                error = f"{float(inside.text) * 0.1**places:.6g}"
                raise self._refuse(value.start, value.end, f"{number} ± {error}", f"{number}*{inside.text}")
