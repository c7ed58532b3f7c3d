import pytest

from dashboard.kube import diagnosis
from dashboard.models import Namespace, samples
from dashboard.services.accounts import users
from dashboard.services.clusters import clusters
from dashboard.services.common.access import CONSOLE
from dashboard.services.common.errors import NotFound, Refusal
from dashboard.services.releases import decisions, pods
from tests.support.pages import signed_in, text
from tests.support.printed_rbac import printed_kubeconfig
from tests.support.rig import CRASH
from tests.support.waiting import wait_for


def crashed(rig, kind):
    """A release with a pod that has restarted, and that pod's name."""
    rig.kube.workload(kind, replicas=2)
    release = rig.start(CRASH, "1,100%", kind)
    rows = rig.until(lambda: [p for p in release.batches.first().pods if p["restarts"]])
    return release, rows[0]["name"]


def refusal(call, *args, **options):
    with pytest.raises(Refusal) as caught:
        call(*args, **options)
    return caught.value.code


def test_the_printed_role_reads_a_pod_and_a_lesser_one_is_told_what_it_lacks(
    rig, kube, tmp_path, monkeypatch
):
    release, name = crashed(rig, "Deployment")
    rig.connect(printed_kubeconfig(kube, tmp_path / "config"))
    path, client = f"/releases/{release.pk}/pods/{name}/", signed_in("releaser")

    page = text(client.get(path, {"previous": 1}))
    node = kube.get("pods", name)["spec"]["nodeName"]
    for words in (f"Node {node}", "previous run: Error, exit code 1", "Warning: BackOff", "fatal:"):
        assert words in page
    viewers = text(signed_in("viewer").get(path))
    assert ("Warning: BackOff" in viewers, "fatal:" in viewers) == (True, False)
    assert "Needs the releaser role" in viewers

    last = pods.log(rig.releaser, release.pk, name, previous=True, lines=1)
    assert (last.text.startswith("fatal:"), last.truncated) == (True, True)
    monkeypatch.setattr(diagnosis, "LOG_BYTES", 70)
    assert pods.log(rig.releaser, release.pk, name, previous=True, lines=4) == last
    assert refusal(pods.log, rig.releaser, release.pk, name, "other") == "unknown_container"
    assert refusal(pods.log, rig.releaser, release.pk, name, lines=0) == "lines"
    old = next(p["metadata"]["name"] for p in kube.pods() if p["metadata"]["name"] != name)
    assert "app:v1 is ready" in pods.log(rig.releaser, release.pk, old).text
    assert refusal(pods.log, rig.releaser, release.pk, old, previous=True) == "no_log"

    [role] = kube.list("roles")
    rules = [rule for rule in role["rules"] if not {"pods/log", "events"} & {*rule["resources"]}]
    kube.patch("roles", role["metadata"]["name"], {"rules": rules})
    wait_for(lambda: "lacks the permission to list events" in text(client.get(path)))
    assert "lacks the permission to get pods/log" in text(client.get(path))


def test_only_the_workloads_own_pods_are_read_and_only_while_its_namespace_is_the_teams(rig, kube):
    kube.workload("Deployment", replicas=1)
    twin = kube.manifest("Deployment", replicas=1)
    twin["metadata"]["name"] = "twin"  # with the same labels
    kube.create(twin)
    [theirs], [ours] = wait_for(lambda: kube.pods("twin")), kube.pods()
    release = rig.start()

    for name in (theirs["metadata"]["name"], "absent", "a,metadata.name!=b", ".."):
        for read in (pods.detail, pods.log):
            with pytest.raises(NotFound):
                read(rig.releaser, release.pk, name)
    assert pods.detail(rig.releaser, release.pk, ours["metadata"]["name"]).ready

    team = users.ensure_team(CONSOLE, "elsewhere")
    other = clusters.give_namespaces(CONSOLE, rig.environment.cluster, team, "other", ["other"])
    Namespace.objects.filter(name=kube.namespace).update(environment=other)
    assert refusal(pods.log, rig.releaser, release.pk, ours["metadata"]["name"]) == "namespace"


def test_an_ended_release_shows_its_pod_as_it_was_and_not_its_namesake(rig, kube):
    release, name = crashed(rig, "StatefulSet")
    decisions.rollback(rig.releaser, release.pk)
    rig.reach(release, "rolled_back")
    assert name in [pod["metadata"]["name"] for pod in kube.pods()]

    client = signed_in("releaser")
    assert f"{name} removed" in text(client.get(f"/releases/{release.pk}/"))
    page = text(client.get(f"/releases/{release.pk}/pods/{name}/"))
    for words in ("no longer in the cluster", "State Removed", "Warning: BackOff"):
        assert words in page
    assert refusal(pods.log, rig.releaser, release.pk, name) == "pod_gone"

    counts = [(s.old, s.old_ready, s.new, s.new_ready) for s in samples.read(release.samples)]
    assert counts[0] == counts[-1] == (2, 2, 0, 0)
    assert (1, 1, 1, 0) in counts
    assert "Fewest ready: 1." in text(client.get(f"/releases/{release.pk}/"))
