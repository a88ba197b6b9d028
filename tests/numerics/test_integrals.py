import mpmath
import numpy as np
import pytest

import revdiff
from tests.numerics.closed_forms import check

BETA = "gamma(a)*gamma(b)/gamma(a + b)"
CASES = {
    "reversed": ("a=3, b=1", "integral(x^2, x=a..b)", "(b^3 - a^3)/3"),
    "empty": ("a=2, b=2", "integral(exp(x), x=a..b)", "exp(b) - exp(a)"),
    "far tail": ("b=6", "integral(exp(-x^2), x=0..b)", "sqrt(pi)/2*erf(b)"),
    "whole line": ("m=3, s=2", "integral(x*exp(-(x - m)^2/(2*s^2)), x=-inf..inf)", "m*s*sqrt(2*pi)"),
    "from minus infinity": ("b=-3", "integral(exp(2*x), x=-inf..b)", "exp(2*b)/2"),
    "slow tail": ("p=1.05", "integral(x^-p, x=1..inf)", "1/(p - 1)"),
    "strong singularity": ("p=0.02", "integral(x^(p - 1), x=0..1)", "1/p"),
    "beta": ("a=0.5, b=0.5", "integral(x^(a - 1)*(1 - x)^(b - 1), x=0..1)", BETA),
    "steep beta": ("a=0.2, b=0.3", "integral(x^(a - 1)*(1 - x)^(b - 1), x=0..1)", BETA),
    "logarithm": ("a=2", "integral(ln(a*x)*ln(1 - x), x=0..1)", "2 - pi^2/6 - ln(a)"),
    "moving singular end": ("a=1.7", "integral(x/sqrt(a^2 - x^2), x=0..a)", "a"),
    "arcsine": ("a=1.7", "b = a^2; integral(1/sqrt(b - x^2), x=-a..a)", "pi"),
    "half disc": ("r=1.3", "integral(sqrt(r^2 - x^2), x=-r..r)", "pi*r^2/2"),
    "singular inside": ("a=2", "integral(a/sqrt(abs(x - 0.3)), x=0..1)", "2*a*(sqrt(0.3) + sqrt(0.7))"),
    "singular at 0": ("a=2", "integral(ln(x^2), x=-1..a)", "2*a*ln(a) - 2*a - 2"),
    "0/0 at an end": ("a=2", "integral(x^3/(exp(a*x) - 1), x=0..inf)", "pi^4/15/a^4"),
    "overflows far out": ("a=1", "integral(x^4*exp(a*x)/(exp(a*x) - 1)^2, x=0..5000)", "4*pi^4/15/a^5"),
    "planck": ("T=5800", "integral(1/(w^5*expm1(0.014388/(w*T))), w=0..inf)", "pi^4/15*(T/0.014388)^4"),
    "oscillating": ("w=2000", "integral(x*sin(w*x), x=0..1)", "sin(w)/w^2 - cos(w)/w"),
    "damped waves": ("w=30", "integral(exp(-x)*cos(w*x), x=0..inf)", "1/(1 + w^2)"),
    "narrow peak": ("s=1e-4", "integral(1 + exp(-((x - 37)/s)^2)/s^2, x=0..100)", "100 + sqrt(pi)/s"),
    "resonance": ("g=1e-6", "integral(1/((x - 3)^2 + g^2), x=0..10)", "(atan(7/g) + atan(3/g))/g"),
    "peak on a log scale": ("s=0.001", "integral(exp(-((ln(x) - 20)/s)^2)/x, x=0..inf)", "s*sqrt(pi)"),
    "thin layer": ("L=1e-9", "integral(1 + exp(-x/L)/L^1.1, x=0..1)", "1 + L^-0.1"),
    "pulse": ("a=0.3, w=1e-4", "integral(where(a < x < a + w, x, 0), x=0..1)", "a*w + w^2/2"),
    "curved jump": ("a=0.3", "integral(where(x*x - 2*x + 1 < a, x, 0), x=0..3)", "2*sqrt(a)"),
    "crests": ("a=0.999", "integral(sin(x) > a, x=0..20*pi)", "20*acos(a)"),
    "stairs": ("a=1.3", "integral(floor(a*x), x=0..3)", "9 - 6/a"),
    "saw": ("p=0.7", "integral(mod(x, p), x=0..2)", "p^2 + (2 - 2*p)^2/2"),
    "endless kinks": ("a=1", "integral(exp(-a*x)*abs(sin(x)), x=0..inf)", "1/tanh(a*pi/2)/(1 + a^2)"),
    "jump at the limit": ("a=2", "integral(where(x < a, x, 5), x=0..a)", "a^2/2"),
    "a sign by division": ("a=0.3", "integral(abs(x - a)/(x - a), x=0..1)", "1 - 2*a"),
    "a sign by a root": ("a=0.3", "integral((x - a)/sqrt((x - a)^2), x=0..1)", "1 - 2*a"),
    "a sign by hypot": ("a=0.3", "integral((x - a)/hypot(x - a, 0), x=0..1)", "1 - 2*a"),
    "the slope of a kink": ("a=0.3", "integral(diff(max(x - a, 0), x), x=0..1)", "1 - a"),
    "a tamed pole": (
        "a=0.3",
        "integral(atan(1/(x - a))*(x - a + 1), x=2*a - 1..1)",
        "(1 - a)^2*atan(1/(1 - a)) + 1 - a - atan(1 - a)",
    ),
    "a kink as a condition": ("a=0.3", "integral(where(max(x - a, 0), 1, 0), x=0..1)", "1 - a"),
    "a kink in an equality": ("a=0.3", "integral(max(x, a) == x, x=0..1)", "1 - a"),
    "a flat crossing": ("a=0.3", "integral((x - a)^3 > 0, x=0..1)", "1 - a"),
    "jumps that move together": (
        "L=1, P=3",
        "integral((x > L)*(mod(x - L, P) < 1)*x, x=0..6)",
        "2*L + P + 1",
    ),
    "peaks in a loop": (
        "s=0.01",
        "integral(1 + sum(exp(-((x - 27*k)/s)^2), k=1..3)/s^2, x=0..100)",
        "100 + 3*sqrt(pi)/s",
    ),
    "peaks under mod": (
        "s=1e-3",
        "integral(1 + exp(-((mod(x, 24) - 7)/s)^2)/s^2, x=0..96)",
        "96 + 4*sqrt(pi)/s",
    ),
    "peaks under round": (
        "s=1e-4",
        "integral(1 + exp(-((x - round(x))/s)^2)/s^2, x=0.5..3.5)",
        "3 + 3*sqrt(pi)/s",
    ),
    "peaks of a wave": (
        "s=1e-3",
        "integral(1 + abs(cos(x))*exp(-(sin(x)/s)^2)/s^2, x=1..7)",
        "6 + 2*sqrt(pi)/s",
    ),
    "a count for an end": ("a=2, n=3", "integral(sum(a*x^k, k=1..n), x=0..1)", "sum(a/(k + 1), k=1..n)"),
    "a corner": ("a=0.7", "integral(integral(x + y < a, y=0..1), x=0..1)", "a^2/2"),
    "a disc": ("r=1.3", "integral(integral(x^2 + y^2 < r^2, y=-2..2), x=-2..2)", "pi*r^2"),
    "a pyramid": ("a=0.7", "integral(integral(integral(x + y + z < a, z=0..1), y=0..1), x=0..1)", "a^3/6"),
    "kinks in a loop": ("a=0.5", "integral(sum(abs(x - a*k), k=1..2), x=0..2)", "5*a^2 - 6*a + 4"),
    "a long loop": ("a=3", "integral(sum(where(k > 1, a*x, 0), k=1..601), x=0..1)", "300*a"),
    "triangle": ("a=2", "integral(integral(x*y, y=0..a*x), x=0..1)", "a^2/8"),
    "outer jump inside": ("a=0.4", "integral(integral(where(x < a, y, 0), y=0..x), x=0..1)", "a^3/6"),
    "arrays": ("k=[1, 2, 3], b=2", "integral(exp(-k*x), x=0..b)", "-expm1(-k*b)/k"),
    "array limits": ("b=[1, 2], a=3", "integral(x^a, x=0..b)", "b^(a + 1)/(a + 1)"),
    "mixed elements": (
        "c=[1, 2, 3]",
        "integral(sum(c*x^[0, 1, 2])^2, x=0..1)",
        "c @ (1/([[1], [2], [3]] + [0, 1, 2])) @ c",
    ),
    "stacked": ("a=2", "integral([x, a*x^2], x=0..a)", "[a^2/2, a^4/3]"),
}


@pytest.mark.parametrize("name", CASES)
def test_an_integral_equals_its_closed_form(name):
    check(*CASES[name], floor=1e-12 * (name == "arcsine"))


@pytest.mark.parametrize(
    "name",
    ["reversed", "whole line", "half disc", "curved jump", "saw", "kinks in a loop", "triangle", "arrays"],
)
def test_second_partials(name):
    check(*CASES[name], hessian=True, floor=1e-12)


@pytest.mark.parametrize("exponent", range(-12, 13, 3))
def test_units_do_not_matter(exponent):
    scale = f"L={1.7 * 10.0**exponent}"
    check(scale, "integral(x^2*exp(-x/L), x=0..inf)", "2*L^3")
    check(scale, "integral(1/(L^2 + x^2), x=-inf..inf)", "pi/L")
    check(scale, "integral(sin(x/L)/sqrt(L), x=L..9*L)", "sqrt(L)*(cos(1) - cos(9))")
    check(scale, "integral(x*exp(-(x/L)^2), x=0..1e14)", "L^2/2*(1 - exp(-(1e14/L)^2))")


@pytest.mark.parametrize(
    ("integrand", "low", "high"),
    [
        ("(1 - cos(a*x))/x**2", 0, 3),
        ("(exp(a*x) - 1 - a*x)/x**2", 0, 1),
        ("sin(a*x)/x", -4, 50),
        ("1/sqrt(a*cos(x) - a*cos(2))", 0, 2),
        ("exp(a*100*cos(x))", 0, 40),
        ("sin(a/x)", 0.002, 1),
        ("x**a*log(x)**2/(1 + x)**4", 0, "inf"),
    ],
)
def test_against_mpmath(integrand, low, high):
    found = revdiff.evaluate(f"f(a=1.25): integral({integrand}, x={low}..{high})")
    cuts = [0, 1, mpmath.inf] if high == "inf" else mpmath.linspace(low, high, 41)
    cuts = [1 / x for x in mpmath.linspace(500, 1, 100)] if "/x)" in integrand else cuts

    def exact(a):
        return mpmath.quad(lambda x: eval(integrand, vars(mpmath) | {"a": a, "x": x}), cuts, method=method)

    method = "tanh-sinh" if high == "inf" or "sqrt" in integrand else "gauss-legendre"
    with mpmath.workdps(25):
        above, below = (exact(mpmath.mpf(1.25) + step).real for step in (2.0**-27, -(2.0**-27)))
        expected = [float((above + below) / 2), float((above - below) * 2**26)]
    np.testing.assert_allclose([found.value, found.grad["a"]], expected, rtol=1e-8)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        ("integral(a/x, x=0..1)", "diverges near x = 0"),
        ("integral(a/x, x=1..inf)", "diverges near x = inf"),
        ("integral(a/(x - 0.3), x=0..1)", "diverges near x = 0.3"),
        ("integral(a/x^2, x=-1..1)", "diverges near x = 0"),
        ("integral(a*x/(1 + x^2), x=0..inf)", "diverges near x = inf"),
        ("integral(a/(x*ln(x)), x=2..inf)", "diverges|does not converge"),
        ("integral(a*tan(x), x=0..2)", "does not converge"),
        ("integral(a*sin(x), x=0..inf)", "diverges|does not converge"),
        ("integral(a*exp(x), x=0..inf)", "NaN or infinite near"),
        ("integral(sqrt(a - x), x=0..2)", "NaN or infinite near x = 1"),
        ("integral(cos(a*x)^20.5, x=0..3)", "NaN or infinite near"),
        ("integral(1 + 1e14*exp(-(1e14*(x - a))^2), x=0..2)", "diverges|does not converge"),
    ],
)
def test_what_is_not_reached_is_an_error(call, cause):
    with pytest.raises(revdiff.DomainError, match=cause) as caught:
        revdiff.evaluate(f"f(a=1): 1 + {call}")
    assert str(caught.value).endswith(" " + "^" * len(call))


def test_jumps_that_meet_and_would_part_have_no_slope():
    result = revdiff.evaluate("f(a=0.5, b=3): integral(b*(x < a) + (x < 0.5), x=0..1)")
    assert [result.value, result.grad["b"]] == pytest.approx([2, 0.5]) and np.isnan(result.grad["a"])
    assert "this integral" in result.notes[0]


def test_a_partial_that_cancels_between_pieces():
    check("m=1e6, s=1", "integral(exp(-((x - m)/s)^2), x=-inf..inf)", "s*sqrt(pi)", floor=1e-9)


def test_a_partial_that_rounding_spoils_is_not_given():
    found = revdiff.evaluate("f(m=1e6, s=1): integral(x*exp(-((x - m)/s)^2), x=0..inf)")
    assert [found.value, found.grad["s"]] == pytest.approx([1e6 * np.pi**0.5] * 2, rel=1e-8)
    assert np.isnan(found.grad["m"]) or found.grad["m"] == pytest.approx(np.pi**0.5, rel=1e-8)


@pytest.mark.parametrize("width", [1e-7, 1e-11, 1e-15])
def test_a_step_too_sharp_to_follow_has_its_slope_or_none(width):
    slope = revdiff.evaluate(f"f(a=0.3): integral(tanh((x - a)/{width}), x=0..1)").grad["a"]
    assert np.isnan(slope) or slope == pytest.approx(-2, rel=1e-8)
