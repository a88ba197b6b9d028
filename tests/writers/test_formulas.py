import random
import re
from itertools import product

import mpmath
import numpy as np
import pytest

import revdiff
from revdiff.explain.derivation import partials, written_chain
from revdiff.writers.latex import Latex
from revdiff.writers.text import Text
from revdiff.writers.tidy import TidyChain
from revdiff.writers.vocabulary import SayableChain
from tests.reference import feynman
from tests.writers.corpus import (
    ARRAYS,
    FUNCTIONS,
    SCALARS,
    assert_same,
    derived,
    each_example,
    expected,
    output,
    read_back,
)


@each_example
def test_derived_text_reads_back_to_the_same_numbers(case):
    result, bodies = expected(case), derived(case)
    assert list(bodies) == list(result.grad)
    for name, body in bodies.items():
        assert_same(read_back(body, result.point), result.grad[name])


@pytest.mark.parametrize("text", ARRAYS + SCALARS + FUNCTIONS)
def test_both_forms_are_right_by_themselves(text):
    """`derive` would hide a wrong tidy form behind the guarded one, and seldom shows the guarded one."""
    result = revdiff.evaluate(text)
    is_special = bool(re.search(r"=0\b(?!\.)|sqrt\(A\)", text.partition(":")[0] + text[-24:]))
    for m in [SayableChain()] if is_special else [SayableChain(), TidyChain()]:
        chain = partials(written_chain(result.formula), range(len(result.point)), m)
        listing = Text(result.point).listing(chain)
        shared = "".join(f"{local.name} = {local.text}; " for local in listing.locals)
        for body, partial in zip(listing.results, result.grad.values(), strict=True):
            assert_same(read_back(shared + body, result.point), partial)
        typeset = " ".join(Latex(result.point).listing(chain).results)
        assert typeset.count("{") == typeset.count("}") and typeset.count(r"\left") == typeset.count(
            r"\right"
        )


def test_feynman_partials_read_back_to_those_of_mpmath(reference_data):
    generator = np.random.default_rng(0)
    scope = vars(mpmath) | {"arcsin": mpmath.asin}
    for equation in feynman(reference_data):
        point = dict(zip(equation.ranges, map(float, equation.sample(generator)), strict=True))
        exact = eval(f"lambda {', '.join(point)}: {equation.body}", scope)
        for name, body in derived({"formula": equation.text}).items():
            assert not re.search(r"(?<![\w.^])1\*|[-+] 0\b(?!\.)|--|[-+] -|\d{8}|;", body), body
            with mpmath.workdps(30):
                slope = mpmath.diff(
                    exact, list(map(mpmath.mpf, point.values())), [int(p == name) for p in point]
                )
            assert read_back(body, point) == pytest.approx(float(slope), rel=1e-11), equation.name


def _random_formula(choose, depth):
    if not depth:
        return choose(["x", "y", "x", "y", "2", "0.3", "pi", "1"])
    forms = ["({}+{})", "({}-{})", "({}*{})", "({}/{})", "(-{})", "({})^2", "({})^-3", "sqrt({})", "sin({})"]
    forms += ["where({}>{},{},{})", "where({}<{},{},0)", "max({},{})", "abs({})^({})", "({})^(2/3)"]
    return choose(forms).format(
        *(_random_formula(choose, choose(range(depth)) if i else depth - 1) for i in range(4))
    )


@pytest.mark.parametrize("options", [[], ["--guarded"]])
def test_random_formulas_at_points_that_derive_was_not_told(options):
    choose, checked, singular = random.Random(0).choice, 0, 0
    for _ in range(300):
        body, point = _random_formula(choose, 4), {"x": choose([-1.37, 0.61]), "y": choose([-0.83, 2.19])}
        try:
            result = revdiff.evaluate(f"f(x={point['x']}, y={point['y']}): {body}")
        except revdiff.DomainError:
            continue
        for name, text in (
            derived({"formula": f"f(x, y): {body}"}, *options).items() if not result.notes else ()
        ):
            found = read_back(text, point)
            if np.isfinite(found):
                assert found == pytest.approx(result.grad[name], rel=1e-9, abs=1e-11), (body, text)
                checked += 1
            else:  # A pinned zero met an infinite slope, which only guards can handle.
                singular += 1
    assert checked > 300
    assert singular <= (0 if options else 5)


def test_a_local_that_several_branches_share_is_harmless_where_none_is_taken():
    (body,) = derived({"formula": "f(x): u = sqrt(x); where(x > 0, u, 0) + where(x > 1, u^3, 0)"}).values()
    assert [read_back(body, {"x": x}) for x in (-1.0, 0.25, 4.0)] == [0, 1, 3.25]


@pytest.mark.parametrize(
    ("formula", "bodies"),
    [
        ("f(x=3, y=5): x^2 + 2*sin(y)", ["2*x", "2*cos(y)"]),
        ("f(x): 3*x + ln(x)", ["3 + 1/x"]),
        ("f(x, y): x/y", ["1/y", "-x/y^2"]),
        ("f(x): x*x - -x", ["2*x + 1"]),
        ("f(x): (8/3)*x + x^(1/3)", ["8/3 + 1/(3*x^(2/3))"]),
        ("f(x): 2^x + e^x", ["ln(2)*2^x + e^x"]),
        ("f(x, y): x^0.7 + y/9.81", ["0.7/x^0.3", "1/9.81"]),
        ("f(x): erf(x)", ["2*exp(-x^2)/sqrt(pi)"]),
        ("f(x): (x^2)^0.5", ["x/sqrt(x^2)"]),
        ("f(x, unused): 3", ["0", "0"]),
        ("f(r, q): q*r/(4*pi*r^3)", ["-q/(2*pi*r^3)", "1/(4*pi*r^2)"]),
        ("f(x): where(x > 0, sqrt(x), 0)", ["where(x > 0, 1/(2*sqrt(x)), 0)"]),
        ("f(x): where(x < 0, -x, where(x < 1, x^2, 2*x))", ["where(x < 0, -1, where(x < 1, 2*x, 2))"]),
        ("f(x, sign): sign*abs(x)", ["sign*Sign(x)", "abs(x)"]),
        ("g(r, t): [r*cos(t), r*sin(t)]", ["[cos(t), sin(t)]", "[-r*sin(t), r*cos(t)]"]),
        ("f(x=[1, 2, 3]): prod(x)", ["[x[1]*x[2], x[0]*x[2], x[0]*x[1]]"]),
        ("f(x=[1, 2, 3]): sum(x[1:]^2)", ["concat(0, 2*x[1:])"]),
        ("f(x=[1, 2]): x^2", ["[[2*x[0], 0], [0, 2*x[1]]]"]),
        (
            "f(w=[1, 2], A=[[1, 0], [2, 1]]): sum((A @ w - 1)^2)",
            ["2*transpose(A) @ (A @ w - 1)", "2*outer(A @ w - 1, w)"],
        ),
    ],
)
def test_partials_read_as_people_write_them(formula, bodies):
    assert list(derived({"formula": formula}).values()) == bodies


def test_a_long_sum_has_no_brackets():
    (body,) = derived(
        {"formula": "f(x): x^2" + "".join(f" {'+-'[k % 2]} x^{k}" for k in range(3, 61))}
    ).values()
    assert "(" not in body
    assert read_back(body, {"x": 2.0}) == pytest.approx(
        sum(k * (-1) ** k * 2 ** (k - 1) for k in range(2, 61))
    )


def test_text_grows_no_faster_than_the_chain():
    def text(steps):
        lines = "".join(f"u{i + 1} = u{i}*sin(u{i}) + 1; " for i in range(steps))
        return output("derive", f"f(u0): {lines}u{steps}")

    assert len(text(400)) < 2.3 * len(text(200))


def test_deep_nesting_is_written_and_read_back():
    case = {"formula": f"f(x=1): {'sin(' * 3000}x{')' * 3000}"}
    assert_same(read_back(derived(case)["x"], {"x": 1.0}), expected(case).grad["x"])


@pytest.mark.parametrize(
    ("formula", "line"),
    [
        ("f(x, y): x/y", r"\frac{\partial f}{\partial y} &= -\frac{x}{y^{2}}"),
        ("f(θ, omega_0): sin(θ)*omega_0", r"\partial \theta} &= \omega_{0} \, \cos\left(\theta\right)"),
        ("f(x1): sqrt(x1)", r"\frac{1}{2 \, \sqrt{x_{1}}}"),
        ("f(x1, x_1): x1*x_1", r"\partial x_{1}} &= \mathrm{x1}"),
        ("f(theta, θ): theta*θ", r"\partial \theta} &= \mathrm{theta}"),
        ("phi(φ): φ", r"\frac{\partial \mathrm{phi}}{\partial \phi}"),
        ("f(π): pi*π", r"\partial \pi} &= 3.14159"),
        ("f(x=[1, 2], x0=3): x[0]*x0", r"\partial x_{0}} &= x\left[0\right]"),
        ("f(x): 3*2^x", r"3 \, \ln\left(2\right) \cdot 2^{x}"),
        ("f(x): 2.5e-20*x", r"2.5 \cdot 10^{-20}"),
        ("f(x=[1, 2]): x^2", r"\begin{bmatrix} 2 \, {x}_{0} & 0 \\ 0 & 2 \, {x}_{1} \end{bmatrix}"),
        ("f(input, a_b_c): input*a_b_c", r"\partial \mathrm{input}} &= \mathrm{a\_b\_c}"),
        (
            "f(x): where(x >= 1, x, 0)",
            r"\begin{cases} 1 & \text{if } x \ge 1 \\ 0 & \text{otherwise} \end{cases}",
        ),
    ],
)
def test_latex(formula, line):
    assert line in output("derive", formula, "--format", "latex")


def test_distinct_names_are_distinct_in_latex():
    pieces = ["x", "θ", "theta", "Δ", "é", "_", "1"]
    spelt = {"".join(some) for count in range(1, 5) for some in product(pieces, repeat=count)}
    names = sorted(filter(str.isidentifier, spelt))
    assert len(set(map(Latex(names).name, names))) == len(names)


@pytest.mark.parametrize("header", ["t_1(x=1, t=2)", "f(x=1, t=[2, 3])"])
def test_a_local_looks_like_no_name_or_element_in_latex(header):
    latex = output("derive", f"{header}: {'sin(' * 12}x*sum(t){')' * 12}", "--format", "latex")
    assert r"\mathrm{tt}_{1} &=" in latex
