import pytest
from frameworks import shop


@pytest.fixture
def provider():
    with shop.Provider() as server:
        yield server
