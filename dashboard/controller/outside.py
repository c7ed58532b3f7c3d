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


def deleted(context: Pass) -> None:
    _abandon(context, Reason("deleted", "The workload was deleted"))
    context.notify(None)
    context.commit()


def react(context: Pass, snapshot: Snapshot) -> bool:
    """Whether something has changed so much that the next pass should start afresh."""
    claim, release, obj = context.claim, context.template_release, snapshot.obj
    found = claims.our_marks(context, snapshot)
    earlier, copied = claims.copied_from(context, snapshot), snapshot.read_marks()
    if earlier and copied and not claim:
        copies.take_over(context, earlier, copied, snapshot)
        return True
    other = None if found or earlier else inspection.foreign_claim(obj, claim)
    if other and (claim or release):
        if not (claim and claims.reprieve(context, snapshot)):
            _abandon(context, Reason("taken_over", f"The workload is claimed by {other}"))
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
            spec=claims.spec_digest(context, snapshot),
            stable=templates.digest(stable),
            rejected=claim.rejected if claim else "",
            claimed=claimed,
            holding=context.kind.holds(obj, copied.wrote if copied else {})
            and not marks.rival(obj),
            change=change,
        )
    )
    if verdict in (ExternalChange.SUPERSEDED, ExternalChange.CHANGED) and versions.recognize(
        context, snapshot
    ):
        return True
    if verdict is ExternalChange.BYPASSED and claim:
        _step_back(context, claim, snapshot)
    elif verdict is ExternalChange.SUPERSEDED and release:
        _supersede(context, release, snapshot)
    elif verdict is ExternalChange.REVERTED and release:
        cause = Reason("reverted", f"{_writer(snapshot, 'template')} put the stable template back")
        release.rolling_back, release.paused = True, False
        release.progress = decide.turned_back(release.progress, cause, context.now)
        context.note("rollback", cause.text)
        _make_peace(context)
    elif (
        verdict is ExternalChange.CHANGED
        and claim
        and claims.next_plan(context)
        and context.release is None
    ):
        _open_release(context, claim, snapshot)
    else:
        if claim:
            claim.next_plan = {}
            _count_undoing(context, claim, snapshot)
        return False
    return True


def _abandon(context: Pass, cause: Reason) -> None:
    """End everything without touching the workload."""
    if context.release:
        context.conclude(context.release, State.ABANDONED, cause)
        context.end(context.release)
    elif context.claim:
        context.note(cause.code, cause.text)
    if context.claim:
        context.end_claim(context.claim)


def _step_back(context: Pass, claim: Claim, snapshot: Snapshot) -> None:
    field = context.kind.hold_field
    who = marks.rival(snapshot.obj) or _writer(snapshot, field)
    text = f"{who} took the workload over (spec.{field}), so its template rolls out without gates"
    if reason := marks.bypass_reason(snapshot.obj):
        text += f". The reason given: {reason}"
    context.note("bypassed", text)
    claim.phase, claim.bypassed = Claim.Phase.RETURNING, True
    writers = ownership.managers_of(snapshot.obj, f"spec.{field}")[:1]
    by_helm = protection.HELM.intersection(writers) and not reason
    # This shows that the chart sets the field, which the next claim could not find out.
    claim.unprotected = protection.unprotected(context.kind, "Helm").text if by_helm else ""
    if context.template_release:
        context.conclude(context.template_release, State.ABANDONED, Reason("bypassed", text))


def _supersede(context: Pass, release: Release, snapshot: Snapshot) -> None:
    approved = decide.target_of(
        replace(rules.intent_of(release), rolling_back=False), release.progress
    )
    # What a halted rollback could not remove goes on serving.
    unwanted = release.rolling_back and not release.halt_code
    text = (
        f"{_writer(snapshot, 'template')} applied a newer template; approvals for this one are void"
    )
    rejected = release.rolling_back and release.applied and release.cause_code != "reverted"
    context.conclude(release, State.SUPERSEDED, Reason("superseded", text))
    claim = context.claim
    if claim and claim.phase == Claim.Phase.HELD:
        allowed = Counter[str](claim.leftovers)
        allowed[release.digest] = approved
        running = Counter(snapshot.versions_besides(claim.stable))
        claim.leftovers = {} if unwanted else dict(allowed & running)
        claim.rejected = release.digest if rejected else claim.rejected
        # A plan that was made by taking the gates out is none to release other changes with.
        claim.next_plan = dump_plan(parse_plan(releases.own_plan(release) or "1,100%").for_hold())
        _make_peace(context)
        context.end(release)


def _open_release(context: Pass, claim: Claim, snapshot: Snapshot) -> None:
    context.commit()  # what this pass has noted so far is not about the new release
    plan, claim.next_plan = parse_plan(claims.next_plan(context)), {}
    environment = (context.hold or context.workload.releases.latest("pk")).environment
    # A hold that was placed through a twin connection must not get around the owner's policy.
    ruling = access.ruling_row(context.workload.cluster_id, context.workload.namespace)
    if ruling and ruling.cluster_id != context.workload.cluster_id:
        environment = ruling.environment
    commit, author = deploy_tools.provenance(snapshot.obj)
    digest = versions.named_as_shown(claim, snapshot)
    release = Release(
        team=environment.team,
        environment=environment,
        workload=context.workload,
        workload_uid=context.workload.uid,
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
        configs=config_maps.fingerprints(context.client, snapshot.obj, snapshot.template),
    )
    context.release, context.pods = release, None
    context.notify(None)
    _make_peace(context)
    who = _writer(snapshot, "template")
    what = "the held workload" if context.hold else "the workload during a release"
    context.note("start", f"{who} changed {what}: {releases.change_in_words(release)}")


def _count_undoing(context: Pass, claim: Claim, snapshot: Snapshot) -> None:
    """Some kinds can replace an unapproved pod only while the spec shows the stable template."""
    generation, now = snapshot.obj["metadata"]["generation"], int(context.now.timestamp())
    counted = claim.contested or any(seen == generation for seen, _ in claim.drifts)
    if counted or not claims.overruled(context, snapshot):
        return
    recent = [drift for drift in claim.drifts if now - drift[1] < DRIFT_WINDOW.total_seconds()]
    claim.drifts = [*recent, [generation, now]]
    release, who = context.template_release, _writer(snapshot, "template")
    if len(claim.drifts) < DRIFT_LIMIT:
        context.note("drift", f"{who} reverted spec.template; it is being put right")
        return
    claim.contested = True
    remedy = "Revert the change in Git, or suspend syncing"
    reason = Reason("drift", f"{who} keeps reverting spec.template. {remedy}")
    if release and not release.outcome:
        reason = Reason(reason.code, f"{reason.text}. Then resume the release")
        context.accept(release, decide.halted(release.progress, reason))
    else:
        context.note("drift", reason.text)


def _make_peace(context: Pass) -> None:
    if context.claim:
        context.claim.contested, context.claim.drifts, context.claim.yielded = False, [], []


def _writer(snapshot: Snapshot, field: str) -> str:
    return ownership.writer_of(snapshot.obj, f"spec.{field}")
