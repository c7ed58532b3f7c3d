"""Which servers a kubeconfig's certificate authority vouches for, over real TLS on loopback."""

import base64
import codecs
import ssl
import threading
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, HTTPServer
from ipaddress import ip_address

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from dashboard.kube.client import Client
from dashboard.kube.errors import BadKubeconfig, Unreachable


class Certified:
    def __init__(self, name, issuer=None, *, authority=True):
        self.key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
        self.name, issuer = x509.Name.from_rfc4514_string(f"CN={name}"), issuer or self
        loopback = x509.SubjectAlternativeName([x509.IPAddress(ip_address("127.0.0.1"))])
        self.pem = (
            x509.CertificateBuilder()
            .subject_name(self.name)
            .issuer_name(issuer.name)
            .public_key(self.key.public_key())
            .serial_number(x509.random_serial_number())
            .not_valid_before(now - timedelta(days=2))
            .not_valid_after(now + timedelta(days=1))
            .add_extension(x509.BasicConstraints(authority, None), critical=True)
            .add_extension(loopback, critical=False)
            .sign(issuer.key, hashes.SHA256())
            .public_bytes(serialization.Encoding.PEM)
        )
        self.key_pem = self.key.private_bytes(
            serialization.Encoding.PEM,
            serialization.PrivateFormat.PKCS8,
            serialization.NoEncryption(),
        )


ROOT = Certified("root")
ISSUING = Certified("issuing", ROOT)
SERVER = Certified("server", ISSUING, authority=False)


class Answer(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(b'{"certified": %d}' % bool(self.connection.getpeercert()))

    def log_message(self, *_):
        pass


@pytest.fixture
def ask(tmp_path):
    """Asks a server that presents its own certificate and that of its issuer."""
    (tmp_path / "chain").write_bytes(SERVER.key_pem + SERVER.pem + ISSUING.pem)
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cadata=ROOT.pem.decode())
    tls.verify_mode, tls.verify_flags = ssl.CERT_OPTIONAL, ssl.VERIFY_DEFAULT
    tls.load_cert_chain(tmp_path / "chain")
    with HTTPServer(("127.0.0.1", 0), Answer) as server:
        server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()

        def get(cluster, user=None):
            cluster = cluster | {"server": f"https://127.0.0.1:{server.server_port}"}
            config = {"clusters": [{"cluster": cluster}], "users": [{"user": user or {}}]}
            return Client(config).get("/version")

        yield get
        server.shutdown()


def trusting(pem):
    return {"certificate-authority-data": base64.b64encode(pem).decode()}


def test_the_authority_may_be_a_root_or_an_intermediate(ask, tmp_path):
    (tmp_path / "ca.crt").write_bytes(ISSUING.pem)
    in_a_file = {"certificate-authority": str(tmp_path / "ca.crt")}
    for cluster in (trusting(ROOT.pem), trusting(ISSUING.pem), in_a_file):
        assert ask(cluster) == {"certified": 0}


@pytest.mark.parametrize(
    ("cluster", "cause"),
    [
        (trusting(Certified("sibling", ROOT).pem), "certificate verify failed"),
        (trusting(Certified("issuing", ROOT).pem), "certificate verify failed"),
        (trusting(ISSUING.pem) | {"tls-server-name": "other.example"}, "Hostname mismatch"),
    ],
    ids=["another intermediate", "the same name with another key", "another host"],
)
def test_an_intermediate_vouches_only_for_what_it_signed(ask, cluster, cause):
    with pytest.raises(Unreachable, match=cause):
        ask(cluster)


@pytest.mark.parametrize(
    "saved",
    [
        lambda pem: codecs.BOM_UTF8 + pem.replace(b"\n", b"\r\n"),
        lambda pem: "# Főtanúsítvány\n".encode() + pem,
        bytes.rstrip,
    ],
    ids=["from Windows", "with a comment", "with no last line break"],
)
def test_certificates_and_keys_work_however_they_were_saved(ask, saved):
    me = Certified("me", ROOT, authority=False)
    pair = {"client-certificate-data": me.pem, "client-key-data": me.key_pem}
    user = {name: base64.encodebytes(saved(pem)).decode() for name, pem in pair.items()}
    assert ask(trusting(saved(ISSUING.pem)), user) == {"certified": 1}


def test_damaged_data_is_refused_rather_than_mended(ask):
    with pytest.raises(BadKubeconfig, match="not a certificate in PEM form"):
        ask(trusting(ISSUING.pem[:60] + b"\xff" + ISSUING.pem[60:]))
    data = trusting(ISSUING.pem)["certificate-authority-data"]
    with pytest.raises(BadKubeconfig, match="not base64"):
        ask({"certificate-authority-data": f"{data[:8]}?{data[8:]}"})
