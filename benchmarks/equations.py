"""Roots, integrals and differential equations, with their Jacobians, against the fastest tools for each.

A reference at a far tighter tolerance judges every answer. revdiff runs with no options. A peer runs at the
loosest of its own tolerances that happens to give 8 digits, which its user could not know beforehand.
"""

import math
import time
from types import SimpleNamespace

import numpy as np

import revdiff
from benchmarks.harness import best_times, report
from revdiff.native.runtime.cores import thread_limit

POINTS = 100_000
TOLERANCES = [10.0**-digits for digits in range(7, 16)]


def lotka_volterra(y, p, fn):
    return [p[0] * y[0] - p[1] * y[0] * y[1], p[2] * y[0] * y[1] - p[3] * y[1]]


def pendulum(y, p, fn):
    return [y[1], -p[0] * fn.sin(y[0]) - p[1] * y[1]]


def epidemic(y, p, fn):
    infections = p[0] * y[0] * y[2]
    return [-infections, infections - p[1] * y[1], p[1] * y[1] - p[2] * y[2], p[2] * y[2]]


def repressilator(y, p, fn):
    messengers = [p[0] / (1 + y[3 + (i + 2) % 3] ** 2) + p[1] - y[i] for i in range(3)]
    return messengers + [p[2] * (y[i] - y[3 + i]) for i in range(3)]


def spring_chain(y, p, fn):
    gaps = [b - a for a, b in zip([0.0, *y[:5]], [*y[:5], 0.0], strict=True)]
    pulls = [p[0] * gap + p[1] * gap * gap for gap in gaps]
    return [*y[5:], *(pulls[i + 1] - pulls[i] - p[2] * y[5 + i] for i in range(5))]


def robertson(y, p, fn):
    slow, fast = p[0] * y[0] - p[2] * y[1] * y[2], p[1] * y[1] * y[1]
    return [-slow, slow - fast, fast]


def van_der_pol(y, p, fn):
    return [y[1], p[0] * (1 - y[0] * y[0]) * y[1] - y[0]]


def oregonator(y, p, fn):
    first = p[0] * (y[1] + y[0] * (1 - p[1] * y[0] - y[1]))
    return [first, (y[2] - (1 + y[0]) * y[1]) / p[0], p[2] * (y[0] - y[2])]


# The rates, the start, the parameters and the times.
NON_STIFF = [
    (lotka_volterra, [10.0, 5.0], [1.1, 0.4, 0.1, 0.4], np.linspace(0, 20, 21)),
    (pendulum, [2.0, 0.0], [9.81, 0.1], np.linspace(0, 10, 100)),
    (epidemic, [0.99, 0.0, 0.01, 0.0], [0.5, 0.2, 0.1], np.linspace(0, 150, 50)),
    (repressilator, [1.0, 0.0, 0.0, 2.0, 1.0, 3.0], [50.0, 0.05, 2.0], np.linspace(0, 40, 40)),
    (spring_chain, [0.5, 0.2, 0.0, -0.1, 0.3, *[0.0] * 5], [1.0, 0.25, 0.01], np.linspace(0, 30, 60)),
]
STIFF = [
    (robertson, [1.0, 0.0, 0.0], [0.04, 3e7, 1e4], np.append(0, np.geomspace(1e-2, 1e5, 20))),
    (van_der_pol, [2.0, 0.0], [1000.0], np.linspace(0, 700, 21)),
    (oregonator, [1.0, 2.0, 3.0], [77.27, 8.375e-6, 0.161], np.linspace(0, 360, 21)),
]


def error_of(found, reference):
    """The worst over the columns, each relative to its largest number."""
    return np.max(abs(found - reference) / np.maximum(abs(reference).max(axis=0), 1e-300))


def loosest(make, reference, wanted=1e-8):
    """The peer at the first tolerance whose error is what is `wanted`, or else at its most accurate."""
    tried = []
    for tolerance in TOLERANCES:
        try:
            run, as_table = make(tolerance)
            tried.append((error_of(as_table(run()), reference), tolerance, run))
        except RuntimeError:
            continue
        if tried[-1][0] <= wanted:
            break
    error, tolerance, run = min(tried, key=lambda one: one[0])
    return SimpleNamespace(run=run, error=error, tolerance=tolerance)


def text_of(rates, start, parameters, result):
    """The formula that a user would type."""
    import sympy

    y, p = sympy.symbols(f"y:{len(start)}"), sympy.symbols(f"p:{len(parameters)}")
    equations = "".join(
        f"{a}' = {b}; {a}(0) = {c}; " for a, b, c in zip(y, rates(y, p, sympy), start, strict=True)
    )
    return f"f(t, {', '.join(map(str, p))}): {equations}{result}"


def ours(rates, start, parameters, times, tolerance=None):
    states = ", ".join(f"y{i}(t)" for i in range(len(start)))
    text, wrt = text_of(rates, start, parameters, f"[{states}]"), [f"p{i}" for i in range(len(parameters))]

    def make():
        function = revdiff.compile(text, wrt=wrt, tolerance=tolerance)
        return lambda: function.value_and_grad(times, *parameters)

    def as_table(answer):
        return np.hstack([answer[0].T, np.stack(answer[1], axis=-1).swapaxes(0, 1).reshape(len(times), -1)])

    return make, as_table


def variational(rates, start, parameters):
    import heyoka

    y = heyoka.make_vars(*(f"y{i}" for i in range(len(start))))
    system = list(zip(y, rates(y, heyoka.par, heyoka), strict=True))
    return heyoka.var_ode_sys(system, heyoka.var_args.params)


def taylor(rates, start, parameters, times, tolerance, **options):
    import heyoka

    system = variational(rates, start, parameters)
    integrator = heyoka.taylor_adaptive(
        system, start, pars=parameters, tol=tolerance, fast_math=True, **options
    )
    initial, state = integrator.state.copy(), integrator.state

    def run():
        integrator.time, state[:] = 0.0, initial
        return integrator.propagate_grid(times)[-1]

    return run, lambda table: table


def cvodes(rates, start, parameters, times, tolerance, sizes):
    """Its absolute tolerance is set from the answer, which a user could not do."""
    import casadi

    y, p = casadi.SX.sym("y", len(start)), casadi.SX.sym("p", len(parameters))
    ode = casadi.vertcat(*rates(casadi.vertsplit(y), casadi.vertsplit(p), casadi))
    tangents = casadi.SX.sym("s", len(parameters), len(start))
    slopes = (casadi.jacobian(ode, y) @ tangents.T + casadi.jacobian(ode, p)).T
    system = {
        "x": casadi.vertcat(y, casadi.vec(tangents)),
        "p": p,
        "ode": casadi.vertcat(ode, casadi.vec(slopes)),
    }
    options = {
        "reltol": tolerance,
        "abstol": tolerance * sizes.min(),
        "max_num_steps": 10**5,
        "show_eval_warnings": False,
    }
    options["disable_internal_warnings"] = True
    solver = casadi.integrator("solver", "cvodes", system, 0.0, list(times), options)
    initial = casadi.DM([*start, *[0.0] * tangents.numel()])
    return lambda: solver(x0=initial, p=parameters)["xf"], lambda table: np.array(table).T


def trajectories():
    import heyoka

    heyoka.llvm_state.set_diskcache_enabled(False)
    all_times, equal_times = [], []
    for case in NON_STIFF:
        reference = taylor(*case, 1e-16)[0]()
        make, as_table = ours(*case)
        error = error_of(as_table((run := make())()), reference)
        assert error < 1e-8, error
        peer = loosest(lambda tolerance, case=case: taylor(*case, tolerance), reference)
        equal = loosest(lambda tolerance, case=case: taylor(*case, tolerance), reference, 10 * error)
        times = best_times({"ours": run, "peer": peer.run, "equal": equal.run})
        all_times.append((times["ours"], times["peer"]))
        equal_times.append(times["equal"])
        label = f"{case[0].__name__}, {len(case[3])} times (errors {error:.0e}, {peer.error:.0e})"
        report(label, all_times[-1][0], "heyoka", all_times[-1][1], 2)
        report("  text to first result", first_result(make), "heyoka", first_taylor(case, peer.tolerance), 1)
    report(
        "non-stiff systems, geometric mean", [x for x, _ in all_times], "heyoka", [x for _, x in all_times], 2
    )
    report("  heyoka within a digit of our accuracy", [x for x, _ in all_times], "heyoka", equal_times, 2)
    for case in STIFF:
        make, as_table = ours(*case, tolerance=1e-10)
        reference = as_table(make()())
        error = error_of(as_table((run := ours(*case)[0]())()), reference)
        sizes = abs(reference).max(axis=0)
        peer = loosest(lambda tolerance, case=case, sizes=sizes: cvodes(*case, tolerance, sizes), reference)
        assert error < 1e-8 and peer.error < 1e-6, (error, peer.error)
        times = best_times({"ours": run, "peer": peer.run})
        report(
            f"{case[0].__name__}, stiff (errors {error:.0e}, {peer.error:.0e})",
            times["ours"],
            "CVODES",
            times["peer"],
            10,
        )


def first_result(make):
    from revdiff.numerics import equation, methods

    best = math.inf
    for _ in range(2):
        equation._written.cache_clear(), methods.method_chain.cache_clear()
        start = time.perf_counter()
        make()()
        best = min(best, time.perf_counter() - start)
    return best


def first_taylor(case, tolerance):
    """In whichever of its two modes compiles sooner."""
    import heyoka

    best = math.inf
    for is_compact in (True, False):
        heyoka.llvm_state.clear_memcache()
        start = time.perf_counter()
        taylor(*case, tolerance, compact_mode=is_compact)[0]()
        best = min(best, time.perf_counter() - start)
    return best


def batch_taylor(rates, start, sets, end, tolerance, threads):
    """A batch integrator for each thread. They let go of the GIL while they run."""
    import copy
    from concurrent.futures import ThreadPoolExecutor

    import heyoka

    width = 4 * heyoka.recommended_simd_size()
    system = variational(rates, start, sets[:, 0])
    model = heyoka.taylor_adaptive_batch(
        system, np.repeat([start], width, 0).T, pars=sets[:, :width], tol=tolerance, fast_math=True
    )
    initial, integrators = model.state.copy(), [copy.copy(model) for _ in range(threads)]
    out, pool = np.empty((len(initial), sets.shape[1])), ThreadPoolExecutor(threads)

    def work(thread):
        integrator = integrators[thread]
        state, pars = integrator.state, integrator.pars
        for first in range(thread * width, sets.shape[1], threads * width):
            integrator.set_time(0.0)
            state[:], pars[:] = initial, sets[:, first : first + width]
            integrator.propagate_until(end)
            out[:, first : first + width] = state

    def run():
        list(pool.map(work, range(threads)))
        return out

    return run, lambda table: table[[0, *range(len(start), len(start) + len(sets))]].T


def parameter_sets():
    random = np.random.default_rng(0)
    for rates, start, parameters, times in NON_STIFF[:3]:
        sets, end = (
            np.array(parameters)[:, None] * random.uniform(0.8, 1.2, (len(parameters), POINTS)),
            times[-1],
        )
        function = revdiff.compile(
            text_of(rates, start, parameters, "y0(t)"), wrt=[f"p{i}" for i in range(len(sets))]
        )

        def run(function=function, sets=sets, end=end):
            return function.map(end, *sets)

        def peer_on(count, tolerance, rates=rates, start=start, sets=sets, end=end):
            return batch_taylor(rates, start, sets[:, :count].copy(), end, tolerance, thread_limit())

        exact, as_table = peer_on(1024, 1e-16)
        reference, (value, partials) = as_table(exact()), run()
        error = error_of(np.column_stack([value, *partials])[:1024], reference)
        assert error < 1e-8, error
        peer = loosest(lambda tolerance, peer_on=peer_on: peer_on(1024, tolerance), reference)
        times = best_times({"ours": run, "peer": peer_on(POINTS, peer.tolerance)[0]}, rounds=2)
        label = f"map of {rates.__name__} (errors {error:.0e}, {peer.error:.0e})"
        report(label, times["ours"], "heyoka", times["peer"], 2)


def mapped(work, text, arguments, peers):
    function = revdiff.compile(text)
    value, partials = function.map(*arguments)
    expected = np.column_stack([value, *partials])
    for name, peer in peers.items():
        assert (error := error_of(np.column_stack(peer()), expected)) < 1e-8, (name, error)
    times = best_times({"ours": lambda: function.map(*arguments), **peers}, rounds=3)
    fastest = min(peers, key=times.get)
    report(work, times["ours"], fastest, times[fastest], 2)


def root_peers(residual, start, arguments):
    """Newton's method in each tool, and then the implicit function theorem."""
    import casadi
    import jax
    import jax.numpy as jnp
    from scipy.optimize import newton

    in_jax = jax.value_and_grad(lambda x, *args: residual(x, *args, jnp))
    slopes = jax.grad(lambda *args: residual(*args, jnp), (0, 1, 2))

    def one(*args):
        def step(state):
            value, slope = in_jax(state[0], *args)
            return state[0] - value / slope, value / slope

        x, _ = jax.lax.while_loop(lambda s: abs(s[1]) > 1e-9 * abs(s[0]), step, (start(*args, jnp), jnp.inf))
        own, *others = slopes(x, *args)
        return x, *(-other / own for other in others)

    whole, on_device = jax.jit(jax.vmap(one)), list(map(jnp.asarray, arguments))
    x, p = casadi.SX.sym("x"), casadi.SX.sym("p", 2)
    finder = casadi.rootfinder(
        "finder", "fast_newton", {"x": x, "p": p, "g": residual(x, p[0], p[1], casadi)}
    )
    q = casadi.MX.sym("q", 2)
    found = finder(start(q[0], q[1], casadi), q)
    each = casadi.Function("each", [q], [found, casadi.gradient(found, q)]).map(
        POINTS, "thread", thread_limit()
    )
    stacked = casadi.DM(np.stack(arguments))

    def in_scipy():
        def slope(position, x):
            moved = [v + 1e-100j * (i == position) for i, v in enumerate((x, *arguments))]
            return residual(*moved, np).imag * 1e100

        x = newton(
            lambda x: residual(x, *arguments, np), start(*arguments, np), lambda x: slope(0, x), tol=1e-10
        )
        return x, -slope(1, x) / (own := slope(0, x)), -slope(2, x) / own

    return {
        "JAX": lambda: jax.block_until_ready(whole(*on_device)),
        "CasADi": lambda: [np.array(part).T for part in each(stacked)],
        "SciPy": in_scipy,
    }


def integral_peers(integrand, high, arguments):
    """JAX has no adaptive rule, so it gets the shortest Gauss rule that happens to give 8 digits."""
    import jax
    import jax.numpy as jnp
    from scipy.integrate import quad_vec

    def gauss(order):
        nodes, weights = np.polynomial.legendre.leggauss(order)

        def total(*args):
            width = high(*args) + 0 * args[0]
            values = integrand(width * (1 + nodes[:, None]) / 2, *args, jnp)
            return (each := width * (weights @ values) / 2).sum(), each

        gradient = jax.jit(jax.grad(total, (0, 1), has_aux=True))
        return lambda: (lambda partials, value: (value, *partials))(
            *jax.block_until_ready(gradient(*on_device))
        )

    def in_scipy():
        def values(u):
            moved = ([v + 1e-100j * (i == k) for i, v in enumerate(arguments)] for k in range(2))
            a, b = (high(*args) * integrand(u * high(*args), *args, np) for args in moved)
            return np.stack([a.real, a.imag * 1e100, b.imag * 1e100])

        return quad_vec(values, 0, 1, epsrel=1e-9, norm="max")[0]

    on_device = list(map(jnp.asarray, arguments))
    reference = np.column_stack(gauss(200)())
    order = next(n for n in range(4, 200, 2) if error_of(np.column_stack(gauss(n)()), reference) < 1e-8)
    return {"JAX": gauss(order), "SciPy": in_scipy}


def roots_and_integrals():
    import jax

    jax.config.update("jax_enable_x64", True)
    uniform = np.random.default_rng(0).uniform
    orbits = uniform(0.01, 3.1, POINTS), uniform(0, 0.9, POINTS)
    peers = root_peers(lambda x, m, e, fn: x - e * fn.sin(x) - m, lambda m, e, fn: m, orbits)
    mapped("map of Kepler's equation", "f(M, ecc): root(E - ecc*sin(E) == M, E=M)", orbits, peers)
    diodes = uniform(0.5, 1.2, POINTS), uniform(10, 1000, POINTS)
    peers = root_peers(
        lambda x, v, r, fn: x - 1e-12 * fn.expm1((v - x * r) / 0.026), lambda v, r, fn: 0 * v, diodes
    )
    mapped("map of a diode", "f(V, R): root(I == 1e-12*expm1((V - I*R)/0.026), I=0)", diodes, peers)
    solids = uniform(20, 400, POINTS), uniform(100, 400, POINTS)
    peers = integral_peers(
        lambda x, t, d, fn: (t / d) ** 3 * x**4 * fn.exp(x) / fn.expm1(x) ** 2, lambda t, d: d / t, solids
    )
    mapped(
        "map of Debye's integral", "f(T, D): (T/D)^3*integral(x^4*exp(x)/expm1(x)^2, x=0..D/T)", solids, peers
    )
    arcs = uniform(0.1, 1.5, POINTS), uniform(0, 0.9, POINTS)
    peers = integral_peers(lambda x, a, k, fn: 1 / fn.sqrt(1 - k * fn.sin(x) ** 2), lambda a, k: a, arcs)
    mapped("map of an elliptic integral", "f(a, k): integral(1/sqrt(1 - k*sin(x)^2), x=0..a)", arcs, peers)


def main():
    trajectories()
    parameter_sets()
    roots_and_integrals()
