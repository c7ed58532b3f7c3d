"""The patch builder, in both merge types, against the real API server."""

import pytest

from dashboard.kube import errors, kubeconfig
from dashboard.kube.client import Client
from dashboard.kube.patches import MERGE, STRATEGIC, Patch, PatchError
from dashboard.kube.pods import condition
from dashboard.kube.resources import PODS, dig
from dashboard.kube.workloads import KINDS
from tests.support.cluster import plural

both = pytest.mark.parametrize("merge", [MERGE, STRATEGIC], ids=["json", "strategic"])
A, B, C = "example.com/a", "example.com/b", "example.com/c"
STRATEGIES = {
    "Deployment": {"strategy": {"type": "Recreate"}, "paused": True},
    "StatefulSet": {"updateStrategy.rollingUpdate.partition": 7, "minReadySeconds": 5},
    "DaemonSet": {"updateStrategy.type": "OnDelete"},
    "CloneSet": {"updateStrategy.partition": "100%", "updateStrategy.paused": True},
}


@pytest.fixture
def send(kube):
    client = Client(kubeconfig.from_file(kube.kubeconfig))

    def send(patch):
        [write] = patch.writes()
        return client.send(write)

    return send


@pytest.fixture
def pod(kube):
    """Never scheduled, so only the test writes to it."""
    pairs = {A: "1", B: "2"}
    metadata = {"name": "p", "labels": pairs, "annotations": pairs, "finalizers": [A, B]}
    spec = {"schedulerName": "none", "containers": [{"name": "app", "image": "app:v1"}]}
    return kube.create({"kind": "Pod", "metadata": metadata, "spec": spec})


@both
def test_labels_annotations_and_finalizers_change_together(send, pod, merge):
    changes = {A: None, C: "3", "absent": None}
    patch = Patch(PODS, pod, merge).labels(changes).annotations(changes)
    after = send(patch.remove_finalizers([A]).add_finalizers([B, C]))["metadata"]
    assert after["labels"] == after["annotations"] == {B: "2", C: "3"}
    assert sorted(after["finalizers"]) == [B, C]


@both
@pytest.mark.parametrize("wanted", [[], [C], [B, C]])
def test_finalizers_are_replaced(send, pod, merge, wanted):
    after = send(Patch(PODS, pod, merge).replace_finalizers(wanted))
    assert sorted(dig(after, "metadata.finalizers", [])) == wanted


@both
def test_a_condition_changes_alone_and_keeps_its_other_fields(send, pod, merge):
    first = Patch(PODS, pod, merge).condition({"type": A, "status": "True", "message": "kept"})
    pod = send(first.condition({"type": B, "status": "True"}))
    pod = send(Patch(PODS, pod, merge).condition({"type": A, "status": "False"}))
    assert (condition(pod, A)["status"], condition(pod, A)["message"]) == ("False", "kept")
    assert condition(pod, B)["status"] == "True"


@both
def test_what_is_so_already_is_not_written(pod, merge):
    patch = Patch(PODS, pod, merge).labels({A: "1", C: None}).add_finalizers([A])
    patch.remove_finalizers([C]).field("spec.schedulerName", "none").field("spec.absent", None)
    assert patch.writes() == []


@both
def test_the_last_word_on_a_field_counts(send, pod, merge):
    patch = Patch(PODS, pod, merge).labels({A: None, C: "3"}).labels({A: "1"})
    patch.field("spec.activeDeadlineSeconds", 5).field("spec.activeDeadlineSeconds", None)
    after = send(patch)
    assert after["metadata"]["labels"] == {A: "1", B: "2", C: "3"}
    assert "activeDeadlineSeconds" not in after["spec"]


@both
def test_a_patch_to_an_object_that_has_changed_is_refused(kube, send, pod, merge):
    kube.patch("pods", "p", {"metadata": {"finalizers": [A, B, C]}})
    with pytest.raises(errors.Stale):
        send(Patch(PODS, pod, merge).remove_finalizers([A]))
    assert kube.get("pods", "p")["metadata"]["finalizers"] == [A, B, C]


@pytest.mark.parametrize(
    ("kind", "merge"),
    [(kind, MERGE) for kind in STRATEGIES] + [(kind, STRATEGIC) for kind in list(STRATEGIES)[:3]],
)
def test_each_kinds_strategy_is_set_and_restored(kube, send, kind, merge):
    def change(values):
        patch = Patch(KINDS[kind].resource, kube.wait_ready(kind, "web", 0), merge)
        for path, value in values.items():
            patch.field(f"spec.{path}", value)
        return send(patch)["spec"]

    before, wanted = kube.workload(kind, replicas=0)["spec"], STRATEGIES[kind]
    changed = change(wanted)
    assert {path: dig(changed, path) for path in wanted} == wanted
    change({path: dig(before, path) for path in wanted})
    assert kube.get(plural(kind), "web")["spec"] == before


def test_an_object_goes_with_its_last_field(kube, send):
    obj = kube.workload("StatefulSet", replicas=0)
    patch = Patch(KINDS["StatefulSet"].resource, obj)
    patch.field("spec.updateStrategy.rollingUpdate.partition", None)
    patch.field("spec.updateStrategy.type", "OnDelete")
    assert send(patch)["spec"]["updateStrategy"] == {"type": "OnDelete"}


def test_json_merge_replaces_a_list_where_strategic_merge_cannot(kube, send):
    workload, resource = kube.workload("StatefulSet", replicas=0), KINDS["StatefulSet"].resource
    path, containers = "spec.template.spec.containers", [{"name": "other", "image": "other:v1"}]
    with pytest.raises(PatchError, match="merge the lists"):
        Patch(resource, workload, STRATEGIC).field(path, containers)
    after = send(Patch(resource, workload).field(path, containers))
    assert [container["name"] for container in dig(after, path)] == ["other"]


def test_what_a_patch_cannot_express_is_an_error(pod):
    with pytest.raises(PatchError, match="custom resource"):
        Patch(KINDS["CloneSet"].resource, {}, STRATEGIC)
    with pytest.raises(PatchError, match="their own patch"):
        Patch(PODS, pod).labels({C: "3"}).condition({"type": A, "status": "True"}).writes()
