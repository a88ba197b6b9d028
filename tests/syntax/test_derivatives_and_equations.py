"""How primes, `diff` and differential equations are read."""

import math

import numpy as np
import pytest

import revdiff
from tests.numerics.closed_forms import check, numbers


@pytest.mark.parametrize(
    ("text", "same"),
    [
        ("f(x=2): diff(x^4 - x^2, x, 3)", "f(x=2): 24*x"),
        ("f(x=2): diff(x^4, x, 0) + diff(3, x)", "f(x=2): x^4"),
        ("f(x=2): u = x^2; diff(sin(u), x) + diff(sin(u)*x, u)", "f(x=2): 3*x*cos(x^2)"),
        ("f(x=2, y=3): diff(diff(x^2*y^3, x), y)", "f(x=2, y=3): 6*x*y^2"),
        ("f(x=2): y = x; diff(x*y, y) + 10*diff(x*y, x)", "f(x=2): 21*x"),
        ("g(a, b): diff(a*b^2, a)\nf(x=2): g(x, x)", "f(x=2): x^2"),
        ("g(a, b=5): a^3*b\nf(x=2): g'(x, x) + g''(x^2) + g'(1)", "f(x=2): 3*x^3 + 30*x^2 + 15"),
        ("g(u): u^3\nf(x=2): g′(x) + g″(x) + g’’(x)", "f(x=2): 3*x^2 + 12*x"),
        ("g(u): u^3\nh(u): u*g'(u)\nf(x=2): h'(x)", "f(x=2): 9*x^2"),
        ("f(x=2): sin'(x) + ln''(x)", "f(x=2): cos(x) - 1/x^2"),
        ("f(x=2): u = x^2; sum(diff(u^k, x), k=1..2)", "f(x=2): 2*x + 4*x^3"),
        ("f(x=2): diff(sum(x^k, k=1..3), x, 2)", "f(x=2): 2 + 6*x"),
        ("f(x=2): diff(integral(u*x, u=0..x), x)", "f(x=2): 1.5*x^2"),
        ("f(x=[1, 2]): diff(x^3, x) + diff(sum(x)^2, x)", "f(x=[1, 2]): 3*x^2 + 2*sum(x)"),
        ("f(x=0): diff(abs(x)^2, x, 2)", "f(x=0): 2"),
        ("f(x=-1): diff(where(x > 0, sqrt(x), x^2), x)", "f(x=-1): 2*x"),
        ("diff(x): 2*x\nroot(x): 3*x\nf(x=2): diff(root(x))", "f(x=2): 6*x"),
        ("f(root=2, diff=3, integral=4): root*diff*integral", "f(a=2, b=3, c=4): a*b*c"),
    ],
)
def test_derivatives(text, same):
    np.testing.assert_allclose(*(numbers(revdiff.evaluate(x)) for x in (text, same)), rtol=1e-12)


def test_a_derivative_inside_an_equation():
    check("t=2, k=3", "x'' = -diff(k*x^2/2, x); x(0) = 1; x'(0) = 0; x(t)", "cos(sqrt(k)*t)")
    check("a=3", "root(diff(x^3 - a*x, x), x=2)", "sqrt(a/3)")


@pytest.mark.parametrize(
    "text",
    [
        "y' = -y; y(0) = 1; y(1)",
        "y(0) = 1; y' = -y; y(1)",
        "y'(x) = -y(x); y(0) = 1; y(1)",
        "y(t=1) = y' = -y; y(0) = 1; y(t)",
        "y(t=1):\n  y(0) = 1;\n  y' = -y;  # decay\n\n  y(t)",
        "f(t=1):\n  y'(t) = -y;\n  y(0) = 1;\n  half = y(t)/2;\n  2*half",
        "f(t=1): y(0) = 1;\n  y' = -y;\n  y(t)",
        "y(0) = 1;\n  y' = -y;\n  y(1)",
        "y(x): 5\nf(t=1): y' = -y; y(0) = 1; y(t)",
        "g(t): y' = -y; y(0) = 1; y(t)\nf(t=0.5): y' = -y; y(0) = g(t); y(t)",
    ],
)
def test_ways_to_write_one_equation(text):
    assert revdiff.evaluate(text).value == pytest.approx(math.exp(-1), rel=1e-8)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("f(x=2): y' = x*y; y(0) = 1; y(x)", r"write y'\(x\) ="),
        ("f(x=2): u = x^2; y' = u*y; y(0) = 1; y(x)", r"write y'\(x\) ="),
        ("f(t=1): y' = -y; y(t)", r"'y' needs a start, as in y\(0\) = 1"),
        ("f(t=1): y'' = -y; y(0) = 1; y(t)", r"'y'' needs a start"),
        ("f(t=1): y'' = -y; y(0) = 1; y(1) = 0; y(t)", "second start"),
        ("f(t=1): y' = z; z' = y; y(0) = 1; z(1) = 0; y(t)", "at one time, not at 0 and 1"),
        ("f(t=1): y' = -y; y' = y; y(0) = 1; y(t)", "second equation"),
        ("f(t=1): y' = -y; y(0) = 1; y'(0) = 1; y(t)", "highest derivative"),
        ("f(t=1): y' = -y; y(0) = 1; y", r"read it at a time, as in y\(t\)"),
        ("f(t=1): y' = -y; y(0) = 1", "the result is missing"),
        ("f(t=1): y' = -y; y = 1; y(t)", r"a start is written y\(0\)"),
        ("f(t=1): y' = -y(t - 1); y(0) = 1; y(t)", "no delay"),
        ("f(t=1): y' = -y'; y(0) = 1; y(t)", "only the rates of those before it"),
        ("f(t=1): y' = z; z' = y; y(0) = 1; z(0) = y(0); y(t)", "a start cannot use"),
        ("f(t=1): y'(a) = 1; z'(b) = 1; y(0) = 1; z(0) = 1; y(t)", "one variable, not a and b"),
        ("f(y=1): y' = -y; y(0) = 1; y(1)", "is a parameter"),
        ("t' = 1; t(0) = 0; t(1)", "is the variable too"),
        ("k = 1; y' = k; k = 2; z' = k; y(0) = 0; z(0) = 0; y(1)", "changes its meaning"),
        ("f(t=1): y(0) = 1; y(t)", "add an equation"),
        ("y' = [1, 2, 3]; y(0) = [1, 2]; y(1)", r"'y' has shape \(2,\), and its rate shape \(3,\)"),
        ("f(A=[1, 2]): A'", r"transpose\(A\)"),
        ("f(x=1): (x^2)'", r"write diff\(expr, x\)"),
        ("f'(x): 2*x", "a header has no prime"),
        ("f(x=1): g'(x)", "unknown function 'g'"),
        ("f(x=1): diff(x^2, y)", "unknown name 'y'"),
        ("f(x=1): diff(x^2, 2*x)", r"diff is written diff\(expr, x, n\)"),
        ("f(x=[1, 2]): diff(x)", r"x\[1:\] - x\[:-1\]"),
        ("f(x=1): diff(x^2, x, 0.5)", "whole number"),
        ("f(x=1): diff(x^2, x, 99)", "from 0 to 30"),
        ("f(x=[1, 2]): diff(cumsum(x), x)", "element by element"),
        ("root(8, 3)", r"x\^\(1/n\)"),
        ("root(x = 2, x=1)", "write == to compare"),
        ("root(x < 2, x=1)", "each with one =="),
        ("root([x == 1, x == 2], x=1)", "not 2 for 1"),
        ("root([x == 1, y == 2], x=0..3, y=1)", "for a lone one"),
        ("integral(x*y, x=0..1, y=0..1)", "put an integral inside it"),
        ("integral(x, 0, 1)", r"integral\(integrand, x=a..b\)"),
        ("f(x=2): u = exp(-x^2); v = 2*u; integral(v, x=0..x)", "made from the outer 'x'"),
        ("f(time=2): y' = time*y; y(0) = 1; y(2*time)", "use 'time' as a constant"),
        ("f(n=3.5): root(sum(x^k, k=1..n) == 2, x=1)", "must be a whole number"),
        ("f(n=3): integral(sum(exp(-(x - k)^2), k=1..n), x=0..9)", "a kink or a peak"),
        ("f(n=3): integral(sum(x < k, k=1..n), x=0..1)", "with fixed ends"),
    ],
)
def test_errors(text, words):
    with pytest.raises(revdiff.Error, match=words) as caught:
        revdiff.evaluate(text)
    assert caught.value.span is not None
