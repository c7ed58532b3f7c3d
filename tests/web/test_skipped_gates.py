"""What pages and records say about gates that were not passed in the usual way."""

from importlib import import_module

import pytest
from django.apps import apps

from dashboard.engine.policy import Policy
from dashboard.models import AuditEvent, Release
from dashboard.services import decisions, emergencies, governance, history, reports
from dashboard.services.errors import BadInput
from tests.support.pages import MOVING, a_release, signed_in, text

WAITING = {"batches": [1, {"replicas": "100%", "approvals": 1, "wait": "2h"}]}


@pytest.mark.parametrize("how", ["a promotion by approver", "an emergency by admin"])
def test_a_skipped_gate_says_what_it_needed_and_who_skipped_it(rig, web, how):
    plan = WAITING | {"checks": [{"maxRestarts": 0}]}
    release = rig.gate(rig.start(plan=plan), 2)
    if "promotion" in how:
        decisions.promote(rig.approver, release.pk)
    else:
        emergencies.override(rig.admin, release.pk, "Hurry")
    rig.reach(release, "succeeded")

    for path in ("", "record/"):
        page = text(signed_in("viewer").get(f"/releases/{release.pk}/{path}"))
        assert f"Gate: 1 approval, 2h wait and 1 check. Skipped by {how}" in page
        assert page.count("No gate") == page.count("Skipped by") == 1
    approvals = history.page(rig.admin, history.Search(action="approve"), None, 10).rows
    assert [row.action for row in approvals] == ["promote"] * ("promotion" in how)


def test_an_approval_that_opened_no_gate_is_marked_void_everywhere(rig):
    release = a_release(rig.environment, plan={"batches": [{"replicas": "100%", "approvals": 3}]})
    paths = (f"/releases/{release.pk}/", f"/releases/{release.pk}/record/", "/audit/")
    decisions.approve(rig.approver, release.pk, 1)
    assert not any("Void" in text(signed_in("viewer").get(path)) for path in paths)

    Release.objects.update(opening=2)
    decisions.approve(rig.approver, release.pk, 1)

    for path in paths:
        page = text(signed_in("viewer").get(path))
        assert (page.count("Approved batch 1"), page.count("Void: it opened no gate")) == (2, 1)


def test_an_approval_that_the_policy_refuses_is_recorded(rig):
    governance.set_policy(rig.admin, rig.environment, Policy(require_ticket=True))
    release = a_release(rig.environment)
    with pytest.raises(BadInput):
        decisions.approve(rig.approver, release.pk, 1, "no link")
    refused = AuditEvent.objects.get(action="refused")
    assert (refused.actor, refused.data["code"]) == ("approver", "ticket_required")


def test_a_change_that_waits_or_was_rejected_is_not_called_ungated(rig, kube, web):
    rig.hold("1,100%")
    kube.apply(kube.manifest("Deployment", replicas=4, image="app:v2"), "owner")
    release = rig.gate(rig.opened_after(), 1)

    def mark():
        return reports.lines(rig.environment, list(release.changes.all()))[0].mark

    assert mark() == "held"
    decisions.reject(rig.approver, release.pk, 1, "No")
    rig.reach(release, "rolled_back")
    assert mark() == "rejected"


def test_the_migration_gives_back_the_gates_that_an_earlier_version_stored_as_none(shop):
    plan = {"batches": [1, {"replicas": 2, "gate": "auto"}, *WAITING["batches"][1:]]}
    release = a_release(shop, plan=plan, **MOVING)
    release.approvals.create(batch=2, opening=0, name="maria")
    Release.objects.update(promoted=True)
    release.batches.update(approvals_needed=0, wait=0)

    import_module("dashboard.migrations.0005_what_runs").restore_skipped_gates(apps, None)

    rows = list(release.batches.values_list("approvals_needed", "wait", "skipped_by"))
    assert rows == [(0, 0, ""), (0, 0, ""), (1, 7200, "a promotion by maria")]
