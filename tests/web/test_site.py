import re
from pathlib import Path

import pytest
from django.contrib.auth.models import User
from django.contrib.staticfiles import finders
from django.test import Client

import dashboard
from dashboard.models import Membership, Team
from dashboard.services.installation import setup
from tests.support.pages import a_release, signed_in, text

OPERATOR = {"name": "first", "password": "long enough", "team": "shop"}


def test_the_set_up_link_creates_the_operator_once_and_says_what_comes_next(db, client):
    path = setup.setup_path()
    page = client.post(path, OPERATOR, follow=True)

    assert "rolloutweb cluster add prod --kubeconfig ~/.kube/config --team shop" in text(page)
    membership = Membership.objects.get()
    assert (membership.role, membership.user.is_superuser) == ("admin", True)
    assert setup.setup_path() is None
    assert Client().post(path, OPERATOR | {"name": "second"}).status_code == 404
    assert User.objects.count() == 1


def test_a_guessed_set_up_link_creates_nobody(db, client):
    assert client.post(f"/setup/{'0' * 32}/", OPERATOR).status_code == 404
    assert not User.objects.exists()


@pytest.mark.parametrize(
    ("mistake", "words"),
    [({"password": "short"}, "too short"), ({"team": "two words"}, "is not a valid team name")],
)
def test_a_refused_set_up_keeps_the_link_and_what_was_typed(db, client, mistake, words):
    page = client.post(setup.setup_path(), OPERATOR | mistake)
    assert page.status_code == 400
    assert words in text(page)
    assert 'value="first"' in page.text
    assert not User.objects.exists()
    assert not Team.objects.exists()


def test_signing_in_leads_to_the_page_that_was_asked_for(db, client):
    User.objects.create_user("someone", password="long enough")
    login = client.get("/plans/")["Location"]
    wrong = client.post(login, {"username": "someone", "password": "wrong"})
    assert "do not match" in text(wrong)
    right = client.post(login, {"username": "someone", "password": "long enough"})
    assert right["Location"] == "/plans/"
    assert "rolloutweb user add someone --team" in text(client.get("/"))


def test_a_signed_out_script_is_told_so_rather_than_redirected(db, client):
    assert client.get("/", headers={"HX-Request": "true"}).status_code == 401
    assert client.get("/live/", headers={"Accept": "text/event-stream"}).status_code == 401


def test_a_form_without_its_token_changes_nothing_and_says_why(shop):
    release = a_release(shop)
    client = Client(enforce_csrf_checks=True)
    client.force_login(User.objects.get(username="releaser"))
    page = client.post(f"/releases/{release.pk}/pause/")
    assert (page.status_code, "The form has expired" in text(page)) == (403, True)
    release.refresh_from_db()
    assert not release.paused


def test_a_crash_and_an_unknown_address_get_pages_of_our_own(shop):
    release = a_release(shop)
    release.plan = {"version": 999}
    release.save()
    client = signed_in("viewer")
    client.raise_request_exception = False
    assert "Something went wrong" in text(client.get(f"/releases/{release.pk}/"))
    assert "There is no such page" in text(client.get("/nowhere/"))
    assert client.get(f"/releases/{10**30}/").status_code == 404


def test_pages_allow_no_inline_or_foreign_script_or_style(db, client):
    policy = client.get("/login/")["Content-Security-Policy"]
    assert "default-src 'none'; script-src 'self'; style-src 'self'" in policy
    pages = list(Path(dashboard.__file__).parent.glob("templates/**/*.html"))
    assert pages
    for page in pages:
        source = page.read_text()
        assert not re.search(r"<style|\sstyle=|\son\w+=|<script(?![^>]*src=)", source), page
        assert not re.search(r"""(src|href|action)=["']?(\w+:)?//""", source), page
        assert all(finders.find(name) for name in re.findall(r"static '(.+?)'", source)), page
