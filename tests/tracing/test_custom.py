import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special

import revdiff
from examples import language_model, planted_bug, spiral
from revdiff import check_grad, grad, primitive

X = np.array([0.5, -1.0, 2.0])
bessel = primitive(special.j0, lambda x, out, g: g * special.jvp(0, np.asarray(x, float)))
scaled_sine = primitive(lambda x, k: k * np.sin(x), lambda x, k, out, g: (g * k * np.cos(x), g * np.sin(x)))


def test_an_untraceable_primitive():
    assert bessel(1.0) == special.j0(1.0)
    assert_allclose(grad(lambda x: bessel(x).sum())(X), -special.j1(X))
    assert_allclose(revdiff.jacobian(bessel)(X), np.diag(-special.j1(X)))
    x = revdiff.Variable(2.0)
    bessel(x).backward()
    assert x.grad == pytest.approx(-special.j1(2.0))
    with pytest.raises(revdiff.TracingError, match="losing its derivative"):
        grad(grad(bessel))(1.0)


def test_a_traceable_primitive_serves_every_mode_and_order():
    def ours(x):
        return scaled_sine(x, x[0]) @ x

    def plain(x):
        return x[0] * np.sin(x) @ x

    compiled = revdiff.compile(ours)
    for found in (grad(ours)(X), compiled.grad(X)):
        assert_allclose(found, grad(plain)(X))
    for found in (revdiff.hessian(ours)(X), compiled.hessian(X)):
        assert_allclose(found, revdiff.hessian(plain)(X))
    assert_allclose(revdiff.jvp(ours)(X, X + 1), revdiff.jvp(plain)(X, X + 1))


def test_backward_runs_once_and_may_write_to_its_arguments():
    calls = []

    def backward(x, y, label, out, g):
        calls.append(label)
        g *= 2
        return g, None, None

    double = primitive(lambda x, y, label: 2 * x, backward)
    assert_allclose(grad(lambda x: np.sum(double(x, x, "text") + x))(X), 3)
    assert calls == ["text"]


@pytest.mark.parametrize(
    "backward", [lambda x, out, g: (g, g), lambda x, out, g: g[:2], lambda x, out, g: "g"]
)
def test_a_malformed_gradient_is_refused(backward):
    with pytest.raises(revdiff.Error, match="sin"):
        grad(lambda x: primitive(np.sin, backward)(x).sum())(X)


def test_a_hidden_input_is_refused():
    with pytest.raises(revdiff.TracingError, match="inputs"):
        grad(lambda x: primitive(lambda y: x * y, lambda y, out, g: g)(x))(1.0)


def test_check_grad_names_the_planted_bug():
    with pytest.raises(revdiff.GradientError, match="backward of 'sigmoid'") as caught:
        planted_bug.check(planted_bug.wrong_backward)
    assert caught.value.operation == "sigmoid"
    assert planted_bug.check(planted_bug.right_backward)


def test_check_grad_passes_whole_networks():
    assert check_grad(spiral.loss, spiral.initial_weights(4), *spiral.spiral(5))
    assert check_grad(language_model.loss, language_model.initial_weights(3, 2), np.array([0, 2, 1]))
    assert check_grad(lambda x, n: [x**n, np.sqrt(x)], 1e-4, 3)


def test_check_grad_of_a_gradient_by_hand():
    def f(x, y):
        return float(np.asarray(x) @ x * y)

    def almost(x, y):
        return 2 * x * y + 1e-2 * (np.arange(len(x)) == 31)

    assert check_grad(f, X, 2.0, grad=lambda x, y: 2 * x * y)
    assert len(check_grad(f, X, 2.0, grad=lambda x, y: (2 * x * y, x @ x))) == 4
    with pytest.raises(revdiff.GradientError, match="slope in y"):
        check_grad(f, X, 2.0, grad=lambda x, y: (2 * x * y, 1.0))
    with pytest.raises(revdiff.GradientError, match="slope in x"):
        check_grad(f, np.ones(50), 2.0, grad=almost)
    with pytest.raises(revdiff.GradientError, match="shape"):
        check_grad(f, X, 2.0, grad=lambda x, y: 1.0)
    with pytest.raises(revdiff.GradientError, match="not finite"):
        check_grad(np.sqrt, -1.0)


def test_check_grad_names_a_jump():
    with pytest.raises(revdiff.GradientError, match="'floor' is at a kink or a jump"):
        check_grad(lambda x: x * np.floor(x), 1.0)


def test_the_spiral_is_learnt():
    assert spiral.train() > 0.95


def test_the_rhyme_is_learnt():
    assert language_model.train() == language_model.RHYME


def test_changing_a_plain_input_afterwards_changes_no_gradient():
    scaled = primitive(lambda x, a, b: x * a * b, lambda x, a, out, g, b: (g * a * b, None))

    def f(x):
        a, b = [1.0, 2.0, 3.0], np.ones(3)
        y = scaled(x, a, b=b)
        a[0], b[1] = 9.0, 9.0
        return y.sum()

    assert_allclose(grad(f)(X), [1, 2, 3])


def test_a_compiled_primitive_gets_booleans_as_booleans():
    drop = primitive(lambda x, mask: np.where(~mask, x, 0), lambda x, mask, out, g: (g * ~mask, None))
    assert_allclose(revdiff.compile(lambda x: drop(x, x > 1).sum()).grad(X), [1, 1, 0])


@pytest.mark.parametrize("transform", [lambda f: revdiff.grad(f, (0, 1)), lambda f: revdiff.compile(f).grad])
def test_a_nan_that_was_left_out_reaches_no_gradient(transform):
    root = revdiff.primitive(
        lambda x, k: k * np.sqrt(x), lambda x, k, out, g: (g * out / (2 * x), g * out / k)
    )
    by_x, by_k = transform(lambda x, k: np.sum(np.where(x > 0, root(x, k), 0)))(np.array([4.0, -1, 0]), 3.0)
    assert (by_x.tolist(), by_k) == ([0.75, 0, 0], 2)


def test_a_nan_stays_where_a_primitive_mixes_its_elements():
    mixed = revdiff.primitive(
        lambda x: np.sqrt(x) + x[::-1], lambda x, out, g: g / (2 * np.sqrt(x)) + g[::-1]
    )
    assert np.isnan(revdiff.grad(lambda x: np.sum(np.where(x > 0, mixed(x), 0)))(np.array([4.0, -1]))[1])
