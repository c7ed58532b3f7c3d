"""Groups and pipelines on two control planes, with real processes on PostgreSQL."""

import secrets
from datetime import datetime, timedelta

import pytest

from rolloutweb.sandbox import Sandbox
from tests.faults.people import call, persist
from tests.support.cluster import Kube
from tests.support.groups import change
from tests.support.observer import Observer
from tests.support.receivers import Receiver
from tests.support.rig import CRASH, V1, V2, V3, auto
from tests.support.server import CLUSTER, TEAM
from tests.support.stack import WATCHERS, WORKERS, Stack

pytestmark = pytest.mark.timeout(900)
FAR = "far"
NO_RESTART = {"name": "restarts", "maxRestarts": 0, "for": "0s"}
GATED = {"batches": [{"replicas": size, "approvals": 1} for size in (1, 2, "100%")]}


@pytest.fixture(scope="module")
def second_sandbox(tmp_path_factory):
    with Sandbox(tmp_path_factory.mktemp("far")) as box:
        yield box


@pytest.fixture(scope="module")
def stack(sandbox, second_sandbox, tmp_path_factory):
    directory = tmp_path_factory.mktemp("stack")
    with Stack(sandbox, directory, outbound=True) as running:
        connection = [FAR, "--kubeconfig", second_sandbox.kubeconfig, "--team", TEAM]
        added = running.installation.run("cluster", "add", *connection)
        assert added.returncode == 0, added.stderr
        yield running


@pytest.fixture
def far(second_sandbox):
    with Kube(second_sandbox) as helper:
        yield helper


@pytest.fixture
def api(stack):
    yield stack.api("admin")
    assert stack.unexpected_exits == []
    assert "deadlock detected" not in stack.postgres.log
    assert stack.installation.run("audit", "verify").returncode == 0


def target(cluster, kube, name):
    return {"cluster": cluster, "namespace": kube.namespace, "kind": "Deployment", "name": name}


def start(api, kube, far, worker_image=V2, plan=GATED):
    """A web on one control plane, and its worker on the other."""
    kube.workload("Deployment", "web", replicas=4)
    far.workload("Deployment", "worker", replicas=4)
    web = target(CLUSTER, kube, "web") | {"images": {"app": V2}}
    worker = target(FAR, far, "worker") | {"images": {"app": worker_image}}
    return call(api, "POST", "groups/", {"name": "shop", "plan": plan, "releases": [web, worker]})


def wait(api, group, state, batch=None):
    def is_there():
        now = call(api, "GET", f"groups/{group['id']}/")
        assert (now["state"], batch and now["gate"] and now["gate"]["batch"]) == (state, batch), now
        return now

    return persist(is_there)


def approve(api, group, batch):
    expect = wait(api, group, "awaiting_approval", batch)["gate"]["expect"]
    return call(api, "POST", f"groups/{group['id']}/approve/", {"batch": batch, "expect": expect})


def releases_in(api, kube, count=1, **fields):
    def found():
        rows = call(api, "GET", f"releases/?namespace={kube.namespace}")["results"]
        assert len(rows) == count, rows
        assert {name: rows[0][name] for name in fields} == fields, rows[0]
        return rows

    return persist(found)


def test_a_web_and_a_worker_ship_with_one_approval_a_batch_while_workers_are_killed(
    stack, api, kube, far
):
    group = start(api, kube, far)
    with (
        Observer(kube, "Deployment", floor=3) as web,
        Observer(far, "Deployment", "worker") as worker,
    ):
        for batch, pods in enumerate([1, 2, 4], start=1):
            wait(api, group, "awaiting_approval", batch)
            assert kube.images()[V2] == far.images("worker")[V2] == pods // 2
            web.allow(V2, pods)
            worker.allow(V2, pods)
            assert approve(api, group, batch)
            for name in [*WORKERS, *WATCHERS] if batch == 2 else ():
                stack.kill(name)
        wait(api, group, "succeeded")
    assert kube.images() == far.images("worker") == {V2: 4}


def test_with_a_crashing_worker_both_go_back_and_the_web_never_passes_its_batch(api, kube, far):
    plan = auto(1, 2, "100%", onFailure="rollback", checks=[NO_RESTART])
    plan["batches"][0] = {"replicas": 1, "approvals": 1}
    group = start(api, kube, far, CRASH, plan)
    with Observer(kube, "Deployment", floor=3) as web:
        web.allow(V2, 1)
        approve(api, group, 1)
        ended = wait(api, group, "rolled_back")
    assert ended["reason"].startswith("worker: The check restarts failed")
    persist(lambda: kube.images() == far.images("worker") == {V1: 4})


def test_with_a_cluster_down_nobody_runs_ahead_and_a_rollback_reaches_it_when_it_returns(
    api, kube, far
):
    plan = {"batches": [{"replicas": 1, "gate": "auto"}, {"replicas": "100%", "wait": "15s"}]}
    group = start(api, kube, far, plan=plan)
    web, worker = (each["id"] for each in group["releases"])
    with Observer(kube, "Deployment", floor=3) as pods:
        pods.allow(V2, 1)
        persist(lambda: call(api, "GET", f"releases/{worker}/")["reason_code"] == "timer")
        far.sandbox.stop_api_server()

        def is_past_its_timer_and_waits():
            release = call(api, "GET", f"releases/{web}/")
            assert "contact with Deployment" in release["reason"], release["reason"]
            return True

        persist(is_past_its_timer_and_waits)
        answer = call(api, "POST", f"groups/{group['id']}/rollback/")
        assert [each["state"] for each in answer["releases"]] == ["rolling_back"] * 2
        api.wait_for_release(web, state="rolled_back")
        assert kube.images() == {V1: 4}
    assert call(api, "GET", f"groups/{group['id']}/")["state"] == "rolling_back"

    far.sandbox.start_api_server()
    wait(api, group, "rolled_back")
    assert far.images("worker") == {V1: 4}


def test_one_version_applied_everywhere_passes_the_stages_in_order(api, kube, far):
    soak, name = timedelta(seconds=12), f"staging-{secrets.token_hex(2)}"
    with Kube(kube.sandbox) as staging:
        added = {"team": TEAM, "cluster": CLUSTER, "name": name, "namespaces": [staging.namespace]}
        assert call(api, "POST", "environments/", added)
        stages = [{"environments": [name], "soak": "12s"}, {"environments": [CLUSTER, FAR]}]
        pipeline = call(api, "POST", "pipelines/", {"team": TEAM, "name": "main", "stages": stages})
        everywhere = [(CLUSTER, kube), (FAR, far), (CLUSTER, staging)]
        plan = auto(1, "100%", onFailure="rollback", checks=[NO_RESTART])
        for cluster, place in everywhere:
            place.workload("Deployment", "cart", replicas=2)
            assert call(api, "POST", "holds/", target(cluster, place, "cart") | {"plan": plan})

        for _, place in everywhere:
            change(place, "cart", V2)
        [first] = releases_in(api, staging, state="succeeded")
        for place in (kube, far):
            [later] = releases_in(api, place, state="succeeded")
            waited = when(later["batches"][0]["opened_at"]) - when(first["ended_at"])
            assert waited >= soak
            assert place.images("cart") == {V2: 2}

        with Observer(kube, "Deployment", "cart"), Observer(far, "Deployment", "cart"):
            for _, place in everywhere:
                change(place, "cart", CRASH)
            releases_in(api, staging, 2, state="rolled_back")
            for place in (kube, far):
                releases_in(api, place, 2, state="halted", reason_code="upstream_failed")

        for _, place in everywhere:
            change(place, "cart", V3)
        for place in (kube, far):
            releases_in(api, place, 3, state="succeeded")
    assert api.request("DELETE", f"pipelines/{pipeline['id']}/").status == 204


def when(text):
    return datetime.fromisoformat(text)


@pytest.mark.parametrize("group", ["suite", ""], ids=["as a group", "by their commit alone"])
def test_twelve_services_of_one_commit_take_one_review_and_one_message_a_gate(
    api, kube, far, group
):
    names, commit = [f"service-{number}" for number in range(6)], secrets.token_hex(20)
    for cluster, place in ((CLUSTER, kube), (FAR, far)):
        for name in names:
            place.apply(place.manifest("Deployment", name, 2), "owner")
        for name in names:
            place.wait_ready("Deployment", name, 2)
        hold = {"cluster": cluster, "namespace": place.namespace, "selector": "!exempt"}
        assert call(api, "POST", "holds/", hold | {"plan": "1,100%", "group": group})

    def at_gate(batch):
        rows = call(api, "GET", f"releases/?commit={commit}&state=awaiting_approval")["results"]
        assert len(rows) == 12
        gates = {row["id"]: call(api, "GET", f"releases/{row['id']}/")["gate"] for row in rows}
        assert {gate and gate["batch"] for gate in gates.values()} == {batch}
        return [{"release": pk, "batch": batch, "expect": g["expect"]} for pk, g in gates.items()]

    with Receiver() as receiver:
        hook = {
            "kind": "webhook",
            "address": receiver.url,
            "events": ["approval_needed", "finished"],
        }
        channel = call(api, "POST", "channels/", hook | {"team": TEAM, "name": "ops"})

        def messages():
            return [each for each in receiver.messages if each["commit"] == commit]

        for place in (kube, far):
            for name in names:
                change(place, name, V2, commit)
        for batch in (1, 2):
            shown = persist(lambda: at_gate(batch))  # noqa: B023
            persist(lambda: len(messages()) >= batch)  # noqa: B023
            assert call(api, "POST", "reviews/", {"decision": "approve", "releases": shown})
        persist(lambda: any(each["event"] == "finished" for each in messages()))
        assert api.request("DELETE", f"channels/{channel['id']}/").status == 204

    assert [(each["event"], each["batch"], len(each["releases"])) for each in messages()] == [
        ("approval_needed", 1, 12),
        ("approval_needed", 2, 12),
        ("finished", 2, 12),
    ]
    assert all(place.images(name) == {V2: 2} for place in (kube, far) for name in names)
