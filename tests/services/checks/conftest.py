import pytest


@pytest.fixture(autouse=True)
def loopback_allowed(loopback_allowed):
    """Applies to every test in this folder."""
