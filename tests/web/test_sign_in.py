import pytest
from django.contrib.auth.models import User
from django.db.models import F
from django.test import Client

from dashboard.models import Attempt, AuditEvent
from dashboard.services.accounts import sign_in_limits, users
from dashboard.services.common.access import CONSOLE
from tests.support.pages import text, value

RIGHT = "the right password"


@pytest.fixture(autouse=True)
def people(db):
    for name in ("one", "two"):
        users.add_user(CONSOLE, name, password=RIGHT)


def attempt(name, password="wrong", address="192.0.2.1", client=None, **extra):
    """The addresses are only values in a request that never leaves this process."""
    form = {"username": name, "password": password}
    return (client or Client()).post("/login/", form, REMOTE_ADDR=address, **extra)


def history():
    rows = AuditEvent.objects.filter(action__startswith="sign_").order_by("id")
    return list(rows.values_list("actor", "source", "summary"))


def test_signing_in_failing_and_signing_out_are_recorded_with_the_address(client):
    attempt("one")
    attempt("my-password-in-the-wrong-field")
    attempt("one", RIGHT, client=client)
    client.post("/logout/")
    assert history() == [
        ("not signed in", "browser from 192.0.2.1", "A sign-in as one failed"),
        ("not signed in", "browser from 192.0.2.1", "A sign-in as an unknown user failed"),
        ("one", "browser from 192.0.2.1", "Signed in with a password"),
        ("one", "browser from 127.0.0.1", "Signed out"),
    ]


@pytest.mark.parametrize(("name", "typed"), [("one", "ONE"), ("Émile", "éMILE")])
def test_a_name_signs_in_and_is_paused_whatever_its_case(client, name, typed):
    users.add_user(CONSOLE, name, password=RIGHT)
    assert attempt(typed, RIGHT, client=client).status_code == 302
    assert history()[0][0] == name
    for spelling in [name, typed, name.lower(), name.upper(), typed]:
        attempt(spelling)
    assert history()[1][2] == history()[2][2] == f"A sign-in as {name} failed"
    assert attempt(name, RIGHT).status_code == 429
    assert attempt(typed, RIGHT, client=client).status_code == 302  # the browser is known


def test_signing_out_takes_a_valid_form_only_while_signed_in():
    client = Client(enforce_csrf_checks=True)
    assert client.post("/logout/")["Location"] == "/login/"
    client.force_login(User.objects.get(username="one"))
    assert client.post("/logout/").status_code == 403
    assert client.get("/settings/").status_code == 200


def test_signing_in_never_leads_to_the_address_that_signs_out(client):
    form = {"username": "one", "password": RIGHT, "next": "/logout/"}
    assert client.post("/login/", form)["Location"] == "/"


@pytest.mark.parametrize(
    ("referer", "back"),
    [
        ("http://testserver/settings/?a=b", "/settings/?a=b"),
        ("http://other/", "/settings/password/"),
    ],
)
def test_a_form_sent_while_signed_out_says_so_and_leads_back_to_its_page(client, referer, back):
    page = client.post("/settings/password/", headers={"Referer": referer}, follow=True)
    assert ("was not done" in text(page), value(page, "next")) == (True, back)


def test_real_missing_passwordless_and_deactivated_accounts_fail_alike():
    users.add_user(CONSOLE, "tokens-only")
    users.change_user(CONSOLE, users.add_user(CONSOLE, "two").pk, active=False)
    answers = {
        tuple((page.status_code, text(page)) for page in [attempt(name, typed) for _ in range(6)])
        for name, typed in [("one", "no"), ("nobody", "no"), ("tokens-only", "no"), ("two", RIGHT)]
    }
    [only] = answers
    assert [status for status, _ in only] == [400] * 5 + [429]


def test_guessing_pauses_that_address_for_that_account_only_and_for_a_while():
    for _ in range(5):
        attempt("one")
    assert "Try again in 15 minutes" in text(attempt("one", RIGHT))
    assert [summary for *_, summary in history()][4:] == [
        "A sign-in as one failed. Further attempts are paused"
    ]
    assert attempt("two", RIGHT).status_code == 302
    assert attempt("one", RIGHT, "192.0.2.2").status_code == 302
    Attempt.objects.update(at=F("at") - sign_in_limits.WINDOW)
    assert attempt("one", RIGHT).status_code == 302


def test_failures_from_many_addresses_pause_an_account_but_not_its_own_browser():
    own, anothers = Client(), Client()
    attempt("one", RIGHT, client=own)
    attempt("two", RIGHT, client=anothers)
    for host in range(20):
        attempt("one", address=f"192.0.2.{host}")
    assert attempt("one", RIGHT, "192.0.2.99").status_code == 429
    assert attempt("one", RIGHT, client=anothers).status_code == 429
    assert attempt("one", RIGHT, client=own).status_code == 302


def test_trying_many_names_pauses_that_network_but_no_known_browser_in_it(client):
    attempt("one", RIGHT, "2001:db8::1", client)
    for number in range(50):
        attempt(f"name{number}", address=f"2001:db8::{number}")
    assert attempt("two", RIGHT, "2001:db8::ffff").status_code == 429
    assert attempt("two", RIGHT, "2001:db8:1::1").status_code == 302
    assert attempt("one", RIGHT, "2001:db8::1", client).status_code == 302


def test_signing_in_often_is_not_failing():
    assert {attempt("one", RIGHT).status_code for _ in range(7)} == {302}


@pytest.mark.parametrize(
    "wanted", ["//example.com/", "https://example.com/", "/\\example.com", "x"]
)
def test_a_sign_in_never_leads_off_the_site(client, wanted):
    form = {"username": "one", "password": RIGHT, "next": wanted}
    assert client.post("/login/", form)["Location"] == "/"


def test_with_passwords_off_the_right_one_is_refused(settings, client):
    settings.PASSWORD_LOGIN = False
    assert 'type="password"' not in client.get("/login/").text
    assert attempt("one", RIGHT, client=client).status_code == 403
    assert client.get("/").status_code == 302


def test_changing_a_password_needs_the_old_one_and_signs_other_browsers_out():
    here, there = Client(), Client()
    for client in (here, there):
        attempt("one", RIGHT, client=client)
    form = {"current": RIGHT, "new": "a newer password", "again": "a newer password"}
    for mistake, words in [
        ({"current": "wrong"}, "not your current password"),
        ({"again": "a typing mistake"}, "two new passwords differ"),
        ({"new": "short", "again": "short"}, "too short"),
    ]:
        assert words in text(here.post("/settings/password/", form | mistake))

    here.post("/settings/password/", form)
    assert [client.get("/").status_code for client in (here, there)] == [200, 302]
    assert [attempt("one", typed).status_code for typed in (RIGHT, form["new"])] == [400, 302]


@pytest.mark.parametrize(
    ("proxies", "forwarded", "believed"),
    [
        (0, "198.51.100.1", "192.0.2.1"),
        (1, "198.51.100.1, 198.51.100.2", "198.51.100.2"),
        (2, "198.51.100.1, 198.51.100.2:4711, 198.51.100.3", "198.51.100.2"),
        (1, "[2001:db8::7]:4711", "2001:db8::7"),
        (2, "198.51.100.1", "192.0.2.1"),
        (1, "words", "192.0.2.1"),
    ],
)
def test_only_what_the_trusted_proxies_added_is_believed(settings, proxies, forwarded, believed):
    settings.PROXIES = proxies
    attempt("one", HTTP_X_FORWARDED_FOR=forwarded)
    assert history()[0][1] == f"browser from {believed}"
