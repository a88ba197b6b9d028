"""The value that a traced function sees in place of a float or an array."""

from __future__ import annotations

import math
import operator
import sys
from collections.abc import Iterator, Sequence
from functools import partial
from types import FrameType
from typing import Any

import numpy as np

from revdiff.chain.op import OPS, Rule, Value
from revdiff.chain.shapes import describe
from revdiff.errors import ShapeError, TracingError
from revdiff.tracing import frames
from revdiff.tracing.assignment import as_view, overwrite, set_item
from revdiff.tracing.disguises import IfPlainHas, Methodless, NoAttributeError, is_asking
from revdiff.tracing.dispatch import CREATORS, UFUNCS, call_function, call_ufunc, create
from revdiff.tracing.doubts import TINY, narrowed, raise_as_plain, rounded_in_decimal
from revdiff.tracing.foreign import boxed, complaint_about_scipy, is_indexing, module_of
from revdiff.tracing.indexing import get_item, is_basic, items_of, picked
from revdiff.tracing.kinds import FLOAT, NUMPY
from revdiff.tracing.reads import is_library
from revdiff.tracing.recorder import (
    IDENTITY,
    SIMPLE_HANDLES,
    TRACED,
    apply,
    is_boolean,
    is_unknown,
    operand,
    value_of,
)
from revdiff.tracing.records import Handle, Record
from revdiff.tracing.refusals import refusal
from revdiff.tracing.specimens import (
    AS_ARRAYS,
    Trial,
    as_array,
    doubt_if_nan,
    doubt_unless_whole,
    is_ordinary,
    with_kind,
)


def _in_place(forward: Rule) -> Rule:
    def method(self: Traced, other: Any) -> Value:
        result = forward(self, other)
        if not self.latest.shape and self.kind.holder is not np.ndarray:  # `+=` only rebinds a scalar.
            return result
        if isinstance(result, TracedList):
            raise refusal("a list among the arguments cannot grow in place; write s = s + more")
        overwrite(self, result)
        return self

    return method


def _by_trial(python: Rule, traced: Rule, operands: Sequence[Any]) -> Value:
    """An operator on values of any kind."""
    trial = Trial(python, operands, {})
    if type(trial.outcome) in (list, tuple) and python is not divmod:  # Python joins these and repeats them.
        return TracedList(python(*(list(x) if np.iterable(x) else operator.index(x) for x in operands)))
    result = traced(*map(as_array, narrowed(python, operands)))
    raise_as_plain(python, operands, result)
    return disguise(trial.applied_to(result))


def _arithmetic(name: str, python: Rule) -> tuple[Rule, Rule, Rule]:
    """`x ∘ y`, `y ∘ x` and `x ∘= y`, for an operation of the table."""
    op = OPS[name]

    def forward(self: Traced, other: Any, is_reflected: bool = False) -> Value:
        operands = (other, self) if is_reflected else (self, other)
        mine, theirs = self.kind, other.kind if isinstance(other, Handle) else _PLAIN_KINDS.get(type(other))
        if not ((mine is NUMPY or mine is FLOAT) and (theirs is NUMPY or theirs is FLOAT)):
            return _by_trial(python, TRACED[op], operands)
        result = apply(op, operands)
        if isinstance(result, Handle):
            if mine is FLOAT and theirs is FLOAT:
                result.kind = FLOAT
            value = result.latest.value
            if value is None or (type(value) is float and not TINY < abs(value) < math.inf):
                raise_as_plain(python, operands, result)
        return result

    return forward, lambda self, other: forward(self, other, True), _in_place(forward)


def _operator(name: str, python: Rule) -> tuple[Rule, Rule, Rule]:
    """The same three, for a ufunc."""
    may_raise = name in ("floor_divide", "divmod", "matmul")

    def forward(*operands: Any) -> Value:
        if not is_ordinary(operands):
            return _by_trial(python, UFUNCS[name], operands)
        result = UFUNCS[name](*operands)
        if may_raise:
            raise_as_plain(python, operands, result)
        for x in operands:
            if x.kind is NUMPY if isinstance(x, Handle) else type(x) not in (float, int):
                return result
        # Python's own booleans add up as numbers, where NumPy's do not.
        return bool(result) if type(result) is np.bool_ else Trial(python, operands, {}).applied_to(result)

    return forward, lambda self, other: forward(other, self), _in_place(forward)


def _method(function: Any) -> Rule:
    def method(self: Traced, *args: Any, **options: Any) -> Value:
        if self.kind is NUMPY or not (self.kind.is_frame or self.kind.holder is list):
            return call_function(function, (self, *args), options)
        return frames.call_method(function, self, args, options)

    return method


def _packed_method(function: Any) -> Rule:
    """`x.reshape(2, 3)` is `x.reshape((2, 3))`."""
    return lambda self, *args, **options: call_function(
        function, (self, args) if len(args) > 1 else (self, *args), options
    )


def _conversion(convert: Rule, reason: str) -> Rule:
    def method(self: Traced, *args: Any, **options: Any) -> Any:
        if not self.latest.trace.is_open:
            return convert(value_of(self), *args, **options)
        message = complaint_about_scipy() or reason + self._way_out
        if is_unknown(self) and is_indexing(sys._getframe(1)):
            message = _AS_INDEX
        elif is_unknown(self) and convert in (int, operator.index):
            message += ". Under compile every argument is traced, so leave a count out of wrt"
        # What fails on a plain value too is only a question, which code may ask and then go on.
        is_question = (self.size != 1 and convert in (float, int, operator.index)) or (
            convert is operator.index and self.kind.dtype.kind == "f"
        )
        raise (TracingError if is_question else refusal)(message)

    return method


def _is_sparse_code(frame: FrameType) -> bool:
    return frame.f_code.co_name.endswith("matmul_dispatch") and module_of(frame).startswith("scipy.sparse")


_new = object.__new__
_PLAIN_KINDS = {float: FLOAT, int: FLOAT, np.float64: NUMPY, np.ndarray: NUMPY}  # Beside a traced float.
_TO_INT = (
    "a traced value cannot become an int without losing its derivative; use math.floor(x) or x.astype(int)"
)
_AS_INDEX = (
    "plain[index] cannot be traced, since under compile the index is traced and the array is not; "
    "use revdiff.math.take(plain, index), or pass the array as an argument"
)


class Traced(Handle):
    """A float64 scalar or array whose uses are recorded. NumPy hands its own calls on one back to it."""

    __slots__ = ()
    __pandas_priority__ = __array_priority__ = 5000
    _way_out = ""
    algebra = TRACED

    __add__, __radd__, __iadd__ = _arithmetic("add", operator.add)
    __sub__, __rsub__, __isub__ = _arithmetic("sub", operator.sub)
    __mul__, __rmul__, __imul__ = _arithmetic("mul", operator.mul)
    __truediv__, __rtruediv__, __itruediv__ = _arithmetic("div", operator.truediv)
    __pow__, __rpow__, __ipow__ = _arithmetic("pow", operator.pow)
    __mod__, __rmod__, __imod__ = _arithmetic("mod", operator.mod)
    __matmul__, __rmatmul__, __imatmul__ = _operator("matmul", operator.matmul)
    __floordiv__, __rfloordiv__, __ifloordiv__ = _operator("floor_divide", operator.floordiv)
    __divmod__, __rdivmod__ = _operator("divmod", divmod)[:2]
    __and__, __rand__, __iand__ = _operator("bitwise_and", operator.and_)
    __or__, __ror__, __ior__ = _operator("bitwise_or", operator.or_)
    __xor__, __rxor__, __ixor__ = _operator("bitwise_xor", operator.xor)
    __lt__, __gt__ = _operator("less", operator.lt)[:2]
    __le__, __ge__ = _operator("less_equal", operator.le)[:2]
    __eq__, __ne__ = _operator("equal", operator.eq)[0], _operator("not_equal", operator.ne)[0]
    __abs__, __pos__ = _operator("absolute", abs)[0], _operator("positive", operator.pos)[0]

    __float__ = _conversion(
        float,
        "a traced value cannot become a float without losing its derivative, as in float(x), math.sin(x) or "
        "a[i] = x; use np.sin or revdiff.math.sin, "
        "and store into np.zeros_like(x) or np.zeros(shape, like=x)",
    )
    __int__, __index__ = _conversion(int, _TO_INT), _conversion(operator.index, _TO_INT)
    __complex__ = _conversion(complex, "complex numbers cannot be traced; keep the two parts apart")
    _as_plain_array = _conversion(
        lambda value, dtype=None, copy=None: np.array(value, dtype),
        "a traced value cannot become a plain array without losing its derivative, as in np.asarray(x), "
        "np.array([x, y]) of arrays, or a[:] = x; use x itself or np.stack([x, y]), "
        "a @ x in place of a.dot(x), and store into np.zeros_like(x) or np.zeros(shape, like=x)",
    )

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        """A float goes into an array of objects. So does anything for a sparse matrix, which then defers."""
        if self.latest.trace.is_open and dtype in (None, object):
            caller = sys._getframe(1)
            if _is_sparse_code(caller):
                return boxed(self)
            is_float = self.kind is NUMPY or self.kind is FLOAT
            if is_float and not (self.shape or complaint_about_scipy() or is_indexing(caller)):
                # NumPy does not see that an object is NaN or infinite, as `max` and `nan_to_num` must.
                if is_unknown(self):
                    doubt_if_nan(TRACED.sub(self, self))
                elif not math.isfinite(value_of(self)):
                    raise refusal("np.array([a, b]) takes only finite traced values; use np.stack([a, b])")
                return boxed(with_kind(self, NUMPY))
            if is_unknown(self) and is_indexing(caller):
                raise refusal(_AS_INDEX)
        return self._as_plain_array(dtype, copy)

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
    __copy__ = copy

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """So that `isinstance` and `np.isscalar` answer as they do in the plain function."""
        is_disguised = self.latest.trace.is_open and not _is_sparse_code(sys._getframe(1))
        return self.kind.python_type(self.shape) if is_disguised else type(self)

    def __getattr__(self, name: str) -> Any:
        if name[:1] == "_" or name in Handle.__slots__:
            raise AttributeError(f"a traced value has no attribute {name!r}")
        if name in UFUNCS and not (self.shape or is_asking(sys._getframe(1), name)):
            # As a ufunc asks of each object in an array.
            return partial(getattr(np, name, UFUNCS[name]), self)
        plain = self.__class__
        if not hasattr(plain, name) or plain is type(self):
            if frames.has_label(self, name):
                return frames.get_item(self, name)
            raise AttributeError(f"{plain.__name__!r} object has no attribute {name!r}")
        message = f"{plain.__name__}.{name} cannot be traced; use NumPy's functions"
        message += AS_ARRAYS * self.kind.is_frame
        raise (refusal if is_asking(sys._getframe(1), name) else NoAttributeError)(message)

    def _reshape_in_place(self, shape: Any) -> None:
        if self.source is not None or self.views or self.latest.trace.is_lasting:
            raise refusal("this array shares memory, so its shape cannot be set; write x = x.reshape(shape)")
        self.point_at(self.reshape(shape).record)

    shape = property(operator.attrgetter("latest.shape"), _reshape_in_place)

    def __neg__(self) -> Value:
        if self.kind is NUMPY or self.kind is FLOAT:
            return with_kind(TRACED.neg(self), FLOAT) if self.kind is FLOAT else TRACED.neg(self)
        if is_boolean(self) and self.kind.holder is not bool:
            raise refusal("booleans take no minus sign; use ~ to negate them, or -1 * x")
        return _by_trial(operator.neg, TRACED.neg, [self])

    def __invert__(self) -> Value:
        if self.kind.holder is bool:
            raise refusal("~ on Python's own booleans gives -1 or -2; use np.logical_not")
        return _by_trial(operator.invert, UFUNCS["invert"], [self])

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Value:
        return call_ufunc(ufunc, method, inputs, options)

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Value:
        if function is np.astype:
            return self.astype(*args[1:], **options)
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
        return self.kind.dtype

    def __len__(self) -> int:
        if not self.shape:
            raise TracingError("a scalar has no length and no items; use np.atleast_1d(x)")
        return int(self.shape[0])

    def __iter__(self) -> Iterator[Value]:
        if self.kind.is_frame and self.ndim > 1:
            raise refusal(f"a loop over a data frame cannot be traced{AS_ARRAYS}")
        return map((as_array(self) if self.kind.is_frame else self).__getitem__, range(len(self)))

    def __getitem__(self, key: Any) -> Value:
        kind = self.kind
        if kind is not NUMPY and kind.is_frame:
            return disguise(frames.get_item(self, key))
        items = (key,) if type(key) is int else items_of(key)
        if self.draft is None or any(map(is_unknown, items)):
            result = get_item(self, items)
        else:
            result = self.draft.read(picked(self.draft.numbering, items))
        if result is self:
            result = apply(IDENTITY, [self])
        if not isinstance(result, Handle):
            return result
        if kind is not NUMPY:
            result.kind = kind.of_part(result.shape)
            disguise(result)
        is_element = not result.latest.shape and (type(key) is int or all(x is not ... for x in items))
        if is_element or not is_basic(items) or (kind.holder is list and type(key) is slice):
            return result
        return as_view(result, self, lambda x: x[items])

    def __setitem__(self, key: Any, value: Any) -> None:
        if self.kind is not NUMPY and (
            self.kind.is_frame or (self.kind.holder is list and type(key) is slice)
        ):
            raise refusal("this assignment into a list or a Series cannot be traced; pass an array")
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
        if digits is None:
            return round(value_of(self, "round"))
        if abs(digits) > sys.float_info.max_10_exp:
            raise refusal(f"round to {digits} digits cannot be traced; leave it out")
        result = self.round(digits)
        if self.kind is FLOAT and isinstance(result, Handle):
            return with_kind(rounded_in_decimal(self, digits, result), FLOAT)
        return result

    def __deepcopy__(self, memo: Any) -> Value:
        return self.copy()

    def __reduce__(self) -> Any:
        raise refusal("a traced value cannot be pickled or sent to another process; use threads")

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
            raise refusal(f"a traced value cannot become {np.dtype(dtype)}; use float, int or bool")
        if not copy and np.dtype(dtype) == self.dtype:
            return self
        if kind == "b":
            return self != 0
        if kind != "f" and not is_unknown(self):
            return np.array(self.record.value).astype(dtype)[()]
        result = TRACED.root(self) if kind == "f" else UFUNCS["trunc"](self)
        if isinstance(result, Handle) and (kind != "f" or self.kind is not NUMPY or is_unknown(self)):
            # A float's whole part is exact, though a narrow type may not hold it.
            is_given = kind != "f" and (self.kind.is_given or np.dtype(dtype) != np.int64)
            new = self.kind._replace(dtype=np.dtype(dtype), is_given=is_given)
            result.kind = new if new.is_frame or new.holder is np.ndarray else new.as_array()
            if is_given:
                doubt_unless_whole(result, new.dtype)
        return result

    def conj(self) -> Value:
        return self

    to_numpy, values = IfPlainHas("to_numpy", as_array), IfPlainHas("values", property(as_array))

    def fill(self, value: Any) -> None:
        overwrite(self, value)

    def sort(self, axis: int = -1) -> None:
        overwrite(self, call_function(np.sort, (self, axis), {}))

    def flatten(self, order: str = "C") -> Value:
        return self.ravel(order).copy()

    def item(self) -> Value:
        """The only element, still traced."""
        return self.reshape(()).tolist()

    def tolist(self) -> Any:
        if self.shape:
            return [item.tolist() for item in self]
        return with_kind(self, self.kind._replace(holder=list).of_part(()))


class _Disguised(Traced, metaclass=Methodless):
    """A scalar or a list. It hides what only arrays have, which would cost an array time at each use."""

    __slots__ = ()


class _Labelled(Traced):
    """One of pandas' objects. To the user's code, a column such as `source` hides an attribute of ours."""

    __slots__ = ()

    def __getattribute__(self, name: str) -> Any:
        is_users = not is_library(sys._getframe(1).f_globals.get("__name__"))
        if is_users and not hasattr(self.__class__, name) and frames.has_label(self, name):
            return frames.get_item(self, name)
        return super().__getattribute__(name)


SIMPLE_HANDLES.update((Traced, _Disguised))
_Disguised.__name__ = _Labelled.__name__ = Traced.__name__
_SPECIAL = ("__len__", "__iter__", "__getitem__", "__setitem__", "__index__", "__array__")
for _name, _attribute in vars(Traced).items():
    if _name in _SPECIAL or (_name[0] != "_" and hasattr(np.ndarray, _name)):
        setattr(_Disguised, _name, IfPlainHas(_name, _attribute))


def traced_value(record: Record) -> Traced:
    """Every operation comes here, so it does the work of `Handle.__init__` without a second call."""
    x = _new(Traced if record.shape else _Disguised)
    x.latest, x.kind = record, NUMPY
    x.draft = x.source = x.views = None
    return x


def disguise(x: Any) -> Any:
    """Gives a traced array the class that its kind needs."""
    if type(x) is Traced and (x.kind.holder is list or x.kind.labels):
        vars(object)["__class__"].__set__(x, _Labelled if x.kind.labels else _Disguised)
    return x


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
    __add__ = _on_array("__add__", lambda self, other: TracedList([*self, *other]), list)
    __radd__ = _on_array("__radd__", lambda self, other: TracedList([*other, *self]), list)
    __mul__, __rmul__ = _on_array("__mul__", list.__mul__), _on_array("__rmul__", list.__mul__)
    __sub__, __rsub__, __neg__, __abs__ = map(_on_array, ("__sub__", "__rsub__", "__neg__", "__abs__"))
    __truediv__, __rtruediv__, __matmul__ = map(_on_array, ("__truediv__", "__rtruediv__", "__matmul__"))
    __pow__, __rpow__ = map(_on_array, ("__pow__", "__rpow__"))

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Value:
        return call_function(function, args, options)
