"""Bare formulas, named values and their errors, as the command line gives them."""

import json
import math

import mpmath
import numpy as np
import pytest

import revdiff
from tests.commands import run


def records(*arguments):
    return [json.loads(line) for line in run(*arguments, "--format", "json").out.splitlines()]


def last(*arguments):
    return records(*arguments)[-1]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        *[
            ("x y", 6),
            ("2 x y^2", 24),
            ("x^2 y", 18),
            ("(x + 1)y", 8),
            ("e^y sin(x)", math.e**2 * math.sin(3)),
        ],
        *[("sin(x)cos(y)", math.sin(3) * math.cos(2)), ("1/sin^2(x) + y", math.sin(3) ** -2 + 2)],
        *[
            ("-2 sin²(x)cos^3(y)", -2 * math.sin(3) ** 2 * math.cos(2) ** 3),
            ("x/-ln^2(y)", -3 / math.log(2) ** 2),
        ],
        *[("√x/y", 3**0.5 / 2), ("2√(x + 1)y", 8), ("√2 x y", 6 * 2**0.5), ("y^x!", 64), ("2x! y!", 24)],
        *[
            ("x!=y", 1),
            ("x! == 3y", 1),
            ("sin(10x°)y", 1),
            ("[x, y]! @ [1, 1]", 8),
            ("sum([2 x, (x) (y)])", 12),
        ],
    ],
)
def test_notation(text, expected):
    assert revdiff.evaluate(text, at={"x": 3, "y": 2}).value == pytest.approx(expected)
    assert revdiff.evaluate(f"f(x=3, y=2): {text}").value == pytest.approx(expected)


def test_a_users_name_still_hides_a_function_with_a_power():
    assert revdiff.evaluate("f(sin=3): sin²(2)").value == 18


def test_with_no_point_the_partials_are_formulas():
    assert run("x^2*sin(x)") == (0, "df/dx = 2*x*sin(x) + x^2*cos(x)\n", "")
    assert run("A = b*h/2", "--wrt", "h", "--hessian").out == "dA/dh = b/2\nd2A/dh dh = 0\n"
    assert last("x-y")["grad"] == {"x": "1", "y": "-1"}


def test_free_names_are_parameters_in_order_of_appearance():
    model = "u = y0 + beta*t; z' = -k1*z; z(0) = u; sum(z(t)^k, k=1..2) + gamma(pi)"
    assert revdiff.compile(model).parameters == ("y0", "beta", "t", "k1")


def test_at_gives_and_overrides_values():
    assert run("x^2*sin(y)", "--at", "x=3,y=30°", "--digits", 4).out == "f = 4.5\ndf/dx = 3\ndf/dy = 7.794\n"
    assert last("f(x=1, y=2): x*y", "--at", "y=5")["grad"] == {"x": 5, "y": 1}
    assert last("r = 1", "A = r^2", "--at", "r=3")["value"] == 9
    assert last("1 - e^2", "--at", "e=0.5")["grad"] == {"e": -1}
    assert revdiff.evaluate("sum(v*w)", at={"v": np.arange(2), "w": "3 ± 0.5"}).sigma == 0.5


@pytest.mark.parametrize(
    "command",
    [
        ["explain"],
        ["graph"],
        ["derive"],
        ["export", "--lang", "c"],
        ["minimize"],
        ["plot", "--over", "x=0:3"],
    ],
)
def test_every_command_takes_a_bare_formula(command, tmp_path):
    output = ["-o", tmp_path / "p.svg"] * (command[0] == "plot")
    bare = run(*command, *output, "f = (x - 2)^2", "--at", "x=1")
    headed = run(*command, *output, "f(x=1): (x - 2)^2")
    assert (
        bare.status == 0
        and bare.out.replace("f = (x", "f(x=1): (x").replace(" * at(x=1)\n", "") == headed.out
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["x*y", "--at", "x=1"], "'y' has no value; add one, as in --at y=1"),
        (["f(x=1): x", "--at", "X=2"], "'X', which is not used; did you mean 'x'"),
        (["x^2", "--at", "x"], "'x' needs a value"),
        (["x^2", "--check"], "'x' has no value"),
        (["x = x^2"], "on both sides"),
        (["x^2 = 4"], "root("),
        (["y0(1 - exp(-t))"], "y0*(1 - exp(-t)) or bessely(0, 1 - exp(-t))"),
        (["Asin(w*t)"], "A*sin(w*t) or asin(w*t)"),
        (["a = 1; b = 2"], "one to a line"),
        (["ln(y) = a*t"], "--response"),
        (["derve x^2"], "no part of a formula"),
        (["derive x^2"], "no part of a formula"),
        (["2*ans"], "none with a value"),
        (["g = 9.81(2)"], "9.81 ± 0.02"),
        (["r = 1 ± dr"], "'dr' has no value"),
        (["x + 1 ± 2"], "an uncertainty follows"),
        (["20°C"], "no units"),
        (["5!!"], "double factorial"),
        (["f(x=1 ± 1, y=1): x", "--correlation", "x,y=0.5"], "'y', which has no ±"),
        (["f(x=1 ± 1, y=1 ± 1): x", "--correlation", "x,y=2"], "from -1 to 1"),
        (["f(x=1 ± 1, y=1 ± 1, z=1 ± 1): x", "--correlation=x,y=1", "--correlation=x,z=1"], "at once"),
    ],
)
def test_refusals(arguments, message):
    status, out, err = run(*arguments)
    assert (status, out) == (1, "") and message in err


def test_a_lone_unknown_word_stays_an_error(tmp_path):
    (path := tmp_path / "batch.txt").write_text("hello\n")
    assert run(path)[:2] == (1, "") and run("hello")[:2] == (2, "")


@pytest.mark.parametrize(
    ("text", "note"),
    [
        ("LOG(100)", "log10"),
        ("f(x=1): ATAN2(x, 2)", "(x, y)"),
        ("x^2 + 2xy", "x*y"),
        ("E^x", "Euler's number is e"),
        ("a*(1 - e^2)", "--at e=1"),
        ("ax^2 + b", "a*x"),
        ("dy/dx", "diff("),
        ("[1 x]", "one item"),
    ],
)
def test_what_may_be_misread_gets_one_note(text, note):
    assert run(text).status == 0 and run(text).err.count(note + "\n" * (note == "x*y")) == 1


def test_a_named_value_is_differentiated_in_what_it_rests_on():
    lines = ["r = 1.2 ± 0.1", "h = 3", "A = pi*r^2", "side(k=2): k*pi*r", "V = A*h", "V + side()*h", "ans/2"]
    *_, volume, total, half = records(*lines)
    assert volume["grad"] == pytest.approx({"r": 7.2 * math.pi, "h": 1.44 * math.pi})
    assert total["grad"] == pytest.approx({"r": 13.2 * math.pi, "h": 3.84 * math.pi})
    assert (half["value"], half["sigma"]) == pytest.approx((total["value"] / 2, 0.66 * math.pi))


def test_any_number_of_steps():
    lines = ["a0 = 1", *(f"a{i + 1} = (a{i} + a{i})/2*1.001" for i in range(1200))]
    assert revdiff.evaluate("\n".join(lines)).grad == pytest.approx({"a0": 1.001**1200})


def test_a_name_that_is_given_again_does_not_change_what_was_made_from_it():
    assert last("r = 2", "A = r^2", "r = 3", "A*r")["grad"] == {"r_old": 12, "r": 4}
    assert last("r = 2 ± 1%", "A = 5r", "r = 300", "A + r")["sigma"] == pytest.approx(0.1)
    assert "earlier 'x'" in run("x = 2", "y = x^2", "integral(y, x=0..1)").err


def test_a_formula_without_values_follows_its_names():
    found = records("y = x^2", "z = 3y", "y(4)", "integral(y, x=0..3)", "x = 2", "z", "diff(z, x)")
    assert found[1]["grad"] == {"x": "6*x"}
    assert [one["value"] for one in found[2:]] == pytest.approx([16, 9, 2, 12, 12])


def test_named_values_reach_loops_and_equations():
    lines = ["k = 0.5 ± 0.01", "n = 3", "half = k/2", "y' = -2half*y; y(0) = sum(half, i=1..n); y(2)"]
    found = last(*lines)
    assert found["value"] == pytest.approx(0.75 / math.e) and found["grad"]["k"] == pytest.approx(0, abs=1e-8)


def test_ans_is_the_last_result_with_its_error():
    found = last("f(x=3 ± 0.1): x^2", "1/0", "sq(u): u*u", "2*ans")
    assert (found["value"], found["sigma"]) == pytest.approx((18, 1.2))


def test_ans_is_never_an_older_result():
    assert "none with a value" in run("5", "x^3", "2*ans").err


def test_the_point_and_the_correlation_hold_through_calls():
    assert [one["value"] for one in records("f(x=1): x^2", "f()*1", "--at", "x=5")] == [25, 25]
    assert last("R(V ± dV): V^2", "--at", "V=2,dV=0.1")["sigma"] == pytest.approx(0.4)
    for names in ("x,y", "f.x,f.y"):
        found = records("f(x=3 ± 0.1, y=2 ± 0.1): x - y", "ans", "f()*1", "--correlation", f"{names}=0.5")
        assert [one["sigma"] for one in found] == pytest.approx([0.1] * 3)


def test_a_column_named_e_is_not_taken_for_eulers_number(tmp_path):
    (path := tmp_path / "orbits.csv").write_text("r,e\n2,0.5\n")
    assert "two ways" in run("table", "p = r*(1 - e^2)", path).err
    assert run("table", "p = r*(1 - e^2)", path, "--at", "e=0").out.splitlines()[1].startswith("2,0.5,1.5,")


def test_a_long_batch_has_named_values_too(tmp_path):
    lines = ["k = 2", *(f"y = k*{i}" for i in range(300)), "k = 3", *(f"{i}k" for i in range(300))]
    for more in ([], ["ans + y"]):
        (path := tmp_path / "batch.txt").write_text("\n".join(lines + more))
        expected = [2, *range(0, 600, 2), 3, *range(0, 900, 3)] + [897 + 598] * len(more)
        assert [one["value"] for one in records(path)] == expected


@pytest.mark.parametrize("line", ["r = 1 +", "r = ln(-1)"])
def test_a_name_whose_definition_failed_says_so(line):
    status, out, err = run(f"r = 1\n{line}\npi*r^2")
    assert (status, out) == (1, "r = 1\n") and f"its definition failed on line 2: {line!r}" in err


@pytest.mark.parametrize(
    ("given", "shown"),
    [
        *[("9.8123 ± 0.0234", "9.812 ± 0.023"), ("5 ± 2%", "5.00 ± 0.10"), ("-5 ± 0.0996", "-5.00 ± 0.10")],
        *[("123456 ± 1234", "123500 ± 1200"), ("6.62607e-34 ± 1.23e-37", "6.6261e-34 ± 1.2e-37")],
        *[("0 ± 1.41", "0 ± 1.4"), ("2.5 ± 0", "2.5 ± 0"), ("[1, 20] ± 5%", "[1.000, 20.0] ± [0.050, 1.0]")],
        *[("299792458.3 ± 1.2", "299792458.3 ± 1.2"), ("3e8 ± 2e6", "3.000e+08 ± 2.0e+06")],
    ],
)
def test_an_error_has_two_digits_and_its_value_matches(given, shown):
    assert run(f"x = {given}").out == f"x = {shown}\n"
    assert run(f"x = {shown}").out == f"x = {shown}\n"


def test_correlated_errors_follow_the_textbook_formula():
    pairs = {("x", "y"): 0.5, ("z", "x"): -0.3}
    found = revdiff.evaluate("f(x=10 ± 0.1, y=4 ± 0.02, z=3 ± 1%): x*y/z", correlation=pairs)
    parts = np.array(list(found.grad.values())) * [0.1, 0.02, 0.03]
    variance = parts @ [[1, 0.5, -0.3], [0.5, 1, 0], [-0.3, 0, 1]] @ parts
    assert found.sigma == pytest.approx(variance**0.5)
    assert list(found.shares.values()) == pytest.approx(
        [*(parts**2 / variance), 1 - parts @ parts / variance]
    )
    assert last("f(x=3 ± 1, y=2 ± 1): x - y", "--correlation", "x,y=1")["sigma"] == 0
    # The variance of a product of standard normals is 1 + r².
    assert last("f(x=0 ± 1, y=0 ± 1): x*y", "--correlation", "x,y=0.6")["sigma"] == pytest.approx(1.36**0.5)


@pytest.mark.parametrize(
    ("formula", "options", "shares"),
    [
        ("R(V ± dV, I ± dI): V/I", [], [(0.02, 0.05), (0.01, 0.1)]),
        ("R(V=1 ± 3%, I ± dI/2 + 0.01*I): V/I", [], [(0.03, 0.035), (0.03, 0.06)]),
        ("R(V ± dV, I ± dI): V/I", ["--correlation", "V,I=1"], [(0.03, 0), (0.09, 0)]),
    ],
)
def test_table_takes_errors_from_columns(tmp_path, formula, options, shares):
    (path := tmp_path / "readings.csv").write_text("V,dV,I,dI\n10,0.2,2,0.1\n20,0.2,5,0.5\n")
    titles, *rows = (line.split(",") for line in run("table", formula, path, *options).out.splitlines())
    assert titles[4:] == ["R", "dR/dV", "dR/dI", "sigma(R)"]
    assert [float(row[-1]) / float(row[4]) for row in rows] == pytest.approx([math.hypot(*x) for x in shares])
    assert run("table", "R = V/I", path).out.splitlines()[1] == "10,0.2,2,0.1,5.0,0.5,-2.5"


@pytest.mark.parametrize("guarded", [[], ["--guarded"]])
@pytest.mark.parametrize(
    ("body", "oracle"),
    [
        ("x^2*sin(x)/(1 + x)", lambda x: x**2 * mpmath.sin(x) / (1 + x)),
        ("x^x + gamma(x)", lambda x: x**x + mpmath.gamma(x)),
        (
            "where(x > 0, tan(x), x) + sum(x^k, k=1..5)",
            lambda x: mpmath.tan(x) + sum(x**k for k in range(1, 6)),
        ),
    ],
)
def test_higher_derivatives_as_formulas(body, oracle, guarded):
    text = last("derive", body, "--order", 3, *guarded)["grad"]["x"]
    assert revdiff.evaluate(f"f(x=0.7): {text}").value == pytest.approx(float(mpmath.diff(oracle, 0.7, 3)))


def test_the_hessian_as_formulas():
    assert run("derive", "x^2*sin(x)", "--order", 4).out == "d4f/dx4 = x^2*sin(x) - 8*x*cos(x) - 12*sin(x)\n"
    assert last("derive", "x^2*y^3", "--hessian")["hessian"] == [["2*y^3", "6*x*y^2"], ["6*x*y^2", "6*x^2*y"]]
    assert (
        r"\frac{\partial^{2} f}{\partial x \, \partial y}"
        in run("derive", "x*y", "--hessian", "--format=latex").out
    )
