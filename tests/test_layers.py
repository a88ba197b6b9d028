"""Each layer imports only from those above it, and a small job loads no large library."""

import ast
import subprocess
import sys
import tomllib
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

import revdiff

# Those in one row do not import one another. A module belongs to the longest name that it starts with.
LAYERS = [
    {"errors", "grammar"},
    {"files"},
    {"chain"},
    {"transforms", "native.ir"},
    {"calculus", "writers", "native.elementary"},
    {"numerics"},
    {"syntax", "native.plan"},
    {"native.codegen"},
    {"native.runtime"},
    {"native"},
    {"interpret"},
    {"formula", "tracing"},
    {"explain", "math", "stats", "workspace"},
    {"api"},
    {"data"},
    {"fitting"},
    {"plots"},
    {"cli"},
    {"__main__"},
]
ROW = {name: row for row, names in enumerate(LAYERS) for name in names}
PACKAGE = Path(revdiff.__file__).parent
MODULES = {
    ".".join(path.relative_to(PACKAGE).with_suffix("").parts).removesuffix(".__init__"): path
    for path in PACKAGE.rglob("*.py")
    if path != PACKAGE / "__init__.py"
}


def imports_in(node):
    """Those inside functions too, but not those that only a type checker follows."""
    if isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING":
        return
    if isinstance(node, ast.Import):
        yield from (alias.name for alias in node.names)
    if isinstance(node, ast.ImportFrom):
        assert not node.level
        for alias in node.names:
            whole = f"{node.module}.{alias.name}"
            yield whole if whole.removeprefix("revdiff.") in MODULES else node.module
    for child in ast.iter_child_nodes(node):
        yield from imports_in(child)


IMPORTS = {
    module: {
        name.removeprefix("revdiff.")
        for name in imports_in(ast.parse(path.read_text(encoding="utf-8")))
        if name.startswith("revdiff.")
    }
    for module, path in MODULES.items()
}


def layer_of(module):
    return max((layer for layer in ROW if f"{module}.".startswith(f"{layer}.")), key=len)


def test_imports_go_only_upwards():
    pairs = [(module, layer_of(module), layer_of(other)) for module in IMPORTS for other in IMPORTS[module]]
    assert [(module, other) for module, own, other in pairs if own != other and ROW[other] >= ROW[own]] == []


def test_no_imports_form_a_circle():
    assert set(TopologicalSorter(IMPORTS).static_order()) == set(MODULES)


def test_a_wheel_holds_every_package():
    settings = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text(encoding="utf-8"))
    packages = {f"revdiff.{name}" for name, path in MODULES.items() if path.stem == "__init__"}
    assert packages <= set(settings["tool"]["setuptools"]["packages"])


@pytest.mark.parametrize(
    "formula",
    ["f(x=3,y=5): x^2+2*sin(y)", "f(x=-1): where(x > 0, sqrt(x), digamma(2) + sinc(x))", "f(x=0): 1/x"],
)
def test_a_scalar_formula_loads_no_large_library(formula):
    script = "import sys; from revdiff.cli.main import main; main(sys.argv[1:]); print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", script, formula], capture_output=True, text=True, check=True
    ).stdout.split()
    assert "revdiff.api.evaluation" in loaded
    assert not {"numpy", "llvmlite", "scipy", "polars", "rich", "prompt_toolkit"} & set(loaded)
