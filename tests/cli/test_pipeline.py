"""Pipelines on the real server, whose scheduler and worker send versions on."""

import json
from contextlib import ExitStack

import pytest

from tests.support.cluster import Kube
from tests.support.waiting import wait_for


@pytest.fixture
def places(server, sandbox):
    """Three environments in a pipeline, by name. Only the first sends on automatically."""
    admin, kubes = server.api("admin"), {}

    def add(path, **body):
        answer = admin.post(path, {"team": server.team, **body})
        assert answer.status == 201, answer.data
        made = f"{path}{answer.json()['id']}/"
        stack.callback(wait_for, lambda: admin.request("DELETE", made).status == 204)

    with ExitStack() as stack:
        for name in ("dev", "canary", "live"):
            kube = kubes[name] = stack.enter_context(Kube(sandbox))
            add("environments/", name=name, cluster=server.cluster, namespaces=[kube.namespace])
            kube.workload("Deployment", replicas=1, image=f"{name}.example/app:v1")
            wait_for(
                lambda k=kube: admin.get(f"workloads/?namespace={k.namespace}").json()["results"]
            )
        first, *later = ({"environments": [name]} for name in kubes)
        add(
            "pipelines/", name="ship", stages=[first | {"soak": "2s", "auto_forward": True}, *later]
        )
        yield kubes


def test_a_version_goes_on_by_itself_and_then_by_hand(cli, server, places):
    assert "dev (soak 2s, sends on automatically) → canary → live" in cli("pipeline", "list").stdout
    shown = cli("pipeline", "show", "ship", user="viewer")
    assert f"Deployment {places['live'].namespace}/web  It has no hold" in shown.stdout
    assert "2 workloads in later stages are not held" in shown.stderr
    unknown = cli("pipeline", "show", "shop")
    assert (unknown.exit_code, "There are: ship" in unknown.stderr) == (2, True)

    start = ["release", "start", "deploy/web", "-n", places["dev"].namespace, "--batches", "100%"]
    assert cli(*start, "--image", "app=dev.example/app:v2").exit_code == 0
    listed = f"releases/?namespace={places['canary'].namespace}&state=succeeded"
    (sent,) = wait_for(lambda: server.api("viewer").get(listed).json()["results"])
    assert places["canary"].images() == {"canary.example/app:v2": 1}

    preview = cli("release", "forward", sent["id"], "--dry-run")
    assert f"In live, with the plan of release {sent['id']}:" in preview.stdout
    assert "keeps its repository" in preview.stderr
    (last,) = json.loads(cli("release", "forward", sent["id"], "-o", "json").stdout)["releases"]
    server.wait_for_release(last["id"], state="succeeded")
    assert places["live"].images() == {"live.example/app:v2": 1}

    again = cli("release", "forward", sent["id"])
    assert (again.exit_code, "already runs these images" in again.stderr) == (1, True)
