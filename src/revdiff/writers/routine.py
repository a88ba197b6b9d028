"""What an exported function computes, whatever its language."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import count
from typing import Any, NamedTuple

from revdiff.chain import ops
from revdiff.chain.nodes import Chain, Node
from revdiff.chain.op import Op, Value
from revdiff.chain.shapes import Shape
from revdiff.transforms.lower import LoweredChain
from revdiff.transforms.simplify import plain
from revdiff.writers.phrases import Listing, Notation, Phrase
from revdiff.writers.printable import printable_lines

# Longer expressions are cut into statements, so that lines stay readable and nest only so deep.
LONGEST_EXPRESSION = 56
_LONGEST_QUOTED = 2000


class CodeChain(LoweredChain):
    """Also writes a square as a product, for a library's `pow` need not round as one does."""

    def apply(self, op: Op, arguments: Sequence[Value], settings: tuple[Any, ...]) -> Value:
        if op is ops.POW and isinstance(exponent := plain(arguments[1]), float) and exponent == 2:
            return self.mul(arguments[0], arguments[0])
        return super().apply(op, arguments, settings)


class Steps(NamedTuple):
    """A scan in the form of `with_only_states`, as names and expressions."""

    setup: list[tuple[str, str]]  # A name for each argument that needs one, and its value.
    length: str
    body: Listing
    results: list[str]  # The name of each.


def steps_of(
    node: Node, args: Sequence[Phrase], prefix: str, notation_for: Callable[[dict[Node, str], str], Notation]
) -> Steps:
    """All its names start with `prefix`. In the body, a row is that at the index `prefix + "i"`."""
    scan, names, setup = node.setting("scan"), {}, []
    body = scan.body.chain
    for position, (parameter, role, arg) in enumerate(zip(body.parameters, scan.roles, args, strict=True)):
        name = arg.text
        if role == "state" or not (arg.text.isidentifier() or position == 0):
            setup.append((name := f"{prefix}{'s' if role == 'state' else 'a'}{position}", arg.text))
        names[parameter] = f"{name}[{prefix}i]" if role == "row" else name
    listing = Listing(body, notation_for(names, prefix), lambda n: f"{prefix}t{n}", 0, LONGEST_EXPRESSION)
    results = [
        f"{prefix}s{fate}" if isinstance(fate, int) else f"{prefix}y{place}"
        for place, fate in enumerate(scan.fates)
    ]
    return Steps(setup, names[body.parameters[1]], listing, results)


def loop_prefix(names: Sequence[str]) -> str:
    """What none of these names starts with."""
    return next(
        x for x in ("loop" + "x" * n for n in count()) if not any(name.startswith(x) for name in names)
    )


class Routine(NamedTuple):
    """The chain's outputs are the value, its partial in each of `wrt` and, with `has_hessian`, each
    partial's own partials.
    """

    name: str
    formula: str
    chain: Chain
    wrt: Sequence[int]
    has_hessian: bool

    @property
    def varied(self) -> list[Node]:
        return [self.chain.parameters[position] for position in self.wrt]

    @property
    def shape(self) -> Shape:
        return self.chain.outputs[0].shape

    @property
    def quoted(self) -> list[str]:
        """The formula's lines, for a comment."""
        text = (
            self.formula if len(self.formula) <= _LONGEST_QUOTED else f"{self.formula[:_LONGEST_QUOTED]} ..."
        )
        return printable_lines(text)
