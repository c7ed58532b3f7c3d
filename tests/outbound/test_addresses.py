"""Addresses as values. Nothing here opens a connection."""

from ipaddress import ip_address, ip_network

import pytest
from django.core.exceptions import ImproperlyConfigured

from dashboard.services.common import addresses
from dashboard.services.common.errors import BadInput
from dashboard.services.notifications import destinations
from rolloutweb.outbound_settings import networks, public_url

NEVER = [
    *("169.254.0.1", "169.254.169.254", "fe80::1", "fe80::1%eth0", "::ffff:169.254.169.254"),
    *("64:ff9b::a9fe:a9fe", "2002:a9fe:a9fe::", "::a9fe:a9fe", "fd00:ec2::254", "168.63.129.16"),
    *("100.100.100.200", "0.0.0.0", "0.1.2.3", "::", "224.0.0.1", "ff02::1"),
]
PRIVATE = [
    *("127.0.0.1", "10.1.2.3", "172.16.0.1", "192.168.1.1", "100.64.0.1", "::1", "fd12::1"),
    *("fec0::1", "::ffff:10.1.2.3", "64:ff9b::a01:203", "2002:a01:203::", "240.0.0.1"),
]
PUBLIC = ["93.184.216.34", "2606:2800:220:1::1", "::ffff:93.184.216.34", "64:ff9b::5db8:d822"]


def refused():
    return [text for text in NEVER + PRIVATE + PUBLIC if addresses.refusal(ip_address(text))]


def test_only_public_addresses_are_allowed_by_default(settings):
    settings.OUTBOUND_ALLOW = []
    assert refused() == NEVER + PRIVATE


def test_allowing_everything_still_leaves_link_local_addresses_refused(settings):
    settings.OUTBOUND_ALLOW = networks("0.0.0.0/0, ::/0")
    assert refused() == NEVER


def test_allowing_one_range_allows_no_other(settings):
    settings.OUTBOUND_ALLOW = [ip_network("10.1.0.0/16")]
    assert addresses.refusal(ip_address("10.1.2.3")) is None
    assert "ROLLOUTWEB_OUTBOUND_ALLOW" in addresses.refusal(ip_address("10.2.0.1"))


@pytest.mark.parametrize(
    ("read", "text"),
    [(networks, "10.0.0.1/8"), (networks, "office"), (public_url, "example.com")],
)
def test_a_mistaken_setting_is_named(read, text):
    with pytest.raises(ImproperlyConfigured, match="ROLLOUTWEB_"):
        read(text)


@pytest.mark.parametrize(
    ("address", "service"),
    [
        ("https://hooks.slack.com/services/T1AAAAAAA/B2BBBBBBB/s3cr3t", "Slack"),
        (
            "https://prod-1.westus.logic.azure.com:443/workflows/abc/triggers/manual/paths/invoke"
            "?api-version=2016-06-01&sp=%2Ftriggers&sv=1.0&sig=s3cr3t",
            "MSTeams",
        ),
        ("discord://1234567890/s3cr3t", "Discord"),
        ("mailtos://user:s3cr3t@example.com?to=team@example.com", "E-Mail"),
    ],
)
def test_the_usual_services_are_recognised(address, service):
    assert service in destinations.check_apprise(address)


@pytest.mark.parametrize(
    ("address", "cause"),
    [
        *((f"{s}://s3cr3t", "schemes") for s in ("dbus", "syslog", "file", "windows", "mqtt")),
        ("https://example.com/s3cr3t", "schemes"),
        ("discord://1234567890/s3cr3t?template=notes.json", "options"),
        ("discord://1234567890/s3cr3t?a=1;%54emplate=notes.json", "options"),
        ("mailtos://user:s3cr3t@example.com?pgppub=key.asc", "options"),
        ("mailto://user:s3cr3t@example.com?smtp=10.0.0.1", "private"),
        ("json://169.254.0.1/s3cr3t", "link-local"),
        ("json://example.com/s3cr3t json://example.org", "one address"),
        ("tgram://s3cr3t", "cannot read"),
    ],
)
def test_an_apprise_address_that_cannot_be_guarded_is_refused_unrepeated(address, cause, caplog):
    with pytest.raises(BadInput, match=cause) as refusal:
        destinations.check_apprise(address)
    assert "s3cr3t" not in refusal.value.message + caplog.text


@pytest.mark.parametrize(
    "address",
    ["ftp://example.com/", "example.com", "http://", "http://[fe80::1]/", "http://a.example:x/"],
)
def test_a_bad_webhook_address_is_refused(address):
    with pytest.raises(BadInput):
        destinations.check_webhook(address)


def test_a_webhooks_hint_leaves_out_every_place_where_a_secret_is_kept():
    hint = destinations.check_webhook("https://a:b@s3cr3t.hooks.example.com:8443/c?d=e")
    assert hint == "https://…example.com/…"
