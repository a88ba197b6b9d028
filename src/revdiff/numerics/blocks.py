"""Loops and branches for writing a numerical method as a chain, so that it reads as the method does.

    s = State(x=start, goes_on=True)
    with m.while_(s):
        s.x, s.goes_on = s.x / 2, s.x > 1

Each is a scan. None is ever differentiated: an equation has rules of its own.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import reduce
from types import SimpleNamespace as State
from typing import Any

from revdiff.calculus.scan import SCAN
from revdiff.chain import ops
from revdiff.chain.masks import as_numbers, both, either, is_nonzero, negated, sum_of_all
from revdiff.chain.nodes import Node
from revdiff.chain.op import Mask, Op, Value
from revdiff.chain.shapes import Shape, shape_of
from revdiff.transforms.scan_writer import ScanWriter
from revdiff.transforms.simplify import SimplifiedChain

__all__ = ["EPSILON", "SCAN", "Block", "State"]

EPSILON = 2.0**-52


class _Term(Node):
    """A node with the operators that rules do without, since on floats they would raise."""

    __slots__ = ()

    def __truediv__(self, other: Value) -> Value:
        return self.algebra.div(self, other)

    def __rtruediv__(self, other: Value) -> Value:
        return self.algebra.div(other, self)

    def __abs__(self) -> Value:
        return self.algebra.abs(self)

    def __lt__(self, other: Value) -> Mask:
        return self.algebra.is_less(self, other)

    def __gt__(self, other: Value) -> Mask:
        return self.algebra.is_less(other, self)

    def __le__(self, other: Value) -> Mask:
        return self.algebra.is_at_most(self, other)

    def __ge__(self, other: Value) -> Mask:
        return self.algebra.is_at_most(other, self)

    def __and__(self, other: Mask) -> Mask:
        return both(self.algebra, self, other)

    def __or__(self, other: Mask) -> Mask:
        return either(self.algebra, self, other)

    __rand__, __ror__ = __and__, __or__


def _is_mask(value: Value) -> bool:
    return isinstance(value, bool) or (isinstance(value, Node) and value.op.gives_mask)


def _fields(state: State) -> dict[tuple[str, int | None], Value]:
    return {
        (name, index): item
        for name, value in vars(state).items()
        for index, item in (enumerate(value) if isinstance(value, list) else [(None, value)])
    }


def _assign(state: State, fields: dict[tuple[str, int | None], Value]) -> None:
    for name in {name for name, index in fields if index is not None}:
        setattr(state, name, list(getattr(state, name)))  # Others may hold the old list.
    for (name, index), value in fields.items():
        if index is None:
            setattr(state, name, value)
        else:
            getattr(state, name)[index] = value


class Block(SimplifiedChain):
    """A chain, or a body inside one. An operation goes into the outermost open block that has all its
    arguments, and so out of any loop that it does not depend on; but never out of a branch.
    """

    writer: ScanWriter

    def __init__(self, outer: Block | None = None, is_branch: bool = False) -> None:
        super().__init__(guards_digits=True)
        self._outer = outer
        self._open: list[Block] = [self] if outer is None else outer._open
        self._depth: int = 0 if outer is None else outer._depth + 1
        self._floor: Block = self if is_branch or outer is None else outer._floor
        self._captures: dict[Node, Value] = {}

    def append(self, op: Op, args: Sequence[Node], settings: tuple[Any, ...], shape: Shape) -> Node:
        self.nodes.append(node := _Term(self, op, args, settings, shape))
        return node

    def apply(self, op: Op, arguments: Sequence[Value], settings: tuple[Any, ...]) -> Value:
        home = self._open[-1]._floor
        for x in arguments:
            if type(x) is _Term and x.algebra._depth > home._depth:  # type: ignore[attr-defined]
                home = x.algebra  # type: ignore[assignment]
        return SimplifiedChain.apply(home, op, list(map(home._captured, arguments)), settings)

    def _captured(self, value: Value) -> Value:
        if type(value) is not _Term or value.algebra is self:
            return value
        if value not in self._captures:
            assert self._outer is not None, "a value is used outside the block that made it"
            source = self._outer._captured(value)
            if source.op.gives_mask:  # Only numbers cross into a body.
                choose = ops.SELECT, (source, 1.0, 0.0), ()
                numbers = self.writer.input("fixed", SimplifiedChain.apply(self._outer, *choose))
                self._captures[value] = is_nonzero(self, numbers)
            else:
                self._captures[value] = self.writer.input("fixed", source)
        return self._captures[value]

    def _number(self, value: Value) -> Value:
        """As the innermost open block has it."""
        number = as_numbers(self, value, shape_of(value)) if _is_mask(value) else value
        return self._open[-1]._captured(number)

    @contextmanager
    def _loop(
        self, s: State, last: Value, length: int | None = None, is_branch: bool = False
    ) -> Iterator[Block]:
        """The counter runs from 0 to `last`. With None for that, the loop runs while `s.goes_on`."""
        outer, before = self._open[-1], _fields(s)
        starts = {key: self._number(value) for key, value in before.items()}
        body = Block(outer, is_branch)
        ends = [0.0, 0.0 if last is None else self._number(last)]
        writer = body.writer = ScanWriter(outer, ends, length, body=body)
        self._open.append(body)
        states: dict[Any, Node] = {}
        if last is None:
            states["goes_on", None] = writer.continuing(starts["goes_on", None])
        if not is_branch:
            states |= {key: writer.input("state", starts[key]) for key in before if key not in states}
            _assign(s, {k: is_nonzero(self, x) if _is_mask(before[k]) else x for k, x in states.items()})
        yield body
        after = _fields(s)
        if is_branch:
            states = {
                key: writer.input("state", starts[key]) for key in before if after[key] is not before[key]
            }
        places = {key: writer.output(self._number(after[key]), x, x.shape) for key, x in states.items()}
        self._open.pop()
        body.results = writer.finish()
        found = {key: body.results[place] for key, place in places.items()}
        _assign(s, {key: is_nonzero(self, x) if _is_mask(before[key]) else x for key, x in found.items()})

    results: list[Value]

    @contextmanager
    def while_(self, s: State) -> Iterator[None]:
        with self._loop(s, None):
            yield

    @contextmanager
    def times(self, count: Value, s: State) -> Iterator[Value]:
        """It gives the counter, which starts at 0."""
        with self._loop(s, count - 1.0) as body:
            yield body.writer.counter

    @contextmanager
    def at_once(self, count: Value, s: State) -> Iterator[Value]:
        """`times`, for a few steps that use the counter, and only add to the states. Each can take a lane."""
        with self._loop(s, count - 1.0) as body:
            body.writer.spread()
            yield body.writer.counter

    @contextmanager
    def when(self, mask: Mask, s: State) -> Iterator[None]:
        with self._loop(s, self.select(mask, 0.0, -1.0), is_branch=True):
            yield

    @contextmanager
    def each_row(self, arrays: Sequence[Value], s: State) -> Iterator[tuple[list[Value], list[Value]]]:
        """It gives a row of each array, and a list to add to. Afterwards that has each item's rows."""
        length, outputs = shape_of(arrays[0])[0], list[Value]()
        with self._loop(s, float(length - 1), length) as body:
            yield [body.writer.input("row", array) for array in arrays], outputs
            for value in outputs:
                body.writer.output(self._number(value), "row", shape_of(value))
        outputs[:] = body.results[: len(outputs)]

    def no(self, mask: Mask) -> Mask:
        return negated(self, mask)

    def larger(self, a: Value, b: Value) -> Value:
        """`a`, if either is NaN."""
        return self.select(self.is_less(a, b), b, a)

    def smaller(self, a: Value, b: Value) -> Value:
        """`a`, if either is NaN."""
        return self.select(self.is_less(b, a), b, a)

    def is_finite(self, x: Value) -> Mask:
        return self.is_less(self.abs(x), float("inf"))

    def finite_or_zero(self, x: Value) -> Value:
        return self.select(self.is_finite(x), x, 0.0)

    def total(self, values: Sequence[Value]) -> Value:
        """Of all their elements."""
        return reduce(self.add, [sum_of_all(self, x) for x in values]) if values else 0.0

    def any(self, masks: Sequence[Mask]) -> Mask:
        """Of all their elements."""
        whole = (
            is_nonzero(self, sum_of_all(self, as_numbers(self, x, x.shape))) if shape_of(x) else x
            for x in masks
        )
        return reduce(lambda a, b: either(self, a, b), whole, False)

    def all(self, masks: Sequence[Mask]) -> Mask:
        return self.no(self.any([self.no(mask) for mask in masks]))

    def choose(self, mask: Mask, chosen: Sequence[Value], others: Sequence[Value]) -> list[Value]:
        return [self.select(mask, a, b) for a, b in zip(chosen, others, strict=True)]

    def lookup(self, table: Sequence[float], index: Value) -> Value:
        """A lane whose loop has ended may look one entry too far."""
        return self[ops.LOOKUP](index, (*map(float, table), 0.0))

    def between(self, a: Value, b: Value) -> Value:
        """Halfway; but by orders of magnitude if one is much the larger, so that any scale is soon found."""
        is_first = abs(a) > abs(b)
        far, near = self.select(is_first, a, b), self.select(is_first, b, a)
        ratio = near / far
        leap = far * self.sqrt(self.larger(ratio, 1e-6))
        return self.select(abs(ratio) < 0.01, leap, 0.5 * a + 0.5 * b)
