"""Even functions of `abs`, `norm` and `hypot`, rewritten so that their higher derivatives hold at 0.

A magnitude r has a kink at 0, but r² has none, and nor has any function that is even in r. The chain rule
cannot see that, as it meets the kink first. So this pass follows each value that is odd in r, which is r
times something smooth, until an operation makes it even; where r is 0 it then takes the form in r².
First derivatives are right without it. What it misses of `abs`, calculus/sides.py takes from both sides.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

from revdiff.chain import ops
from revdiff.chain.masks import both, filled
from revdiff.chain.nodes import Chain, Node
from revdiff.chain.op import OPS, PARAMETER, Mask, Op, Value, View
from revdiff.chain.shapes import shape_of
from revdiff.transforms.simplify import SimplifiedChain

MAGNITUDES = {OPS[name] for name in ("abs", "hypot", "norm")}
_ADD, _SUB, _NEG, _MUL, _DIV = (OPS[name] for name in ("add", "sub", "neg", "mul", "div"))
# Past an operation's series, derivatives are NaN. This power of z² is the first to make them so.
_REMAINDER = 7.5


class _Odd(NamedTuple):
    """The value `magnitude * factor`, where `square` is the magnitude's, written smoothly."""

    magnitude: Value
    square: Value
    factor: Value


def smoothed(chain: Chain) -> Chain:
    """The chain itself, unless it has such a function. Parameters keep their order."""
    if not any(node.op in MAGNITUDES for node in chain.nodes):
        return chain
    m = _Smoother()
    values = dict(zip(chain.parameters, m.parameters_like(chain), strict=True))
    for node in chain.nodes:
        if node.op is not PARAMETER:
            m.span = node.span
            values[node] = m.follow(node.op, [values[arg] for arg in node.args], node.settings)
    return m.finish([values[output] for output in chain.outputs]) if m.has_changed else chain


class _Smoother(SimplifiedChain):
    def __init__(self) -> None:
        super().__init__(guards_digits=True)
        self.has_changed = False
        self._odd: dict[Node, _Odd] = {}

    def follow(self, op: Op, args: Sequence[Value], settings: tuple[Value, ...]) -> Value:
        written = self[op](*args, *settings)
        if not isinstance(written, Node) or written in self._odd:
            return written
        odds = [self._odd.get(x) if isinstance(x, Node) else None for x in args]
        if op in MAGNITUDES:
            return self._magnitude(op, args, odds, settings, written)
        if any(odds):
            if even := self._even(op, args, odds):
                self.has_changed = True
                return self.select(*even, written)
            if odd := self._still_odd(op, args, odds, settings):
                self._odd[written] = odd
        return written

    def _magnitude(
        self,
        op: Op,
        args: Sequence[Value],
        odds: Sequence[_Odd | None],
        settings: tuple[Value, ...],
        result: Value,
    ) -> Value:
        squares = [self._squared(odd) if odd else x * x for x, odd in zip(args, odds, strict=True)]
        square = self.sum(*squares, *settings) if settings else reduce(self.add, squares)
        if any(odds):  # Away from its own kink, it is an even function of those inside it.
            self.has_changed = True
            in_range = both(self, self.is_less(1e-280, square), self.is_less(square, 1e280))
            result = self.select(in_range, self.sqrt(square), result)
        self._odd[result] = _Odd(result, square, 1.0)
        return result

    def _squared(self, odd: _Odd) -> Value:
        return self.mul(self.mul(odd.square, odd.factor), odd.factor)

    def _series(self, op: Op, odd: _Odd) -> Value:
        square, total = self._squared(odd), 0.0
        for coefficient in reversed(op.even_series or op.odd_series):
            total = total * square + float(coefficient)
        return total + self.pow(square, _REMAINDER)

    def _even(self, op: Op, args: Sequence[Value], odds: Sequence[_Odd | None]) -> tuple[Mask, Value] | None:
        """Where the result has a smooth form, and that form."""
        first, last = odds[0], odds[-1]
        if first is None:
            return None
        at_kink = self.is_equal(first.magnitude, 0.0)
        if op.even_series:
            return at_kink, self._series(op, first)
        if op is _MUL and last and last.square is first.square:
            return at_kink, first.square * first.factor * last.factor
        if op is ops.MATMUL and args[0] is args[1] and len(shape_of(args[0])) == 1:
            return True, self.sum(self._squared(first), (0,))
        if op is ops.POW:
            half = self.mul(0.5, args[1])
            is_even = both(self, self.is_equal(self.floor(half), half), self.is_less(0.0, half))
            if is_even is not False:
                is_bare = is_even is True and args[0] is first.magnitude
                return is_bare or both(self, at_kink, is_even), self.pow(self._squared(first), half)
        return None

    def _still_odd(
        self, op: Op, args: Sequence[Value], odds: Sequence[_Odd | None], settings: tuple[Value, ...]
    ) -> _Odd | None:
        first, last = odds[0], odds[-1]
        if first is None:
            return last._replace(factor=self.mul(args[0], last.factor)) if last and op is _MUL else None
        if isinstance(op, View) or op is ops.TAKE:
            whole = [filled(self, part, shape_of(args[0])) for part in first]
            return _Odd(*(self[op](part, *args[1:], *settings) for part in whole))
        if op is _MUL and last:
            return _Odd(*map(self.mul, first, last))
        if op.odd_series:
            factor = first.factor * self._series(op, first)
        elif op in (_NEG, _MUL, _DIV):
            factor = self[op](first.factor, *args[1:])
        elif op in (_ADD, _SUB) and last and last.square is first.square:
            factor = self[op](first.factor, last.factor)
        elif op is ops.POW and isinstance(args[1], float) and args[1] > 0 and args[1] % 2 == 1:
            factor = first.factor * self.pow(self._squared(first), args[1] // 2)
        else:
            return None
        return first._replace(factor=factor)
