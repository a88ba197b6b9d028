"""Plates of 96 wells with profile intervals, as whole processes, against an lmfit script."""

import json
import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.harness import REVDIFF, agree, best_times, duration, process, report

MOST_SECONDS = 3
# lmfit gets what revdiff does not: starts near the truth.
SCRIPT = """
import json, sys, lmfit, numpy as np, pandas as pd
exp, starts = np.exp, json.loads(sys.argv[3])
model = eval(f"lambda x, {', '.join(starts)}: " + sys.argv[2].replace("^", "**"))
for well, rows in pd.read_csv(sys.argv[1]).groupby("well", sort=False):
    x, y = rows["x"].to_numpy(), rows["y"].to_numpy()
    fitter = lmfit.Minimizer(lambda p: model(x, **p.valuesdict()) - y, lmfit.create_params(**starts))
    ends = lmfit.conf_interval(fitter, fitter.minimize(), sigmas=[0.95])
    print(json.dumps({name: [ends[name][0][1], ends[name][-1][1]] for name in starts}))
"""
# The model, its middling parameters, the places of a well's rows, and their scatter.
PLATES = {
    "Michaelis-Menten": ("V*x/(K + x)", {"V": 12, "K": 6}, 0.5 * 2.0 ** np.arange(8), 0.3),
    "decay": ("a*exp(-x/tau) + c", {"a": 900, "tau": 200, "c": 80}, np.linspace(0, 900, 31), 12),
    "dose-response": (
        "low + (top - low)/(1 + (x/half)^n)",
        {"low": 8, "top": 95, "half": 30, "n": 1.2},
        np.geomspace(0.1, 1e4, 12),
        2,
    ),
}


def write_plate(path, body, usual, x, scatter):
    random, wells = np.random.default_rng(0), []
    for well in (f"{row}{column}" for row in "ABCDEFGH" for column in range(1, 13)):
        own = {name: value * random.lognormal(0, 0.25) for name, value in usual.items()}
        y = eval(body.replace("^", "**"), {"x": x, "exp": np.exp, **own}) + random.normal(0, scatter, len(x))
        wells.append(pl.DataFrame({"well": well, "x": x, "y": y}))
    pl.concat(wells).write_csv(path)


def main():
    with tempfile.TemporaryDirectory() as folder:
        for name, (body, usual, x, scatter) in PLATES.items():
            write_plate(path := str(Path(folder, "plate.csv")), body, usual, x, scatter)
            command = [REVDIFF, "fit", f"y = {body}", path, "--by", "well", "--ci", "95", "--format", "json"]
            contenders = {
                "ours": process(*command),
                "with a plot": process(*command, "--plot", str(Path(folder, "fits.pdf"))),
                "lmfit": process(sys.executable, "-c", SCRIPT, path, body, json.dumps(usual)),
            }
            ours, theirs = (list(map(json.loads, contenders[x]().splitlines())) for x in ("ours", "lmfit"))
            for parameter in usual:
                agree([x["intervals"][parameter] for x in ours], [x[parameter] for x in theirs], 2e-3)
            times = best_times(contenders, rounds=2)
            report(f"96 wells, {name}, {len(x)} rows each", times["ours"], "lmfit", times["lmfit"], 5)
            verdict = "met" if times["with a plot"] < MOST_SECONDS else "MISSED"
            print(
                f"  with a plot: {duration(times['with a plot'])}  target under {MOST_SECONDS} s  {verdict}"
            )
