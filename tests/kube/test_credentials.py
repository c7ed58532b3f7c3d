"""Each kind of credential against the real API server, which says whom it takes us for."""

import json
import socket
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import psutil
import pytest

from dashboard.kube import client as client_module
from dashboard.kube import credentials, errors, kubeconfig, plugins
from dashboard.kube.client import Client
from dashboard.kube.resources import CONFIG_MAPS, PODS, Resource, create
from rolloutweb.sandbox.identity import Identity
from tests.support.processes import alive
from tests.support.server import Installation
from tests.support.waiting import wait_for

V1 = "client.authentication.k8s.io/v1"
REVIEWS = Resource("authentication.k8s.io", "v1", "selfsubjectreviews")
CERTIFIED = "rolloutweb-sandbox"


def whoami(client):
    return client.send(create(REVIEWS, {"metadata": {}}))["status"]["userInfo"]["username"]


def account_token(kube, name):
    kube.create({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": name}})
    return kube.api.request("POST", kube.path("serviceaccounts", f"{name}/token"), {})["status"][
        "token"
    ]


def in_seconds(seconds):
    return f"{datetime.now(UTC) + timedelta(seconds=seconds):%Y-%m-%dT%H:%M:%SZ}"


@pytest.fixture
def connect(sandbox, tmp_path):
    def connect(user, **cluster):
        config = json.loads(sandbox.kubeconfig.read_text())
        config["users"][0]["user"] = user
        config["clusters"][0]["cluster"] |= cluster
        (tmp_path / "kubeconfig").write_text(json.dumps(config))
        return Client(kubeconfig.from_file(tmp_path / "kubeconfig"))

    return connect


class Plugin:
    """A script beside the kubeconfig. It prints its answers in turn, and the last ever after."""

    def __init__(self, directory):
        self.directory = directory
        self.user = {"exec": {"apiVersion": V1, "command": "./plugin"}}

    def does(self, script):
        path = self.directory / "plugin"
        path.write_text(f"#!/bin/sh\ncd '{self.directory}'\necho >> runs\n{script}\n")
        path.chmod(0o700)
        return self.user

    def answers(self, *statuses):
        lines = [json.dumps({"kind": "ExecCredential", "status": each}) for each in statuses]
        (self.directory / "answers").write_text("\n".join(lines))
        return self.does('env > env; echo "$@" > args; head -n $(wc -l < runs) answers | tail -n 1')

    @property
    def runs(self):
        return len(self.read("runs"))

    def read(self, name):
        return (self.directory / name).read_text()


@pytest.fixture
def plugin(tmp_path):
    return Plugin(tmp_path)


def test_a_client_certificate_signs_in_and_leaves_no_file(connect, sandbox, tmp_path, monkeypatch):
    (tmp_path / "temp").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "temp"))
    pair = sandbox.identity
    client = connect({"client-certificate": str(pair.certificate), "client-key": str(pair.key)})
    assert whoami(client) == CERTIFIED
    assert list((tmp_path / "temp").iterdir()) == []


def test_the_server_is_verified_unless_the_kubeconfig_says_not_to(connect, sandbox, tmp_path):
    user = {"token": sandbox.identity.token}
    other = {"certificate-authority": str(Identity(tmp_path).certificate)}
    other["certificate-authority-data"] = None
    for cluster in (other, {"certificate-authority-data": None}, {"tls-server-name": "other"}):
        with pytest.raises(errors.Unreachable, match="certificate verify failed"):
            whoami(connect(user, **cluster))
    with pytest.warns(match="Unverified"):
        assert whoami(connect(user, **other, **{"insecure-skip-tls-verify": True})) == "admin"


def test_requests_go_through_the_kubeconfigs_proxy(connect, sandbox, monkeypatch):
    for name in ("NO_PROXY", "no_proxy"):
        monkeypatch.delenv(name, raising=False)
    with socket.create_server(("127.0.0.1", 0)) as proxy, ThreadPoolExecutor(1) as pool:
        proxy.settimeout(60)
        client = connect({}, **{"proxy-url": f"http://127.0.0.1:{proxy.getsockname()[1]}"})
        asking = pool.submit(whoami, client)
        with proxy.accept()[0] as accepted:
            assert accepted.recv(4096).split()[:2] == [b"CONNECT", sandbox.url[8:].encode()]
        assert isinstance(asking.exception(), errors.Unreachable)


def test_a_pod_follows_its_rotating_token(kube, tmp_path, monkeypatch):
    monkeypatch.setattr(kubeconfig, "SERVICE_ACCOUNT", tmp_path)
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", str(kube.sandbox.identity.port))
    with pytest.raises(errors.BadKubeconfig, match="automountServiceAccountToken"):
        kubeconfig.in_cluster()
    (tmp_path / "ca.crt").write_bytes(kube.sandbox.identity.certificate.read_bytes())
    (tmp_path / "token").write_text(account_token(kube, "first"))
    client = Client(kubeconfig.in_cluster())
    assert whoami(client).endswith(":first")
    (tmp_path / "token").write_text(account_token(kube, "second") + "\n")
    assert whoami(client).endswith(":second")
    (tmp_path / "token").unlink()
    with pytest.raises(errors.Unauthorized, match=r"Cannot read the token .* No such file"):
        whoami(client)
    monkeypatch.delenv("KUBERNETES_SERVICE_HOST")
    with pytest.raises(errors.BadKubeconfig, match="This is not a pod"):
        kubeconfig.in_cluster()


def test_cluster_add_in_cluster_stores_the_path_and_not_the_token(sandbox, tmp_path):
    (tmp_path / "ca.crt").write_bytes(sandbox.identity.certificate.read_bytes())
    (tmp_path / "token").write_text(sandbox.identity.token)
    pod = {"KUBERNETES_SERVICE_HOST": "127.0.0.1"}
    pod["KUBERNETES_SERVICE_PORT"] = str(sandbox.identity.port)
    printed = Installation(tmp_path / "data", **pod).python(f"""
import pathlib, sys
from dashboard.kube import kubeconfig
from dashboard.models import Cluster
from dashboard.services.common import vault
from rolloutweb.cli import main
kubeconfig.SERVICE_ACCOUNT, sys.stderr = pathlib.Path({str(tmp_path)!r}), sys.stdout
main("cluster add local --in-cluster --team shop".split(), standalone_mode=False)
print(vault.unseal(Cluster.objects.get().credentials)["users"][0]["user"])
""")
    assert printed.splitlines() == [
        f"Added cluster local ({sandbox.url}). Team shop has all namespaces.",
        str({"tokenFile": str(tmp_path / "token")}),
    ]


def test_a_plugin_runs_once_for_many_requests_and_sees_none_of_our_secrets(
    connect, plugin, sandbox, monkeypatch
):
    monkeypatch.setenv("ROLLOUTWEB_OIDC_CLIENT_SECRET", "ours")
    user = plugin.answers({"token": sandbox.identity.token, "expirationTimestamp": in_seconds(900)})
    user["exec"] |= {"args": ["eks", "get-token"], "env": [{"name": "PROFILE", "value": "prod"}]}
    user["exec"]["provideClusterInfo"] = True
    client = connect(user)
    with ThreadPoolExecutor(8) as pool:
        assert set(pool.map(whoami, [client] * 16)) == {"admin"}
    assert (plugin.runs, plugin.read("args")) == (1, "eks get-token\n")
    env = dict(line.partition("=")[::2] for line in plugin.read("env").splitlines())
    assert env["PROFILE"] == "prod"
    assert not [name for name in env if name.startswith("ROLLOUTWEB_")]
    spec = json.loads(env["KUBERNETES_EXEC_INFO"])["spec"]
    assert (spec["interactive"], spec["cluster"]["server"]) == (False, sandbox.url)


def test_a_plugin_runs_again_on_expiry_and_may_give_a_certificate(connect, plugin, sandbox):
    pair = {"clientCertificateData": sandbox.identity.certificate.read_text()}
    pair["clientKeyData"] = sandbox.identity.key.read_text()
    expiring = {"token": sandbox.identity.token, "expirationTimestamp": in_seconds(1)}
    client = connect(plugin.answers(expiring, pair))
    assert [whoami(client) for _ in range(3)] == ["admin", CERTIFIED, CERTIFIED]
    assert plugin.runs == 2


@pytest.mark.parametrize("first", ["write", "watch"])
def test_a_401_renews_the_credential_and_repeats_the_request(connect, plugin, kube, first):
    client = connect(plugin.answers({"token": "revoked"}, {"token": kube.sandbox.identity.token}))
    config = {"metadata": {"name": "sample", "namespace": kube.namespace}}
    version = kube.api.get(kube.path("configmaps"))["metadata"]["resourceVersion"]
    if first == "write":
        client.send(create(CONFIG_MAPS, config))
    else:
        kube.create(config | {"apiVersion": "v1", "kind": "ConfigMap"})
    _, seen = next(client.watch(CONFIG_MAPS, kube.namespace, version))
    assert (seen["metadata"]["name"], plugin.runs) == ("sample", 2)


def test_a_write_that_waited_too_long_for_a_plugin_is_not_sent(connect, plugin, kube, monkeypatch):
    monkeypatch.setattr(client_module, "WRITE_WITHIN_SECONDS", 0)
    client = connect(plugin.answers({"token": kube.sandbox.identity.token}))
    with pytest.raises(errors.Unauthorized, match="took too long"):
        client.send(create(CONFIG_MAPS, {"metadata": {"name": "x", "namespace": kube.namespace}}))
    assert client.list(CONFIG_MAPS, kube.namespace) == []


def test_a_plugin_that_is_refused_is_not_run_for_every_request(connect, plugin, monkeypatch):
    monkeypatch.setattr(credentials, "PAUSE_SECONDS", 600)
    client = connect(plugin.answers({"token": "revoked"}))
    for _ in range(4):
        with pytest.raises(errors.Unauthorized, match="does not accept the stored credentials"):
            client.list(PODS, "default")
    assert plugin.runs == 2


@pytest.mark.parametrize(
    ("script", "words"),
    [
        ("echo 'SSO session\nexpired' >&2; exit 3", "ended with status 3: SSO session expired"),
        (f"echo bad {'a' * 60} >&2; exit 1", "ended with status 1: bad [hidden]"),
        ("echo bare-token", "did not print an ExecCredential"),
        ("""echo '{"status": {}}'""", "gave no token, nor a certificate and its key"),
        (
            """echo '{"status": {"token": "t", "expirationTimestamp": "soon"}}'""",
            "gave a malformed token or expiry",
        ),
    ],
)
def test_a_failing_plugin_is_reported_in_words(connect, plugin, monkeypatch, script, words):
    monkeypatch.setattr(credentials, "PAUSE_SECONDS", 600)
    client = connect(plugin.does(script))
    for _ in range(2):
        with pytest.raises(errors.Unauthorized) as caught:
            whoami(client)
        assert str(caught.value) == f"The credential plugin plugin {words}"
    assert plugin.runs == 1


def test_a_missing_plugin_is_named_and_works_once_installed(connect, plugin, sandbox, monkeypatch):
    monkeypatch.setattr(credentials, "PAUSE_SECONDS", 0)
    client = connect(plugin.user)
    with pytest.raises(errors.Unauthorized, match="plugin is not installed"):
        whoami(client)
    plugin.answers({"token": sandbox.identity.token})
    assert whoami(client) == "admin"


def test_a_hanging_plugin_is_ended_with_what_it_started(connect, plugin, monkeypatch):
    monkeypatch.setattr(plugins, "TIMEOUT_SECONDS", 2)
    client = connect(plugin.does("echo Open a browser >&2; sleep 600 & echo $! > child; wait"))
    with pytest.raises(errors.Unauthorized, match="did not finish in 2 s: Open a browser"):
        whoami(client)
    pid = int(plugin.read("child"))
    wait_for(lambda: not alive(each for each in psutil.process_iter() if each.pid == pid))


@pytest.mark.parametrize(
    ("user", "words"),
    [
        ({"auth-provider": {"name": "gcp"}}, "exec plugin instead"),
        ({"token": "t", "as": "someone"}, "uses 'as'"),
        ({"client-key-data": "a2V5"}, "both a client certificate and its key"),
        ({"client-key-data": "a2V5", "client-certificate-data": "a2V5"}, "key in PEM form"),
        ({"client-key-data": "a"}, "not base64"),
        ({"exec": "aws"}, "needs a command"),
        ({"exec": {"apiVersion": V1, "command": "x", "args": [["a"]]}}, "text for values"),
        ({"exec": {"command": sys.executable}}, "needs the apiVersion"),
        ({"exec": {"apiVersion": V1, "command": "x", "interactiveMode": "Always"}}, "terminal"),
    ],
)
def test_credentials_that_cannot_work_are_refused_at_once(connect, user, words):
    with pytest.raises(errors.BadKubeconfig, match=words):
        connect(user)
