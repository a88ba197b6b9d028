"""Rewrites a chain without its composed operations, for back ends that know only the basic ones."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import Any

from revdiff.chain.masks import filled
from revdiff.chain.nodes import Chain, Node, outputs_of
from revdiff.chain.op import Op, Value
from revdiff.chain.shapes import shape_of
from revdiff.chain.simplify import SimplifiedChain


class LoweredChain(SimplifiedChain):
    """Applies an operation by its definition, if it has one and is not among those `kept`."""

    def __init__(self, kept: Collection[str] = ()) -> None:
        super().__init__()
        self._kept = kept

    def apply(self, op: Op, arguments: Sequence[Value], settings: tuple[Any, ...]) -> Value:
        is_constant = not any(isinstance(argument, Node) for argument in arguments)
        if op.definition is None or op.name in self._kept or is_constant:
            return super().apply(op, arguments, settings)
        shape = op.shape([shape_of(argument) for argument in arguments], settings)
        return filled(self, op.definition(self, *arguments, *settings), shape)


def replayed(chain: Chain, new: Chain) -> Chain:
    """The same computation, as the kind of chain that `new` is would write it."""
    inputs = [new.add_parameter(parameter.shape, parameter.name) for parameter in chain.parameters]
    return new.finish(outputs_of(chain, new, inputs))
