import html
import re

import pytest
from django.contrib.auth.models import User
from django.core.exceptions import ImproperlyConfigured
from django.db.models import F
from django.test import Client

from dashboard.models import AuditEvent, Identity, Membership, Role, Team
from dashboard.services.accounts import members, teams, tokens, users
from dashboard.services.common.access import CONSOLE, Actor
from dashboard.services.common.errors import Unauthenticated
from rolloutweb import access_settings
from rolloutweb.sandbox.identity import free_port
from tests.support import oidc
from tests.support.pages import signed_in, text
from tests.support.stored import everything_stored

LEADS = "cn=leads,ou=groups"


@pytest.fixture(scope="module")
def running():
    with oidc.provider() as provider:
        yield provider


@pytest.fixture
def provider(db, running, settings, monkeypatch):
    for name, value in running.env.items():
        monkeypatch.setenv(name, value)
    settings.SOCIALACCOUNT_PROVIDERS = access_settings.providers()
    settings.SSO_GROUPS = access_settings.group_roles()
    return running


def sign_in(provider, subject="s1", client=None, **claims):
    client = client or Client()
    provider.knows(subject, **{"preferred_username": "sam"} | claims)
    there = client.get("/sso/?next=/plans/")["Location"]
    return client.get(provider.answer(there, sub=subject))


def roles(name="sam"):
    return dict(Membership.objects.filter(user__username=name).values_list("team__name", "role"))


def test_roles_follow_the_groups_at_each_sign_in(provider, client):
    page = sign_in(provider, client=client, groups=["developers", LEADS, "audit", "unmapped"])
    assert (page["Location"], client.get("/plans/").status_code) == ("/plans/", 200)
    assert client.session.get_expiry_age() <= 12 * 3600
    assert roles() == {"shop": "approver", "books": "viewer"}
    row = AuditEvent.objects.get(action="sign_in")
    assert (row.actor, row.source) == ("sam", "browser from 127.0.0.1")

    sign_in(provider, groups="developers", preferred_username="renamed")
    assert roles() == {"shop": "releaser"}
    sign_in(provider)
    assert (roles(), User.objects.count()) == ({}, 1)


def test_a_role_given_by_hand_outlasts_the_group(provider):
    sign_in(provider, groups=[LEADS])
    members.set_role(CONSOLE, Team.objects.get(name="shop"), "sam", Role.VIEWER)
    assert roles() == {"shop": "approver"}
    sign_in(provider, groups=[])
    assert roles() == {"shop": "viewer"}


@pytest.mark.parametrize("overage", [{"_claim_names": {"groups": "src1"}}, {"hasgroups": True}])
def test_groups_that_the_provider_withholds_neither_remove_nor_confirm_a_role(
    provider, client, overage
):
    sign_in(provider, client=client, **overage)
    assert "You have no role from a group" in text(client.get("/plans/"))
    sign_in(provider, groups=[LEADS])
    confirmed = Identity.objects.get().signed_in_at
    refused = sign_in(provider, **overage)
    assert (refused.status_code, "did not list your groups" in text(refused)) == (409, True)
    assert (roles(), Identity.objects.get().signed_in_at) == ({"shop": "approver"}, confirmed)


def test_overage_does_not_matter_where_roles_come_from_another_claim(provider, settings):
    settings.SSO_GROUPS_CLAIM = "roles"
    sign_in(provider, roles=[LEADS], hasgroups=True, _claim_names={"groups": "src1"})
    assert roles() == {"shop": "approver"}
    sign_in(provider, hasgroups=True, _claim_names={"groups": "src1"})
    assert roles() == {}


@pytest.mark.parametrize("name", ["o'neil@example.com", "kim_example.org#EXT#@example.com"])
def test_any_sign_in_name_of_entra_id_is_taken(provider, name):
    sign_in(provider, preferred_username=name, groups=["developers"])
    assert roles(name) == {"shop": "releaser"}


def test_an_admin_who_leaves_their_group_loses_the_ci_tokens_that_they_made(provider, settings):
    settings.SSO_GROUPS = [("owners", "shop", "admin")]
    sign_in(provider, groups=["owners"])
    sam = Actor.of(User.objects.get(), "test")
    teams.add_ci_account(sam, Team.objects.get(), "shop-ci")
    secret = tokens.create(sam, "shop-ci").secret
    sign_in(provider, groups=["owners"])
    tokens.authenticate(secret, "here")
    sign_in(provider, groups=[])
    with pytest.raises(Unauthenticated):
        tokens.authenticate(secret, "here")


def test_groups_can_be_in_a_nested_claim(provider, settings):
    settings.SSO_GROUPS_CLAIM = "realm_access.roles"
    sign_in(provider, realm_access={"roles": ["developers"]})
    assert roles() == {"shop": "releaser"}


def test_an_identity_never_takes_over_an_account_by_name_or_email(provider, client):
    local = users.add_user(CONSOLE, "sam", operator=True)
    User.objects.update(email="sam@example.com")
    for name in ("sam", "SAM"):
        page = sign_in(provider, client=client, preferred_username=name)
        assert "belongs to another account" in text(page)
        assert client.get("/").status_code == 302
    assert AuditEvent.objects.filter(action="sign_in_failed").count() == 2

    sign_in(provider, preferred_username="other", email="sam@example.com", email_verified=True)
    assert Identity.objects.get().user != local
    assert sign_in(provider, "s2", preferred_username="other").status_code == 409


def test_only_a_verified_email_address_is_kept(provider):
    sign_in(provider, email="sam@example.com", email_verified=True)
    assert User.objects.get().email == "sam@example.com"
    sign_in(provider, email="another@example.com")
    assert User.objects.get().email == ""


def test_the_owner_of_a_local_account_can_move_it_to_sso_and_an_operator_back(provider):
    local = users.add_user(CONSOLE, "local", password="long enough", team="shop")
    client = signed_in("local")
    assert client.post("/settings/sso/", {"password": "wrong"}).status_code == 400
    page = client.post("/settings/sso/", {"password": "long enough"})
    there = html.unescape(re.search(f'href="({provider.url}.*?)"', page.text)[1])
    provider.knows("s1", groups=[LEADS])
    assert "From now on" in text(client.get(provider.answer(there, sub="s1"), follow=True))
    local.refresh_from_db()
    assert (Identity.objects.get().user, local.has_usable_password()) == (local, False)
    assert roles("local") == {"shop": "approver"}

    users.change_user(CONSOLE, local.pk, password="long enough")
    assert (Identity.objects.count(), roles("local")) == (0, {"shop": "viewer"})


def test_a_deactivated_user_is_not_let_back_in(provider):
    sign_in(provider)
    users.change_user(CONSOLE, User.objects.get().pk, active=False)
    assert sign_in(provider, groups=[LEADS]).status_code == 403
    assert roles() == {}


def test_tokens_lapse_until_the_next_sign_in(provider, settings):
    sign_in(provider)
    secret = tokens.create(CONSOLE, "sam").secret
    Identity.objects.update(signed_in_at=F("signed_in_at") - settings.SSO_TOKENS_LAPSE)
    with pytest.raises(Unauthenticated, match="suspended"):
        tokens.authenticate(secret, "test")
    sign_in(provider)
    assert tokens.authenticate(secret, "test").name == "sam"


def test_a_refused_foreign_or_spoilt_answer_signs_nobody_in(provider, client, caplog):
    def back(**form):
        return provider.answer(client.get("/sso/")["Location"], **form)

    pages = [
        client.get(back(action="deny")),
        Client().get(back(sub="s1")),
        client.get(back(sub="s1").replace("code=", "code=x")),
    ]
    for page, words in zip(
        pages, ["did not sign you in", "began elsewhere", "invalid_grant"], strict=True
    ):
        assert words in text(page)
    assert not User.objects.exists()
    assert AuditEvent.objects.filter(action="sign_in_failed").count() == 3
    seen = "".join([everything_stored(), caplog.text, *(page.text for page in pages)])
    assert provider.env["ROLLOUTWEB_OIDC_CLIENT_SECRET"] not in seen


def test_a_provider_that_is_down_gets_a_message(provider, settings, monkeypatch, client):
    monkeypatch.setenv("ROLLOUTWEB_OIDC_ISSUER", f"http://127.0.0.1:{free_port()}")
    settings.SOCIALACCOUNT_PROVIDERS = access_settings.providers()
    assert "The provider is unreachable" in text(client.get("/sso/"))


@pytest.mark.parametrize(
    ("name", "value", "read"),
    [
        ("OIDC_GROUPS", "developers=shop:owner", access_settings.group_roles),
        ("OIDC_GROUPS", "a=shop:viewer,b=shop:admin", access_settings.group_roles),
        ("OIDC_ISSUER", "http://example.com", access_settings.providers),
        ("OIDC_CLIENT_ID", "", access_settings.providers),
        ("PASSWORD_LOGIN", "of", access_settings.password_login),
    ],
)
def test_a_mistaken_setting_is_named(provider, monkeypatch, name, value, read):
    monkeypatch.setenv(f"ROLLOUTWEB_{name}", value)
    with pytest.raises(ImproperlyConfigured, match=name):
        read()
