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
from revdiff.native.ir.registers import Register

__all__ = ["FUNCTIONS", "constant_power", "fused"]

_NAMED_ALIKE: list[Callable[..., Register]] = [
    *(exp, expm1, ln, log2, log10, log1p, sinh, cosh, tanh, asinh, acosh, atanh),
    *(sin, cos, tan, asin, acos, atan, atan2),
    *(cbrt, hypot, floor, ceil, mod, erf, erfc, gamma, lgamma),
]
FUNCTIONS = {function.__name__: function for function in _NAMED_ALIKE}
FUNCTIONS.update(pow=power, round=nearest)
