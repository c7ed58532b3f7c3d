"""Shell completions that come from the server.

After a failure nothing is offered, because an error message would corrupt the command line.
"""

import os
import re
from contextlib import suppress
from typing import TYPE_CHECKING

from click import Context, Parameter

from rolloutweb.cli.remote import Json, Remote
from rolloutweb.cli.terminal import Failed, plain

if TYPE_CHECKING:
    from click.shell_completion import CompletionItem

TIMEOUT = 2  # seconds for which a key press may wait
_SHORT = {"Deployment": "deploy", "StatefulSet": "sts", "DaemonSet": "ds"}


def releases(context: Context, _: Parameter, typed: str) -> "list[CompletionItem]":
    found = {
        str(row["id"]): f"{row['namespace']}/{row['name']}, {row['state']}"
        for row in _rows("releases/", limit=50)
    }
    return _offer(found, typed)


def workloads(context: Context, _: Parameter, typed: str) -> "list[CompletionItem]":
    """A kind that is typed in full keeps its spelling."""
    kind = typed.partition("/")[0] if "/" in typed else None
    place = {key: context.params.get(key) for key in ("namespace", "cluster")}
    found = {
        f"{kind or _SHORT.get(row['kind'], row['kind'].lower())}/{row['name']}": row["namespace"]
        for row in _rows("workloads/", kind=kind, **place)
    }
    return _offer(dict(sorted(found.items())), typed)


def releases_or_workloads(context: Context, which: Parameter, typed: str) -> "list[CompletionItem]":
    return (workloads if typed[:1].isalpha() else releases)(context, which, typed)


def pods(context: Context, _: Parameter, typed: str) -> "list[CompletionItem]":
    which = context.params.get("which")
    release = _get(f"releases/{which}/") if isinstance(which, int) else {}
    found = [pod for batch in release.get("batches", []) for pod in batch["pods"]]
    return _offer({pod["name"]: pod.get("reason") or "" for pod in found}, typed)


def namespaces(context: Context, _: Parameter, typed: str) -> "list[CompletionItem]":
    rows = _rows("workloads/", cluster=context.params.get("cluster"))
    return _offer(dict.fromkeys(sorted(row["namespace"] for row in rows), ""), typed)


def clusters(context: Context, _: Parameter, typed: str) -> "list[CompletionItem]":
    names = sorted(row["cluster"] for row in _rows("environments/"))
    return _offer(dict.fromkeys(names, ""), typed)


def plans(context: Context, _: Parameter, typed: str) -> "list[CompletionItem]":
    """Saved plans, or else files: bash cannot offer both at once."""
    from click.shell_completion import CompletionItem

    saved = [] if os.sep in typed else _rows("plans/")
    offered = _offer({row["name"]: row["summary"] for row in saved}, typed)
    return offered or [CompletionItem(typed, type="file")]


def _rows(path: str, **query: object) -> list[Json]:
    return list(_get(path, **{"limit": 500} | query).get("results", []))


def _get(path: str, **query: object) -> Json:
    with suppress(Failed):
        remote = Remote()
        remote.read_timeout = TIMEOUT
        return remote.get(path, **query)
    return {}


def _offer(described: dict[str, str], typed: str) -> "list[CompletionItem]":
    """bash puts a word on the command line unquoted, so offer only words without shell syntax."""
    from click.shell_completion import CompletionItem

    return [
        CompletionItem(word, help=plain(about))
        for word, about in described.items()
        if word.startswith(typed) and re.fullmatch(r"\w[\w./-]*", word)
    ]
