"""Loops in formulas, in every engine: against certified values, and against the same steps written out."""

import json
import math
import random
import re
from pathlib import Path

import numpy as np
import pytest

import revdiff
from tests.engines import ALL, CALLED, MAIN, MODES, Masked, assert_matches

CASES = [json.loads(line) for line in (Path(__file__).parent / "loops.jsonl").read_text().splitlines()]


@pytest.mark.parametrize("engine", ALL)
@pytest.mark.parametrize("mode", MODES)
def test_certified_cases(engine, mode):
    for case in CASES:
        value, partials, _ = engine.at_point(case["formula"], mode=mode)
        assert_matches(
            [value, *partials], [case["value"], *case["grad"].values()], 1e-7, label=case["formula"]
        )


def expression(rng, names, depth):
    """Bounded, with NaNs in branches that are not taken, and zeros that pin."""
    if depth == 0:
        return rng.choice([*names, *names, "0.5", "2"])
    a, b, c = (expression(rng, names, depth - 1) for _ in range(3))
    return rng.choice(
        [
            f"({a} + {b})",
            f"({a} - 0.3*{b})",
            f"sin({a} * {b})",
            f"tanh({a})",
            f"({a} / (2 + {b}^2))",
            f"max({a}, {b} - 0.37)",
            f"where({a} > 0.21, sqrt({a} - 0.2), {b})",
            f"where(k > 1.5, {a}, ln(2 - k) + {b})",
            f"sqrt((k - 1) * (1 + {c}^2) * (k > 0))",
        ]
    )


def loop_and_steps(rng, parameters, extra=()):
    """A random loop, and the same as locals."""
    kind = rng.choice(["sum", "prod", "iterate", "iterate", "scan"])
    first, count = rng.randint(0, 1), rng.choice([0, 1, 3, 4])
    count += kind == "scan" and not count
    states = ["s", "t"][: rng.randint(1, 2)] * (kind in ("iterate", "scan"))
    steps = [expression(rng, [*parameters, *states, *states, *extra, "k"], 2) for _ in states or "1"]
    starts = [rng.choice(["0", "0.4", *parameters]) for _ in states]
    lines, values = [f"{name}0 = {start}" for name, start in zip(states, starts, strict=True)], []
    for i in range(count):
        now = {"k": f"({first + i})", **{name: f"{name}{i}" for name in states}}
        texts = [re.sub(r"\b[kst]\b", lambda name, now=now: now[name[0]], step) for step in steps]
        lines += [f"{name}{i + 1} = {text}" for name, text in zip(states, texts, strict=False)]
        values.append(f"s{i + 1}" if states else texts[0])
    written = {
        "sum": " + ".join(["0", *values]),
        "prod": " * ".join(["1", *values]),
        "iterate": f"s{count}",
        "scan": f"sum(sin([{', '.join(values)}]))",
    }[kind]
    step = steps[0] if len(steps) == 1 else f"[{', '.join(steps)}]"
    arguments = [step, *map("{}={}".format, states, starts), f"k={first}..{first + count - 1}"]
    loop = f"{kind}({', '.join(arguments)})" + ("[:, 0]" if kind == "scan" else "[0]") * (len(states) > 1)
    return f"sum(sin({loop}))" if kind == "scan" else loop, "".join(f"{x}; " for x in lines) + written


def check_alike(engine, header, loop, written, mode, hessian):
    expected = revdiff.evaluate(f"{header}: {written}", hessian=hessian)
    value, partials, second = engine.at_point(f"{header}: {loop}", mode=mode, hessian=hessian)
    pairs = [(value, expected.value), *zip(partials, expected.grad.values(), strict=True)]
    for ours, theirs in pairs + [(second, expected.hessian)] * (second is not None):
        assert_matches(ours, np.where(np.isfinite(theirs), theirs, np.nan), 1e-9, 1e-12, f"{header}: {loop}")


ENGINES = [*MAIN, pytest.param(Masked("masked"), id="masked")]


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("seed", range(40))
def test_a_random_loop_equals_its_steps(engine, seed):
    rng = random.Random(seed)
    # With few parameters the reverse sweep takes tangents through a loop; with more it stores the states.
    names = list("abcdef"[: rng.choice([2, 6])])
    header = f"g({', '.join(f'{name}={rng.uniform(-1, 1):.3f}' for name in names)})"
    names = [*names[:2], "(a*c + b*d + f*e)"] if names[2:] else names
    check_alike(engine, header, *loop_and_steps(rng, names), MODES[seed % 4 == 0], hessian=seed % 2 == 0)


@pytest.mark.parametrize("engine", [*CALLED[:3], ENGINES[-1]])
@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("width", [3, 50])
def test_a_random_loop_on_arrays_equals_its_steps(engine, seed, width):
    rng = random.Random(seed)
    w = np.random.default_rng(seed).uniform(-1, 1, width).round(2).tolist()
    loop, written = loop_and_steps(rng, ["a", "w"], extra=["w[k - 2]", "mean(w*a)", "w[::-1]"])
    *locals_, result = written.split("; ")
    result = re.sub(r"\b(s\d)\b", r"(\1 + 0*w)", result)
    loop = re.sub(r"\b([st])=([\w.]+)", r"\1=\2 + 0*w", loop)
    locals_ = [re.sub(r"^([st]0 = .*)", r"\1 + 0*w", x) for x in locals_]
    written = "; ".join([*locals_, f"sum({result})"])
    check_alike(engine, f"g(a=0.7, w={w})", f"sum({loop})", written, "reverse", hessian=width < 9)


NESTED = {
    "sum(sum(x^j * y/(1 + i), j=0..i), i=0..3)": " + ".join(
        f"x^{j} * y/{1 + i}" for i in range(4) for j in range(i + 1)
    ),
    "iterate(s*y + prod(sin(x*j + s), j=1..k), s=x, k=1..2)": "s = x*y + sin(x + x); "
    "s*y + sin(x + s)*sin(x*2 + s)",
    "sum(iterate(cos(s*x), s=y, j=1..k), k=0..2)": "y + cos(y*x) + cos(cos(y*x)*x)",
    "iterate(s + x, s=iterate(t*y, t=x, k=1..2), k=-1..0)": "x*y*y + x + x",
    "iterate([[x, 1], [y, 0]] @ [a, b], a=1, b=0, k=1..2)[1]": "y*x",
    "iterate([v*x, c + sum(v)], v=[x, y], c=0, k=1..2)[1]": "(x + y)*(1 + x)",
    "sum(iterate(s + [x, y]^k, s=0, k=1..2))": "x + y + x^2 + y^2",
    "d = [x, 2, y, 4]; sum(d[k]*d[3 - k]*d[k - 1], k=0..3)": "x*16 + 2*y*x + y*4 + 4*x*y",
    "sum(k*abs(x - 0.7)^2*y, k=1..2)": "3*(x - 0.7)^2*y",
    "iterate(sqrt(s*x), s=0, k=1..3) + y": "0*x + y",
}


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("loop", NESTED)
def test_nested_loops_and_array_states(engine, mode, loop):
    check_alike(engine, "f(x=0.7, y=-0.4)", loop, NESTED[loop], mode, hessian=True)


@pytest.mark.parametrize("engine", ALL)
def test_an_end_may_be_a_parameter(engine):
    value, partials, _ = engine.at_point("f(x=2, n=5): iterate(s*x, s=1, k=1..n) + sum(k*x, k=n..6)")
    assert (value, *partials) == (32 + 22, 80 + 11, 0)


def test_each_point_has_its_own_count():
    counts = np.arange(-3.0, 97)
    values, slopes = revdiff.compile("f(x, n): sum(x^k, k=0..n)", wrt="x").map(0.9, counts)
    powers = [np.arange(max(n + 1, 0)) for n in counts]
    np.testing.assert_allclose(values, [np.sum(0.9**k) for k in powers], 1e-13)
    np.testing.assert_allclose(slopes, [np.sum(k * 0.9 ** (k - 1)) for k in powers], 1e-13)
    assert np.isnan(revdiff.compile("f(x, n): sum(x, k=1..n)").map(1.0, [2.5, 2])[0]).tolist() == [
        True,
        False,
    ]


@pytest.mark.parametrize("mode", MODES)
def test_an_end_that_is_not_whole_spoils_no_other_branch(mode):
    f = revdiff.compile("f(x, n): if(n > 0, sum(x*k, k=1..n), x)", wrt="x", mode=mode)
    np.testing.assert_array_equal(f.map(2.0, [2, -1.5, 1.5]), [[6, 2, np.nan], [3, 1, np.nan]])


def test_a_compiled_function_follows_its_count():
    f = revdiff.compile("f(w, n): sum(scan(s*w, s=1, k=1..n))", wrt="w")
    g = revdiff.compile("f(w, n): iterate(s*w, s=1, k=1..n)", wrt="w")
    for n in (1, 3, 3, 2.0, 1):
        assert f(np.full(50, 2.0), n) == 50 * (2 ** (n + 1) - 2)
        assert g.value_and_grad(2.0, n) == (2**n, n * 2 ** (n - 1))
    for function in (f, g):
        with pytest.raises(revdiff.Error, match=r"whole number.*2\.5"):
            function(2.0, 2.5)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("sum(k, k=0..2.5)", r"whole number.*2\.5"),
        ("f(n=1.5): sum(k, k=0..n)", r"whole number.*1\.5"),
        ("sum(sum(j, j=0..k/2), k=0..2)", r"whole number.*0\.5"),
        ("f(n=3 ± 1): sum(k, k=0..n)", "must be exact"),
        ("sum(k, k=0..inf)", "whole number"),
        ("sum(k, k=0..[1, 2])", r"shape \(2,\)"),
        ("sum(k, k=1..2) + k", "'k' has no value"),
        ("iterate(s, s=k, k=1..2)", "'k' has no value"),
        ("iterate(1, k=1..2)", r"iterate is written iterate\(step, s=start"),
        ("scan(s, s=1)", "scan is written"),
        ("sum(k, s=1, k=1..2)", "sum is written"),
        ("sum(j*k, j=1..2, k=1..2)", "one counter"),
        ("iterate(k, k=1, k=1..2)", "given twice"),
        ("iterate(a, a=1, b=2, k=1..2)", "an item for each of a, b"),
        ("iterate([s, s], s=[1, 2], k=1..2)", r"'s' has shape \(2,\), and a step gives it shape \(2, 2\)"),
        ("mean(k, k=1..2)", "only sum, prod, iterate, scan, integral and root take a range"),
        ("f(x=[1, 2]): x[0..1]", "a slice is written"),
        ("f(d=[1, 2]): sum(d[k], k=0..2)", "index 2 is outside"),
        ("sum(sum(scan(s, s=1, j=1..k)), k=1..2)", "ends of scan"),
        ("scan(s, s=[1, 2], k=1..1e8)", "200,000,000 .* limit"),
        ("sum(" * 13 + "1" + ", k=1..1)" * 13, "deeper than the limit of 12"),
    ],
)
def test_what_is_refused(text, message):
    with pytest.raises(revdiff.Error, match=message):
        revdiff.evaluate(text)


def test_states_that_are_too_many_to_store_are_refused_at_once():
    f = revdiff.compile("f(w): sum(iterate(sin(s*w), s=w, k=1..1e7))")
    with pytest.raises(revdiff.LimitError, match=r"store 1,000,000,000 numbers.*10,000,000 steps"):
        f.grad(np.ones(100))


def test_a_name_of_the_users_hides_a_loop():
    assert revdiff.evaluate("scan(x): 2*x\nf(iterate=3): scan(iterate)").value == 6
    assert revdiff.evaluate("f(k=10): sum(k, k=1..3) + k + 1. + .5").value == 17.5


def test_a_million_steps_take_one_call():
    result = revdiff.evaluate("f(x=2): sum(1/(k + x)^2, k=0..999999)")
    k = np.arange(1e6) + 2
    np.testing.assert_allclose([result.value, result.grad["x"]], [np.sum(k**-2), -2 * np.sum(k**-3)], 1e-11)


def test_an_error_is_inherited_through_a_loop():
    result = revdiff.evaluate("g(a=2 ± 0.01): a\nf(x=3 ± 0.01): sum(g()*x*k, k=1..3)")
    assert result.sigma == pytest.approx(0.06 * np.hypot(2, 3))


def test_factorials_are_whole_and_exact():

    n = np.arange(171.0)
    values = revdiff.compile("f(n): factorial(n)").map(n)[0]
    assert values[:19].tolist() == [math.factorial(i) for i in range(19)]
    np.testing.assert_allclose(values, [float(math.factorial(i)) for i in range(171)], 1e-14)
