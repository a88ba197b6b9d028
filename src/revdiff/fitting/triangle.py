"""The triangular factor R of a tall matrix A = Q R, from A's rows a block at a time.

Each block is given transposed, with a row for each column of A, whose last column is the residuals.
"""

from __future__ import annotations

import math
from collections.abc import Iterable

import numpy as np

from revdiff.data.rows import Array

_CACHED_NUMBERS = 8000  # Also few enough that BLAS starts no threads.
# Products square the condition number, so this one leaves the covariance ten digits.
_WORST_CONDITION = 1e3


def upper_factor(matrices: Array) -> Array:
    """Of one matrix, or of each in a stack."""
    return np.asarray(np.linalg.qr(matrices, mode="r"))


def _factor(columns: Array) -> Array:
    count, length = columns.shape
    step = max(4 * count, _CACHED_NUMBERS // count)
    if length > step:
        return by_reflections(columns[:, start : start + step] for start in range(0, length, step))
    padded = columns if length >= count else np.hstack([columns, np.zeros((count, count))])
    return upper_factor(padded.T)


def by_reflections(blocks: Iterable[Array]) -> Array:
    """Householder's QR, which loses no digits. The blocks' factors, stacked, have the same factor as A."""
    factors = list(map(_factor, blocks))
    return _factor(np.hstack([factor.T for factor in factors])) if factors[1:] else factors[0]


def by_products(blocks: Iterable[Array]) -> Array | None:
    """Cholesky's factor of A'A, which takes a quarter of the time. None if it would lose too many digits."""
    products = np.sum([block @ block.T for block in blocks], axis=0)
    lengths = np.sqrt(np.diag(products))
    if not ((lengths > 1e-140) & (lengths < 1e140)).all():
        return None
    if np.linalg.cond((products / np.outer(lengths, lengths))[:-1, :-1]) > _WORST_CONDITION**2:
        return None
    factor: Array = np.zeros_like(products)
    factor[:-1, :-1] = np.linalg.cholesky(products[:-1, :-1], upper=True)
    factor[:-1, -1] = explained = np.linalg.solve(factor[:-1, :-1].T, products[:-1, -1])
    factor[-1, -1] = math.sqrt(max(0.0, products[-1, -1] - explained @ explained))
    return factor
