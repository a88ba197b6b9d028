"""Operations along axes: sums, extremes, norms and the softmax family."""

from __future__ import annotations

from collections.abc import Sequence
from math import inf, prod
from typing import Any, TypeAlias

from revdiff.chain.algebra import Algebra
from revdiff.chain.masks import as_numbers, filled
from revdiff.chain.op import OPS, ArrayOp, Mask, Reduction, Rule, Value, builtin, register
from revdiff.chain.ops.arithmetic import is_infinite, scaled_power
from revdiff.chain.ops.layout import concat, transpose
from revdiff.chain.shapes import (
    Axes,
    Shape,
    checked_axes,
    describe,
    key_along,
    shape_of,
    with_unit_axes,
    without_axes,
)
from revdiff.chain.steps import Path, Scale, Site, reshaped, summing
from revdiff.errors import ShapeError

AxisOption: TypeAlias = int | Sequence[int] | None


def _aligned(m: Algebra, reduced: Value, x: Value, axes: Axes) -> Value:
    """A reduction of x, shaped so that it broadcasts against x."""
    return reshaped(m, reduced, with_unit_axes(shape_of(x), axes)) if shape_of(reduced) else reduced


def _reduction(name: str, weights: Rule | None, kind: type[ArrayOp] = ArrayOp, **evaluation: Any) -> None:
    """An operation whose derivative is a weighted sum; `weights(m, x, aligned result, axes)` is the step."""

    def paths(site: Site, position: int) -> list[Path]:
        m, (x,), (axes,) = site.m, site.args, site.settings
        total = summing(site.shape(), axes)
        return [[weights(m, x, _aligned(m, site.result, x, axes), axes), total] if weights else [total]]

    register(kind(name, without_axes, paths, settings=["axes"], **evaluation))


def _ties(m: Algebra, x: Value, best: Value, axes: Axes) -> Value:
    return m.sum(as_numbers(m, m.is_equal(x, best), shape_of(x)), axes)


def _winners(m: Algebra, x: Value, best: Value, axes: Axes) -> Scale:
    return Scale(m.div(1.0, _aligned(m, _ties(m, x, best, axes), x, axes)), m.is_equal(x, best))


def _is_tied(m: Algebra, x: Value, best: Value, axes: Axes) -> Mask:
    return m.is_less(1.0, _ties(m, x, _aligned(m, best, x, axes), axes))


def _norm(m: Algebra, x: Value, axes: Axes) -> Value:
    # A power of two keeps the squares in range and changes no digit.
    largest = m.max_of(m.abs(x), axes)
    scale = m.select(
        m.is_less(largest, 1e-140), 2.0**600, m.select(m.is_less(1e140, largest), 2.0**-600, 1.0)
    )
    return m.div(m.sqrt(m.sum(m.pow(x * _aligned(m, scale, x, axes), 2.0), axes)), scale)


class _Exponentials:
    """exp(x - max), and its sum less one: the pieces that the softmax family shares."""

    def __init__(self, m: Algebra, x: Value, axes: Axes) -> None:
        self.largest = m.max_of(x, axes)
        self.shifted = x - _aligned(m, self.largest, x, axes)
        self.terms = m.exp(self.shifted)
        # The largest terms are exactly 1. Counted apart, they do not swamp the digits of the rest.
        rest = m.sum(m.select(m.is_equal(self.shifted, 0.0), 0.0, self.terms), axes)
        self.excess = rest + (_ties(m, self.shifted, 0.0, axes) - 1.0)


def _logsumexp(m: Algebra, x: Value, axes: Axes) -> Value:
    pieces = _Exponentials(m, x, axes)
    return m.select(is_infinite(m, pieces.largest), pieces.largest, pieces.largest + m.log1p(pieces.excess))


def _softmax(m: Algebra, x: Value, axes: Axes) -> Value:
    pieces = _Exponentials(m, x, axes)
    return pieces.terms * _aligned(m, m.div(1.0, 1.0 + pieces.excess), x, axes)


def _log_softmax(m: Algebra, x: Value, axes: Axes) -> Value:
    pieces = _Exponentials(m, x, axes)
    return pieces.shifted - _aligned(m, m.log1p(pieces.excess), x, axes)


def _extremum(name: str, combine: str, identity: float) -> None:
    def evaluate(np: Any, x: Value, axes: Axes) -> Value:
        return getattr(np, combine).reduce(x, axes, initial=identity)

    options = {"numpy": evaluate, "kink": _is_tied, "symbol": name[:3]}
    _reduction(name, _winners, Reduction, combine=combine, identity=identity, **options)


_reduction(
    "sum", None, Reduction, combine="add", identity=0.0, numpy=lambda np, x, axes: np.add.reduce(x, axes)
)
_extremum("max_of", "maximum", -inf)
_extremum("min_of", "minimum", inf)
_reduction(
    "norm",
    lambda m, x, length, axes: Scale(scaled_power(m, x, length, -1.0)),
    definition=_norm,
    kink=lambda m, x, length, axes: m.is_equal(length, 0.0),
)
_reduction("logsumexp", lambda m, x, total, axes: Scale(m.softmax(x, axes)), definition=_logsumexp)


def _less_weighted_mean(site: Site, weights: Value, factor: Value) -> list[Path]:
    """factor · (t - Σ weights·t): the derivative of log_softmax, of which that of softmax is a multiple.

    A weight near 1 is set apart, since 1 - weight would lose every digit and the others' sum does not.
    """
    m, (axes,) = site.m, site.settings
    total = summing(site.shape(), axes)
    then = Scale(factor, site.unpinned(0, -inf))  # What a fixed -inf masks out stays constant.
    if not m.guards_digits:
        return [[then], [Scale(-weights), total, total.transposed(), then]]
    leads = m.is_less(0.5, weights)
    others = m.select(leads, 0.0, weights)
    rest = _aligned(m, m.sum(others, axes), weights, axes)
    return [
        [Scale(m.select(leads, rest, 1.0)), then],
        [Scale(-others), total, total.transposed(), then],
        [Scale(others - weights), total, total.transposed(), Scale(m.select(leads, 0.0, 1.0)), then],
    ]


def _same_shape(shape: Shape, setting: Any) -> Shape:
    return shape


def _along_rows(name: str, paths: Rule, definition: Rule) -> None:
    register(
        ArrayOp(name, _same_shape, lambda site, _: paths(site), settings=["axes"], definition=definition)
    )


_along_rows("softmax", lambda site: _less_weighted_mean(site, site.result, site.result), _softmax)
_along_rows(
    "log_softmax",
    lambda site: _less_weighted_mean(site, site.m.softmax(*site.args, *site.settings), 1.0),
    _log_softmax,
)


def _is_target(m: Algebra, logits: Value, index: Value) -> tuple[Mask, Value]:
    """The mask of the class that each index names, and the checked indices."""
    import numpy as np

    *_, classes = shape = shape_of(logits)
    position = m.position(index, classes)
    column = _aligned(m, position, logits, (len(shape) - 1,))
    return m.is_equal(m.constant(np.arange(float(classes))), column), position


def _cross_entropy(m: Algebra, logits: Value, index: Value) -> Value:
    last = (len(shape_of(logits)) - 1,)
    is_target, position = _is_target(m, logits, index)
    loss = 0.0 - m.sum(m.select(is_target, m.log_softmax(logits, last), 0.0), last)
    return m.select(m.is_nan(position), position, loss)


def _cross_entropy_slopes(m: Algebra, logits: Value, index: Value) -> Value:
    last = (len(shape_of(logits)) - 1,)
    is_target, _ = _is_target(m, logits, index)
    # The target's slope is p - 1, which loses every digit as p nears 1; the others' sum does not.
    others = m.select(is_target, 0.0, m.softmax(logits, last))
    return m.select(is_target, -_aligned(m, m.sum(others, last), logits, last), others)


def _cross_entropy_paths(site: Site, position: int) -> list[Path]:
    slopes, shape = _cross_entropy_slopes(site.m, *site.args), site.shape()
    return [[Scale(slopes), summing(shape, (len(shape) - 1,))]]


def _cross_entropy_shape(logits: Shape, index: Shape) -> Shape:
    if not logits or index not in ((), logits[:-1]):
        raise ShapeError(
            f"cross_entropy needs an array of logits and an index for each row of it, "
            f"not {describe(logits)} and {describe(index)}"
        )
    return logits[:-1]


register(
    ArrayOp(
        "cross_entropy",
        _cross_entropy_shape,
        _cross_entropy_paths,
        smooth_arguments=1,
        definition=_cross_entropy,
    ),
    "cross_entropy(logits, index)",
    "-log_softmax(logits)[index]; for rows of logits, one loss a row",
)


def _product(m: Algebra, x: Value, axes: Axes) -> Value:
    """Neighbours are multiplied in pairs, so the product rule gives every derivative, zeros or not."""
    shape, kept = shape_of(x), without_axes(shape_of(x), axes)
    length = prod(shape[axis] for axis in axes)
    if length == 0:
        return filled(m, m.constant(1.0), kept)
    x = reshaped(m, transpose(m, x, *axes, *without_axes(tuple(range(len(shape))), axes)), (length, *kept))

    def rows(entry: int | range) -> Value:
        return m.index(x, key_along(shape_of(x), 0, entry))

    while length > 1:
        pairs = rows(range(0, length - 1, 2)) * rows(range(1, length, 2))
        x = concat(m, pairs, rows(range(length - 1, length))) if length % 2 else pairs
        length = (length + 1) // 2
    return rows(0)


def _mean(m: Algebra, x: Value, axes: Axes) -> Value:
    return m.div(m.sum(x, axes), m.length(prod(shape_of(x)[axis] for axis in axes)))


def _euclidean(m: Algebra, x: Value, axes: Axes) -> Value:
    """One number has no direction to turn in, so its norm has no curvature."""
    return m.abs(m.sum(x, axes)) if all(shape_of(x)[axis] == 1 for axis in axes) else m.norm(x, axes)


def _along_axes(reduce: Rule, of_scalar: Rule = lambda m, x: x) -> Rule:
    """The function of the language for `reduce(m, x, axes)`."""

    def build(m: Algebra, x: Value, axis: AxisOption = None, keepdims: int = 0) -> Value:
        axes = tuple(sorted(checked_axes(axis, shape_of(x))))
        result = reduce(m, x, axes) if axes else m.reduced_scalar(of_scalar(m, x))
        return reshaped(m, result, with_unit_axes(shape_of(x), axes)) if keepdims else result

    return build


def _extreme(of_several: str, of_one: str) -> Rule:
    def reduce(m: Algebra, x: Value, axes: Axes) -> Value:
        if any(shape_of(x)[axis] == 0 for axis in axes):
            raise ShapeError(f"an empty array, of shape {shape_of(x)}, has no {of_several}")
        return m[OPS[of_one]](x, axes)

    def build(m: Algebra, *values: Value, **options: Any) -> Value:
        if len(values) == 1:
            return _along_axes(reduce)(m, *values, **options)
        if options:
            raise ShapeError(f"{', '.join(options)} goes with one array, not with several arguments")
        return m[OPS[of_several]](*values)

    return build


def _normalising(name: str) -> Rule:
    def build(m: Algebra, x: Value, axis: AxisOption = None) -> Value:
        if not shape_of(x):
            raise ShapeError(f"{name} needs an array, not a scalar")
        return m[OPS[name]](x, tuple(sorted(checked_axes(axis, shape_of(x)))))

    return build


_AXES = "axis=None, keepdims=0"
builtin(
    f"sum(x, {_AXES})", "the sum of the elements", _along_axes(lambda m, x, axes: m.sum(x, axes)), values=1
)
builtin(f"mean(x, {_AXES})", "the mean of the elements", _along_axes(_mean), values=1)
builtin(f"prod(x, {_AXES})", "the product of the elements", _along_axes(_product), values=1)
builtin(
    f"max(x, ..., {_AXES})",
    "the largest of several arguments, element by element, or the largest element of one",
    _extreme("maximum", "max_of"),
    aliases=["maximum"],
)
builtin(
    f"min(x, ..., {_AXES})",
    "the smallest of several arguments, element by element, or the smallest element of one",
    _extreme("minimum", "min_of"),
    aliases=["minimum"],
)
builtin(
    f"norm(x, {_AXES})",
    "sqrt(sum(x^2)), without overflow",
    _along_axes(_euclidean, lambda m, x: m.abs(x)),
    values=1,
)
builtin(
    f"logsumexp(x, {_AXES})",
    "ln(sum(exp(x))), without overflow",
    _along_axes(lambda m, x, axes: m.logsumexp(x, axes)),
    values=1,
)
builtin("softmax(x, axis=None)", "exp(x) / sum(exp(x))", _normalising("softmax"), values=1)
builtin("log_softmax(x, axis=None)", "x - logsumexp(x)", _normalising("log_softmax"), values=1)
