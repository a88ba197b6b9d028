"""What the ufuncs of NumPy and SciPy mean for traced values. Most are operations of the table."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from revdiff.chain.masks import as_numbers, is_nonzero
from revdiff.chain.op import BUILTINS, OPS, Elementwise, Mask, Rule, Value
from revdiff.chain.ops.arithmetic import is_infinite
from revdiff.chain.ops.linear_algebra import matmul
from revdiff.chain.shapes import broadcast_shapes, shape_of
from revdiff.interpret.values import real_array
from revdiff.tracing.assignment import overwrite, spread
from revdiff.tracing.dispatch import UFUNCS
from revdiff.tracing.indexing import items_of
from revdiff.tracing.numpy.sparse import is_sparse, sparse_product
from revdiff.tracing.recorder import (
    TRACED,
    holds_traced,
    is_boolean,
    is_unknown,
    marked_boolean,
    operand,
    value_of,
)
from revdiff.tracing.records import Handle
from revdiff.tracing.refusals import refusal
from revdiff.tracing.specimens import doubt_if_nan

m = TRACED
_BITWISE = (np.bitwise_and, np.bitwise_or, np.bitwise_xor, np.invert)

for _op in OPS.values():
    if isinstance(_op, Elementwise) and isinstance(_op.numpy, str) and not _op.gives_mask:
        UFUNCS[_op.numpy.removeprefix("special.")] = m[_op]
del UFUNCS["where"]


def _unlisted(x: Any) -> Any:
    if not isinstance(x, list | tuple):
        return x
    return operand(x) if holds_traced(x) else real_array(x, "operand")


def mask_of(condition: Any) -> Mask:
    """Where NumPy takes a value to be true."""
    condition = _unlisted(condition)
    if isinstance(condition, Handle):
        return is_nonzero(m, condition)
    return np.asarray(real_array(condition, "condition"), bool)


def _predicate(ufunc: np.ufunc, holds: Callable[..., Mask]) -> Rule:
    """Plain booleans where values are known, so that branches and masks work as ever; else traced ones."""

    def test(*inputs: Any) -> Value:
        inputs = tuple(map(_unlisted, inputs))
        if not any(map(is_unknown, inputs)):
            return ufunc(*map(value_of, inputs))
        if ufunc in _BITWISE and not all(map(is_boolean, inputs)):
            raise refusal(f"compile takes np.{ufunc.__name__} only on booleans; use %, // or x != 0")
        shape = broadcast_shapes(list(map(shape_of, inputs)))
        return marked_boolean(as_numbers(m, holds(*inputs), shape))

    return test


_PREDICATES: dict[tuple[np.ufunc, ...], Callable[..., Mask]] = {
    (np.less,): m.is_less,
    (np.less_equal,): m.is_at_most,
    (np.greater,): lambda x, y: m.is_less(y, x),
    (np.greater_equal,): lambda x, y: m.is_at_most(y, x),
    (np.equal,): m.is_equal,
    (np.not_equal,): lambda x, y: m.mask_not(m.is_equal(x, y)),
    (np.isnan,): m.is_nan,
    (np.isinf,): lambda x: is_infinite(m, x),
    (np.isfinite,): lambda x: m.is_less(m.abs(x), math.inf),
    (np.signbit,): lambda x: m.mask_or(m.is_less(x, 0.0), m.is_less(m.div(1.0, x), 0.0)),
    (np.logical_and, np.bitwise_and): lambda x, y: m.mask_and(mask_of(x), mask_of(y)),
    (np.logical_or, np.bitwise_or): lambda x, y: m.mask_or(mask_of(x), mask_of(y)),
    (np.logical_xor, np.bitwise_xor): lambda x, y: is_nonzero(m, m.sub(m.abs(m.sign(x)), m.abs(m.sign(y)))),
    (np.logical_not, np.invert): lambda x: m.is_equal(x, 0.0),
}
UFUNCS.update(
    {ufunc.__name__: _predicate(ufunc, holds) for kin, holds in _PREDICATES.items() for ufunc in kin}
)


def _floor_divide(x: Any, y: Any) -> Value:
    rest = m.mod(x, y)  # Infinite where an infinite y and x differ in sign.
    whole = m.select(is_infinite(m, rest), -1.0, m.div(m.sub(x, rest), y))
    quotient = m.div(x, y)
    whole = m.select(m.is_equal(whole, 0.0), m.mul(0.0, quotient), whole)  # A zero has the quotient's sign.
    return m.round(m.select(m.is_equal(y, 0.0), quotient, whole))


def _copysign(x: Any, y: Any) -> Value:
    return m.abs(x) * np.where(np.signbit(y), -1.0, 1.0)


def _ignoring_nan(extreme: Rule) -> Rule:
    return lambda x, y: np.where(np.isnan(x), y, np.where(np.isnan(y), x, extreme(x, y)))


def _add_at(x: Any, key: Any, value: Any) -> None:
    if not isinstance(x, Handle):
        raise refusal("np.add.at into a plain array would lose the derivative; use np.zeros(shape, like=x)")
    overwrite(x, x + spread(x, items_of(key), value))


def _reducing(name: str) -> Rule:
    return lambda x, axis=0, keepdims=False: BUILTINS[name].build(m, operand(x), axis=axis, keepdims=keepdims)


def _matmul(a: Any, b: Any) -> Value:
    if not isinstance(a, Handle) and is_sparse(a):
        return sparse_product(a, operand(b))
    if not isinstance(b, Handle) and is_sparse(b):
        return sparse_product(b.T, operand(a).T).T
    return matmul(m, operand(a), operand(b))


def _lambert_w(x: Any, branch: Any, tolerance: Any) -> Value:
    """SciPy's is complex, and this is its real part."""
    if np.any(branch) or (not is_unknown(x) and np.any(value_of(x) < -1 / math.e)):
        raise refusal(
            "scipy.special.lambertw can be traced only on its principal branch, where it is real",
            may_blame_scipy=False,
        )
    result = m.lambertw(x)
    if is_unknown(x):
        doubt_if_nan(result)
    return result


_LN2 = math.log(2)
UFUNCS.update(
    {
        "matmul": _matmul,
        "vecdot": lambda a, b: np.sum(m.mul(a, b), axis=-1),
        "maximum": m.maximum,
        "minimum": m.minimum,
        "fmax": _ignoring_nan(m.maximum),
        "fmin": _ignoring_nan(m.minimum),
        "clip": lambda x, low, high: m.minimum(m.maximum(x, low), high),
        "positive": m.root,
        "conjugate": m.root,
        "fabs": m.abs,
        "square": lambda x: m.pow(x, 2.0),
        "reciprocal": lambda x: m.div(1.0, x),
        "float_power": m.pow,
        "exp2": lambda x: m.pow(2.0, x),
        "logaddexp2": lambda x, y: m.logaddexp(m.mul(x, _LN2), m.mul(y, _LN2)) / _LN2,
        "deg2rad": lambda x: m.mul(x, math.pi / 180),
        "radians": lambda x: m.mul(x, math.pi / 180),
        "rad2deg": lambda x: m.mul(x, 180 / math.pi),
        "degrees": lambda x: m.mul(x, 180 / math.pi),
        "trunc": lambda x: m.select(m.is_less(x, 0.0), m.ceil(x), m.floor(x)),
        "floor_divide": _floor_divide,
        "divmod": lambda x, y: (_floor_divide(x, y), m.mod(x, y)),
        "fmod": lambda x, y: m.select(m.is_less(x, 0.0), m.mod(x, -m.abs(y)), m.mod(x, m.abs(y))),
        "copysign": _copysign,
        "heaviside": lambda x, at_zero: m.select(m.is_equal(x, 0.0), at_zero, m.greater(x, 0.0)),
        "add.reduce": _reducing("sum"),
        "multiply.reduce": _reducing("prod"),
        "maximum.reduce": _reducing("max"),
        "minimum.reduce": _reducing("min"),
        "logaddexp.reduce": _reducing("logsumexp"),
        "add.accumulate": lambda x, axis=0: np.cumsum(x, axis),
        "multiply.accumulate": lambda x, axis=0: np.cumprod(x, axis),
        "add.at": _add_at,
        # The rest are SciPy's.
        "loggamma": lambda x: m.select(m.is_less(x, 0.0), math.nan, m.lgamma(x)),
        "logit": lambda p: m.ln(m.div(p, m.sub(1.0, p))),
        "log_expit": lambda x: -m.softplus(m.neg(x)),
        "_lambertw": _lambert_w,
        "yn": lambda n, x: m[OPS["bessely"]](np.trunc(n), x),
        "kn": lambda n, x: m[OPS["besselk"]](np.trunc(n), x),
    }
)
