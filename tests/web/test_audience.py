import re
from datetime import timedelta

import pytest
from django.contrib.auth.models import User
from django.contrib.sessions.models import Session
from django.db import connection
from django.http import HttpResponse
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from dashboard.models import Environment, Membership, Release, Team
from dashboard.services.releases import decisions
from dashboard.web import home_page
from dashboard.web.audience import Viewer, homes_for, pages_for
from tests.support.pages import a_release, buttons, signed_in, value


def viewer(name):
    return Viewer(signed_in(name).session.session_key, User.objects.get(username=name))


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
        texts = pages_for(release.pk, viewers)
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
    with CaptureQueriesContext(connection) as alone:
        pages_for(release.pk, viewers[:1])
    with django_assert_num_queries(len(alone)):
        assert len(pages_for(release.pk, viewers)) == 4


def homes(shop, viewers, query=""):
    return homes_for(frozenset([shop.team_id]), query, viewers)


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
    with CaptureQueriesContext(connection) as alone:
        homes(shop, viewers[:1])
    with django_assert_num_queries(len(alone)):
        assert len(homes(shop, viewers)) == 4


@pytest.mark.parametrize("change", ["joins a team", "approves", "signs out"])
def test_what_one_reader_does_during_a_render_does_not_touch_the_others(shop, monkeypatch, change):
    Membership.objects.filter(team=shop.team).update(role="approver")
    release = a_release(shop, plan={"batches": [{"replicas": "100%", "approvals": 2}]})
    other, render, first = Team.objects.exclude(pk=shop.team_id).get(), home_page.update_for, []

    def change_and_render(actor, query):
        if not first:
            first.append(actor.user)
            if change == "joins a team":
                Membership.objects.create(team=other, user=actor.user, role="viewer")
            elif change == "approves":
                decisions.approve(actor, release.pk, 1)
            else:
                Session.objects.filter(pk=viewers[actor.name].session).delete()
        return render(actor, query) + f"<!-- for {actor.name} -->"

    viewers = {name: viewer(name) for name in ("viewer", "releaser", "admin")}
    monkeypatch.setattr(home_page, "update_for", change_and_render)
    pages = {each.user: page for each, page in homes(shop, viewers.values()).items()}

    assert (pages.pop(first[0], None) is not None) == (change == "approves")
    assert len(pages) == 2
    assert all('id="waiting"' in page and f"for {first[0]} " not in page for page in pages.values())


def test_advice_for_people_without_a_team_names_each_of_them(shop):
    Membership.objects.all().delete()
    pages = homes_for(frozenset(), "", [viewer("viewer"), viewer("releaser")])
    assert [re.search(r"user add (\w+)", page)[1] for page in pages.values()] == [
        "viewer",
        "releaser",
    ]


@pytest.mark.parametrize(
    "revoke",
    [
        lambda gone: Session.objects.filter(pk=gone.session).delete(),
        lambda gone: Session.objects.filter(pk=gone.session).update(expire_date=timezone.now()),
        lambda gone: User.objects.filter(pk=gone.user.pk).update(password="another"),
        lambda gone: User.objects.filter(pk=gone.user.pk).update(is_active=False),
        lambda gone: Membership.objects.filter(user=gone.user).delete(),
    ],
    ids=["signed out", "expired", "new password", "deactivated", "removed"],
)
def test_whoever_loses_access_gets_no_further_page(shop, revoke):
    release, leaving, staying = a_release(shop), viewer("approver"), viewer("viewer")
    assert set(pages_for(release.pk, [leaving, staying])) == {leaving, staying}
    assert set(homes(shop, [leaving, staying])) == {leaving, staying}
    revoke(leaving)
    assert set(homes(shop, [leaving, staying])) == {staying}
    assert set(pages_for(release.pk, [leaving, staying])) == {staying}
