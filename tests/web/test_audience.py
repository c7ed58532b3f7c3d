import re
from datetime import timedelta

import pytest
from django.contrib.auth.models import User
from django.contrib.sessions.backends.base import SessionBase
from django.contrib.sessions.models import Session
from django.db import connection
from django.http import HttpRequest, HttpResponse
from django.test.signals import template_rendered
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from dashboard.models import Environment, Membership, Release, Team
from dashboard.services.common.access import Actor
from dashboard.services.releases import decisions
from dashboard.web.live.audience import render_for
from dashboard.web.live.pages import HomePage, ReleasePage
from tests.support.pages import a_release, buttons, signed_in, value


class Reader(str):
    """The key of a session, which knows its user."""

    user: User


def viewer(name):
    reader = Reader(signed_in(name).session.session_key)
    reader.user = User.objects.get(username=name)
    return reader


def by_session(readers):
    return {reader: reader.user for reader in readers}


def pages_for(release, readers):
    return render_for(ReleasePage(release.team_id, release.pk), by_session(readers))


def homes(shop, readers, query=""):
    return render_for(HomePage(frozenset([shop.team_id]), query), by_session(readers))


def test_each_viewer_gets_their_own_buttons(shop):
    Environment.objects.update(policy={"no_self_approval": True})
    plan = {"batches": [{"replicas": "100%", "approvals": 2}]}
    mine = a_release(shop, "mine", plan, authors=["admin"], author_known=True)
    agreed = a_release(shop, "agreed", plan)
    path, admin = f"/releases/{agreed.pk}/", signed_in("admin")
    admin.post(f"{path}approve/", {"batch": 1, "expect": value(admin.get(path), "expect")})
    Membership.objects.filter(role="approver").update(role="admin")
    viewers = [viewer(name) for name in ("approver", "admin", "viewer", "outsider")]

    for release in (mine, agreed):
        texts = pages_for(release, viewers)
        pages = {each.user.username: HttpResponse(text) for each, text in texts.items()}
        assert set(pages) == {"approver", "admin", "viewer"}
        able = [n for n, page in pages.items() if buttons(page)["Approve batch 1: 10 new pods"]]
        assert able == ["approver"]
        assert not any("csrfmiddlewaretoken" in page.text for page in pages.values())


def test_people_of_one_role_cost_one_render(shop, django_assert_num_queries):
    release = a_release(shop)
    Membership.objects.update(role="viewer")
    viewers = [viewer(name) for name in ("approver", "admin", "viewer", "releaser")]
    Release.objects.update(warned_at=timezone.now() + timedelta(hours=1))  # or it wakes a worker
    pages_for(release, viewers)  # Django checks each new session once
    with CaptureQueriesContext(connection) as alone:
        pages_for(release, viewers[:1])
    with django_assert_num_queries(len(alone)):
        assert len(pages_for(release, viewers)) == 4


@pytest.mark.parametrize("query", ["", "show=waiting&q=e"])
def test_a_shared_list_is_the_one_that_each_viewer_would_fetch(shop, query):
    Environment.objects.update(policy={"no_self_approval": True})
    plan = {"batches": [{"replicas": "100%", "approvals": 2}]}
    a_release(shop, "mine", plan, authors=["releaser"], author_known=True)
    path, admin = f"/releases/{a_release(shop, 'agreed', plan).pk}/", signed_in("admin")
    admin.post(f"{path}approve/", {"batch": 1, "expect": value(admin.get(path), "expect")})
    Membership.objects.exclude(role="viewer").update(role="admin")
    names = ("approver", "admin", "releaser", "viewer")

    pages = homes(shop, [viewer(name) for name in (*names, "outsider")], query)

    def lines(page):
        return re.findall(
            r'<section id="\w+"|href="/releases/\d+/"|data-(?:url|stream)="\S+"', page
        )

    sent = {each.user.username: lines(page) for each, page in pages.items()}
    assert sent == {name: lines(signed_in(name).get(f"/?{query}").text) for name in names}
    assert len({tuple(each) for each in sent.values()}) == 4


def test_people_of_one_role_cost_one_list(shop, django_assert_num_queries):
    Environment.objects.update(policy={"no_self_approval": True})
    a_release(shop, authors=["admin"])  # which makes no difference to one who cannot approve
    Membership.objects.update(role="releaser")
    viewers = [viewer(name) for name in ("approver", "admin", "viewer", "releaser")]
    homes(shop, viewers)  # Django checks each new session once
    with CaptureQueriesContext(connection) as alone:
        homes(shop, viewers[:1])
    with django_assert_num_queries(len(alone)):
        assert len(homes(shop, viewers)) == 4


@pytest.mark.parametrize("change", ["joins a team", "approves", "signs out"])
def test_what_one_reader_does_during_a_render_does_not_touch_the_others(shop, monkeypatch, change):
    Membership.objects.filter(team=shop.team).update(role="approver")
    release = a_release(shop, plan={"batches": [{"replicas": "100%", "approvals": 2}]})
    other = Team.objects.exclude(pk=shop.team_id).get()
    first, *others = (viewer(name) for name in ("viewer", "releaser", "admin"))
    changes = {
        "joins a team": lambda: Membership.objects.create(
            team=other, user=first.user, role="viewer"
        ),
        "approves": lambda: decisions.approve(Actor.of(first.user, "test"), release.pk, 1),
        "signs out": lambda: Session.objects.filter(pk=first).delete(),
    }
    during_the_first_render(monkeypatch, HomePage, changes[change])

    pages = homes(shop, [first, *others])

    assert (first in pages) == (change == "approves")
    assert 'id="waiting"' not in pages.pop(first, "")
    assert len(pages) == 2
    assert all('id="waiting"' in page for page in pages.values())


def during_the_first_render(monkeypatch, page, change):
    render, changes = page.render, [change]

    def change_and_render(*arguments):
        if changes:
            changes.pop()()
        return render(*arguments)

    monkeypatch.setattr(page, "render", change_and_render)


def test_a_reader_whose_role_changes_during_a_render_gets_the_page_of_the_new_role(
    shop, monkeypatch
):
    release, reader = a_release(shop), viewer("approver")
    membership = Membership.objects.filter(user=reader.user)
    during_the_first_render(monkeypatch, ReleasePage, lambda: membership.update(role="viewer"))

    page = HttpResponse(pages_for(release, [reader])[reader])

    assert not any(enabled for label, enabled in buttons(page).items() if "Approve" in label)


def test_no_template_of_a_shared_page_can_see_the_person(shop):
    release, reader = a_release(shop), viewer("approver")
    User.objects.filter(pk=reader.user.pk).update(username="only-the-reader")
    given = {}

    def note(template, context, **_):
        given.update({(template.name, name): each for name, each in context.flatten().items()})

    template_rendered.connect(note)
    try:
        pages_for(release, [reader])
        homes(shop, [reader])
    finally:
        template_rendered.disconnect(note)

    assert {"releases/show.html", "releases/home.html"} <= {template for template, _ in given}
    personal = [
        where
        for where, each in given.items()
        if isinstance(each, (HttpRequest, User, Actor, SessionBase))
        or "only-the-reader" in repr(each)
        or reader in repr(each)
    ]
    assert personal == []


def test_advice_for_people_without_a_team_names_each_of_them(shop):
    Membership.objects.all().delete()
    readers = [viewer("viewer"), viewer("releaser")]
    pages = render_for(HomePage(frozenset(), ""), by_session(readers))
    assert [re.search(r"user add (\w+)", pages[each])[1] for each in readers] == [
        "viewer",
        "releaser",
    ]


@pytest.mark.parametrize(
    "revoke",
    [
        lambda gone: Session.objects.filter(pk=gone).delete(),
        lambda gone: Session.objects.filter(pk=gone).update(expire_date=timezone.now()),
        lambda gone: User.objects.filter(pk=gone.user.pk).update(password="another"),
        lambda gone: User.objects.filter(pk=gone.user.pk).update(is_active=False),
        lambda gone: Membership.objects.filter(user=gone.user).delete(),
    ],
    ids=["signed out", "expired", "new password", "deactivated", "removed"],
)
def test_whoever_loses_access_gets_no_further_page(shop, revoke):
    release, leaving, staying = a_release(shop), viewer("approver"), viewer("viewer")
    assert set(pages_for(release, [leaving, staying])) == {leaving, staying}
    assert set(homes(shop, [leaving, staying])) == {leaving, staying}
    revoke(leaving)
    assert set(homes(shop, [leaving, staying])) == {staying}
    assert set(pages_for(release, [leaving, staying])) == {staying}
