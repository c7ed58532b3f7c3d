import pytest

from dashboard.services.common.access import CONSOLE
from dashboard.services.notifications import channels


@pytest.fixture(autouse=True)
def loopback_allowed(loopback_allowed):
    """Applies to every test in this folder."""


@pytest.fixture
def hook(shop, receiver):
    return channels.add(CONSOLE, shop.team, "hook", "webhook", f"{receiver.url}/in/s3cr3t")
