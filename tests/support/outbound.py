"""Fixtures for tests that send messages or take measurements."""

from ipaddress import ip_network

import pytest
from django.utils import timezone

from dashboard.models import Cluster
from dashboard.services.accounts import users
from dashboard.services.clusters import clusters
from dashboard.services.common.access import CONSOLE
from tests.support.receivers import Receiver


@pytest.fixture
def loopback_allowed(settings, monkeypatch):
    settings.OUTBOUND_ALLOW = [ip_network("127.0.0.1")]
    settings.PUBLIC_URL = "https://releases.example.com"
    # The guard sets these for the whole process; this has them put back.
    for name in ("no_proxy", "NETRC"):
        monkeypatch.setenv(name, "")


@pytest.fixture
def receiver():
    with Receiver() as server:
        yield server


@pytest.fixture
def shop(db):
    cluster = Cluster.objects.create(name="prod", contacted_at=timezone.now())
    team = users.ensure_team(CONSOLE, "shop")
    return clusters.give_namespaces(CONSOLE, cluster, team, "prod", ["shop"])
