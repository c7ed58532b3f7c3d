"""Each of our Redis clients, against a real Redis that speaks only TLS."""

import subprocess
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest
import redis
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from django.core.exceptions import ImproperlyConfigured

from rolloutweb import programs
from rolloutweb.redis_settings import verified_url
from rolloutweb.sandbox.identity import free_port
from tests.support.server import Installation
from tests.support.waiting import wait_for

# Prints the clients that connect. The worker's app is the one that `run worker` starts.
CLIENTS = """
import asyncio
from dashboard.services.common import bus
from dashboard.web.live.hub import Hub, Listener
from rolloutweb.celery import app

def worker():
    with app.connection_for_read() as connection:
        return connection.ensure_connection(max_retries=0).default_channel.client.ping()

async def hub():
    listener = Listener(frozenset(), None)
    hub = Hub()
    hub._listeners.add(listener)
    tasks = [asyncio.create_task(each) for each in (hub._subscribe(), listener.changed.wait())]
    await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    return listener.changed.is_set() or tasks[0].result()

clients = {
    "bus": bus.answers,
    "producer": lambda: bus.send_beat("worker"),
    "worker": worker,
    "hub": lambda: asyncio.run(hub()),
}
for name, connects in clients.items():
    try:
        if connects():
            print(name)
    except Exception as error:
        assert "CERTIFICATE_VERIFY_FAILED" in str(error), error
"""


@pytest.fixture(scope="module")
def tls_redis(tmp_path_factory):
    """Its certificate is its own CA, and names `localhost` only."""
    directory, port = tmp_path_factory.mktemp("redis"), free_port()
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name = x509.Name.from_rfc4514_string("CN=Test Redis")
    lifetime = now - timedelta(hours=1), now + timedelta(days=1)
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, *lifetime)
        .add_extension(x509.SubjectAlternativeName([x509.DNSName("localhost")]), critical=False)
        .sign(key, hashes.SHA256())
    )
    pem, authority = serialization.Encoding.PEM, directory / "the ca.pem"
    authority.write_bytes(certificate.public_bytes(pem))
    (directory / "key").write_bytes(
        key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    )
    options = ["--port", "0", "--tls-port", str(port), "--bind", "127.0.0.1", "--save", ""]
    options += ["--tls-cert-file", authority, "--tls-key-file", "key", "--tls-auth-clients", "no"]
    command = [programs.redis_server(), *options]
    with subprocess.Popen(command, cwd=directory, env={}, stdout=subprocess.DEVNULL) as process:

        def answers():
            assert process.poll() is None, "This redis-server did not start with TLS"
            try:
                with redis.Redis("localhost", port, ssl=True, ssl_ca_certs=authority) as client:
                    return client.ping()
            except redis.ConnectionError:
                return False

        try:
            wait_for(answers)
            yield SimpleNamespace(port=port, authority=authority)
        finally:
            process.terminate()


@pytest.mark.parametrize(
    ("host", "with_ca", "connected"),
    [
        ("localhost", True, ["bus", "producer", "worker", "hub"]),
        ("localhost", False, []),
        ("127.0.0.1", True, []),
    ],
)
def test_clients_connect_only_to_a_trusted_certificate_for_the_host(
    tls_redis, tmp_path, host, with_ca, connected
):
    url = f"rediss://{host}:{tls_redis.port}/0"
    url += f"?ssl_ca_certs={tls_redis.authority}" if with_ca else ""
    assert Installation(tmp_path, REDIS_URL=url).migrated().python(CLIENTS).split() == connected


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("rediss://:hunter2@localhost?ssl_cert_reqs=none", "cannot set ssl_cert_reqs"),
        ("rediss://localhost?ssl_cert_reqs=CERT_OPTIONAL", "cannot set ssl_cert_reqs"),
        ("rediss://localhost?ssl_check_hostname=false", "cannot set ssl_check_hostname"),
        ("rediss://localhost?ssl_ca_certs=absent", "absent, which cannot be used: No such file"),
        (f"rediss://localhost?ssl_ca_certs={__file__}", "no PEM certificate"),
        ("redis://localhost?ssl_ca_certs=ca.pem", "need rediss://"),
    ],
)
def test_a_url_that_cannot_verify_is_refused(url, cause):
    with pytest.raises(ImproperlyConfigured, match=cause) as refusal:
        verified_url(url)
    assert "hunter2" not in str(refusal.value)
