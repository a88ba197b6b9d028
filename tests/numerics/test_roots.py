import mpmath
import numpy as np
import pytest

import revdiff
from tests.numerics.closed_forms import check

CASES = {
    "bare residual": ("a=2", "root(x^2 - a, x=1)", "sqrt(a)"),
    "the nearer root": ("a=2", "root(x^10 == a, x=1e10)", "a^0.1"),
    "the nearer side of a valley": ("a=2", "root(cosh(x) == a, x=-500)", "-acosh(a)"),
    "flat start": ("a=4", "root(x^2 == a, x=0)", "sqrt(a)"),
    "far and flat": ("a=0.5", "root(atan(x) == a, x=1e8)", "tan(a)"),
    "saturated": ("a=0.5", "root(tanh(x) == a, x=900)", "atanh(a)"),
    "overflows at the start": ("a=3", "root(exp(x) == a, x=5000)", "ln(a)"),
    "steps out of the domain": ("a=-20", "root(ln(x) == a, x=50)", "exp(a)"),
    "undefined start": ("a=2", "root(sqrt(x - 7) == a, x=0)", "7 + a^2"),
    "Newton diverges": ("a=0.01", "root(cbrt(x - 1) == a, x=5)", "1 + a^3"),
    "already there": ("a=4", "root(x^2 == a, x=2)", "sqrt(a)"),
    "all but there": ("a=2", "root(x^2 == a, x=sqrt(2))", "sqrt(a)"),
    "at zero": ("a=0", "1 + root(exp(x) == 1 + a, x=3)", "1 + log1p(a)"),
    "bracket": ("a=0.3", "root(cos(x) == a, x=pi..2*pi)", "2*pi - acos(a)"),
    "bracket backwards": ("a=0.3", "root(cos(x) == a, x=3..0)", "acos(a)"),
    "wide bracket": ("a=-25", "root(ln(x) == a, x=0..1e30)", "exp(a)"),
    "at an end": ("a=4", "root(x^2 == a, x=0..2)", "sqrt(a)"),
    "an end underflows": ("k=3", "root(diff(x^k*exp(-x), x), x=1..1000)", "k"),
    "both ends underflow": ("a=1.3", "root((x - a)*exp(-x^2), x=-30..30)", "a"),
    "underflows at 0": ("a=39", "root((x - a)*exp(-(x - 40)^2), x=0..50)", "a"),
    "the start underflows": ("a=1.3", "root((x - a)*exp(-x^2), x=30)", "a"),
    "an undefined end": ("a=2", "root(x*ln(x/a), x=0..10)", "a"),
    "an end on a tail": ("k=2", "root(k*exp(-k*t) == 0.5*exp(-0.5*t), t=0..100)", "ln(2*k)/(k - 0.5)"),
    "a long tail": ("k=2", "root((k - x^2)*exp(-x), x=0..500)", "sqrt(k)"),
    "the bottom of a well": ("s=3.4", "root(diff((s/r)^12 - (s/r)^6, r), r=1..1e5)", "2^(1/6)*s"),
    "tiny": ("a=1e-40", "root(sinh(x) == a, x=1)", "a"),
    "singular start": ("s=5, p=6", "max(root([x + y == s, x*y == p], x=1, y=1))", "(s + sqrt(s^2 - 4*p))/2"),
    "mixed units": ("a=2", "root([x*y == a, 1e20*x == 1e8*a^2], x=1, y=1)", "[1e-12*a^2, 1e12/a]"),
    "a zero among them": ("a=2", "root([x + y == a, x - y + 3*x*y == a], x=1.5, y=0.2)[0]", "a"),
    "steep system": ("a=2", "root([exp(x) == a, y == x*exp(x)], x=200, y=0)", "[ln(a), a*ln(a)]"),
    "each element": ("a=[1, 4, 9]", "root(x^2 == a, x=1)", "sqrt(a)"),
    "each in a bracket": ("a=[[1, 4], [9, 2]]", "root(x^2 == a, x=0..a + 1)", "sqrt(a)"),
    "linear system": ("A=[[2, 1], [1, 3]], b=[1, 2]", "root(A @ x == b, x=[0, 0])", "solve(A, b)"),
    "many unknowns": (f"b={list(range(1, 13))}", "root(cumsum(x^3) == cumsum(b), x=1)", "cbrt(b)"),
    "of an integral": ("p=0.9", "root(integral(exp(-u), u=0..x) == p, x=1)", "-ln(1 - p)"),
    "in an integral": ("a=2", "integral(root(y^3 == a*x, y=1), x=1..8)", "11.25*cbrt(a)"),
    "in a loop": ("a=2", "iterate(root(y^2 == s, y=1), s=a, k=1..3)", "a^0.125"),
    "of a loop": ("a=3", "root(sum(x^k, k=1..2) == a, x=1)", "(sqrt(1 + 4*a) - 1)/2"),
    "of a long loop with kinks": ("a=3", "root(sum(max(x, 0), k=1..600) == a, x=1)", "a/600"),
    "not chosen": ("a=-1", "where(a > 0, root(x^2 == a, x=1), a)", "a"),
}


@pytest.mark.parametrize("name", CASES)
def test_a_root_equals_its_closed_form(name):
    check(*CASES[name], floor=1e-15 * (name == "many unknowns"))


@pytest.mark.parametrize(
    "name", ["bracket", "singular start", "each element", "linear system", "of an integral"]
)
def test_second_partials(name):
    check(*CASES[name], hessian=True, floor=1e-12)


@pytest.mark.parametrize("exponent", range(-12, 13, 3))
def test_units_do_not_matter(exponent):
    scale = f"L={1.7 * 10.0**exponent}"
    check(scale, "root(x^3 == 2*L^3, x=1)", "cbrt(2)*L")
    check(scale, "root(exp(-x/L) == 0.5, x=1)", "ln(2)*L")
    check(scale, "root([x^2 + y^2 == 25*L^2, 3*x == 4*y], x=1, y=1)", "[4*L, 3*L]")


def test_diodes_and_orbits_against_mpmath():
    random = np.random.default_rng(0)
    volts, ohms = random.uniform(-5, 200, 60), 10 ** random.uniform(-1, 7, 60)
    found = revdiff.compile("f(V, R): root(I == 1e-12*expm1((V - I*R)/0.026), I=0)").map(volts, ohms)[0]
    with mpmath.workdps(40):
        n, s = mpmath.mpf(0.026), mpmath.mpf(1e-12)
        exact = [
            n / r * mpmath.lambertw(s * r / n * mpmath.exp((v + s * r) / n)) - s
            for v, r in zip(volts, ohms, strict=True)
        ]
    np.testing.assert_allclose(found, np.array(exact, float), rtol=1e-10)
    anomaly, eccentricity = random.uniform(-7, 7, 5000), 1 - 10 ** random.uniform(-4, 0, 5000)
    mean = anomaly - eccentricity * np.sin(anomaly)
    found = revdiff.compile("f(M, ecc): root(E - ecc*sin(E) == M, E=M)").map(mean, eccentricity)[0]
    np.testing.assert_allclose(found, anomaly, rtol=1e-9)


@pytest.mark.parametrize(
    ("call", "value"), [("(x - 1)^2, x=3", 1), ("x^3, x=2", 0), ("(x - 2)^5, x=0..7", 2)]
)
def test_a_multiple_root(call, value):
    assert revdiff.evaluate(f"root({call})").value == pytest.approx(value, rel=1e-8, abs=0)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        ("root(x^2 + a, x=1)", "no root was found"),
        ("root(a*exp(-x), x=1)", "no root was found"),
        ("root(tanh(x) == a, x=1)", "no root was found"),
        ("root(a/(x - 2), x=1)", "no root was found"),
        ("root(x^2 + a*1e-14, x=1)", "no root was found"),
        ("root(x + a*sign(x - 1) == 1.5, x=0)", "no root was found"),
        ("root([x^2 + y^2 == a, x == 2], x=1, y=1)", "no root was found"),
        ("root([exp(-x), y - a], x=1, y=1)", "no root was found"),
        ("root(x^2 == a, x=-2..2)", "do not cross"),
        ("root(tanh(x) == a, x=0..100)", "NaN or flat"),
        ("root(a*exp(-x), x=0..1000)", "NaN or flat"),
        ("root(a*exp(-x), x=1000)", "no root was found"),
        ("root([exp(-x), a*exp(-y)], x=1000, y=1000)", "no root was found"),
        ("root(x^3 - 3*x^2 + 3*x - a, x=3)", "no root was found"),
        ("root(1/(x - a), x=0..3)", "a pole, a jump or a gap near x = 1,"),
        ("root(tan(x) == a, x=1..2)", "a pole, a jump or a gap near x = 1.5708,"),
    ],
)
def test_what_is_not_reached_is_an_error(call, cause):
    with pytest.raises(revdiff.DomainError, match=cause) as caught:
        revdiff.evaluate(f"f(a=1): 1 + {call}")
    assert str(caught.value).endswith(" " + "^" * len(call))


def test_a_start_on_a_pole_is_no_root():
    assert np.tan(revdiff.evaluate("root(tan(x) == 1, x=pi/2)").value) == pytest.approx(1)
