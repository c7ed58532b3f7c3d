"""Respond to what others do to a workload: delete it, take it over, change it, fight over it."""

from collections import Counter
from dataclasses import replace
from datetime import timedelta

from dashboard.controller import claims, copies, versions
from dashboard.controller.passes import Pass
from dashboard.engine import decide
from dashboard.engine.external_changes import ExternalChange, ReleaseDigests, Situation, judge
from dashboard.engine.values import Reason, State
from dashboard.kube import (
    config_maps,
    deploy_tools,
    marks,
    ownership,
    protection,
    templates,
)
from dashboard.kube.workloads.base import Snapshot
from dashboard.models import Claim, Release
from dashboard.plans.dump import dump_plan
from dashboard.plans.parse import parse_plan
from dashboard.plans.schedule import closed
from dashboard.services.common import access
from dashboard.services.policy import rules
from dashboard.services.releases import releases
from dashboard.services.workloads import inspection

# Putting the stable template back this often in this long is a fight, which only a person can end.
# The window is long because some tools sync only every hour.
DRIFT_LIMIT = 3
DRIFT_WINDOW = timedelta(days=1)


def deleted(this: Pass) -> None:
    _abandon(this, Reason("deleted", "The workload was deleted"))
    this.notify(None)
    this.commit()


def react(this: Pass, snapshot: Snapshot) -> bool:
    """Whether something has changed so much that the next pass should start afresh."""
    claim, release, obj = this.claim, this.upgrade, snapshot.obj
    found = claims.our_marks(this, snapshot)
    earlier, copied = claims.copied_from(this, snapshot), snapshot.read_marks()
    if earlier and copied and not claim:
        copies.take_over(this, earlier, copied, snapshot)
        return True
    other = None if found or earlier else inspection.foreign_claim(obj, claim)
    if other and (claim or release):
        if not (claim and claims.reprieve(this, snapshot)):
            _abandon(this, Reason("taken_over", f"The workload is claimed by {other}"))
        return True
    claimed = claim is not None and claim.phase == Claim.Phase.HELD
    if release and release.outcome:
        change = None
    elif release:
        change = ReleaseDigests(
            release.base_digest, release.digest, release.applied, release.rolling_back
        )
    elif claimed:
        change = None
    else:
        return False
    stable = claim.stable if claim else release.previous if release else {}
    verdict = judge(
        Situation(
            spec=claims.spec_digest(this, snapshot),
            stable=templates.digest(stable),
            rejected=claim.rejected if claim else "",
            claimed=claimed,
            holding=this.kind.holds(obj, copied.wrote if copied else {}) and not marks.rival(obj),
            change=change,
        )
    )
    if verdict in (ExternalChange.SUPERSEDED, ExternalChange.CHANGED) and versions.recognize(
        this, snapshot
    ):
        return True
    if verdict is ExternalChange.BYPASSED and claim:
        _step_back(this, claim, snapshot)
    elif verdict is ExternalChange.SUPERSEDED and release:
        _supersede(this, release, snapshot)
    elif verdict is ExternalChange.REVERTED and release:
        cause = Reason("reverted", f"{_writer(snapshot, 'template')} put the stable template back")
        release.rolling_back, release.paused = True, False
        release.progress = decide.turned_back(release.progress, cause, this.now)
        this.note("rollback", cause.text)
        _make_peace(this)
    elif (
        verdict is ExternalChange.CHANGED
        and claim
        and claims.next_plan(this)
        and this.release is None
    ):
        _open_release(this, claim, snapshot)
    else:
        if claim:
            claim.next_plan = {}
            _count_undoing(this, claim, snapshot)
        return False
    return True


def _abandon(this: Pass, cause: Reason) -> None:
    """End everything without touching the workload."""
    if this.release:
        this.conclude(this.release, State.ABANDONED, cause)
        this.end(this.release)
    elif this.claim:
        this.note(cause.code, cause.text)
    if this.claim:
        this.end_claim(this.claim)


def _step_back(this: Pass, claim: Claim, snapshot: Snapshot) -> None:
    field = this.kind.hold_field
    who = marks.rival(snapshot.obj) or _writer(snapshot, field)
    text = f"{who} took the workload over (spec.{field}), so its template rolls out without gates"
    if reason := marks.bypass_reason(snapshot.obj):
        text += f". The reason given: {reason}"
    this.note("bypassed", text)
    claim.phase, claim.bypassed = Claim.Phase.RETURNING, True
    writers = ownership.managers_of(snapshot.obj, f"spec.{field}")[:1]
    by_helm = protection.HELM.intersection(writers) and not reason
    # This shows that the chart sets the field, which the next claim could not find out.
    claim.unprotected = protection.unprotected(this.kind, "Helm").text if by_helm else ""
    if this.upgrade:
        this.conclude(this.upgrade, State.ABANDONED, Reason("bypassed", text))


def _supersede(this: Pass, release: Release, snapshot: Snapshot) -> None:
    approved = decide.target_of(
        replace(rules.intent_of(release), rolling_back=False), release.progress
    )
    # What a halted rollback could not remove goes on serving.
    unwanted = release.rolling_back and not release.halt_code
    text = (
        f"{_writer(snapshot, 'template')} applied a newer template; approvals for this one are void"
    )
    rejected = release.rolling_back and release.applied and release.cause_code != "reverted"
    this.conclude(release, State.SUPERSEDED, Reason("superseded", text))
    claim = this.claim
    if claim and claim.phase == Claim.Phase.HELD:
        allowed = Counter[str](claim.leftovers)
        allowed[release.digest] = approved
        running = Counter(snapshot.versions_besides(claim.stable))
        claim.leftovers = {} if unwanted else dict(allowed & running)
        claim.rejected = release.digest if rejected else claim.rejected
        # A plan that was made by taking the gates out is none to release other changes with.
        claim.next_plan = dump_plan(parse_plan(releases.own_plan(release) or "1,100%").for_hold())
        _make_peace(this)
        this.end(release)


def _open_release(this: Pass, claim: Claim, snapshot: Snapshot) -> None:
    this.commit()  # what this pass has noted so far is not about the new release
    plan, claim.next_plan = parse_plan(claims.next_plan(this)), {}
    environment = (this.hold or this.workload.releases.latest("pk")).environment
    # A hold that was placed through a twin connection must not get around the owner's policy.
    ruling = access.ruling_row(this.workload.cluster_id, this.workload.namespace)
    if ruling and ruling.cluster_id != this.workload.cluster_id:
        environment = ruling.environment
    commit, author = deploy_tools.provenance(snapshot.obj)
    digest = versions.named_as_shown(claim, snapshot)
    release = Release(
        team=environment.team,
        environment=environment,
        workload=this.workload,
        workload_uid=this.workload.uid,
        origin=Release.Origin.OUTSIDE,
        plan=dump_plan(closed(plan, snapshot.replicas)),
        template=snapshot.template,
        previous=claim.stable,
        digest=digest,
        base_digest=digest,
        applied=True,
        commit=commit,
        author=author,
        total=snapshot.replicas,
        configs=config_maps.fingerprints(this.client, snapshot.obj, snapshot.template),
    )
    this.release, this.pods = release, None
    this.notify(None)
    _make_peace(this)
    who = _writer(snapshot, "template")
    what = "the held workload" if this.hold else "the workload during a release"
    this.note("start", f"{who} changed {what}: {releases.change_in_words(release)}")


def _count_undoing(this: Pass, claim: Claim, snapshot: Snapshot) -> None:
    """Some kinds can replace an unapproved pod only while the spec shows the stable template."""
    generation, now = snapshot.obj["metadata"]["generation"], int(this.now.timestamp())
    counted = claim.contested or any(seen == generation for seen, _ in claim.drifts)
    if counted or not claims.overruled(this, snapshot):
        return
    recent = [drift for drift in claim.drifts if now - drift[1] < DRIFT_WINDOW.total_seconds()]
    claim.drifts = [*recent, [generation, now]]
    release, who = this.upgrade, _writer(snapshot, "template")
    if len(claim.drifts) < DRIFT_LIMIT:
        this.note("drift", f"{who} reverted spec.template; it is being put right")
        return
    claim.contested = True
    remedy = "Revert the change in Git, or suspend syncing"
    reason = Reason("drift", f"{who} keeps reverting spec.template. {remedy}")
    if release and not release.outcome:
        reason = Reason(reason.code, f"{reason.text}. Then resume the release")
        this.accept(release, decide.halted(release.progress, reason))
    else:
        this.note("drift", reason.text)


def _make_peace(this: Pass) -> None:
    if this.claim:
        this.claim.contested, this.claim.drifts, this.claim.yielded = False, [], []


def _writer(snapshot: Snapshot, field: str) -> str:
    return ownership.writer_of(snapshot.obj, f"spec.{field}")
