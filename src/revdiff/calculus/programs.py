"""The one builder of derivatives: each that a user can ask for, on numbers or as a chain to compile."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import compress, islice
from typing import Any, Literal, NamedTuple, TypeAlias

from revdiff.calculus.batches import MOST_WRITTEN_OUT, batched_jacobian, can_batch
from revdiff.calculus.derivatives import (
    Mode,
    check_matrix,
    gradient_chain,
    results,
    size,
    with_same_parameters,
    with_vectors,
)
from revdiff.calculus.linearization import Linearization
from revdiff.calculus.sides import two_sided
from revdiff.chain.nodes import Chain, Node, forward_pass, outputs_of
from revdiff.chain.op import Value
from revdiff.chain.ops.layout import stack
from revdiff.chain.shapes import Shape
from revdiff.chain.structure import Structure
from revdiff.transforms.hoist import hoisted
from revdiff.transforms.merge import merged

Method: TypeAlias = Literal["value", "jacobian", "value_and_grad", "hessian", "jvp", "vjp", "hvp"]
MATRICES, SECOND_ORDER = ("jacobian", "value_and_grad", "hessian"), ("hessian", "hvp")


class Results(NamedTuple):
    """`partials` has an item for each varied parameter, and `hessian` a row of them for each.

    `product` is a Jacobian's or Hessian's with a vector. An item is a value, or an output's position.
    """

    value: Any
    partials: Sequence[Any] = ()
    hessian: Sequence[Sequence[Any]] = ()
    product: Sequence[Any] = ()

    def answer(self, method: Method, is_bare: bool) -> Any:
        """What the method gives. If it `is_bare`, the one varied parameter's item stands alone."""

        def packed(items: Sequence[Any]) -> Any:
            return items[0] if is_bare else tuple(items)

        match method:
            case "value":
                return self.value
            case "jacobian":
                return packed(self.partials)
            case "value_and_grad":
                return self.value, packed(self.partials)
            case "hessian":
                return packed(list(map(packed, self.hessian)))
            case "jvp":
                return self.value, self.product[0]
        return packed(self.product) if method == "hvp" else (self.value, packed(self.product))


class Program(NamedTuple):
    """A chain, and how its outputs nest when they are handed back."""

    chain: Chain
    structure: Structure


def check_size(chain: Chain, wrt: Sequence[int], method: Method) -> None:
    if method in MATRICES:
        columns = size([chain.parameters[position] for position in wrt])
        check_matrix(size(chain.outputs) * (columns if method == "hessian" else 1), columns)


def last_differentiated(chain: Chain, wrt: Sequence[int], method: Method, masked: bool) -> Chain:
    """Second derivatives are first ones of the gradient."""
    chain = hoisted(chain)
    return gradient_chain(two_sided(chain, wrt), wrt, masked) if method in SECOND_ORDER else chain


def named(outputs: Sequence[Any], rows: Sequence[Sequence[Any]]) -> Results:
    """From the outputs of the chain that was differentiated last, and the partials of each."""
    return Results(outputs[0], outputs[1:], rows[1:]) if outputs[1:] else Results(outputs[0], rows[0])


def hessian_matrix(blocks: Sequence[Sequence[Value]], shape: Shape, sizes: Sequence[int]) -> Value:
    """After the value's `shape`, with rows and columns over the flattened parameters of these sizes."""
    import numpy as np

    rows = [
        [np.reshape(blocks[i][j], (*shape, m, n)) for j, n in enumerate(sizes)] for i, m in enumerate(sizes)
    ]
    return np.block(rows) if rows else np.empty((*shape, 0, 0))


def written_out(
    chain: Chain, wrt: Sequence[int], method: Method, mode: Mode | None, masked: bool
) -> tuple[Chain, Results]:
    """A chain whose outputs are the results in their order. A product's vector follows its parameters."""
    chain = last_differentiated(chain, wrt, method, masked)
    if method == "value":
        return chain, Results(0)
    if method in MATRICES:
        m, outputs, rows = _jacobian(chain, wrt, mode, masked)
        found = named(outputs, rows)
    else:
        m, outputs, parts = with_vectors(
            chain, wrt, "reverse" if method == "vjp" else "forward", masked, False
        )
        found = Results(outputs[0], outputs[1:], (), parts[method == "hvp" :])
    flat: list[Value] = []

    def placed(item: Any) -> Any:
        if isinstance(item, list | tuple):
            return tuple(map(placed, item))
        flat.append(item)
        return len(flat) - 1

    positions = Results(*placed(found))
    return merged(m.finish(flat)), positions


def one_sweep(chain: Chain, wrt: Sequence[int], mode: Mode, masked: bool) -> Program:
    """It gives the chain's outputs, and their derivatives along a row of the identity, which it takes."""
    m, outputs, parts = with_vectors(chain, wrt, mode, masked, is_unit=True)
    positions = tuple(range(len(outputs) + len(parts)))
    return Program(
        merged(m.finish([*outputs, *parts])), (positions[: len(outputs)], positions[len(outputs) :])
    )


def _is_vector(node: Node) -> bool:
    return len(node.shape) == 1 and node.shape[0] > 0


def _jacobian(
    chain: Chain, wrt: Sequence[int], mode: Mode | None, masked: bool
) -> tuple[Chain, list[Value], list[list[Value]]]:
    """Forward mode takes each element of a vector as a scalar of its own, so that the sweep for `w[0]` does
    no work on what uses only `w[1]`.
    """
    groups = [[chain.parameters[position]] for position in wrt]
    is_few = size([whole for (whole,) in groups]) <= MOST_WRITTEN_OUT or not can_batch(chain)
    is_split = [is_few and mode == "forward" and _is_vector(whole) for (whole,) in groups]
    if any(is_split):
        split, inputs = with_same_parameters(chain)
        groups = [[inputs[position]] for position in wrt]
        for position, group in compress(zip(wrt, groups, strict=True), is_split):
            group[:] = [split.index(group[0], (i,)) for i in range(group[0].shape[0])]
            inputs[position] = stack(split, group)
        count = len(chain.outputs)
        chain = split.finish([*outputs_of(chain, split, inputs), *(x for group in groups for x in group)])
        del chain.outputs[count:]
    m, inputs = with_same_parameters(chain)
    at = Linearization(
        chain, m, forward_pass(chain, m, inputs), [x for group in groups for x in group], masked
    )
    rows = [
        [
            stack(m, list(islice(row, len(g))), -1) if s else next(row)
            for g, s in zip(groups, is_split, strict=True)
        ]
        for row in map(iter, batched_jacobian(at, mode))
    ]
    return m, results(at), rows
