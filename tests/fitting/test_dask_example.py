import math
import subprocess
import sys
from pathlib import Path

EXAMPLE = Path(__file__).parents[2] / "examples" / "dask_cluster.py"


def test_a_compiled_function_runs_on_a_cluster_of_processes(tmp_path):
    run = subprocess.run([sys.executable, EXAMPLE], capture_output=True, text=True, cwd=tmp_path, timeout=180)
    mean_slope = (4 * math.sin(4) - 0) / 4
    assert run.stdout.splitlines() == [
        f"mean slope of x sin(x) on [0, 4]: {mean_slope:.4f}",
        "fitted w: 2.50, 1.30",
    ], run.stderr
