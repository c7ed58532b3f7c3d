"""A CI token goes when its maker's rights do."""

import pytest
from django.contrib.auth.models import User

from dashboard.models import AuditEvent, Team, Token
from dashboard.services.accounts import teams, tokens, users
from dashboard.services.common.access import CONSOLE, Actor
from dashboard.services.installation import config_apply
from tests.support.caller import Caller
from tests.support.pages import signed_in, text


@pytest.fixture
def ann(cast):
    """An operator and an admin of shop, with a token in it and in the other team."""
    user = users.add_user(CONSOLE, "ann", operator=True, team="shop", role="admin")
    users.add_user(CONSOLE, "operator", operator=True)
    through_api = tokens.authenticate(tokens.create(CONSOLE, "ann", "own").secret, "here")
    for team in Team.objects.all():
        teams.add_ci_account(CONSOLE, team, f"{team}-ci")
        tokens.create(through_api, f"{team}-ci", f"for-{team}")
    tokens.create(Actor.of(User.objects.get(username="admin"), "test"), "shop-ci", "colleagues")
    return user


def revoked():
    rows = Token.objects.filter(user__ci__isnull=False).exclude(revoked_at=None)
    return {row.name for row in rows}


@pytest.mark.parametrize("keep", [False, True])
@pytest.mark.parametrize(
    ("method", "path", "body", "gone"),
    [
        ("DELETE", "teams/{team}/members/{user}/", {}, {"for-shop"}),
        ("POST", "teams/{team}/members/", {"user": "ann", "role": "approver"}, {"for-shop"}),
        ("POST", "teams/{team}/members/", {"user": "ann", "role": "admin"}, set()),
        ("PATCH", "users/{user}/", {"operator": False}, {"for-elsewhere"}),
        ("PATCH", "users/{user}/", {"active": False}, {"for-shop", "for-elsewhere"}),
    ],
)
def test_each_loss_of_rights_revokes_the_tokens_made_with_them(ann, method, path, body, gone, keep):
    operator = Caller(tokens.create(CONSOLE, "operator").secret)
    assert len(operator.column("tokens/?created_by=ANN")) == 2
    path = path.format(team=Team.objects.get(name="shop").pk, user=ann.pk)
    assert (
        operator.send(method, path, body | {"keep_tokens": True} if keep else body).status_code
        < 300
    )
    assert revoked() == (set() if keep else gone)
    assert AuditEvent.objects.filter(action="token_kept").count() == len(gone) * keep


def test_a_token_that_was_kept_is_marked_and_goes_when_its_maker_is_removed(ann):
    client, team = signed_in("admin"), f"/settings/teams/{Team.objects.get(name='shop').pk}/"
    client.post(f"{team}members/", {"user": "ann", "role": "viewer", "keep_tokens": "on"})
    assert "no longer manages" not in text(client.get(team))
    users.change_user(CONSOLE, ann.pk, operator=False, keep_tokens=True)
    assert text(client.get(team)).count("no longer manages") == 1
    page = client.post(f"{team}members/{ann.pk}/remove/", follow=True)
    assert "are revoked: for-shop of shop-ci." in text(page)
    assert revoked() == {"for-shop"}


def test_a_configuration_file_that_demotes_an_admin_names_the_tokens_that_go(ann):
    file = b"teams: [{name: shop, members: {ann: viewer}}]"
    [change] = config_apply.apply(CONSOLE, file, dry_run=False).changes
    assert change.endswith("are revoked: for-shop of shop-ci.")
    assert revoked() == {"for-shop"}
