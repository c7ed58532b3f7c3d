from types import SimpleNamespace

import pytest

from tests.support.browser import Visitors, chromium
from tests.support.waiting import wait_for


@pytest.fixture(scope="module")
def browser():
    with chromium() as running:
        yield running


@pytest.fixture
def visit(browser, server):
    visitors = Visitors(browser, server)
    yield visitors
    visitors.close()
    assert not visitors.errors


@pytest.fixture
def start(server, kube):
    """Starts a release of a new Deployment through the API, and gives its id."""

    def start_release(plan="1,50%,100%", image="app:v2"):
        kube.workload("Deployment", replicas=4)
        target = {"cluster": server.cluster, "namespace": kube.namespace, "kind": "Deployment"}
        body = target | {"name": "web", "plan": plan, "images": {"app": image}}
        answer = server.api("releaser").post("releases/", body)
        assert answer.status == 201, answer.data
        return answer.json()["id"]

    return start_release


@pytest.fixture
def colleague(server, release):
    """Decides on the test's `release` through the API, as a second approver."""

    def decide(action, **body):
        answer = server.api("second-approver").post(f"releases/{release}/{action}/", body)
        assert answer.status == 200, answer.data

    return decide


@pytest.fixture
def admin(server):
    """Calls the API as the admin, who is also the operator, and gives the answer's body."""

    def call(method, path, **body):
        answer = server.api("admin").request(method, path, body or None)
        assert answer.status < 300, answer.data
        return answer.data and answer.json()

    return call


@pytest.fixture
def environment(admin, server, kube):
    """An environment for this test's namespace alone. Its rules and freezes are removed with it."""
    name = kube.namespace.replace("test", "stage")
    place = {"team": server.team, "cluster": server.cluster, "namespaces": [kube.namespace]}
    pk = admin("POST", "environments/", name=name, **place)["id"]
    yield SimpleNamespace(id=pk, name=name, path=f"environments/{pk}/")
    # A test that failed may have left a hold or a release, which would keep the environment.
    for hold in admin("GET", f"holds/?namespace={kube.namespace}")["results"]:
        admin("DELETE", f"holds/{hold['id']}/")
    for workload in admin("GET", f"workloads/?namespace={kube.namespace}")["results"]:
        server.api("admin").post(f"workloads/{workload['id']}/detach/")
    wait_for(lambda: server.api("admin").request("DELETE", f"environments/{pk}/").status == 204)
