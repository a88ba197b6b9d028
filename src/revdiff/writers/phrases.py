"""Turns a chain into nested expressions and the locals that they share, in any notation."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple, TypeAlias

from revdiff.chain.nodes import Chain, Node, reachable
from revdiff.chain.op import PARAMETER


class Binds:
    """How tightly a phrase holds together, from the loosest to the tightest."""

    CHOICE, OR, AND, NOT, COMPARISON, SUM, PRODUCT, SIGN, POWER, ATOM = range(10)


class Phrase(NamedTuple):
    text: str
    binding: int = Binds.ATOM
    declares: Sequence[tuple[str, str]] = ()  # Locals that it needs, as differential equations do.


def bracketed(phrase: Phrase, binding: int, brackets: str = "({})") -> str:
    """The phrase's text, for a place that needs at least this binding."""
    return phrase.text if phrase.binding >= binding else brackets.format(phrase.text)


def infix(left: Phrase, symbol: str, right: Phrase, binding: int, brackets: str = "({})") -> Phrase:
    """Groups from the left. Comparisons do not group at all, and a minus never follows an operator."""
    is_signed = right.text[0] == "-" and binding >= Binds.SUM
    first = bracketed(left, binding + (binding == Binds.COMPARISON), brackets)
    return Phrase(
        first + symbol + bracketed(right, Binds.ATOM if is_signed else binding + 1, brackets), binding
    )


def signed(text: str) -> Phrase:
    return Phrase(text, Binds.SIGN if text[0] == "-" else Binds.ATOM)


def free_prefix(names: Iterable[str], letter: str = "t") -> str:
    """A prefix that, with a number after it, is none of these names."""
    taken = {match[1] for name in names if (match := re.fullmatch(rf"({letter}+)_?\d+", name))}
    return next(prefix for count in range(1, len(taken) + 2) if (prefix := letter * count) not in taken)


Notation: TypeAlias = Callable[[Node, Sequence[Phrase]], Phrase]


class Local(NamedTuple):
    node: Node
    name: str
    text: str


class Listing:
    """A node that is used twice becomes a local if its text is longer than `longest_shared`, and any
    node does if it is longer than `longest`. So the text grows no faster than the chain.
    """

    def __init__(
        self,
        chain: Chain,
        notation: Notation,
        local_name: Callable[[int], str],
        longest_shared: int,
        longest: int,
    ) -> None:
        is_code = not longest_shared  # There a loop is a statement.
        uses = Counter([*chain.outputs, *(arg for node in chain.nodes for arg in node.args)])
        self.locals: list[Local] = []
        phrases: list[Phrase] = []
        self._positions: dict[Node, list[int]] = {}
        declared: dict[str, int] = {}
        for node in chain.nodes:
            phrase = notation(node, [phrases[arg.number] for arg in node.args])
            for name, text in phrase.declares:
                if declared.setdefault(name, len(self.locals)) == len(self.locals):
                    self.locals.append(Local(node, name, text))
                self._positions.setdefault(node, []).append(declared[name])
            limit = longest_shared if uses[node] > 1 and node.args else longest
            if (
                (len(phrase.text) > limit or node.op.has_body * is_code)
                and (node.args or node.shape)
                and node.op is not PARAMETER
            ):
                self._positions[node] = [len(self.locals)]
                self.locals.append(Local(node, local_name(len(self.locals) - len(declared) + 1), phrase.text))
                phrase = Phrase(self.locals[-1].name)
            phrases.append(phrase)
        self.results = [phrases[output.number].text for output in chain.outputs]

    def locals_of(self, output: Node) -> list[Local]:
        """Those that one output needs."""
        positions = sorted({i for node in reachable([output]) for i in self._positions.get(node, ())})
        return [self.locals[position] for position in positions]
