import mpmath
import numpy as np
import pytest
from scipy.integrate import solve_ivp
from scipy.linalg import expm

import revdiff
from tests.numerics.closed_forms import check, numbers

DECAY = "y' = -k*y; y(s) = a; "
CASES = {
    "start time": ("t=3, k=0.7, s=1, a=2", DECAY + "y(t)", "a*exp(-k*(t - s))"),
    "backwards": ("t=-4, k=0.7, s=1, a=2", DECAY + "y(t)", "a*exp(-k*(t - s))"),
    "at the start": ("t=1, k=0.7, s=1, a=2", DECAY + "y(t)", "a*exp(-k*(t - s))"),
    "far down": ("t=300, k=0.7, s=1, a=2", DECAY + "y(t)", "a*exp(-k*(t - s))"),
    "times in any order": (
        "k=0.7, s=1, a=2",
        DECAY + "y([3, -1, 2, 1, 0, 3, 9, 8, 7, 6, 5])",
        "a*exp(-k*([3, -1, 2, 1, 0, 3, 9, 8, 7, 6, 5] - s))",
    ),
    "times that vary": ("t=[[1, 2], [4, 3]], k=0.7, s=0, a=2", DECAY + "y(t)", "a*exp(-k*(t - s))"),
    "its slopes": ("t=3, k=0.7, s=1, a=2", DECAY + "y'(t) + y''(t)", "(k^2 - k)*a*exp(-k*(t - s))"),
    "near a steady state": ("t=40, a=3", "y' = 1 - y; y(0) = a; y(t)", "1 + (a - 1)*exp(-t)"),
    "logistic": (
        "t=9, r=1.1, K=600",
        "N'(t) = r*N(t)*(1 - N/K); N(0) = 2; N(t)",
        "K/(1 + (K/2 - 1)*exp(-r*t))",
    ),
    "named variable": ("x=1.5, a=2", "y'(x) = a*x*y; y(0) = 1; y(x)", "exp(a*x^2/2)"),
    "third order": ("t=2, a=1.5", "y''' = a^3*y; y(0) = 1; y'(0) = a; y''(0) = a^2; y'(t)", "a*exp(a*t)"),
    "many periods": ("t=2000, w=3", "x'' = -w^2*x; x(0) = 1; x'(0) = 0; x(t)", "cos(w*t)"),
    "whole periods": (
        "t=120, a=2",
        "y' = a*sin(2*pi*t)^2 + 1; y(0) = 0; y(t)",
        "(a/2 + 1)*t - a*sin(4*pi*t)/(8*pi)",
    ),
    "locals": (
        "t=2, k=3",
        "u = k*t; flow = u*y; y' = -flow; z' = -y'; y(0) = 1; z(0) = 0; u*z(t)",
        "k*t*(1 - exp(-k*t^2/2))",
    ),
    "array state": ("t=2, k=[1, 2]", "y' = -k*y; y(0) = 1; y(t)", "exp(-k*t)"),
    "large array state": (
        f"t=2, a=3, k={list(range(1, 41))}",
        "y' = -k*y/9; y(0) = a; sum(y(t))",
        "sum(a*exp(-k*t/9))",
    ),
    "long chain from zero": (
        "t=2, k=3",
        "y' = k*(concat(0, y[:-1]) - y); y(0) = " + f"{[1] + [0] * 15}; y(t)[15]",
        "(k*t)^15*exp(-k*t)/factorial(15)",
    ),
    "rough start": ("t=2, a=3", "y' = a*sqrt(t); y(0) = 0; y(t)", "2*a*t^1.5/3"),
    "0/0 at the start": ("x=2, a=1", "y''(x) = -2/x*y' - a^2*y; y(0) = 1; y'(0) = 0; y(x)", "sin(a*x)/(a*x)"),
    "stiff": (
        "t=3, k=1e7",
        "y' = -k*(y - cos(t)); y(0) = 0; y(t)",
        "k*(k*cos(t) + sin(t) - k*exp(-k*t))/(k^2 + 1)",
    ),
    "fast and slow": (
        "t=3, k=1e6, c=0.5",
        "a' = -k*a; b' = k*a - c*b; a(0) = 1; b(0) = 0; b(t)",
        "k/(k - c)*exp(-c*t)",
    ),
    "moving switch": (
        "t=5, T=2, k=0.3",
        "c' = (t < T) - k*c; c(0) = 0; c(t)",
        "-expm1(-k*T)/k*exp(-k*(t - T))",
    ),
    "repeated doses": (
        "t=100, P=24, k=0.1",
        "c' = where(mod(t, P) < 0.01, 100, 0) - k*c; c(0) = 0; c(t)",
        "100*expm1(0.01*k)/k*sum(exp(-k*(t - j*P)), j=0..4)",
    ),
    "doses in a loop": (
        "t=100, P=24",
        "c' = sum(j*P < t < j*P + 0.01, j=1..3)*t; c(0) = 0; c(t)",
        "0.06*P + 1.5e-4",
    ),
    "crests": ("t=20, a=0.9999", "y' = sin(t) > a; y(0) = 0; y(t)", "6*acos(a)"),
    "smooth pulse": ("t=100, s=1e-4", "y' = exp(-((t - 40)/s)^2); y(0) = 0; y(t)", "s*sqrt(pi)"),
    "pulses in a loop": (
        "t=80, s=0.01",
        "y' = sum(exp(-((t - 24*j)/s)^2), j=1..3); y(0) = 0; y(t)",
        "3*s*sqrt(pi)",
    ),
    "pulses under mod": (
        "t=80, s=0.01",
        "y' = exp(-((mod(t, 24) - 12)/s)^2); y(0) = 0; y(t)",
        "3*s*sqrt(pi)",
    ),
    "pulses of a wave": ("t=20, k=1e4", "y' = abs(sin(t))*exp(k*(cos(t) - 1)); y(1) = 0; y(t)", "6/k"),
    "a barrier": (
        "t=100, s=1e-3",
        "x' = 1; y' = exp(-((x - 37)/s)^2); x(0) = 0; y(0) = 1; y(t)",
        "1 + s*sqrt(pi)",
    ),
    "a window in a state": ("w=0.01", "x' = 1; y' = (x - 5)^2 < w; x(0) = 0; y(0) = 0; y(10)", "2*sqrt(w)"),
    "doses after a lag": (
        "A=2, L=1, P=3",
        "y' = A*t*(t > L)*(mod(t - L, P) < 1); y(0) = 0; y(6)",
        "A*(2*L + P + 1)",
    ),
    "a sign by division": ("t=3, a=1", "x' = 1; y' = -x/abs(x); x(0) = -a; y(0) = 0; y(t)", "2*a - t"),
    "the area after a lag": (
        "L=1, k=0.3",
        "c' = (t > L) - k*c; c(0) = 0; integral(c(s), s=0..9)",
        "(9 - L)/k + expm1(-k*(9 - L))/k^2",
    ),
    "the time above a level": (
        "a=0.2",
        "g' = -2*g; c' = g - c; g(0) = 1; c(0) = 0; integral(c(s) > a, s=0..100)",
        "r = sqrt(1 - 4*a); ln((1 + r)/(1 - r))",
    ),
    "infinite at the start": ("t=3, b=0.5", "S' = -b*t^(b - 1)*S; S(0) = 1; S(t)", "exp(-t^b)"),
    "steeply so": ("t=3, b=0.1", "S' = -b*t^(b - 1)*S; S(0) = 1; S(t)", "exp(-t^b)"),
    "brief drive": ("t=100, s=1e-5", "y' = t*exp(-t/s); y(0) = 0; y(t)", "s^2"),
    "kink in time": ("t=3, T=1", "y' = max(t - T, 0); y(0) = 0; y(t)", "(t - T)^2/2"),
    "threshold": ("t=3, a=2, L=1.5", "y' = where(y < L, a, 1/y); y(0) = 0; y(t)", "sqrt(L^2 + 2*(t - L/a))"),
    "drag": ("t=3, c=0.2", "v' = -1 - c*v*abs(v); v(0) = 1; v(t)", "r = sqrt(c); -tanh(r*t - atan(r))/r"),
    "drag from rest": ("t=3, c=0.2", "v' = -1 - c*v*abs(v); v(0) = 0; v(t)", "-tanh(sqrt(c)*t)/sqrt(c)"),
    "with a root inside": ("t=1, a=2", "y' = root(u^3 == -a*y^3, u=-1); y(0) = 1; y(t)", "exp(-cbrt(a)*t)"),
    "under a root": ("k=0.3", "y'(t) = -k*y; y(0) = 1; root(y(s) == 0.5, s=1)", "ln(2)/k"),
    "under an integral": ("k=0.3", "y' = -k*y; y(0) = 1; integral(y(s), s=0..4)", "-expm1(-4*k)/k"),
    "in a loop": ("k=0.3", "y' = -k*y; y(0) = 1; sum(y(j), j=1..3)", "sum(exp(-k*j), j=1..3)"),
}


@pytest.mark.parametrize("name", CASES)
def test_a_solution_equals_its_closed_form(name):
    check(*CASES[name], floor=1e-13 * (name in ("stiff", "fast and slow")))


@pytest.mark.parametrize(
    "name", ["start time", "named variable", "moving switch", "kink in time", "threshold", "drag"]
)
def test_second_partials(name):
    check(*CASES[name], hessian=True, floor=1e-11)


@pytest.mark.parametrize("time", [1e-12, 1e-5, 1e12])
@pytest.mark.parametrize("amount", [1e-12, 1e12])
def test_units_do_not_matter(time, amount):
    header = f"t={7 * time}, r={1.1 / time}, K={600 * amount}, a={2 * amount}"
    check(header, "N' = r*N*(1 - N/K); N(0) = a; N(t)", "K/(1 + (K/a - 1)*exp(-r*t))")
    check(header, "x'' = -r^2*x; x(0) = a; x'(0) = r*K; x(t)", "a*cos(r*t) + K*sin(r*t)")


@pytest.mark.parametrize("size", [3, 40])
def test_random_linear_systems_against_the_matrix_exponential(size):
    solve = revdiff.compile("f(t, A, start): y' = A @ y; y(0) = start; y(t)", wrt="t")
    for seed, stiffness in enumerate([0, 1, 3, 6 if size < 10 else 4]):
        random = np.random.default_rng(seed)
        basis = np.linalg.qr(random.normal(size=(size, size)))[0]
        matrix = -(basis * np.logspace(-0.5, stiffness, size)) @ basis.T
        value, slope = solve.value_and_grad(2.0, matrix, start := random.normal(size=size))
        expected = expm(2 * matrix) @ start
        np.testing.assert_allclose(value, expected, atol=1e-8 * abs(expected).max())
        exact = expm(2 * matrix) @ (matrix @ start)
        np.testing.assert_allclose(slope, exact, atol=1e-8 * abs(exact).max())


def van_der_pol(y, t, p):
    return [y[1], p * (1 - y[0] ** 2) * y[1] - y[0]]


def oregonator(y, t, p):
    return [
        p * (y[1] + y[0] * (1 - 8.375e-6 * y[0] - y[1])),
        (y[2] - (1 + y[0]) * y[1]) / p,
        0.161 * (y[0] - y[2]),
    ]


def hires(y, t, p):
    bound = p * y[5] * y[7]
    return [
        -1.71 * y[0] + 0.43 * y[1] + 8.32 * y[2] + 0.0007,
        1.71 * y[0] - 8.75 * y[1],
        -10.03 * y[2] + 0.43 * y[3] + 0.035 * y[4],
        8.32 * y[1] + 1.71 * y[2] - 1.12 * y[3],
        -1.745 * y[4] + 0.43 * y[5] + 0.43 * y[6],
        -bound + 0.69 * y[3] + 1.71 * y[4] - 0.43 * y[5] + 0.69 * y[6],
        bound - 1.81 * y[6],
        -bound + 1.81 * y[6],
    ]


def robertson(y, t, p):
    slow, fast = p * y[0] - 1e4 * y[1] * y[2], 3e7 * y[1] ** 2
    return [-slow, slow - fast, fast]


def arenstorf(y, t, p):
    earth, moon = (((y[0] + x) ** 2 + y[1] ** 2) ** -1.5 for x in (p, p - 1))
    return [
        y[2],
        y[3],
        y[0] + 2 * y[3] - (1 - p) * (y[0] + p) * earth - p * (y[0] + p - 1) * moon,
        y[1] - 2 * y[2] - (1 - p) * y[1] * earth - p * y[1] * moon,
    ]


# SciPy's own partials lose digits across Van der Pol's jump, and at Robertson's last time.
CLASSICS = [
    (van_der_pol, [2, 0], 1000.0, [0, 500, 2000], 1e-13, 1e-5),
    (oregonator, [1, 2, 3], 77.27, [0, 30, 360], 1e-12, 1e-8),
    (hires, [1, 0, 0, 0, 0, 0, 0, 0.0057], 280.0, [0, 5, 321.8122], 1e-13, 1e-8),
    (robertson, [1, 0, 0], 0.04, [0, 1, 1e5, 1e11], 1e-12, 1e-4),
    (arenstorf, [0.994, 0, 0, -2.0015851063790825], 0.012277471, [0, 5, 16], 1e-13, 1e-8),
]


@pytest.mark.parametrize("problem", CLASSICS, ids=lambda problem: problem[0].__name__)
def test_classic_hard_problems_against_scipy(problem):
    """SciPy solves the sensitivity equations, whose rates a complex step gives."""
    rates, start, p, times, tolerance, of_last_partials = problem
    size = len(start)

    def with_tangent(t, y):
        moved = np.array(rates(y[:size] + 1e-100j * y[size:], t, p + 1e-100j))
        return np.concatenate([moved.real, moved.imag * 1e100])

    options = {"rtol": tolerance, "atol": 1e-24 if rates is robertson else 1e-17, "t_eval": times}
    method = "DOP853" if rates is arenstorf else "LSODA"
    expected = solve_ivp(with_tangent, (0, times[-1]), [*start, *[0] * size], method, **options).y.T
    found = np.hstack(revdiff.compile(lambda p: revdiff.odeint(rates, start, times, (p,))).value_and_grad(p))
    np.testing.assert_allclose(found[:-1], expected[:-1], rtol=1e-8)
    np.testing.assert_allclose(found[-1, :size], expected[-1, :size], rtol=1e-8)
    np.testing.assert_allclose(found[-1, size:], expected[-1, size:], rtol=of_last_partials)


def test_a_partial_across_van_der_pols_jump():
    """The values are smooth enough in the parameter for a high-order difference to judge it."""

    def position(p):
        return revdiff.odeint(van_der_pol, [2, 0], [0, 2000], (p,), tolerance=1e-11)[1, 0]

    weights = {1: 3 / 4, 2: -3 / 20, 3: 1 / 60}
    expected = sum(w * (position(1000.0 + 5 * k) - position(1000.0 - 5 * k)) / 5 for k, w in weights.items())
    found = revdiff.grad(lambda p: revdiff.odeint(van_der_pol, [2, 0], [0, 2000], (p,))[1, 0])(1000.0)
    assert found == pytest.approx(expected, rel=3e-8)


def test_arenstorfs_orbit_closes():
    rates, start, p, *_ = CLASSICS[-1]
    np.testing.assert_allclose(
        revdiff.odeint(rates, start, [0, 17.065216560157964], (p,))[1], start, atol=2e-8
    )


LORENZ = "x' = 10*(y - x); y' = x*(a*28 - z) - y; z' = x*y - 8/3*z; x(0) = 1; y(0) = 1; z(0) = 1; "


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("y' = a*y^2; y(0) = 1; y(2)", "blows up at t = 1\n"),
        ("y' = a*y^2; y(0) = 1; y(1)", "blows up at t = 1\n|too sensitive"),
        ("y' = a + y^2; y(0) = 0; y(-2)", "blows up at t = -1.5708\n"),
        ("y' = a*y; y(0) = 1; y(800)", "blows up at t = 70"),
        ("y' = a/(t - 1); y(0) = 1; y(2)", "at t = 1\n"),
        ("y'(s) = sqrt(a - s); y(0) = 1; y(2)", "NaN or infinite at s = 1\n"),
        ("y' = -a*sign(y); y(0) = 1; y(2)", "sticks at t = 1,"),
        ("y' = -a*y; y(0) = 1; y(inf)", "only at a finite time"),
        (LORENZ + "x(60)", "too sensitive"),
        (LORENZ + "x(2000)", "too sensitive"),
    ],
)
def test_what_is_not_reached_is_an_error(body, cause):
    with pytest.raises(revdiff.DomainError, match=cause) as caught:
        revdiff.evaluate(f"f(a=1): {body}")
    assert str(caught.value).endswith(" " + "^" * len(body.rpartition("; ")[2]))


def test_jumps_that_would_part_spoil_only_their_own_partials():
    result = revdiff.evaluate("f(a=1, b=1, k=2): y' = k*(t > a)*(t > b); y(0) = 0; y(3)")
    np.testing.assert_allclose([result.value, *result.grad.values()], [4, np.nan, np.nan, 2], rtol=1e-8)


@pytest.mark.parametrize("rate", [1e6, 1e8, 1e10])
def test_slopes_in_time_after_a_fast_transient(rate):
    system = "a' = k*(b - a); b' = k*(a - b) - 0.1*b; a(0) = 1; b(0) = 0; "
    found = revdiff.evaluate(f"f(t=3): k = {rate}; {system} a(t)", hessian=True)
    with mpmath.workdps(40):
        matrix = mpmath.matrix([[-rate, rate], [rate, -rate - mpmath.mpf(0.1)]])
        expected = [float((mpmath.expm(3 * matrix) * matrix**n)[0, 0]) for n in range(3)]
    np.testing.assert_allclose(numbers(found), expected, rtol=1e-8)


def test_chaos_is_followed_for_as_long_as_it_can_be():
    def rates(t, v):
        return [10 * (v[1] - v[0]), v[0] * (28 - v[2]) - v[1], v[0] * v[1] - 8 / 3 * v[2]]

    expected = solve_ivp(rates, (0, 18), [1, 1, 1], "DOP853", rtol=3e-14, atol=1e-16).y[0, -1]
    assert revdiff.evaluate(f"f(a=1): {LORENZ}x(18)", wrt=[]).value == pytest.approx(expected, rel=1e-8)


def test_a_time_past_a_blow_up_spoils_no_other():
    found = revdiff.compile("f(t): y' = y^2; y(0) = 1; y(t)")([0.5, 2, 0.75, -1])
    np.testing.assert_allclose(found, [2, np.nan, 4, 0.5], rtol=1e-8)
