"""The guard on real sockets, all of them to this file's own servers on loopback."""

import pytest

from dashboard.outbound import chat, http
from dashboard.outbound.guard import Refused, Unreachable
from tests.support.receivers import Mailbox, Receiver
from tests.support.senders import MESSAGE, each_sender


@each_sender
def test_a_name_is_judged_by_what_it_resolves_to(send, receiver, settings):
    by_name = receiver.address.replace("127.0.0.1", "localhost")
    send(by_name)
    settings.OUTBOUND_ALLOW = []
    with pytest.raises(Refused, match="private or loopback"):
        send(by_name)
    assert (receiver.connections, len(receiver.received)) == (1, 1)


@each_sender
def test_a_redirect_leads_nowhere_that_is_not_allowed(send, receiver):
    with Receiver("127.0.0.2") as other:
        receiver.redirect = other.url
        with pytest.raises(Unreachable, match=r"not followed|127\.0\.0\.2 is a private"):
            send(receiver.address)
    assert (receiver.connections, other.connections) == (1, 0)


@each_sender
def test_a_proxy_in_the_environment_is_not_used(send, receiver, monkeypatch):
    with Receiver() as proxy:
        monkeypatch.setenv("http_proxy", proxy.url)
        send(receiver.address)
    assert (receiver.connections, proxy.connections) == (1, 0)


def test_email_passes_the_same_guard(settings):
    with Mailbox() as mailbox:
        port = mailbox.server_address[1]
        address = f"mailto://127.0.0.1:{port}?from=a@example.com&to=b@example.com&mode=insecure"
        chat.send(address, MESSAGE)
        settings.OUTBOUND_ALLOW = []
        with pytest.raises(Refused):
            chat.send(address, MESSAGE)
    assert mailbox.connections == 1
    assert mailbox.received[0]["Subject"] == "Test message for team shop"


def test_a_receiver_that_never_finishes_is_cut_off(receiver):
    receiver.drips = True
    with pytest.raises(Unreachable, match="too long"):
        http.request("POST", receiver.url, seconds=0.3)


def test_credentials_in_a_url_are_sent_as_basic_authentication(receiver):
    assert http.request("POST", f"http://me:p%40ss@{receiver.address}/").status == 200
    assert receiver.received[0].headers["Authorization"] == "Basic bWU6cEBzcw=="
