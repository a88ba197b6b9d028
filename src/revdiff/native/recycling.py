"""Memory for large results. The system hands out fresh pages more slowly than a loop can fill them, so a
bounded amount is kept and used again, once nothing else refers to it.
"""

from __future__ import annotations

import sys
from collections import deque
from contextlib import suppress
from math import prod

import numpy as np

from revdiff.chain.shapes import Shape

SMALLEST = 16_384  # Elements; the allocator's own free lists serve anything less.
_MOST_BYTES = 256 * 2**20
_LINE = 64

# Each block, with where its first whole cache line starts. There is no lock for a fork or Ctrl-C to strand.
_blocks: deque[tuple[np.ndarray, int]] = deque(maxlen=64)


def _references(entry: tuple[np.ndarray, int]) -> int:
    """Every view of a block, however it was made, holds a reference to the block."""
    return sys.getrefcount(entry[0])


_UNUSED = _references((np.empty(0), 0))


def recycled(shape: Shape) -> np.ndarray:
    """Like `numpy.empty`, and aligned to a cache line."""
    size = prod(shape) + _LINE // 8
    for entry in tuple(_blocks):
        if size <= len(entry[0]) <= size + size // 8 and _references(entry) == _UNUSED:
            array = np.ndarray(shape, np.float64, *entry)
            if _references(entry) == _UNUSED + 1:  # Else another thread has just taken it too.
                return array
    block = np.empty(size)
    entry = (block, -block.ctypes.data % _LINE)
    if block.nbytes <= _MOST_BYTES:
        _blocks.append(entry)
        while sum(kept.nbytes for kept, _ in tuple(_blocks)) > _MOST_BYTES:
            with suppress(IndexError):
                _blocks.popleft()
    return np.ndarray(shape, np.float64, *entry)
