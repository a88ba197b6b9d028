"""Memory for large results. The system hands out fresh pages more slowly than a loop can fill them, so a
bounded amount is kept and used again, once nothing else refers to it.

There is no lock here, for a fork or a Ctrl-C to leave held.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from itertools import count
from math import prod
from sys import getrefcount

import numpy as np

from revdiff.chain.shapes import Shape

SMALLEST = 8192  # Elements; the allocator's own free lists serve anything less.
_MOST_BYTES = 256 * 2**20
_MOST_BLOCKS = 64
_LINE, _PAGE = 8, 512  # In elements.

# By size, oldest first: each block, and where its array starts. Every view of a block, however it was
# made, holds a reference to it.
_blocks: dict[int, tuple[tuple[np.ndarray, int], ...]] = {}
_made = count()


def _new_block(capacity: int) -> tuple[np.ndarray, int]:
    # Arrays that start alike within a page would compete for the same few lines of the cache.
    block = np.empty(capacity + _PAGE)
    start = (next(_made) * 7 * _LINE - block.ctypes.data // 8) % _PAGE
    if block.nbytes <= _MOST_BYTES:
        kept = [(size, other) for size, entries in _blocks.copy().items() for other in entries]
        kept.sort(key=lambda pair: pair[0] == capacity)
        total = block.nbytes + sum(other[0].nbytes for _, other in kept)
        for position, (size, other) in enumerate(kept):
            if total <= _MOST_BYTES and len(kept) - position < _MOST_BLOCKS:
                break
            total -= other[0].nbytes
            if rest := _blocks.pop(size, ())[1:]:
                _blocks[size] = rest
        _blocks[capacity] = (*_blocks.pop(capacity, ()), (block, start))
    return block, start


def _unused_count() -> int:
    """What `getrefcount` gives for a free block, which may depend on the version of Python."""
    entry = (np.empty(0), 0)
    block, _ = entry
    return getrefcount(block)


def _free_block(capacity: int) -> tuple[np.ndarray, int]:
    for block, start in _blocks.get(capacity, ()):
        if getrefcount(block) == _UNUSED:  # Another thread that has it in hand raises the count too.
            return block, start
    return _new_block(capacity)


def _recycled(capacity: int, size: int, shape: Shape) -> np.ndarray:
    block, start = _free_block(capacity)
    array = block[start : start + size]
    return array if len(shape) == 1 else array.reshape(shape)


def allocator(shape: Shape) -> Callable[[Shape], np.ndarray]:
    """A function like `numpy.empty`, for this shape. A large array starts on a cache line."""
    size = prod(shape)
    step = 2 ** max(size.bit_length() - 4, 0)
    return np.empty if size < SMALLEST else partial(_recycled, -(-size // step) * step, size)


_UNUSED = _unused_count()
