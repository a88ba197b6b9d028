import numpy as np

import revdiff


def test_a_result_shows_its_formula_and_numbers():
    latex = revdiff.evaluate("f(x=3, θ=2 ± 0.1): x^2/θ", hessian=True)._repr_latex_()
    assert latex.startswith("$") and latex.endswith("$")
    for row in (
        r"f(x, \theta) &= \frac{x^{2}}{\theta}",
        r"\partial \theta} &= -2.25",
        r"\sigma_{f} &= 0.225",
    ):
        assert row in latex


def test_a_compiled_function_shows_its_partials():
    for function in ("f(x, y): y*sin(x)", lambda x, y: y * np.sin(x)):
        latex = revdiff.compile(function, wrt="x")._repr_latex_()
        assert r"\frac{\partial f}{\partial x} &= y \, \cos\left(x\right)" in latex
        assert r"\partial y" not in latex


def test_a_function_of_arrays_shows_only_what_holds_for_any_length():
    latex = revdiff.compile("L(w, x): mean((x - w[0])^2)")._repr_latex_()
    assert r"{w}_{0}" in latex and "length" in latex and "partial" not in latex
    assert revdiff.compile("f(x): x[len(x) - 1]")._repr_latex_() is None


def test_what_is_too_large_keeps_its_plain_repr():
    assert revdiff.evaluate(f"f(x={list(range(200))}): sum(x)")._repr_latex_() is None
    assert revdiff.compile("f(x): " + "x+" * 500 + "x")._repr_latex_() is None


def test_distinct_names_look_distinct():
    text = "theta(θ=2 ± 1, sigma_f=1): θ*sigma_f"
    for subject in (revdiff.evaluate(text), revdiff.compile(text)):
        assert r"\frac{\partial \mathrm{theta}}{\partial \theta}" in subject._repr_latex_()
    assert r"\sigma\left[f\right] &= 1" in revdiff.evaluate("f(σ_f=2 ± 1): σ_f")._repr_latex_()
    assert r"\frac{\partial \mathrm{f\_}}{\partial f}" in revdiff.compile(lambda f: f * f)._repr_latex_()
    assert r"\mathrm{length\_}" in revdiff.compile("f(length): mean(length)")._repr_latex_()
