"""Functions with kinks and jumps."""

from __future__ import annotations

import math
from collections.abc import Sequence

from revdiff.chain.algebra import Algebra
from revdiff.chain.masks import either
from revdiff.chain.op import Elementwise, Mask, Value, builtin, elementwise, register
from revdiff.chain.ops import ieee
from revdiff.chain.ops.arithmetic import POSITIVE, one


def _at_zero(m: Algebra, x: Value, out: Value) -> Mask:
    return m.is_equal(x, 0.0)


def _at_whole(m: Algebra, x: Value, out: Value) -> Mask:
    return m.is_equal(x, out)


elementwise(
    "abs(x)", "absolute value", lambda m, x, out: m.sign(x), floats=abs, numpy="absolute", kink=_at_zero
)
elementwise(
    "sign(x)",
    "-1, 0 or 1",
    None,
    definition=lambda m, x: m.select(m.is_less(0.0, x), 1.0, m.select(m.is_less(x, 0.0), -1.0, m.abs(x))),
    numpy="sign",
    kink=_at_zero,
)
elementwise("floor(x)", "round down", None, floats=ieee.rounding(math.floor), numpy="floor", kink=_at_whole)
elementwise("ceil(x)", "round up", None, floats=ieee.rounding(math.ceil), numpy="ceil", kink=_at_whole)
elementwise(
    "round(x)",
    "the nearest whole number; a half goes to the even one",
    None,
    floats=ieee.rounding(round),
    numpy="rint",
    kink=lambda m, x, out: m.is_equal(m.abs(x - out), 0.5),
)
elementwise(
    "mod(x, y)",
    "the remainder of x / y, with the sign of y",
    one,
    lambda m, x, y, out: -m.round(m.div(x - out, y)),
    floats=ieee.modulo,
    numpy="remainder",
    pins=lambda m, x, y, out: (m.is_equal(x, 0.0), False),
    kink=lambda m, x, y, out: m.is_equal(out, 0.0),
    domain=[(-3.0, 3.0), POSITIVE],
)
elementwise(
    "relu(x)",
    "max(x, 0)",
    lambda m, x, out: m.select(m.is_equal(x, 0.0), 0.5, 1.0),
    definition=lambda m, x: m.select(m.is_at_most(x, 0.0), 0.0, x),
    chooses=lambda m, x, out: (m.is_at_most(0.0, x),),
    kink=_at_zero,
)


class Extremum(Elementwise):
    """The largest or the smallest of any number of arguments. Those that tie share the slope evenly."""

    def __init__(self, name: str, largest: bool) -> None:
        super().__init__(
            name,
            (one, one),
            definition=self._value,
            chooses=lambda m, *operands: [m.is_equal(x, operands[-1]) for x in operands[:-1]],
            kink=lambda m, *operands: m.is_less(self._share(m, operands), 1.0),
            symbol=name[:3],
        )
        self.largest = largest

    def _value(self, m: Algebra, best: Value, *others: Value) -> Value:
        for x in others:
            wins = m.is_less(best, x) if self.largest else m.is_less(x, best)
            best = m.select(either(m, wins, m.is_nan(x)), x, best)
        return best

    @staticmethod
    def _share(m: Algebra, operands: Sequence[Value]) -> Value:
        *arguments, out = operands
        if len(arguments) == 2:
            return m.select(m.is_equal(*arguments), 0.5, 1.0)
        return m.div(1.0, sum((m.select(m.is_equal(x, out), 1.0, 0.0) for x in arguments), 0.0))

    def has_slope(self, position: int) -> bool:
        return True

    def partials_at(self, m: Algebra, operands: Sequence[Value], positions: Sequence[int]) -> list[Value]:
        return [self._share(m, operands)] * len(positions)


register(Extremum("maximum", largest=True))
register(Extremum("minimum", largest=False))
builtin(
    "clip(x, low, high)",
    "x, held between low and high",
    lambda m, x, low, high: m.minimum(m.maximum(x, low), high),
)
