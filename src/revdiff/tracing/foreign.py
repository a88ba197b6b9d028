"""What happens when other code wants a traced value as a plain array."""

from __future__ import annotations

import sys
from types import FrameType
from typing import Any

import numpy as np

from revdiff.tracing.reads import is_library, package_of

_OF_MATH = (
    "logsumexp",
    "softmax",
    "log_softmax",
    "factorial",
    "polygamma",
    "multigammaln",
    "expm",
    "solve_triangular",
    "cho_solve",
    "cho_factor",
)
_OF_NUMPY = (
    "solve",
    "inv",
    "det",
    "cholesky",
    "eigh",
    "eigvalsh",
    "svd",
    "svdvals",
    "qr",
    "pinv",
    "lstsq",
    "norm",
)
_REPLACEMENTS = {
    **{name: f"revdiff.math.{name}" for name in _OF_MATH},
    **{name: f"np.linalg.{name}" for name in _OF_NUMPY},
    **{name: f"np.{name}" for name in ("trapezoid", "convolve", "correlate")},
    **dict.fromkeys(("odeint", "solve_ivp"), "revdiff.odeint"),
    **dict.fromkeys(("brentq", "bisect", "newton", "fsolve", "root", "root_scalar"), "revdiff.root"),
    "quad": "revdiff.quad",
    "cdist": "np.linalg.norm(a[:, None] - b, axis=-1)",
}
_DISTRIBUTIONS = "norm lognorm t gamma beta chi2 expon poisson binom multivariate_normal dirichlet"


def module_of(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__"))


def _entry(frame: FrameType | None) -> FrameType | None:
    """The frame of SciPy's that the user's code called, on the way to this one."""
    found = None
    while frame and is_library(module_of(frame)):
        if package_of(module_of(frame)) == "scipy":
            found = frame
        elif found and package_of(module_of(frame)) == "revdiff":
            break
        frame = frame.f_back
    return found


def complaint_about_scipy() -> str | None:
    """If the user has passed a traced value to SciPy: the function's name, and what to call in its place."""
    if not (frame := _entry(sys._getframe(1))):
        return None
    known, name = frame.f_locals, frame.f_code.co_name
    wrapped = next((known[x] for x in ("f", "func", "fun") if name.endswith("wrapper") and x in known), None)
    module = getattr(wrapped, "__module__", None) or module_of(frame)
    name, package = getattr(wrapped, "__name__", name), ".".join(module.split(".")[:2])
    replacement = _REPLACEMENTS.get(name) if package != "scipy.stats" else None
    if package == "scipy.stats" and "self" in known:
        kind = type(getattr(known["self"], "dist", known["self"])).__name__
        distribution = kind.removesuffix("_gen").removesuffix("_frozen")
        name = f"{distribution}.{name}"
        replacement = f"revdiff.stats.{name}" if distribution in _DISTRIBUTIONS.split() else None
    way_out = replacement or "NumPy's functions, or add it with revdiff.primitive(forward, backward)"
    return f"{package}.{name} cannot be traced; use {way_out}"


def is_indexing(frame: FrameType) -> bool:
    """Whether the frame is in the midst of `a[i]`."""
    import dis

    now = next((x for x in dis.get_instructions(frame.f_code) if x.offset >= frame.f_lasti), None)
    return now is not None and (now.opname == "BINARY_SUBSCR" or now.argrepr == "[]")


def boxed(x: Any) -> np.ndarray:
    """An array with no axes that holds the object itself."""
    box = np.empty(1, object)
    np.frompyfunc(lambda _: x, 1, 1)(box, out=box)
    return box.reshape(())
