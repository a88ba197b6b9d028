"""Fits the polynomials of the native elementary functions, and writes them to coefficients.py.

python tools/fit_polynomials.py
"""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import mpmath as mp

OUTPUT = Path(__file__).parent.parent / "src/revdiff/native/elementary/coefficients.py"
NODES = 96
mp.mp.prec = 400


class Fit(NamedTuple):
    """A polynomial P close to `function` on `interval`. An error in P costs `weight` times as much."""

    name: str
    meaning: str
    function: Callable[[mp.mpf], mp.mpf]
    weight: Callable[[mp.mpf], mp.mpf]
    interval: tuple[float, float]
    terms: int


def of_square(function: Callable[[mp.mpf], mp.mpf]) -> Callable[[mp.mpf], mp.mpf]:
    return lambda square: function(mp.sqrt(square))


def erfc_excess(t: mp.mpf) -> mp.mpf:
    x = 4 * (0.5 + t) / (0.5 - t)
    return (1 + 2 * x) * mp.exp(x * x) * mp.erfc(x) - 1


def inverse_gamma_near(centre: int) -> Fit:
    return Fit(
        f"INVERSE_GAMMA_NEAR_{centre}",
        f"1/gamma({centre} + t) = 1 + t P(t) for |t| ≤ 1/2",
        lambda t: (mp.rgamma(centre + t) - 1) / t,
        lambda t: t / (mp.rgamma(centre + t) - 1),
        (-0.5, 0.5),
        16,
    )


def stirling_remainder(inverse: mp.mpf) -> mp.mpf:
    x = 1 / inverse
    return x * (mp.loggamma(x) - (x - 0.5) * mp.log(x) + x - mp.log(2 * mp.pi) / 2)


FITS = [
    Fit(
        "EXP",
        "exp(r) = 1 + r + r² P(r) for |r| ≤ ln(2)/2",
        lambda r: (mp.expm1(r) - r) / r**2,
        lambda r: r**2 / mp.expm1(r),
        (-0.3466, 0.3466),
        10,
    ),
    Fit(
        "LN",
        "2 atanh(u/2) = u + u³ (1/12 + P(u²)) for |u| ≤ 0.344, with 1/12 rounded to a double",
        of_square(lambda u: (2 * mp.atanh(u / 2) - u) / u**3 - 1 / 12),
        lambda square: square,
        (0, 0.1178),
        8,
    ),
    Fit(
        "SIN",
        "sin(r) = r - r³ P(r²) for |r| ≤ π/4",
        of_square(lambda r: (r - mp.sin(r)) / r**3),
        lambda square: square,
        (0, 0.617),
        6,
    ),
    Fit(
        "COS",
        "cos(r) = 1 + r² P(r²) for |r| ≤ π/4",
        of_square(lambda r: (mp.cos(r) - 1) / r**2),
        lambda square: square,
        (0, 0.617),
        7,
    ),
    Fit(
        "ASIN",
        "asin(x) = x + x³ P(x²) for |x| ≤ 1/2",
        of_square(lambda x: (mp.asin(x) - x) / x**3),
        lambda square: square,
        (0, 0.25),
        12,
    ),
    Fit(
        "ATAN",
        "atan(x) = x + x³ P(x²) for |x| ≤ 1",
        of_square(lambda x: (mp.atan(x) - x) / x**3),
        lambda square: square,
        (0, 1),
        20,
    ),
    Fit(
        "INVERSE_CBRT",
        "1/cbrt(1 + f) = P(f) for √½ ≤ 1 + f ≤ √2",
        lambda f: 1 / mp.cbrt(1 + f),
        lambda f: mp.cbrt(1 + f),
        (-0.293, 0.4143),
        11,
    ),
    Fit(
        "ERF",
        "erf(x) = x + x P(x²) for |x| ≤ 1",
        of_square(lambda x: mp.erf(x) / x - 1),
        of_square(lambda x: x / mp.erf(x)),
        (0, 1),
        12,
    ),
    Fit(
        "ERFC",
        "(1 + 2x) exp(x²) erfc(x) = 1 + P(x/(x + 4) - 1/2) for 1/2 ≤ x ≤ 28",
        erfc_excess,
        lambda t: 1 / (1 + erfc_excess(t)),
        (-0.389, 0.375),
        21,
    ),
    inverse_gamma_near(1),
    inverse_gamma_near(2),
    Fit(
        "STIRLING",
        "lgamma(x) = (x - 1/2) ln(x) - x + ln(2π)/2 + P(1/x²)/x for x ≥ 8",
        of_square(stirling_remainder),
        mp.sqrt,
        (0, 1 / 64),
        6,
    ),
]


def solve(fit: Fit) -> tuple[list[float], mp.mpf]:
    """The coefficients, lowest power first, and the largest weighted error.

    Least squares at Chebyshev nodes comes within a bit of the minimax polynomial. Coefficients are rounded
    to doubles one at a time, so that the later ones make up for the rounding of the earlier.
    """
    low, high = map(mp.mpf, fit.interval)
    nodes = [low + (high - low) * (1 + mp.cospi(mp.mpf(i + 0.5) / NODES)) / 2 for i in range(NODES)]
    columns = [[fit.weight(x) * x**power for x in nodes] for power in range(fit.terms)]
    errors = [fit.weight(x) * fit.function(x) for x in nodes]
    gram = mp.matrix([[mp.fdot(a, b) for a in columns] for b in columns])
    coefficients = []
    for power, column in enumerate(columns):
        overlaps = [mp.fdot(free, errors) for free in columns[power:]]
        coefficients.append(float(mp.lu_solve(gram[power:, power:], overlaps)[0]))
        errors = [error - coefficients[-1] * entry for error, entry in zip(errors, column, strict=True)]
    return coefficients, max(map(abs, errors))


def split(number: mp.mpf, *widths: int) -> list[float]:
    """Doubles of so many bits each that add up to `number`. All are positive, lest inf - inf arise."""
    parts = []
    for width in widths:
        parts.append(float(mp.fadd(number, 0, prec=width, rounding="d")))
        number -= parts[-1]
    return parts


def two_over_pi_words(count: int) -> list[str]:
    with mp.workprec(64 * count + 64):
        bits = int(mp.ldexp(2 / mp.pi, 64 * (count - 1)))
    return [f"0x{bits >> 64 * place & 2**64 - 1:016X}" for place in reversed(range(count))]


def entry(name: str, comment: str, items: list[float] | list[str]) -> str:
    return f"# {comment}\n{name} = (\n" + "".join(f"    {item},\n" for item in items) + ")\n"


def source() -> str:
    entries = [
        '"""Written by tools/fit_polynomials.py. Each polynomial P is listed lowest power first."""\n',
        entry("LN2", "ln(2). The first part times an exponent is exact.", split(mp.log(2), 41, 53)),
        entry("LOG10_2", "log10(2), split likewise.", split(mp.log10(2), 41, 53)),
        entry(
            "HALF_PI", "π/2. The second part times a 24-bit integer is exact.", split(mp.pi / 2, 53, 29, 53)
        ),
        entry("STIRLING_CONSTANT", "(ln(2π) - 1)/2.", split((mp.log(2 * mp.pi) - 1) / 2, 53, 53)),
        entry("TWO_OVER_PI", "2/π in base 2^64, from its whole part on.", two_over_pi_words(20)),
    ]
    for fit in FITS:
        coefficients, error = solve(fit)
        comment = f"{fit.meaning}; error 2^{float(mp.log(error, 2)):.1f}."
        entries.append(entry(fit.name, comment, coefficients))
    return "\n".join(entries)


if __name__ == "__main__":
    OUTPUT.write_text(source(), encoding="utf-8")
