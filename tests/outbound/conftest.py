import pytest

from dashboard.services.accounts import users
from dashboard.services.common.access import CONSOLE, Actor
from dashboard.services.notifications import channels


@pytest.fixture(autouse=True)
def loopback_allowed(loopback_allowed):
    """Applies to every test in this folder."""


@pytest.fixture
def admin(shop):
    return Actor.of(users.add_user(CONSOLE, "admin", team="shop", role="admin"), "test")


@pytest.fixture
def hook(shop, receiver):
    return channels.add(CONSOLE, shop.team, "hook", "webhook", f"{receiver.url}/in/s3cr3t")
