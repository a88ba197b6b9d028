"""Products with a constant sparse matrix, as indexed reads and additions."""

from __future__ import annotations

import sys
from typing import Any

import numpy as np

from revdiff.chain.op import Value
from revdiff.chain.shapes import describe, shape_of
from revdiff.errors import ShapeError
from revdiff.interpret.values import as_value
from revdiff.tracing.recorder import TRACED


def is_sparse(x: Any) -> bool:
    return "scipy.sparse" in sys.modules and bool(sys.modules["scipy.sparse"].issparse(x))


def sparse_product(matrix: Any, x: Value) -> Value:
    if matrix.ndim != 2 or len(shape_of(x)) not in (1, 2) or x.shape[0] != matrix.shape[1]:
        raise ShapeError(
            f"a sparse matrix of {describe(matrix.shape)} and {describe(shape_of(x))} have no product"
        )
    entries = matrix.tocoo()
    weights = as_value(entries.data, "the sparse matrix").reshape(-1, *(1,) * len(x.shape[1:]))
    terms = TRACED.mul(weights, TRACED.take(x, entries.col.astype(np.float64)))
    return TRACED.put(terms, entries.row.astype(np.float64), (matrix.shape[0], *x.shape[1:]))
