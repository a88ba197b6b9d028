"""The names that a piece of Python code reads, from its bytecode."""

from __future__ import annotations

import dis
import os
import sys
from collections.abc import Iterator, Sequence
from functools import lru_cache
from types import CodeType
from typing import NamedTuple

_VARIABLES = ("LOAD_GLOBAL", "LOAD_NAME", "LOAD_DEREF")
_ATTRIBUTES = ("LOAD_ATTR", "LOAD_METHOD", "LOAD_SUPER_ATTR", "IMPORT_FROM")
_STORES = ("STORE_GLOBAL", "STORE_DEREF", "STORE_ATTR", "STORE_SUBSCR")
# What these give depends only on what they are given.
_LIBRARIES = ("numpy", "scipy", "pandas", "polars", "revdiff")


class Reads(NamedTuple):
    """`variables` are globals and free variables. `attributes` has its strings too, for `getattr`."""

    variables: frozenset[str]
    attributes: frozenset[str]
    imports: frozenset[str]


def start_of(instruction: dis.Instruction) -> tuple[int, int] | None:
    place = instruction.positions
    return (place.lineno, place.col_offset) if place and place.lineno and place.col_offset else None


def _tallies(instructions: Sequence[dis.Instruction]) -> Iterator[dis.Instruction]:
    """The loads in `log.append(…)` and `self.calls += 1`, which keep a record and feed no result."""
    statements = {start_of(one) for one in instructions if one.opname == "POP_TOP"} - {None}
    for place, one in enumerate(instructions):
        before = [other for other in instructions[max(place - 12, 0) : place] if other.opname != "SWAP"]
        if one.opname in _ATTRIBUTES and one.argval == "append" and start_of(one) in statements:
            yield before[-1]
        elif one.opname in _STORES and start_of(one) and [x.argrepr for x in before[-2:]] == ["1", "+="]:
            yield from (other for other in before if start_of(other) == start_of(one))


@lru_cache(1024)
def reads_of(code: CodeType) -> Reads:
    instructions = list(dis.get_instructions(code))
    tallies = {one.offset for one in _tallies(instructions)}
    variables, attributes, imports = (
        {one.argval for one in instructions if one.opname in kinds and one.offset not in tallies}
        for kinds in (_VARIABLES, _ATTRIBUTES, ["IMPORT_NAME"])
    )
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            for mine, inner in zip((variables, attributes, imports), reads_of(constant), strict=True):
                mine |= inner
        attributes.update(x for x in (constant if type(constant) is tuple else [constant]) if type(x) is str)
    return Reads(frozenset(variables), frozenset(attributes), frozenset(imports))


def package_of(module: object) -> str:
    return str(module).partition(".")[0]


def is_library(module: object) -> bool:
    """Whether the module of this name is Python's own, or one of the numerical libraries."""
    package = package_of(module)
    if package not in sys.stdlib_module_names:
        return package in _LIBRARIES
    file = getattr(sys.modules.get(package), "__file__", None)  # A user's own module may be called `wave`.
    return file is None or file.startswith(
        (os.path.dirname(os.__file__), os.path.join(sys.base_prefix, "DLLs"))
    )
