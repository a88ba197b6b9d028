"""`minimize` for more unknowns than a dense Hessian suits: Newton's method on a sparse one, with damping."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from revdiff.data.rows import Array
from revdiff.fitting.descent import quasi_newton_descent
from revdiff.fitting.landscape import RUNS_AWAY, Landscape, finite

_MOST_STEPS, _MOST_KICKS = 1000, 3
_LEAST_DAMPING, _MOST_DAMPING = 1e-10, 1e12  # Of the largest curvature.
_UNCONFIRMED = (
    "with this many unknowns, a minimum is confirmed only where the function curves up in every direction"
)


class _Quadratic:
    """The slopes and curvatures of the free unknowns at `x`, in units that make an unknown about 1."""

    def __init__(self, land: Landscape, x: Array) -> None:
        self._land, self._x, self._free = land, x, land.free(x)
        self._units = land.units(x)[self._free]
        scaling = sparse.diags_array(self._units)
        self._slopes = land.gradient(x)[self._free] * self._units
        self.matrix = scaling @ land.sparse_hessian(x)[self._free][:, self._free] @ scaling

    def _factors(self, shift: Array) -> Any:
        """None unless the shifted matrix is positive definite, which its pivots tell if no row is moved."""
        matrix = (self.matrix + sparse.diags_array(shift)).tocsc()
        matrix.data = finite(matrix.data)
        try:
            factors = splu(matrix, diag_pivot_thresh=0, options={"SymmetricMode": True})
        except RuntimeError:
            return None
        return (
            factors if (factors.perm_r == factors.perm_c).all() and (factors.U.diagonal() > 0).all() else None
        )

    def moved(self, damping: float) -> Array | None:
        if not self._free.any():
            return self._x
        scale = max(abs(finite(self.matrix.data)).max(initial=0), abs(finite(self._slopes)).max())
        if (factors := self._factors(np.full(len(self._units), damping * scale))) is None:
            return None
        moved = self._x.copy()
        moved[self._free] -= factors.solve(finite(self._slopes)) * self._units
        return self._land.unknowns.clipped(moved)

    def is_strict_minimum(self) -> bool:
        """It curves up in every free direction, and Newton's step changes neither x nor that curvature."""
        moved, land, curvatures = self.moved(0.0), self._land, self.matrix.diagonal()
        if moved is None or (abs(moved - self._x) > 1e-8 * land.units(self._x)).any():
            return False
        if not (np.isfinite(self.matrix.data).all() and np.isfinite(self._slopes).all()):
            return False
        there = land.sparse_hessian(moved).diagonal()[self._free] * self._units**2
        is_steady = bool((abs(there - curvatures) < 0.01 * curvatures).all())
        return is_steady and (not self._free.any() or self._factors(-1e-14 * curvatures) is not None)


def _descend(land: Landscape, x: Array) -> Array:
    """The value goes flat at half the digits. Past that, a step counts if it is shorter than the last."""
    height, damping, last = land.value(x), 0.0, math.inf
    for _ in range(_MOST_STEPS):
        near, noise = _Quadratic(land, x), land.noise(x)
        while damping < _MOST_DAMPING:
            if (moved := near.moved(damping)) is not None:
                lower, length = land.value(moved), (abs(moved - x) / land.units(x)).max()
                if lower < height - noise or (lower <= height + noise and length < last):
                    break
            damping = max(8 * damping, _LEAST_DAMPING)
        if moved is None or damping >= _MOST_DAMPING:
            break
        x, height, last, damping = moved, lower, length, damping / 8 * (damping > _LEAST_DAMPING)
        if length < 1e-13 or land.is_out_of_work or land.has_run_away(x):
            break
    return x


def sparse_search(land: Landscape) -> tuple[Array, bool, list[str]]:
    """Where it ends, whether that is a minimum, and what else to say."""
    x, random = land.unknowns.start, np.random.default_rng(0)
    land.sparse_hessian(x)  # If it is dense, that is an error now.
    best = x = _descend(land, quasi_newton_descent(land, x, 200))
    for kicks in range(_MOST_KICKS + 1):
        if land.has_run_away(best):
            return best, False, [RUNS_AWAY]
        if _Quadratic(land, best).is_strict_minimum():
            return best, True, []
        if kicks == _MOST_KICKS or land.is_out_of_work:
            break
        kicked = land.unknowns.clipped(best + 1e-3 * land.units(best) * random.standard_normal(len(x)))
        x = _descend(land, quasi_newton_descent(land, kicked if math.isfinite(land.value(kicked)) else best))
        if not land.value(x) < land.value(best) - land.noise(best):
            break
        best = x
    return best, False, [_UNCONFIRMED]
