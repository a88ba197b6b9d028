"""Formulas as newcomers spell them. Each fix that an error offers is read back, and must give the number."""

import re
from math import acos, asin, atan2, cos, cosh, e, erf, exp, gamma, log, log10, pi, radians, sin, sqrt, tan

import pytest
from hypothesis import given
from hypothesis import strategies as st

import revdiff
from revdiff.syntax.foreign import FUNCTIONS

x, y, a = 0.7, 1.9, 3.0
POINT = {"x": x, "y": y, "a": a}
DENSITY = exp(-(((x - 1) / 2) ** 2) / 2) / 2 / sqrt(2 * pi)
BELOW = (1 + erf((x - 1) / 2 / sqrt(2))) / 2

TEXTBOOK = {
    "sin x": sin(x),
    "sinx + cosx": sin(x) + cos(x),
    "sin 2x": sin(2 * x),
    "2 sin x cos x": sin(2 * x),
    "sin 30°": 0.5,
    "sin x^2": sin(x * x),
    "x ln x - x": x * log(x) - x,
    "ln x / ln 2": log(x, 2),
    "ln sin(x)": log(sin(x)),
    "sin^2 x + cos^2 y": sin(x) ** 2 + cos(y) ** 2,
    "sin²x": sin(x) ** 2,
    "1/sin^2 x": sin(x) ** -2,
    "sin^(2)(x)": sin(x) ** 2,
    "sin^a(x)": sin(x) ** 3,
    "sin^-2(x)": sin(x) ** -2,
    "sin^-1(x)": asin(x),
    "2cos⁻¹(x)": 2 * acos(x),
    "cos^(-1) x": acos(x),
    "|x - y|": y - x,
    "2|x| + |1 - |y||": 2 * x + y - 1,
    "ln|x - y|": log(y - x),
    "|x||y|": x * y,
    "1/2|x|": None,
    "d/dx x^2": 2 * x,
    "d/dx(x^2 sin(x))": 2 * x * sin(x) + x * x * cos(x),
    "d/dx [x^3]": 3 * x * x,
    "d/dx sin x": cos(x),
    "d^2/dx^2 x^3": 6 * x,
    "d²/dx² (x^3)": 6 * x,
    "∂/∂y (x*y^2)": 2 * x * y,
    "x(x + 1)": x * (x + 1),
    "1/x(x + 1)": 1 / (x * (x + 1)),
    "a(x - 1)^2": a * (x - 1) ** 2,
    "2pi(x + y)": 2 * pi * (x + y),
    "xsin(x)": x * sin(x),
    "e^{-x^2}": exp(-x * x),
    "2{x + y}": 2 * (x + y),
    "||[3, 4]||": 5,
    "lg(x)": log10(x),
    "lg x": log10(x),
    "tg(x) + ctg(x)": tan(x) + 1 / tan(x),
    "cosec(x)": 1 / sin(x),
    "arcsec(y + 1)": acos(1 / (y + 1)),
    "ch(x)": cosh(x),
    "sgn(x - y)": -1,
    "log_2(x)": log(x, 2),
    "log_a y": log(y, 3),
    "log₂(x)": log(x, 2),
    "2πx^2": 2 * pi * x * x,
    "3.2x10^2*y": 320 * y,
    "1_000*x": 1000 * x,
    "2x mod y": 2 * x % y,
    "sin 2 pi x": sin(2 * pi * x),
    "sin x e^x": None,
    "-log[x]": None,
    "d/dx (x^2) + 1": 2 * x + 1,
    "d/dx sin(x) - d/dx e^-x": cos(x) + exp(-x),
    r"\sqrt[3]{x} + \sqrt[4]{y}": x ** (1 / 3) + y**0.25,
    r"\sin 30^{\circ} \div \mathrm{e}^x": 0.5 / e**x,
    r"\frac{d}{dx} x^3": 3 * x * x,
    r"\bar{x}": None,
    r"x \pm y": None,
    "½x": x / 2,
    "1½ + x": 1.5 + x,
    "∛x": x ** (1 / 3),
    "⌊y⌋ + ⌈y⌉": 3,
    "exp(-∞) + x": x,
    "sin(30º)": 0.5,
    "2,5*x": 2.5 * x,
    "(1,5 + x)^2": (1.5 + x) ** 2,
    "x*15%": 0.15 * x,
    "y mod x": y % x,
    r"\frac{x + 1}{2y}": (x + 1) / (2 * y),
    r"\sqrt{x} \cdot \sin\left(\pi x\right)": sqrt(x) * sin(pi * x),
    r"\frac{1}{\frac{x}{y}}^2": (y / x) ** 2,
}
SPREADSHEET = {
    "IF(x>1;x;0)": 0,
    "=IF(x<>1;2,5;IF(y>1;1;0))": 2.5,
    "=x^2 + 1": x * x + 1,
    "=-x^2": None,
    "=EXP(-(x - y)^2)": None,
    "=1 + -SIN(x)^2": None,
    "=2^3^2": None,
    "=IF(x=0,1,x)": x,
    "=LOG(x)": log10(x),
    "=LOG(x;2)": log(x, 2),
    "=ATAN2(x;y)": atan2(y, x),
    "2*PI()*x": 2 * pi * x,
    "POWER(x + 1; 2)^3": (x + 1) ** 6,
    "1/POWER(x, -y)": x**y,
    "SIN(RADIANS(x + 1))": sin(radians(x + 1)),
    "DEGREES(x)^2": (x * 180 / pi) ** 2,
    "SUM(x;y;a)": x + y + a,
    "AVERAGE(x, y)": (x + y) / 2,
    "PRODUCT(x, y + 1)": x * (y + 1),
    "SUMSQ(x, y)": x * x + y * y,
    "ROUND(y*x, 1)": 1.3,
    "INT(-y)": -2,
    "TRUNC(-y)": -1,
    "FACT(a)": 6,
    "COMBIN(a + 2, 2)": 10,
    "IF(AND(x > 0, y > 5), 1, 2)": 2,
    "2*OR(x > 0, y > 5)": 2,
    "NORM.DIST(x, 1, 2, TRUE)": BELOW,
    "NORMDIST(x;1;2;FALSE)": DENSITY,
    "NORM.S.DIST((x - 1)/2, TRUE)": BELOW,
    "x => y": 0,
}
WOLFRAM = {
    "Sin[x]": sin(x),
    "Sin[x]^2 + Cos[Pi x]": sin(x) ** 2 + cos(pi * x),
    "Sqrt[Exp[-x] + Abs[y]]": sqrt(exp(-x) + y),
    "Log[2, x]": log(x, 2),
    "Log[x] E^x": log(x) * e**x,
    "ArcTan[x, y]": atan2(y, x),
    "ArcSin[x]": asin(x),
    "Sinc[x]": sin(x) / x,
    "Sin[30 Degree]": 0.5,
    "Gamma[y]": gamma(y),
    "D[x^2 Sin[x], x]": 2 * x * sin(x) + x * x * cos(x),
    "D[x^3, {x, 2}]": 6 * x,
    "Integrate[t^2, {t, 0, x}]": x**3 / 3,
    "NIntegrate[Exp[-t], {t, 0, Infinity}]": 1,
    "Sum[x^k, {k, 0, 2}]": 1 + x + x * x,
    "If[x > 0 && y > 5, 1, 2]": 2,
    "Total[{x, y}]": x + y,
    "Max[x, y]": y,
    "If[x > 0, x, 0]": x,
    "Sum[k, {k, 10}]": 55,
    "Binomial[5, a]": 10,
    "Pi x": pi * x,
}
MATLAB = {
    "x.^2.*y./a": x * x * y / a,
    "sum(x^[1:5])": sum(x**k for k in range(1, 6)),
    "sum(x.^(1:2:5))": x + x**3 + x**5,
    "sum([1 2; 3 4] @ [x; y])": 4 * x + 6 * y,
    "sind(x + 1)": sin(radians(x + 1)),
    "cosd(60)^2": 0.25,
    "asind(x)": asin(x) * 180 / pi,
    "normpdf(x, 1, 2)": DENSITY,
    "normcdf(x, 1, 2)": BELOW,
    "nthroot(-8, a)": -2,
    "rem(-y, x)": -(y % x),
    "nchoosek(5, 2)": 10,
    "heaviside(x - y)": 0,
    "x ~= y": 1,
    "x.^2.^3": None,
    "x(1)^2": None,
    "x^2 % comment": None,
    "x > 1 || y > 1": 1,
    "y % x": y % x,
    "a*y % x": None,
    "np.sin(x) + math.pi": sin(x) + pi,
    "x > 1 ? x : y": y,
    "exp(-Inf) + x": x,
}
SPELLINGS = TEXTBOOK | SPREADSHEET | WOLFRAM | MATLAB
HEADERS = ["", "f(x=0.7, y=1.9, a=3): "]


def refusal(text):
    with pytest.raises(revdiff.FormulaError) as raised:
        revdiff.evaluate(text)
    return raised.value


def value(body):
    return revdiff.evaluate(HEADERS[1] + body).value


@pytest.mark.parametrize("header", HEADERS)
@pytest.mark.parametrize("text", [text for text in SPELLINGS if SPELLINGS[text] is not None])
def test_the_fix_gives_the_intended_number(header, text):
    message = refusal(header + text).message
    assert "never closed" not in message
    assert value(message.rpartition("; write ")[2]) == pytest.approx(SPELLINGS[text], abs=1e-9), message


@pytest.mark.parametrize("header", HEADERS)
@pytest.mark.parametrize("text", [text for text in SPELLINGS if SPELLINGS[text] is None])
def test_no_whole_fix_is_offered_where_the_meaning_is_open(header, text):
    with pytest.raises(revdiff.Error):
        revdiff.compile(refusal(header + text).message.rpartition("; write ")[2])


@pytest.mark.parametrize("header", HEADERS)
@pytest.mark.parametrize(
    ("text", "first", "second"),
    [
        ("1/x y", 1 / (x * y), y / x),
        ("1 + 1/2 a y^2", 1 + 1 / (2 * a * y * y), 1 + a * y * y / 2),
        ("a*x/2y", a * x / (2 * y), a * x * y / 2),
        ("1/sin^2(x) y", 1 / (sin(x) ** 2 * y), y / sin(x) ** 2),
        ("x^2y", x * x * y, x ** (2 * y)),
        ("e^-a x", exp(-a) * x, exp(-a * x)),
        ("e^2 x", e * e * x, exp(2 * x)),
        ("x^2sin(x)", x * x * sin(x), x ** (2 * sin(x))),
        ("√2x", sqrt(2) * x, sqrt(2 * x)),
        ("√x^3", sqrt(x**3), sqrt(x) ** 3),
        ("sum([x y])", x + y, x * y),
        ("sum([1 2 3])", 6, 6),
        ("sum([1+x sin(y), a])", x + 1 + sin(y) + a, 1 + x * sin(y) + a),
        ("prod([x -y])", -x * y, x - y),
    ],
)
def test_both_readings_give_their_numbers(header, text, first, second):
    error = refusal(header + text)
    _, start, end = error.span
    for spelling, number in zip(
        error.message.rpartition("; write ")[2].split(" or "), (first, second), strict=True
    ):
        if spelling[0] == "[" != (header + text)[start]:
            start, end = start - 1, end + 1
        assert value(
            (header + text)[len(header) : start] + spelling + (header + text)[end:]
        ) == pytest.approx(number)


@pytest.mark.parametrize(
    ("text", "number"),
    [("2xy^2", 2 * x * y * y), ("1/xy", 1 / (x * y)), ("e^-ax", exp(-a * x)), ("xe^x", x * e**x)],
)
def test_letters_that_run_together_are_parted(text, number):
    error = refusal(text := HEADERS[1] + text)
    (product,), (_, start, end) = re.findall(r"did you mean (.*)\?", error.message), error.span
    assert revdiff.evaluate(text[:start] + product + text[end:]).value == pytest.approx(number)


@pytest.mark.parametrize("name", sorted(FUNCTIONS))
def test_every_foreign_function_has_a_fix_that_reads(name):
    for count in FUNCTIONS[name]:
        fix = refusal(
            f"f(x=2): {name}({', '.join(['[x]' if name in 'length numel' else 'x'] * count)})"
        ).message
        assert revdiff.compile(f"f(x): {fix.rpartition('; write ')[2]}").parameters == ("x",)


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("sinn", "sin"),
        ("sqtr", "sqrt"),
        ("sigmod", "sigmoid"),
        ("erfi", ""),
        ("sinpi", ""),
        ("tcdf", ""),
        ("logb", ""),
    ],
)
def test_only_a_slip_of_the_keys_is_taken_for_another_function(typed, meant):
    assert "".join(re.findall("did you mean '(.*)'", refusal(f"f(x=1): {typed}(x)").message)) == meant


def test_a_users_own_names_are_not_respelt():
    message = refusal("lg(u): 2u\nf(x=1, Pi=2, Max=[3, 4]): |lg(x)| + Pi + Max[0]").message
    assert message.endswith("write abs(lg(x)) + Pi + Max[0]")


@given(st.lists(st.sampled_from([*SPELLINGS, *"+-*/^()[]{}|;, "]), min_size=1, max_size=4).map("".join))
def test_any_mixture_gives_a_result_or_an_error(text):
    try:
        assert revdiff.evaluate(HEADERS[1] + text).name == "f"
    except revdiff.Error as error:
        assert error.message in str(error)
