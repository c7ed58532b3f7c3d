"""Our annotations on a claimed workload.

They are written in the same patch as the fields they describe, so the workload itself always says
which of its fields are ours, whatever moment a process died at.
"""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from dashboard.kube import templates
from dashboard.kube.resources import Json, dig

CLAIM = "rolloutweb.io/claim"
# A JSON merge patch that gives the workload its own settings back, for recovery with kubectl.
ORIGINAL = "rolloutweb.io/original"
# For the health rules of GitOps tools, which see nothing but the object.
STATUS = "rolloutweb.io/status"
MESSAGE = "rolloutweb.io/status-message"
GENERATION = "rolloutweb.io/status-generation"
# A person's reason for getting past the admission policy. It is good until we next let go.
BYPASS = "rolloutweb.io/bypass"
KEYS = (CLAIM, ORIGINAL, STATUS, MESSAGE, GENERATION, BYPASS)

_RIVALS = {
    "batchrelease.rollouts.kruise.io/control-info": "Kruise Rollouts",
    "rollouts.kruise.io/in-progressing": "Kruise Rollouts",
}


@dataclass(frozen=True)
class Marks:
    claim: str
    release: int | None = None  # the release whose template the spec has been given
    restored: bool = False  # that release's rollback has put the stable template back
    behind: str = ""  # the template that the spec stands for while it shows the stable one
    wrote: Json = field(default_factory=dict)  # the spec fields we override, and their values
    stable: str = ""  # the stable template, for records that come from a backup
    exact: bool = True  # False in format 1, whose digests are only the start of today's

    def encode(self) -> str:
        values = {key: value for key, value in vars(self).items() if value and key != "exact"}
        return json.dumps({"version": 2, **values}, sort_keys=True)

    def completed(self, known: Sequence[str]) -> "Marks":
        """With each digest of format 1 replaced by the first known one that it could mean."""
        if self.exact:
            return self
        stable, behind = (templates.completed(each, known) for each in (self.stable, self.behind))
        return replace(self, stable=stable, behind=behind)


@dataclass(frozen=True)
class Health:
    status: Literal["idle", "progressing", "degraded"]
    message: str = ""


def read(obj: Json) -> Marks | None:
    text = dig(obj, "metadata.annotations", {}).get(CLAIM)
    if text is None:
        return None
    try:
        values = json.loads(text)
        return Marks(
            str(values["claim"]),
            values.get("release"),
            bool(values.get("restored")),
            str(values.get("behind", "")),
            dict(values.get("wrote", {})),
            str(values.get("stable", "")),
            exact=values.get("version") != 1,
        )
    except (ValueError, KeyError, TypeError):
        return Marks("unreadable")


def says_rejected(obj: Json) -> bool:
    """Between releases, only a template that was rolled back makes a workload degraded."""
    found, status = read(obj), dig(obj, "metadata.annotations", {}).get(STATUS)
    return found is not None and found.release is None and status == "degraded"


def bypass_reason(obj: Json) -> str:
    return str(dig(obj, "metadata.annotations", {}).get(BYPASS, ""))[:200]


def rival(obj: Json) -> str | None:
    """The other tool that is releasing this workload, if any."""
    annotations = dig(obj, "metadata.annotations", {})
    return next((tool for key, tool in _RIVALS.items() if annotations.get(key)), None)
