"""How often `fit` and SciPy's curve_fit reach the true minimum from starts of 1, and what the search costs.

python -m benchmarks.starts [--curves 5] [--fresh]
"""

import argparse
import time

import numpy as np

from benchmarks.harness import duration
from tests.fitting.curves import FAMILIES, FRESH_FAMILIES, Curve

FIRST_SEED = 1000  # The tests use lower ones.
REACHED = 1.001  # Times the rss at the true minimum.
LEAST_SHARE, MOST_SECONDS = 0.97, 1.0


def counts(results):
    """How many reached the minimum, and how many were given without a doubt at twice its rss."""
    ratios, is_trusted = np.transpose(results)
    return (ratios < REACHED).sum(), ((ratios >= 2) & (is_trusted == 1)).sum()


def show(label, ours, theirs):
    cells = (f"{reached:>9}{misled:>8}" for reached, misled in map(counts, (ours, theirs)))
    print(f"{label:24}{len(ours):>7}{''.join(cells)}", flush=True)


def verdict(is_met):
    return "met" if is_met else "MISSED"


def added_seconds(curve):
    """The CPU time of a fit, less that of a local one. A search can also cut a long descent short."""
    times = [time.process_time()]
    for local in (True, False):
        curve.by_revdiff(local=local)
        times.append(time.process_time())
    return np.diff(times, 2)[0]


def measure(title, families, count):
    print(f"\n{title:31}{'revdiff':>17}{'curve_fit':>17}\n{'curves':>31}{'  reached  misled' * 2}")
    ours, theirs, added = [], [], []
    for name, family in families.items():
        seeds = range(FIRST_SEED, FIRST_SEED + count)
        curves = [Curve(name, family, seed) for seed in seeds]
        ours += [curve.by_revdiff() for curve in curves]
        theirs += [curve.by_curve_fit() for curve in curves]
        added += [added_seconds(Curve(name, family, seed, rows=1000)) for seed in seeds[:5]]
        show(name, ours[-count:], theirs[-count:])
    show("all", ours, theirs)
    reached, misled = counts(ours)
    share = reached / len(ours)
    print(f"reached: {share:.1%}  target {LEAST_SHARE:.0%}  {verdict(share >= LEAST_SHARE)}")
    print(f"converged at twice the rss, with no note: {misled}  target 0  {verdict(not misled)}")
    print(
        f"the search adds at most {duration(max(added))} on 1,000 rows  "
        f"target {duration(MOST_SECONDS)}  {verdict(max(added) <= MOST_SECONDS)}"
    )


def main(count=25, only_fresh=False):
    if not only_fresh:
        measure("Families developed on", FAMILIES, count)
    measure("Fresh families", FRESH_FAMILIES, count)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--curves", type=int, default=25, help="of each family")
    parser.add_argument("--fresh", action="store_true", help="only the families that were not developed on")
    options = parser.parse_args()
    main(options.curves, options.fresh)
