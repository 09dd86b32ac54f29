import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")

SHARED = Path(__file__).resolve().parents[2] / "shared"


def missing(reason):
    """Skip a test that lacks something from outside the project. In CI, fail it."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


@pytest.fixture(scope="session")
def unavailable():
    return missing


@pytest.fixture(scope="session")
def shared():
    if not SHARED.is_dir():
        missing("the public data in ../shared is absent")
    return SHARED


@pytest.fixture(scope="session")
def data(shared):
    return shared / "data"
