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
    GradientError,
    LimitError,
    ShapeError,
    TracingError,
)

if TYPE_CHECKING:
    from revdiff.api.compiled import CompiledFunction, compile
    from revdiff.api.evaluation import Result, evaluate
    from revdiff.fitting.fit import fit
    from revdiff.fitting.minimize import Minimum, maximize, minimize
    from revdiff.fitting.outcome import Fit
    from revdiff.tracing.checking import check_grad
    from revdiff.tracing.custom import primitive
    from revdiff.tracing.equations import odeint, quad, root
    from revdiff.tracing.loops import scan, vmap
    from revdiff.tracing.transforms import grad, hessian, jacobian, jvp, stop_gradient, value_and_grad, vjp
    from revdiff.tracing.variable import Variable

__version__ = "0.1.0"
__all__ = [
    "ArgumentError",
    "CompiledFunction",
    "DataError",
    "DomainError",
    "Error",
    "Fit",
    "FormulaError",
    "GradientError",
    "LimitError",
    "Minimum",
    "Result",
    "ShapeError",
    "TracingError",
    "Variable",
    "check_grad",
    "compile",
    "evaluate",
    "fit",
    "grad",
    "hessian",
    "jacobian",
    "jvp",
    "maximize",
    "minimize",
    "odeint",
    "primitive",
    "quad",
    "root",
    "scan",
    "stop_gradient",
    "value_and_grad",
    "vjp",
    "vmap",
]

# Each is imported when first used, so that a one-off formula waits for neither NumPy nor LLVM.
_HOMES = {
    "Fit": "fitting.outcome",
    "fit": "fitting.fit",
    **dict.fromkeys(("Minimum", "maximize", "minimize"), "fitting.minimize"),
    "CompiledFunction": "api.compiled",
    "Result": "api.evaluation",
    "compile": "api.compiled",
    "evaluate": "api.evaluation",
    "Variable": "tracing.variable",
    "check_grad": "tracing.checking",
    **dict.fromkeys(("scan", "vmap"), "tracing.loops"),
    **dict.fromkeys(("odeint", "quad", "root"), "tracing.equations"),
    "primitive": "tracing.custom",
    "stop_gradient": "tracing.transforms",
    **dict.fromkeys(("grad", "hessian", "jacobian", "jvp", "value_and_grad", "vjp"), "tracing.transforms"),
}


def __getattr__(name: str) -> Any:
    if name in ("math", "stats"):
        return import_module(f"revdiff.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'revdiff' has no attribute {name!r}")
    value = globals()[name] = getattr(import_module(f"revdiff.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
