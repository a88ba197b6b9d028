"""A chain that simplifies as it grows. Each rewrite holds for every input: ±0, infinities and NaN too."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from typing import Any

from revdiff.chain.algebra import FLOATS
from revdiff.chain.masks import filled
from revdiff.chain.nodes import Chain, Node
from revdiff.chain.op import CONSTANT, OPS, RESULT, Elementwise, Op, Value
from revdiff.chain.shapes import Key, Shape, as_slices, key_shape, shape_of


class SimplifiedChain(Chain):
    """Shares equal nodes and folds constants. A scalar constant stays a Python float, or a bool for a
    mask, until a node needs it, so rules can see what it is.
    """

    def __init__(self, guards_digits: bool = False) -> None:
        super().__init__()
        self.guards_digits = guards_digits
        self._known: dict[Hashable, Node] = {}

    def node_for(self, value: Value) -> Node:
        if isinstance(value, Node):
            return value
        # By its bits, for 0.0 is not -0.0.
        key = id(value) if shape_of(value) else value if isinstance(value, bool) else float(value).hex()
        if key not in self._known:
            self._known[key] = super().node_for(value)
        return self._known[key]

    def apply(self, op: Op, arguments: Sequence[Value], settings: tuple[Any, ...]) -> Value:
        if op is CONSTANT:
            return self.node_for(settings[0]) if shape_of(settings[0]) else settings[0]
        if op is RESULT and type(arguments[0]) is tuple:
            return super().apply(op, arguments, settings)
        shape = op.shape([shape_of(argument) for argument in arguments], settings)
        if isinstance(op, Elementwise):
            if shape and any(_is(argument, "broadcast") for argument in arguments):
                # Work on the small array, and broadcast afterwards.
                small = self.apply(op, [x.args[0] if _is(x, "broadcast") else x for x in arguments], settings)
                return filled(self, small, shape)
            arguments = [plain(argument) for argument in arguments]
            if not shape and (op.floats or op.definition) and not any(isinstance(x, Node) for x in arguments):
                return FLOATS[op](*arguments, *settings)
        rewrite = _REWRITES.get(op.name)
        if rewrite and (simpler := rewrite(self, *arguments, *settings)) is not None:
            return filled(self, plain(simpler), shape)
        args = tuple(map(self.node_for, arguments))
        key = (op, frozenset(args) if op.name in _COMMUTATIVE else args, settings)
        if key not in self._known:
            self._known[key] = self.append(op, args, settings, shape)
        return self._known[key]


_MOST_BLOCKS_SEARCHED = 64
_COMMUTATIVE = {"add", "mul", "hypot", "is_equal", "mask_and", "mask_or"}


def _is(x: Value, name: str) -> bool:
    return isinstance(x, Node) and x.op.name == name


def plain(x: Value) -> Value:
    """A float for a scalar constant; anything else as it is."""
    return x.setting("value") if isinstance(x, Node) and x.op is CONSTANT and not x.shape else x


def _equals(x: Value, number: float) -> bool:
    return isinstance(x, float) and x.hex() == number.hex()


def _mul(m: Chain, x: Value, y: Value) -> Value | None:
    for a, b in ((x, y), (y, x)):
        if _equals(a, 1.0):
            return b
        if _equals(a, -1.0):
            return m.neg(b)
        if _is(a, "neg"):
            return m.mul(a.args[0], -b) if isinstance(b, float) else m.neg(m.mul(a.args[0], b))
    return None


def _add(m: Chain, x: Value, y: Value) -> Value | None:
    return m.sub(x, y.args[0]) if _is(y, "neg") else m.sub(y, x.args[0]) if _is(x, "neg") else None


def _sub(m: Chain, x: Value, y: Value) -> Value | None:
    return x if _equals(y, 0.0) else m.add(x, y.args[0]) if _is(y, "neg") else None


def _select(m: Chain, mask: Value, a: Value, b: Value) -> Value | None:
    if isinstance(mask, bool):
        return a if mask else b
    if _is(mask, "mask_not"):
        return m.select(mask.args[0], b, a)
    if _is(a, "select") and a.args[0] is mask:
        return m.select(mask, a.args[1], b)
    return a if a is b or (isinstance(a, float) and _equals(b, a)) else None


def _logic(absorbing: bool) -> Callable[..., Value | None]:
    def rewrite(m: Chain, a: Value, b: Value) -> Value | None:
        if a is absorbing or b is absorbing:
            return absorbing
        return b if isinstance(a, bool) or a is b else a if isinstance(b, bool) else None

    return rewrite


def _reshape(m: Chain, x: Value, shape: Shape) -> Value | None:
    if shape_of(x) == shape or not shape_of(x):
        return x
    if _is(x, "broadcast") and not x.args[0].shape:
        return x.args[0]
    return m.reshape(x.args[0], shape) if _is(x, "reshape") else None


def _transpose(m: Chain, x: Value, order: tuple[int, ...]) -> Value | None:
    if order == tuple(range(len(order))):
        return x
    long = [axis for axis in order if x.shape[axis] != 1]
    if len(order) > 2 and long == sorted(long):  # No element moves.
        return m.reshape(x, tuple(x.shape[axis] for axis in order))
    return (
        m.transpose(x.args[0], tuple(x.setting("order")[axis] for axis in order))
        if _is(x, "transpose")
        else None
    )


def _index(m: Chain, x: Value, key: Key) -> Value | None:
    if _is(x, "broadcast") and not x.args[0].shape:
        return x.args[0]
    if _is(x, "constant") and not key_shape(key):
        return float(x.setting("value")[as_slices(key)])
    if (
        _is(x, "join")
        and isinstance(key[0], int)
        and key[0] < len(x.args)
        and x.setting("keys")[key[0]] == key
    ):
        return x.args[key[0]]
    if _is(x, "join") and len(x.args) <= _MOST_BLOCKS_SEARCHED and key in x.setting("keys"):
        return x.args[x.setting("keys").index(key)]
    return None


def _join(m: Chain, *operands: Any) -> Value | None:
    *parts, keys, shape = operands
    if not all(isinstance(part, float) or _is(part, "constant") for part in parts):
        return None
    import numpy as np

    evaluate: Any = OPS["join"].numpy
    return m.node_for(
        evaluate(np, *(x if isinstance(x, float) else x.setting("value") for x in parts), keys, shape)
    )


_REWRITES: dict[str, Callable[..., Value | None]] = {
    "root": lambda m, x: x,
    "reduced_scalar": lambda m, x: x,
    "neg": lambda m, x: x.args[0] if _is(x, "neg") else None,
    "add": _add,
    "sub": _sub,
    "mul": _mul,
    "div": lambda m, x, y: x if _equals(y, 1.0) else None,
    "pow": lambda m, x, y: x if _equals(y, 1.0) else 1.0 if _equals(y, 0.0) else None,
    "select": _select,
    "mask_not": lambda m, x: x.args[0] if _is(x, "mask_not") else None,
    "mask_and": _logic(absorbing=False),
    "mask_or": _logic(absorbing=True),
    "broadcast": lambda m, x, shape: (
        x.args[0] if _is(x, "broadcast") else x if shape_of(x) == shape else None
    ),
    "reshape": _reshape,
    "transpose": _transpose,
    "index": _index,
    "join": _join,
}
