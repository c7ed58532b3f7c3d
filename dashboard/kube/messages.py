"""Mask secrets in a cluster's messages. The client does this, so no other code sees them.

A kubelet quotes commands, and an admission webhook may quote a whole pod. These messages go to
viewers, the audit history, webhooks and our own annotations.
"""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache

from dashboard.kube import masking
from dashboard.kube.literals import Literals
from dashboard.kube.resources import Json, dig

LONGEST = 4000  # characters
# This condition's message is a list that we edit and write back. It is never shown.
READY_GATE = "KruisePodReady"
# Kubernetes builds the messages for these reasons from names and numbers only, so they need no
# masking. Most messages are of this kind.
_FIXED_WORDING = {
    *("ContainersNotReady", "ContainersNotInitialized", "Unschedulable"),
    *("MinimumReplicasAvailable", "MinimumReplicasUnavailable", "ProgressDeadlineExceeded"),
    *("NewReplicaSetAvailable", "NewReplicaSetCreated", "FoundNewReplicaSet", "ReplicaSetUpdated"),
    *("DeploymentPaused", "DeploymentResumed"),
}
# Finds variables that are in no template, such as those of a container that admission adds.
_VARIABLE = re.compile(
    r"""\b[Nn]ame[\\"]{0,8}: ?[\\"]{0,8}([\w.-]{1,100})[\\", ]{1,18}[Vv]alue[\\"]{0,8}: ?"""
    r"""("(?:[^"\\]|\\.)*"|[^,}\]]+)"""
)
_QUOTED_WORDS = re.compile(r'(?<=[\[{])"(?:[^"\\]|\\.){0,500}"(?:,? ?"(?:[^"\\]|\\.){0,500}")+')
_QUOTED_WORD = re.compile(r'"((?:[^"\\]|\\.)*)"')


def masked(message: str, about: Sequence[Json]) -> str:
    """Mask a message. `about` has the pods, templates or workloads that it may quote."""
    return _masked(message[: 4 * LONGEST], Literals.of(about))


def mask_answer(answer: Json, about: Sequence[Json] = ()) -> None:
    """Mask the messages of an object, or of each object in a list, in place.

    Specs stay unchanged.
    """
    common = Literals.of(about)
    for obj in dig(answer, "items") or [answer]:
        if sources := list(_with_messages(obj)):
            literals = Literals.of([obj, *about]) if "spec" in obj else common
            for source in sources:
                source["message"] = _masked(source["message"][: 4 * LONGEST], literals)


def _with_messages(obj: Json) -> Iterator[Json]:
    status = dig(obj, "status", {})
    containers = (
        container
        for group in ("initContainer", "container", "ephemeralContainer")
        for container in dig(status, f"{group}Statuses", ())
    )
    states = (
        state
        for container in containers
        for when in ("state", "lastState")
        for state in (container.get(when) or {}).values()
    )
    for source in (obj, status, *dig(status, "conditions", ()), *states):
        said = isinstance(source, dict) and source.get("message")
        if said and source.get("reason") not in _FIXED_WORDING and source.get("type") != READY_GATE:
            yield source


@lru_cache(maxsize=1024)
def _masked(message: str, literals: Literals) -> str:
    message = _QUOTED_WORDS.sub(_hide_arguments, literals.hidden_in(message))
    return masking.text(_VARIABLE.sub(_hide_variable, message))[:LONGEST]


def _hide_arguments(found: re.Match[str]) -> str:
    shown = iter(masking.arguments(_QUOTED_WORD.findall(found[0])))
    return _QUOTED_WORD.sub(lambda _: f'"{next(shown)}"', found[0])


def _hide_variable(found: re.Match[str]) -> str:
    return found[0].removesuffix(found[2]) + masking.named(found[1], found[2])
