"""`np.einsum`, as a matrix product for each pair of operands."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Collection, Hashable, Sequence
from math import prod
from string import ascii_letters
from typing import Any, TypeAlias

import numpy as np

from revdiff.chain.op import Value
from revdiff.chain.shapes import describe, shape_of
from revdiff.errors import ShapeError
from revdiff.tracing.numpy.shapes import broadcast_to, reshape, transpose
from revdiff.tracing.recorder import TRACED, operand

# An array with a label for each axis. Letters are themselves, and `...` counts back: -2, -1.
Subscripts: TypeAlias = Sequence[Hashable]
_LETTERS = sorted(ascii_letters)
_TERM = r"[A-Za-z]*(?:\.\.\.)?[A-Za-z]*"


def _labels(term: str, rank: int) -> list[Hashable]:
    before, dots, after = term.partition("...")
    skipped = rank - len(before + after)
    if skipped < 0 or (skipped and not dots):
        raise ShapeError(f"einsum's '{term}' does not label {rank} axes")
    return [*before, *range(-skipped, 0), *after]


def _spelt(term: Sequence[Any]) -> str:
    """A term of the form that has lists of numbers in place of text."""
    if not all(x is ... or x in range(len(_LETTERS)) for x in term):
        raise ShapeError(f"einsum's labels are ... and numbers from 0 to {len(_LETTERS) - 1}, not {term}")
    return "".join("..." if x is ... else _LETTERS[x] for x in term)


def einsum(subscripts: Any, *operands: Any) -> Value:
    if not isinstance(subscripts, str):
        given = subscripts, *operands
        texts = [_spelt(term) for term in given[1::2]]
        result = [_spelt(term) for term in given[-1:] * (len(given) % 2)]
        return einsum("->".join([",".join(texts), *result]), *given[: 2 * len(texts) : 2])
    subscripts = subscripts.replace(" ", "")
    left, arrow, right = subscripts.partition("->")
    if not re.fullmatch(f"{_TERM}(?:,{_TERM})*(?:->{_TERM})?", subscripts) or left.count(",") + 1 != len(
        operands
    ):
        raise ShapeError(f"einsum's '{subscripts}' does not describe {len(operands)} operands")
    arrays = list(map(operand, operands))
    terms = [_labels(term, np.ndim(x)) for term, x in zip(left.split(","), arrays, strict=True)]
    counts = Counter(label for term in terms for label in term)
    if not arrow:
        right = "..." + "".join(sorted(x for x, count in counts.items() if isinstance(x, str) and count == 1))
    wanted = _labels(right, len(right.replace("...", "")) + sum(isinstance(x, int) for x in counts))
    if len(set(wanted)) < len(wanted) or not counts.keys() >= set(wanted):
        raise ShapeError(f"each label of einsum's result '{right}' must be distinct, and label an operand")
    return contract(arrays, terms, wanted)


def contract(arrays: Sequence[Value], terms: Sequence[Subscripts], wanted: Subscripts) -> Value:
    """The product of the arrays, summed over the labels that are not wanted."""
    lengths: dict[Hashable, int] = {}
    for x, term in zip(arrays, terms, strict=True):
        for label, length in zip(term, shape_of(x), strict=True):
            if lengths.get(label, 1) == 1:
                lengths[label] = length
            elif length not in (1, lengths[label]):
                raise ShapeError(
                    f"'{label}' has length {lengths[label]}, but {length} in {describe(shape_of(x))}"
                )
    pending = [
        (broadcast_to(x, [lengths[label] for label in term]), term)
        for x, term in zip(arrays, terms, strict=True)
    ]
    x, labels = pending.pop(0)
    while pending:
        y, others = pending.pop(0)
        needed = {*wanted, *(label for _, term in pending for label in term)}
        x, labels = _reduced(x, labels, needed | {*others})
        y, others = _reduced(y, others, needed | {*labels})
        batch = [label for label in labels if label in others and label in needed]
        inner = [label for label in labels if label in others and label not in needed]
        rows = [label for label in labels if label not in others]
        columns = [label for label in others if label not in labels]
        stacked = [batch] if batch else []
        x, y = _grouped(x, labels, [*stacked, rows, inner]), _grouped(y, others, [*stacked, inner, columns])
        labels = batch + rows + columns
        x = reshape(TRACED.matmul(x, y) if inner else x * y, [lengths[label] for label in labels])
    x, labels = _reduced(x, labels, wanted)
    return transpose(x, [labels.index(label) for label in wanted])


def _reduced(x: Value, labels: Subscripts, needed: Collection[Hashable]) -> tuple[Value, Subscripts]:
    """With the diagonal taken where a label repeats, and summed over the labels that are not needed."""
    labels = list(labels)
    while repeated := [label for label in labels if labels.count(label) > 1]:
        first = labels.index(repeated[0])
        second = labels.index(repeated[0], first + 1)
        x = np.diagonal(x, 0, first, second)
        del labels[second]
        labels.append(labels.pop(first))
    axes = tuple(axis for axis, label in enumerate(labels) if label not in needed)
    return TRACED.sum(x, axes) if axes else x, [label for label in labels if label in needed]


def _grouped(x: Value, labels: Subscripts, groups: Sequence[Subscripts]) -> Value:
    """With one axis for each group of labels."""
    axes = [[labels.index(label) for label in group] for group in groups]
    shape = [prod(shape_of(x)[axis] for axis in group) for group in axes]
    return reshape(transpose(x, [axis for group in axes for axis in group]), shape)
