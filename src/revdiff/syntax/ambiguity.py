"""Refuses what people read in two ways, and shows both spellings."""

from __future__ import annotations

from revdiff.errors import FormulaError, Source, quote
from revdiff.syntax.tree import Tree


def _unsigned(tree: Tree) -> Tree:
    while tree.kind == "unary":
        tree = tree.children[0]
    return tree


def _is_power(tree: Tree) -> bool:
    return tree.kind == "binary" and tree.text in ("^", "**")


def _last_factor(tree: Tree) -> Tree:
    return tree.children[1] if tree.kind == "juxtaposed" else tree


def _first_atom(tree: Tree) -> Tree:
    while _is_power(tree) or tree.kind in ("raised", "index"):
        tree = tree.children[0]
    return tree


class Ambiguities:
    def __init__(self, source: Source) -> None:
        self._source = source

    def _text(self, start: int, end: int) -> str:
        return quote((self._source, start, end))

    def _refuse(self, start: int, end: int, first: str, second: str) -> FormulaError:
        message = f"'{self._text(start, end)}' can be read in two ways; write {first} or {second}"
        return FormulaError(message, (self._source, start, end))

    def check_product(self, tree: Tree) -> None:
        """Allows `2x`, `2(x+1)`, `(a)(b)` and `x²y`."""
        left, right = _last_factor(tree.children[0]), tree.children[1]
        first, second = self._text(left.start, left.end), self._text(right.start, right.end)
        atom = _first_atom(right)
        if _is_power(left):
            base, exponent = (self._text(part.start, part.end) for part in left.children)
            raise self._refuse(left.start, right.end, f"{first}*{second}", f"{base}^({exponent}*{second})")
        if atom.kind != "number" and left.kind in ("number", "raised"):
            return
        if left.kind == "group" and atom.kind == "group":
            return
        message = (
            f"an operator is missing between '{first}' and '{second}'; for a product write {first}*{second}"
        )
        raise FormulaError(message, (self._source, left.start, right.end))

    def check_quotient(self, tree: Tree) -> None:
        top, bottom = tree.children
        product = _unsigned(bottom)
        if product.kind == "juxtaposed":
            left, right = product.children
            over, last = self._text(top.start, top.end), self._text(right.start, right.end)
            under = self._text(bottom.start, left.end)
            raise self._refuse(tree.start, tree.end, f"{over}/({under}*{last})", f"({over}/{under})*{last}")

    def check_item(self, item: Tree) -> None:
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
