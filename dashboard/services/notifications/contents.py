"""What a message says. It is stored in the form in which a webhook gets it."""

from collections.abc import Sequence
from typing import Any
from urllib.parse import urlencode

from django.conf import settings

from dashboard.engine import groups
from dashboard.engine.values import State
from dashboard.models import Release, Topic
from dashboard.plans.parse import parse_plan
from dashboard.plans.schedule import reaches

Message = dict[str, Any]

REQUESTS = (Topic.APPROVAL_NEEDED, Topic.REMINDER)
_OF_EACH_RELEASE = ("cluster", "workload", "text", "batch", "traffic", "matches", "url")


def blank(team: str, path: str) -> Message:
    texts = ("cluster", "environment", "workload", "text", "actor", "comment", "commit")
    nulls = dict.fromkeys(("release", "group", "batch", "traffic"))
    return {"team": team, **dict.fromkeys(texts, ""), **nulls, "matches": [], "url": _link(path)}


def of_release(release: Release) -> Message:
    old, new, group = release.previous_images, release.images, release.group
    return blank(release.team.name, f"/releases/{release.pk}/") | {
        "cluster": release.workload.cluster.name,
        "environment": release.environment.name,
        "workload": str(release.workload),
        "text": release.reason,
        "batch": release.opened or None,
        "group": group and {"id": group.pk, "name": group.name},
        "commit": release.commit,
        "release": {
            "id": release.pk,
            "state": release.state,
            "reason_code": release.reason_code,
            "environment": release.environment.name,
            "images": {name: image for name, image in new.items() if old.get(name) != image},
            "replicas": release.to_replicas,
            "started_by": release.started_by,
            "author": release.author or release.started_by,
            "commit": release.commit,
            "before": {"images": old, "replicas": release.from_replicas},
            "after": {"images": new, "replicas": release.to_replicas},
        },
    }


def awaited_batch(release: Release) -> Message:
    """The fields of a message that say what an approval would allow."""
    batch = release.batches.filter(state="pending").defer("pods").first()
    if batch is None:
        return {"batch": None}
    reach = reaches(parse_plan(release.plan), release.total)[batch.number - 1]
    matches = [str(match) for match in reach.matches]
    return {"batch": batch.number, "traffic": batch.traffic, "matches": matches}


def environment_of(message: Message) -> str:
    """A message that an earlier version stored names it only in its release."""
    return str((message["release"] or message).get("environment", ""))


def joined(messages: Sequence[Message]) -> Message:
    """One message for all, given oldest first. Its older fields describe its first release."""
    if messages[0]["release"] is None:
        return messages[0] | {"releases": []}
    latest = {each["release"]["id"]: each for each in messages}
    first, *others = parts = sorted(latest.values(), key=_importance)
    releases = [each["release"] | {k: each.get(k) for k in _OF_EACH_RELEASE} for each in parts]
    message: Message = first | {"releases": releases}
    if others:
        message["text"] += f" (one of {len(parts)} releases of {subject_in_words(first)})"
        if any(each["commit"] != first["commit"] for each in others):
            message["commit"] = ""
    if others or first.get("group"):
        message["url"] = _link(subject_path(first))
    return message


def subject_in_words(message: Message) -> str:
    group = message["group"]
    return f"group {group['name']}" if group else f"commit {message['commit'][:12]}"


def subject_path(message: Message) -> str:
    if group := message["group"]:
        return f"/groups/{group['id']}/"
    if message["event"] in REQUESTS:
        return f"/review/?{urlencode({'commit': message['commit']})}"
    return f"/?{urlencode({'q': message['commit']})}"


def _importance(message: Message) -> tuple[bool, bool, int]:
    """Failures come first, and of those the ones that did not merely follow their group."""
    release = message["release"]
    follows = release["reason_code"] == groups.ROLLED_BACK
    return release["state"] == State.SUCCEEDED, follows, release["id"]


def _link(path: str) -> str | None:
    return settings.PUBLIC_URL + path if settings.PUBLIC_URL else None
