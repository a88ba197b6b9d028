"""Other libraries' GPU arrays outlive the work that reads them. CuPy and the device are mocks."""

import sys
import weakref
from types import SimpleNamespace

import numpy as np
import pytest

import revdiff
from revdiff.api import devices, runners, subject


class Tensor:
    def __dlpack_device__(self):
        return 2, 0


class Array(Tensor):
    """As in CuPy, it is `data` that keeps the tensor."""

    shape, strides, dtype, device = (4,), (8,), np.dtype(float), SimpleNamespace(id=0)

    def __init__(self, tensor):
        self.data = SimpleNamespace(mem=tensor)


class Event:
    def __init__(self, disable_timing):
        self.done = True  # As CUDA says of one that was never recorded.


class Stream:
    """It does its work only when told to, and has no way to be waited for."""

    def __init__(self):
        self.queue, self.capturing = [], False

    def is_capturing(self):
        return self.capturing

    def record(self, event):
        event.done = False
        self.queue.append(lambda: setattr(event, "done", True))
        return event

    def launch(self, array):
        tensor = weakref.ref(array.data.mem)
        self.queue.append(lambda: tensor() or pytest.fail("the kernel read memory that was released"))

    def advance(self, steps):
        for _ in range(steps):
            self.queue.pop(0)()


@pytest.fixture
def stream(monkeypatch):
    stream, runtime = Stream(), SimpleNamespace(getDevice=lambda: 0)
    cuda = SimpleNamespace(get_current_stream=lambda: stream, Event=Event, runtime=runtime)
    monkeypatch.setitem(sys.modules, "cupy", SimpleNamespace(ndarray=Array, from_dlpack=Array, cuda=cuda))
    monkeypatch.setattr(devices, "_in_use", {})
    monkeypatch.setattr(runners.Processors, "get", lambda self, on_gpu: None)
    monkeypatch.setattr(subject, "runner_for", lambda *_: (stream.launch, False))
    return stream


def call():
    tensor = Tensor()
    revdiff.compile("f(x): sum(x)")(tensor)
    return weakref.ref(tensor)


def test_a_tensor_is_held_until_its_work_is_done_and_no_longer(stream):
    first, second = call(), call()
    stream.advance(1)
    call()
    assert first() and second()
    stream.advance(1)
    call()
    assert second() and not first()
    stream.advance(len(stream.queue))


def test_a_capture_gains_no_event(stream):
    stream.capturing = True
    call()
    assert len(stream.queue) == 1
