import subprocess
import sys

import numpy as np
import pytest

from tests.reference import feynman
from tests.writers.corpus import (
    BEYOND_C,
    EXAMPLES,
    assert_same,
    c_library,
    call_c,
    each_example,
    expected,
    needs_gcc,
    output,
    python_function,
    run_on,
)


def _is_small(case):
    return case.get("kind") != "size" and sum(np.size(x) for x in expected(case).point.values()) <= 10


def _check_python(case, hessian):
    result = expected(case, hessian)
    source = run_on(case, "export", "--lang", "python", *["--hessian"] * hessian)
    value, partials, *second = python_function(source, result.name)(*result.point.values())
    wanted = [result.value, *result.grad.values(), *[result.hessian] * hessian]
    for ours, theirs in zip([value, *partials, *second], wanted, strict=True):
        assert_same(ours, theirs)


def _check_c(cases, hessian, folder, *flags):
    cases = [case for case in cases if case["formula"] not in BEYOND_C]
    sources = [run_on(case, "export", "--lang", "c", *["--hessian"] * hessian) for case in cases]
    library = c_library(sources, folder, *flags)
    for number, case in enumerate(cases):
        print(case["formula"])
        result = expected(case, hessian)
        value, grad, hess = call_c(library[f"f_{number}"], result, hessian)
        assert_same(value, result.value)
        assert_same(
            grad, np.concatenate([np.reshape(x, (*np.shape(value), -1)) for x in result.grad.values()], -1)
        )
        if hessian:
            assert_same(hess, result.hessian)


@each_example
def test_python_gives_the_same_numbers(case):
    _check_python(case, hessian=False)
    if _is_small(case):
        _check_python(case, hessian=True)


@needs_gcc
def test_c_compiles_without_warnings_and_gives_the_same_numbers(tmp_path):
    _check_c(EXAMPLES, False, tmp_path)


@needs_gcc
def test_c_hessians(tmp_path):
    _check_c(list(filter(_is_small, EXAMPLES)), True, tmp_path)


@needs_gcc
def test_feynman_formulas_in_both_languages(reference_data, tmp_path):
    generator = np.random.default_rng(1)
    cases = [
        {"formula": equation.text_at(equation.sample(generator))} for equation in feynman(reference_data)
    ]
    _check_c(cases, False, tmp_path, "-O2")
    for case in cases:
        _check_python(case, hessian=False)


def test_python_takes_many_points_and_keeps_the_rules_at_each():
    source = output(
        "export", "f(D, t): sqrt(D*t) + where(t > 1, ln(t - 1), D)", "--wrt", "D", "--lang", "python"
    )
    value, (slope,) = python_function(source)(4, [0, 1, 4, -1])
    np.testing.assert_allclose(value, [4, 6, 4 + np.log(3), np.nan])
    np.testing.assert_allclose(slope, [1, 1.25, 0.5, np.nan])


def test_python_checks_shapes_and_gives_fresh_arrays():
    f = python_function(output("export", "f(x=[1, 2], y=[3, 4]): x @ y", "--lang", "python"))
    y = np.array([5.0, 6.0])
    assert not np.shares_memory(f([1, 2], y)[1][0], y)
    with pytest.raises(ValueError, match=r"x must have shape \(2,\)"):
        f([1, 2, 3], y)


def test_python_needs_neither_revdiff_nor_scipy():
    source = output("export", "f(x): erf(x) + gamma(x) + lgamma(x) + sigmoid(x)", "--lang", "python")
    script = f"import sys; sys.modules.update(revdiff=None, scipy=None)\n{source}\nprint(f(1)[0])"
    printed = subprocess.run([sys.executable, "-c", script], capture_output=True, check=True).stdout
    assert float(printed) == pytest.approx(0.8427007929497149 + 1 + 0.7310585786300049)


_AWKWARD = [
    "y1",
    "main",
    "index",
    "int",
    "NAN",
    "M_PI",
    "__LINE__",
    "value",
    "sinf",
    "t1",
    "_result",
    "None",
    "ﬁ",
]
_COMMENT = '# */ #error /* ??/ """ \\N \\'


@needs_gcc
def test_names_and_comments_stay_text_in_c(tmp_path):
    product = "*".join(_AWKWARD)
    sources = [
        output("export", f"{name}({', '.join(_AWKWARD)}): {product} {_COMMENT}", "--lang", "c")
        for name in _AWKWARD
    ]
    library = c_library(sources, tmp_path, "-std=gnu99", "-trigraphs")
    assert library.y1_ and library.main_


@pytest.mark.parametrize(
    ("name", "spelt"), [("lambda", "lambda_"), ("np", "np_"), ("float", "float_"), ("θ", "θ")]
)
def test_names_and_comments_stay_text_in_python(name, spelt):
    names = [*_AWKWARD, "fi"]
    source = output("export", f"{name}({', '.join(names)}): {'*'.join(names)} {_COMMENT}", "--lang", "python")
    value, partials = python_function(source, spelt)(*[2] * len(names))
    assert (value, partials) == (2 ** len(names), (2 ** (len(names) - 1),) * len(names))


def test_deep_nesting_is_cut_into_statements():
    case = {"formula": f"f(x=1): {'sin(' * 2000}x{')' * 2000}"}
    _check_python(case, hessian=False)


@needs_gcc
def test_two_c_exports_share_a_file(tmp_path):
    sources = [output("export", f"{name}(x, y): mod(x, y)^y", "--lang", "c") for name in ("one", "two")]
    assert all("revdiff_mod(" in source and "revdiff_pow(" in source for source in sources)
    library = c_library(sources, tmp_path)
    result = expected({"formula": "f(x=8, y=3): mod(x, y)^y"})
    assert [call_c(function, result)[0] for function in (library.one, library.two)] == [8, 8]
