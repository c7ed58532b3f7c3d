import json
import os
import signal
import subprocess
import sys

import psutil
import pytest
import urllib3

from rolloutweb import programs
from rolloutweb.sandbox import Sandbox, SandboxError
from rolloutweb.sandbox.api import Api, ApiError
from tests.support.cluster import Kube
from tests.support.observer import Observer
from tests.support.waiting import wait_for

HOLDER = """
import signal, sys, threading
from rolloutweb.sandbox import Sandbox
from tests.support.cluster import Kube

signal.signal(signal.SIGINT, signal.SIG_IGN)
box = Sandbox(sys.argv[1])
starter = threading.Thread(target=box.__enter__)
starter.start()
starter.join()
kube = Kube(box).__enter__()
kube.workload("Deployment", replicas=2)
print(kube.namespace, flush=True)
sys.stdin.read()
"""


def is_gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux can end orphans")
@pytest.mark.cluster
def test_a_killed_parent_leaves_no_process_and_loses_no_state(tmp_path, pytestconfig):
    with subprocess.Popen(
        [sys.executable, "-c", HOLDER, tmp_path],
        cwd=pytestconfig.rootpath,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
        start_new_session=True,
    ) as parent:
        namespace = parent.stdout.readline().strip()
        children = psutil.Process(parent.pid).children(recursive=True)
        assert len(children) == 4
        # Ctrl-C goes to the terminal's process group.
        assert parent.pid not in {os.getpgid(child.pid) for child in children}
        sockets = [each for child in children for each in child.net_connections()]
        assert {each.laddr.ip for each in sockets} == {"127.0.0.1"}
        kubeconfig = (tmp_path / "kubeconfig").read_text()
        pods = Api(tmp_path / "kubeconfig").get("/api/v1/pods")["items"]
        parent.send_signal(signal.SIGKILL)
    wait_for(lambda: all(is_gone(child) for child in children))

    before = set(psutil.Process().children())
    with Sandbox(tmp_path) as box:
        started = set(psutil.Process().children()) - before
        assert box.kubeconfig.read_text() == kubeconfig
        kube = Kube(box)
        kube.namespace = namespace
        assert kube.pods("web") == pods
        kube.workload("Deployment", replicas=3)
        with pytest.raises(ApiError, match="404"):
            box.api.get("/apis/apps.kruise.io/v1alpha1")

        [etcd] = [child for child in started if child.name() == "etcd"]
        etcd.kill()
        wait_for(lambda: is_gone(etcd) and etcd.num_threads() == 1)
        with pytest.raises(SandboxError, match="etcd ended with status -9"):
            box.check()
    assert all(is_gone(child) for child in started)


def test_the_cluster_and_the_observer_carry_on_after_the_api_server_restarts(sandbox, kube):
    kube.workload("Deployment", replicas=2)
    with Observer(kube, "Deployment", floor=2) as observer:
        sandbox.stop_api_server()
        with pytest.raises(urllib3.exceptions.HTTPError):
            kube.list("pods")
        sandbox.start_api_server()
        observer.allow("app:v2", 2)
        kube.workload("Deployment", replicas=2, image="app:v2")
    assert observer.peak["app:v2"] == 2


def test_a_directory_holds_one_sandbox_at_a_time(sandbox):
    with pytest.raises(SandboxError, match="already running"), Sandbox(sandbox.directory):
        pass


def test_the_kubeconfig_is_private_and_names_no_file(sandbox):
    config = json.loads(sandbox.kubeconfig.read_text())
    assert set(config["clusters"][0]["cluster"]) == {"server", "certificate-authority-data"}
    assert set(config["users"][0]["user"]) == {"token"}
    assert sandbox.kubeconfig.stat().st_mode & 0o077 == 0


def test_a_limited_user_may_do_only_what_its_rules_say(sandbox, kube):
    rules = [{"apiGroups": [""], "resources": ["pods"], "verbs": ["list"]}]
    local = Api(sandbox.limited_kubeconfig(rules, kube.namespace))
    assert local.get(kube.path("pods"))["items"] == []
    for path in ("/api/v1/pods", kube.path("deployments")):
        with pytest.raises(ApiError, match="403"):
            local.get(path)
    assert Api(sandbox.limited_kubeconfig(rules)).get("/api/v1/pods")["kind"] == "PodList"


def test_without_its_programs_it_points_to_serve(tmp_path, monkeypatch):
    def unavailable(package_spec, name):
        raise programs.ProgramUnavailable(f"no {package_spec} here")

    monkeypatch.setattr(programs, "program", unavailable)
    with (
        pytest.raises(SandboxError, match=r"(?s)no kubernetes-server.*rolloutweb serve"),
        Sandbox(tmp_path),
    ):
        pass
