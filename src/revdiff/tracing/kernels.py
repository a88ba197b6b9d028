"""Quicker NumPy forms of the composed operations that neural networks spend their time in.

Each gives what the definition does, to rounding, in fewer passes; a subnormal result may come out as 0.
"""

from __future__ import annotations

import math
from functools import lru_cache
from typing import Literal

import numpy as np

from revdiff.chain.op import OPS, Op, Rule, Value
from revdiff.chain.ops.layout import integers
from revdiff.chain.shapes import Axes, Shape, shape_of
from revdiff.interpret.arrays import Arrays

# NumPy pays for a loop on each row, which dominates when rows are shorter than this.
_SHORT_ROW = 16


def _sigmoid_and_slope(x: Value) -> tuple[Value, Value] | None:
    """The slope is NaN where the exponential overflows, which calls for the masked sweep."""
    if not shape_of(x):
        return None
    odds = np.negative(x)
    np.exp(odds, odds)
    result = odds + 1.0
    np.divide(1.0, result, result)
    odds *= result
    odds *= result
    return result, odds


def _sech_squared(x: Value) -> Value:
    sech = 1.0 / np.cosh(x)
    return sech * sech


_ones, _rows = lru_cache(16)(np.ones), lru_cache(4)(np.arange)


def _sum(x: Value, axes: Axes) -> Value:
    if x.ndim == 2 and len(axes) == 1 and _SHORT_ROW < len(x) < 10_000 and x.flags.c_contiguous:
        if axes[0] == 0:
            return _ones(len(x)).dot(x)
        if x.shape[1] < _SHORT_ROW:
            return x.dot(_ones(x.shape[1]))
    return np.add.reduce(x, axes)


def _softmax(x: Value, axes: Axes) -> Value:
    if x.ndim == 2 and x.shape[1] < _SHORT_ROW:
        x = np.asfortranarray(x)
    terms = x - np.maximum.reduce(x, axes, keepdims=True, initial=-math.inf)
    np.exp(terms, terms)
    terms /= np.add.reduce(terms, axes, keepdims=True)
    return terms


def _cross_entropy_and_slopes(logits: Value, index: Value) -> tuple[Value, Value] | None:
    """From the odds exp(other - target), with the classes down each column."""
    shape = shape_of(logits)
    if len(shape) not in (1, 2) or shape_of(index) not in ((), shape[:-1]):
        return None
    target = integers(np, index, shape[-1])
    if len(shape) == 2:
        target = target, _rows(shape[0])
    odds = logits.T.copy()
    picked = odds[target]
    odds -= picked
    np.exp(odds, odds)
    odds[target] = 0.0
    total = np.add.reduce(odds)
    if not math.isfinite(total.dot(picked) if total.shape else total * picked):
        return None
    odds[target] = -total
    odds /= 1.0 + total
    return np.log1p(total) if total.shape else math.log1p(total), odds.T


# These give the value and the slopes in the first argument at once, or None where the quick form will not do.
WITH_SLOPES: dict[Op, Rule] = {
    OPS["sigmoid"]: _sigmoid_and_slope,
    OPS["cross_entropy"]: _cross_entropy_and_slopes,
}


def _matmul(a: Value, b: Value) -> Value:
    return a.dot(b) if a.ndim <= 2 and b.ndim <= 2 else a @ b


def _order(shape: Shape) -> Literal["C", "F"]:
    """The layout in which an elementwise loop runs longest."""
    return "F" if len(shape) == 2 and shape[1] < _SHORT_ROW < shape[0] else "C"


def _broadcast(x: Value, shape: Shape) -> Value:
    if math.prod(shape) > 2000:
        return np.broadcast_to(x, shape)
    whole = np.empty(shape, order=_order(shape))
    whole[...] = x
    return whole


_KERNELS: dict[str, Rule] = {
    "broadcast": _broadcast,
    "matmul": _matmul,
    "relu": lambda x: np.maximum(x, 0.0),
    "transpose": np.ndarray.transpose,
    "sech_squared": _sech_squared,
    "softmax": _softmax,
    "sum": _sum,
}


class _Kernels(Arrays):
    def bind(self, op: Op) -> Rule:
        return _KERNELS.get(op.name) or super().bind(op)


KERNELS = _Kernels()
