"""Private copies of users' arrays, so that changing one after it was used changes no gradient."""

from __future__ import annotations

from collections.abc import Hashable
from weakref import WeakValueDictionary

import numpy as np

# From this size on, an array that is used again and again is copied only once.
_SHARED_FROM = 2048
_shared: WeakValueDictionary[Hashable, np.ndarray] = WeakValueDictionary()


def same_bits(a: np.ndarray, b: np.ndarray) -> bool:
    if a.shape != b.shape:
        return False
    if a.size < _SHARED_FROM:
        return a.tobytes() == b.tobytes()
    return np.array_equal(a.view(np.int64), b.view(np.int64))


def snapshot(array: np.ndarray) -> np.ndarray:
    """A copy that nothing writes to."""
    if array.size < _SHARED_FROM or array.dtype != np.float64:
        return array.copy("K")
    place = array.ctypes.data, array.shape, array.strides
    copy = _shared.get(place)
    if copy is None or not same_bits(copy, array):
        copy = _shared[place] = array.copy("K")
    return copy
