import copy
import math
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import revdiff
from revdiff import Variable


def test_backward_fills_leaves_and_intermediates():
    x = Variable(2.0)
    square = x**2
    y = np.exp(square) ** 2
    y.backward()
    assert x.grad == pytest.approx(23847.663896333823, rel=1e-15)
    assert (square.grad, y.grad) == (pytest.approx(2 * math.exp(8)), 1)
    for v in (x, square, y, x + 1):
        assert isinstance(v, Variable)
        assert (type(v.data), type(v.grad), v.data.shape, v.grad.shape) == (np.ndarray, np.ndarray, (), ())


def test_leaves_accumulate_until_zeroed():
    w = Variable([1, 2])
    hidden = w * 3
    total = (hidden * np.ones((5, 2))).sum()
    total.backward()
    total.backward()
    assert_array_equal([w.grad, hidden.grad], [[30, 30], [5, 5]])
    w.zero_grad()
    hidden.backward([1, 10])
    assert_array_equal(w.grad, [3, 30])


def test_data_is_writable_and_earlier_uses_keep_theirs():
    source = np.array([1.0, 2.0])
    w = Variable(source)
    before = w @ w
    w.data *= 10
    after = w @ w
    w.data[0] = 0
    (before + after).backward()
    assert_array_equal([w.grad, source], [[22, 44], [1, 2]])


def test_training_loop():
    w = Variable(0)
    for _ in range(60):
        w.zero_grad()
        ((w - 3) ** 2).backward()
        w.data -= 0.25 * w.grad
    assert w.data == pytest.approx(3)


def test_intermediates_of_a_stable_form_have_gradients():
    z = Variable([1.0, 2.0])
    shares = np.exp(z) / np.exp(z).sum()
    (-np.log(shares[0])).backward()
    assert_allclose(shares.grad, [-1 / shares.data[0], 0])
    assert_allclose(z.grad, shares.data - [1, 0])


def test_masks_and_nan():
    x = Variable([4.0, -1.0])
    np.where(x > 0, np.sqrt(x), 0).sum().backward()
    assert_array_equal(x.grad, [0.25, 0])
    y = Variable(-1.0)
    np.log(y).backward()
    assert np.isnan(y.grad)


def test_grad_inside_a_graph_of_variables():
    w = Variable(3.0)
    (revdiff.grad(lambda x: w * x**2)(2.0) ** 2).backward()
    assert w.grad == 96


def test_a_long_graph_is_swept_and_freed():
    x = y = Variable(1.0)
    for _ in range(30_000):
        y = y + x
    y.backward()
    del y
    assert x.grad == 30_001


def test_threads_share_a_leaf():
    w = Variable(np.ones(3000))
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda k: (w * k).sum().backward(), range(100)))
    assert_array_equal(w.grad, 4950)


def test_copies():
    w = Variable([1.0, 2.0])
    for twin in (copy.deepcopy(w), pickle.loads(pickle.dumps(w))):
        twin.data += 1
        assert_array_equal([w.data, twin.data], [[1, 2], [2, 3]])


def test_refusals():
    w = Variable([1.0, 2.0])
    with pytest.raises(revdiff.ShapeError, match="sum it"):
        w.backward()
    with pytest.raises(revdiff.TracingError, match=r"x\.data"):
        w -= 1
    with pytest.raises(revdiff.TracingError, match=r"x\.data"):
        float(w.sum())
    with pytest.raises(revdiff.ShapeError):
        w.data = [1, 2, 3]
    with pytest.raises(revdiff.TracingError, match="zeros_like"):
        np.zeros(2)[:] = w
    with pytest.raises(ValueError, match="sequence") as caught:  # NumPy's own, with ours as its cause.
        np.zeros(2)[0] = w[0]
    assert isinstance(caught.value.__cause__, revdiff.TracingError)


def test_an_intermediate_result_gets_nothing_from_what_was_not_selected():
    x = Variable([4.0])
    joined = np.concatenate([[-1.0], x])
    np.sqrt(joined)[1].backward()
    assert_array_equal(joined.grad, [0, 0.25])
