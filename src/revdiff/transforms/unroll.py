"""Writes a chain on small arrays out in full, as a chain on scalars."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial, reduce
from itertools import accumulate, islice
from math import prod
from typing import Any

import numpy as np

from revdiff.chain import ops
from revdiff.chain.algebra import Algebra
from revdiff.chain.body import Body
from revdiff.chain.equation import EquationOp
from revdiff.chain.masks import filled
from revdiff.chain.nodes import Chain, Node, outputs_of
from revdiff.chain.op import OPS, Elementwise, Op, Reduction, Rule, Value
from revdiff.chain.ops.layout import integers, stack, unstack
from revdiff.chain.scan import ENDS, Scan, has_scans
from revdiff.chain.shapes import Axes, Key, as_slices, key_along, shape_of
from revdiff.errors import LimitError
from revdiff.transforms.scan_writer import ScanWriter, results_of
from revdiff.transforms.simplify import SimplifiedChain

MAX_UNROLLED = 200_000


def unrolled(chain: Chain, keeps_checks: bool = False) -> Chain:
    """Each parameter and output becomes one for each of its elements, in row-major order.

    A scan with no rows stays a loop.
    """
    if chain.is_scalar:
        return chain
    if sum(prod(node.shape) for node in chain.nodes) > MAX_UNROLLED:
        raise _too_large()
    scalars = SimplifiedChain()
    inputs = [
        _cells([scalars.add_parameter((), node.name) for _ in range(prod(node.shape))]).reshape(node.shape)[
            ()
        ]
        for node in chain.parameters
    ]
    with np.errstate(all="ignore"):
        outputs = outputs_of(chain, _Cells(scalars, keeps_checks), inputs)
    return scalars.finish([cell for output in outputs for cell in _cells(output).flat])


def on_elements(scan: Scan, keeps_checks: bool) -> Scan:
    """With an argument and a result for each element of the body's."""
    body = scan.body.chain
    sizes = [prod(node.shape) for node in body.parameters]
    starts = list(accumulate(sizes, initial=0))
    return scan._replace(
        body=Body(unrolled(body, keeps_checks)),
        roles=tuple(role for role, size in zip(scan.roles, sizes, strict=True) for _ in range(size)),
        fates=tuple(
            starts[fate] + element if isinstance(fate, int) else fate
            for fate, node in zip(scan.fates, body.outputs, strict=True)
            for element in range(prod(node.shape))
        ),
    )


def _too_large() -> LimitError:
    return LimitError(
        f"written out element by element, these arrays are over the limit of {MAX_UNROLLED:,} nodes"
    )


def _cells(value: Value) -> Any:
    return np.asarray(value, dtype=object)


class _Cells(Algebra):
    """Its values are NumPy arrays of objects, each a scalar of the chain being written."""

    def __init__(self, scalars: Chain, keeps_checks: bool) -> None:
        self._m, self._keeps_checks = scalars, keeps_checks

    def bind(self, op: Op) -> Rule:
        if op.name in _ON_CELLS:
            function: Rule = partial(_ON_CELLS[op.name], self)
        elif isinstance(op, EquationOp):
            function = partial(self._equation, op)
        elif isinstance(op, Reduction):
            function = partial(self._fold, op)
        elif op in ops.CHECKS and self._keeps_checks:
            function = partial(self._each, op)
        elif written := op.expansion or (None if isinstance(op, Elementwise) else op.definition):
            function = partial(written, self)
        elif isinstance(op, Elementwise):
            function = partial(self._each, op)
        else:
            raise LimitError(f"{op.symbol} cannot be written out element by element")
        return partial(self._checked, function)

    def _checked(self, function: Rule, *operands: Any) -> Value:
        if len(self._m.nodes) > MAX_UNROLLED:
            raise _too_large()
        return function(*operands)

    def _each(self, op: Op, *operands: Any) -> Value:
        count = len(operands) - len(op.settings)
        cells = np.broadcast_arrays(*map(_cells, operands[:count]))
        if cells[0].size > MAX_UNROLLED:
            raise _too_large()
        results = [self._m[op](*row, *operands[count:]) for row in zip(*(x.flat for x in cells), strict=True)]
        return _cells(results).reshape(cells[0].shape)[()]

    def _scatter(self, *operands: Any) -> Value:
        *parts, keys, shape = operands
        whole, used = np.full(shape, 0.0, dtype=object), np.zeros(shape, dtype=bool)
        key: Key
        for key, part in zip(keys, parts, strict=True):
            block = as_slices(key)
            whole[block] = self.select(
                np.asarray(used[block]).astype(object), self.add(whole[block], part), part
            )
            used[block] = True
        return whole

    def _fold(self, op: Reduction, x: Value, axes: Axes) -> Value:
        rows = np.moveaxis(x, axes, range(len(axes)))
        kept = rows.shape[len(axes) :]
        return (
            reduce(self[OPS[op.combine]], rows.reshape(-1, *kept))
            if x.size
            else self.broadcast(op.identity, kept)
        )

    def _take(self, x: Value, indices: Value) -> Value:
        if any(isinstance(index, Node) for index in _cells(indices).flat):
            return ops.TAKE.expansion(self, x, indices)  # type: ignore[misc]
        return x[integers(np, np.asarray(indices, float), len(x))]

    def _scan(self, *operands: Any) -> tuple[Value, ...]:
        *args, scan = operands
        if scan.has_rows and has_scans(scan.body.chain):
            return self._by_shifting(args, scan)
        if scan.has_rows:
            zeros = partial(np.full, fill_value=0.0, dtype=object)
            results: tuple[Value, ...] = scan.run(partial(scan.body, self), args, zeros)
            return results
        elements = [cell for arg in args for cell in _cells(arg).flat]
        found = iter(
            results_of(self._m, elements, on_elements(scan._replace(length=None), self._keeps_checks))
        )
        return tuple(_cells(list(islice(found, prod(shape)))).reshape(shape)[()] for shape in scan.shapes)

    def _by_shifting(self, args: Sequence[Value], scan: Scan) -> tuple[Value, ...]:
        """A body with loops of its own is too long to write out for each row. So the rows are queues of
        states, which move up by one at each step.
        """
        m, length = Chain(), scan.length or 0
        given = [m.add_parameter(shape_of(x)) for x in args]
        writer = ScanWriter(m, [given[0], given[0] + float(length - 1)], None, scan.is_reversed)
        body, front = writer.body, length - 1 if scan.is_reversed else 0
        roles = ["state" if role == "row" else role for role in scan.roles]
        inputs: list[Value] = [writer.counter, 0.0, *map(writer.input, roles[ENDS:], given[ENDS:])]
        queues = {i: x for i, x in enumerate(inputs) if scan.roles[i] == "row"}
        firsts = {i: body.index(x, key_along(x.shape, 0, front)) for i, x in queues.items()}

        def move_up(queue: Node, last: Value) -> None:
            rows = unstack(body, queue)
            moved = [last, *rows[:-1]] if scan.is_reversed else [*rows[1:], last]
            writer.output(stack(body, moved), queue, queue.shape)

        outputs = scan.body(body, [firsts.get(i, x) for i, x in enumerate(inputs)])
        for value, fate, shape in zip(outputs, scan.fates, scan.shapes, strict=True):
            if fate == "row":
                move_up(writer.input("state", filled(m, 0.0, shape)), filled(body, value, shape[1:]))
            else:
                writer.output(value, inputs[fate] if isinstance(fate, int) else fate, shape)
        for i, queue in queues.items():
            move_up(queue, firsts[i])
        return tuple(outputs_of(m.finish(writer.finish()[: len(outputs)]), self, args))

    def _equation(self, op: EquationOp, *operands: Any) -> tuple[Value, ...]:
        *args, problem = operands
        if any(map(shape_of, args)) or any(problem.shapes):
            raise LimitError(f"this {op.symbol} is too large to be written out element by element")
        joint, shapes = self._m[op](*args, problem), op.shapes([()] * len(args), (problem,))
        return tuple(self._m.result(joint, position, ()) for position in range(len(shapes)))


# NumPy moves objects about as it does numbers.
_ON_CELLS: dict[str, Rule] = {
    "constant": lambda m, value: _cells(value)[()],
    "length": lambda m, count: float(count),
    "result": lambda m, results, position, shape: results[position],
    "broadcast": lambda m, x, shape: np.broadcast_to(_cells(x), shape)[()],
    "reshape": lambda m, x, shape: _cells(x).reshape(shape)[()],
    "transpose": lambda m, x, order: x.transpose(order),
    "index": lambda m, x, key: x[as_slices(key)],
    "cumsum": lambda m, x, axis: np.cumsum(x, axis),
    "cumprod": lambda m, x, axis: np.cumprod(x, axis),
    "join": _Cells._scatter,
    "scatter": _Cells._scatter,
    "take": _Cells._take,
    "scan": _Cells._scan,
}
