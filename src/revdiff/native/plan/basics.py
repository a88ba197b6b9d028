"""Rewrites a chain in the operations that loops are made of, and those that a library must do."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from functools import reduce
from itertools import pairwise
from math import prod
from typing import Any

from revdiff.chain import ops
from revdiff.chain.masks import filled, sum_of_all
from revdiff.chain.nodes import Node
from revdiff.chain.op import RESULT, ArrayOp, Op, Reduction, Value
from revdiff.chain.ops.factorisations import FACTORISING
from revdiff.chain.ops.layout import stack
from revdiff.chain.ops.linear_algebra import as_matrices
from revdiff.chain.scan import Scan, ScanOp
from revdiff.chain.shapes import (
    Axes,
    Key,
    Shape,
    as_range,
    divided_axis,
    element_keys,
    key_along,
    key_shape,
    shape_of,
    without_axes,
)
from revdiff.chain.steps import reshaped
from revdiff.errors import LimitError
from revdiff.native.elementary import FUNCTIONS
from revdiff.native.ir.target import host
from revdiff.native.plan.columns import in_columns
from revdiff.native.plan.costs import is_on_scalars
from revdiff.native.plan.factors import BY_LAPACK
from revdiff.native.plan.loop_ops import GATHER, PRODUCT, RUNNING, SCATTER_ADD
from revdiff.native.plan.scalars import by_elements, is_small
from revdiff.native.plan.tiling import SHORTEST_VECTOR
from revdiff.transforms.lower import LoweredChain
from revdiff.transforms.scan_writer import ScanWriter

# Up to this many terms, a loop beats the cost of a call to BLAS or NumPy.
_SMALL = 20_000
_SMALL_IN_A_BODY = 300_000  # There a call would cost a return to Python at each step.
_MOST_OWN_TERMS = 2**27  # Past x86, BLAS may have a matrix unit for larger products.
_THIN = 4
_MOST_ADDED = 16
_MANY_MATRICES, _MOST_ELIMINATED, _FEW_ELIMINATED = 200, 450, 40

# A scan whose steps Python takes, since its body calls a library.
STEPPED = ScanOp("stepped")


def is_library_call(node: Node) -> bool:
    """Whether a lowered chain leaves it to NumPy or CuPy, since no loop is made of it."""
    if node.op is RESULT:
        return node.args[0].op is STEPPED
    return type(node.op) is ArrayOp or node.op in (*ops.CHECKS, STEPPED)


class NativeChain(LoweredChain):
    """A loop cannot raise, so a bad index gives NaN; if `strict`, indices are left to NumPy, which can."""

    def __init__(
        self, strict: bool, can_repeat: bool = True, is_watched: bool = False, is_body: bool = False
    ) -> None:
        super().__init__(kept=FUNCTIONS, expanded=() if strict else [op.name for op in ops.CHECKS])
        self._strict, self._can_repeat, self._is_watched = strict, can_repeat, is_watched
        self.is_body = is_body
        self.watched: list[Value] = []  # If one is not finite, as for a bad index, the results will not do.

    def nested(self) -> NativeChain:
        return NativeChain(self._strict, self._can_repeat, self._is_watched, is_body=True)

    def lowered_scan(self, op: ScanOp, args: Sequence[Value], scan: Scan) -> tuple[Value, ...]:
        if not is_on_scalars(scan.body.chain) and is_small(scan):
            with suppress(LimitError):  # It has a call that only a library can make.
                return by_elements(self, args, scan)
        return super().lowered_scan(op, args, scan)

    def finish_scan(self, op: ScanOp, writer: ScanWriter, tidy: Any = None) -> list[Value]:
        body = writer.body
        assert isinstance(body, NativeChain)
        if checks := [sum_of_all(body, x) for x in body.watched]:
            total = writer.input("state", 0.0)
            writer.output(reduce(body.add, checks, total), total, ())
        body.finish([value for value, _ in writer.outputs])
        is_stepped = any(map(is_library_call, body.nodes)) or not (self._can_repeat or is_on_scalars(body))
        results = super().finish_scan(STEPPED if is_stepped else op, writer, in_columns)
        self.watched += results[-1:] * bool(checks)
        return results

    def apply(self, op: Op, arguments: Sequence[Value], settings: tuple[Any, ...]) -> Value:
        rewrite: Any = NativeChain._reduction if isinstance(op, Reduction) else _REWRITES.get(op.name)
        lowered = rewrite and rewrite(self, op, *arguments, *settings)
        result = super().apply(op, arguments, settings) if lowered is None else lowered
        if op in ops.CHECKS:
            self.watched.append(result)
        return result

    def _masked_form(self, op: Op, masked: Value, unmasked: Value, value: Value) -> Value | None:
        if not self._is_watched:
            return None
        self.watched += [unmasked, value]
        return filled(self, unmasked, op.shape(list(map(shape_of, (masked, unmasked, value))), ()))

    def _reduction(self, op: Reduction, x: Value, axes: Axes) -> Value | None:
        """One axis at a time, and only those longer than 1."""
        shape = shape_of(x)
        if 0 in shape:
            return filled(self, op.identity, without_axes(shape, axes))
        if len(axes) == 1:
            return reshaped(self, x, without_axes(shape, axes)) if shape[axes[0]] == 1 else None
        for axis in sorted(axes, reverse=True):
            x = self[op](x, (axis,))
        return x

    def _product(self, op: Any, left: Value, right: Value, *uses: Value) -> Value | None:
        """A product with a vector reads each element once, so it too is best as a loop."""
        a, b = as_matrices(shape_of(left), shape_of(right))
        if not uses and len(shape_of(left)) == len(shape_of(right)) == 2 and 1 < min(*a, b[1]) <= _THIN:
            return self._thin_product(left, right)
        sides = a[-2], a[-1], b[-1]
        is_small = prod(a) * b[-1] <= (_SMALL_IN_A_BODY if self.is_body and not self._can_repeat else _SMALL)
        if is_small or min(sides) == 1 or max(sides) < SHORTEST_VECTOR:
            return op.expansion(self, left, right, *uses)
        is_own = (
            self._can_repeat
            and not uses
            and (self.is_body or prod(sides) <= _MOST_OWN_TERMS or host().is_x86)
        )
        return self[PRODUCT](left, right) if is_own else None

    def _thin_product(self, left: Value, right: Value) -> Value:
        """With one short side, a product is a few products with vectors, which share one loop."""
        (rows, inner), columns = shape_of(left), shape_of(right)[1]
        if inner <= _THIN:
            terms = (
                self.index(left, (range(rows), range(k, k + 1))) * self.index(right, (k, range(columns)))
                for k in range(inner)
            )
            return reduce(self.add, terms)
        if rows <= columns:
            return stack(self, [self.matmul(self.index(left, (i, range(inner))), right) for i in range(rows)])
        vectors = [self.index(right, (range(inner), j)) for j in range(columns)]
        is_transposed = left.op is ops.TRANSPOSE  # Then the loop runs as the array itself does.
        return stack(
            self,
            [self.matmul(v, left.args[0]) if is_transposed else self.matmul(left, v) for v in vectors],
            1,
        )

    def _scatter(self, op: Op, *operands: Any) -> Value | None:
        """Blocks that cover an array, or can be made to, need no zeros under them."""
        *parts, keys, shape = operands
        if prod(shape) <= 4 * len(parts) + 16 and not any(map(key_shape, keys)):
            cells: dict[Key, list[Value]] = {key: [] for key in element_keys(shape)}
            for key, part in zip(keys, parts, strict=True):
                cells[key].append(part)
            sums = [reduce(self.add, terms) if terms else 0.0 for terms in cells.values()]
            return self.join(*sums, tuple(cells), shape)
        axis = divided_axis(keys, shape) or 0
        if all(key == key_along(shape, axis, key[axis]) for key in keys):
            rows = [as_range(key[axis]) for key in keys]
            edges = [range(0), *sorted(rows, key=lambda run: run.start), range(shape[axis], shape[axis])]
            if all(run.step == 1 and run.stop == following.start for run, following in pairwise(edges)):
                return self.join(*parts, keys, shape)
        return None

    def _factorising(self, op: Any, *operands: Any) -> Value | None:
        """A small matrix goes entry by entry, so that a stack of them fills the lanes."""
        args, settings = (
            operands[: len(operands) - len(op.settings)],
            operands[len(operands) - len(op.settings) :],
        )
        args, shapes = tuple(map(self.node_for, args)), list(map(shape_of, args))
        (*stack, side, _), shape = shapes[0], op.shape(shapes, ())
        if 0 in (*shapes[0], *shape):
            return filled(self, float(op.name == "det_sign"), shape)
        columns = side + (as_matrices((), shape)[1][-1] if args[1:] else 0)
        is_repeated = prod(stack) >= _MANY_MATRICES or not self._can_repeat
        if side * side * columns <= (_MOST_ELIMINATED if is_repeated else _FEW_ELIMINATED):
            return op.expansion(self, *args, *settings)
        by_lapack: Any = BY_LAPACK[op.name]
        return by_lapack(self, *args, *settings) if self._can_repeat else None

    def _take(self, op: Op, table: Value, indices: Value) -> Value | None:
        if self._strict or 0 in (*shape_of(table), *shape_of(indices)):
            return None
        return self[GATHER](table, indices)

    def _put(self, op: Any, rows: Value, indices: Value, shape: Shape) -> Value | None:
        """On a GPU only a small table is filled in a loop, where every row looks at every index."""
        if self._strict or 0 in (*shape, *shape_of(indices)):
            return None
        if self._can_repeat:
            return self[SCATTER_ADD](rows, indices, shape)
        is_small = prod(shape_of(indices)) * prod(shape) <= _SMALL
        return op.expansion(self, rows, indices, shape) if is_small else None

    def _add(self, op: Op, x: Value, y: Value) -> Value | None:
        """Rows that are added to tables of zeros can be added to one."""
        are_turned = all(
            isinstance(z, Node) and z.op is ops.TRANSPOSE and z.args[0].op is SCATTER_ADD for z in (x, y)
        )
        if are_turned and x.settings == y.settings:  # As a batch has them.
            return self.transpose(self.add(x.args[0], y.args[0]), *x.settings)
        if not all(isinstance(z, Node) and z.op is SCATTER_ADD for z in (x, y)):
            return None
        is_alike = x.shape == y.shape and all(
            a.shape == b.shape for a, b in zip(x.args[:2], y.args, strict=False)
        )
        is_few = len(x.args) + len(y.args) <= _MOST_ADDED
        return self[SCATTER_ADD](*x.args, *y.args, x.shape) if is_alike and is_few else None

    def _running(self, op: Op, *operands: Any) -> Value | None:
        *args, axis = operands
        if shape_of(args[0])[axis] <= 1 or 0 in shape_of(args[0]):
            return args[0]
        return self[RUNNING](*args, axis, op.name) if self._can_repeat else None


_REWRITES = {
    "matmul": NativeChain._product,
    "masked_matmul": NativeChain._product,
    "length": lambda m, op, count: float(count) if m.is_body else None,
    "scatter": NativeChain._scatter,
    **dict.fromkeys(FACTORISING, NativeChain._factorising),
    "masked_form": NativeChain._masked_form,
    "betaln": lambda m, op, a, b: (
        None if m._can_repeat else m.lgamma(a) + m.lgamma(b) - m.lgamma(m.add(a, b))
    ),
    "take": NativeChain._take,
    "put": NativeChain._put,
    "add": NativeChain._add,
    **dict.fromkeys(("cumsum", "cumprod", "recurrence"), NativeChain._running),
}
