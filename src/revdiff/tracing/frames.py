"""The methods and indexing of a traced value that stands for a Series, a DataFrame or a list."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from revdiff.chain.op import Value
from revdiff.chain.shapes import numbering
from revdiff.errors import ShapeError
from revdiff.tracing.dispatch import call_function
from revdiff.tracing.indexing import elements
from revdiff.tracing.kinds import is_frame, kind_of
from revdiff.tracing.recorder import is_unknown, value_of
from revdiff.tracing.records import Handle
from revdiff.tracing.refusals import refusal
from revdiff.tracing.specimens import AS_ARRAYS, SKIP_NAN


def call_method(function: Any, x: Handle, args: Sequence[Any], options: Mapping[str, Any]) -> Value:
    """NumPy's function of that name, with the defaults that a data frame has."""
    name, options = function.__name__, dict(options)
    if x.kind.is_frame and name in ("var", "std"):
        if args:
            raise refusal(f"give the options of {name} by name, as in {name}(ddof=0)")
        options.setdefault("ddof", 1)
    if x.kind.is_frame and len(x.shape) > 1 and name in (*SKIP_NAN, "all", "any") and not args:
        options.setdefault("axis", 0)

    def method(frame: Any, *args: Any, **options: Any) -> Any:
        return getattr(frame, name)(*args, **options)

    method.__name__ = name
    return call_function(function, (x, *args), options, method)


def has_label(x: Handle, name: str) -> bool:
    """pandas gives a column, or an item of a Series, as an attribute too."""
    return bool(x.kind.labels) and name in x.kind.labels[-1].index


def get_item(x: Handle, key: Any) -> Value:
    """A frame of the elements' places says which of them the key picks."""
    if is_unknown(key):
        raise refusal(f"under compile a Series takes no traced index{AS_ARRAYS}")
    numbered = x.kind._replace(dtype=np.dtype(np.intp)).holding(numbering(x.shape))
    try:
        places = numbered[value_of(key)]
    except (LookupError, ValueError) as error:
        raise _NoSuchLabelError(f"this {x.kind.holder.__name__} has no {key!r}: {error}") from None
    result = elements(x, np.asarray(places))
    if isinstance(result, Handle):
        kept = kind_of(places)._replace(dtype=x.kind.dtype, is_given=x.kind.is_given)
        result.kind = kept if is_frame(places) else x.kind.as_array()
    return result


class _NoSuchLabelError(ShapeError, KeyError):
    """As pandas raises it."""
