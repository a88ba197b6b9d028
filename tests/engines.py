"""Every way to run a formula, behind one interface, so that one suite tests them all."""

from functools import cache
from math import prod
from unittest import mock

import numpy as np
import pytest

import revdiff
from revdiff.api.compiled import CompiledFunction
from revdiff.api.requests import Request
from revdiff.native.runtime.processor import Cpu
from revdiff.workspace import Workspace
from tests import accuracy

TARGETS = accuracy.runnable_targets()


@cache
def has_gpu():
    try:
        import cupy

        return cupy.cuda.runtime.getDeviceCount() > 0
    except (ImportError, RuntimeError):
        return False


needs_gpu = pytest.mark.skipif(not has_gpu(), reason="needs CuPy and an NVIDIA GPU")


class Engine:
    """A compiled function on one kind of processor, with NumPy arrays going in and coming out."""

    def __init__(self, name):
        self.name = name

    def compile(self, text, **options):
        function = revdiff.compile(text, **options)
        if self.name == "numpy":
            return CompiledFunction(function.model, native=False, **options)
        if self.name in TARGETS:
            function._subject.processors._processors[None] = Cpu(TARGETS[self.name])
        return function

    def place(self, value):
        if self.name != "gpu":
            return value
        import cupy

        return tuple(map(self.place, value)) if isinstance(value, tuple) else cupy.asarray(value)

    def fetch(self, result):
        if isinstance(result, tuple):
            return tuple(map(self.fetch, result))
        return result.get()[()] if self.name == "gpu" else result

    def call(self, method, *arguments):
        return self.fetch(method(*map(self.place, arguments)))

    def at_point(self, text, wrt=None, mode=None, hessian=False):
        """The value, a list of partials, and perhaps the Hessian, at the point in the header."""
        formula = Workspace().read_all(text)
        function = self.compile(text, wrt=[wrt] if wrt else formula.parameters, mode=mode)
        value, partials = self.call(function.value_and_grad, *formula.inputs())
        if not hessian:
            return value, partials, None
        sizes = [prod(np.shape(formula.point[name])) for name in function.wrt]
        blocks = self.call(function.hessian, *formula.inputs())
        rows = zip(blocks, sizes, strict=True)
        return value, partials, np.block([[np.reshape(b, (n, -1)) for b in row] for row, n in rows])


class Masked(Engine):
    """The host, with masks from the start: the code that otherwise runs only after a NaN, and on a GPU."""

    def call(self, method, *arguments):
        with mock.patch.object(Request, "program", _masked_program):
            return method(*arguments)


def _masked_program(request, masked, chain=Request.program):
    return chain(request, True)


class GpuPlans(Masked):
    """The plans that a GPU gets, run on the host."""

    def compile(self, text, **options):
        function, processor = revdiff.compile(text, **options), Cpu()
        processor.can_raise = processor.can_repeat = False
        function._subject.processors._processors[None] = processor
        return function


class Mapped(Engine):
    """`map`, at enough copies of the point to fill some vectors and leave a few over."""

    def at_point(self, text, wrt=None, mode=None, hessian=False):
        formula = Workspace().read_all(text)
        function = self.compile(text, wrt=[wrt] if wrt else formula.parameters, mode=mode)
        values, partials = self.call(function.map, *(np.full(37, x) for x in formula.inputs()))
        for row in (values, *partials):
            np.testing.assert_array_equal(row, np.broadcast_to(row[0], row.shape))
        return values[0], [row[0] for row in partials], None


class Interpreter:
    name = "interpreter"

    def at_point(self, text, wrt=None, mode=None, hessian=False):
        result = revdiff.evaluate(text, wrt=wrt, mode=mode, hessian=hessian)
        return result.value, list(result.grad.values()), result.hessian


def _each(kind, names, suffix=""):
    return [pytest.param(kind(name), id=name + suffix, marks=[needs_gpu] * (name == "gpu")) for name in names]


COMPILED = _each(Engine, ["numpy", *TARGETS, "gpu"])
NATIVE = COMPILED[1:]
CALLED = [pytest.param(Interpreter(), id="interpreter"), *COMPILED]
ALL = [*CALLED, *_each(Mapped, ["numpy", *TARGETS, "gpu"], "-map")]
# One of each design, for the tests that would take too long on all.
MAIN = [CALLED[0], *_each(Engine, ["host", "gpu"]), *_each(Mapped, ["host", "gpu"], "-map")]
MODES = ["reverse", "forward"]


def assert_matches(actual, expected, tolerance=1e-12, floor=0.0, label=""):
    """An expected None stands for NaN or an infinity."""
    expected = np.array(expected, dtype=float)
    assert np.shape(actual) == expected.shape, label
    is_defined = ~np.isnan(expected)
    np.testing.assert_array_equal(np.isfinite(actual), is_defined, err_msg=label)
    np.testing.assert_allclose(
        np.asarray(actual)[is_defined], expected[is_defined], tolerance, floor, err_msg=label
    )
