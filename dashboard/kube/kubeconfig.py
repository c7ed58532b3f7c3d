"""Reduce a kubeconfig to one self-contained context that can be stored."""

import base64
import os
import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

from dashboard.kube.credentials import decoded
from dashboard.kube.errors import BadKubeconfig
from dashboard.kube.resources import Json, dig
from dashboard.plans import scalars
from dashboard.plans.field import Field
from dashboard.plans.file_reader import read_documents
from dashboard.plans.plan import PlanError

MAX_BYTES = 1_000_000
MAX_FILE_BYTES = 50_000_000  # a person's own file may list hundreds of clusters
SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")
_INLINED = ("certificate-authority", "client-certificate", "client-key")
_FLAGS = ("insecure-skip-tls-verify", "disable-compression")
# The only keys accepted from a browser or the API. None of them reads a file or runs a program.
_INLINE_CLUSTER = ("server", "certificate-authority-data", "tls-server-name", *_FLAGS)
_INLINE_USER = ("token", "client-certificate-data", "client-key-data", "username", "password")
_LEFT_OUT = ("DATA+OMITTED", "REDACTED")  # what `kubectl config view` shows for a secret


def from_text(text: str | bytes, context: str | None = None) -> Json:
    """For a kubeconfig that came over the network. The chosen context must be all inline."""
    if len(text) > MAX_BYTES:
        raise BadKubeconfig("The kubeconfig is over 1 MB; cut it down to one context")
    with _reading("The kubeconfig"):
        cluster, user = _pick(_document(text), context)
        _require_inline(cluster, _INLINE_CLUSTER)
        _require_inline(user, _INLINE_USER)
        return _single(*_settings(cluster, user))


def from_file(path: Path, context: str | None = None) -> Json:
    """For the server's own command line only: the result can read files and run programs."""
    try:
        with _reading(str(path)):
            cluster, user = _settings(*_pick(_document(path.read_bytes()), context))
    except OSError as error:
        raise BadKubeconfig(f"Cannot read {path}: {error.strerror}") from error
    directory = path.absolute().parent
    for section in (cluster, user):
        for key in _INLINED:
            if (name := section.pop(key, None)) and not section.get(f"{key}-data"):
                section[f"{key}-data"] = _encoded(directory / str(name), key)
    if user.get("tokenFile"):
        user["tokenFile"] = str(directory / str(user["tokenFile"]))
    if "/" in (command := str(dig(user, "exec.command", ""))):
        user["exec"]["command"] = str(directory / command)
    return _single(cluster, user)


def in_cluster() -> Json:
    """The pod's own service account. Only paths are kept, so each process uses its own token."""
    host, port = (os.environ.get(f"KUBERNETES_SERVICE_{part}") for part in ("HOST", "PORT"))
    if not (host and port):
        raise BadKubeconfig("This is not a pod: KUBERNETES_SERVICE_HOST or its port is not set")
    token, authority = SERVICE_ACCOUNT / "token", SERVICE_ACCOUNT / "ca.crt"
    if not os.access(token, os.R_OK):
        raise BadKubeconfig(f"Cannot read {token}. Is automountServiceAccountToken off?")
    server = f"https://[{host}]:{port}" if ":" in host else f"https://{host}:{port}"
    cluster = {"server": server, "certificate-authority": str(authority)}
    _check_address(cluster)
    return _single(cluster, {"tokenFile": str(token)})


def server_of(config: Json) -> str:
    return str(config["clusters"][0]["cluster"]["server"])


@contextmanager
def _reading(what: str) -> Iterator[None]:
    try:
        yield
    except PlanError as error:
        raise BadKubeconfig(f"{what} cannot be used: {error}") from None


def _document(source: str | bytes) -> Field:
    """Every value stays text, so that a password such as 010 or no is sent as it is written."""
    first, *more = read_documents(source, MAX_FILE_BYTES) or [Field(None)]
    if more:
        more[0].refuse("a second document starts here, and a kubeconfig has only one")
    return first


def _check_address(cluster: Json) -> None:
    """Refuse an address that is malformed or has a password, because pages show the address."""
    try:
        address = urlsplit(cluster["server"])
        usable = address.port != 0 and (address.hostname or "").encode("idna")
    except ValueError:
        usable = False
    if not (usable and re.fullmatch(r"https?://[\w.:\[\]/~%-]{1,490}", cluster["server"], re.A)):
        raise BadKubeconfig("The server address must be like https://HOST:PORT, with no password")


def _pick(config: Field, context: str | None) -> tuple[Field, Field]:
    """The context's cluster and user."""
    if not isinstance(config.value, dict) or not config["contexts"].value:
        raise BadKubeconfig("This is not a kubeconfig: it has no contexts")
    name = context or config["current-context"].value
    if not name:
        raise BadKubeconfig("The kubeconfig has no current context; name one")
    chosen = _named(config, "context", name)
    cluster = _named(config, "cluster", chosen["cluster"].value)
    if not str(cluster["server"].value).startswith(("https://", "http://")):
        cluster["server"].refuse("expected an address that starts with https:// or http://")
    user = chosen["user"].value
    return cluster, _named(config, "user", user) if user else Field(None)


def _named(config: Field, section: str, name: object) -> Field:
    listed = config[f"{section}s"]
    entries = listed.items(section) if isinstance(listed.value, list) else []
    entries = [entry for entry in entries if isinstance(entry.value, dict)]
    for entry in entries:
        if entry["name"].value == name:
            return _section(entry[section].named(section))
    known = ", ".join(str(entry["name"].value) for entry in entries) or "none"
    raise BadKubeconfig(f"The kubeconfig has no {section} '{name}'. It has: {known}")


def _section(field: Field) -> Field:
    """Check a section's shape.

    Errors quote nothing, as a typo can put a secret in a key or here.
    """
    if field.given and not isinstance(field.value, dict):
        field.refuse("expected keys and values, with a space after each colon")
    for key in field.mapping():
        if not re.fullmatch(r"[A-Za-z-]{1,30}", key):
            field[key].named().refuse("expected a key, a colon, a space and a value")
    return field


def _require_inline(section: Field, allowed: Collection[str]) -> None:
    for key, value in section.mapping().items():
        if key not in (*allowed, "extensions"):
            raise BadKubeconfig(
                f"The kubeconfig uses '{key}', but here it may hold only an inline token, "
                "password or certificates. Inline files with `kubectl config view --minify "
                "--flatten`, or run `rolloutweb cluster add` on the server"
            )
        if key in allowed and not isinstance(value, str):
            section[key].refuse("expected one value")


def _settings(cluster: Field, user: Field) -> tuple[Json, Json]:
    settings = _values(cluster), _values(user)
    _check_address(settings[0])
    # The HTTP library would quote a header that it refuses.
    if not re.fullmatch(r"[ -~]*", str(user["token"].value or "").strip()):
        user["token"].refuse("it has a line break or another character that no token has")
    if isinstance(user["exec"].value, dict) and (flag := user["exec"]["provideClusterInfo"]).given:
        settings[1]["exec"]["provideClusterInfo"] = scalars.flag(flag)
    return settings


def _values(section: Field) -> Json:
    values: Json = {key: value for key, value in section.mapping().items() if key != "extensions"}
    for key, value in values.items():
        if key in _FLAGS:
            values[key] = scalars.flag(section[key])
        elif value in _LEFT_OUT:
            section[key].refuse("kubectl has hidden this value; add --flatten to `config view`")
        elif key.endswith("-data"):
            try:
                decoded(values, key)
            except BadKubeconfig:
                section[key].refuse("this is not base64")
    return values


def _encoded(path: Path, key: str) -> str:
    try:
        return base64.b64encode(path.read_bytes()).decode()
    except OSError as error:
        raise BadKubeconfig(f"Cannot read the {key} file {path}: {error.strerror}") from error


def _single(cluster: Json, user: Json) -> Json:
    return {
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": "default",
        "contexts": [{"name": "default", "context": {"cluster": "default", "user": "default"}}],
        "clusters": [{"name": "default", "cluster": cluster}],
        "users": [{"name": "default", "user": user}],
    }
