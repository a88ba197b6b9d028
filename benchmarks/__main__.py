"""Runs the benchmarks, each in a process of its own, so that none meets another's idle threads."""

import argparse
import inspect
import subprocess
import sys
from importlib import import_module

from tests.reference import feynman

GROUPS = [
    "points",
    "commands",
    "arrays",
    "whole",
    "sparse",
    "tracing",
    "loops",
    "equations",
    "lab",
    "plates",
    "writers",
    "size",
]
ON_REQUEST = ["gpu", "accuracy", "starts", "coverage"]

parser = argparse.ArgumentParser("python -m benchmarks", description="Times revdiff beside its peers.")
parser.add_argument(
    "groups",
    nargs="*",
    metavar="GROUP",
    help=f"of {', '.join(GROUPS)} (the default), {', '.join(ON_REQUEST)}",
)
parser.add_argument(
    "--reference-data", required=True, help="the folder that holds feynman/FeynmanEquations.csv"
)
parser.add_argument("--every", type=int, default=1, metavar="N", help="take only every Nth Feynman formula")
options = parser.parse_args()
if unknown := set(options.groups) - {*GROUPS, *ON_REQUEST}:
    parser.error(f"there is no group {unknown.pop()}")

if len(options.groups) == 1:
    main = import_module(f"benchmarks.{options.groups[0]}").main
    if "equations" in inspect.signature(main).parameters:
        main(feynman(options.reference_data)[:: options.every])
    else:
        main()
else:
    for group in options.groups or GROUPS:
        print(f"\n{group}", flush=True)
        shared = ["--reference-data", options.reference_data, "--every", str(options.every)]
        subprocess.run([sys.executable, "-m", "benchmarks", group, *shared], check=True)
