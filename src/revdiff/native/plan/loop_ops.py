"""The forms of `take`, `put`, `matmul` and `cumsum` that loops compute. Only a lowered chain has them."""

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
