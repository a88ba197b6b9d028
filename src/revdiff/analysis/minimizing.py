"""`minimize`: SciPy's solvers on the exact gradient and Hessian, and a test that the end is a minimum."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
from scipy import linalg, optimize

from revdiff.analysis.rows import Array
from revdiff.analysis.rowwise import at_point, has_kinks
from revdiff.analysis.unknowns import Bounds, Unknowns
from revdiff.chain.op import Value
from revdiff.engine.compiled import CompiledFunction, formula_model
from revdiff.engine.evaluation import evaluate_formula
from revdiff.engine.formula import Formula, Workspace, Wrt
from revdiff.errors import FormulaError

_MOST_ROUNDS, _MOST_ITERATIONS, _MOST_CLOSING_STEPS = 8, 2000, 100
_FEW_UNKNOWNS = 30
_PROBE_LENGTHS = 10.0 ** np.arange(-6, 1)
_RUNAWAY = 1e30  # Times the starting value.
_NATIVE_ELEMENTS = 1_000_000


@dataclass(frozen=True)
class Minimum:
    """Unless it has `converged`, `point` is only where the search stopped, and `notes` say why."""

    point: dict[str, Value]
    value: float
    converged: bool
    notes: list[str]


class _Landscape:
    """The formula as a function of one vector. It is infinite where it is undefined or out of bounds."""

    def __init__(self, formula: Formula, unknowns: Unknowns) -> None:
        chain = formula.chain(formula.inputs())
        if chain.outputs[0].shape:
            raise FormulaError(
                "minimize needs one number, and this is an array; try sum(…)", formula.definition.span
            )
        is_large = sum(math.prod(node.shape) for node in chain.nodes) > _NATIVE_ELEMENTS
        self._function = CompiledFunction(formula_model(formula), unknowns.names, native=is_large)
        self.unknowns = unknowns
        self.has_kinks = has_kinks(chain)
        self._sizes = np.where(unknowns.start == 0, 1.0, abs(unknowns.start))

    def units(self, x: Array) -> Array:
        return np.maximum(abs(x), self._sizes)

    def has_run_away(self, x: Array) -> bool:
        return bool((abs(x) > _RUNAWAY * np.maximum(self._sizes, 1.0)).any() or self.value(x) < -1e250)

    def value(self, x: Array) -> float:
        value = (
            self._function(**self.unknowns.point(x)) if (self.unknowns.clipped(x) == x).all() else math.nan
        )
        return math.inf if math.isnan(value) else float(value)

    def gradient(self, x: Array) -> Array:
        return self.unknowns.vector(self._function.value_and_grad(**self.unknowns.point(x))[1])

    def hessian(self, x: Array) -> Array:
        rows, sizes = self._function.hessian(**self.unknowns.point(x)), self.unknowns.sizes
        return np.block(
            [[np.reshape(rows[i][j], (m, n)) for j, n in enumerate(sizes)] for i, m in enumerate(sizes)]
        )

    def free(self, x: Array) -> np.ndarray:
        """The unknowns that are not pressed against a bound."""
        slope = self.gradient(x)
        return np.asarray(
            ~((x == self.unknowns.lower) & (slope > 0) | (x == self.unknowns.upper) & (slope < 0))
        )


def _run(land: _Landscape, x: Array, method: str, free: np.ndarray, **options: float) -> Array:
    """One of SciPy's solvers, in units that make each unknown about 1. Gives the lowest point that it saw."""
    units, limits = land.units(x)[free], land.unknowns
    lowest, best = land.value(x), x

    def placed(u: Array) -> Array:
        moved = x.copy()
        moved[free] = u * units
        return moved if method == "trust-exact" else limits.clipped(moved)

    def value(u: Array) -> float:
        nonlocal lowest, best
        if (height := land.value(moved := placed(u))) < lowest:
            lowest, best = height, moved
            if land.has_run_away(moved):
                raise OverflowError
        return height

    def finite(array: Array) -> Array:
        return np.where(np.isfinite(array), array, 0.0)

    needs = {
        "jac": lambda u: finite(land.gradient(placed(u))[free] * units),
        "hess": lambda u: finite(land.hessian(placed(u))[np.ix_(free, free)] * np.outer(units, units)),
        "bounds": optimize.Bounds(limits.lower[free] / units, limits.upper[free] / units),
    }
    used = {"trust-exact": ("jac", "hess"), "L-BFGS-B": ("jac", "bounds"), "Nelder-Mead": ("bounds",)}[method]
    # Where the Hessian and the gradient both vanish, trust-exact fails in these ways.
    with suppress(OverflowError, ValueError, UnboundLocalError):
        optimize.minimize(
            value, x[free] / units, method=method, options=options, **{k: needs[k] for k in used}
        )
    # Scaling may have left a rounding error's distance to a bound.
    for bound in (limits.lower, limits.upper):
        best = np.where(abs(best - bound) <= 4 * np.spacing(abs(bound)), bound, best)
    return best


def _newton_step(land: _Landscape, x: Array) -> tuple[Array, float]:
    """The next point, and twice the fall that it promises: infinite unless the surface curves up."""
    free, moved = land.free(x), x.copy()
    slope = land.gradient(x)[free]
    try:
        step = linalg.cho_solve(linalg.cho_factor(land.hessian(x)[np.ix_(free, free)]), slope)
    except ValueError:
        return x, math.inf
    moved[free] -= step
    return land.unknowns.clipped(moved), float(slope @ step)


def _descend(land: _Landscape, x: Array) -> Array:
    everything, limits = np.ones(len(x), dtype=bool), land.unknowns
    if len(x) > _FEW_UNKNOWNS or np.isfinite([limits.lower, limits.upper]).any():
        x = _run(land, x, "L-BFGS-B", everything, ftol=1e-15, gtol=0, maxiter=15_000)
    # An unknown that makes no difference stays where the user put it.
    if (free := land.free(x) & ((land.gradient(x) != 0) | land.hessian(x).any(axis=0))).any():
        radii = {"initial_trust_radius": 0.25, "max_trust_radius": _RUNAWAY}
        x = _run(land, x, "trust-exact", free, gtol=1e-300, maxiter=_MOST_ITERATIONS, **radii)
    # The value goes flat at half the digits. Newton steps, while they shrink, win the rest.
    moved, promise = _newton_step(land, x)
    for _ in range(_MOST_CLOSING_STEPS):
        further, left = _newton_step(land, moved)
        if not left < promise or land.value(moved) > land.value(x) + _noise(land, x):
            break
        x, moved, promise = moved, further, left
    if land.has_kinks and len(x) <= _FEW_UNKNOWNS:  # Slopes stall a solver at a kink.
        other = _run(
            land,
            x,
            "Nelder-Mead",
            everything,
            xatol=1e-15,
            fatol=math.inf,
            maxfev=1000 * len(x),
            adaptive=len(x) > 2,
        )
        x = other if land.value(other) < land.value(x) - 1e-15 * abs(land.value(x)) else x
    tidy = np.where(abs(x) < 1e-15 * land.units(x), 0.0, x)
    return tidy if land.value(tidy) <= land.value(x) else x


def _noise(land: _Landscape, x: Array) -> float:
    """How much the value changes by rounding alone."""
    here = land.value(x)
    near = [land.value(land.unknowns.clipped(x * (1 + k * 1e-14))) for k in (-3, -1, 2, 4)]
    return 1e-15 * abs(here) + 4 * max(
        (abs(value - here) for value in near if math.isfinite(value)), default=0
    )


def _is_strict_minimum(land: _Landscape, x: Array) -> bool:
    """It curves up in every free direction, and Newton's step changes neither x nor that curvature."""
    free, (moved, promise) = land.free(x), _newton_step(land, x)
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


def _directions(land: _Landscape, x: Array) -> Array:
    """The axes of curvature, softest first, then those of the unknowns, then blends of the softest."""
    units = land.units(x)
    curvatures, axes = np.linalg.eigh(
        np.nan_to_num(land.hessian(x) * np.outer(units, units), posinf=0, neginf=0)
    )
    soft = axes[:, curvatures <= max(curvatures[0], 1e-8 * curvatures[-1])]
    blends = np.random.default_rng(0).standard_normal((16, soft.shape[1])) @ soft.T
    blends /= np.linalg.norm(blends, axis=1, keepdims=True)
    return np.asarray(
        np.vstack([axes.T[:_FEW_UNKNOWNS], np.eye(len(x)), blends[: 16 * (soft.shape[1] > 1)]]) * units
    )


def _walk(land: _Landscape, x: Array, direction: Array, noise: float) -> tuple[int, Array]:
    """Goes ever further until the value differs: -1 if it falls, 1 if it rises or meets a bound, else 0."""
    here = land.value(x)
    for length in _PROBE_LENGTHS:
        moved = land.unknowns.clipped(aim := x + length * direction)
        if abs(change := land.value(moved) - here) > noise:
            return (1 if change > 0 else -1), moved
    return int((moved != aim).any()), x


def _lower_points(
    land: _Landscape, x: Array, walks: list[tuple[int, Array]], softest: Array
) -> Iterator[Array]:
    yield from sorted((moved for trend, moved in walks if trend < 0), key=land.value)
    # A saddle can rise along every straight line and fall along a curve. A fresh descent finds the curve.
    here, noise = land.value(x), _noise(land, x)
    for kick in (0.01 * softest, -0.01 * softest):
        kicked = land.unknowns.clipped(x + kick)
        margin = noise + 1e-6 * abs(land.value(kicked) - here)
        if math.isfinite(margin) and land.value(moved := _descend(land, kicked)) < here - margin:
            yield moved


def _search(land: _Landscape) -> tuple[Array, bool, list[str]]:
    """Where it ends, whether that is a minimum, and what else to say."""
    x = land.unknowns.start
    for _ in range(_MOST_ROUNDS):
        x = _descend(land, x)
        if land.has_run_away(x):
            return x, False, ["the value keeps falling as the point runs away; --bounds may help"]
        if not land.has_kinks and _is_strict_minimum(land, x):
            return x, True, []
        directions, noise = _directions(land, x), _noise(land, x)
        walks = [_walk(land, x, side * direction, noise) for direction in directions for side in (1, -1)]
        if (lower := next(_lower_points(land, x, walks, directions[0]), None)) is not None:
            x = lower
            continue
        rises = np.reshape([trend for trend, _ in walks], (-1, 2)).sum(axis=1)
        if not rises.any() or (1 in rises and not land.has_kinks):
            return x, False, ["the function levels off here, and no minimum is in sight; start elsewhere"]
        if land.has_kinks and len(x) > _FEW_UNKNOWNS and not _is_strict_minimum(land, x):
            return x, False, ["with this many unknowns, a minimum at a kink cannot be confirmed"]
        return x, True, ["other points near this one are just as low"] * bool((rises < 2).any())
    return x, False, ["the value was still falling; start elsewhere, or give --bounds"]


def minimize_formula(formula: Formula, wrt: Wrt = None, bounds: Bounds | None = None) -> Minimum:
    formula.inputs()
    land = _Landscape(formula, unknowns := Unknowns(formula, wrt, bounds))
    evaluate_formula(formula, wrt=[])  # A start with no value is an error that names the operation.
    with np.errstate(all="ignore"):
        x, converged, notes = _search(land)
        point, value = formula.point | unknowns.point(x), land.value(x)
    if converged:
        notes += unknowns.at_bounds(x) + evaluate_formula(at_point(formula, point), wrt=unknowns.names).notes
    return Minimum(point, value, converged, notes)


def minimize(formula: str, *, wrt: Wrt = None, bounds: Bounds | None = None) -> Minimum:
    """The local minimum, searching from the point in the formula's header.

    >>> minimize("f(x=0): (x - 3)^2 + 1").point
    {'x': 3.0}
    """
    return minimize_formula(Workspace().read_all(formula, last_definition=True), wrt, bounds)
