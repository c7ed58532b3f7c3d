"""`release wait` without an image, right after kubectl and Helm, against the real server."""

import json
from contextlib import contextmanager
from functools import partial
from itertools import count

import pytest

from rolloutweb.cli import release_wait
from tests.cli.scripted import DROP, WEB, run
from tests.support.asking import deploy
from tests.support.helm import helm_with_chart
from tests.support.server import COMMAND, Running


@pytest.fixture
def waiting(server, kube, tmp_path):
    """Runs `release wait` beside a block, and lets it end after the block."""
    logs = (tmp_path / f"wait-{number}.log" for number in count())

    @contextmanager
    def run(*args):
        env = server.installation.env | server.client_env("viewer")
        command = [*COMMAND, "release", "wait", "-n", kube.namespace, *args]
        with Running(command, env, next(logs)) as running:
            yield running
            running.process.wait(90)

    return run


@pytest.fixture
def wait(cli, kube):
    return partial(cli, "release", "wait", "-n", kube.namespace, "--timeout", "60")


def awaiting(running, name):
    return running.wait_for_output(rf"/{name} on sandbox: Release (\d+) is awaiting_approval")[1]


def test_a_change_of_configuration_is_awaited(cli, kube, waiting, wait):
    deploy(kube, kubectl=True)
    assert wait("deploy/web").exit_code == 0
    assert kube.get("deployments", "web")["status"]["readyReplicas"] == 2
    assert (
        cli("hold", "add", "deploy/web", "-n", kube.namespace, "--batches", "100%").exit_code == 0
    )
    assert "Nothing is left to release in 1 workload" in wait("deploy/web").stdout

    deploy(kube, level="debug", commit="3f9c2ab0", kubectl=True)
    with waiting("deploy/web", "--commit", "3f9c2ab") as running:
        release = awaiting(running, "web")
        cli("release", "approve", release, user="approver")
    assert running.process.returncode == 0, running.output
    assert [bool(pod["spec"]["containers"][0].get("env")) for pod in kube.pods()] == [True, True]
    assert "Commit 3f9c2ab0" in cli("release", "status", release).stdout
    listed = cli("release", "list", "-n", kube.namespace, "--commit", "3f9c").stdout.splitlines()
    assert ("COMMIT" in listed[0], "3f9c2ab0" in listed[1]) == (True, True)
    assert cli("release", "list", "-n", kube.namespace, "--commit", "ffff").stdout == ""

    for typo in (["deploy/wbe"], ["-l", "app=wbe"], ["-n", f"{kube.namespace}x"]):
        done = wait(*typo)
        assert (done.exit_code, "Your teams have no" in done.stderr) == (2, True), done.stderr


def test_a_whole_chart_is_awaited(cli, kube, tmp_path, waiting, wait):
    helm = helm_with_chart(kube, "Deployment", tmp_path, "true")
    worker = kube.manifest("StatefulSet", "worker", 1, "{{ .Values.worker }}")
    (tmp_path / "chart/templates/worker.yaml").write_text(json.dumps(worker))

    def upgrade(web, worker):
        helm("upgrade", "--install", "shop", "./chart", "--set", f"image={web},worker={worker}")

    upgrade("app:v1", "app:v1")
    assert "Nothing is left to release in 2 workloads" in wait().stdout
    for each in ("deploy/web", "sts/worker"):
        assert cli("hold", "add", each, "-n", kube.namespace, "--batches", "100%").exit_code == 0

    upgrade("app:v2", "app:v2")
    with waiting() as running:
        cli("release", "approve", awaiting(running, "web"), user="approver")
        running.wait_for_output(r"/web on sandbox: Release \d+ is succeeded")
        cli("release", "rollback", awaiting(running, "worker"), "--wait")
    assert (running.process.returncode, "/worker on sandbox" in running.output) == (1, True)
    done = wait("-o", "json")
    results = {row["name"]: row["result"] for row in json.loads(done.stdout)["workloads"]}
    assert (done.exit_code, results) == (1, {"web": "done", "worker": "failed"})

    # Helm has nothing to write to the worker now. Its write to the web shows that it has run.
    upgrade("app:v3", "app:v1")
    with waiting() as running:
        cli("release", "approve", awaiting(running, "web"), user="approver")
    assert running.process.returncode == 0, running.output
    assert (kube.images("web"), kube.images("worker")) == ({"app:v3": 2}, {"app:v1": 1})

    upgrade("app:v3", "app:v2")
    done = wait()
    assert (done.exit_code, "was rolled back before" in done.stderr) == (1, True), done.stderr


def answer(result, code, *workloads):
    rows = [WEB | {"url": None, "reason": "Because"} | each for each in workloads]
    words = {"result": result, "reason_code": code, "reason": f"It is {code}"}
    return 200, words | {"workloads": rows, "cursor": f"after {code}"}


def test_the_cursor_outlives_a_restart_and_json_has_every_workload(script):
    worker = {"name": "worker", "result": "waiting"}
    script.answers = [
        answer("waiting", "unfinished", {"result": "done"}, worker),
        DROP,
        answer("done", "released", worker | {"result": "done"}),
    ]
    done = run("release wait -n shop -l=tier=web -o json")
    assert [row["result"] for row in json.loads(done.stdout)["workloads"]] == ["done", "done"]
    assert (done.exit_code, "may have acted" in done.stderr) == (0, False)
    assert [(body["selector"], body["cursor"]) for _, body in script.requests] == [
        ("tier=web", cursor) for cursor in (None, "after unfinished", "after unfinished")
    ]


@pytest.mark.parametrize("code", ["not_arrived", "cluster_unreachable"])
def test_a_wait_with_nothing_to_follow_ends_without_a_timeout(script, monkeypatch, code):
    monkeypatch.setattr(release_wait, "OUTAGE", -1)
    script.answers = [answer("waiting", "unfinished"), answer("waiting", code)]
    done = run("release wait --commit 3f9c2ab")
    assert (done.exit_code, f"It is {code}. To wait longer" in done.stderr) == (1, True)
