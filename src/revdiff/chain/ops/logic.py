"""Masks and selection, and the language's comparisons, which are built from them.

A mask is true or false. A comparison in a formula is 1, 0 or, when a NaN was compared, NaN.
"""

from __future__ import annotations

import operator
from math import isnan, nan
from typing import Any

from revdiff.chain.algebra import Algebra
from revdiff.chain.masks import either, is_nonzero, negated
from revdiff.chain.op import Mask, Rule, Value, elementwise
from revdiff.chain.ops.arithmetic import one
from revdiff.errors import ShapeError

elementwise("is_nan", "", None, floats=isnan, numpy="isnan", gives_mask=True)
elementwise("is_less", "", None, None, floats=operator.lt, numpy="less", gives_mask=True)
elementwise("is_at_most", "", None, None, floats=operator.le, numpy="less_equal", gives_mask=True)
elementwise("is_equal", "", None, None, floats=operator.eq, numpy="equal", gives_mask=True)
elementwise("mask_and", "", None, None, floats=operator.and_, numpy="logical_and", gives_mask=True)
elementwise("mask_or", "", None, None, floats=operator.or_, numpy="logical_or", gives_mask=True)
elementwise("mask_not", "", None, floats=operator.not_, numpy="logical_not", gives_mask=True)
elementwise(
    "select",
    "a where the mask is set, and b elsewhere",
    None,
    one,
    one,
    floats=lambda mask, a, b: a if mask else b,
    numpy="where",
    chooses=lambda m, mask, a, b, out: (True, mask, negated(m, mask)),
)


elementwise(
    "if_whole",
    "a loop's result; or NaN if its end is, for then it took no steps",
    one,
    None,
    definition=lambda m, result, end: m.select(m.is_nan(end), nan, result),
)
elementwise(
    "masked_form",
    "a derivative; then the same without masks, which will do if it and the third argument are finite",
    one,
    None,
    None,
    definition=lambda m, masked, unmasked, value: masked,
)


def not_whole(end: float) -> ShapeError:
    return ShapeError(f"an end of a loop must be a whole number, of at most 15 digits, not {end:g}")


def _whole(np: Any, end: Value) -> Value:
    if (wrong := np.asarray(end)[~(np.floor(end) == end) | (np.abs(end) > LARGEST_END)]).size:
        raise not_whole(wrong[0])
    return end


LARGEST_END = 1e15
elementwise(
    "whole",
    "an end of a loop, checked",
    None,
    numpy=_whole,
    expansion=lambda m, x: m.select(
        m.mask_and(m.is_equal(m.floor(x), x), m.is_at_most(m.abs(x), LARGEST_END)), x, nan
    ),
)


def _comparison(name: str, symbol: str, holds: Rule) -> None:
    def compare(m: Algebra, x: Value, y: Value) -> Value:
        return m.select(either(m, m.is_nan(x), m.is_nan(y)), nan, m.select(holds(m, x, y), 1.0, 0.0))

    elementwise(
        name, "", None, None, definition=compare, kink=lambda m, x, y, out: m.is_equal(x, y), symbol=symbol
    )


_comparison("less", "<", lambda m, x, y: m.is_less(x, y))
_comparison("less_equal", "<=", lambda m, x, y: m.is_at_most(x, y))
_comparison("greater", ">", lambda m, x, y: m.is_less(y, x))
_comparison("greater_equal", ">=", lambda m, x, y: m.is_at_most(y, x))
_comparison("equal", "==", lambda m, x, y: m.is_equal(x, y))
_comparison("not_equal", "!=", lambda m, x, y: m.mask_not(m.is_equal(x, y)))


def _where(m: Algebra, condition: Value, a: Value, b: Value) -> Value:
    return m.select(m.is_nan(condition), nan, m.select(m.is_equal(condition, 0.0), b, a))


def _where_chooses(m: Algebra, condition: Value, a: Value, b: Value, out: Value) -> tuple[Mask, ...]:
    return True, m.is_less(0.0, m.abs(condition)), m.is_equal(condition, 0.0)


elementwise(
    "where(condition, a, b)",
    "a where the condition is not 0, and b elsewhere",
    None,
    one,
    one,
    definition=_where,
    chooses=_where_chooses,
    aliases=["if"],
)
elementwise("logical_not", "", None, definition=lambda m, x: _where(m, x, 0.0, 1.0), symbol="not")
elementwise(
    "logical_and",
    "",
    None,
    None,
    definition=lambda m, x, y: _where(m, x, _where(m, y, 1.0, 0.0), 0.0),
    chooses=lambda m, x, y, out: (True, is_nonzero(m, x)),
    symbol="and",
)
elementwise(
    "logical_or",
    "",
    None,
    None,
    definition=lambda m, x, y: _where(m, x, 1.0, _where(m, y, 1.0, 0.0)),
    chooses=lambda m, x, y, out: (True, m.is_equal(x, 0.0)),
    symbol="or",
)
elementwise("stop_gradient", "the same value, with no slope", None, definition=lambda m, x: x)
