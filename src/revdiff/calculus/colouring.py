"""Groups the columns of a sparse Jacobian that share no row, so that one forward sweep finds them all.

A long row would part all its columns. So those are left to reverse sweeps, and are grouped likewise.
"""

from __future__ import annotations

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from revdiff.calculus.derivatives import Mode
from revdiff.calculus.sparsity import Pattern

_FEW_OFFSETS = 200


class Colouring(NamedTuple):
    """The sweep that seeds each column, and each row; or -1 for none."""

    columns: np.ndarray
    rows: np.ndarray


def _periodic(pattern: Pattern, fewest: int) -> np.ndarray | None:
    """On a regular grid, every p-th column will do, if p divides no distance within a row."""
    lengths = np.diff(pattern.indptr)
    if fewest > _FEW_OFFSETS // 4:
        return None
    rows, is_distance = np.repeat(np.arange(len(lengths)), lengths), np.zeros(pattern.shape[1], bool)
    for shift in range(1, fewest):
        is_distance[(pattern.indices[shift:] - pattern.indices[:-shift])[rows[shift:] == rows[:-shift]]] = (
            True
        )
        if np.count_nonzero(is_distance) > _FEW_OFFSETS:
            return None
    distances = np.flatnonzero(is_distance)
    period = next((p for p in range(fewest, fewest * 3 // 2 + 1) if (distances % p).all()), None)
    return None if period is None else np.arange(pattern.shape[1]) % period


def _greedy(pattern: Pattern) -> np.ndarray:
    """Each column takes the first colour that none of its rows has. Those of a row are an int's bits."""
    by_column = pattern.tocsc()
    rows, taken, colours = by_column.indices.tolist(), [0] * pattern.shape[0], []
    for start, end in pairwise(by_column.indptr.tolist()):
        own, used = rows[start:end], 0
        for row in own:
            used |= taken[row]
        colour = ~used & (used + 1)
        for row in own:
            taken[row] |= colour
        colours.append(colour.bit_length() - 1)
    return np.array(colours, int)


def _column_colours(pattern: Pattern) -> np.ndarray:
    if not pattern.nnz:
        return np.full(pattern.shape[1], -1)
    pattern.sort_indices()
    found = _periodic(pattern, int(np.diff(pattern.indptr).max()))
    is_used = np.bincount(pattern.indices, minlength=pattern.shape[1]) > 0
    return np.where(is_used, _greedy(pattern) if found is None else found, -1)


def _longest_forward_row(pattern: Pattern) -> int:
    """The length that needs fewest sweeps: that many forward, and the fullest column of the rest."""
    lengths = np.diff(pattern.indptr)

    def sweeps(longest: int) -> int:
        rest = pattern.indices[np.repeat(lengths > longest, lengths)]
        return longest + (int(np.bincount(rest).max()) + 1 if rest.size else 0)

    distinct = np.flatnonzero(np.bincount(lengths, minlength=1))
    is_before_leap = np.append(distinct[1:] > 1.5 * distinct[:-1], True)
    return min([*distinct[is_before_leap].tolist()[::-1], 0], key=sweeps)


def colouring(pattern: Pattern, mode: Mode | None) -> Colouring:
    longest = {"forward": pattern.shape[1], "reverse": 0}[mode] if mode else _longest_forward_row(pattern)
    is_long, rows = np.diff(pattern.indptr) > longest, np.full(pattern.shape[0], -1)
    rows[is_long] = _column_colours(pattern[is_long].T.tocsr())
    return Colouring(_column_colours(pattern[~is_long]), rows)
