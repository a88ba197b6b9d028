"""How long `derive` and `export` take on formulas of 10,000 nodes, as whole processes."""

import tempfile
from pathlib import Path

from benchmarks.harness import REVDIFF, best_times, duration, process
from revdiff.explain.derivation import written_chain
from revdiff.workspace import Workspace

TARGET_SECONDS = 1.0
COMMANDS = {
    "derive": ["derive"],
    "export c": ["export", "--lang", "c"],
    "export python": ["export", "--lang", "python"],
}


def formulas():
    steps = "".join(f"u{i + 1} = a*sin(u{i}) + u{i}/2; " for i in range(2000))
    yield "a recurrence", f"f(u0=1, a=0.5): {steps}u2000"
    yield "a long sum", "f(x=0.3, y=0.7): " + " + ".join(f"sin({k}*x)*y/{k + 1}" for k in range(1, 1430))
    terms = " + ".join(f"100*(x{i + 1} - x{i}^2)^2 + (1 - x{i})^2" for i in range(715))
    yield "716 parameters", f"f({', '.join(f'x{i}=0.5' for i in range(716))}): {terms}"


def main():
    with tempfile.TemporaryDirectory() as folder:
        for name, text in formulas():
            path = Path(folder, "formula.txt")
            path.write_text(text)
            nodes = len(written_chain(Workspace().read_all(text)).nodes)
            runs = {title: process(REVDIFF, *command, "-f", str(path)) for title, command in COMMANDS.items()}
            for title, seconds in best_times(runs, rounds=3).items():
                verdict = "met" if seconds <= TARGET_SECONDS else "MISSED"
                work = f"{title}: {name}, {nodes:,} nodes"
                print(f"{work:58}{duration(seconds):>9}  target {TARGET_SECONDS:g} s  {verdict}", flush=True)


if __name__ == "__main__":
    main()
