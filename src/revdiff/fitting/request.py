"""The options of a fit, checked."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import TYPE_CHECKING, Any, TypeAlias

from revdiff.errors import ArgumentError
from revdiff.fitting.losses import LOSSES
from revdiff.fitting.unknowns import Bounds
from revdiff.formula import Wrt

if TYPE_CHECKING:
    from revdiff.data.reader import Spelling

# Takes what is being done, how much of it is done, and how much there is.
Progress: TypeAlias = Callable[[str, int, int], None]
USUAL_LEVEL = 95.0


def texts(given: Any, role: str) -> list[str]:
    """One text, or a list of them."""
    items = [] if given is None else list(given) if isinstance(given, list | tuple) else [given]
    for item in items:
        if not isinstance(item, str):
            raise ArgumentError(f"{role} is an expression as text, not {type(item).__name__}")
    return items


@dataclass
class Request:
    """As `revdiff.fit` takes them. Afterwards `ci` is in per cent, and the sequences are lists."""

    response: str | None = None
    sigma: str | float | None = None
    sigma_x: str | float | None = None
    loss: str = "squares"
    where: str | None = None
    by: Sequence[str] = ()
    shared: Sequence[str] = ()
    wrt: Wrt = None
    bounds: Bounds | None = None
    report: Sequence[str] = ()
    ci: float | None = None
    predict: Mapping[str, Any] | Sequence[str] = ()
    columns: Mapping[str, str | int] | None = None
    local: bool = False
    spelling: Spelling | None = None

    def __post_init__(self) -> None:
        self.report = texts(self.report, "report")
        self.by = [name.strip() for text in texts(self.by, "by") for name in text.split(",")]
        self.shared = re.findall(r"[^,\s]+", ",".join(texts(self.shared, "shared")))
        if self.loss not in LOSSES:
            raise ArgumentError(f"the loss is {', '.join(LOSSES[:-1])} or {LOSSES[-1]}, not {self.loss!r}")
        if self.loss == "poisson" and (self.sigma is not None or self.sigma_x is not None):
            raise ArgumentError(
                "counts have errors of their own, so --loss poisson takes no --sigma or --sigma-x"
            )
        if self.sigma_x is not None and self.sigma is None:
            raise ArgumentError(
                "--sigma-x needs --sigma too, since the fit depends on the ratio of the two errors"
            )
        if self.ci is not None:
            if not isinstance(self.ci, Real) or not 0 < self.ci < 100 or self.ci == 1:
                raise ArgumentError(f"ci is a level in per cent, such as 95, not {self.ci!r}")
            self.ci = float(self.ci) * (100 if self.ci < 1 else 1)

    @property
    def is_plain(self) -> bool:
        """Whether it is ordinary or weighted least squares."""
        return self.loss == "squares" and self.sigma_x is None
