import pytest

from dashboard.engine.policy import Policy
from dashboard.models import Environment
from tests.support.pages import GATED, answer, signed_in, text, value


def test_an_admin_sets_a_policy_and_the_release_page_says_what_it_asks(rig, web):
    form = {"approvers": 2, "no_self_approval": "on", "approval_expiry": "4h"}
    form["require_ticket"] = "on"
    answer(signed_in("admin"), f"/rules/environments/{rig.environment.pk}/", **form)
    saved = Policy(**Environment.objects.get().policy)
    assert saved == Policy(
        approvers=2, no_self_approval=True, require_ticket=True, approval_expiry=4 * 3600
    )
    page = signed_in("approver").get(f"/releases/{rig.start().pk}/").text
    assert "Batch 1 needs 2 approvals" in page
    assert "approvals expire after 4h" in page
    assert 'placeholder="An approval needs the ticket' in page


def test_a_refused_freeze_keeps_what_was_typed(rig):
    form = {"start": "Friday", "end": "Mon 08:00", "zone": "UTC", "weekly": "on", "reason": "Rest"}
    response = signed_in("admin").post(f"/rules/teams/{rig.environment.team_id}/freeze/", form)
    assert response.status_code == 400
    assert "such as Fri 16:00" in response.text
    assert 'value="Mon 08:00"' in response.text


def test_a_link_in_the_reason_for_a_stop_can_be_clicked(shop):
    link = "https://tickets.example.com/7"
    signed_in("admin").post(f"/rules/teams/{shop.team_id}/stop/", {"reason": f"See {link}"})
    for path in ("/", "/rules/"):
        assert f'<a href="{link}"' in signed_in("viewer").get(path).text


def test_a_stop_and_an_unreviewed_emergency_show_on_the_home_page(rig, web):
    release = rig.start(plan=GATED)
    signed_in("releaser").post(f"/rules/teams/{release.team_id}/stop/", {"reason": "Incident 7"})
    admin = signed_in("admin")
    assert "Override the freeze…" in admin.get(f"/releases/{release.pk}/").text
    answer(admin, f"/releases/{release.pk}/override-freeze/", reason="This is the fix")
    home = signed_in("viewer").get("/").text
    assert "Incident 7" in home
    assert "This is the fix" in home


@pytest.mark.parametrize("typed", ["4", "4.0", "+4.00"])
def test_an_expiry_without_a_unit_is_refused(shop, typed):
    path = f"/rules/environments/{shop.pk}/"
    page = answer(signed_in("admin"), path, approvers=1, approval_expiry=typed)
    assert "The expiry needs a unit, as in 4h or 4m" in text(page)
    assert Environment.objects.get().policy == {}


def test_an_old_policy_form_does_not_erase_a_newer_policy(shop):
    admin, path = signed_in("admin"), f"/rules/environments/{shop.pk}/"
    old = {"expect": value(admin.get(path), "expect"), "approvers": 1}
    answer(admin, path, approvers=3)

    page = admin.post(path, old)

    assert page.status_code == 409
    assert "It is now: 3 approvals for the first batch" in text(page)
    assert Environment.objects.get().policy["approvers"] == 3
    admin.post(path, old | {"expect": value(page, "expect")})
    assert Environment.objects.get().policy["approvers"] == 1
