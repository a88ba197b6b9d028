"""An algebra gives the operations a meaning: on floats, on arrays, or as new nodes of a chain.

Rules and the forward pass are written once, against this interface, and so serve every engine.
`+`, `-` and `*` are Python's own operators; all else is `m.name(...)`, since Python's `/` and `**`
raise where IEEE arithmetic gives NaN or infinity.
"""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

from revdiff.chain.op import OPS, Op, Rule, Value

if TYPE_CHECKING:
    from revdiff.chain.signatures import Operations
else:

    class Operations:
        def __getattr__(self, name):
            if name not in OPS:
                raise AttributeError(name)
            setattr(self, name, function := self[OPS[name]])
            return function


class Algebra(dict[Op, Rule], Operations):
    """`m[op]` and `m.name` are the function that applies an operation."""

    # Whether rules take the long way round to keep every digit. A formula for people to read does not.
    guards_digits = True

    def __bool__(self) -> bool:
        return True  # It is a dict only so that looking up an operation is quick.

    def bind(self, op: Op) -> Rule:
        raise NotImplementedError

    def composed(self, op: Op) -> Rule:
        assert op.definition is not None, op
        return partial(op.definition, self)

    def __missing__(self, op: Op) -> Rule:
        function = self.bind(op)
        if op.name in OPS:  # A user's own operation is made anew for each call, and must not be kept.
            self[op] = function
        return function


def is_number(x: Value) -> bool:
    """Whether it is a plain float. A traced value tells `isinstance` that it is one too."""
    return issubclass(type(x), float)


class Floats(Algebra):
    """Python floats, with bools for masks. It needs no NumPy."""

    def bind(self, op: Op) -> Rule:
        return op.floats or self.composed(op)


FLOATS = Floats()


class Operators:
    """Python's arithmetic operators for a value that knows its algebra."""

    __slots__ = ()

    algebra: Algebra

    def __add__(self, other: Value) -> Value:
        return self.algebra.add(self, other)

    def __radd__(self, other: Value) -> Value:
        return self.algebra.add(other, self)

    def __sub__(self, other: Value) -> Value:
        return self.algebra.sub(self, other)

    def __rsub__(self, other: Value) -> Value:
        return self.algebra.sub(other, self)

    def __mul__(self, other: Value) -> Value:
        return self.algebra.mul(self, other)

    def __rmul__(self, other: Value) -> Value:
        return self.algebra.mul(other, self)

    def __neg__(self) -> Value:
        return self.algebra.neg(self)
