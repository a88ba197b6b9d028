"""Every elementwise operation in the table, against mpmath to third order in every argument."""

from itertools import combinations_with_replacement

import mpmath as mp
import numpy as np
import pytest

from revdiff.api.compiled import CompiledFunction, Model
from revdiff.calculus.derivatives import gradient_chain
from revdiff.chain.algebra import FLOATS
from revdiff.chain.nodes import Chain, outputs_of
from revdiff.chain.op import BUILTINS, OPS, Elementwise
from revdiff.chain.ops.rare import NotOffered
from revdiff.interpret.run import on_arrays
from tests import oracles

# Operations that are no function of the language. Each takes its settings last.
MEANINGS = oracles.FUNCTIONS | {
    "root": lambda x: x,
    "reduced_scalar": lambda x: x,
    "if_whole": lambda x, end: x,
    "neg": lambda x: -x,
    "add": lambda x, y: x + y,
    "sub": lambda x, y: x - y,
    "mul": lambda x, y: x * y,
    "div": lambda x, y: x / y,
    "maximum": max,
    "minimum": min,
    "pow_log": lambda scale, x, power, logs: scale * x**power * mp.log(x) ** logs,
    "direction": lambda x, y: x / mp.hypot(x, y),
    "one_minus_square": lambda x: 1 - x * x,
    "log_base": mp.log,
    "sigmoid_slope": lambda x: mp.sech(x / 2) ** 2 / 4,
    "lorentzian": lambda x: 1 / (1 + x * x),
    "sech_squared": lambda x: mp.sech(x) ** 2,
    "polygamma_n": lambda x, n: mp.psi(n, x),
    "erfcx_n": lambda x, n: mp.diff(oracles.FUNCTIONS["erfcx"], x, n),
    "digamma_gap": lambda a, b: mp.digamma(a + b) - mp.digamma(a),
    "sinc_n": lambda x, n: mp.diff(oracles.FUNCTIONS["sinc"], x, n),
}
# The selections have no neighbourhood of their condition to take differences in; the cases cover them.
# `voigt_n` is the derivatives of `voigt`.
SMOOTH = [
    op
    for op in OPS.values()
    if isinstance(op, Elementwise)
    and any(op.partials)
    and op.name not in ("select", "where", "masked_form", "voigt_n")
]
SPECIAL_POINTS = [
    *(
        (name, (x,))
        for name in ("sin", "cos", "tan", "asin", "atan", "sinh", "tanh", "asinh", "atanh")
        for x in (0, 1e-9)
    ),
    *(
        (name, (x,))
        for name in ("expm1", "log1p", "erf", "sigmoid", "softplus", "sinc", "sec")
        for x in (0, -1e-9)
    ),
    *((name, (x,)) for name in ("tanh", "sigmoid", "softplus", "atan", "asinh", "expm1") for x in (-30, 30)),
    *((name, (x,)) for name in ("gamma", "lgamma", "digamma", "sinc") for x in (1, 2, -2.5, 25.25)),
    *((name, (1 - 2**-20,)) for name in ("asin", "acos", "atanh", "ln")),
    ("acosh", (1 + 2**-20,)),
    ("erfc", (8,)),
    ("cbrt", (-8,)),
    *(("pow", point) for point in ((2, 0), (2, 1), (2, 2), (1, 0), (1, 3), (3, -1))),
    *((name, point) for name in ("hypot", "atan2") for point in ((0, 2), (2, 0), (1e-8, 1))),
    ("xlogy", (0, 2)),
    ("xlogy", (2, 1)),
    ("logaddexp", (1, 1)),
    ("logaddexp", (-30, 5)),
    ("mul", (0, 0)),
    ("div", (0, 2)),
    *((name, (x,)) for name in ("erfcx", "log_ndtr", "normcdf", "sech", "coth") for x in (-12, 2.9, 3.1, 25)),
    *(("erfcx", (1e4,)), ("rgamma", (0,)), ("rgamma", (-2,)), ("xlog1py", (0, 2)), ("j1", (0,))),
    *(("lambertw", (x,)) for x in (-0.3678, -0.36, -0.25, 0, 1e-9, 1e3, 1e30)),
    *(("voigt", point) for point in ((0, 1, 1), (11, 1, 0.5), (1e4, 1, 1), (1, 1e-3, 2))),
    *(("besselj", (0, 0)), ("besselj", (3, 40)), ("besselk", (2.5, 30)), ("betaln", (400, 0.5))),
]


def offered(op):
    return [position for position, rule in enumerate(op.partials) if not isinstance(rule, NotOffered)]


def derivatives(op, modes):
    """A chain for every partial up to third order, and the arguments that each output is a partial in."""
    chain, count = Chain(), len(op.partials)
    chain.finish([chain[op](*(chain.add_parameter() for _ in range(count)), *[2] * len(op.settings))])
    labels = [()]
    for mode in modes:
        chain = gradient_chain(chain, offered(op), mode=mode)
        labels += [(*label, axis) for label in labels for axis in offered(op)]
    return chain, labels


def on_floats(chain, point):
    return outputs_of(chain, FLOATS, [float(x) for x in point])


def on_numpy(chain, point):
    with on_arrays() as m:
        return [np.ravel(x)[0] for x in outputs_of(chain, m, [np.array([x], dtype=float) for x in point])]


def natively(chain, point):
    from revdiff.chain.ops.layout import stack

    def stacked(shapes):
        new = Chain()
        return new.finish([stack(new, outputs_of(chain, new, [new.add_parameter() for _ in shapes]))])

    return CompiledFunction(Model("f", [f"x{i}" for i in range(len(point))], {}, stacked))(*point)


def check(op, point, runs=(on_floats, on_numpy)):
    def meaning(*arguments):
        return MEANINGS[op.name](*arguments, *[2] * len(op.settings))

    expected = {
        label: oracles.derivative(meaning, point, *label)
        for order in range(4)
        for label in combinations_with_replacement(offered(op), order)
    }
    for modes in (["reverse"] * 3, ["forward", "reverse", "forward"]):
        chain, labels = derivatives(op, modes)
        wanted = [expected[tuple(sorted(label))] for label in labels]
        for run in runs:
            # A partial that is exactly 0 comes from the oracle as noise, and may from a rule as rounding.
            floors = [1e-15 if abs(x) < 1e-30 else 0 for x in wanted]
            errors = np.abs(np.subtract(run(chain, point), wanted))
            assert (errors <= 1e-10 * np.abs(wanted) + floors).all(), (
                op,
                point,
                run.__name__,
                errors,
                wanted,
            )
        runs = runs[:1]


def ordinary_points(op):
    generator = np.random.default_rng(7)
    return [[generator.uniform(low, high) for low, high in op.domain] for _ in range(3)]


@pytest.mark.parametrize("op", SMOOTH, ids=lambda op: op.name)
def test_at_ordinary_points(op):
    first, *others = ordinary_points(op)
    check(op, first, (on_floats, on_numpy, natively))
    for point in others:
        check(op, point)


@pytest.mark.parametrize(("name", "point"), SPECIAL_POINTS, ids=str)
def test_at_special_points(name, point):
    check(OPS[name], point)


@pytest.mark.parametrize(
    ("name", "rule", "point"),
    [
        ("cos", lambda m, x, out: m.sin(x), (1,)),
        ("tanh", lambda m, x, out: 1.0 - out * out, (30,)),
        # Right in value everywhere, but a patched point has lost its second derivative.
        ("sinc", lambda m, x, out: m.select(m.is_equal(x, 0.0), 0.0, m.sinc_n(x, 1)), (0,)),
    ],
)
def test_a_planted_wrong_rule_is_caught(monkeypatch, name, rule, point):
    monkeypatch.setattr(OPS[name], "partials", (rule,))
    with pytest.raises(AssertionError):
        check(OPS[name], point)


SPECIAL_VALUES = [
    0.0,
    -0.0,
    1.0,
    -1.0,
    0.5,
    -2.0,
    3.0,
    -2.5,
    800.0,
    -800.0,
    1e308,
    5e-324,
    np.inf,
    -np.inf,
    np.nan,
]


@pytest.mark.parametrize(
    "op",
    [
        op
        for op in OPS.values()
        if isinstance(op, Elementwise) and isinstance(op.numpy, str) and op.name in MEANINGS
    ],
    ids=repr,
)
def test_floats_follow_numpy_and_scipy_at_special_values(op):
    from scipy import special

    module, _, name = op.numpy.rpartition(".")
    grid = [axis.ravel() for axis in np.meshgrid(*[SPECIAL_VALUES] * len(op.partials))]
    with np.errstate(all="ignore"):
        expected = getattr(special if module else np, name)(*grid)
    actual = [FLOATS[op](*map(float, point)) for point in zip(*grid, strict=True)]
    if op.name == "lgamma":  # SciPy overflows at the smallest subnormal, and gives -inf at -inf.
        keep = (grid[0] != 5e-324) & (grid[0] != -np.inf)
        actual, expected = np.array(actual)[keep], expected[keep]
    np.testing.assert_allclose(actual, expected, 1e-14, 1e-320)


@pytest.mark.parametrize("point", [(8.4, 1, 0.01), (8.6, 1, 0.01), (6, 1, 5.9), (0.1, 1, 8.4), (9, 1, 1e-9)])
def test_voigt_where_its_two_forms_meet(point):
    chain, labels = derivatives(OPS["voigt"], ["reverse"] * 2)
    for label, found in zip(labels, on_floats(chain, point), strict=True):
        expected = oracles.derivative(MEANINGS["voigt"], point, *label)
        assert found == pytest.approx(expected, [1e-13, 1e-10, 1e-8][len(label)], 0)


def test_every_function_of_the_language_is_there():
    names = """sin cos tan sec csc cot asin acos atan atan2 sinh cosh tanh asinh acosh atanh arcsin arccos
        arctan arctan2 arcsinh arccosh arctanh exp expm1 ln log log2 log10 log1p sqrt cbrt pow hypot abs sign
        floor ceil round mod clip where if sigmoid softplus relu logaddexp xlogy sinc erf erfc gamma lgamma
        digamma max min sum mean prod logsumexp softmax log_softmax norm dot outer transpose reshape concat
        cumsum len solve cross_entropy"""
    assert set(names.split()) <= BUILTINS.keys()
