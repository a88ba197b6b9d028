"""Formulas that between them reach every operation, and the ways to run what the writers make of them."""

import contextlib
import ctypes
import io
import json
import shutil
import subprocess

import numpy as np
import pytest

import revdiff
from revdiff.chain.nodes import outputs_of
from revdiff.chain.op import BUILTINS, Elementwise
from revdiff.chain.ops.rare import FromScipy, NotOffered
from revdiff.cli.main import main
from revdiff.interpret.run import interpreter
from revdiff.workspace import Workspace
from tests.reference import cases

_V, _M = "x=[0.5, 1.5, -2, 3]", "A=[[2, 1, 0.5], [-1, 3, 0.25]]"
_S = "S=[[1, 2], [3, 5]], b=[0.5, -1]"
_T = "T=[[[1, 2], [3, 4]], [[0.5, -1], [2, 7]]]"
ARRAYS = [
    f"f({_V}): sum(100*(x[1:] - x[:-1]^2)^2 + (1 - x[:-1])^2)",
    f"f({_V}): prod(x) + x[0]*x[-1] + mean(x^2)",
    f"f({_V}): logsumexp(x[::2]) + sum(x[::-1]*cumsum(x)^2) + max(x)*min(x) + norm(x[3:0:-2])",
    f"f({_V}): norm(x[[0, 0, 2]]) + sum(x[[[0, 1], [1, -1]]]^2)",
    f"f({_V}, k=-2): cross_entropy(x, k) + x[k]^2",
    f"f({_V}, k=[1, 1, 0]): sum(sin(x[k]))",
    f"f({_V}): softmax(x)",
    f"f({_V}): sum(log_softmax(x)^2) + sum(x[2:2]) + len(x)*x[1]",
    f"f({_V}, a=2): a*sin(x)",
    f"f({_V}, a=2): sum(concat(a, x, [a, a^2])^3) + sum(x + a)",
    f"f({_V}): sum(where(x > 0, sqrt(x), x^2)) + sum(relu(x)*x)",
    f"f({_V}): sum(outer(x, x[:2])^2) + dot(x, x)",
    f"f({_V}): sum(reshape(x, 2, 2) @ transpose(reshape(x, 2, 2))^2)",
    f"f({_M}, w=[1, 2, 3]): r = A @ w - 1; sum(r^2)",
    f"f({_M}, w=[1, 2, 3], u=[0.5, 2]): u @ A @ w + sum(tanh(A*w))",
    f"f({_M}, w=[1, 2, 3]): A @ w",
    f"f({_M}): sum(sum(A, axis=0)^2) + sum(max(A, axis=1)^2) + sum(A/sum(A, axis=1, keepdims=1)*A)",
    f"f({_M}): sum(A[:, 1]^2) + sum(A[0, 1:]^2) + A[1, 2]^3 + sum(A[:, :2]^3) + norm(A[:, ::2])",
    f"f({_M}): sum(cumsum(A, axis=1)^2) + sum(softmax(A, axis=0)^2) + sum(concat(A, A^2, axis=1)^2)",
    f"f({_M}, k=[2, 0]): mean(cross_entropy(A, k)) + sum(A[[0, 1], k]^2)",
    f"f({_M}): norm(A, axis=1)",
    f"f({_M}, a=3): transpose(A)*a^2",
    f"f({_S}): sum(solve(S, b)^2) + sum(solve(S, S^2))",
    f"f({_S}): solve(S, b)",
    f"f({_S}, {_T}): sum((T @ S @ b)^2) + sum(transpose(T, 1, 0, 2)[1]^2) + sum(sum(T, axis=(0, 2))^2)",
    "f(A=[[0, 1], [2, 3]], w=[1, 2]): sum((sqrt(A) @ w)[1:])",
    f"f({_M}): sum(A[0:0]) + sum(A[1]^2)",
    "f(u=[2], A=[[3]]): sum(A @ u) + u @ u + u @ A @ u",
    "g(r=2, t=pi/6): [[r*cos(t), 1], [r*sin(t), r]]",
]
SCALARS = [
    "f(x=2, y=3): -x^2 - -y + (-x)^3 + 2^-x + x^y^0.5 + (x^y)^1.5 - (x - y)/(x*y)/(x/y)",
    "f(x=0.3, y=2): (x < y < 3)*x + where(not x > 1 or y == 2, x*y, y) + where(x - 1, x^2, 0)",
    "f(x=0.5): where(x < 0, -x, where(x < 1, x^2, 2*x - 1))",
    "f(x=1, y=1, z=0.5): max(x, y, z)*min(x, z) + clip(x*z, 0, 1) + log(y + 2, x + 3)",
    "f(x=-2.5, y=0.7): mod(x, y) + round(x)*y + sign(x)*floor(y)*x + ceil(x)",
    "f(x=1.0001): lgamma(x)",
    "f(x=-1.5): gamma(x) + digamma(x)",
    "f(x=0): sinc(x)",
    "f(x=0, y=0): hypot(x, y) + xlogy(x, y + 1)",
    "f(x=2, pi=3, e=4, cos=5, t1=6): erf(x)*pi + e^x + sin(x)*cos + π*t1",
    "f(x=2): sqrt(2)*x + ln(3)*e^x + x/9.81 + 1e-20*x^0.1 + x^pi + sqrt(x^2)",
    "f(θ=1, λ=2, 中=3, lambda=4, lambda_=5, grad=6, y1=7, np=8): θ*λ*中*lambda*lambda_*grad*y1*np",
]


def _call(function):
    point = {f"x{i}": 0.37 * low + 0.63 * high for i, (low, high) in enumerate(function.op.domain)}
    args = [
        "2" if isinstance(rule, NotOffered) else name
        for name, rule in zip(point, function.op.partials, strict=True)
    ]
    header = ", ".join(f"{name}={value}" for name, value in point.items() if name in args)
    return f"f({header}): {function.name}({', '.join(args)})"


FUNCTIONS = sorted({_call(one) for one in BUILTINS.values() if isinstance(one.op, Elementwise)})
BEYOND_C = {_call(one) for one in BUILTINS.values() if isinstance(one.op, FromScipy)}
ANSWERED = [case for case in cases() if "error" not in case]
LOOPS = [
    "f(r=0.004, pay=900): iterate(b*(1 + r) - pay, b=200000, month=1..360)",
    "f(x=0.5, n=8): sum(x^k/factorial(k), k=0..n)",
    "f(u=1.1): iterate([b, a + u*b], a=0, b=1, k=1..10)",
    "f(a=0.3, d=[1, 4, 2]): scan(s + a*(d[k] - s), s=0, k=0..len(d)-1)",
    "f(x=2.5): iterate(where(k > 1, x*k*s, s), s=sqrt(x - 2), k=1..3)",
    "f(k=0.5, s=2, loop=3): sum(prod(k + s*loop/(j + 1), j=0..i), i=0..2) + prod(s, k=1..0)",
    "f(w=[0.1, 0.5, -0.3, 0.2, 0.9]): sum(iterate(sin(s*w + w[k]), s=w, k=0..3))",
]
EXAMPLES = [{"formula": text} for text in ARRAYS + SCALARS + FUNCTIONS + LOOPS] + ANSWERED
each_example = pytest.mark.parametrize("case", EXAMPLES, ids=lambda case: case["formula"][:70])
needs_gcc = pytest.mark.skipif(not shutil.which("gcc"), reason="needs gcc")


def output(*arguments):
    with contextlib.redirect_stdout(io.StringIO()) as captured:
        assert main(arguments) == 0
    return captured.getvalue()


def run_on(case, command, *options):
    return output(command, case["formula"], *options, *["--wrt", case.get("wrt")] * ("wrt" in case))


def expected(case, hessian=False):
    """revdiff's own numbers, from the interpreter, at the point."""
    return revdiff.evaluate(case["formula"], wrt=case.get("wrt"), hessian=hessian)


def assert_same(found, wanted):
    found, wanted = np.asarray(found), np.asarray(wanted)
    assert found.shape == wanted.shape
    finite = np.isfinite(wanted)
    assert (np.isfinite(found) == finite).all()
    scale = np.abs(wanted[finite]).max(initial=0)
    np.testing.assert_allclose(found[finite], wanted[finite], rtol=1e-12, atol=1e-13 * scale)


def read_back(body, point):
    """The value of a derived formula, which may be NaN."""
    formula = Workspace().read_all(f"g({', '.join(point)}): {body}")
    chain = formula.chain(list(point.values()))
    with interpreter(chain) as m:
        return outputs_of(chain, m, list(point.values()))[0]


def derived(case, *options):
    return json.loads(run_on(case, "derive", "--format", "json", *options))["grad"]


def python_function(source, name="f"):
    namespace = {}
    exec(compile(source, "exported.py", "exec"), namespace)
    return namespace[name]


def c_library(sources, folder, *flags):
    """One library of them all, with each one's `f` numbered by the preprocessor."""
    names = ("f", "g")
    text = "".join(
        "".join(f"#undef {name}\n#define {name} {name.replace('g', 'f')}_{i}\n" for name in names) + source
        for i, source in enumerate(sources)
    )
    (folder / "all.c").write_text(text, encoding="utf-8")
    strict = ["-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror", "-ffp-contract=off", *flags]
    command = ["gcc", *strict, "-shared", "-fPIC", "all.c", "-o", "all.so", "-lm"]
    built = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert built.returncode == 0, built.stderr[:3000]
    return ctypes.CDLL(str(folder / "all.so"))


def call_c(function, result, hessian=False):
    """Calls it at the result's point, and gives the value, the Jacobian and the Hessian."""
    shape, count = np.shape(result.value), sum(np.size(result.point[name]) for name in result.grad)
    value, grad, hess = (np.full(shape + (count,) * order, 12345.0) for order in range(3))
    inputs = [np.ascontiguousarray(x) if np.ndim(x) else x for x in result.point.values()]
    arguments = [*inputs, *[value] * bool(shape), grad, *[hess] * hessian]
    function.restype = ctypes.c_double
    returned = function(
        *(ctypes.c_void_p(x.ctypes.data) if np.ndim(x) else ctypes.c_double(x) for x in arguments)
    )
    return value if shape else returned, grad, hess
