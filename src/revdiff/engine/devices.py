"""Arguments that live on a GPU."""

from __future__ import annotations

from collections.abc import Sequence
from numbers import Real
from typing import Any

import numpy as np

from revdiff.chain.op import Value
from revdiff.errors import ArgumentError

_CUDA_MEMORY = (2, 13)  # DLPack's numbers for device memory and managed memory.


def is_on_gpu(value: Any) -> bool:
    if isinstance(value, np.ndarray):
        return False
    return hasattr(type(value), "__dlpack_device__") and value.__dlpack_device__()[0] in _CUDA_MEMORY


def current_device() -> int:
    import cupy

    return int(cupy.cuda.runtime.getDevice())


def gpu_values(given: Sequence[Any], names: Sequence[str]) -> list[Value]:
    """Floats, and CuPy arrays that share their memory with the arguments."""
    first = next(name for name, value in zip(names, given, strict=True) if is_on_gpu(value))
    try:
        import cupy
    except ImportError:
        raise ArgumentError(
            f"'{first}' is on a GPU, which needs CuPy; install revdiff with its gpu extra"
        ) from None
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
            array = value if isinstance(value, cupy.ndarray) else cupy.from_dlpack(value)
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
