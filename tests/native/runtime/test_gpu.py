"""What is particular to the GPU. The shared suites run on it too, as the engine `gpu`."""

import re
from types import SimpleNamespace

import numpy as np
import pytest
from scipy.linalg import lapack

import revdiff
from revdiff.api.mapping import Mapper
from revdiff.chain.op import OPS
from revdiff.native.codegen import cpu, gpu
from revdiff.native.ir.builder import Module
from revdiff.native.ir.target import GPU, Target
from revdiff.native.plan.loops import layout_of
from revdiff.native.program import array_runner
from revdiff.native.runtime.jit import assembly
from revdiff.native.runtime.processor import Processor
from revdiff.transforms.scan_writer import storeless
from tests.engines import assert_matches, needs_gpu

LOSS = "L(w, x, y): sum((y - w[0]*exp(-w[1]*x))^2)"


class Listing(Processor):
    """Generates code for a processor that need not be here, and runs nothing."""

    arrays, can_raise, can_repeat = np, False, False

    def __init__(self, target):
        super().__init__()
        self.target = target
        self.grain, self.writer = (gpu.GRAIN, gpu.GpuKernel) if target.is_gpu else (cpu.GRAIN, cpu.CpuKernel)

    def compile(self, loops):
        module = Module(self.target)
        writers = [self.writer(module, f"loop{count}", loop) for count, loop in enumerate(loops)]
        self.text = assembly(module)
        return writers

    def launcher(self, plan, steps, structure, redo):
        self.loops = [tiled.loop for tiled, _ in steps]


def listing(target, text, *inputs, wrt=None, mapped=False):
    f, processor = revdiff.compile(text, wrt=wrt), Listing(target)
    if mapped:
        Mapper(lambda: f._subject._request("value_and_grad", [0.0] * len(inputs), storeless)).runner(
            inputs, processor, True
        )
    else:
        request = f._subject._request("value_and_grad", inputs)
        array_runner(processor, list(map(layout_of, inputs)), *request.program(True), None)
    return processor


def test_ptx_is_generated_with_no_library_calls_and_no_fused_user_arithmetic():
    x = np.ones(1000)
    ptx = listing(GPU, "f(x, y): sin(x)^y + gamma(x)*erf(y)", x, 2.0, mapped=True).text
    assert ".entry loop0" in ptx
    assert ".extern" not in ptx
    plain = listing(GPU, "f(x, y): x*y - x", x, x, mapped=True).text
    assert set(re.findall(r"\b(?:fma|mul|sub)\.[\w.]*f64", plain)) == {"mul.rn.f64", "sub.rn.f64"}


def test_a_loop_under_map_is_one_kernel_whatever_its_count():
    text, x = "f(x, n): iterate(sin(s*x), s=1, k=1..n) + sum(x/k, k=1..{})".format, np.ones(1000)
    short, long = (listing(GPU, text(count), x, x, mapped=True).text for count in (10, 10**9))
    assert (long.count(".entry"), long.count("\n")) == (1, short.count("\n"))
    assert ".extern" not in long


@pytest.mark.parametrize(
    "body", ["root(u^3 + u == x, u=1)", "integral(sin(u^x), u=0..1)", "y' = -x*y; y(0) = 1; y(1)"]
)
def test_an_equation_under_map_is_one_kernel(body):
    ptx = listing(GPU, f"f(x): {body}", np.ones(1000), mapped=True).text
    assert ptx.count(".entry") == 1 and ".extern" not in ptx


def test_a_sum_over_data_reads_the_data_in_one_kernel():
    rows = 2**20
    made = listing(GPU, LOSS, np.ones(2), np.ones(rows), np.ones(rows), wrt="w")
    assert [loop.extents for loop in made.loops if np.prod(loop.extents) > rows / 10] == [(rows,)]
    assert "shfl.sync" in made.text


def test_indexed_reads_of_short_rows_run_down_their_columns():
    indices = np.arange(5000) % 70
    made = listing(
        GPU,
        "f(x, i, w): sum(w*sqrt(sum((x[i] - 2)^2, axis=1)))",
        np.ones((70, 3)),
        indices,
        np.ones(5000),
        wrt="w",
    )
    assert {loop.extents for loop in made.loops if np.prod(loop.extents) > 1000} == {(5000,)}
    assert any(read.lookup for loop in made.loops for read in loop.reads)
    assert ".extern" not in made.text


def test_a_cholesky_factor_that_a_library_left_unfinished_is_nan():
    def unchecked(a):
        return np.tril(lapack.dpotrf(a, lower=True)[0])

    arrays = SimpleNamespace(**vars(np) | {"__name__": "cupy", "linalg": SimpleNamespace(cholesky=unchecked)})
    assert OPS["cholesky"].numpy(arrays, np.array([[4.0, 2], [2, 2]])).tolist() == [[2, 0], [1, 1]]
    assert np.isnan(OPS["cholesky"].numpy(arrays, np.array([[4.0, 3], [3, 2]]))).all()


def test_a_function_of_scipys_is_refused_by_name():
    x = np.ones(1000)
    with pytest.raises(revdiff.LimitError, match="j0 is SciPy's"):
        listing(GPU, "f(x): j0(x)", x, mapped=True)
    assert ".extern" not in listing(GPU, "f(x): betaln(x, 2) + normcdf(x)", x, mapped=True).text


def test_aarch64_code_is_generated():
    arm, x = Target("aarch64-unknown-linux-gnu", "generic"), np.ones(1000)
    assert re.search(r"fmla\s+v\d+\.2d", listing(arm, "f(x, y): exp(x)*sin(y)", x, x[::-1], mapped=True).text)
    assert re.search(r"fadd\s+v\d+\.2d", listing(arm, LOSS, np.ones(2), x, x, wrt="w").text)


@needs_gpu
def test_results_stay_on_the_device():
    import cupy

    x = cupy.linspace(0, 1, 1000)
    values, slopes = revdiff.compile("f(x): x^2").map(x)
    loss, gradient = revdiff.compile(LOSS, wrt="w").value_and_grad(cupy.ones(2), x, x)
    assert {type(result) for result in (values, slopes, loss, gradient)} == {cupy.ndarray}


@needs_gpu
@pytest.mark.parametrize("library", ["torch", "jax"])
def test_other_libraries_arrays_come_in_without_a_copy(library):
    import cupy

    from revdiff.api.devices import gpu_values

    module = pytest.importorskip(library)
    if library == "torch":
        x = module.arange(200.0, device="cuda")[::2]
        address = x.data_ptr()
    else:
        x = module.numpy.arange(0.0, 200.0, 2.0)
        address = x.unsafe_buffer_pointer()
    assert gpu_values([x], ["x"])[0].data.ptr == address
    assert_matches(cupy.asnumpy(revdiff.compile("f(x): x^2").map(x)[1]), 4 * np.arange(100.0))


@needs_gpu
def test_work_goes_on_the_current_stream():
    import cupy

    f, x, out = revdiff.compile("f(x): x^2"), cupy.ones(1000), cupy.zeros((2, 1000))
    f.map(x, out=out)
    cupy.cuda.Device().synchronize()
    with cupy.cuda.Stream(non_blocking=True) as stream:
        # Only work on this stream is captured, and only captured work is done again.
        stream.begin_capture()
        f.map(x, out=out)
        graph = stream.end_capture()
        x.fill(3)
        graph.launch()
        assert_matches(out.get(), [[9] * 1000, [6] * 1000])


@needs_gpu
def test_mixing_host_and_device_is_refused():
    import cupy

    f, here, there = revdiff.compile("f(x, y): x*y"), np.ones(4), cupy.ones(4)
    f.map(there, there)
    for arguments in ((here, there), (there, here), (there, [1, 2, 3, 4])):
        with pytest.raises(revdiff.ArgumentError, match="on a GPU and"):
            f.map(*arguments)
    for argument, out in ((there, np.ones((3, 4))), (here, cupy.ones((3, 4)))):
        with pytest.raises(revdiff.ArgumentError, match="out must be"):
            f.map(argument, argument, out=out)
    with pytest.raises(revdiff.ArgumentError, match="complex"):
        f.map(there, there * 1j)


@needs_gpu
def test_a_formula_too_large_for_the_gpu_is_refused():
    import cupy

    f = revdiff.compile("f(x): " + " + ".join(f"sin({i}*x)" for i in range(20_000)))
    with pytest.raises(revdiff.LimitError, match="GPU"):
        f.map(cupy.ones(4))
