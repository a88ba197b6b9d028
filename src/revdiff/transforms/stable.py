"""Textbook forms that overflow as written, and the stable operations that stand in for them.

The patterns read only `.op`, `.args` and `.settings`, so they match traced values as they do nodes.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

from revdiff.chain.algebra import Algebra
from revdiff.chain.op import CONSTANT, OPS, Op, Value
from revdiff.chain.shapes import shape_of, with_rank, with_unit_axes

# Comparing two exponents stops here, to keep a build linear in the formula's size.
_MOST_COMPARED = 2000
TELLING_NUMBERS = (1.0, math.e)  # But for their signs, the only ones that a pattern looks for.


def _operands(x: Value, name: str) -> Sequence[Value]:
    """The arguments of x if it is this operation, or else nothing."""
    return x.args if getattr(x, "op", None) is OPS[name] else ()


def _number(x: Value) -> float | None:
    if getattr(x, "op", None) is CONSTANT:
        x = x.setting("value")
    return x if isinstance(x, int | float) else None


def _exponent(x: Value) -> Value | None:
    """u, if x is exp(u) or e^u."""
    if (power := _operands(x, "pow")) and _number(power[0]) == math.e:
        return power[1]
    return next(iter(_operands(x, "exp")), None)


def _one_plus_exp(x: Value) -> Value | None:
    """u, if x is 1 + exp(u) in either order."""
    terms = _operands(x, "add")
    for one, other in zip(terms, reversed(terms), strict=True):
        if _number(one) == 1:
            return _exponent(other)
    return None


def _negative(m: Algebra, x: Value) -> Value:
    return operands[0] if (operands := _operands(x, "neg")) else m.neg(x)


def _same(first: Value, second: Value) -> bool:
    """Whether the two are written alike."""
    pending = [(first, second)]
    for _ in range(_MOST_COMPARED):
        if not pending:
            return True
        a, b = pending.pop()
        if a is b or (_number(a) is not None and _number(a) == _number(b)):
            continue
        if hasattr(a, "tobytes") and hasattr(b, "tobytes"):  # Plain arrays among traced values.
            if a.shape == b.shape and a.tobytes() == b.tobytes():
                continue
            return False
        args_a, args_b = getattr(a, "args", ()), getattr(b, "args", ())
        if not args_a or len(args_a) != len(args_b) or a.op is not b.op or a.settings != b.settings:
            return False
        pending += zip(args_a, args_b, strict=True)
    return False


def _summed_exponent(x: Value) -> Value | None:
    return _exponent(summed[0]) if (summed := _operands(x, "sum")) else None


def _quotient(m: Algebra, top: Value, bottom: Value) -> Value | None:
    if (u := _one_plus_exp(bottom)) is not None:
        factors = _operands(top, "mul") or (top,)
        for position, factor in enumerate(factors):
            if (v := _exponent(factor)) is not None and _same(u, v):
                return m.sigmoid(u) if factor is top else m.mul(factors[1 - position], m.sigmoid(u))
        logistic = m.sigmoid(_negative(m, u))
        return logistic if _number(top) == 1 else m.mul(top, logistic)
    if (u := _exponent(top)) is None:
        return None
    total = next(iter(_operands(bottom, "reshape")), bottom)
    if (v := _summed_exponent(total)) is not None and _same(u, v):
        (axes,) = total.settings
        if with_rank(shape_of(bottom), len(shape_of(u))) == with_unit_axes(shape_of(u), axes):
            return m.softmax(u, axes)
    return None


def _power(m: Algebra, base: Value, exponent: Value) -> Value | None:
    if (u := _one_plus_exp(base)) is None:
        return None
    is_reciprocal = _number(exponent) == -1 or [_number(x) for x in _operands(exponent, "neg")] == [1]
    return m.sigmoid(_negative(m, u)) if is_reciprocal else None


def _logarithm(m: Algebra, x: Value) -> Value | None:
    if (u := _one_plus_exp(x)) is not None:
        return m.softplus(u)
    if (terms := _operands(x, "add")) and all(_exponent(term) is not None for term in terms):
        return m.logaddexp(*map(_exponent, terms))
    if (u := _summed_exponent(x)) is not None:
        return m.logsumexp(u, *x.settings)
    if logistic := _operands(x, "sigmoid"):
        return m.neg(m.softplus(_negative(m, logistic[0])))
    if (
        (terms := _operands(x, "sub"))
        and _number(terms[0]) == 1
        and (logistic := _operands(terms[1], "sigmoid"))
    ):
        return m.neg(m.softplus(logistic[0]))
    picked = _operands(x, "index") or _operands(x, "take")
    probabilities = picked[0] if picked else x
    if logits := _operands(probabilities, "softmax"):
        logs = m.log_softmax(logits[0], *probabilities.settings)
        return m[x.op](logs, *picked[1:], *x.settings) if picked else logs
    return None


def _log1p(m: Algebra, x: Value) -> Value | None:
    return None if (u := _exponent(x)) is None else m.softplus(u)


# For an operation about to be applied, `form(m, *arguments)` gives the stable result, or None.
STABLE_FORMS: dict[Op, Callable[..., Value | None]] = {
    OPS["div"]: _quotient,
    OPS["pow"]: _power,
    OPS["ln"]: _logarithm,
    OPS["log1p"]: _log1p,
}
