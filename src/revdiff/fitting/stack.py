"""Many small problems at once, as the wells of a plate and the steps of a profile are.

A call of SciPy's solver costs more than such a problem's arithmetic, and it takes one problem at a time.
Here arrays have an axis of trials, and then one of the groups that each trial fits together.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from revdiff.data.rows import Array
from revdiff.fitting.fit_problem import Problem
from revdiff.fitting.least_squares import lengths
from revdiff.fitting.losses import Points
from revdiff.fitting.triangle import upper_factor

_MOST_ROWS = 1000  # A larger problem is no quicker beside others.
_NUMBERS_AT_ONCE = 2**14
_LEAST_DAMPING, _MOST_DAMPING, _MOST_IDLE_STEPS = 1e-24, 1e8, 18


def _padded(problems: Sequence[Problem], height: int) -> Points:
    """A row for each problem. A short one repeats its first point."""
    parts = [p.points.part(np.arange(height) * (np.arange(height) < p.rows.size)) for p in problems]
    first, bends = parts[0], [part.bend for part in parts]
    arrays: Any = [None if first[i] is None else np.array([part[i] for part in parts]) for i in (1, 2, 3)]
    columns = {name: np.array([part.columns[name] for part in parts]) for name in first.columns}
    bend = None if first.bend is None else np.array(bends)[:, None]
    return first._replace(
        columns=columns, observed=arrays[0], sigmas=arrays[1], x_sigmas=arrays[2], bend=bend
    )


class Stack:
    """Problems that have one model and one loss."""

    def __init__(self, problems: Sequence[Problem]) -> None:
        self.problems, self.curve = problems, problems[0].curve
        sizes = np.array([problem.rows.size for problem in problems])
        self._height = height = max(sizes.max(), len(self.curve.unknowns.start) + 1)
        self._is_real = np.arange(height) < sizes[:, None]
        # The rows of one problem share the solution of a differential equation.
        is_stacked = height <= _MOST_ROWS and not self.curve.model.tolerance
        self._points = _padded(problems, height) if is_stacked else None

    def triangles(self, members: np.ndarray, x: Array) -> Array:
        """Of [J r], for each of these problems at its own `x`. One that is not finite is all infinite."""
        count = x.shape[-1] + 1
        which, points = members.ravel(), x.reshape(-1, count - 1)
        if self._points is None:
            factors = np.array([self.problems[i].triangle(one) for i, one in zip(which, points, strict=True)])
        else:
            factors, step = np.empty((len(which), count, count)), max(1, _NUMBERS_AT_ONCE // self._height)
            for part in (slice(start, start + step) for start in range(0, len(which), step)):
                space = np.empty((count + 1, len(which[part]), self._height))
                block = self.curve.weighed(
                    self._points.part(which[part]), list(points[part].T[..., None]), space
                )
                block[:, ~self._is_real[which[part]]] = 0.0
                factors[part] = upper_factor(np.moveaxis(block, 0, -1))
        factors[~np.isfinite(factors).all(axis=(1, 2))] = np.inf
        return factors.reshape(*members.shape, count, count)


def _misfits(factors: Array) -> Array:
    return lengths(factors[..., -1].reshape(len(factors), -1))


class Ends(NamedTuple):
    """For each trial: its unknowns, the length of its residuals, and that length's slope in the held one."""

    x: Array
    misfit: Array
    slope: Array


class Descent:
    """Levenberg and Marquardt's. `index` has, for each group, the places of its unknowns in a trial's vector.

    Each group's own unknowns are eliminated first, so the work grows only linearly with the groups.
    """

    def __init__(self, stack: Stack, index: np.ndarray) -> None:
        self._stack, self._index, self._unknowns = stack, index, stack.curve.unknowns
        self._is_shared = (index == index[0]).all(axis=0) & (len(index) > 1)
        self._order = np.argsort(self._is_shared, kind="stable")
        self.is_linear = np.empty(index.max() + 1, bool)  # By place in a trial's vector.
        self.is_linear[index] = stack.curve.is_linear

    def _step(self, factors: Array, x: Array, is_held: np.ndarray, damping: Array) -> Array:
        is_shared, (trials, groups, count) = self._is_shared, x.shape
        jacobian, residuals, scales = factors[..., :-1], factors[..., -1:], lengths(factors[..., :-1].mT)
        scales = np.where(is_shared, lengths(scales.mT)[:, None], scales)
        size = lengths(residuals.reshape(trials, -1))[:, None, None] + np.finfo(float).tiny
        scales = np.where(scales > np.finfo(float).tiny, scales, np.inf)
        jacobian, residuals = jacobian / scales[:, :, None], residuals / size[..., None]
        uphill = (jacobian * residuals).sum(axis=2)
        uphill = np.where(is_shared, uphill.sum(axis=1, keepdims=True), uphill)
        is_free = ~is_held & (x != np.where(uphill > 0, self._unknowns.lower, self._unknowns.upper))
        ridge = np.where(
            is_free,
            np.sqrt(np.maximum(damping, _LEAST_DAMPING)[:, None, None] / np.where(is_shared, groups, 1)),
            1.0,
        )
        damped = np.zeros((trials, groups, 2 * count + 1, count + 1))
        damped[:, :, : count + 1, :-1] = (jacobian * is_free[:, :, None])[..., self._order]
        damped[:, :, : count + 1, -1:] = -residuals
        damped[:, :, count + 1 :, :-1] = ridge[..., self._order, None] * np.eye(count)
        upper, own = upper_factor(damped), count - int(is_shared.sum())
        step, targets = np.empty((trials, groups, count, 1)), upper[:, :, :own, -1:]
        if own < count:
            joint = upper_factor(upper[:, :, own:, own:].reshape(trials, -1, count - own + 1))
            step[:, :, own:] = np.linalg.solve(joint[:, :-1, :-1], joint[:, :-1, -1:])[:, None]
            targets = targets - upper[:, :, :own, own:-1] @ step[:, :, own:]
        step[:, :, :own] = np.linalg.solve(upper[:, :, :own, :own], targets)
        return np.asarray(step[:, :, np.argsort(self._order), 0] * is_free * (size / scales))

    def misfits(self, members: np.ndarray, vectors: Array) -> Array:
        return _misfits(self._stack.triangles(members, self._unknowns.clipped(vectors[:, self._index])))

    def _tried(self, members: np.ndarray, x: Array, is_held: np.ndarray, aim: Array) -> tuple[Array, Array]:
        """The point and its triangles. Where that is no lower than `aim`, the linear unknowns are solved for
        again, since a straight step leaves a curved valley, such as one that runs to infinity.
        """
        factors, is_linear = self._stack.triangles(members, x), self._stack.curve.is_linear
        misfits = _misfits(factors)
        if is_linear.any() and (high := np.flatnonzero((aim < misfits) & (misfits < np.inf))).size:
            step = self._step(factors[high], x[high], is_held[high] | ~is_linear, np.zeros(len(high)))
            x[high] = self._unknowns.clipped(x[high] + step)
            factors[high] = self._stack.triangles(members[high], x[high])
        return x, factors

    def __call__(
        self,
        members: np.ndarray,
        start: Array,
        held: np.ndarray | None,
        tolerance: float,
        steps: int,
        damping: float,
    ) -> Ends:
        """Each trial holds the unknown at its place in `held`, if any. It ends when a step promises to
        remove less than `tolerance` times the length of the residuals, or several in a row remove as little.
        """
        x, count = self._unknowns.clipped(start[:, self._index]), len(start)
        is_held = self._index == np.broadcast_to(-1 if held is None else held, count)[:, None, None]
        misfits = _misfits(factors := self._stack.triangles(members, x))
        dampings, idle_steps, going = (
            np.full(count, damping),
            np.zeros(count),
            np.flatnonzero(np.isfinite(misfits)),
        )
        for _ in range(steps):
            if not going.size:
                break
            step = self._step(factors[going], x[going], is_held[going], dampings[going])
            promise = lengths((factors[going, ..., :-1] @ step[..., None]).reshape(len(going), -1))
            is_small = ~(promise > tolerance * misfits[going])
            is_going = ~(is_small & (dampings[going] <= _LEAST_DAMPING))
            if not (going := going[is_going]).size:
                break
            before, old = misfits[going], dampings[going]
            moved = self._unknowns.clipped(x[going] + step[is_going])
            moved, there = self._tried(members[going], moved, is_held[going], aim := before * (1 + 1e-14))
            taken = going[is_lower := (after := _misfits(there)) <= aim]
            x[taken], factors[taken], misfits[taken] = moved[is_lower], there[is_lower], after[is_lower]
            eased, raised = np.where(old > 1e-4, old / 8, old / 100), np.maximum(6 * old, old**0.5 / 100)
            dampings[going] = np.where(is_lower, eased, np.maximum(raised, 1e-14))
            # A damped step may be short for the damping alone.
            dampings[going[is_small[is_going]]] = _LEAST_DAMPING
            is_idle = ~(after < before * (1 - max(tolerance * tolerance, 1e-15)))
            idle_steps[going] = (idle_steps[going] + 1) * is_idle
            going = going[(dampings[going] < _MOST_DAMPING) & (idle_steps[going] < _MOST_IDLE_STEPS)]
        ends = start.copy()
        ends[:, self._index] = x
        pulls = (factors[..., :-1] * (factors[..., -1:] / misfits[:, None, None, None])).sum(axis=2)
        return Ends(ends, misfits, (pulls * is_held).sum(axis=(1, 2)))
