"""Matrix products."""

from __future__ import annotations

from functools import lru_cache
from math import prod
from typing import Any

from revdiff.chain.algebra import Algebra
from revdiff.chain.masks import as_numbers, both, filled, is_nonzero
from revdiff.chain.op import ArrayOp, Mask, Value, builtin, register
from revdiff.chain.ops.layout import transpose
from revdiff.chain.shapes import Shape, broadcast_shapes, describe, shape_of
from revdiff.chain.steps import Move, Path, Product, Scale, Site, reshaped, reshaping
from revdiff.errors import ShapeError


def as_matrices(left: Shape, right: Shape) -> tuple[Shape, Shape]:
    """A vector is a row on the left of a product, and a column on the right."""
    return (1, *left) if len(left) == 1 else left, (*right, 1) if len(right) == 1 else right


def _product_shape(left: Shape, right: Shape, *masks: Shape) -> Shape:
    if not left or not right or left[-1] != as_matrices(left, right)[1][-2]:
        hint = "the inner lengths differ" if left and right else "use * to scale"
        raise ShapeError(f"{describe(left)} and {describe(right)} have no matrix product: {hint}")
    return left[:-1] + (right[-1:] if len(right) > 1 else ())


@lru_cache(1024)
def _as_matrix_product(left: Shape, right: Shape) -> tuple[tuple[Shape, Shape], list[Move]]:
    """The factors' shapes as matrices; and, if they differ, the steps that reshape each and the result."""
    a, b = matrices = as_matrices(left, right)
    pairs = (left, a), (right, b), ((*a[:-1], b[-1]), _product_shape(left, right))
    return matrices, [reshaping(*pair) for pair in pairs if matrices != (left, right)]


def _product_path(site: Site, position: int, used: Mask) -> Path:
    m, other, args = site.m, 1 - position, site.args
    matrices, steps = _as_matrix_product(args[0].shape, args[1].shape)
    factor = reshaped(m, args[other], matrices[other])
    numbers = None if used is True else reshaped(m, as_numbers(m, used, site.shape(other)), matrices[other])
    product = Product(m, factor, numbers, other == 0, matrices[1][-1] if position else matrices[0][-2])
    if not steps:
        return [product]
    return [product, steps[2]] if len(args[position].shape) > 1 else [steps[position], product, steps[2]]


def _masked_paths(site: Site, position: int) -> list[Path]:
    m, other = site.m, 1 - position
    used = both(m, is_nonzero(m, site.args[2 + other]), site.unpinned(other))
    return [[Scale(1.0, is_nonzero(m, site.args[2 + position])), *_product_path(site, position, used)]]


def _masked_matmul(np: Any, left: Value, right: Value, use_left: Value, use_right: Value) -> Value:
    """The sum of only those terms whose factors are both in use."""
    left, right = np.where(use_left, left, 0.0), np.where(use_right, right, 0.0)
    # BLAS takes the finite factors. Elsewhere an unused zero would meet an infinity and make a NaN.
    finite = np.isfinite(left).all(axis=-2) & np.isfinite(right).all(axis=-1)
    finite = finite.all(axis=tuple(range(finite.ndim - 1)))
    total = left[..., finite] @ right[..., finite, :]
    for k in np.flatnonzero(~finite):
        used = use_left[..., k, None] * use_right[..., k, None, :]
        total += np.where(used, left[..., k, None] * right[..., k, None, :], 0.0)
    return total


def _sum_of_products(m: Algebra, left: Value, right: Value, *uses: Value) -> Value:
    """The axes of the terms are those of the result, with the summed one where the left factor has it."""
    a, b = shape_of(left), shape_of(right)
    shapes = (a, b) if len(b) == 1 else ((*a, 1), (*b[:-2], 1, *b[-2:]) if b[:-2] else b)
    terms = m.mul(*(reshaped(m, x, shape) for x, shape in zip((left, right), shapes, strict=True)))
    if uses:
        masks = (is_nonzero(m, reshaped(m, x, shape)) for x, shape in zip(uses, shapes, strict=True))
        terms = m.select(both(m, *masks), terms, 0.0)
    return m.sum(terms, (len(a) - 1,))


register(
    ArrayOp(
        "matmul",  # Of vectors and matrices, or of two stacks of matrices with the same leading axes.
        _product_shape,
        lambda site, position: [_product_path(site, position, site.unpinned(1 - position))],
        numpy="matmul",
        expansion=_sum_of_products,
        symbol="@",
    )
)
register(
    ArrayOp(
        "masked_matmul",
        _product_shape,
        _masked_paths,
        smooth_arguments=2,
        numpy=_masked_matmul,
        expansion=_sum_of_products,
    )
)


def matmul(m: Algebra, a: Value, b: Value) -> Value:
    """`a @ b`, with NumPy's broadcasting over stacks of matrices."""
    shapes = shape_of(a), shape_of(b)
    if 0 < len(shapes[0]) <= 2 and shapes[0][-1:] == shapes[1][:1] and len(shapes[1]) <= 2:
        return m.matmul(a, b)
    last = _product_shape(*shapes)[max(len(shapes[0]) - 2, 0) :]
    left, right = as_matrices(*shapes)
    if len(right) == 2:  # The stack's rows, end to end, are one matrix.
        return reshaped(m, m.matmul(reshaped(m, a, (prod(left[:-1]), left[-1])), b), left[:-2] + last)
    batch = broadcast_shapes([left[:-2], right[:-2]])
    a, b = (filled(m, reshaped(m, x, shape), batch + shape[-2:]) for x, shape in ((a, left), (b, right)))
    return reshaped(m, m.matmul(a, b), batch + last)


def _dot(m: Algebra, a: Value, b: Value) -> Value:
    left, right = shape_of(a), shape_of(b)
    if not left or not right:
        return a * b if left or right else m.reduced_scalar(a * b)
    if len(right) <= 2:
        return matmul(m, a, b)
    rank, others = len(right), right[:-2] + right[-1:]
    columns = reshaped(m, transpose(m, b, rank - 2, *range(rank - 2), rank - 1), (right[-2], prod(others)))
    return reshaped(m, matmul(m, a, columns), left[:-1] + others)


def _outer(m: Algebra, a: Value, b: Value) -> Value:
    return reshaped(m, a, (prod(shape_of(a)), 1)) * reshaped(m, b, (prod(shape_of(b)),))


builtin("dot(a, b)", "dot product; for matrices, a @ b", _dot)
builtin("outer(a, b)", "the matrix of all products a[i] * b[j]", _outer)
