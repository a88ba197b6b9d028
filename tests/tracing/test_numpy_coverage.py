import re
from pathlib import Path

import autograd
import autograd.numpy
import autograd.scipy.special
import numpy as np
import pytest
from numpy.testing import assert_allclose

import revdiff
from revdiff.chain.op import BUILTINS, OPS
from revdiff.chain.ops.rare import NotOffered
from revdiff.chain.ops.reductions import _cross_entropy_slopes
from revdiff.interpret.arrays import ARRAYS
from revdiff.tracing.dispatch import DISCRETE, FUNCTIONS, UFUNCS
from revdiff.tracing.kernels import KERNELS, WITH_SLOPES
from tests.tracing.programs import OTHERS, SHARED, UNCOMPILABLE, function_of, slope_along

POINT, DIRECTION = np.random.default_rng(3).normal(size=(2, 32))


@pytest.fixture(autouse=True)
def _quiet():
    with np.errstate(all="ignore"):
        yield


def scalar_of(function, np=np):
    return lambda v: np.sum(np.sin(function(v) / 7))


@pytest.mark.parametrize("text", SHARED + OTHERS + UNCOMPILABLE)
def test_value_and_derivatives_agree_with_numpy_and_differences(text):
    function = function_of(text)
    value, tangent = revdiff.jvp(function)(POINT, DIRECTION)
    assert_allclose(value, function(POINT), rtol=1e-11, atol=1e-13, strict=True)
    assert_allclose(tangent, slope_along(function, POINT, DIRECTION, 1e-6), rtol=1e-5, atol=1e-6)

    weights = np.random.default_rng(0).normal(size=np.shape(value))
    assert revdiff.vjp(function)(POINT, weights)[1] @ DIRECTION == pytest.approx(np.vdot(weights, tangent))

    gradient = revdiff.grad(scalar_of(function))
    curvature = revdiff.grad(lambda v: gradient(v) @ DIRECTION)(POINT)
    expected = slope_along(gradient, POINT, DIRECTION, 1e-7)
    assert_allclose(curvature, expected, rtol=1e-4, atol=1e-5 * (1 + abs(expected).max()))


@pytest.mark.parametrize("text", SHARED)
def test_gradient_agrees_with_autograd(text):
    theirs = scalar_of(function_of(text, autograd.numpy, autograd.scipy.special), autograd.numpy)
    ours = revdiff.grad(scalar_of(function_of(text)))(POINT)
    assert_allclose(ours, autograd.grad(theirs)(POINT), rtol=1e-9, atol=1e-11)


@pytest.mark.parametrize("text", SHARED + OTHERS)
def test_compiled_agrees_with_uncompiled(text):
    from revdiff.api.compiled import CompiledFunction

    function = scalar_of(function_of(text))
    compiled = CompiledFunction(revdiff.compile(function).model, native=False)
    for ours, theirs in zip(
        compiled.value_and_grad(POINT), revdiff.value_and_grad(function)(POINT), strict=True
    ):
        assert_allclose(ours, theirs, rtol=1e-9, atol=1e-11)


@pytest.mark.parametrize("text", UNCOMPILABLE)
def test_compile_refuses_what_depends_on_values(text):
    with pytest.raises(revdiff.TracingError, match="compile"):
        revdiff.compile(function_of(text))(POINT)


@pytest.mark.parametrize("name", [name for name, builtin in BUILTINS.items() if builtin.op and name != "if"])
def test_math_agrees_with_the_language(name):
    op = BUILTINS[name].op
    if name == "cross_entropy":
        point = [[1.0, 2.0, 0.5], 2]
    elif name == "solve":
        point = [[[2.0, 1.0], [0.5, 3.0]], [1.0, 2.0]]
    else:
        point = [low + 0.6 * (high - low) for low, high in op.domain]
    names = "abc"[: len(point)]
    header = ", ".join(f"{n}={x}" for n, x in zip(names, point, strict=True))
    rules = getattr(op, "partials", names)
    varied = [place for place, rule in enumerate(rules) if not isinstance(rule, NotOffered)]
    text, names = f"f({header}): sum({name}({', '.join(names)}))", [names[place] for place in varied]
    if len(varied) < len(point):
        with pytest.raises(revdiff.DomainError, match="has no partial in"):
            revdiff.evaluate(text)
    expected = revdiff.evaluate(text, wrt=names)
    function = getattr(revdiff.math, name)
    value, partials = revdiff.value_and_grad(lambda *x: np.sum(function(*x)), varied)(*point)
    assert value == pytest.approx(expected.value) == np.sum(function(*point))
    for n, partial in zip(names, partials, strict=True):
        assert_allclose(partial, expected.grad[n], rtol=1e-12)


def test_the_determinant_of_a_singular_matrix():
    assert_allclose(revdiff.grad(np.linalg.det)(np.diag([0.0, 1, 2, 3])), np.diag([6.0, 0, 0, 0]))


def test_math_takes_axes_and_lists():
    from scipy import special

    m, A = revdiff.math, POINT.reshape(4, 8)
    assert_allclose(m.softmax(A, axis=1), special.softmax(A, axis=1))
    assert_allclose(m.logsumexp(A, 0, keepdims=True), special.logsumexp(A, 0, keepdims=True))
    assert_allclose(m.reshape(m.concat([A, A], axis=1), (2, -1)), np.hstack([A, A]).reshape(2, -1))
    assert (m.max(1, 5, 2), m.len(A), m.log(8, 2), m.mean([1, 2])) == (5, 4, 3, 1.5)
    with pytest.raises(revdiff.ArgumentError, match=r"sin\(x\)"):
        m.sin(1, 2)
    with pytest.raises(AttributeError, match="'sigmoid'"):
        m.sigmod  # noqa: B018


@pytest.mark.parametrize("shape", [(7,), (40, 3), (3, 40)])
def test_kernels_agree_with_definitions(shape):
    random = np.random.default_rng(0)
    for scale in (1, 40, 1000, np.inf):
        x = random.normal(size=shape) * 5
        x.flat[::5] *= scale / 5
        last, index = (len(shape) - 1,), random.integers(-3, 3, shape[:-1]).astype(float)[()]
        calls = {"softmax": [last], "sum": [last]}
        for name in ("sech_squared", "relu", *calls):
            ours, theirs = (m[OPS[name]](x, *calls.get(name, ())) for m in (KERNELS, ARRAYS))
            assert_allclose(ours, theirs, rtol=1e-12, atol=1e-307, err_msg=name)
        value, slope = WITH_SLOPES[OPS["sigmoid"]](x)
        assert_allclose(value, ARRAYS.sigmoid(x), rtol=1e-12, atol=1e-307)
        assert_allclose(
            slope, np.where(x < -709.78, np.nan, ARRAYS.sigmoid_slope(x)), rtol=1e-12, atol=1e-307
        )
        both = WITH_SLOPES[OPS["cross_entropy"]](x, index)
        assert both or scale >= 1000
        if both:
            assert_allclose(both[0], ARRAYS.cross_entropy(x, index), rtol=1e-12, atol=1e-307)
            assert_allclose(both[1], _cross_entropy_slopes(ARRAYS, x, index), rtol=1e-12, atol=1e-307)


def test_the_manual_lists_all_that_is_covered():
    manual = (Path(__file__).parents[2] / "docs/tracing.md").read_text()
    listed = set(re.findall(r"[\w.]+", manual.partition("## What is covered")[2]))
    names = {function.__name__ for function in [*FUNCTIONS, *DISCRETE]} | {x.lstrip("_") for x in UFUNCS}
    assert names - listed == set()
