"""What an exported function computes, whatever its language."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from revdiff.chain import ops
from revdiff.chain.nodes import Chain, Node
from revdiff.chain.op import Op, Value
from revdiff.chain.shapes import Shape
from revdiff.transforms.lower import LoweredChain
from revdiff.transforms.simplify import plain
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
