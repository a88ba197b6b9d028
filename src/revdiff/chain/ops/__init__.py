"""The table of operations, a module for each family. Importing this package fills it."""

from revdiff.chain.ops import (
    arithmetic,
    exponential,
    layout,
    linear_algebra,
    logic,
    piecewise,
    reductions,
    special,
    trigonometric,
)

__all__ = [
    "arithmetic",
    "exponential",
    "layout",
    "linear_algebra",
    "logic",
    "piecewise",
    "reductions",
    "special",
    "trigonometric",
]
