"""The workloads that a commit has reached.

Their annotations name it. But a rollback or a newer commit can take it off again, so its releases
and the recorded template changes count too.
"""

from collections.abc import Collection

from dashboard.engine import versions
from dashboard.engine.values import Reason, State
from dashboard.engine.versions import Attempt, Fate
from dashboard.kube import deploy_tools, templates
from dashboard.kube.resources import Json
from dashboard.models import Environment, Release, TemplateChange, Workload
from dashboard.services.common import commits
from dashboard.services.common.errors import BadInput
from dashboard.services.pipelines import history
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
        if commits.matches(commit, release.commit) and _is_selected(selection, release.workload)
    ]


def ended_rollouts(
    environments: Collection[Environment],
    selection: Selection,
    commit: str,
    live: dict[Place, Json],
) -> dict[Place, Verdict]:
    """For workloads without a hold, on which another template has followed the commit's."""
    by_id, found = {each.pk: each for each in environments}, dict[Place, Verdict]()
    changes = TemplateChange.objects.filter(
        commit__istartswith=commit[:7], environment__in=by_id, held=False, release=None
    )
    owners = dict(changes.values_list("workload_uid", "environment"))
    for workload in Workload.objects.filter(uid__in=changes.values("workload_uid"), gone_at=None):
        environment = by_id.get(owners.get(workload.uid) or 0)
        if not (environment and environment.cluster_id == workload.cluster_id):
            continue
        place = Place.of(environment, workload)
        if _is_selected(selection, workload) and place in live:
            ended = _ended(place, live[place], commit, history.attempts_of(workload))
            found |= {place: ended} if ended else {}
    return found


def _ended(place: Place, obj: Json, commit: str, attempts: list[Attempt]) -> Verdict | None:
    """None if the workload's present state, or a release, says how the commit fares."""
    own = next((a for a in reversed(attempts) if commits.matches(commit, a.commit)), None)
    if own is None or own.release or own.digest == templates.digest(obj["spec"]["template"]):
        return None
    if versions.revert_of(own, attempts):
        reason = Reason("reverted", "The commit's template was replaced by an earlier one")
        return Verdict(place, Result.FAILED, reason)
    if commits.matches(commit, deploy_tools.provenance(obj)[0]):
        return None  # a restart, or a change that names the same commit
    if own.fate is Fate.SUCCEEDED:
        reason = Reason("released", "The commit reached every pod, and a newer one has followed")
        return Verdict(place, Result.DONE, reason)
    text = "Another template replaced the commit's before it had reached every pod"
    return Verdict(place, Result.FAILED, Reason("superseded", text))


def _is_selected(selection: Selection, workload: Workload) -> bool:
    return (
        selection.namespace in ("", workload.namespace)
        and selection.kind in ("", workload.kind)
        and search.selects(selection, workload.name, workload.labels)
    )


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
