"""Side-by-side timing, shared by the benchmarks."""

import subprocess
import sys
import time
from pathlib import Path
from statistics import geometric_mean

import numpy as np

REVDIFF = str(Path(sys.executable).with_name("revdiff"))


def _seconds_each(function, calls):
    start = time.perf_counter()
    for _ in range(calls):
        function()
    return (time.perf_counter() - start) / calls


def best_times(contenders, rounds=5, seconds=0.03):
    """Each function's best time for a call. They take turns, so that a busy spell hurts all alike."""
    calls = {}
    for name, function in contenders.items():
        function()
        calls[name] = max(1, int(seconds / _seconds_each(function, 1)))
    best = dict.fromkeys(contenders, float("inf"))
    for _ in range(rounds):
        for name, function in contenders.items():
            time.sleep(0.002)  # The last contender's threads stop spinning.
            best[name] = min(best[name], _seconds_each(function, calls[name]))
    return best


def process(*command):
    """A function that runs the command as a whole process, and gives its output."""
    return lambda: subprocess.run(command, check=True, capture_output=True, text=True).stdout


def _numbers(answer):
    if isinstance(answer, dict):
        answer = [answer[key] for key in sorted(answer)]
    if isinstance(answer, tuple | list):
        return np.concatenate([_numbers(part) for part in answer])
    return np.ravel(answer.get() if type(answer).__module__.startswith("cupy") else answer)


def agree(ours, theirs, tolerance=1e-9):
    """Stops the benchmark unless two answers, nested in any way, hold the same numbers."""
    ours, theirs = _numbers(ours), _numbers(theirs)
    np.testing.assert_allclose(ours, theirs, rtol=tolerance, atol=tolerance * np.abs(theirs).mean())


def duration(seconds):
    unit, scale = next(
        (u, s) for u, s in (("s", 1), ("ms", 1e-3), ("µs", 1e-6), ("ns", 1e-9), ("ns", 0)) if seconds >= s
    )
    return f"{seconds / (scale or 1e-9):.3g} {unit}"


def report(work, ours, peer, theirs, target=None):
    """One line: both times (geometric means, if given lists), their ratio, and the target for it."""
    ours, theirs = (geometric_mean(np.atleast_1d(times)) for times in (ours, theirs))
    verdict = (
        "" if target is None else f"target {target:.3g}×  {'met' if theirs / ours >= target else 'MISSED'}"
    )
    print(
        f"{work:58}{duration(ours):>9}  {peer:12}{duration(theirs):>9} {theirs / ours:7.2f}×  {verdict}",
        flush=True,
    )
