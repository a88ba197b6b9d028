"""Roots, integrals and differential equations in each command."""

import ctypes
import json
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from scipy.optimize import curve_fit

import revdiff
from tests.commands import run
from tests.writers.corpus import python_function

EXAMPLES = Path(__file__).parents[2] / "examples"
KEPLER = "f(M=0.3, ecc=0.9): root(E - ecc*sin(E) == M, E=M)"
CIRCLE = "f(r=2, c=1): root([x^2 + y^2 == r^2, x*y == c], x=2, y=0.5)[1] + root(u^2 == r, u=0..r)"
GAMMA = "f(a=1.5, b=3): integral(x^a*exp(-x), x=0..b) + integral(b/(b + x)^a, x=b..inf)"
SWING = "f(t=3, w=2): x'' = -w^2*sin(x) + cos(t); x(0) = 1/w; x'(0) = 0; x(t)*x'(t)"
STIFF = "f(k=1e4, T=2): y' = k*(1 + (t < T) - y); z' = y^2; y(0) = 0; z(0) = 0; sum(z([3, 1]))"
FORMULAS = [KEPLER, CIRCLE, GAMMA, SWING]


def numbers(formula):
    result = revdiff.evaluate(formula)
    return list(result.point.values()), [result.value, *result.grad.values()]


@pytest.mark.parametrize("formula", FORMULAS)
def test_check_explain_and_graph(formula):
    assert "finite differences confirm 2" in run(formula, "--check").err
    for command in (
        ["explain"],
        ["explain", "--mode", "forward"],
        ["explain", "--format", "json"],
        ["graph"],
    ):
        outcome = run(*command, formula)
        assert outcome.status == 0 and any(
            word in outcome.out for word in ("must equal", "integrand", "rate of")
        )


@pytest.mark.parametrize(
    "formula",
    [*FORMULAS, "f(t=2, k=3): y' = -k*y; y(0) = 1; y'(t)", "f(t=2, k=3): y'(s) = -k*t*y*s; y(0) = 1; y(t)"],
)
@pytest.mark.parametrize("options", [[], ["--guarded"]])
def test_derive_writes_what_reads_back(formula, options):
    derived = json.loads(run("derive", formula, "--format", "json", *options).out)
    header = formula.partition(":")[0]
    found = [revdiff.evaluate(f"{header}: {text}", wrt=[]).value for text in derived["grad"].values()]
    np.testing.assert_allclose(found, numbers(formula)[1][1:], rtol=1e-8)
    assert derived["notes"] == [] and run("derive", formula, "--format", "latex").status == 0


@pytest.mark.parametrize(
    ("formula", "words"),
    [
        ("f(a): integral(x < a, x=0..1)", "a jump inside the integral"),
        ("f(a): integral(x/sqrt(a^2 - x^2), x=0..a)", "infinite at a limit that moves"),
        ("f(k): y' = -k*y; y(0) = 1; sum(y(j), j=1..3)", "differential equations are locals"),
    ],
)
def test_derive_says_what_is_in_the_way(formula, words):
    assert words in run("derive", formula).err


@pytest.mark.parametrize("formula", [*FORMULAS, STIFF])
def test_exported_python(formula):
    point, expected = numbers(formula)
    value, partials = python_function(run("export", formula, "--lang", "python").out, "f")(*point)
    np.testing.assert_allclose([value, *partials], expected, rtol=1e-8, atol=1e-18)


@pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
@pytest.mark.parametrize("formula", [*FORMULAS, STIFF])
def test_exported_c(formula, tmp_path):
    (tmp_path / "f.c").write_text(run("export", formula, "--lang", "c").out)
    flags = ["-std=c99", "-Wall", "-Werror", "-pedantic", "-shared", "-fPIC"]
    subprocess.run(["cc", *flags, "f.c", "-o", "f.so", "-lm"], cwd=tmp_path, check=True)
    function, partials = ctypes.CDLL(str(tmp_path / "f.so")).f, (ctypes.c_double * 2)()
    function.restype = ctypes.c_double
    point, expected = numbers(formula)
    value = function(*map(ctypes.c_double, point), partials)
    np.testing.assert_allclose([value, *partials], expected, rtol=1e-8, atol=1e-18)


def concentration(t, ka, ke, volume):
    return 320 / volume * ka / (ka - ke) * (np.exp(-ke * t) - np.exp(-ka * t))


def test_the_fit_of_doses(tmp_path):
    arguments = "-f", EXAMPLES / "doses.txt", EXAMPLES / "doses.csv", "--plot", tmp_path / "fit.png"
    found = json.loads(run("fit", *arguments, "--format", "json").out)
    times, readings = np.loadtxt(EXAMPLES / "doses.csv", delimiter=",", skiprows=1).T
    best, covariance = curve_fit(concentration, times, readings, [1, 0.1, 30], xtol=1e-14, ftol=1e-14)
    np.testing.assert_allclose(list(found["params"].values()), best, rtol=1e-6)
    np.testing.assert_allclose(list(found["stderr"].values()), np.sqrt(np.diag(covariance)), rtol=1e-4)
    assert found["converged"] and (tmp_path / "fit.png").stat().st_size > 10_000


@pytest.mark.parametrize("seconds", [1, 3600])
def test_exact_data_and_starts_in_other_units(seconds):
    hours = np.random.default_rng(0).uniform(0, 24, 40)
    model = "c(t, ka=1, ke=0.1, V=30): g' = -ka*g; m' = ka*g - ke*m; g(0) = 320; m(0) = 0; m(t)/V"
    found = revdiff.fit(model, {"t": hours * seconds, "c": concentration(hours, 1.4, 0.08, 32)})
    rates = sorted(found.params[name] * seconds for name in ("ka", "ke"))
    assert found.converged and rates == pytest.approx([0.08, 1.4], rel=1e-6)


def test_fits_of_a_root_and_an_integral():
    x = np.linspace(0.5, 3, 12)
    for model, y in [
        ("root(u^3 == a*x, u=1)", np.cbrt(2.5 * x)),
        ("integral(exp(-a*u), u=0..x)", -np.expm1(-2.5 * x) / 2.5),
    ]:
        found = revdiff.fit(f"y(x, a=1): {model}", {"x": x, "y": y})
        assert found.converged and found.params["a"] == pytest.approx(2.5)


def test_table_names_the_row_that_fails(tmp_path):
    (tmp_path / "rows.csv").write_text("t,a\n0.5,1\n3,1\n-1,1\n3,0.25\n")
    outcome = run("table", "f(t, a): y' = y^2; y(0) = a; y(t)", tmp_path / "rows.csv")
    values = [float(line.split(",")[2]) for line in outcome.out.splitlines()[1:]]
    np.testing.assert_allclose(values, [2, np.nan, 0.5, 1], rtol=1e-8)
    assert "the solution blows up at t = 1" in outcome.err


def test_a_row_has_no_column_to_reduce_inside_an_equation_either():
    with pytest.raises(revdiff.FormulaError, match="needs a whole column"):
        revdiff.fit("y(x, a=1): integral(a*u*mean(x), u=0..1)", {"x": [1, 2], "y": [1, 2]})


def test_minimize_plot_and_uncertainty(tmp_path):
    hill = "y' = t - y; y(0) = 1; y(s)"
    found = json.loads(run("minimize", f"f(s=2): {hill}", "--format", "json").out)
    assert found["converged"] and found["point"]["s"] == pytest.approx(np.log(2), rel=1e-7)
    assert run("plot", f"f(s=2): {hill}", "--over", "s=-1:3", "-o", tmp_path / "f.png").status == 0
    for body, closed in [
        (hill, "s - 1 + 2*exp(-s)"),
        ("root(x^2 == s, x=1)", "sqrt(s)"),
        ("integral(x, x=0..s)", "s^2/2"),
    ]:
        sigmas = [revdiff.evaluate(f"f(s=2 ± 0.1): {text}").sigma for text in (body, closed)]
        assert sigmas[0] == pytest.approx(sigmas[1], rel=1e-8)


def test_tolerance():
    loose, tight = (
        json.loads(run(SWING, "--format", "json", "--tolerance", x).out)["value"] for x in (0.01, 1e-12)
    )
    assert 1e-9 < abs(loose / tight - 1) < 0.01
    assert run(SWING, "--tolerance", "1").status == 2


@pytest.mark.parametrize(
    ("formula", "cause"),
    [
        ("f(a=[1, -1]): root(x^2 == a, x=1)", "at index [1], no root was found"),
        ("f(a=2): sum(root(x^2 == a - k + 0.5, x=1), k=1..4)", "at k = 3, no root was found"),
        ("f(a=-1): integral(x, x=0..ln(a))", "because of ln(-1)"),
        (
            "f(a=0): integral(sqrt(a + x^2)/(1 + x), x=0..1)",
            "in the derivative of this integral, the integral diverges",
        ),
    ],
)
def test_blame(formula, cause):
    assert cause in run(formula).err
