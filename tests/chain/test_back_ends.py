"""Every back end has every operation of the table, and no table names an operation that is gone."""

from contextlib import nullcontext

import numpy as np
import pytest

import revdiff
from revdiff.calculus.derivatives import jacobian, linearize
from revdiff.calculus.scan import SCAN
from revdiff.chain.algebra import FLOATS
from revdiff.chain.masks import as_numbers, is_nonzero
from revdiff.chain.nodes import Chain, outputs_of
from revdiff.chain.op import BUILTINS, OPS, ArrayOp, Builtin, Elementwise
from revdiff.chain.ops.rare import FromScipy
from revdiff.chain.signatures import Operations
from revdiff.interpret.run import on_arrays
from revdiff.native import elementary
from revdiff.native.codegen import operations
from revdiff.native.plan import basics
from revdiff.native.plan.loops import layout_of
from revdiff.native.program import array_runner
from revdiff.native.runtime.processor import Cpu
from revdiff.tracing import kernels
from revdiff.transforms import simplify, unroll
from revdiff.transforms.batch import Item, batched
from revdiff.transforms.lower import LoweredChain, replayed
from revdiff.writers import c, text, vocabulary
from revdiff.writers.python import python_source
from revdiff.writers.routine import Routine
from tests.writers.corpus import python_function

A, V, ROWS = np.array([[0.5, 2.0], [1.5, -0.25]]), np.array([0.75, -1.25]), np.array([1.0, -2.0, 1.0])
# The arguments and settings of all but the plain elementwise operations.
SAMPLES = {
    **dict.fromkeys(("sum", "max_of", "min_of", "norm", "logsumexp", "softmax", "log_softmax"), (A, (1,))),
    **dict.fromkeys(("polygamma_n", "sinc_n", "erfcx_n"), (V, 2)),
    "voigt_n": (V, abs(V), abs(V), 1, 1),
    **dict.fromkeys(("matmul", "solve"), (A, V)),
    **dict.fromkeys(("join", "scatter"), (V, 2 * V, ((1, range(2)), (0, range(2))), (2, 2))),
    "constant": (1.5,),
    "length": (3,),
    "is_nan": (V[:1],),
    "whole": (ROWS[1:2],),
    "masked_form": (V, V, V),
    "pow_log": (V, abs(V), V, 2),
    "broadcast": (V, (3, 2)),
    "reshape": (A, (4,)),
    "transpose": (A, (1, 0)),
    "index": (A, (range(2), 1)),
    "position": (ROWS, 2),
    "take": (A, ROWS),
    "put": (ROWS, ROWS, (2,)),
    "masked_matmul": (A, A, np.eye(2), np.ones((2, 2))),
    "cross_entropy": (A, ROWS[:2]),
    **dict.fromkeys(("cumsum", "cumprod"), (A, 1)),
    **dict.fromkeys(("log_abs_det", "det_sign"), (A,)),
    "cholesky": (np.array([[2.0, 9.0], [0.5, 3.0]]),),
    "solve_triangular": (A, V, False),
    "recurrence": (A, A.T, 0),
}
MASK_ARGUMENTS = {"select": 1, "mask_not": 1, "mask_and": 2, "mask_or": 2}


def sample(op):
    """A chain that uses the operation once, and its inputs."""
    if op.name in SAMPLES:
        operands = SAMPLES[op.name]
    else:
        assert isinstance(op, Elementwise) and not op.settings, f"add {op.name} to SAMPLES"
        operands = [np.linspace(*ends, 9)[[i + 2, 7]] for i, ends in enumerate(op.domain)]
    count, m = len(operands) - len(op.settings), Chain()
    args = [m.add_parameter(x.shape, f"x{i}") for i, x in enumerate(operands[:count])]
    args = [is_nonzero(m, x) if i < MASK_ARGUMENTS.get(op.name, 0) else x for i, x in enumerate(args)]
    result = m[op](*args, *operands[count:])
    return m.finish([as_numbers(m, result, result.shape) if op.gives_mask else result]), operands[:count]


def on_floats(chain, inputs):
    return outputs_of(unroll.unrolled(chain), FLOATS, [float(x) for array in inputs for x in array.flat])


def natively(chain, inputs):
    return array_runner(Cpu(), list(map(layout_of, inputs)), chain, 0, lambda *_: np.nan)(*inputs)


def in_python(chain, inputs):
    return python_function(python_source(Routine("f", "", chain, [], False)), "f")(*inputs)[0]


def in_c(chain, inputs):
    """Only written: `tests/writers` compiles C."""
    is_scipys = any(isinstance(node.op, FromScipy) for node in replayed(chain, LoweredChain()).nodes)
    with pytest.raises(revdiff.FormulaError, match="C has no") if is_scipys else nullcontext():
        assert c.c_source(Routine("f", "", chain, [], False)).endswith("}")
    return on_floats(chain, inputs)


def as_formula(chain, inputs):
    listing = text.Text().listing(replayed(chain, vocabulary.SayableChain()))
    lines = [f"{local.name} = {local.text}" for local in listing.locals] + listing.results
    header = ", ".join(f"x{i}={x.tolist()}" for i, x in enumerate(inputs))
    return revdiff.evaluate(f"f({header}): {'; '.join(lines)}", wrt=[]).value


BACK_ENDS = [on_floats, natively, in_python, in_c, as_formula]


def check(op, back_end):
    chain, inputs = sample(op)
    with on_arrays() as m:
        (expected,) = outputs_of(chain, m, inputs)
    np.testing.assert_allclose(np.ravel(back_end(chain, inputs)), np.ravel(expected), 1e-12, 1e-15)


@pytest.mark.parametrize("back_end", BACK_ENDS)
@pytest.mark.parametrize("name", sorted(OPS.keys() - {"parameter", "result", SCAN.name}))
def test_a_back_end_has_the_operation(name, back_end):
    check(OPS[name], back_end)


@pytest.mark.parametrize("name", [name for name in SAMPLES if isinstance(OPS[name], ArrayOp)])
@pytest.mark.parametrize("mode", ["reverse", "forward"])
def test_an_array_operation_has_the_slopes_of_its_values(name, mode):
    chain, inputs = sample(OPS[name])
    for position in filter(OPS[name].has_slope, range(len(inputs))):
        x = inputs[position]
        step = 1e-6 * np.cos(np.arange(x.size)).reshape(x.shape)
        with on_arrays() as m:
            ((partial,),) = jacobian(linearize(chain, m, inputs, [position], masked=True), mode)
            above, below = (
                outputs_of(chain, m, [*inputs[:position], moved, *inputs[position + 1 :]])[0]
                for moved in (x + step, x - step)
            )
        np.testing.assert_allclose(np.tensordot(partial, step, x.ndim), (above - below) / 2, 1e-6, 1e-14)


@pytest.mark.parametrize("name", sorted(OPS.keys() - {"parameter", "result", SCAN.name}))
def test_an_operation_has_a_rule_for_batches(name):
    chain, inputs = sample(OPS[name])
    samples = [inputs, [x[::-1] for x in inputs]]
    with on_arrays() as m:
        (found,) = batched(chain, m, 2, [Item(np.stack(pair), True) for pair in zip(*samples, strict=True)])
        np.testing.assert_allclose(found, [outputs_of(chain, m, one)[0] for one in samples], 1e-13, 1e-15)


@pytest.mark.parametrize("back_end", BACK_ENDS)
def test_a_planted_operation_that_only_numpy_has_fails(monkeypatch, back_end):
    planted = Elementwise("planted", [None], numpy=lambda np, x: np.i0(x))
    monkeypatch.setitem(OPS, "planted", planted)
    with pytest.raises((AssertionError, KeyError, AttributeError, SyntaxError, revdiff.Error)):
        check(planted, back_end)


def test_a_composed_array_operation_takes_one_entry(monkeypatch):
    def rms(m, x):
        return m.sqrt(BUILTINS["mean"].build(m, x * x))

    monkeypatch.setitem(BUILTINS, "rms", Builtin("rms(x)", "the root mean square", rms))
    expected = V / (2 * np.sqrt(np.mean(V**2)))
    np.testing.assert_allclose(revdiff.evaluate("f(x=[0.75, -1.25]): rms(x)").grad["x"], expected)
    np.testing.assert_allclose(revdiff.compile("f(x): rms(x)").grad(V), expected)
    np.testing.assert_allclose(revdiff.grad(revdiff.math.rms)(V), expected)


@pytest.mark.parametrize(
    "table",
    [
        [name for name in vars(Operations) if name[0] != "_"],
        elementary.FUNCTIONS,
        operations._ON_NUMBERS | operations._ON_MASKS,
        basics._REWRITES,
        kernels._KERNELS,
        simplify._REWRITES,
        unroll._ON_CELLS,
        c._FUNCTIONS | c._OPERATORS,
        vocabulary._REWRITES,
    ],
)
def test_a_table_names_only_operations(table):
    assert set(table) <= OPS.keys()
