"""A finished chain as a value, which an operation can hold as a setting and a cache as a key."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from revdiff.chain.algebra import Algebra
from revdiff.chain.nodes import Chain, outputs_of
from revdiff.chain.op import Value
from revdiff.chain.shapes import shape_of


def _by_bits(setting: Any) -> Any:
    if isinstance(setting, float):
        return setting.hex()
    return (setting.shape, setting.tobytes()) if shape_of(setting) else setting


class Body:
    """Equal to any that is written alike. It is closed: all that it uses is among its parameters."""

    def __init__(self, chain: Chain) -> None:
        self.chain = chain
        self._structure = (
            *[(x.op, x.shape, *map(_by_bits, x.settings), *[a.number for a in x.args]) for x in chain.nodes],
            *[output.number for output in chain.outputs],
        )
        self._hash = hash(self._structure)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Body) and self._structure == other._structure

    def __hash__(self) -> int:
        return self._hash

    def __call__(self, m: Algebra, inputs: Sequence[Value]) -> list[Value]:
        return outputs_of(self.chain, m, inputs)
