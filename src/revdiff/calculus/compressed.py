"""The program for a sparse Jacobian: a sweep for each colour, from which its entries are picked."""

from __future__ import annotations

from collections.abc import Sequence
from math import nan, prod

import numpy as np

from revdiff.calculus.batches import by_node, swept_by_number
from revdiff.calculus.colouring import Colouring
from revdiff.calculus.derivatives import Mode, with_same_parameters, with_vectors
from revdiff.calculus.programs import Program
from revdiff.calculus.sparsity import Pattern
from revdiff.chain.nodes import Chain, outputs_of
from revdiff.chain.op import Value
from revdiff.chain.ops.layout import concat
from revdiff.chain.steps import reshaped
from revdiff.transforms.lower import replayed
from revdiff.transforms.merge import merged

_FEW_COLOURS = 16  # So many go in one batch, at any size.


def end_to_end(m: Chain, arrays: Sequence[Value]) -> Value:
    flat = [reshaped(m, x, (prod(x.shape),)) for x in map(m.node_for, arrays)]
    return concat(m, *flat) if flat[1:] else flat[0]


def compressed(
    chain: Chain, skipped: int, wrt: Sequence[int], pattern: Pattern, colours: Colouring, masked: bool
) -> Program:
    """It gives the Jacobian's entries in the pattern's order. The first few outputs may be `skipped`."""
    m, inputs = with_same_parameters(chain)
    values, chain = outputs_of(chain, m, inputs), replayed(chain, Chain(), slice(skipped, None))
    rows, columns = np.repeat(np.arange(pattern.shape[0]), np.diff(pattern.indptr)), pattern.indices
    places, stacks, filled = np.zeros(pattern.nnz), list[Value](), 0
    varied, is_reverse = [chain.parameters[position] for position in wrt], colours.rows[rows] >= 0
    directions: list[tuple[Mode, np.ndarray]] = [("forward", ~is_reverse), ("reverse", is_reverse)]
    for mode, is_here in directions:
        if not is_here.any():
            continue
        if mode == "forward":
            seeds, found = by_node(colours.columns, varied), chain.outputs
            sweeps, elements = colours.columns[columns[is_here]], rows[is_here]
        else:
            seeds, found = by_node(colours.rows, chain.outputs), varied
            sweeps, elements = colours.rows[rows[is_here]], columns[is_here]
            if masked:  # A row that is NaN would spoil the others of its colour.
                seeds = [
                    m.select(m.is_nan(x), -1.0, seed) for x, seed in zip(values[skipped:], seeds, strict=True)
                ]
        sweep, _, parts = with_vectors(chain, wrt, mode, masked, is_unit=True)
        swept = swept_by_number(
            m, merged(sweep.finish(parts)), inputs, seeds, int(sweeps.max()) + 1, _FEW_COLOURS
        )
        sizes = np.array([prod(node.shape) for node in found])
        starts, offsets = np.cumsum(sizes) - sizes, np.cumsum([filled, *(prod(x.shape) for x in swept)])
        which = np.searchsorted(starts, elements, "right") - 1 if found[1:] else 0
        places[is_here] = offsets[which] + sweeps * sizes[which] + elements - starts[which]
        stacks, filled = stacks + swept, offsets[-1]
    entries = m.take(end_to_end(m, stacks), places) if stacks else m.constant(places)
    if masked and is_reverse.any():
        entries = m.select(
            m.is_nan(m.take(end_to_end(m, values[skipped:]), rows.astype(float))), nan, entries
        )
    return Program(merged(m.finish([entries, *values])), 0)
