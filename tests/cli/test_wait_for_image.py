from contextlib import contextmanager
from functools import partial
from itertools import count

import pytest

from rolloutweb.cli import image_wait
from tests.support.server import COMMAND, Running
from tests.support.waiting import wait_for


@pytest.fixture
def waiting(server, kube, tmp_path):
    """Runs `release wait` beside a block, which begins once the command has printed `first`."""
    logs = (tmp_path / f"wait-{number}.log" for number in count())

    @contextmanager
    def run(image, first):
        command = [*COMMAND, "release", "wait", "deploy/web", "-n", kube.namespace]
        env = server.installation.env | server.client_env("viewer")
        with Running([*command, "--image", image], env, next(logs)) as running:
            running.wait_for_output(first)
            yield running
            running.process.wait(60)

    return run


@pytest.fixture
def held(cli, kube):
    kube.workload("Deployment", "web", replicas=2)
    done = cli("hold", "add", "deploy/web", "-n", kube.namespace, "--batches", "100%")
    assert "Deployment/web: the hold is in force" in done.stdout, done.stderr


@pytest.fixture
def wait(cli, kube):
    return partial(cli, "release", "wait", "deploy/web", "-n", kube.namespace, "--image")


def deploy(kube, image):
    kube.kubectl("set", "image", "deploy/web", f"app={image}")


def opened(server, running):
    release = int(running.wait_for_output(r"(?m)^Release (\d+) of")[1])
    server.wait_for_release(release, state="awaiting_approval")
    return release


def test_it_waits_for_the_change_to_finish_and_an_earlier_success_does_not_count(
    server, cli, kube, held, waiting, wait
):
    assert "app:v1 is stable" in wait("app:v1").stdout

    with waiting("app=app:v2", "the spec has app=app:v1") as running:
        deploy(kube, "app:v2")
        release = opened(server, running)
        assert kube.images() == {"app:v1": 2}
        cli("release", "approve", release, user="approver")
    assert running.process.returncode == 0, running.output
    assert kube.images() == {"app:v2": 2}
    assert wait("app:v2").exit_code == 0
    assert wait("sidecar=app:v2", "--timeout", "1").exit_code == 1

    with waiting("app:v3", "Waiting") as running:
        deploy(kube, "app:v3")
        cli("release", "approve", opened(server, running), user="approver")
    done = wait("app:v2", "--timeout", "1")
    assert (done.exit_code, "Timed out" in done.stderr) == (1, True)


def test_it_fails_when_the_change_is_superseded_rolled_back_or_rejected(
    server, cli, kube, held, waiting, wait, monkeypatch
):
    monkeypatch.setattr(image_wait, "REJECTION", 0.2)
    with waiting("app:v2", "Waiting") as running:
        deploy(kube, "app:v2")
        opened(server, running)
        deploy(kube, "app:v3")
    assert (running.process.returncode, "is superseded" in running.output) == (1, True)

    with waiting("app:v3", "awaiting_approval") as running:
        cli("release", "rollback", opened(server, running))
    assert (running.process.returncode, "is rolled_back" in running.output) == (1, True)

    deploy(kube, "app:v3")
    done = wait("app:v3", "--timeout", "30")
    assert (done.exit_code, "was rejected" in done.stderr) == (1, True), done.stderr

    with waiting("app:v2", r"Its earlier release, \d+, is superseded") as running:
        deploy(kube, "app:v2")
        cli("release", "approve", opened(server, running), user="approver")
    assert running.process.returncode == 0, running.output


def test_without_a_hold_it_waits_for_the_pods_and_not_the_spec(kube, waiting):
    kube.workload("Deployment", "web", replicas=2)
    kube.patch("deployments", "web", {"spec": {"paused": True}})
    deploy(kube, "app:v2")
    with waiting("app:v2", "the spec has the image, but not every pod runs it yet") as running:
        assert kube.images() == {"app:v1": 2}
        kube.kubectl("rollout", "resume", "deploy/web")
    assert running.process.returncode == 0, running.output
    wait_for(lambda: kube.images() == {"app:v2": 2})
