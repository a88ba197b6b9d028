"""Profile intervals: how far an unknown can go, with the others refitted, before the loss rises too much.

All ends are sought at once. Each walks outwards by Newton's method on the root of the rise, which is a
straight line if the model is linear. It keeps the furthest point inside, and the nearest outside.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from revdiff.data.rows import Array
from revdiff.fitting.inference import Inference
from revdiff.fitting.request import Progress
from revdiff.fitting.solving import Solved
from revdiff.fitting.stack import Descent, Stack

_MOST_ROUNDS, _STEPS = 150, 60
_LEVEL, _ENDLESS = 100.0, 1e12  # Distances, in units of the value or its error.
_NUMBERS_AT_ONCE = 2**17


class Profile(NamedTuple):
    """`ends` has a row of low and high for each unknown."""

    ends: Array
    has_met_lower: bool = False


class _Walks(NamedTuple):
    """For each: its groups; the minimum; the unknown that it moves, and the way and room that it has."""

    members: np.ndarray
    x: Array
    misfit: Array
    rise: Array  # The root of the rise in the loss that marks the end.
    held: np.ndarray
    tangent: Array  # How all unknowns move at first. It is 1 or -1 for the held one.
    reach: Array  # Where a linear model would end.
    room: Array


def _distances(descent: Descent, walks: _Walks) -> tuple[Array, np.ndarray]:
    """How far each goes, and whether it met a lower loss than the minimum's."""
    count, going = len(walks.held), np.arange(len(walks.held))
    side, scale = walks.tangent[going, walks.held], np.maximum(walks.reach, abs(walks.x[going, walks.held]))
    points, tangents = walks.x.copy(), walks.tangent.copy()
    inner, outer, inner_height = np.zeros(count), np.full(count, np.inf), np.zeros(count)
    aims, streak, is_lower = np.minimum(walks.reach / 2, walks.room), np.zeros(count), np.zeros(count, bool)
    found = np.where(walks.room > 0, np.nan, 0.0)
    tolerance = float(np.clip(1e-5 * (walks.rise / walks.misfit).min(), 1e-9, 1e-3))
    for _ in range(_MOST_ROUNDS):
        if not (going := np.flatnonzero(np.isnan(found))).size:
            break
        aim, last, least, rise = aims[going], inner[going], walks.misfit[going], walks.rise[going]
        starts = points[going] + tangents[going] * (aim - last)[:, None]
        ends = descent(walks.members[going], starts, walks.held[going], tolerance, _STEPS, 0.0)
        squared = (ends.misfit - least) / rise * (ends.misfit + least) / rise
        height = np.sqrt(np.maximum(squared, 0.0))  # It is 1 at the end.
        slope = side[going] * ends.slope / rise * ends.misfit / rise / height
        newton = np.where(slope > 0, aim + (1 - height) / slope, np.inf)
        is_lower[going] |= squared < -0.01
        is_inside = height < 1
        is_level = (aim > _LEVEL * scale[going]) & (aim > 1.9 * last)
        is_level &= abs(height - inner_height[going]) < 0.01 * (1 - height)
        inside = going[is_inside]
        tangents[inside] = (ends.x - points[going])[is_inside] / (aim - last)[is_inside, None]
        tangents[inside, walks.held[inside]] = side[inside]
        points[inside], inner[inside], inner_height[inside] = (
            ends.x[is_inside],
            aim[is_inside],
            height[is_inside],
        )
        outer[going] = np.where(is_inside, np.where(aim < outer[going], outer[going], np.inf), aim)
        streak[going] = np.where(is_inside, streak[going] + 1, 0)
        low, high, room = inner[going], outer[going], walks.room[going]
        is_endless = is_inside & ((aim >= room) | is_level | (aim > _ENDLESS * scale[going]))
        is_there = abs(height - 1) < 1e-5
        polished = np.minimum(np.where(abs(newton - aim) < 1e-3 * aim, newton, aim), room)
        is_at_wall = high - low < 1e-10 * np.minimum(high, scale[going] + low)
        found[going] = np.select([is_there, is_endless, is_at_wall], [polished, room, low], np.nan)
        # A point may have been outside only for a poor start, so it is tried again from nearer.
        otherwise = np.where(is_inside & (streak[going] % 3 == 0), high, (low + high) / 2)
        bracketed = np.where((low < newton) & (newton < high), newton, otherwise)
        onward = np.minimum(newton, low * np.minimum(1.5 + 1.5 ** (streak[going] - 1), 10))
        aims[going] = np.minimum(np.where(high < np.inf, bracketed, onward), room)
    return found, is_lower


def profiles(fits: Sequence[tuple[Solved, Inference]], level: float, progress: Progress) -> list[Profile]:
    """The fits have the same unknowns, and the same number of groups. An end that is not found is NaN."""
    first = fits[0][0].ensemble
    groups, unknowns, count = len(first.problems), first.unknowns, len(first.unknowns.start)
    limits, sides = np.stack([unknowns.lower, unknowns.upper], axis=1), np.array([-1.0, 1.0])
    ends, places, walks = np.full((len(fits), count, 2), np.nan), [], []
    for number, (solved, inference) in enumerate(fits):
        at, errors, multiple = solved.at, inference.errors(), inference.multiple(level)
        if not solved.converged or np.isnan(multiple * inference.scatter):
            continue
        sizes = errors.of_parameters
        ends[number] = np.clip(
            at.x[:, None] + sides * multiple * sizes[:, None], limits[:, :1], limits[:, 1:]
        )
        problem, rise = solved.ensemble.problems[0], multiple * inference.unit
        is_straight = problem.is_linear.all() and np.isinf(limits).all() and problem.points.is_plain
        if is_straight or rise < 1e4 * solved.ensemble.noise:
            continue
        tangents = np.nan_to_num(errors.correlation * sizes / sizes[:, None], posinf=0.0, neginf=0.0)
        for held in np.flatnonzero(errors.is_known):
            for end, side in enumerate(sides):
                room, members = abs(limits[held, end] - at.x[held]), number * groups + np.arange(groups)
                walks.append(
                    (
                        members,
                        at.x,
                        at.misfit,
                        rise,
                        held,
                        side * tangents[held],
                        multiple * sizes[held],
                        room,
                    )
                )
                places.append((number, held, end))
    descent = Descent(
        Stack([problem for solved, _ in fits for problem in solved.ensemble.problems]), first.index
    )
    has_met_lower = np.zeros(len(fits), bool)
    step = max(1, _NUMBERS_AT_ONCE // (first.rows * (first.index.shape[1] + 2)))
    step = min(step, 8) if first.problems[0].model.tolerance else step  # Equations are solved one by one.
    for start in range(0, len(walks), step):
        progress("intervals", start, len(walks))
        some = _Walks(*map(np.array, zip(*walks[start : start + step], strict=True)))
        for (number, held, end), far, is_lower in zip(
            places[start:], *_distances(descent, some), strict=False
        ):
            is_at_limit = far == abs(limits[held, end] - (x := fits[number][0].at.x[held]))
            ends[number, held, end] = limits[held, end] if is_at_limit else x + sides[end] * far
            has_met_lower[number] |= is_lower
    return list(map(Profile, ends, has_met_lower.tolist()))
