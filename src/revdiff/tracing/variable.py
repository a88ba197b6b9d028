"""`Variable`: a value that records what is done with it, until `backward` is called on a result."""

from __future__ import annotations

from collections.abc import Iterator
from math import nan
from threading import Lock
from typing import Any

import numpy as np

from revdiff.calculus.derivatives import masked_if_needed, vector_seeds
from revdiff.calculus.sweeps import reverse_sweep
from revdiff.chain.op import PARAMETER, Value
from revdiff.chain.shapes import describe
from revdiff.chain.steps import settled
from revdiff.errors import ShapeError, TracingError
from revdiff.interpret.values import as_value
from revdiff.tracing.backward import sweep_records
from revdiff.tracing.chains import RecordedChain
from revdiff.tracing.recorder import IDENTITY, value_of
from revdiff.tracing.records import Handle, Record, StandIn, Trace, ancestors
from revdiff.tracing.snapshots import same_bits
from revdiff.tracing.traced import Traced

_accumulating = Lock()


def _array(value: Any, name: str) -> np.ndarray:
    if isinstance(value, Handle) and value.latest.trace.is_open:
        raise TracingError(
            f"{name} takes plain numbers, and a traced value would lose its history; use x.data"
        )
    return np.array(as_value(value, name))


class Variable(Traced):
    """An array that works with NumPy's functions. `y.backward()` fills `.grad` on all that y is made from.

    `data` and `grad` are writable float64 arrays of one shape. A leaf adds up its gradients until
    `zero_grad()`; an intermediate result holds that of the last `backward()` that reached it.
    """

    __slots__ = ("_data",)
    _way_out = ". For a Variable's numbers alone, use x.data"

    _data: np.ndarray | None
    __class__ = property(type)

    def __init__(self, data: Any) -> None:
        array = _array(data, "Variable")
        self._start_at(Record(PARAMETER, (), (), as_value(array.copy(), "data"), array.shape, VARIABLES))
        self._data = array
        self.latest.grad = np.zeros(array.shape)

    def _start_at(self, record: Record) -> Variable:
        Handle.__init__(self, record)
        self._data = None
        return self

    @property
    def record(self) -> Record:
        """The record of the data as it is now. Earlier uses keep the record of what it was then."""
        record, data = super().record, self._data
        if data is not None and not same_bits(data, np.asarray(record.value)):
            op, args = (PARAMETER, ()) if record.op is PARAMETER else (IDENTITY, (record,))
            self.latest = Record(op, args, (), as_value(data.copy(), "data"), record.shape, VARIABLES)
            if op is PARAMETER:
                self.latest.grad = record.grad
        return self.latest

    def point_at(self, record: Record) -> None:
        super().point_at(record)
        self._data = None

    @property
    def data(self) -> np.ndarray:
        if self._data is None:
            self._data = np.array(value_of(self, "a Variable's data"))
        return self._data

    @data.setter
    def data(self, value: Any) -> None:
        self._store(self.data, value, "data")

    @property
    def grad(self) -> np.ndarray:
        record = super().record
        if not hasattr(record, "grad"):
            record.grad = np.zeros(record.shape)
        gradient: np.ndarray = record.grad
        return gradient

    @grad.setter
    def grad(self, value: Any) -> None:
        self._store(self.grad, 0.0 if value is None else value, "grad")

    @staticmethod
    def _store(array: np.ndarray, value: Any, name: str) -> None:
        if value is not array:
            value = _array(value, name)
            if value.shape not in ((), array.shape):
                raise ShapeError(
                    f"{name} has {describe(array.shape)}, and cannot take {describe(value.shape)}"
                )
            array[...] = value

    def item(self) -> Value:
        raise TracingError("x.item() would lose the derivative; for the number alone, use x.data.item()")

    def zero_grad(self) -> None:
        self.grad = 0.0

    @np.errstate(all="ignore")
    def backward(self, gradient: Any = None) -> None:
        """Sweeps back from this result. One that is not a scalar needs the `gradient` to start from."""
        if gradient is None and self.size != 1:
            raise ShapeError(
                f"backward starts from a scalar, not {describe(self.shape)}; sum it, or pass a gradient"
            )
        seed = np.ones(self.shape) if gradient is None else _array(gradient, "gradient")
        if seed.shape != self.shape:
            raise ShapeError(f"the gradient must have {describe(self.shape)}, not {describe(seed.shape)}")
        value_of(self, "backward")
        adjoints = _adjoints(self.record, as_value(seed, "gradient"))
        with _accumulating:
            for record, adjoint in adjoints.items():
                if record.op is PARAMETER:
                    record.grad += adjoint
                else:
                    record.grad = np.full(record.shape, adjoint)

    def __reduce__(self) -> Any:
        return Variable, (self.data,)

    def __deepcopy__(self, memo: Any) -> Variable:
        return Variable(self.data)


VARIABLES = Trace(lambda record: Variable.__new__(Variable)._start_at(record), is_lasting=True)


def _adjoints(output: Record, seed: Value) -> dict[Record, Value]:
    adjoints: dict[Record, Value] = {}

    def sweep(masked: bool) -> list[Value]:
        adjoints.clear()
        adjoints.update(_masked_sweep(output, seed, False) if masked else sweep_records([(output, seed)]))
        if masked and np.isnan(output.value).any():
            adjoints.update(dict.fromkeys(adjoints, nan))
        return list(adjoints.values())

    masked_if_needed(sweep, [output.value])
    if any(isinstance(record, StandIn) for record in adjoints):
        # A stable operation goes round the intermediate results of its textbook form, which want theirs too.
        for record, adjoint in _masked_sweep(output, seed, as_written=True):
            if record.op is not PARAMETER and (record not in adjoints or np.isfinite(adjoint).all()):
                adjoints[record] = adjoint
    return adjoints


def _masked_sweep(output: Record, seed: Value, as_written: bool) -> Iterator[tuple[Record, Value]]:
    records = ancestors([output], as_written=as_written)
    leaves = [record for record in records if record.op is PARAMETER and record.trace is VARIABLES]
    chain = RecordedChain(leaves, [output], as_written=as_written)
    at = chain.linearization(is_traced=False)
    record_of = {node: record for record, node in chain.node_of.items()}
    for node, flow in reverse_sweep(at, vector_seeds(chain.outputs, [seed])):
        yield record_of[node], settled(at.m, flow)
