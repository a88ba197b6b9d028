"""Many points of a scalar chain at once, each computed just as `FLOATS` would. It needs no NumPy."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import repeat
from typing import Any

from revdiff.chain.algebra import FLOATS, Algebra, Operators
from revdiff.chain.op import Op, Rule, Value


class _Columns(Algebra):
    def bind(self, op: Op) -> Rule:
        function = FLOATS[op]

        def on_each(*operands: Any) -> Value:
            if Column not in map(type, operands):
                return function(*operands)
            return Column(
                list(map(function, *(x.numbers if type(x) is Column else repeat(x) for x in operands)))
            )

        return on_each


COLUMNS = _Columns()


class Column(Operators):
    """A float or a bool for each point. A plain one stands for the same at all of them."""

    __slots__ = ("numbers",)
    algebra = COLUMNS

    def __init__(self, numbers: list[Any]) -> None:
        self.numbers = numbers


def numbers_of(x: Value, count: int) -> Iterable[Any]:
    return x.numbers if isinstance(x, Column) else repeat(x, count)
