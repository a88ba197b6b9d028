"""Arguments that live on a GPU."""

from __future__ import annotations

import weakref
from collections.abc import Sequence
from itertools import takewhile
from numbers import Real
from typing import Any

import numpy as np

from revdiff.chain.op import Value
from revdiff.errors import ArgumentError

_CUDA_MEMORY = (2, 13)  # DLPack's numbers for device memory and managed memory.

# Other libraries' memory that queued work may still read, by the event that follows that work; oldest first.
_in_use: dict[Any, Any] = {}


def is_on_gpu(value: Any) -> bool:
    if isinstance(value, np.ndarray):
        return False
    return hasattr(type(value), "__dlpack_device__") and value.__dlpack_device__()[0] in _CUDA_MEMORY


def current_device() -> int:
    import cupy

    return int(cupy.cuda.runtime.getDevice())


def _hold(memory: Any, stream: Any, event: Any) -> None:
    _in_use[stream.record(event)] = memory


def _borrowed(value: Any) -> Any:
    """Another library's array as CuPy's. That library knows nothing of our stream, and would reuse the
    memory as soon as it was let go. So when the call drops this array, its memory waits for the stream.
    """
    import cupy

    array, stream = cupy.from_dlpack(value), cupy.cuda.get_current_stream()
    if not stream.is_capturing():  # Captured work does not run, and its events cannot be asked.
        for event in takewhile(lambda event: event.done, list(_in_use)):
            _in_use.pop(event, None)
        weakref.finalize(array, _hold, array.data, stream, cupy.cuda.Event(disable_timing=True))
    return array


def gpu_values(given: Sequence[Any], names: Sequence[str]) -> list[Value]:
    """Floats, and CuPy arrays that share their memory with the arguments."""
    first = next(name for name, value in zip(names, given, strict=True) if is_on_gpu(value))
    try:
        import cupy
    except ImportError:
        raise ArgumentError(f"'{first}' is on a GPU, which needs CuPy; install cupy-cuda13x") from None
    values = []
    for value, name in zip(given, names, strict=True):
        if isinstance(value, Real):
            values.append(float(value))
            continue
        if not is_on_gpu(value):
            raise ArgumentError(
                f"'{first}' is on a GPU and '{name}' is not; move it there with cupy.asarray({name})"
            )
        try:
            array = value if isinstance(value, cupy.ndarray) else _borrowed(value)
        except (BufferError, RuntimeError, TypeError, ValueError) as error:
            raise ArgumentError(f"'{name}' cannot be shared with CuPy: {error}") from error
        if array.dtype.kind not in "biuf" or array.dtype == np.float16:
            raise ArgumentError(
                f"on a GPU, '{name}' must hold float64, float32 or integers, not {array.dtype}"
            )
        if array.device.id != current_device():
            raise ArgumentError(
                f"'{name}' is on GPU {array.device.id}, but the current device is {current_device()}"
            )
        values.append(array.view(cupy.ndarray) if type(array) is not cupy.ndarray else array)
    return values
