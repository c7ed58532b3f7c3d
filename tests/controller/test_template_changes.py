"""The auditors' report, against what really happens to workloads."""

import pytest

from dashboard.controller.watcher import Watcher
from dashboard.kube.client import Client
from dashboard.kube.workloads import KINDS
from dashboard.models import AuditEvent, Claim, TemplateChange, Workload
from dashboard.services.audit import reports
from dashboard.services.holds import holds
from dashboard.services.policy import emergencies
from dashboard.services.releases import decisions
from dashboard.services.workloads import inventory
from tests.support.cluster import plural
from tests.support.holding import deploy
from tests.support.rig import V1, V2, V3, auto
from tests.support.waiting import wait_for

GATED = [{"replicas": 1, "approvals": 1}, {"replicas": "100%", "gate": "auto"}]


def lines(rig):
    return list(reports.every_line(rig.environment, reports.changes(rig.environment)))


def marks(rig):
    """After the workload's creation, with which every test begins."""
    created, *later = lines(rig)
    assert (created.mark, created.note) == ("ungated", "The workload was created")
    return [(line.images["app"], line.mark) for line in later]


def set_image(kube, image, kind="Deployment", **spec):
    template = kube.get(plural(kind), "web")["spec"]["template"]
    template["spec"]["containers"][0]["image"] = image
    return kube.patch(plural(kind), "web", {"spec": {"template": template, **spec}})


def test_the_watcher_records_changes_to_an_unheld_workload_also_after_downtime(rig, kube):
    kube.workload("Deployment", replicas=1)
    with Watcher():
        wait_for(lambda: lines(rig))
        set_image(kube, V2)
        note = {"metadata": {"annotations": {"restarted": "yes"}}}
        kube.patch("deployments", "web", {"spec": {"template": note}})
        kube.patch("deployments", "web", {"spec": {"replicas": 2}})
        wait_for(lambda: Workload.objects.get().replicas == 2)
    set_image(kube, V3)
    with Watcher():
        wait_for(lambda: len(lines(rig)) == 4)

    assert marks(rig) == [(V2, "ungated"), (V2, "ungated"), (V3, "ungated")]
    row = AuditEvent.objects.filter(action="template_changed").first()
    assert (row.data["before"]["images"], row.data["after"]["images"]) == ({"app": V2}, {"app": V3})


def test_sightings_that_come_late_or_twice_record_each_change_once(rig, kube):
    states = [kube.workload("Deployment", replicas=1)]
    states += [set_image(kube, V2), set_image(kube, V2, replicas=2)]
    states += [set_image(kube, V3), set_image(kube, V2)]
    for index in (0, 2, 4, 0, 1, 2, 3, 4, 1):
        inventory.mirror(rig.environment.cluster, KINDS["Deployment"], states[index])
    assert marks(rig) == [(V2, "ungated"), (V3, "ungated"), (V2, "ungated")]


def test_what_a_workload_had_before_its_environment_existed_is_no_change(rig, kube):
    old = kube.workload("Deployment", replicas=1)
    old["metadata"]["creationTimestamp"] = "2020-01-01T00:00:00Z"
    inventory.mirror(rig.environment.cluster, KINDS["Deployment"], old)
    assert lines(rig) == []


@pytest.mark.parametrize("kind", KINDS)
def test_our_take_over_and_rollback_are_nobodys_change_even_if_seen_first(
    rig, kube, kind, monkeypatch
):
    kube.workload(kind, replicas=2)
    send = Client.send

    def send_and_be_seen(self, write, **options):
        answer = send(self, write, **options)
        if not options:
            rig.discover(kind)
        return answer

    monkeypatch.setattr(Client, "send", send_and_be_seen)
    release = rig.start(plan=[GATED[0], "100%"], kind=kind)
    rig.approve(release, 1)
    rig.gate(release, 2)
    decisions.rollback(rig.releaser, release.pk)
    rig.reach(release, "rolled_back")

    assert marks(rig) == [(V2, "approved")]
    line = lines(rig)[1]
    assert (line.release, line.approved_by, line.outcome) == (
        release.pk,
        ["approver"],
        "rolled_back",
    )


def test_a_release_without_approvals_is_ungated_and_its_revert_an_emergency(rig, kube):
    kube.workload("Deployment", replicas=1)
    release = rig.reach(rig.start(plan=auto("100%")), "succeeded")
    rig.reach(emergencies.revert(rig.releaser, release.pk, "It is down"), "succeeded")
    rig.discover()
    assert marks(rig) == [(V2, "ungated"), (V1, "emergency")]


def test_changes_to_a_held_workload_take_the_mark_of_their_release(rig, kube):
    deploy(kube, "Deployment", V1, replicas=2)
    rig.until(lambda: rig.discover().settled)
    rig.hold(GATED)
    set_image(kube, V2)
    first = rig.gate(rig.opened_after(), 1)
    set_image(kube, V3)
    second = rig.opened_after(first)
    rig.approve(second, 1)
    rig.reach(second, "succeeded")
    set_image(kube, V2)
    rig.gate(rig.opened_after(second), 1)
    holds.detach(rig.approver, second.workload_id)
    rig.until(lambda: not Claim.objects.filter(ended_at=None).exists())

    assert rig.discover().images == {"app": V3}
    assert marks(rig) == [(V2, "held"), (V3, "approved"), (V2, "held")]
    assert [line.held_back for line in lines(rig)[1:]] == [True, False, True]


def test_a_rewind_of_ours_is_no_change(rig, kube):
    kube.workload("DaemonSet", replicas=2)
    release = rig.start(plan=[GATED[0], "100%"], kind="DaemonSet")
    rig.approve(release, 1)
    rig.gate(release, 2)
    # It comes back with the new template, and only a rewind can replace it with a stable one.
    old = next(p for p in kube.list("pods") if p["spec"]["containers"][0]["image"] == V1)
    kube.delete("pods", old["metadata"]["name"])
    rig.until(lambda: TemplateChange.objects.filter(cause="restored").count() >= 2)

    rig.discover("DaemonSet")
    assert marks(rig) == [(V2, "approved")]


def test_lifting_the_gates_in_the_cluster_is_a_bypass_with_or_after_the_change(rig, kube):
    kube.workload("Deployment", replicas=1)
    rig.hold(GATED)
    set_image(kube, V2)
    release = rig.gate(rig.opened_after(), 1)
    kube.patch("deployments", "web", {"spec": {"paused": False}})
    rig.reach(release, "abandoned")
    rig.until(Claim.objects.filter(phase="held").exists)
    set_image(kube, V3, paused=False)
    rig.until(lambda: Claim.objects.filter(bypassed=True).count() == 2)
    assert marks(rig) == [(V2, "bypassed"), (V3, "bypassed")]


def test_only_approvals_that_took_effect_mark_a_change_approved(rig, kube):
    kube.workload("Deployment", replicas=1)
    rig.hold([{"replicas": "100%", "approvals": 2}])
    kube.apply(kube.manifest("Deployment", replicas=1, image=V2), "owner")
    rejected = rig.opened_after()
    rig.approve(rejected, 1)
    decisions.reject(rig.admin, rejected.pk, 1, "No")
    rig.reach(rejected, "rolled_back")
    kube.apply(kube.manifest("Deployment", replicas=1, image="app:v3"), "owner")
    promoted = rig.gate(rig.opened_after(rejected), 1)
    for person in (rig.approver, rig.admin):
        decisions.promote(person, promoted.pk)
    rig.reach(promoted, "succeeded")
    assert marks(rig) == [(V2, "rejected"), ("app:v3", "approved")]


def test_the_report_does_not_judge_an_open_release_before_its_first_approval(rig, kube):
    kube.workload("Deployment", replicas=2)
    rig.gate(rig.start(plan="1,100%"), 2)
    assert (
        lines(rig)[-1].note == "Nobody has approved a batch so far, and its release is still open"
    )
