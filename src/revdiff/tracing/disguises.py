"""Makes `hasattr` and the classes of `collections.abc` answer for a traced value as for the plain one."""

from __future__ import annotations

import sys
from types import FrameType
from typing import Any

from revdiff.errors import TracingError
from revdiff.tracing.reads import is_library, reads_of

_ASKING = frozenset({"hasattr", "getattr", "AttributeError"})


class NoAttributeError(TracingError, AttributeError):
    """What only one of the plain value and the traced one has."""


def is_asking(frame: FrameType, name: str) -> bool:
    """Whether the user's code may be testing for the attribute. Other code may use a float as an array."""
    code = frame.f_code
    if _ASKING.isdisjoint(code.co_names) or is_library(frame.f_globals.get("__name__")):
        return False
    # Python looks up special methods too, for operators.
    return name[:2] != "__" or name in reads_of(code).attributes


class IfPlainHas:
    """An attribute that is missing, to code that asks, if the plain value lacks it."""

    def __init__(self, name: str, attribute: Any) -> None:
        self._name = name
        self._attribute = attribute

    def __get__(self, x: Any, owner: type | None = None) -> Any:
        if x is not None and is_asking(sys._getframe(1), self._name):
            plain = x.kind.python_type(x.latest.shape)
            if x.__class__ is plain and not hasattr(plain, self._name):
                raise NoAttributeError(f"{plain.__name__!r} object has no attribute {self._name!r}")
        # With a dtype, the mean of an array of objects would be converted to it.
        if self._name == "dtype" and sys._getframe(1).f_globals.get("__name__") == "numpy._core._methods":
            raise AttributeError(self._name)
        return self._attribute.__get__(x, owner)

    def __set__(self, x: Any, value: Any) -> None:
        self._attribute.__set__(x, value)


class Methodless(type):
    """An abstract class looks for methods in `type(x)` and in `x.__class__`. This leaves the second."""

    __mro__ = property(lambda cls: (object,))  # type: ignore[misc]
