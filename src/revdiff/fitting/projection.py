"""Variable projection on a sample of the rows, for many trial points at once.

A trial gives only the unknowns that enter nonlinearly. The best values of the others then follow by
linear least squares, so they need no start. Arrays have a leading axis of trials.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from revdiff.calculus.derivatives import gradient_chain
from revdiff.chain.equation import problem_of
from revdiff.chain.nodes import Chain, outputs_of
from revdiff.chain.op import Value
from revdiff.data.rows import Array
from revdiff.fitting.fit_problem import Problem
from revdiff.interpret.arrays import ARRAYS

_NUMBERS_AT_ONCE = 2**14  # In each node's value, so that they stay in the cache.
CALL_OVERHEAD = 1500  # A call to NumPy takes as long as arithmetic on this many numbers.
_SOLVING = 25  # What the linear algebra costs, in nodes of the chain.
_EQUATION = 300  # And each result of an equation.
_ROUGH_TOLERANCE = 1e-5
_RIDGE = 1e-13
_FIRST_DAMPING, _MOST_DAMPING = 1e-2, 1e5


def cost_of(chain: Chain) -> int:
    """In nodes."""
    return len(chain.nodes) + _EQUATION * sum(len(x.lineage) for x in map(problem_of, chain.nodes) if x)


class Trials(NamedTuple):
    x: Array  # A row of all the unknowns for each trial.
    rss: Array  # On the sample, and infinite where the model is undefined.

    def best(self, count: int) -> Trials:
        """The lowest few. Of those that are equally low, and so probably the same, it takes one."""
        order = np.argsort(self.rss, kind="stable")
        rss = self.rss[order]
        order = order[np.isfinite(rss) & (np.diff(rss, prepend=-np.inf) > 1e-4 * rss)][:count]
        return Trials(self.x[order], self.rss[order])


def joined(parts: Sequence[Trials]) -> Trials:
    return Trials(*map(np.concatenate, zip(*parts, strict=True)))


def _normalized(columns: Array) -> tuple[Array, Array]:
    """Scales each to length 1, in place, and gives the lengths. One that cannot be scaled becomes 0."""
    lengths = np.sqrt(np.einsum("tcr,tcr->tc", columns, columns))
    is_lost = ~((lengths > 1e-150) & (lengths < 1e150))
    columns[is_lost], lengths[is_lost] = 0.0, np.inf
    columns *= 1 / lengths[..., None]
    return columns, lengths


def _regressed(columns: Array, targets: Array, ridge: Array | float = _RIDGE) -> Array:
    """For each target, the multiples of the unit `columns` whose sum is nearest to it."""
    products = columns @ columns.mT + np.multiply.outer(ridge, np.eye(columns.shape[1]))
    return np.asarray(np.linalg.solve(products, columns @ targets.mT).mT, np.float64)


class Projection:
    """`work` counts the arithmetic so far, in operations on one number."""

    def __init__(self, problem: Problem, most_rows: int) -> None:
        self.problem, self.work = problem, 0
        self.is_linear = problem.is_linear
        rows = problem.sample(most_rows)
        self.columns = {name: problem.rows.columns[name][rows] for name in problem.predictors}
        self.observed = problem.observed[rows]
        weights = np.ones(len(rows)) if problem.sigmas is None else 1 / problem.sigmas[rows]
        # In these units the data is about 1, so no square overflows.
        self._weights = weights / (abs(self.observed * weights).max() or 1.0)
        model = problem.model
        positions = np.array(model.varied_positions)
        self.chain = model.chain
        if model.tolerance:
            from revdiff.numerics.methods import roughened

            self.chain = roughened(model.chain, _ROUGH_TOLERANCE)
        self._basis = gradient_chain(self.chain, positions[self.is_linear].tolist())
        self._slopes = gradient_chain(self.chain, positions[~self.is_linear].tolist())

    def _outputs(self, chain: Chain, x: Array) -> tuple[Array, Array]:
        """The weighted residuals, and the chain's partials."""
        self.work += (cost_of(chain) + _SOLVING + 3 * len(chain.outputs)) * (
            len(x) * len(self.observed) + CALL_OVERHEAD
        )
        inputs: list[Value] = self.problem.model.inputs(self.columns, list(x.T[..., None]))
        value, *partials = outputs_of(chain, ARRAYS, inputs)
        weighted = np.empty((len(x), len(partials), len(self.observed)))
        for position, partial in enumerate(partials):
            np.multiply(partial, self._weights, out=weighted[:, position])
        residuals = np.broadcast_to((self.observed - value) * self._weights, (len(x), len(self.observed)))
        return residuals, weighted

    def _project(self, x: Array) -> tuple[Trials, Array, Array]:
        """The trials with their best linear unknowns, their residuals, and the unit basis that is free."""
        unknowns, is_linear = self.problem.unknowns, self.is_linear
        x = np.where(is_linear, 0.0, x)
        target, basis = self._outputs(self._basis, x)
        is_defined = np.isfinite(basis.sum(axis=(1, 2)))
        basis, lengths = _normalized(basis)
        lower, upper = unknowns.lower[is_linear], unknowns.upper[is_linear]
        # An unknown that passes its bound is held there, and the others are solved for again.
        held = np.zeros(lengths.shape)
        while True:
            multiples = _regressed(basis, target[:, None])
            is_free = basis.any(axis=2) if np.isfinite([lower, upper]).any() else np.True_
            wanted = np.where(is_free, multiples[:, 0] / lengths, held)
            held = np.clip(wanted, lower, upper)
            if not (passes := is_free & (abs(held - wanted) > 0)).any():
                break
            target = target - (np.where(passes, held * lengths, 0.0)[:, None] @ basis)[:, 0]
            basis[passes] = 0.0
        x[:, is_linear] = held
        residuals = target - (multiples @ basis)[:, 0]
        rss = np.einsum("tr,tr->t", residuals, residuals)
        return Trials(x, np.where(is_defined & np.isfinite(rss), rss, np.inf)), residuals, basis

    def tried(self, x: Array) -> Trials:
        step = max(1, _NUMBERS_AT_ONCE // len(self.observed))
        return joined([self._project(x[start : start + step])[0] for start in range(0, len(x) or 1, step)])

    def rank(self, x: Array) -> int:
        """Of the Jacobian at one point, counting only what is far above rounding."""
        slopes = np.hstack([self._outputs(chain, x[None])[1] for chain in (self._basis, self._slopes)])
        return int(np.linalg.matrix_rank(_normalized(slopes)[0][0], tol=1e-8))

    def _step(self, x: Array, residuals: Array, basis: Array, damping: Array) -> Array:
        """Levenberg and Marquardt's, on the part of each slope that the linear unknowns cannot mimic."""
        unknowns, moves = self.problem.unknowns, ~self.is_linear
        slopes, lengths = _normalized(self._outputs(self._slopes, x)[1])
        slopes, shares = _normalized(slopes - _regressed(basis, slopes) @ basis)
        downhill = (slopes @ residuals[..., None])[..., 0]
        is_pressed = x[:, moves] == np.where(downhill > 0, unknowns.upper[moves], unknowns.lower[moves])
        slopes[is_pressed | (shares < 1e-9)] = 0.0
        moved = x.copy()
        moved[:, moves] += _regressed(slopes, residuals[:, None], damping)[:, 0] / lengths / shares
        return unknowns.clipped(moved)

    def descended(self, x: Array, steps: int, tolerance: float = 1e-4) -> Trials:
        """Each trial goes downhill, until a step lowers its rss by less than the share `tolerance`."""
        trials, residuals, basis = self._project(x)
        damping, going = np.full(len(x), _FIRST_DAMPING), np.flatnonzero(np.isfinite(trials.rss))
        for _ in range(steps):
            if not going.size:
                break
            moved = self._step(trials.x[going], residuals[going], basis[going], damping[going])
            there, new_residuals, new_basis = self._project(moved)
            fall = 1 - there.rss / trials.rss[going]
            is_lower = fall > 0
            for old, new in zip((*trials, residuals, basis), (*there, new_residuals, new_basis), strict=True):
                old[going[is_lower]] = new[is_lower]
            damping[going] = np.maximum(damping[going] * np.where(is_lower, 0.2, 10.0), _RIDGE)
            going = going[(abs(fall) > tolerance) & (damping[going] < _MOST_DAMPING)]
        return trials
