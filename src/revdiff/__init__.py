"""revdiff: a compiler for formulas, with reverse-mode differentiation."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any

from revdiff.errors import (
    ArgumentError,
    DataError,
    DomainError,
    Error,
    FormulaError,
    LimitError,
    ShapeError,
    TracingError,
)

if TYPE_CHECKING:
    from revdiff.engine.compiled import CompiledFunction, compile
    from revdiff.engine.evaluation import Result, evaluate

__version__ = "0.1.0"
__all__ = [
    "ArgumentError",
    "CompiledFunction",
    "DataError",
    "DomainError",
    "Error",
    "FormulaError",
    "LimitError",
    "Result",
    "ShapeError",
    "TracingError",
    "compile",
    "evaluate",
]

# Each is imported when first used, so that a one-off formula waits for neither NumPy nor LLVM.
_HOMES = {
    "CompiledFunction": "engine.compiled",
    "Result": "engine.evaluation",
    "compile": "engine.compiled",
    "evaluate": "engine.evaluation",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'revdiff' has no attribute {name!r}")
    value = globals()[name] = getattr(import_module(f"revdiff.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
