"""Running sums and products along an axis, and the linear recurrence that a product's derivative is."""

from __future__ import annotations

from functools import partial
from math import prod
from typing import Any

from revdiff.chain.algebra import Algebra
from revdiff.chain.masks import as_numbers, is_nonzero
from revdiff.chain.op import OPS, ArrayOp, Mask, Rule, Value, builtin, register
from revdiff.chain.ops.layout import concat
from revdiff.chain.shapes import Shape, checked_axes, key_along, shape_of
from revdiff.chain.steps import Flow, Path, Scale, Site, Step, reshaped, settled


def _part(m: Algebra, x: Value, axis: int, part: slice) -> Value:
    return m.index(x, key_along(x.shape, axis, range(x.shape[axis])[part]))


def _delayed(m: Algebra, x: Value, axis: int, part: slice = slice(-1)) -> Value:
    """A zero, and then this part, which has all of the axis but one element."""
    key = key_along(x.shape, axis, range(x.shape[axis])[1:])
    return m.scatter(_part(m, x, axis, part), (key,), x.shape)


class _Run(Step):
    """y[k] = factors[k]*y[k - 1] + x[k], or the transpose of that. Without factors it is a running sum."""

    def __init__(self, shape: Shape, axis: int, factors: Value | None, is_backward: bool = False) -> None:
        self._shape, self._axis, self._factors, self._is_backward = shape, axis, factors, is_backward

    def _turned(self, m: Algebra, x: Value) -> Value:
        return _part(m, x, self._axis, slice(None, None, -1)) if self._is_backward else x

    def _counts(self, m: Algebra, live: Mask) -> Value:
        return m.cumsum(self._turned(m, as_numbers(m, live, self._shape)), self._axis)

    def carry(self, m: Algebra, flow: Flow) -> Value:
        terms, factors, axis = self._turned(m, settled(m, flow)), self._factors, self._axis
        if factors is None:
            return self._turned(m, m.cumsum(terms, axis))
        if self._is_backward:
            factors = _delayed(m, factors, axis, slice(None, 0, -1))
        if flow[1] is not True:  # What is not live stays nothing, whatever it is multiplied by.
            factors = m.select(is_nonzero(m, _delayed(m, self._counts(m, flow[1]), axis)), factors, 0.0)
        return self._turned(m, m.recurrence(terms, factors, axis))

    def reach(self, m: Algebra, live: Mask) -> Mask:
        return is_nonzero(m, self._turned(m, self._counts(m, live))) if shape_of(live) else live

    def transposed(self) -> Step:
        return _Run(self._shape, self._axis, self._factors, not self._is_backward)


def _cumprod_paths(site: Site, position: int) -> list[Path]:
    """It takes only products, so zeros do no harm."""
    import numpy as np

    m, shape, (axis,) = site.m, site.shape(), site.settings
    first = np.eye(1, shape[axis]).reshape(-1, *(1,) * len(shape[axis + 1 :]))
    before = m.add(_delayed(m, site.result, axis), m.constant(first))
    return [[Scale(before), _Run(shape, axis, site.args[0])]]


def _recurrence_paths(site: Site, position: int) -> list[Path]:
    run = _Run(site.shape(), site.settings[0], site.args[1])
    return [[Scale(_delayed(site.m, site.result, *site.settings)), run] if position else [run]]


def _by_doubling(m: Algebra, terms: Value, factors: Value, axis: int) -> Value:
    reach = 1
    while reach < terms.shape[axis]:
        head, early, late = (
            [_part(m, x, axis, part) for x in (terms, factors)]
            for part in (slice(reach), slice(-reach), slice(reach, None))
        )
        terms = concat(m, head[0], m.add(m.mul(late[1], early[0]), late[0]), axis=axis)
        factors, reach = concat(m, head[1], m.mul(late[1], early[1]), axis=axis), 2 * reach
    return terms


def _running(name: str, paths: Rule, **evaluation: Any) -> None:
    register(ArrayOp(name, lambda shape, *_: shape, paths, settings=["axis"], **evaluation))


_running(
    "cumsum",
    lambda site, _: [[_Run(site.shape(), site.settings[0], None)]],
    numpy=lambda np, x, axis: np.cumsum(x, axis),
)
_running("cumprod", _cumprod_paths, numpy=lambda np, x, axis: np.cumprod(x, axis))
_running("recurrence", _recurrence_paths, definition=_by_doubling)  # Of terms and factors of one shape.


def _along_an_axis(name: str, m: Algebra, x: Value, axis: int | None = None) -> Value:
    """With no axis, it runs along all the elements."""
    if axis is None:
        return m[OPS[name]](reshaped(m, x, (prod(shape_of(x)),)), 0)
    return m[OPS[name]](x, checked_axes(axis, shape_of(x))[0])


builtin("cumsum(x, axis=None)", "running sums", partial(_along_an_axis, "cumsum"), values=1)
builtin("cumprod(x, axis=None)", "running products", partial(_along_an_axis, "cumprod"), values=1)
