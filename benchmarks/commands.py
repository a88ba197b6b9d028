"""The command line, as whole processes."""

import re
import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.harness import REVDIFF, agree, best_times, process, report

CASADI = (
    "import casadi as c; x, y = c.SX.sym('x'), c.SX.sym('y'); f = x**2 + 2*c.sin(y); "
    "print(*c.Function('f', [x, y], [f, c.gradient(f, c.vertcat(x, y))])(3, 5))"
)
# The same script serves SymPy and SymEngine, each with its quickest way to put numbers in.
BATCH_SCRIPT = """
import sys, {library} as s
for line in open(sys.argv[1]):
    header, body = line.split(":")
    pairs = (item.split("=") for item in header[2:-1].split(", "))
    point = {{s.Symbol(name): s.Float(float(x)) for name, x in pairs}}
    f = {parse}
    print("f =", float(f.xreplace(point)))
    for x in point:
        print(f"df/d{{x}} =", float(f.diff(x).xreplace(point)))
"""
PARSERS = {"symengine": "s.sympify(body)", "sympy": "s.sympify(body, {str(x): x for x in point})"}
LINES, SYMPY_LINES = 30_000, 1_000


def printed_numbers(output):
    return [float(number) for number in re.findall(r"(?<![\w/])-?\d[\d.]*(?:e[-+]?\d+)?", output)]


def distinct_lines(equations, count):
    """Pairs of the formulas, joined in random ways, so that lines differ in form and not just in numbers."""
    generator = np.random.default_rng(0)
    short = [equation for equation in equations if len(equation.ranges) <= 3]
    lines = set()
    while len(lines) < count:
        first, second = (short[i] for i in generator.integers(len(short), size=2))
        ranges = {**second.ranges, **first.ranges}
        if all(ranges[name] == span for name, span in second.ranges.items()):
            body = f"{first.body} {generator.choice([*'+-*'])} {generator.uniform(1, 9):.3f}*({second.body})"
            point = ", ".join(f"{name}={generator.uniform(*span):.3f}" for name, span in ranges.items())
            # The peers keep these names for themselves.
            line = re.sub(r"\b(gamma|beta|I)\b", r"\1_", f"f({point}): {body}\n")
            lines.add(line.replace("arcsin", "asin").replace("ln(", "log("))
    return sorted(lines, key=lambda line: line[::-1][9:])


def main(equations):
    contenders = {
        "ours": process(REVDIFF, "f(x=3,y=5): x^2+2*sin(y)"),
        "casadi": process(sys.executable, "-c", CASADI),
    }
    agree(*(printed_numbers(run()) for run in contenders.values()), tolerance=1e-5)
    times = best_times(contenders, rounds=20)
    report("one formula, whole process", times["ours"], "CasADi", times["casadi"], 2)

    generator = np.random.default_rng(0)
    numbers = generator.uniform(0.5, 3, (LINES, 4))
    alike = ["f(x={:.4f}, y={:.4f}): x^2 + {:.4f}*sin(y)*exp(-x/{:.4f})\n".format(*row) for row in numbers]
    time_batch("one formula with varying numbers", alike, 2)
    time_batch("pairs of Feynman formulas", distinct_lines(equations, LINES), 0.5)
    nested = [
        f"f(x={x:.4f}, y={y:.4f}, z={z:.4f}): "
        f"{random_formula(generator, 3)} + x*{random_formula(generator, 2)}\n"
        for x, y, z, _ in numbers
    ]
    time_batch("random formulas", nested, 0.5)


def random_formula(generator, depth):
    if not depth:
        return generator.choice([*"xyz", f"{generator.uniform(0.5, 3):.4f}"])
    first, second = (random_formula(generator, depth - 1) for _ in range(2))
    if generator.random() < 0.3:
        return f"{generator.choice(['sin', 'cos', 'tanh', 'atan'])}({first})"
    return f"({first} {generator.choice([*'+-*'])} {second})"


def time_batch(name, lines, target):
    with tempfile.TemporaryDirectory() as folder:
        batch, sample = Path(folder, "batch.txt"), Path(folder, "sample.txt")
        batch.write_text("".join(lines))
        sample.write_text("".join(lines[:: LINES // SYMPY_LINES]))

        def peer(library, path):
            return process(
                sys.executable, "-c", BATCH_SCRIPT.format(library=library, parse=PARSERS[library]), path
            )

        for library in PARSERS:
            agree(printed_numbers(process(REVDIFF, sample)()), printed_numbers(peer(library, sample)()))
        contenders = {
            "ours": process(REVDIFF, batch),
            "piped": process("sh", "-c", 'cat "$1" | "$0"', REVDIFF, batch),
            "symengine": peer("symengine", batch),
            "sympy": peer("sympy", sample),
        }
        times = best_times(contenders, rounds=1)
    report(f"30,000 lines: {name}", times["ours"], "SymEngine", times["symengine"], target)
    report("  piped", times["piped"], "SymEngine", times["symengine"], target)
    scaled = times["sympy"] * LINES / SYMPY_LINES
    report("  SymPy's time scaled from 1,000 lines", times["ours"], "SymPy", scaled, 25)
