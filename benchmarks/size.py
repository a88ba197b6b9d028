"""Time and memory at a tenth of each limit, and at the limit; and the longest wait for LLVM."""

import sys

from benchmarks.harness import process

SCRIPT = """
import resource, time, revdiff
n = {size}
text = {text}
revdiff.evaluate("f(x=1): x")
before, start = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, time.perf_counter()
{work}
print(time.perf_counter() - start, (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) / 1024)
"""
TERMS = '"f(x=0.5): x" + "".join(f"+sin({i}*x)" for i in range((n - 1) // 4))'
LIMITS = {
    "nodes": (2_000_000, TERMS),
    "levels of brackets": (100_000, '"f(x=0.5): " + "sin(" * n + "x" + ")" * n'),
    "parameters": (
        100_000,
        '"f(" + ",".join(f"x{i}=1" for i in range(n)) + "): " + "+".join(f"x{i}^2" for i in range(n))',
    ),
}
CYCLES = "for i in range(n): revdiff.compile(f'f(x): {i}*x').value_and_grad(1.0)"


def show(label, size, text, work):
    seconds, megabytes = map(
        float, process(sys.executable, "-c", SCRIPT.format(size=size, text=text, work=work))().split()
    )
    print(f"{size:>10,} {label:47}{seconds:7.2f} s {megabytes:7.0f} MB", flush=True)


def main():
    for label, (limit, text) in LIMITS.items():
        for size in (limit // 10, limit):
            show(label, size, text, "revdiff.evaluate(text)")
    for size in (1_000, 10_000, 20_000, 100_000):
        show("nodes, from text to a first map", size, TERMS, "revdiff.compile(text).map([1.0] * 100)")
    for size in (1_000, 10_000):
        show("compile-and-drop cycles", size, "None", CYCLES)
