"""The value that a traced function sees in place of a float or an array."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from revdiff.chain.op import OPS, Rule, Value
from revdiff.chain.shapes import describe
from revdiff.errors import ShapeError, TracingError
from revdiff.tracing.assignment import as_view, overwrite, set_item
from revdiff.tracing.dispatch import CREATORS, UFUNCS, call_function, call_ufunc, create
from revdiff.tracing.indexing import get_item, is_basic, items_of, picked
from revdiff.tracing.recorder import IDENTITY, apply, is_unknown, marked_boolean, operand, value_of
from revdiff.tracing.records import Handle


def _in_place(forward: Rule) -> Rule:
    def method(self: Traced, other: Any) -> Value:
        result = forward(self, other)
        if not self.shape:  # A scalar is like a Python float, which `+=` only rebinds.
            return result
        overwrite(self, result)
        return self

    return method


def _arithmetic(name: str) -> tuple[Rule, Rule, Rule]:
    """`x ∘ y`, `y ∘ x` and `x ∘= y`, for an operation of the table."""
    op = OPS[name]

    def forward(self: Traced, other: Any) -> Value:
        return apply(op, (self, other))

    return forward, lambda self, other: apply(op, (other, self)), _in_place(forward)


def _operator(name: str) -> tuple[Rule, Rule, Rule]:
    """The same three, for a ufunc."""

    ufunc = getattr(np, name)

    def forward(*operands: Any) -> Value:
        return call_ufunc(ufunc, "__call__", operands, {})

    return forward, lambda self, other: forward(other, self), _in_place(forward)


def _method(function: Any) -> Rule:
    return lambda self, *args, **options: call_function(function, (self, *args), options)


def _packed_method(function: Any) -> Rule:
    """`x.reshape(2, 3)` is `x.reshape((2, 3))`."""
    return lambda self, *args, **options: call_function(
        function, (self, args) if len(args) > 1 else (self, *args), options
    )


def _conversion(convert: Rule, refusal: str) -> Rule:
    def method(self: Traced, *args: Any, **options: Any) -> Any:
        if self.latest.trace.is_open:
            raise TracingError(refusal + (_FOR_INDICES if is_unknown(self) else self._way_out))
        return convert(value_of(self), *args, **options)

    return method


_FOR_INDICES = (
    ". Under compile every argument is traced: index a plain array with revdiff.math.take(array, indices), "
    "and leave a count out of wrt"
)


class Traced(Handle):
    """A float64 scalar or array whose uses are recorded. NumPy hands its own calls on one back to it."""

    __slots__ = ()
    __pandas_priority__ = 5000
    _way_out = ""

    __add__, __radd__, __iadd__ = _arithmetic("add")
    __sub__, __rsub__, __isub__ = _arithmetic("sub")
    __mul__, __rmul__, __imul__ = _arithmetic("mul")
    __truediv__, __rtruediv__, __itruediv__ = _arithmetic("div")
    __pow__, __rpow__, __ipow__ = _arithmetic("pow")
    __mod__, __rmod__, __imod__ = _arithmetic("mod")
    __matmul__, __rmatmul__, __imatmul__ = _operator("matmul")
    __floordiv__, __rfloordiv__, __ifloordiv__ = _operator("floor_divide")
    __divmod__, __rdivmod__ = _operator("divmod")[:2]
    __and__, __rand__, __iand__ = _operator("bitwise_and")
    __or__, __ror__, __ior__ = _operator("bitwise_or")
    __xor__, __rxor__, __ixor__ = _operator("bitwise_xor")
    __lt__, __gt__ = _operator("less")[:2]
    __le__, __ge__ = _operator("less_equal")[:2]
    __eq__, __ne__ = _operator("equal")[0], _operator("not_equal")[0]
    __abs__, __pos__, __invert__ = _operator("absolute")[0], _operator("positive")[0], _operator("invert")[0]

    __float__ = _conversion(
        float,
        "a traced value cannot become a float without losing its derivative, as in float(x), math.sin(x) or "
        "a[i] = x; use np.sin or revdiff.math.sin, "
        "and store into np.zeros_like(x) or np.zeros(shape, like=x)",
    )
    __int__ = __index__ = _conversion(
        int,
        "a traced value cannot become an int without losing its derivative; "
        "use math.floor(x) or x.astype(int)",
    )
    __complex__ = _conversion(complex, "complex numbers cannot be traced; keep the two parts apart")
    __array__ = _conversion(
        lambda value, dtype=None, copy=None: np.array(value, dtype),
        "a traced value cannot become a plain array without losing its derivative, as in np.asarray(x), "
        "np.array([x, y]) or a[:] = x; use x itself or np.stack([x, y]), revdiff.math in place of SciPy, "
        "a @ x in place of a.dot(x), and store into np.zeros_like(x) or np.zeros(shape, like=x)",
    )

    all, any, argmax, argmin = map(_method, (np.all, np.any, np.argmax, np.argmin))
    argsort, nonzero, searchsorted = map(_method, (np.argsort, np.nonzero, np.searchsorted))
    sum, mean, prod, max, min = map(_method, (np.sum, np.mean, np.prod, np.max, np.min))
    var, std, cumsum, cumprod = map(_method, (np.var, np.std, np.cumsum, np.cumprod))
    clip, round, dot, trace, diagonal = map(_method, (np.clip, np.round, np.dot, np.trace, np.diagonal))
    ravel, squeeze, swapaxes = map(_method, (np.ravel, np.squeeze, np.swapaxes))
    partition, put, compress = map(_method, (np.partition, np.put, np.compress))  # Refused, by name.
    take, repeat, copy = map(_method, (np.take, np.repeat, np.copy))
    reshape, transpose = map(_packed_method, (np.reshape, np.transpose))
    T, mT, real = map(property, map(_method, (np.transpose, np.matrix_transpose, np.real)))
    flat = property(lambda self: np.broadcast_to(self.ravel(), self.size))  # Which makes it read-only.
    conj = __copy__ = copy

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Value:
        return call_ufunc(ufunc, method, inputs, options)

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Value:
        if function in CREATORS:
            return create(function, args, options, like=self)
        return call_function(function, args, options)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(bool if self.is_boolean else float)

    def __len__(self) -> int:
        if not self.shape:
            raise TracingError("a scalar has no length and no items; use np.atleast_1d(x)")
        return self.shape[0]

    def __iter__(self) -> Iterator[Value]:
        return map(self.__getitem__, range(len(self)))

    def __getitem__(self, key: Any) -> Value:
        items = (key,) if type(key) is int else items_of(key)
        if self.draft is None or any(map(is_unknown, items)):
            result = get_item(self, items)
        else:
            result = self.draft.read(picked(self.draft.numbering, items))
        if result is self:
            result = apply(IDENTITY, [self])
        if self.is_boolean:
            result = marked_boolean(result)
        if type(result) is float or not result.shape or not is_basic(items):
            return result
        return as_view(result, self, lambda x: x[items])

    def __setitem__(self, key: Any, value: Any) -> None:
        set_item(self, key, value)

    def __bool__(self) -> bool:
        value = value_of(self, "a Python branch on a traced value")
        if self.size != 1:
            raise ShapeError(f"{describe(self.shape)} is neither true nor false; use .any() or .all()")
        return bool(value)

    def __hash__(self) -> int:
        value_of(self, "a dict's key or a set's item")
        return object.__hash__(self)

    def __floor__(self) -> int:
        return math.floor(value_of(self, "math.floor"))  # type: ignore[no-any-return]

    def __ceil__(self) -> int:
        return math.ceil(value_of(self, "math.ceil"))  # type: ignore[no-any-return]

    def __round__(self, digits: int | None = None) -> Value:
        return round(value_of(self, "round")) if digits is None else self.round(digits)

    def __deepcopy__(self, memo: Any) -> Value:
        return self.copy()

    def __reduce__(self) -> Any:
        raise TracingError("a traced value cannot be pickled or sent to another process; use threads")

    def __format__(self, specification: str) -> str:
        return (
            format(self.record.value, specification) if specification and not is_unknown(self) else repr(self)
        )

    def __repr__(self) -> str:
        return f"{type(self).__name__}({describe(self.shape) if is_unknown(self) else self.record.value})"

    def astype(self, dtype: Any, copy: bool = True) -> Value:
        """Every float is a float64. Whole numbers and booleans have no derivative, so they are plain."""
        kind = np.dtype(dtype).kind
        if kind not in "biuf":
            raise TracingError(f"a traced value cannot become {np.dtype(dtype)}; use float, int or bool")
        if kind == "f":
            return apply(IDENTITY, [self])
        if kind == "b":
            return self != 0
        return UFUNCS["trunc"](self) if is_unknown(self) else np.array(self.record.value).astype(dtype)[()]

    def fill(self, value: Any) -> None:
        overwrite(self, value)

    def sort(self, axis: int = -1) -> None:
        overwrite(self, call_function(np.sort, (self, axis), {}))

    def flatten(self, order: str = "C") -> Value:
        return self.ravel(order).copy()

    def item(self) -> Value:
        """The only element, still traced."""
        return self.reshape(())

    def tolist(self) -> Any:
        return [item.tolist() for item in self] if self.shape else self


def _on_array(name: str, of_list: Rule | None = None, when: type = int) -> Rule:
    """An operator for a list of traced values. Where it has a meaning for Python's lists, it keeps that."""

    def method(self: TracedList, *others: Any) -> Value:
        if of_list is not None and isinstance(others[0], when):
            return of_list(self, *others)
        return getattr(operand(self), name)(*others)

    return method


class TracedList(list[Value]):
    """A list in an argument. NumPy's functions and array arithmetic take it as an array."""

    __array_ufunc__ = Traced.__array_ufunc__
    __add__ = _on_array("__add__", list.__add__, list)
    __radd__ = _on_array("__radd__", lambda self, other: [*other, *self], list)
    __mul__, __rmul__ = _on_array("__mul__", list.__mul__), _on_array("__rmul__", list.__mul__)
    __sub__, __rsub__, __neg__, __abs__ = map(_on_array, ("__sub__", "__rsub__", "__neg__", "__abs__"))
    __truediv__, __rtruediv__, __matmul__ = map(_on_array, ("__truediv__", "__rtruediv__", "__matmul__"))
    __pow__, __rpow__ = map(_on_array, ("__pow__", "__rpow__"))

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Value:
        return call_function(function, args, options)
