"""Differentiates Python functions by recording their NumPy operations as they run."""

from revdiff.tracing import numpy_linalg, numpy_math, numpy_shapes, ufuncs

# Importing these fills the table of what NumPy calls mean.
__all__ = ["numpy_linalg", "numpy_math", "numpy_shapes", "ufuncs"]
