"""One real cluster under two names: each of its namespaces has one owner."""

import json

import pytest
from django.utils import timezone

from dashboard.kube import kubeconfig
from dashboard.kube.workloads import KINDS
from dashboard.models import Claim, Cluster, Environment, Hold, Namespace, Release, Team, Workload
from dashboard.services.clusters import clusters, environments, twins
from dashboard.services.common import vault
from dashboard.services.common.access import CONSOLE
from dashboard.services.common.errors import Conflict
from dashboard.services.holds import holds
from dashboard.services.installation import config_apply
from dashboard.services.workloads import inventory
from dashboard.services.workloads.inspection import Target
from rolloutweb.sandbox.identity import free_port
from tests.support.cluster import Kube
from tests.support.faults import FaultyProxy
from tests.support.holding import deploy, held
from tests.support.pages import signed_in, text
from tests.support.rig import V2

APPS = [{"apiGroups": ["apps"], "resources": ["*"], "verbs": ["*"]}]
TAKEN = (409, "namespace_taken")


@pytest.fixture
def proxy(kube, tmp_path):
    """A second address of the sandbox."""
    with FaultyProxy(kube.sandbox, tmp_path / "proxy") as running:
        yield running


def at(path, server=None):
    config = kubeconfig.from_file(path)
    config["clusters"][0]["cluster"] |= {"server": server} if server else {}
    return config


def twin(config, *namespaces):
    body = {"name": "twin", "kubeconfig": json.dumps(config)}
    return body | ({"team": "other", "namespaces": namespaces} if namespaces else {})


def unnoticed_twin(config, namespace):
    """As an earlier release stored it."""
    server = kubeconfig.server_of(config)
    cluster = Cluster.objects.create(name="twin", server=server, credentials=vault.seal(config))
    environment = Team.objects.get(name="other").environments.create(cluster=cluster, name="twin")
    environment.namespaces.create(cluster=cluster, name=namespace, rank=twins.next_rank())
    return environment


def test_no_route_gives_out_a_namespace_again_through_another_address(operator, rig, kube, proxy):
    config, taken = at(proxy.kubeconfig), kube.namespace
    for wanted in (taken, "*"):
        *refusal, message = operator.refused("POST", "clusters/", twin(config, wanted))
        assert tuple(refusal) == TAKEN
        assert f"same cluster as test, where team shop has namespace {taken}" in message
    form = twin(config, taken) | {"namespaces": taken}
    assert "same cluster as" in text(signed_in("operator").post("/settings/clusters/new/", form))
    for team in ("other", "shop"):
        with pytest.raises(Conflict, match="same cluster as test"):
            clusters.add_cluster(CONSOLE, "twin", config, team=team, namespaces=[taken])
    assert Cluster.objects.count() == 1

    operator.post("clusters/", twin(config, "books"), 201)
    body = {"team": "other", "cluster": "twin", "name": "second", "namespaces": [taken]}
    assert operator.refused("POST", "environments/", body)[:2] == TAKEN
    path = f"environments/{Environment.objects.get(name='twin').pk}/"
    assert operator.refused("PATCH", path, {"namespaces": [taken]})[:2] == TAKEN
    path = f"environments/{rig.environment.pk}/"
    assert operator.refused("PATCH", path, {"namespaces": ["*"]})[:2] == TAKEN
    entry = {"name": "twin", "cluster": "twin", "namespaces": [taken]}
    file = json.dumps({"teams": [{"name": "other", "environments": [entry]}]})
    with pytest.raises(Conflict, match="same cluster as test"):
        config_apply.apply(CONSOLE, file.encode(), dry_run=False)
    assert sorted(row.name for row in Namespace.objects.all()) == sorted(["books", taken])


def test_all_namespaces_of_one_connection_leave_none_for_another(operator, kube, proxy):
    clusters.add_cluster(CONSOLE, "test", at(kube.kubeconfig), team="shop")
    body = twin(at(proxy.kubeconfig), kube.namespace)
    assert operator.refused("POST", "clusters/", body)[:2] == TAKEN


def test_credentials_for_one_namespace_serve_their_own_and_are_recognised_in_anothers(
    cast, operator, rig, kube, web, proxy
):
    rig.connect(kube.sandbox.limited_kubeconfig(APPS, kube.namespace))
    address = kubeconfig.server_of(at(proxy.kubeconfig))
    config = at(kube.sandbox.limited_kubeconfig(APPS, kube.namespace), address)
    assert operator.refused("POST", "clusters/", twin(config, kube.namespace))[:2] == TAKEN
    with Kube(kube.sandbox) as theirs:
        config = at(kube.sandbox.limited_kubeconfig(APPS, theirs.namespace))
        operator.post("clusters/", twin(config, theirs.namespace), 201)
        assert cast.outsider.column("environments/", "namespaces") == [[theirs.namespace]]


def test_one_address_counts_as_one_cluster_while_nothing_can_be_read(operator, kube):
    nobody = f"https://127.0.0.1:{free_port()}"
    clusters.add_cluster(CONSOLE, "test", at(kube.kubeconfig, nobody), team="shop")
    body = twin(at(kube.kubeconfig, f"{nobody}/"), "books")
    assert "same address as cluster test" in operator.refused("POST", "clusters/", body)[2]


def test_two_clusters_behind_one_address_each_have_their_own_namespaces(operator, rig, kube, proxy):
    def route_by_token(request):
        if request.headers["Authorization"] != "Bearer staging":
            return request.forward()
        return request.answer(200, json.dumps({"metadata": {"uid": request.path}}).encode())

    proxy.fault, config = route_by_token, at(proxy.kubeconfig)
    rig.connect(proxy.kubeconfig)
    config["users"][0]["user"]["token"] = "staging"
    added = operator.post("clusters/", twin(config, kube.namespace), 201)
    renewal = {"kubeconfig": json.dumps(at(proxy.kubeconfig))}
    assert operator.refused("PATCH", f"clusters/{added['id']}/", renewal)[:2] == TAKEN


def test_new_credentials_cannot_move_a_connection_onto_a_taken_namespace(operator, rig, kube):
    nobody = f"https://127.0.0.1:{free_port()}"
    added = operator.post("clusters/", twin(at(kube.kubeconfig, nobody), kube.namespace), 201)
    renewal = {"kubeconfig": json.dumps(at(kube.kubeconfig))}
    assert operator.refused("PATCH", f"clusters/{added['id']}/", renewal)[:2] == TAKEN
    with pytest.raises(Conflict, match="same cluster as test"):
        clusters.add_cluster(CONSOLE, "twin", at(kube.kubeconfig), team="other")
    assert Cluster.objects.get(name="twin").server == nobody


def test_a_twin_that_was_unreachable_when_added_cannot_release_once_it_answers(
    cast, operator, rig, kube, upgrade, proxy
):
    rig.discover()
    proxy.fault = lambda request: request.hang_up()
    operator.post("clusters/", twin(at(proxy.kubeconfig), kube.namespace), 201)
    proxy.fault = None
    for path, body in [("releases/", upgrade), ("holds/", {"selector": "a", "plan": "100%"})]:
        body |= {"cluster": "twin", "namespace": kube.namespace}
        assert cast.outsider.refused("POST", path, body)[:2] == TAKEN
    cast.releaser.post("releases/", upgrade | {"cluster": "test"}, 201)


@pytest.mark.parametrize("namespace", ["named", "*"])
def test_the_watcher_finds_an_old_twin_which_can_still_be_renewed_and_put_right(
    cast, operator, rig, kube, web, namespace
):
    theirs = unnoticed_twin(at(kube.kubeconfig), namespace.replace("named", kube.namespace))
    own = rig.discover()
    inventory.mirror(theirs.cluster, KINDS["Deployment"], kube.get("deployments", "web"))
    assert len(cast.outsider.column("workloads/")) == 1
    clusters.record_contact(theirs.cluster_id, timezone.now(), "", down=False)
    assert (cast.outsider.column("workloads/"), cast.viewer.column("workloads/")) == ([], [own.pk])
    assert "cannot use namespace" in cast.outsider.column("audit/", "summary")[0]

    assert not operator.get(f"clusters/{theirs.cluster_id}/check/")["ok"]
    page = signed_in("operator").get(f"/settings/clusters/{rig.environment.cluster_id}/")
    assert "environment test of team shop was there first" in text(page)

    renewal = {"kubeconfig": json.dumps(at(kube.kubeconfig))}
    for cluster in Cluster.objects.all():
        operator.ok("PATCH", f"clusters/{cluster.pk}/", renewal)
    assert (cast.outsider.column("workloads/"), cast.viewer.column("workloads/")) == ([], [own.pk])
    operator.ok("PATCH", f"environments/{theirs.pk}/", {"namespaces": ["books"]})
    assert twins.overruled(theirs.cluster) == []


def test_an_old_twins_hold_gets_one_claim_and_opens_its_release_for_the_owner(rig, kube):
    kube.workload("Deployment", replicas=2)
    kube.kubectl("label", "deploy/web", "tier=web")
    theirs = unnoticed_twin(at(kube.kubeconfig), kube.namespace)
    plan = {"batches": [{"replicas": "100%", "approvals": 1}]}
    Hold.objects.create(environment=theirs, namespace=kube.namespace, selector="tier", plan=plan)
    inventory.mirror(theirs.cluster, KINDS["Deployment"], kube.get("deployments", "web"))
    rig.until(held)
    own = rig.discover()
    Hold.objects.create(
        environment=rig.environment, namespace=kube.namespace, selector="tier", plan=plan
    )
    rig.discover()
    with pytest.raises(Conflict, match="another cluster connection"):
        holds.place(rig.approver, Target.of(own), "100%")

    deploy(kube, "Deployment", V2, 2)
    release = rig.gate(rig.opened_after(), 1)
    assert (release.team, release.environment) == (rig.environment.team, rig.environment)
    assert Workload.objects.get(pk=own.pk).notice_code == "elsewhere"
    rig.approve(release, 1)
    rig.reach(release, "succeeded")
    assert (Claim.objects.count(), Release.objects.count()) == (1, 1)


def test_a_configuration_file_finds_a_twin_that_nothing_had_compared_yet(
    operator, rig, kube, proxy
):
    operator.post(
        "clusters/", {"name": "twin", "kubeconfig": json.dumps(at(proxy.kubeconfig))}, 201
    )
    Cluster.objects.update(site=None)
    entry = {"name": "twin", "cluster": "twin", "namespaces": [kube.namespace]}
    file = json.dumps({"teams": [{"name": "other", "environments": [entry]}]})
    with pytest.raises(Conflict, match="same cluster as test"):
        config_apply.apply(CONSOLE, file.encode(), dry_run=False)


def test_an_operator_ends_an_old_twins_hold_that_keeps_the_owner_out(rig, kube, cast):
    kube.workload("Deployment", replicas=1)
    theirs = unnoticed_twin(at(kube.kubeconfig), kube.namespace)
    theirs.holds.create(
        namespace=kube.namespace, kind="Deployment", name="web", plan={"batches": [1]}
    )
    inventory.mirror(theirs.cluster, KINDS["Deployment"], kube.get("deployments", "web"))
    rig.until(held)
    with pytest.raises(Conflict, match="another cluster connection"):
        rig.start()

    environments.remove(CONSOLE, theirs.pk)

    rig.until(lambda: not Claim.objects.filter(ended_at=None).exists())
    rig.reach(rig.start(plan="100%"), "succeeded")
