"""Which entries of a Jacobian can be other than 0, at any point.

Each node gets a *pattern*: a sparse matrix with a row for each of its elements, which marks the varied
numbers that the element may move with.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import reduce
from itertools import accumulate
from math import prod
from operator import add
from typing import Any, TypeAlias

import numpy as np
from scipy import sparse

from revdiff.chain import ops
from revdiff.chain.equation import problem_of
from revdiff.chain.nodes import Chain, Node, reachable
from revdiff.chain.op import PARAMETER, RESULT, Assembly, Elementwise, JointOp, Value, View
from revdiff.chain.ops.layout import integers
from revdiff.chain.ops.linear_algebra import as_matrices
from revdiff.chain.scan import Scan, scan_of
from revdiff.chain.shapes import Axes, Shape, as_slices, numbering, with_unit_axes
from revdiff.errors import LimitError

MOST_ENTRIES = 100_000_000
_MOST_STEPPED_NODES = 50_000
_ON_STACKS = ("solve", "solve_triangular", "cholesky", "log_abs_det")

Pattern: TypeAlias = Any  # None if the node does not move at all.
# A node's value, if the pattern may rest on it; else None. Arguments count only for indices.
Known: TypeAlias = Callable[[Node, bool], Value]


def _check(entries: Any) -> None:
    if entries > MOST_ENTRIES:
        raise LimitError(f"this derivative is not sparse: it may have over {MOST_ENTRIES:,} entries")


def _picked(pattern: Pattern, places: Any) -> Pattern:
    """Each element moves as the one at its place does."""
    places = np.ravel(places)
    _check((pattern.indptr[places + 1] - pattern.indptr[places]).sum(dtype=np.int64))
    return pattern[places]


def _pooled(pattern: Pattern, places: Any, size: int) -> Pattern:
    """Each of `size` elements moves as all those do that have it as their place."""
    entries = pattern.tocoo()
    return sparse.csr_array(
        (entries.data, (np.ravel(places)[entries.row], entries.col)), (size, pattern.shape[1])
    )


def _spread(pattern: Pattern, before: Shape, after: Shape) -> Pattern:
    is_same = prod(before) == prod(after)
    return pattern if is_same else _picked(pattern, np.broadcast_to(numbering(before), after))


def _mixed(pattern: Pattern, shape: Shape, axes: Axes) -> tuple[Pattern, Shape]:
    """Pooled along some axes, and the shape in which those have length 1."""
    kept = with_unit_axes(shape, axes)
    return _pooled(pattern, np.broadcast_to(numbering(kept), shape), prod(kept)), kept


def _all_to_all(pattern: Pattern, before: Shape, after: Shape, stacked: int = 0) -> Pattern:
    """Within each item of a stack, which has this many axes."""
    pooled, _ = _mixed(pattern, before, tuple(range(stacked, len(before))))
    return _spread(pooled, before[:stacked] + (1,) * len(after[stacked:]), after)


def _through_product(node: Node, position: int, pattern: Pattern, known: Known) -> Pattern:
    left, right = shapes = as_matrices(node.args[0].shape, node.args[1].shape)
    if len(left) == 2 and (factor := known(node.args[1 - position], False)) is not None:
        links = sparse.csr_array(np.reshape(factor, shapes[1 - position]) != 0)
        others = sparse.eye_array(right[1] if position else left[0], dtype=bool)
        _check(links.nnz * others.shape[0])
        return sparse.kron(*((links, others) if position else (others, links.T)), format="csr") @ pattern
    pooled, kept = _mixed(pattern, shapes[position], (len(left) - 1 - position,))
    return _spread(pooled, kept, (*left[:-1], right[-1]))


def _through(node: Node, position: int, pattern: Pattern, known: Known) -> Pattern:
    """What the node has from one argument."""
    op, before, after = node.op, node.args[position].shape, node.shape
    if isinstance(op, Elementwise) or op in (ops.BROADCAST, ops.RESHAPE):
        return _spread(pattern, before, after)
    if isinstance(op, View):
        assert callable(op.numpy)
        return _picked(pattern, op.numpy(np, numbering(before), *node.settings))
    if op.name in ("take", "put") and (indices := known(node.args[1], True)) is not None:
        table = numbering(before if op is ops.TAKE else after)
        places = table[integers(np, indices, len(table))]
        return _picked(pattern, places) if op is ops.TAKE else _pooled(pattern, places, prod(after))
    if op.name in ("matmul", "masked_matmul"):
        return _through_product(node, position, pattern, known)
    if list(op.settings) == ["axes"]:
        pooled, kept = _mixed(pattern, before, node.setting("axes"))
        return _spread(pooled, kept, after) if before == after else pooled
    if list(op.settings) == ["axis"]:
        length, inner = before[axis := node.setting("axis")], prod(before[axis + 1 :])
        _check(prod(before) * length // 2)
        earlier = sparse.kron(
            sparse.csr_array(np.tri(length, dtype=bool)), sparse.eye_array(inner, dtype=bool)
        )
        return sparse.kron(sparse.eye_array(prod(before[:axis]), dtype=bool), earlier, format="csr") @ pattern
    stacked = (
        len(node.args[0].shape) - 2 if op.name in _ON_STACKS else len(after) * (op.name == "cross_entropy")
    )
    return _all_to_all(pattern, before, after, stacked)


def _either(patterns: Sequence[Pattern]) -> Pattern:
    moving = [x for x in patterns if x is not None]
    return reduce(add, moving) if moving else None


def _assembled(node: Node, patterns: Sequence[Pattern]) -> Pattern:
    numbers = numbering(node.shape)
    blocks = [(x, key) for x, key in zip(patterns, node.setting("keys"), strict=True) if x is not None]
    places = np.concatenate([np.ravel(numbers[as_slices(key)]) for _, key in blocks])
    return _pooled(sparse.vstack([x for x, _ in blocks], "csr"), places, numbers.size)


def _stacked(patterns: Sequence[Pattern], sizes: Sequence[int], width: int) -> Pattern:
    blocks = [
        sparse.csr_array((n, width), dtype=bool) if x is None else x
        for x, n in zip(patterns, sizes, strict=True)
    ]
    return sparse.vstack(blocks, "csr") if blocks else sparse.csr_array((0, width), dtype=bool)


def _step_by_step(scan: Scan, args: Sequence[Pattern], width: int) -> list[Pattern]:
    body, inputs, steps = scan.body.chain, list(args), list[list[Pattern]]()
    for step in range(scan.length or 0)[:: -1 if scan.is_reversed else 1]:
        for place, (role, node) in enumerate(zip(scan.roles, body.parameters, strict=True)):
            if role == "row" and args[place] is not None:
                inputs[place] = args[place][step * prod(node.shape) : (step + 1) * prod(node.shape)]
        steps.append(_patterns(body, body.outputs, inputs, width, lambda node, _: _constant(node)))
        for fate, pattern in zip(scan.fates, steps[-1], strict=True):
            if isinstance(fate, int):
                inputs[fate] = pattern
    columns = zip(*steps[:: -1 if scan.is_reversed else 1], strict=True)
    return [
        inputs[fate]
        if isinstance(fate, int)
        else _either(column)
        if fate == "total"
        else _stacked(column, [prod(node.shape)] * len(steps), width)
        for fate, column, node in zip(scan.fates, columns, body.outputs, strict=True)
    ]


def _constant(node: Node) -> Value:
    return node.settings[0] if not node.args and node.op is not PARAMETER else None


def _joint(node: Node, op: JointOp, args: Sequence[Pattern], width: int) -> list[Pattern]:
    scan, shapes = scan_of(node), [arg.shape for arg in node.args]
    if (
        scan
        and not scan.is_while
        and 0 < (scan.length or 0) * len(scan.body.chain.nodes) <= _MOST_STEPPED_NODES
    ):
        return _step_by_step(scan, args, width)
    problem = problem_of(node)
    stacked = problem.have_points(shapes) if problem else [False] * len(args)
    return [
        _either(
            [
                _all_to_all(x, shape, result, int(n))
                for x, shape, n in zip(args, shapes, stacked, strict=True)
                if x is not None
            ]
        )
        for result in op.shapes(shapes, node.settings)
    ]


def _patterns(
    chain: Chain, wanted: Sequence[Node], inputs: Sequence[Pattern], width: int, known: Known
) -> list[Pattern]:
    needed = reachable(wanted, lambda node: [x for i, x in enumerate(node.args) if node.op.has_slope(i)])
    nodes = [node for node in chain.nodes if node in needed and node.args]
    found, last = (
        dict(zip(chain.parameters, inputs, strict=True)),
        {x: node for node in nodes for x in node.args},
    )
    last.update((node, node) for node in wanted)
    for node in nodes:
        args: list[Pattern] = [
            found.get(x) if node.op.has_slope(i) else None for i, x in enumerate(node.args)
        ]
        if all(x is None for x in args):
            continue
        if node.op is RESULT:
            found[node] = args[0][node.setting("position")]
        elif isinstance(node.op, JointOp):
            found[node] = _joint(node, node.op, args, width)
        elif isinstance(node.op, Assembly):
            found[node] = _assembled(node, args)
        else:
            found[node] = _either([_through(node, i, x, known) for i, x in enumerate(args) if x is not None])
        for arg in node.args:
            if last[arg] is node:
                found.pop(arg, None)
    return list(map(found.get, wanted))


def jacobian_pattern(chain: Chain, outputs: Sequence[Node], wrt: Sequence[int], known: Known) -> Pattern:
    """Over the flattened outputs and parameters, with its entries in order."""
    sizes, inputs = [prod(chain.parameters[i].shape) for i in wrt], [None] * len(chain.parameters)
    for position, size, start in zip(wrt, sizes, accumulate(sizes, initial=0), strict=False):
        inputs[position] = sparse.eye_array(size, sum(sizes), k=start, dtype=bool, format="csr")
    patterns = _patterns(chain, outputs, inputs, sum(sizes), known)
    pattern = _stacked(patterns, [prod(node.shape) for node in outputs], sum(sizes))
    pattern.sum_duplicates()
    pattern.eliminate_zeros()
    if max(pattern.shape) < 2**31:
        pattern.indices, pattern.indptr = (x.astype(np.int32) for x in (pattern.indices, pattern.indptr))
    return pattern
