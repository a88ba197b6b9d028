"""The error function, the gamma family and sinc. Each family holds all its own derivatives."""

from __future__ import annotations

import math

from revdiff.chain.algebra import Algebra
from revdiff.chain.op import Value, elementwise
from revdiff.chain.ops import composed, ieee
from revdiff.chain.ops.arithmetic import POSITIVE


def _bell(m: Algebra, x: Value, out: Value) -> Value:
    return 2.0 / math.sqrt(math.pi) * m.exp(-m.pow(x, 2.0))


elementwise(
    "erf(x)",
    "error function",
    _bell,
    floats=math.erf,
    numpy="special.erf",
    odd_series=[2 / math.sqrt(math.pi) / n for n in (1, -3, 10, -42)],
)
elementwise(
    "erfc(x)",
    "1 - erf(x), accurate for large x",
    lambda m, x, out: -_bell(m, x, out),
    floats=math.erfc,
    numpy="special.erfc",
)
elementwise(
    "gamma(x)",
    "gamma function",
    lambda m, x, out: out * m.digamma(x),
    floats=ieee.total(math.gamma, ieee.gamma_on_error),
    numpy="special.gamma",
    domain=[POSITIVE],
)
elementwise(
    "factorial(n)",
    "n!, and gamma(n + 1) between whole numbers",
    lambda m, n, out: out * m.digamma(n + 1.0),
    definition=lambda m, n: m.select(m.is_equal(m.floor(n), n), m.round(m.gamma(n + 1.0)), m.gamma(n + 1.0)),
    domain=[POSITIVE],
)
elementwise(
    "lgamma(x)",
    "ln(abs(gamma(x)))",
    lambda m, x, out: m.digamma(x),
    floats=ieee.total(ieee.log_gamma, lambda x: math.inf),
    numpy="special.gammaln",
    aliases=["gammaln"],
    domain=[POSITIVE],
)
elementwise(
    "digamma(x)",
    "the derivative of lgamma",
    lambda m, x, out: m.polygamma_n(x, 1),
    definition=lambda m, x: m.polygamma_n(x, 0),
    numpy="special.psi",
    domain=[POSITIVE],
)
elementwise(
    "polygamma_n",
    "the n-th derivative of digamma",
    lambda m, x, out, n: m.polygamma_n(x, n + 1),
    settings=["n"],
    definition=composed.polygamma_n,
    domain=[POSITIVE],
)
elementwise(
    "sinc(x)",
    "sin(pi*x) / (pi*x), and 1 at 0",
    lambda m, x, out: m.sinc_n(x, 1),
    definition=lambda m, x: m.sinc_n(x, 0),
    even_series=[(-(math.pi**2)) ** k / math.factorial(2 * k + 1) for k in range(4)],
)
elementwise(
    "sinc_n",
    "the n-th derivative of sinc",
    lambda m, x, out, n: m.sinc_n(x, n + 1),
    settings=["n"],
    definition=composed.sinc_n,
)
