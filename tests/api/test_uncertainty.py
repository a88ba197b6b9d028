import math

import numpy as np
import pytest
from numpy.testing import assert_allclose

import revdiff
from tests.commands import run

AREA = "area(r=1 ± 0.01): pi*r^2\n"


def test_a_pendulum():
    result = revdiff.evaluate("T(L=1.20 ± 0.01, g=9.81 +/- 0.02, k=1): 2*pi*k*sqrt(L/g)", wrt="k")
    parts = 0.01 / 1.2 / 2, 0.02 / 9.81 / 2
    assert result.sigma == pytest.approx(result.value * math.hypot(*parts), rel=1e-14)
    assert result.shares["L"] == pytest.approx(parts[0] ** 2 / math.hypot(*parts) ** 2, rel=1e-14)
    assert result.notes == []


def test_arrays():
    result = revdiff.evaluate("f(x=[1, 2] ± [0.3, 0.4], a=0 ± 0): [sum(x) + sqrt(a), 2x[0]]")
    assert_allclose(result.sigma, [0.5, 0.6])


@pytest.mark.parametrize(
    ("text", "sigma", "sources"),
    [
        ("vol(h=3 ± 0.01): area()*h", math.pi * math.hypot(0.06, 0.01), ["h", "area.r"]),
        ("twice(k=1): area() + k*area()", 0.04 * math.pi, ["area.r"]),
        ("area() - area()", 0, ["area.r"]),
        ("vol(h=3): area()*h\nmass(d=2): d*vol() + area()", 0.14 * math.pi, ["area.r"]),
        ("f(a=area()): a - 2area()", 0.02 * math.pi, ["area.r"]),
        ("f(a=area() ± 0.1): a\n3f()", 3 * math.hypot(0.02 * math.pi, 0.1), ["area.r", "f.a"]),
        ("g(k=1): k*area()\ng(k=2)", 0.04 * math.pi, ["area.r"]),
        (
            "old(k=1): area()\narea(r=2 ± 0.5): r\nold() + area()",
            math.hypot(0.02 * math.pi, 0.5),
            ["area.r", "area.r'"],
        ),
        ("s(v=[1, 2] ± 0.1): sum(v)\n2s()", 0.2 * math.sqrt(2), ["s.v"]),
        ("f(x=2 ± 0.01): area(x)", 0.04 * math.pi, ["x"]),
    ],
)
def test_a_call_inherits_each_error_once(text, sigma, sources):
    result = revdiff.evaluate(AREA + text)
    assert result.sigma == pytest.approx(sigma, rel=1e-14)
    assert list(result.shares) == sources


@pytest.mark.parametrize(
    ("text", "sigma", "has_note"),
    [
        ("f(x=0 ± 1): x^2", math.sqrt(2), True),
        ("f(x=0 ± 2, y=0 ± 3): x*y", 6, True),
        ("f(x=0 ± 1): abs(x)^2", math.sqrt(2), True),
        ("f(x=0.8 ± 1): x^2", math.sqrt(1.6**2 + 2), True),
        ("f(x=0.81 ± 1): x^2", 1.62, False),
        ("f(x=[0, 3] ± 1): x^2", [math.sqrt(2), 6], True),
        (f"f(x={[0] * 3000} ± 1): sum(x^2)", math.sqrt(6000), True),
        ("f(x=2.5 ± 0.1): floor(x)", 0, False),
        ("f(x=1 ± 0.1): x/x", 0, False),
    ],
    ids=lambda x: str(x)[:30],
)
def test_second_order_terms_take_over_beyond_a_quarter(text, sigma, has_note):
    result = revdiff.evaluate(text)
    assert_allclose(result.sigma, sigma, 1e-13)
    assert ["to first order" in note for note in result.notes] == [True] * has_note
    assert_allclose(sum(result.shares.values()), np.greater(sigma, 0))


@pytest.mark.parametrize(("body", "sigma"), [("x^3", math.sqrt(15)), ("abs(x)", math.sqrt(1 - 2 / math.pi))])
def test_an_error_is_not_zero_where_the_value_changes(body, sigma):
    assert revdiff.evaluate(f"f(x=0 ± 1): {body}").sigma == pytest.approx(sigma, rel=0.1)


@pytest.mark.parametrize(
    ("text", "culprit"),
    [("f(x=1 ± 0.6, y=1 ± 0.1): y*ln(x)", "x"), ("f(x=1 ± 0.3, y=1 ± 0.3): sqrt(x + y - 1)", "the point")],
)
def test_leaving_the_domain_gets_a_note(text, culprit):
    assert [note.partition(" ± 2 errors")[0] for note in revdiff.evaluate(text).notes] == [culprit]


@pytest.mark.parametrize(
    ("text", "sigmas"),
    [
        ("f(x=0 ± 1): x^2", [math.sqrt(2), 6]),
        (AREA + "f(x): x*area()", [0, 0.06 * math.pi]),
        ("f(x, c=[1, 2] ± 0.1): [sum(c)*x, c[0]]", [0, 0.1, 0.3 * math.sqrt(2), 0.1]),
        ("f(x=0 ± 0.1): x^3", [math.nan, 2.7]),
    ],
)
def test_each_row_of_a_table_follows_the_same_rules(text, sigmas, tmp_path):
    (tmp_path / "x.csv").write_text("x\n0\n3\n")
    header, *rows = (line.split(",") for line in run("table", text, tmp_path / "x.csv").out.splitlines())
    assert_allclose(
        [float(x) for row in rows for x, name in zip(row, header, strict=True) if "sigma" in name], sigmas
    )


@pytest.mark.parametrize(
    "body",
    [
        "abs(x) + y",
        "x**3 + y",
        "floor(x + 0.5) + y",
        "x*z*z + y",
        "0.01*x + x*z*z",
        "abs(x - z) + y",
        "exp(abs(x)/4) + y",
        "abs(x) + 0.001*x",
    ],
)
def test_no_error_is_dropped_beside_one_that_has_a_slope(body, tmp_path):
    x, y, z = np.random.default_rng(0).normal([0, 1, 0], [1, 0.001, 1], (400_000, 3)).T
    expected = eval(body, {"x": x, "y": y, "z": z, "floor": np.floor, "exp": np.exp}).std()
    text = f"f(x=0 ± 1, y=1 ± 0.001, z=0 ± 1): {body}"
    result = revdiff.evaluate(text)
    assert result.sigma == pytest.approx(expected, rel=0.1) and not result.shares
    (tmp_path / "y.csv").write_text("y\n1\n")
    assert run("table", text, tmp_path / "y.csv").out.split(",")[-1].strip().lower() == "nan"


def test_no_element_of_an_array_is_dropped():
    result = revdiff.evaluate("f(x=[0, 1] ± [1, 0.001]): sum(abs(x))")
    assert result.sigma == pytest.approx(math.sqrt(1 - 2 / math.pi), rel=0.05)


def test_an_input_that_hardly_matters_leaves_the_error_exact():
    assert revdiff.evaluate("f(x=0 ± 0.01, y=1 ± 1): x^3 + y").sigma == 1
