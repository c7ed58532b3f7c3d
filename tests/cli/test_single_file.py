"""The client as one file, run by a Python that can import nothing but its standard library."""

import io
import json
import os
import socket
import ssl
import subprocess
import sys
import zipfile
from contextlib import suppress
from threading import Thread
from urllib.parse import urlsplit

import pytest
import urllib3

from rolloutweb import client_archive
from rolloutweb.cli import SERVER_COMMANDS, main
from rolloutweb.sandbox.identity import Identity
from tests.cli.scripted import batch, release
from tests.cli.terminals import on_a_terminal

BARE = [os.path.realpath(sys.executable), "-I", "-S"]
PLAN = {"batches": [{"replicas": 1, "gate": "auto"}, {"replicas": "100%", "gate": "auto"}]}


@pytest.fixture
def archive(tmp_path):
    (path := tmp_path / "job" / "rolloutweb.pyz").parent.mkdir()
    path.write_bytes(client_archive.build())
    return path


@pytest.fixture
def bare(archive):
    def run(*args, input="", **env):
        command = [*BARE, archive.name, *map(str, args)]
        return subprocess.run(
            command, cwd=archive.parent, env=env, input=input, capture_output=True, text=True
        )

    return run


@pytest.fixture
def https(server, tmp_path):
    """The server behind a proxy that speaks TLS: its address, and its certificate."""
    identity, tls = Identity(tmp_path), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(identity.certificate, identity.key)
    address = urlsplit(server.url)

    def copy(source, target):
        with suppress(OSError):
            while data := source.recv(65536):
                target.sendall(data)

    def serve():
        with suppress(OSError):
            while True:
                accepted, _ = listener.accept()
                with (
                    suppress(OSError),
                    tls.wrap_socket(accepted, server_side=True) as client,
                    socket.create_connection((address.hostname, address.port)) as backend,
                ):
                    Thread(target=copy, args=[backend, client], daemon=True).start()
                    copy(client, backend)
                    backend.shutdown(socket.SHUT_RDWR)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        Thread(target=serve, daemon=True).start()
        yield f"https://127.0.0.1:{listener.getsockname()[1]}", str(identity.certificate)
        listener.shutdown(socket.SHUT_RDWR)


def test_a_job_fetches_it_and_releases_with_it_over_tls(server, kube, archive, bare, https):
    def fetch(**headers):
        return urllib3.request("GET", f"{server.url}/cli/rolloutweb.pyz", headers=headers)

    fetched = fetch()
    # Another process has built it, at another time.
    assert fetched.data == fetch(Authorization="Bearer rw_expired").data == archive.read_bytes()
    assert fetch(**{"If-None-Match": fetched.headers["ETag"]}).status == 304

    kube.workload("Deployment", replicas=2)
    (archive.parent / "plan.json").write_text(json.dumps(PLAN, indent="\t"))
    start = ["release", "start", "deploy/web", "-n", kube.namespace, "--image", "app=app:v2"]
    start += ["--plan", "plan.json"]
    url, certificate = https
    env = server.client_env("releaser") | {"ROLLOUTWEB_URL": url}
    assert "certificate verify failed" in bare(*start, **env).stderr
    env["SSL_CERT_FILE"] = certificate
    assert bare(*start, **env).returncode == 0
    done = bare("release", "wait", "-n", kube.namespace, "--timeout", "90s", **env)
    assert (done.returncode, kube.images()) == (0, {"app:v2": 2}), done.stderr


def test_it_has_every_client_command_and_says_where_the_others_are(bare):
    listed = bare("--help").stdout
    assert "Server commands:" not in listed
    for name in main.list_commands(None):
        assert (f"\n  {name}  " in listed) == (name not in SERVER_COMMANDS), name
        if name not in SERVER_COMMANDS:
            assert bare(name, "--help").stderr == ""
    done = bare("backup", "backup.zip")
    assert (done.returncode, "`backup` is a server command" in done.stderr) == (2, True)
    assert bare("--version").stdout.startswith("rolloutweb 0.")


def test_commands_that_need_no_server_work(bare):
    plan = "batches:\n  - traffic: 10%\n  - traffic: 100%\n"
    done = bare("plan", "preview", "-", "--replicas", 10, "--kind", "sts", input=plan)
    assert (done.returncode, "10%" in done.stdout) == (0, True), done.stderr
    assert "health" in bare("gitops", "argocd").stdout
    done = bare("group", "start", "-f", "-", input="name: a\nreleases: [")
    assert (done.returncode, "line 2: not valid YAML" in done.stderr) == (2, True), done.stderr


def test_it_draws_progress_on_a_terminal(script, archive):
    script.answers = [release(batches=[batch(1, 1, "ready", "")])]
    status, _, shown = on_a_terminal("release", "wait", "1", command=[*BARE, archive])
    assert (status, "█" in shown) == (0, True), shown


def test_each_library_in_it_comes_with_its_licence():
    names = zipfile.ZipFile(io.BytesIO(client_archive.build())).namelist()
    packages = {name.split("/")[0] for name in names if name.endswith("/__init__.py")}
    licensed = {name.split("-")[0].removeprefix("py") for name in names if "/licenses/" in name}
    assert packages - {"rolloutweb", "dashboard"} == licensed - {"rolloutweb"} != set()
