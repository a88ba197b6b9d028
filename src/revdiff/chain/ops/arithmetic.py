"""The operators, powers and roots."""

from __future__ import annotations

import math
import operator

from revdiff.chain.algebra import Algebra, is_number
from revdiff.chain.masks import both, either, is_nonzero
from revdiff.chain.op import Mask, Value, elementwise
from revdiff.chain.ops import composed, ieee

POSITIVE = (0.2, 3.0)


def one(m: Algebra, *operands: Value) -> float:
    return 1.0


def minus_one(m: Algebra, *operands: Value) -> float:
    return -1.0


def is_infinite(m: Algebra, x: Value) -> Mask:
    return m.is_equal(m.abs(x), math.inf)


def is_extreme(m: Algebra, x: Value) -> Mask:
    """Zero or infinite. Infinities count since a zero makes them, as in `K/x` and `ln(x)`."""
    return either(m, m.is_equal(x, 0.0), is_infinite(m, x))


def _sum_pins(m: Algebra, x: Value, y: Value, out: Value) -> tuple[Mask, Mask]:
    return is_infinite(m, x), is_infinite(m, y)


def _product_pins(m: Algebra, x: Value, y: Value, out: Value) -> tuple[Mask, Mask]:
    return is_extreme(m, x), is_extreme(m, y)


def _power_pins(m: Algebra, x: Value, y: Value, out: Value) -> tuple[Mask, Mask]:
    return either(m, both(m, is_extreme(m, x), is_nonzero(m, y)), m.is_equal(x, 1.0)), m.is_equal(y, 0.0)


def scaled_power(m: Algebra, scale: Value, x: Value, exponent: Value, logs: int = 0) -> Value:
    """scale · x^exponent · ln(x)^logs: a family that holds every derivative of a power."""
    if logs == 0 and is_number(scale) and is_number(exponent):
        return scale * m.pow(x, exponent) if scale else 0.0
    return m.pow_log(scale, x, exponent, logs)


def _pow_log_slope(m: Algebra, scale: Value, x: Value, exponent: Value, out: Value, logs: int) -> Value:
    slope = scaled_power(m, scale * exponent, x, exponent - 1.0, logs)
    return slope + scaled_power(m, scale * float(logs), x, exponent - 1.0, logs - 1) if logs else slope


elementwise("root", "the result of a formula", one, floats=lambda x: x, numpy=lambda np, x: x)
# Kept as a node so that `map`, where a parameter only seems to be a scalar, can refuse it.
elementwise("reduced_scalar", "a scalar's sum", one, definition=lambda m, x: x, symbol="sum")
elementwise("neg", "", minus_one, floats=operator.neg, numpy="negative", symbol="-")
elementwise("add", "", one, one, floats=operator.add, numpy="add", pins=_sum_pins, symbol="+")
elementwise("sub", "", one, minus_one, floats=operator.sub, numpy="subtract", pins=_sum_pins, symbol="-")
elementwise(
    "mul",
    "",
    lambda m, x, y, out: y,
    lambda m, x, y, out: x,
    floats=operator.mul,
    numpy="multiply",
    pins=_product_pins,
    symbol="*",
)
elementwise(
    "div",
    "",
    lambda m, x, y, out: m.div(1.0, y),
    lambda m, x, y, out: -m.div(out, y),  # y² would overflow long before this does.
    floats=ieee.divide,
    numpy="divide",
    pins=_product_pins,
    symbol="/",
    domain=[(-3.0, 3.0), POSITIVE],
)
elementwise(
    "pow(x, y)",
    "x to the power y, the same as x^y",
    lambda m, x, y, out: scaled_power(m, y, x, y - 1.0),
    lambda m, x, y, out: scaled_power(m, 1.0, x, y, logs=1),
    floats=ieee.power,
    numpy="power",
    pins=_power_pins,
    symbol="^",
    domain=[POSITIVE, (-3.0, 3.0)],
)
elementwise(
    "pow_log",
    "scale · x^exponent · ln(x)^logs, and 0 where the scale is 0 or the power goes to 0",
    lambda m, scale, x, exponent, out, logs: scaled_power(m, 1.0, x, exponent, logs),
    _pow_log_slope,
    lambda m, scale, x, exponent, out, logs: scaled_power(m, scale, x, exponent, logs + 1),
    settings=["logs"],
    definition=composed.pow_log,
    pins=lambda m, scale, x, exponent, out, logs: (m.is_equal(scale, 0.0), False, False),
    domain=[(-3.0, 3.0), POSITIVE, (-3.0, 3.0)],
)
elementwise(
    "sqrt(x)",
    "square root",
    lambda m, x, out: m.div(0.5, out + 0.0),  # Adding 0 turns sqrt(-0), which is -0, into +0.
    floats=ieee.total(math.sqrt),
    numpy="sqrt",
    domain=[POSITIVE],
)
elementwise(
    "cbrt(x)",
    "cube root",
    lambda m, x, out: m.div(1.0, 3.0 * m.pow(out, 2.0)),
    floats=ieee.cube_root,
    numpy="cbrt",
    domain=[POSITIVE],
)
elementwise(
    "hypot(x, y)",
    "sqrt(x^2 + y^2), without overflow",
    lambda m, x, y, out: m.direction(x, y),
    lambda m, x, y, out: m.direction(y, x),
    floats=math.hypot,
    numpy="hypot",
    pins=_sum_pins,
    kink=lambda m, x, y, out: m.is_equal(out, 0.0),
)
# The next two have rules of their own since the chain rule on their definitions would cancel digits.
elementwise(
    "direction",
    "x / hypot(x, y), and 0 at the origin",
    lambda m, x, y, out: m.div(m.pow(m.direction(y, x), 2.0), m.hypot(x, y)),
    lambda m, x, y, out: -m.div(out * m.direction(y, x), m.hypot(x, y)),
    definition=lambda m, x, y: m.select(m.is_equal(m.hypot(x, y), 0.0), 0.0, m.div(x, m.hypot(x, y))),
)
elementwise(
    "one_minus_square",
    "1 - x^2",
    lambda m, x, out: -2.0 * x,
    definition=lambda m, x: (1.0 - x) * (1.0 + x),
)
