"""A server with production settings, on PostgreSQL, as the proxy in front of it would call it."""

import json
import subprocess
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier
from types import SimpleNamespace

import pytest
import urllib3

from tests.support.server import Installation
from tests.support.waiting import wait_for

PUBLIC = "rolloutweb.example.com"  # only ever a header's value
PROXIED = {"Host": PUBLIC, "X-Forwarded-Proto": "https", "X-Forwarded-For": "192.0.2.7"}
POPULATE = """
import json, pathlib
from dashboard.kube import kubeconfig
from dashboard.services.accounts import tokens, users
from dashboard.services.clusters import clusters
from dashboard.services.common.access import CONSOLE

names = [f"approver-{n}" for n in range(20)]
for name in names:
    users.add_user(CONSOLE, name, team="shop", role="approver")
for name in ("admin-0", "admin-1"):
    users.add_user(CONSOLE, name, team="pair", role="admin")
clusters.add_cluster(CONSOLE, "prod", kubeconfig.from_file(pathlib.Path(%r)), team="shop")
owners = {"approvers": names, "twins": names[:1] * 2, "admins": ["admin-0", "admin-1"]}
print(json.dumps({k: [tokens.create(CONSOLE, n).secret for n in v] for k, v in owners.items()}))
"""


@pytest.fixture(scope="module")
def site(postgres, sandbox, tmp_path_factory):
    directory = tmp_path_factory.mktemp("production")
    env = {"DATABASE_URL": postgres.new_database(), "ROLLOUTWEB_PUBLIC_URL": f"https://{PUBLIC}"}
    installation = Installation(directory / "data", **env)
    tokens = json.loads(installation.python(POPULATE % str(sandbox.kubeconfig)))
    with installation.start(directory / "serve.log", "serve", "--port", 0) as running:
        yield SimpleNamespace(url=running.url, installation=installation, **tokens)


def fetch(site, path, headers, method="GET", body=None):
    return urllib3.PoolManager().request(
        method, site.url + path, json=body, headers=headers, retries=False, timeout=120
    )


def call(site, token, path, body=None):
    headers = PROXIED | {"Authorization": f"Bearer {token}"}
    return fetch(site, f"/api/v1/{path}", headers, "POST" if body else "GET", body)


def at_once(site, calls):
    """How many of the calls got each status."""
    barrier = Barrier(len(calls))

    def send(arguments):
        barrier.wait()
        return call(site, *arguments).status

    with ThreadPoolExecutor(len(calls)) as pool:
        return Counter(pool.map(send, calls))


def gate_of(site, path, batch):
    def awaits_approval():
        release = call(site, site.approvers[0], path).json()
        waiting = [each["number"] for each in release["batches"] if each["state"] == "pending"]
        assert (release["state"], waiting[0]) == ("awaiting_approval", batch)
        return release

    return wait_for(awaits_approval)


def start(site, kube, approvals):
    kube.workload("Deployment", replicas=3)
    body = {"cluster": "prod", "namespace": kube.namespace, "kind": "Deployment", "name": "web"}
    plan = [{"replicas": size, "approvals": approvals} for size in (1, 2, 3)]
    body |= {"images": {"app": "app:v2"}, "plan": plan}
    started = call(site, site.approvers[0], "releases/", body)
    assert started.status == 201, started.data
    return started.json()["id"]


def history(site, release):
    return call(site, site.approvers[0], f"audit/?release={release}").json()["results"]


def test_twenty_simultaneous_approvals_open_one_gate_once(site, kube):
    release = start(site, kube, approvals=2)
    path = f"releases/{release}/"
    gate_of(site, path, 1)
    calls = [(token, f"{path}approve/", {"batch": 1}) for token in site.approvers]
    assert at_once(site, calls) == {200: 2, 409: 18}

    gate_of(site, path, 2)
    assert kube.images() == {"app:v1": 3, "app:v2": 1}
    actions = Counter(row["action"] for row in history(site, release))
    assert (actions["approve"], actions["refused"], actions["batch_opened"]) == (2, 18, 1)
    assert site.installation.run("audit", "verify").returncode == 0


def test_one_person_with_two_tokens_counts_once(site, kube):
    release = start(site, kube, approvals=2)
    path = f"releases/{release}/"
    gate_of(site, path, 1)
    calls = [(token, f"{path}approve/", {"batch": 1}) for token in site.twins * 5]
    assert at_once(site, calls) == {200: 1, 409: 9}

    gate_of(site, path, 1)
    assert kube.images() == {"app:v1": 3}
    [approval] = [row for row in history(site, release) if row["action"] == "approve"]
    assert approval["source"].startswith("api from 192.0.2.7")


def test_two_admins_who_step_down_at_once_leave_one(site):
    [team] = call(site, site.admins[0], "teams/").json()["results"]
    calls = [
        (token, f"teams/{team['id']}/members/", {"user": f"admin-{n}", "role": "viewer"})
        for n, token in enumerate(site.admins)
    ]
    assert at_once(site, calls) == {200: 1, 409: 1}


def test_an_https_address_secures_all_but_the_health_check(site):
    assert fetch(site, "/healthz", {}).status == 200
    assert fetch(site, "/login/", {}).headers["Location"] == f"https://{PUBLIC}/login/"
    page = fetch(site, "/login/", PROXIED)
    assert (page.status, "; Secure" in page.headers["Set-Cookie"]) == (200, True)
    assert "max-age=31536000" in page.headers["Strict-Transport-Security"]


@pytest.mark.parametrize(("scheme", "clean"), [("https", True), ("http", False)])
def test_the_deployment_check_is_clean_with_an_https_address(tmp_path, pytestconfig, scheme, clean):
    env = Installation(tmp_path, ROLLOUTWEB_PUBLIC_URL=f"{scheme}://{PUBLIC}").env
    manage = [sys.executable, pytestconfig.rootpath / "manage.py"]
    done = subprocess.run([*manage, "check", "--deploy"], env=env, capture_output=True, text=True)
    assert ("no issues (0 silenced)" in done.stdout) is clean, done.stderr
