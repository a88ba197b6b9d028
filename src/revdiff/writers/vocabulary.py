"""A chain that holds only what the language can say, so that it can be written as a formula.

Masks become comparisons and `where`, and the helpers of derivative rules become their definitions.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from revdiff.chain import ops
from revdiff.chain.body import Body
from revdiff.chain.masks import filled
from revdiff.chain.nodes import Chain, Node
from revdiff.chain.op import CONSTANT, OPS, ArrayOp, Elementwise, Op, Value
from revdiff.chain.ops.layout import stack
from revdiff.chain.scan import ScanOp
from revdiff.chain.shapes import Key, Shape, shape_of
from revdiff.transforms.lower import replayed
from revdiff.transforms.simplify import SimplifiedChain, plain
from revdiff.writers import blocks

OPPOSITES = {"less": "greater_equal", "greater": "less_equal", "equal": "not_equal"}
OPPOSITES |= {second: first for first, second in OPPOSITES.items()}
_TRUTHS = {*OPPOSITES, "logical_and", "logical_or", "logical_not"}
_HELPERS = {
    "pow_log",
    "masked_form",
    "direction",
    "one_minus_square",
    "lorentzian",
    "sech_squared",
    "sigmoid_slope",
    "sinc_n",
    "recurrence",
    "stop_gradient",
    "erfcx_n",
    "voigt_n",
    "digamma_gap",
}
_OUTER = ArrayOp("outer", lambda a, b: a + b, lambda site, _: [], numpy="outer")


def parts(x: Value, name: str) -> list[Value]:
    """The arguments of x if it is this operation, or else nothing."""
    return [plain(arg) for arg in x.args] if isinstance(x, Node) and x.op.name == name else []


def is_zero(x: Value) -> bool:
    return isinstance(x, float) and x == 0


def _is_truth(x: Value) -> bool:
    return isinstance(x, Node) and x.op.name in _TRUTHS


def _is_less(m: Chain, x: Value, y: Value) -> Value:
    if is_zero(x) and (inside := parts(y, "abs")):  # How `where` asks whether its condition holds.
        return m.not_equal(inside[0], 0.0)
    return m.less(x, y) if isinstance(x, Node) else m.greater(y, x)


def _is_equal(m: Chain, x: Value, y: Value) -> Value:
    for name, wins in (("maximum", m.greater_equal), ("minimum", m.less_equal)):
        # Counted first: this is asked once for each argument, so listing them all would be quadratic.
        if isinstance(y, Node) and len(y.args) == 2 and x in (rivals := parts(y, name)):
            return wins(x, rivals[rivals[0] is x])
    return m.logical_not(x) if _is_truth(x) and is_zero(y) else m.equal(x, y)


def _not(m: Chain, x: Value) -> Value | None:
    if isinstance(x, Node) and x.op.name in OPPOSITES:
        return m[OPS[OPPOSITES[x.op.name]]](*x.args)
    return inside[0] if (inside := parts(x, "logical_not")) and _is_truth(inside[0]) else None


def _connective(name: str, decisive: bool) -> Callable[..., Value]:
    def rewrite(m: Chain, a: Value, b: Value) -> Value:
        for fixed, other in ((a, b), (b, a)):
            if not isinstance(fixed, Node):
                return decisive if bool(fixed) is decisive else other
        return a if a is b else m[OPS[name]](a, b)

    return rewrite


def _where(m: Chain, condition: Value, a: Value, b: Value) -> Value | None:
    if not isinstance(condition, Node):
        return a if condition else b
    if (inner := parts(a, "where")) and inner[0] is condition:
        return m.where(condition, inner[1], b)
    if (inner := parts(b, "where")) and inner[0] is condition:
        return m.where(condition, a, inner[2])
    return a if a == b else None


def _join(m: Chain, *operands: Any) -> Value | None:
    *_, keys, shape = operands
    is_sayable = blocks.is_literal(keys, shape) or blocks.concat_axis(keys, shape) is not None
    return None if is_sayable else _scatter(m, *operands)


def _scatter(m: Chain, *operands: Any) -> Value:
    *pieces, keys, shape = operands
    if (
        len(pieces) == len(shape) == 1
        and (fill := parts(pieces[0], "broadcast"))
        and isinstance(fill[0], float)
    ):
        return stack(m, [fill[0] if place in keys[0][0] else 0.0 for place in range(shape[0])])
    return blocks.assembled(m, list(zip(keys, pieces, strict=True)), shape)


def _put(m: Chain, rows: Value, indices: Value, shape: Shape) -> Value:
    if not (isinstance(indices, Node) and indices.op is CONSTANT and len(indices.shape) == 1):
        return OPS["put"].expansion(m, rows, indices, shape)  # type: ignore[misc]
    rest: Key = tuple(map(range, shape[1:]))
    placed = [
        ((int(row) % shape[0], *rest), m.index(rows, (i, *rest)))
        for i, row in enumerate(indices.setting("value"))
    ]
    return blocks.assembled(m, placed, shape)


def _transpose(m: Chain, x: Value, order: tuple[int, ...]) -> Value | None:
    is_reshaped = order == (1, 0) and parts(x, "reshape") and blocks.is_vector(x.shape)
    return m.reshape(x, x.shape[::-1]) if is_reshaped else None


def _reshape(m: Chain, x: Value, shape: Shape) -> Value | None:
    """The rules of `@` make a row or a column of each vector; this takes that back."""
    if len(shape) != 1 or shape_of(x) not in ((*shape, 1), (1, *shape)):
        return None
    is_column = x.shape == (*shape, 1)
    if vectors := parts(x, "outer"):
        return vectors[not is_column] * m.reshape(vectors[is_column], ())
    if not (factors := parts(x, "matmul")):
        return None
    factors[is_column] = m.reshape(factors[is_column], factors[0].shape[1:])
    return m.matmul(*factors)


def _matmul(m: Chain, left: Value, right: Value) -> Value | None:
    if len(left.shape) == 1 and (matrix := parts(right, "transpose")):
        return m.matmul(matrix[0], left)
    if len(left.shape) != 2 or left.shape[1] != 1 or len(right.shape) != 2:
        return None
    return m[_OUTER](m.reshape(left, left.shape[:1]), m.reshape(right, right.shape[1:]))


_REWRITES: dict[str, Callable[..., Value | None]] = {
    # A formula is not asked where the function is undefined, and cannot test for NaN.
    "is_nan": lambda m, x: False,
    "is_less": _is_less,
    "is_at_most": lambda m, x, y: m.less_equal(x, y) if isinstance(x, Node) else m.greater_equal(y, x),
    "is_equal": _is_equal,
    "not_equal": lambda m, x, y: x if _is_truth(x) and is_zero(y) else None,
    "mask_and": _connective("logical_and", decisive=False),
    "mask_or": _connective("logical_or", decisive=True),
    "mask_not": lambda m, x: m.logical_not(x),
    "logical_not": _not,
    "select": lambda m, *operands: m.where(*operands),
    "where": _where,
    "add": lambda m, x, y: x if is_zero(y) else y if is_zero(x) else None,
    "position": lambda m, indices, length: m.mod(indices, float(length)),
    "if_whole": lambda m, result, end: result,
    "whole": lambda m, end: end,
    "length": lambda m, count: float(count),
    "join": _join,
    "scatter": _scatter,
    "put": _put,
    "matmul": _matmul,
    "transpose": _transpose,
    "reshape": _reshape,
}


class SayableChain(SimplifiedChain):
    def apply(self, op: Op, arguments: Sequence[Value], settings: tuple[Any, ...]) -> Value:
        if isinstance(op, ScanOp):
            body = Body(replayed(settings[0].body.chain, type(self)()))
            return super().apply(op, arguments, (settings[0]._replace(body=body),))
        arguments = [plain(argument) for argument in arguments]
        shapes = [shape_of(argument) for argument in arguments]
        is_spread = (
            isinstance(op, Elementwise) and any(shapes) and any(parts(x, "broadcast") for x in arguments)
        )
        is_fixed_mask = op.gives_mask and not any(isinstance(x, Node) for x in arguments)
        if is_spread or is_fixed_mask or (result := self.rewritten(op, arguments, settings)) is None:
            return super().apply(op, arguments, settings)
        if op.gives_mask or op is CONSTANT:
            return result
        return filled(self, plain(result), op.shape(shapes, settings))

    def rewritten(self, op: Op, arguments: Sequence[Value], settings: tuple[Any, ...]) -> Value | None:
        """The operation in other words, or None to keep it."""
        if op.name in _HELPERS and op.definition:
            return op.definition(self, *arguments, *settings)
        rewrite = _REWRITES.get(op.name) or (None if op is ops.TAKE else op.expansion)
        return rewrite(self, *arguments, *settings) if rewrite else None
