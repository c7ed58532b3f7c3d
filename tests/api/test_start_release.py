import socket

import pytest
import yaml

from dashboard.models import AuditEvent, Claim, Release
from tests.support.rig import V1, V2


@pytest.fixture
def refuses(cast, kube, upgrade):
    """Both starting and previewing are refused, and nothing changes here or in the cluster."""

    def state():
        spec = kube.get("deployments", "web")["metadata"]
        rows = Release.objects.count(), Claim.objects.count()
        return spec["generation"], spec.get("annotations"), kube.images(), rows

    def check(changes, status, code, words):
        before = state()
        for path in ("releases/", "releases/preview/"):
            answer = cast.releaser.refused("POST", path, upgrade | changes)
            assert answer[:2] == (status, code), answer
            assert words in answer[2]
        assert state() == before

    return check


def test_a_release_is_recorded_with_its_batches_and_its_author(cast, kube, upgrade):
    body = upgrade | {"kind": "deploy", "comment": "New checkout"}
    made = cast.releaser.post("releases/", body, 201)

    assert (made["kind"], made["name"], made["state"]) == ("Deployment", "web", "pending")
    assert (made["images"], made["previous_images"]) == ({"app": V2}, {"app": V1})
    assert [(b["number"], b["target"]) for b in made["batches"]] == [(1, 1), (2, 2), (3, 4)]
    event = AuditEvent.objects.get(release=made["id"])
    assert (event.actor, event.comment) == ("releaser", "New checkout")
    assert event.source.startswith("api from 127.0.0.1, token ")


def test_a_scale_release_can_use_a_saved_plan(cast, web):
    cast.releaser.post("plans/", {"name": "halves", "plan": {"numBatches": 2}}, 201)
    made = cast.releaser.post("releases/", web | {"replicas": 0, "plan": "halves"}, 201)
    assert (made["change"], [batch["target"] for batch in made["batches"]]) == ("scale", [2, 0])


def test_a_preview_shows_batches_and_warnings_and_starts_nothing(cast, kube, upgrade):
    helm = {"meta.helm.sh/release-name": "shop"}
    kube.patch("deployments", "web", {"metadata": {"annotations": helm}})
    preview = cast.releaser.post("releases/preview/", upgrade | {"plan": "1,50%"})

    rows = [(b["target"], b["adds"], b["approvals_needed"]) for b in preview["batches"]]
    assert rows == [(1, 1, 0), (2, 1, 1), (4, 2, 1)]
    assert [warning["code"] for warning in preview["warnings"]] == ["gitops"]
    assert not Release.objects.exists()


def test_what_cannot_be_released_is_refused_with_the_cause(refuses):
    refuses({"plan": "1,150%"}, 400, "plan", "batch 2: '150%' is over 100%")
    refuses({"plan": {"batches": []}}, 400, "plan", "no batches")
    refuses({"plan": {"batches": [10**30]}}, 400, "plan", "batch 1")
    refuses({"plan": "careful"}, 400, "plan", "no saved plan 'careful'")
    refuses({"images": {"ap": V2}}, 400, "unknown_container", "no container 'ap'. It has: app")
    refuses({"images": {"app": "a b"}}, 400, "image", "'a b' is not an image")
    refuses({"images": {"app": V1}}, 400, "unchanged", "already runs app=app:v1")
    refuses({"name": "wob"}, 400, "unknown_workload", "no Deployment 'wob'")
    refuses({"name": "../secrets"}, 400, "name", "not a valid workload name")
    refuses({"replicas": 5}, 400, "change", "either")
    refuses({"images": None}, 400, "change", "either")
    refuses({"images": None, "replicas": 10**30}, 400, "replicas", "from 0 to")
    refuses({"cluster": "prod"}, 404, "cluster", "no cluster 'prod'")
    refuses({"namespace": "kube-system"}, 404, "namespace", "no namespace 'kube-system'")


def test_a_second_open_release_is_refused(refuses, release):
    refuses({"images": {"app": "app:v3"}}, 409, "release_open", f"Release {release.pk}")


def test_an_unreachable_cluster_is_named(refuses, rig, kube, tmp_path):
    config, path = yaml.safe_load(kube.kubeconfig.read_text()), tmp_path / "kubeconfig"
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))  # ours, and not listening
        config["clusters"][0]["cluster"]["server"] = f"https://127.0.0.1:{closed.getsockname()[1]}"
        path.write_text(yaml.safe_dump(config))
        rig.connect(path)
        refuses({}, 409, "cluster_unreachable", "Cluster test is unreachable")


def test_a_missing_permission_is_named(refuses, rig, kube):
    read = {"apiGroups": ["", "apps"], "resources": ["*"], "verbs": ["get", "list", "watch"]}
    rig.connect(kube.sandbox.limited_kubeconfig([read], kube.namespace))
    refuses({}, 409, "cluster_permission", "patch deployments")
    rig.connect(kube.sandbox.limited_kubeconfig([], kube.namespace))
    refuses({}, 409, "cluster_permission", "deployments")
