"""Starts and stops the control plane and the simulator."""

import secrets
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, suppress
from importlib.resources import files
from pathlib import Path
from typing import Self

import urllib3
import yaml
from filelock import FileLock, Timeout

from rolloutweb.programs import ProgramUnavailable
from rolloutweb.sandbox import commands, metrics
from rolloutweb.sandbox.api import Api, ApiError, Json
from rolloutweb.sandbox.children import Children, SandboxError
from rolloutweb.sandbox.clonesets.controller import GROUP
from rolloutweb.sandbox.identity import HOST, Identity, free_port

NODES = 3
_START_SECONDS = 180
_RBAC = "rbac.authorization.k8s.io"


class Sandbox:
    """A cluster that runs for the length of a `with` block and keeps its state in `directory`."""

    def __init__(self, directory: Path | str) -> None:
        self.directory = Path(directory).absolute()
        self.kubeconfig = self.directory / "kubeconfig"

    def __enter__(self) -> Self:
        with ExitStack() as cleanup:
            self.directory.mkdir(mode=0o700, parents=True, exist_ok=True)
            try:
                lock = FileLock(self.directory / "lock", timeout=0, thread_local=False)
                cleanup.enter_context(lock)
            except Timeout:
                raise SandboxError(f"A sandbox is already running in {self.directory}.") from None
            self.identity = Identity(self.directory)
            self.url = f"https://{HOST}:{self.identity.port}"
            self.identity.write_kubeconfig(self.kubeconfig, self.url, self.identity.token)
            self.api = Api(self.kubeconfig)
            cleanup.callback(self.api.close)
            self._children = Children(self.directory / "logs")
            cleanup.callback(self._children.close)
            self._start()
            self._cleanup = cleanup.pop_all()
        return self

    def __exit__(self, *exc_info: object) -> None:
        self._cleanup.close()

    def _start(self) -> None:
        etcd_url = f"http://{HOST}:{free_port()}"
        try:
            self._api_server = commands.api_server(self.identity, etcd_url)
            etcd = commands.etcd(self.directory / "etcd", etcd_url)
        except ProgramUnavailable as error:
            raise SandboxError(
                f"{error}\n\nThe sandbox runs on Linux x86-64 and on Apple silicon. Without it, "
                "use any cluster you have (kind, minikube, Docker Desktop, a cloud):\n"
                "  rolloutweb cluster add NAME --kubeconfig ~/.kube/config --team TEAM\n"
                "  rolloutweb serve"
            ) from error
        self._children.start("etcd", etcd)
        self.start_api_server()
        if not self.api.get("/api/v1/nodes")["items"]:
            for number in range(1, NODES + 1):
                self.add_node(f"node-{number}")

    def start_api_server(self) -> None:
        """Starts the API server, unless it runs, and returns once the cluster works."""
        if "kube-apiserver" in self._children:
            return
        self._children.start("kube-apiserver", self._api_server)
        self._wait("the API server", lambda: self.api.get("/readyz") is not None)
        if "simulator" not in self._children:
            simulator = [sys.executable, "-P", "-m", "rolloutweb.sandbox.simulator"]
            self._children.start("simulator", [*simulator, self.directory])
        # Started afresh each time: after an outage it would back off for up to a minute.
        self._children.start(
            "kube-controller-manager", commands.controller_manager(self._controller_kubeconfig())
        )
        # It makes this account whenever it is missing, which shows that its controllers run.
        account = "/api/v1/namespaces/kube-public/serviceaccounts/default"
        with suppress(ApiError):
            self.api.request("DELETE", account)
        self._wait("the controller manager", lambda: self.api.get(account))

    def stop_api_server(self) -> None:
        self._children.stop("kube-controller-manager")
        self._children.stop("kube-apiserver")

    def _controller_kubeconfig(self) -> Path:
        return self.kubeconfig

    def check(self) -> None:
        """Raises SandboxError, with the end of its log, if a part of the sandbox has died."""
        self._children.check()

    def add_node(self, name: str, labels: Mapping[str, str] | None = None) -> None:
        standard = {"kubernetes.io/hostname": name, "kubernetes.io/os": "linux"}
        metadata = {"name": name, "labels": {**standard, **(labels or {})}}
        self.api.request("POST", "/api/v1/nodes", {"metadata": metadata})

    def install_clonesets(self) -> None:
        """Adds the CloneSet API, unless it is there. The stand-in controller then starts."""
        with suppress(ApiError):
            self.api.get(GROUP)
            return
        crd = yaml.safe_load((files("rolloutweb.sandbox.clonesets") / "crd.yaml").read_text())
        self._define(crd, GROUP)

    def install_metrics(self) -> None:
        """Adds the metrics API. Until then, autoscalers only keep their minimum and maximum."""
        self._define(metrics.DEFINITION, metrics.GROUP)

    def _define(self, crd: Json, group: str) -> None:
        definitions = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
        self.api.apply(f"{definitions}/{crd['metadata']['name']}", crd)
        objects = f"{group}/{crd['spec']['names']['plural']}"
        self._wait(objects, lambda: self.api.get(group) and self.api.get(objects))

    def limited_kubeconfig(self, rules: Sequence[Json], namespace: str | None = None) -> Path:
        """A kubeconfig for a new account with these RBAC rules, in one namespace or in all."""
        name, home = f"limited-{secrets.token_hex(4)}", namespace or "default"
        metadata = {"name": name}
        accounts = f"/api/v1/namespaces/{home}/serviceaccounts"
        self.api.request("POST", accounts, {"metadata": metadata})
        kind = "Role" if namespace else "ClusterRole"
        base = f"/apis/{_RBAC}/v1" + (f"/namespaces/{namespace}" if namespace else "")
        # The last rule grants nothing real. Once it holds, the authorizer has seen the others.
        probe = {"apiGroups": ["sandbox.rolloutweb.io"], "resources": [name], "verbs": ["get"]}
        role = {"metadata": metadata, "rules": [*rules, probe]}
        self.api.request("POST", f"{base}/{kind.lower()}s", role)
        binding = {
            "metadata": metadata,
            "roleRef": {"apiGroup": _RBAC, "kind": kind, "name": name},
            "subjects": [{"kind": "ServiceAccount", "name": name, "namespace": home}],
        }
        self.api.request("POST", f"{base}/{kind.lower()}bindings", binding)
        asked = {"group": "sandbox.rolloutweb.io", "resource": name, "verb": "get"}
        review = {
            "user": f"system:serviceaccount:{home}:{name}",
            "resourceAttributes": {**asked, "namespace": home},
        }
        reviews = "/apis/authorization.k8s.io/v1/subjectaccessreviews"
        self._wait(
            "the new role",
            lambda: self.api.request("POST", reviews, {"spec": review})["status"]["allowed"],
        )
        lifetime = {"spec": {"expirationSeconds": 24 * 3600}}
        token = self.api.request("POST", f"{accounts}/{name}/token", lifetime)["status"]["token"]
        path = self.directory / f"{name}.kubeconfig"
        return self.identity.write_kubeconfig(path, self.url, token)

    def _wait(self, what: str, ready: Callable[[], object]) -> None:
        deadline = time.monotonic() + _START_SECONDS
        while time.monotonic() < deadline:
            self.check()
            with suppress(ApiError, urllib3.exceptions.HTTPError):
                if ready():
                    return
            time.sleep(0.1)
        raise SandboxError(
            f"Waited {_START_SECONDS} s for {what}. The logs are in {self.directory / 'logs'}."
        )
