"""A network with one sigmoid layer and a softmax learns to tell the three arms of a spiral apart."""

import numpy as np

import revdiff
from revdiff.math import cross_entropy, sigmoid


def spiral(points_per_arm=100, seed=0):
    random = np.random.default_rng(seed)
    labels = np.repeat(np.arange(3), points_per_arm)
    radius = np.tile(np.linspace(0.05, 1, points_per_arm), 3)
    angle = 4 * radius + 2 * np.pi / 3 * labels + random.normal(0, 0.2, len(labels))
    return np.column_stack([radius * np.sin(angle), radius * np.cos(angle)]), labels


def initial_weights(hidden=32, seed=1):
    random = np.random.default_rng(seed)
    return {
        "W1": random.normal(0, 2, (2, hidden)),
        "b1": random.normal(0, 1, hidden),
        "W2": random.normal(0, hidden**-0.5, (hidden, 3)),
        "b2": np.zeros(3),
    }


def logits(weights, points):
    return sigmoid(points @ weights["W1"] + weights["b1"]) @ weights["W2"] + weights["b2"]


def loss(weights, points, labels):
    """`cross_entropy` is the softmax and the negative logarithm of the right class's share, in one."""
    return np.mean(cross_entropy(logits(weights, points), labels))


def train(steps=600, rate=0.5, momentum=0.9):
    """Gives the share of the points that the trained network classifies rightly."""
    points, labels = spiral()
    weights = initial_weights()
    velocity = dict.fromkeys(weights, 0.0)
    loss_and_gradient = revdiff.value_and_grad(loss)
    for step in range(steps):
        value, gradient = loss_and_gradient(weights, points, labels)
        for name in weights:
            velocity[name] = momentum * velocity[name] - rate * gradient[name]
            weights[name] += velocity[name]
        if step % 100 == 0:
            print(f"step {step:3}  loss {value:.4f}")
    return np.mean(logits(weights, points).argmax(axis=1) == labels)


if __name__ == "__main__":
    print(f"accuracy {train():.1%}")
