import pytest
from django.contrib.auth.models import User
from django.utils import timezone

from dashboard.models import Environment, Team, Workload
from dashboard.services.common.access import Actor
from dashboard.services.common.errors import BadInput, Conflict
from dashboard.services.releases import releases
from tests.support.pages import a_release, ended, signed_in, text


@pytest.fixture
def releaser(shop):
    return Actor.of(User.objects.get(username="releaser"), "test")


@pytest.mark.parametrize("how", [{"emergency": "revert"}, {"origin": "restart"}])
def test_a_plan_that_had_its_gates_taken_out_is_not_used_again(shop, releaser, how):
    earlier = a_release(shop, **how, **ended())
    with pytest.raises(BadInput, match="choose a plan"):
        releases.again(releaser, earlier.pk)
    assert releases.again(releaser, earlier.pk, "1,100%").plan == "1,100%"
    page = text(signed_in("releaser").post(f"/releases/{earlier.pk}/again/", {"source": "same"}))
    assert "choose a plan" in page
    assert "As before" not in page


def test_a_version_is_for_its_own_workload_and_team(shop, releaser):
    deleted, given = (a_release(shop, name, **ended()) for name in ("deleted", "given"))
    Workload.objects.filter(name="deleted").update(gone_at=timezone.now())
    assert releases.again(releaser, given.pk).plan == given.plan
    with pytest.raises(Conflict, match="deleted"):
        releases.again(releaser, deleted.pk)
    Environment.objects.filter(pk=shop.pk).update(team=Team.objects.create(name="heirs"))
    with pytest.raises(Conflict, match="another team"):
        releases.again(releaser, given.pk)
