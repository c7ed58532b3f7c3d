from dashboard.models import AuditEvent
from tests.support.rig import V2


def test_pause_resume_and_rollback_each_work_once_and_keep_their_comment(cast, release):
    for action, state in [
        ("pause", "paused"),
        ("resume", "awaiting_approval"),
        ("rollback", "rolled_back"),
    ]:
        path = f"releases/{release.pk}/{action}/"
        assert cast.releaser.post(path, {"comment": f"Why {action}"})["state"] == state
        assert cast.releaser.refused("POST", path)[0] == 409
        assert AuditEvent.objects.get(action=action).comment == f"Why {action}"


def test_a_rollback_that_is_under_way_can_be_forced_once(cast, rig, release):
    rig.approve(release, 1)
    rig.gate(release, 2)
    path = f"releases/{release.pk}/rollback/"
    assert not cast.releaser.post(path)["forced"]
    assert cast.releaser.post(path, {"force": True})["forced"]
    assert cast.releaser.refused("POST", path, {"force": True})[:2] == (409, "already_back")
    assert AuditEvent.objects.filter(summary__startswith="Forced the rollback").count() == 1


def test_a_promoted_release_finishes_without_approvals(cast, rig, kube, release):
    assert cast.approver.post(f"releases/{release.pk}/promote/")["promoted"]
    rig.reach(release, "succeeded")
    assert kube.images() == {V2: 4}
