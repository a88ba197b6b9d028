"""Running sums, maxima and minima in IR."""

from __future__ import annotations

from collections.abc import Callable
from math import inf

from revdiff.chain.op import Reduction
from revdiff.native.elementary.arithmetic import exact_sum
from revdiff.native.ir.builder import Function
from revdiff.native.ir.registers import Register, Type, select

COMBINE: dict[str, Callable[[Register, Register], Register]] = {
    "add": lambda a, b: a + b,
    "maximum": lambda a, b: select((a < b) | b.is_nan(), b, a),
    "minimum": lambda a, b: select((b < a) | b.is_nan(), b, a),
}

# A sum adds this many vectors plainly, and then adds their total to the rest with no rounding error.
STRIP = 8


class Accumulator:
    """A reduction along a row, with a separate result in each lane."""

    def __init__(self, function: Function, type_: Type, reducer: Reduction, is_compensated: bool) -> None:
        self.combine = COMBINE[reducer.combine]
        self._is_compensated = is_compensated and reducer.combine == "add"
        self._identity = reducer.identity
        start = function.constant(type_, self._identity)
        self._strip, self._total, self._error = (function.variable(start) for _ in range(3))

    def add(self, value: Register, mask: Register | None) -> None:
        self._strip.set(
            self.combine(self._strip.get(), value if mask is None else select(mask, value, self._identity))
        )

    def end_strip(self) -> None:
        if self._is_compensated:
            total, rounded_away = exact_sum(self._total.get(), self._strip.get())
            self._error.set(self._error.get() + rounded_away)
            self._total.set(total)
            self._strip.set(0.0)

    def lanes(self) -> Register:
        if not self._is_compensated:
            return self._strip.get()
        total = self._total.get()
        return select(abs(total) < inf, total + self._error.get(), total)
