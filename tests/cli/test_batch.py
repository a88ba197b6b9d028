"""A long batch prints what its statements would, one by one."""

import random
import subprocess

import pytest

from revdiff.chain.op import BUILTINS, Elementwise
from revdiff.cli import batch, evaluate
from revdiff.cli.reporter import Reporter
from tests.commands import AS_PROCESS, run

NUMBERS = [
    "0",
    "1",
    "2",
    "-1",
    "3.",
    ".5",
    "1e-3",
    "800",
    "1e999",
    "2.718281828459045",
    "0.25",
    "-1.75",
    "7.125",
]
FORMS = [
    "f(x=#, y=#): x^# + #*sin(y)/(x - #)",
    "f(x=#): #/(# + exp(-#*x))",
    "f(x=800): exp(#*x)/(1 + exp(#*x))",
    "f(x=-30): ln(1 + #^x)",
    "f(x=800): (1 + exp(x))^#",
    "f(x=#): where(x > #, abs(x), max(x, #))",
    "f(x=#*pi, y=2 ± #): x*y",
    "f(x=2): diff(#*x^#, x) + diff(x^4, x, #)",
    "f(x=#): sum(x^k, k=0..2) + [1, 2, 3][#]",
    "f(x=1): a = #x; a*g(#, v=#)",
    "g(u=#)",
    "# + #",
    "f(x=#, y): x*y",
    "f(x=#): x +* #",
]


def filled(forms, count):
    generator = random.Random(0)
    return [
        "".join(generator.choice(NUMBERS) if c == "#" else c for c in form)
        for form in forms
        for _ in range(count)
    ]


def both_ways(tmp_path, monkeypatch, lines, *options):
    """It also gives the numbers of the lines that ran by themselves."""
    (path := tmp_path / "long.txt").write_text("\n".join(lines), encoding="utf-8")
    alone, outcome = set(), Reporter.outcome
    monkeypatch.setattr(batch, "thread_limit", lambda: 1)
    with monkeypatch.context() as patch:
        patch.setattr(Reporter, "outcome", lambda self, x: alone.add(x.line) or outcome(self, x))
        together = run(path, *options)
    monkeypatch.setattr(evaluate, "_LONG_BATCH", len(lines) + 1)
    assert together == run(path, *options)
    return alone


@pytest.mark.parametrize(
    "options",
    [(), ("--format", "json"), ("--format=csv", "--wrt", "x"), ("--mode", "forward", "--digits", "17")],
)
def test_statements_that_differ_only_in_their_numbers(tmp_path, monkeypatch, options):
    lines = ["g(u=1, v=2): u^2/v", *filled(FORMS, 50), "g(u=3, v=1): u - v", *filled(FORMS[9:11], 50)]
    assert len(both_ways(tmp_path, monkeypatch, lines, *options)) < len(lines) - 100


def test_every_function_gives_the_same_bits(tmp_path, monkeypatch):
    calls = {x.name: x.fewest for x in BUILTINS.values() if isinstance(x.op, Elementwise)}
    forms = [f"f(x=#): {name}({', '.join(['x', '#', '#'][:count])})*x" for name, count in calls.items()]
    lines = filled([*forms, "f(x=#): #^x", "f(x=#): x^#"], 30)
    assert len(both_ways(tmp_path, monkeypatch, lines, "--format", "json")) < len(lines) * 0.7


def test_a_definition_outlives_its_batch(tmp_path):
    (path := tmp_path / "long.txt").write_text("".join(f"f(x={n}): {n}*x\n" for n in range(700)))
    assert run(path, "f(2) + 1").out.endswith("\n1399\n")


def test_a_pipe_prints_what_a_file_does(tmp_path):
    (path := tmp_path / "long.txt").write_text("".join(f"f(x={n}):\n  {n}*x\n" for n in range(9000)) + "f(2)")
    with path.open() as text:
        assert subprocess.run(AS_PROCESS, stdin=text, capture_output=True, text=True).stdout == run(path).out
