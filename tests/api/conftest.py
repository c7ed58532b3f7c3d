"""The cast: one user for each role in team shop, an outsider, and someone with no token."""

import json
from types import SimpleNamespace

import pytest
from django.test import Client

from dashboard.models import Role
from dashboard.services.accounts import tokens, users
from dashboard.services.common.access import CONSOLE
from tests.api import contract
from tests.support.rig import V2, Rig


class Caller:
    def __init__(self, token=None):
        self.token = token
        self.client = Client(headers={"Authorization": f"Bearer {token}"} if token else {})

    def send(self, method, path, body=None, **extra):
        data = body if isinstance(body, bytes) else "" if body is None else json.dumps(body)
        response = self.client.generic(method, f"/api/v1/{path}", data, "application/json", **extra)
        contract.check(method, response)
        return response

    def ok(self, method, path, body=None, status=200):
        response = self.send(method, path, body)
        assert response.status_code == status, response.content
        return response.json() if response.content else None

    def get(self, path):
        return self.ok("GET", path)

    def post(self, path, body=None, status=200):
        return self.ok("POST", path, body, status)

    def column(self, path, key="id"):
        return [row[key] for row in self.get(path)["results"]]

    def refused(self, method, path, body=None):
        """The status, code and message of an error, which must have the one shape."""
        response = self.send(method, path, body)
        assert list(response.json()) == ["error"], response.content
        code, message = response.json()["error"].values()
        return response.status_code, code, message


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
