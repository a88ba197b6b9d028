"""Quicker NumPy forms of the composed operations that neural networks spend their time in.

Each gives what the operation's definition does, to rounding, in fewer passes over memory.
"""

from __future__ import annotations

import math
from functools import lru_cache
from typing import Literal

import numpy as np

from revdiff.chain.op import OPS, Op, Rule, Value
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


def _cross_entropy(logits: Value, index: Value) -> Value:
    """ln(1 + Σ exp(other - target)), unless that overflows."""
    if logits.ndim > 2:
        return ARRAYS.cross_entropy(logits, index)
    target = _integers(index, logits.shape[-1])
    if logits.ndim == 2:
        target = target, _rows(len(logits))
    columns = np.ascontiguousarray(logits.T)
    terms = columns - columns[target]
    np.exp(terms, terms)
    terms[target] *= 0.0
    loss = np.log1p(np.add.reduce(terms))
    return (
        loss if math.isfinite(loss.dot(loss) if loss.shape else loss) else ARRAYS.cross_entropy(logits, index)
    )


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


def _is_equal(x: Value, y: Value) -> Value:
    """A short row against a column is how a class's mask is made."""
    is_outer = len(shape_of(x)) == 1 and shape_of(y)[1:] == (1,)
    return np.equal(x, y, order=_order((len(y), len(x))) if is_outer else "K")


def _for_arrays(name: str, kernel: Rule) -> Rule:
    """A kernel that works in place needs an array to work in."""
    general = ARRAYS[OPS[name]]
    return lambda x: kernel(x) if shape_of(x) else general(x)


_KERNELS: dict[str, Rule] = {
    "broadcast": _broadcast,
    "is_equal": _is_equal,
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


KERNELS = _Kernels()
