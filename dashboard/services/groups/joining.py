"""Put a change that arrives from outside into its group."""

from functools import partial
from typing import Any

from django.db.models import Q

from dashboard.engine import groups
from dashboard.engine.values import Reason, State
from dashboard.models import Environment, FollowUp, Group, Hold, Release, Workload
from dashboard.services.groups import members
from dashboard.services.pipelines import history, upstream
from dashboard.services.pipelines.stages import Order
from dashboard.services.scheduling import wakeups
from dashboard.services.scheduling.schedule import dispatch_on_commit


def join(release: Release, hold: Hold | None) -> Reason | None:
    """Give a new release its group, if it has one. Returns a reason for which it must halt.

    Call it in the transaction that stores the release, with its workload locked.
    """
    last = _last_release(release.workload)
    if last and last.group and _gives_way(last):
        Release.objects.filter(pk=last.pk).update(left_group=True)
        release.group, release.order = last.group, last.order
        return None
    if not (hold and hold.group):
        return None
    key = _key(release.environment, hold)
    if key["stage"] and upstream.is_revert(release, history.attempts_of(release.workload)):
        key["stage"] += " reverts"  # they must not wait for members that wait for another stage
    earlier = Group.objects.filter(**key, started_by="", joinable=False).first()
    release.group, is_new = Group.objects.get_or_create(**key, joinable=True)
    release.order = hold.order
    turned_back = list(members.current(earlier.pk).filter(rolling_back=True)) if earlier else []
    if is_new:
        dispatch_on_commit(partial(wakeups.wake, [each.workload_id for each in turned_back]))
    is_late = last is None or last.group != earlier
    if is_late and release.commit and any(each.commit == release.commit for each in turned_back):
        text = (
            f"The rest of commit {release.commit} was rolled back before this change arrived. "
            "Roll it back too, or resume to release it"
        )
        return Reason(groups.MEMBER_LEFT, text)
    return None


def takes_rejected_template(workload: Workload, hold: Hold | None) -> bool:
    """Whether a template that was rolled back with a group is tried again, with the next group.

    A fix for one member comes with the others' templates unchanged, and must not ship without them.
    """
    if not (hold and hold.group and (last := _last_release(workload)) and last.group_id):
        return False
    newer = Group.objects.filter(pk__gt=last.group_id, joinable=True)
    return not last.open and newer.filter(**_key(hold.environment, hold)).exists()


def nothing_follows(workload: Workload) -> None:
    """If its group has waited for a newer release of this workload, it can stop waiting."""
    last = _last_release(workload)
    if last and last.group_id and not last.open:
        FollowUp.objects.create(release=last.pk)


def _last_release(workload: Workload) -> Release | None:
    return workload.releases.filter(change=Release.Change.TEMPLATE).select_related("group").first()


def _gives_way(last: Release) -> bool:
    """Whether the release was superseded in a group that goes on."""
    if last.state != State.SUPERSEDED or last.left_group or not (last.group and last.group.open):
        return False
    decided = Q(rolling_back=True) | Q(outcome=State.SUCCEEDED, emergency="")
    return not members.current(last.group.pk).filter(decided).exists()


def _key(environment: Environment, hold: Hold) -> dict[str, Any]:
    stage = Order(environment.team_id).stage_of(environment.pk)
    return {"team_id": environment.team_id, "name": hold.group, "stage": stage}
