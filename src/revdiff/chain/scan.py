"""A loop as one node: a body that runs once for each value of a counter."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from itertools import repeat, takewhile
from math import prod
from typing import Any, Literal, NamedTuple, TypeAlias

from revdiff.chain.body import Body
from revdiff.chain.equation import EquationOp, problem_of
from revdiff.chain.nodes import Chain, Node
from revdiff.chain.op import JointOp, Value
from revdiff.chain.shapes import MAX_ELEMENTS, Shape
from revdiff.errors import LimitError

# What the body gets of an argument: all of it; it at first, and then its own output; or a row for each step.
# A counter that is "spread" has at most `SPREAD` steps, which only add to totals, and may be taken at once.
Role: TypeAlias = Literal["fixed", "state", "row", "spread"]
SPREAD = 8
# What becomes of an output: it is the next value of the state at this position, or is summed, or stacked.
Fate: TypeAlias = int | Literal["total", "row"]

# The counter's first and last values lead the arguments. In place of the first, the body gets the counter.
ENDS = 2


class Scan(NamedTuple):
    """The body has a parameter for each argument, and an output for each result.

    `length` is the number of steps, if it is known when the chain is built. Rows need it.
    """

    body: Body
    roles: tuple[Role, ...]
    fates: tuple[Fate, ...]
    length: int | None
    is_reversed: bool

    @property
    def has_rows(self) -> bool:
        return "row" in self.roles or "row" in self.fates

    @property
    def is_while(self) -> bool:
        """Then its last end is a state, and it goes on for as long as that is 1."""
        return self.roles[1] == "state"

    def run(
        self,
        step: Callable[[list[Value]], Sequence[Value]],
        args: Sequence[Value],
        zeros: Callable[[Shape], Any],
    ) -> tuple[Value, ...]:
        """The meaning of a scan, for arrays that are indexed as NumPy's are. `step` runs the body."""
        inputs, first = list(args), args[0]
        results = [zeros(shape) if shape else 0.0 for shape in self.shapes]
        rows = [position for position, role in enumerate(self.roles) if role == "row"]
        count = args[1] - first + 1 if self.length is None else self.length
        steps = range(int(count) if count > 0 else 0)  # NaN counts as none.
        endless = takewhile(lambda _: inputs[1] >= 1, repeat(0))
        for number in endless if self.is_while else reversed(steps) if self.is_reversed else steps:
            inputs[0] = first + number
            for position in rows:
                inputs[position] = args[position][number]
            for place, (fate, output) in enumerate(zip(self.fates, step(inputs), strict=True)):
                if fate == "row":
                    results[place][number] = output  # type: ignore[index]
                elif fate == "total":
                    results[place] = results[place] + output
                else:
                    inputs[fate] = output
        return tuple(inputs[f] if isinstance(f, int) else x for f, x in zip(self.fates, results, strict=True))

    @property
    def shapes(self) -> list[Shape]:
        outputs = zip(self.body.chain.outputs, self.fates, strict=True)
        return [(self.length or 0, *node.shape) if fate == "row" else node.shape for node, fate in outputs]


class ScanOp(JointOp):
    """Its one setting is a `Scan`. The table's is in `calculus/scan.py`, since its rules are sweeps."""

    has_body = True

    def __init__(self, name: str) -> None:
        super().__init__(name, settings=["scan"], symbol="loop")

    def has_slope(self, position: int) -> bool:
        return position >= ENDS

    def shapes(self, shapes: Sequence[Shape], settings: tuple[Any, ...]) -> list[Shape]:
        found: list[Shape] = settings[0].shapes
        if (stored := max(map(prod, found), default=0)) > max([MAX_ELEMENTS, *map(prod, shapes)]):
            raise LimitError(f"this loop would store {stored:,} numbers, and the limit is {MAX_ELEMENTS:,}")
        return found


def scan_of(node: Any) -> Scan | None:
    """Of a node or a record, if it is a scan."""
    return node.settings[0] if isinstance(node.op, ScanOp) else None


def has_scans(chain: Chain) -> bool:
    return any(isinstance(node.op, ScanOp) for node in chain.nodes)


def all_nodes(chain: Chain) -> Iterator[Node]:
    """With those of the bodies of its loops and equations."""
    for node in chain.nodes:
        yield node
        if node.op.has_body:
            yield from all_nodes(node.settings[0].body.chain)


def has_equations(chain: Chain) -> bool:
    return any(isinstance(node.op, EquationOp) for node in all_nodes(chain))


def loosest_tolerance(chain: Chain) -> float:
    """Of its equations; 0 if it has none."""
    return max((x.tolerance for x in map(problem_of, all_nodes(chain)) if x), default=0.0)


def work(chain: Chain, cost: Callable[[Node], int] = lambda node: 1, unknown_length: int = 1000) -> int:
    """The cost of a pass, with a body counted once for each step."""
    total = 0
    for node in chain.nodes:
        total += cost(node)
        if scan := scan_of(node):
            steps = unknown_length if scan.length is None else scan.length
            total += steps * work(scan.body.chain, cost, unknown_length)
    return total
