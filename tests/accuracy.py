"""Sample points and exact values for measuring the language's functions, in units in the last place (ULP).

points = accuracy.sample("sin", 1000)
assert points.ulp_errors(my_sin(*points.arguments)).max() <= points.bound
"""

from __future__ import annotations

import ctypes
import itertools
import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cache, partial
from typing import Any, TypeAlias

import mpmath as mp
import numpy as np
from numpy.typing import NDArray
from scipy import special

import revdiff.chain.ops  # noqa: F401 (fills the table of operations)
from revdiff.chain.algebra import Algebra
from revdiff.chain.op import OPS, Op
from revdiff.native.elementary import FUNCTIONS, constant_power
from revdiff.native.ir.builder import Module
from revdiff.native.ir.registers import INT, POINTER, VOID, Register, Type, select
from revdiff.native.ir.target import Target, host
from revdiff.native.runtime.jit import MachineCode

Array: TypeAlias = NDArray[np.float64]
Source: TypeAlias = Callable[[np.random.Generator, int], Any]  # Draws one array for each argument.

LARGEST, SMALLEST_NORMAL, SMALLEST = float(np.finfo(float).max), 2.0**-1022, 5e-324
_SPECIAL_SIZES = (
    0,
    SMALLEST,
    SMALLEST_NORMAL,
    1e-200,
    0.5,
    1,
    1.5,
    2,
    3,
    2.0**53 - 1,
    1e200,
    LARGEST,
    math.inf,
)
SPECIAL_VALUES = (math.nan, *(sign * size for size in _SPECIAL_SIZES for sign in (1.0, -1.0)))


def uniform(low: float, high: float) -> Source:
    return lambda random, count: random.uniform(low, high, count)


def sizes(low: float = SMALLEST, high: float = LARGEST) -> Source:
    """Positive doubles, each as likely as any other, and so spread evenly over the exponents."""
    first, last = np.array([low, high], float).view(np.int64)
    return lambda random, count: random.integers(first, last, count).view(float)


def signed(source: Source) -> Source:
    return lambda random, count: source(random, count) * random.choice([-1.0, 1.0], count)


def near(*centres: float) -> Source:
    """From a few ULP to 10% away from one of the centres."""
    offsets = signed(sizes(1e-16, 0.1))
    return lambda random, count: random.choice(centres, count) * (1 + offsets(random, count))


def whole(low: int, high: int, step: float = 1.0) -> Source:
    return lambda random, count: random.integers(low, high, count) * step


def both(first: Source, second: Source | None = None) -> Source:
    return lambda random, count: (first(random, count), (second or first)(random, count))


def related(first: Source, second: Source, combine: Callable[[Array, Array], Array]) -> Source:
    """Pairs x, combine(x, other)."""

    def draw(random: np.random.Generator, count: int) -> tuple[Array, Array]:
        x = first(random, count)
        return x, combine(x, second(random, count))

    return draw


@cache
def _hardest_angles() -> list[float]:
    """For each exponent, a double as close to a multiple of π/2 as continued fractions can find."""
    with mp.workprec(1300):
        half_pi = Fraction(int(mp.ldexp(mp.pi, 1250)), 2**1251)
    exponents = [*range(-52, 0), *range(0, 971, 8), 797]
    steps = [Fraction(2) ** exponent for exponent in exponents]
    return [float((step / half_pi % 1).limit_denominator(2**53).denominator * step) for step in steps]


def _hard_angles(random: np.random.Generator, count: int) -> Array:
    return np.resize(random.permutation(_hardest_angles()), count)


ANY = signed(sizes())
MODERATE = signed(sizes(1e-3, 1e3))
_ANGLES = (
    ANY,
    uniform(-7, 7),
    signed(sizes(1, 1e9)),
    signed(_hard_angles),
    whole(-(2**24), 2**24, math.pi / 2),
)
_EXPONENTS = (ANY, uniform(-1.1, 1.1), uniform(-40, 40), uniform(-750, 712), near(709.78, -708.4, -745.1))
_LOGARITHMS = (sizes(), sizes(SMALLEST, SMALLEST_NORMAL), uniform(0.3, 3), sizes(1e-3, 1e3), near(1, 2**0.5))
_UNIT = (signed(sizes(SMALLEST, 1)), uniform(-1, 1), signed(near(0.5, 1)), signed(sizes(1e-3, 1)))
_HYPERBOLIC = (ANY, uniform(-1.1, 1.1), MODERATE, uniform(-25, 25), signed(near(710.4)))
_WHOLE_PARTS = (ANY, whole(-20, 20, 0.5), near(0.5, -0.5, 1, -1, 2.0**52, -(2.0**52)), signed(sizes(1, 1e17)))
_PLANE = (both(ANY), both(MODERATE), both(uniform(-2, 2)), related(ANY, MODERATE, np.multiply))
_ERF = (ANY, uniform(-1, 1), uniform(0.4, 2), uniform(-6, 6), uniform(5, 28))
_GAMMA = (ANY, uniform(0, 3), uniform(0, 30), uniform(-30, 0), uniform(-185, 175), near(1, 2, -1, -7, -40))
_DIGAMMA = (ANY, uniform(0, 3), uniform(0, 30), uniform(-30, 0), MODERATE, near(1.4616321449683622, -1, -2.5))
_SINC = (ANY, uniform(-1, 1), uniform(-5, 5), MODERATE, signed(sizes(1, 1e17)), near(1, 2, -7))
_LOG_SUMS = (
    *_PLANE,
    both(signed(sizes(1e-30, 1)), uniform(-70, 0)),
    related(uniform(-0.7, 0), near(1), lambda x, total: np.log(total - np.exp(x))),
)
_POWERS = (
    both(sizes(), uniform(-1.1, 1.1)),
    both(uniform(0, 10), uniform(-10, 10)),
    both(MODERATE, whole(-100, 100)),
    *(
        related(base, uniform(-750, 712), lambda x, logarithm: logarithm / np.log(x))
        for base in (sizes(), uniform(0.6, 1.5), near(1))
    ),
)


def _mod(x: mp.mpf, y: mp.mpf) -> mp.mpf:
    with mp.workprec(2200):
        return x - y * mp.floor(x / y)


def _limited(function: Callable[[mp.mpf], mp.mpf]) -> Callable[[mp.mpf], mp.mpf]:
    """For functions that are flat or infinite in doubles long before mpmath runs out of patience."""
    return lambda x: function(mp.mpf(min(max(x, -2000), 2000)))


def _logaddexp(x: mp.mpf, y: mp.mpf) -> mp.mpf:
    return max(x, y) + mp.log1p(mp.exp(-min(abs(x - y), 2000)))


def _sinc(x: mp.mpf, n: int) -> mp.mpf:
    """The n-th derivative: by Taylor's series near 0, and elsewhere by Leibniz's rule."""
    if abs(x) < 0.01:
        orders = range(n + n % 2, n + 24, 2)
        terms = [(-1) ** (k // 2) * (mp.pi * x) ** (k - n) / (k + 1) / math.factorial(k - n) for k in orders]
        return mp.pi**n * mp.fsum(terms)
    with mp.workprec(200):
        waves = mp.sinpi(x), mp.cospi(x), -mp.sinpi(x), -mp.cospi(x)
        terms = [math.perm(n, k) * waves[(n - k) % 4] / (-mp.pi * x) ** (k + 1) for k in range(n + 1)]
        return -(mp.pi**n) * mp.fsum(terms)


def _plain_sinc(x: Array, n: int) -> Array:
    """Right at 0, at exact zeros and where x is not finite. NumPy's sinc(1) is 4e-17."""
    at_zero = 0 if n % 2 else (-1) ** (n // 2) * float(mp.pi**n / (n + 1))
    return np.where(x == 0, at_zero, x - x)


def _sinc_size(x: float, n: int) -> float:
    """The height of the waves, once they start. Nearer 0, πx has no more digits than a subnormal."""
    return (
        math.pi ** (n - 1) / (abs(x) + (n + 1) / math.pi) if abs(x) > 0.25 else math.pi**n * SMALLEST_NORMAL
    )


def _polygamma(x: mp.mpf, n: int) -> mp.mpf:
    if x > 0:
        return mp.psi(n, x) if x < 1e30 or n == 0 else -mp.factorial(n - 1) / (-x) ** n
    # mpmath would step all the way up from x. Leibniz's rule on cot·sin = cos gives cot's derivatives.
    waves = mp.sinpi(x), mp.cospi(x), -mp.sinpi(x), -mp.cospi(x)
    cot: list[mp.mpf] = []
    for order in range(n + 1):
        known = mp.fsum(math.comb(order, k) * cot[k] * waves[(order - k) % 4] for k in range(order))
        cot.append((waves[(order + 1) % 4] - known) / waves[0])
    return (-1) ** n * _polygamma(1 - x, n) - mp.pi ** (n + 1) * cot[n]


def _scipy_polygamma(x: Array, n: int) -> Array:
    return np.where(x == -np.inf, np.nan, special.polygamma(n, x))  # There is no limit among the poles.


def _reflected_size(x: float, n: int) -> float:
    """The size of the terms that cancel at the negative roots of polygamma."""
    return 0 if x > 0 or n % 2 else max(abs(float(special.polygamma(n, 1 - x))), n == 0)


def _reflected_lgamma_size(x: float) -> float:
    return 0 if x > -2 else max(float(special.gammaln(1 - x)), 1)


@dataclass(frozen=True)
class Case:
    exact: Callable[..., Any]  # On mpmath's numbers.
    peer: Callable[..., Any]  # NumPy's or SciPy's version, which settles the special values.
    sources: Sequence[Source]
    bound: float = 4
    # Where a function crosses zero by cancellation, errors are counted in ULPs of at least this.
    scale: Callable[..., float] = lambda *_: 0.0


CASES: dict[str, Case] = {
    "exp": Case(_limited(mp.exp), np.exp, _EXPONENTS, 2),
    "expm1": Case(_limited(mp.expm1), np.expm1, _EXPONENTS),
    "ln": Case(mp.ln, np.log, _LOGARITHMS, 2),
    "log2": Case(lambda x: mp.log(x, 2), np.log2, _LOGARITHMS),
    "log10": Case(mp.log10, np.log10, _LOGARITHMS),
    "log1p": Case(mp.log1p, np.log1p, (*_UNIT, sizes(), sizes(0.1, 1e20))),
    "sin": Case(mp.sin, np.sin, _ANGLES, 2),
    "cos": Case(mp.cos, np.cos, _ANGLES, 2),
    "tan": Case(mp.tan, np.tan, _ANGLES),
    "asin": Case(mp.asin, np.arcsin, _UNIT),
    "acos": Case(mp.acos, np.arccos, _UNIT),
    "atan": Case(mp.atan, np.arctan, (ANY, MODERATE, uniform(-2, 2))),
    "atan2": Case(mp.atan2, np.arctan2, _PLANE),
    "sinh": Case(_limited(mp.sinh), np.sinh, _HYPERBOLIC),
    "cosh": Case(_limited(mp.cosh), np.cosh, _HYPERBOLIC),
    "tanh": Case(_limited(mp.tanh), np.tanh, _HYPERBOLIC),
    "asinh": Case(mp.asinh, np.arcsinh, (ANY, MODERATE, uniform(-2, 2))),
    "acosh": Case(mp.acosh, np.arccosh, (sizes(1), sizes(1, 1e3), uniform(1, 1.2), near(1))),
    "atanh": Case(mp.atanh, np.arctanh, _UNIT),
    "cbrt": Case(lambda x: mp.sign(x) * mp.cbrt(abs(x)), np.cbrt, (ANY, MODERATE)),
    "pow": Case(mp.power, np.power, _POWERS),
    "hypot": Case(mp.hypot, np.hypot, _PLANE),
    "floor": Case(mp.floor, np.floor, _WHOLE_PARTS, 0),
    "ceil": Case(mp.ceil, np.ceil, _WHOLE_PARTS, 0),
    "round": Case(mp.nint, np.round, _WHOLE_PARTS, 0),
    "mod": Case(
        _mod, np.mod, (*_PLANE, related(ANY, signed(sizes(1, 1e17)), lambda x, q: x / np.round(q))), 0.5
    ),
    "erf": Case(_limited(mp.erf), special.erf, _ERF),
    "erfc": Case(_limited(mp.erfc), special.erfc, _ERF),
    "gamma": Case(mp.gamma, special.gamma, _GAMMA, 6),
    "lgamma": Case(lambda x: mp.re(mp.loggamma(x)), special.gammaln, _GAMMA, 4, _reflected_lgamma_size),
    "sec": Case(mp.sec, lambda x: 1 / np.cos(x), _ANGLES),
    "csc": Case(mp.csc, lambda x: 1 / np.sin(x), _ANGLES),
    "cot": Case(mp.cot, lambda x: 1 / np.tan(x), _ANGLES),
    "sigmoid": Case(_limited(mp.sigmoid), special.expit, _EXPONENTS),
    "softplus": Case(lambda x: _logaddexp(x, mp.mpf(0)), lambda x: np.logaddexp(x, 0), _EXPONENTS),
    "logaddexp": Case(_logaddexp, np.logaddexp, _LOG_SUMS, 4, lambda x, y: min(max(-max(x, y), 0), 1)),
    "xlogy": Case(lambda x, y: x * mp.ln(y), special.xlogy, [both(MODERATE, y) for y in _LOGARITHMS]),
    "sinc": Case(lambda x: _sinc(x, 0), lambda x: _plain_sinc(x, 0), _SINC),
    "digamma": Case(lambda x: _polygamma(x, 0), special.psi, _DIGAMMA, 8, lambda x: _reflected_size(x, 0)),
}

# Operations that appear only in derivatives, by name and settings.
SLOPE_CASES: dict[tuple[Any, ...], Case] = {
    ("sigmoid_slope",): Case(
        _limited(lambda x: mp.sech(x / 2) ** 2 / 4),
        lambda x: special.expit(x) * special.expit(-x),
        _EXPONENTS,
    ),
    ("sech_squared",): Case(
        _limited(lambda x: mp.sech(x) ** 2), lambda x: np.cosh(x) ** -2, (*_HYPERBOLIC, uniform(350, 375))
    ),
    **{
        ("sinc_n", n): Case(
            partial(_sinc, n=n), partial(_plain_sinc, n=n), _SINC, 8, partial(_sinc_size, n=n)
        )
        for n in range(1, 9)
    },
    **{
        ("polygamma_n", n): Case(
            partial(_polygamma, n=n),
            partial(_scipy_polygamma, n=n),
            _DIGAMMA,
            4 * (n + 1),
            partial(_reflected_size, n=n),
        )
        for n in range(1, 9)
    },
}


def constant_power_case(exponent: float) -> Case:
    """x^exponent, with bases that reach just past overflow and underflow."""
    reach = 2.0 ** min(1080 / abs(exponent), 1022)
    edges = near(*(2.0 ** np.clip(power / exponent, -1022, 1023) for power in (1024, -1022, -1060)))
    sources = (signed(sizes(1 / reach, reach)), uniform(1, 4), edges)
    return Case(lambda x: mp.power(x, exponent), lambda x: np.power(x, np.full_like(x, exponent)), sources)


@dataclass(frozen=True)
class Sample:
    """Points, and at each the exact value as `rounded + remainder * ulp`."""

    arguments: tuple[Array, ...]
    rounded: Array
    remainder: Array
    ulp: Array
    bound: float

    def ulp_errors(self, results: Array) -> Array:
        """An infinity counts as the double after the largest. A wrong NaN is an infinite error."""

        def in_ulps(values: Array) -> Array:
            return np.where(np.isinf(values), np.sign(values) * (LARGEST / self.ulp + 1), values / self.ulp)

        with np.errstate(all="ignore"):
            errors = abs(in_ulps(results) - in_ulps(self.rounded) - self.remainder)
        agree = np.isnan(results) & np.isnan(self.rounded)
        return np.where(agree, 0, np.where(np.isnan(errors), np.inf, errors))

    def worst(self, results: Array) -> tuple[float, tuple[float, ...]]:
        """The largest error, and the arguments that give it."""
        errors = self.ulp_errors(results)
        return float(errors.max()), tuple(float(argument[errors.argmax()]) for argument in self.arguments)

    def failures(self, results: Array) -> list[tuple[float, ...]]:
        """The arguments, result and expected value wherever a result is too far off or of the wrong kind."""
        special = np.isinf(self.rounded) | (self.rounded == 0)
        wrong_kind = (results != self.rounded) | (np.signbit(results) != np.signbit(self.rounded))
        wrong = (self.ulp_errors(results) > self.bound) | (special & wrong_kind)
        return list(map(tuple, np.transpose([*self.arguments, results, self.rounded])[wrong].tolist()))


def _exact(case: Case, point: Sequence[float]) -> tuple[float, float, float]:
    try:
        exact = case.exact(*map(mp.mpf, point)) if all(0 < abs(x) < math.inf for x in point) else mp.nan
    except (ValueError, ZeroDivisionError):  # A pole.
        exact = mp.nan
    if isinstance(exact, mp.mpc) or not mp.isfinite(exact) or not exact:
        # mpmath has no signed zeros, and its own ideas about infinities.
        rounded = float(peer_values(case, [np.array([x]) for x in point])[0])
        return rounded, 0.0, math.ulp(rounded) if math.isfinite(rounded) else 1.0
    rounded = float(exact) if abs(exact) < 2**1025 else math.inf * int(mp.sign(exact))
    ulp = math.ulp(min(max(abs(rounded), case.scale(*point)), LARGEST))
    return rounded, float((exact - rounded) / ulp) if math.isfinite(rounded) else 0.0, ulp


def peer_values(case: Case, arguments: Sequence[Array]) -> Array:
    with np.errstate(all="ignore"):
        return np.asarray(case.peer(*arguments), float)


def draw(case: Case, count: int, seed: int = 0) -> tuple[Array, ...]:
    """About `count` finite points, shuffled so that neighbouring lanes take different paths."""
    random = np.random.default_rng(seed)
    with np.errstate(all="ignore"):
        points = np.hstack(
            [np.atleast_2d(source(random, count // len(case.sources))) for source in case.sources]
        )
    points = random.permutation(points[:, np.isfinite(points).all(axis=0)], axis=1)
    return tuple(map(np.ascontiguousarray, points))


def _measured(case: Case, arguments: tuple[Array, ...]) -> Sample:
    with mp.workprec(120):
        exact = np.array([_exact(case, point) for point in np.transpose(arguments).tolist()])
    return Sample(arguments, *exact.T, bound=case.bound)


def sample(function: str | Case, count: int, seed: int = 0) -> Sample:
    case = CASES[function] if isinstance(function, str) else function
    return _measured(case, draw(case, count, seed))


def special_points(arity: int) -> tuple[Array, ...]:
    """Every combination of zeros, infinities, NaN, and the edges of ranges and domains."""
    return tuple(
        np.array(column) for column in zip(*itertools.product(SPECIAL_VALUES, repeat=arity), strict=True)
    )


def special_sample(function: str | Case) -> Sample:
    """The special points. Check results with `failures`, which also looks at the signs of zeros."""
    case = CASES[function] if isinstance(function, str) else function
    return _measured(case, special_points(len(draw(case, len(case.sources)))))


def runnable_targets() -> dict[str, Target]:
    """This processor, and the older kinds whose code it can also run."""
    older = {"avx2": ("haswell", "sse2", "sse4.1", "avx", "avx2", "fma"), "sse2": ("x86-64", "sse2")}
    targets = {"host": host()}
    for name, (cpu, *features) in older.items():
        if all(map(host().has, features)):
            targets[name] = Target(host().triple, cpu, ",".join(f"+{feature}" for feature in features))
    return targets


class _Lanes(Algebra):
    """Just enough of an algebra on IR values to run the composed functions natively."""

    def __init__(self, model: Register) -> None:
        like = model.like
        self.primitives: dict[str, Callable[..., Any]] = {
            **FUNCTIONS,
            "pow": lambda x, y: FUNCTIONS["pow"](x, y) if isinstance(y, Register) else constant_power(x, y),
            "abs": abs,
            "div": lambda a, b: like(a) / b,
            "select": select,
            "is_less": lambda a, b: like(a) < b,
            "is_equal": Register.equals,
            "is_nan": Register.is_nan,
            "mask_and": operator.and_,
            "mask_not": operator.invert,
        }

    def bind(self, op: Op) -> Callable[..., Any]:
        return self.primitives.get(op.name) or self.composed(op)


def native(name: str, *settings: Any) -> Callable[..., Register]:
    """What emits an operation, whether it is one of the elementary functions or composed of them."""
    return lambda *arguments: _Lanes(arguments[0])[OPS[name]](*arguments, *settings)


def loop_module(build: Callable[..., Register], arity: int, target: Target, lanes: int) -> Module:
    """A module whose function `loop(count, results, *arguments)` applies `build` to arrays."""
    module = Module(target)
    function = module.function("loop", VOID, [INT, *[POINTER] * (1 + arity)])
    count, results, *arguments = function.parameters
    with function.count(0, count, lanes) as index:
        results.at(index).store(build(*(array.at(index).load(Type("double", lanes)) for array in arguments)))
    return module


def run_native(
    build: Callable[..., Register], arguments: Sequence[Array], target: Target, lanes: int
) -> Array:
    count = len(arguments[0])
    arrays = [np.resize(np.asarray(array, float), count + lanes) for array in (np.zeros(1), *arguments)]
    code = MachineCode(loop_module(build, len(arguments), target, lanes))
    loop = ctypes.CFUNCTYPE(None, ctypes.c_int64, *[ctypes.c_void_p] * len(arrays))(code.addresses["loop"])
    loop(count, *(array.ctypes.data for array in arrays))
    return arrays[0][:count]
