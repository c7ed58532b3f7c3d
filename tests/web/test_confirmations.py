"""Each confirmation of a lift, a detach or a restart, beside what then happens in the cluster."""

import pytest

from dashboard.models import Claim, Hold, Release
from dashboard.services.checks import endpoints
from dashboard.services.holds import holds
from dashboard.services.policy import freezing, policies
from dashboard.services.releases import decisions
from tests.support.cluster import plural
from tests.support.confirming import confirmed
from tests.support.holding import deploy, held, notice
from tests.support.pages import signed_in, text, value
from tests.support.rig import V1, V2, V3


def spec_image(kube, kind="Deployment"):
    return kube.get(plural(kind), "web")["spec"]["template"]["spec"]["containers"][0]["image"]


def handed_back():
    return not Claim.objects.filter(ended_at=None).exists()


def test_a_restart_names_the_policy_the_checks_and_the_freeze_that_it_meets(rig, web):
    rig.hold()
    client, path = signed_in("releaser"), f"/workloads/{web.pk}/restart/"
    old = client.get(path)
    assert "The restart begins at once, with no gate" in text(old)

    policies.set_policy(rig.admin, rig.environment, policies.read_policy({"approvers": 2}))
    endpoints.require_checks(rig.admin, rig.environment, [{"name": "calm", "maxRestarts": 0}])
    stop = freezing.stop_everything(rig.admin, rig.environment.team, "Outage")
    refused = client.post(path, {"expect": value(old, "expect"), "comment": "Leak"})
    assert (refused.status_code, Release.objects.exists()) == (409, False)
    assert "Leak</textarea>" in refused.text
    assert "no gate" not in text(refused)
    for words in ("asks for 2 approvals", "requires: calm", "Outage"):
        assert words in text(refused)

    client.post(path, {"expect": value(refused, "expect")})
    release = rig.reach(Release.objects.get(), "waiting")
    freezing.lift_freeze(rig.admin, stop.pk)
    assert "needs 2 approvals" in rig.gate(release, 1).reason


@pytest.mark.parametrize("kind", ["Deployment", "StatefulSet", "DaemonSet", "CloneSet"])
def test_a_lift_says_when_it_rewrites_the_spec(rig, kube, kind):
    kube.workload(kind, replicas=1)
    client, path = signed_in("approver"), f"/holds/{rig.hold('100%', kind).hold.pk}/lift/"
    assert "Its template stays as it is, and no pod is replaced" in text(client.get(path))
    deploy(kube, kind, V2, 1)
    release = rig.gate(rig.opened_after(), 1)
    decisions.rollback(rig.releaser, release.pk)
    rig.reach(release, "rolled_back")
    old = client.get(path)
    assert f"stays as it is. If the one that release {release.pk} rolled back ({V2})" in text(old)

    deploy(kube, kind, V2, 1)
    rig.until(lambda: notice() == "rejected")
    assert client.post(path, {"expect": value(old, "expect")}).status_code == 409
    rewrite = f"the rolled-back template ({V2}) is replaced by the stable one ({V1})"
    assert rewrite in text(confirmed(client, path))
    rig.until(handed_back)
    assert (spec_image(kube, kind), kube.images()) == (V1, {V1: 1})


def test_a_workload_is_held_after_a_lift_for_as_long_as_its_release_is_open(
    rig, kube, web, django_capture_on_commit_callbacks
):
    client, path = signed_in("approver"), f"/holds/{rig.hold('100%').hold.pk}/lift/"
    deploy(kube, "Deployment", V2, 4)
    with django_capture_on_commit_callbacks(execute=True):
        rig.discover()
    assert f"stays held until the release of the change in its spec ({V2})" in text(
        client.get(path)
    )
    first = rig.gate(rig.opened_after(), 1)
    assert f"stays held until release {first.pk} ({V2}) ends" in text(confirmed(client, path))
    rig.settle()
    page = text(client.get(f"/workloads/{web.pk}/"))
    assert (f"Held until release {first.pk} ends" in page, "Not held" in page) == (True, False)
    assert f"4 pods app {V1} Waiting app {V2}" in page

    deploy(kube, "Deployment", V3, 4)
    second = rig.gate(rig.opened_after(first), 1)
    decisions.rollback(rig.releaser, second.pk)
    rig.reach(second, "rolled_back")
    assert "Not held" in text(client.get(f"/workloads/{web.pk}/"))


def test_a_lift_names_the_hold_that_takes_over(rig, kube, web):
    kube.kubectl("label", "deploy/web", "tier=web")
    named = rig.hold("1,100%").hold
    other = holds.place(rig.releaser, rig.target("", ""), "50%,100%", "tier").hold
    page = text(confirmed(signed_in("approver"), f"/holds/{named.pk}/lift/"))
    assert f"stays under hold {other.pk}" in page
    assert "batches of 50%, 100% (gates: 1 approval; 1 approval)" in page
    assert "no longer wait for a release" not in page
    rig.settle()
    assert (held(), Claim.objects.get().hold) == (True, other)


def test_an_old_page_cannot_abandon_a_release_that_it_never_showed(rig, kube, web):
    rig.hold("1,100%")
    client, path = signed_in("approver"), f"/workloads/{web.pk}/detach/"
    old = client.get(path)
    assert "Rolloutweb replaces no pod" in text(old)
    deploy(kube, "Deployment", V2, 4)
    rig.approve(release := rig.opened_after(), 1)
    rig.gate(release, 2)

    refused = client.post(path, {"expect": value(old, "expect"), "comment": "Moving out"})
    assert (refused.status_code, "Moving out</textarea>" in refused.text) == (409, True)
    assert (Hold.objects.get().lifted_at, Release.objects.get().outcome) == (None, "")
    for words in (f"Release {release.pk} ({V2}) is abandoned", "rewrites the spec", "go back to"):
        assert words in text(refused)

    client.post(path, {"expect": value(refused, "expect")})
    rig.reach(release, "abandoned")
    assert spec_image(kube) == V1
