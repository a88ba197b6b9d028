"""Prints the largest error of each native function, in ULP, as the table in docs/accuracy.md.

python -m benchmarks.accuracy [--points N] [NAME ...]
"""

from __future__ import annotations

import argparse
from collections.abc import Callable, Iterator
from functools import partial

from revdiff.native.elementary import constant_power
from revdiff.native.ir.registers import Register
from tests import accuracy

EXPONENTS = (3, 5, 6, 12, -2, -3, -4, -5, 1.5, -0.5, -1.5, -3.5)


def subjects() -> Iterator[tuple[str, Callable[..., Register], accuracy.Case]]:
    for name, case in accuracy.CASES.items():
        yield name, accuracy.native(name), case
    for op, case in accuracy.SLOPE_CASES.items():
        yield " ".join(map(str, op)), accuracy.native(*op), case
    for exponent in EXPONENTS:
        yield (
            f"x^{exponent}",
            partial(constant_power, exponent=exponent),
            accuracy.constant_power_case(exponent),
        )


def main(arguments=()) -> None:
    parser = argparse.ArgumentParser(description="Measure the native functions against mpmath.")
    parser.add_argument("names", nargs="*", help="the functions to measure; all of them by default")
    parser.add_argument(
        "--points",
        type=int,
        default=100_000,
        help="for each function; a tenth of it for each order of a family",
    )
    options = parser.parse_args(arguments)
    targets = accuracy.runnable_targets()
    print(f"| Function | Bound | {' | '.join(targets)} |")
    print("|---|" + "--:|" * (1 + len(targets)))
    for name, build, case in subjects():
        if options.names and name not in options.names:
            continue
        points = accuracy.sample(case, options.points // 10 if " " in name else options.points, seed=1)
        runs = (accuracy.run_native(build, points.arguments, t, t.register_lanes) for t in targets.values())
        errors = " | ".join(f"{points.worst(results)[0]:.2f}" for results in runs)
        print(f"| `{name}` | {case.bound:g} | {errors} |", flush=True)


if __name__ == "__main__":
    main(None)
