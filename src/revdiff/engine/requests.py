"""What a compiled function can be asked for, as chains that compute the answer."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal, TypeAlias

from revdiff.calculus.derivatives import (
    Mode,
    cheaper_mode,
    check_matrix,
    gradient_chain,
    jacobian,
    linearize,
    pullback,
    pushforward,
    results,
    size,
    with_same_parameters,
)
from revdiff.calculus.linearization import Linearization
from revdiff.chain.masks import is_nonzero
from revdiff.chain.nodes import Chain, Node, forward_pass, outputs_of
from revdiff.chain.ops.layout import stack
from revdiff.chain.smooth import smoothed
from revdiff.chain.structure import Structure

Kind: TypeAlias = Literal["value", "jacobian", "value_and_grad", "hessian", "jvp", "vjp", "hvp"]

# A Jacobian is one chain with every sweep written out while that stays small; else it is a sweep at a time.
_MOST_ARRAY_SWEEPS = 16
_SHORT_CHAIN = 300
_MOST_SWEPT_NODES = 30_000


class Request:
    """One kind of derivative of a chain with one output, in the parameters at `wrt`.

    `is_bare` says that a lone parameter's partial stands alone, and not in a tuple.
    """

    def __init__(
        self, kind: Kind, chain: Chain, wrt: Sequence[int], is_bare: bool, mode: Mode | None
    ) -> None:
        self.kind = kind
        self.written = chain
        self.wrt = wrt
        self.is_bare = is_bare
        self.varied = [chain.parameters[position] for position in wrt]
        self._mode = mode
        self._check_size()

    def _check_size(self) -> None:
        if self.kind in ("jacobian", "value_and_grad", "hessian"):
            rows = size(self.written.outputs) * (size(self.varied) if self.kind == "hessian" else 1)
            check_matrix(rows, size(self.varied))

    def _packed(self, items: Sequence[Structure]) -> Structure:
        return items[0] if self.is_bare else tuple(items)

    @property
    def structure(self) -> Structure:
        """Which outputs of `chain` the user gets, and how they nest."""
        count = len(self.wrt)

        def partials(first: int) -> Structure:
            return self._packed(range(first, first + count))

        match self.kind:
            case "value":
                return 0
            case "jacobian":
                return partials(1)
            case "value_and_grad" | "vjp":
                return 0, partials(1)
            case "jvp":
                return 0, 1
            case "hvp":
                return partials(count + 2)
            case "hessian":
                return self._packed([partials(1 + count * (row + 2)) for row in range(count)])

    def subject(self, careful: bool) -> Chain:
        """The chain that is differentiated last. Second derivatives are first ones of the gradient."""
        return (
            gradient_chain(smoothed(self.written), self.wrt, careful)
            if self.kind in ("hessian", "hvp")
            else self.written
        )

    @property
    def mode(self) -> Mode:
        if self.kind not in ("jacobian", "value_and_grad", "hessian"):
            return "reverse" if self.kind == "vjp" else "forward"
        if self.kind == "hessian":
            return self._mode or "forward"
        cheaper = cheaper_mode(self.written.outputs, self.varied)
        return self._mode or cheaper

    @property
    def is_short(self) -> bool:
        return len(self.written.nodes) < _SHORT_CHAIN and self.written.is_scalar

    @property
    def is_piecemeal(self) -> bool:
        """Whether the Jacobian takes so many sweeps that `chain` is just one, to be run for each."""
        if self.kind not in ("jacobian", "value_and_grad", "hessian"):
            return False
        sweeps = size(self.varied if self.mode == "forward" else self.written.outputs)
        if self.kind == "hessian" and self.mode == "reverse":
            sweeps *= size(self.varied)
        if self.written.is_scalar:
            return sweeps > 1 and sweeps * len(self.written.nodes) > _MOST_SWEPT_NODES
        return sweeps > _MOST_ARRAY_SWEEPS

    def chain(self, careful: bool) -> Chain:
        """What `whole_chain` is, unless the Jacobian is piecemeal: then it is one sweep, from given seeds."""
        return (
            self._product(self.subject(careful), careful) if self.is_piecemeal else self.whole_chain(careful)
        )

    def whole_chain(self, careful: bool) -> Chain:
        """Its outputs are those of the subject, then their derivatives. Vectors follow its parameters."""
        subject = self.subject(careful)
        if self.kind == "value":
            return subject
        if self.kind in ("jvp", "vjp", "hvp"):
            return self._product(subject, careful)
        if self.mode == "forward" and any(_is_vector(node) for node in self.varied):
            return _jacobian_by_elements(subject, self.wrt, careful)
        return gradient_chain(subject, self.wrt, careful, self.mode)

    def _product(self, subject: Chain, careful: bool) -> Chain:
        m, inputs = with_same_parameters(subject)
        nodes, sweep = (subject.outputs, pullback)
        if self.mode == "forward":
            nodes, sweep = [subject.parameters[position] for position in self.wrt], pushforward
        vectors = [m.add_parameter(node.shape, "vector") for node in nodes]
        # A row of the identity is live only at its 1; a user's own vector is live everywhere.
        lives = [is_nonzero(m, vector) if careful and self.is_piecemeal else True for vector in vectors]
        at = linearize(subject, m, inputs, self.wrt, careful)
        seeds = [(node, flow, ()) for node, flow in zip(nodes, zip(vectors, lives, strict=True), strict=True)]
        return m.finish([*results(at), *sweep(at, seeds)])


def _is_vector(node: Node) -> bool:
    return len(node.shape) == 1 and node.shape[0] > 0


def _jacobian_by_elements(chain: Chain, wrt: Sequence[int], careful: bool) -> Chain:
    """Forward mode with each element of a short vector as a scalar of its own, so that the sweep for
    `w[0]` does no work on what uses only `w[1]`.
    """
    split, inputs = with_same_parameters(chain)
    groups: list[list[Node]] = []
    for position in wrt:
        whole = inputs[position]
        groups.append(
            [split.index(whole, (i,)) for i in range(whole.shape[0])] if _is_vector(whole) else [whole]
        )
        if _is_vector(whole):
            inputs[position] = stack(split, groups[-1])
    elements = [element for group in groups for element in group]
    count = len(chain.outputs)
    split.finish([*outputs_of(chain, split, inputs), *elements])
    del split.outputs[count:]

    m, inputs = with_same_parameters(split)
    at = Linearization(split, m, forward_pass(split, m, inputs), elements, careful)
    blocks = []
    for row in jacobian(at, "forward"):
        columns = iter(row)
        for position, group in zip(wrt, groups, strict=True):
            parts = [next(columns) for _ in group]
            blocks.append(stack(m, parts, axis=-1) if _is_vector(inputs[position]) else parts[0])
    return m.finish([*results(at), *blocks])
