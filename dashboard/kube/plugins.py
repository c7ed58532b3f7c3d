"""Run a kubeconfig's credential plugin, such as those of EKS, GKE and AKS."""

import json
import os
import re
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from dashboard.kube.errors import BadKubeconfig, Unauthorized
from dashboard.kube.resources import Json, dig

TIMEOUT_SECONDS = 20
_VERSIONS = ("client.authentication.k8s.io/v1", "client.authentication.k8s.io/v1beta1")
_OUR_SETTINGS = ("ROLLOUTWEB_", "DATABASE_URL", "REDIS_URL")
_CLUSTER_INFO = (
    "server",
    "tls-server-name",
    "insecure-skip-tls-verify",
    "certificate-authority-data",
    "proxy-url",
)
_LIKE_A_SECRET = re.compile(r"[\w+=.-]{40,}")


class Plugin:
    def __init__(self, section: Json, cluster: Json) -> None:
        try:
            self._command = [section["command"], *(section.get("args") or [])]
            self._env = {each["name"]: each["value"] for each in section.get("env") or []}
            words = [*self._command, *self._env, *self._env.values()]
            usable = all(isinstance(word, str) and "\0" not in word for word in words)
        except (KeyError, TypeError):
            usable = False
        if not usable or isinstance(section.get("args"), str):
            raise BadKubeconfig(
                "The kubeconfig's exec section needs a command, and its args and env must be "
                "lists with text for values"
            )
        self.name = f"The credential plugin {os.path.basename(self._command[0])}"
        if section.get("apiVersion") not in _VERSIONS:
            raise BadKubeconfig(f"{self.name} needs the apiVersion {' or '.join(_VERSIONS)}")
        if section.get("interactiveMode") == "Always":
            raise BadKubeconfig(f"{self.name} always needs a terminal, which a server lacks")
        spec: Json = {"interactive": False}
        if section.get("provideClusterInfo"):
            spec["cluster"] = {key: cluster[key] for key in _CLUSTER_INFO if key in cluster}
        request = {"apiVersion": section["apiVersion"], "kind": "ExecCredential", "spec": spec}
        self._env["KUBERNETES_EXEC_INFO"] = json.dumps(request)

    def run(self) -> Json:
        """Run the plugin, and return the status of the ExecCredential that it prints."""
        env = {k: v for k, v in os.environ.items() if not k.startswith(_OUR_SETTINGS)}
        try:
            with _process_group() as group:
                done = subprocess.run(
                    self._command,
                    env=env | self._env,
                    stdin=subprocess.DEVNULL,
                    capture_output=True,
                    timeout=TIMEOUT_SECONDS,
                    process_group=group,
                )
        except FileNotFoundError:
            raise Unauthorized(f"{self.name} is not installed where Rolloutweb runs") from None
        except (OSError, ValueError) as error:
            why = getattr(error, "strerror", error)
            raise Unauthorized(f"{self.name} cannot be run: {why}") from None
        except subprocess.TimeoutExpired as error:
            raise Unauthorized(
                f"{self.name} did not finish in {TIMEOUT_SECONDS} s{_stderr_excerpt(error.stderr)}"
            ) from None
        if done.returncode:
            raise Unauthorized(
                f"{self.name} ended with status {done.returncode}{_stderr_excerpt(done.stderr)}"
            )
        # Standard output is never quoted: even when it is malformed, it may hold the credential.
        with suppress(ValueError):
            if isinstance(status := dig(json.loads(done.stdout), "status"), dict):
                return status
        raise Unauthorized(
            f"{self.name} did not print an ExecCredential{_stderr_excerpt(done.stderr)}"
        )


@contextmanager
def _process_group() -> Iterator[int]:
    """Yield a process group that is killed when the block ends, or when this process dies."""
    keeper = ["/bin/sh", "-c", "read _; kill -s KILL 0"]
    with subprocess.Popen(keeper, stdin=subprocess.PIPE, env={}, process_group=0) as leader:
        yield leader.pid


def _stderr_excerpt(stderr: bytes | None) -> str:
    text = _LIKE_A_SECRET.sub("[hidden]", (stderr or b"").decode(errors="replace"))
    line = " ".join("".join(c if c.isprintable() else " " for c in text).split())
    return f": {line[-400:]}" if line else ""
