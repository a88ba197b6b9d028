"""A traced function gives what the plain one gives, or raises."""

import random
import warnings
from collections.abc import Iterable, Sized

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import revdiff
from revdiff import grad, value_and_grad

X = np.array([0.5, -1.0, 2.0])
TIMES = 1700000000000000000 + np.array([0, 10, 20])

ARGUMENTS = {
    "float": lambda: 1.5,
    "int": lambda: 3,
    "long int": lambda: 2**60 + 1,
    "bool": lambda: True,
    "float64": lambda: np.float64(-2.5),
    "int64": lambda: np.int64(2),
    "no axes": lambda: np.array(2.5),
    "floats": X.copy,
    "float32": lambda: X.astype(np.float32),
    "strided": lambda: np.arange(6.0)[::2],
    "ints": lambda: np.array([3, -1, 2]),
    "uint8": lambda: np.array([200, 0, 7], np.uint8),
    "int8": lambda: np.array([100, -128, 7], np.int8),
    "times": TIMES.copy,
    "bools": lambda: np.array([True, False, True]),
    "matrix": lambda: np.arange(9.0).reshape(3, 3) ** 2,
    "singular": lambda: np.ones((3, 3)),
    "by columns": lambda: np.asfortranarray(np.arange(9.0).reshape(3, 3)),
    "list": lambda: [1.0, 4.0, 2.5],
    "list of ints": lambda: [1, 4, 2],
    "nested list": lambda: [[1.0, 2.0, 0.0], [0.5, 4.0, 1.0], [3.0, 0.0, 1.0]],
    "tuple": lambda: (1.0, 4.0, 2.5),
    "Series": lambda: pd.Series([1.0, 4.0, 2.5]),
    "labelled": lambda: pd.Series([1.0, 4.0, 2.5], index=[2, 0, 1]),
    "with a gap": lambda: pd.Series([1.0, np.nan, 2.5]),
    "Series of ints": lambda: pd.Series([1, 4, 2]),
    "DataFrame": lambda: pd.DataFrame(np.arange(9.0).reshape(3, 3) ** 2),
    "Polars": lambda: pl.Series([1.0, 4.0, 2.5]),
}
TEMPLATES = [
    *("({} + {})", "({} - {})", "({} * {})", "({} / {})", "({} // {})", "({} % {})", "({} @ {})"),
    *("({} > {})", "({} == {})", "np.maximum({}, {})", "np.where({} > 1, {}, 2)", "np.dot({}, {})"),
    *("(-{})", "abs({})", "({} ** 2)", "(2 * {})", "({} - 1)", "([1.0] + {})", "({} + True)", "(~({} > 1))"),
    *("{}[0]", "{}[-1]", "{}[1:]", "{}[::-1]", "{}[[1, 0]]", "{}.T", "{}.ravel()", "{}.copy()", "len({})"),
    *("{}.sum()", "{}.mean()", "{}.std()", "{}.var()", "{}.max()", "{}.cumsum()", "{}.prod()", "{}.argmax()"),
    *("np.sum({})", "np.std({})", "np.mean({})", "np.diff({})", "np.square({})", "np.cumsum({})", "sum({})"),
    *(
        "np.reciprocal({})",
        "np.sign({})",
        "np.floor({})",
        "np.round({} + 0.1)",
        "np.clip({}, 0, 2)",
        "np.sin(1.0 * {})",
    ),
    *(
        "np.nan_to_num({}, posinf=9, neginf=-9).astype(int)",
        "{}.astype(float)",
        "{}.astype(np.uint8)",
        "np.concatenate([{}, {}])",
        "{}.tolist()",
    ),
    *("isinstance({}, float)", "isinstance({}, int)", "isinstance({}, np.ndarray)", "np.isscalar({})"),
    *("isinstance({}, list)", "stored({}, {})", "through_ravel({})", "solved({}, {})"),
]


def stored(like, value):
    y = np.zeros_like(like)
    y[0] = np.sum(value) / 3
    return y


def through_ravel(x):
    y = x * 1
    y.ravel()[0] = 9
    return y


def solved(matrix, right):
    try:
        return np.linalg.solve(matrix, right)
    except np.linalg.LinAlgError:
        return 0 * right


def expression(chance, depth):
    if not depth:
        return chance.choice("ab")
    template = chance.choice(TEMPLATES)
    return template.format(
        *(expression(chance, chance.randrange(depth)) for _ in range(template.count("{}")))
    )


def compared(seed):
    """Whether a random function has a value on random arguments, and gives it when compiled."""
    chance = random.Random(seed)
    text, kinds = expression(chance, 3), chance.choices(list(ARGUMENTS), k=2)
    function = eval(
        f"lambda a, b: {text}", {f.__name__: f for f in (stored, through_ravel, solved)} | {"np": np}
    )
    try:
        expected = np.asarray(function(*(ARGUMENTS[kind]() for kind in kinds)), float)
    except Exception:
        return False
    compiled = revdiff.compile(function, wrt=chance.choice([None, "a", "b"]))
    compiled._subject.processors._native = seed % 16 == 0
    try:
        found = compiled(*(ARGUMENTS[kind]() for kind in kinds))
    except revdiff.Error:
        return False
    # Floats of fewer digits are taken as float64.
    tolerance = 1e-5 if "float32" in kinds else 1e-12
    assert_allclose(found, expected, tolerance, tolerance, strict=True, err_msg=f"{seed}: {text} on {kinds}")
    return True


@pytest.mark.parametrize("first", range(0, 2000, 500))
def test_random_functions_on_every_kind_of_argument(first):
    with warnings.catch_warnings(action="ignore"):
        assert sum(map(compared, range(first, first + 500))) > 150


@pytest.mark.parametrize(
    ("function", "argument"),
    [
        (lambda s: s.std() + s[0] + (2 * s).var(), ARGUMENTS["labelled"]()),
        (lambda d: d[1].std() + d.mean()[2] + np.sum(d.to_numpy()), ARGUMENTS["DataFrame"]()),
        (lambda s: np.sum(np.stack([1.0] + s + s * 2)), [1.0, 2.0]),
        (lambda x: x * (isinstance(x, float) + 2 * np.isscalar(x) + 4 * isinstance(x, np.ndarray)), 3.0),
        (lambda x: x[0] * (isinstance(x[0], float) + 2 * np.isscalar(x) + 4 * isinstance(x, np.ndarray)), X),
        (lambda x: x * ((x > 0) + (x > 1)), 3.0),
        (lambda n: n * (1 + isinstance(n, int)), 3),
        (lambda r: 1 / r**12 - 1 / r**6, 30),
        (lambda w: (w * ARGUMENTS["labelled"]()).std(), 3.0),
    ],
)
def test_what_is_mimicked_is_not_refused(function, argument):
    assert revdiff.compile(function)(argument) == pytest.approx(function(argument), rel=1e-14)
    assert value_and_grad(function)(argument)[0] == pytest.approx(function(argument), rel=1e-14)


def test_a_call_with_an_int_does_not_answer_for_a_float():
    f = revdiff.compile(lambda n: n * n % 1000 * (1 + isinstance(n, int)))
    assert [f(x) for x in (3, 3, 3.0, 3.0, 3)] == [18, 18, 9, 9, 18]
    with pytest.raises(revdiff.TracingError, match="more digits"):
        f(10**9 + 7)


@pytest.mark.parametrize("wrt", [None, "x"])
def test_long_integers_are_refused_only_where_digits_would_be_lost(wrt):
    f = revdiff.compile(lambda x, t: x * np.sum(t - t[0]), wrt=wrt)
    for _ in range(2):
        assert f(1.0, TIMES - TIMES[0]) == 30
    for method in (f, f.grad, f.value_and_grad):
        with pytest.raises(revdiff.TracingError, match="subtract an offset"):
            method(1.0, TIMES)
    assert revdiff.compile(lambda t: np.sum(t / 1e9))(TIMES) == pytest.approx(np.sum(TIMES / 1e9))
    with pytest.raises(revdiff.TracingError, match="subtract an offset"):
        revdiff.compile(lambda t, start: t - start).map(TIMES, int(TIMES[0]))
    with pytest.raises(revdiff.ArgumentError, match="subtract an offset"):
        grad(lambda t: np.sum(t - t[0]))(TIMES)


@pytest.mark.parametrize(
    "function", [lambda u: np.sum(u * u), lambda u: np.sum(u.T * X), lambda u: (u + u) @ X]
)
def test_booleans_that_vary_have_the_slopes_of_numbers(function):
    u = np.array([True, False, True])
    value, slopes = revdiff.compile(function).value_and_grad(u)
    assert value == function(u)
    assert_array_equal(slopes, grad(function)(u.astype(float)))


@pytest.mark.parametrize("transform", [revdiff.compile, value_and_grad])
@pytest.mark.parametrize("layout", [np.asfortranarray, lambda a: np.repeat(a, 2, 1)[:, :2]])
def test_a_write_through_a_reshape_is_refused_where_numpy_may_copy(transform, layout):
    def f(x):
        x.ravel()[1] = 9
        return x.sum()

    assert revdiff.compile(f)(np.ones((2, 2))) == value_and_grad(f)(np.ones((2, 2)))[0] == 12
    with pytest.raises(revdiff.TracingError, match="copy"):
        transform(f)(layout(np.ones((2, 2))))


@pytest.mark.parametrize(
    "statement",
    [
        "y.astype(float, copy=False)[0] = 9",
        "np.astype(y, float, copy=False)[0] = 9",
        "y.astype(float)[0] = 9",
        "y.conj()[0] = 9",
        "np.einsum('ii->i', y)[:] = 9",
        "np.asarray(y, like=y)[0] = 9",
        "y.shape = (4,); y[0] = 9",
    ],
)
def test_writes_reach_what_numpy_shares(statement):
    def f(x):
        exec(statement, {"np": np, "y": (y := 2 * x)})
        return np.sum(y**2)

    x = np.arange(4.0).reshape(2, 2)
    assert value_and_grad(f)(x)[0] == revdiff.compile(f)(x) == f(x)


def test_numpys_matrix_class_is_refused():
    with warnings.catch_warnings(action="ignore"):
        matrix = np.matrix(np.eye(2))
    for function in (lambda x: np.sum(matrix * x), lambda x: np.sum(x * matrix)):
        with pytest.raises(revdiff.TracingError):
            grad(function)(np.ones((2, 2)))
    with pytest.raises(revdiff.TracingError, match=r"np\.matrix"):
        revdiff.compile(lambda a: np.sum(a * a))(matrix)


@pytest.mark.parametrize("side", [4, 5, 6, 17])
@pytest.mark.parametrize("lack", [1, 2, 3])
def test_determinants_of_singular_matrices(side, lack):
    a = np.eye(side)
    a[: lack + 1, : lack + 1] = 1
    v = np.random.default_rng(0).normal(size=a.shape)
    v[6:] = 0  # So the degree is at most 6.
    steps = np.arange(-3.0, 4)
    taylor = np.polynomial.polynomial.polyfit(steps, [np.linalg.det(a + t * v) for t in steps], 6)
    derivative = lambda t: np.linalg.det(a + t * v)  # noqa: E731
    for order, factorial in enumerate([1, 1, 2, 6]):
        assert value_and_grad(derivative)(0.0)[0] == pytest.approx(taylor[order] * factorial, abs=1e-9)
        derivative = grad(derivative)
    assert revdiff.compile(np.linalg.det)(a) == 0
    assert value_and_grad(lambda a: np.linalg.slogdet(a)[1])(a)[0] == -np.inf


@pytest.mark.parametrize("factorise", [np.linalg.inv, np.linalg.cholesky, lambda a: np.linalg.solve(a, X)])
def test_a_singular_matrix_raises_as_in_numpy(factorise):
    def f(a):
        try:
            return np.sum(factorise(a))
        except np.linalg.LinAlgError:
            return np.sum(factorise(a + np.eye(3)))

    ones = np.ones((3, 3))
    assert value_and_grad(f)(ones)[0] == pytest.approx(f(ones))
    compiled = revdiff.compile(f)
    assert compiled(2 * np.eye(3)) == pytest.approx(f(2 * np.eye(3)))
    with pytest.raises(revdiff.TracingError, match="LinAlgError"):
        compiled.grad(ones)
    with pytest.raises(np.linalg.LinAlgError):
        revdiff.compile(factorise)(ones)


@pytest.mark.parametrize("transform", [grad, revdiff.compile])
def test_a_caught_refusal_is_raised_again(transform):
    def f(x):
        try:
            return float(x) * 2
        except TypeError:
            return 0.0

    def asks_for_a_length(x):
        try:
            return x * len(x)
        except TypeError:
            return x

    with pytest.raises(revdiff.TracingError, match="cannot become a float"):
        transform(f)(1.0)
    assert transform(asks_for_a_length)(1.0) == 1


@pytest.mark.parametrize("transform", [grad, revdiff.jacobian, revdiff.hessian, revdiff.compile])
def test_a_result_that_ignores_its_argument_gets_a_warning(transform):
    for function in (lambda x: 0.0, lambda x: np.zeros_like(x) + 1):
        with pytest.warns(UserWarning, match="does not depend") as caught:
            transform(function)(1.0)
        assert [warning.filename for warning in caught] == [__file__]
    with warnings.catch_warnings(action="error"):
        transform(lambda x: 2 * x)(1.0)


@pytest.mark.parametrize("kind", ["float", "int", "float64", "no axes", "floats", "list", "Series"])
@pytest.mark.parametrize(
    "test",
    [
        lambda x: hasattr(x, "__len__"),
        lambda x: hasattr(x, "__iter__"),
        lambda x: hasattr(x, "__getitem__"),
        lambda x: hasattr(x, "shape"),
        lambda x: hasattr(x, "values"),
        lambda x: hasattr(2 * x, "sum"),
        lambda x: getattr(x, "ndim", None) is None,
        lambda x: isinstance(x, Iterable),
        lambda x: isinstance(x, Sized),
        np.iterable,
    ],
)
def test_a_scalar_is_told_from_an_array(test, kind):
    def f(x):
        return np.sum(x) * (3 if test(x) else 2)

    x = ARGUMENTS[kind]()
    assert revdiff.compile(f)(x) == value_and_grad(f)(x)[0] == f(x)


def guarded(function, caught, **modes):
    def f(x):
        try:
            with np.errstate(**modes):
                return np.sum(function(x))
        except caught:
            return 1.0 + 5 * np.sum(x)

    return f


@pytest.mark.parametrize(
    ("f", "x"),
    [
        (guarded(lambda x: np.sin(x) * (1 / x), ZeroDivisionError), 0.0),
        (guarded(lambda x: 1 / (1 + 1 / x), ArithmeticError), 0.0),
        (guarded(lambda x: 3 // x + 3 % x, Exception), 0.0),
        (guarded(lambda x: 1 / 10.0**x, OverflowError), 400.0),
        (guarded(np.log, FloatingPointError, all="raise"), 0.0),
        (guarded(np.exp, FloatingPointError, all="raise"), -1000.0),
        (guarded(lambda x: 1 / x, FloatingPointError, all="raise"), np.zeros(2)),
    ],
)
def test_a_handler_of_arithmetic_is_reached(f, x):
    value, slope = value_and_grad(f)(x)
    assert value == f(x) and np.all(slope == 5)
    compiled, usual = revdiff.compile(f), 0 * x + 2
    assert compiled(usual) == compiled(usual) == pytest.approx(f(usual))
    with pytest.raises(revdiff.TracingError, match="catches an error"):
        compiled(x)


@pytest.mark.parametrize("x", [0.0, np.zeros(2)])
def test_arithmetic_that_is_not_caught_gives_infinity(x):
    f = guarded(lambda x: 1 / x, KeyError, all="raise")
    assert value_and_grad(f)(x)[0] == revdiff.compile(f)(x) == np.inf


def test_a_python_float_beside_float32_is_float32():
    s = np.array([0.1, 0.5], np.float32)
    for f in (lambda s: np.sum(s > 0.1), lambda s: np.sum(np.equal(0.1, s)), lambda s: np.sum(s - 0.1 > 0)):
        assert revdiff.compile(f)(s) == f(s) == 1
    compiled = revdiff.compile(lambda s, limit: np.sum(s > limit))
    assert compiled(s, 0.2) == compiled(s, 0.2) == 1
    with pytest.raises(revdiff.TracingError, match="tie"):
        compiled(s, 0.1)


@pytest.mark.parametrize(
    "view", [lambda y: y[0, ...], lambda y: y[:1].reshape(()), lambda y: y[:1].squeeze()]
)
def test_a_view_of_no_axes_shares_changes(view):
    def f(x):
        z = view(y := x * 1)
        z += 5
        total = y.sum()
        y[0] = 0
        return total + z

    x = np.array([1.0, 2.0, 3.0])
    assert revdiff.compile(f)(x) == value_and_grad(f)(x)[0] == f(x) == 11


def test_a_python_float_rounds_in_decimal():
    assert value_and_grad(lambda x: round(x, 2))(2.675) == (2.67, 0)
    compiled = revdiff.compile(lambda x: round(x, 2))
    assert [compiled(x) for x in (2.676, 0.125, np.float64(2.675), 2.671)] == [2.68, 0.12, 2.68, 2.67]
    with pytest.raises(revdiff.TracingError, match="tie"):
        compiled(2.675)


def test_a_column_is_an_attribute():
    def f(df):
        return df.a.sum() + (2 * df).source.sum()

    df = pd.DataFrame({"a": [1.0, 2.0], "source": 5.0})
    assert revdiff.compile(f)(df) == value_and_grad(f)(df)[0] == 23
