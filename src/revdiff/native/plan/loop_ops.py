"""The forms of `take`, `put`, `matmul`, `cumsum` and `solve` that plans have."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from revdiff.chain import ops
from revdiff.chain.op import ArrayOp
from revdiff.chain.ops.layout import last_setting
from revdiff.chain.shapes import Shape


class LoopOp(ArrayOp):
    def __init__(self, name: str, shape: Callable[..., Shape], settings: Sequence[str] = ()) -> None:
        super().__init__(name, shape, lambda *_: [], settings=settings)


GATHER = LoopOp("gather", lambda *shapes: ops.TAKE.shape(shapes, ()))
# Rows and their indices, in pairs of the same shapes. All are added into one table.
SCATTER_ADD = LoopOp("scatter_add", last_setting, ["shape"])
PRODUCT = LoopOp("product", lambda *shapes: ops.MATMUL.shape(shapes, ()))
# The op that it stands for is named by `kind`, and takes the same arguments.
RUNNING = LoopOp("running", lambda shape, *_: shape, ["axis", "kind"])


def _routine_shape(shape: Shape, *others: object) -> Shape:
    """An LU factorisation has two more rows: its swaps, as LAPACK writes them, and its signed diagonal."""
    return (*shape[:-2], shape[-2] + 2 * (others[-1] == "lu"), shape[-1])


ROUTINE = LoopOp("routine", _routine_shape, ["name"])  # See `factors.py`.
