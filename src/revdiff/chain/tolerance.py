"""How near to right a root, an integral or a solution must be, as a part of its size."""

from __future__ import annotations

from numbers import Real
from typing import Any

from revdiff.errors import ArgumentError

DEFAULT_TOLERANCE = 1e-8


def checked_tolerance(tolerance: Any) -> float:
    """None stands for the default."""
    if tolerance is None:
        return DEFAULT_TOLERANCE
    if not (issubclass(type(tolerance), Real) and 1e-13 <= tolerance <= 0.01):
        raise ArgumentError(f"a tolerance is a number from 1e-13 to 0.01, not {tolerance!r}")
    return float(tolerance)
