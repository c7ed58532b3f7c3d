import re
import signal
import socket
import sys
from urllib.parse import urlsplit

import pytest
import urllib3

from rolloutweb.serving.private_redis import running_url
from tests.support.processes import alive, descendants
from tests.support.server import Api, Installation
from tests.support.waiting import wait_for


def get(url, **headers):
    return urllib3.request("GET", url, headers=headers, retries=False, timeout=60)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_no_process_outlives_it(installation, tmp_path, number):
    with installation.start(tmp_path / "log", "serve", "--port", 0) as running:
        assert get(f"{running.url}/healthz").status == 200
        children = descendants(running)
        assert len(children) == 5
        running.process.send_signal(number)
        status = running.process.wait(60)
    if number == signal.SIGKILL:
        wait_for(lambda: not alive(children))
    else:
        assert (status, alive(children)) == (0, [])
        assert "Traceback" not in running.output


def test_the_first_start_offers_a_link_and_one_after_a_kill_keeps_the_users(tmp_path):
    installation = Installation(tmp_path / ("too long for a socket address, 100% " * 4))
    with installation.start(tmp_path / "log", "serve", "--port", 0) as first:
        port = urlsplit(first.url).port
        assert get(first.wait_for_output(r"one-time link: (\S+)")[1]).status == 200
        added = installation.run("user", "add", "op", "--operator", "--team", "t")
        assert added.returncode == 0
        children = descendants(first)
        elsewhere = (installation.directory / "redis.sock").readlink().parent
        first.process.kill()
    wait_for(lambda: not alive(children))
    created = installation.run("token", "create", "op")
    assert re.fullmatch(r"rw_\S+\n", created.stdout)
    assert created.stderr == ""

    with installation.start(tmp_path / "log", "serve", "--port", port) as second:
        assert Api(second.url, created.stdout.strip()).get("releases/").status == 200
        assert "one-time" not in second.output
    assert not elsewhere.exists()


def test_it_answers_to_the_host_it_was_given_and_logs_why_not_to_others(installation, tmp_path):
    arguments = ["serve", "--port", 0, "--host", "127.0.0.2"]
    with installation.start(tmp_path / "log", *arguments) as running:
        link = running.wait_for_output(r"one-time link: (http://127\.0\.0\.2:\S+)")[1]
        assert get(link).status == 200
        assert get(link, Host="other.example").status == 400
        running.wait_for_output(r"ERROR .*other\.example")


def test_a_busy_port_is_named(installation):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        done = installation.run("serve", "--port", port)
    assert done.returncode == 1
    assert f"Port {port} on 127.0.0.1 is already in use" in done.stderr


def test_a_second_server_on_one_directory_is_refused_and_harms_nothing(server):
    done = server.cli("serve", "--port", 0)
    assert done.returncode == 1
    assert f"already serving from {server.installation.directory}" in done.stderr
    assert running_url(server.installation.directory)


def test_its_redis_is_for_this_user_alone(server):
    (redis,) = [child for child in descendants(server.running) if "redis" in child.name()]
    assert redis.net_connections("inet") == []
    assert (server.installation.directory / "redis.sock").stat().st_mode & 0o077 == 0


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere the processes are not forks")
def test_its_processes_share_their_imports_and_none_of_their_parents_files(installation, tmp_path):
    with installation.start(tmp_path / "log", "serve", "--port", 0) as running:
        port = urlsplit(running.url).port
        forks = {each.name(): each for each in descendants(running) if "redis" not in each.name()}
        assert set(forks) == {"rw-web", "rw-worker", "rw-outbound", "rw-watcher"}
        for name, fork in forks.items():
            assert fork.memory_full_info().uss < fork.memory_info().rss * 0.8
            assert not [file for file in fork.open_files() if file.path.endswith("serve.lock")]
            assert (port in {c.laddr.port for c in fork.net_connections()}) == (name == "rw-web")


def test_a_release_goes_on_after_every_child_was_killed(server, kube):
    kube.workload("Deployment", replicas=2)
    target = {"cluster": server.cluster, "namespace": kube.namespace, "kind": "Deployment"}
    change = {"name": "web", "images": {"app": "app:v2"}, "plan": {"batches": [1, "100%"]}}
    release = server.api("releaser").post("releases/", target | change).json()["id"]
    server.wait_for_release(release, state="awaiting_approval")

    children = descendants(server.running)
    for child in children:
        child.kill()
    wait_for(lambda: not alive(children))

    assert server.api("approver").post(f"releases/{release}/approve/", {"batch": 2}).status == 200
    server.wait_for_release(release, state="succeeded")
    assert kube.images() == {"app:v2": 2}
    for name in ("web", "worker", "outbound", "watcher", "Redis"):
        assert f"The {name} process ended with status -9" in server.running.output


def test_a_worker_without_redis_says_what_it_needs(installation):
    done = installation.run("run", "worker")
    assert done.returncode == 1
    assert "Set REDIS_URL" in done.stderr
