"""A formula as `minimize` sees it: a height, slopes and curvatures over one vector."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from revdiff.api.compiled import CompiledFunction, SparseFunction
from revdiff.api.models import FormulaModel
from revdiff.calculus.programs import hessian_matrix
from revdiff.data.rows import Array
from revdiff.data.rowwise import has_kinks
from revdiff.errors import FormulaError, LimitError
from revdiff.fitting.unknowns import MOST_UNKNOWNS, Unknowns
from revdiff.formula import Formula

RUNAWAY = 1e30  # Times the starting value.
RUNS_AWAY = "the value keeps falling as the point runs away; --bounds may help"
LEVELS_OFF = "the function levels off here, and no minimum is in sight; start elsewhere"
STILL_FALLING = "the value was still falling; start elsewhere, or give --bounds"
FEW_UNKNOWNS = 30
_NATIVE_ELEMENTS = 1_000_000
_LONGEST_SPARSE_ROW = 200  # On average.
_EVALUATIONS_PER_UNKNOWN = 20_000


def finite(array: Array) -> Array:
    return np.where(np.isfinite(array), array, 0.0)


class Landscape:
    """The formula as a function of one vector. It is infinite where it is undefined or out of bounds.

    It counts its evaluations, a Hessian as one for each unknown, so that a search ends alike on any machine.
    """

    def __init__(self, formula: Formula, unknowns: Unknowns) -> None:
        chain = formula.chain(formula.inputs())
        if chain.outputs[0].shape:
            raise FormulaError(
                "an extremum needs one number, and this is an array; try sum(…)", formula.definition.span
            )
        is_large = sum(math.prod(node.shape) for node in chain.nodes) > _NATIVE_ELEMENTS
        kind = SparseFunction if unknowns.are_many else CompiledFunction
        self._function = kind(FormulaModel(formula), unknowns.names, native=is_large or unknowns.are_many)
        self.unknowns = unknowns
        self.has_kinks = has_kinks(chain)
        self._sizes = np.where(unknowns.start == 0, 1.0, abs(unknowns.start))
        self._evaluations_left = _EVALUATIONS_PER_UNKNOWN * min(len(unknowns.start), FEW_UNKNOWNS)

    @property
    def is_out_of_work(self) -> bool:
        return self._evaluations_left <= 0

    def units(self, x: Array) -> Array:
        return np.maximum(abs(x), self._sizes)

    def has_run_away(self, x: Array) -> bool:
        return bool((abs(x) > RUNAWAY * np.maximum(self._sizes, 1.0)).any() or self.value(x) < -1e250)

    def value(self, x: Array) -> float:
        self._evaluations_left -= 1
        value = (
            self._function(**self.unknowns.point(x)) if (self.unknowns.clipped(x) == x).all() else math.nan
        )
        return math.inf if math.isnan(value) else float(value)

    def gradient(self, x: Array) -> Array:
        self._evaluations_left -= 1
        return self.unknowns.vector(self._function.value_and_grad(**self.unknowns.point(x))[1])

    def hessian(self, x: Array) -> Array:
        self._evaluations_left -= len(x)
        blocks: Array = hessian_matrix(
            self._function.hessian(**self.unknowns.point(x)), (), self.unknowns.sizes
        )
        return blocks

    def sparse_hessian(self, x: Array) -> Any:
        self._evaluations_left -= FEW_UNKNOWNS
        matrix = self._function.hessian(**self.unknowns.point(x))
        if matrix.nnz > max(MOST_UNKNOWNS**2, _LONGEST_SPARSE_ROW * len(x)):
            raise LimitError(
                f"there are {len(x):,} unknowns, and with a dense Hessian the limit is {MOST_UNKNOWNS:,}; "
                "for more, pass revdiff.compile's value_and_grad to scipy.optimize.minimize"
            )
        return matrix

    def free(self, x: Array) -> np.ndarray:
        """The unknowns that are not pressed against a bound."""
        slope = self.gradient(x)
        return np.asarray(
            ~((x == self.unknowns.lower) & (slope > 0) | (x == self.unknowns.upper) & (slope < 0))
        )

    def noise(self, x: Array) -> float:
        """How much the value changes by rounding alone."""
        here = self.value(x)
        near = [self.value(self.unknowns.clipped(x * (1 + k * 1e-14))) for k in (-3, -1, 2, 4)]
        return 1e-15 * abs(here) + 4 * max(
            (abs(value - here) for value in near if math.isfinite(value)), default=0
        )
