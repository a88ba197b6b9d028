"""A kernel is the function that runs one tile of a loop, on a CPU or a GPU.

It reads lengths, strides and addresses from a table of words, and so serves every loop of one signature.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from typing import TypeAlias

from revdiff.native.codegen.body import BodyWriter, Surroundings
from revdiff.native.codegen.interleaving import interleavings
from revdiff.native.codegen.lookups import Rows, rows_at
from revdiff.native.codegen.signature import lookup_owners, paces, window_owners
from revdiff.native.codegen.transfers import Cursor
from revdiff.native.elementary import fused
from revdiff.native.ir.builder import Function
from revdiff.native.ir.registers import Register, Type, select
from revdiff.native.plan.loops import Access, Lookup, Loop
from revdiff.native.plan.tiling import Tiled

# Gives one word of the table, for a loop.
Word: TypeAlias = Callable[[Tiled], int]


def access_of(position: int, tiled: Tiled) -> Access:
    reads = tiled.loop.reads
    return reads[position] if position < len(reads) else tiled.loop.writes[position - len(reads)].access


def lookup_of(position: int, tiled: Tiled) -> Lookup:
    lookup = access_of(position, tiled).lookup
    assert lookup is not None
    return lookup


class KernelWriter:
    """What differs between processors is left to subclasses: the table, the lanes and how they combine."""

    is_compensated = True  # Whether sums keep what their additions round away.
    masks_are_free = False  # Whether a masked load or store is as quick as a whole one.

    def __init__(self, function: Function, loop: Loop, lanes: int, step: int) -> None:
        self.function = function
        self.loop = loop
        self.rank = len(loop.extents)
        self.type = Type("double", lanes if self.rank else 1)
        self.step = step  # From one of a thread's vectors to its next.
        self.words: list[Word] = []
        self.body = BodyWriter(loop.body, is_taped=loop.is_taped, scan=loop.scan)
        self.around = Surroundings()
        self.owners = window_owners(loop)
        self.accesses = loop.accesses
        self.lookups = lookup_owners(loop)
        self._tables: dict[int, tuple[Register, Register]] = {}
        self.paces = paces(loop)
        self.interleavings = interleavings(loop) if self.type.lanes > 1 else ()
        # Zero, until a checked value that is not finite makes it NaN.
        self.non_finite = function.variable(function.constant(self.type, 0.0))

    def load_word(self, slot: int) -> Register:
        raise NotImplementedError

    def buffer_start(self, access: Callable[[Tiled], Access], element: str) -> Register:
        raise NotImplementedError

    def first_index(self, start: Register) -> Register:
        """Where this thread begins, in a segment that begins at `start`."""
        return start

    def finish_row(
        self, target: Cursor, lanes: Register, combine: Callable[[Register, Register], Register]
    ) -> Register:
        """Combines a reduction's lanes, and stores and gives the result."""
        raise NotImplementedError

    def lead(self, targets: Sequence[Cursor | None]) -> Register | None:
        """How much longer to make the first tile, so that the others store to whole cache lines."""
        return None

    def is_streaming(self, targets: Sequence[Cursor], start: Register) -> Register | None:
        """Whether to store past the caches; None for never."""
        return None

    def word(self, word: Word) -> Register:
        self.words.append(word)
        return self.load_word(len(self.words) - 1)

    def load_tables(self) -> None:
        for owner in dict.fromkeys(owner for owner in self.lookups if owner is not None):
            self._tables[owner] = self._table_words(owner)

    def _table_words(self, owner: int) -> tuple[Register, Register]:
        return self.word(lambda t: lookup_of(owner, t).length), self.word(lambda t: lookup_of(owner, t).pitch)

    def rows(self, position: int, values: Mapping[int, Register]) -> Rows:
        """Those that an access looks up, given the values of the reads. A bad index counts as not finite."""
        owner, lookup = self.lookups[position], self.accesses[position].lookup
        assert owner is not None and lookup is not None
        index = values[lookup.read]

        def checked() -> Rows:
            rows = rows_at(index, *self._tables[owner])
            self.check(select(rows.is_valid, 0.0, math.nan))
            return rows

        return self.function.once(("rows", index.name, owner), checked)

    def check(self, value: Register, mask: Register | None = None) -> None:
        value = value.spread(self.type.lanes) if mask is None else select(mask, value, 0.0)
        self.non_finite.set(fused(value, value.like(0.0), self.non_finite.get()))
