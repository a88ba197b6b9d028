"""Result memory is used again, but never while anything can still see it."""

import sys
import threading

import numpy as np
import pytest

from revdiff.native.runtime import recycling
from tests.native.runtime.test_process import run


@pytest.fixture(autouse=True)
def no_blocks_yet(monkeypatch):
    monkeypatch.setattr(recycling, "_blocks", {})


def allocate(*shape):
    return recycling.allocator(shape)(shape)


@pytest.mark.parametrize("shape", [(10_000,), (100, 101)])
@pytest.mark.parametrize(
    "view",
    [lambda x: x, lambda x: x[3:][::2].T, memoryview, np.from_dlpack, lambda x: x.view(np.recarray)[1:]],
)
def test_a_block_comes_back_with_the_last_view_of_it(shape, view):
    array = allocate(*shape)
    address, held = array.ctypes.data, view(array)
    assert (array.shape, address % 64) == (shape, 0)
    del array
    other = allocate(*shape)
    assert other.ctypes.data != address
    del held
    assert allocate(*shape).ctypes.data == address


@pytest.mark.parametrize("traced", [(True, False), (False, True), (True, True)])
def test_a_debugger_that_reads_locals_changes_no_result(traced):
    run(f"""
        import sys
        def debugger(frame, event, argument):
            if "recycling" in frame.f_code.co_filename:
                frame.f_locals
                return debugger
        results = []
        for is_traced in {traced}:
            sys.settrace(debugger if is_traced else None)
            results += [curve.map(np.full(100_000, len(results) + n))[0] for n in range(3)]
        np.testing.assert_allclose([result[0] for result in results], np.arange(6) * np.sin(np.arange(6)))
    """)


@pytest.mark.parametrize("line", range(11))
def test_another_thread_may_step_in_at_any_line(line):
    allocate(10_000)
    arrays, lines = [], iter(range(100))

    def step(frame, event, argument):
        if event == "line" and frame.f_code.co_filename == recycling.__file__ and next(lines) == line:
            (thread := threading.Thread(target=lambda: arrays.append(allocate(10_000)))).start()
            thread.join()
        return step

    earlier = sys.gettrace()
    sys.settrace(step)
    try:
        arrays.append(allocate(10_000))
    finally:
        sys.settrace(earlier)
    assert not np.shares_memory(*arrays)


def test_what_is_kept_is_bounded_and_an_evicted_block_stays_with_its_array():
    (first := allocate(10_000)).fill(7)
    for n in range(1, 40):
        allocate(n * 500_000)
    kept = [block for blocks in recycling._blocks.values() for block in blocks]
    assert sum(block.nbytes for block in kept if not block.pages) <= 256 * 2**20
    allocate(10_000).fill(0)
    assert 0 < sum(block.nbytes for blocks in recycling._blocks.values() for block in blocks) <= 256 * 2**20
    assert (first == 7).all()


@pytest.mark.skipif(sys.platform == "win32", reason="Windows cannot free pages lazily")
def test_results_over_the_bound_are_kept_lazily():
    results = [allocate(20_000_000) for _ in range(3)]
    addresses = {x.ctypes.data for x in results}
    for x in results:
        x[::100_000] = 1
    del results, x
    again = [allocate(20_000_000) for _ in range(3)]
    assert {x.ctypes.data for x in again} == addresses
