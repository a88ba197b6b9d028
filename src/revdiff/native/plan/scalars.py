"""Writes a scan on small arrays as one on their elements, so that a step can stay in registers."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import islice
from math import prod

from revdiff.chain import ops
from revdiff.chain.masks import filled
from revdiff.chain.nodes import Chain
from revdiff.chain.op import Assembly, Leaf, Value, View
from revdiff.chain.ops.factorisations import FACTORISING
from revdiff.chain.scan import Scan, scan_of
from revdiff.chain.shapes import Key, Shape, element_keys
from revdiff.transforms.scan_writer import results_of
from revdiff.transforms.unroll import on_elements

# With more operations on scalars than this, or a longer array, vectors are quicker.
_MOST_OPERATIONS, _LONGEST = 2500, 40


def _operations(body: Chain) -> float:
    total = 0.0
    for node in body.nodes:
        size = prod(node.shape)
        if size > _LONGEST or not size:
            return float("inf")
        if scan := scan_of(node):
            total += _operations(scan.body.chain) * (scan.length or 1 if scan.has_rows else 1)
        elif node.op.name in ("matmul", "masked_matmul", "take", "put"):
            total += (
                2 * size * (node.args[0].shape[-1] if node.op is ops.MATMUL else prod(node.args[0].shape))
            )
        elif node.op.name in FACTORISING:
            total += 2 * max(size, node.args[0].shape[-1]) * prod(node.args[0].shape)
        elif not isinstance(node.op, Leaf | View | Assembly):
            total += max([size, *(prod(arg.shape) for arg in node.args)])
    return total


def is_small(scan: Scan) -> bool:
    return _operations(scan.body.chain) <= _MOST_OPERATIONS


def _keys(shape: Shape, rows: int | None) -> list[Key]:
    """Of each element or, with rows, of each column."""
    return [key if rows is None else (range(rows), *key) for key in element_keys(shape)]


def by_elements(m: Chain, args: Sequence[Value], scan: Scan) -> tuple[Value, ...]:
    body = scan.body.chain
    elements = [
        m.index(arg, key) if parameter.shape else arg
        for arg, role, parameter in zip(args, scan.roles, body.parameters, strict=True)
        for key in _keys(parameter.shape, scan.length if role == "row" else None)
    ]
    found, results = iter(results_of(m, elements, on_elements(scan, keeps_checks=True))), []
    for output, fate, shape in zip(body.outputs, scan.fates, scan.shapes, strict=True):
        keys = _keys(output.shape, scan.length if fate == "row" else None)
        parts = list(islice(found, len(keys)))
        results.append(filled(m, m.join(*parts, tuple(keys), shape) if output.shape else parts[0], shape))
    return tuple(results)
