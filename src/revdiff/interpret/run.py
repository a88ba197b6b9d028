"""Chooses the algebra that runs a chain, so that a scalar formula never loads NumPy."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

from revdiff.chain.algebra import FLOATS, Algebra
from revdiff.chain.nodes import Chain
from revdiff.chain.op import Mask, Value

_ON_FLOATS = nullcontext(FLOATS)


@contextmanager
def on_arrays() -> Iterator[Algebra]:
    import numpy as np

    from revdiff.interpret.arrays import ARRAYS

    with np.errstate(all="ignore"):
        yield ARRAYS


def interpreter(chain: Chain) -> AbstractContextManager[Algebra]:
    return _ON_FLOATS if chain.is_scalar else on_arrays()


def anywhere(mask: Mask) -> bool:
    return mask if isinstance(mask, bool) else bool(mask.any())


def all_finite(values: Iterable[Value]) -> bool:
    return all(math.isfinite(x) if isinstance(x, float) else (abs(x) < math.inf).all() for x in values)
