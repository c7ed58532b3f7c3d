"""Failed pods, lost readiness and what a release left out, wherever people read of them."""

from dashboard.services.accounts import users
from dashboard.services.common.access import CONSOLE
from rolloutweb.cli import display
from tests.support.pages import MOVING, a_release, ended, pod, signed_in, text

LEFT_OUT = {"code": "left_out", "text": "Node a is down"}


def from_api(release):
    headers = {"Authorization": f"Bearer {users.create_token(CONSOLE, 'viewer')}"}
    return signed_in("anonymous").get(f"/api/v1/releases/{release.pk}/", headers=headers).json()


def test_a_failed_pod_is_shown_beside_its_successor_of_the_same_name(shop):
    evicted = pod("web-1", ready=False, reason="Evicted", gone=True, failed=True)
    flapping = pod("web-1", ready=False, reason="LostReadiness")
    release = a_release(shop, pods={1: [flapping, evicted, evicted]}, **MOVING)

    page = text(signed_in("viewer").get(f"/releases/{release.pk}/"))
    assert "1 failing, 2 failed, 1 to come" in page
    assert "The pod was evicted from its node (Evicted): web-1" in page
    assert "The pod is no longer ready (LostReadiness): web-1" in page

    answer = from_api(release)
    batch = answer["batches"][0]
    assert (batch["pods"], batch["gone_pods"]) == ([flapping], [])
    assert batch["failed_pods"] == [evicted, evicted]
    assert display.problems(answer) == [
        "Pod web-1 is not ready: LostReadiness",
        *["Pod web-1 failed: Evicted"] * 2,
    ]


def test_an_ended_release_keeps_only_the_warnings_about_what_it_left_out(shop):
    release = a_release(shop, warnings=[{"code": "hpa", "text": "Outdated"}, LEFT_OUT], **ended())
    page = text(signed_in("viewer").get(f"/releases/{release.pk}/"))
    assert ("Node a is down" in page, "Outdated" in page) == (True, False)
    assert display.warnings(from_api(release)) == ["Warning: Node a is down"]
