"""The search for a better minimum than the starts lead to. It is seeded and counts its work, so it repeats.

Each round tries many guesses, and takes the best few downhill. Some guesses are wholly new. Others keep
one of the best points so far and draw a part of it again, which finds a sum of terms one term at a time.
"""

from __future__ import annotations

import numpy as np

from revdiff.data.rows import Array
from revdiff.fitting.equivalents import has_strayed, nearest_equivalent
from revdiff.fitting.fit_problem import Problem
from revdiff.fitting.guesses import Guesses
from revdiff.fitting.projection import Projection, Trials, joined
from revdiff.fitting.residuals import Pattern

_MOST_WORK = 600_000_000
_LARGEST_MODEL = 100_000  # Nodes times unknowns. Beyond it, one round would be far over the work allowed.
_SCREENING_ROWS, _FINAL_ROWS = 200, 2000
_GUESSES, _DESCENTS, _BATCHES = 200, 6, 6  # The first two are for each batch.
_STEPS, _FINAL_STEPS = 15, 40
_KEPT = 4
_IDLE_ROUNDS_EACH = 6  # Rounds without progress, for each nonlinear unknown.


def _is_too_large(problem: Problem) -> bool:
    return len(problem.model.chain.nodes) * len(problem.unknowns.start) > _LARGEST_MODEL


def _promising(sample: Projection, guesses: Guesses, best: Trials, random: np.random.Generator) -> Array:
    """The lowest few of each batch of guesses."""
    problem = sample.problem
    moving, shapes = np.flatnonzero(~problem.is_linear).tolist(), list(problem.terms.values())
    chosen = []
    for batch in range(_BATCHES):
        if batch == 0:
            part = moving
        elif batch == 1 or not shapes:
            part = random.choice(moving, 1 + random.integers(len(moving)), replace=False).tolist()
        else:  # One term, or now and then two.
            part = [i for k in random.integers(len(shapes), size=1 + (batch == 2)) for i in shapes[k]]
        parent = best.x[random.integers(len(best.x)) if batch % 2 else 0]
        chosen.append(sample.tried(guesses.redrawn(np.tile(parent, (_GUESSES, 1)), part)).best(_DESCENTS))
    return joined(chosen).x


def usual_rank(problem: Problem) -> int:
    """How many combinations of the unknowns the data fixes at ordinary points, or 0 for a huge model."""
    if _is_too_large(problem) or problem.is_linear.all():
        return 0
    sample = Projection(problem, _SCREENING_ROWS)
    starts, moving = np.tile(problem.unknowns.start, (_GUESSES, 1)), np.flatnonzero(~problem.is_linear)
    trials = sample.tried(Guesses(sample, np.random.default_rng(0)).redrawn(starts, moving.tolist()))
    return max(map(sample.rank, trials.x[np.isfinite(trials.rss)][:20]), default=0)


def nearer_the_starts(problem: Problem, x: Array) -> Array | None:
    """A point that gives the same curve as `x`, if there is a nearer one."""
    if _is_too_large(problem) or not has_strayed(problem, x):
        return None
    nearest = nearest_equivalent(Projection(problem, _FINAL_ROWS), x)
    return None if (nearest == x).all() else nearest


def search(problem: Problem, reached: Array) -> Array | None:
    """The best point that it finds, if any. `reached` is where the starts led."""
    moving = np.flatnonzero(~problem.is_linear)
    if _is_too_large(problem):
        return None
    sample, larger = Projection(problem, _SCREENING_ROWS), Projection(problem, _FINAL_ROWS)
    random = np.random.default_rng(0)
    guesses = Guesses(sample, random)
    best = larger.descended(np.array([problem.unknowns.start, reached]), _STEPS)
    idle_rounds = 0
    while sample.work + larger.work < _MOST_WORK and idle_rounds < _IDLE_ROUNDS_EACH * len(moving):
        found = sample.descended(_promising(sample, guesses, best, random), _STEPS).best(2 * _KEPT)
        # The sample may flatter a point, so more rows choose among the best.
        found = larger.descended(larger.tried(found.x).best(2).x, _STEPS)
        idle_rounds = 0 if (found.rss < 0.999 * best.rss.min()).any() else idle_rounds + 1
        if not np.isfinite((merged := joined([best, found])).rss).any():
            continue
        best = merged.best(_KEPT)
        if 2 * idle_rounds >= len(moving) and not Pattern(problem, problem.residuals(best.x[0])).is_suspect:
            break
    if not len((best := larger.descended(best.x, _FINAL_STEPS, 1e-9).best(1)).x):
        return None
    return nearest_equivalent(larger, best.x[0])
