"""Scalar formulas at one point and at many, against heyoka and jax.jit."""

import os
import time
from functools import partial
from unittest import mock

import numpy as np

import revdiff
from benchmarks.harness import agree, best_times, report
from benchmarks.peers import heyoka_function, jax_map, jax_module, suit_jax_to
from tests.reference import Equation

# For each number of points, the targets against heyoka and against JAX.
MANY = 1_000_000
TARGETS = {MANY: (2, 10), 30_000: (1.5, 10), 1_000: (1.5, 10)}


def _fresh(name, body, names="xyz"):
    return Equation(name, body, dict.fromkeys(names, (0.5, 2.0)))


_FIFTY = [f"x{i}" for i in range(50)]
# Kinds of work that the Feynman formulas lack.
FRESH = [
    _fresh("pow", "x**y + (y + z)**1.7 - z**(x*y)"),
    _fresh("tanh", "tanh(x*tanh(y - z)) + z*tanh(x + y)"),
    _fresh("atan2", "arctan2(x - 1, y)*arctan2(z, x + y)"),
    _fresh("erf", "erf(x - y)*z + erf(y/z)"),
    _fresh("branches", "where(x > 1, sqrt(x*y), y*z) + where(z > y, ln(z), x**2)*y"),
    _fresh(
        "50 variables",
        " + ".join(f"{a}*sin({b})" for a, b in zip(_FIFTY[::2], _FIFTY[1::2], strict=True)),
        _FIFTY,
    ),
]

_SCATTERED = "(1/(1 + E/(m*c**2)*(1 - cos(t))))"
LONG = [
    _fresh("Rutherford", "(y*z*a*h*c/(4*E*sin(t/2)**2))**2", "yzahcEt"),
    _fresh(
        "Klein-Nishina",
        f"pi*(a*h/(m*c))**2*{_SCATTERED}**2*({_SCATTERED} + 1/{_SCATTERED} - sin(t)**2)",
        "ahmcEt",
    ),
    _fresh("gravitational waves", "-32/5*G**4/c**5*(m*M)**2*(m + M)/r**5", "GcmMr"),
    _fresh("Friedmann", "H*sqrt(r*(1 + z)**4 + m*(1 + z)**3 + k*(1 + z)**2 + L)", "HrmkLz"),
    _fresh("orbit", "m*k/L**2*(1 + sqrt(1 + 2*E*L**2/(m*k**2))*cos(t - p))", "mkLEtp"),
    _fresh("grating", "I*(sin(a/2)/(a/2)*sin(n*d/2)/sin(d/2))**2", "Iand"),
    _fresh("image charge", "q*(d*V/y**2 - q*d*y/(4*pi*s*(y**2 + d**2)**2))", "qdVys"),
    _fresh("Dirac", "sqrt((p - q*A)**2*c**2 + m**2*c**4) + q*V*exp(-k*r)/r", "pqAcmVkr"),
]


def _timed(function):
    start = time.perf_counter()
    result = function()
    return result, time.perf_counter() - start


def _after_one_call(make, *arguments):
    function = make()
    np.asarray(function(*arguments)[0])  # This waits for JAX.
    return function


def measure(equation, sizes):
    """Times for each kind of work, by contender. Each peer gets its inputs in the form that it likes best."""
    import heyoka

    jax, generator, times = jax_module(), np.random.default_rng(0), {}
    block = np.array(equation.sample(generator, 1000))
    placed = jax.block_until_ready([jax.device_put(row) for row in block])
    makers = {
        "ours": partial(_after_one_call, lambda: revdiff.compile(equation.text).map, *block),
        "heyoka": partial(_after_one_call, partial(heyoka_function, equation), block),
        "jax": partial(_after_one_call, partial(jax_map, equation), *placed),
    }
    ours, heyokas, jaxs = (make() for make in makers.values())
    if MANY not in sizes:
        times["first"] = {name: min(_timed(make)[1] for _ in range(2)) for name, make in makers.items()}

    point, at_point = block[:, 0].copy(), partial(ours.__self__.value_and_grad, *block[:, 0].tolist())
    agree(at_point(), heyokas(point))
    times["point"] = best_times({"ours": at_point, "heyoka": partial(heyokas, point)}, 3, 0.005)

    for size in sizes:
        block = np.array(equation.sample(generator, size))
        placed = jax.block_until_ready([jax.device_put(row) for row in block])
        contenders = {
            "ours": partial(ours, *block),
            "heyoka": partial(heyokas, block),
            "jax": lambda placed=placed: jaxs(*placed)[0].block_until_ready(),
        }
        agree(ours(*block), heyokas(block))
        agree(ours(*block), jaxs(*placed))
        if size == MANY:
            out = np.empty((len(block) + 1, size))
            contenders |= {
                "ours out": partial(ours, *block, out=out),
                "heyoka out": partial(heyokas, block, outputs=out),
            }
            contenders["copy"] = partial(np.copyto, out.reshape(-1)[: block.size], block.reshape(-1))
        times[size] = best_times(contenders, 3, 0.01)
        if size == MANY:
            times[size]["copy"] *= (2 * len(block) + 1) / (2 * len(block))
            with mock.patch.dict(os.environ, REVDIFF_THREADS="1"):
                threads = heyoka.get_nthreads()
                heyoka.set_nthreads(1)
                alone = {
                    "ours": partial(revdiff.compile(equation.text).map, *block),
                    "heyoka": contenders["heyoka"],
                }
                times["alone"] = best_times(alone, 2, 0.005)
                heyoka.set_nthreads(threads)
    return times


def summarise(label, equations, measured, work, peer, target=None, ours="ours"):
    mine, theirs = (np.array([times[work][name] for times in measured]) for name in (ours, peer))
    report(label, mine, peer.removesuffix(" out"), theirs, target)
    ratios = theirs / mine
    if len(equations) > 1:
        print(f"  from {ratios.min():.2f}× ({equations[ratios.argmin()].name}) to {ratios.max():.2f}×")


def large_formulas():
    hessian = _fresh("Hessian", "x*exp(-y*z)/sqrt(1 + x**2 + w**2) + sin(w*y)*ln(x + z)", "xyzw")
    point, ours, theirs = (
        np.array([0.7, 1.1, 1.3, 1.9]),
        revdiff.compile(hessian.text),
        heyoka_function(hessian, order=2),
    )
    agree(ours.hessian(*point), theirs(point))
    times = best_times({"ours": partial(ours.hessian, *point.tolist()), "heyoka": partial(theirs, point)})
    report("Hessian of 4 variables at one point", times["ours"], "heyoka", times["heyoka"], 1)

    terms = [f"{i % 7 + 1}.{i}*sin(x*{1 + i / 999} + y)/(z + {i})" for i in range(900)]
    long = _fresh("long", " + ".join(f"({' + '.join(terms[i : i + 30])})" for i in range(0, 900, 30)))
    block = np.array(long.sample(np.random.default_rng(0), 30_000))
    ours, our_time = _timed(partial(_after_one_call, lambda: revdiff.compile(long.text).map, *block))
    theirs, their_time = _timed(
        partial(_after_one_call, partial(heyoka_function, long, compact_mode=True), block)
    )
    agree(ours(*block), theirs(block))
    times = best_times({"ours": partial(ours, *block), "heyoka": partial(theirs, block)}, 3)
    report("10,000 nodes: text to first result", our_time, "heyoka", their_time, 1)
    report("10,000 nodes: map, 30,000 points", times["ours"], "heyoka", times["heyoka"], 1)


def in_sizes(equations):
    suit_jax_to(is_small=True)
    measure(equations[0], [1000])  # Every contender loads its libraries.
    small = [measure(equation, [30_000, 1000]) for equation in equations]
    suit_jax_to(is_small=False)
    measured = [measure(equation, [MANY]) | times for equation, times in zip(equations, small, strict=True)]
    show = partial(summarise, equations=equations, measured=measured)
    for size, targets in TARGETS.items():
        for peer, target in zip(("heyoka", "jax"), targets, strict=True):
            show(f"map, {size:,} points", work=size, peer=peer, target=target)
    show("map, 1,000,000 points, into out=", work=MANY, peer="heyoka out", ours="ours out")
    show("map, 1,000,000 points, one thread", work="alone", peer="heyoka")
    show("map, 1,000,000 points; as many bytes copied, on one thread", work=MANY, peer="copy")
    show("value_and_grad at one point", work="point", peer="heyoka", target=5)
    show("text to first native result", work="first", peer="heyoka", target=2)
    show("text to first native result", work="first", peer="jax", target=10)


def main(equations):
    in_sizes(equations)
    print("long physics formulas")
    in_sizes(LONG)
    for equation in FRESH:
        size = MANY if len(equation.ranges) < 10 else 100_000
        summarise(
            f"{equation.name}: map, {size:,} points",
            [equation],
            [measure(equation, [size])],
            size,
            "heyoka",
            1,
        )
    large_formulas()
