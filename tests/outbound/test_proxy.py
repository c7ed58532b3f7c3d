"""The egress proxy, played by a server on loopback. Names resolve from a table, never by DNS."""

import json
import os
import socket
import ssl
import subprocess
import sys
from base64 import b64encode
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from threading import Thread

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from django.core.exceptions import ImproperlyConfigured

from dashboard.outbound import chat, http, prometheus, webhook
from dashboard.outbound.guard import Refused, Unreachable
from rolloutweb.outbound_settings import proxy_url
from tests.support.receivers import Receiver
from tests.support.senders import MESSAGE, each_sender

LOGIN = f"Basic {b64encode(b'me:p@ss').decode()}"
PUBLIC = "public.example.test"
LOOPBACK = {"metrics.example.test": "127.0.0.1", "forbidden.example.test": "127.0.0.2"}


@pytest.fixture
def proxy(settings, monkeypatch):
    """It answers in the receiver's place. Its own address is not an allowed one."""
    resolve = socket.getaddrinfo

    def from_table(host, port, *args, **options):
        if host == PUBLIC and port is None:  # an attempt to connect names a port, and fails
            return [(socket.AF_INET, socket.SOCK_STREAM, 6, "", ("93.184.215.14", 0))]
        if not (host := LOOPBACK.get(host, host)).startswith("127.0.0."):
            raise socket.gaierror(socket.EAI_NONAME, "not in the table")
        return resolve(host, port, *args, **options)

    monkeypatch.setattr(socket, "getaddrinfo", from_table)
    with Receiver("127.0.0.3") as server:
        settings.OUTBOUND_PROXY = proxy_url(f"http://me:p%40ss@{server.address}/")
        yield server


@each_sender
@pytest.mark.parametrize("host", [PUBLIC, "unknown.example.test"])
def test_a_public_or_unknown_name_goes_through_the_proxy(send, proxy, host):
    send(f"ann:s3cr3t@{host}")
    [request] = proxy.received
    assert (request.path, request.headers["Proxy-Authorization"]) == (f"http://{host}/", LOGIN)
    assert request.headers["Authorization"] == f"Basic {b64encode(b'ann:s3cr3t').decode()}"


def test_an_allowed_private_address_is_reached_without_the_proxy(proxy, receiver):
    answer = {"status": "success", "data": {"resultType": "scalar", "result": [0, "1"]}}
    receiver.body = proxy.body = json.dumps(answer).encode()
    inside = receiver.url.replace("127.0.0.1", "metrics.example.test")
    assert prometheus.query(inside, {}, "1", 5)[0].value == 1
    assert (receiver.connections, proxy.connections) == (1, 0)
    assert "Proxy-Authorization" not in receiver.received[0].headers
    assert prometheus.query(f"http://{PUBLIC}", {}, "1", 5)[0].value == 1
    assert (receiver.connections, proxy.connections) == (1, 1)


@each_sender
def test_the_proxy_is_no_way_around_the_guard(send, proxy):
    with Receiver("127.0.0.2") as other:
        by_name = other.address.replace("127.0.0.2", "forbidden.example.test")
        for address in (other.address, by_name, proxy.address):
            with pytest.raises(Refused, match="private or loopback"):
                send(address)
        for name in ("intranet", "thing.example.internal", "thing.shop.svc", "example.0x1"):
            with pytest.raises(Unreachable):
                send(name)
        assert proxy.connections == 0
        proxy.redirect = other.url
        with pytest.raises(Unreachable, match=r"not followed|127\.0\.0\.2 is a private"):
            send(PUBLIC)
    assert (proxy.connections, other.connections) == (1, 0)


def test_a_failure_says_that_it_may_be_the_proxys_without_its_password(proxy):
    failures = {
        403: "The proxy or the receiver answered 403",
        407: "The proxy needs a valid user name",
    }
    for proxy.status, words in failures.items():
        with pytest.raises(Unreachable, match=words):
            webhook.send(f"http://{PUBLIC}", "", "1", MESSAGE)
    with pytest.raises(Unreachable, match=r"^The proxy cannot be reached, or refused the \w+$"):
        http.request("POST", f"https://{PUBLIC}")  # this one makes no tunnels
    proxy.status, proxy.drips = 200, True
    with pytest.raises(Unreachable, match="too long"):
        http.request("POST", f"http://{PUBLIC}", seconds=0.3)


def certificate(path):
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name, day = x509.Name.from_rfc4514_string(f"CN={PUBLIC}"), timedelta(days=1)
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
    names = x509.SubjectAlternativeName([x509.DNSName(PUBLIC)])
    signed = builder.add_extension(names, critical=False).sign(key, hashes.SHA256())
    pem, plain = serialization.Encoding.PEM, serialization.NoEncryption()
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, plain)
    path.write_bytes(signed.public_bytes(pem) + private)
    return str(path)


@pytest.mark.parametrize("scheme", ["https", "jsons"])
def test_tls_is_tunnelled_and_verified(proxy, receiver, settings, monkeypatch, tmp_path, scheme):
    tls, asked = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), []
    tls.load_cert_chain(trusted := certificate(tmp_path / "receiver.pem"))

    def tunnel():
        for _ in range(2):
            connection, peer = listener.accept()
            with connection, connection.makefile("rb") as lines:
                asked.append(b"".join(iter(lines.readline, b"\r\n")).decode())
                connection.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
                with suppress(OSError), tls.wrap_socket(connection, server_side=True) as inner:
                    receiver.finish_request(inner, peer)

    def send():
        if scheme == "jsons":
            return chat.send(f"jsons://{PUBLIC}/in", MESSAGE)
        return webhook.send(f"https://{PUBLIC}/in", "", "1", MESSAGE)

    with socket.create_server(("127.0.0.3", 0)) as listener:
        settings.OUTBOUND_PROXY = f"http://me:p%40ss@127.0.0.3:{listener.getsockname()[1]}"
        Thread(target=tunnel, daemon=True).start()
        with pytest.raises(Unreachable):
            send()
        monkeypatch.setenv("SSL_CERT_FILE", trusted)
        monkeypatch.setenv("REQUESTS_CA_BUNDLE", trusted)
        send()
    assert asked[1].startswith(f"CONNECT {PUBLIC}:443 ")
    assert LOGIN in asked[1]
    [request] = receiver.received
    assert (request.path, request.headers["Proxy-Authorization"]) == ("/in", None)


@pytest.mark.parametrize("text", ["proxy:3128", "socks5://proxy", "http://u:s3cr3t/@proxy"])
def test_a_mistake_in_the_setting_is_refused_without_repeating_it(text):
    with pytest.raises(ImproperlyConfigured, match="must be like") as refusal:
        proxy_url(text)
    assert "s3cr3t" not in str(refusal.value)


def test_the_variable_becomes_the_setting(tmp_path):
    code = "from rolloutweb import settings; print(settings.OUTBOUND_PROXY)"
    given = {
        "ROLLOUTWEB_OUTBOUND_PROXY": "http://proxy.test:3128",
        "ROLLOUTWEB_DATA_DIR": str(tmp_path),
    }
    printed = subprocess.check_output(
        [sys.executable, "-c", code], env=os.environ | given, text=True
    )
    assert printed.strip() == "http://proxy.test:3128"
