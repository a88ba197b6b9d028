from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--reference-data", type=Path, help="the folder with feynman/, exprtk/ and nist/")


@pytest.fixture(scope="session")
def reference_data(request):
    folder = request.config.getoption("--reference-data")
    if folder is None:
        pytest.skip("needs --reference-data")
    return folder.resolve()
