from dashboard.models import Freeze, FreezeKind
from dashboard.services.policy import open_releases
from tests.support.pages import a_release


def test_a_release_that_starts_during_a_stop_is_interrupted_and_stopped_too(
    shop, django_capture_on_commit_callbacks
):
    with django_capture_on_commit_callbacks(execute=True):
        assert open_releases.lock(shop.team) == []
        late = a_release(shop)
        Freeze.objects.create(team=shop.team, kind=FreezeKind.STOP, reason="Incident")
        intent = late.workload.intent

    late.refresh_from_db()
    assert (late.state, late.reason_code) == ("waiting", "stopped")
    assert late.workload.intent > intent
