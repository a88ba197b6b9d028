"""Turns records into a chain, which the rest of revdiff can differentiate and compile."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from revdiff.calculus.derivatives import linearize
from revdiff.calculus.linearization import Linearization
from revdiff.calculus.sides import two_sided
from revdiff.chain.algebra import FLOATS, Algebra
from revdiff.chain.body import Body
from revdiff.chain.masks import is_nonzero
from revdiff.chain.nodes import Chain, Node
from revdiff.chain.op import CONSTANT, OPS, PARAMETER, Value
from revdiff.chain.shapes import shape_of
from revdiff.tracing.kernels import KERNELS
from revdiff.tracing.recorder import TRACED
from revdiff.tracing.records import Length, Record, ancestors, operation
from revdiff.transforms.lower import LoweredChain, replayed
from revdiff.transforms.smooth import MAGNITUDES


class RecordedChain(Chain):
    """The records from `inputs` to `outputs`. The inputs are its first parameters; its `captures`
    follow them: any other leaves, and the records that it uses from before `since`.
    """

    def __init__(
        self,
        inputs: Sequence[Record],
        outputs: Sequence[Value],
        since: float = -math.inf,
        as_written: bool = False,
    ) -> None:
        super().__init__()
        self.node_of: dict[Record, Node] = {record: self.add_parameter(record.shape) for record in inputs}
        for record in ancestors(outputs, since, as_written):
            if record in self.node_of:
                continue
            op, args, settings = operation(record, as_written)
            if op is PARAMETER or record.number < since:
                self.node_of[record] = self.add_parameter(record.shape)
            else:
                nodes = [self._node(arg) for arg in args]
                self.node_of[record] = self.append(op, nodes, settings, record.shape)
        self.outputs = [self._node(output) for output in outputs]
        self._input_count = len(inputs)
        self.captures = [record for record, node in self.node_of.items() if node.op is PARAMETER][
            len(inputs) :
        ]

    def _node(self, arg: Value) -> Node:
        return self.node_of[arg] if isinstance(arg, Record) else self.node_for(arg)

    def linearization(self, is_traced: bool, masked: bool = True) -> Linearization:
        """At the recorded values. If `is_traced`, the derivatives that come of it are traced too."""
        values = [node.setting("value") if node.op is CONSTANT else None for node in self.nodes]
        for record, node in self.node_of.items():
            stays_traced = is_traced and record.trace.is_open
            values[node.number] = record.trace.handle(record) if stays_traced else record.value
        if is_traced and masked and self._may_be_at_kink() and (smooth := two_sided(self)) is not self:
            inputs = [values[node.number] for node in self.parameters]
            return linearize(smooth, TRACED, inputs, range(self._input_count), masked)
        m: Algebra = TRACED if is_traced else FLOATS if self.is_scalar else KERNELS
        return Linearization(self, m, values, self.parameters[: self._input_count], masked)

    def _may_be_at_kink(self) -> bool:
        return any(
            record.op.has_body
            or (record.op in MAGNITUDES and (record.value is None or not np.all(record.value)))
            for record in self.node_of
        )


def comparable(chain: Chain) -> Body:
    """Equal for two traces that compute alike, though each makes a user's own operations anew."""
    return Body(replayed(chain, LoweredChain(OPS)))


class PortableChain(RecordedChain):
    """With constants in the forms that every back end takes."""

    def _node(self, arg: Value) -> Node:
        if isinstance(arg, Length):
            node: Node = self.length(int(arg))
        elif shape_of(arg) and getattr(arg, "dtype", None) == bool:  # noqa: E721
            node = is_nonzero(self, arg.astype(float))
        else:
            node = super()._node(arg)
        return node
