from datetime import timedelta

import pytest
from django.utils import timezone

from dashboard.kube import errors
from dashboard.kube.client import Client
from dashboard.models import Cluster, Release, Workload
from dashboard.services.common.errors import Conflict
from dashboard.services.releases import decisions, freshness
from tests.support.rig import V2

GATED = [{"replicas": 1, "approvals": 1}, "100%"]


def ago(minutes):
    return timezone.now() - timedelta(minutes=minutes)


def why_stale():
    return freshness.why_stale(Release.objects.get())


@pytest.fixture
def release(rig, kube):
    """At its first gate for ten minutes, in which the watcher has seen nothing happen."""
    kube.workload("Deployment", replicas=2)
    release = rig.start(V2, GATED)
    assert not why_stale(), "starting it has just read the cluster"
    rig.settle()
    Release.objects.update(created_at=ago(10))
    Workload.objects.update(observed_at=ago(10))
    Cluster.objects.update(contacted_at=ago(0))
    assert not why_stale()
    return release


@pytest.mark.parametrize(
    ("model", "field", "cause"),
    [
        (Cluster, "down_since", "Cluster test is unreachable"),
        (Cluster, "contacted_at", "The watcher has no contact with test"),
        (Workload, "due_at", "No worker has been able to read"),
    ],
)
def test_it_cannot_be_approved_or_promoted_until_a_pass_has_read_the_cluster(
    rig, release, client, model, field, cause
):
    model.objects.update(**{field: ago(2)})
    for decide in (lambda *args: decisions.approve(*args, 1), decisions.promote):
        with pytest.raises(Conflict, match=cause):
            decide(rig.approver, release.pk)
    assert not release.approvals.exists()
    client.force_login(rig.approver.user)
    page = client.get(f"/releases/{release.pk}/")
    controls = page.context["controls"]
    assert cause in controls.primary.why_not
    assert cause in controls.promote.why_not
    assert controls.pause.why_not == controls.rollback.why_not == ""
    assert cause in page.text

    decisions.pause(rig.releaser, release.pk)
    decisions.resume(rig.releaser, release.pk)
    assert cause in why_stale()
    rig.step()
    assert decisions.approve(rig.approver, release.pk, 1).approvals.exists()


def test_passes_that_keep_failing_leave_it_stale_and_it_can_be_rolled_back(
    rig, release, monkeypatch
):
    def fail(*args):
        raise errors.Unreachable("No route")

    monkeypatch.setattr(Client, "find", fail)
    Workload.objects.update(due_at=ago(2))
    rig.step()
    rig.step()
    assert "No worker has been able to read" in why_stale()
    assert decisions.rollback(rig.releaser, release.pk).state == "rolled_back"
    assert not why_stale()
