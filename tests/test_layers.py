"""Each layer imports only from those above it, and a small job loads no large library."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest

import revdiff

# Those in one row do not import one another.
LAYERS = [
    {"errors", "grammar"},
    {"files"},
    {"chain"},
    {"syntax", "calculus", "interpret", "native", "writers"},
    {"tracing"},
    {"engine", "math"},
    {"analysis"},
    {"cli"},
    {"__main__"},
]
ROW = {name: row for row, names in enumerate(LAYERS) for name in names}
PACKAGE = Path(revdiff.__file__).parent


def imported_layers(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import | ast.ImportFrom):
            assert not getattr(node, "level", 0), f"{path} has a relative import"
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            names = [(prefix + alias.name).split(".") for alias in node.names]
            yield from (name[1] if name[1:] else "" for name in names if name[0] == "revdiff")


def test_imports_go_only_upwards():
    wrong = []
    for path in PACKAGE.rglob("*.py"):
        layer = path.relative_to(PACKAGE).parts[0].removesuffix(".py")
        if layer != "__init__":
            others = set(imported_layers(path)) - {layer, "__version__"}
            wrong += [(path.name, other) for other in others if ROW.get(other, len(LAYERS)) >= ROW[layer]]
    assert wrong == []


@pytest.mark.parametrize(
    "formula",
    ["f(x=3,y=5): x^2+2*sin(y)", "f(x=-1): where(x > 0, sqrt(x), digamma(2) + sinc(x))", "f(x=0): 1/x"],
)
def test_a_scalar_formula_loads_no_large_library(formula):
    script = "import sys; from revdiff.cli.main import main; main(sys.argv[1:]); print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", script, formula], capture_output=True, text=True, check=True
    ).stdout.split()
    assert "revdiff.engine.evaluation" in loaded
    assert not {"numpy", "llvmlite", "scipy", "polars", "rich", "prompt_toolkit"} & set(loaded)
