"""Rewrites a chain without its composed operations, for back ends that know only the basic ones."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from typing import Any

from revdiff.chain.masks import filled
from revdiff.chain.nodes import Chain, Node, outputs_of
from revdiff.chain.op import Elementwise, Op, Value
from revdiff.chain.scan import Scan, ScanOp
from revdiff.chain.shapes import shape_of
from revdiff.transforms.scan_writer import ScanWriter, with_only_states
from revdiff.transforms.simplify import SimplifiedChain


class LoweredChain(SimplifiedChain):
    """Applies an operation by its definition unless it is `kept`, or by its expansion if `expanded`."""

    def __init__(self, kept: Collection[str] = (), expanded: Collection[str] = ()) -> None:
        super().__init__()
        self._kept, self._expanded = kept, expanded

    def apply(self, op: Op, arguments: Sequence[Value], settings: tuple[Any, ...]) -> Value:
        if isinstance(op, ScanOp):
            return self.lowered_scan(op, arguments, *settings)
        written = (
            op.expansion if op.name in self._expanded else None if op.name in self._kept else op.definition
        )
        if written is None or (
            isinstance(op, Elementwise) and op.definition and Node not in map(type, arguments)
        ):
            return super().apply(op, arguments, settings)
        shape = op.shape([shape_of(argument) for argument in arguments], settings)
        return filled(self, written(self, *arguments, *settings), shape)

    def nested(self) -> LoweredChain:
        """An empty chain of the same kind, for a body."""
        return type(self)(self._kept, self._expanded)

    def lowered_scan(self, op: ScanOp, args: Sequence[Value], scan: Scan) -> tuple[Value, ...]:
        writer = with_only_states(self, args, scan, self.nested())
        return tuple(self.finish_scan(op, writer)[: len(scan.fates)])

    def finish_scan(
        self, op: ScanOp, writer: ScanWriter, tidy: Callable[[Chain], Chain] | None = None
    ) -> list[Value]:
        args, scan = writer.finished(tidy)
        joint = super().apply(op, args, (scan,))
        return [self.result(joint, position, shape) for position, shape in enumerate(scan.shapes)]


def replayed(chain: Chain, new: Chain, outputs: slice = slice(None)) -> Chain:
    """The same computation, as the kind of chain that `new` is would write it."""
    return new.finish(outputs_of(chain, new, new.parameters_like(chain))[outputs])
