"""`rolloutweb gitops`: print settings for the tools around Rolloutweb. It needs no server."""

import json
import re
from importlib.resources import files
from string import Template
from textwrap import indent

import click

_CLAIMED = "metadata.?annotations[?'rolloutweb.io/status'].hasValue()"
_STATUS = "metadata.?annotations[?'rolloutweb.io/status'].orValue('idle')"
_SEEN = (
    "metadata.?annotations[?'rolloutweb.io/status-generation'].orValue('')"
    " == string(metadata.generation)"
)
_OBSERVED = "status.?observedGeneration.orValue(0) == metadata.generation"
_namespaces = click.option(
    "-n", "--namespace", "namespaces", metavar="NAME", multiple=True, help="By default, all."
)


@click.group()
def gitops() -> None:
    """Print settings that make Argo CD, Flux and the API server respect holds."""


@gitops.command()
def argocd() -> None:
    """Health rules for argocd-cm, and the fields that an Application should ignore."""
    _print("argocd.yaml", health=indent(_read("health.lua"), " " * 4).rstrip())


@gitops.command()
def flux() -> None:
    """Health rules for a Kustomization, and the fields that a HelmRelease should ignore."""
    both = "\n        && ".join
    _print(
        "flux.yaml",
        claimed=_CLAIMED,
        seen=_SEEN,
        degraded=both([f"{_STATUS} == 'degraded'", _SEEN]),
        at_rest=both([_OBSERVED, f"{_STATUS} == 'idle'"]),
    )


@gitops.command()
@click.option(
    "--user",
    "users",
    metavar="NAME",
    required=True,
    multiple=True,
    help="Rolloutweb's user name in the cluster. Run `kubectl auth whoami` with its kubeconfig to "
    "find it.",
)
@_namespaces
@click.option(
    "--url",
    envvar="ROLLOUTWEB_URL",
    default="",
    help="The server's address, which the policy's error message shows.",
)
def policy(users: tuple[str, ...], namespaces: tuple[str, ...], url: str) -> None:
    """A ValidatingAdmissionPolicy that refuses bypasses, to pipe to `kubectl apply -f -`."""
    if not all(user.strip() and user.isprintable() for user in users):
        raise click.BadParameter("a name cannot be blank or span lines", param_hint="--user")
    if not url.isprintable():
        raise click.BadParameter("an address cannot span lines", param_hint="--url")
    _print(
        "policy.yaml",
        users=json.dumps(users, ensure_ascii=False),
        where=json.dumps(f"Rolloutweb at {url}" if url else "Rolloutweb", ensure_ascii=False),
        namespaces=_selector(namespaces),
    )


@gitops.command("keep-holds")
@_namespaces
@click.option("--beta", is_flag=True, help="Use v1beta1, for Kubernetes 1.34 and 1.35.")
def keep_holds(namespaces: tuple[str, ...], beta: bool) -> None:
    """A MutatingAdmissionPolicy that keeps a hold in force when a manifest would lift it."""
    _print("keep-holds.yaml", version="v1beta1" if beta else "v1", namespaces=_selector(namespaces))


def _selector(namespaces: tuple[str, ...]) -> str:
    for name in namespaces:
        if not re.fullmatch(r"[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?", name):
            raise click.BadParameter(f"{name!r} is not a namespace", param_hint="--namespace")
    listed = {"key": "kubernetes.io/metadata.name", "operator": "In", "values": namespaces}
    return json.dumps({"matchExpressions": [listed]} if namespaces else {})


def _read(name: str) -> str:
    return (files(__package__) / "printed" / name).read_text(encoding="utf-8")


def _print(name: str, **values: str) -> None:
    click.echo(Template(_read(name)).substitute(values), nl=False)
