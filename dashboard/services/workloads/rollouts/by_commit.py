"""The workloads that a commit has reached.

Their annotations name it. But a rollback or a newer commit can take it off again, so its releases
count too.
"""

from collections.abc import Collection

from dashboard.engine.values import State
from dashboard.kube import deploy_tools, templates
from dashboard.kube.resources import Json
from dashboard.models import Environment, Release
from dashboard.services.common import commits
from dashboard.services.common.errors import BadInput
from dashboard.services.workloads.rollouts import search
from dashboard.services.workloads.rollouts.search import Place, Selection
from dashboard.services.workloads.rollouts.verdicts import Judge, Result, Verdict

# Nothing says how many workloads a commit changes. One sync applies them within this many seconds.
QUIET_SECONDS = 10
MAX_NAMED = 3


def releases_of(
    judge: Judge, environments: Collection[Environment], selection: Selection, commit: str
) -> list[Release]:
    """Oldest first."""
    near = judge.releases().filter(
        commit__istartswith=commit[:7], environment__in=environments, workload__gone_at=None
    )
    return [
        release
        for release in near.order_by("pk")
        if commits.matches(commit, release.commit)
        and selection.namespace in ("", release.workload.namespace)
        and selection.kind in ("", release.workload.kind)
        and search.selects(selection, release.workload.name, release.workload.labels)
    ]


def annotated(live: dict[Place, Json], commit: str) -> dict[Place, str]:
    """The workloads that name the commit now, each with its spelling of it."""
    named = {place: deploy_tools.provenance(obj)[0] for place, obj in live.items()}
    return {place: each for place, each in named.items() if commits.matches(commit, each)}


def require_one(commit: str, spellings: Collection[str]) -> None:
    longest = max(spellings, key=len, default="")
    if other := next((each for each in spellings if not commits.matches(each, longest)), None):
        raise BadInput("commit", f"{commit} matches both {longest} and {other}. Give more digits")


def verdict(
    judge: Judge, place: Place, live: dict[Place, Json], release: Release | None
) -> Verdict:
    """For a workload that names the commit. `release` is its newest release of that commit."""
    found = judge.of_workload(place, live[place], live.values())
    if release is None or release.state == State.SUCCEEDED or found.release:
        return found
    # An annotation on the workload stays when somebody puts another template in it by hand.
    put_back = found.digest == templates.digest(release.previous)
    replaced = found.result is Result.DONE and found.digest != release.digest
    return judge.of_release(place, release) if put_back or replaced else found


def named(places: list[Place]) -> str:
    more = f" and {len(places) - MAX_NAMED} more" * (len(places) > MAX_NAMED)
    return ", ".join(map(str, places[:MAX_NAMED])) + more
