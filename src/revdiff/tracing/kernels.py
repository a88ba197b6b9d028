"""Quicker NumPy forms of the composed operations that neural networks spend their time in.

Each gives what the definition does, to rounding, in fewer passes; a subnormal result may come out as 0.
"""

from __future__ import annotations

import math
from functools import lru_cache
from typing import Any, Literal

import numpy as np

from revdiff.chain.op import OPS, Op, Rule, Value
from revdiff.chain.ops.reductions import cross_entropy_slopes
from revdiff.chain.shapes import Axes, Shape, shape_of
from revdiff.interpret.arrays import ARRAYS, Arrays

# NumPy pays for a loop on each row, which dominates when rows are shorter than this.
_SHORT_ROW = 16


def _sigmoid(x: Value) -> Value:
    result = np.negative(x)
    np.exp(result, result)
    result += 1.0
    return np.divide(1.0, result, result)


def _sech_squared(x: Value) -> Value:
    result = np.cosh(x)
    np.divide(1.0, result, result)
    return np.square(result, result)


def _sigmoid_slope(x: Value) -> Value:
    result = np.cosh(x)
    result += 1.0
    return np.divide(0.5, result, result)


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


def _integers(indices: Value, length: int) -> Value:
    """Checked, and counted from the front."""
    if type(indices) is float:
        if 0 <= indices < length and indices.is_integer():
            return int(indices)
    elif shape_of(indices) and indices.size:
        # Unsigned, a negative index is out of range or comes back as another number.
        whole = indices.astype(np.uintp)
        if whole.astype(float).tobytes() == indices.tobytes() and whole.flat[whole.argmax()] < length:
            return whole.view(np.intp)
    return ARRAYS.position(indices, length).astype(np.intp)[()]


def _put(rows: Value, indices: Value, shape: Shape) -> Value:
    positions, width = _integers(indices, shape[0]), math.prod(shape[1:])
    elements = np.add.outer(positions * width, np.arange(width))
    return (
        np.bincount(elements.ravel(), np.ravel(rows), shape[0] * width)
        .astype(float, copy=False)
        .reshape(shape)
    )


def _odds(logits: Value, index: Value) -> tuple[Value, Value, Any] | None:
    """exp(other - target) with the classes down each column, the columns' sums, and the targets' key.

    It gives None where this will not do: if something is not finite, or the logits have more than two axes.
    """
    if logits.ndim > 2:
        return None
    target = _integers(index, logits.shape[-1])
    if logits.ndim == 2:
        target = target, _rows(len(logits))
    terms = logits.T.copy()
    picked = terms[target]
    terms -= picked
    np.exp(terms, terms)
    terms[target] = 0.0
    total = np.add.reduce(terms)
    is_finite = math.isfinite(total.dot(picked) if total.shape else total * picked)
    return (terms, total, target) if is_finite else None


def _cross_entropy(logits: Value, index: Value) -> Value:
    odds = _odds(logits, index)
    return ARRAYS.cross_entropy(logits, index) if odds is None else np.log1p(odds[1])


def _cross_entropy_slopes(logits: Value, index: Value) -> Value:
    if (odds := _odds(logits, index)) is None:
        return cross_entropy_slopes(ARRAYS, logits, index)
    terms, total, target = odds
    terms[target] = -total
    terms /= 1.0 + total
    return terms.T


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


def _for_arrays(name: str, kernel: Rule) -> Rule:
    """A kernel that works in place needs an array to work in."""
    general = ARRAYS[OPS[name]]
    return lambda x: kernel(x) if shape_of(x) else general(x)


_KERNELS: dict[str, Rule] = {
    "broadcast": _broadcast,
    "cross_entropy": _cross_entropy,
    "matmul": _matmul,
    "position": lambda indices, length: _integers(indices, length) + 0.0,
    "put": _put,
    "relu": lambda x: np.maximum(x, 0.0),
    "transpose": np.ndarray.transpose,
    "sech_squared": _for_arrays("sech_squared", _sech_squared),
    "sigmoid": _for_arrays("sigmoid", _sigmoid),
    "sigmoid_slope": _for_arrays("sigmoid_slope", _sigmoid_slope),
    "softmax": _softmax,
    "sum": _sum,
    "take": lambda x, indices: x[_integers(indices, len(x))],
}


class _Kernels(Arrays):
    def bind(self, op: Op) -> Rule:
        return _KERNELS.get(op.name) or super().bind(op)

    def call(self, function: Rule, *arguments: Value) -> Value:
        if function is cross_entropy_slopes:
            return _cross_entropy_slopes(*arguments)
        return super().call(function, *arguments)


KERNELS = _Kernels()
