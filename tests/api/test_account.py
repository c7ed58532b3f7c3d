from django.contrib.auth.models import User

from dashboard.models import Heartbeat, Role
from dashboard.services.accounts import tokens, users
from dashboard.services.common.access import CONSOLE
from dashboard.services.installation import heartbeats
from tests.support.caller import Caller


def test_me_is_what_the_token_may_do_and_not_what_its_user_may(cast):
    users.add_user(CONSOLE, "admin", operator=True)
    limited = Caller(tokens.create(CONSOLE, "admin", role=Role.RELEASER).secret)
    rights = [(me["operator"], me["roles"]) for me in (cast.admin.get("me/"), limited.get("me/"))]
    assert rights == [(True, {"shop": "admin"}), (False, {"shop": "releaser"})]


def test_changing_ones_password_takes_the_current_one_and_guesses_are_slowed(cast):
    users.add_user(CONSOLE, "viewer", password="the first password")
    body = {"current": "the first password", "new": " the second password "}
    cast.viewer.post("me/password/", body, 204)
    assert User.objects.get(username="viewer").check_password(body["new"])
    assert {cast.viewer.refused("POST", "me/password/", body)[0] for _ in range(12)} == {400, 429}


def test_the_status_names_silent_processes_and_only_ones_own_clusters(cast, rig):
    beating, *others = Heartbeat.Process.values
    heartbeats.beat(beating)
    status = cast.viewer.get("status/")
    assert status["silent"] == others
    assert [cluster["name"] for cluster in status["clusters"]] == ["test"]
    assert cast.outsider.get("status/")["clusters"] == []
