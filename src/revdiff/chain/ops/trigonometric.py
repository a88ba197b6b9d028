"""Circular and hyperbolic functions, and their inverses."""

from __future__ import annotations

import math

from revdiff.chain.masks import both, is_nonzero
from revdiff.chain.op import Rule, elementwise
from revdiff.chain.ops import composed, ieee

_FIRST_QUADRANT = [(0.2, 1.4)]
_INSIDE_ONE = [(-0.9, 0.9)]


def _from_libm(
    name: str, summary: str, slope: Rule, on_error: Rule = lambda x: math.nan, **options: object
) -> None:
    """A function that `math` has under this name, and NumPy too, but for spelling inverses `arc…`."""
    numpy = "arc" + name[1:] if name.startswith("a") else name
    aliases = [numpy] if numpy != name else []
    floats = ieee.total(getattr(math, name), on_error)
    elementwise(f"{name}(x)", summary, slope, floats=floats, numpy=numpy, aliases=aliases, **options)


_from_libm("sin", "sine", lambda m, x, out: m.cos(x), odd_series=(1, -1 / 6, 1 / 120, -1 / 5040))
_from_libm("cos", "cosine", lambda m, x, out: -m.sin(x), even_series=(1, -1 / 2, 1 / 24, -1 / 720))
_from_libm(
    "tan",
    "tangent",
    lambda m, x, out: 1.0 + m.pow(out, 2.0),
    odd_series=(1, 1 / 3, 2 / 15, 17 / 315),
    domain=_FIRST_QUADRANT,
)
elementwise(
    "sec(x)",
    "1 / cos(x)",
    lambda m, x, out: out * m.tan(x),
    definition=composed.sec,
    even_series=(1, 1 / 2, 5 / 24, 61 / 720),
    domain=_FIRST_QUADRANT,
)
elementwise(
    "csc(x)",
    "1 / sin(x)",
    lambda m, x, out: -(out * m.cot(x)),
    definition=composed.csc,
    domain=_FIRST_QUADRANT,
)
elementwise(
    "cot(x)",
    "1 / tan(x)",
    lambda m, x, out: -m.pow(m.csc(x), 2.0),
    definition=composed.cot,
    domain=_FIRST_QUADRANT,
)
_from_libm(
    "asin",
    "inverse sine",
    lambda m, x, out: m.div(1.0, m.sqrt(m.one_minus_square(x))),
    odd_series=(1, 1 / 6, 3 / 40, 5 / 112),
    domain=_INSIDE_ONE,
)
_from_libm(
    "acos", "inverse cosine", lambda m, x, out: m.div(-1.0, m.sqrt(m.one_minus_square(x))), domain=_INSIDE_ONE
)
_from_libm(
    "atan", "inverse tangent", lambda m, x, out: m.lorentzian(x), odd_series=(1, -1 / 3, 1 / 5, -1 / 7)
)
elementwise(
    "lorentzian",
    "1 / (1 + x^2)",
    lambda m, x, out: -2.0 * (x * out) * out,  # The quotient rule would underflow on the way.
    definition=lambda m, x: m.div(1.0, 1.0 + m.pow(x, 2.0)),
)
elementwise(
    "atan2(y, x)",
    "the angle of the point (x, y), from -pi to pi",
    lambda m, y, x, out: m.div(m.direction(x, y), m.hypot(x, y)),
    lambda m, y, x, out: -m.div(m.direction(y, x), m.hypot(x, y)),
    floats=math.atan2,
    numpy="arctan2",
    aliases=["arctan2"],
    pins=lambda m, y, x, out: (
        both(m, m.is_equal(y, 0.0), is_nonzero(m, x)),
        both(m, m.is_equal(x, 0.0), is_nonzero(m, y)),
    ),
    kink=lambda m, y, x, out: both(m, m.is_equal(y, 0.0), m.is_at_most(x, 0.0)),
)

_from_libm(
    "sinh",
    "hyperbolic sine",
    lambda m, x, out: m.cosh(x),
    lambda x: math.copysign(math.inf, x),
    odd_series=(1, 1 / 6, 1 / 120, 1 / 5040),
)
_from_libm(
    "cosh",
    "hyperbolic cosine",
    lambda m, x, out: m.sinh(x),
    lambda x: math.inf,
    even_series=(1, 1 / 2, 1 / 24, 1 / 720),
)
# Not 1 - tanh², which is 0 from x = 19 on.
_from_libm(
    "tanh",
    "hyperbolic tangent",
    lambda m, x, out: m.sech_squared(x),
    odd_series=(1, -1 / 3, 2 / 15, -17 / 315),
)
elementwise(
    "sech_squared",
    "1 / cosh(x)^2",
    lambda m, x, out: -2.0 * m.tanh(x) * out,
    definition=composed.sech_squared,
)
_from_libm(
    "asinh",
    "inverse hyperbolic sine",
    lambda m, x, out: m.div(1.0, m.hypot(x, 1.0)),
    odd_series=(1, -1 / 6, 3 / 40, -5 / 112),
)
_from_libm(
    "acosh",
    "inverse hyperbolic cosine",
    lambda m, x, out: m.div(1.0, m.sqrt(x - 1.0) * m.sqrt(x + 1.0)),
    domain=[(1.2, 4.0)],
)
_from_libm(
    "atanh",
    "inverse hyperbolic tangent",
    lambda m, x, out: m.div(1.0, m.one_minus_square(x)),
    lambda x: x * math.inf if abs(x) == 1 else math.nan,
    odd_series=(1, 1 / 3, 1 / 5, 1 / 7),
    domain=_INSIDE_ONE,
)
