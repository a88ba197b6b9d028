"""`minimize`: descends, tests that the end is a minimum, and descends again if it is not."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
from scipy import linalg

from revdiff.api.evaluation import evaluate_formula
from revdiff.chain.op import OPS, Value
from revdiff.data.rows import Array
from revdiff.data.rowwise import at_point
from revdiff.fitting.constraints import Constraint, Constraints, constrained
from revdiff.fitting.descent import descend, newton_step
from revdiff.fitting.lagrange import constrained_search
from revdiff.fitting.landscape import FEW_UNKNOWNS, LEVELS_OFF, RUNS_AWAY, STILL_FALLING, Landscape, finite
from revdiff.fitting.request import texts
from revdiff.fitting.sparse_newton import sparse_search
from revdiff.fitting.unknowns import Bounds, Unknowns
from revdiff.formula import Formula, Wrt
from revdiff.workspace import Point, Workspace

_MOST_ROUNDS = 8
_UPSIDE_DOWN = {"falls": "rises", "falling": "rising", "minimum": "maximum", "low": "high"}
_PROBE_LENGTHS = 10.0 ** np.arange(-6, 1)


@dataclass(frozen=True)
class Minimum:
    """Unless it has `converged`, `point` is only where the search stopped, and `notes` say why.

    A constraint's multiplier is how fast the value changes as that constraint's right side rises.
    """

    point: dict[str, Value]
    value: float
    converged: bool
    notes: list[str]
    multipliers: dict[str, Value] = field(default_factory=dict)


def _is_strict_minimum(land: Landscape, x: Array) -> bool:
    """It curves up in every free direction, and Newton's step changes neither x nor that curvature."""
    free, (moved, promise) = land.free(x), newton_step(land, x)
    if not math.isfinite(promise) or (abs(moved - x) > 1e-8 * land.units(x)).any():
        return False
    if not free.any():
        return True
    here, there = (land.hessian(point)[np.ix_(free, free)] for point in (x, moved))
    if not np.isfinite(there).all():
        return False
    scales = np.sqrt(np.diag(here))
    is_firm = np.linalg.eigvalsh(here / np.outer(scales, scales))[0] > 1e-10
    return bool(is_firm and abs(linalg.eigvalsh(there, here) - 1).max() < 0.01)


def _directions(land: Landscape, x: Array) -> Array:
    """The axes of curvature, softest first, then those of the unknowns, then blends of the softest."""
    units = land.units(x)
    curvatures, axes = np.linalg.eigh(finite(land.hessian(x) * np.outer(units, units)))
    soft = axes[:, curvatures <= max(curvatures[0], 1e-8 * curvatures[-1])]
    blends = np.random.default_rng(0).standard_normal((16, soft.shape[1])) @ soft.T
    blends /= np.linalg.norm(blends, axis=1, keepdims=True)
    return np.asarray(
        np.vstack([axes.T[:FEW_UNKNOWNS], np.eye(len(x)), blends[: 16 * (soft.shape[1] > 1)]]) * units
    )


def _walk(land: Landscape, x: Array, direction: Array, noise: float) -> tuple[int, Array]:
    """Goes ever further until the value differs: -1 if it falls, 1 if it rises or meets a bound, else 0."""
    here = land.value(x)
    for length in _PROBE_LENGTHS:
        moved = land.unknowns.clipped(aim := x + length * direction)
        if abs(change := land.value(moved) - here) > noise:
            return (1 if change > 0 else -1), moved
    return int((moved != aim).any()), x


def _lower_points(
    land: Landscape, x: Array, walks: list[tuple[int, Array]], softest: Array
) -> Iterator[Array]:
    yield from sorted((moved for trend, moved in walks if trend < 0), key=land.value)
    # A saddle can rise along every straight line and fall along a curve. A fresh descent finds the curve.
    here, noise = land.value(x), land.noise(x)
    for kick in (0.01 * softest, -0.01 * softest):
        kicked = land.unknowns.clipped(x + kick)
        margin = noise + 1e-6 * abs(land.value(kicked) - here)
        if math.isfinite(margin) and land.value(moved := descend(land, kicked)) < here - margin:
            yield moved


def _search(land: Landscape) -> tuple[Array, bool, list[str]]:
    """Where it ends, whether that is a minimum, and what else to say."""
    x = land.unknowns.start
    for _ in range(_MOST_ROUNDS):
        x = descend(land, x)
        if land.value(x) == -math.inf:
            return x, False, ["the value falls without limit towards this point; --bounds may help"]
        if land.has_run_away(x):
            return x, False, [RUNS_AWAY]
        if not land.has_kinks and _is_strict_minimum(land, x):
            return x, True, []
        if land.is_out_of_work:
            break
        directions, noise = _directions(land, x), land.noise(x)
        walks = [_walk(land, x, side * direction, noise) for direction in directions for side in (1, -1)]
        if (lower := next(_lower_points(land, x, walks, directions[0]), None)) is not None:
            x = lower
            continue
        rises = np.reshape([trend for trend, _ in walks], (-1, 2)).sum(axis=1)
        if not rises.any() or (1 in rises and not land.has_kinks):
            return x, False, [LEVELS_OFF]
        if land.has_kinks and len(x) > FEW_UNKNOWNS and not _is_strict_minimum(land, x):
            return x, False, ["with this many unknowns, a minimum at a kink cannot be confirmed"]
        return x, True, ["other points near this one are just as low"] * bool((rises < 2).any())
    return x, False, [STILL_FALLING]


def extremum(
    formula: Formula,
    workspace: Workspace,
    sign: float,
    wrt: Wrt,
    bounds: Bounds | None,
    subject_to: Sequence[str],
) -> Minimum:
    """The minimum of the formula times `sign`."""
    formula, constraints = formula.started(formula.parameters), list[Constraint]()
    formula.inputs()
    if subject_to:
        formula, constraints = constrained(formula, subject_to, workspace)
    workspace.check_used(formula)
    unknowns = Unknowns(formula, wrt, bounds, may_be_many=not constraints)
    # A start with no value is an error that names the operation.
    evaluate_formula(at_point(formula, {}), wrt=[])
    definition = formula.definition
    turned = definition.replace(code=[*definition.code, ("apply", OPS["neg"], 1, definition.span)])
    land, multipliers = Landscape(formula if sign > 0 else Formula(turned), unknowns), {}
    with np.errstate(all="ignore"):
        if constraints:
            rows = Constraints(constraints, formula, unknowns)
            x, converged, notes, weights = constrained_search(land, rows)
            multipliers = rows.by_label(sign * weights)
        else:
            x, converged, notes = sparse_search(land) if unknowns.are_many else _search(land)
        point, value = formula.point | unknowns.point(x), sign * land.value(x) + 0.0
    if sign < 0:
        notes = [re.sub(r"\w+", lambda word: _UPSIDE_DOWN.get(word[0], word[0]), note) for note in notes]
    if converged:
        notes += unknowns.at_bounds(x) + evaluate_formula(at_point(formula, point), wrt=unknowns.names).notes
    return Minimum(point, value, converged, notes, multipliers)


def _of_text(
    text: str,
    workspace: Workspace,
    sign: float,
    wrt: Wrt,
    bounds: Bounds | None,
    subject_to: str | Sequence[str],
) -> Minimum:
    formula = workspace.read_all(text, last_definition=True)
    return extremum(formula, workspace, sign, wrt, bounds, texts(subject_to, "subject_to"))


def minimize(
    formula: str,
    *,
    at: Point | None = None,
    subject_to: str | Sequence[str] = (),
    wrt: Wrt = None,
    bounds: Bounds | None = None,
    tolerance: float | None = None,
) -> Minimum:
    """The local minimum, searching from the point in the formula's header, or `at`; or else from 1.

    >>> minimize("f(x=0): (x - 3)^2 + 1").point
    {'x': 3.0}
    """
    return _of_text(formula, Workspace(tolerance, at), 1.0, wrt, bounds, subject_to)


def maximize(
    formula: str,
    *,
    at: Point | None = None,
    subject_to: str | Sequence[str] = (),
    wrt: Wrt = None,
    bounds: Bounds | None = None,
    tolerance: float | None = None,
) -> Minimum:
    """As `minimize`, but uphill."""
    return _of_text(formula, Workspace(tolerance, at), -1.0, wrt, bounds, subject_to)
