"""The rules for right answers, in every engine and mode."""

import math

import numpy as np
import pytest

import revdiff
from revdiff.workspace import Workspace
from tests import reference
from tests.engines import ALL, CALLED, COMPILED, MODES, Interpreter, Mapped, assert_matches

LN2 = math.log(2)
TINY = math.exp(-40)


def case(formula, value, *partials, wrt=None, hessian=None):
    return {
        "formula": formula,
        "value": value,
        "grad": dict(enumerate(partials)),
        "wrt": wrt,
        "hessian": hessian,
    }


SCALAR_RULES = [
    # What was not selected contributes nothing.
    case("f(x=-1): where(x > 0, ln(x), x*x)", 1, -2, hessian=[[2]]),
    case("f(x=0): max(1 + x, -1/x^2)", 1, 1, hessian=[[0]]),
    case("f(x=0, y=3): min(y, 1/x^2, 7)", 3, 0, 1),
    case("f(x=-1): where(x < 0 or ln(x) > 1, 3x, x)", -3, 3),
    case("f(x=-1, y=2): sqrt(y*relu(x))", 0, 0, 0, hessian=[[0, 0], [0, 0]]),
    case("f(x=-1, y=2): (y*where(x > 0, x, 0))^0.3 + y", 2, 0, 1),
    case("f(x=5): sqrt(1 - clip(x, -1, 1)^2)", 0, 0, hessian=[[0]]),
    # A zero that is not differentiated pins the result.
    case("f(K=2, x=0): (x/K)^0.7", 0, 0, wrt="K", hessian=[[0]]),
    case("f(K=2, x=0): 1/(1 + (K/x)^2)", 0, 0, wrt="K", hessian=[[0]]),
    case("f(n=1.5): 1/(1 + (3/0)^n) + (0/3)^n + n", 1.5, 1, hessian=[[0]]),
    case("f(K=2, n=1.5): n/(1 + (K/0)^n) + (0/K)^n", 0, 0, 0, hessian=[[0, 0], [0, 0]]),
    case("f(K=2, n=1.5): 1/(1 + exp(-n*(ln(0) - ln(K))))", 0, 0, 0),
    case("f(a=2, D=3): sqrt(a*(D*0)) + a", 2, 1, 0),
    case("f(b=2): sqrt(log(1, b)) + b", 2, 1, hessian=[[0]]),
    case("f(y=0): xlogy(0, y) + y", 0, 1, hessian=[[0]]),
    # Any other 0 * inf stays NaN, and spoils no other partial.
    case("f(x=1, y=0): sqrt(x*y)", 0, None, None),
    case("f(x=0, y=2): cbrt(x)^3 + y^2", 4, None, 4, hessian=[[None, None], [0, 2]]),
    case("f(x=0, y=1): sqrt(abs(x)) + y", 1, None, 1),
    # Kinks.
    case("f(x=0): relu(x)", 0, 0.5),
    case("f(x=0, y=0): hypot(x, y)", 0, 0, 0),
    case("f(x=1, y=1, z=1): max(x, y, z)", 1, 1 / 3, 1 / 3, 1 / 3),
    case("f(x=2): max(x, x)", 2, 1),
    case("f(x=2): floor(x) + ceil(x) + round(x + 0.5) + sign(x - 2) + (x >= 2)", 7, 0),
    # Powers.
    case("f(x=0): x^3 + x^2.5", 0, 0, hessian=[[0]]),
    case("f(x=-2): x^3 + x^-2", -7.75, 12.25, hessian=[[-11.625]]),
    case("f(x=0, y=2): x^y", 0, 0, 0, hessian=[[2, 0], [0, 0]]),
    # Range and digits.
    case("f(x=-800): 1/(1 + exp(-x)) + exp(-x)/(exp(-x) + 1)", 1, 0, hessian=[[0]]),
    case("f(x=40): 1/(1 + e^-x)", 1, math.exp(-40), hessian=[[-math.exp(-40)]]),
    case("f(x=800, a=3): a*exp(2x)/(1 + exp(2x)) + (1 + exp(x))^-1", 3, 0, 1),
    case("f(x=-40): ln(exp(x) + 1)", math.exp(-40), math.exp(-40)),
    case("f(x=900): log1p(exp(x)) - ln(1/(1 + exp(x))) - ln(1 - sigmoid(x))", 2700, 3),
    case("f(x=1000, y=1000): ln(exp(x) + exp(y))", 1000 + LN2, 0.5, 0.5),
    case("f(x=1e-11): sigmoid(x)", 0.5 + 2.5e-12, 0.25, hessian=[[-1.25e-12]]),
    case("f(x=1e-11): asin(x)", 1e-11, 1, hessian=[[1e-11]]),
    case("f(x=1, y=1e-9): hypot(x, y)", 1, 1, 1e-9, hessian=[[1e-18, -1e-9], [-1e-9, 1]]),
    case("f(y=1e200, x=1e200): atan2(y, x)", math.pi / 4, 5e-201, -5e-201),
    case("f(x=1e100): atan(x)", math.pi / 2, 1e-200, hessian=[[-2e-300]]),
    case("f(x=1e200): acosh(x)", 200 * math.log(10) + LN2, 1e-200),
    case("f(x=1e22): sin(x)", -0.8522008497671888, 0.5232147853951389),
    case("f(x=1000): log(x, 10) - 3", 0, 1 / (1000 * math.log(10))),
    # The user's arithmetic rounds as written.
    case("f(x=0.1, y=10): x*y - 1", 0, 10, 0.1),
    case("f(x=1): (x + 1e16) - 1e16", 0, 1),
    case("f(x=49): x/49 - 1", 0, 1 / 49),
    # Several outputs.
    case("g(x=0, y=4): [sqrt(x), sqrt(y)]", [0, 2], [None, 0], [0, 0.25]),
    case("f(x=2): sum([1, 2, 3]*x^2) + norm([x, 0])", 26, 25),
]

ARRAY_RULES = [
    case("f(x=[-1, 4]): sum(where(x > 0, sqrt(x), 0))", 2, [0, 0.25], hessian=[[0, 0], [0, -1 / 32]]),
    case("f(a=2): sum(where([1, 0], sqrt(a*[2, -1]), 0))", 2, 0.5),
    case("f(x=[-1, 4, 9]): sum(sqrt(x)[[1, 2, 2]])", 8, [0, 0.25, 1 / 3]),
    case("f(x=[-1, 4]): concat(ln(x), x)[1]", 2 * LN2, [0, 0.25]),
    case("f(x=[0, 4]): max(sqrt(x))", 2, [0, 0.25], hessian=[[0, 0], [0, -1 / 32]]),
    case("f(x=[4, -1]): cumsum(sqrt(x))[0]", 2, [0.25, 0]),
    case("f(x=[0, 4]): sqrt(x)", [0, 2], [[None, 0], [0, 0.25]]),
    case("f(D=4): sum(sqrt(D*[0, 1]))", 2, 0.25, hessian=[[-1 / 32]]),
    case("f(w=[1, 3]): sum(sqrt([[0, 0], [1, 1]] @ w))", 2, [0.25, 0.25], hessian=[[-1 / 32] * 2] * 2),
    case("f(w=[0, 4]): sum(sqrt([[1, 0], [0, 1]] @ w))", 2, [None, 0.25]),
    case("f(w=[1, 2]): ([[1, 2], [inf, 3]] @ w)[0]", 5, [1, 2], hessian=[[0, 0], [0, 0]]),
    case("f(A=[[4, 9], [-1, -1]]): (sqrt(A) @ [1, 1])[0]", 5, [[0.25, 1 / 6], [0, 0]]),
    case("f(x=[1, 2]): sum(sqrt(solve([[x[0], 0], [0, x[1]]], [0, 0])))", 0, [0, 0]),
    case("f(x=[3, 1, 3]): max(x)", 3, [0.5, 0, 0.5]),
    case("f(x=[0, 0, 5]): prod(x)", 0, [0, 0, 0], hessian=[[0, 5, 0], [5, 0, 0], [0, 0, 0]]),
    case("f(x=[3e200, 4e200]): norm(x)", 5e200, [0.6, 0.8]),
    case("f(x=[3e-200, 4e-200]): norm(x)", 5e-200, [0.6, 0.8]),
    case("f(x=[1000, 1000]): ln(sum(exp(x)))", 1000 + LN2, [0.5, 0.5]),
    case("f(x=[0, -inf]): logsumexp(x)", 0, [1, 0]),
    case("f(x=[0, 1000]): ln(softmax(x))[0] + ln(softmax(x)[0]) + ln(exp(x)/sum(exp(x)))[0]", -3000, [3, -3]),
    case("f(z=[40, 0]): cross_entropy(z, 0)", math.exp(-40), [-math.exp(-40), math.exp(-40)]),
    case("f(z=[0, 1000, -inf]): cross_entropy(z, 0)", 1000, [-1, 1, 0]),
    case("f(x=[40, 0]): softmax(x)[0]", 1, [TINY, -TINY], hessian=[[-TINY, TINY], [TINY, -TINY]]),
    case("f(x=[40, 0]): log_softmax(x)[0]", -TINY, [TINY, -TINY], hessian=[[-TINY, TINY], [TINY, -TINY]]),
    case("f(x=[40, 0]): logsumexp(x)", 40, [1, TINY], hessian=[[TINY, -TINY], [-TINY, TINY]]),
    case(
        "f(x=[1, 2, 1]): p = softmax(x + [0, -inf, 0]); sum(xlogy(p, p)) + p[0]",
        0.5 - LN2,
        [0.25, 0, -0.25],
        hessian=[[0.25, 0, -0.25], [0, 0, 0], [-0.25, 0, 0.25]],
    ),
    case("f(x=[[900, 0], [900, 0]]): (exp(x)/sum(exp(x), axis=0))[0, 0]", 0.5, [[0.25, 0], [-0.25, 0]]),
    case("f(x=[1, 2]): sum(x[2:]) + prod(x[2:]) + x[-1]", 3, [0, 1]),
]


def has_array_parameter(one):
    return any(np.ndim(value) for value in Workspace().read_all(one["formula"]).point.values())


ANSWERED = [one for one in reference.cases() if not one.get("error")]
SCALAR_CASES = [one for one in ANSWERED if not has_array_parameter(one)] + SCALAR_RULES
ARRAY_CASES = [one for one in ANSWERED if has_array_parameter(one)] + ARRAY_RULES


def check(engine, one, mode):
    wants_hessian = one.get("hessian") is not None and not isinstance(engine, Mapped)
    value, partials, hessian = engine.at_point(one["formula"], one.get("wrt"), mode, wants_hessian)
    label = one["formula"][:80]
    assert_matches(value, one["value"], label=label)
    for partial, expected in zip(partials, one["grad"].values(), strict=True):
        assert_matches(partial, expected, label=label)
    if wants_hessian:
        assert_matches(hessian, one["hessian"], label=label)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("engine", ALL)
def test_scalar_cases(engine, mode):
    for one in SCALAR_CASES:
        # The long ones would cost seconds on each further instruction set, and test nothing particular to it.
        if one.get("kind") != "size" or engine.name in ("interpreter", "numpy", "host"):
            check(engine, one, mode)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("engine", CALLED)
def test_array_cases(engine, mode):
    for one in ARRAY_CASES:
        check(engine, one, mode)


@pytest.mark.parametrize(
    "one", [one for one in reference.cases() if one.get("error")], ids=lambda one: one["formula"]
)
def test_refused_cases(one):
    with pytest.raises(revdiff.Error):
        revdiff.evaluate(one["formula"])


UNDEFINED = [
    "f(x=-1, y=2): ln(x) + y",
    "f(x=-1, y=2): relu(ln(x)) + y",
    "f(x=-1, y=2): max(y, sqrt(x))",
    "f(x=-1, y=2): min(sqrt(x), y)",
    "f(x=-1, y=2): where(ln(x) > 0, y, x)",
    "f(x=-1, y=2): (ln(x) != 0 or y) * y",
    "f(x=-1, y=2): (not sqrt(x)) * y",
    "f(x=-1, y=2): clip(ln(x), 0, y)",
    "f(x=inf, y=2): x*0 + y",
    "f(x=inf, y=2): x - x + y",
    "f(x=-1, y=2): max([y, ln(x)])",
]


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(
    "engine", [engine for engine in ALL if not isinstance(engine.values[0], Interpreter)]
)
def test_a_nan_value_has_nan_partials(engine, mode):
    for text in UNDEFINED:
        value, partials, _ = engine.at_point(text, mode=mode)
        assert np.isnan([value, *partials]).all(), text


@pytest.mark.parametrize("engine", COMPILED)
def test_a_nan_value_spoils_every_kind_of_derivative_but_no_other_output(engine):
    f, x, v = engine.compile("f(x): sum(ln(x))"), np.array([-1.0, 2.0]), np.ones(2)
    results = [engine.call(f.grad, x), engine.call(f.hessian, x), engine.call(f.hvp, x, v)]
    results += [engine.call(f.jvp, x, v)[1], engine.call(f.vjp, x, 1.0)[1]]
    assert all(np.isnan(result).all() for result in results)
    assert_matches(engine.call(engine.compile("f(x): ln(x)").jacobian, x), [[None, None], [0, 0.5]])


@pytest.mark.parametrize("engine", COMPILED)
def test_a_users_vector_is_live_everywhere_but_a_row_of_the_identity_is_not(engine):
    f, x = engine.compile("f(x): sqrt(x)"), np.arange(20.0)
    assert np.isnan(engine.call(f.jvp, x, np.eye(20)[1])[1][0])
    assert_matches(engine.call(f.jacobian, x)[:, 1], np.eye(20)[1] / 2)
