"""Code that cannot be traced, as a step of a compiled function that returns to Python."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from math import prod
from typing import Any

import numpy as np

from revdiff.chain.op import ArrayOp, Value
from revdiff.chain.shapes import Shape, shape_of
from revdiff.chain.steps import Path, Site
from revdiff.errors import ShapeError, TracingError
from revdiff.tracing.packing import pack, unpack
from revdiff.tracing.recorder import TRACED


@dataclass(frozen=True)
class Callback:
    """`key` is equal for two that compute alike."""

    name: str
    key: Hashable
    shapes: tuple[Shape, ...]
    function: Callable[..., Sequence[Value]] = field(compare=False)

    def __call__(self, *values: Value) -> list[Value]:
        return unpack(TRACED[_CALLBACK](*values, self), self.shapes)


def _run(arrays: Any, *operands: Any) -> Value:
    *values, callback = operands
    results = callback.function(*(x if shape_of(x) else float(x) for x in values))
    if (found := tuple(map(shape_of, results))) != callback.shapes:
        raise ShapeError(f"{callback.name} gave the shapes {callback.shapes} when compiled, and now {found}")
    return arrays.asarray(pack(results))


def _no_rule(site: Site, position: int) -> list[Path]:
    raise TracingError(
        f"higher derivatives need to trace {site.settings[0].name}; "
        "write it with NumPy's functions, or with other primitives"
    )


_CALLBACK = ArrayOp(
    "callback",
    lambda *x: (sum(map(prod, x[-1].shapes)),),
    _no_rule,
    settings=["callback"],
    numpy=_run,
    symbol="a primitive whose code cannot be traced",
)


def specimen(shape: Shape) -> Value:
    """Numbers that most functions take: between 0 and 1, rising, and as a matrix positive definite."""
    if len(shape) > 1 and shape[-1] == shape[-2]:
        return np.full(shape, 0.25) + np.eye(shape[-1]) / 2
    return np.linspace(0.25, 0.75, prod(shape)).reshape(shape) if shape else 0.5
