"""An old settings page cannot undo a newer change."""

import re
from types import SimpleNamespace

import pytest
from django.contrib.auth.models import User
from django.db import transaction

from dashboard.models import AuditEvent, Team
from dashboard.services.accounts import members, tokens, users
from dashboard.services.clusters import connections, environments
from dashboard.services.common.access import CONSOLE, Actor
from dashboard.services.notifications import channels
from tests.support.managed import inline, populate
from tests.support.pages import signed_in, text


def expect_in(page, action, marker=""):
    """That of the form which is sent to this address, or with none to the page's own."""
    for attributes, inside in re.findall(r"<form([^>]*)>(.*?)</form>", page.text, re.DOTALL):
        sent_to = re.search(r'action="([^"]*)"', attributes)
        if (sent_to[1] if sent_to else "") == action and marker in inside:
            return re.search(r'name="expect" value="(\w+)"', inside)[1]
    raise AssertionError(f"No form for {action}")


@pytest.fixture
def world(cast, sandbox):
    ids = populate(sandbox)
    admin = users.add_user(CONSOLE, "admin", operator=True)
    shop, actor = Team.objects.get(name="shop"), Actor.of(admin, "test")
    members.set_role(CONSOLE, shop, "colleague", "admin")
    channel = channels.add(actor, shop, "ops", "webhook", "https://example.com/hook").channel
    empty = users.ensure_team(CONSOLE, "empty")
    return SimpleNamespace(**vars(ids), shop=shop, actor=actor, channel=channel.pk, empty=empty)


def test_each_form_is_refused_once_what_it_showed_has_changed_and_can_be_sent_again(world, sandbox):
    w, config = world, inline(sandbox)
    team, empty = f"/settings/teams/{w.team}/", f"/settings/teams/{w.empty.pk}/"
    user, cluster = f"/settings/users/{w.user}/", f"/settings/clusters/{w.cluster}/"
    place, channel = f"/settings/environments/{w.environment}/", f"/notifications/{w.channel}/"
    colleague = Actor.of(User.objects.get(pk=w.user), "test")
    changes = {
        "now approver": lambda: members.set_role(CONSOLE, w.shop, "colleague", "approver"),
        "CI tokens late": lambda: tokens.create(colleague, "shop-ci", "late"),
        "members are now viewer": lambda: members.set_role(CONSOLE, w.empty, "viewer", "viewer"),
        "active and an operator": lambda: users.change_user(CONSOLE, w.user, operator=True),
        "password": lambda: users.change_user(CONSOLE, w.user, password="a newer password"),
        "cart, till": lambda: environments.set_namespaces(CONSOLE, w.environment, ["till", "cart"]),
        "credentials": lambda: connections.renew(CONSOLE, w.cluster, config),
        "now halted": lambda: channels.change(w.actor, w.channel, ["halted"]),
    }
    role, subscription = (
        {"user": "colleague", "role": "viewer"},
        {"events": "finished", "remind_minutes": 7},
    )
    client = signed_in("admin")
    for page, action, marker, form, news in [
        (team, "members/", 'value="colleague"', role, "now approver"),
        (team, f"members/{w.user}/remove/", "", {}, "now approver"),
        (team, f"members/{w.user}/remove/", "", {}, "CI tokens late"),
        (empty, "delete/", "", {}, "members are now viewer"),
        (user, "change/", 'name="active"', {"active": "false"}, "active and an operator"),
        (user, "change/", 'name="operator"', {"operator": "true"}, "CI tokens late"),
        (user, "change/", 'name="password"', {"password": "an older password"}, "password"),
        (place, "change/", "", {"namespaces": "till, books"}, "cart, till"),
        (place, "remove/", "", {}, "cart, till"),
        (cluster, "remove/", "", {}, "cart, till"),
        (cluster, "renew/", "", {"kubeconfig": config}, "credentials"),
        (channel, "", "", subscription, "now halted"),
        (channel, "delete/", "", {}, "now halted"),
    ]:
        # A channel's forms name no address of their own.
        own = {"": "", "delete/": f"{channel}test/"}[action] if page == channel else page + action
        with transaction.atomic():
            old = expect_in(client.get(page), own, marker)
            changes[news]()
            done = AuditEvent.objects.exclude(action="refused")
            count = done.count()
            refused = client.post(page + action, form | {"expect": old}, follow=True)
            assert re.search(f"{news}.*try again", text(refused)), (action, text(refused))
            assert done.count() == count, action
            for name in {"namespaces", "password", "remind_minutes"} & set(form):
                assert f'value="{form[name]}"' in refused.text
            again = client.post(page + action, form | {"expect": expect_in(refused, own, marker)})
            assert (again.status_code, done.count() > count) == (302, True), action
            transaction.set_rollback(True)


def test_an_old_page_does_not_bring_back_a_removed_member(world):
    client, team = signed_in("admin"), f"/settings/teams/{world.team}/"
    old = expect_in(client.get(team), f"{team}members/", 'value="colleague"')
    members.remove(CONSOLE, world.shop, world.user)
    page = client.post(f"{team}members/", {"user": "colleague", "role": "admin", "expect": old})
    assert "They are no longer in the team" in text(page)
    assert not world.shop.memberships.filter(user=world.user).exists()
