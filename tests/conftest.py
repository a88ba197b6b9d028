import gc
from pathlib import Path
from unittest import mock

import pytest
from hypothesis import settings

from revdiff.native.runtime import jit

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")
gc.set_threshold(50_000)  # Chains are many small objects, and a search among them finds little.


@pytest.fixture(scope="session", autouse=True)
def verified_ir():
    """Users do not wait for LLVM's verifier, so the tests run it on every module."""
    prepare = jit._prepared

    def verified(module, *others):
        parsed, machine = prepare(module, *others)
        parsed.verify()
        return parsed, machine

    with mock.patch.object(jit, "_prepared", verified):
        yield


def pytest_addoption(parser):
    parser.addoption("--reference-data", type=Path, help="the folder with feynman/, exprtk/ and nist/")


@pytest.fixture(scope="session")
def reference_data(request):
    folder = request.config.getoption("--reference-data")
    if folder is None:
        pytest.skip("needs --reference-data")
    return folder.resolve()
