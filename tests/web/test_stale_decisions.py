"""A decision from a page that no longer shows the release as it is."""

import pytest
from django.contrib.auth.models import User

from dashboard.models import Release
from dashboard.services.common.access import Actor
from dashboard.services.policy import freezing
from dashboard.services.releases import decisions
from tests.support.pages import MOVING, a_release, buttons, expect_of, signed_in, text, value

THREE = {"batches": [1, 2, "100%"]}


@pytest.fixture
def colleague(shop):
    return Actor.of(User.objects.get(username="admin"), "test")


def old_button(release, action):
    """Returns what presses it later."""
    client, path = signed_in("approver"), f"/releases/{release.pk}/"
    form = {"expect": expect_of(client.get(path), action)}
    return lambda: client.post(f"{path}{action}/", form)


def test_an_old_resume_does_not_lift_a_later_pause(shop, colleague):
    release = a_release(shop, **MOVING)
    decisions.pause(colleague, release.pk, "Lunch")
    resume = old_button(release, "resume")
    decisions.resume(colleague, release.pk)
    decisions.pause(colleague, release.pk, "Errors are up")

    page = resume()

    assert page.status_code == 409
    assert "nothing was done. admin paused the release: Errors are up" in text(page)
    assert Release.objects.get().paused


@pytest.mark.parametrize("news", [{"opened": 2, "covered": 2}, {"opening": 2}])
def test_an_old_promote_is_refused_once_a_gate_has_opened_or_been_withdrawn(shop, news):
    promote = old_button(a_release(shop, plan=THREE, **MOVING), "promote")
    Release.objects.update(**news)
    assert promote().status_code == 409
    assert not Release.objects.get().promoted


def test_a_promote_is_taken_when_its_batch_has_merely_become_ready(shop):
    release = a_release(shop, plan=THREE, **MOVING)
    promote = old_button(release, "promote")
    Release.objects.update(ready=True, opening=2, offered_at=release.created_at)
    assert promote().status_code == 302


def test_an_old_page_can_always_stop_a_release_but_does_not_touch_its_rollback(shop, colleague):
    release = a_release(shop, plan=THREE, **MOVING)
    pause, rollback = old_button(release, "pause"), old_button(release, "rollback")
    Release.objects.update(opened=2, covered=2, opening=5)
    assert (pause().status_code, rollback().status_code) == (302, 302)

    assert pause().status_code == 409
    decisions.pause(colleague, release.pk)
    assert rollback().status_code == 409
    assert Release.objects.get().paused


def test_a_rollback_can_be_forced_from_a_page_that_has_not_seen_it_halt(shop):
    problem = {"problem_code": "not_ready", "problem": "pod web-3 is not ready"}
    force = old_button(a_release(shop, rolling_back=True, **MOVING, **problem), "force-rollback")
    Release.objects.update(halt_code="deadline", halt="It made no progress")
    assert force().status_code == 302
    assert Release.objects.get().forced


def test_an_override_is_taken_although_a_batch_has_opened_meanwhile(shop):
    release, admin = a_release(shop, plan=THREE, **MOVING), signed_in("admin")
    path = f"/releases/{release.pk}/override/"
    form = {"reason": "Hurry", "expect": value(admin.get(path), "expect")}
    Release.objects.update(opened=2, covered=2, opening=2)
    assert admin.post(path, form).status_code == 302
    assert not buttons(admin.get(path))["Skip the gates and the policy"]


@pytest.mark.parametrize("paused", [False, True])
@pytest.mark.parametrize("emergency", ["override", "override-freeze"])
def test_an_old_emergency_form_does_not_pass_a_newer_stop(shop, colleague, emergency, paused):
    release, admin = a_release(shop, paused=paused), signed_in("admin")
    stop = freezing.stop_everything(colleague, shop.team, "A drill")
    path = f"/releases/{release.pk}/{emergency}/"
    form = {"reason": "It is only a drill", "expect": value(admin.get(path), "expect")}
    freezing.lift_freeze(colleague, stop.pk)
    freezing.stop_everything(colleague, shop.team, "A real fire")

    page = admin.post(path, form)

    assert (page.status_code, release.emergencies.count()) == (409, 0)
    assert "A real fire" in text(page)
    assert "It is only a drill" in text(page)


def test_a_frozen_release_cannot_be_promoted(shop, colleague):
    release = a_release(shop)
    promote = old_button(release, "promote")
    freezing.stop_everything(colleague, shop.team, "Incident")

    page = promote()

    assert "A frozen release cannot be promoted" in text(page)
    assert not buttons(page)["Promote…"]
    assert not release.approvals.exists()
