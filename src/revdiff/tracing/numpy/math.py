"""What NumPy's reductions, statistics and other numerical functions mean for traced values."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from revdiff.chain.op import BUILTINS, Rule, Value
from revdiff.chain.shapes import checked_axes, shape_of
from revdiff.errors import ArgumentError, ShapeError
from revdiff.tracing.dispatch import covers
from revdiff.tracing.numpy.shapes import along, broadcast_to, concatenate, ravel, sort
from revdiff.tracing.numpy.ufuncs import mask_of
from revdiff.tracing.recorder import TRACED, operand, value_of
from revdiff.tracing.refusals import refusal

m = TRACED


def _reduction(name: str) -> Rule:
    build = BUILTINS[name].build
    return lambda a, axis=None, *, keepdims=False: build(m, a, axis=axis, keepdims=keepdims)


_sum = _reduction("sum")
_mean = covers(np.mean)(_reduction("mean"))
_max = covers(np.max, np.amax)(_reduction("max"))
_min = covers(np.min, np.amin)(_reduction("min"))
covers(np.prod)(_reduction("prod"))
covers(np.ptp)(
    lambda a, axis=None, *, keepdims=False: (
        _max(a, axis, keepdims=keepdims) - _min(a, axis, keepdims=keepdims)
    )
)
covers(np.cumsum)(lambda a, axis=None: BUILTINS["cumsum"].build(m, a, axis))
covers(np.sinc)(m.sinc)
# Only `compile` comes to these three and to `_first_best`: NumPy itself serves known values.
covers(np.any)(lambda a, axis=None, *, keepdims=False: _sum(a != 0, axis, keepdims=keepdims) > 0)
covers(np.all)(lambda a, axis=None, *, keepdims=False: _sum(a == 0, axis, keepdims=keepdims) == 0)
covers(np.count_nonzero)(lambda a, axis=None, *, keepdims=False: _sum(a != 0, axis, keepdims=keepdims) + 0)


def _first_best(extreme: Rule) -> Rule:
    def find(a: Value, axis: int | None = None) -> Value:
        a = ravel(a) if axis is None else np.moveaxis(a, axis, -1)
        is_best = (a == extreme(a, -1, keepdims=True)) | np.isnan(a)
        return _min(np.where(is_best, np.arange(a.shape[-1]), math.inf), -1)

    return find


covers(np.argmax)(_first_best(_max))
covers(np.argmin)(_first_best(_min))


@covers(np.where, arrays=0)
def where(condition: Any, *branches: Any) -> Value:
    if not branches:
        return np.nonzero(value_of(condition, "np.where with one argument"))
    if len(branches) != 2:
        raise ArgumentError("np.where takes a condition and both branches, as in np.where(x > 0, x, 0)")
    return m.select(mask_of(condition), *branches)


@covers(np.select, arrays=0)
def select(condlist: Any, choicelist: Any, default: Any = 0) -> Value:
    for condition, choice in reversed(list(zip(condlist, choicelist, strict=True))):
        default = where(condition, choice, default)
    return default


@covers(np.sum)
def sum_(a: Value, axis: Any = None, *, keepdims: bool = False, where: Any = None) -> Value:
    return _sum(a if where is None else m.select(mask_of(where), a, 0.0), axis, keepdims=keepdims)


@covers(np.nansum)
def nansum(a: Value, axis: Any = None, *, keepdims: bool = False) -> Value:
    return sum_(a, axis, keepdims=keepdims, where=~np.isnan(a))


@covers(np.nanmean)
def nanmean(a: Value, axis: Any = None, *, keepdims: bool = False) -> Value:
    return m.div(nansum(a, axis, keepdims=keepdims), np.sum(~np.isnan(a), axis, keepdims=keepdims))


@covers(np.nan_to_num)
def nan_to_num(x: Value, *, nan: float = 0.0, posinf: Any = None, neginf: Any = None) -> Value:
    largest = np.finfo(float).max
    fills = nan, largest if posinf is None else posinf, -largest if neginf is None else neginf
    return select([np.isnan(x), x == math.inf, x == -math.inf], fills, x)


@covers(np.clip)
def clip(a: Value, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None) -> Value:
    for bound, limit in ((a_min, m.maximum), (min, m.maximum), (a_max, m.minimum), (max, m.minimum)):
        a = a if bound is None else limit(a, bound)
    return a


@covers(np.round, np.around)
def round_(a: Value, decimals: int = 0) -> Value:
    scale = 10.0 ** abs(decimals)
    return m.round(a * scale) / scale if decimals > 0 else m.round(a / scale) * scale


def _degrees_of_freedom(a: Value, axis: Any, ddof: float) -> Value:
    count = m.length(math.prod(shape_of(a)[one] for one in checked_axes(axis, shape_of(a))))
    return max(count - ddof, 0.0) if ddof else count


@covers(np.var)
def var(a: Value, axis: Any = None, *, ddof: float = 0, keepdims: bool = False) -> Value:
    deviations = a - _mean(a, axis, keepdims=True)
    return m.div(_sum(m.pow(deviations, 2.0), axis, keepdims=keepdims), _degrees_of_freedom(a, axis, ddof))


@covers(np.std)
def std(a: Value, axis: Any = None, *, ddof: float = 0, keepdims: bool = False) -> Value:
    """As a norm, so that the slope is 0 where all elements are equal."""
    spread = BUILTINS["norm"].build(m, a - _mean(a, axis, keepdims=True), axis, keepdims)
    return m.div(spread, m.sqrt(_degrees_of_freedom(a, axis, ddof)))


@covers(np.cov)
def cov(x: Value, y: Any = None, rowvar: bool = True, bias: bool = False, ddof: int | None = None) -> Value:
    given = [x] if y is None else [x, operand(y)]
    rows = np.vstack([part if rowvar else part.T for part in given])
    deviations = rows - _mean(rows, 1, keepdims=True)
    return np.squeeze(
        deviations @ deviations.T / _degrees_of_freedom(rows, 1, 1 - bias if ddof is None else ddof)
    )


@covers(np.corrcoef)
def corrcoef(x: Value, y: Any = None, rowvar: bool = True) -> Value:
    covariance = cov(x, y, rowvar)
    spreads = np.sqrt(np.diag(np.atleast_2d(covariance)))
    return np.squeeze(covariance / spreads / spreads[:, None])


@covers(np.average)
def average(a: Value, axis: Any = None, weights: Any = None, *, keepdims: bool = False) -> Value:
    if weights is None:
        return _mean(a, axis, keepdims=keepdims)
    weights, shape = operand(weights), shape_of(a)
    if shape_of(weights) != shape:
        axes = checked_axes(axis, shape)
        if len(axes) != 1 or shape_of(weights) != (shape[axes[0]],):
            raise ShapeError(f"weights of shape {shape_of(weights)} do not fit axis {axis} of shape {shape}")
        weights = broadcast_to(np.reshape(weights, (-1, *[1] * (len(shape) - axes[0] - 1))), shape)
    return m.div(_sum(a * weights, axis, keepdims=keepdims), _sum(weights, axis, keepdims=keepdims))


@covers(np.quantile)
def quantile(a: Value, q: Any, axis: int | None = None) -> Value:
    if np.ndim(q):
        return np.stack([quantile(a, one, axis) for one in q])
    if not 0 <= q <= 1:
        raise ArgumentError(f"a quantile is between 0 and 1, not {q}")
    ordered, axis = sort(a, axis), axis or 0
    place = q * (ordered.shape[axis] - 1)
    below, above = (along(ordered, axis, rounded(place)) for rounded in (math.floor, math.ceil))
    between = below + place % 1 * (above - below) if place % 1 else below
    return where(np.isnan(along(ordered, axis, -1)), math.nan, between)


covers(np.percentile)(lambda a, q, axis=None: quantile(a, np.divide(q, 100), axis))
covers(np.median)(lambda a, axis=None: quantile(a, 0.5, axis))


covers(np.cumprod)(lambda a, axis=None: BUILTINS["cumprod"].build(m, a, axis))


def _neighbours(a: Value, axis: int) -> tuple[Value, Value]:
    return along(a, axis, slice(-1)), along(a, axis, slice(1, None))


@covers(np.diff)
def diff(a: Value, n: int = 1, axis: int = -1, prepend: Any = None, append: Any = None) -> Value:
    if n and (prepend is not None or append is not None):
        edge = shape_of(along(a, axis, slice(1)))
        parts = [operand(x) for x in (prepend, a, append) if x is not None]
        a = concatenate([x if shape_of(x) else broadcast_to(x, edge) for x in parts], axis)
    for _ in range(n):
        before, after = _neighbours(a, axis)
        a = after - before
    return a


@covers(np.gradient)
def gradient(f: Value, *spacings: Any, axis: Any = None) -> Value:
    axes = checked_axes(axis, shape_of(f))
    if any(map(np.ndim, spacings)) or len(spacings) not in (0, 1, len(axes)):
        raise refusal("np.gradient on traced values takes one scalar spacing for each axis; use np.diff")
    slopes = []
    for one, spacing in zip(axes, spacings * len(axes) or [1.0] * len(axes), strict=False):
        steps = diff(f, axis=one)
        inside = (along(f, one, slice(2, None)) - along(f, one, slice(-2))) / 2
        ends = along(steps, one, slice(1)), along(steps, one, slice(-1, None))
        slopes.append(concatenate([ends[0], inside, ends[1]], one) / spacing)
    return slopes[0] if len(slopes) == 1 else tuple(slopes)


@covers(np.trapezoid)
def trapezoid(y: Value, x: Any = None, dx: Any = 1.0, axis: int = -1) -> Value:
    if x is not None:
        x = operand(x)
        dx = diff(x) if x.ndim == 1 else np.moveaxis(diff(x, axis=axis), axis, -1)
    before, after = _neighbours(np.moveaxis(y, axis, -1), -1)
    return _sum(m.mul(dx, before + after) / 2, -1)


@covers(np.polyval, arrays=2)
def polyval(p: Value, x: Value) -> Value:
    total = broadcast_to(0.0, shape_of(x))
    for coefficient in p:
        total = total * x + coefficient
    return total


@covers(np.linspace, arrays=2)
def linspace(start: Value, stop: Value, num: int = 50, endpoint: bool = True) -> Value:
    step = (stop - start) / max(num - endpoint, 1)
    points = np.arange(float(num)).reshape(-1, *[1] * np.ndim(step)) * step + start
    if endpoint and num > 1:
        points[-1] = stop
    return points


@covers(np.interp, arrays=3)
def interp(x: Value, xp: Value, fp: Value) -> Value:
    """The slope at a knot is that of the piece on its right, or at the last knot, on its left."""
    if len(xp) == 1:
        return broadcast_to(fp[0], shape_of(x))
    piece = np.sum(np.expand_dims(x, -1) >= xp[1:-1], axis=-1)
    left, right, low, high = (m.take(values, piece + end) for values in (xp, fp) for end in (0, 1))
    return select(
        [x < xp[0], x > xp[-1]], [fp[0], fp[-1]], m.div(high - low, right - left) * (x - left) + low
    )


@covers(np.correlate, arrays=2)
def correlate(a: Value, v: Value, mode: str = "valid") -> Value:
    if len(v) > len(a):
        return correlate(v, a, mode)[::-1]
    widths = {"valid": (0, 0), "same": (len(v) // 2, (len(v) - 1) // 2), "full": (len(v) - 1, len(v) - 1)}
    if mode not in widths:
        raise refusal(f"the mode must be 'valid', 'same' or 'full', not {mode!r}")
    return np.lib.stride_tricks.sliding_window_view(np.pad(a, widths[mode]), len(v)) @ v


@covers(np.convolve, arrays=2)
def convolve(a: Value, v: Value, mode: str = "full") -> Value:
    return correlate(v, a[::-1], mode) if len(v) > len(a) else correlate(a, v[::-1], mode)


@covers(np.bincount, arrays=0)
def bincount(x: Any, weights: Any = None, minlength: int = 0) -> Value:
    length = len(np.bincount(np.asarray(value_of(x, "np.bincount"), np.intp), minlength=minlength))
    return m.put(broadcast_to(operand(1.0 if weights is None else weights), np.shape(x)), x, (length,))
