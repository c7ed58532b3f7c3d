"""Place and lift holds, and detach or restart a workload."""

import time
from dataclasses import dataclass

from django.conf import settings
from django.db import IntegrityError, transaction
from django.utils import timezone

from dashboard.engine import decide
from dashboard.engine.values import Reason, State
from dashboard.models import Claim, Hold, Release, Role, Team, Workload
from dashboard.plans.dump import dump_plan
from dashboard.services.audit import audit_log
from dashboard.services.common import access, bus
from dashboard.services.common.access import Actor
from dashboard.services.common.errors import Conflict, NotFound
from dashboard.services.common.names import check_namespace, known_kind
from dashboard.services.holds import hold_effects, hold_groups, hold_previews, hold_targets
from dashboard.services.holds.hold_coverage import NOT_IN_FORCE
from dashboard.services.holds.hold_previews import Preview
from dashboard.services.releases import progress, releases, saved_plans
from dashboard.services.scheduling import wakeups
from dashboard.services.workloads import inventory
from dashboard.services.workloads.inspection import Subject, Target

CLAIM_TIMEOUT = 10  # seconds


@dataclass(frozen=True)
class Placed:
    hold: Hold
    warnings: list[Reason]


def find(actor: Actor, hold_id: int) -> Hold:
    if hold := access.holds(actor).filter(pk=hold_id).first():
        return hold
    raise NotFound("not_found", f"There is no hold {hold_id} in your teams, or it was lifted")


def preview(
    actor: Actor,
    target: Target,
    plan: object,
    selector: str = "",
    *,
    whole_namespace: bool = False,
    group: str = "",
    order: int = 0,
) -> Preview:
    """What `place` would hold. It raises the same refusals as `place`."""
    environment = access.environment(actor, target.cluster, target.namespace)
    access.require(actor, environment.team, Role.RELEASER, "place a hold")
    hold_targets.require_one(target.name, selector, whole_namespace)
    check_namespace(target.namespace)
    resolved = saved_plans.resolve(environment.team, plan).for_hold()
    hold = Hold(
        environment=environment,
        namespace=target.namespace,
        kind=known_kind(target.kind).name if target.kind or target.name else "",
        name=target.name,
        selector=selector and hold_targets.read_selector(selector),
        plan=dump_plan(resolved),
        created_by=actor.name,
    )
    hold_groups.assign(hold, group, order)
    hold_targets.refuse_second(hold)
    found = hold_previews.examine(hold, resolved)
    hold_targets.require_right_to_override(actor, hold, found.subjects)
    found.warnings.extend(hold_targets.plan_warnings(hold, found.subjects))
    found.warnings.extend(hold_targets.group_warnings(hold, found.subjects))
    return found


def place(
    actor: Actor,
    target: Target,
    plan: object,
    selector: str = "",
    comment: str = "",
    shown: str | None = None,
    *,
    whole_namespace: bool = False,
    group: str = "",
    order: int = 0,
) -> Placed:
    """Hold the named workload, or all that `selector` matches, or the whole namespace.

    The last two also cover workloads that are created later.
    """
    team = access.environment(actor, target.cluster, target.namespace).team
    with audit_log.refusals_recorded(actor, "place a hold", team=team):
        found = preview(
            actor, target, plan, selector, whole_namespace=whole_namespace, group=group, order=order
        )
        found.require(shown)
        try:
            with transaction.atomic():
                store(actor, found.hold, found.subjects, comment)
                # Again, now that the workloads are locked.
                hold_targets.require_right_to_override(actor, found.hold, found.subjects)
        except IntegrityError:
            hold_targets.refuse_second(found.hold)
            raise
    return Placed(found.hold, [*found.warnings, *await_claims(found.subjects)])


@transaction.atomic
def store(actor: Actor, hold: Hold, subjects: list[Subject], comment: str) -> None:
    wake_covered(hold)  # first, so that the known workloads are locked in order
    for subject in subjects:
        inventory.mirror(hold.environment.cluster, subject.kind, subject.obj)
    wake_covered(hold)
    hold.save()
    record(actor, "hold", f"Placed a hold on {hold_groups.with_group(hold)}", hold, comment)


def lift(actor: Actor, hold_id: int, comment: str = "", expect: str | None = None) -> Hold:
    """Lift a hold. `expect` comes from `hold_effects.of_lift`, which describes the effects."""
    hold = find(actor, hold_id)
    team = hold.environment.team
    with audit_log.refusals_recorded(actor, "lift a hold", team=team), transaction.atomic():
        access.require(actor, team, Role.APPROVER, "lift a hold")
        hold = locked(hold)
        hold_effects.of_lift(hold, covered_by(hold)).require(expect)
        mark_lifted(actor, hold, comment)
    return hold


def detach(
    actor: Actor, workload_id: int, comment: str = "", expect: str | None = None
) -> Workload:
    """Restore the stable template, hand the workload back, and end its release and hold."""
    workload, team = find_workload(actor, workload_id)
    with audit_log.refusals_recorded(actor, "detach", team=team), transaction.atomic():
        access.require(actor, team, Role.APPROVER, "detach a workload")
        wakeups.intend(workload.pk)
        workload.refresh_from_db()
        hold_effects.of_detach(workload).require(expect)
        store_detach(actor, workload, team, comment)
    return workload


def restart(
    actor: Actor, workload_id: int, comment: str = "", expect: str | None = None
) -> Release:
    workload, team = find_workload(actor, workload_id)
    with audit_log.refusals_recorded(actor, "start a release", team=team):
        access.require(actor, team, Role.RELEASER, "start a release")
        hold_effects.of_restart(actor, workload).require(expect)
    return releases.restart(actor, Target.of(workload), comment)


def find_workload(actor: Actor, pk: int) -> tuple[Workload, Team]:
    workload = access.workloads(actor).filter(pk=pk).first()
    if workload is None:
        raise NotFound("not_found", f"There is no workload {pk} in your teams, or it was deleted")
    return workload, access.environment(actor, workload.cluster.name, workload.namespace).team


@transaction.atomic
def store_detach(actor: Actor, workload: Workload, team: Team | None, comment: str) -> None:
    wakeups.intend(workload.pk)
    holds = inventory.holds_on(workload)
    release = workload.releases.filter(ended_at=None).first()
    claimed = workload.claims.filter(ended_at=None).exclude(phase=Claim.Phase.RETURNING)
    if not (holds or release or claimed):
        raise Conflict("not_attached", f"Rolloutweb has no release or hold on {workload}")
    claimed.update(phase=Claim.Phase.RETURNING, detached=True)
    for hold in holds:
        _leave_out(actor, hold, workload, comment)
    if release and not release.outcome:
        before = progress.values_of(release)
        cause = Reason("detached", f"{actor.name} detached the workload")
        release.progress = decide.concluded(release.progress, State.ABANDONED, cause)
        progress.store(release, before)
    summary = f"Detached {workload}"
    audit_log.record(
        actor, "detach", summary, team=team, workload=workload, release=release, comment=comment
    )


def covered_by(hold: Hold) -> list[Workload]:
    nearby = Workload.objects.filter(
        cluster=hold.environment.cluster_id, namespace=hold.namespace, gone_at=None
    )
    nearby = nearby.filter(name=hold.name) if hold.name else nearby
    return [workload for workload in nearby.order_by("pk") if inventory.covers(hold, workload)]


def await_claims(subjects: list[Subject]) -> list[Reason]:
    """Wait until the hold is in force, because a CI job may deploy as soon as we answer."""
    # Without a broker no worker has been told about the hold, so do not wait.
    deadline = time.monotonic() + (CLAIM_TIMEOUT if settings.REDIS_URL else 0)
    while True:
        claims = Claim.objects.filter(workload_uid__in=[subject.uid for subject in subjects])
        held = set(claims.filter(phase=Claim.Phase.HELD).values_list("workload_uid", flat=True))
        late = [subject for subject in subjects if subject.uid not in held]
        if not late or time.monotonic() >= deadline:
            return [Reason(NOT_IN_FORCE, f"{s}: the hold is not in force yet") for s in late]
        time.sleep(0.05)


def locked(hold: Hold) -> Hold:
    """Lock the hold and read it again. Its workloads are locked first, as in a detach."""
    wake_covered(hold)
    current = Hold.objects.select_for_update(no_key=True).get(pk=hold.pk)
    if current.lifted_at:
        raise Conflict("lifted", f"The hold on {hold} has just been lifted")
    return current


def wake_covered(hold: Hold) -> None:
    for workload in covered_by(hold):
        wakeups.intend(workload.pk)


def _leave_out(actor: Actor, hold: Hold, workload: Workload, comment: str) -> None:
    if hold.name:
        mark_lifted(actor, hold, comment)
        return
    row = Hold.objects.select_for_update().get(pk=hold.pk)
    row.detached = [*row.detached, f"{workload.kind}/{workload.name}"]
    row.save(update_fields=["detached"])


def mark_lifted(actor: Actor, hold: Hold, comment: str) -> None:
    hold.lifted_at = timezone.now()
    if Hold.objects.filter(pk=hold.pk, lifted_at=None).update(lifted_at=hold.lifted_at):
        record(actor, "hold_lifted", f"Lifted the hold on {hold}", hold, comment)


def record(
    actor: Actor, action: str, summary: str, hold: Hold, comment: str, **more: object
) -> None:
    team: Team = hold.environment.team
    data = {"hold": hold.pk, "cluster": hold.environment.cluster.name, "plan": hold.plan, **more}
    data |= {"group": hold.group, "order": hold.order}
    named = next(iter(covered_by(hold)), None) if hold.name else None
    audit_log.record(actor, action, summary, team=team, workload=named, comment=comment, data=data)
    bus.announce(team.pk)
