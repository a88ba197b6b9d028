"""Exponentials and logarithms, and the functions made of them."""

from __future__ import annotations

import math

from revdiff.chain.algebra import Algebra
from revdiff.chain.op import Value, builtin, elementwise
from revdiff.chain.ops import composed, ieee
from revdiff.chain.ops.arithmetic import POSITIVE, scaled_power


def _overflow(x: float) -> float:
    return math.inf


def _log_base(m: Algebra, x: Value, base: Value) -> Value:
    # The quotient alone makes log(1000, 10) 2.9999999999999996.
    general = m.select(m.is_equal(base, 2.0), m.log2(x), m.div(m.ln(x), m.ln(base)))
    return m.select(m.is_equal(base, 10.0), m.log10(x), general)


elementwise(
    "exp(x)", "e to the power x", lambda m, x, out: out, floats=ieee.total(math.exp, _overflow), numpy="exp"
)
elementwise(
    "expm1(x)",
    "exp(x) - 1, accurate near 0",
    lambda m, x, out: m.exp(x),
    floats=ieee.total(math.expm1, _overflow),
    numpy="expm1",
)
elementwise(
    "ln(x)",
    "natural logarithm",
    lambda m, x, out: m.div(1.0, x),
    floats=ieee.logarithm(math.log),
    numpy="log",
    domain=[POSITIVE],
)
elementwise(
    "log2(x)",
    "logarithm to base 2",
    lambda m, x, out: m.div(1.0 / math.log(2), x),
    floats=ieee.logarithm(math.log2),
    numpy="log2",
    domain=[POSITIVE],
)
elementwise(
    "log10(x)",
    "logarithm to base 10",
    lambda m, x, out: m.div(math.log10(math.e), x),
    floats=ieee.logarithm(math.log10),
    numpy="log10",
    domain=[POSITIVE],
)
elementwise(
    "log1p(x)",
    "ln(1 + x), accurate near 0",
    lambda m, x, out: m.div(1.0, 1.0 + x),
    floats=ieee.logarithm(math.log1p, pole=-1.0),
    numpy="log1p",
    domain=[(-0.8, 3.0)],
)
elementwise(
    "log_base",
    "logarithm to any base",
    lambda m, x, base, out: m.div(m.div(1.0, m.ln(base)), x),
    lambda m, x, base, out: -m.div(m.div(out, m.ln(base)), base),
    definition=_log_base,
    pins=lambda m, x, base, out: (m.is_equal(x, 1.0), False),
    domain=[POSITIVE, (1.5, 9.0)],
    symbol="log",
)
builtin(
    "log(x, [base])",
    "natural logarithm, or logarithm to the given base",
    lambda m, x, base=None: m.ln(x) if base is None else m.log_base(x, base),
)
elementwise(
    "sigmoid(x)",
    "the logistic function 1 / (1 + exp(-x))",
    lambda m, x, out: m.sigmoid_slope(x),
    definition=composed.sigmoid,
    numpy="special.expit",
)
elementwise(
    "sigmoid_slope",
    "sigmoid(x) · sigmoid(-x)",
    lambda m, x, out: -(m.tanh(0.5 * x) * out),
    definition=composed.sigmoid_slope,
)
elementwise("softplus(x)", "ln(1 + exp(x))", lambda m, x, out: m.sigmoid(x), definition=composed.softplus)
elementwise(
    "logaddexp(x, y)",
    "ln(exp(x) + exp(y))",
    lambda m, x, y, out: m.sigmoid(x - y),
    lambda m, x, y, out: m.sigmoid(y - x),
    definition=composed.logaddexp,
    numpy="logaddexp",
)
elementwise(
    "xlogy(x, y)",
    "x * ln(y), and 0 where x is 0",
    lambda m, x, y, out: m.ln(y),
    lambda m, x, y, out: scaled_power(m, x, y, -1.0),
    definition=composed.xlogy,
    numpy="special.xlogy",
    pins=lambda m, x, y, out: (m.is_equal(x, 0.0), m.is_equal(y, 1.0)),
    domain=[(-3.0, 3.0), POSITIVE],
)
