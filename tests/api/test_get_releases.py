from datetime import timedelta

from django.utils import timezone

from dashboard.models import Release, Workload
from dashboard.services.releases import decisions
from tests.support.rig import V2


def test_the_detail_has_the_gate_the_approvals_and_the_pods(cast, rig, kube, release):
    rig.approve(release, 1)
    rig.gate(release, 2)
    shown = cast.viewer.get(f"releases/{release.pk}/")

    assert (shown["state"], shown["reason_code"]) == ("awaiting_approval", "approval")
    assert (shown["gate"]["batch"], shown["gate"]["target"], shown["gate"]["adds"]) == (2, 2, 1)
    assert [(a["batch"], a["actor"], a["valid"]) for a in shown["approvals"]] == [
        (1, "approver", True)
    ]
    assert shown["counts"] == {"new": 1, "new_ready": 1, "old": 4, "old_ready": 4}
    [new] = [
        p["metadata"]["name"] for p in kube.pods() if p["spec"]["containers"][0]["image"] == V2
    ]
    pods = [[(pod["name"], pod["ready"]) for pod in batch["pods"]] for batch in shown["batches"]]
    assert pods == [[(new, True)], [], []]
    page = cast.viewer.client
    page.force_login(rig.releaser.user)
    assert V2 in page.get(shown["url"]).text


def test_pods_that_a_rollback_removed_are_listed_apart(cast, rig, release):
    rig.approve(release, 1)
    rig.gate(release, 2)
    decisions.rollback(rig.releaser, release.pk)
    rig.reach(release, "rolled_back")

    shown = cast.viewer.get(f"releases/{release.pk}/")
    first = shown["batches"][0]
    assert (shown["open"], shown["gate"]) == (False, None)
    assert (first["pods"], len(first["gone_pods"])) == ([], 1)


def test_looking_at_a_gate_has_its_old_warnings_checked_again(cast, release):
    Workload.objects.update(due_at=None)
    cast.viewer.get(f"releases/{release.pk}/")
    assert Workload.objects.get().due_at is None
    Release.objects.update(warned_at=timezone.now() - timedelta(minutes=1))
    cast.viewer.get(f"releases/{release.pk}/")
    assert Workload.objects.get().due_at is not None


def test_the_list_is_filtered_and_paged_newest_first(cast, rig, kube, release):
    kube.workload("StatefulSet", "db", replicas=1)
    decisions.rollback(rig.releaser, release.pk)
    ended, web, db = release.pk, rig.start().pk, rig.start(kind="StatefulSet", name="db").pk
    Release.objects.filter(pk=ended).update(created_at="2020-01-01T00:00:00Z")

    for query, ids in {
        "": [db, web, ended],
        f"cluster=test&namespace={kube.namespace}&team=shop": [db, web, ended],
        "cluster=prod": [],
        "namespace=other": [],
        "kind=sts": [db],
        "name=web": [web, ended],
        "open=true": [db, web],
        "open=false": [ended],
        "state=rolled_back,pending&name=web": [web, ended],
        "state=rolled_back&state=awaiting_approval": [db, ended],
        "team=other": [],
        f"environment=test&workload={release.workload_id}": [web, ended],
        "change=template&origin=person&started_by=releaser": [db, web, ended],
        "change=scale": [],
        "origin=outside": [],
        "started_by=admin": [],
        "since=2020-01-02T00:00:00Z": [db, web],
        "until=2020-01-02T00:00:00Z": [ended],
        "search=WEB+releaser": [web, ended],
        "waiting_for_me=true": [],
        "needs_attention=false": [db, web, ended],
    }.items():
        assert cast.viewer.column(f"releases/?{query}") == ids, query
    assert cast.approver.column("releases/?waiting_for_me=true") == [db]
    assert cast.approver.column("releases/?waiting_for_me=false") == [web, ended]
    assert cast.viewer.column("workloads/?search=stateful+test", "name") == ["db"]
    decisions.pause(rig.releaser, web)
    assert cast.viewer.column("releases/?needs_attention=true") == [web]

    first = cast.viewer.get("releases/?limit=2")
    second = cast.viewer.client.get(first["next"]).json()
    assert [row["id"] for row in first["results"] + second["results"]] == [db, web, ended]
    assert second["next"] is None
