"""A minimum under constraints: SciPy's SLSQP, then Newton's method on Lagrange's conditions."""

from __future__ import annotations

import math
import warnings
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
from scipy import linalg, optimize

from revdiff.data.rows import Array
from revdiff.fitting.constraints import Constraints
from revdiff.fitting.landscape import LEVELS_OFF, RUNS_AWAY, STILL_FALLING, Landscape, finite
from revdiff.fitting.least_squares import lengths

_MOST_ROUNDS, _MOST_CLOSING_STEPS, _KICKS = 10, 100, 8
_FAR = 1e3  # Times the start.
_HUGE = 1e30  # What SLSQP is told where a value is undefined.


class _Place:
    """A point, with everything in units that make each unknown and each slope about 1.

    The bounds follow the constraints as further rows.
    """

    def __init__(self, land: Landscape, constraints: Constraints, x: Array) -> None:
        self.x, self.units, self.height = x, land.units(x), land.value(x)
        self._land, self._constraints, limits = land, constraints, land.unknowns
        slopes, values = finite(constraints.jacobian(x)), constraints.values(x)
        # Rounding alone leaves a constraint this far from 0.
        slack = max(1e-12, constraints.tolerance) * abs(slopes) @ (abs(x) + 1e-5 * self.units)
        self.is_broken = ~(np.where(constraints.is_equality, abs(values), -values) <= slack)
        self.scales = np.where((sizes := lengths(slopes * self.units)) > 0, sizes, 1.0)
        self._rows = np.vstack([slopes * self.units / self.scales[:, None], np.eye(len(x)), -np.eye(len(x))])
        self._gaps = np.concatenate(
            [values / self.scales, (x - limits.lower) / self.units, (limits.upper - x) / self.units]
        )
        self._is_equality = np.pad(constraints.is_equality, (0, 2 * len(x)))
        slope = land.gradient(x) * self.units
        self.steepness = float(lengths(finite(slope))) or 1.0
        # An infinite slope, as of a square root at its bound, is only a very steep one.
        self.slope = np.nan_to_num(slope, posinf=1e6 * self.steepness, neginf=-1e6 * self.steepness)

    @property
    def is_feasible(self) -> bool:
        return math.isfinite(self.height) and not self.is_broken.any()

    def conditions(self) -> _Conditions:
        count, near = len(self.scales), self._is_equality | (self._gaps < 1e-7)
        weights = np.zeros(len(near))
        if near.any():
            limits = np.where(self._is_equality[near], -np.inf, 0.0), np.inf
            found = optimize.lsq_linear(
                self._rows[near].T, self.slope / self.steepness, limits, method="bvls"
            )
            weights[near] = found.x * self.steepness
        active = self._is_equality | (weights > 1e-12 * self.steepness) | (self._gaps < 0)
        rows, left = self._rows[active], self.slope - weights @ self._rows
        curvature = self._land.hessian(self.x) - self._constraints.hessian(
            self.x, weights[:count] / self.scales
        )
        curvature = finite(curvature * np.outer(self.units, self.units))
        free = linalg.null_space(rows, rcond=1e-10) if len(rows) else np.eye(len(self.x))
        back = np.linalg.lstsq(rows, -finite(self._gaps[active]), rcond=1e-10)[0]
        curvatures, axes = np.linalg.eigh(free.T @ curvature @ free)
        pulls = (left + curvature @ back) @ free @ axes
        size = abs(curvature).max() + self.steepness * active.any()
        is_firm = curvatures > 1e-12 * size
        step = back - free @ axes @ np.where(is_firm, pulls / curvatures, 0.0)
        is_level = (abs(pulls[~is_firm]) <= 1e-9 * size).all() and abs(step).max() < 1e-7
        softest = free @ axes[:, 0] if len(curvatures) else np.zeros(len(self.x))
        multipliers = weights[:count] / self.scales
        return _Conditions(
            multipliers, step * self.units, bool(is_level), bool(is_firm.all()), softest, not size
        )


class _Conditions(NamedTuple):
    """It `is_level` if Lagrange's conditions hold, and `is_firm` if it curves up along the constraints."""

    multipliers: Array
    step: Array
    is_level: bool
    is_firm: bool
    softest: Array
    is_flat: bool


def _by_slsqp(land: Landscape, constraints: Constraints, start: _Place) -> Array:
    units, limits = start.units, land.unknowns

    def point(u: Array) -> Array:
        return limits.clipped(np.nan_to_num(u * units))

    def rows(kind: str, mask: np.ndarray) -> dict[str, object]:
        return {
            "type": kind,
            "fun": lambda u: np.fmax((constraints.values(point(u)) / start.scales)[mask], -_HUGE).clip(
                max=_HUGE
            ),
            "jac": lambda u: finite(constraints.jacobian(point(u)) * units / start.scales[:, None])[mask],
        }

    # SLSQP refuses equalities that repeat one another. The test afterwards sees them all.
    equalities, kept = np.flatnonzero(constraints.is_equality), np.zeros(len(start.scales), bool)
    if equalities.size:
        slopes = finite(constraints.jacobian(start.x) * units / start.scales[:, None])[equalities]
        upper, order = linalg.qr(slopes.T, mode="r", pivoting=True)
        kept[equalities[order[: (abs(np.diag(upper)) > 1e-10).sum()]]] = True
    masks = {"eq": kept, "ineq": ~constraints.is_equality}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        result = optimize.minimize(
            lambda u: float(np.clip((land.value(point(u)) - start.height) / start.steepness, -_HUGE, _HUGE)),
            start.x / units,
            method="SLSQP",
            jac=lambda u: finite(land.gradient(point(u)) * units / start.steepness),
            bounds=optimize.Bounds(limits.lower / units, limits.upper / units),
            constraints=[rows(kind, mask) for kind, mask in masks.items() if mask.any()],
            options={"ftol": 1e-14, "maxiter": 200},
        )
    return point(result.x)


def _descended(land: Landscape, constraints: Constraints, x: Array) -> tuple[_Place, _Conditions]:
    """SLSQP's value goes flat at half the digits. Newton's steps, while they shrink, win the rest."""
    here = _Place(land, constraints, x)
    if math.isfinite(here.height) and math.isfinite(land.value(moved := _by_slsqp(land, constraints, here))):
        here = _Place(land, constraints, moved)
    conditions = here.conditions()
    for _ in range(_MOST_CLOSING_STEPS):
        length = abs(conditions.step / here.units).max()
        moved = land.unknowns.clipped(here.x + conditions.step)
        if not 0 < length < 0.1 or not math.isfinite(land.value(moved)):
            break
        further = (there := _Place(land, constraints, moved)).conditions()
        if not abs(further.step / here.units).max() < 0.9 * length:
            break
        here, conditions = there, further
    return here, conditions


def _restarts(land: Landscape, here: _Place, softest: Array, random: np.random.Generator) -> Iterator[Array]:
    """This point, its neighbours along the softest way, and others at random around it or the start."""
    sizes = np.geomspace(0.01, 1.0 if here.is_feasible else 3.0, _KICKS)
    kicks = random.standard_normal((_KICKS, len(here.x))) * sizes[:, None]
    yield from (here.x + kick * here.units for kick in (0 * softest, 0.05 * softest, -0.05 * softest, *kicks))
    if not here.is_feasible:
        yield from (land.unknowns.start * (1 + kick) + kick for kick in kicks)


def _lower_ends(
    land: Landscape, constraints: Constraints, here: _Place, restarts: Iterable[Array], margin: float
) -> Iterator[tuple[_Place, _Conditions]]:
    """Those that meet the constraints. A kink's slope can hide a gentle fall, so far unknowns double too."""
    for x in restarts:
        if land.is_out_of_work:
            return
        there, conditions = _descended(land, constraints, land.unknowns.clipped(x))
        if there.is_feasible and (not here.is_feasible or there.height < here.height - margin):
            yield there, conditions
    for position in np.flatnonzero(abs(here.x) > _FAR * land.units(land.unknowns.start)):
        there = _Place(land, constraints, here.x * (1 + (np.arange(len(here.x)) == position)))
        if there.is_feasible and there.height < here.height:
            yield there, there.conditions()


def _unmet(constraints: Constraints, here: _Place) -> str:
    verdicts = constraints.by_label(here.is_broken.astype(float))
    broken = [label for label, x in verdicts.items() if np.any(x)]
    others = " along with the other constraints" * (len(broken) < len(verdicts))
    return f"no point was found that meets {' and '.join(broken)}{others}"


def constrained_search(land: Landscape, constraints: Constraints) -> tuple[Array, bool, list[str], Array]:
    """Where it ends, whether that is a minimum, what else to say, and the multipliers."""
    has_kinks, random = land.has_kinks or constraints.has_kinks, np.random.default_rng(0)
    unknown = np.full(len(constraints.is_equality), math.nan)
    negligible = 1e-20 * _Place(land, constraints, land.unknowns.start).steepness
    here, conditions = _descended(land, constraints, land.unknowns.start)
    for _ in range(_MOST_ROUNDS):
        if here.is_feasible and land.has_run_away(here.x):
            return here.x, False, [RUNS_AWAY], unknown
        if here.is_feasible and conditions.is_level and conditions.is_firm and not has_kinks:
            return here.x, True, [], conditions.multipliers
        margin = land.noise(here.x) + (1e-9 if has_kinks else 1e-13) * here.steepness + negligible
        restarts = _restarts(land, here, conditions.softest, random)
        if not (lower := next(_lower_ends(land, constraints, here, restarts, margin), None)):
            break
        here, conditions = lower
    else:
        return here.x, False, [STILL_FALLING], unknown
    if not here.is_feasible:
        return here.x, False, [_unmet(constraints, here)], unknown
    if land.is_out_of_work or not (conditions.is_level or has_kinks) or conditions.is_flat:
        return here.x, False, [LEVELS_OFF], unknown
    return here.x, True, [], conditions.multipliers if conditions.is_level else unknown
