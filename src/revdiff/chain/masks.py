"""Logic on masks that does no work when a mask is plain True or False."""

from __future__ import annotations

from revdiff.chain.algebra import Algebra
from revdiff.chain.op import Mask, Value
from revdiff.chain.shapes import Shape, shape_of


def both(m: Algebra, a: Mask, b: Mask) -> Mask:
    if a is True or b is False or a is b:
        return b
    return a if b is True or a is False else m.mask_and(a, b)


def either(m: Algebra, a: Mask, b: Mask) -> Mask:
    if a is False or b is True or a is b:
        return b
    return a if b is False or a is True else m.mask_or(a, b)


def negated(m: Algebra, mask: Mask) -> Mask:
    return not mask if isinstance(mask, bool) else m.mask_not(mask)


def filled(m: Algebra, value: Value, shape: Shape) -> Value:
    return value if shape_of(value) == shape else m.broadcast(value, shape)


def sum_of_all(m: Algebra, value: Value) -> Value:
    rank = len(shape_of(value))
    return m.sum(value, tuple(range(rank))) if rank else value


def as_numbers(m: Algebra, mask: Mask, shape: Shape) -> Value:
    """Ones and zeros. Array operations take masks only in this form."""
    return filled(m, float(mask) if isinstance(mask, bool) else m.select(mask, 1.0, 0.0), shape)


def is_nonzero(m: Algebra, value: Value) -> Mask:
    return m.mask_not(m.is_equal(value, 0.0))
