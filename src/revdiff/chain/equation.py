"""An equation as one node: a root, an integral, or the solution of differential equations at a time."""

from __future__ import annotations

from collections.abc import Sequence
from enum import IntEnum
from typing import Any, NamedTuple

from revdiff.chain.body import Body
from revdiff.chain.op import JointOp
from revdiff.chain.shapes import Shape

# Which derivative a state or an integrand is: the directions taken, and the position of the original.
Lineage = tuple[tuple[int, ...], int]

# After its own results, a node gives a `Failure` and the value of the variable where that happened.
STATUS = 2


class Failure(IntEnum):
    NONE = 0
    UNDEFINED = 1
    NO_ROOT = 2
    SAME_SIGN = 3
    POLE = 4
    DIVERGES = 5
    INACCURATE = 6
    BLOWS_UP = 7
    CHATTERS = 8
    TOO_LONG = 9
    NO_TIME = 10
    GAVE_UP = 11  # A hasty method met what only the thorough one can do.


class Problem(NamedTuple):
    """Each body ends with a parameter for each of the node's arguments. Before those:

    - `body` takes the unknowns of a root; or the variable, and then any states.
    - `start` takes nothing, and gives the first states.
    - `jump` takes the variable and the states just before a switch, then the same just after it. It
      gives what each result gains there. Only a derivative has one.
    - `limits` takes an unused variable, and gives an integral's upper and lower limits. Without it, they
      are the first two arguments.

    A derivative has all the results of its `parent`, and then their tangents. A problem that
    `is_rough` is one of many guesses, and not worth a long search. `shifts` pairs each state that is a
    slope in the time with the state whose slope it is.
    """

    body: Body
    tolerance: float
    lineage: tuple[Lineage, ...]
    start: Body | None = None
    jump: Body | None = None
    parent: Problem | None = None
    is_rough: bool = False
    limits: Body | None = None
    shifts: tuple[tuple[int, int], ...] = ()

    @property
    def original(self) -> Problem:
        return self if self.parent is None else self.parent.original

    @property
    def shapes(self) -> list[Shape]:
        return [output.shape for output in self.body.chain.outputs]

    @property
    def state_count(self) -> int:
        return 0 if self.start is None else len(self.lineage)

    @property
    def is_on_scalars(self) -> bool:
        return not any(node.shape for node in self.body.chain.nodes)

    def argument_shapes(self, count: int) -> list[Shape]:
        parameters = self.body.chain.parameters
        return [parameter.shape for parameter in parameters[len(parameters) - count :]]

    def have_points(self, shapes: Sequence[Shape]) -> list[bool]:
        """Which arguments have a first axis that the body does not see, with a row for each point."""
        return [given != own for given, own in zip(shapes, self.argument_shapes(len(shapes)), strict=True)]

    def points(self, shapes: Sequence[Shape]) -> Shape:
        return next((s[:1] for s, has in zip(shapes, self.have_points(shapes), strict=True) if has), ())


class EquationOp(JointOp):
    """Its one setting is a `Problem`. The table's are in `numerics/`, with their rules and methods."""

    has_body = True

    def __init__(self, name: str, symbol: str) -> None:
        super().__init__(name, settings=["problem"], symbol=symbol)

    def shapes(self, shapes: Sequence[Shape], settings: tuple[Any, ...]) -> list[Shape]:
        problem: Problem = settings[0]
        points = problem.points(shapes)
        return [points + shape for shape in (*problem.shapes, *[()] * STATUS)]


def problem_of(node: Any) -> Problem | None:
    """Of a node or a record, if it is an equation."""
    return node.settings[0] if isinstance(node.op, EquationOp) else None
