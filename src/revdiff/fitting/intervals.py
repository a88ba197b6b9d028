"""Profile intervals: how far an unknown can go, with the others refitted, before the loss rises too much.

All ends are sought at once. Each walks outwards by Newton's method on the root of the rise, which is a
straight line if the model is linear. It keeps the furthest point inside, and the nearest outside.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from revdiff.data.rows import Array
from revdiff.fitting.inference import Inference
from revdiff.fitting.request import Progress
from revdiff.fitting.solving import Solved
from revdiff.fitting.stack import Descent, Ends, Stack

_MOST_ROUNDS, _STEPS = 150, 60
_LEVEL, _ENDLESS = 100.0, 1e12  # Distances, in units of the value or its error.
_NEAR_ZERO = 0.01  # Of the value.
_NUMBERS_AT_ONCE = 2**17


class Profile(NamedTuple):
    """`ends` has a row of low and high for each unknown."""

    ends: Array
    has_met_lower: bool = False


class _Setout(NamedTuple):
    """Where one walk begins. It holds the unknown at `held`, which may go as far as `limit`."""

    members: np.ndarray
    x: Array
    misfit: float
    rise: float  # The root of the rise in the loss that marks the end.
    held: int
    tangent: Array  # How all unknowns move at first. It is 1 or -1 for the held one.
    reach: float  # Where a linear model would end.
    limit: float


class _Walks:
    """Arrays have an element for each walk. Distances are from the minimum, and the height is 1 at an end."""

    def __init__(self, descent: Descent, setouts: Sequence[_Setout]) -> None:
        self._descent, count = descent, len(setouts)
        (
            self._members,
            self._points,
            self._least,
            self._rise,
            self._held,
            self._tangents,
            reach,
            self._limit,
        ) = map(np.array, zip(*setouts, strict=True))
        self._value, self._side = (x[np.arange(count), self._held] for x in (self._points, self._tangents))
        self._scale, self._room = np.maximum(reach, abs(self._value)), abs(self._limit - self._value)
        self._tolerance = float(np.clip(1e-5 * (self._rise / self._least).min(), 1e-9, 1e-3))
        self._inner, self._inner_height, self._outer = (
            np.zeros(count),
            np.zeros(count),
            np.full(count, np.inf),
        )
        self._mark, self._mark_height, self._is_flat = (
            self._value.copy(),
            np.zeros(count),
            np.zeros(count, bool),
        )
        self._streak = np.zeros(count)  # Of steps that stayed inside.
        self._aims = self._short_of_zero(np.arange(count), np.minimum(reach / 2, self._room))
        self._found = np.where(self._room > 0, np.nan, 0.0)
        self.has_met_lower = np.zeros(count, bool)

    def _short_of_zero(self, going: np.ndarray, aims: Array) -> Array:
        """A ridge at 0 often parts a mirror image, as of a width. So a walk comes near before it crosses."""
        to_zero = -self._side[going] * self._value[going]
        left = 1 - self._inner[going] / to_zero
        is_far = (to_zero > 0) & (left > _NEAR_ZERO)
        return np.where(is_far, np.minimum(aims, to_zero * (1 - left * np.minimum(left, 0.4))), aims)

    def _refitted(self, going: np.ndarray) -> Ends:
        """It starts along the way so far, unless the others do better by staying, and flips no sign."""
        points, steps = self._points[going], self._tangents[going] * (self._aims - self._inner)[going, None]
        is_held = np.arange(points.shape[1]) == self._held[going, None]
        onward = np.where(
            is_held | (points * (points + steps) >= 0) | self._descent.is_linear, points + steps, points / 4
        )
        members, staying = self._members[going], points + steps * is_held
        is_onward = ~(self._descent.misfits(members, staying) < self._descent.misfits(members, onward))
        starts = np.where(is_onward[:, None], onward, staying)
        return self._descent(members, starts, self._held[going], self._tolerance, _STEPS, 0.0)

    def _note_flatness(self, inside: np.ndarray) -> None:
        """Whether the height stayed the same while the value last grew or shrank by half."""
        values = self._value + self._side * self._inner
        moved = inside[abs(np.log(values / self._mark))[inside] > np.log(1.5)]
        self._is_flat[moved] = abs(self._inner_height - self._mark_height)[moved] < 1e-3
        self._is_flat &= abs(self._inner_height - self._mark_height) < 1e-3
        self._mark[moved], self._mark_height[moved] = values[moved], self._inner_height[moved]

    def _step(self, going: np.ndarray) -> None:
        ends, aim, last = self._refitted(going), self._aims[going], self._inner[going]
        least, rise, scale, room = (x[going] for x in (self._least, self._rise, self._scale, self._room))
        squared = (ends.misfit - least) / rise * (ends.misfit + least) / rise
        self.has_met_lower[going] |= squared < -0.01
        height = np.sqrt(np.maximum(squared, 0.0))
        slope = self._side[going] * ends.slope / rise * ends.misfit / rise / height
        newton, is_inside = np.where(slope > 0, aim + (1 - height) / slope, np.inf), height < 1
        is_level = (aim > _LEVEL * scale) & (aim > 1.9 * last)
        is_level &= abs(height - self._inner_height[going]) < 0.01 * (1 - height)

        inside = going[is_inside]
        self._tangents[inside] = ((ends.x - self._points[going]) / (aim - last)[:, None])[is_inside]
        self._tangents[inside, self._held[inside]] = self._side[inside]
        self._points[inside] = ends.x[is_inside]
        self._inner[inside], self._inner_height[inside] = aim[is_inside], height[is_inside]
        self._note_flatness(inside)
        low, high = self._inner[going], np.where(aim < self._outer[going], self._outer[going], np.inf)
        self._outer[going] = high = np.where(is_inside, high, aim)
        self._streak[going] = streak = np.where(is_inside, self._streak[going] + 1, 0)

        is_endless = is_inside & ((aim >= room) | is_level | (aim > _ENDLESS * scale))
        is_at_wall = high - low < 1e-10 * np.minimum(high, scale + low)
        polished = np.minimum(np.where(abs(newton - aim) < 1e-3 * aim, newton, aim), room)
        self._found[going] = np.select(
            [abs(height - 1) < 1e-5, is_endless, is_at_wall], [polished, room, low], np.nan
        )

        # A point may have been outside only for a poor start, so it is tried again from nearer.
        otherwise = np.where(is_inside & (streak % 3 == 0), high, (low + high) / 2)
        bracketed = np.where((low < newton) & (newton < high), newton, otherwise)
        onward = np.minimum(newton, low * np.minimum(1.5 + 1.5 ** (streak - 1), 10))
        self._aims[going] = self._short_of_zero(
            going, np.minimum(np.where(high < np.inf, bracketed, onward), room)
        )

    def ends(self) -> Array:
        for _ in range(_MOST_ROUNDS):
            if not (going := np.flatnonzero(np.isnan(self._found))).size:
                break
            self._step(going)
        # On a plateau, as where a step has become sheer, only overflow ends a walk short of 0 or infinity.
        is_stopped = (
            self._is_flat
            & (self._mark_height > 0.01)
            & (np.isnan(self._found) | (self._found == self._inner))
        )
        to_zero = -self._side * self._value
        onward = np.where(to_zero > self._inner, np.minimum(to_zero, self._room), self._room)
        self._found = np.where(is_stopped, onward, self._found)
        return np.where(self._found == self._room, self._limit, self._value + self._side * self._found)


def _setouts(
    solved: Solved, inference: Inference, level: float, members: np.ndarray, ends: Array
) -> Iterator[_Setout]:
    """It fills `ends` as for a linear model, and gives a walk for each end that may differ from that."""
    at, errors, multiple = solved.at, inference.errors(), inference.multiple(level)
    problem, unknowns = solved.ensemble.problems[0], solved.ensemble.unknowns
    if not solved.converged or np.isnan(rise := multiple * inference.unit):
        return
    sizes, limits = errors.of_parameters, (unknowns.lower, unknowns.upper)
    ends.T[:] = [unknowns.clipped(at.x + side * multiple * sizes) for side in (-1, 1)]
    is_straight = problem.is_linear.all() and np.isinf(limits).all() and problem.points.is_plain
    if is_straight or rise < 1e4 * solved.ensemble.noise:
        return
    tangents = np.nan_to_num(errors.correlation * sizes / sizes[:, None], posinf=0.0, neginf=0.0)
    for held in np.flatnonzero(errors.is_known).tolist():
        for side, limit in zip((-1, 1), limits, strict=True):
            tangent, reach = side * tangents[held], multiple * sizes[held]
            yield _Setout(members, at.x, at.misfit, rise, held, tangent, reach, limit[held])


def profiles(fits: Sequence[tuple[Solved, Inference]], level: float, progress: Progress) -> list[Profile]:
    """The fits have the same unknowns, and the same number of groups. An end that is not found is NaN."""
    first = fits[0][0].ensemble
    members = np.arange(len(fits) * len(first.problems)).reshape(len(fits), -1)
    ends, has_met_lower = (
        np.full((len(fits), len(first.unknowns.start), 2), np.nan),
        np.zeros(len(fits), bool),
    )
    setouts = [x for i, fit in enumerate(fits) for x in _setouts(*fit, level, members[i], ends[i])]
    descent = Descent(Stack([x for solved, _ in fits for x in solved.ensemble.problems]), first.index)
    step = max(1, _NUMBERS_AT_ONCE // (first.rows * (first.index.shape[1] + 2)))
    step = min(step, 8) if first.problems[0].model.tolerance else step  # Equations are solved one by one.
    for start in range(0, len(setouts), step):
        progress("intervals", start, len(setouts))
        walks = _Walks(descent, some := setouts[start : start + step])
        for setout, end, is_lower in zip(some, walks.ends(), walks.has_met_lower, strict=True):
            number = setout.members[0] // len(first.problems)
            ends[number, setout.held, int(setout.tangent[setout.held] > 0)] = end
            has_met_lower[number] |= is_lower
    return list(map(Profile, ends, has_met_lower.tolist()))
