"""`check_grad` finds the one wrong rule in a network that has two operations of its own."""

import numpy as np

import revdiff


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def cube(x):
    return x**3


def wrong_backward(x, out, g):
    return g * out * (1 + out)  # The bug: this should be 1 - out.


def right_backward(x, out, g):
    return g * out * (1 - out)


def check(sigmoid_backward):
    own_sigmoid = revdiff.primitive(sigmoid, sigmoid_backward)
    own_cube = revdiff.primitive(cube, lambda x, out, g: g * 3 * x**2)
    random = np.random.default_rng(0)
    points, targets = random.normal(size=(8, 3)), random.normal(size=8)

    def loss(W1, W2, w3):
        return np.mean((own_sigmoid(own_cube(np.tanh(points @ W1)) @ W2) @ w3 - targets) ** 2)

    return revdiff.check_grad(
        loss, random.normal(size=(3, 5)), random.normal(size=(5, 4)), random.normal(size=4)
    )


if __name__ == "__main__":
    try:
        check(wrong_backward)
    except revdiff.GradientError as error:
        print(error)
    print(f"with the right rule, all {len(check(right_backward))} slopes agree")
