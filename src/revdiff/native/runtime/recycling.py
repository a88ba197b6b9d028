"""Memory for large results. The system hands out fresh pages more slowly than a loop can fill them, so a
bounded amount is kept and used again, once nothing else refers to it. Past that amount, large blocks are
kept *lazily*: the system takes their pages back when it has a use for them.

There is no lock here, for a fork or a Ctrl-C to leave held.
"""

from __future__ import annotations

import mmap
from collections.abc import Callable
from contextlib import suppress
from ctypes import c_double
from functools import partial
from itertools import count
from math import prod
from typing import Any
from weakref import ref

import numpy as np

from revdiff.chain.shapes import Shape

SMALLEST = 8192  # Elements; the allocator's own free lists serve anything less.
_MOST_BYTES = 256 * 2**20
_MOST_BLOCKS = 64
_MOST_LAZY = 16 if hasattr(mmap, "MADV_FREE") else 0  # Times the size of the newest block.
_LINE, _PAGE = 8, 512  # In elements.
_FLOAT64 = np.dtype(np.float64)

_made = count()


class _Block:
    """Memory that is lent to one array at a time, and comes back when that array and its views are gone."""

    def __init__(self, capacity: int, is_lazy: bool) -> None:
        self.pages = mmap.mmap(-1, 8 * (capacity + _PAGE), mmap.MAP_PRIVATE) if is_lazy else None
        if self.pages:
            with suppress(AttributeError, OSError):  # Not every system has huge pages.
                self.pages.madvise(mmap.MADV_HUGEPAGE)
        whole = np.frombuffer(self.pages) if self.pages else np.empty(capacity + _PAGE)
        # Arrays that start alike within a page would compete for the same few lines of the cache.
        start = (next(_made) * 7 * _LINE - whole.ctypes.data // 8) % _PAGE
        self.nbytes = whole.nbytes
        # A view keeps alive the last array in its line of bases. This is no array, so that is the borrower.
        self._memory: Any = (c_double * capacity).from_buffer(whole[start:].data)
        self._loan: ref[np.ndarray] | None = None
        self.tickets: list[object] = []  # One while the block is free. Only one thread can pop it.

    def lend(self, shape: Shape) -> np.ndarray:
        borrower = np.ndarray(shape, _FLOAT64, self._memory)
        self._loan = ref(
            borrower, partial(_release, self.pages, self.tickets) if self.pages else self.tickets.append
        )
        return borrower


def _release(pages: mmap.mmap, tickets: list[object], ticket: object) -> None:
    with suppress(OSError):
        pages.madvise(mmap.MADV_FREE)
        tickets.append(ticket)


_blocks: dict[int, tuple[_Block, ...]] = {}  # By capacity, oldest first.


def _new_block(capacity: int) -> _Block:
    kept = [(size, other) for size, entries in _blocks.copy().items() for other in entries]
    kept.sort(key=lambda pair: pair[0] == capacity)
    needed = 8 * (capacity + _PAGE)
    limit, total = max(_MOST_BYTES, _MOST_LAZY * needed), needed + sum(other.nbytes for _, other in kept)
    if needed > limit:
        return _Block(capacity, is_lazy=False)
    while total > limit or len(kept) >= _MOST_BLOCKS:
        size, other = kept.pop(0)
        total -= other.nbytes
        if rest := _blocks.pop(size, ())[1:]:
            _blocks[size] = rest
    firm = needed + sum(other.nbytes for _, other in kept if not other.pages)
    try:
        block = _Block(capacity, is_lazy=firm > _MOST_BYTES)
    except OSError as error:
        raise MemoryError(f"no memory for {needed:,} bytes") from error
    _blocks[capacity] = (*_blocks.pop(capacity, ()), block)
    return block


def _recycled(capacity: int, shape: Shape) -> np.ndarray:
    for block in _blocks.get(capacity, ()):
        if block.tickets:
            try:
                block.tickets.pop()
            except IndexError:  # Another thread was first.
                continue
            return block.lend(shape)
    return _new_block(capacity).lend(shape)


def allocator(shape: Shape) -> Callable[[Shape], np.ndarray]:
    """A function like `numpy.empty`, for this shape. A large array starts on a cache line."""
    size = prod(shape)
    step = 2 ** max(size.bit_length() - 4, 0)
    return np.empty if size < SMALLEST else partial(_recycled, -(-size // step) * step)
