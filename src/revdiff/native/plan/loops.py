"""A plan: buffers, and the loops that fill them. Lengths and strides are data here, not code."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import Enum
from itertools import accumulate
from operator import mul
from typing import Any, NamedTuple, TypeAlias

from revdiff.chain.nodes import Chain
from revdiff.chain.op import Reduction
from revdiff.chain.scan import Scan
from revdiff.chain.shapes import Shape

# The part of a loop where an access is valid: a range of each axis.
Window: TypeAlias = tuple[range, ...]

# A Python float among the arguments. Other elements are named as NumPy names their types.
NUMBER = "number"
# For each type that a loop can read: its name in LLVM, its size, and what makes a double of it.
ELEMENTS = {
    NUMBER: ("double", 8, ""),
    "float64": ("double", 8, ""),
    "float32": ("float", 4, "fpext"),
    "bool": ("i8", 1, "uitofp"),
    **{f"int{bits}": (f"i{bits}", bits // 8, "sitofp") for bits in (8, 16, 32, 64)},
    **{f"uint{bits}": (f"i{bits}", bits // 8, "uitofp") for bits in (8, 16, 32, 64)},
}


class TooLargeError(Exception):
    """LLVM would take too long over this."""


def dense_strides(shape: Shape) -> Shape:
    return tuple(accumulate(reversed(shape[1:]), mul, initial=1))[::-1] if shape else ()


class Layout(NamedTuple):
    """How an argument lies in memory. Strides count elements."""

    shape: Shape
    strides: Shape
    element: str = "float64"


def layout_of(value: Any) -> Layout:
    if isinstance(value, float):
        return Layout((), (), NUMBER)
    size = value.itemsize
    return Layout(value.shape, tuple(stride // size for stride in value.strides), value.dtype.name)


class Role(Enum):
    ARGUMENT = "the caller's; the plan's first buffers, in order"
    CONSTANT = "an array of the plan's own"
    SCRATCH = "made for one run"
    RESULT = "made for one run, and handed to the caller"
    CURSOR = "a row of another, which moves on at each step of a repeat"


class Buffer(NamedTuple):
    role: Role
    layout: Layout
    contents: Any = None  # Of a constant.


class Lookup(NamedTuple):
    """The loop's read at the position `read` names one of a table's `length` rows, which are `pitch` apart.

    A write adds to its row. Each of the loop's tasks then has a table of its own, `apart` from the last.
    """

    read: int
    length: int
    pitch: int
    apart: int = 0


class Access(NamedTuple):
    """At a loop's index i, the element `offset + strides · i` of a buffer.

    With no buffer, a read gives the mask of its window, and a write stores nothing.
    """

    buffer: int | None
    offset: int
    strides: Shape
    window: Window | None = None
    element: str = "float64"
    lookup: Lookup | None = None


class Write(NamedTuple):
    access: Access
    is_checked: bool = False  # Whether the run must report a NaN or an infinity here.
    reducer: Reduction | None = None
    axis: int = 0  # The one that is reduced.


class Loop(NamedTuple):
    """At every index within `extents`, runs `body`, a chain on scalars, from the reads to the writes."""

    extents: Shape
    body: Chain
    reads: Sequence[Access]
    writes: Sequence[Write]
    is_short: bool = False  # Then code that compiles sooner beats code that runs a little faster.
    is_taped: bool = False  # Whether the body is too long for LLVM.
    scan: Scan | None = None  # If the body is this scan's. Then there are no extents, and rows have a stride.

    # The op, if it is a running one along the first write's axis. The other writes are its other arguments.
    running: str = ""
    # If it is a matrix product, whose last axes are the summed one, the rows and the columns: how many
    # columns go together. That is any number but 0 until the loop is tiled.
    panel: int = 0
    routine: str = ""  # If LAPACK rewrites the matrices along its last two axes: the name of what it does.

    @property
    def accesses(self) -> list[Access]:
        return [*self.reads, *(write.access for write in self.writes)]


class Repeat(NamedTuple):
    """The tasks from here to its `Again` run as many times as `steps` holds; or, if it `is_while`, for as
    long as that is 1.

    After each time, every cursor moves to the next of its rows, and each pair of buffers trades places.
    """

    steps: Access
    cursors: list[tuple[int, Access]]
    swaps: list[tuple[int, int]]
    is_while: bool


class Again(NamedTuple):
    repeat: Repeat


Task: TypeAlias = Loop | Repeat | Again


@dataclass
class Plan:
    buffers: list[Buffer] = field(default_factory=list)
    tasks: list[Task] = field(default_factory=list)
    outputs: dict[int, int] = field(default_factory=dict)  # The buffer of each output that is handed back.

    def add_buffer(self, role: Role, shape: Shape, contents: Any = None) -> Access:
        """A new dense buffer, and the access to all of it."""
        strides = dense_strides(shape)
        self.buffers.append(Buffer(role, Layout(shape, strides), contents))
        return Access(len(self.buffers) - 1, 0, strides)

    def add_argument(self, layout: Layout) -> Access:
        self.buffers.append(Buffer(Role.ARGUMENT, layout))
        return Access(len(self.buffers) - 1, 0, layout.strides, None, layout.element)
