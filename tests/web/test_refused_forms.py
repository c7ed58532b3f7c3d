"""What the settings say when they refuse, and that they keep what was typed."""

import html

import pytest
from django.test import RequestFactory

from dashboard.models import Membership, Namespace, Team
from dashboard.services.accounts import users
from dashboard.services.common.access import CONSOLE
from dashboard.services.common.errors import Conflict, Forbidden
from dashboard.web.middleware import RefusalPages
from tests.support.managed import inline, populate
from tests.support.pages import signed_in, text


def test_every_refused_form_gives_back_what_was_typed_but_a_current_password(cast, sandbox):
    ids, client = populate(sandbox), signed_in("operator")
    team, config = f"teams/{ids.team}/", {"kubeconfig": "typed: [", "context": "typed-context"}
    for path, form in {
        "clusters/new/": config | {"name": "typed-name", "namespaces": "typed-a, typed-b"},
        f"clusters/{ids.cluster}/renew/": config,
        f"environments/{ids.environment}/change/": {"namespaces": "Typed!"},
        "users/new/": {"name": "typed name", "password": "typed password"},
        f"users/{ids.user}/change/": {"password": "t-1"},
        "password/": {"current": "hush", "new": "typed password", "again": "typed otherwise"},
        "tokens/new/": {"name": "typed-name", "days": "9999"},
        "teams/new/": {"name": "typed name"},
        f"{team}members/new/": {"user": "typed-name", "role": "admin"},
        f"{team}ci/": {"name": "typed name", "role": "viewer"},
        f"{team}tokens/new/": {"account": "shop-ci", "name": "typed-name", "days": "9999"},
        f"{team}environments/": {"name": "typed name", "cluster": "eu-prod", "namespaces": "typed"},
    }.items():
        page = client.post(f"/settings/{path}", form)
        lost = [typed for typed in form.values() if typed not in html.unescape(page.text)]
        assert (page.status_code, lost) == (400, ["hush"] * (path == "password/")), path


@pytest.mark.parametrize(("team", "given"), [("shop", ["*"]), ("", [])])
def test_a_cluster_with_blank_namespaces_gives_its_team_all(cast, sandbox, team, given):
    users.add_user(CONSOLE, "admin", operator=True)
    form = {"name": "prod", "kubeconfig": inline(sandbox), "team": team, "namespaces": " "}
    assert signed_in("admin").post("/settings/clusters/new/", form).status_code == 302
    assert [row.name for row in Namespace.objects.all()] == given


def test_adding_a_member_never_changes_the_role_of_one(cast):
    path = f"/settings/teams/{Team.objects.get(name='shop').pk}/members/new/"
    page = signed_in("admin").post(path, {"user": "Approver", "role": "viewer"})
    assert "approver is approver in shop already" in text(page)
    assert Membership.objects.get(user__username="approver").role == "approver"


def test_only_a_refusal_for_want_of_a_role_says_not_allowed():
    def page(refusal):
        return text(RefusalPages(print).process_exception(RequestFactory().get("/"), refusal))

    assert "Not allowed" in page(Forbidden("role", "Only an operator can"))
    for refusal in (Conflict("busy", "It is busy"), Forbidden("passwords_off", "They are off")):
        assert f"That was not done {refusal.message}. Go to" in page(refusal)
