"""The algebra of traced values: it computes each operation at once, and records it."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from revdiff.chain import ops
from revdiff.chain.algebra import FLOATS, Algebra
from revdiff.chain.op import CONSTANT, OPS, RESULT, Elementwise, JointOp, Op, Rule, Value
from revdiff.chain.ops.layout import stack
from revdiff.chain.shapes import Shape, shape_of
from revdiff.interpret.values import as_value
from revdiff.tracing.handlers import may_be_caught, offered
from revdiff.tracing.kernels import KERNELS, WITH_SLOPES
from revdiff.tracing.kinds import BOOLEANS, check_not_matrix
from revdiff.tracing.records import IN_BODY, Handle, Length, Record, StandIn, Trace
from revdiff.tracing.refusals import refusal
from revdiff.tracing.snapshots import snapshot
from revdiff.transforms.stable import STABLE_FORMS

IDENTITY = OPS["root"]
SIMPLE_HANDLES: set[type] = set()  # Unless they have a draft, their `record` is `latest`, which is quicker.
_FLOAT = np.dtype(float)
_LARGEST = 2**1023
_STRICTER_THAN_NUMPY = ("cross_entropy", "solve", "solve_triangular")  # About shapes.
_TAKE_MASKS = {"select": 1, "mask_and": 2, "mask_or": 2, "mask_not": 1}


class _Scalars(Algebra):
    def bind(self, op: Op) -> Rule:
        return FLOATS[op] if isinstance(op, Elementwise) and (op.floats or op.definition) else KERNELS[op]


SCALARS = _Scalars()


def holds_traced(x: Any) -> bool:
    if isinstance(x, Handle):
        return True
    if type(x) is np.ndarray:  # As `np.array([a, b])` makes of traced scalars.
        return x.dtype.hasobject and any(map(holds_traced, x.flat))
    return isinstance(x, (list, tuple)) and any(map(holds_traced, x))


def operand(x: Any, name: str = "operand") -> Value:
    """A traced value, a float or a float64 array. Nested lists become arrays."""
    if type(x) is float:
        return x
    if isinstance(x, Handle):
        return x if x.latest.trace.is_open else value_of(x)
    if type(x) is np.ndarray and x.ndim and x.dtype.char in "dl?":
        return x if x.dtype is _FLOAT else x.astype(float)
    check_not_matrix(x)
    if holds_traced(x):
        if type(x) is np.ndarray:
            return operand(x.tolist(), name)
        items = [operand(item, name) for item in x]
        stacked = stack(TRACED, items)
        return marked_boolean(stacked) if all(map(is_boolean, items)) else stacked
    return float(x) if type(x) is np.int64 else as_value(x, name)


def is_unknown(x: Any) -> bool:
    """Whether it is traced by `compile`, and so has no value yet."""
    return isinstance(x, Handle) and x.record.value is None


def value_of(x: Any, use: str = "this") -> Value:
    """The numbers alone, for a `use` that has no derivative to lose."""
    if not isinstance(x, Handle):
        return x
    if (value := x.record.value) is None:
        raise refusal(
            f"{use} needs a value, and scan and vmap trace with shapes alone; use np.where(condition, a, b), "
            "or a Python loop"
            if IN_BODY.get()
            else f"{use} needs a value, and compile traces with shapes alone; use np.where(condition, a, b), "
            "or use revdiff.grad uncompiled"
        )
    return value


def is_boolean(x: Any) -> bool:
    """Whether NumPy would hold it as booleans, traced or not."""
    if isinstance(x, Handle):
        return x.kind.dtype.kind == "b"
    return type(x) is bool or str(getattr(x, "dtype", "")).lower().startswith("bool")


def marked_boolean(ones_and_zeros: Value) -> Value:
    if isinstance(ones_and_zeros, Handle):
        ones_and_zeros.kind = BOOLEANS
    return ones_and_zeros


def as_boolean(x: Value) -> Value:
    """`x != 0`, as ones and zeros."""
    return marked_boolean(TRACED.select(TRACED.is_equal(x, 0.0), 0.0, 1.0))


@lru_cache(4096)
def _shape(op: Op, shapes: tuple[Shape, ...], settings: tuple[Any, ...]) -> Shape:
    return op.shape(shapes, settings)


def _evaluated(op: Op, values: Sequence[Value], settings: tuple[Any, ...]) -> Value:
    """A float, a bool or an array: never a NumPy scalar."""
    try:
        if op.name in _STRICTER_THAN_NUMPY:
            _shape(op, tuple(map(shape_of, values)), settings)
        value = KERNELS[op](*values, *settings)
    except FloatingPointError as error:  # The function has an `np.errstate` of its own.
        if may_be_caught():
            raise offered(error) from None
        return _quietly_evaluated(op, values, settings)
    except ValueError:
        if op.name in OPS:
            op.shape(list(map(shape_of, values)), settings)  # It says what is wrong in revdiff's words.
        raise
    if (type(value) is np.ndarray and value.ndim) or type(value) is tuple:
        return value
    return bool(value) if op.gives_mask else float(value)


# `grad` has silenced NumPy's warnings for the whole call. Other callers have not.
_quietly = np.errstate(all="ignore")
_quietly_evaluated = _quietly(_evaluated)


def _argument(x: Any, is_mask: bool) -> Value:
    """What a record holds in place of a plain operand."""
    if is_mask:
        return np.asarray(x, bool) if shape_of(x) else bool(x)
    if isinstance(x, (Record, Length)) or (type(x) is np.ndarray and x.dtype is _FLOAT and x.ndim):
        return x
    x = operand(x)
    return x.record if isinstance(x, Handle) else x


def apply(op: Op, operands: Sequence[Any], settings: tuple[Any, ...] = ()) -> Value:
    """The operation's result, which is traced if an operand is.

    Every traced operation passes through here, so the operands are sorted out in one loop.
    """
    args: list[Value] = []
    values: list[Value] = []
    trace: Trace | None = None
    is_scalar, is_known, has_plain_arrays = not settings and isinstance(op, Elementwise), True, False
    for x in operands:
        if type(x) is float or (type(x) is int and -_LARGEST < x < _LARGEST):
            args.append(x := float(x))
            values.append(x)
            continue
        if type(x) in SIMPLE_HANDLES and x.draft is None:
            x = value = x.latest
        elif isinstance(x, Handle):
            x = value = x.record
        else:
            x = value = _argument(x, len(args) < _TAKE_MASKS.get(op.name, 0))
        if not isinstance(x, Record):
            has_plain_arrays = has_plain_arrays or type(x) is np.ndarray
        elif x.trace.is_open:
            value = x.value
            if trace is None or x.trace.start < trace.start:
                trace = x.trace
        else:  # Left over from a call that has finished.
            x = value = value_of(Handle(x))
        if type(value) is not float:
            is_scalar = is_scalar and type(value) is not np.ndarray
            is_known = is_known and value is not None
        args.append(x)
        values.append(value)

    if trace is not None:
        if has_plain_arrays:
            for position, arg in enumerate(args):
                if type(arg) is np.ndarray:
                    args[position] = values[position] = snapshot(arg)
        if op in STABLE_FORMS and (stable := _stable_form(op, args)) is not None:
            return stable
        if not is_known:
            return trace.handle(
                Record(op, args, settings, None, op.shape(list(map(shape_of, args)), settings), trace)
            )
        if op in WITH_SLOPES and not is_scalar:
            kernel = WITH_SLOPES[op]
            if both := (_quietly(kernel) if trace.is_lasting else kernel)(*values):
                return trace.handle(Record(op, args, settings, both[0], shape_of(both[0]), trace, both[1]))
    if is_scalar:
        value = SCALARS[op](*values)
    else:
        evaluated = _quietly_evaluated if trace is None or trace.is_lasting else _evaluated
        value = evaluated(op, values, settings)
    if trace is None or op.gives_mask:
        return value
    shape = () if is_scalar else getattr(value, "shape", ())
    return trace.handle(Record(op, args, settings, value, shape, trace))


def results_of(op: JointOp, operands: Sequence[Any], settings: tuple[Any, ...] = ()) -> list[Value]:
    """`apply`, for an operation with several results."""
    joint = apply(op, operands, settings)
    shapes = op.shapes(list(map(shape_of, operands)), settings)
    return [TRACED.result(joint, position, shape) for position, shape in enumerate(shapes)]


def _stable_form(op: Op, args: Sequence[Value]) -> Handle | None:
    stable = STABLE_FORMS[op](TRACED, *args)
    if not isinstance(stable, Handle):
        return None
    made = stable.latest
    stand_in = StandIn(made.op, made.args, made.settings, made.value, made.shape, made.trace, made.slopes)
    stand_in.written = op, args
    return made.trace.handle(stand_in)


class _Recorder(Algebra):
    def bind(self, op: Op) -> Rule:
        if op is CONSTANT:
            return lambda value: value
        if op is ops.LENGTH:
            return Length
        if op is RESULT:
            return lambda joint, *settings: (
                apply(op, [joint], settings) if isinstance(joint, Handle) else joint[settings[0]]
            )
        if count := len(op.settings):
            return lambda *operands: apply(op, operands[:-count], operands[-count:])
        return lambda *operands: apply(op, operands)


TRACED = _Recorder()


def traced_constant(value: Value, like: Handle) -> Value:
    """A constant that traced values can be stored into."""
    trace, value = like.latest.trace, operand(value)
    if isinstance(value, Handle):
        return apply(IDENTITY, [value])
    value, trace.has_constants = value.copy() if shape_of(value) else value, True
    return (
        trace.handle(Record(IDENTITY, [value], (), value, shape_of(value), trace)) if trace.is_open else value
    )
