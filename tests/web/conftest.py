import pytest
from django.utils import timezone

from dashboard.models import Cluster
from dashboard.services.accounts import users
from dashboard.services.clusters import clusters
from dashboard.services.common.access import CONSOLE
from tests.support.rig import Rig


@pytest.fixture
def cast(db):
    """Team shop's people, each named for their role, and an admin of another team."""
    for role in ("viewer", "releaser", "approver", "admin"):
        users.add_user(CONSOLE, role, team="shop", role=role)
    users.add_user(CONSOLE, "outsider", team="elsewhere", role="admin")


@pytest.fixture
def shop(cast):
    """The team's environment, for pages that read only the database."""
    cluster = Cluster.objects.create(name="prod", contacted_at=timezone.now())
    team = users.ensure_team(CONSOLE, "shop")
    return clusters.give_namespaces(CONSOLE, cluster, team, "prod", ["shop"])


@pytest.fixture
def rig(cast, kube):
    return Rig(kube)


@pytest.fixture
def web(rig, kube):
    """A real Deployment of four pods, as discovered."""
    kube.workload("Deployment", replicas=4)
    return rig.discover()
