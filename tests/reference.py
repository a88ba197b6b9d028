"""Readers of the reference data, for tests and benchmarks."""

import csv
import json
from pathlib import Path
from typing import NamedTuple


class Equation(NamedTuple):
    name: str
    body: str  # Valid Python too.
    ranges: dict[str, tuple[float, float]]

    @property
    def text(self):
        return f"f({', '.join(self.ranges)}): {self.body}"

    def text_at(self, point):
        values = ", ".join(f"{name}={float(x)!r}" for name, x in zip(self.ranges, point, strict=True))
        return f"f({values}): {self.body}"

    def sample(self, generator, size=None):
        return [generator.uniform(low, high, size) for low, high in self.ranges.values()]


def feynman(folder):
    """The 100 formulas of Udrescu and Tegmark, "AI Feynman" (2020)."""
    with open(Path(folder, "feynman", "FeynmanEquations.csv"), encoding="utf-8-sig") as file:
        rows = [row for row in csv.DictReader(file) if row["Formula"]]
    return [
        Equation(
            row["Filename"],
            row["Formula"],
            {
                row[f"v{i}_name"]: (float(row[f"v{i}_low"]), float(row[f"v{i}_high"]))
                for i in range(1, 11)
                if row[f"v{i}_name"]
            },
        )
        for row in rows
    ]


def cases():
    """Formulas of the kinds that other tools get wrong. A partial of None must be NaN or infinite."""
    lines = Path(__file__).with_name("cases.jsonl").read_text(encoding="utf-8").splitlines()
    return [json.loads(line) for line in lines]
