"""Provide the current credentials for a cluster.

The official loader is not used: it hides a plugin's failure, runs one without a time limit, and
leaves client keys in temporary files.
"""

import base64
import math
import re
import time
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from threading import Lock

from dashboard.kube.errors import BadKubeconfig, Unauthorized
from dashboard.kube.plugins import Plugin
from dashboard.kube.resources import Json

EARLY_SECONDS = 10  # a credential is renewed this long before it expires
PAUSE_SECONDS = 5  # between runs of a plugin that fails, or whose credentials are refused
_UNSUPPORTED = {
    "auth-provider": "Use the provider's exec plugin instead",
    # Ignoring impersonation would give us more rights than the kubeconfig intends.
    **dict.fromkeys(["as", "as-uid", "as-groups"], "Give it that account's own credentials"),
}


@dataclass(frozen=True)
class Credential:
    authorization: str = field(default="", repr=False)
    certificate: bytes = field(default=b"", repr=False)
    key: bytes = field(default=b"", repr=False)


class Source:
    """Credentials that never change."""

    def __init__(self, fixed: Credential) -> None:
        self.fixed = fixed

    def current(self) -> Credential:
        return self.fixed

    def refused(self, credential: Credential) -> None:
        """Called when the cluster has answered 401 to this credential."""


class _TokenFile(Source):
    """Read for every request, since the kubelet replaces a pod's token as it ages."""

    def __init__(self, fixed: Credential, path: Path) -> None:
        super().__init__(fixed)
        self._path = path

    def current(self) -> Credential:
        try:
            header = _bearer(self._path.read_text("utf-8-sig"))
        except OSError as error:
            raise Unauthorized(f"Cannot read the token {self._path}: {error.strerror}") from None
        except ValueError:
            raise Unauthorized(f"{self._path} does not hold a token") from None
        return Credential(header, self.fixed.certificate, self.fixed.key)


class _FromPlugin(Source):
    def __init__(self, fixed: Credential, plugin: Plugin) -> None:
        super().__init__(fixed)
        self._plugin, self._running = plugin, Lock()
        self._credential, self._failure = fixed, ""
        self._renew_at = self._refused_at = -math.inf

    def current(self) -> Credential:
        # While the plugin is failing, only one thread waits for it. The other threads stay free for
        # other clusters.
        if not self._running.acquire(blocking=not self._failure):
            raise Unauthorized(self._failure or f"{self._plugin.name} is still running")
        try:
            if time.time() >= self._renew_at:
                self._renew()
            if self._failure:
                raise Unauthorized(self._failure)
            return self._credential
        finally:
            self._running.release()

    def refused(self, credential: Credential) -> None:
        with self._running:
            if credential is self._credential and time.time() >= self._refused_at + PAUSE_SECONDS:
                self._renew_at = self._refused_at = time.time()

    def _renew(self) -> None:
        try:
            self._credential, expiry = self._read(self._plugin.run())
            self._failure, self._renew_at = "", expiry - EARLY_SECONDS
        except Unauthorized as error:
            self._failure, self._renew_at = str(error), time.time() + PAUSE_SECONDS

    def _read(self, status: Json) -> tuple[Credential, float]:
        token, expiry = status.get("token"), status.get("expirationTimestamp")
        pair = status.get("clientCertificateData"), status.get("clientKeyData")
        if not (token or all(pair)):
            raise Unauthorized(f"{self._plugin.name} gave no token, nor a certificate and its key")
        try:
            own = [str(each).encode() for each in pair]
            certificate, key = own if all(pair) else (self.fixed.certificate, self.fixed.key)
            credential = Credential(_bearer(token) if token else "", certificate, key)
            return credential, datetime.fromisoformat(expiry).timestamp() if expiry else math.inf
        except (ValueError, TypeError):
            raise Unauthorized(f"{self._plugin.name} gave a malformed token or expiry") from None


def source_of(user: Json, cluster: Json) -> Source:
    """Checks the kubeconfig's user, but reads no file and runs nothing yet."""
    for name, advice in _UNSUPPORTED.items():
        if user.get(name):
            raise BadKubeconfig(f"The kubeconfig uses '{name}', which is not supported. {advice}")
    certificate, key = decoded(user, "client-certificate-data"), decoded(user, "client-key-data")
    if bool(certificate) != bool(key):
        raise BadKubeconfig("The kubeconfig needs both a client certificate and its key")
    fixed = Credential(_inline_header(user), certificate, key)
    if user.get("tokenFile"):
        return _TokenFile(fixed, Path(user["tokenFile"]))
    if user.get("exec") and not fixed.authorization:
        return _FromPlugin(fixed, Plugin(user["exec"], cluster))
    return Source(fixed)


def decoded(section: Json, name: str) -> bytes:
    try:
        # Without `validate`, invalid characters would be dropped silently.
        return base64.b64decode(re.sub(r"\s", "", section.get(name) or ""), validate=True)
    except (ValueError, TypeError):
        raise BadKubeconfig(f"The kubeconfig's {name} is not base64") from None


def _inline_header(user: Json) -> str:
    if user.get("token"):
        try:
            return _bearer(user["token"])
        except ValueError:
            raise BadKubeconfig("The kubeconfig's token is malformed") from None
    if user.get("username"):
        pair = f"{user['username']}:{user.get('password', '')}"
        return f"Basic {base64.b64encode(pair.encode()).decode()}"
    return ""


def _bearer(token: object) -> str:
    """Validate the token here, because the HTTP library's error would quote it."""
    text = str(token).strip()
    if not re.fullmatch("[ -~]+", text):
        raise ValueError
    return f"Bearer {text}"
