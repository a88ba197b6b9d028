"""`fit` against SciPy's curve_fit, and `table` against a pandas script.

python -m benchmarks.lab [--scale 0.1]
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl
from scipy.optimize import curve_fit

import revdiff
from benchmarks.harness import REVDIFF, agree, best_times, process, report

MOST_MEGABYTES = 500
TABLE_FORMULA = "f(x, y): x^2 + 2*sin(y)"
PANDAS_SCRIPT = """
import sys, numpy as np, pandas as pd
table = pd.read_csv(sys.argv[1], engine=sys.argv[3])
x, y = table["x"].to_numpy(), table["y"].to_numpy()
table["f"], table["df/dx"], table["df/dy"] = x**2 + 2*np.sin(y), 2*x, 2*np.cos(y)
table.to_csv(sys.argv[2], index=False)
"""
# A child's peak starts from its parent's size, so a small process starts the one that is measured.
PEAK_SCRIPT = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def peaks(x, a, k, b, m, s, c, n, t):
    return a * np.exp(-k * x) + b * np.exp(-(((x - m) / s) ** 2)) + c * np.exp(-(((x - n) / t) ** 2))


def peaks_jacobian(x, a, k, b, m, s, c, n, t):
    decay, u, v = np.exp(-k * x), (x - m) / s, (x - n) / t
    first, second = np.exp(-u * u), np.exp(-v * v)
    by_m, by_n = 2 * b / s * u * first, 2 * c / t * v * second
    return np.array([decay, -a * x * decay, first, by_m, by_m * u, second, by_n, by_n * v]).T


def fit_two_peaks(rows):
    x = np.linspace(1, 250, rows)
    y = peaks(x, 99, 0.0105, 100, 67, 23, 72, 179, 18) + np.random.default_rng(0).normal(0, 2.5, rows)
    start = [97, 0.009, 100, 65, 20, 70, 178, 16.5]
    header = ", ".join(f"{name}={value}" for name, value in zip("akbmscnt", start, strict=True))
    model = f"y(x, {header}): a*exp(-k*x) + b*exp(-((x-m)/s)^2) + c*exp(-((x-n)/t)^2)"
    contenders = {
        "revdiff": lambda: revdiff.fit(model, {"x": x, "y": y}),
        "differences": lambda: curve_fit(peaks, x, y, start),
        "hand-written Jacobian": lambda: curve_fit(peaks, x, y, start, jac=peaks_jacobian),
    }
    ours, (params, covariance) = contenders["revdiff"](), contenders["hand-written Jacobian"]()
    agree(list(ours.params.values()), params, 1e-6)
    agree(list(ours.stderr.values()), np.sqrt(np.diag(covariance)), 1e-3)
    times = best_times(contenders, rounds=3)
    for peer in list(contenders)[1:]:
        report(f"fit, 8 parameters, {rows:,} rows; {peer}", times["revdiff"], "curve_fit", times[peer], 3)


def write_points(path, rows):
    generator = np.random.default_rng(0)
    with open(path, "wb") as file:
        for start in range(0, rows, 1_000_000):
            x, y = generator.uniform(-10, 10, (2, min(1_000_000, rows - start)))
            pl.DataFrame({"x": x, "y": y}).write_csv(file, include_header=start == 0)


def peak_megabytes(*command):
    return int(process(sys.executable, "-c", PEAK_SCRIPT, *command)()) / 1024


def table(rows, folder):
    points, ours, theirs = (str(Path(folder, name)) for name in ("points.csv", "ours.csv", "theirs.csv"))
    write_points(points, rows)
    command = [REVDIFF, "table", TABLE_FORMULA, points]
    script = [sys.executable, "-c", PANDAS_SCRIPT, points, theirs]
    has_arrow = subprocess.run([sys.executable, "-c", "import pyarrow"], capture_output=True).returncode == 0
    script.append("pyarrow" if has_arrow else "c")
    peak, peer_peak = peak_megabytes(*command, "-o", ours), peak_megabytes(*script)
    agree(pl.read_csv(ours).to_numpy(), pl.read_csv(theirs).to_numpy())
    times = best_times({"ours": process(*command, "-o", ours), "theirs": process(*script)}, rounds=1)
    report(f"table, {rows:,} CSV rows, whole process", times["ours"], "pandas", times["theirs"], 5)
    print(f"  peak memory: {peak:.0f} MB, and pandas {peer_peak:.0f} MB")

    for path in (ours, theirs):
        Path(path).unlink()
    write_points(points, 10 * rows)
    peak = peak_megabytes(*command)
    verdict = "met" if peak < MOST_MEGABYTES else "MISSED"
    print(f"  peak memory at {10 * rows:,} rows: {peak:.0f} MB  target under {MOST_MEGABYTES} MB  {verdict}")


def main(scale=1.0):
    fit_two_peaks(int(1_000_000 * scale))
    with tempfile.TemporaryDirectory() as folder:
        table(int(5_000_000 * scale), folder)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies the numbers of rows")
    main(parser.parse_args().scale)
