"""The Taylor series of ln Γ about 2."""

from __future__ import annotations

from math import fsum

_ONE_MINUS_EULER = 0.42278433509846713


def _zeta_minus_one(k: int, n: int = 100) -> float:
    """The first terms, and the Euler-Maclaurin formula for the rest."""
    rising = k * (k + 1) * (k + 2)
    tail = [
        n / (k - 1),
        0.5,
        k / (12 * n),
        -rising / (720 * n**3),
        rising * (k + 3) * (k + 4) / (30240 * n**5),
    ]
    return fsum([*(1 / j**k for j in range(2, n)), *(term / n**k for term in tail)])


COEFFICIENTS = [(-1) ** k * _zeta_minus_one(k) / k for k in range(30, 1, -1)] + [_ONE_MINUS_EULER]


def log_gamma_near_two(t: float) -> float:
    """ln Γ(2 + t), for |t| ≤ ½."""
    total = 0.0
    for coefficient in COEFFICIENTS:
        total = total * t + coefficient
    return total * t
