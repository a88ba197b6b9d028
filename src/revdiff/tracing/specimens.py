"""Gives the result of an operation its kind, by running the operation on specimens of its operands.

So Python, NumPy and pandas themselves say what `True + True`, `counts // 2` or `series.std()` is. Where they
would give other numbers than float64 does, the result is mended or refused, or a doubt is left for the call.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Mapping, Sequence
from itertools import combinations
from typing import Any

import numpy as np

from revdiff.chain.masks import as_numbers, sum_of_all
from revdiff.chain.op import Value
from revdiff.chain.shapes import shape_of
from revdiff.tracing.containers import flatten, rebuild
from revdiff.tracing.kinds import FLOAT, NUMPY, Kind, is_frame, kind_of
from revdiff.tracing.recorder import TRACED, is_unknown
from revdiff.tracing.records import IN_BODY, Handle
from revdiff.tracing.refusals import refusal

m = TRACED
# From here on, float64 cannot tell neighbouring whole numbers apart.
_EXACT = 2**53
_ORDINARY = {float, int, np.ndarray, np.float64, str, type(None), bool}
_DIVIDING = {"floordiv", "floor_divide", "mod", "remainder", "fmod", "reciprocal"}
# pandas leaves NaN out of these.
SKIP_NAN = {"sum", "mean", "prod", "max", "min", "var", "std", "cumsum", "cumprod", "argmax", "argmin"}
AS_ARRAYS = "; pass arrays in place of pandas or Polars objects, with .to_numpy()"


def is_ordinary(operands: Sequence[Any]) -> bool:
    """Whether NumPy makes float64 of them, as tracing does."""
    for x in operands:
        if isinstance(x, Handle):
            if x.kind is not NUMPY and x.kind is not FLOAT:
                return False
        elif type(x) not in _ORDINARY and (
            not is_ordinary(x) if isinstance(x, list | tuple) else is_frame(x)
        ):
            return False
    return True


def specimen(x: Any) -> Any:
    return x.kind.holding(np.ones(x.shape, x.kind.dtype)) if isinstance(x, Handle) else x


def with_kind(x: Value, kind: Kind) -> Value:
    """Another handle on the same numbers."""
    if not isinstance(x, Handle):
        return x
    twin = x.record.trace.handle(x.record)
    twin.kind = kind
    return twin


def as_array(x: Value) -> Value:
    """Without the ways of a list or a Series."""
    if isinstance(x, Handle) and (x.kind.holder is list or x.kind.is_frame):
        return with_kind(x, x.kind.as_array())
    return x


def doubt_unless_whole(x: Value, dtype: np.dtype[Any]) -> None:
    """Has the call check that x holds what integers of this type would."""
    if is_unknown(x) and not IN_BODY.get():
        limits = np.iinfo(dtype)
        low, high = float(max(limits.min, 1 - _EXACT)), float(min(limits.max, _EXACT - 1))
        fits = m.mask_and(m.mask_and(m.is_at_most(low, x), m.is_at_most(x, high)), m.is_equal(m.floor(x), x))
        x.latest.trace.misfits.append(_count(m.mask_not(fits)))


def doubt_if_nan(x: Handle) -> None:
    """Has the call check that x holds no NaN, which the plain function would skip or raise for."""
    if not IN_BODY.get():
        x.latest.trace.nans.append(_count(m.is_nan(x)))


def _count(mask: Handle) -> Value:
    return sum_of_all(m, as_numbers(m, mask, mask.shape))


class Trial:
    """An operation, run on specimens. `outcome` is None if it failed, as it may on ones."""

    def __init__(self, function: Callable[..., Any], args: Sequence[Any], options: Mapping[str, Any]) -> None:
        self._function = function
        self._leaves: list[Any] = []
        nesting = flatten((args, options), self._leaves)
        args, options = rebuild(nesting, map(specimen, self._leaves))
        try:
            with np.errstate(all="ignore"):
                self.outcome = function(*args, **options)
        except Exception:  # Each library has its own.
            self.outcome = None

    def applied_to(self, result: Value, only_moves: bool = False) -> Value:
        """The traced result, as the plain function would have it. It must be a handle of its own."""
        if isinstance(self.outcome, tuple | list) and type(result) in (tuple, list):
            return type(result)(map(self._matched, result, self.outcome, [True] * len(result)))
        return self._matched(result, self.outcome, only_moves)

    def _matched(self, result: Value, outcome: Any, only_moves: bool) -> Value:
        is_numbers = isinstance(result, Handle | np.ndarray | np.generic | float)
        if outcome is None or not is_numbers:
            return result
        kinds = [x.kind if isinstance(x, Handle) else kind_of(x) for x in self._leaves if _has_kind(x)]
        kind, name = kind_of(outcome), self._function.__name__
        if any(one.is_frame for one in kinds):
            self._check_frames(kinds, kind)
        if np.shape(outcome) != shape_of(result) and any(one.is_frame or one.holder is list for one in kinds):
            raise refusal(f"{name} means something else for a list or a data frame; pass arrays")
        if not isinstance(result, Handle):
            return kind.holding(result)
        is_given = any(one.is_given for one in kinds)
        may_divide_by_zero = name in _DIVIDING and (
            isinstance(self._leaves[-1], Handle) or not np.all(self._leaves[-1])
        )
        if kind.dtype.kind in "biu" and (is_given or may_divide_by_zero) and not only_moves:
            for x in self._leaves:
                if isinstance(x, Handle) and x.kind.is_given:
                    doubt_unless_whole(x, x.kind.dtype)
            if kind.dtype.kind != "b":
                doubt_unless_whole(result, kind.dtype)
        if kind.dtype.kind == "b" and result.kind.dtype.kind != "b" and not only_moves:
            # `a + b` of booleans is `a or b`. This makes it 1 or 0, and keeps the slope of the numbers.
            result = m.sub(result, m.floor(m.sub(result, m.select(m.is_equal(result, 0.0), 0.0, 1.0))))
        result.kind = kind if kind.is_given <= is_given else kind._replace(is_given=False)
        return result

    def _check_frames(self, kinds: Sequence[Kind], kind: Kind) -> None:
        if len({bool(one.labels) for one in kinds if one.is_frame}) > 1:
            raise refusal(f"pandas and Polars differ on NaN and labels{AS_ARRAYS}")
        if (
            kind.is_frame
            or self._function in (operator.matmul, np.matmul)
            or self._function.__name__ == "dot"
        ):
            for first, second in combinations([one.labels for one in kinds if one.labels], 2):
                if first != second and any(a != b and hash(a) == hash(b) for a in first for b in second):
                    raise refusal(f"pandas would match these by their labels, which differ{AS_ARRAYS}")
        if self._function.__name__ in SKIP_NAN and isinstance(x := self._leaves[0], Handle):
            if is_unknown(x):
                doubt_if_nan(x)
            elif np.isnan(x.latest.value).any():
                raise refusal(
                    f"pandas would leave the NaN out of this {self._function.__name__}; drop it first"
                )


def _has_kind(x: Any) -> bool:
    return isinstance(x, Handle) or is_frame(x)
