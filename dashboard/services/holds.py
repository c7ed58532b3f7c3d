"""Holds: a workload stays frozen between releases, and each outside change opens one."""

import time
from collections.abc import Iterable
from dataclasses import dataclass, replace

from django.conf import settings
from django.db import IntegrityError, transaction
from django.utils import timezone

from dashboard.engine import decide
from dashboard.engine.values import Reason, State
from dashboard.kube import protection, selectors, surroundings
from dashboard.kube.client import Client
from dashboard.kube.errors import Denied, Missing
from dashboard.kube.workloads import KINDS
from dashboard.models import Claim, Environment, Hold, Role, Team, Workload
from dashboard.plans.dump import dump_plan
from dashboard.plans.plan import Plan
from dashboard.services import (
    access,
    audit,
    bus,
    clusters,
    endpoints,
    inventory,
    plans,
    progress,
    wakeups,
)
from dashboard.services.access import Actor
from dashboard.services.errors import BadInput, Conflict, NotFound, Refusal
from dashboard.services.inspection import Subject, Target, inspect, require_permissions
from dashboard.services.names import check_namespace, known_kind

PATIENCE = 10  # seconds
UNPROTECTED = protection.UNPROTECTED


@dataclass(frozen=True)
class Placed:
    hold: Hold
    warnings: list[Reason]


def place(
    actor: Actor, target: Target, plan: object, selector: str = "", comment: str = ""
) -> Placed:
    """Hold the named workload or, given no name, all that `selector` matches now or later."""
    environment = access.environment(actor, target.cluster, target.namespace)
    with audit.refusals_recorded(actor, "place a hold", team=environment.team):
        access.require(actor, environment.team, Role.RELEASER, "place a hold")
        if bool(target.name) == bool(selector):
            raise BadInput("target", "Give either a workload's name or a label selector")
        check_namespace(target.namespace)
        resolved = plans.resolve(environment.team, plan).for_hold()
        hold = Hold(
            environment=environment,
            namespace=target.namespace,
            kind=known_kind(target.kind).name if target.kind or target.name else "",
            name=target.name,
            selector=selector,
            plan=dump_plan(resolved),
            created_by=actor.name,
        )
        others = map(inventory.hold_on, covered_by(hold) if hold.name else ())
        if any(other and not other.name for other in others):
            # A hold by name replaces the selector's plan, which amounts to lifting that hold.
            access.require(actor, environment.team, Role.APPROVER, "replace a selector's hold")
        subjects, warnings = examine(hold, resolved)
        try:
            store(actor, hold, subjects, comment)
        except IntegrityError as error:
            raise Conflict("already_held", f"There is a hold on {hold} already") from error
    return Placed(hold, [*warnings, *await_claims(subjects)])


def examine(hold: Hold, plan: Plan) -> tuple[list[Subject], list[Reason]]:
    """The workloads that the hold would take with this plan, and warnings about them."""
    environment = hold.environment
    endpoints.require_known(environment, plan)
    target = Target(environment.cluster.name, hold.namespace, hold.kind, hold.name)
    with clusters.reaching(environment.cluster) as client:
        return _covered(client, environment, target, hold, plan)


@transaction.atomic
def store(actor: Actor, hold: Hold, subjects: list[Subject], comment: str) -> None:
    _wake_covered(hold)  # so that the known ones are locked in order
    for subject in subjects:
        inventory.mirror(hold.environment.cluster, subject.kind, subject.obj)
    _wake_covered(hold)
    hold.save()
    _record(actor, "hold", f"Placed a hold on {hold}", hold, comment)


@transaction.atomic
def change_plan(actor: Actor, hold: Hold, plan: Plan, comment: str) -> None:
    """The workloads stay held throughout, and an open release keeps the plan it started with."""
    _wake_covered(hold)
    before, hold.plan = hold.plan, dump_plan(plan)
    hold.save(update_fields=["plan"])
    summary = f"Changed the plan of the hold on {hold}"
    _record(actor, "hold_changed", summary, hold, comment, before=before)


def lift(actor: Actor, hold_id: int, comment: str = "") -> Hold:
    """An open release keeps its gates and hands the workload back when it ends."""
    hold = access.holds(actor).filter(pk=hold_id).first()
    if hold is None:
        raise NotFound("not_found", f"There is no hold {hold_id} in your teams")
    team = hold.environment.team
    with audit.refusals_recorded(actor, "lift a hold", team=team), transaction.atomic():
        access.require(actor, team, Role.APPROVER, "lift a hold")
        _wake_covered(hold)
        mark_lifted(actor, hold, comment)
    return hold


def detach(actor: Actor, workload_id: int, comment: str = "") -> Workload:
    """Put the stable template back and let go at once, ending any release and any hold."""
    workload = access.workloads(actor).filter(pk=workload_id).first()
    if workload is None:
        raise NotFound("not_found", f"There is no workload {workload_id} in your teams")
    team = access.environment(actor, workload.cluster.name, workload.namespace).team
    with audit.refusals_recorded(actor, "detach", team=team), transaction.atomic():
        access.require(actor, team, Role.APPROVER, "detach a workload")
        let_go(actor, workload, team, comment)
    return workload


@transaction.atomic
def let_go(actor: Actor, workload: Workload, team: Team | None, comment: str) -> None:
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
    audit.record(
        actor, "detach", summary, team=team, workload=workload, release=release, comment=comment
    )


def covered_by(hold: Hold) -> list[Workload]:
    nearby = Workload.objects.filter(
        cluster=hold.environment.cluster_id, namespace=hold.namespace, gone_at=None
    )
    nearby = nearby.filter(name=hold.name) if hold.name else nearby
    return [workload for workload in nearby.order_by("pk") if inventory.covers(hold, workload)]


def unprotected(holds: Iterable[Hold]) -> dict[int, list[Claim]]:
    """By hold, the claims on workloads whose own manifests would lift it."""
    found: dict[int, list[Claim]] = {hold.pk: [] for hold in holds}
    claims = Claim.objects.filter(hold__in=list(found), ended_at=None).exclude(unprotected="")
    for claim in claims.select_related("workload").order_by("workload__name", "pk"):
        found[claim.hold_id or 0].append(claim)
    return found


def _covered(
    client: Client, environment: Environment, target: Target, hold: Hold, plan: Plan
) -> tuple[list[Subject], list[Reason]]:
    """A named workload that cannot be held is a refusal; one among many is a warning."""
    subjects, warnings = [], []
    for each in [target] if hold.name else _selected(client, target, hold):
        try:
            subject = inspect(client, environment, each)
            kind = subject.kind
            if refusal := kind.refusal(subject.snapshot, subject.original, plan, hold=True):
                raise BadInput("unsupported", f"{subject} cannot be held. {refusal}")
            require_permissions(client, subject, surroundings.needs_to_release(kind, plan))
        except Refusal as error:
            if hold.name:
                raise
            warnings.append(Reason(error.code, error.message))
            continue
        subjects.append(subject)
        found = surroundings.warnings(client, kind, subject.obj, held=True, then={}, now={})
        warnings += [replace(each, text=f"{subject}: {each.text}") for each in found]
    return subjects, warnings


def _selected(client: Client, target: Target, hold: Hold) -> list[Target]:
    try:
        if len(hold.selector) > 1000:
            raise ValueError("it is longer than 1000 characters")
        selector = selectors.as_text(selectors.parse(hold.selector))
    except ValueError as error:
        raise BadInput("selector", f"The selector is not valid: {error}") from error
    targets = []
    for kind in [KINDS[hold.kind]] if hold.kind else KINDS.values():
        try:
            found = client.list(kind.resource, hold.namespace, selector)
        except (Missing, Denied):
            if not kind.optional:
                raise
            continue
        targets += [replace(target, kind=kind.name, name=o["metadata"]["name"]) for o in found]
    return targets


def await_claims(subjects: list[Subject]) -> list[Reason]:
    """A pipeline may deploy the moment we answer, so answer when the hold is really in force."""
    # Without a broker no worker can have heard of it.
    patience = time.monotonic() + (PATIENCE if settings.REDIS_URL else 0)
    while True:
        claims = Claim.objects.filter(workload_uid__in=[subject.uid for subject in subjects])
        held = set(claims.filter(phase=Claim.Phase.HELD).values_list("workload_uid", flat=True))
        late = [subject for subject in subjects if subject.uid not in held]
        if not late or time.monotonic() >= patience:
            return [Reason("not_in_force", f"{s}: the hold is not in force yet") for s in late]
        time.sleep(0.05)


def _wake_covered(hold: Hold) -> None:
    for workload in covered_by(hold):
        wakeups.intend(workload.pk)


def _leave_out(actor: Actor, hold: Hold, workload: Workload, comment: str) -> None:
    if hold.name:
        mark_lifted(actor, hold, comment)
        return
    locked = Hold.objects.select_for_update().get(pk=hold.pk)
    locked.detached = [*locked.detached, f"{workload.kind}/{workload.name}"]
    locked.save(update_fields=["detached"])


def mark_lifted(actor: Actor, hold: Hold, comment: str) -> None:
    hold.lifted_at = timezone.now()
    if Hold.objects.filter(pk=hold.pk, lifted_at=None).update(lifted_at=hold.lifted_at):
        _record(actor, "hold_lifted", f"Lifted the hold on {hold}", hold, comment)


def _record(
    actor: Actor, action: str, summary: str, hold: Hold, comment: str, **more: object
) -> None:
    team: Team = hold.environment.team
    data = {"hold": hold.pk, "cluster": hold.environment.cluster.name, "plan": hold.plan, **more}
    named = next(iter(covered_by(hold)), None) if hold.name else None
    audit.record(actor, action, summary, team=team, workload=named, comment=comment, data=data)
    bus.announce(team.pk)
