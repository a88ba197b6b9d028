"""What tracing remembers: a graph of records, each of which points at its arguments."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from contextvars import ContextVar
from itertools import count
from operator import attrgetter
from typing import Any

from revdiff.chain.algebra import Operators
from revdiff.chain.nodes import Use
from revdiff.chain.op import Op, Value
from revdiff.chain.shapes import Shape
from revdiff.tracing.kinds import NUMPY

# One counter for all threads: a record's number is above those of its arguments.
_next_number = count().__next__
# Whether `scan` or `vmap` is tracing. What they compute is the same compiled or not, so nothing is in doubt.
IN_BODY = ContextVar("in_body", default=False)


class Trace:
    """One call of `grad` or its like. Once it is closed, what belongs to it counts as constant.

    A record belongs to the outermost open trace that it depends on. So a result that belongs to the
    innermost trace has a plain derivative, and any other has a derivative that is traced in its turn.
    """

    __slots__ = ("handle", "has_constants", "is_lasting", "is_open", "misfits", "nans", "scattered", "start")

    def __init__(self, handle: Callable[[Record], Handle], is_lasting: bool = False) -> None:
        self.handle = handle  # Makes the values that users see.
        self.is_lasting = is_lasting  # That of Variables is outside all others, and never closes.
        self.start = -1 if is_lasting else _next_number()
        self.is_open = True
        self.has_constants = False  # Whether it has records that no input leads to.
        self.scattered: set[Record] = set()  # The inputs whose memory is not row by row.
        # Under `compile`, signs that the plain function may give something else: counts of the whole
        # numbers that float64 does not mimic, and of the NaNs that it would skip or raise for.
        self.misfits: list[Value] = []
        self.nans: list[Value] = []


class Record(Use):
    """One use of an operation. It never changes. An argument is a record, a float or an array.

    `value` is None under `compile`, where only shapes are known. `slopes` are those in the first
    argument, if a kernel found them along with the value.
    """

    __slots__ = ("grad", "slopes", "trace", "value")

    grad: Value  # Set only by `Variable.backward`.

    def __init__(
        self,
        op: Op,
        args: Sequence[Value],
        settings: tuple[Any, ...],
        value: Value,
        shape: Shape,
        trace: Trace,
        slopes: Value = None,
    ) -> None:
        self.op = op
        self.args = args
        self.settings = settings
        self.value = value
        self.shape = shape
        self.trace = trace
        self.slopes = slopes
        self.number = _next_number()


class StandIn(Record):
    """A stable operation in place of a textbook form. `written` is the operation that the user applied."""

    __slots__ = ("written",)

    written: tuple[Op, Sequence[Value]]


class Length(float):
    """A count of elements, which compiled code reads at run time so as to serve data of any length."""

    __slots__ = ()


class Handle(Operators):
    """A user's reference to a record. Assignment into an array points its handle at a new record."""

    __slots__ = ("__weakref__", "draft", "is_row_major", "kind", "latest", "source", "views")

    shape: Any = property(attrgetter("latest.shape"))
    is_row_major: bool  # Set when an assignment first needs it.

    def __init__(self, record: Record) -> None:
        self.latest = record
        self.kind = NUMPY
        self.draft: Any = None  # Assignments into parts of it.
        self.source: Any = None  # For a view: the handle it is a view of, and how it was taken.
        self.views: Any = None  # Weak references to the views of this one.

    @property
    def record(self) -> Record:
        """What an operation takes: `latest`, with any assignments since."""
        if self.draft is not None:
            self.point_at(self.draft.whole())
        return self.latest

    def point_at(self, record: Record) -> None:
        self.latest, self.draft = record, None


def operation(record: Record, as_written: bool) -> tuple[Op, Sequence[Value], tuple[Any, ...]]:
    if as_written and isinstance(record, StandIn):
        return *record.written, ()
    return record.op, record.args, record.settings


def ancestors(outputs: Iterable[Value], since: float = -math.inf, as_written: bool = False) -> list[Record]:
    """The outputs and all that they are made from, oldest first. Records before `since` are not opened."""
    found = {output for output in outputs if isinstance(output, Record)}
    pending = list(found)
    while pending:
        record = pending.pop()
        for arg in operation(record, as_written)[1] if record.number >= since else ():
            if isinstance(arg, Record) and arg not in found:
                found.add(arg)
                pending.append(arg)
    return sorted(found, key=attrgetter("number"))
