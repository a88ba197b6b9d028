"""The fitted curve at new places, with limits for the curve itself and for a new row."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from revdiff.api.evaluation import evaluate
from revdiff.data.columns import listing
from revdiff.data.rows import Array
from revdiff.errors import ArgumentError, Error, LimitError
from revdiff.fitting.fit_problem import Problem
from revdiff.fitting.inference import Errors, Inference
from revdiff.fitting.request import texts
from revdiff.syntax.lines import split_settings

_USUAL_COUNT, _MOST_PLACES = 50, 1_000_000


class Predictions(NamedTuple):
    """Arrays with an element for each place in `point`. The limits are pairs of them, low and high."""

    point: dict[str, Array]
    value: Array
    stderr: Array
    confidence: tuple[Array, Array]
    prediction: tuple[Array, Array]


def _spelt(text: str) -> tuple[str, Array]:
    """`x=0:10:50`, `x=3` or `x=1,2,5`."""
    name, _, values = text.partition("=")
    try:
        if ":" not in values:
            places = np.ravel(evaluate(f"[{values}]").value)
        else:
            low, high, count, *rest = [
                *map(float, evaluate(f"[{values.replace(':', ',')}]").value),
                _USUAL_COUNT,
            ]
            is_count = count % 1 == 0 and 2 <= count <= _MOST_PLACES and len(rest) < 2
            places = np.linspace(low, high, int(count)) if is_count else np.empty(0)
    except (Error, TypeError, ValueError):
        places = np.empty(0)
    if not places.size:
        raise ArgumentError(
            f"predict is NAME=LOW:HIGH:COUNT, as in x=0:10:50, or x=1,2,5; not {text.strip()!r}"
        )
    return name.strip(), places


def places_for(given: Mapping[str, Any] | Sequence[str], predictors: Sequence[str]) -> dict[str, Array]:
    """Arrays in a mapping broadcast. Texts give every combination of their values."""
    if isinstance(given, Mapping):
        try:
            arrays = np.broadcast_arrays(*(np.asarray(x, float) for x in given.values()))
        except (TypeError, ValueError):
            raise ArgumentError("predict maps names to numbers, or to arrays of one length") from None
        names = list(given)
    else:
        parts = [part for text in texts(given, "predict") for part in split_settings(text)]
        names, axes = map(list, zip(*map(_spelt, parts), strict=True))
        if np.prod(list(map(len, axes)), dtype=float) > _MOST_PLACES:
            raise LimitError(f"predict takes at most {_MOST_PLACES:,} places")
        arrays = np.meshgrid(*axes, indexing="ij")
    if sorted(names) != sorted(predictors):
        wanted = listing(predictors) or "none"
        raise ArgumentError(
            f"predict needs each of the model's columns once; it has {listing(names)}, and those are {wanted}"
        )
    return {name: np.ravel(x).copy() for name, x in zip(names, arrays, strict=True)}


def _sigmas_at(problem: Problem, sigmas: Array, places: Mapping[str, Array]) -> Array | float:
    """A new row is taken to have the error of its neighbours; or the median, among several columns."""
    if len(places) != 1:
        return float(np.median(sigmas))
    ((name, x),) = places.items()
    known, members = np.unique(problem.rows.columns[name], return_inverse=True)
    return np.asarray(np.interp(x, known, np.bincount(members, sigmas) / np.bincount(members)))


def _counts_about(means: Array, reach: Array, level: float) -> tuple[Array, Array]:
    """Poisson's quantiles, taken midway between whole counts, and widened by the `reach` of the curve."""
    from scipy.special import pdtrik

    means, tail = np.maximum(means, 0.0), (100 - level) / 200
    low, high = (pdtrik(share, means) + 0.5 for share in (tail, 1 - tail))
    has_zero = np.exp(-means) > tail  # Then nothing is left out below, and the upper tail takes it all.
    low, high = np.where(has_zero, 0.0, low), np.where(has_zero, np.ceil(pdtrik(1 - 2 * tail, means)), high)
    return np.maximum(means - np.hypot(means - low, reach), 0.0), means + np.hypot(high - means, reach)


@np.errstate(all="ignore")
def predicted(
    problem: Problem, x: Array, errors: Errors, inference: Inference, places: dict[str, Array], level: float
) -> Predictions:
    """The limits are to first order in the unknowns."""
    points, multiple = problem.points, inference.multiple(level)
    out = np.empty((1 + len(x), len(next(iter(places.values()), [0]))))
    problem.model.into(out, places, x.tolist())
    value, stderr = out[0], errors.of(out[1:].T)
    if points.softness:
        confidence = np.maximum(value - multiple * stderr, 0.0), value + multiple * stderr
        return Predictions(places, value, stderr, confidence, _counts_about(value, multiple * stderr, level))
    scatter = inference.scatter * (
        1.0 if points.sigmas is None else _sigmas_at(problem, points.sigmas, places)
    )
    if points.x_sigmas is not None:
        slopes = problem.curve.along(places[problem.predictors[0]], x.tolist())[1]
        scatter = np.hypot(scatter, inference.scatter * slopes * _sigmas_at(problem, points.x_sigmas, places))
    confidence, prediction = (
        (value - multiple * error, value + multiple * error) for error in (stderr, np.hypot(stderr, scatter))
    )
    return Predictions(places, value, stderr, confidence, prediction)
