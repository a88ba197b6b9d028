"""Formulas as mpmath computes them, with no help from revdiff."""

from functools import partial

import mpmath as mp


def _real(function):
    def wrapped(*arguments):
        result = function(*arguments)
        return mp.nan if mp.im(result) else mp.re(result)

    return wrapped


def _sinc(x):
    return mp.sinc(mp.pi * x)


def complex_voigt(x, sigma, gamma):
    z = mp.mpc(x, gamma) / (sigma * mp.sqrt(2))
    return mp.exp(-z * z) * mp.erfc(-1j * z) / (sigma * mp.sqrt(2 * mp.pi))


FUNCTIONS = {
    **{
        name: getattr(mp, name)
        for name in ("sin", "cos", "tan", "sec", "csc", "cot", "atan", "atan2", "sinh", "cosh")
    },
    **{
        name: getattr(mp, name) for name in ("tanh", "asinh", "exp", "expm1", "hypot", "erf", "erfc", "gamma")
    },
    **{name: getattr(mp, name) for name in ("digamma", "floor", "ceil", "sign")},
    **{
        name: _real(getattr(mp, name))
        for name in ("asin", "acos", "acosh", "atanh", "ln", "log10", "log1p", "sqrt")
    },
    "arcsin": _real(mp.asin),
    "abs": abs,
    "round": mp.nint,
    "log2": _real(lambda x: mp.log(x, 2)),
    "pow": _real(mp.power),
    "cbrt": lambda x: mp.sign(x) * mp.cbrt(abs(x)),
    "factorial": mp.factorial,
    "lgamma": lambda x: mp.log(abs(mp.gamma(x))),
    "mod": lambda x, y: x - y * mp.floor(x / y),
    "sigmoid": lambda x: 1 / (1 + mp.exp(-x)),
    "softplus": lambda x: mp.log1p(mp.exp(x)),
    "relu": lambda x: max(x, 0),
    "logaddexp": lambda x, y: mp.log(mp.exp(x) + mp.exp(y)),
    "xlogy": _real(lambda x, y: x * mp.log(y)),
    "sinc": _sinc,
    **{name: getattr(mp, name) for name in ("sech", "csch", "coth", "erfinv", "rgamma", "beta")},
    **{f"bessel{letter}": _real(getattr(mp, f"bessel{letter}")) for letter in "jyik"},
    **{f"{x}{n}": _real(partial(getattr(mp, f"bessel{x}"), n)) for x in "jyik" for n in range(2)},
    "normcdf": mp.ncdf,
    "log_ndtr": lambda x: mp.log(mp.ncdf(x)) if x < 0 else mp.log1p(-mp.ncdf(-x)),
    "ndtri": lambda p: mp.sqrt(2) * mp.erfinv(2 * p - 1),
    "erfcinv": lambda y: mp.erfinv(1 - y),
    "erfcx": lambda x: mp.exp(x * x) * mp.erfc(x),
    "betaln": lambda a, b: mp.log(abs(mp.beta(a, b))),
    "gammainc": lambda a, x: mp.gammainc(a, 0, x, regularized=True),
    "gammaincc": lambda a, x: mp.gammainc(a, x, regularized=True),
    "betainc": lambda a, b, x: mp.betainc(a, b, 0, x, regularized=True),
    "betaincc": lambda a, b, x: mp.betainc(a, b, x, 1, regularized=True),
    "stdtr": lambda n, t: (
        0.5 + t * mp.hyp2f1(0.5, (n + 1) / 2, 1.5, -t * t / n) / mp.sqrt(n) / mp.beta(n / 2, 0.5)
    ),
    "xlog1py": _real(lambda x, y: x * mp.log1p(y)),
    "lambertw": _real(mp.lambertw),
    "voigt": lambda x, sigma, gamma: mp.re(complex_voigt(x, sigma, gamma)),
    "wofz_imag": lambda x, y: mp.sqrt(mp.pi) * mp.im(complex_voigt(x, mp.sqrt(0.5), y)),
    "where": lambda condition, a, b: a if condition else b,
    "max": max,
    "min": min,
}


def function_of(names, body):
    """The body, written in Python's syntax, as a function of mpmath numbers."""
    return eval(f"lambda {', '.join(names)}: {body}", {**FUNCTIONS, "pi": mp.pi})


def derivative(function, point, *axes):
    """The partial in each of these arguments in turn, by differences at high precision."""
    with mp.workdps(40):
        orders = [axes.count(axis) for axis in range(len(point))]
        return float(mp.diff(function, [mp.mpf(float(x)) for x in point], orders))
