"""The native elementary functions against mpmath, on every target that this processor can run."""

from __future__ import annotations

import math
import re
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pytest

from revdiff.chain.algebra import FLOATS
from revdiff.chain.op import OPS
from revdiff.native.elementary import FUNCTIONS, constant_power
from revdiff.native.ir.registers import Register
from revdiff.native.ir.target import GPU, Target, host
from revdiff.native.runtime.jit import assembly
from tests import accuracy

TARGETS = accuracy.runnable_targets()
AARCH64 = Target("aarch64-unknown-linux-gnu", "generic", "+neon")
EXPONENTS = [*np.arange(-5, 7.5, 0.5).tolist(), 12, -12, 64, -63.5, 65, 0.7]
EXPONENTS.remove(0)


def run(
    name: str, *arguments: accuracy.Array, target: Target | None = None, lanes: int = 8
) -> accuracy.Array:
    return accuracy.run_native(FUNCTIONS[name], arguments, target or host(), lanes)


def assert_accurate(build: Callable[..., Register], case: accuracy.Case, count: int) -> None:
    points = accuracy.sample(case, count)
    special = accuracy.special_sample(case)
    arguments = [np.concatenate(parts) for parts in zip(points.arguments, special.arguments, strict=True)]
    for name, target in TARGETS.items():
        results = accuracy.run_native(build, arguments, target, target.register_lanes)
        at_points, at_special = np.split(results, [len(points.rounded)])
        error, where = points.worst(at_points)
        assert error <= case.bound, f"{error} ULP at {where} on {name}"
        assert special.failures(at_special) == [], name


@pytest.mark.parametrize("name", accuracy.CASES)
def test_function_keeps_its_bound_and_special_values(name: str) -> None:
    assert_accurate(accuracy.native(name), accuracy.CASES[name], 4000)


@pytest.mark.parametrize("op", accuracy.SLOPE_CASES, ids=str)
def test_slope_keeps_its_bound_and_special_values(op: tuple[Any, ...]) -> None:
    assert_accurate(accuracy.native(*op), accuracy.SLOPE_CASES[op], 600)


COMPOSED = {
    (name,): case for name, case in accuracy.CASES.items() if name not in FUNCTIONS
} | accuracy.SLOPE_CASES


@pytest.mark.parametrize("op", COMPOSED, ids=str)
def test_composition_is_as_accurate_on_python_floats(op: tuple[Any, ...]) -> None:
    name, *settings = op
    case = COMPOSED[op]
    if name in ("sec", "csc", "cot"):  # The C library's sin and cos can lose digits at the hardest angles.
        case = replace(case, sources=[accuracy.ANY, accuracy.MODERATE])
    for points in (accuracy.sample(case, 300, seed=2), accuracy.special_sample(case)):
        results = [FLOATS[OPS[name]](*point, *settings) for point in np.transpose(points.arguments).tolist()]
        assert points.failures(np.array(results)) == []


@pytest.mark.parametrize(
    ("scale", "x", "exponent", "logs", "expected"),
    [
        (3.0, 2.0, 2.0, 2, 12 * math.log(2) ** 2),
        (0.0, 0.0, -1.0, 0, 0.0),
        (1.0, 0.0, 0.5, 1, 0.0),
        (1.0, math.inf, -0.5, 1, 0.0),
        (1.0, 0.0, -0.5, 1, -math.inf),
        (2.0, -3.0, 3.0, 0, -54.0),
    ],
)
def test_pow_log_has_its_limits(scale: float, x: float, exponent: float, logs: int, expected: float) -> None:
    assert FLOATS.pow_log(scale, x, exponent, logs) == pytest.approx(expected, rel=1e-15, abs=0)


@pytest.mark.parametrize("exponent", EXPONENTS)
def test_constant_power_keeps_the_bound_and_special_values_of_pow(exponent: float) -> None:
    assert_accurate(partial(constant_power, exponent=exponent), accuracy.constant_power_case(exponent), 900)


def test_anything_to_the_constant_power_zero_is_one() -> None:
    results = accuracy.run_native(partial(constant_power, exponent=0), accuracy.special_points(1), host(), 8)
    assert (results == 1).all()


def test_the_measure_notices_wrong_results() -> None:
    points = accuracy.sample("atan", 90)
    assert points.worst(points.rounded)[0] <= 0.5
    assert points.ulp_errors(points.rounded + 5 * points.ulp).min() > 4
    assert points.worst(points.rounded * math.nan)[0] == math.inf
    special = accuracy.special_sample("atan")
    assert len(special.failures(np.arctan(special.arguments[0] + 0.0))) == 1  # Only -0 has changed.


@pytest.mark.parametrize("name", FUNCTIONS)
def test_result_depends_on_neither_lanes_nor_neighbours(name: str) -> None:
    drawn = accuracy.draw(accuracy.CASES[name], 3000)
    arguments = [
        np.concatenate(parts) for parts in zip(drawn, accuracy.special_points(len(drawn)), strict=True)
    ]
    alone = run(name, *arguments, lanes=1)
    for lanes in (4, 16, 32):
        together = run(name, *arguments, lanes=lanes)
        np.testing.assert_array_equal(together, alone)
        assert (np.signbit(together) == np.signbit(alone))[~np.isnan(alone)].all()


_POWERS = [(base, n, base**n) for base in range(-200, 200) for n in range(54) if abs(base**n) < 2**53]
EXACT = {
    "exp": [(0, 1)],
    "ln": [(1, 0), (math.e, 1)],
    "log2": [(2.0**n, n) for n in range(-1074, 1024)],
    "log10": [(float(f"1e{n}"), n) for n in range(-307, 309)],
    "cos": [(0, 1), (math.pi, -1)],
    "sin": [(math.pi / 2, 1), (math.pi, 1.2246467991473532e-16)],
    "asin": [(1, math.pi / 2)],
    "acos": [(1, 0), (0, math.pi / 2), (-1, math.pi)],
    "atan": [(1, math.pi / 4)],
    "atan2": [(1, 1, math.pi / 4), (1, 0, math.pi / 2), (0, -1, math.pi)],
    "cosh": [(0, 1)],
    "cbrt": [(n**3, n) for n in range(-3000, 3000)],
    "hypot": [(3, 4, 5), (5, 12, 13), (3 * 2.0**900, 4 * 2.0**900, 5 * 2.0**900)],
    "pow": [
        *_POWERS,
        *((10, n, 10**n) for n in range(23)),
        *((2, n, 2.0**n) for n in range(-1074, 1024)),
        *((n * n, 0.5, n) for n in range(3000)),
        *((x, 2, x * x) for x in np.linspace(-10, 10, 3000).tolist()),
        *((x, 1, x) for x in np.linspace(-10, 10, 3000).tolist()),
    ],
    "gamma": [(n + 1, math.factorial(n)) for n in range(23)],
    "lgamma": [(1, 0), (2, 0)],
}


@pytest.mark.parametrize("name", EXACT)
def test_exact_cases_are_exact(name: str) -> None:
    *arguments, expected = np.array(EXACT[name], float).T
    for target in TARGETS.values():
        np.testing.assert_array_equal(run(name, *arguments, target=target), expected)


def _everything(x: Register, y: Register) -> Register:
    results = [build(*(x, y)[: build.__code__.co_argcount]) for build in FUNCTIONS.values()]
    return sum((*results, *(constant_power(x, exponent) for exponent in EXPONENTS)), x)


@pytest.mark.parametrize(
    ("target", "lanes", "call"),
    [
        (GPU, 1, r"\.extern \.func.*?(\w+)\s*\("),
        (AARCH64, 2, r"\bbl\s+(\S+)"),
        (Target("x86_64-unknown-linux-gnu", "x86-64"), 2, r"(?:callq\s+|movabsq\s+\$)([A-Za-z_][\w.]*)"),
    ],
    ids=["ptx", "aarch64", "sse2"],
)
def test_no_library_is_called(target: Target, lanes: int, call: str) -> None:
    module = accuracy.loop_module(_everything, 2, target, lanes)
    code = assembly(module)
    assert "_reduce_huge_lanes" in code
    assert set(re.findall(call, code)) <= set(module.functions)


@pytest.mark.parametrize(
    ("together", "first_step"),
    [
        (lambda f, x, y: f["sin"](x) + f["cos"](x) + f["tan"](x), r"call .*@_reduce_huge_lanes"),
        (lambda f, x, y: f["pow"](x, y) + f["pow"](x, y - 1) + f["ln"](x), r"fdiv double 0x3FF0"),
        (lambda f, x, y: f["sinh"](x) + f["cosh"](x), r"0x3FF71547652B82FE"),  # 1/ln(2)
    ],
    ids=["reduction", "logarithm", "exponential"],
)
def test_relatives_share_their_first_step(together: Callable[..., Register], first_step: str) -> None:
    module = accuracy.loop_module(partial(together, FUNCTIONS), 2, GPU, 1)
    assert len(re.findall(first_step, str(module.functions["loop"]))) == 1
