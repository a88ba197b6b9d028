"""Formulas as mpmath computes them, with no help from revdiff."""

import mpmath as mp


def _real(function):
    def wrapped(*arguments):
        result = function(*arguments)
        return mp.nan if mp.im(result) else mp.re(result)

    return wrapped


def _sinc(x):
    return mp.sinc(mp.pi * x)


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
