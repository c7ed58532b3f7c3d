"""The batch controller's entry: observe a workload, decide, record, act.

A pass depends only on the database and the cluster, so any pass may be repeated, skipped or killed.
"""

import logging
import time
from datetime import datetime, timedelta

from django.utils import timezone

from dashboard.controller import claims, outside, protection, restored, scaling, steering, versions
from dashboard.controller.lease import Interrupted, Lease
from dashboard.controller.passes import AT_REST, SOON, WHILE_MOVING, Pass
from dashboard.engine import decide
from dashboard.engine.values import Reason
from dashboard.kube import errors
from dashboard.kube.resources import Json, dig
from dashboard.kube.workloads.base import Snapshot, is_observed
from dashboard.models import AuditEvent
from dashboard.models.connections import drop_broken_connection
from dashboard.models.text import storable
from dashboard.services.audit import template_changes
from dashboard.services.clusters import clusters
from dashboard.services.common import access
from dashboard.services.policy import rules
from dashboard.services.scheduling import wakeups

RETRY = timedelta(seconds=3)
LOOK_AGAIN_SECONDS = (0.002, 0.005, 0.02)
FINISH_SECONDS = 20
log = logging.getLogger(__name__)


def reconcile(workload_id: int, again: wakeups.Send | None = None) -> bool:
    """Returns False if the cluster did not answer. `again` is told if another pass is due.

    A worker that is told to stop finishes this call first. So it goes on, pass after pass, for as
    long as the workload is in a state that it must not be left in.
    """
    patience, unfinished, answered = time.monotonic() + FINISH_SECONDS, False, True
    try:
        while lease := Lease.take(workload_id):
            answered, seen = _one_pass(lease)
            unfinished = unfinished if seen is None else seen
            if not unfinished or time.monotonic() > patience:
                break
            time.sleep(LOOK_AGAIN_SECONDS[-1] if seen else SOON.total_seconds() / 4)
    finally:
        wakeups.dispatch([workload_id], again)
    return answered


def _one_pass(lease: Lease) -> tuple[bool, bool | None]:
    """Whether the cluster answered, and `Pass.unfinished`."""
    due: datetime | None = timezone.now() + RETRY
    answered, this = True, None
    try:
        this = Pass(lease)
        try:
            due = _run(this)
        except errors.ClusterError as error:
            answered = not isinstance(error, errors.Unreachable)
            due = _recover(Pass(lease), error, refused=this.writing and not error.retry)
    except Interrupted:
        due = timezone.now()
    except Exception:
        drop_broken_connection()  # or the lease would have to run out
        raise
    finally:
        lease.give_up(due)
    return answered, False if this is None or due is None else this.unfinished


def _run(this: Pass) -> datetime | None:
    workload = this.workload
    this.void_unanswered_write()
    if this.elsewhere:
        text = "This workload is under control through another connection to its cluster"
        this.notify(Reason("elsewhere", text) if this.hold else None)
        this.commit()
        return this.after(AT_REST) if this.hold else None
    if not (this.release or this.claim or this.hold):
        this.notify(None)
        this.commit()
        return None
    obj = _find(this)
    if (
        obj is None
        or obj["metadata"]["uid"] != workload.uid
        or dig(obj, "metadata.deletionTimestamp")
    ):
        outside.deleted(this)
        return None
    template_changes.settle(workload, this.kind, obj)
    snapshot = versions.resolved(this.claim, this.upgrade, this.kind.observe(this.client, obj))
    this.spec = snapshot.digest
    _discount_absence(this)
    this.observed = True
    if workload.restored:
        return restored.step(this, snapshot)
    if this.release and not this.upgrade:
        due = scaling.step(this, this.release, snapshot)
        if this.writing or not this.release.open or not (this.claim or this.hold):
            return due
        return min(due, _tend(this, snapshot))
    return _tend(this, snapshot)


def _find(this: Pass) -> Json | None:
    """Until the native controller has seen the spec, a pass can do little. So give it a moment."""
    where = this.kind.resource, this.workload.namespace, this.workload.name
    obj = this.client.find(*where)
    for pause in LOOK_AGAIN_SECONDS if this.claim else ():
        if obj is None or is_observed(obj):
            break
        time.sleep(pause)
        obj = this.client.find(*where)
    return obj


def _tend(this: Pass, snapshot: Snapshot) -> datetime:
    if not snapshot.observed and not this.claim and claims.copied_from(this, snapshot):
        return this.after(SOON)  # it has yet to adopt the pods that its original left
    sharing = protection.assess(this, snapshot)
    claims.catch_up(this, snapshot)
    if not claims.returning(this) and outside.react(this, snapshot):
        this.commit()
        return this.now
    if sharing and this.hold and not (this.upgrade and this.upgrade.rolling_back):
        this.commit()
        this.write(sharing)
        return this.now
    return steering.step(this, snapshot)


def _discount_absence(this: Pass) -> None:
    """Time in which nobody could act, with us or the cluster down, is not held against a batch."""
    release, last = this.release, this.workload.observed_at
    if release and last and (gap := this.now - last) > 3 * WHILE_MOVING:
        waiting = (release.offered_at and release.ready) or release.paused or release.halt_code
        if not waiting:
            release.advanced_at = min(this.now, release.advanced_at + gap)


def _is_last_recorded(this: Pass, reason: Reason) -> bool:
    """Each pass clears the notice before it tries a refused write again."""
    workload = this.workload
    owner = access.owner_of(workload.cluster_id, workload.namespace)
    events = AuditEvent.objects.filter(
        chain=owner.team_id if owner else AuditEvent.INSTALLATION,
        cluster=workload.cluster.name,
        workload_name=workload.name,
        workload=str(workload),
    )
    last = events.order_by("at", "pk").last()
    return last is not None and last.summary == storable(reason.text)


def _recover(this: Pass, error: errors.ClusterError, *, refused: bool) -> datetime:
    if isinstance(error, errors.Stale):
        return this.after(SOON / 10)
    reason = Reason(error.code, clusters.describe(error, this.workload.cluster))
    log.warning("%s: %s", this.workload, reason.text)
    release = this.release
    if release is None:
        # A notice that an outage had displaced would be recorded again when it came back.
        if not error.retry or this.workload.notice_code in ("", reason.code):
            this.notify(reason, audited=refused and not _is_last_recorded(this, reason))
    elif refused and not (release.halt_code or release.outcome or release.paused):
        intent = rules.intent_of(release)
        this.accept(release, decide.fail(intent, release.progress, reason, this.now))
    else:
        this.report(reason)
    this.commit()
    return this.after(RETRY if error.retry else WHILE_MOVING)
