"""Takes out of a scan what need not wait for the step before.

What is the same at every step is done once. A lookup, a matrix product or a slow function that needs no
state is done for all the steps together. So is a total of products, such as the gradient of some weights.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from math import prod

from revdiff.chain import ops
from revdiff.chain.algebra import FLOATS
from revdiff.chain.nodes import Chain, Node, reachable
from revdiff.chain.op import CONSTANT, OPS, JointOp, Value
from revdiff.chain.ops.layout import transpose
from revdiff.chain.scan import ENDS, Scan
from revdiff.chain.shapes import key_along
from revdiff.chain.steps import reshaped
from revdiff.transforms.scan_writer import ScanWriter, with_scans

_ADD, _SUB, _MUL, _NEG = (OPS[name] for name in ("add", "sub", "mul", "neg"))
# For one number these take as long as for a vector of them.
_SLOW = {"exp", "ln", "log1p", "sin", "cos", "tan", "atan", "tanh", "erf", "lgamma", "sigmoid", "softplus"}
_MOST_IN_LANES = 2**18
_SMALLEST_PRODUCT = 128  # Terms. Smaller ones stay in registers.
_MOST_HOISTED = 2**24  # Elements of one array.


def hoisted(chain: Chain) -> Chain:
    return with_scans(chain, _hoist)


def _terms(product: Node) -> int:
    return prod(product.shape) * product.args[0].shape[-1]


def _progressions(body: Chain, args: Sequence[Value]) -> dict[Node, tuple[float, float]]:
    """The start and the step of each node that is a constant, or moves evenly with the counter."""
    lines: dict[Node, tuple[float, float]] = {}
    for place, (parameter, arg) in enumerate(zip(body.parameters, args, strict=True)):
        if arg.op in (CONSTANT, ops.LENGTH) and not arg.shape and place != 1:
            lines[parameter] = float(arg.setting("value")), float(place == 0)
    return lines


def _rows_taken(node: Node, lines: dict[Node, tuple[float, float]], length: int) -> range | None:
    """Those of `table[k]`, if they are a slice."""
    start, step = lines.get(node.args[1], (0.5, 0.0))
    if not (start.is_integer() and step.is_integer() and step):
        return None
    rows = range(int(start), int(start + step * length), int(step))
    return rows if min(rows[0], rows[-1]) >= 0 and max(rows[0], rows[-1]) < node.args[0].shape[0] else None


def _hoist(m: Chain, args: Sequence[Value], scan: Scan) -> list[Value]:
    from revdiff.transforms.batch import Batcher, Item

    old, length = hoisted(scan.body.chain), scan.length or 0
    writer = ScanWriter(m, args, scan.length, scan.is_reversed)
    inputs = writer.inputs_like(scan, args)
    inside: dict[Node, Value] = dict(zip(old.parameters, inputs, strict=True))
    roles = dict(zip(old.parameters, scan.roles, strict=True))
    stateful = old.dependents(x for x, role in roles.items() if role == "state")
    changing = old.dependents([old.parameters[0], *(x for x, role in roles.items() if role != "fixed")])
    lines = {x: line for x, line in _progressions(old, args).items() if roles[x] == "fixed"}
    outside = {
        x: Item(arg, roles[x] == "row") for x, arg in zip(old.parameters[ENDS:], args[ENDS:], strict=True)
    }
    batcher = Batcher(m, length)

    def at_all_steps(node: Node) -> Value | None:
        if (
            node.op is ops.TAKE
            and node.args[0] not in changing
            and (rows := _rows_taken(node, lines, length))
        ):
            return m.index(outside[node.args[0]].value, key_along(node.args[0].shape, 0, rows))
        parts = reachable([node], lambda x: () if x in outside else x.args) - outside.keys()
        if any(isinstance(x.op, JointOp) or length * prod(x.shape) > _MOST_HOISTED for x in parts):
            return None
        for part in sorted(parts, key=lambda x: x.number):
            if part is old.parameters[0]:
                import numpy as np

                outside[part] = Item(m.add(args[0], np.arange(float(length))), True)
            else:
                outside[part] = batcher.apply(part, [outside[arg] for arg in part.args])
        return outside[node].value

    for node in old.nodes:
        if node in inside:
            continue
        _follow(node, lines)
        rows = None
        if node not in changing:
            outside[node] = batcher.apply(node, [outside[arg] for arg in node.args])
        elif length and node not in stateful:
            is_large = node.op is ops.MATMUL and _terms(node) >= _SMALLEST_PRODUCT and scan.has_rows
            is_slow = node.op.name in _SLOW and scan.has_rows and length * prod(node.shape) <= _MOST_IN_LANES
            if (
                node.op is ops.TAKE
                or (is_slow and prod(node.shape) < 8)
                or (is_large and not changing.issuperset(node.args))
            ):
                rows = at_all_steps(node)
        if rows is not None:
            outside[node], inside[node] = Item(rows, True), writer.input("row", rows)
        elif node in changing or _is_free(node):
            inside[node] = writer.body[node.op](*(inside[arg] for arg in node.args), *node.settings)
        elif not isinstance(node.op, JointOp):
            inside[node] = writer.input("fixed", outside[node].value)

    def summed(node: Node) -> tuple[list[int], list[tuple[int, int]]]:
        """The places of a total's plain terms, and of the stacked factors of its products."""
        terms, products = [node], []
        while (
            scan.has_rows and (last := terms[-1]).op is _ADD and all(x.shape == node.shape for x in last.args)
        ):
            if not (found := [x for x in last.args if _is_outer(x, length)]):
                break
            products.append(found[-1])
            terms[-1] = last.args[last.args[0] is found[-1]]
        if scan.has_rows and _is_outer(terms[-1], length):
            products.append(terms.pop())
        stacked = [[writer.output(inside[x], "row", x.shape) for x in product.args] for product in products]
        return [writer.output(inside[x], "total", x.shape) for x in terms], [(a, b) for a, b in stacked]

    places = [
        summed(node)
        if fate == "total"
        else ([writer.output(inside[node], inputs[fate] if isinstance(fate, int) else fate, node.shape)], [])
        for node, fate in zip(old.outputs, scan.fates, strict=True)
    ]
    found = writer.finish()
    return [
        reduce(
            m.add, [*(found[i] for i in plain_), *(_sum_of_products(m, found[a], found[b]) for a, b in pairs)]
        )
        for plain_, pairs in places
    ]


def _is_free(node: Node) -> bool:
    """Whether the body is better off with its own: a mask or a broadcast."""
    return node.op.gives_mask or node.op is ops.BROADCAST


def _is_outer(node: Node, length: int) -> bool:
    """Whether it is a product that is much larger than its factors."""
    if node.op is not ops.MATMUL or len(node.shape) != 2 or _terms(node) < _SMALLEST_PRODUCT:
        return False
    factors = sum(prod(arg.shape) for arg in node.args)
    return 2 * factors <= prod(node.shape) and length * factors <= _MOST_HOISTED


def _sum_of_products(m: Chain, lefts: Value, rights: Value) -> Value:
    (steps, rows, inner), columns = lefts.shape, rights.shape[2]
    left = transpose(m, reshaped(m, transpose(m, lefts, 0, 2, 1), (steps * inner, rows)))
    return m.matmul(left, reshaped(m, rights, (steps * inner, columns)))


def _follow(node: Node, lines: dict[Node, tuple[float, float]]) -> None:
    if node.op in (CONSTANT, ops.LENGTH) and not node.shape:
        lines[node] = float(node.setting("value")), 0.0
    elif node.op in (_ADD, _SUB, _NEG, _MUL) and all(arg in lines for arg in node.args):
        starts, steps = zip(*(lines[arg] for arg in node.args), strict=True)
        if node.op is not _MUL:
            lines[node] = FLOATS[node.op](*starts), FLOATS[node.op](*steps)
        elif not all(steps):
            lines[node] = starts[0] * starts[1], starts[0] * steps[1] + starts[1] * steps[0]
