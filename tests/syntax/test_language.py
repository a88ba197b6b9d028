import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from lark import Lark

import revdiff
from revdiff import grammar
from revdiff.syntax.lines import split_text
from revdiff.workspace import Workspace

AT = "f(x=3, y=2, v=[1, 2, 3, 4], A=[[1, 2], [3, 4]]): "


@pytest.mark.parametrize(
    ("body", "value"),
    [
        *[("8/3", 8 / 3), (".5 + 5. + 007", 12.5), ("2E-14", 2e-14), ("1/inf", 0), ("2^64 + 1", 2.0**64)],
        *[
            ("-x^2", -9),
            ("2^3^2", 512),
            ("3^-y*3", 1 / 3),
            ("x**y", 9),
            ("--x", 3),
            ("x - -y", 5),
            ("12/y/x", 2),
            ("x*-y", -6),
        ],
        *[
            ("2x", 6),
            ("3 sin(x)", 3 * math.sin(3)),
            ("2(x+1)", 8),
            ("2x^2", 18),
            ("(x)(y)", 6),
            ("2(x)(y)^2", 24),
            ("2x/3", 2),
        ],
        *[("2e", 2 * math.e), ("2e+x", 2 * math.e + 3), ("2e+1", 20), ("-2x²y", -36), ("2π", 2 * math.pi)],
        *[
            ("0 < y < x", 1),
            ("0 < x < y", 0),
            ("x == 3 != 4", 1),
            ("x ≥ 3 ≤ y", 0),
            ("not x < y", 1),
            ("not(x) or 1 and 0", 0),
        ],
        *[
            ("x and y", 1),
            ("if(x > y, 7, 8)", 7),
            ("a = x + 1; a = a*a; a - 1;", 15),
            ("x = 2x; x", 6),
            ("x # a comment: (", 3),
        ],
        *[
            ("x − y × 2 · 3 ÷ 4", 0),
            ("x⁻¹", 1 / 3),
            ("y¹⁰", 1024),
            ("2e−3", 0.002),
            ("x\u00a0+\u202fy", 5),
            ("max（x，１０）", 10),
        ],
        *[
            ("Sin(0) + COS(0) + ArcTan(0)", 1),
            ("log(e)", 1),
            ("log(8, y)", 3),
            ("mod(-x, y)", 1),
            ("round(2.5)", 2),
        ],
        *[
            ("θ = 2; x_1 = 3; Θ = 5; θ*x_1*Θ", 30),
            ("e = 2; gamma = 3; lambda = 4; if = 5; android = 1; e*gamma*lambda*if", 120),
        ],
        *[
            ("v[-1]", 4),
            ("v[1:]", [2, 3, 4]),
            ("v[::-2]", [4, 2]),
            ("v[len(v) - 2:9]", [3, 4]),
            ("v[[0, -1]]", [1, 4]),
            ("v[y]", 3),
        ],
        *[
            ("A[1, 0]", 3),
            ("A[1][0]", 3),
            ("A[:, 1]", [2, 4]),
            ("A[[0, 1], [1, 0]]", [2, 3]),
            ("A @ [1, -1]", [-1, -1]),
        ],
        *[
            ("[x, -y, x - y, x-y]", [3, -2, 1, 1]),
            ("[1, 2]²", [1, 4]),
            ("2v[1]", 4),
            ("max(v, 2.5)", [2.5, 2.5, 3, 4]),
        ],
        *[
            ("sum(A, axis=0)", [4, 6]),
            ("sum(A, 1)", [3, 7]),
            ("max(A, axis=-1, keepdims=1)", [[2], [4]]),
            ("mean(A, axis=(0, 1))", 2.5),
        ],
        *[
            ("reshape(v, (2, -1)) - A", [[0, 0], [0, 0]]),
            ("concat([v[:1], A[1]])", [1, 3, 4]),
            ("concat(x, v[:1])", [3, 1]),
        ],
        *[("solve(A, [5, 11])", [1, 2]), ("cumsum(A)", [1, 3, 6, 10]), ("dot(v, v)", 30), ("sum([])", 0)],
    ],
)
def test_meaning(body, value):
    np.testing.assert_allclose(revdiff.evaluate(AT + body).value, value, 1e-14)


@pytest.mark.parametrize(
    ("text", "marked", "message"),
    [
        (AT + "1/2x", "1/2x", "1/(2*x) or (1/2)*x"),
        (AT + "1/-2(x)", "1/-2(x)", "two ways"),
        (AT + "x^2y", "x^2y", "x^2*y or x^(2*y)"),
        (AT + "[1 -2]", "1 -2", "[1, -2] or [1 - 2]"),
        ("f(g=9.81+-0.02): g", "9.81+-0.02", "9.81 ± 0.02 or 9.81 - 0.02"),
        ("f(g=9.81(2)): g", "9.81(2)", "9.81 ± 0.02 or 9.81*2"),
        (AT + "x 2", "x 2", "write x*2"),
        (AT + "x andy", "andy", "unknown name"),
        (AT + "2 3", "2 3", "operator is missing"),
        (AT + "xy", "xy", "did you mean x*y"),
        (AT + "x(y + 1)", "x", "write x*("),
        (AT + "sinn(x)", "sinn", "did you mean 'sin'"),
        (AT + "sin + 1", "sin", "is a function"),
        (AT + "(x + (y)", "(", "never closed"),
        (AT + "x)", ")", "closes nothing"),
        (AT + "[x)", ")", "expected ']'"),
        (AT + "x +", "+", "must follow '+'"),
        (AT + "x * / y", "/", "value is missing"),
        (AT + "x % y", "%", "mod(x, y)"),
        (AT + "where(x = 1, 2, 3)", "x", "write == to compare"),
        (AT + "a = 1;", "a = 1", "result is missing"),
        (AT + "x; y", "x", "never used"),
        (AT + "v + A", "+", "(4,) and (2, 2)"),
        (AT + "A @ v", "@", "shape (2, 2) and shape (4,)"),
        (AT + "v[4]", "[4]", "index 4 is outside an axis of length 4"),
        (AT + "v[x + 1]", "[x + 1]", "index 4 is outside"),
        (AT + "v[0.5]", "[0.5]", "whole number"),
        (AT + "v[:x]", "[:x]", "does not depend on a parameter"),
        (AT + "[v, x]", "[v, x]", "must be alike"),
        (AT + "sum(v, axis=1)", "sum(v, axis=1)", "no axis 1"),
        ("f(x=1,5): x", "5", "decimal point"),
        ("f(x=1, y=x): x", "x", "must be a constant"),
        ("f(x=ln(-1)): x", "ln(-1)", "undefined"),
        ("f(x=1 ± -1): x", "-1", "not negative"),
        ("f(and=1): 2", "and", "reserved"),
        ("f(x): x^2", "x", "f(x=1)"),
        ("g(u): u\nf(x=1): g(x, x)", "g(x, x)", "g(u) cannot take 2"),
        ("g(u): u\ng(w=1)", "w", "no parameter 'w'"),
        ("f(x=-1): 2 + sqrt(x)*x", "sqrt(x)", "NaN because of sqrt(-1)"),
        ("f(x=-1): where(x > 0, ln(x), 1/(x + 1))", "/", "infinite because of 1 / 0"),
        ("f(x=0): 1/x - 2/x", "-", "inf - inf, whose infinity comes from 1 / 0"),
        ("f(x=[-1, 2, -3]): sum(ln(x)[1:])", "ln(x)", "ln(-3) at index [2]"),
    ],
)
def test_errors_name_the_cause_and_mark_the_place(text, marked, message):
    with pytest.raises(revdiff.Error) as raised:
        revdiff.evaluate(text)
    source, start, end = raised.value.span
    assert message in raised.value.message
    assert source.text[start:end] == marked


def test_carets_line_up_under_wide_characters_and_long_lines():
    with pytest.raises(revdiff.Error) as wide:
        revdiff.evaluate("f（x＝1）：\tq")
    assert str(wide.value).splitlines()[-1] == "  " + " " * 12 + "^"
    with pytest.raises(revdiff.Error) as long:
        revdiff.evaluate("1 + " * 500 + "oops" + " + 1" * 500)
    _, line, carets = str(long.value).splitlines()
    assert len(line) <= 80
    assert line[carets.index("^") :].startswith("oops")


def test_definitions_points_and_defaults():
    first = "g(u, k=2): k*u\nf(x=1, y=5): g(x)*g(k=y, u=1)\ng(u): 0\n"
    assert revdiff.evaluate(first + "f(x=4)").grad == {"x": 10, "y": 8}
    assert revdiff.evaluate(first + "f(x=4)\nf()").point == {"x": 1, "y": 5}
    assert revdiff.evaluate(first + "f(2, 3) + 1").value == 13
    assert revdiff.evaluate("sin(u) = 2u\nf(x=sin(2)) = sin(x) + Sin(0)").value == 8


def test_nodes_are_numbered_as_they_are_read():
    formula = Workspace().read_all("f(x=3,y=5): x^2+2*sin(y)")
    nodes = formula.chain(formula.inputs()).nodes
    assert [(node.op.symbol, [arg.number for arg in node.args]) for node in nodes[2:]] == [
        *[
            ("constant", []),
            ("^", [0, 2]),
            ("constant", []),
            ("sin", [1]),
            ("*", [4, 5]),
            ("+", [3, 6]),
            ("root", [7]),
        ]
    ]


@pytest.mark.parametrize(
    ("text", "starts"),
    [
        ("f(x=1): (x\n  + 1\n  )\n  2", [1, 4]),
        ("f(x=1):\n\n  # why\n  a = x;\n  a *\n  2\n  + 1\n  and x", [1]),
        ("f(x=1): x;\n  2", [1, 2]),
        ("f(x=1): a = 2; a;\n  2", [1, 2]),
        ("f(x=1): x +\n2", [1, 2]),
        ("f(x=1): (x\n  g(x=1): x\n  h(x) = x", [1, 2, 3]),
        ("  f(x=1): x\r\n  f(x=2)\r\n\r\n- 1", [1, 2, 4]),
        ("f(x=1): x # (\n  2", [1, 2]),
    ],
)
def test_only_unfinished_lines_continue(text, starts):
    assert [source.line for source in split_text(text)] == starts


def test_the_grammar_has_no_conflicts(caplog):
    from lark import logger

    caplog.set_level("DEBUG", logger.name)
    with open(f"{grammar.__path__[0]}/revdiff.lark", encoding="utf-8") as file:
        Lark(file, parser="lalr", lexer="basic", debug=True)
    assert "conflict" not in caplog.text


PIECES = [
    *"xyvA0129.e()[],:;=+-*/^@<> \n#²±π",
    "f(",
    "sum(",
    "max(",
    "reshape(",
    "axis=",
    " and ",
    "not ",
    "inf",
    "[]",
]


@given(
    st.sampled_from(["", AT]),
    st.one_of(st.text(max_size=20), st.lists(st.sampled_from(PIECES), max_size=12).map("".join)),
)
def test_any_text_gives_a_finite_result_or_an_error(header, body):
    try:
        assert np.isfinite(revdiff.evaluate(header + body).value).all()
    except revdiff.Error as error:
        assert error.message in str(error)
