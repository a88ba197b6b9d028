"""The elementary functions in LLVM IR, for any number of lanes and with no calls to a library.

Each one reduces its argument to a short interval, evaluates a polynomial there, and undoes the reduction.
docs/accuracy.md lists the measured errors.
"""

from __future__ import annotations

from collections.abc import Callable

from revdiff.native.elementary.arithmetic import fused
from revdiff.native.elementary.error_function import erf, erfc
from revdiff.native.elementary.exponential import exp, expm1
from revdiff.native.elementary.gamma_function import gamma, lgamma
from revdiff.native.elementary.hyperbolic import acosh, asinh, atanh, cosh, sinh, tanh
from revdiff.native.elementary.inverse_trigonometric import acos, asin, atan, atan2
from revdiff.native.elementary.logarithm import ln, log1p, log2, log10
from revdiff.native.elementary.powers import constant_power, power
from revdiff.native.elementary.roots import cbrt, hypot
from revdiff.native.elementary.rounding import ceil, floor, mod, nearest
from revdiff.native.elementary.trigonometric import cos, sin, tan
from revdiff.native.values import Value

__all__ = ["FUNCTIONS", "constant_power", "fused"]

FUNCTIONS: dict[str, Callable[..., Value]] = {
    "exp": exp,
    "expm1": expm1,
    "ln": ln,
    "log2": log2,
    "log10": log10,
    "log1p": log1p,
    "sin": sin,
    "cos": cos,
    "tan": tan,
    "asin": asin,
    "acos": acos,
    "atan": atan,
    "atan2": atan2,
    "sinh": sinh,
    "cosh": cosh,
    "tanh": tanh,
    "asinh": asinh,
    "acosh": acosh,
    "atanh": atanh,
    "cbrt": cbrt,
    "pow": power,
    "hypot": hypot,
    "floor": floor,
    "ceil": ceil,
    "round": nearest,
    "mod": mod,
    "erf": erf,
    "erfc": erfc,
    "gamma": gamma,
    "lgamma": lgamma,
}
