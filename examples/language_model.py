"""An Elman network learns a rhyme word by word. The gradient flows back through an ordinary Python loop."""

import numpy as np

import revdiff
from revdiff.math import cross_entropy

RHYME = "this is the cat that killed the rat that ate the malt that lay in the house that jack built"


def initial_weights(words, hidden=32, seed=0):
    random = np.random.default_rng(seed)
    return {
        "embedding": random.normal(0, 0.3, (words, hidden)),
        "recurrent": random.normal(0, 0.5 * hidden**-0.5, (hidden, hidden)),
        "bias": np.zeros(hidden),
        "output": random.normal(0, hidden**-0.5, (words, hidden)),
    }


def next_state(weights, state, token):
    return np.tanh(weights["embedding"][token] + weights["recurrent"] @ state + weights["bias"])


def loss(weights, tokens):
    """The mean surprise at each next word. Every step uses the same weights, so their gradients add up."""
    state, total = np.zeros(len(weights["bias"])), 0.0
    for step in range(len(tokens) - 1):
        state = next_state(weights, state, tokens[step])
        total += cross_entropy(weights["output"] @ state, tokens[step + 1])
    return total / (len(tokens) - 1)


def recite(weights, first, length):
    state, tokens = np.zeros(len(weights["bias"])), [first]
    while len(tokens) < length:
        state = next_state(weights, state, tokens[-1])
        tokens.append(np.argmax(weights["output"] @ state))
    return tokens


def train(steps=150, rate=0.5):
    """Gives what the trained network says after the rhyme's first word."""
    vocabulary, tokens = np.unique(RHYME.split(), return_inverse=True)
    weights = initial_weights(len(vocabulary))
    # revdiff.compile(loss, wrt="weights").value_and_grad does the same in native code.
    loss_and_gradient = revdiff.value_and_grad(loss)
    for step in range(steps):
        value, gradient = loss_and_gradient(weights, tokens)
        for name in weights:
            weights[name] -= rate * gradient[name]
        if step % 30 == 0:
            print(f"step {step:3}  perplexity {np.exp(value):.3f}")
    return " ".join(vocabulary[recite(weights, tokens[0], len(tokens))])


if __name__ == "__main__":
    print(train())
