"""The cast: one user for each role in team shop, an outsider, and someone with no token."""

from types import SimpleNamespace

import pytest

from dashboard.models import Role
from dashboard.services.accounts import tokens, users
from dashboard.services.common.access import CONSOLE
from tests.support.caller import Caller
from tests.support.rig import V2, Rig


@pytest.fixture
def cast(db):
    people = {role.value: ("shop", role) for role in Role} | {"outsider": ("other", Role.ADMIN)}
    callers = {"anonymous": Caller()}
    for name, (team, role) in people.items():
        users.add_user(CONSOLE, name, team=team, role=role)
        callers[name] = Caller(tokens.create(CONSOLE, name).secret)
    return SimpleNamespace(**callers)


@pytest.fixture
def operator(cast):
    """One who is in no team."""
    users.add_user(CONSOLE, "operator", operator=True)
    return Caller(tokens.create(CONSOLE, "operator").secret)


@pytest.fixture
def rig(cast, kube):
    return Rig(kube)


@pytest.fixture
def web(rig, kube):
    """A Deployment of four pods, as a request names it."""
    kube.workload("Deployment", "web", replicas=4)
    return {"cluster": "test", "namespace": kube.namespace, "kind": "Deployment", "name": "web"}


@pytest.fixture
def upgrade(web):
    return web | {"images": {"app": V2}, "plan": "1,50%,100%"}


@pytest.fixture
def release(rig, web):
    """A release of `web` whose first batch awaits approval."""
    return rig.start(plan=[{"replicas": 1, "approvals": 1}, "50%", "100%"])
