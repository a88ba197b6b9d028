"""One step of a differential equation, by a simple rule in ever more parts, extrapolated to parts of size 0.

The rates are written once, in the innermost loop, so the code is short whatever the order.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from fractions import Fraction
from functools import cache
from typing import NamedTuple

from revdiff.chain.masks import filled
from revdiff.chain.op import Value
from revdiff.chain.shapes import shape_of
from revdiff.numerics.blocks import Block, State

# From the time since the start of the step and the states' changes since then, their rates.
Rates = Callable[[Value, Sequence[Value]], list[Value]]
# From a number of parts, the states' changes over the step.
Column = Callable[[Value], list[Value]]


class Method(NamedTuple):
    """The number of parts in each column. The rule's error is a series in this power of their size."""

    parts: tuple[int, ...]
    power: int


MIDPOINT = Method((2, 4, 6, 8, 10, 12, 14, 16), power=2)
# With fewer parts, a stiff state's error is far from such a series, and steps must be much shorter.
IMPLICIT_EULER = Method((4, 6, 8, 11, 14, 18, 23, 30), power=1)


def _weights(parts: Sequence[int], power: int) -> list[Fraction]:
    """Lagrange's, for the value at 0."""
    return [
        math.prod((Fraction(n**power, n**power - k**power) for k in parts if k != n), start=Fraction(1))
        for n in parts
    ]


def _rounded(weights: Sequence[Fraction], width: int) -> list[float]:
    """The first is the smallest, and takes up the others' rounding, which would else bias every step."""
    others = list(map(float, weights[1:]))
    return [float(sum(weights) - sum(map(Fraction, others))), *others, *[0.0] * width][:width]


@cache
def _tables(method: Method) -> tuple[list[float], list[float]]:
    """With a row for each number of columns: the weights of the result, and those of its difference from the
    result without the first column.
    """
    results, errors, width = [], [], len(method.parts)
    for count in range(width + 1):
        best, lesser = (_weights(method.parts[first:count], method.power) for first in (0, 1))
        results += _rounded(best, width)
        errors += _rounded([a - b for a, b in zip(best, [Fraction(0), *lesser], strict=False)], width)
    return results, errors


def extrapolated(m: Block, method: Method, columns: Value, column: Column, like: Sequence[Value]) -> State:
    """The `changes` in states like these, and `errors`: an estimate for the next lower order."""
    zeros = [filled(m, 0.0, shape_of(x)) for x in like]
    s = State(changes=zeros, errors=zeros)
    with m.at_once(columns, s) as number:
        found = column(m.lookup(method.parts, number))
        place = columns * float(len(method.parts)) + number
        s.changes, s.errors = (
            [total + m.lookup(table, place) * x for total, x in zip(totals, found, strict=True)]
            for totals, table in zip((s.changes, s.errors), _tables(method), strict=True)
        )
    return s


def midpoint(m: Block, rates: Rates, first_rates: Sequence[Value], step: Value) -> Column:
    """Gragg's rule. Its last part is averaged with the one before, which cancels the leapfrog's wobble."""

    def column(parts: Value) -> list[Value]:
        size = step / parts
        s = State(
            even=[filled(m, 0.0, shape_of(x)) for x in first_rates], odd=[size * x for x in first_rates]
        )
        with m.times(0.5 * parts, s) as pair:
            found = rates((2.0 * pair + 1.0) * size, s.odd)
            s.even = [x + 2.0 * size * rate for x, rate in zip(s.even, found, strict=True)]
            is_last = 2.0 * pair + 2.0 >= parts
            found = rates(m.select(is_last, step, (2.0 * pair + 2.0) * size), s.even)
            leap = m.select(is_last, size, 2.0 * size)
            s.odd = [x + leap * rate for x, rate in zip(s.odd, found, strict=True)]
        return [0.5 * (a + b) for a, b in zip(s.even, s.odd, strict=True)]

    return column


def implicit_euler(
    m: Block,
    rates: Rates,
    solver: Callable[[Value], Callable[[list[Value]], list[Value]]],
    step: Value,
    like: Sequence[Value],
) -> Column:
    """Euler's implicit rule, with one Newton step. `solver(h)` solves (I - h J) change = h rates."""

    def column(parts: Value) -> list[Value]:
        size = step / parts
        solve, s = solver(size), State(changes=[filled(m, 0.0, shape_of(x)) for x in like])
        with m.times(parts, s) as number:
            s.changes = list(map(m.add, s.changes, solve(rates(number * size, s.changes))))
        changes: list[Value] = s.changes
        return changes

    return column
