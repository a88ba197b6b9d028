"""A chain has one output. So the leaves of a nested result lie end to end in one vector."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import accumulate
from math import prod
from typing import Any, NamedTuple

import numpy as np

from revdiff.chain.op import Value
from revdiff.chain.shapes import Shape, shape_of
from revdiff.errors import ArgumentError
from revdiff.tracing.containers import Nesting, flatten, rebuild
from revdiff.tracing.recorder import operand


def pack(leaves: Sequence[Any]) -> Any:
    """Their elements, end to end."""
    return np.concatenate([np.ravel(x) for x in leaves]) if leaves else np.empty(0)


def unpack(packed: Any, shapes: Sequence[Shape], axis: int = 0) -> list[Any]:
    """The leaves that lie end to end along an axis."""
    whole, leaves = packed.shape, []
    axis %= len(whole)
    for shape, end in zip(shapes, accumulate(map(prod, shapes)), strict=True):
        part = packed[(*[slice(None)] * axis, slice(end - prod(shape), end))]
        leaf = part.reshape(whole[:axis] + shape + whole[axis + 1 :])
        leaves.append(float(leaf) if type(leaf) is np.ndarray and not leaf.ndim else leaf)
    return leaves


class Packing(NamedTuple):
    nesting: Nesting
    shapes: Sequence[Shape]


def is_stackable(tree: Any) -> bool:
    """Whether it is an array, or lists and tuples that make one."""

    def shape(x: Any) -> Shape | None:
        if not issubclass(type(x), list | tuple):
            return np.shape(x) if flatten(x, []) is None else None
        shapes = set(map(shape, x)) or {()}
        return None if len(shapes) > 1 or (each := shapes.pop()) is None else (len(x), *each)

    return shape(tree) is not None


def packed(tree: Any, role: str, may_stack: bool = True) -> tuple[Value, Packing | None]:
    if may_stack and is_stackable(tree):
        return operand(tree, role), None
    nesting = flatten(tree, leaves := list[Any]())
    leaves = [operand(leaf, role) for leaf in leaves]
    return pack(leaves), Packing(nesting, list(map(shape_of, leaves)))


def with_aux(returned: Any) -> tuple[Any, Any]:
    if not (issubclass(type(returned), tuple | list) and len(returned) == 2):
        raise ArgumentError("with has_aux=True the function must return a pair: its result, and the rest")
    return returned[0], returned[1]


def unpacked(vector: Any, packing: Packing | None) -> Any:
    return vector if packing is None else rebuild(packing.nesting, iter(unpack(vector, packing.shapes, -1)))


def unpacked_answer(method: str, answer: Any, packing: Packing, by_argument: Callable[[Any], Any]) -> Any:
    """Derivatives nest as the result does, and within that as the varied arguments do."""

    def by_result(partials: Any) -> Any:
        nesting = flatten(partials, blocks := list[Any]())
        parts = [unpack(block, packing.shapes, -(method == "map")) for block in blocks]
        each = (by_argument(rebuild(nesting, (x[i] for x in parts))) for i in range(len(packing.shapes)))
        return rebuild(packing.nesting, each)

    if method == "value":
        return unpacked(answer, packing)
    if method in ("jacobian", "hessian", "hvp"):
        return by_result(answer)
    if method == "jvp":
        return tuple(unpacked(vector, packing) for vector in answer)
    return unpacked(answer[0], packing), (by_argument if method == "vjp" else by_result)(answer[1])
