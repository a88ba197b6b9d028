"""How a chain's outputs are handed back: one output's position, or tuples of them to any depth."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

Structure: TypeAlias = "int | tuple[Structure, ...]"

# Runs a chain on its inputs, and gives the outputs in their structure.
Runner: TypeAlias = Callable[..., Any]


def positions_in(structure: Structure) -> list[int]:
    return (
        [structure] if isinstance(structure, int) else [i for part in structure for i in positions_in(part)]
    )


def arranged(structure: Structure, outputs: Sequence[Any] | Mapping[int, Any]) -> Any:
    if isinstance(structure, int):
        return outputs[structure]
    return tuple([outputs[part] if isinstance(part, int) else arranged(part, outputs) for part in structure])
