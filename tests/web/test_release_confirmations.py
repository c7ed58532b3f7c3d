"""A confirmation describes what will happen."""

from datetime import timedelta

from django.contrib.auth.models import User
from django.utils import timezone

from dashboard.models import Emergency, Workload
from dashboard.services.common.access import Actor
from dashboard.services.policy import freezing
from tests.support.pages import MOVING, a_release, answer, ended, signed_in, text


def test_a_preview_during_a_freeze_does_not_say_that_a_batch_begins(rig, web):
    form = {"change": "images", "image-app": "app:v2", "source": "short", "short": "1,100%"}
    path, releaser = f"/workloads/{web.pk}/release/", signed_in("releaser")
    assert "batch 1 begins now" in text(releaser.post(path, form))

    freezing.stop_everything(rig.admin, rig.environment.team, "Incident 7")

    page = text(releaser.post(path, form))
    assert "Start the release: it waits until the freeze ends" in page
    assert "No batch can begin yet. admin stopped all releases: Incident 7" in page


def test_an_override_of_a_paused_release_says_that_it_stays_paused(shop):
    release, admin = a_release(shop, **MOVING), signed_in("admin")
    path = f"/releases/{release.pk}/"
    signed_in("releaser").post(f"{path}pause/", {"comment": "Errors are up"})
    asked = text(admin.get(f"{path}override/"))
    assert "stays paused until someone resumes it: releaser paused the release: Errors" in asked

    answer(admin, f"{path}override/", reason="Hurry")

    assert Emergency.objects.exists()
    assert "shipped" not in text(admin.get(path))


def test_reverting_a_scale_release_says_how_many_pods_go(shop):
    sizes = {"change": "scale", "from_replicas": 4, "to_replicas": 12, "total": 8}
    release = a_release(shop, template={}, previous={}, **sizes, **ended() | {"covered": 2})
    Workload.objects.update(replicas=12)
    page = text(signed_in("releaser").get(f"/releases/{release.pk}/revert/"))
    assert "returns to 4 replicas in one step. That removes 8 of 12 pods." in page

    Workload.objects.update(replicas=9)
    page = text(signed_in("releaser").get(f"/releases/{release.pk}/revert/"))
    assert f"has changed since release {release.pk}" in page
    assert "returns to" not in page


def test_a_revert_is_not_promised_once_another_version_runs(shop):
    release = a_release(shop, **ended())
    for image, promised in ((release.images["app"], True), ("app:other", False)):
        Workload.objects.update(images={"app": image}, settled=True)
        page = text(signed_in("releaser").get(f"/releases/{release.pk}/revert/"))
        assert ("Every pod returns" in page) == promised
        assert ("has changed since" in page) != promised


def test_rejecting_a_release_that_has_ended_promises_no_rollback(shop):
    page = text(signed_in("approver").get(f"/releases/{a_release(shop, **ended()).pk}/reject/"))
    assert ("is replaced" in page, "No batch awaits approval" in page) == (False, True)


def test_an_override_of_the_freezes_does_not_claim_one_that_begins_later(shop):
    release, now = a_release(shop), timezone.now()
    admin = Actor.of(User.objects.get(username="admin"), "test")
    for reason, hours in {"Sale": (-1, 2), "Stocktaking": (1, 5)}.items():
        start, end = (f"{now + timedelta(hours=each):%Y-%m-%d %H:%M}" for each in hours)
        freezing.add_freeze(admin, shop.team, reason=reason, start=start, end=end, zone="UTC")
    page = text(signed_in("admin").get(f"/releases/{release.pk}/override-freeze/"))
    until = f"{now + timedelta(hours=2):%a %d %b %H:%M}"
    assert f"The release ignores this freeze: Frozen until {until} UTC: Sale." in page


def test_a_rollback_before_the_first_batch_does_not_say_that_pods_return(shop):
    page = text(signed_in("releaser").get(f"/releases/{a_release(shop).pk}/"))
    assert "No batch has begun, so this release has no pod to replace" in page


def test_a_scale_releases_timeline_and_record_count_replicas(rig, web):
    release = rig.scale(8, "50%,100%")
    rig.approve(release, 2)
    rig.reach(release, "succeeded")
    page = text(signed_in("viewer").get(f"/releases/{release.pk}/record/"))
    assert "Batch 1 started: scaling to 6 replicas" in page
    assert "To 8 replicas. Gate: 1 approval" in page


def test_a_rollback_after_a_supersede_says_that_the_earlier_pods_are_replaced(shop):
    release = a_release(shop, applied=True)
    release.workload.claims.create(stable=release.previous, leftovers={"v2": 2})
    page = text(signed_in("approver").get(f"/releases/{release.pk}/reject/"))
    assert "has left pods of another version. They are replaced" in page


def test_an_old_revert_page_is_refused_also_while_the_mirror_shows_a_change(shop):
    release = a_release(shop, **ended())
    Workload.objects.update(images={"app": "app:other"}, settled=True)
    form = {"reason": "Outage", "expect": "from an old page"}
    page = text(signed_in("releaser").post(f"/releases/{release.pk}/revert/", form))
    assert "Something has changed since you saw this" in page
