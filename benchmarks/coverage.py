"""How often 95% limits hold the truth, under each loss."""

from tests.fitting.simulations import coverage

DATA_SETS, TARGET = 4000, (0.93, 0.97)


def main():
    for kind in ("squares", "sigma", "sigma_x", "poisson", "huber"):
        shares = zip(("intervals", "confidence", "prediction"), coverage(kind, DATA_SETS), strict=True)
        cells = (f"{name} {x:.1%}{'' if TARGET[0] <= x <= TARGET[1] else ' MISSED'}" for name, x in shares)
        print(f"{kind:10}{', '.join(cells)}", flush=True)
