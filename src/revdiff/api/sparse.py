"""Jacobians and Hessians as SciPy's sparse arrays."""

from __future__ import annotations

from collections.abc import Sequence
from copy import copy
from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np

from revdiff.api.runners import runner_of
from revdiff.calculus.colouring import colouring
from revdiff.calculus.compressed import compressed
from revdiff.calculus.derivatives import Mode
from revdiff.calculus.programs import Method, last_differentiated
from revdiff.calculus.sparsity import jacobian_pattern
from revdiff.chain.nodes import Chain, Node, reachable
from revdiff.chain.op import PARAMETER, Value
from revdiff.chain.scan import all_nodes
from revdiff.chain.shapes import describe, shape_of
from revdiff.errors import ShapeError
from revdiff.interpret.run import on_arrays

if TYPE_CHECKING:
    from revdiff.native.runtime.processor import Processor


class SparseRunner:
    """Its pattern rests on the arguments that are indices. For others, or another layout, it gives None."""

    def __init__(
        self,
        method: Method,
        chain: Chain,
        wrt: Sequence[int],
        mode: Mode | None,
        inputs: Sequence[Value],
        processor: Processor[Any] | None,
    ) -> None:
        skipped = int(method == "hessian")
        if skipped and chain.outputs[0].shape:
            raise ShapeError(f"a sparse Hessian is of one number, not of {describe(chain.outputs[0].shape)}")
        swept = cache(lambda masked: last_differentiated(chain, wrt, method, masked))
        self._inputs = dict(zip(swept(False).parameters, enumerate(inputs), strict=True))
        self._varied = {swept(False).parameters[position] for position in wrt}
        self._indices: dict[int, Value] = {}
        self._pattern = pattern = jacobian_pattern(
            swept(False), swept(False).outputs[skipped:], wrt, self._known
        )
        del self._inputs
        needs_reverse = any(node.op.needs_reverse for node in all_nodes(chain))
        colours = colouring(pattern, mode or ("reverse" if needs_reverse else None))
        self._entries, self.is_native = runner_of(
            lambda masked: compressed(swept(masked), skipped, wrt, pattern, colours, masked),
            inputs,
            processor,
        )

    def _known(self, node: Node, is_index: bool) -> Value:
        nodes = sorted(reachable([node]), key=lambda x: x.number)
        parameters = [x for x in nodes if x.op is PARAMETER]
        if parameters and not (is_index and self._varied.isdisjoint(parameters)):
            return None
        values = {}
        for parameter in parameters:
            position, x = self._inputs[parameter]
            self._indices[position], values[parameter] = (
                np.array(x),
                np.asarray(x, float) if shape_of(x) else float(x),
            )
        with on_arrays() as m:
            for each in nodes:
                if each not in values:
                    values[each] = m[each.op](*map(values.__getitem__, each.args), *each.settings)
        return values[node]

    def suits(self, inputs: Sequence[Value]) -> bool:
        return all(i < len(inputs) and np.array_equal(inputs[i], x) for i, x in self._indices.items())

    def __call__(self, *inputs: Value) -> Any:
        if not self.suits(inputs) or (entries := self._entries(*inputs)) is None:
            return None
        # Its user may rearrange a result, so each has indices of its own.
        matrix = copy(self._pattern)
        matrix.data, matrix.indices, matrix.indptr = entries, matrix.indices.copy(), matrix.indptr.copy()
        return matrix
