"""Differentiates Python functions by recording their NumPy operations as they run."""

from revdiff.tracing.numpy import linalg, math, shapes, ufuncs

# Importing these fills the table of what NumPy calls mean.
__all__ = ["linalg", "math", "shapes", "ufuncs"]
