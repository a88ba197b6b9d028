"""Watches what a Python function reads besides its arguments: globals, closures and attributes.

A trace holds those values as constants, so it is right only while they stay as they were. A walk from the
function, along the names in its code, finds them. Each gives one short test, and the tests are joined into
one Python expression, so that a call pays some nanoseconds for each.
"""

from __future__ import annotations

import copy
import gc
import logging
import os
import pickle
import random
import sys
import weakref
from array import array as typed_array
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import is_dataclass
from functools import partial
from io import IOBase
from types import CodeType, FunctionType, MappingProxyType, MemberDescriptorType, MethodType, ModuleType
from typing import Any

import numpy as np

from revdiff.tracing.chance import CALENDAR_WORDS, Reading, is_clock, is_only_reported, readings_named
from revdiff.tracing.kinds import is_frame
from revdiff.tracing.reads import is_library, package_of, reads_of
from revdiff.tracing.records import Handle

_ATOMS = (
    type(None),
    int,
    float,
    complex,
    str,
    bytes,
    range,
    slice,
    np.number,
    np.bool_,
    np.datetime64,
    np.dtype,
)
_DICT_VIEWS: tuple[type, ...] = (type({}.keys()), type({}.values()), type({}.items()))
_ENVIRONMENT_WORDS = {"environ", "environb", "getenv", "getenvb"}
# Modules and words that suggest a result which differs from call to call.
_SOURCES = {"random", "numpy.random", "time", "datetime", "secrets", "uuid"}
_DRAWING_WORDS = {"random", "urandom", "getrandom", "times", "rvs", "sample", *CALENDAR_WORDS}
# With these, code reads names that it does not spell out.
_ANY_ATTRIBUTE = {"getattr", "vars", "__dict__", "asdict", "astuple", "attrgetter"}
_ANY_GLOBAL = {"eval", "exec", "globals"}
_CONSTRUCTING = {"__init__", "__new__", "__post_init__"}
_IRRELEVANT = {"__repr__", "__str__", "__init_subclass__", "__reduce__", "__setstate__", "__del__"}
_WRAPPED = ("__self__", "__wrapped__", "source", "forward", "backward")  # Where a callable keeps another.
_GUARDED = """
def guarded(*args):
    try:
        if not ({condition}):
            return None
    except Exception:
        return None
    return {result}
"""
_PARTS = {
    MethodType: ("__func__", "__self__"),
    partial: ("func", "args", "keywords"),
    property: ("fget",),
    staticmethod: ("__func__",),
    classmethod: ("__func__",),
}


def _generator_state(x: Any) -> Any:
    """None, unless it is a generator of random numbers."""
    if isinstance(x, random.Random):
        return None if isinstance(x, random.SystemRandom) else x.getstate()
    is_numpys = type(x).__module__.startswith("numpy.random") and not callable(x)
    return pickle.dumps(x) if is_numpys else None


class Watch:
    """`state` lists what was found, by name and value. `may_vary` says that it reaches chance or a clock."""

    def __init__(self, roots: Iterable[Any]) -> None:
        self.state: list[tuple[str, Any]] = []
        self.may_vary = self.has_iterators = False
        self._codes: set[CodeType] = set()
        self._clocks: set[str] = set()  # The names by which the code may reach one.
        self._spaces: list[Mapping[str, Any]] = []  # In these, a new name may hide another.
        self._tests: list[str] = []
        self._objects: dict[str, Any] = {}  # What the tests name.
        self._generators: list[Any] = []
        self._seen: dict[int, tuple[int, Any]] = {}
        self._pending = deque(("the function", root) for root in roots)
        self._attributes: set[str] = set()
        self._reflective: set[str] = set()  # The packages whose code reads attributes by computed names.
        self._holders: list[Callable[[], None]] = []  # Each follows the attributes that are named so far.
        self._followed: set[tuple[int, str]] = set()
        while self._pending:
            while self._pending:
                self._visit(*self._pending.popleft())
            for follow in self._holders:
                follow()
        for namespace in self._spaces:
            self._test_no_new_names(namespace)
        if self.may_vary or self._attributes & _DRAWING_WORDS:
            self.may_vary = True
            self._generators += [random.random.__self__, np.random.normal.__self__]  # type: ignore[attr-defined]
        self._holders.clear()
        self.holds: Callable[[], bool | None] = self.guarded("True")

    def may_use(self, observed: set[Reading]) -> bool:
        """Whether these readings of a clock or of chance, or any that the code names, may reach a result."""
        names = self._attributes.union(*(reads_of(code).variables for code in self._codes))
        readings = observed.union(*(readings_named(code, self._clocks) for code in self._codes))
        return not all(is_only_reported(reading, names) for reading in readings)

    def note_generators(self) -> None:
        self._drawn_from = list(map(_generator_state, self._generators))

    @property
    def has_drawn(self) -> bool:
        """Since `note_generators`."""
        return self._drawn_from != list(map(_generator_state, self._generators))

    def guarded(self, result: str, tests: Sequence[str] = (), **names: Any) -> Callable[..., Any]:
        """A function of `*args` that gives the expression `result` if all is as it was, and else None."""
        condition = " and ".join([*self._tests, *tests]) or "True"
        source = _GUARDED.format(condition=condition, result=result)
        exec(source, namespace := self._objects | names)
        function: Callable[..., Any] = namespace.pop("guarded")
        return function

    def _test(self, template: str, *objects: Any) -> None:
        names = {f"o{len(self._objects) + i}": x for i, x in enumerate(objects)}
        self._objects |= names
        self._tests.append(template.format(*names))

    def _test_no_new_names(self, namespace: Mapping[str, Any]) -> None:
        if not namespace:
            self._test("not {}", namespace)
            return
        self._test("len({}) == {}", namespace, len(namespace))
        absent = self._attributes - namespace.keys()  # One may take the place of a name that is not read.
        if len(absent) > 4:
            self._test("{}({})", namespace.keys().isdisjoint, absent)
        else:
            for name in absent:
                self._test("{} not in {}", name, namespace)

    def _follow(self, label: str, value: Any, template: str, *objects: Any) -> None:
        """The template is where the value is found."""
        self._test(f"{template} is {{}}", *objects, value)
        self._pending.append((label, value))

    def _follow_names(self, owner: Any, namespace: Mapping[str, Any], names: Iterable[str]) -> None:
        for name in sorted(names):
            if (id(owner), name) not in self._followed:
                self._followed.add((id(owner), name))
                if name in namespace:
                    self._follow(name, namespace[name], "{}[{}]", namespace, name)
                else:
                    self._test("{} not in {}", name, namespace)

    def _visit(self, label: str, x: Any) -> None:
        kind = type(x)
        if issubclass(kind, _ATOMS):
            self.state.append((label, (kind, repr(x) if issubclass(kind, float | np.generic) else x)))
        elif id(x) in self._seen:
            self.state.append((label, self._seen[id(x)][0]))
        else:
            self._seen[id(x)] = len(self._seen), x
            self.state.append((label, (kind, self._contents(label, x))))

    def _contents(self, label: str, x: Any) -> Any:
        """Follows what the object holds, and gives whatever else tells it from another."""
        kind = type(x)
        if issubclass(kind, Handle):
            if hasattr(kind, "data"):
                self._follow(label, x.data, "{}.data", x)
            return x.latest if x.latest.value is not None else None
        if kind in weakref.ProxyTypes:
            with suppress(ReferenceError):
                self._pending.append((label, x.__getattribute__.__self__))
            return None
        self._note_clocks(label, x)
        if x is os.environ or x is getattr(os, "environb", None):
            self._test("{} == {}", data := vars(x)["_data"], held := dict(data))
            return held
        if kind is FunctionType:
            return self._function(x)
        if issubclass(kind, ModuleType):
            return self._module(x)
        if issubclass(kind, type):
            self._class(x, is_called=True)
            return x
        if is_frame(x):
            self._test("{}.equals({})", x, copy.deepcopy(x))
            for name in ("attrs", "name"):  # `equals` leaves these out.
                if hasattr(kind, name) and package_of(kind.__module__) != "polars":
                    self._follow(label, getattr(x, name), f"{{}}.{name}", x)
            return pickle.dumps(x)
        if _generator_state(x) is not None:
            self._generators.append(x)
            return None
        if kind in _PARTS:
            self._pending.extend((label, getattr(x, name)) for name in _PARTS[kind])
            return None
        if issubclass(kind, logging.Logger | IOBase | np.ufunc):
            return id(x)
        if self._follow_reference(label, x):
            return None
        has_attributes = self._instance(label, x)
        if issubclass(kind, np.ndarray | np.void | typed_array | bytearray | memoryview):
            return self._array(label, x)
        if issubclass(kind, list | tuple | deque | set | frozenset | dict | MappingProxyType):
            return self._container(label, x)
        return None if has_attributes else id(x)

    def _note_clocks(self, label: str, x: Any) -> None:
        is_named = issubclass(type(x), type | ModuleType) or callable(x)
        module = (
            x.__name__ if type(x) is ModuleType else getattr(x if is_named else type(x), "__module__", "")
        )
        if package_of(module) == "pandas":
            self._clocks |= CALENDAR_WORDS
        if callable(x) and is_library(module or "builtins"):
            self.may_vary |= str(module).startswith("numpy.random")
            if is_clock(x):
                self.may_vary = True
                self._clocks.add(label)

    def _follow_reference(self, label: str, x: Any) -> bool:
        """Whether it stands for what lies elsewhere."""
        if issubclass(type(x), weakref.ref):
            self._follow(label, x(), "{}()", x)
        elif type(x) is ContextVar:
            self._follow(label, x.get(Watch), "{}.get({})", x, Watch)  # Any marker will do for no value.
            with suppress(LookupError):
                self._pending.append((label, x.get()))
        elif issubclass(type(x), _DICT_VIEWS):
            self._pending.extend((label, mapping) for mapping in gc.get_referents(x))
        elif type(x) is np.flatiter:
            self._pending.append((label, x.base))
        else:
            return False
        return True

    def _array(self, label: str, x: Any) -> Any:
        if isinstance(x, np.void):  # A row of a structured array, whose memory it shares.
            self._test("{}.tobytes() == {}", x, data := x.tobytes())
            return data
        if not isinstance(x, np.ndarray):
            self._test("bytes({}) == {}", x, data := bytes(x))
            return data
        self._test("{}.shape == {}", x, x.shape)
        x = x.view(np.ndarray)
        data = x.tobytes("A")
        if x.dtype.hasobject:
            self._pending.extend((label, item) for item in x.flat)
        if x.flags.forc and not x.dtype.hasobject and x.size > 256:  # This compares without a copy.
            self._test("{}.startswith({})", data, x.reshape(-1, order="A").view(np.uint8))
        else:
            self._test("{}.tobytes('A') == {}", x, data)
        return x.shape, x.dtype, x.flags.fnc, data

    def _container(self, label: str, x: Any) -> Any:
        is_mapping = isinstance(x, Mapping)
        items = dict(x) if is_mapping else dict(enumerate(x))
        if type(x) in (list, set, deque) and all(issubclass(type(item), _ATOMS) for item in x):
            self._test("{} == {}", x, held := copy.copy(x))
            return held
        if isinstance(x, tuple | set | frozenset):
            self._pending.extend((label, item) for item in x)
            if isinstance(x, set):
                self._test("{} == {}", x, frozenset(x))
        else:
            if is_mapping and len(x) > 1:
                self._test("[*{}] == {}", x, list(x))
            else:
                self._test("len({}) == {}", x, len(x))
            self._pending.extend((label, key) for key in items if not issubclass(type(key), _ATOMS))
            for key, item in items.items():
                self._follow(label, item, "{}[{}]", x, key)
        return list(items)

    def _function(self, function: FunctionType) -> Any:
        code, namespace = function.__code__, function.__globals__
        cells = dict(zip(code.co_freevars, function.__closure__ or (), strict=True))
        if is_library(namespace.get("__name__")):  # It may wrap a function of the user's.
            self.may_vary |= namespace["__name__"] in _SOURCES
            for name in ("__wrapped__", "registry"):  # `singledispatch` keeps its overloads in the second.
                self._pending.append((function.__name__, getattr(function, name, None)))
            if namespace is vars(os) and function.__name__ in _ENVIRONMENT_WORDS:
                self._pending.append(("environ", os.environ))
            return code
        reads = reads_of(code)
        self._codes.add(code)
        self._attributes |= reads.attributes
        if _ANY_ATTRIBUTE & (reads.variables | reads.attributes):
            self._reflective.add(package_of(namespace.get("__name__")))
        self._test("{}.__code__ is {}", function, code)
        for name in ("__defaults__", "__kwdefaults__"):
            if getattr(function, name):
                self._follow(function.__name__, getattr(function, name), f"{{}}.{name}", function)
        for name in sorted(reads.variables & cells.keys()):
            with suppress(ValueError):  # It has no value yet.
                self._follow(name, cells[name].cell_contents, "{}.cell_contents", cells[name])
        names = reads.variables - {*cells, *code.co_cellvars}
        self._follow_names(
            namespace, namespace, names | (_data_in(namespace) if names & _ANY_GLOBAL else set())
        )
        self._pending.extend((name, sys.modules.get(name)) for name in sorted(reads.imports))
        self.may_vary |= bool(reads.imports & _SOURCES)
        self._hold(function, vars(function), lambda: ())
        return code

    def _hold(self, owner: Any, namespace: Mapping[str, Any], more: Callable[[], Iterable[str]]) -> None:
        self._spaces.append(namespace)
        self._holders.append(
            lambda: self._follow_names(owner, namespace, {*(namespace.keys() & self._attributes), *more()})
        )

    def _module(self, module: ModuleType) -> Any:
        self.may_vary |= module.__name__ in _SOURCES
        if not is_library(module.__name__):
            self._hold(module, vars(module), lambda: _data_in(vars(module)) if self._reflective else ())
        elif module is os:
            self._holders.append(
                lambda: self._follow_names(
                    os, vars(os), self._attributes & _ENVIRONMENT_WORDS & vars(os).keys()
                )
            )
        return module

    def _class(self, kind: type, is_called: bool) -> None:
        self.may_vary |= kind.__module__ in _SOURCES or kind.__module__.startswith("numpy.random")
        if (id(kind), f"called: {is_called}") in self._followed:
            return
        self._followed.add((id(kind), f"called: {is_called}"))
        if not is_library(kind.__module__):
            self._test("{}.__mro__ is {}", kind, kind.__mro__)
        for base in (*kind.__mro__, *type.mro(type(kind))):
            if not is_library(base.__module__):
                self._hold(base, vars(base), partial(self._implied_names, base, is_called))

    def _implied_names(self, kind: type, is_called: bool) -> set[str]:
        """Operators and calls reach their methods by no name."""
        special = {name for name, x in vars(kind).items() if name[:2] == "__" and type(x) is FunctionType}
        names = special - _IRRELEVANT - (set() if is_called else _CONSTRUCTING)
        if is_dataclass(kind):  # Its own == reads every field.
            names.discard("__eq__")
        return names | _data_in(vars(kind)) if self._is_reflective(kind) else names

    def _is_reflective(self, kind: type) -> bool:
        return not self._reflective.isdisjoint({package_of(kind.__module__), "__main__"})

    def _instance(self, label: str, x: Any) -> bool:
        """Follows its attributes, and says whether it has any."""
        kind = type(x)
        self.has_iterators |= isinstance(x, Iterator)
        self.may_vary |= self.has_iterators or getattr(x, "__module__", "") in _SOURCES
        if callable(x) and is_library(kind.__module__):
            parts = [getattr(x, name, None) for name in _WRAPPED]
            self._pending.extend((label, part) for part in parts)
            if any(part is not None for part in parts) or package_of(kind.__module__) == "revdiff":
                return False
        self._class(kind, is_called=False)
        if not is_library(kind.__module__):
            self._test("type({}) is {}", x, kind)
        # A library's own methods are not read, and so may use any attribute.
        is_opaque = any(
            is_library(base.__module__) and base.__module__ not in ("builtins", "abc", "typing")
            for base in kind.__mro__
        )
        slots = {
            name: member
            for base in kind.__mro__
            for name, member in vars(base).items()
            if type(member) is MemberDescriptorType and "__slots__" in vars(base)
        }
        for name in sorted(slots):
            if hasattr(x, name):
                self._follow(name, getattr(x, name), "getattr({}, {})", x, name)
            else:
                self._test("not hasattr({}, {})", x, name)
        namespace = getattr(x, "__dict__", None)
        if isinstance(namespace, dict):
            self._test("{}.__dict__ is {}", x, namespace)
            self._hold(x, namespace, lambda: namespace if is_opaque or self._is_reflective(kind) else ())
        return bool(slots) or isinstance(namespace, dict)


def _data_in(namespace: Mapping[str, Any]) -> set[str]:
    return {
        name
        for name, x in namespace.items()
        if name[:1] != "_" and not (callable(x) or isinstance(x, ModuleType))
    }
