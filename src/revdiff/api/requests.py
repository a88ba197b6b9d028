"""What a compiled function is asked for, and whether that is one chain or a sweep at a time."""

from __future__ import annotations

from collections.abc import Sequence

from revdiff.calculus.batches import MOST_WRITTEN_OUT, can_batch
from revdiff.calculus.derivatives import Mode, cheaper_mode, size
from revdiff.calculus.programs import MATRICES, Method, Program, check_size, written_out
from revdiff.chain.nodes import Chain
from revdiff.chain.scan import all_nodes, has_equations

_SHORT_CHAIN = 300
_MOST_SWEPT_NODES = 30_000
_MOST_BATCHED_SCALARS = 150


class Request:
    """One method of a chain with one output, in the parameters at `wrt`."""

    def __init__(
        self, method: Method, chain: Chain, wrt: Sequence[int], is_bare: bool, mode: Mode | None
    ) -> None:
        check_size(chain, wrt, method)
        self.method, self.written, self.wrt, self.is_bare = method, chain, wrt, is_bare
        self.varied = [chain.parameters[position] for position in wrt]
        is_first = method in MATRICES and method != "hessian"
        if is_first and any(node.op.needs_reverse for node in all_nodes(chain)):
            mode = mode or "reverse"
        self.mode = mode or (cheaper_mode(chain.outputs, self.varied) if is_first else "forward")
        self.is_short = len(chain.nodes) < _SHORT_CHAIN and chain.is_scalar

    @property
    def is_piecemeal(self) -> bool:
        """Whether one sweep is compiled and run for each seed. That suits a chain of many scalars."""
        sweeps = size(self.varied if self.mode == "forward" else self.written.outputs) * (
            self.method in MATRICES
        )
        if self.method == "hessian" and self.mode == "reverse":
            sweeps *= size(self.varied)
        if self.written.is_scalar or has_equations(self.written):  # The sweeps share an equation's solve.
            return sweeps > 1 and sweeps * len(self.written.nodes) > _MOST_SWEPT_NODES
        scalars = sum(bool(node.args) and not node.shape for node in self.written.nodes)
        return sweeps > MOST_WRITTEN_OUT and (scalars > _MOST_BATCHED_SCALARS or not can_batch(self.written))

    def program(self, masked: bool) -> Program:
        chain, positions = written_out(self.written, self.wrt, self.method, self.mode, masked)
        return Program(chain, positions.answer(self.method, self.is_bare))
