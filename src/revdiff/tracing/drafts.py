"""An array in the middle of being filled in.

A new record of the whole array for each `y[i] = ...` would make a loop over its elements quadratic. A draft
only notes where each element now comes from, and is put together when the whole array is next used.
"""

from __future__ import annotations

from math import prod
from typing import Any

import numpy as np

from revdiff.chain.op import Value
from revdiff.chain.ops.layout import concat
from revdiff.chain.shapes import numbering, shape_of
from revdiff.chain.steps import reshaped
from revdiff.tracing.indexing import elements
from revdiff.tracing.recorder import TRACED, traced_constant
from revdiff.tracing.records import Handle, Record


class Draft:
    """The element at a place of the `numbering` is element `within[place]` of `parts[part_of[place]]`."""

    def __init__(self, original: Record) -> None:
        self.numbering = numbering(original.shape)
        self._parts: list[Value] = [original.trace.handle(original)]
        self._part_of = np.zeros(self.numbering.size, np.intp)
        self._within = np.arange(self.numbering.size)

    def write(self, places: Any, value: Value) -> None:
        """The value has the shape of `places`. As in NumPy, the last write to a place wins."""
        self._part_of[places] = len(self._parts)
        self._within[places] = numbering(places.shape)
        self._parts.append(
            value.record.trace.handle(value.record) if isinstance(value, Handle) else np.array(value)[()]
        )

    def read(self, places: Any) -> Handle:
        numbers, within = self._part_of[places.ravel()], self._within[places.ravel()]
        if not numbers.size or (numbers == numbers[0]).all():
            found = _some_of(self._parts[numbers[0] if numbers.size else 0], within)
        else:
            order = np.argsort(numbers, kind="stable")
            groups = np.split(order, np.flatnonzero(np.diff(numbers[order])) + 1)
            pieces = [_some_of(self._parts[numbers[group[0]]], within[group]) for group in groups]
            found = _some_of(concat(TRACED, *pieces), np.argsort(order))
        handle: Handle = traced_constant(reshaped(TRACED, found, places.shape), like=self._parts[0])
        return handle

    def whole(self) -> Record:
        return self.read(self.numbering).latest


def _some_of(part: Value, places: np.ndarray) -> Value:
    """The part's elements at these places: a vector, or a scalar if there is one."""
    shape = shape_of(part)
    if len(places) == 1:
        return TRACED.index(part, tuple(map(int, np.unravel_index(places[0], shape)))) if shape else part
    if len(places) == prod(shape) and (places == np.arange(len(places))).all():
        return reshaped(TRACED, part, places.shape)
    return elements(part, places)
