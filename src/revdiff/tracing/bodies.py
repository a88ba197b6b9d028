"""The function of a loop, a batch or an equation, traced once on shapes alone."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from revdiff.chain.op import Value
from revdiff.chain.shapes import Shape
from revdiff.tracing.calls import UserCode, traced_chain
from revdiff.tracing.chains import comparable
from revdiff.tracing.recorder import TRACED, is_boolean, marked_boolean
from revdiff.tracing.records import IN_BODY, Handle
from revdiff.tracing.refusals import refusal
from revdiff.tracing.watch import Watch


class TracedBody:
    """`function(*leaves)` as a chain. Its parameters are the leaves, and then the values in `captures`.

    `reads` are the user's function, and whatever else it is handed.
    """

    def __init__(
        self, function: UserCode, booleans: Sequence[bool], shapes: Sequence[Shape], reads: Sequence[Any]
    ) -> None:
        self.outputs: list[Any] = []

        def run(*handles: Handle) -> Any:
            marked = (marked_boolean(x) if is_one else x for x, is_one in zip(handles, booleans, strict=True))
            token = IN_BODY.set(True)
            try:
                self.outputs = function(*marked)
            finally:
                IN_BODY.reset(token)
            return self.outputs

        (watch := Watch(reads)).note_generators()
        self.chain = traced_chain(run, shapes)
        may_differ = watch.may_vary or not watch.holds()
        if watch.has_drawn or (
            may_differ and comparable(traced_chain(run, shapes)) != comparable(self.chain)
        ):
            raise refusal(
                "this function is traced once for all its uses, but draws a random number, "
                "reads a clock or changes what it reads; pass those numbers in as an array"
            )
        self.captures = [record.trace.handle(record) for record in self.chain.captures]

    def handed_back(self, results: Sequence[Value]) -> list[Value]:
        """Booleans stay booleans, and no result shares its memory."""
        owned = [TRACED.root(x) if isinstance(x, Handle) else np.array(x)[()] for x in results]
        return [
            x if not is_boolean(output) else marked_boolean(x) if isinstance(x, Handle) else x != 0
            for x, output in zip(owned, self.outputs, strict=True)
        ]
