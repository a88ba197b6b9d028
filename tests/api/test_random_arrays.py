"""Seeded random array programs over random shapes, against HIPS autograd."""

import random
from math import prod
from typing import NamedTuple

import autograd
import autograd.numpy as anp
import numpy as np
import pytest
from autograd.scipy.special import logsumexp

from tests.engines import COMPILED, MODES, Masked, assert_matches

pytestmark = pytest.mark.filterwarnings("ignore:Output seems independent")
LENGTHS = [1, 2, 3, 4, 5, 8, 17, 33]
SCOPE = {"np": anp, "logsumexp": logsumexp}


class Term(NamedTuple):
    ours: str
    theirs: str


class Program:
    """Grows an expression of a wanted shape from the top, adding parameters as it needs them."""

    def __init__(self, seed, lengths=LENGTHS):
        self.random = random.Random(seed)
        self.numbers = np.random.default_rng(seed)
        self.lengths = lengths
        self.arguments = {}

    def length(self, shape=()):
        return self.random.choice(
            [n for n in self.lengths if n * prod(shape) <= 30 * max(self.lengths)] or [2]
        )

    def leaf(self, shape):
        alike = [name for name, value in self.arguments.items() if np.shape(value) == shape]
        if not alike or self.random.random() < 0.3:
            value = self.numbers.uniform(-1, 1, [2 * n for n in shape])[(slice(None, None, 2),) * len(shape)]
            layout = self.random.choice([np.ascontiguousarray] * 3 + [np.asfortranarray, lambda x: x])
            alike = [f"p{len(self.arguments)}"]
            self.arguments[alike[0]] = layout(value) if shape else float(value)
        return Term(*[self.random.choice(alike)] * 2)

    def term(self, shape, depth):
        if depth == 0:
            return self.leaf(shape)
        rules = [self.unary, self.binary, self.binary, self.reduce, self.pick, self.product]
        if shape:
            rules += [
                self.slice,
                self.slice,
                self.join,
                self.transpose,
                self.reshape,
                self.along,
                self.stencil,
                self.gather,
            ]
        ours, theirs, *shapes = self.random.choice(rules)(shape)
        parts = [self.term(part, depth - 1) for part in shapes]
        return Term(ours.format(*(p.ours for p in parts)), theirs.format(*(p.theirs for p in parts)))

    def unary(self, shape):
        name = self.random.choice(["sin", "tanh", "arctan", "abs"])
        return f"{name}({{}})", f"np.{name}({{}})", shape

    def binary(self, shape):
        other = tuple(self.random.choice([n, n, 1]) for n in shape[self.random.randint(0, len(shape)) :])
        forms = [("({} + {})",) * 2, ("({} * {})",) * 2, ("({1} - {0}**2)",) * 2]
        forms.append(("where({0} > 0.1, {0}, {1})", "np.where({0} > 0.1, {0}, {1} + 0*{0})"))
        return *self.random.choice(forms), shape, other

    def widened(self, shape):
        axis = self.random.randint(0, len(shape))
        return axis, (*shape[:axis], self.length(shape), *shape[axis:])

    def reduce(self, shape):
        name = self.random.choice(["sum", "sum", "mean", "max", "min", "prod", "logsumexp"])
        axis, wide = self.widened(shape)
        if not shape and self.random.random() < 0.5:
            axis, wide = None, self.widened(wide)[1]
        scope = "" if name == "logsumexp" else "np."
        return (
            f"{name}({{}}{f', axis={axis}' * (axis is not None)})",
            f"{scope}{name}({{}}, axis={axis})",
            wide,
        )

    def subscripted(self, axis, item, shape):
        text = f"({{}})[{':, ' * axis}{item}]"
        return text, text, shape

    def pick(self, shape):
        axis, wide = self.widened(shape)
        return self.subscripted(axis, self.random.randrange(-wide[axis], wide[axis]), wide)

    def resized(self, shape, length):
        axis = self.random.randrange(len(shape))
        return axis, shape[axis], (*shape[:axis], length(shape[axis]), *shape[axis + 1 :])

    def slice(self, shape):
        item, length = self.random.choice(
            [
                ("1:", lambda n: n + 1),
                (":-2", lambda n: n + 2),
                ("::-1", int),
                ("1::2", lambda n: 2 * n),
                ("20:-1", lambda n: n + 21),
            ]
        )
        axis, _, wide = self.resized(shape, length)
        return self.subscripted(axis, item, wide)

    def stencil(self, shape):
        axis, _, wide = self.resized(shape, lambda n: n + 2)
        left, middle, right = (f"({{0}})[{':, ' * axis}{item}]" for item in (":-2", "1:-1", "2:"))
        return *[f"({left} * {right} - 2 * {middle})"] * 2, wide

    def gather(self, shape):
        axis, count, wide = self.resized(shape, lambda n: 4)
        return self.subscripted(axis, [self.random.randrange(-4, 4) for _ in range(count)], wide)

    def join(self, shape):
        axis, length, first = self.resized(shape, lambda n: self.random.randint(1, n))
        if first == shape:
            return self.unary(shape)
        second = (*shape[:axis], length - first[axis], *shape[axis + 1 :])
        return f"concat({{}}, {{}}, axis={axis})", f"np.concatenate([{{}}, {{}}], axis={axis})", first, second

    def transpose(self, shape):
        return "transpose({})", "np.transpose({})", shape[::-1]

    def reshape(self, shape):
        source = self.random.choice([(prod(shape),), shape[::-1], (1, *shape)])
        return f"reshape({{}}, {list(shape)})", f"np.reshape({{}}, {shape})", source

    def along(self, shape):
        axis = self.random.randrange(len(shape))
        logs = f"({{0}} - logsumexp({{0}}, axis={axis}, keepdims=True))"
        forms = {"log_softmax": logs, "softmax": f"np.exp{logs}", "cumsum": f"np.cumsum({{}}, axis={axis})"}
        name = self.random.choice(list(forms))
        return f"{name}({{}}, axis={axis})", forms[name], shape

    def product(self, shape):
        inner = self.length(shape[-1:])
        if len(shape) >= 2:
            sides = (*shape[:-1], inner), (*self.random.choice([(), shape[:-2]]), inner, shape[-1])
        else:
            sides = self.random.choice([((*shape, inner), (inner,)), ((inner,), (inner, *shape))])
        return "({} @ {})", "np.matmul({}, {})", *sides


def random_program(seed, shape=(), depth=4, lengths=LENGTHS):
    program = Program(seed, lengths)
    term = program.term(shape, depth)
    names = ", ".join(program.arguments)
    oracle = eval(f"lambda arguments: (lambda {names}: {term.theirs})(*arguments)", SCOPE)
    return f"f({names}): {term.ours}", tuple(program.arguments.values()), oracle, program.numbers


def close(actual, expected, text):
    for ours, theirs in zip(actual, expected, strict=True):
        assert_matches(ours, theirs, 1e-9, 1e-11 * (1 + np.abs(theirs).max()), text)


def check_gradient(engine, seed, **options):
    text, arguments, oracle, numbers = random_program(seed, **options)
    f = engine.compile(text, wrt=[f"p{i}" for i in range(len(arguments))])
    value, partials = engine.call(f.value_and_grad, *arguments)
    close([value, *partials], [oracle(arguments), *autograd.grad(oracle)(arguments)], text)
    return f, text, arguments, oracle, tuple(numbers.normal(size=np.shape(x)) for x in arguments)


@pytest.mark.parametrize("seed", range(20))
@pytest.mark.parametrize("engine", [*COMPILED, pytest.param(Masked("masked"), id="masked")])
def test_gradient_and_products(engine, seed):
    f, text, arguments, oracle, vectors = check_gradient(engine, seed + 100 * len(engine.name))

    def slope(point):
        return sum(anp.sum(g * v) for g, v in zip(autograd.grad(oracle)(point), vectors, strict=True))

    close(engine.call(f.jvp, *arguments, vectors)[1:], [slope(arguments)], text)
    close(engine.call(f.hvp, *arguments, vectors), autograd.grad(slope)(arguments), text)


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("engine", [engine for engine in COMPILED if engine.id in ("host", "gpu")])
def test_long_axes(engine, seed):
    check_gradient(engine, seed, lengths=[3, 40, 300, 5000], depth=3)


@pytest.mark.parametrize("seed", range(30))
@pytest.mark.parametrize("engine", [engine for engine in COMPILED if engine.id in ("host", "gpu")])
def test_short_axes_beside_a_long_one(engine, seed):
    check_gradient(engine, seed, lengths=[1, 2, 3, 3, 4, 11, 2100, 2100])


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("engine", [engine for engine in COMPILED if engine.id in ("numpy", "host", "gpu")])
def test_jacobian(engine, seed):
    shape = [(3,), (2, 3), (20,)][seed % 3]
    text, arguments, oracle, _ = random_program(seed, shape, depth=2, lengths=[2, 3, 9])
    f = engine.compile(text, wrt="p0", mode=MODES[seed % 2])
    expected = autograd.jacobian(lambda first: oracle((first, *arguments[1:])))(arguments[0])
    close([engine.call(f.jacobian, *arguments)], [expected], text)
